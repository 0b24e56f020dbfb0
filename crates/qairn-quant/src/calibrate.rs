//! Runs the float graph on samples and gathers statistics.

use std::fmt::Display;
use std::hash::Hash;

use qairn_ir::{ArrayView, Graph, TensorId, TensorType};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::engine::{Buffers, passed};
use crate::equalize::has_ceiling;
use crate::histogram::Histogram;
use crate::moments::Moments;
use crate::observations::{Observations, Reservoir};
use crate::plan::{Source, Sources};
use crate::statistics::{MOST_CHANNELS, Statistics, Summary};
use crate::weights::Product;
use crate::{Engine, Error, Method, Options, Runner};

/// Gathers the [`Statistics`] of a graph from a stream of samples.
pub struct Calibrator {
    runners: Vec<Runner>,
    /// The name and passed type of each input.
    inputs: Vec<(String, TensorType)>,
    buffers: Buffers,
    /// The inputs, and then the outputs, of the graph that is run.
    watched: Vec<Watched>,
    pub observations: Observations,
}

struct Watched {
    id: TensorId,
    /// The length of its rows, if they may be equalized.
    channels: Option<usize>,
    /// The outputs of the products that read it and have moments.
    products: Vec<TensorId>,
}

impl Calibrator {
    /// Gets ready to gather what `options` need, from a copy of `graph` that outputs more tensors.
    pub fn new(graph: &Graph, options: &Options, engine: Engine) -> Result<Self, Error> {
        let sources = Sources::of(graph, options)?;
        let uses = graph.consumers();
        let mut moments = vec![Vec::new(); graph.tensors.len()];
        let mut is_factor = vec![false; graph.tensors.len()];
        for node in &graph.nodes {
            let Some(product) = Product::of(graph, node) else { continue };
            // Shared weights cannot be fitted to one of their inputs.
            let compensates =
                options.weight_method.is_none() && uses[product.weights.index()].len() == 1;
            if (compensates || options.correct_bias)
                && !node.inputs.iter().any(|&id| options.updatable.contains(&graph[id].name))
                && let Some(sums) = Moments::new(graph, node, &product, compensates)
            {
                moments[product.input.index()].push((product.output, sums));
            }
            is_factor[product.input.index()] |= product.input_channels.is_some();
        }
        let mut matters: Vec<_> = (graph.tensor_ids().zip(is_factor).zip(&moments))
            .map(|((id, is_factor), moments)| {
                sources[id] == Source::Observed
                    || !moments.is_empty()
                    || is_factor && options.equalizes()
            })
            .collect();
        graph.outputs.iter().for_each(|id| matters[id.index()] = true);
        // Equalizing must know which channels come near a ceiling.
        let ceilings = graph.nodes.iter().filter(|node| has_ceiling(&node.op));
        ceilings.for_each(|node| matters[node.outputs[0].index()] |= options.equalizes());
        let mut probe = Graph { optional: Vec::new(), ..graph.clone() };
        let computed = graph.nodes.iter().flat_map(|node| &node.outputs).copied();
        probe.outputs = computed.filter(|id| matters[id.index()]).collect();

        let counts = options.activation_method.is_some_and(|method| method != Method::MinMax);
        let mut observations = Observations {
            reservoir: options.mixed_precision.map(|_| Reservoir::default()),
            ..Observations::default()
        };
        let (mut subject, mut watched) = (fingerprint(graph), Vec::new());
        (counts, observations.reservoir.is_some()).hash(&mut subject);
        for &id in probe.inputs.iter().chain(&probe.outputs) {
            let channels = graph[id].ty.shape.last().copied();
            let channels = channels.filter(|&count| options.equalizes() && count <= MOST_CHANNELS);
            let (products, moments): (_, Vec<_>) = moments[id.index()].drain(..).unzip();
            let sizes = Vec::from_iter(moments.iter().map(Moments::size));
            (&graph[id].name, channels, sizes).hash(&mut subject);
            observations.tensors.push((Summary::with(counts.then(Histogram::default)), moments));
            watched.push(Watched { id, channels, products });
        }
        observations.subject = subject.digest();
        let inputs = graph.inputs.iter().map(|&id| (graph[id].name.clone(), passed(&graph[id].ty)));
        Ok(Self {
            inputs: inputs.collect(),
            watched,
            observations,
            buffers: Buffers::new(&probe),
            runners: engine(probe).map_err(Error::Engine)?,
        })
    }

