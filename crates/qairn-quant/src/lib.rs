//! Turns a float graph into a fixed-point one.
//!
//! A [`Quantizer`] runs the graph on samples, one at a time. From what they show it picks a width and
//! a grid for every tensor, and rounds the weights.
//!
//! ```
//! use qairn_ir::{Array, ArrayView, DType, Graph, Op, TensorType, Unary, interpreter};
//! use qairn_quant::{Options, Quantizer, Runner};
//!
//! // Any engine will do. This one is the reference interpreter.
//! fn engine(graph: Graph) -> Result<Vec<Runner>, String> {
//!     Ok(vec![Box::new(move |inputs, outputs| {
//!         let input = ArrayView { ty: &graph[graph.inputs[0]].ty, bytes: inputs[0] };
//!         let results = interpreter::run(&graph, &[input]).map_err(|error| error.to_string())?;
//!         outputs.iter_mut().zip(results).for_each(|(to, from)| to.copy_from_slice(&from.bytes));
//!         Ok(())
//!     })])
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut graph = Graph::new("example");
//! let x = graph.add_input("x", TensorType::new(DType::F32, [3]));
//! graph.outputs = graph.add_node("y", Op::Unary(Unary::Exp), &[x])?;
//!
//! let options = Options::default();
//! let mut quantizer = Quantizer::new(&graph, &options, &engine)?;
//! quantizer.observe("first", &[&Array::new([3], vec![-1f32, 0.0, 2.0]).bytes])?;
//! let quantized = quantizer.finish(&mut |_| Ok(()))?;
//! assert!(quantized.graph.tensors.iter().all(|tensor| tensor.ty.quant.is_some()));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod calibrate;
mod classes;
pub mod encodings;
mod engine;
mod equalize;
mod error;
mod grid;
mod histogram;
mod mixed;
mod moments;
pub mod names;
mod observations;
mod options;
mod plan;
mod quantizer;
mod rewrite;
mod round;
mod statistics;
pub mod target;
pub mod update;
mod weights;

pub use engine::{Engine, Runner};
pub use equalize::RESCALED_SUFFIXES;
pub use error::Error;
pub use observations::Observations;
pub use options::{Blocks, Method, Options, Override, Schema, Width};
pub use quantizer::{Progress, Quantized, Quantizer, Watcher};
pub use weights::multiply_adds;
