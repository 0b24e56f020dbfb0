//! Calibrating on the compiled float model, quantizing, and measuring what that costs.

mod options;
mod setup;
mod statistics;
mod strip;

use serde::Serialize;

pub use options::{
    QuantizeOptions, activation_width, parse_budget, parse_methods, parse_override, parse_steps,
};
use setup::Setup;
pub use statistics::Statistics;

use crate::compare::output_errors;
use crate::lora::Members;
use crate::text::count;
use crate::{Array, Error, ErrorKind, Graph, Model, OutputError, Progress, Result, Sample};

/// An error of about a sixth of the signal. Classifiers that keep their top class have less.
const FAR_OFF_DB: f64 = 15.0;

/// How a model was quantized, and how close it stayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Quantization {
    /// How many samples it was calibrated on.
    pub samples: usize,
    /// On how many of them, the first, the errors were measured.
    pub measured_samples: usize,
    /// The error of each output against the model before quantizing, if there were samples.
    pub outputs: Vec<OutputError>,
    /// The share of multiply-adds whose factors both have at most 8 bits, if it was calibrated.
    pub eight_bit_share: Option<f64>,
    /// The layers to which mixed precision gave 16-bit inputs.
    pub raised: Vec<String>,
    /// How many tensors took their encoding from a file.
    pub applied: usize,
    /// The names in that file which the model lacks.
    pub unmatched: Vec<String>,
    /// The activations that got their encoding from the samples.
    pub calibrated: Vec<String>,
}

impl Quantization {
    /// A line for the error of each output, and one with the ways out if an error is large.
    pub fn lines(&self) -> Vec<String> {
        let samples = count(self.measured_samples, "calibration sample");
        let line = |output: &OutputError| {
            format!("output '{}' against float, on {samples}: {output}", output.name)
        };
        let way_out = self.outputs.iter().any(|output| output.sqnr_db < FAR_OFF_DB).then(|| {
            let step = match self.eight_bit_share {
                Some(share) if share > 0.0 && self.raised.is_empty() => {
                    "try `--mixed-precision auto` or `--activation-bits 16`, and "
                }
                _ => "",
            };
            format!(
                "under {FAR_OFF_DB} dB, results may differ much from float; {step}find the layers \
                 at fault with `qairn compare`"
            )
        });
        self.outputs.iter().map(line).chain(way_out).collect()
    }
}

impl Model {
    /// A fixed-point copy, calibrated on typical inputs. The samples are read once, one at a time,
    /// and may hold any number of rows. Its [`Self::quantization`] says how close it is.
    pub fn quantize<'a>(
        &self,
        samples: impl IntoIterator<Item = Result<Sample<'a>>>,
        options: &QuantizeOptions,
    ) -> Result<Self> {
        self.quantize_by(options, |float, options, members, notes| {
            quantize(float, samples, options, members, notes)
        })
    }

    /// The first half of [`Self::quantize`]: runs the samples, which may be one shard of many.
    pub fn calibrate<'a>(
        &self,
        samples: impl IntoIterator<Item = Result<Sample<'a>>>,
        options: &QuantizeOptions,
    ) -> Result<Statistics> {
        let options = self.with_target(options)?;
        let setup = Setup::new(self.graph_to_quantize()?, self.members(), &options)?;
        let mut run = setup.start()?;
        run.observe(samples)?;
        Ok(run.into_statistics())
    }

    /// The second half: gives what [`Self::quantize`] gives on all the samples of `statistics`.
    /// They must be of this model, and from options that gather the same as these.
    pub fn quantize_from(
        &self,
        statistics: &Statistics,
        options: &QuantizeOptions,
    ) -> Result<Self> {
        if let Some(most) = options.max_samples.filter(|&most| most < statistics.samples()) {
            return Err(ErrorKind::Usage.error(format!(
                "the statistics are of {} samples, and cannot be cut to {most}; limit each shard",
                statistics.samples()
            )));
        }
        self.quantize_by(options, |float, options, members, notes| {
            let setup = Setup::new(float, members, options)?;
            let mut run = setup.start()?;
            run.merge(statistics)?;
            run.finish(members, notes)
        })
    }

    fn graph_to_quantize(&self) -> Result<&Graph> {
        self.only_graph(ErrorKind::Quantize, "quantize each before they are joined")
    }

    /// The options, with the model's own target if they have none.
    fn with_target(&self, options: &QuantizeOptions) -> Result<QuantizeOptions> {
        let mut options = options.clone();
        options.target.get_or_insert_with(|| self.target().clone()).check()?;
        Ok(options)
    }

    fn quantize_by(
        &self,
        options: &QuantizeOptions,
        work: impl FnOnce(
            &Graph,
            &QuantizeOptions,
            &mut Members,
            &mut Vec<String>,
        ) -> Result<(Graph, Trial)>,
    ) -> Result<Self> {
        let float = self.graph_to_quantize()?;
        let target = options.target.as_ref().unwrap_or(self.target());
        let options = self.with_target(options)?;
        let (mut members, mut notes) = (self.members().clone(), Vec::new());
        let (mut graph, trial) = work(float, &options, &mut members, &mut notes)?;
        target.legalize(&mut graph, true, &mut notes)?;
        let quantization = trial.measure(float, &graph)?;
        Ok(Self::from_verified(vec![graph], notes)
            .with_members(members)
            .with_origin(target.clone(), Some(quantization)))
    }
}

/// A quantization whose error is yet to be measured, as the graph may still change.
pub(crate) struct Trial {
    quantization: Quantization,
    batches: Vec<Vec<Array>>,
    progress: Progress,
}

impl Trial {
    pub fn measure(self, float: &Graph, quantized: &Graph) -> Result<Quantization> {
        let outputs = match &self.batches[..] {
            [] => Vec::new(),
            batches => output_errors(float, quantized, batches, &self.progress)?,
        };
        Ok(Quantization { outputs, ..self.quantization })
    }
}

pub(crate) fn quantize<'a>(
    float: &Graph,
    samples: impl IntoIterator<Item = Result<Sample<'a>>>,
    options: &QuantizeOptions,
    members: &mut Members,
    notes: &mut Vec<String>,
) -> Result<(Graph, Trial)> {
    let setup = Setup::new(float, members, options)?;
    let mut run = setup.start()?;
    run.observe(samples)?;
    run.finish(members, notes)
}

impl From<qairn_quant::Error> for Error {
    fn from(cause: qairn_quant::Error) -> Self {
        match cause {
            qairn_quant::Error::Options(_) | qairn_quant::Error::OtherSubject => {
                ErrorKind::Usage.error(cause)
            }
            _ => ErrorKind::Quantize.error(cause),
        }
    }
}
