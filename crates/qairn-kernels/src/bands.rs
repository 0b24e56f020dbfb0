//! Several layers computed depth first, a band of rows at a time, so that what passes between them
//! stays in one core's cache and threads need not meet after each.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::kernel::{Buffers, Compute, Tasks};
use crate::layout::{product, require};
use crate::split::Blocks;
use crate::{ALIGNMENT, Conv, Depthwise, Footprint, Isa, Kernel, MaxPool, Window};

/// Inputs: those of each layer in turn, except that a layer's first input is the result of the one
/// before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bands {
    /// Two to [`Self::MAX_LAYERS`].
    pub layers: Vec<Layer>,
}

/// A kernel that can compute any rows of its result from just the rows of its input that they need.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's type is documented")]
pub enum Layer {
    Conv(Box<Conv>),
    Depthwise(Box<Depthwise>),
    MaxPool(Box<MaxPool>),
}

pub(crate) trait Banded: Compute {
    fn window(&self) -> Window;

    /// The bytes between the pixels of the input, unless it is planar, and of the result.
    fn pixel_lens(&self) -> (Option<usize>, usize);

    /// How many inputs it has.
    fn input_count(&self) -> usize;

    /// Computes some rows of one image, which are counted through the batch.
    ///
    /// # Safety
    /// As for [`Kernel::run`], but the output need only hold these rows, and the first input those
    /// of [`Window::input_rows`]. Both pointers are to where row 0 would be.
    unsafe fn run_rows(&self, isa: Isa, buffers: &Buffers, rows: Range<usize>);
}

impl Layer {
    /// The kernel as a layer, if it is of such a kind.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        match kernel {
            Kernel::Conv(conv) => Some(Self::Conv(conv.clone())),
            Kernel::Depthwise(depthwise) => Some(Self::Depthwise(depthwise.clone())),
            Kernel::MaxPool(pool) => Some(Self::MaxPool(pool.clone())),
            _ => None,
        }
    }

    /// Its filter's movement.
    pub fn window(&self) -> Window {
        self.banded().window()
    }

    fn banded(&self) -> &dyn Banded {
        match self {
            Self::Conv(conv) => &**conv,
            Self::Depthwise(depthwise) => &**depthwise,
            Self::MaxPool(pool) => &**pool,
        }
    }

    fn row_len(&self) -> usize {
        self.window().horizontal.output * self.banded().pixel_lens().1
    }
}

impl Bands {
    /// The most layers.
    pub const MAX_LAYERS: usize = 6;
    /// What the results of a band may take, which leaves the second-level cache room for the
    /// weights.
    const BAND_BYTES: usize = 192 << 10;

    fn last_window(&self) -> Window {
        self.layers[self.layers.len() - 1].window()
    }

    /// The bytes of each layer's result that `rows` rows of the last one need; none for that one
    /// itself.
    fn buffer_lens(&self, mut rows: usize) -> [usize; Self::MAX_LAYERS] {
        let mut lens = [0; Self::MAX_LAYERS];
        for (index, pair) in self.layers.windows(2).enumerate().rev() {
            let vertical = pair[1].window().vertical;
            rows = crate::Axis { output: rows, ..vertical }.reach().min(vertical.input);
            lens[index] = (rows * pair[0].row_len()).next_multiple_of(ALIGNMENT);
        }
        lens
    }

    fn band_rows(&self) -> usize {
        let fits = |&rows: &usize| self.buffer_lens(rows).iter().sum::<usize>() <= Self::BAND_BYTES;
        (2..10)
            .rev()
            .map(|bits| 1 << bits)
            .find(fits)
            .unwrap_or(2)
            .min(self.last_window().vertical.output)
    }

    fn blocks(&self, threads: usize) -> Blocks {
        let Window { batch, vertical, .. } = self.last_window();
        Blocks::new(vertical.output, self.band_rows(), if batch >= threads { 1 } else { threads })
    }
}

