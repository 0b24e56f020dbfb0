//! From a source model to a [`Model`] with the interface that the user asks for.

mod hint;
mod interface;
mod io_config;
mod layout;
mod options;
mod precision;

use std::path::Path;

use qairn_import::Converted;
use qairn_quant::encodings::Applied;

pub(crate) use interface::restore_types;
pub use layout::Layout;
pub use options::{ConvertOptions, InputConfig, Precision, TensorConfig};

use crate::load::is_converted;
use crate::{
    Error, ErrorKind, Graph, GraphInfo, Model, Quantization, QuantizeOptions, Result, Sample,
    Target, encodings, lora,
};

/// Converts a source model.
pub fn convert(path: impl AsRef<Path>, options: &ConvertOptions) -> Result<Model> {
    let mut conversion = Conversion::start(path.as_ref(), options, &options.target)?;
    let mut usual = Precision::Single;
    if let Some((file, applied)) = options.encodings.as_ref().zip(conversion.applied.as_ref())
        && options.float_precision.is_none()
    {
        let whole = applied.require_whole_ops(&conversion.graph);
        whole.map_err(|cause| encodings::refusal(file, cause))?;
        usual = Precision::Half;
    }
    conversion.finish(usual, options.encodings.is_some())?;
    conversion.into_model(None)
}

/// Converts and quantizes in one step, so that an input or output which is to have an 8-bit or
/// 16-bit type gets a calibrated encoding.
///
/// `samples` is shown the graph that its data has to fit, whose layouts are the desired ones.
pub fn convert_quantized<'a, S: IntoIterator<Item = Result<Sample<'a>>>>(
    path: impl AsRef<Path>,
    options: &ConvertOptions,
    samples: impl FnOnce(&GraphInfo) -> Result<S>,
    quantize: &QuantizeOptions,
) -> Result<Model> {
    let target = quantize.target.as_ref().unwrap_or(&options.target);
    quantize.progress.report("converting", 0, None)?;
    let without = ConvertOptions { encodings: None, ..options.clone() };
    let options = if quantize.ignore_encodings { &without } else { options };
    let mut conversion = Conversion::start(path.as_ref(), options, target)?;
    let is_covered = !conversion.graph.tensors.iter().any(|tensor| tensor.ty.dtype.is_float());
    if is_covered && conversion.applied.is_some() {
        conversion.notes.push("the encodings cover every tensor, so no sample was read".into());
        conversion.finish(Precision::Single, true)?;
        return conversion.into_model(None);
    }
    let mut quantize = quantize.clone();
    let float = match &conversion.applied {
        None => conversion.graph.clone(),
        Some(applied) => {
            for (name, precision) in applied.overrides() {
                quantize.recipe.overrides.entry(name).or_insert(precision);
            }
            Conversion::start(path.as_ref(), &without, target)?.graph
        }
    };
    let samples = samples(&GraphInfo::of_graph(&conversion.graph))?;
    let (quantized, trial) = crate::quantize::quantize(
        &conversion.graph,
        samples,
        &quantize,
        &mut conversion.lora.members,
        &mut conversion.notes,
    )?;
    conversion.graph = quantized.clone();
    conversion.finish(Precision::Single, true)?;

    let passed = |graph: &Graph| {
        let GraphInfo { inputs, outputs, .. } = GraphInfo::of_graph(graph);
        inputs.iter().chain(&outputs).map(|tensor| tensor.passed_dtype(false)).collect::<Vec<_>>()
    };
    // The samples no longer fit an input that has become a plain integer.
    let judged = Some(&conversion.graph).filter(|graph| passed(graph) == passed(&float));
    let quantization = trial.measure(&float, judged.unwrap_or(&quantized))?;
    conversion.into_model(Some(quantization))
}

/// A graph on its way from a source model.
struct Conversion<'a> {
    path: &'a Path,
    options: &'a ConvertOptions,
    target: &'a Target,
    /// The interface that the source has.
    source: GraphInfo,
    graph: Graph,
    /// What became of the encodings file.
    applied: Option<Applied>,
    lora: lora::Import,
    notes: Vec<String>,
}

