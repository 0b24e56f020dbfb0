//! Converts, quantizes, compiles and runs neural networks.
//!
//! A source model is [`convert`]ed to a [`Model`], which suits every backend and is saved as a
//! `.dlc`. That is [`compile`]d to a [`CompiledModel`], which runs, and is saved as a context binary.
//! The command line and the Python package only translate their arguments into these calls.
//!
//! # From a source model to a result
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! use qairn::data::Dataset;
//! use qairn::{Input, RunOptions};
//!
//! let float = qairn::convert("model.onnx", &Default::default())?;
//! let photos = Dataset::open(["photos"], &float.info()[0], &Default::default())?;
//! let quantized = float.quantize(photos.samples(), &Default::default())?;
//! qairn::compile([&quantized], &Default::default())?.save("model.bin")?;
//!
//! let model = qairn::load("model.bin")?.compiled()?;
//! let pixels = vec![0.5f32; 3 * 224 * 224];
//! let outputs = model.run(&[Input::new(&[1, 3, 224, 224], &pixels)], &RunOptions::default())?;
//! let logits = outputs[0].view().reals();
//! assert_eq!(logits.len(), 10);
//! # Ok::<(), qairn::Error>(())
//! ```
//!
//! # Judging a quantized model
//!
//! Options that are left out keep their defaults. [`compare`] finds the layers that lose most, and
//! [`check`] those that a chip rejects.
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! use qairn::{QuantizeOptions, Recipe};
//! # let float = qairn::convert("model.onnx", &Default::default())?;
//! # let photos = qairn::data::Dataset::open(["photos"], &float.info()[0], &Default::default())?;
//!
//! let recipe = Recipe { mixed_precision: Some(Recipe::AUTO_DECIBELS), ..Recipe::default() };
//! let options = QuantizeOptions { recipe, ..Default::default() };
//! let quantized = float.quantize(photos.samples(), &options)?;
//!
//! let comparison = qairn::compare(&float, &quantized, photos.samples(), &Default::default())?;
//! assert!(comparison.outputs[0].sqnr_db > 25.0, "{comparison}");
//! assert!(qairn::check::check(&quantized, "QCS6490".parse()?)?.passes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Qualcomm's backends
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! use qairn::{Backend, CompileOptions};
//! # let model = qairn::convert("model.onnx", &Default::default())?;
//! # let inputs = model.info()[0].synthetic_inputs();
//!
//! let soc_details = Some("SM8550".into());
//! let options = CompileOptions { soc_details, ..CompileOptions::new(Backend::Htp) };
//! qairn::compile([&model], &options)?.save("model.bin")?;
//!
//! let model = qairn::load("model.bin")?.prepared(&options)?;
//! let outputs = model.run(&inputs, &Default::default())?;
//! assert_eq!(outputs.site.to_string(), "HTP (emulated)");
//! # Ok::<(), qairn::Error>(())
//! ```
//!
//! # Running without copies
//!
//! An input of the type that the model takes is read in place, and a [`Call`] writes into your own
//! buffers.
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! # use qairn::{Input, RunOptions};
//! # let model = qairn::convert("model.onnx", &Default::default())?.compiled()?;
//! # let pixels = vec![0.5f32; 3 * 224 * 224];
//! let (inputs, options) = ([Input::new(&[1, 3, 224, 224], &pixels)], RunOptions::default());
//! let call = model.prepare(&inputs, &options)?;
//! let mut logits = [0f32; 10];
//! call.run_into(&mut [bytemuck::cast_slice_mut(&mut logits)])?;
//! # assert_eq!(logits, *call.run()?[0].view().reals());
//! # Ok::<(), qairn::Error>(())
//! ```
//!
//! # Errors and notes
//!
//! Every call fails with an [`Error`], and none prints. Choices that were made for the user are lines
//! in [`Model::notes`] and [`CompiledModel::notes`].

#![forbid(unsafe_code)]

mod backend;
mod cache;
pub mod check;
mod compare;
mod compile;
mod compiled;
pub mod config;
mod convert;
pub mod data;
pub mod device;
mod encodings;
mod engine;
mod error;
mod info;
mod inner;
mod load;
pub mod lora;
mod lpai;
mod model;
mod outline;
mod page;
pub mod profile;
mod progress;
mod quantize;
mod run;
mod save;
mod site;
mod target;
pub mod text;

pub use backend::Backend;
pub use bytes::Bytes;
pub use cache::load_cached;
pub use compare::{
    Causes, CompareOptions, Comparison, Histogram, LayerError, OutputError, Widths, compare,
};
pub use compile::{CompileOptions, FloatMath, compile};
pub use compiled::CompiledModel;
pub use convert::{
    ConvertOptions, InputConfig, Layout, Precision, TensorConfig, convert, convert_quantized,
};
pub use engine::vendor::Binary;
pub use error::{Error, ErrorKind, Result};
pub use info::{Contents, GraphInfo, TensorInfo, parse_dtype};
pub use inner::Intermediates;
pub use load::{Loaded, is_converted, load, load_bytes, load_model_library, open, open_with};
pub use lpai::Demand;
pub use model::Model;
pub use outline::Outline;
pub use progress::{Progress, Stage};
pub use qairn_ir as ir;
pub use qairn_ir::{Array, ArrayView, DType, Element, Encoding, Graph, TensorType};
pub use qairn_qnn::soc;
pub use qairn_qnn::{BinaryInfo, Event, Library, LogLevel, ProfileLevel, Unit};
pub use qairn_quant::encodings::Version as EncodingsVersion;
pub use qairn_quant::{Blocks, Method, Options as Recipe, Override, Schema, Width};
pub use qairn_runtime::StepTime;
pub use quantize::{
    Quantization, QuantizeOptions, Statistics, activation_width, parse_budget, parse_methods,
    parse_override, parse_steps,
};
pub use run::{Call, Input, Number, Outputs, Repeat, RunOptions, Sample, Timing, Trace};
pub use site::{Fallback, Mode, Site};
pub use target::Target;
