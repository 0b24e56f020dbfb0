//! The options for converting, which every command takes since each takes a source model.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use qairn::text::parse_shape;
use qairn::{
    Backend, ConvertOptions, DType, Encoding, Layout, Loaded, Precision, Target, TensorConfig, lora,
};
use qairn_sdk::shared::GraphSwitches;

use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Converting a source model", mut_args(with_hyphens))]
pub struct ConvertArgs {
    /// An input's shape in the source model, such as image=1,3,224,224
    #[arg(long, value_name = "NAME=DIMS", value_parser = named(parse_shape))]
    input_shape: Vec<(String, Vec<usize>)>,
    /// An input's type, for a source model that declares none
    #[arg(long, value_name = "NAME=TYPE", value_parser = named(qairn::parse_dtype))]
    source_input_type: Vec<(String, DType)>,
    /// The first dimension of every input
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// The length of a named dimension
    #[arg(long, value_name = "SYMBOL=N", value_parser = named(usize::from_str))]
    define_symbol: Vec<(String, usize)>,
    /// Make an inner tensor an input, cutting off what computes it
    #[arg(long, value_name = "NAME")]
    input_tensor: Vec<String>,
    /// Return this tensor, in place of the model's outputs
    #[arg(long, value_name = "NAME")]
    output_tensor: Vec<String>,
    /// Reorder an input's axes, such as image=NCHW:NHWC
    #[arg(long, value_name = "NAME=SOURCE:DESIRED", value_parser = named(layouts))]
    input_layout: Vec<(String, [Layout; 2])>,
    /// Reorder an output's axes
    #[arg(long, value_name = "NAME=SOURCE:DESIRED", value_parser = named(layouts))]
    output_layout: Vec<(String, [Layout; 2])>,
    /// An input's native type, such as ids=int32, or with a scale and offset image=uint8:0.02:-128
    #[arg(long, value_name = "NAME=TYPE", value_parser = named(native_type))]
    input_type: Vec<(String, NativeType)>,
    /// An output's native type
    #[arg(long, value_name = "NAME=TYPE", value_parser = named(native_type))]
    output_type: Vec<(String, NativeType)>,
    /// Let callers leave an input out, which makes it zero
    #[arg(long, value_name = "NAME")]
    optional_input: Vec<String>,
    /// Let callers decline an output
    #[arg(long, value_name = "NAME")]
    optional_output: Vec<String>,
    /// An AIMET or QAIRT file with the encodings of some tensors
    #[arg(long, value_name = "FILE")]
    encodings: Option<PathBuf>,
    /// The backend whose rules a quantized model keeps
    #[arg(long, value_name = "BACKEND", default_value_t = Target::default().backend)]
    target_backend: Backend,
    /// The chip whose NPU must accept the model, such as QCS6490
    #[arg(long, value_name = "NAME")]
    chip: Option<String>,
    /// The width of float weights and activations [default: 32, or 16 with encodings alone]
    #[arg(long, value_name = "32|16")]
    float_precision: Option<Precision>,
    /// The width of float biases, if it differs
    #[arg(long, value_name = "32|16")]
    float_bias_precision: Option<Precision>,
    /// Keep the types of the inputs and outputs through float16 and quantization
    #[arg(long)]
    preserve_io_datatype: bool,
    /// A file that names the initializers which LoRA adapters may update, one on each line
    #[arg(long, value_name = "FILE")]
    lora_tensor_names: Option<PathBuf>,
    /// A YAML list of LoRA use cases, which the model then carries
    #[arg(long, value_name = "FILE")]
    lora_importer_config: Option<PathBuf>,
    /// The encodings that a use case may change: none, adapter_only or all [default: adapter_only]
    #[arg(long, value_name = "MODE")]
    quant_updatable_mode: Option<lora::Mode>,
    #[command(flatten)]
    switches: GraphSwitches,
}

type NativeType = (DType, Option<Encoding>);
/// Finds the settings of an input, or of an output, by its name.
type Side = for<'a> fn(&'a mut ConvertOptions, &str) -> &'a mut TensorConfig;

