//! What some samples have shown, in a form that can be sent elsewhere and merged.
//!
//! Nothing here depends on the order of the samples, or on how they were shared out. Extremes and
//! counts are exact. Each sample's sums have single precision and are added in double, whose last bits
//! are dropped before use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::moments::Moments;
use crate::statistics::Summary;

/// The bytes of each input.
pub type Sample = Vec<Vec<u8>>;

/// All that a [`Quantizer`](crate::Quantizer) keeps of its samples. Its size does not grow with them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Observations {
    /// A hash of the graph, and of what is gathered of it.
    pub(crate) subject: u64,
    pub(crate) samples: usize,
    /// For each watched tensor, also the moments of the products that read it.
    pub(crate) tensors: Vec<(Summary, Vec<Moments>)>,
    /// For the trials of mixed precision.
    pub(crate) reservoir: Option<Reservoir>,
}

impl Observations {
    /// Takes in those of other samples of the same graph.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if self.subject != other.subject {
            return Err(Error::OtherSubject);
        }
        self.samples = self.samples.saturating_add(other.samples);
        for (own, other) in self.tensors.iter_mut().zip(&other.tensors) {
            own.0.merge(&other.0);
            own.1.iter_mut().zip(&other.1).for_each(|(own, other)| own.merge(other));
        }
        if let Some((own, other)) = self.reservoir.as_mut().zip(other.reservoir.as_ref()) {
            other.0.iter().for_each(|(&hash, sample)| own.offer(hash, sample));
        }
        Ok(())
    }
}

/// A bounded number of samples, drawn evenly from a stream of any length: those of the lowest hashes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reservoir(BTreeMap<u64, Sample>);

impl Reservoir {
    const MOST_SAMPLES: usize = 32;
    const MOST_BYTES: usize = 256 << 20;

    pub fn offer(&mut self, hash: u64, inputs: &[impl AsRef<[u8]>]) {
        self.0.insert(hash, inputs.iter().map(|bytes| bytes.as_ref().to_vec()).collect());
        let size = inputs.iter().map(|bytes| bytes.as_ref().len()).sum::<usize>().max(1);
        if self.0.len() > (Self::MOST_BYTES / size).clamp(1, Self::MOST_SAMPLES) {
            self.0.pop_last();
        }
    }

    pub fn into_samples(self) -> Vec<Sample> {
        self.0.into_values().collect()
    }
}
