//! The whole way from samples to a fixed-point graph.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use qairn_ir::kinds::is_product;
use qairn_ir::{Graph, Node};

use crate::calibrate::Calibrator;
use crate::equalize::{balance_weights, fold, smooth};
use crate::mixed::Search;
use crate::rewrite::Builder;
use crate::weights::multiply_adds;
use crate::{Engine, Error, Observations, Options, Schema};

/// With a smaller share of the multiply-adds in 8 bits, the conversions cost as much time as those
/// save. Mixed precision then gives all tensors 16 bits, which have room for values beyond those seen.
const LEAST_MIXED_SHARE: f64 = 0.15;

/// Is told of each step. If it fails, as with [`Error::Stopped`], the work ends with its error.
pub type Watcher<'a> = &'a mut dyn FnMut(Progress) -> Result<(), Error>;

/// How far [`Quantizer::finish`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as `rounding weights`.
    pub stage: &'static str,
    /// How many of the stage's steps are done.
    pub done: usize,
    /// How many it has.
    pub total: usize,
}

/// A fixed-point graph, and how it came about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quantized {
    /// Tensors that keep their values keep their names.
    pub graph: Graph,
    /// The activations that had no encoding, and got one.
    pub calibrated: Vec<String>,
    /// The layers to which mixed precision gave 16-bit inputs.
    pub raised: Vec<String>,
    /// The share of multiply-adds whose factors both have at most 8 bits.
    pub eight_bit_share: f64,
    /// What the user should be told.
    pub notes: Vec<String>,
}

/// Quantizes a graph on a stream of samples.
pub struct Quantizer<'a> {
    source: &'a Graph,
    /// Computes the same as `source`.
    graph: Graph,
    options: &'a Options,
    engine: Engine<'a>,
    calibrator: Calibrator,
    notes: Vec<String>,
}

impl<'a> Quantizer<'a> {
    /// Gets ready for the samples. Tensors that are fixed-point already will keep their encodings.
    pub fn new(source: &'a Graph, options: &'a Options, engine: Engine<'a>) -> Result<Self, Error> {
        options.check()?;
        source.verify()?;
        let names: HashSet<_> = source.tensors.iter().map(|tensor| &tensor.name).collect();
        if let Some(name) = options.overrides.keys().find(|name| !names.contains(name)) {
            return Err(Error::Options(format!(
                "there is an override for '{name}', but no such tensor"
            )));
        }
        let (mut graph, mut notes) = (source.clone(), Vec::new());
        if options.weight_schema == Some(Schema::Asymmetric)
            && (options.per_channel || options.per_row)
        {
            notes.push("weights with a scale for each channel or row are always symmetric".into());
        }
        if options.cle
            && let count @ 1.. = balance_weights(&mut graph, options)
        {
            notes.push(format!("cross-layer equalization made {count} Relu6 into Relu"));
        }
        let calibrator = Calibrator::new(&graph, options, engine)?;
        Ok(Self { source, graph, options, engine, calibrator, notes })
    }

    /// Takes in one sample, which errors call `sample`. One that is unfit leaves no trace.
    pub fn observe(&mut self, sample: impl Display, inputs: &[&[u8]]) -> Result<(), Error> {
        self.calibrator.observe(sample, inputs)
    }

    /// Takes in what another quantizer of the same graph has seen, as if it had seen that itself.
    pub fn merge(&mut self, observations: &Observations) -> Result<(), Error> {
        self.calibrator.observations.merge(observations)
    }

    /// What it has seen, for another to [merge](Self::merge).
    pub fn into_observations(self) -> Observations {
        self.calibrator.observations
    }

    /// The graph with its float tensors made fixed-point, inputs and outputs included.
    pub fn finish(self, progress: Watcher) -> Result<Quantized, Error> {
        let Self { source, graph: mut float, options, engine, calibrator, mut notes } = self;
        let (mut statistics, reservoir) = calibrator.finish();
        if statistics.samples == 0 && !options.float_fallback {
            return Err(Error::NoSamples);
        }
        if options.equalizes() {
            fold(&mut float, &mut statistics, options);
            smooth(&mut float, &mut statistics, options);
        }

        let mut builder = Builder::new(&float, &statistics, options);
        let (mut plan, mut usual) = (builder.plan(&BTreeSet::new())?, None);
        if let Some(wanted) = options.mixed_precision {
            usual = Some(builder.build(&plan, progress)?);
            let samples = &reservoir.into_samples();
            let search = Search { builder: &mut builder, engine, samples, progress };
            let (mut raised, reached) = search.run(&float, wanted)?;
            if !raised.is_empty()
                && eight_bit_share(&builder.build(&builder.plan(&raised)?, progress)?)
                    < LEAST_MIXED_SHARE
            {
                raised = plan.narrow_tensors(&float).into_iter().collect();
            }
            if reached < wanted.into() {
                notes.push(format!(
                    "mixed precision reaches {reached:.1} dB, not {wanted}: the rest of the error is in \
                     the weights, or in tensors whose widths are given"
                ));
            }
            plan = builder.plan(&raised)?;
        }
        let graph = builder.build(&plan, progress)?;

        let raised = usual.map(|usual| {
            let pairs = products(&usual).zip(products(&graph));
            let raised = pairs
                .filter(|(before, after)| is_narrow(&usual, before) && !is_narrow(&graph, after));
            raised.map(|(_, node)| node.name.clone()).collect()
        });
        let tensors = source.tensors.iter().zip(&graph.tensors);
        let calibrated =
            tensors.filter(|(before, after)| before.data.is_none() && before.ty != after.ty);
        Ok(Quantized {
            calibrated: calibrated.map(|(before, _)| before.name.clone()).collect(),
            raised: raised.unwrap_or_default(),
            eight_bit_share: eight_bit_share(&graph),
            notes,
            graph,
        })
    }
}

fn products(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.nodes.iter().filter(|node| is_product(&node.op))
}

/// Whether both factors of a product have at most 8 bits.
fn is_narrow(graph: &Graph, product: &Node) -> bool {
    product.inputs[..2].iter().all(|&id| graph[id].ty.dtype.size() == 1)
}

fn eight_bit_share(graph: &Graph) -> f64 {
    let (mut narrow, mut all) = (0.0, f64::MIN_POSITIVE);
    for node in products(graph) {
        let count = multiply_adds(graph, node);
        (narrow, all) = (narrow + f64::from(is_narrow(graph, node)) * count, all + count);
    }
    narrow / all
}
