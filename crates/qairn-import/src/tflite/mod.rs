//! TensorFlow Lite (LiteRT) models.
//!
//! The format is channels-last with quantization in its types, like the IR, so most operators become
//! one node. Shapes are inferred from the inputs; element types and grids are those of the file.

mod interface;
mod lower;
mod node;
mod op_names;
mod ops;
mod ports;
mod schema;
mod sparse;
mod tensor;

use bytes::Bytes;
use qairn_flatbuffer::Buffer;

use crate::{Converted, Error, Options};

/// The naive graph of the mapped model.
pub fn import(bytes: &Bytes, name: &str, options: &Options) -> Result<Converted, Error> {
    let buffer = Buffer::new("it", bytes);
    let model = schema::Model::read(&buffer, bytes).map_err(|fault| {
        Error::Malformed(format!("the TFLite model is cut or damaged: {fault}"))
    })?;
    let (builder, outputs) = interface::build(&ports::Entry::choose(&model, options)?, options)?;
    let outputs: Vec<_> = outputs.iter().map(|(name, value)| (&**name, value.clone())).collect();
    Ok(builder.finish(name, &outputs))
}
