//! Depthwise convolution.
//!
//! An integer dot product multiplies four bytes, or two half-words, in each lane. So a few input
//! rows are first interleaved into a line with one word for each channel, and one instruction takes
//! that many vertical taps. Where the lines hold rows to spare, they serve the next output rows
//! too, each of these phases with weights shifted to match. Floats are read where they are.

mod lines;
mod pack;
mod taps;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use taps::Taps;

use super::feed::{Feed, Symmetry, Word};
use super::outlet::Outlet;
use super::panels::{Panels, header, packed_len};
use super::sink::Sink;
use super::tile::{Floats, Pairs, Quads, Sums, sweep, sweep_unwidened};
use crate::bands::Banded;
use crate::chain::Target;
use crate::isa::with_token;
use crate::kernel::{Buffers, Compute, Tasks};
use crate::layout::{carve, carved_len, for_pieces, product, require, vectors_for};
use crate::simd::{Bytes, LANES, VECTOR};
use crate::{Axis, Chain, Extent, Footprint, Format, Isa, Window};

/// Inputs: the image, the packed weights, then the chain's. The result has a row for each output
/// pixel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Depthwise {
    /// The filter's movement.
    pub window: Window,
    /// Elements between neighbouring input pixels.
    pub pixel_stride: usize,
    /// The image's format, and how its instruction set takes bytes. Fixed-point images take 8-bit
    /// weights.
    pub feed: Feed,
    /// The channels.
    pub panels: Panels,
    /// What happens to the sums.
    pub chain: Chain,
}

/// A panel begins with rows of multipliers, addends, and what the sums start from.
const HEADER_ROWS: usize = header::STARTS + 1;

/// The most channels that are staged together. Narrow pixels go whole, so that their rows are one
/// run.
const STAGED_CHANNELS: usize = Outlet::MOST_COLUMNS;
/// The bytes of lines that are staged together, which the first-level cache holds beside the rest.
const STAGED_BYTES: usize = 20 << 10;

impl Depthwise {
    fn rows_per_word(&self) -> usize {
        match self.feed {
            Feed { format: Format::F32, .. } => 1,
            Feed { format: Format::U16(_), .. }
            | Feed { symmetry: Symmetry::Asymmetric, .. }
            | Feed { word: Word::Quad(Bytes::Widened), .. } => 2,
            _ => 4,
        }
    }

    /// What staging takes from a code so that it fits a signed half-word, or byte if it must.
    fn staged_shift(&self) -> i32 {
        match self.feed.format {
            Format::U16(_) => 0x8000,
            _ if self.rows_per_word() == 4 => self.feed.shift(),
            _ => 0,
        }
    }

    fn lines(&self) -> usize {
        self.window.vertical.taps.div_ceil(self.rows_per_word())
    }

    fn phases(&self) -> usize {
        let Axis { taps, stride, dilation, output, .. } = self.window.vertical;
        if dilation == 1 {
            output.min((self.lines() * self.rows_per_word() - taps) / stride + 1)
        } else {
            1
        }
    }

    fn phase_rows(&self) -> usize {
        self.lines() * self.window.horizontal.taps
    }

    fn panel_rows(&self) -> usize {
        HEADER_ROWS + self.phases() * self.phase_rows()
    }

    fn extent(&self) -> Extent {
        Extent::matrix(self.window.output_pixels(), self.panels.columns())
    }

    /// The pixels of an output row that are computed from one staging, and the bytes of each line
    /// then.
    fn segment(&self) -> (usize, usize) {
        let horizontal = self.window.horizontal;
        if self.feed.format == Format::F32 {
            return (horizontal.output, 0);
        }
        let pixel = 4 * self.panels.columns().min(STAGED_CHANNELS);
        let fitting = (STAGED_BYTES / self.lines() / pixel / horizontal.stride).max(16);
        let output = horizontal
            .output
            .div_ceil(horizontal.output.div_ceil(fitting))
            .next_multiple_of(4)
            .min(horizontal.output);
        // Interleaving writes up to four whole vectors past the end.
        (
            output,
            (Axis { output, ..horizontal }.reach() * pixel + 4 * VECTOR).next_multiple_of(VECTOR),
        )
    }

