//! `qairt-converter`

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use qairn::data::{output_path, write_text};
use qairn::text::parse_shape;
use qairn::{ConvertOptions, Precision, lora};

use super::TargetArgs;
use crate::Console;
use crate::shared::{GraphSwitches, check_distinct, wrong_call};

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    /// The ONNX, TFLite or PyTorch model
    #[arg(short, long, value_name = "FILE")]
    input_network: PathBuf,
    /// The file to write [default: MODEL.dlc]
    #[arg(short, long, value_name = "FILE")]
    output_path: Option<PathBuf>,
    /// An input's shape in the source model
    #[arg(short, long, short_alias = 'd', aliases = ["input_dim", "desired_input_shape"])]
    #[arg(value_names = ["NAME", "DIMS"])]
    source_model_input_shape: Vec<String>,
    /// An input's type in the source model
    #[arg(long, value_names = ["NAME", "TYPE"])]
    source_model_input_datatype: Vec<String>,
    /// What an input's axes mean in the source model, such as NCHW
    #[arg(long, value_names = ["NAME", "LAYOUT"])]
    source_model_input_layout: Vec<String>,
    /// The order in which callers give those axes
    #[arg(long, value_names = ["NAME", "LAYOUT"])]
    desired_input_layout: Vec<String>,
    /// What an output's axes mean in the source model
    #[arg(long, value_names = ["NAME", "LAYOUT"])]
    source_model_output_layout: Vec<String>,
    /// The order in which callers get those axes
    #[arg(long, value_names = ["NAME", "LAYOUT"])]
    desired_output_layout: Vec<String>,
    /// Return this tensor, in place of the model's outputs
    #[arg(long, visible_alias = "out_tensor_name", value_name = "NAME")]
    out_tensor_node: Vec<String>,
    /// The first dimension of every input
    #[arg(long, value_name = "N")]
    onnx_override_batch: Option<NonZeroUsize>,
    /// The length of a named dimension
    #[arg(long, value_names = ["SYMBOL", "N"])]
    onnx_define_symbol: Vec<String>,
    /// A YAML file with settings for inputs and outputs; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write such a file to fill in, and no model
    #[arg(long, value_name = "FILE")]
    dump_config_template: Option<PathBuf>,
    /// An AIMET or QAIRT file with the encodings of some tensors
    #[arg(short, long, value_name = "FILE")]
    quantization_overrides: Option<PathBuf>,
    /// The width of floats [default: 32, or 16 with encodings]
    #[arg(long, value_name = "32|16")]
    float_bitwidth: Option<Precision>,
    /// The width of float biases, if it differs
    #[arg(long, value_name = "32|16")]
    float_bias_bitwidth: Option<Precision>,
    /// Keep the source's types for these inputs and outputs, or for all
    #[arg(long, value_name = "NAME", num_args = 0..)]
    preserve_io_datatype: Option<Vec<String>>,
    /// DLC_STRIP_QUANT discards the encodings
    #[arg(long, value_name = "FORMAT", value_parser = ["DLC_DEFAULT", "DLC_STRIP_QUANT"])]
    export_format: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    switches: GraphSwitches,
    /// A file that names the weights which LoRA adapters may update
    #[arg(long, value_name = "FILE")]
    lora_weight_list: Option<PathBuf>,
    /// The encodings that adapters may update: none, adapter_only or all
    #[arg(long, value_name = "MODE")]
    quant_updatable_mode: Option<lora::Mode>,
    /// Convert, but write nothing
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, value_parser = ["info", "debug"])]
    dry_run: Option<Option<String>>,
    /// The outputs always keep their order
    #[arg(long)]
    preserve_onnx_output_order: bool,
    /// Has no effect
    #[arg(long, alias = "onnx_no_simplification")]
    onnx_skip_simplification: bool,
    /// Has no effect
    #[arg(long)]
    remove_unused_inputs: bool,
    /// Is refused
    #[arg(long, value_name = "FILE", num_args = 1..)]
    op_package_config: Vec<PathBuf>,
}

