//! The register tile: a few rows of sums, a few vectors wide.

use std::ops::Range;

use super::sink::{Ending, Finish, Raw, Sink};
use crate::simd::{Bytes, LANES, Lanes, Simd, VECTOR};

/// One kind of multiply-add on words.
pub trait Dot: Copy {
    const INTEGER: bool;
    /// Whether its weights are bytes, which a dense tile takes as [`Simd::BYTES`] says.
    const BYTES: bool;

    fn dot<S: Simd>(simd: S, sums: S::V, inputs: S::V, weights: S::V) -> S::V;
}

/// A word is a float.
#[derive(Clone, Copy)]
pub struct Floats;
/// A word is two bfloat16s.
#[derive(Clone, Copy)]
pub struct Bf16s;
/// A word is four bytes.
#[derive(Clone, Copy)]
pub struct Quads;
/// A word is two signed half-words.
#[derive(Clone, Copy)]
pub struct Pairs;

macro_rules! dots {
    ($($kind:ty: $method:ident, $integer:literal, $bytes:literal;)*) => {
        $(impl Dot for $kind {
            const INTEGER: bool = $integer;
            const BYTES: bool = $bytes;

            #[inline(always)]
            fn dot<S: Simd>(simd: S, sums: S::V, inputs: S::V, weights: S::V) -> S::V {
                simd.$method(sums, inputs, weights)
            }
        })*
    };
}
dots! {
    Floats: dot_floats, false, false;
    Bf16s: dot_bf16s, false, false;
    Quads: dot_quads, true, true;
    Pairs: dot_pairs, true, false;
}

/// The endings that integer sums are built with. Each costs compile time.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Endings {
    /// Floats, bytes and half-words.
    Plain,
    /// Also half-words with a residual.
    OfHalves,
    Every,
}

/// Something that computes the sums of any few consecutive rows.
pub trait Sums: Copy {
    type Dot: Dot;

    /// The most rows that are worth computing at once.
    const TALLEST: usize;
    const ENDINGS: Endings;
    /// Whether it is also built with the ending `Raw`.
    const RAW: bool = false;
    /// Whether it takes the panels of [`Panels::for_one_row`](super::Panels::for_one_row).
    const WIDE: bool = false;
    /// Whether it goes on to the next panel by itself, as its rows are too few to pay for a call.
    const SPANS_PANELS: bool = false;

    /// The vectors of each of its panels, which together have `columns`.
    #[inline(always)]
    fn vectors(&self, columns: usize) -> usize {
        columns.div_ceil(LANES)
    }

    /// Moves on to the next panel, and gives the bytes between the two.
    #[inline(always)]
    fn next_panel(&mut self) -> usize {
        0
    }

    /// # Safety
    /// Rows `row..row + ROWS` exist, and the panel is `VECTORS` wide.
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
    ) -> Tile<S, ROWS, VECTORS>;
}

pub type Tile<S, const ROWS: usize, const VECTORS: usize> = [[<S as Simd>::V; VECTORS]; ROWS];

/// Loads `VECTORS` whole vectors.
///
/// # Safety
/// They are readable at `from`.
#[inline(always)]
pub unsafe fn load_row<S: Simd, const VECTORS: usize>(simd: S, from: *const u8) -> [S::V; VECTORS] {
    let mut row = [simd.splat_int(0); VECTORS];
    for (index, vector) in row.iter_mut().enumerate() {
        // SAFETY: passed on from the caller.
        *vector = unsafe { simd.load(from.add(index * VECTOR), VECTOR) };
    }
    row
}

/// How many of `columns` fall in vector `index` of a row that needs `VECTORS`.
#[inline(always)]
pub fn lanes_in<const VECTORS: usize>(index: usize, columns: usize) -> usize {
    if index + 1 < VECTORS { LANES } else { columns - index * LANES }
}

