//! Softmax and the norms that work along a row.

use std::f32::consts::LOG2_E;

use serde::{Deserialize, Serialize};

use crate::chain::{Block, Target};
use crate::isa::vectorized;
use crate::kernel::{Buffers, Compute, Tasks};
use crate::layout::{carve, carved_len, for_pieces, vectors_for};
use crate::simd::{LANES, Lanes, Simd, Vector, first_lanes, map_interleaved};
use crate::split::Blocks;
use crate::{Chain, Extent, Footprint, Isa, Operand, math};

/// Inputs: the matrices; the floats of gamma and of beta, if the norm has them; then the chain's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalize {
    /// The shape of both the input and the result.
    pub extent: Extent,
    /// The input.
    pub input: Operand,
    /// What is done to each row.
    pub norm: Norm,
    /// What happens to the result.
    pub chain: Chain,
}

/// A function of a whole row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of the op of the same name")]
pub enum Norm {
    /// `beta` is positive.
    Softmax {
        beta: f32,
        log: bool,
    },
    /// A layer norm if `centred`, else an RMS norm. Both take gamma and beta.
    Layer {
        epsilon: f32,
        centred: bool,
    },
    L2 {
        epsilon: f32,
    },
}

/// Sets the lanes past a row's last column.
#[inline(always)]
fn pad_row<S: Simd>(simd: S, row: &mut [S::V], columns: usize, value: S::V) {
    if let Some(last) = row.get_mut(columns / LANES) {
        let padded = first_lanes(simd, columns % LANES, *last, value);
        // SAFETY: it is a reference. A plain store would become a masked one, which is slow to
        // read back.
        unsafe { std::ptr::write_volatile(last, padded) };
    }
}

/// Folds a row in four independent strands, which hides the latency of `combine`.
#[inline(always)]
fn fold_row<V: Vector>(
    row: &[V],
    start: V,
    map: impl Fn(V) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let (mut all, (quads, rest)) = (start, row.as_chunks::<4>());
    if !quads.is_empty() {
        let mut strands = [start; 4];
        for quad in quads {
            unroll!(4, |part| strands[part] = combine(strands[part], map(quad[part])));
        }
        all = combine(combine(strands[0], strands[1]), combine(strands[2], strands[3]));
    }
    for &value in rest {
        all = combine(all, map(value));
    }
    all
}

/// The sum of each lane.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, row: &[S::V], map: impl Fn(S::V) -> S::V) -> S::V {
    fold_row(row, simd.splat(0.0), map, inline!(|a, b| a + b))
}

/// Rows that go through each pass together. Joining a row's lanes is one long chain of
/// instructions, which overlaps with the next row's only in a loop that does nothing else.
const ROWS_AT_ONCE: usize = 8;

/// Calls `passes` with each few rows of a block, and the vectors in a row.
///
/// # Safety
/// No slice of the block is alive.
#[inline(always)]
unsafe fn for_row_groups<S: Simd>(
    simd: S,
    block: Block,
    mut passes: impl FnMut(usize, &mut [S::V], usize),
) {
    let len = vectors_for(block.columns);
    // SAFETY: passed on from the caller.
    for (group, rows) in unsafe { block.vectors(simd) }.chunks_mut(ROWS_AT_ONCE * len).enumerate() {
        passes(group * ROWS_AT_ONCE, rows, len);
    }
}

/// The largest element of each row, which is padded so that its spare lanes count for nothing.
#[inline(always)]
fn maxima<S: Simd>(simd: S, rows: &mut [S::V], len: usize, columns: usize) -> [S::V; ROWS_AT_ONCE] {
    let lowest = simd.splat(f32::NEG_INFINITY);
    let mut maxima = [lowest; ROWS_AT_ONCE];
    for (row, largest) in rows.chunks_exact_mut(len).zip(&mut maxima) {
        pad_row(simd, row, columns, lowest);
        *largest = fold_row(row, lowest, inline!(|x| x), inline!(|a, b| a.max(b)));
    }
    for largest in &mut maxima[..rows.len() / len] {
        *largest = largest.reduce(inline!(|a, b| a.max(b)));
    }
    maxima
}