pub fn main(args: Args, console: &dyn Console) -> Result<()> {
    if !args.op_package_config.is_empty() {
        let why = "--op_package_config is not supported; export the custom op as standard ones";
        return Err(wrong_call(why));
    }
    let why = "no outside simplifier is run, and constants are always folded";
    console.no_effect(args.onnx_skip_simplification, "--onnx_skip_simplification", why);
    let why = "a model keeps the inputs of its source";
    console.no_effect(args.remove_unused_inputs, "--remove_unused_inputs", why);

    let source = &args.input_network;
    let output = output_path(args.output_path.clone(), slice::from_ref(source), ".dlc")?;
    let mut model = qairn::convert(source, &args.options()?).map_err(|error| {
        let hint = "\nTensorFlow's .pb is not read; export such a model to TFLite or ONNX";
        let is_pb = source.extension().is_some_and(|extension| extension == "pb");
        error.kind().error(format!("{error}{}", if is_pb { hint } else { "" }))
    })?;
    console.notes(model.notes());
    if args.export_format.as_deref() == Some("DLC_STRIP_QUANT") {
        model = model.dequantized()?;
    }
    if let Some(template) = &args.dump_config_template {
        check_distinct(source, template)?;
        write_text(template, &model.info()[0].io_config_template())?;
        console.step(&format!("wrote {}", template.display()));
    } else if args.dry_run.is_some() {
        console.step("every op can be converted; nothing was written");
    } else {
        model.save(&output)?;
        writeln!(io::stderr(), "INFO_CONVERSION_SUCCESS: Conversion completed successfully").ok();
        console.step(&format!("wrote {}", output.display()));
    }
    Ok(())
}

impl Args {
    fn options(&self) -> Result<ConvertOptions> {
        // Stating the usual width lets an op stay partly encoded, for the quantizer to complete.
        let usual = self.quantization_overrides.as_ref().map(|_| Precision::Half);
        let mut options = ConvertOptions {
            output_names: self.out_tensor_node.clone(),
            batch: self.onnx_override_batch.map(NonZeroUsize::get),
            encodings: self.quantization_overrides.clone(),
            target: self.target.target(),
            float_precision: self.float_bitwidth.or(usual),
            float_bias_precision: self.float_bias_bitwidth,
            preserve_io_datatype: self.preserve_io_datatype.as_ref().is_some_and(Vec::is_empty),
            preserve_io_names: self.preserve_io_datatype.clone().unwrap_or_default(),
            lora: lora::ImportOptions {
                tensor_names: self.lora_weight_list.clone(),
                mode: self.quant_updatable_mode,
                ..Default::default()
            },
            ..self.switches.options()
        };
        // The shapes come first, as their order names the inputs of a model that doesn't.
        for [name, dims] in pairs(&self.source_model_input_shape) {
            options.input_mut(name).shape = Some(parse_shape(dims)?);
        }
        for [name, dtype] in pairs(&self.source_model_input_datatype) {
            options.input_mut(name).tensor.datatype = Some(qairn::parse_dtype(dtype)?);
        }
        for [name, layout] in pairs(&self.source_model_input_layout) {
            options.input_mut(name).tensor.layout = Some(layout.parse()?);
        }
        for [name, layout] in pairs(&self.desired_input_layout) {
            options.input_mut(name).tensor.desired_layout = Some(layout.parse()?);
        }
        for [name, layout] in pairs(&self.source_model_output_layout) {
            options.output_mut(name).layout = Some(layout.parse()?);
        }
        for [name, layout] in pairs(&self.desired_output_layout) {
            options.output_mut(name).desired_layout = Some(layout.parse()?);
        }
        for [symbol, length] in pairs(&self.onnx_define_symbol) {
            let refuse = |_| wrong_call(format!("'{symbol}' needs a whole number, not '{length}'"));
            options.define_symbol.push((symbol.clone(), length.parse().map_err(refuse)?));
        }
        if let Some(file) = &self.config {
            options.merge_io_config(file)?;
        }
        Ok(options)
    }
}

/// The values of a flag that takes two each time.
fn pairs(values: &[String]) -> &[[String; 2]] {
    values.as_chunks().0
}
