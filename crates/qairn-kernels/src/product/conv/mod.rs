//! Dense and grouped convolution, and products with a constant matrix.

mod image;
mod shape;

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use shape::Geometry;
pub use shape::{ConvInput, ConvShape};

use super::dense::{Multiplier, Panel};
use super::pack::Source;
use super::panels::{Weights, packed_len};
use super::staging::Staging;
use crate::bands::Banded;
use crate::chain::Target;
use crate::kernel::{Buffers, Compute, Tasks};
use crate::layout::{carve, carved_len, require};
use crate::split::Blocks;
use crate::{Chain, Footprint, Isa, Window};

/// Inputs: the image, the packed weights, then the chain's. The result has a row for each output
/// pixel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conv {
    shape: ConvShape,
    #[serde(skip)]
    geometry: OnceLock<Geometry>,
    /// Whether each thread takes its panels last to first. Of weights that were just used the
    /// other way round, those are still in cache.
    pub backwards: bool,
    /// What happens to the sums.
    pub chain: Chain,
}

impl ConvShape {
    /// The weights `[taps, group inputs, all outputs]` in the form that the kernel reads. Only
    /// those of a single tap and group may be transposed.
    pub fn pack(&self, isa: Isa, weights: &Weights) -> Vec<u8> {
        let Self { window, feed, groups, group_inputs, panels, nibbles, .. } = *self;
        let (depth, outputs) = (window.taps() * group_inputs, groups * panels.columns());
        let (element, geometry) = (Source::element(feed), self.geometry());
        assert_eq!(weights.bytes.len(), depth * outputs * element);
        assert_eq!(weights.integer.is_some(), feed.is_integer());
        assert!(feed.suits(isa) && panels.check_dense(isa).is_some());
        assert!(!nibbles || self.takes_nibbles());
        assert!(!weights.transposed || self.runs(&geometry).count() == 1);
        let Weights { bytes, transposed, addends, integer } = *weights;
        let stride = element * if transposed { depth } else { outputs };
        let source = Source { feed, data: bytes.as_ptr(), stride, transposed, addends, integer };

        let mut packed = vec![0; groups * geometry.group_len];
        for (group, packed) in packed.chunks_exact_mut(geometry.group_len).enumerate() {
            let first = group * panels.columns();
            for columns in panels.iter() {
                let panel = &mut packed[packed_len(columns.start, geometry.panel_rows)..];
                let source = source.columns(first + columns.start..first + columns.end);
                // SAFETY: the runs name rows below `depth`, and `packed` has room for every panel.
                unsafe {
                    match nibbles {
                        true => source.pack_nibbles(isa, depth, panel),
                        false => source.pack(isa, self.runs(&geometry), panel.as_mut_ptr()),
                    }
                }
            }
        }
        packed
    }
}

impl Conv {
    /// The kernel for weights that [the shape has packed](ConvShape::pack).
    pub fn new(shape: ConvShape, backwards: bool, chain: Chain) -> Self {
        Self { shape, geometry: OnceLock::new(), backwards, chain }
    }

    /// What it multiplies.
    pub fn shape(&self) -> &ConvShape {
        &self.shape
    }

    fn geometry(&self) -> &Geometry {
        self.geometry.get_or_init(|| self.shape.geometry())
    }

    fn blocks(&self, threads: usize) -> Blocks {
        match threads {
            1 => self.geometry().blocks_of_one_thread,
            _ => self.shape.blocks(self.geometry().block_rows, threads),
        }
    }

    fn tasks_in(&self, blocks: Blocks) -> usize {
        blocks.count() * self.shape.groups * self.shape.panels.count()
    }

