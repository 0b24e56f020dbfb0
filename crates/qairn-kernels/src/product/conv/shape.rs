//! A convolution's sizes, and all that follows from them.

use serde::{Deserialize, Serialize};

use crate::layout::{product, require, vectors_for};
use crate::product::dense::Limits;
use crate::product::feed::{Feed, Word};
use crate::product::outlet::Outlet;
use crate::product::panels::{Panels, header, packed_len};
use crate::product::staging::Staging;
use crate::split::Blocks;
use crate::{Axis, Extent, Isa, Window};

/// What a convolution multiplies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ConvShape {
    /// The filter's movement.
    pub window: Window,
    /// How the image is laid out.
    pub input: ConvInput,
    /// How it is multiplied. Fixed-point images take 8-bit weights.
    pub feed: Feed,
    /// The number of groups.
    pub groups: usize,
    /// The input channels of one group.
    pub group_inputs: usize,
    /// The output channels of one group.
    pub panels: Panels,
    /// Whether only the upper half of each weight's byte is kept, as [some shapes
    /// allow](Self::takes_nibbles).
    pub nibbles: bool,
}

/// How a convolution's image is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConvInput {
    /// Channels last.
    Pixels {
        /// Elements between neighbouring pixels.
        stride: usize,
    },
    /// Channels first, as a model's first layer often finds them.
    Planes,
}

/// What follows from a shape. A small layer takes less time to run than this takes to work out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub is_staged: bool,
    pub pitches: Pitches,
    /// The taps and the channels in each run.
    pub run_shape: (usize, usize),
    /// The runs across a row of the filter, and through the channels.
    pub runs_across: (usize, usize),
    pub panel_rows: usize,
    /// The bytes of one group's packed weights.
    pub group_len: usize,
    pub band_elements: usize,
    pub block_rows: usize,
    pub limits: Limits,
    pub regions: [usize; 3],
    pub blocks_of_one_thread: Blocks,
}

/// The distances, in elements, in the image that the tiles read: the input or its staged band.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pitches {
    pub channel: usize,
    pub pixel: usize,
    pub row: usize,
    /// Rows between images.
    pub image_rows: usize,
    /// The filter's movement down these rows.
    pub vertical: Axis,
}

impl ConvShape {
    /// Whether its runs are whole pairs of inputs, as bfloat16 needs: a spare float could be NaN.
    pub fn fills_pairs(input: ConvInput, group_inputs: usize) -> bool {
        input != ConvInput::Planes && group_inputs.is_multiple_of(2)
    }

    /// Whether 4-bit weights can stay packed. That pays for a single row, which reads each weight
    /// from memory just once.
    pub fn takes_nibbles(&self) -> bool {
        let is_one_run = self.window.taps() == 1 && self.input != ConvInput::Planes;
        matches!(self.feed.word, Word::Quad(_) | Word::QuadForHalves)
            && (is_one_run && self.window.output_pixels() == 1)
            && self.feed.words(self.group_inputs).is_multiple_of(2)
    }

    /// The bytes of the image, if the sizes are sound. The methods below are for sizes that are.
    pub(super) fn image_len(&self, isa: Isa) -> Option<usize> {
        let Self { window, input, feed, groups, group_inputs, panels, nibbles } = *self;
        panels.check_dense(isa)?;
        let channels = product([groups, group_inputs])?;
        let stride = if let ConvInput::Pixels { stride } = input { stride } else { channels };
        let image = window.input_span(channels, stride)? * feed.format.size();
        product([window.output_rows(), window.vertical.taps, window.horizontal.reach(), channels])?;
        require(feed.suits(isa) && (!nibbles || self.takes_nibbles()))?;
        require(feed.word != Word::Bf16s || Self::fills_pairs(input, group_inputs))?;
        product([groups, vectors_for(panels.columns()), self.panel_rows()])?;
        Some(image)
    }

    pub(super) fn geometry(&self) -> Geometry {
        let band_elements = match self.is_staged() {
            true => self.band_rows() * self.window.horizontal.reach() * self.channels(),
            false => 0,
        };
        let limits =
            Limits { rows: self.most_rows(), words: self.words(), vectors: self.panels.widest() };
        let band = Staging::scratch_len(self.feed, band_elements);
        Geometry {
            is_staged: self.is_staged(),
            pitches: self.pitches(),
            run_shape: self.run_shape(),
            runs_across: self.runs_across(),
            panel_rows: self.panel_rows(),
            group_len: self.group_len(),
            band_elements,
            block_rows: self.block_rows(),
            limits,
            regions: [limits.scratch_len(), Outlet::SCRATCH_LEN, band],
            blocks_of_one_thread: self.blocks(self.block_rows(), 1),
        }
    }

