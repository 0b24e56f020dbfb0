//! How sums leave the registers.

use super::tile::lanes_in;
use crate::chain::Block;
use crate::simd::{LANES, Lanes, Simd, VECTOR, Vector};
use crate::{Format, math};

/// Where the sums of consecutive rows go. Strides are in bytes.
#[derive(Clone, Copy)]
pub struct Sink {
    pub ending: Ending,
    pub columns: usize,
    pub output: *mut u8,
    pub output_stride: usize,
    pub residual: *const u8,
    pub residual_stride: usize,
}

/// One row of a [`Sink`].
#[derive(Clone, Copy)]
pub struct Row {
    pub columns: usize,
    pub output: *mut u8,
    pub residual: *const u8,
}

impl Sink {
    /// Stores sums in scratch memory, as a [`Block`].
    pub fn scratch(ending: Ending, output: *mut u8, columns: usize) -> Self {
        let (columns, output_stride) = (columns.next_multiple_of(LANES), Block::len(1, columns));
        Self {
            ending,
            columns,
            output,
            output_stride,
            residual: std::ptr::null(),
            residual_stride: 0,
        }
    }

    /// The same rows, so many bytes on.
    #[inline(always)]
    pub fn further_right(self, bytes: usize) -> Self {
        let (output, residual) =
            (self.output.wrapping_add(bytes), self.residual.wrapping_add(bytes));
        Self { output, residual, ..self }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Row {
        let residual = self.residual.wrapping_add(row * self.residual_stride);
        Row {
            columns: self.columns,
            output: self.output.wrapping_add(row * self.output_stride),
            residual,
        }
    }
}

/// What a tile does to its sums as it stores them.
#[derive(Clone, Copy)]
pub enum Ending {
    Raw,
    Floats(Floats),
    Rounded(Rounded),
    Bytes(Bytes),
    Halves(Halves),
    ResidualBytes(Residual<Bytes>),
    ResidualHalves(Residual<Halves>),
}

/// The code of an [`Ending`].
pub trait Finish: Copy {
    /// Whether it takes integer sums rescaled, as floats.
    const RESCALES: bool = true;
    /// The bytes of an element of the output, and of any residual.
    const ELEMENT: usize = 4;

    /// The bytes of a row's residual for each vector of sums.
    #[inline(always)]
    fn residual_len(self) -> usize {
        0
    }

    /// Adds the row's residual. A tile does this for all its rows first: where the output
    /// overwrites the residual, a load just after a masked store to its neighbour would stall.
    ///
    /// # Safety
    /// As for [`Self::store`].
    #[inline(always)]
    unsafe fn add_residual<S: Simd, const VECTORS: usize>(
        self,
        _: S,
        _: &mut [S::V; VECTORS],
        _: Row,
    ) {
    }

    /// # Safety
    /// The row exists, and its columns need `VECTORS`.
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        values: [S::V; VECTORS],
        row: Row,
    );
}

/// Whole vectors of sums, as they are.
#[derive(Clone, Copy)]
pub struct Raw;

impl Finish for Raw {
    const RESCALES: bool = false;

    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(self, _: S, values: [S::V; VECTORS], row: Row) {
        // SAFETY: passed on from the caller.
        unroll!(VECTORS, |index| unsafe {
            values[index].store(row.output.add(index * VECTOR), VECTOR)
        });
    }
}

/// Bounded floats, perhaps after adding a float residual.
#[derive(Clone, Copy)]
pub struct Floats {
    pub range: [f32; 2],
    pub residual: bool,
}

impl Finish for Floats {
    #[inline(always)]
    fn residual_len(self) -> usize {
        if self.residual { VECTOR } else { 0 }
    }

    #[inline(always)]
    unsafe fn add_residual<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        values: &mut [S::V; VECTORS],
        row: Row,
    ) {
        if self.residual {
            unroll!(VECTORS, |index| {
                let len = 4 * lanes_in::<VECTORS>(index, row.columns);
                // SAFETY: passed on from the caller.
                values[index] =
                    values[index] + unsafe { simd.load(row.residual.add(index * VECTOR), len) };
            });
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        _: S,
        mut values: [S::V; VECTORS],
        row: Row,
    ) {
        unroll!(VECTORS, |index| values[index] =
            math::clamp(values[index], self.range[0], self.range[1]));
        // SAFETY: passed on from the caller.
        unsafe { store_floats(values, row) }
    }
}