    /// Runs tasks, each a panel of one of the blocks of pixels from `first_pixel` on.
    ///
    /// # Safety
    /// As for [`Banded::run_rows`], with blocks within the limits.
    unsafe fn run_blocks(
        &self,
        isa: Isa,
        buffers: &Buffers,
        first_pixel: usize,
        blocks: Blocks,
        tasks: Tasks,
    ) {
        let (input, weights) = (buffers.inputs[0], buffers.inputs[1]);
        let (shape @ &ConvShape { feed, panels, nibbles, .. }, geometry) =
            (&self.shape, self.geometry());
        let Geometry { ref pitches, is_staged: staged, panel_rows, group_len, .. } = *geometry;
        let [scratch, chunks, band] = carve(buffers.scratch, geometry.regions);
        let staging = Staging::new(isa, feed, geometry.band_elements, band);
        let planes = if staged { staging.planes() } else { [input; 2] };
        let target =
            Target::new(isa, &self.chain, &shape.extent(), 0, &buffers.inputs[2..], buffers.output);
        let block_tasks = shape.groups * panels.count();

        // SAFETY: the footprint covers the input, every panel, the result and both scratch regions.
        unsafe {
            let mut multiplier =
                Multiplier::new(isa, feed, shape.runs(geometry), geometry.limits, scratch);
            let outlet = multiplier.outlet(target, chunks);
            let (mut current, mut pixels, mut band) = ((usize::MAX, 0), 0..0, 0..0);
            for task in tasks {
                let (block, panel) = (task / block_tasks, task % block_tasks);
                let (group, columns) = (panel / panels.count(), panels.get(panel % panels.count()));
                if block != current.0 {
                    let Range { start, end } = blocks.get(block);
                    pixels = first_pixel + start..first_pixel + end;
                    let rows = shape.locate(
                        pixels.clone(),
                        pitches,
                        staged,
                        multiplier.begin_rows(pixels.len()),
                    );
                    if staged && rows != band {
                        shape.stage(input, rows.clone(), pitches, staging);
                        band = rows;
                    }
                }
                if (block, group) != current {
                    let offset = group * shape.group_inputs * pitches.channel * feed.element();
                    multiplier.read_from(planes.map(|plane| plane.wrapping_add(offset)));
                    current = (block, group);
                }
                let data = weights.add(group * group_len + packed_len(columns.start, panel_rows));
                // After the very last panel comes the next step's first, as weights are stored in
                // order.
                let wraps = panel + 1 == block_tasks && block + 1 < blocks.count();
                let panel_len = packed_len(columns.len(), panel_rows);
                let next = match (self.backwards, wraps) {
                    (true, _) => data.wrapping_sub(panel_len),
                    (false, true) => weights,
                    (false, false) => data.add(panel_len),
                };
                let column = group * panels.columns() + columns.start;
                multiplier.multiply(
                    Panel { data, columns: columns.len(), next, nibbles },
                    &outlet,
                    pixels.start,
                    column,
                );
            }
        }
    }
}

impl Compute for Conv {
    fn footprint(&self, isa: Isa) -> Option<Footprint> {
        let image = self.shape.image_len(isa)?;
        let Geometry { pitches, group_len, regions, .. } = *self.geometry();
        let reach =
            pitches.vertical.window_len() * pitches.row + self.shape.channels() * pitches.channel;
        require(4 * reach < u32::MAX as usize)?;
        let (weights, scratch) = (self.shape.groups * group_len, carved_len(regions));
        self.chain.footprint(&self.shape.extent(), &[image, weights], scratch)
    }

    fn tasks(&self, threads: usize) -> usize {
        self.tasks_in(self.blocks(threads))
    }

    fn multiply_adds(&self) -> usize {
        let extent = self.shape.extent();
        (extent.rows * extent.columns)
            .saturating_mul(self.shape.window.taps() * self.shape.group_inputs)
    }

    unsafe fn run(&self, isa: Isa, buffers: &Buffers, threads: usize, tasks: Tasks) {
        let blocks = self.blocks(threads);
        if !self.backwards {
            // SAFETY: passed on from the caller.
            return unsafe { self.run_blocks(isa, buffers, 0, blocks, tasks) };
        }
        let count = self.tasks_in(blocks);
        let share = count.div_ceil(threads);
        let mirrored = |task: usize| {
            let first = task / share * share;
            first + count.min(first + share) - 1 - task
        };
        // SAFETY: passed on from the caller; mirroring only changes the order of the tasks.
        unsafe { self.run_blocks(isa, buffers, 0, blocks, &mut tasks.map(mirrored)) }
    }
}

impl Banded for Conv {
    fn window(&self) -> Window {
        self.shape.window
    }

    fn pixel_lens(&self) -> (Option<usize>, usize) {
        let input = if let ConvInput::Pixels { stride } = self.shape.input {
            Some(stride * self.shape.feed.format.size())
        } else {
            None
        };
        (input, self.chain.output.offset_in_matrix(1, 0))
    }

    fn input_count(&self) -> usize {
        2 + self.chain.side_inputs().count()
    }

    unsafe fn run_rows(&self, isa: Isa, buffers: &Buffers, rows: Range<usize>) {
        let width = self.shape.window.horizontal.output;
        let blocks = Blocks::new(rows.len() * width, self.geometry().block_rows, 1)
            .for_tiles(self.shape.panels.tile_rows());
        let tasks = &mut (0..self.tasks_in(blocks));
        // SAFETY: passed on from the caller; a pixel reads nothing outside its window.
        unsafe { self.run_blocks(isa, buffers, rows.start * width, blocks, tasks) }
    }
}