impl<'a> Conversion<'a> {
    /// Imports the model, with its encodings and the desired layouts.
    fn start(path: &'a Path, options: &'a ConvertOptions, target: &'a Target) -> Result<Self> {
        options.check()?;
        target.check()?;
        let file = options.encodings.as_deref();
        let file = file.map(|file| Ok::<_, Error>((file, encodings::read(file, target.backend)?)));
        let mut file = file.transpose()?;
        let mut lora = lora::Import::read(path, &options.lora)?;
        let (Converted { mut graph, notes, budget }, settings) =
            import(path, options, &lora.names())?;
        let inputs = lora.open(&mut graph, file.as_mut().map(|(_, encodings)| encodings))?;
        let invalid = |cause| ErrorKind::Convert.in_file(path, cause);

        // Encodings go by the source's names, not all of which outlive simplifying.
        let mut source = GraphInfo::of_graph(&graph);
        source.inputs.truncate(inputs);
        let applied = file.map(|(file, encodings)| {
            encodings.apply(&mut graph).map_err(|cause| encodings::refusal(file, cause))
        });
        let applied = applied.transpose()?;
        qairn_import::finish(&mut graph, &settings, &budget).map_err(invalid)?;
        if interface::arrange(&mut graph, &source, options)? {
            let fold_batch_norm = !options.disable_batchnorm_folding;
            let passes = qairn_ir::passes::Options { fold_batch_norm };
            qairn_ir::passes::simplify_within(&mut graph, &passes, &budget).map_err(invalid)?;
        }
        lora.close(&mut graph)?;
        Ok(Self { path, options, target, source, graph, applied, lora, notes })
    }

    /// Gives the graph its final types. Floats get the `usual` width unless another is asked for.
    fn finish(&mut self, usual: Precision, has_new_encodings: bool) -> Result<()> {
        let Self { path, options, target, source, graph, applied, notes, .. } = self;
        let floats = applied.iter().flat_map(|applied| &applied.floats);
        let widths = precision::Widths {
            usual: options.float_precision.unwrap_or(usual),
            biases: options.float_bias_precision,
            named: floats.map(|(name, dtype)| (name.as_str(), *dtype)).collect(),
        };
        precision::apply(graph, &widths, notes);
        restore_types(graph, source, options.preserve_io_datatype, &options.preserve_io_names)?;
        interface::retype(graph, options, notes)?;
        graph.verify().map_err(|cause| ErrorKind::Convert.in_file(path, cause))?;
        target.legalize(graph, has_new_encodings, notes)
    }

    fn into_model(mut self, quantization: Option<Quantization>) -> Result<Model> {
        let quantization = match self.applied {
            Some(file) => Some(quantization.unwrap_or_default().with_file(file, &mut self.notes)),
            None => quantization,
        };
        let model = Model::from_verified(vec![self.graph], self.notes);
        self.lora.finish(model.with_origin(self.target.clone(), quantization))
    }
}

/// The graph as the source has it, with the settings that it is yet to be finished with.
fn import(
    path: &Path,
    options: &ConvertOptions,
    updatable: &[String],
) -> Result<(Converted, qairn_import::Options)> {
    if is_converted(path) {
        return Err(
            ErrorKind::Convert.in_file(path, "it is no source model; load a .dlc or .bin instead")
        );
    }
    let import = |outputs: Vec<String>| {
        let shapes = options
            .inputs
            .iter()
            .filter_map(|input| Some((input.tensor.name.clone(), input.shape.clone()?)));
        let dtypes = options
            .inputs
            .iter()
            .filter_map(|input| Some((input.tensor.name.clone(), input.tensor.datatype?)));
        let options = qairn_import::Options {
            input_dtypes: dtypes.collect(),
            input_shapes: shapes.collect(),
            batch: options.batch,
            define_symbol: options.define_symbol.clone(),
            inputs: options.input_names.clone(),
            outputs,
            updatable: updatable.into(),
            disable_batchnorm_folding: options.disable_batchnorm_folding,
            expand_lstm_op_structure: options.expand_lstm_op_structure,
            multi_time_steps_lstm: options.multi_time_steps_lstm,
            multi_time_steps_gru: options.multi_time_steps_gru,
        };
        Ok((qairn_import::import(path, &options).map_err(|cause| explain(path, cause))?, options))
    };
    if options.outputs.is_empty() || !options.output_names.is_empty() {
        return import(options.output_names.clone());
    }

    // Settings for the model's own outputs leave its others in place. Any other list selects.
    if options.outputs.iter().all(|output| *output != TensorConfig::new(&output.name))
        && let Ok((whole, settings)) = import(Vec::new())
        && options
            .outputs
            .iter()
            .all(|output| whole.graph.outputs.iter().any(|&id| whole.graph[id].name == output.name))
    {
        return Ok((whole, settings));
    }
    import(options.outputs.iter().map(|output| output.name.clone()).collect())
}

fn explain(path: &Path, cause: qairn_import::Error) -> Error {
    match &cause {
        qairn_import::Error::OpenInputs(inputs) => {
            ErrorKind::Convert.in_file(path, format!("{cause}\n{}", hint::options_to_paste(inputs)))
        }
        qairn_import::Error::Read { path: unread, cause } if unread == path => {
            ErrorKind::Convert.in_file(path, cause)
        }
        _ => ErrorKind::Convert.in_file(path, cause),
    }
}
