//! Outputs as QAIRT lays them out: `Result_<i>/<tensor>.raw`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::names::{NATIVE, file_names};
use super::{npy, sanitize};
use crate::save::{Staging, folder_of};
use crate::{Array, DType, Error, ErrorKind, Outputs, Result};

/// How each output is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResultFormat {
    /// Bare float32 values, even of integers, as `qnn-net-run` writes.
    #[default]
    Raw,
    /// NumPy's format, which keeps the shape and type.
    Npy,
}

impl FromStr for ResultFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "raw" => Ok(Self::Raw),
            "npy" => Ok(Self::Npy),
            _ => Err(ErrorKind::Usage.error(format!("use raw or npy, not '{name}'"))),
        }
    }
}

/// Writes results out of sight. They appear on [`Self::finish`], and vanish if it is dropped first.
#[derive(Debug)]
pub struct ResultWriter {
    folder: PathBuf,
    staging: Staging,
    format: ResultFormat,
    native: bool,
    count: usize,
    notes: Vec<String>,
}

impl ResultWriter {
    /// Prepares to write into `folder`, which need not exist. With `native`, raw files hold each
    /// tensor's own type, and are named `<tensor>_native.raw` unless that is float32.
    pub fn new(folder: impl Into<PathBuf>, format: ResultFormat, native: bool) -> Result<Self> {
        let folder = folder.into();
        let fail = |cause: io::Error| ErrorKind::Save.in_file(&folder, cause);
        let mut existing = folder.as_path();
        while !existing.try_exists().map_err(fail)? {
            existing = folder_of(existing);
        }
        let names_a_file = matches!(
            folder.extension().and_then(|extension| extension.to_str()),
            Some("npy" | "npz" | "raw")
        );
        if !existing.is_dir() || (names_a_file && !folder.is_dir()) {
            return Err(fail(io::Error::other("results go into a folder; give the name of one")));
        }
        let staging = Staging::within(existing).map_err(fail)?;
        Ok(Self { folder, staging, format, native, count: 0, notes: Vec::new() })
    }

    /// Adds the next `Result_<i>`.
    pub fn write(&mut self, outputs: &Outputs) -> Result<()> {
        let result = self.staging.path().join(result_name(self.count));
        let stems = file_names(outputs.tensors.iter().map(|(name, _)| name.as_str()));
        let files = || outputs.tensors.iter().zip(&stems);
        if self.count == 0 {
            let renamed = files().filter(|((name, _), stem)| sanitize(name) != **stem);
            let note = |((name, _), stem): (&(String, _), _)| {
                format!(
                    "output '{name}' is written as '{stem}', as its usual name is taken or too long"
                )
            };
            self.notes = renamed.map(note).collect();
        }
        let write_all = || {
            fs::create_dir(&result)?;
            files().try_for_each(|((name, array), stem)| {
                let is_marked =
                    self.native && self.format == ResultFormat::Raw && array.ty.dtype != DType::F32;
                let stem = format!("{stem}{}", if is_marked { NATIVE } else { "" });
                self.write_array(name, array, &result.join(stem))
            })
        };
        write_all().map_err(|cause| ErrorKind::Save.in_file(&self.folder, cause))?;
        self.count += 1;
        Ok(())
    }

    /// One line for each output whose file could not be named as usual.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn write_array(&self, name: &str, array: &Array, stem: &Path) -> io::Result<()> {
        let create = |extension| File::create_new(stem.with_extension(extension));
        match self.format {
            ResultFormat::Npy => npy::write(array, create("npy")?),
            ResultFormat::Raw if self.native => create("raw")?.write_all(&array.bytes),
            ResultFormat::Raw => {
                let integers =
                    if array.ty.is_real() { Vec::new() } else { array.view().integers() };
                if let Some(value) = integers.iter().find(|&&v| v as f32 as i128 != v.into()) {
                    return Err(io::Error::other(format!(
                        "output '{name}' holds {value}, which float32 cannot; \
                         use --native-outputs or --format npy"
                    )));
                }
                create("raw")?.write_all(bytemuck::cast_slice(&array.view().reals()))
            }
        }
    }

    /// Moves the results into the folder. Files of the same names are replaced, and others stay.
    pub fn finish(self) -> Result<()> {
        self.publish().map_err(|cause| ErrorKind::Save.in_file(&self.folder, cause))
    }

    fn publish(&self) -> io::Result<()> {
        let names = || (0..self.count).map(result_name);
        for name in names() {
            // Writing through a link would leave the folder.
            if self.folder.join(&name).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                return Err(io::Error::other(format!("its '{name}' is no folder; remove that")));
            }
        }
        fs::create_dir_all(&self.folder)?;
        for name in names() {
            let (staged, target) = (self.staging.path().join(&name), self.folder.join(&name));
            if !target.exists() {
                fs::rename(staged, target)?;
                continue;
            }
            for file in fs::read_dir(staged)? {
                let file = file?;
                fs::rename(file.path(), target.join(file.file_name()))?;
            }
        }
        Ok(())
    }
}

fn result_name(index: usize) -> String {
    format!("Result_{index}")
}
