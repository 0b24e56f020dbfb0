//! Reads models from training frameworks into Qairn's graph.

mod builder;
mod error;
mod finish;
mod limits;
mod mapping;
mod onnx;
mod options;
mod refusals;
mod tflite;
mod torch;

use std::path::Path;

use qairn_ir::{Budget, Graph};

pub use error::{Dim, Error, OpenInput, Refusal};
pub use finish::finish;
pub use mapping::{map_file, map_open};
pub use onnx::initializers;
pub use options::Options;

/// A converted model.
#[derive(Clone, Debug)]
pub struct Converted {
    /// Named after the file.
    pub graph: Graph,
    /// One line for each choice that was made for the user.
    pub notes: Vec<String>,
    /// What the file has left to pay for computing constants.
    pub budget: Budget,
}

/// Converts the model in a file, whose content tells its format, to a simplified and verified graph.
pub fn convert(path: impl AsRef<Path>, options: &Options) -> Result<Converted, Error> {
    let mut converted = import(path, options)?;
    finish(&mut converted.graph, options, &converted.budget)?;
    Ok(converted)
}

/// The first half of [`convert`]: an op-by-op translation that has every name of the source, as an
/// encodings file needs. [`finish()`] is the second half.
pub fn import(path: impl AsRef<Path>, options: &Options) -> Result<Converted, Error> {
    let path = path.as_ref();
    let bytes = map_file(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    match *bytes {
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => tflite::import(&bytes, &name, options),
        // A zip, or a pickle of protocol 2 or later.
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => torch::import(bytes, &name, options),
        _ => onnx::import(bytes, path, &name, options),
    }
}
