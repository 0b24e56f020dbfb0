//! The zip archive. Its members are stored, so each is a slice of the file.

use std::io::{self, Cursor, Seek, Write};

use bytes::Bytes;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, System, ZipArchive, ZipWriter};

use super::schema::{ANY_METADATA, DATA, INDEX, MODEL};
use crate::Error;

/// Members start at multiples of this, and so do the larger constants within theirs.
pub const ALIGNMENT: u16 = 64;

/// Compiled caches start on a page, so that a driver can map them.
pub const PAGE: u16 = 4096;

/// The archive comment that promises real checksums. The vendor writes zeros in their place.
const SIGNATURE: &str = "qairn";

/// Whether `file` is a `.dlc` file of any layout, or at least begins like one.
pub fn is_dlc(file: &[u8]) -> bool {
    let belongs = |name: &[u8]| {
        name.starts_with(ANY_METADATA.as_bytes())
            || [MODEL, INDEX, DATA].map(str::as_bytes).contains(&name)
    };
    first_member(file).is_some_and(|first| {
        belongs(first)
            || open_zip(file)
                .is_ok_and(|zip| [MODEL, INDEX].iter().all(|it| zip.index_for_name(it).is_some()))
    })
}

/// Guessing where the archive starts would go wrong if a constant held another archive.
fn open_zip(file: &[u8]) -> Result<ZipArchive<Cursor<&[u8]>>, ZipError> {
    ZipArchive::with_config(Config { archive_offset: ArchiveOffset::Known(0) }, Cursor::new(file))
}

/// The name in the first local header, which a file that is cut short still has.
fn first_member(file: &[u8]) -> Option<&[u8]> {
    let (header, rest) = file.split_first_chunk::<30>()?;
    let name_len = u16::from_le_bytes([header[26], header[27]]);
    rest.get(..name_len.into()).filter(|_| header.starts_with(b"PK\x03\x04"))
}

pub struct Archive<'a> {
    file: &'a Bytes,
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// Each member is read once, so only those that overlap add up to more than the file.
    unread: usize,
}

impl<'a> Archive<'a> {
    pub fn open(file: &'a Bytes) -> Result<Self, Error> {
        if !is_dlc(file) {
            return Err(Error::NotDlc);
        }
        let zip = open_zip(file).map_err(|_| {
            let len = file.len();
            Error::Damaged(format!("its {len} bytes do not end in a valid list of members"))
        })?;
        Ok(Self { file, zip, unread: file.len() })
    }

    /// Whether Qairn wrote this archive, and no other program has saved it since.
    pub fn is_own(&self) -> bool {
        self.zip.comment() == SIGNATURE.as_bytes()
    }

    pub fn names(&self) -> Vec<String> {
        self.zip.file_names().flatten().map(String::from).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    /// The bytes of a member, after checking them.
    pub fn member(&mut self, name: &str) -> Result<Bytes, Error> {
        self.member_checked_if(name, true)
    }

    pub fn member_checked_if(&mut self, name: &str, checks: bool) -> Result<Bytes, Error> {
        let damaged = |what: &str| Error::Damaged(format!("its member '{name}' {what}"));
        let checksummed = self.is_own();
        let index = self.zip.index_for_name(name).ok_or_else(|| damaged("is missing"))?;
        let member = self.zip.by_index_raw(index).map_err(|_| damaged("has a bad header"))?;
        if member.compression() != CompressionMethod::Stored || member.encrypted() {
            return Err(damaged("is compressed or encrypted, and must be stored as it is"));
        }
        let bytes = member
            .data_start()
            .and_then(|start| slice(self.file, start, member.size()))
            .ok_or_else(|| damaged("reaches past the end of the file"))?;
        self.unread =
            self.unread.checked_sub(bytes.len()).ok_or_else(|| damaged("overlaps another"))?;
        let has_checksum = checksummed || member.crc32() != 0;
        if checks && has_checksum && crc32fast::hash(&bytes) != member.crc32() {
            return Err(damaged("does not match its checksum"));
        }
        Ok(bytes)
    }
}

/// `len` bytes from `start`, if there are that many.
pub fn slice(bytes: &Bytes, start: u64, len: u64) -> Option<Bytes> {
    let end = start.checked_add(len).filter(|&end| end <= bytes.len() as u64)?;
    Some(bytes.slice(start as usize..end as usize))
}

/// A member's name, its alignment and its pieces.
pub type Member<'a> = (&'a str, u16, Vec<&'a [u8]>);

pub fn write(members: &[Member], mut out: impl Write + Seek) -> io::Result<()> {
    let mut zip = ZipWriter::new(&mut out);
    if let Err(error) = write_members(members, &mut zip) {
        // Dropping the writer would try to finish the archive, and print that it cannot.
        std::mem::forget(zip);
        return Err(error);
    }
    zip.finish().map_err(io_error)?.flush()
}

fn write_members(members: &[Member], zip: &mut ZipWriter<impl Write + Seek>) -> io::Result<()> {
    zip.set_comment(SIGNATURE).map_err(io_error)?;
    for (name, alignment, pieces) in members {
        let len: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        let options = SimpleFileOptions::DEFAULT
            .compression_method(CompressionMethod::Stored)
            .system(System::Unix)
            .with_alignment(*alignment)
            .large_file(len >= u32::MAX.into());
        zip.start_file(name, options).map_err(io_error)?;
        pieces.iter().try_for_each(|piece| zip.write_all(piece))?;
    }
    zip.flush()
}

fn io_error(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        other => other.into(),
    }
}
