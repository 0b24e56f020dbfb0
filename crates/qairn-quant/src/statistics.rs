//! What calibration learns of each tensor, in memory that does not grow with the samples.

use std::collections::HashMap;

use qairn_ir::arithmetic::dequantize;
use qairn_ir::{Encoding, TensorId};
use serde::{Deserialize, Serialize};

use crate::histogram::Histogram;
use crate::moments::Moments;
use crate::weights::Product;

/// A last axis that is longer than this is not equalized.
pub const MOST_CHANNELS: usize = 1 << 14;
/// Values below this may be those of a mask.
pub const ORDINARY_LIMIT: f32 = -4096.0;

/// What samples have shown of a graph's tensors.
#[derive(Default)]
pub struct Statistics {
    pub samples: usize,
    pub tensors: HashMap<TensorId, Summary>,
    /// Of each product's input, by its output.
    pub moments: HashMap<TensorId, Moments>,
}

impl Statistics {
    /// Follows a division of each channel that a product reads by a factor.
    pub fn divide_input(&mut self, product: &Product, factors: &[f32]) {
        self.moments.entry(product.output).and_modify(|moments| moments.divide(factors));
    }
}

/// A sum of single-precision terms without its last bits, which depend on the order of the terms.
pub fn settled(sum: f64) -> f64 {
    f64::from(sum as f32)
}

/// An interval that contains zero, as every grid does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub min: f32,
    pub max: f32,
}

impl Range {
    /// The range of `values`, of which NaNs are skipped.
    pub fn of(values: &[f32]) -> Self {
        Self::of_mapped(values, |value| value)
    }

    /// The values of the lowest and highest code.
    pub fn of_codes(grid: Encoding, (lowest, highest): (i64, i64)) -> Self {
        Self { min: dequantize(lowest, grid), max: dequantize(highest, grid) }
    }

    fn of_mapped(values: &[f32], map: impl Fn(f32) -> f32) -> Self {
        // Separate lanes, and comparisons in place of `f32::min`, let the compiler use vectors.
        const LANES: usize = 16;
        let (mut min, mut max) = ([0f32; LANES], [0f32; LANES]);
        let mut update = |lane: usize, value: f32| {
            min[lane] = if value < min[lane] { value } else { min[lane] };
            max[lane] = if value > max[lane] { value } else { max[lane] };
        };
        let (chunks, rest) = values.as_chunks::<LANES>();
        for chunk in chunks {
            (0..LANES).for_each(|lane| update(lane, map(chunk[lane])));
        }
        rest.iter().for_each(|&value| update(0, map(value)));
        Self { min: min.into_iter().fold(0.0, f32::min), max: max.into_iter().fold(0.0, f32::max) }
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// The largest magnitude.
    pub fn peak(self) -> f32 {
        self.max.max(-self.min)
    }

    pub fn span(self) -> f64 {
        f64::from(self.max) - f64::from(self.min)
    }
}

/// What is known of one tensor's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Of the finite values.
    pub range: Range,
    /// The lowest value, even if it is infinite.
    pub lowest: f32,
    /// The lowest value above [`ORDINARY_LIMIT`].
    pub ordinary_min: f32,
    /// If the calibration method needs one.
    pub histogram: Option<Histogram>,
    /// Over `rows` rows, if the tensor may be equalized.
    channels: Vec<Channel>,
    rows: u64,
}

impl Summary {
    pub fn of(values: &[f32]) -> Self {
        let all = Range::of(values);
        let mut summary = Self::spanning(all);
        if all.min <= ORDINARY_LIMIT || all.max.is_infinite() {
            summary.range = Range::of_mapped(values, |x| if x.is_finite() { x } else { 0.0 });
            summary.ordinary_min =
                Range::of_mapped(values, |x| if x > ORDINARY_LIMIT { x } else { 0.0 }).min;
        }
        summary
    }