/// Computes `rows` rows of `sums` in the tallest tiles that fit, and stores them. Integer sums are
/// first rescaled by the row of multipliers at `rescale` and the row of addends after it.
///
/// # Safety
/// The rows exist in both. The sink's columns need as many vectors as the panels of `sums` have,
/// which suit `S` and `T`, and its ending is one that `T` is built with.
#[inline(always)]
pub unsafe fn sweep<S: Simd, T: Sums>(
    simd: S,
    sums: &T,
    rows: usize,
    rescale: *const u8,
    sink: &Sink,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match &sink.ending {
            Ending::Floats(finish) => sweep_into(simd, sums, rows, rescale, sink, finish),
            Ending::Raw if const { T::RAW } => sweep_raw(simd, sums, rows, sink),
            Ending::Bytes(finish) if const { T::Dot::INTEGER } => {
                sweep_into(simd, sums, rows, rescale, sink, finish)
            }
            Ending::Halves(finish) if const { T::Dot::INTEGER } => {
                sweep_into(simd, sums, rows, rescale, sink, finish)
            }
            Ending::ResidualHalves(finish) if const { is_built::<T>(Endings::OfHalves) } => {
                sweep_into(simd, sums, rows, rescale, sink, finish)
            }
            Ending::ResidualBytes(finish) if const { is_built::<T>(Endings::Every) } => {
                sweep_into(simd, sums, rows, rescale, sink, finish)
            }
            Ending::Rounded(finish) if const { is_built::<T>(Endings::Every) } => {
                sweep_into(simd, sums, rows, rescale, sink, finish)
            }
            _ => unreachable!("these sums are not built with that ending"),
        }
    }
}

/// As [`sweep`], for sums of bytes that are not built where bytes are widened.
///
/// # Safety
/// As for [`sweep`].
pub unsafe fn sweep_unwidened<S: Simd, T: Sums>(
    simd: S,
    sums: &T,
    rows: usize,
    rescale: *const u8,
    sink: &Sink,
) {
    if const { !matches!(S::BYTES, Bytes::Widened) } {
        // SAFETY: passed on from the caller.
        unsafe { sweep(simd, sums, rows, rescale, sink) }
    }
}

const fn is_built<T: Sums>(endings: Endings) -> bool {
    T::Dot::INTEGER && T::ENDINGS as u8 >= endings as u8
}

/// As [`sweep`], for sums that end `Raw`.
///
/// # Safety
/// As for [`sweep`].
#[inline(always)]
unsafe fn sweep_raw<S: Simd, T: Sums>(simd: S, sums: &T, rows: usize, sink: &Sink) {
    // SAFETY: passed on from the caller; nothing is rescaled.
    unsafe { sweep_into(simd, sums, rows, std::ptr::null(), sink, &Raw) }
}

/// # Safety
/// As for [`sweep`].
#[inline(always)]
unsafe fn sweep_into<S: Simd, T: Sums, F: Finish>(
    simd: S,
    sums: &T,
    rows: usize,
    rescale: *const u8,
    sink: &Sink,
    finish: &F,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match sums.vectors(sink.columns) {
            4 if const { S::WIDEST_TILE >= 4 || T::WIDE } => {
                sweep_panel::<S, T, F, 4>(simd, sums, rows, rescale, sink, finish)
            }
            3 if const { S::WIDEST_TILE >= 3 } => {
                sweep_panel::<S, T, F, 3>(simd, sums, rows, rescale, sink, finish)
            }
            2 if const { S::WIDEST_TILE >= 2 } => {
                sweep_panel::<S, T, F, 2>(simd, sums, rows, rescale, sink, finish)
            }
            _ => sweep_panel::<S, T, F, 1>(simd, sums, rows, rescale, sink, finish),
        }
    }
}

/// The rows of the tallest tile.
const fn tile_rows<S: Simd, T: Sums>(vectors: usize) -> usize {
    let rows = if T::Dot::INTEGER { S::INTEGER_SUMS } else { S::FLOAT_SUMS } / vectors;
    if vectors > S::WIDEST_TILE {
        1
    } else if rows > T::TALLEST {
        T::TALLEST
    } else {
        rows
    }
}

/// Whether tiles of this height are built. Each costs compile time.
const fn is_used<S: Simd, T: Sums>(rows: usize, vectors: usize) -> bool {
    let tallest = tile_rows::<S, T>(vectors);
    match rows {
        6 => tallest == 6,
        3 => tallest == 6 && vectors == 1,
        _ => rows <= tallest,
    }
}

