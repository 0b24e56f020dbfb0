//! Sums that say how far values are from the reference's.

use std::borrow::Cow;

use super::{Causes, EXACT_DB, Histogram, LayerError, OutputError};
use crate::{ArrayView, TensorType};

/// Anything lower is a mask, which only has to stay negative.
const MASK: f32 = -1e9;

/// The energies of a signal and of its error.
#[derive(Clone, Copy, Default)]
struct Noise {
    signal: f64,
    noise: f64,
}

impl Noise {
    fn add(&mut self, expected: &[f32], actual: &[f32]) {
        // Separate lanes let the compiler use vectors. Masks and NaNs are rare, and take the slow way.
        const LANES: usize = 8;
        const BLOCK: usize = 512;
        for (expected, actual) in expected.chunks(BLOCK).zip(actual.chunks(BLOCK)) {
            let [mut signal, mut noise] = [[0f64; LANES]; 2];
            let (whole, rest) = expected.as_chunks::<LANES>();
            for (expected, actual) in whole.iter().zip(actual.as_chunks::<LANES>().0) {
                for lane in 0..LANES {
                    signal[lane] += f64::from(expected[lane]).powi(2);
                    noise[lane] += (f64::from(expected[lane]) - f64::from(actual[lane])).powi(2);
                }
            }
            let [signal, noise] = [signal, noise].map(|lanes| lanes.iter().sum::<f64>());
            let mut done = 0;
            if signal < f64::from(MASK).powi(2) && noise.is_finite() {
                (self.signal, self.noise) = (self.signal + signal, self.noise + noise);
                done = expected.len() - rest.len();
            }
            for (expected, actual) in comparable(&expected[done..], &actual[done..]) {
                self.signal += expected * expected;
                self.noise += distance(expected, actual).powi(2);
            }
        }
    }

    fn decibels(self) -> f64 {
        match self.noise {
            0.0 => EXACT_DB,
            f64::INFINITY => -EXACT_DB,
            noise => (10.0 * (self.signal / noise).log10()).clamp(-EXACT_DB, EXACT_DB),
        }
    }
}

/// The pairs of values, without the masks, NaNs and infinities on which both agree.
fn comparable(expected: &[f32], actual: &[f32]) -> impl Iterator<Item = (f64, f64)> {
    let agree = |expected: f32, actual: f32| {
        (expected <= MASK && actual < 0.0)
            || (expected.is_nan() && actual.is_nan())
            || (expected == f32::INFINITY && actual == expected)
    };
    let pairs = expected.iter().zip(actual).filter(move |&(&a, &b)| !agree(a, b));
    pairs.map(|(&expected, &actual)| (expected.into(), actual.into()))
}

fn distance(a: f64, b: f64) -> f64 {
    let distance = (a - b).abs();
    if distance.is_nan() { f64::INFINITY } else { distance }
}

/// Measures one output of a graph.
#[derive(Clone, Default)]
pub struct OutputMeter {
    noise: Noise,
    largest: f64,
    rows: usize,
    rows_that_agree: usize,
}

impl OutputMeter {
    pub fn add(&mut self, expected: ArrayView, actual: ArrayView) {
        let ty = expected.ty;
        let (expected, actual) = (expected.reals(), actual.reals());
        self.noise.add(&expected, &actual);
        let distances = comparable(&expected, &actual).map(|(a, b)| distance(a, b));
        self.largest = distances.fold(self.largest, f64::max);
        if let (&[_, classes @ (2..)], true) = (&ty.shape[..], ty.is_real()) {
            for (expected, actual) in expected.chunks(classes).zip(actual.chunks(classes)) {
                self.rows += 1;
                self.rows_that_agree += usize::from(top(expected) == top(actual));
            }
        }
    }

    pub fn finish(&self, name: &str) -> OutputError {
        OutputError {
            name: name.into(),
            sqnr_db: self.noise.decibels(),
            largest_error: self.largest.min(f32::MAX.into()),
            top1_agreement: (self.rows > 0).then(|| self.rows_that_agree as f64 / self.rows as f64),
        }
    }
}

/// The position of the first largest score.
fn top(scores: &[f32]) -> Option<usize> {
    (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
}

/// The values of one shared tensor for one batch.
pub struct Values<'a> {
    /// The reference's.
    pub expected: &'a [f32],
    /// The candidate's, with the errors of all the layers before.
    pub actual: &'a [f32],
    /// From its layer alone, on the reference's inputs.
    pub alone: &'a [f32],
    /// The same, with only the layer's constants rounded.
    pub with_weights: &'a [f32],
}

/// Measures the layer that gives one shared tensor.
#[derive(Default)]
pub struct LayerMeter {
    own: Noise,
    accumulated: Noise,
    weights: Noise,
    /// The energy of what the grid cuts off.
    clipping: f64,
    /// For each channel of a rescaled tensor, the sums whose ratio is its least-squares factor.
    fits: Vec<[f64; 2]>,
    grid: Option<GridMeter>,
}

/// Where values fall on a fixed-point grid.
struct GridMeter {
    step: f32,
    histogram: Histogram,
    clipped: u64,
}