/// The vendor's tools, which share some of these flags, spell them with underscores.
fn with_hyphens(flag: clap::Arg) -> clap::Arg {
    match flag.get_long().map(|name| name.replace('_', "-")) {
        Some(name) => flag.long(name),
        None => flag,
    }
}

impl ConvertArgs {
    pub fn options(&self) -> ConvertOptions {
        let mut options = ConvertOptions {
            lora: lora::ImportOptions {
                tensor_names: self.lora_tensor_names.clone(),
                importer_config: self.lora_importer_config.clone(),
                mode: self.quant_updatable_mode,
            },
            input_names: self.input_tensor.clone(),
            output_names: self.output_tensor.clone(),
            batch: self.batch.map(NonZeroUsize::get),
            define_symbol: self.define_symbol.clone(),
            encodings: self.encodings.clone(),
            target: Target { backend: self.target_backend, chip: self.chip.clone() },
            float_precision: self.float_precision,
            float_bias_precision: self.float_bias_precision,
            preserve_io_datatype: self.preserve_io_datatype,
            ..self.switches.options()
        };
        // The shapes come first, as their order names the inputs of a model that doesn't.
        for (name, shape) in &self.input_shape {
            options.input_mut(name).shape = Some(shape.clone());
        }
        for (name, dtype) in &self.source_input_type {
            options.input_mut(name).tensor.datatype = Some(*dtype);
        }
        let input: Side = |options, name| &mut options.input_mut(name).tensor;
        configure(&mut options, input, &self.input_layout, &self.input_type, &self.optional_input);
        let (output, optional) = (ConvertOptions::output_mut, &self.optional_output);
        configure(&mut options, output, &self.output_layout, &self.output_type, optional);
        options
    }

    /// Loads or converts a model, and prints the notes on that.
    pub fn open(&self, path: &Path, terminal: &Terminal) -> qairn::Result<Loaded> {
        self.open_with(path, None, terminal)
    }

    /// The same, with Qualcomm's libraries at a place that the user gave.
    pub fn open_with(
        &self,
        path: &Path,
        library: Option<&Path>,
        terminal: &Terminal,
    ) -> qairn::Result<Loaded> {
        qairn::open_with(path, &self.options(), library)
            .inspect(|loaded| terminal.notes(loaded.notes()))
    }
}

fn configure(
    options: &mut ConvertOptions,
    side: Side,
    layouts: &[(String, [Layout; 2])],
    types: &[(String, NativeType)],
    optional: &[String],
) {
    for (name, [source, desired]) in layouts {
        let config = side(options, name);
        (config.layout, config.desired_layout) = (Some(*source), Some(*desired));
    }
    for (name, (dtype, encoding)) in types {
        let config = side(options, name);
        (config.desired_datatype, config.encoding) = (Some(*dtype), *encoding);
    }
    for name in optional {
        side(options, name).optional = true;
    }
}

/// A parser of `NAME=VALUE`. Names may hold any character, and values hold no `=`.
pub fn named<T, E: Display>(
    value: fn(&str) -> Result<T, E>,
) -> impl Fn(&str) -> Result<(String, T), String> + Clone {
    move |text| {
        let (name, text) =
            text.rsplit_once('=').ok_or("give the name first, then = and the value")?;
        Ok((name.into(), value(text).map_err(|cause| cause.to_string())?))
    }
}

fn layouts(text: &str) -> anyhow::Result<[Layout; 2]> {
    let Some((source, desired)) = text.split_once(':') else {
        anyhow::bail!("give the source's layout and the desired one, such as NCHW:NHWC");
    };
    Ok([source.parse()?, desired.parse()?])
}

fn native_type(text: &str) -> anyhow::Result<NativeType> {
    match text.split(':').collect::<Vec<_>>()[..] {
        [dtype] => Ok((qairn::parse_dtype(dtype)?, None)),
        [dtype, scale, offset] => {
            let zero_point = offset.parse::<i32>()?.saturating_neg();
            Ok((qairn::parse_dtype(dtype)?, Some(Encoding { scale: scale.parse()?, zero_point })))
        }
        _ => anyhow::bail!("give a type, or TYPE:SCALE:OFFSET such as uint8:0.02:-128"),
    }
}
