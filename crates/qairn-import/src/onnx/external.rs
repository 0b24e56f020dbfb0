//! Weights that lie in files beside the model.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::proto;
use crate::builder::Builder;
use crate::{Error, map_file};

/// The files that a model has asked for, each mapped once.
pub struct ExternalFiles<'a> {
    model: &'a Path,
    mapped: RefCell<HashMap<PathBuf, Bytes>>,
}

impl<'a> ExternalFiles<'a> {
    pub fn beside(model: &'a Path) -> Self {
        Self { model, mapped: RefCell::default() }
    }

    /// The bytes of an external tensor, which needs `len` of them.
    pub fn bytes(
        &self,
        tensor: &proto::Tensor,
        len: usize,
        builder: &Builder,
    ) -> Result<Bytes, Error> {
        let malformed = |reason| Error::Malformed(format!("tensor '{}': {reason}", tensor.name));
        let entry = |key| tensor.external_data.iter().find(|e| e.key == key).map(|e| &*e.value);
        let number = |key, default: usize| {
            let parse = |text: &str| text.parse().map_err(|_| format!("its {key} is '{text}'"));
            entry(key).map_or(Ok(default), parse).map_err(malformed)
        };
        let location = entry("location").unwrap_or_default();
        let (start, len) = (number("offset", 0)?, number("length", len)?);
        let outside = || format!("its data is at '{location}', outside the model's folder");
        let file = self.open(location, builder)?.ok_or_else(|| malformed(outside()))?;
        match start.checked_add(len).filter(|&end| end <= file.len()) {
            Some(end) => Ok(file.slice(start..end)),
            None => Err(malformed(format!(
                "it needs {len} bytes at offset {start} of '{location}', which is cut at {}",
                file.len()
            ))),
        }
    }

    /// Maps a file, unless it lies outside the model's folder.
    fn open(&self, location: &str, builder: &Builder) -> Result<Option<Bytes>, Error> {
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(descends) {
            return Ok(None);
        }
        let path = self.model.with_file_name(location);
        let open = || -> io::Result<_> {
            let target = path.canonicalize()?;
            if let Some(file) = self.mapped.borrow().get(&target) {
                return Ok(Some(file.clone()));
            }
            // In a download cache the model and its data are links to two files side by side.
            let is_inside = target.starts_with(self.model.with_file_name(".").canonicalize()?)
                || target.parent() == self.model.canonicalize()?.parent();
            if !is_inside {
                return Ok(None);
            }
            let file = map_file(&target)?;
            builder.add_file(file.len());
            self.mapped.borrow_mut().insert(target, file.clone());
            Ok(Some(file))
        };
        open().map_err(|cause| Error::Read { path, cause })
    }
}