/// # Safety
/// As for [`Finish::store`].
#[inline(always)]
unsafe fn store_floats<V: Vector, const VECTORS: usize>(values: [V; VECTORS], row: Row) {
    unroll!(VECTORS, |index| {
        // SAFETY: passed on from the caller.
        unsafe {
            values[index]
                .store(row.output.add(index * VECTOR), 4 * lanes_in::<VECTORS>(index, row.columns))
        };
    });
}

/// The real values of the grid that the sums are rounded to.
#[derive(Clone, Copy)]
pub struct Rounded {
    pub range: [f32; 2],
    pub scale: f32,
}

impl Rounded {
    #[inline(always)]
    fn apply<V: Lanes>(self, steps: V) -> V {
        math::snap(steps, self.range, self.scale)
    }
}

impl Finish for Rounded {
    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        _: S,
        mut values: [S::V; VECTORS],
        row: Row,
    ) {
        unroll!(VECTORS, |index| values[index] = self.apply(values[index]));
        // SAFETY: passed on from the caller.
        unsafe { store_floats(values, row) }
    }
}

/// `U8` codes over their whole range, which saturating packs bound for free.
#[derive(Clone, Copy)]
pub struct Bytes {
    pub zero: u8,
}

impl Finish for Bytes {
    const ELEMENT: usize = 1;

    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        _: S,
        mut steps: [S::V; VECTORS],
        row: Row,
    ) {
        unroll!(VECTORS, |index| steps[index] = steps[index].round_to_int());
        // SAFETY: passed on from the caller.
        unsafe {
            Vector::narrow_u8(steps, self.zero).store_within(
                row.output,
                row.columns,
                VECTORS * LANES,
            )
        }
    }
}

/// `U16` codes.
#[derive(Clone, Copy)]
pub struct Halves {
    pub zero: u16,
}

impl Finish for Halves {
    const ELEMENT: usize = 2;

    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        steps: [S::V; VECTORS],
        row: Row,
    ) {
        let format = Format::U16(self.zero);
        let [low, high] = format.range();
        unroll!(VECTORS, |index| {
            let steps = steps[index].max(simd.splat(low)).min(simd.splat(high)).round_to_int();
            let (codes, count) = (
                steps.add_int(simd.splat_int(format.zero())),
                lanes_in::<VECTORS>(index, row.columns),
            );
            // SAFETY: passed on from the caller.
            unsafe { format.store_words(codes, row.output.add(2 * index * LANES), count) };
        });
    }
}

/// An ending that stores codes.
pub trait Codes: Finish {
    /// The format of codes as wide as these.
    fn format(zero: u16) -> Format;
}

impl Codes for Bytes {
    #[inline(always)]
    fn format(zero: u16) -> Format {
        Format::U8(zero as u8)
    }
}

impl Codes for Halves {
    #[inline(always)]
    fn format(zero: u16) -> Format {
        Format::U16(zero)
    }
}

/// Codes of the sum of a residual of their width and of a result that is first rounded to a grid of
/// its own.
#[derive(Clone, Copy)]
pub struct Residual<C> {
    pub own: Rounded,
    pub zero: u16,
    pub scale: f32,
    pub to_steps: f32,
    pub output: C,
}

impl<C: Codes> Finish for Residual<C> {
    const ELEMENT: usize = C::ELEMENT;

    #[inline(always)]
    fn residual_len(self) -> usize {
        LANES * C::ELEMENT
    }

    #[inline(always)]
    unsafe fn add_residual<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        steps: &mut [S::V; VECTORS],
        row: Row,
    ) {
        unroll!(VECTORS, |index| {
            let count = lanes_in::<VECTORS>(index, row.columns);
            // SAFETY: passed on from the caller.
            let other = unsafe {
                C::format(self.zero).load_steps(
                    simd,
                    row.residual.add(index * self.residual_len()),
                    count,
                )
            };
            steps[index] = (self.own.apply(steps[index]) + other * simd.splat(self.scale))
                * simd.splat(self.to_steps);
        });
    }

    #[inline(always)]
    unsafe fn store<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        steps: [S::V; VECTORS],
        row: Row,
    ) {
        // SAFETY: passed on from the caller.
        unsafe { self.output.store(simd, steps, row) }
    }
}