    fn regions(&self) -> [usize; 4] {
        [
            size_of::<usize>() * self.lines(),
            4 * VECTOR,
            self.lines() * self.segment().1,
            Outlet::SCRATCH_LEN,
        ]
    }

    /// # Safety
    /// As for [`sweep`].
    #[inline]
    unsafe fn sweep(&self, isa: Isa, taps: Taps, pixels: usize, sink: &Sink) {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.rows_per_word() {
                1 => {
                    with_token!(isa, |simd| sweep(simd, &(taps, Floats), pixels, taps.panel, sink))
                }
                2 => with_token!(isa, integer_dots, |simd| sweep(
                    simd,
                    &(taps, Pairs),
                    pixels,
                    taps.panel,
                    sink
                )),
                _ => with_token!(isa, integer_dots, |simd| sweep_unwidened(
                    simd,
                    &(taps, Quads),
                    pixels,
                    taps.panel,
                    sink
                )),
            }
        }
    }

    /// Computes groups of rows, each of at most [`Self::phases`] rows of one image.
    ///
    /// # Safety
    /// As for [`Banded::run_rows`].
    unsafe fn run_groups(
        &self,
        isa: Isa,
        buffers: &Buffers,
        groups: &mut dyn Iterator<Item = Range<usize>>,
    ) {
        let Window { vertical, horizontal, .. } = self.window;
        let (per_word, size) = (self.rows_per_word(), self.feed.format.size());
        let (phase_rows, panel_rows) = (self.phase_rows(), self.panel_rows());
        let target =
            Target::new(isa, &self.chain, &self.extent(), 0, &buffers.inputs[2..], buffers.output);
        let [lines, zeros, staged, chunks] = carve(buffers.scratch, self.regions());
        let outlet = Outlet::new(target, per_word > 1, <(Taps, Quads)>::ENDINGS, chunks);
        let (segment, line_len) = self.segment();
        let staged_panels = STAGED_CHANNELS / (self.panels.widest() * LANES);

        // SAFETY: the footprint covers the input, every panel, the result and the scratch regions.
        unsafe {
            let lines = std::slice::from_raw_parts_mut(lines.cast::<*const u8>(), self.lines());
            std::slice::from_raw_parts_mut(zeros.cast(), 4 * LANES)
                .fill(self.feed.format.zero_word());
            for rows in groups {
                let (image, first_y) = (rows.start / vertical.output, rows.start % vertical.output);
                let reach = Axis { output: rows.len(), ..vertical }.reach();
                for first_panel in (0..self.panels.count()).step_by(staged_panels) {
                    let panels = first_panel..self.panels.count().min(first_panel + staged_panels);
                    let channels = self.panels.span(&panels);
                    let input_row = |index: usize| {
                        let below =
                            Some(index * vertical.dilation).filter(|&below| below < reach)?;
                        let y = vertical.unpad(first_y * vertical.stride + below)?;
                        let pixel = (image * vertical.input + y) * horizontal.input;
                        Some(
                            buffers.inputs[0]
                                .wrapping_add((pixel * self.pixel_stride + channels.start) * size),
                        )
                    };
                    for_pieces(horizontal.output, segment, |first_x, pixels| {
                        let left = first_x * horizontal.stride;
                        for (index, line) in lines.iter_mut().enumerate() {
                            *line = if per_word == 1 {
                                input_row(index).unwrap_or_default()
                            } else {
                                let padded =
                                    left..left + Axis { output: pixels, ..horizontal }.reach();
                                let (rows, to) = (
                                    std::array::from_fn(|part| input_row(index * per_word + part)),
                                    staged.add(index * line_len),
                                );
                                self.stage(isa, rows, padded, channels.len(), zeros, to);
                                to
                            };
                        }
                        let pitch =
                            4 * if per_word == 1 { self.pixel_stride } else { channels.len() };
                        let leftmost = if per_word == 1 {
                            (left * pitch).wrapping_sub(horizontal.pad.wrapping_mul(pitch))
                        } else {
                            0
                        };
                        for run in self.panels.by_width(panels.clone()) {
                            let (columns, width) =
                                (self.panels.span(&run), self.panels.get(run.start).len());
                            let panel =
                                buffers.inputs[1].add(packed_len(columns.start, panel_rows));
                            for (phase, row) in rows.clone().enumerate() {
                                let taps = Taps {
                                    lines,
                                    column: 4 * (columns.start - channels.start),
                                    columns: columns.len(),
                                    vectors: vectors_for(width),
                                    leftmost,
                                    pixel_step: horizontal.stride * pitch,
                                    tap_step: horizontal.dilation * pitch,
                                    taps: horizontal.taps,
                                    line_len: horizontal.input * pitch,
                                    padding: zeros,
                                    panel,
                                    panel_len: packed_len(width, panel_rows),
                                    weights: panel
                                        .add(packed_len(width, HEADER_ROWS + phase * phase_rows)),
                                };
                                let row = row * horizontal.output + first_x;
                                outlet.sweep(row..row + pixels, columns.clone(), |pixels, sink| {
                                    let leftmost =
                                        leftmost.wrapping_add(pixels.start * taps.pixel_step);
                                    self.sweep(isa, Taps { leftmost, ..taps }, pixels.len(), sink);
                                });
                            }
                        }
                    });
                }
            }
        }
    }
}

