//! The calibration methods: from a histogram to a range.

use serde::{Deserialize, Serialize};

use crate::Method;
use crate::statistics::Range;

/// Bins on each side of zero. At least half of one side is in use.
const SIDE: usize = 2048;
/// How many places are tried for each end of a range.
const CANDIDATES: usize = 100;

/// Counts of values, in bins that double in width whenever a value lies beyond them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// A power of two, or zero before the first value.
    width: f64,
    /// Zeros are left out, as every grid holds them exactly.
    counts: Vec<u64>,
    zeros: u64,
}

/// The middle of a bin that is not empty, and its count.
type Bin = (f64, f64);

impl Histogram {
    /// Counts the finite `values`, which lie in `range`.
    pub fn observe(&mut self, values: &[f32], range: Range) {
        let reach = f64::from(range.peak()).max(1e-30);
        self.widen(((reach / SIDE as f64).log2().floor() + 1.0).exp2());
        let per_bin = self.width.recip();
        for &value in values {
            self.counts[bin(f64::from(value) * per_bin)] +=
                u64::from(value != 0.0 && value.is_finite());
        }
        self.zeros += values.iter().filter(|&&value| value == 0.0).count() as u64;
    }

    /// Adds the counts of other values.
    pub fn merge(&mut self, other: &Self) {
        self.widen(other.width);
        for (place, &count) in other.counts.iter().enumerate() {
            if let Some(own) = self.counts.get_mut(bin(other.middle(place) / self.width)) {
                *own = own.saturating_add(count);
            }
        }
        self.zeros = self.zeros.saturating_add(other.zeros);
    }

    fn widen(&mut self, width: f64) {
        if width > self.width {
            let finer =
                std::mem::replace(self, Self { width, counts: vec![0; 2 * SIDE], zeros: 0 });
            self.merge(&finer);
        }
    }

    fn middle(&self, bin: usize) -> f64 {
        (bin as f64 + 0.5 - SIDE as f64) * self.width
    }

    /// The part of `seen` that `method` gives to a grid of so many `steps`.
    pub fn range(&self, method: Method, seen: Range, steps: f64, symmetric: bool) -> Range {
        let filled = self.counts.iter().enumerate().filter(|&(_, &count)| count > 0);
        let bins: Vec<Bin> = filled.map(|(bin, &count)| (self.middle(bin), count as f64)).collect();
        let search = Search { bins: &bins, width: self.width, seen, steps, symmetric };
        match method {
            Method::MinMax => seen,
            Method::Percentile(percentile) => search.percentile(percentile, self.zeros),
            Method::Mse => search.least_error(1.0),
            Method::Sqnr => search.least_error(3.0),
            Method::Entropy => search.least_divergence(),
        }
    }
}

/// The bin of a value that is so many widths from zero. Nothing is rounded, so a value ends up in the
/// same bin however often the bins have doubled since.
fn bin(widths: f64) -> usize {
    let whole = widths as i32;
    let floor = i64::from(whole) - i64::from(widths < f64::from(whole));
    (floor + SIDE as i64).clamp(0, 2 * SIDE as i64 - 1) as usize
}

struct Search<'a> {
    bins: &'a [Bin],
    width: f64,
    seen: Range,
    steps: f64,
    symmetric: bool,
}

