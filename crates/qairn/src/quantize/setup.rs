//! Drives the quantizer: on the CPU engine, in the model's batches, and under each LoRA use case.

use std::rc::Rc;

use qairn_ir::{Op, passes, recurrent};
use qairn_quant::{Quantized, Quantizer, Runner};

use super::statistics::{Batches, Statistics};
use super::{Quantization, QuantizeOptions, Trial, strip};
use crate::convert::restore_types;
use crate::engine::cpu::compile_graphs;
use crate::lora::{Calibration, Members};
use crate::run::{Filler, for_each_batch};
use crate::{ErrorKind, Graph, GraphInfo, Recipe, Result, Sample, Target};

/// What a quantizer borrows.
pub struct Setup<'a> {
    options: &'a QuantizeOptions,
    float: Graph,
    info: GraphInfo,
    lora: Option<Rc<Calibration>>,
    /// What stands in for the graph and the recipe of a LoRA model.
    adapted: Option<(Graph, Recipe)>,
    engine: Box<dyn Fn(Graph) -> Result<Vec<Runner>, String>>,
}

impl<'a> Setup<'a> {
    pub fn new(float: &Graph, members: &Members, options: &'a QuantizeOptions) -> Result<Self> {
        let lora = Calibration::new(float, members, options)?.map(Rc::new);
        let mut float = match options.ignore_encodings && lora.is_none() {
            true => strip::dequantized(float)?,
            false => float.clone(),
        };
        // The HTP computes a whole recurrent layer in float, so without that each step needs grids.
        let is_recurrent = |op: &Op| matches!(op, Op::Lstm(_) | Op::Gru(_));
        if options.target.as_ref().is_some_and(Target::lacks_floats)
            && float.nodes.iter().any(|node| is_recurrent(&node.op))
        {
            recurrent::expand(&mut float, is_recurrent)
                .and_then(|()| passes::fold_constants(&mut float))
                .map_err(|cause| ErrorKind::Quantize.error(cause))?;
        }
        let adapted = lora.as_ref().map(|lora| lora.inputs(&float, &options.recipe)).transpose()?;
        let engine: Box<dyn Fn(_) -> _> = match lora.clone() {
            Some(lora) => Box::new(move |graph| lora.runners(graph, engine)),
            None => Box::new(|graph| Ok(vec![engine(graph)?])),
        };
        Ok(Self { options, info: GraphInfo::of_graph(&float), float, lora, adapted, engine })
    }

    pub fn start(&self) -> Result<Run<'_>> {
        self.options.progress.report("compiling", 0, None)?;
        let (graph, recipe) = match &self.adapted {
            Some((graph, recipe)) => (graph, recipe),
            None => (&self.float, &self.options.recipe),
        };
        let quantizer = Quantizer::new(graph, recipe, &self.engine)?;
        Ok(Run { setup: self, quantizer, batches: Batches::default() })
    }
}

fn engine(graph: Graph) -> Result<Runner, String> {
    let program = compile_graphs(&[graph]).map_err(|cause| cause.to_string())?;
    let threads = qairn_runtime::available_threads();
    Ok(Box::new(move |inputs, outputs| {
        program.graphs()[0].run(inputs, outputs, threads).map_err(|cause| cause.to_string())
    }))
}

/// A quantizer at work.
pub struct Run<'a> {
    setup: &'a Setup<'a>,
    quantizer: Quantizer<'a>,
    batches: Batches,
}

impl Run<'_> {
    pub fn observe<'s>(
        &mut self,
        samples: impl IntoIterator<Item = Result<Sample<'s>>>,
    ) -> Result<()> {
        let Setup { options, info, .. } = self.setup;
        let samples = options.progress.over("calibrating", samples, options.max_samples);
        let most = options.max_samples.unwrap_or(usize::MAX);
        for_each_batch(info, samples, most, options.native_inputs, Filler::Repeats, |batch| {
            let labels: Vec<_> = batch.parts.iter().map(|part| part.label.as_str()).collect();
            let inputs: Vec<_> = batch.inputs.iter().map(|input| &input.bytes[..]).collect();
            self.batches.add(batch.rows(), &inputs);
            Ok(self.quantizer.observe(labels.join(" or "), &inputs)?)
        })
    }

    pub fn merge(&mut self, statistics: &Statistics) -> Result<()> {
        self.quantizer.merge(&statistics.observations)?;
        self.setup.lora.iter().for_each(|lora| lora.merge(&statistics.lora));
        self.batches.merge(&statistics.batches);
        Ok(())
    }

    pub fn into_statistics(self) -> Statistics {
        Statistics {
            observations: self.quantizer.into_observations(),
            lora: self.setup.lora.as_ref().map(|lora| lora.ranges()).unwrap_or_default(),
            batches: self.batches,
        }
    }

    pub fn finish(self, members: &mut Members, notes: &mut Vec<String>) -> Result<(Graph, Trial)> {
        let Setup { options, float, info, lora, .. } = self.setup;
        let batch = info.batch().unwrap_or(1);
        if let Some(size) = options.batch_size.filter(|&size| size != batch) {
            notes.push(format!(
                "batch size {size} has no effect: the model takes batches of {batch}"
            ));
        }
        let mut stop = None;
        let outcome = self.quantizer.finish(&mut |qairn_quant::Progress { stage, done, total }| {
            options.progress.report(stage, done, Some(total)).map_err(|cause| {
                stop = Some(cause);
                qairn_quant::Error::Stopped
            })
        });
        let Quantized { mut graph, calibrated, raised, eight_bit_share, notes: own } =
            outcome.map_err(|cause| stop.unwrap_or_else(|| cause.into()))?;
        notes.extend(own);
        lora.iter().try_for_each(|lora| lora.finish(float, &mut graph, members))?;
        restore_types(&mut graph, info, options.preserve_io_datatype, &options.preserve_io_names)?;
        let quantization = Quantization {
            samples: self.batches.rows,
            measured_samples: self.batches.kept_rows(),
            eight_bit_share: Some(eight_bit_share),
            raised,
            calibrated,
            ..Quantization::default()
        };
        let batches = self.batches.into_arrays(info);
        Ok((graph, Trial { quantization, batches, progress: options.progress.clone() }))
    }
}
