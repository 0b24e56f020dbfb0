//! ONNX models.
//!
//! Shapes are inferred from the inputs; those that the file stores are ignored. Real numbers are
//! computed in float32, whatever type the model gives them.

mod external;
mod interface;
mod lower;
mod node;
mod ops;
mod proto;
mod schedule;
mod tensor;
#[cfg(test)]
mod tests;
mod updatable;

use std::path::Path;

use bytes::Bytes;
use prost::Message;

pub use updatable::initializers;

use crate::{Converted, Error, Options};

/// The newest version of the standard ops that the importer was written against.
const NEWEST_OPSET: i64 = 29;

/// The naive graph of the model that was mapped from `path`.
pub fn import(
    bytes: Bytes,
    path: &Path,
    name: &str,
    options: &Options,
) -> Result<Converted, Error> {
    let (file_len, model) = (bytes.len(), decode(bytes)?);
    let graph = model.graph.as_ref().ok_or_else(|| foreign("it has no graph"))?;
    if model.opsets.is_empty() {
        return Err(foreign("it imports no opset"));
    }
    let source = interface::Source { model: &model, graph, path, file_len };
    let (builder, outputs) = source.build(options)?;
    if let Some(opset) = proto::standard_opset(&model.opsets).filter(|&v| v > NEWEST_OPSET) {
        builder.note(format!("opset {opset} is read as opset {NEWEST_OPSET}, the newest known"));
    }
    Ok(builder.finish(name, &outputs))
}

fn decode(bytes: Bytes) -> Result<proto::Model, Error> {
    proto::Model::decode(bytes).map_err(|error| foreign(&error.to_string()))
}

fn foreign(what: &str) -> Error {
    Error::Malformed(format!("the file is not an ONNX model, or is cut or damaged: {what}"))
}
