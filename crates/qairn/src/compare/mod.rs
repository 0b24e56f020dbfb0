//! Finds where one model departs from another.
//!
//! Both run whole, with every tensor that they share as an output. Each layer of the candidate then
//! runs by itself on the reference's values, so that the error that it shows is its own.

mod layers;
mod matching;
mod meters;
mod page;
mod report;

use std::collections::{BTreeSet, HashMap};

use qairn_ir::TensorId;
use qairn_runtime::Program;

use layers::{Layer, Rounding};
use matching::Matching;
use meters::{LayerMeter, OutputMeter, Values};
use report::EXACT_DB;
pub use report::{Causes, Comparison, Histogram, LayerError, OutputError, Widths};

use crate::engine::cpu::compile_graphs;
use crate::run::{Filler, execute, for_each_batch};
use crate::{
    Array, Backend, CompiledModel, ErrorKind, Graph, GraphInfo, Input, Loaded, Model, Number,
    Progress, Result, RunOptions, Sample, Site, TensorType,
};

/// How to compare.
#[derive(Clone, Debug, Default)]
pub struct CompareOptions {
    /// What the report calls the reference and the candidate; by default, their graphs' names.
    pub names: Option<[String; 2]>,
    /// Uses no more than this many rows of the samples.
    pub max_samples: Option<usize>,
    /// The samples hold the codes of the reference's fixed-point inputs.
    pub native_inputs: bool,
    /// Is told of each sample.
    pub progress: Progress,
}

/// Measures a `candidate`, such as a quantized model, against its `reference`: each output, and the
/// error that each layer adds by itself. The samples are read once, one at a time.
///
/// A candidate that is compiled for another backend than the CPU runs there, and shows no layers.
pub fn compare<'a>(
    reference: &Model,
    candidate: impl Into<Loaded>,
    samples: impl IntoIterator<Item = Result<Sample<'a>>>,
    options: &CompareOptions,
) -> Result<Comparison> {
    let why = "compare the models from before they were joined";
    let reference = reference.only_graph(ErrorKind::Compare, why)?;
    let (model, compiled) = match candidate.into() {
        Loaded::Compiled(compiled) if compiled.backend() != Backend::Cpu => {
            let graphs = compiled.info().iter().map(interface).collect();
            (Model::from_verified(graphs, Vec::new()), Some(compiled))
        }
        other => (other.model()?, None),
    };
    let candidate = model.only_graph(ErrorKind::Compare, why)?;
    options.progress.report("compiling", 0, None)?;
    let site = compiled.as_ref().map_or(Site::new(Backend::Cpu), |it| it.site().clone());
    let mut matching = Matching::new(reference, candidate)?;
    if compiled.is_some() {
        matching.originals.fill(None);
    }
    let mut layers = compiled.is_none().then(|| Layers::new(candidate, &matching)).transpose()?;
    let mut pair = Pair::new(reference, candidate, compiled, &matching)?;

    let mut rows = 0;
    let samples = options.progress.over("comparing", samples, options.max_samples);
    let (info, most) = (GraphInfo::of_graph(reference), options.max_samples.unwrap_or(usize::MAX));
    for_each_batch(&info, samples, most, options.native_inputs, Filler::Repeats, |batch| {
        rows += batch.rows();
        let [expected, actual] = pair.run(&batch.arrays())?;
        layers.iter_mut().try_for_each(|layers| layers.run(&expected, &actual))
    })?;
    if rows == 0 {
        return Err(ErrorKind::Input.error("there are no samples to compare on; give at least one"));
    }
    let [first, second] =
        options.names.clone().unwrap_or([reference.name.clone(), candidate.name.clone()]);
    Ok(Comparison {
        reference: first,
        candidate: second,
        backend: site.to_string(),
        samples: rows,
        outputs: pair.finish(),
        layers: layers.map(|layers| layers.finish(reference)).unwrap_or_default(),
    })
}

impl From<&Model> for Loaded {
    fn from(model: &Model) -> Self {
        Self::Model(model.clone())
    }
}

impl From<&CompiledModel> for Loaded {
    fn from(model: &CompiledModel) -> Self {
        Self::Compiled(model.clone())
    }
}

