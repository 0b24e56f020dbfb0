//! CPU context binaries whose checksums are right.

#![no_main]

use qairn::Loaded;

const HEADER: usize = 64;

/// Fits the sections to the lengths in the header, and the checksums to both.
fn repaired(data: &[u8]) -> Option<Vec<u8>> {
    let mut file = data.get(..HEADER).filter(|header| header.starts_with(b"QAIRNCPU"))?.to_vec();
    for section in 0..4 {
        let len = u64::from_le_bytes(*data[16 + 8 * section..].first_chunk()?);
        let (start, len) = (file.len(), usize::try_from(len).ok().filter(|&len| len < 1 << 20)?);
        file.extend(data.iter().skip(start).take(len));
        file.resize(start + len.next_multiple_of(64), 0);
        let checksum = crc32fast::hash(&file[start..][..len]);
        file[48 + 4 * section..][..4].copy_from_slice(&checksum.to_le_bytes());
    }
    file[12..16].fill(0);
    let checksum = crc32fast::hash(&file[..HEADER]);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    Some(file)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(file) = repaired(data) else { return };
    if let Ok(Loaded::Compiled(model)) = qairn::load_bytes(file.into(), "model.bin".as_ref()) {
        qairn_fuzz::run(&model);
    }
});
