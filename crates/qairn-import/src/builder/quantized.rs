//! Integer codes with explicit scales, as ONNX has them, in terms of the IR's fixed-point types.

use qairn_ir::{Array, Blocks, DType, Encoding, Op, Quant, Reduction, TensorType};

use super::linear::MATMUL;
use super::{Result, Sliding, Value, count, ensure};

/// Float32 holds every integer up to this.
const EXACT_IN_F32: usize = 1 << f32::MANTISSA_DIGITS;
/// The furthest that an 8-bit code lies from its zero point.
const CODE_RANGE: usize = 255;
/// The grid on which each code stands for itself. Kernels take fixed-point tensors and floats, but
/// not plain integers, so codes are put on it before anything is computed from them.
const UNIT: Encoding = Encoding { scale: 1.0, zero_point: 0 };

/// `real = scale * (code - zero_point)`.
pub struct Grid {
    /// One for the tensor, one for each index along `axis`, or one for each block.
    pub scale: Value,
    /// Shaped like `scale`; 0 if absent.
    pub zero_point: Option<Value>,
    pub axis: i64,
    /// Unless 0, how many neighbours along `axis` share a scale.
    pub block: usize,
}

impl Grid {
    /// A grid without blocks.
    pub fn new(scale: Value, zero_point: Option<Value>, axis: i64) -> Self {
        Self { scale, zero_point, axis, block: 0 }
    }

    /// The fixed-point type that `x` has on this grid, if the IR can say it.
    fn fixed_point(&self, x: &Value, dtype: DType) -> Option<TensorType> {
        let scales = self.scale.reals().ok()?;
        let zeros = self.zero_point.as_ref().map_or(Some(vec![0]), |zero| zero.integers().ok())?;
        let len = scales.len().max(zeros.len());
        let usable = scales.iter().all(|scale| scale.is_normal() && *scale > 0.0);
        let paired = [scales.len(), zeros.len()].iter().all(|&own| own == 1 || own == len);
        let is_whole = self.zero_point.as_ref().is_none_or(|zero| !zero.ty().is_real());
        if !usable || !paired || !is_whole || len == 0 || dtype.size() > 4 {
            return None;
        }
        let encoding = |i| Encoding {
            scale: scales[i % scales.len()],
            zero_point: zeros[i % zeros.len()] as i32,
        };
        let quant = if len == 1 {
            Quant::PerTensor(encoding(0))
        } else if self.block > 0 {
            let blocks = Blocks { axis: 1 - self.blocked_axis(x)?, size: self.block };
            let (channels, count) = (x.shape()[blocks.axis], blocks.per_channel(x.shape()).ok()?);
            let place = |i| if blocks.axis == 0 { i } else { i % count * channels + i / count };
            let encodings = (0..len).map(place).map(encoding).collect();
            Quant::PerBlock { bits: 8 * dtype.size() as u8, blocks, encodings }
        } else {
            // Only a constant can have a grid for each index.
            x.constant()?;
            let vector = self.scale.rank() <= 1 && self.zero_point.iter().all(|z| z.rank() <= 1);
            let axis = x.axis(self.axis).ok().filter(|&axis| vector && x.shape()[axis] == len)?;
            Quant::PerAxis { axis, encodings: (0..len).map(encoding).collect() }
        };
        Some(TensorType { dtype, shape: x.shape().into(), quant: Some(quant) })
    }

    /// The axis that the blocks divide, if `x` is a constant matrix of whole blocks.
    fn blocked_axis(&self, x: &Value) -> Option<usize> {
        x.constant()?;
        let (mut shape, axis) = (x.dims::<2>().ok()?, x.axis(self.axis).ok()?);
        let is_whole = shape[axis].is_multiple_of(self.block);
        shape[axis] /= self.block;
        let zero_fits = self.zero_point.iter().all(|z| z.elements() == 1 || z.shape() == shape);
        (is_whole && self.scale.shape() == shape && zero_fits).then_some(axis)
    }

    /// The scale or zero point, as float32, shaped to broadcast against `x`.
    fn spread(&self, parameter: &Value, x: &Value) -> Result<Value> {
        let parameter = parameter.codes_as_reals()?;
        if parameter.elements() == 1 {
            return parameter.scalar();
        }
        let axis = x.axis(self.axis)?;
        if parameter.rank() == 1 { parameter.along(axis, x.rank()) } else { Ok(parameter) }
    }

