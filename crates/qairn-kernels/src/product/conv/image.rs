//! Where a convolution's tiles find their inputs: in the image itself, or in a padded band of it.

use std::ops::Range;

use super::shape::{ConvInput, ConvShape, Geometry, Pitches};
use crate::product::panels::Run;
use crate::product::staging::Staging;
use crate::{Axis, Window};

impl ConvShape {
    /// The inputs of one output, in the order of the packed weights.
    pub(super) fn runs(&self, geometry: &Geometry) -> impl Iterator<Item = Run> + Clone + use<> {
        let Window { vertical, horizontal, .. } = self.window;
        let Geometry { pitches, run_shape: (taps, channels), runs_across: (across, deep), .. } =
            *geometry;
        let (inputs, element) = (self.group_inputs, self.feed.element());
        let row_step = if channels == inputs { 1 } else { inputs };
        (0..deep).flat_map(move |channel| {
            (0..vertical.taps).flat_map(move |y| {
                (0..across).map(move |run| {
                    let offset = y * pitches.vertical.dilation * pitches.row
                        + run * taps * horizontal.dilation * pitches.pixel;
                    Run {
                        offset: (offset + channel * pitches.channel) * element,
                        len: taps * channels,
                        first_row: (y * horizontal.taps + run * taps) * inputs + channel,
                        row_step,
                    }
                })
            })
        })
    }

    fn is_pointwise(&self) -> bool {
        let Window { vertical, horizontal, .. } = self.window;
        [vertical, horizontal].into_iter().all(|axis| axis == Axis::pointwise(axis.input))
    }

    /// Writes the offset of each pixel's window, and returns the rows of the image that they cover.
    pub(super) fn locate(
        &self,
        pixels: Range<usize>,
        pitches: &Pitches,
        staged: bool,
        starts: &mut [usize],
    ) -> Range<usize> {
        let (Pitches { vertical, image_rows, .. }, horizontal) = (*pitches, self.window.horizontal);
        let element = self.feed.element();
        let (row_len, step) = (pitches.row * element, horizontal.stride * pitches.pixel * element);
        let (row, mut column) =
            (pixels.start / horizontal.output, pixels.start % horizontal.output);
        let (mut image, mut y) = (row / vertical.output, row % vertical.output);
        let first_top = image * image_rows + y * vertical.stride;
        let (origin, mut starts) = (if staged { first_top } else { 0 }, starts);
        loop {
            let top = image * image_rows + y * vertical.stride;
            let (line, rest) = starts.split_at_mut(starts.len().min(horizontal.output - column));
            let mut offset = (top - origin) * row_len + column * step;
            for start in line {
                (*start, offset) = (offset, offset + step);
            }
            if rest.is_empty() {
                return first_top..top + vertical.window_len();
            }
            (image, y) = if y + 1 == vertical.output { (image + 1, 0) } else { (image, y + 1) };
            (column, starts) = (0, rest);
        }
    }

    /// Copies the given rows of the padded batch.
    ///
    /// # Safety
    /// The input is readable, the rows are those of one block, and `staging` holds a band.
    pub(super) unsafe fn stage(
        &self,
        input: *const u8,
        rows: Range<usize>,
        pitches: &Pitches,
        staging: Staging,
    ) {
        let Window { vertical, horizontal, .. } = self.window;
        let (planes, stride) = match self.input {
            ConvInput::Planes => (self.channels(), 1),
            ConvInput::Pixels { stride } => (1, stride),
        };
        let before = horizontal.pad.min(horizontal.reach());
        let copied = horizontal.input.min(horizontal.reach() - before);
        let (before_len, after) = (before * pitches.pixel, (before + copied) * pitches.pixel);
        if planes == 1 && self.is_pointwise() {
            let from = input.wrapping_add(rows.start * copied * stride * self.feed.format.size());
            // SAFETY: the rows are evenly spaced pixels, in the input and in the band.
            return unsafe { staging.copy(0, from, rows.len() * copied, pitches.pixel, stride) };
        }
        for (index, row) in rows.enumerate() {
            let (image, mut padded) = (row / pitches.image_rows, row % pitches.image_rows);
            if pitches.vertical != vertical {
                padded = padded / vertical.taps * vertical.stride
                    + padded % vertical.taps * vertical.dilation;
            }
            let y = vertical.unpad(padded);
            for plane in 0..planes {
                let first = plane * pitches.channel + index * pitches.row;
                // SAFETY: each write is within one row of the band, and each read within one of the
                // input.
                unsafe {
                    let Some(y) = y else {
                        staging.fill(first, pitches.row);
                        continue;
                    };
                    let pixel = ((image * planes + plane) * vertical.input + y) * horizontal.input;
                    staging.fill(first, before_len);
                    staging.copy(
                        first + before_len,
                        input.wrapping_add(pixel * stride * self.feed.format.size()),
                        copied,
                        pitches.pixel,
                        stride,
                    );
                    staging.fill(first + after, pitches.row - after);
                }
            }
        }
    }
}