/// Replaces each row by powers that are proportional to the softmax of `beta` times it, and then
/// calls `finish` with its index, the powers, and what takes them to probabilities.
///
/// # Safety
/// No slice of the block is alive.
#[inline(always)]
pub(crate) unsafe fn softmax_rows<S: Simd>(
    simd: S,
    block: Block,
    beta: f32,
    mut finish: impl FnMut(usize, &mut [S::V], S::V),
) {
    let factor = beta * LOG2_E;
    // SAFETY: passed on from the caller.
    unsafe {
        for_row_groups(
            simd,
            block,
            inline!(|first, rows, len| {
                let mut figures = maxima(simd, rows, len, block.columns);
                for (row, figure) in rows.chunks_exact_mut(len).zip(&mut figures) {
                    let largest = figure.floats()[0];
                    map_interleaved!(S, row, |x| math::exp2_of_negative(
                        (x - x.filled(largest)) * x.filled(factor)
                    ));
                    *figure = lane_sums(simd, row, inline!(|x| x));
                }
                for figure in &mut figures[..rows.len() / len] {
                    *figure = simd.splat(1.0) / figure.sum();
                }
                for (index, row) in rows.chunks_exact_mut(len).enumerate() {
                    finish(first + index, row, figures[index]);
                }
            }),
        )
    }
}

/// # Safety
/// No slice of the block is alive.
#[inline(always)]
unsafe fn log_softmax_rows<S: Simd>(simd: S, block: Block, beta: f32) {
    let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
    // SAFETY: passed on from the caller.
    unsafe {
        for_row_groups(
            simd,
            block,
            inline!(|_, rows, len| {
                let maxima = maxima(simd, rows, len, block.columns);
                for (row, largest) in rows.chunks_exact_mut(len).zip(maxima) {
                    // The largest element's own 1 is kept out of the sum, where it would swamp tiny
                    // terms.
                    let (mut smaller, mut ties) = (zero, zero);
                    for value in row.iter_mut() {
                        *value = (*value - largest) * simd.splat(beta);
                        smaller = smaller + value.if_less(zero, math::exp(*value), *value);
                        ties = ties + value.if_less(zero, zero, one);
                    }
                    let shift =
                        simd.splat(libm::log1pf((smaller.sum() + (ties.sum() - one)).floats()[0]));
                    for value in row {
                        *value = *value - shift;
                    }
                }
            }),
        )
    }
}

/// # Safety
/// No slice of the block is alive, and gamma and beta are a row of floats each.
#[inline(always)]
unsafe fn layer_norm_rows<S: Simd>(
    simd: S,
    block: Block,
    epsilon: f32,
    centred: bool,
    [gamma, beta]: [*const u8; 2],
) {
    let (columns, zero, per_column) =
        (block.columns, simd.splat(0.0), simd.splat((block.columns as f32).recip()));
    // SAFETY: passed on from the caller.
    unsafe {
        for_row_groups(
            simd,
            block,
            inline!(|_, rows, len| {
                let (mut means, mut scales) = ([zero; ROWS_AT_ONCE], [zero; ROWS_AT_ONCE]);
                let count = rows.len() / len;
                if centred {
                    for (row, mean) in rows.chunks_exact_mut(len).zip(&mut means) {
                        pad_row(simd, row, columns, zero);
                        *mean = lane_sums(simd, row, inline!(|x| x));
                    }
                    for mean in &mut means[..count] {
                        *mean = mean.sum() / simd.splat(columns as f32);
                    }
                }
                for ((row, scale), &mean) in rows.chunks_exact_mut(len).zip(&mut scales).zip(&means)
                {
                    pad_row(simd, row, columns, mean);
                    *scale = lane_sums(simd, row, inline!(|x| (x - mean) * (x - mean)));
                }
                for scale in &mut scales[..count] {
                    let variance = scale.sum().mul_add(per_column, simd.splat(epsilon));
                    *scale = simd.splat(1.0) / variance.sqrt();
                }
                for ((row, &scale), &mean) in rows.chunks_exact_mut(len).zip(&scales).zip(&means) {
                    for_pieces(
                        columns,
                        LANES,
                        inline!(|column, count| {
                            let (gamma, beta) = (
                                simd.load(gamma.add(4 * column), 4 * count),
                                simd.load(beta.add(4 * column), 4 * count),
                            );
                            let value = row.get_unchecked_mut(column / LANES);
                            *value = ((*value - mean) * scale).mul_add(gamma, beta);
                        }),
                    );
                }
            }),
        )
    }
}

