//! The one graph that every part of Qairn shares.
//!
//! Its ops are the QNN vocabulary: channels-last, with static shapes, and with quantization as part
//! of a tensor's type.

#![forbid(unsafe_code)]

pub mod arithmetic;
mod array;
mod branches;
mod detection;
mod error;
mod graph;
mod infer;
pub mod interpreter;
pub mod kinds;
mod limits;
mod names;
mod narrow;
mod op;
pub mod passes;
mod print;
pub mod recurrent;
mod types;
mod verify;

pub use array::{Array, ArrayView, Element};
pub use branches::Branches;
pub use detection::{Classes, Detection};
pub use error::Error;
pub use graph::{Graph, Node, Tensor, TensorId};
pub use infer::broadcast_shapes;
pub use limits::{Budget, MAX_ELEMENTS, MAX_NESTING, MAX_NODES, MAX_RANK, MAX_STEPS, check_shape};
pub use narrow::Blocks;
pub use op::*;
pub use types::{DType, Encoding, Quant, TensorType};