/// Each width and ending is a function of its own, whose few constants stay in registers.
///
/// # Safety
/// As for [`sweep`], with a panel of `VECTORS`.
#[inline(always)]
unsafe fn sweep_panel<S: Simd, T: Sums, F: Finish, const VECTORS: usize>(
    simd: S,
    sums: &T,
    rows: usize,
    rescale: *const u8,
    sink: &Sink,
    finish: &F,
) {
    simd.enter(inline!(move || {
        // Copies cannot change behind a store, so they need not be loaded again after each.
        let mut sweep =
            Sweep { simd, sums: *sums, rescale, sink: *sink, finish: *finish, rows: 0..rows };
        let (width, mut columns) = (VECTORS * LANES, sink.columns);
        loop {
            sweep.sink.columns = columns.min(width);
            // SAFETY: passed on from the caller.
            unsafe {
                sweep.tiles::<8, VECTORS>();
                sweep.tiles::<6, VECTORS>();
                sweep.tiles::<4, VECTORS>();
                sweep.tiles::<3, VECTORS>();
                sweep.tiles::<2, VECTORS>();
                sweep.tiles::<1, VECTORS>();
            }
            if !T::SPANS_PANELS || columns <= width {
                break;
            }
            (columns, sweep.rows) = (columns - width, 0..rows);
            sweep.rescale = sweep.rescale.wrapping_add(sweep.sums.next_panel());
            sweep.sink = sweep.sink.further_right(width * F::ELEMENT);
        }
    }))
}

struct Sweep<S, T, F> {
    simd: S,
    sums: T,
    rescale: *const u8,
    sink: Sink,
    finish: F,
    /// Those that are left.
    rows: Range<usize>,
}

impl<S: Simd, T: Sums, F: Finish> Sweep<S, T, F> {
    /// Takes as many tiles of this height as the rows hold, if it is one that the registers suit.
    ///
    /// # Safety
    /// As for [`sweep_panel`].
    #[inline(always)]
    unsafe fn tiles<const ROWS: usize, const VECTORS: usize>(&mut self) {
        if const { is_used::<S, T>(ROWS, VECTORS) } {
            // One or two rows of one vector wait on their own sums, so seven and eight are halved.
            let halves = const { ROWS == 6 && is_used::<S, T>(3, VECTORS) };
            while self.rows.len() >= ROWS && !(halves && matches!(self.rows.len(), 7 | 8)) {
                // SAFETY: these rows are among the caller's.
                unsafe { self.tile::<ROWS, VECTORS>(self.rows.start) };
                self.rows.start += ROWS;
            }
        }
    }

    /// # Safety
    /// As for [`sweep_panel`], for the rows from `first` on.
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(&self, first: usize) {
        let Self { simd, ref sums, rescale, ref sink, finish, .. } = *self;
        // A residual is seldom still in cache, and the sums take long enough to fetch it.
        unroll!(ROWS, |row| for offset in (0..VECTORS * finish.residual_len()).step_by(VECTOR) {
            simd.prefetch(sink.row(first + row).residual.wrapping_add(offset));
        });
        // SAFETY: passed on from the caller.
        unsafe {
            let mut tile = sums.tile::<S, ROWS, VECTORS>(simd, first);
            if T::Dot::INTEGER && F::RESCALES {
                rescale_tile(simd, &mut tile, rescale);
            }
            unroll!(ROWS, |row| finish.add_residual(simd, &mut tile[row], sink.row(first + row)));
            unroll!(ROWS, |row| finish.store(simd, tile[row], sink.row(first + row)));
        }
    }
}

/// Goes a column at a time, which needs just two registers beside the tile.
///
/// # Safety
/// A row of multipliers and a row of addends are readable at `rescale`.
#[inline(always)]
unsafe fn rescale_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    tile: &mut Tile<S, ROWS, VECTORS>,
    rescale: *const u8,
) {
    unroll!(VECTORS, |index| {
        // SAFETY: passed on from the caller.
        let (multiplier, addend) = unsafe {
            (
                simd.load(rescale.add(index * VECTOR), VECTOR),
                simd.load(rescale.add((VECTORS + index) * VECTOR), VECTOR),
            )
        };
        unroll!(ROWS, |row| tile[row][index] =
            tile[row][index].int_to_float().mul_add(multiplier, addend));
    });
}