/// A graph with these inputs and outputs, and nothing between them.
fn interface(info: &GraphInfo) -> Graph {
    let mut graph = Graph::new(&info.name);
    info.inputs.iter().for_each(|it| _ = graph.add_input(&it.name, it.ty.clone()));
    graph.outputs =
        info.outputs.iter().map(|it| graph.add_tensor(&it.name, it.ty.clone())).collect();
    graph
}

/// The error of each output alone, on batches of the reference's inputs.
pub(crate) fn output_errors(
    reference: &Graph,
    candidate: &Graph,
    batches: &[Vec<Array>],
    progress: &Progress,
) -> Result<Vec<OutputError>> {
    let report = |done| progress.report("measuring the error", done, Some(batches.len()));
    report(0)?;
    let mut matching = Matching::new(reference, candidate)?;
    matching.originals.fill(None);
    let mut pair = Pair::new(reference, candidate, None, &matching)?;
    for (done, batch) in (1..).zip(batches) {
        pair.run(batch)?;
        report(done)?;
    }
    Ok(pair.finish())
}

/// The values of some of a graph's tensors, as the engine passes them.
type Tensors = HashMap<TensorId, Array>;

/// A graph that also gives some of its inner tensors.
struct Probe {
    graph: Graph,
    engine: Engine,
}

enum Engine {
    Cpu(Program),
    Other(CompiledModel),
}

impl Probe {
    fn new(graph: &Graph, watched: impl Iterator<Item = TensorId>) -> Result<Self> {
        let mut outputs: BTreeSet<_> = watched.collect();
        graph.inputs.iter().for_each(|id| _ = outputs.remove(id));
        let outputs = outputs.into_iter().collect();
        let graph = Graph { outputs, optional: Vec::new(), ..graph.clone() };
        Ok(Self { engine: Engine::Cpu(compile_graphs(std::slice::from_ref(&graph))?), graph })
    }

    fn run(&self, inputs: Vec<&Array>) -> Result<Tensors> {
        let outputs = match &self.engine {
            Engine::Cpu(program) => execute(&program.graphs()[0], inputs.iter().copied())?,
            Engine::Other(model) => {
                let given = inputs.iter().map(|Array { ty, bytes }| {
                    Input::from_bytes(Number::Stored(ty.dtype), &ty.shape, &bytes[..])
                });
                let outputs = model.run(&Vec::from_iter(given), &RunOptions::default())?;
                outputs.tensors.into_iter().map(|(_, array)| array).collect()
            }
        };
        let ids = self.graph.inputs.iter().chain(&self.graph.outputs).copied();
        Ok(ids.zip(inputs.into_iter().cloned().chain(outputs)).collect())
    }
}

/// Runs both models whole, and measures their outputs.
struct Pair<'a> {
    matching: &'a Matching,
    reference: Probe,
    candidate: Probe,
    meters: Vec<OutputMeter>,
}

impl<'a> Pair<'a> {
    fn new(
        reference: &Graph,
        candidate: &Graph,
        compiled: Option<CompiledModel>,
        matching: &'a Matching,
    ) -> Result<Self> {
        let shared = candidate.tensor_ids().zip(&matching.originals);
        let shared = shared.filter_map(|(own, original)| Some([original.as_ref()?.id, own]));
        let watched: Vec<_> = shared.chain(matching.outputs.iter().copied()).collect();
        Ok(Self {
            matching,
            reference: Probe::new(reference, watched.iter().map(|pair| pair[0]))?,
            candidate: match compiled {
                Some(model) => Probe { graph: candidate.clone(), engine: Engine::Other(model) },
                None => Probe::new(candidate, watched.iter().map(|pair| pair[1]))?,
            },
            meters: vec![OutputMeter::default(); matching.outputs.len()],
        })
    }

    fn run(&mut self, inputs: &[Array]) -> Result<[Tensors; 2]> {
        let mut expected = self.reference.run(inputs.iter().collect())?;
        // A reference that rounds its inputs is right to do so.
        let graph = &self.reference.graph;
        for (&id, given) in
            graph.inputs.iter().zip(inputs).filter(|(id, it)| graph[**id].ty != it.ty)
        {
            let stored = Array::from_reals(graph[id].ty.clone(), given.view().reals().into_owned());
            expected
                .insert(id, Array::new(&given.ty.shape[..], stored.view().reals().into_owned()));
        }
        let reordered = self.matching.inputs.iter().map(|&position| &inputs[position]);
        let actual = self.candidate.run(reordered.collect())?;
        for (meter, [id, own]) in self.meters.iter_mut().zip(&self.matching.outputs) {
            meter.add(expected[id].view(), actual[own].view());
        }
        Ok([expected, actual])
    }

