//! Files as bytes, without reading them.

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;

/// Maps a file, read-only, for as long as any slice of the result lives.
///
/// Qairn replaces files by renaming, which leaves a mapping intact. No other program may cut or
/// rewrite the file while it is mapped.
pub fn map_file(path: impl AsRef<Path>) -> io::Result<Bytes> {
    // Opening a pipe would wait for a writer.
    if !path.as_ref().metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    map_open(&File::open(path)?)
}

/// As [`map_file`], for a regular file that is open for reading.
#[expect(unsafe_code, reason = "the one place where files are mapped")]
pub fn map_open(file: &File) -> io::Result<Bytes> {
    // SAFETY: the bytes are only read, and the contract of `map_file` keeps them from changing.
    Ok(Bytes::from_owner(unsafe { Mmap::map(file) }?))
}
