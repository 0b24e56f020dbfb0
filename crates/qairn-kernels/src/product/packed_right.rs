//! A [`MatMul`] at work on one thread, with one right matrix packed.

use std::iter::once;

use super::dense::{Multiplier, Panel};
use super::feed::{Feed, Word};
use super::matmul::MatMul;
use super::pack::Source;
use super::panels::{IntegerWeights, Panels, Run, packed_len};
use super::staging::Staging;
use super::wide_factors::{self, SAFE_SUM, Sizes};
use crate::chain::Target;
use crate::layout::carve;
use crate::simd::LANES;
use crate::{Format, Isa};

pub struct Product<'a> {
    isa: Isa,
    spec: &'a MatMul,
    feed: Feed,
    multiplier: Multiplier<'a>,
    pub staging: Staging,
    panels: Panels,
    chunks: *mut u8,
    /// The right matrix; and, if it has 16 bits, room for its low and for its high bytes.
    packed: [*mut u8; 3],
    is_split: bool,
    sizes: Sizes,
    matrix: Option<usize>,
}

impl<'a> Product<'a> {
    /// # Safety
    /// Aligned scratch for `spec.regions(isa, rows)` is lent to it.
    pub unsafe fn new(isa: Isa, spec: &'a MatMul, rows: usize, scratch: *mut u8) -> Self {
        let [scratch, chunks, staged, packed @ ..] = carve(scratch, spec.regions(isa, rows));
        let (feed, runs) = (spec.feed(isa), once(Run::whole(spec.depth)));
        Self {
            isa,
            spec,
            feed,
            // SAFETY: the first region is sized by these limits.
            multiplier: unsafe {
                Multiplier::new(isa, feed, runs, spec.limits(isa, rows), scratch)
            },
            staging: Staging::new(isa, feed, rows * spec.staged_pitch(), staged),
            panels: Panels::new(isa, spec.extent.columns),
            chunks,
            packed,
            is_split: false,
            sizes: Sizes::default(),
            matrix: None,
        }
    }

    /// Where the panel that begins with `column` is, in each of the packed matrices.
    fn panels_at(&self, column: usize) -> [*mut u8; 3] {
        let offset = packed_len(column, self.spec.panel_rows(self.feed));
        self.packed.map(|matrix| matrix.wrapping_add(offset))
    }

    /// Packs a matrix of the right input, unless it is packed already.
    ///
    /// # Safety
    /// The right input is readable at `right`.
    pub unsafe fn pack(&mut self, right: *const u8, matrix: usize) {
        let &MatMul { ref extent, right: (format, ref strides), multiplier, depth, .. } = self.spec;
        let offset = strides.matrix_offset(extent, matrix);
        if self.matrix.replace(offset) == Some(offset) {
            return;
        }
        (self.is_split, self.sizes) = (false, Sizes::default());
        const COLUMNS: usize = 4 * LANES;
        let zero = if let Format::U8(zero) = format { zero.into() } else { 0 };
        let (zero_points, multipliers) = (&[zero; COLUMNS], &[multiplier; COLUMNS]);
        let integer = self.feed.is_integer().then_some(IntegerWeights {
            unsigned: format.size() == 1,
            zero_points,
            multipliers,
        });
        let transposed = strides.column != 1;
        let stride = format.size() * if transposed { strides.column } else { strides.row };
        for columns in self.panels.iter() {
            let (feed, [panel, ..]) = (self.feed, self.panels_at(columns.start));
            let addends = &[0.0; COLUMNS][..columns.len()];
            // SAFETY: these are columns of one matrix, and `packed` has room for every panel.
            unsafe {
                let data = right.add((offset + columns.start * strides.column) * format.size());
                let source = Source { feed, data, stride, transposed, addends, integer };
                source.pack(self.isa, once(Run::whole(depth)), panel);
                if feed.word == Word::Pair {
                    let words = feed.words(depth);
                    self.sizes = self.sizes.with_panel(self.isa, panel, columns.len(), words);
                }
            }
        }
    }

    /// Multiplies `rows` left rows, `stride` elements apart, by the packed matrix.
    ///
    /// # Safety
    /// They are readable at `left`, within the limit given to `new`, and within the target's
    /// result.
    pub unsafe fn multiply(&mut self, left: *const u8, stride: usize, rows: usize, target: Target) {
        let (feed, depth, staged_pitch) = (self.feed, self.spec.depth, self.spec.staged_pitch());
        let pitch = stride * feed.format.size();
        // SAFETY: passed on from the caller.
        unsafe {
            if feed.needs_no_staging(depth) {
                return self.multiply_from([left; 2], pitch, rows, false, target);
            }
            if depth == staged_pitch {
                self.staging.copy(0, left, rows, depth, stride);
            }
            for row in (0..rows).filter(|_| depth < staged_pitch) {
                self.staging.copy(row * staged_pitch, left.add(row * pitch), 1, depth, depth);
                // The spare half of a word of bfloat16s must not be NaN.
                self.staging.fill(row * staged_pitch + depth, (feed.word == Word::Bf16s).into());
            }
            let longest = match feed.word {
                Word::Pair => wide_factors::longest_row(self.isa, feed, left, [rows, depth, pitch]),
                _ => f32::INFINITY,
            };
            self.multiply_staged(rows, longest, target);
        }
    }

    /// As [`Self::multiply`], for rows that are in `staging`, and whose Euclidean length in steps
    /// is at most `longest`.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    pub unsafe fn multiply_staged(&mut self, rows: usize, longest: f32, target: Target) {
        let pitch = self.spec.staged_pitch() * self.feed.element();
        let Sizes { peak, length } = self.sizes;
        let may_overflow = self.feed.word == Word::Pair
            && (self.spec.left_total as f32 * peak).min(longest * length) > SAFE_SUM;
        // SAFETY: passed on from the caller.
        unsafe { self.multiply_from(self.staging.planes(), pitch, rows, may_overflow, target) }
    }

    /// # Safety
    /// As for [`Self::multiply`], with rows that are `pitch` bytes apart in each plane. Only a
    /// 16-bit right matrix can be taken `by_bytes`.
    unsafe fn multiply_from(
        &mut self,
        planes: [*const u8; 2],
        pitch: usize,
        rows: usize,
        by_bytes: bool,
        target: Target,
    ) {
        let outlet = self.multiplier.outlet(target, self.chunks);
        let words = self.feed.words(self.spec.depth);
        // SAFETY: passed on from the caller.
        unsafe {
            for (row, start) in self.multiplier.begin_rows(rows).iter_mut().enumerate() {
                *start = row * pitch;
            }
            self.multiplier.read_from(planes);
            for columns in self.panels.iter() {
                let [at, next] = [columns.start, columns.end].map(|column| self.panels_at(column));
                let panel = |index: usize| Panel {
                    data: at[index],
                    columns: columns.len(),
                    next: next[index],
                    nibbles: false,
                };
                if !by_bytes {
                    self.multiplier.multiply(panel(0), &outlet, 0, columns.start);
                    continue;
                }
                if !self.is_split {
                    let (isa, feed) = (self.isa, self.feed);
                    wide_factors::split(isa, feed, at[0], [at[1], at[2]], columns.len(), words);
                }
                self.multiplier.multiply_split([panel(1), panel(2)], &outlet, columns.start);
            }
        }
        self.is_split |= by_bytes;
    }
}