impl LayerMeter {
    pub fn new(ty: &TensorType, is_rescaled: bool) -> Self {
        let channels = ty.shape.last().filter(|_| is_rescaled).map_or(0, |&channels| channels);
        let grid = ty.encoding().zip(ty.dtype.integer_range()).map(|(grid, (lowest, highest))| {
            let real = |code: i64| (code as f32 - grid.zero_point as f32) * grid.scale;
            let histogram = Histogram {
                range: [real(lowest), real(highest)],
                seen: [0.0; 2],
                counts: vec![0; Histogram::BINS + 2 * Histogram::MARGIN],
            };
            GridMeter { step: grid.scale, histogram, clipped: 0 }
        });
        Self { fits: vec![[0.0; 2]; channels], grid, ..Self::default() }
    }

    /// Gives the reference's values as the candidate's later layers expect them.
    pub fn add<'a>(&mut self, values: Values<'a>) -> Cow<'a, [f32]> {
        let Values { expected, actual, alone, with_weights } = values;
        let factors = self.fit(expected, with_weights);
        let inverse: Vec<_> = factors.iter().map(|factor| factor.recip()).collect();
        self.own.add(expected, &times(alone, &inverse));
        self.accumulated.add(expected, &times(actual, &inverse));
        let (ideal, mut with_weights) = (times(expected, &factors), times(with_weights, &inverse));
        if let Some(grid) = &mut self.grid {
            for (index, end) in grid.count(&ideal) {
                let end = inverse.get(index % inverse.len().max(1)).map_or(end, |by| end * by);
                self.clipping += distance(expected[index].into(), end.into()).powi(2);
                // A clamp cuts these off even in float, which is not the fault of the weights.
                with_weights.to_mut()[index] = expected[index];
            }
        }
        self.weights.add(expected, &with_weights);
        ideal
    }

    /// The factor of each channel, going by all values so far that no clamp has cut off.
    fn fit(&mut self, expected: &[f32], rescaled: &[f32]) -> Vec<f32> {
        let top = self.grid.as_ref().map_or(f32::INFINITY, |it| it.histogram.range[1] - it.step);
        let channels = self.fits.len();
        if channels == 0 {
            return Vec::new();
        }
        for (expected, rescaled) in expected.chunks(channels).zip(rescaled.chunks(channels)) {
            for (fit, (&expected, &rescaled)) in
                self.fits.iter_mut().zip(expected.iter().zip(rescaled))
            {
                if rescaled < top {
                    fit[0] += f64::from(expected) * f64::from(rescaled);
                    fit[1] += f64::from(expected).powi(2);
                }
            }
        }
        let factors = self.fits.iter().map(|[products, squares]| (products / squares) as f32);
        factors
            .map(|factor| if factor.is_normal() && factor > 0.0 { factor } else { 1.0 })
            .collect()
    }

    /// Fills in the measured fields.
    pub fn finish(self, layer: LayerError) -> LayerError {
        let [own, weights, clipping] =
            [self.own.noise, self.weights.noise, self.clipping].map(|it| it.min(f64::MAX / 4.0));
        let total = own.max(weights + clipping);
        let share = |noise: f64| if own > 0.0 { noise / total } else { 0.0 };
        let clipped = self.grid.as_ref().map_or(0.0, |grid| {
            grid.clipped as f64 / grid.histogram.counts.iter().sum::<u64>().max(1) as f64
        });
        LayerError {
            own_db: self.own.decibels(),
            accumulated_db: self.accumulated.decibels(),
            causes: Causes {
                weights: share(weights),
                clipping: share(clipping),
                rounding: share((total - weights - clipping).max(0.0)),
            },
            clipped,
            rescaled: !self.fits.is_empty(),
            histogram: self.grid.map(|grid| grid.histogram),
            ..layer
        }
    }
}

impl GridMeter {
    /// Counts the values. Gives the place of each that the grid cannot reach, and the end that it gets.
    fn count(&mut self, values: &[f32]) -> Vec<(usize, f32)> {
        const WITHIN: [usize; 2] = [Histogram::MARGIN, Histogram::MARGIN + Histogram::BINS - 1];
        let Histogram { range: [low, high], seen, counts } = &mut self.histogram;
        let (low, high, last) = (*low, *high, counts.len() - 1);
        let (bins_per_unit, [mut least, mut most]) = (Histogram::BINS as f32 / (high - low), *seen);
        let mut clipped = Vec::new();
        for (index, &value) in
            values.iter().enumerate().filter(|(_, it)| MASK < **it && it.is_finite())
        {
            let mut bin =
                ((value - low) * bins_per_unit + Histogram::MARGIN as f32) as u32 as usize;
            if low - value > self.step || value - high > self.step {
                clipped.push((index, value.max(low).min(high)));
            } else {
                bin = bin.clamp(WITHIN[0], WITHIN[1]);
            }
            counts[bin.min(last)] += 1;
            least = if value < least { value } else { least };
            most = if value > most { value } else { most };
        }
        *seen = [least, most];
        self.clipped += clipped.len() as u64;
        clipped
    }
}

/// Each value times its channel's factor, if there are factors.
fn times<'a>(values: &'a [f32], factors: &[f32]) -> Cow<'a, [f32]> {
    if factors.is_empty() {
        return values.into();
    }
    let mut products = values.to_vec();
    for row in products.chunks_mut(factors.len()) {
        row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }
    products.into()
}