impl Search<'_> {
    fn total(&self) -> f64 {
        self.bins.iter().map(|bin| bin.1).sum()
    }

    fn step(&self, range: Range) -> f64 {
        (if self.symmetric { 2.0 * f64::from(range.peak()) } else { range.span() }) / self.steps
    }

    /// What lies within a share of the largest magnitude, from all of it downward.
    fn shrunk(&self) -> impl Iterator<Item = Range> {
        (1..=CANDIDATES).rev().map(|index| {
            let limit = self.seen.peak() * (index as f32 / CANDIDATES as f32);
            Range { min: self.seen.min.max(-limit), max: self.seen.max.min(limit) }
        })
    }

    fn percentile(&self, percentile: f32, zeros: u64) -> Range {
        let dropped = (1.0 - f64::from(percentile) / 100.0) * (self.total() + zeros as f64);
        let end = |bins: &mut dyn Iterator<Item = &Bin>| {
            let mut passed = 0.0;
            let mut kept = bins.skip_while(|(_, count)| {
                passed += count;
                passed <= dropped
            });
            kept.next().map_or(0.0, |bin| bin.0)
        };
        let min = end(&mut self.bins.iter()) - self.width / 2.0;
        let max = end(&mut self.bins.iter().rev()) + self.width / 2.0;
        Range {
            min: (min as f32).clamp(self.seen.min, 0.0),
            max: (max as f32).clamp(0.0, self.seen.max),
        }
    }

    fn least_error(&self, clipping_weight: f64) -> Range {
        // Each value is taken to lie at the outer edge of its bin, so that no clipping seems free.
        let loss = |beyond: f64, count: f64| count * (beyond + self.width / 2.0).powi(2);
        let below = |min: f32| {
            let cut = self.bins.iter().map(|&(at, count)| (f64::from(min) - at, count));
            let cut = cut.take_while(|it| min > self.seen.min && it.0 > -self.width / 2.0);
            (min, cut.map(|(beyond, count)| loss(beyond, count)).sum::<f64>())
        };
        let above = |max: f32| {
            let cut = self.bins.iter().rev().map(|&(at, count)| (at - f64::from(max), count));
            let cut = cut.take_while(|it| max < self.seen.max && it.0 > -self.width / 2.0);
            (max, cut.map(|(beyond, count)| loss(beyond, count)).sum::<f64>())
        };
        let (lows, highs): (Vec<_>, Vec<_>) =
            self.shrunk().map(|range| (below(range.min), above(range.max))).unzip();
        let total = self.total();
        let pairs = lows.iter().enumerate().flat_map(|(index, low)| {
            let highs = if self.symmetric { &highs[index..=index] } else { &highs };
            highs.iter().map(move |high| (low, high))
        });
        self.least(pairs.map(|(&(min, below), &(max, above))| {
            let range = Range { min, max };
            (range, total * self.step(range).powi(2) / 12.0 + clipping_weight * (below + above))
        }))
    }

    fn least_divergence(&self) -> Range {
        // A grid that is finer than the histogram shows no loss in it.
        let coarse = self.shrunk().step_by(2).take_while(|&range| self.step(range) >= self.width);
        self.least(coarse.map(|range| (range, self.divergence(range))))
    }

    /// From the histogram with its tails moved onto the ends of `range`, to the one that has no tails
    /// and is flat within each step.
    fn divergence(&self, range: Range) -> f64 {
        let first = self.bins.partition_point(|bin| bin.0 + self.width < range.min.into());
        let end = self.bins.partition_point(|bin| bin.0 - self.width <= range.max.into());
        if first >= end {
            return f64::INFINITY;
        }
        let count = |bins: &[Bin]| bins.iter().map(|bin| bin.1).sum::<f64>();
        let (below, above) = (count(&self.bins[..first]), count(&self.bins[end..]));
        let step = self.step(range);
        let code = |bin: &Bin| (bin.0 / step + self.steps + 0.5) as i64;
        let (mut index, mut divergence) = (first, 0.0);
        for bins in self.bins[first..end].chunk_by(|a, b| code(a) == code(b)) {
            let flat = count(bins) / bins.len() as f64;
            for bin in bins {
                let tails = f64::from(index == first) * below + f64::from(index + 1 == end) * above;
                divergence += (bin.1 + tails) * ((bin.1 + tails) / flat).ln();
                index += 1;
            }
        }
        divergence
    }

    fn least(&self, costs: impl Iterator<Item = (Range, f64)>) -> Range {
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(self.seen, |(range, _)| range)
    }
}
