//! A matrix product, a softmax and a second product, on a few rows at a time while they are in
//! cache.

use serde::{Deserialize, Serialize};

use super::matmul::MatMul;
use super::packed_right::Product;
use crate::chain::{Block, Target};
use crate::isa::vectorized;
use crate::kernel::{Buffers, Compute, Tasks};
use crate::layout::{carve, carved_len, for_pieces, require};
use crate::normalize::softmax_rows;
use crate::simd::{LANES, Simd};
use crate::split::Blocks;
use crate::{Chain, Footprint, Format, Isa, Operand, Stage, Strides};

/// Inputs: the queries, the keys and the side inputs of `scores`; then the values and those of
/// `values`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    /// Queries times keys. The stages of its chain give the softmax its input; nothing is stored.
    pub scores: MatMul,
    /// What the softmax multiplies its input by. It is positive.
    pub beta: f32,
    /// Takes probabilities to the steps of the left format of `values`.
    pub probability_scale: f32,
    /// Probabilities times values. Its left strides are not used.
    pub values: MatMul,
}

impl Attention {
    /// The rows whose scores fill a part of the second-level cache, within what suits the tiles.
    fn block_rows(&self) -> usize {
        ((64 << 10) / Block::len(1, self.values.depth)).clamp(24, 96)
    }

    fn most_rows(&self) -> usize {
        Blocks::most_for_tiles(self.scores.extent.rows, self.block_rows())
    }

    /// Rows of scores that go through the chain and the softmax together.
    fn softmax_rows(&self) -> usize {
        (2 * Block::FLOATS / self.values.depth).max(1)
    }

    fn regions(&self, isa: Isa) -> [usize; 4] {
        let (rows, keys) = (self.most_rows(), self.values.depth);
        [
            carved_len(self.scores.regions(isa, rows)),
            carved_len(self.values.regions(isa, rows)),
            Block::len(rows, keys),
            Block::regions(Block::len(self.softmax_rows(), keys))[1],
        ]
    }
}

impl Compute for Attention {
    fn footprint(&self, isa: Isa) -> Option<Footprint> {
        let ([queries, keys], [_, values]) = (self.scores.input_lens()?, self.values.input_lens()?);
        require(self.values.left_extent() == self.scores.extent)?;
        let mut inputs =
            self.scores.chain.footprint(&self.scores.extent, &[queries, keys], 0)?.inputs;
        inputs.push(values);
        self.values.chain.footprint(&self.values.extent, &inputs, carved_len(self.regions(isa)))
    }

    fn tasks(&self, threads: usize) -> usize {
        self.scores.extent.matrices() * self.scores.blocks(self.block_rows(), threads).count()
    }

    fn multiply_adds(&self) -> usize {
        self.scores.multiply_adds().saturating_add(self.values.multiply_adds())
    }

    unsafe fn run(&self, isa: Isa, buffers: &Buffers, threads: usize, tasks: Tasks) {
        let Self { scores, values, .. } = self;
        let (score_inputs, value_inputs) =
            buffers.inputs.split_at(2 + scores.chain.side_inputs().count());
        let (blocks, keys) = (scores.blocks(self.block_rows(), threads), values.depth);
        let [first_scratch, second_scratch, sums, spare] =
            carve(buffers.scratch, self.regions(isa));
        let pitch = Block::len(1, keys) / 4;
        let to_sums = Chain {
            stages: Vec::new(),
            output: Operand { format: Format::F32, scale: 1.0, strides: Strides::rows(pitch) },
            range: Format::F32.range(),
            table: None,
        };
        // Tiles round their sums to the scores' grid as they store them.
        let rounds = matches!(scores.chain.stages.first(), Some(Stage::Snap { .. }));
        let (rounding, later_stages) = scores.chain.stages.split_at(rounds.into());
        let (beta, to_steps) = (self.beta, self.probability_scale);

        // SAFETY: the footprint covers every input and the result, and each region holds a block's
        // rows.
        unsafe {
            let mut first = Product::new(isa, scores, self.most_rows(), first_scratch);
            let mut second = Product::new(isa, values, self.most_rows(), second_scratch);
            for task in tasks {
                let (matrix, rows) = (task / blocks.count(), blocks.get(task % blocks.count()));
                let (format, strides) = &scores.left;
                let queries = (strides.matrix_offset(&scores.extent, matrix)
                    + rows.start * strides.row)
                    * format.size();
                first.pack(score_inputs[1], matrix);
                let mut raw_sums = Target::new(isa, &to_sums, &scores.extent, 0, &[], sums);
                raw_sums.stages = rounding;
                first.multiply(score_inputs[0].add(queries), strides.row, rows.len(), raw_sums);

                let mut stages = Target::new(
                    isa,
                    &scores.chain,
                    &scores.extent,
                    matrix,
                    &score_inputs[2..],
                    sums,
                );
                stages.stages = later_stages;
                for_pieces(rows.len(), self.softmax_rows(), |row, count| {
                    let block =
                        Block { data: sums.add(4 * row * pitch), rows: count, columns: keys };
                    stages.at(rows.start + row, 0).apply_stages(block, spare);
                    let staging = second.staging;
                    vectorized!(isa, |simd| softmax_rows(
                        simd,
                        block,
                        beta,
                        inline!(|index, powers, scale| {
                            let (mut first, (quads, rest)) =
                                ((row + index) * pitch, powers.as_chunks::<4>());
                            for mut quad in quads.iter().copied() {
                                unroll!(4, |part| quad[part] =
                                    quad[part] * scale * simd.splat(to_steps));
                                staging.store(simd, first, quad);
                                first += 4 * LANES;
                            }
                            for (index, &power) in rest.iter().enumerate() {
                                staging.store(
                                    simd,
                                    first + index * LANES,
                                    [power * scale * simd.splat(to_steps)],
                                );
                            }
                        })
                    ));
                });

                let target = Target::new(
                    isa,
                    &values.chain,
                    &values.extent,
                    matrix,
                    &value_inputs[1..],
                    buffers.output,
                );
                second.pack(value_inputs[0], matrix);
                second.multiply_staged(rows.len(), f32::INFINITY, target.at(rows.start, 0));
            }
        }
    }
}