impl Compute for Depthwise {
    fn footprint(&self, isa: Isa) -> Option<Footprint> {
        self.panels.check(isa)?;
        require(self.feed.suits(isa))?;
        let input = self.window.input_span(self.panels.columns(), self.pixel_stride)?
            * self.feed.format.size();
        product([self.lines(), self.window.horizontal.reach(), self.panels.columns()])?;
        let weights = packed_len(self.panels.columns(), self.panel_rows());
        self.chain.footprint(&self.extent(), &[input, weights], carved_len(self.regions()))
    }

    fn tasks(&self, _threads: usize) -> usize {
        self.window.batch * self.window.vertical.output.div_ceil(self.phases())
    }

    fn multiply_adds(&self) -> usize {
        (self.window.output_pixels() * self.panels.columns()).saturating_mul(self.window.taps())
    }

    unsafe fn run(&self, isa: Isa, buffers: &Buffers, _threads: usize, tasks: Tasks) {
        let (height, phases) = (self.window.vertical.output, self.phases());
        let rows = |task: usize| {
            let (image, y) =
                (task / height.div_ceil(phases), task % height.div_ceil(phases) * phases);
            image * height + y..image * height + height.min(y + phases)
        };
        // SAFETY: passed on from the caller.
        unsafe { self.run_groups(isa, buffers, &mut tasks.map(rows)) }
    }
}

impl Banded for Depthwise {
    fn window(&self) -> Window {
        self.window
    }

    fn pixel_lens(&self) -> (Option<usize>, usize) {
        (
            Some(self.pixel_stride * self.feed.format.size()),
            self.chain.output.offset_in_matrix(1, 0),
        )
    }

    fn input_count(&self) -> usize {
        2 + self.chain.side_inputs().count()
    }

    unsafe fn run_rows(&self, isa: Isa, buffers: &Buffers, rows: Range<usize>) {
        let (phases, end) = (self.phases(), rows.end);
        // SAFETY: passed on from the caller.
        unsafe {
            self.run_groups(
                isa,
                buffers,
                &mut rows.step_by(phases).map(|row| row..end.min(row + phases)),
            )
        }
    }
}
