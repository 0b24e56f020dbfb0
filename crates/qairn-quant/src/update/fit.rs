//! Grids of the same kind as a tensor has, for other values.

use qairn_ir::{Encoding, Quant, TensorType};

use crate::statistics::Range;
use crate::target::is_symmetric;

/// A fixed-point type like `old` whose grids span `values`. With one grid or one for each channel,
/// no scale is finer than `least`, which has one for each channel or none.
pub fn fitted(old: &TensorType, values: &[f32], least: &[f32]) -> TensorType {
    let mut new = old.clone();
    let (Some(quant), Some((lowest, highest))) = (&mut new.quant, old.code_range()) else {
        return new;
    };
    let mut grids = grids(quant);
    let mut ranges = vec![Range::default(); grids.len()];
    for (&value, index) in values.iter().zip(indices(quant, &old.shape)) {
        ranges[index] = ranges[index].union(Range { min: value, max: value });
    }
    let (is_symmetric, count) = (is_symmetric(old), grids.len());
    for (index, (grid, range)) in grids.iter_mut().zip(ranges).enumerate() {
        let least = match quant.blocks() {
            None if count == least.len() => least[index],
            None => least.iter().copied().fold(0.0, f32::max),
            Some(_) => 0.0,
        };
        let scale = match is_symmetric {
            true => range.peak() / (highest - i64::from(grid.zero_point)) as f32,
            false => (range.span() / (highest - lowest) as f64) as f32,
        };
        // Zeros lie on any grid, and the old one is sure to suit the backend.
        grid.scale = if scale > 1e-30 { scale } else { grid.scale }.max(least);
        if !is_symmetric {
            grid.zero_point =
                (lowest - (range.min / grid.scale).round() as i64).min(highest) as i32;
        }
    }
    match quant {
        Quant::PerTensor(grid) => *grid = grids[0],
        Quant::Lpbq { bits, blocks, encodings, .. } => {
            let scales: Vec<_> = grids.iter().map(|grid| grid.scale).collect();
            *quant = Quant::lpbq(*bits, *blocks, encodings.len(), &scales);
        }
        Quant::PerAxis { encodings, .. }
        | Quant::Narrow { encodings, .. }
        | Quant::PerBlock { encodings, .. } => *encodings = grids,
    }
    new
}

/// The share of the values' energy that lies beyond the ends of a fixed-point type or of float16.
pub fn clipped(ty: &TensorType, values: &[f32]) -> f64 {
    let Some((quant, codes)) = ty.quant.as_ref().zip(ty.code_range()) else {
        return f64::from(Range::of(values).peak() > 65504.0);
    };
    let ends: Vec<_> = grids(quant).into_iter().map(|grid| Range::of_codes(grid, codes)).collect();
    let (mut lost, mut all) = (0.0, f64::MIN_POSITIVE);
    for (&value, index) in values.iter().zip(indices(quant, &ty.shape)) {
        lost += f64::from(value - value.max(ends[index].min).min(ends[index].max)).powi(2);
        all += f64::from(value).powi(2);
    }
    lost / all
}

/// One grid, or one for each channel, or one for each block.
fn grids(quant: &Quant) -> Vec<Encoding> {
    let Quant::Lpbq { encodings, multipliers, .. } = quant else { return quant.encodings().into() };
    let count = multipliers.len() / encodings.len();
    let grid = |(block, &multiplier): (usize, &u8)| Encoding {
        scale: encodings[block / count].scale * f32::from(multiplier),
        zero_point: 0,
    };
    multipliers.iter().enumerate().map(grid).collect()
}

/// For each element, its place in [`grids`].
fn indices(quant: &Quant, shape: &[usize]) -> Box<dyn Iterator<Item = usize>> {
    match (quant.blocks(), quant.axis()) {
        (Some(blocks), _) => Box::new(blocks.indices(shape)),
        (None, Some(axis)) => {
            let run = shape[axis + 1..].iter().product();
            Box::new(
                (0..shape[axis]).cycle().flat_map(move |index| std::iter::repeat_n(index, run)),
            )
        }
        (None, None) => Box::new(std::iter::repeat(0)),
    }
}