impl Compute for Bands {
    fn footprint(&self, isa: Isa) -> Option<Footprint> {
        require((2..=Self::MAX_LAYERS).contains(&self.layers.len()))?;
        let mut whole = self.layers[0].banded().footprint(isa)?;
        for pair in self.layers.windows(2) {
            let (own, [before, window]) =
                (pair[1].banded().footprint(isa)?, [0, 1].map(|index| pair[index].window()));
            let (produced, pixel_len) = (
                [before.batch, before.vertical.output, before.horizontal.output],
                pair[0].banded().pixel_lens().1,
            );
            require(
                produced == [window.batch, window.vertical.input, window.horizontal.input]
                    && pair[1].banded().pixel_lens().0 == Some(pixel_len),
            )?;
            // Whole rows must hold all that a layer writes of them.
            require(product(produced.into_iter().chain([pixel_len]))? == whole.output)?;
            whole.inputs.extend(&own.inputs[1..]);
            (whole.output, whole.scratch) = (own.output, whole.scratch.max(own.scratch));
        }
        whole.scratch += self.buffer_lens(self.band_rows()).iter().sum::<usize>();
        require(whole.inputs.len() <= Kernel::MAX_INPUTS).map(|()| whole)
    }

    fn tasks(&self, threads: usize) -> usize {
        self.last_window().batch * self.blocks(threads).count()
    }

    fn multiply_adds(&self) -> usize {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.banded().multiply_adds()))
    }

    unsafe fn run(&self, isa: Isa, buffers: &Buffers, threads: usize, tasks: Tasks) {
        let (blocks, lens, last) =
            (self.blocks(threads), self.buffer_lens(self.band_rows()), self.layers.len() - 1);
        let results = crate::layout::carve(buffers.scratch, lens);
        let scratch = buffers.scratch.wrapping_add(lens.iter().sum());
        // The rows that each layer's buffer holds, from its start.
        let mut held = [const { 0..0 }; Self::MAX_LAYERS];
        for task in tasks {
            let (top, band) = (
                task / blocks.count() * self.last_window().vertical.output,
                blocks.get(task % blocks.count()),
            );
            let mut due = [const { 0..0 }; Self::MAX_LAYERS];
            due[last] = top + band.start..top + band.end;
            for index in (0..last).rev() {
                let Some(needed) =
                    self.layers[index + 1].window().input_rows(due[index + 1].clone())
                else {
                    break;
                };
                // The rows that this band shares with the one before are moved up, not computed
                // again.
                let kept = if held[index].contains(&needed.start) {
                    held[index].end.min(needed.end) - needed.start
                } else {
                    0
                };
                if kept > 0 {
                    let (buffer, row_len) = (results[index], self.layers[index].row_len());
                    // SAFETY: these are among the rows that the buffer holds.
                    unsafe {
                        buffer.copy_from(
                            buffer.add((needed.start - held[index].start) * row_len),
                            kept * row_len,
                        )
                    };
                }
                (due[index], held[index]) = (needed.start + kept..needed.end, needed);
            }

            let (mut inputs, mut rest) =
                ([buffers.inputs[0]; Kernel::MAX_INPUTS], &buffers.inputs[1..]);
            for (index, layer) in self.layers.iter().enumerate() {
                let count = layer.banded().input_count();
                inputs[1..count].copy_from_slice(rest.split_off(..count - 1).unwrap_or_default());
                let output = if index == last {
                    buffers.output
                } else {
                    results[index].wrapping_sub(held[index].start * layer.row_len())
                };
                if !due[index].is_empty() {
                    let buffers = Buffers { inputs: &inputs[..count], output, scratch, ..*buffers };
                    // SAFETY: each buffer has room for the rows that a band needs, and now holds
                    // them.
                    unsafe { layer.banded().run_rows(isa, &buffers, due[index].clone()) };
                }
                inputs[0] = output;
            }
        }
    }
}
