//! Fixed-point arithmetic, defined once for the interpreter and every kernel.
//!
//! An op on fixed-point tensors [`dequantize`]s its inputs, computes in `f32`, and [`quantize`]s the
//! result. The exceptions are sums, which are exact:
//!
//! - A convolution, fully connected layer or matrix product whose first input has one grid, and whose
//!   second has one grid or one per output channel, sums `(x - zero) * (w - zero)` as integers.
//! - An average pool, `ReduceMean` or `ReduceSum` whose input has one grid sums `x - zero` likewise.
//!
//! [`Rescale`] then takes the sum to the output. Every step is one IEEE operation, so the result has
//! the same bits on any machine.

use crate::{DType, Encoding, TensorType};

/// The real value of a code.
pub fn dequantize(code: i64, encoding: Encoding) -> f32 {
    code.saturating_sub(encoding.zero_point.into()) as f32 * encoding.scale
}

/// The code of type `dtype` that is nearest to `real`.
pub fn quantize(real: f32, encoding: Encoding, dtype: DType) -> i64 {
    round_steps(real * encoding.scale.recip(), encoding, dtype)
}

/// The code that lies `steps` above the zero point: ties go to even, NaN to the lowest code.
pub fn round_steps(steps: f32, encoding: Encoding, dtype: DType) -> i64 {
    let (lowest, highest) = dtype.integer_range().unwrap_or((0, 1));
    if steps.is_nan() {
        return lowest;
    }
    let rounded = steps.round_ties_even() as i64;
    rounded.saturating_add(encoding.zero_point.into()).clamp(lowest, highest)
}

/// [`quantize`] and [`dequantize`] for one grid of up to 16 bits, in a form that vectorizes.
#[derive(Clone, Copy)]
pub(crate) struct NarrowGrid {
    encoding: Encoding,
    /// The lowest and the highest step.
    range: [f32; 2],
}

impl NarrowGrid {
    /// Adding this to a float of a size below `2^22` leaves the nearest integer in its low bits.
    const ROUNDER: f32 = 12_582_912.0;

    pub fn of(ty: &TensorType) -> Option<Self> {
        let (encoding, (lowest, highest)) = ty.encoding().zip(ty.code_range())?;
        let is_narrow = matches!(ty.dtype, DType::I8 | DType::U8 | DType::I16 | DType::U16);
        (is_narrow && encoding.zero_point.unsigned_abs() < 1 << 20).then(|| {
            let range = [lowest, highest].map(|code| (code as i32 - encoding.zero_point) as f32);
            Self { encoding, range }
        })
    }

    pub fn quantize(self, real: f32) -> i32 {
        let (steps, [low, high]) = (real * self.encoding.scale.recip(), self.range);
        let steps = if steps > low { steps } else { low };
        let rounded = if steps < high { steps } else { high } + Self::ROUNDER;
        rounded.to_bits() as i32 - Self::ROUNDER.to_bits() as i32 + self.encoding.zero_point
    }

    pub fn dequantize(self, code: i32) -> f32 {
        (code - self.encoding.zero_point) as f32 * self.encoding.scale
    }
}

/// The map from an exact integer sum to the output: steps of its grid, or reals if it is float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rescale {
    /// What one unit of the sum adds.
    pub multiplier: f32,
    /// The bias. It stays out of the integer sum, which it could overflow.
    pub addend: f32,
}

impl Rescale {
    /// For a sum of products of codes with the given scales, and a bias given as a real value.
    pub fn product(
        input_scale: f32,
        weight_scale: f32,
        bias: f32,
        output: Option<Encoding>,
    ) -> Self {
        Self::new(f64::from(input_scale) * f64::from(weight_scale), bias, output)
    }

    /// For a sum of codes that is divided by `count`.
    pub fn mean(input_scale: f32, count: usize, output: Option<Encoding>) -> Self {
        Self::new(f64::from(input_scale) / count as f64, 0.0, output)
    }

    fn new(unit: f64, bias: f32, output: Option<Encoding>) -> Self {
        let step = output.map_or(1.0, |encoding| f64::from(encoding.scale));
        Self { multiplier: (unit / step) as f32, addend: (f64::from(bias) / step) as f32 }
    }

    /// The value to hand to [`round_steps`], or to store if the output is float.
    pub fn apply(self, sum: i64) -> f32 {
        (sum as f32).mul_add(self.multiplier, self.addend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_grid_follows_the_definitions() {
        let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, -0.0, 1e-40];
        for dtype in [DType::I8, DType::U8, DType::I16, DType::U16] {
            for (scale, zero_point) in [(0.5, 0), (0.013, 77), (1.0, 127), (3e-5, 1)] {
                let encoding = Encoding { scale, zero_point };
                let grid = NarrowGrid::of(&TensorType::quantized(dtype, [1], encoding)).unwrap();
                let halves = (-140_000..140_000).step_by(7).map(|half| half as f32 / 2.0 * scale);
                for real in halves.chain(odd) {
                    let code = grid.quantize(real);
                    assert_eq!(i64::from(code), quantize(real, encoding, dtype), "{real}");
                    assert_eq!(grid.dequantize(code), dequantize(code.into(), encoding));
                }
            }
        }
    }
}