    /// Runs one sample, which errors call `sample`. A sample that is unfit leaves no trace.
    pub fn observe(&mut self, sample: impl Display, inputs: &[&[u8]]) -> Result<(), Error> {
        self.check(inputs)
            .map_err(|reason| Error::Sample { sample: sample.to_string(), reason })?;
        // What is picked at random goes by a sample's content, and so not by its place in the stream.
        let seed = inputs.iter().fold(0, |seed, bytes| xxh3_64_with_seed(bytes, seed));
        let Observations { samples, tensors, reservoir, .. } = &mut self.observations;
        *samples += 1;
        reservoir.iter_mut().for_each(|reservoir| reservoir.offer(seed, inputs));
        for run in &mut self.runners {
            self.buffers.fill(run, inputs)?;
            let inputs =
                self.inputs.iter().zip(inputs).map(|((_, ty), bytes)| ArrayView { ty, bytes });
            let values = inputs.chain(self.buffers.values()).zip(&self.watched);
            for ((value, watched), (summary, moments)) in values.zip(&mut *tensors) {
                if value.ty.is_real() {
                    let values = value.reals();
                    summary.observe(&values, watched.channels);
                    moments.iter_mut().for_each(|moments| moments.observe(&values, seed));
                }
            }
        }
        Ok(())
    }

    fn check(&self, inputs: &[&[u8]]) -> Result<(), String> {
        if inputs.len() != self.inputs.len() {
            let (found, needed) = (inputs.len(), self.inputs.len());
            return Err(format!("it has {found} inputs, but the graph takes {needed}"));
        }
        self.inputs
            .iter()
            .zip(inputs)
            .try_for_each(|((name, ty), bytes)| check(name, ArrayView { ty, bytes }))
    }

    /// What the samples have shown, and those that were kept.
    pub fn finish(self) -> (Statistics, Reservoir) {
        let Observations { samples, tensors, reservoir, .. } = self.observations;
        let mut statistics = Statistics { samples, ..Statistics::default() };
        for (watched, (mut summary, mut moments)) in self.watched.into_iter().zip(tensors) {
            summary.settle();
            moments.iter_mut().for_each(Moments::settle);
            statistics.tensors.insert(watched.id, summary);
            statistics.moments.extend(watched.products.into_iter().zip(moments));
        }
        (statistics, reservoir.unwrap_or_default())
    }
}

/// A hash of what a graph computes. It leaves out the ids of tensors, which a file does not keep.
fn fingerprint(graph: &Graph) -> Xxh3 {
    let mut hasher = Xxh3::new();
    for node in &graph.nodes {
        node.op.name().hash(&mut hasher);
        for tensor in node.inputs.iter().chain(&node.outputs).map(|&id| &graph[id]) {
            (&tensor.name, &tensor.ty.shape, &tensor.data).hash(&mut hasher);
        }
    }
    hasher
}

fn check(name: &str, input: ArrayView) -> Result<(), String> {
    let (ty, found, needed) = (input.ty, input.bytes.len(), input.ty.byte_len());
    if found != needed {
        return Err(format!("input '{name}' has {found} bytes, but {ty} takes {needed}"));
    }
    let values = if ty.is_real() { input.reals() } else { [][..].into() };
    match values.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(format!(
            "input '{name}' has {} at element {index}; mend the sample or leave it out",
            values[index]
        )),
        None => Ok(()),
    }
}
