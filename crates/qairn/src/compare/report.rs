//! What a comparison finds, and how that reads as text.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::text::{count, printable, table};
use crate::{Backend, Result};

/// Stands for no error at all, so that every figure is finite. Its negative stands for NaN.
pub(super) const EXACT_DB: f64 = 200.0;
/// A layer that is this close to the reference needs no remedy.
const HARMLESS_DB: f64 = 35.0;

/// How a candidate differs from its reference. Errors are signal-to-noise ratios in decibels:
/// higher is closer, 20 more is a tenth of the error, and 200 means none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The name of the model that is taken to be right.
    pub reference: String,
    /// The name of the model that is judged.
    pub candidate: String,
    /// Where the candidate ran, such as `CPU` or `HTP (emulated)`.
    pub backend: String,
    /// How many samples were run.
    pub samples: usize,
    /// The outputs that both have.
    pub outputs: Vec<OutputError>,
    /// The layers, starting with the one that adds the most error itself.
    pub layers: Vec<LayerError>,
}

/// The error of one output.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OutputError {
    /// The output's name.
    pub name: String,
    /// The ratio of the reference's energy to the error's, in decibels.
    pub sqnr_db: f64,
    /// The largest difference of any one value.
    pub largest_error: f64,
    /// For scores of shape `[batch, classes]`, the share of rows with the same top class.
    pub top1_agreement: Option<f64>,
}

/// The error of one layer: the nodes that lead to a tensor which both models have.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LayerError {
    /// The source model's name for its main node.
    pub name: String,
    /// The source model's name for the tensor that it gives.
    pub tensor: String,
    /// That tensor's shape, with channels last.
    pub shape: Vec<usize>,
    /// What it computes.
    pub ops: Vec<String>,
    /// Its place in the order of running, from 0.
    pub position: usize,
    /// Its error when it is given the reference's inputs.
    pub own_db: f64,
    /// Its error in the whole candidate, which includes that of the layers before it.
    pub accumulated_db: f64,
    /// What its own error is made of.
    pub causes: Causes,
    /// The share of the reference's values that lie beyond the tensor's range.
    pub clipped: f64,
    /// The bits of its operands and of its result.
    pub widths: Widths,
    /// The quantizer scaled the tensor's channels, and the factors were fitted to undo that.
    pub rescaled: bool,
    /// What would help, if its error matters.
    pub hint: Option<String>,
    /// Where the reference's values lie, if the tensor is fixed-point.
    pub histogram: Option<Histogram>,
}

/// Shares of a layer's own error, which add up to 1 unless it has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Causes {
    /// What remains with all its activations in float32.
    pub weights: f64,
    /// From values beyond the range of its result.
    pub clipping: f64,
    /// The rest: from storing its result, and the tensors inside it.
    pub rounding: f64,
}

/// The bits that a layer works with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Widths {
    /// Of its weights, if it has any.
    pub weights: Option<u32>,
    /// Of the narrowest activation that its main node reads.
    pub input: u32,
    /// Of its result.
    pub output: u32,
    /// It is a convolution or matrix product whose weights have one scale in all.
    pub weights_share_a_scale: bool,
}

/// How values lie on a fixed-point grid.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Histogram {
    /// The lowest and the highest value of the grid.
    pub range: [f32; 2],
    /// The lowest and the highest value seen, or zero.
    pub seen: [f32; 2],
    /// Equal bins: [`Self::BINS`] over the range, and [`Self::MARGIN`] on either side, of which the
    /// outermost take all that is further out.
    pub counts: Vec<u64>,
}

impl Histogram {
    /// The bins within the range.
    pub const BINS: usize = 48;
    /// The bins on each side of it.
    pub const MARGIN: usize = 8;
}

