//! The mean and covariance of what a layer's weights multiply.
//!
//! One output position multiplies a *patch* of the input: for each channel, the value under each tap
//! of the filter. Covariances are kept only within blocks of a patch, so that they grow linearly.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2};
use qairn_ir::{Graph, Node, Op, Window};
use serde::{Deserialize, Serialize};

use crate::statistics::settled;
use crate::weights::Product;

/// The most entries in a block.
const BLOCK: usize = 144;
/// The most patches taken from one sample.
const PATCHES: usize = 128;

/// One spatial axis of a convolution.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Axis {
    input: usize,
    output: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    pad: usize,
}

/// Sums over the patches seen so far.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moments {
    axes: Vec<Axis>,
    channels: usize,
    taps: usize,
    /// How many patches a sample has.
    positions: usize,
    count: usize,
    sums: Vec<f64>,
    /// The entries of each block, and the sums of their products, in the order of [`pairs`].
    blocks: Vec<(Range<usize>, Vec<f64>)>,
}

/// The covariance of some entries of one group's patch.
pub struct Covariance {
    pub group: usize,
    /// The rows of the weight matrix that multiply them.
    pub rows: Vec<usize>,
    pub matrix: Array2<f64>,
}

impl Moments {
    /// For a product whose weights can be corrected. Without `covariances` it only keeps means.
    pub fn new(graph: &Graph, node: &Node, product: &Product, covariances: bool) -> Option<Self> {
        let channels = product.input_channels.filter(|&channels| channels > 0)?;
        let axes = match &node.op {
            Op::Conv2d { window, .. } => axes(graph, node, window),
            Op::Conv3d { window, .. } => axes(graph, node, window),
            _ => Vec::new(),
        };
        let taps: usize = axes.iter().map(|axis| axis.taps).product();
        let outputs = graph[product.weights].ty.shape[product.axis];
        let positions = graph[node.outputs[0]].ty.elements().checked_div(outputs)?;
        let length = channels / product.groups * taps;
        let size = length.div_ceil(length.div_ceil(BLOCK).max(1));
        let size = if taps <= BLOCK { size.checked_next_multiple_of(taps)? } else { size };
        let blocks = (0..if covariances { product.groups } else { 0 }).flat_map(|group| {
            let (first, end) = (group * length, (group + 1) * length);
            (first..end).step_by(size).map(move |start| start..end.min(start + size))
        });
        let blocks = blocks.map(|span| (span.clone(), vec![0.0; triangle(span.len())])).collect();
        let sums = vec![0.0; channels * taps];
        Some(Self { axes, channels, taps, positions, count: 0, sums, blocks })
    }

    /// Takes in patches from all over one sample's input. `seed` decides which.
    pub fn observe(&mut self, input: &[f32], seed: u64) {
        /// Steps of the golden ratio around a circle of 2⁶⁴ are spread evenly from any start.
        const GOLDEN_STEP: u64 = 0x9E37_79B9_7F4A_7C15;
        let (count, length) = (self.positions.min(PATCHES), self.sums.len());
        let (mut patches, mut sums) = (vec![0.0; count * length], vec![0f32; length]);
        for (index, patch) in patches.chunks_mut(length).enumerate() {
            let turn = seed.wrapping_add(GOLDEN_STEP.wrapping_mul(index as u64));
            let spread = ((u128::from(turn) * self.positions as u128) >> u64::BITS) as usize;
            self.gather(input, if count < self.positions { spread } else { index }, patch);
            sums.iter_mut().zip(patch).for_each(|(sum, value)| *sum += *value);
        }
        add(&mut self.sums, &sums);
        let patches = ArrayView2::from_shape([count, length], &patches).expect("sized above");
        let mut square = Array2::zeros([0; 2]);
        for (span, products) in &mut self.blocks {
            if square.nrows() != span.len() {
                square = Array2::zeros([span.len(); 2]);
            }
            let part = patches.slice_axis(ndarray::Axis(1), span.clone().into());
            general_mat_mul(1.0, &part.t(), &part, 0.0, &mut square);
            let rows = square.as_slice().expect("made above").chunks(span.len());
            for (at, row) in rows.enumerate() {
                add(&mut products[triangle(at)..], &row[..=at]);
            }
        }
        self.count += count;
    }

    /// Takes in what other samples have shown of the same product.
    pub fn merge(&mut self, other: &Self) {
        add(&mut self.sums, &other.sums);
        self.blocks
            .iter_mut()
            .zip(&other.blocks)
            .for_each(|(own, other)| add(&mut own.1, &other.1));
        self.count = self.count.saturating_add(other.count);
    }