    /// Before any value is seen.
    pub fn with(histogram: Option<Histogram>) -> Self {
        Self { histogram, ..Self::default() }
    }

    /// All but what is known of the channels.
    pub fn overall(&self) -> Self {
        Self { histogram: self.histogram.clone(), channels: Vec::new(), rows: 0, ..*self }
    }

    pub fn spanning(range: Range) -> Self {
        Self { range, lowest: range.min, ordinary_min: range.min, ..Self::default() }
    }

    /// Takes in one sample's values. With `channels`, it also goes through them as rows of that length.
    pub fn observe(&mut self, values: &[f32], channels: Option<usize>) {
        // Short enough for sums in single precision, which are several times faster.
        const BLOCK_ROWS: usize = 256;
        let seen = Self::of(values);
        self.extend(&seen);
        self.histogram.iter_mut().for_each(|histogram| histogram.observe(values, seen.range));
        let Some(count) = channels.filter(|&count| count > 0) else { return };
        self.channels.resize(count, Channel::default());
        self.rows += (values.len() / count) as u64;
        for block in values.chunks(BLOCK_ROWS * count) {
            let [mut min, mut max, mut squares] = [(); 3].map(|()| vec![0f32; count]);
            for row in block.chunks_exact(count) {
                for at in 0..count {
                    let value = row[at];
                    min[at] = if value < min[at] { value } else { min[at] };
                    max[at] = if value > max[at] { value } else { max[at] };
                    squares[at] += value * value;
                }
            }
            for (at, channel) in self.channels.iter_mut().enumerate() {
                channel.merge(Channel { min: min[at], max: max[at], squares: squares[at].into() });
            }
        }
    }

    /// Takes in what other samples have shown of the same tensor.
    pub fn merge(&mut self, other: &Self) {
        self.extend(other);
        self.histogram.iter_mut().zip(&other.histogram).for_each(|(own, other)| own.merge(other));
        self.channels.resize(self.channels.len().max(other.channels.len()), Channel::default());
        self.channels.iter_mut().zip(&other.channels).for_each(|(own, other)| own.merge(*other));
        self.rows = self.rows.saturating_add(other.rows);
    }

    fn extend(&mut self, other: &Self) {
        self.range = self.range.union(other.range);
        self.lowest = self.lowest.min(other.lowest);
        self.ordinary_min = self.ordinary_min.min(other.ordinary_min);
    }

    /// Makes it the same for every order of the samples.
    pub fn settle(&mut self) {
        self.channels.iter_mut().for_each(|channel| channel.squares = settled(channel.squares));
    }

    /// Each channel, with its mean square, if there were `count` and all values were finite.
    pub fn channels(&self, count: usize) -> Option<Vec<Channel>> {
        let rows = self.rows as f64;
        let mean = |it: &Channel| Channel { squares: it.squares / rows, ..*it };
        let means: Vec<_> = self.channels.iter().map(mean).collect();
        (means.len() == count && means.iter().all(|it| it.squares.is_finite())).then_some(means)
    }

    /// The summary of the same values with each channel divided by a factor.
    pub fn divided(&self, factors: &[f32]) -> Self {
        let channels: Vec<_> =
            self.channels.iter().zip(factors).map(|(it, &by)| it.divided(by)).collect();
        let range = Channel::range(&channels);
        Self { channels, rows: self.rows, ..Self::spanning(range) }
    }
}

/// What is known of the values at one index of the last axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub min: f32,
    pub max: f32,
    pub squares: f64,
}

impl Channel {
    /// The range of all of `channels`.
    pub fn range(channels: &[Self]) -> Range {
        let ranges = channels.iter().map(|&Self { min, max, .. }| Range { min, max });
        ranges.fold(Range::default(), Range::union)
    }

    pub fn divided(self, by: f32) -> Self {
        let squares = self.squares / f64::from(by).powi(2);
        Self { min: self.min / by, max: self.max / by, squares }
    }

    fn merge(&mut self, other: Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.squares += other.squares;
    }
}
