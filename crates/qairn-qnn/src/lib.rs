//! Qualcomm's C API, backend configs and the table of chips.
//!
//! A [`Backend`] validates and compiles graphs, and loads a binary as a [`Context`] that runs them.
//! Unless a library drives an NPU, it is only ever opened in a child process. So what it prints is
//! not seen, and a crash is an [`Error`]. One that does drive an NPU is given a binary only after a
//! child has survived it.
//!
//! ```
//! use qairn_ir::{Binary, DType, Encoding, Graph, Op, TensorType};
//! use qairn_qnn::{Backend, Execution, Kind, Library};
//!
//! let mut graph = Graph::new("larger");
//! let codes = TensorType::quantized(DType::U8, [1, 2], Encoding { scale: 1.0, zero_point: 0 });
//! let inputs = ["a", "b"].map(|name| graph.add_input(name, codes.clone()));
//! graph.outputs = graph.add_node("y", Op::Binary(Binary::Max), &inputs)?;
//! let y = graph.outputs[0];
//! graph[y].ty = codes;
//!
//! let mut backend = Backend::new(Library::find(Kind::Htp, None)?);
//! backend.target = Some("QCS6490".parse()?);
//! let context = backend.load(backend.compile(&[graph])?.binary)?;
//! let mut y = [0; 2];
//! context.execute(0, &[&[1, 9], &[5, 7]], &mut [&mut y], &Execution::default())?;
//! assert_eq!(y, [5, 9]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod binary;
pub mod config;
mod context;
mod error;
mod ffi;
mod library;
mod model_library;
mod profile;
mod settings;
pub mod soc;
mod source;
mod suggest;
mod trial;

pub use backend::{Backend, Compiled, LogLevel, Rejection};
pub use binary::{BinaryInfo, GraphInfo, HtpGraphInfo, TensorInfo, is_binary};
pub use context::{Context, Execution};
pub use error::Error;
pub use library::{Kind, Library, SDK_ROOTS};
pub use model_library::record_model;
pub use profile::{Event, ProfileLevel, Unit};
pub use suggest::suggest;