    /// Makes it the same for every order of the samples.
    pub fn settle(&mut self) {
        let products = self.blocks.iter_mut().flat_map(|(_, products)| products);
        products.chain(&mut self.sums).for_each(|sum| *sum = settled(*sum));
    }

    /// How many sums it keeps.
    pub fn size(&self) -> usize {
        self.sums.len() + self.blocks.iter().map(|(_, products)| products.len()).sum::<usize>()
    }

    fn gather(&self, input: &[f32], position: usize, patch: &mut [f32]) {
        for tap in 0..self.taps {
            if let Some(pixel) = self.pixel(position, tap) {
                let values = &input[pixel * self.channels..][..self.channels];
                patch.chunks_exact_mut(self.taps).zip(values).for_each(|(to, &it)| to[tap] = it);
            }
        }
    }

    /// The input pixel under a tap, unless that is padding.
    fn pixel(&self, mut position: usize, mut tap: usize) -> Option<usize> {
        let (mut pixel, mut run) = (0, 1);
        for axis in self.axes.iter().rev() {
            let padded = position % axis.output * axis.stride + tap % axis.taps * axis.dilation;
            pixel += run * padded.checked_sub(axis.pad).filter(|&at| at < axis.input)?;
            (position, tap, run) = (position / axis.output, tap / axis.taps, run * axis.input);
        }
        Some(pixel + run * position)
    }

    /// Follows a division of each input channel by a factor.
    pub fn divide(&mut self, factors: &[f32]) {
        let inverse =
            (0..self.sums.len()).map(|entry| f64::from(factors[entry / self.taps]).recip());
        let inverse = Vec::from_iter(inverse);
        self.sums.iter_mut().zip(&inverse).for_each(|(sum, by)| *sum *= by);
        for (span, products) in &mut self.blocks {
            let by = pairs(span.clone()).map(|(i, j)| inverse[i] * inverse[j]);
            products.iter_mut().zip(by).for_each(|(product, by)| *product *= by);
        }
    }

    /// How many patches were seen. They tell nothing if a value was not finite.
    pub fn count(&self) -> Option<usize> {
        let squares = self
            .blocks
            .iter()
            .flat_map(|(span, products)| (1..=span.len()).map(|row| &products[triangle(row) - 1]));
        let finite = squares.chain(&self.sums).all(|&sum| (sum as f32).is_finite());
        (finite && self.count > 0).then_some(self.count)
    }

    /// The group of an entry, and its row in weights that have `inputs` channels in each group.
    fn place(&self, entry: usize, inputs: usize) -> (usize, usize) {
        let channel = entry / self.taps;
        (channel / inputs, entry % self.taps * inputs + channel % inputs)
    }

    /// The group, the row of weights and the mean of each entry.
    pub fn means(&self, inputs: usize) -> impl Iterator<Item = ((usize, usize), f32)> {
        let means = self.sums.iter().map(|sum| (sum / self.count as f64) as f32);
        means.enumerate().map(move |(entry, mean)| (self.place(entry, inputs), mean))
    }

    /// The blocks, about the mean if `centred` and otherwise about zero.
    pub fn covariances(&self, inputs: usize, centred: bool) -> impl Iterator<Item = Covariance> {
        let count = self.count as f64;
        self.blocks.iter().map(move |(span, products)| {
            let means = Vec::from_iter(span.clone().map(|entry| self.sums[entry] / count));
            let matrix = Array2::from_shape_fn([span.len(); 2], |(i, j)| {
                let product = products[triangle(i.max(j)) + i.min(j)];
                product / count - f64::from(centred) * means[i] * means[j]
            });
            let rows = span.clone().map(|entry| self.place(entry, inputs).1).collect();
            Covariance { group: self.place(span.start, inputs).0, rows, matrix }
        })
    }
}

/// Each pair of a block's entries once: a lower triangle, row by row.
fn pairs(span: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let first = span.start;
    span.flat_map(move |i| (first..=i).map(move |j| (i, j)))
}

/// How many [`pairs`] so many entries have.
fn triangle(entries: usize) -> usize {
    entries * (entries + 1) / 2
}

fn add(sums: &mut [f64], terms: &[impl Into<f64> + Copy]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term.into());
}

fn axes<const N: usize>(graph: &Graph, node: &Node, window: &Window<N>) -> Vec<Axis> {
    let [input, weights, output] =
        [node.inputs[0], node.inputs[1], node.outputs[0]].map(|id| &graph[id].ty.shape);
    let axis = |at: usize| Axis {
        input: input[at + 1],
        output: output[at + 1],
        taps: weights[at],
        stride: window.stride[at],
        dilation: window.dilation[at],
        pad: window.pad[at][0],
    };
    (0..N).map(axis).collect()
}
