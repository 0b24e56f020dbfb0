//! Quantization, and the ops on integer codes.
//!
//! An op with scales is written as dequantize, compute, quantize, which the passes fold into one
//! fixed-point node.

use qairn_ir::{Array, DType, Reduction, TensorType};

use super::elementwise::gemm;
use super::spatial::{average_pool, conv, sliding};
use super::{Entry, Node, Slot, multi, op};
use crate::builder::{Grid, Result, Value, ensure};
use crate::onnx::tensor::{DataType, unpack};

const CODES: &str = "Integer codes, not float8 or float4";

pub const OPS: &[Entry] = &[
    op("ConvInteger", conv_integer),
    op("DequantizeLinear", dequantize_linear).limited(CODES),
    multi("DynamicQuantizeLinear", dynamic_quantize_linear),
    op("MatMulInteger", |n| {
        integer_matmul(n.inputs()?, [n.optional(2)?, n.optional(3)?], n.wants_exactly())
    }),
    op("QLinearConv", qlinear_conv),
    op("QLinearMatMul", qlinear_matmul),
    op("QuantizeLinear", quantize_linear).limited(CODES),
];

pub const MICROSOFT_OPS: &[Entry] = &[
    op("DequantizeLinear", dequantize_linear),
    op("DynamicQuantizeMatMul", dynamic_quantize_matmul),
    op("MatMulIntegerToFloat", matmul_integer_to_float),
    op("MatMulNBits", matmul_n_bits).limited("2, 4 or 8 bits, without group indices"),
    op("QGemm", qgemm),
    op("QLinearAdd", |n| requantize(n, 6, &real(n, 0)?.add(real(n, 3)?)?)),
    op("QLinearAveragePool", |n| qlinear_pool(n, |x| average_pool(n, x))),
    op("QLinearConcat", qlinear_concat),
    op("QLinearGlobalAveragePool", |n| qlinear_pool(n, |x| x.global_pool(Reduction::Mean))),
    op("QLinearLeakyRelu", |n| requantize(n, 3, &real(n, 0)?.leaky_relu(n.float("alpha", 0.01)?)?)),
    op("QLinearMul", |n| requantize(n, 6, &real(n, 0)?.mul(real(n, 3)?)?)),
    op("QLinearSigmoid", |n| requantize(n, 3, &real(n, 0)?.sigmoid()?)),
    op("QLinearSoftmax", qlinear_softmax),
    op("QuantizeLinear", quantize_linear),
];

/// The scale at input `first` and the zero point after it.
fn grid(n: &Node, first: usize, axis: i64) -> Result<Grid> {
    Ok(Grid::new(n.input(first)?, n.optional(first + 1)?, axis))
}

/// The real values of the codes at input `first`, whose scale and zero point follow them.
fn real(n: &Node, first: usize) -> Result<Value> {
    real_along(n, first, 0)
}

fn real_along(n: &Node, first: usize, axis: i64) -> Result<Value> {
    n.input(first)?.dequantize(&grid(n, first + 1, axis)?)
}

/// Codes on the grid at input `first`, in the type of its zero point or else of the first input.
fn requantize(n: &Node, first: usize, y: &Value) -> Result<Value> {
    let grid = grid(n, first, 0)?;
    y.quantize(&grid, grid.zero_point.clone().map_or_else(|| n.input(0), Ok)?.dtype())
}

/// The real value of an `I32` bias, whose scale is the product of those at inputs 1 and 4.
fn bias(n: &Node, input: usize, factor: f32) -> Result<Option<Value>> {
    let grid = Grid::new(n.input(1)?.mul(n.input(4)?)?.scale(factor)?, None, -1);
    n.optional(input)?.map(|codes| codes.dequantize(&grid)).transpose()
}

fn linear_grid(n: &Node) -> Result<Grid> {
    Ok(Grid { block: n.size("block_size", 0)?, ..grid(n, 1, n.int("axis", 1)?)? })
}

fn dequantize_linear(n: &Node) -> Result<Value> {
    n.data_type("output_dtype")?;
    n.input(0)?.dequantize(&linear_grid(n)?)
}

fn quantize_linear(n: &Node) -> Result<Value> {
    n.ignore(&["saturate", "precision"]);
    let (grid, asked) = (linear_grid(n)?, n.data_type("output_dtype")?);
    let data_type = match n.slot(2)? {
        Slot::Packed(_, data_type) => data_type,
        Slot::Tensor(zero_point) => DataType::Native(zero_point.dtype()),
        _ => asked.unwrap_or(DataType::Native(DType::U8)),
    };
    let codes = n.input(0)?.quantize(&grid, data_type.widened())?;
    let DataType::Packed { bits, signed } = data_type else { return Ok(codes) };
    let lowest: i64 = if signed { -1 << (bits - 1) } else { 0 };
    codes.max(lowest)?.min(lowest + (1 << bits) - 1)
}

fn dynamic_quantize_linear(n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let grid = x.dynamic_grid()?;
    Ok([x.quantize(&grid, DType::U8)?, grid.scale].into_iter().chain(grid.zero_point).collect())
}

fn conv_integer(n: &Node) -> Result<Value> {
    let [x, weight] = n.inputs()?;
    let sliding = sliding(n, Some(weight.spatial()?))?;
    let weight = weight.centred(n.optional(3)?, 0, true)?;
    let x = x.centred(n.optional(2)?, 1, false)?;
    x.integer_conv(&weight, &sliding, n.size("group", 1)?, n.wants_exactly())
}

pub fn integer_matmul(
    [a, b]: [Value; 2],
    [a_zero, b_zero]: [Option<Value>; 2],
    exact: bool,
) -> Result<Value> {
    a.integer_matmul(a_zero, &b.centred(b_zero, -1, true)?, exact)
}

