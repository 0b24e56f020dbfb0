//! Functions of one or two elements, and changes of type.

use qairn_ir::{Binary, DType, Op, Unary};

use super::{Entry, Node, Slot, op};
use crate::builder::{Result, Value, ensure};

pub const OPS: &[Entry] = &[
    op("ABS", |n| unary(n, Unary::Abs)),
    op("CEIL", |n| unary(n, Unary::Ceil)),
    op("COS", |n| unary(n, Unary::Cos)),
    op("ELU", |n| unary(n, Unary::Elu { alpha: 1.0 })),
    op("EXP", |n| unary(n, Unary::Exp)),
    op("FLOOR", |n| unary(n, Unary::Floor)),
    op("FlexErf", |n| unary(n, Unary::Erf)),
    op("HARD_SWISH", |n| unary(n, Unary::HardSwish)),
    op("LOG", |n| unary(n, Unary::Log)),
    op("LOGICAL_NOT", |n| unary(n, Unary::Not)),
    op("LOGISTIC", |n| unary(n, Unary::Sigmoid)),
    op("NEG", |n| unary(n, Unary::Neg)),
    op("RELU", |n| unary(n, Unary::RELU)),
    op("RELU6", |n| unary(n, Unary::Clamp { min: 0.0, max: 6.0 })),
    op("RELU_0_TO_1", |n| unary(n, Unary::Clamp { min: 0.0, max: 1.0 })),
    op("RELU_N1_TO_1", |n| unary(n, Unary::Clamp { min: -1.0, max: 1.0 })),
    op("ROUND", |n| unary(n, Unary::Round)),
    op("RSQRT", |n| unary(n, Unary::Rsqrt)),
    op("SIGN", |n| unary(n, Unary::Sign)),
    op("SIN", |n| unary(n, Unary::Sin)),
    op("SQRT", |n| unary(n, Unary::Sqrt)),
    op("TANH", |n| unary(n, Unary::Tanh)),
    op("GELU", |n| if n.flag(0)? { n.widened(0)?.gelu_tanh() } else { unary(n, Unary::Gelu) }),
    op("LEAKY_RELU", |n| {
        n.emit(Op::Binary(Binary::Prelu), &[&n.input(0)?, &n.builder.real(n.option(0)?)])
    }),
    op("SQUARE", |n| n.emit(Op::Binary(Binary::Mul), &[&n.input(0)?, &n.input(0)?])),
    op("ADD", |n| n.activate(binary(n, Binary::Add)?, 0)),
    op("DIV", |n| n.activate(binary(n, Binary::Div)?, 0)),
    op("MUL", |n| n.activate(binary(n, Binary::Mul)?, 0)),
    op("SUB", |n| n.activate(binary(n, Binary::Sub)?, 0)),
    op("BITWISE_XOR", |n| binary(n, Binary::Xor)),
    op("EQUAL", |n| binary(n, Binary::Equal)),
    op("FLOOR_DIV", |n| binary(n, Binary::FloorDiv)),
    op("FLOOR_MOD", |n| binary(n, Binary::Mod)),
    op("GREATER", |n| binary(n, Binary::Greater)),
    op("GREATER_EQUAL", |n| binary(n, Binary::GreaterEqual)),
    op("LESS", |n| binary(n, Binary::Less)),
    op("LESS_EQUAL", |n| binary(n, Binary::LessEqual)),
    op("LOGICAL_AND", |n| binary(n, Binary::And)),
    op("LOGICAL_OR", |n| binary(n, Binary::Or)),
    op("MAXIMUM", |n| binary(n, Binary::Max)),
    op("MINIMUM", |n| binary(n, Binary::Min)),
    op("NOT_EQUAL", |n| binary(n, Binary::NotEqual)),
    op("POW", |n| binary(n, Binary::Pow)),
    op("PRELU", |n| binary(n, Binary::Prelu)),
    op("SQUARED_DIFFERENCE", |n| binary(n, Binary::SquaredDifference)),
    op("ADD_N", |n| (1..n.slots.len()).try_fold(n.widened(0)?, |sum, i| sum.add(n.widened(i)?))),
    op("ATAN2", |n| n.widened(0)?.atan2(&n.widened(1)?)),
    op("RIGHT_SHIFT", |n| n.input(0)?.shift(&n.input(1)?, false)),
    op("SELECT", select),
    op("SELECT_V2", |n| n.emit(Op::Select, &[&n.input(0)?, &n.input(1)?, &n.input(2)?])),
    op("BUCKETIZE", bucketize),
    op("FAKE_QUANT", fake_quant),
    op("CAST", cast),
    // Every result is brought to the type that the file declares, and sparse weights are read as dense.
    op("DENSIFY", |n| n.input(0)),
    op("DEQUANTIZE", real_input),
    op("QUANTIZE", real_input),
];

fn unary(n: &Node, function: Unary) -> Result<Value> {
    n.emit(Op::Unary(function), &[&n.input(0)?])
}

fn binary(n: &Node, function: Binary) -> Result<Value> {
    n.emit(Op::Binary(function), &[&n.input(0)?, &n.input(1)?])
}

fn real_input(n: &Node) -> Result<Value> {
    let (x, y) = (n.input(0)?, n.stored_output()?.ty()?);
    ensure!(x.ty().is_real() && y.is_real(), "{} or {y} lacks a scale", x.ty());
    Ok(x)
}

/// A cast reads codes, not the real values that they stand for, and drops an imaginary part.
fn cast(n: &Node) -> Result<Value> {
    let x = match n.slot(0)? {
        Slot::Complex([real, _]) => real.clone(),
        other => other.tensor()?,
    };
    let codes = if x.ty().quant.is_some() { x.apply(Op::Reinterpret)? } else { x };
    codes.cast(n.stored_output()?.ty()?.dtype)
}

/// A vector of conditions chooses whole rows.
fn select(n: &Node) -> Result<Value> {
    let (condition, a) = (n.input(0)?, n.input(1)?);
    let by_rows = condition.rank() == 1 && a.rank() > 1;
    let condition = if by_rows { condition.along(0, a.rank())? } else { condition };
    n.emit(Op::Select, &[&condition, &a, &n.input(2)?])
}

fn bucketize(n: &Node) -> Result<Value> {
    let (x, bounds) = (n.input(0)?.cast(DType::F32)?, n.list::<f32>(0)?);
    let bounds = n.builder.real_table(&[bounds.len()], |index| bounds[index])?;
    x.unsqueeze(&[-1])?.at_least(bounds)?.cast(DType::I32)?.sum(&[x.rank()])?.squeeze(&[-1])
}

fn fake_quant(n: &Node) -> Result<Value> {
    let (min, max, bits) = (n.option::<f32>(0)?, n.option::<f32>(1)?, n.count(2)?);
    ensure!(min < max && (2..=16).contains(&bits), "{bits} bits cannot span {min} to {max}");
    let steps = ((1 << bits) - 1 - u32::from(n.flag(3)?)) as f32;
    let scale = (max - min) / steps;
    // The range is nudged so that zero is exact.
    let lowest = -(-min / scale).round().clamp(0.0, steps) * scale;
    let codes = n.widened(0)?.sub(lowest)?.div(scale)?.clamp(0.0, steps)?.add(0.5)?.floor()?;
    codes.mul(scale)?.add(lowest)
}