    pub(super) fn channels(&self) -> usize {
        self.groups * self.group_inputs
    }

    pub(super) fn extent(&self) -> Extent {
        Extent::matrix(self.window.output_pixels(), self.groups * self.panels.columns())
    }

    fn words(&self) -> usize {
        let ((taps, channels), (across, deep)) = (self.run_shape(), self.runs_across());
        deep * self.window.vertical.taps * across * self.feed.words(taps * channels)
    }

    fn panel_rows(&self) -> usize {
        header::rows(self.feed) + (self.words() >> u8::from(self.nibbles))
    }

    fn group_len(&self) -> usize {
        packed_len(self.panels.columns(), self.panel_rows())
    }

    /// Output pixels in a block: few enough that its inputs stay in cache while the panels pass,
    /// and many enough that weights which do not fit the cache are seldom read again.
    fn block_rows(&self) -> usize {
        const INPUT_BYTES: usize = 96 << 10;
        const CACHED_WEIGHTS: usize = 384 << 10;
        const FEWEST: usize = 96;
        let Window { vertical, horizontal, .. } = self.window;
        let pixels_read =
            vertical.stride.min(vertical.taps) * horizontal.stride.min(horizontal.taps);
        let fitting = INPUT_BYTES
            / (pixels_read * self.channels() * self.feed.element() * self.feed.planes());
        fitting.clamp(if self.group_len() > CACHED_WEIGHTS { 320 } else { FEWEST }, 768)
    }

    fn most_rows(&self) -> usize {
        Blocks::most_for_tiles(self.window.output_pixels(), self.block_rows())
    }

    pub(super) fn blocks(&self, rows: usize, threads: usize) -> Blocks {
        Blocks::of_product(self.window.output_pixels(), rows, self.groups, self.panels, 64, threads)
    }

    fn is_staged(&self) -> bool {
        self.input == ConvInput::Planes
            || self.window.vertical.reads_padding()
            || self.window.horizontal.reads_padding()
            || !self.feed.needs_no_staging(self.group_inputs)
    }

    fn pitches(&self) -> Pitches {
        let (width, vertical) = (self.window.horizontal.reach(), self.staged_vertical());
        let staged = |channel, pixel| Pitches {
            channel,
            pixel,
            row: width * pixel,
            image_rows: vertical.reach(),
            vertical,
        };
        match self.input {
            ConvInput::Planes => staged(self.band_rows() * width, 1),
            ConvInput::Pixels { .. } if self.is_staged() => staged(1, self.channels()),
            ConvInput::Pixels { stride } => {
                let Window { vertical, horizontal, .. } = self.window;
                Pitches {
                    channel: 1,
                    pixel: stride,
                    row: horizontal.input * stride,
                    image_rows: vertical.input,
                    vertical,
                }
            }
        }
    }

    /// The rows of output that a block reaches beyond its first.
    fn further_rows(&self) -> usize {
        (self.most_rows() - 1).div_ceil(self.window.horizontal.output)
    }

    /// The filter's movement down a band. Where taps lie so far apart that most rows between them
    /// would go unread, each output row is given just its own.
    fn staged_vertical(&self) -> Axis {
        let (vertical, rows) = (self.window.vertical, self.further_rows() + 1);
        let packed = Axis { stride: vertical.taps, dilation: 1, ..vertical };
        if rows * vertical.taps < (Axis { output: rows.min(vertical.output), ..vertical }).reach() {
            packed
        } else {
            vertical
        }
    }

    /// Joining a filter row's taps wastes the fewest bytes of a word.
    fn run_shape(&self) -> (usize, usize) {
        let horizontal = self.window.horizontal;
        let row_taps = if horizontal.dilation == 1 { horizontal.taps } else { 1 };
        match self.input {
            ConvInput::Planes => (row_taps, 1),
            ConvInput::Pixels { .. } if self.groups == 1 && self.is_staged() => {
                (row_taps, self.group_inputs)
            }
            ConvInput::Pixels { .. } => (1, self.group_inputs),
        }
    }

    fn runs_across(&self) -> (usize, usize) {
        let (taps, channels) = self.run_shape();
        (self.window.horizontal.taps / taps, self.group_inputs / channels)
    }

    /// The most staged rows that a block reads.
    fn band_rows(&self) -> usize {
        let (batch, vertical, further_rows) =
            (self.window.batch, self.staged_vertical(), self.further_rows());
        let further_images = further_rows.div_ceil(vertical.output).min(batch - 1);
        (further_rows * vertical.stride + (further_images + 1) * vertical.window_len())
            .min(batch * vertical.reach())
    }
}
