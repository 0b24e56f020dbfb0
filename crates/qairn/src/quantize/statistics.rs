//! Calibration statistics as a value, which can be sent to another machine and merged.

use std::fmt;

use qairn_quant::Observations;
use qairn_quant::update::Ranges;
use serde::{Deserialize, Serialize};

use crate::{Array, ErrorKind, GraphInfo, Result, TensorInfo, TensorType};

/// Starts the bytes, which only the same release reads. A CRC-32 of the rest follows.
const HEADER: &str = concat!("Qairn statistics ", env!("CARGO_PKG_VERSION"), "\n");

/// What some samples have shown of a model. Its size does not grow with their number.
///
/// ```
/// use qairn::{DType, Graph, Input, Model, Sample, Statistics, TensorType};
///
/// # let mut graph = Graph::new("example");
/// # let x = graph.add_input("x", TensorType::new(DType::F32, [1]));
/// # graph.outputs = graph.add_node("y", qairn_ir::Op::Unary(qairn_ir::Unary::Exp), &[x]).unwrap();
/// # let model = Model::new(graph)?;
/// # let sample = |x: f32| Ok(Sample { label: x.to_string(), inputs: vec![Input::new(&[1], &[x]).into_owned()] });
/// let (first, second, options) = ([-1.0, 0.5], [2.0], Default::default());
/// let sent = model.calibrate(second.map(sample), &options)?.to_bytes()?;
///
/// let mut statistics = model.calibrate(first.map(sample), &options)?;
/// statistics.merge(&Statistics::from_bytes(&sent)?)?;
/// let quantized = model.quantize_from(&statistics, &options)?;
///
/// let at_once = model.quantize([-1.0, 0.5, 2.0].map(sample), &options)?;
/// assert_eq!(quantized.graphs(), at_once.graphs());
/// # Ok::<(), qairn::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
pub struct Statistics {
    pub(super) observations: Observations,
    pub(super) lora: Vec<Ranges>,
    pub(super) batches: Batches,
}

impl Statistics {
    /// How many samples they are of.
    pub fn samples(&self) -> usize {
        self.batches.rows
    }

    /// Takes in those of other samples of the same model. The order changes nothing in the
    /// quantized model; its error is measured on the samples that come first.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.observations.merge(&other.observations)?;
        self.lora.iter_mut().zip(&other.lora).for_each(|(own, other)| own.merge(other));
        self.batches.merge(&other.batches);
        Ok(())
    }

    /// Bytes for [`Self::from_bytes`] of the same release. They hold a few of the samples.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let body = postcard::to_allocvec(self).map_err(|cause| ErrorKind::Save.error(cause))?;
        Ok([HEADER.as_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat())
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let parts = bytes.strip_prefix(HEADER.as_bytes()).and_then(<[u8]>::split_first_chunk);
        let body = parts.filter(|(sum, body)| crc32fast::hash(body).to_le_bytes() == **sum);
        body.and_then(|(_, body)| postcard::from_bytes(body).ok()).ok_or_else(|| {
            ErrorKind::Load.error(concat!(
                "these statistics are damaged, or not from Qairn ",
                env!("CARGO_PKG_VERSION"),
                "; gather them again, with that release on every machine"
            ))
        })
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Statistics").field("samples", &self.samples()).finish_non_exhaustive()
    }
}

/// Counts the samples, and keeps the first batches, on which the error is measured.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Batches {
    pub rows: usize,
    /// The rows of each, and the bytes of its inputs.
    kept: Vec<(usize, Vec<Vec<u8>>)>,
}

impl Batches {
    const ENOUGH_ROWS: usize = 8;
    const ENOUGH_BYTES: usize = 64 << 20;

    pub fn add(&mut self, rows: usize, inputs: &[&[u8]]) {
        self.rows += rows;
        self.keep(rows, inputs);
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows = self.rows.saturating_add(other.rows);
        other.kept.iter().for_each(|(rows, inputs)| self.keep(*rows, inputs));
    }

    fn keep(&mut self, rows: usize, inputs: &[impl AsRef<[u8]>]) {
        let bytes: usize = self.kept.iter().flat_map(|(_, inputs)| inputs).map(Vec::len).sum();
        if self.kept_rows() < Self::ENOUGH_ROWS && bytes < Self::ENOUGH_BYTES {
            self.kept.push((rows, inputs.iter().map(|bytes| bytes.as_ref().to_vec()).collect()));
        }
    }

    pub fn kept_rows(&self) -> usize {
        self.kept.iter().map(|(rows, _)| rows).sum()
    }

    pub fn into_arrays(self, graph: &GraphInfo) -> Vec<Vec<Array>> {
        let array = |(bytes, tensor): (Vec<u8>, &TensorInfo)| Array {
            ty: TensorType::new(tensor.passed_dtype(false), &tensor.ty.shape[..]),
            bytes: bytes.into(),
        };
        let arrays =
            |(_, inputs): (_, Vec<_>)| inputs.into_iter().zip(&graph.inputs).map(array).collect();
        self.kept.into_iter().map(arrays).collect()
    }
}