    fn finish(self) -> Vec<OutputError> {
        let outputs = self.meters.iter().zip(&self.matching.outputs);
        outputs.map(|(meter, &[id, _])| meter.finish(&self.reference.graph[id].name)).collect()
    }
}

const ROUNDINGS: [Rounding; 2] = [Rounding::All, Rounding::Weights];

/// Runs each layer of the candidate by itself, and measures it.
struct Layers<'a> {
    graph: &'a Graph,
    matching: &'a Matching,
    layers: Vec<Layer>,
    stored: Vec<&'a TensorType>,
    /// A graph for each layer and each of [`ROUNDINGS`].
    program: Program,
    meters: HashMap<TensorId, LayerMeter>,
}

impl<'a> Layers<'a> {
    fn new(graph: &'a Graph, matching: &'a Matching) -> Result<Self> {
        let layers = layers::cut(graph, matching);
        let versions = |layer: &Layer| ROUNDINGS.map(|it| layer.extract(graph, matching, it));
        let program = compile_graphs(&layers.iter().flat_map(versions).collect::<Vec<_>>())?;
        let stored = layers::stored_types(graph);
        let meters = graph.tensor_ids().zip(&matching.originals).filter_map(|(id, original)| {
            Some((id, LayerMeter::new(stored[id.index()], original.as_ref()?.is_rescaled)))
        });
        let meters = meters.collect();
        Ok(Self { graph, matching, layers, stored, program, meters })
    }

    fn run(&mut self, expected: &Tensors, actual: &Tensors) -> Result<()> {
        let inputs = || self.graph.inputs.iter().map(|id| (*id, actual[id].clone())).collect();
        // What layers read: the reference's values, or for a tensor that it lacks, the layer's own.
        let mut known: [Tensors; 2] = [inputs(), inputs()];
        for (layer, versions) in self.layers.iter().zip(self.program.graphs().chunks(2)) {
            let reads = if layer.is_entry() { &layer.outputs } else { &layer.inputs };
            for (known, version) in known.iter_mut().zip(versions) {
                let outputs = execute(version, reads.iter().map(|id| &known[id]))?;
                known.extend(layer.outputs.iter().copied().zip(outputs));
            }
            for id in &layer.outputs {
                let Some(original) = self.matching.originals[id.index()] else { continue };
                let expected = &expected[&original.id];
                let ideal = {
                    let actual = if layer.is_entry() { &known[0] } else { actual };
                    let arrays = [expected, &actual[id], &known[0][id], &known[1][id]];
                    let [wanted, actual, alone, with_weights] = &arrays.map(|it| it.view().reals());
                    let values = Values { expected: wanted, actual, alone, with_weights };
                    let ideal = self.meters.entry(*id).or_default().add(values);
                    let ty = expected.ty.clone();
                    original.is_rescaled.then(|| Array::from_reals(ty, ideal.into_owned()))
                };
                let ideal = ideal.unwrap_or_else(|| expected.clone());
                known.iter_mut().for_each(|known| _ = known.insert(*id, ideal.clone()));
            }
        }
        Ok(())
    }

    /// The layers, worst first.
    fn finish(mut self, reference: &Graph) -> Vec<LayerError> {
        let mut errors = Vec::new();
        for layer in &self.layers {
            for &id in &layer.outputs {
                let original = self.matching.originals[id.index()];
                let Some((meter, original)) = self.meters.remove(&id).zip(original) else {
                    continue;
                };
                let mut error = meter.finish(layer.describe(self.graph, id, &self.stored));
                if error.own_db < EXACT_DB || !layer.only_moves(self.graph) {
                    error.tensor.clone_from(&reference[original.id].name);
                    error.position = errors.len();
                    error.hint = error.remedy();
                    errors.push(error);
                }
            }
        }
        errors.sort_by(|a, b| a.own_db.total_cmp(&b.own_db));
        errors
    }
}