fn matmul_integer_to_float(n: &Node) -> Result<Value> {
    let sums = integer_matmul(n.inputs()?, [n.optional(4)?, n.optional(5)?], false)?;
    sums.mul(n.input(2)?.mul(n.input(3)?)?)?.add_some(n.optional(6)?.as_ref())
}

fn dynamic_quantize_matmul(n: &Node) -> Result<Value> {
    let [a, b, b_scale] = n.inputs()?;
    let grid = a.dynamic_grid()?;
    let codes = [a.quantize(&grid, DType::U8)?, b];
    let sums = integer_matmul(codes, [grid.zero_point, n.optional(3)?], false)?;
    sums.mul(grid.scale.mul(b_scale)?)?.add_some(n.optional(4)?.as_ref())
}

fn matmul_n_bits(n: &Node) -> Result<Value> {
    // The accuracy level only allows a runtime to be less exact.
    n.ignore(&["accuracy_level"]);
    let (depth, outputs) = (n.size("K", None)?, n.size("N", None)?);
    let (bits, block) = (n.size("bits", 4)?, n.size("block_size", None)?);
    ensure!(
        [2, 4, 8].contains(&bits) && block > 0,
        "{bits} bits in blocks of {block} are not supported"
    );
    let blocks = depth.div_ceil(block);
    let unpacked = |packed: Value, len| {
        let rows = packed.view(&[outputs as i64, -1])?;
        let bytes = rows
            .known()
            .filter(|_| rows.dtype() == DType::U8)
            .ok_or("its weights must be constant bytes")?;
        let ty = TensorType::new(DType::U8, [outputs, rows.dim(1)? * 8 / bits]);
        n.builder.reserve(&ty)?;
        n.builder.constant(unpack(ty, bytes.bytes, bits, false)).narrow(1, 0, len)
    };
    let zero_point = match n.optional(3)? {
        Some(zero) if zero.ty().is_real() => zero.reshape([outputs, blocks])?,
        Some(zero) => unpacked(zero, blocks)?,
        None => n.builder.integer(DType::U8, 1 << (bits - 1)),
    };
    let grid =
        Grid { block, ..Grid::new(n.input(2)?.reshape([outputs, blocks])?, Some(zero_point), 1) };
    let codes = unpacked(n.input(1)?, depth)?;
    let (codes, grid) = with_positive_scales(&codes, &grid).unwrap_or((codes, grid));
    n.input(0)?.linear(&codes.dequantize(&grid)?, n.optional(5)?.as_ref())
}

/// The same `U8` weights, in rows of whole blocks, with the positive scales that a fixed-point type
/// needs. ONNX Runtime's symmetric quantizer makes half of them negative.
fn with_positive_scales(codes: &Value, grid: &Grid) -> Option<(Value, Grid)> {
    let zeros = grid.zero_point.as_ref().filter(|zero| zero.dtype() == DType::U8)?.known()?.bytes;
    let (scales, builder) = (grid.scale.reals().ok()?, codes.builder());
    if scales.len().checked_mul(grid.block) != Some(codes.elements()) {
        return None;
    }
    let (mut bytes, mut zero_points) = (codes.known()?.bytes.to_vec(), Vec::new());
    for ((block, &scale), &zero) in
        bytes.chunks_mut(grid.block).zip(&scales).zip(zeros.iter().cycle())
    {
        let mirror = if scale < 0.0 { u8::MAX } else { 0 };
        block.iter_mut().for_each(|code| *code = if scale == 0.0 { zero } else { *code ^ mirror });
        zero_points.push(zero ^ mirror);
    }
    let sizes = scales.iter().map(|&scale| if scale == 0.0 { 1.0 } else { scale.abs() }).collect();
    let scale = builder.constant(Array::new::<f32>(grid.scale.shape(), sizes));
    let zero_point = Some(builder.constant(Array::new(grid.scale.shape(), zero_points)));
    Some((builder.constant(Array::new(codes.shape(), bytes)), Grid { scale, zero_point, ..*grid }))
}

fn qgemm(n: &Node) -> Result<Value> {
    let b = real_along(n, 3, (!n.flag("transB", false)?).into())?;
    let y = gemm(n, [real(n, 0)?, b], bias(n, 6, n.float("alpha", 1.0)?)?)?;
    if n.optional(7)?.is_some() { requantize(n, 7, &y) } else { Ok(y) }
}

fn qlinear_concat(n: &Node) -> Result<Value> {
    let parts = (2..n.source.inputs.len()).step_by(3).map(|first| real(n, first));
    requantize(n, 0, &Value::concat(&parts.collect::<Result<Vec<_>>>()?, n.int("axis", 1)?)?)
}

fn qlinear_conv(n: &Node) -> Result<Value> {
    requantize(n, 6, &conv(n, [real(n, 0)?, real(n, 3)?], bias(n, 8, 1.0)?)?)
}

fn qlinear_matmul(n: &Node) -> Result<Value> {
    requantize(n, 6, &real_along(n, 0, -2)?.matmul(&real_along(n, 3, -1)?)?)
}

fn qlinear_pool(n: &Node, pool: impl Fn(&Value) -> Result<Value>) -> Result<Value> {
    let channels = if n.flag("channels_last", false)? { -1 } else { 1 };
    requantize(n, 3, &pool(&real(n, 0)?.move_axis(channels, 1)?)?.move_axis(1, channels)?)
}

fn qlinear_softmax(n: &Node) -> Result<Value> {
    let x = real(n, 0)?;
    let axis = x.axis(n.int("axis", -1)?)?;
    let end = if n.int("opset", 13)? < 13 { x.rank() } else { axis + 1 };
    requantize(n, 3, &x.merge(axis..end)?.softmax(axis as i64, false)?.reshape(x.shape())?)
}
