//! LoRA: one model whose adapters are switched from call to call.
//!
//! A *use case* gives new values to the initializers that were named as updatable when the model
//! was converted. It is chosen with [`RunOptions::use_case`](crate::RunOptions::use_case).
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! use qairn::lora::ImportOptions;
//! use qairn::{ConvertOptions, RunOptions};
//!
//! let lora = ImportOptions { importer_config: Some("lora.yaml".into()), ..Default::default() };
//! let model = qairn::convert("model.onnx", &ConvertOptions { lora, ..Default::default() })?;
//! qairn::compile([&model], &Default::default())?.save("base.bin")?; // And legal.bin.
//!
//! let model = qairn::load("base.bin")?.compiled()?;
//! let options = RunOptions { use_case: Some("legal".into()), ..Default::default() };
//! let inputs = model.info()[0].synthetic_inputs();
//! assert_ne!(model.run(&inputs, &options)?, model.run(&inputs, &RunOptions::default())?);
//! # Ok::<(), qairn::Error>(())
//! ```

mod adapter;
mod attach;
mod calibrate;
mod config;
mod extract;
mod graphs;
mod import;
mod marks;
mod patch;
mod switch;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use attach::assign;
pub(crate) use calibrate::Calibration;
pub use config::read_use_cases;
pub(crate) use graphs::with_graph_per_use_case;
pub(crate) use import::Import;
pub(crate) use marks::renumbered;
pub(crate) use patch::refuse_patch;
pub(crate) use switch::Switch;

use crate::{Array, Error, ErrorKind, Result};

/// The members of a `.dlc`, where a model keeps all that concerns LoRA.
pub(crate) type Members = BTreeMap<String, Bytes>;
/// Float32 values by initializer.
type Tensors = BTreeMap<String, Array>;

/// How to convert a model so that it takes adapters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImportOptions {
    /// A file with the name of an updatable tensor on each line. By default they are those that the
    /// use cases of [`Self::importer_config`] give values for.
    pub tensor_names: Option<PathBuf>,
    /// A YAML list of use cases, which the model then carries and is calibrated with.
    pub importer_config: Option<PathBuf>,
    /// By default, [`Mode::AdapterOnly`].
    pub mode: Option<Mode>,
}

/// Which encodings a use case may change: the vendor's `quant_updatable_mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// All use cases share all encodings.
    None,
    /// Those of the updatable weights, and of the activations in their branches.
    #[default]
    AdapterOnly,
    /// Those of the updatable weights, and of every activation.
    All,
}

impl Mode {
    const NAMES: [(Self, &str); 3] =
        [(Self::None, "none"), (Self::AdapterOnly, "adapter_only"), (Self::All, "all")];
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        known.map(|(mode, _)| mode).ok_or_else(|| {
            let why = format!("'{text}' is no quant_updatable_mode; use none, adapter_only or all");
            ErrorKind::Usage.error(why)
        })
    }
}

/// The files of one use case: an entry of `lora_output_files.yaml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct UseCase {
    /// Letters, digits, `_`, `-` and `.`, since it also names a file.
    pub name: String,
    /// A safetensors file, keyed by initializer. Those that it leaves out keep the base's values.
    pub weights: PathBuf,
    /// An encodings file for the tensors that the model's [`Mode`] lets change.
    pub encodings: Option<PathBuf>,
    /// The graph that it is for; by default, every graph that has updatable tensors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
}

/// Says which use case an error is about.
fn about(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("use case '{name}'"))
}
