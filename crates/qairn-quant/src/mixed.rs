//! Finds the fewest tensors that need 16 bits for the outputs to meet an error budget.
//!
//! Starting from 16 bits everywhere, each tensor in turn is lowered to 8, which shows the error that it
//! adds itself. Bisection then finds how many of the worst must be raised.

use std::collections::BTreeSet;

use qairn_ir::{Graph, TensorId};

use crate::engine::Buffers;
use crate::observations::Sample;
use crate::rewrite::Builder;
use crate::{Engine, Error, Progress, Watcher};

/// How many samples show the error of one tensor.
const RANKING_SAMPLES: usize = 4;
/// The most trials. In a larger graph, neighbouring tensors are tried together.
const MOST_TRIALS: usize = 128;
/// The error that is accepted, as a multiple of that of 16 bits everywhere, if the budget is tighter.
const NEAR_ENOUGH: f64 = 1.25;
/// No error may exceed this, so that errors can be added and compared.
const WORST: f64 = 1e30;

/// For each sample, the values of each output of each runner.
type Outputs = Vec<Vec<Vec<f32>>>;

pub struct Search<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    pub engine: Engine<'a>,
    pub samples: &'a [Sample],
    pub progress: Watcher<'a>,
}

impl Search<'_, '_> {
    /// The tensors to raise, and the signal-to-noise ratio in dB that the worst output then has.
    pub fn run(mut self, float: &Graph, decibels: f32) -> Result<(BTreeSet<TensorId>, f64), Error> {
        let exact = self.outputs(float.clone(), self.samples.len())?;
        let candidates = self.builder.plan(&BTreeSet::new())?.narrow_tensors(float);
        let all = BTreeSet::from_iter(candidates.iter().copied());
        let wide = self.raised(&all, exact.len())?;
        let budget = 10f64.powf(-f64::from(decibels) / 10.0);
        let budget = budget.max(NEAR_ENOUGH * error(&exact, &wide));

        let (mut best, mut reached) = (BTreeSet::new(), self.error(&exact, &BTreeSet::new())?);
        if reached > budget {
            let ranked = self.rank(&candidates, &wide[..wide.len().min(RANKING_SAMPLES)])?;
            (best, reached) = (all, error(&exact, &wide));
            let (mut too_few, mut enough) = (0, ranked.len());
            let total = ranked.len().next_power_of_two().ilog2() as usize;
            for done in 1..=total {
                let count = (too_few + enough).div_ceil(2);
                let raised = ranked[..count].iter().copied().flatten().copied().collect();
                match self.error(&exact, &raised)? {
                    error if error <= budget => (enough, best, reached) = (count, raised, error),
                    _ => too_few = count,
                }
                (self.progress)(Progress { stage: "choosing layers", done, total })?;
            }
        }
        Ok((best, -10.0 * reached.log10()))
    }

    /// Groups of `candidates`, from the one that 8 bits harm most.
    fn rank<'c>(
        &mut self,
        candidates: &'c [TensorId],
        wide: &[Vec<Vec<f32>>],
    ) -> Result<Vec<&'c [TensorId]>, Error> {
        let groups = candidates.chunks(candidates.len().div_ceil(MOST_TRIALS).max(1));
        let (total, mut errors) = (groups.len(), Vec::new());
        for group in groups {
            let others = candidates.iter().copied().filter(|id| group.binary_search(id).is_err());
            errors.push((self.error(wide, &others.collect())?, group));
            (self.progress)(Progress { stage: "ranking layers", done: errors.len(), total })?;
        }
        errors.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(errors.into_iter().map(|(_, group)| group).collect())
    }

    fn error(
        &mut self,
        exact: &[Vec<Vec<f32>>],
        raised: &BTreeSet<TensorId>,
    ) -> Result<f64, Error> {
        Ok(error(exact, &self.raised(raised, exact.len())?))
    }

    fn raised(&mut self, raised: &BTreeSet<TensorId>, samples: usize) -> Result<Outputs, Error> {
        let graph = self.builder.build(&self.builder.plan(raised)?, self.progress)?;
        self.outputs(graph, samples)
    }

    fn outputs(&self, graph: Graph, samples: usize) -> Result<Outputs, Error> {
        let mut buffers = Buffers::new(&graph);
        let mut runners = (self.engine)(graph).map_err(Error::Engine)?;
        let outputs = self.samples[..samples].iter().map(|sample| {
            let (inputs, mut values) =
                (Vec::from_iter(sample.iter().map(Vec::as_slice)), Vec::new());
            for run in &mut runners {
                buffers.fill(run, &inputs)?;
                values.extend(buffers.values().map(|value| value.reals().into_owned()));
            }
            Ok(values)
        });
        outputs.collect()
    }
}

/// The power of the noise over that of the signal, in the worst output.
fn error(exact: &[Vec<Vec<f32>>], found: &[Vec<Vec<f32>>]) -> f64 {
    let of_output = |output: usize| {
        let pairs = exact.iter().zip(found).flat_map(|(a, b)| a[output].iter().zip(&b[output]));
        let (mut signal, mut noise) = (f64::MIN_POSITIVE, 0.0);
        for (&exact, &found) in pairs.filter(|(exact, _)| exact.is_finite()) {
            signal += f64::from(exact).powi(2);
            noise += (f64::from(exact) - f64::from(found)).powi(2);
        }
        (noise / signal).min(WORST)
    };
    (0..exact.first().map_or(0, Vec::len)).map(of_output).fold(0.0, f64::max)
}