    /// Applies `map` with each block on an axis of its own, along which its grid broadcasts. Scales
    /// that were repeated for each element would be too large to fold.
    fn by_block(&self, x: &Value, map: impl Fn(&Value, &Self) -> Result<Value>) -> Result<Value> {
        let (axis, len) = (x.axis(self.axis)?, x.dim(self.axis)?);
        let block = self.block.min(len).max(1);
        let padded = x.pad_axis(axis, [0, len.next_multiple_of(block) - len], 0.0)?;
        let lifted = |part: &Value| match part.elements() {
            1 => Ok(part.clone()),
            _ => part.unsqueeze(&[axis as i64 + 1]),
        };
        let zero_point = self.zero_point.as_ref().map(lifted).transpose()?;
        let grid = Self::new(lifted(&self.scale)?, zero_point, 0);
        let blocks = map(&padded.divide(axis, len.div_ceil(block))?, &grid)?;
        blocks.merge(axis..axis + 2)?.narrow(axis, 0, len)
    }

    fn spread_zero(&self, x: &Value) -> Result<Value> {
        self.spread(&self.zero_point.clone().unwrap_or_else(|| x.builder().real(0.0)), x)
    }

    /// How far each of the codes lies from its zero point, as float32.
    fn steps(&self, codes: &Value) -> Result<Value> {
        codes.codes_as_reals()?.sub(self.spread_zero(codes)?)
    }
}

impl Value {
    /// The nearest codes, as plain integers of type `dtype`.
    pub fn quantize(&self, grid: &Grid, dtype: DType) -> Result<Value> {
        ensure!(dtype.integer_range().is_some(), "codes must be integers, not {}", dtype.name());
        let x = self.cast(DType::F32)?;
        if let Some(ty) = grid.fixed_point(&x, dtype) {
            let codes = match x.constant() {
                Some(weights) => {
                    x.builder().charge(weights.bytes.len())?;
                    x.builder().constant(Array::from_reals(ty, weights.reals().into()))
                }
                None => x.builder().apply_as(Op::Convert, &[&x], &ty)?,
            };
            return codes.apply(Op::Reinterpret);
        }
        if grid.block > 0 {
            return grid.by_block(&x, |x, grid| x.quantize(grid, dtype));
        }
        let steps = x.div(grid.spread(&grid.scale, &x)?)?.round()?;
        steps.add(grid.spread_zero(&x)?)?.on_unit_grid(dtype)?.apply(Op::Reinterpret)
    }

    /// The real values of plain integer codes.
    pub fn dequantize(&self, grid: &Grid) -> Result<Value> {
        ensure!(
            self.dtype().integer_range().is_some(),
            "codes must be integers, not {}",
            self.ty()
        );
        if let Some(ty) = grid.fixed_point(self, self.dtype()) {
            return self.reinterpret(&ty)?.cast(DType::F32);
        }
        if grid.block > 0 {
            return grid.by_block(self, Value::dequantize);
        }
        grid.steps(self)?.mul(grid.spread(&grid.scale, self)?)
    }

    /// The `U8` grid that spans this value's range and zero, found when the model runs.
    pub fn dynamic_grid(&self) -> Result<Grid> {
        let axes: Vec<_> = (0..self.rank()).collect();
        let lowest = self.reduce(Reduction::Min, &axes, false)?.min(0.0)?;
        let range = self.reduce(Reduction::Max, &axes, false)?.max(0.0)?.sub(&lowest)?;
        let scale = range.div(255.0)?.replace_where(&range.equal(0.0)?, 1.0)?;
        let zero_point =
            lowest.neg()?.div(&scale)?.on_unit_grid(DType::U8)?.apply(Op::Reinterpret)?;
        Ok(Grid::new(scale, Some(zero_point), 0))
    }

    /// 8-bit codes less their zero point, as fixed-point with a scale of 1, whose sums are exact.
    /// The zero point may vary along `axis`.
    pub fn centred(&self, zero_point: Option<Value>, axis: i64, is_weight: bool) -> Result<Value> {
        ensure!(matches!(self.dtype(), DType::I8 | DType::U8), "{} is not 8-bit", self.ty());
        let grid = Grid::new(self.builder().real(1.0), zero_point, axis);
        match grid.fixed_point(self, self.dtype()) {
            Some(ty) if is_weight || ty.encoding().is_some() => self.reinterpret(&ty),
            _ => grid.steps(self)?.on_unit_grid(DType::I16),
        }
    }

