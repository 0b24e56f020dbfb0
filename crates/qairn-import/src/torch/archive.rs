//! The zip that holds a model. Entries are named without the one folder that holds them all.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Cursor, Read};

use bytes::Bytes;
use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive};

use crate::builder::{Result, ensure};
use crate::limits::{BASE_UNPACKED, MAX_GROWTH};

pub struct Archive {
    bytes: Bytes,
    zip: RefCell<ZipArchive<Cursor<Bytes>>>,
    indices: HashMap<String, usize>,
    /// The entries that were read, as many tensors may share one.
    entries: RefCell<HashMap<usize, Bytes>>,
    used: Cell<usize>,
}

impl Archive {
    pub fn open(bytes: Bytes) -> Result<Self> {
        // Searching for the start would be misled by the zip of example inputs that lies inside.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let zip = ZipArchive::with_config(config, Cursor::new(bytes.clone()))
            .map_err(|error| error.to_string())?;
        let mut indices = HashMap::new();
        for (index, name) in zip.file_names().enumerate() {
            let name = name.map_err(|error| error.to_string())?;
            indices.insert(name.split_once('/').map_or(&*name, |parts| parts.1).to_owned(), index);
        }
        let (entries, used) = Default::default();
        let archive = Self { bytes, zip: zip.into(), indices, entries, used };
        let is_big = archive.has("byteorder") && archive.read("byteorder")? != "little";
        ensure!(!is_big, "its weights are not little-endian");
        Ok(archive)
    }

    pub fn has(&self, name: &str) -> bool {
        self.indices.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.indices.keys().map(String::as_str)
    }

    /// An entry whose checksum is right. Unless it is compressed, it is not copied.
    pub fn read(&self, name: &str) -> Result<Bytes> {
        let &index = self.indices.get(name).ok_or_else(|| format!("it has no entry '{name}'"))?;
        if let Some(entry) = self.entries.borrow().get(&index) {
            return Ok(entry.clone());
        }
        let entry = self.unpack(index).map_err(|error| format!("entry '{name}': {error}"))?;
        self.entries.borrow_mut().insert(index, entry.clone());
        Ok(entry)
    }

    /// Counts bytes that are about to be read against the limit.
    fn charge(&self, bytes: usize) -> Result<()> {
        let limit = BASE_UNPACKED + MAX_GROWTH * self.bytes.len();
        let used = self.used.get().saturating_add(bytes);
        ensure!(used <= limit, "it expands past {limit} bytes, the limit for a file of its size");
        self.used.set(used);
        Ok(())
    }

    fn unpack(&self, index: usize) -> io::Result<Bytes> {
        let mut zip = self.zip.borrow_mut();
        let entry = zip.by_index(index)?;
        let len = entry.size() as usize;
        self.charge(len).map_err(io::Error::other)?;
        let start = entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
        // Reading to the end is what checks the checksum.
        let (mut entry, mut unpacked) = (entry.take(len as u64 + 1), Vec::new());
        let found = match start {
            Some(_) => io::copy(&mut entry, &mut io::sink())? as usize,
            None => entry.read_to_end(&mut unpacked)?,
        };
        if found != len {
            return Err(io::Error::other(format!("it doesn't have its stated {len} bytes")));
        }
        let stored = |start| self.bytes.slice(start as usize..start as usize + len);
        Ok(start.map_or(unpacked.into(), stored))
    }
}