impl LayerError {
    pub(super) fn remedy(&self) -> Option<String> {
        let Self { causes: Causes { weights, clipping, rounding }, widths, .. } = *self;
        let spare = self.histogram.as_ref().map_or(1.0, |Histogram { range, seen, .. }| {
            (range[1] - range[0]) / (seen[1] - seen[0])
        });
        let hint = match widths.weights {
            _ if self.own_db >= HARMLESS_DB => return None,
            _ if self.own_db == -EXACT_DB => {
                "only one of the models gives NaN, infinity or all zeros"
            }
            _ if clipping >= weights.max(rounding) => {
                "range too narrow: calibrate on inputs like these"
            }
            None | Some(32..) if weights >= rounding => "its constants or ops differ",
            _ if weights >= rounding && widths.weights_share_a_scale => {
                "one scale for all weights: quantize per channel"
            }
            Some(..8) if weights >= rounding => "coarse weights: use smaller blocks or 8 bits",
            _ if weights >= rounding => {
                "weights too far off: check their encodings, or use 16 bits"
            }
            _ if spare.is_finite() && spare >= 4.0 => {
                return Some(format!(
                    "range {spare:.0} times too wide: look for outliers in calibration"
                ));
            }
            _ if widths.input.min(widths.output) <= 8 => "8 bits are too few: use mixed precision",
            _ => "values too far apart for its type: keep it in float",
        };
        Some(hint.into())
    }

    /// Its ops, cut short if there are many.
    pub(super) fn summary(&self) -> String {
        match &self.ops[..] {
            [first, _, _, _, .., last] => format!("{first} + {} more + {last}", self.ops.len() - 2),
            ops => ops.join(" + "),
        }
    }
}

/// As `w8 a8`, or `w8 a8>16` if the result has another width than the input.
impl fmt::Display for Widths {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(weights) = self.weights {
            write!(f, "w{weights} ")?;
        }
        match self.input == self.output {
            true => write!(f, "a{}", self.input),
            false => write!(f, "a{}>{}", self.input, self.output),
        }
    }
}

/// The figures, without the name.
impl fmt::Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, largest error {}", decibels(self.sqnr_db), number(self.largest_error))?;
        match self.top1_agreement {
            Some(share) => write!(f, ", same top class in {}", percent(share)),
            None => Ok(()),
        }
    }
}

impl OutputError {
    /// A table of outputs.
    pub fn lines(outputs: &[Self]) -> Vec<String> {
        table(
            b"<<",
            outputs.iter().map(|output| [output.name.clone(), output.to_string()]).collect(),
        )
    }
}

impl Comparison {
    /// The outputs and the `top` worst layers, as lines of text.
    pub fn lines(&self, top: usize) -> Vec<String> {
        let Self { reference, candidate, samples, outputs, layers, .. } = self;
        let (samples, place) = (count(*samples, "sample"), self.place());
        let mut lines = vec![format!("{candidate}{place} against {reference}, on {samples}")];
        lines.extend(OutputError::lines(outputs));
        let shown = &layers[..top.min(layers.len())];
        if shown.is_empty() {
            return lines;
        }
        let all = count(layers.len(), "layer");
        lines.push(format!("{} of {all}, by the error that each adds itself", shown.len()));
        let heads = ["layer", "ops", "own", "accumulated", "clipped", "bits", "hint"];
        let rows = shown.iter().map(|layer| {
            [
                layer.name.clone(),
                layer.summary(),
                decibels(layer.own_db),
                decibels(layer.accumulated_db),
                percent(layer.clipped),
                layer.widths.to_string(),
                layer.hint.clone().unwrap_or_default(),
            ]
        });
        lines.extend(table(b"<<>>><<", [heads.map(Into::into)].into_iter().chain(rows).collect()));
        lines
    }

    /// Says where the candidate ran, unless that is where the reference did.
    pub(super) fn place(&self) -> String {
        match self.backend == Backend::Cpu.to_string() {
            true => String::new(),
            false => format!(" on {}", self.backend),
        }
    }

    /// One page with plots, which needs no other file and no network.
    pub fn html(&self) -> String {
        super::page::render(self)
    }

    /// Writes [`Self::html`]. The file is replaced whole or not at all.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::save::save_text(path.as_ref(), &self.html())
    }
}

/// The outputs and the ten worst layers.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines: Vec<_> = self.lines(10).iter().map(|line| printable(line)).collect();
        f.write_str(&lines.join("\n"))
    }
}

pub(super) fn decibels(ratio: f64) -> String {
    if ratio == EXACT_DB { "exact".into() } else { format!("{ratio:.1} dB") }
}

pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        ..0.01 => "<0.01%".into(),
        percent @ (..1.0 | 99.9..) => format!("{:.2}%", percent.min(99.99)),
        percent => format!("{percent:.1}%"),
    }
}

/// With three significant digits.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e5 => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
        _ => format!("{value:.2e}"),
    }
}