    /// The matrix product of these 8-bit codes, less their zero point, and [centred](Self::centred)
    /// `weights`: `I32` if `exact`, or else float32, which takes fewer nodes.
    pub fn integer_matmul(
        &self,
        zero_point: Option<Value>,
        weights: &Value,
        exact: bool,
    ) -> Result<Value> {
        // Centred codes take 16 bits unless their type can hold the zero point. It is quicker to
        // multiply them as they are, and take away `zero_point * column sums` afterwards.
        let is_late = |zero: &Value| zero.known().is_none() && zero.elements() == 1;
        let late = zero_point.clone().filter(|zero| is_late(zero) && weights.known().is_some());
        let codes = self.centred(zero_point.filter(|_| late.is_none()), -2, false)?;
        let product = |a: &Value, b: &Value| {
            a.builder().apply_as(MATMUL, &[a, b], &TensorType::new(DType::F32, []))
        };
        codes.as_matrices(weights, |a, b| {
            let depth = a.dim(-1)?;
            ensure!(depth == b.dim(-2)?, "{} cannot multiply {}", a.ty(), b.ty());
            sum_in_pieces(depth, 1, exact, |start, len| {
                let b = b.narrow(b.rank() - 2, start, len)?;
                let sums = product(&a.narrow(a.rank() - 1, start, len)?, &b)?;
                let Some(zero) = &late else { return Ok(sums) };
                let ones = self.builder().real(1.0).expand(&[1, len])?.on_unit_grid(DType::U8)?;
                sums.sub(product(&ones, &b)?.mul(zero.codes_as_reals()?.scalar()?)?)
            })
        })
    }

    /// The convolution of two [centred](Self::centred) values, with `exact` as for a product.
    pub fn integer_conv(
        &self,
        weight: &Value,
        sliding: &Sliding,
        groups: usize,
        exact: bool,
    ) -> Result<Value> {
        let (depth, taps) = (weight.dim(1)?, count(weight.spatial()?));
        sum_in_pieces(depth, taps, exact, |start, len| {
            let x = match len == depth {
                true => self.clone(),
                false => self.divide(1, groups)?.narrow(2, start, len)?.merge(1..3)?,
            };
            x.conv(&weight.narrow(1, start, len)?, None, sliding, groups)
        })
    }

    /// Real numbers, rounded and saturated to fixed-point integers of type `dtype`.
    fn on_unit_grid(&self, dtype: DType) -> Result<Value> {
        self.builder().apply_as(Op::Convert, &[self], &TensorType::quantized(dtype, [], UNIT))
    }

    /// A cast to float32 that has a kernel.
    fn codes_as_reals(&self) -> Result<Value> {
        if self.ty().is_real() || self.known().is_some() || self.dtype().size() > 2 {
            return self.cast(DType::F32);
        }
        self.reinterpret(&TensorType::quantized(self.dtype(), [], UNIT))?.cast(DType::F32)
    }

    fn reinterpret(&self, like: &TensorType) -> Result<Value> {
        self.builder().apply_as(Op::Reinterpret, &[self], like)
    }
}

/// Adds up `part(start, len)` over `depth` channels of `taps` products each: if `exact`, in pieces
/// so short that float32 holds their sums.
fn sum_in_pieces(
    depth: usize,
    taps: usize,
    exact: bool,
    part: impl Fn(usize, usize) -> Result<Value>,
) -> Result<Value> {
    if !exact {
        return part(0, depth);
    }
    let piece = EXACT_IN_F32 / (CODE_RANGE * CODE_RANGE * taps.max(1));
    ensure!(piece > 0, "sums over a kernel of {taps} elements cannot be kept exact");
    let mut sum = None;
    for start in (0..depth).step_by(piece) {
        sum = Some(
            part(start, piece.min(depth - start))?
                .round()?
                .cast(DType::I32)?
                .add_some(sum.as_ref())?,
        );
    }
    sum.ok_or_else(|| "there are no channels to sum".into())
}