/// # Safety
/// No slice of the block is alive.
#[inline(always)]
unsafe fn l2_norm_rows<S: Simd>(simd: S, block: Block, epsilon: f32) {
    // SAFETY: passed on from the caller.
    for row in unsafe { block.vectors(simd) }.chunks_exact_mut(vectors_for(block.columns)) {
        pad_row(simd, row, block.columns, simd.splat(0.0));
        let length = simd.splat(epsilon).max(lane_sums(simd, row, inline!(|x| x * x)).sum().sqrt());
        for value in row {
            *value = *value / length;
        }
    }
}

impl Normalize {
    fn own_inputs(&self) -> usize {
        if matches!(self.norm, Norm::Layer { .. }) { 3 } else { 1 }
    }

    fn block_rows(&self) -> usize {
        (8 * Block::FLOATS / Block::len(1, self.extent.columns)).max(1)
    }

    fn regions(&self) -> [usize; 2] {
        Block::regions(Block::len(self.block_rows(), self.extent.columns))
    }

    fn blocks(&self) -> Blocks {
        Blocks::new(self.extent.rows, self.block_rows(), 1)
    }
}

impl Compute for Normalize {
    fn footprint(&self, _: Isa) -> Option<Footprint> {
        let inputs =
            [self.input.input_len(&self.extent)?, 4 * self.extent.columns, 4 * self.extent.columns];
        self.chain.footprint(&self.extent, &inputs[..self.own_inputs()], carved_len(self.regions()))
    }

    fn tasks(&self, _threads: usize) -> usize {
        self.extent.matrices() * self.blocks().count()
    }

    unsafe fn run(&self, isa: Isa, buffers: &Buffers, _threads: usize, tasks: Tasks) {
        let (inputs, sides) = buffers.inputs.split_at(self.own_inputs());
        let ([data, spare], blocks) = (carve(buffers.scratch, self.regions()), self.blocks());
        for task in tasks {
            let (matrix, rows) = (task / blocks.count(), blocks.get(task % blocks.count()));
            let block = Block { data, rows: rows.len(), columns: self.extent.columns };
            // SAFETY: the footprint covers the inputs, the result and both blocks.
            unsafe {
                block.load(
                    isa,
                    &self.input,
                    inputs[0].add(self.input.offset(&self.extent, matrix, rows.start, 0)),
                );
                vectorized!(isa, |simd| match self.norm {
                    Norm::Softmax { beta, log: true } => log_softmax_rows(simd, block, beta),
                    Norm::Softmax { beta, log: false } => softmax_rows(
                        simd,
                        block,
                        beta,
                        inline!(|_, row, scale| {
                            for value in row {
                                *value = *value * scale;
                            }
                        })
                    ),
                    Norm::Layer { epsilon, centred } =>
                        layer_norm_rows(simd, block, epsilon, centred, [inputs[1], inputs[2]]),
                    Norm::L2 { epsilon } => l2_norm_rows(simd, block, epsilon),
                });
                Target::new(isa, &self.chain, &self.extent, matrix, sides, buffers.output)
                    .at(rows.start, 0)
                    .finish(block, spare);
            }
        }
    }
}
