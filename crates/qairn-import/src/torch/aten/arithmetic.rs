//! Elementwise arithmetic, comparisons and logic.

use std::f32::consts::{LN_2, LOG2_E, LOG10_E};

use qairn_ir::{Binary, DType, Unary};

use super::{Call, Entry, constant, op};
use crate::builder::{Result, Value, promote};
use crate::torch::datum::Datum;

const PAIR: &str = "self other";

pub const OPS: &[Entry] = &[
    op("add", "self other alpha", |c| pair(c, |a, b| sum(a, &scaled(c, "alpha", b)?))),
    op("sub subtract", "self other alpha", |c| pair(c, |a, b| a.sub(scaled(c, "alpha", b)?))),
    op("rsub", "self other alpha", |c| pair(c, |a, b| b.sub(scaled(c, "alpha", a)?))),
    op("mul multiply", PAIR, |c| {
        pair(c, |a, b| if a.dtype() == DType::Bool { a.min(b) } else { a.mul(b) })
    }),
    op("div divide true_divide", "self other rounding_mode", divide),
    op("floor_divide", PAIR, |c| binary(c, Binary::FloorDiv)),
    op("remainder", PAIR, |c| binary(c, Binary::Mod)),
    op("fmod", PAIR, |c| binary(c, Binary::Fmod)),
    op("pow", PAIR, |c| pair(c, power)),
    op("maximum", PAIR, |c| binary(c, Binary::Max)),
    op("minimum", PAIR, |c| binary(c, Binary::Min)),
    op("atan2", PAIR, |c| c.real()?.atan2(&c.cast("other", DType::F32)?)),
    op("eq", PAIR, |c| binary(c, Binary::Equal)),
    op("ne not_equal", PAIR, |c| binary(c, Binary::NotEqual)),
    op("lt less", PAIR, |c| binary(c, Binary::Less)),
    op("le less_equal", PAIR, |c| binary(c, Binary::LessEqual)),
    op("gt greater", PAIR, |c| binary(c, Binary::Greater)),
    op("ge greater_equal", PAIR, |c| binary(c, Binary::GreaterEqual)),
    op("bitwise_and __and__", PAIR, |c| binary(c, Binary::And)),
    op("bitwise_or __or__", PAIR, |c| binary(c, Binary::Or)),
    op("bitwise_xor __xor__", PAIR, |c| binary(c, Binary::Xor)),
    op("bitwise_not", "self", |c| c.x()?.not()),
    op("bitwise_left_shift __lshift__", PAIR, |c| pair(c, |a, b| a.shift(b, true))),
    op("bitwise_right_shift __rshift__", PAIR, |c| pair(c, |a, b| a.shift(b, false))),
    op("logical_and", PAIR, |c| logical(c, Binary::And)),
    op("logical_or", PAIR, |c| logical(c, Binary::Or)),
    op("logical_xor", PAIR, |c| logical(c, Binary::Xor)),
    op("logical_not", "self", |c| c.cast("self", DType::Bool)?.not()),
    op("where", "condition self other", |c| {
        pair(c, |a, b| a.keep_where(&c.cast("condition", DType::Bool)?, b))
    })
    .limited("Not with the condition alone"),
    op("masked_fill", "self mask value", |c| {
        c.x()?.replace_where(&c.cast("mask", DType::Bool)?, c.cast("value", c.x()?.dtype())?)
    }),
    op("clamp clip", "self min max", clamp),
    op("clamp_min", "self min", clamp),
    op("clamp_max", "self max", clamp),
    op("addcmul", "self tensor1 tensor2 value", |c| add_combined(c, Binary::Mul)),
    op("addcdiv", "self tensor1 tensor2 value", |c| add_combined(c, Binary::Div)),
    op("lerp", "self end weight", |c| {
        c.value("end")?.sub(c.x()?)?.mul(c.cast("weight", DType::F32)?)?.add(c.x()?)
    }),
    op("abs", "self", |c| c.x()?.abs()),
    op("neg", "self", |c| c.x()?.neg()),
    op("sign sgn", "self", |c| c.x()?.unary(Unary::Sign)),
    op("floor", "self", |c| c.x()?.floor()),
    op("ceil", "self", |c| c.x()?.unary(Unary::Ceil)),
    op("round", "self", |c| c.x()?.round()).limited("Not with `decimals`"),
    op("trunc", "self", |c| truncate(&c.x()?)),
    op("frac", "self", |c| c.x()?.sub(truncate(&c.x()?)?)),
    op("square", "self", |c| c.x()?.square()),
    op("sqrt", "self", |c| c.real()?.sqrt()),
    op("rsqrt", "self", |c| c.real()?.unary(Unary::Rsqrt)),
    op("reciprocal", "self", |c| c.real()?.unary(Unary::Reciprocal)),
    op("exp", "self", |c| c.real()?.exp()),
    op("exp2", "self", |c| c.real()?.mul(LN_2)?.exp()),
    op("expm1", "self", |c| c.real()?.expm1()),
    op("log", "self", |c| c.real()?.log()),
    op("log2", "self", |c| c.real()?.log()?.mul(LOG2_E)),
    op("log10", "self", |c| c.real()?.log()?.mul(LOG10_E)),
    op("log1p", "self", |c| c.real()?.log1p()),
    op("erf", "self", |c| c.real()?.unary(Unary::Erf)),
    op("sin", "self", |c| c.real()?.unary(Unary::Sin)),
    op("cos", "self", |c| c.real()?.unary(Unary::Cos)),
    op("tan", "self", |c| c.real()?.tan()),
    op("asin", "self", |c| c.real()?.unary(Unary::Asin)),
    op("acos", "self", |c| c.real()?.acos()),
    op("atan", "self", |c| c.real()?.unary(Unary::Atan)),
    op("sinh", "self", |c| c.real()?.sinh()),
    op("cosh", "self", |c| c.real()?.cosh()),
    op("asinh", "self", |c| c.real()?.asinh()),
    op("acosh", "self", |c| c.real()?.acosh()),
    op("atanh", "self", |c| c.real()?.atanh()),
    op("isnan", "self", |c| c.real()?.is_nan()),
    op("isinf", "self", |c| c.real()?.abs()?.equal(f32::INFINITY)),
    op("isfinite", "self", |c| c.real()?.abs()?.less(f32::INFINITY)),
    op("nan_to_num", "self nan posinf neginf", nan_to_num),
];

/// The type in which operands meet. Among booleans, integers and floats the later kind wins; within
/// it, tensors with axes win over scalar tensors, and those over numbers.
pub fn common_type(c: &Call, operands: &[&Datum]) -> Result<DType> {
    let mut best = ((0, 0), DType::Bool);
    for operand in operands.iter().filter(|operand| !matches!(operand, Datum::None)) {
        let value = constant(c.builder, operand)?;
        let dtype = value.dtype();
        let kind = u8::from(dtype != DType::Bool) + u8::from(dtype.is_float());
        let rank =
            (kind, u8::from(matches!(operand, Datum::Tensor(_))) + u8::from(value.rank() > 0));
        if rank >= best.0 {
            best = (rank, if rank == best.0 { promote(best.1, dtype) } else { dtype });
        }
    }
    Ok(best.1)
}

pub fn are_integers(operands: &[Datum]) -> bool {
    operands.iter().all(|operand| {
        matches!(operand, Datum::Int(_)) || operand.to().is_ok_and(|x: Value| !x.ty().is_real())
    })
}

fn pair(c: &Call, function: impl FnOnce(&Value, &Value) -> Result<Value>) -> Result<Value> {
    let dtype = common_type(c, &[c.raw("self"), c.raw("other")])?;
    function(&c.cast("self", dtype)?, &c.cast("other", dtype)?)
}

fn binary(c: &Call, function: Binary) -> Result<Value> {
    pair(c, |a, b| a.binary(function, b))
}

fn logical(c: &Call, function: Binary) -> Result<Value> {
    c.cast("self", DType::Bool)?.binary(function, c.cast("other", DType::Bool)?)
}

fn sum(a: &Value, b: &Value) -> Result<Value> {
    if a.dtype() == DType::Bool { a.or(b) } else { a.add(b) }
}

/// `x` times an argument whose default is 1.
pub fn scaled(c: &Call, factor: &str, x: &Value) -> Result<Value> {
    if c.or(factor, 1.0_f64)? == 1.0 { Ok(x.clone()) } else { x.mul(c.cast(factor, x.dtype())?) }
}

fn divide(c: &Call) -> Result<Value> {
    if !c.has("rounding_mode") {
        return c.real()?.div(c.cast("other", DType::F32)?);
    }
    match c.choice("rounding_mode", &[("floor", true), ("trunc", false)])? {
        true => binary(c, Binary::FloorDiv),
        false => truncate(&binary(c, Binary::Div)?),
    }
}

fn truncate(x: &Value) -> Result<Value> {
    if x.ty().is_real() { x.abs()?.floor()?.mul(x.unary(Unary::Sign)?) } else { Ok(x.clone()) }
}

/// With PyTorch's own shortcuts, which also spare a slow general power.
fn power(base: &Value, exponent: &Value) -> Result<Value> {
    match exponent.real().ok().filter(|_| exponent.rank() == 0 && base.ty().is_real()) {
        Some(1.0) => Ok(base.clone()),
        Some(2.0) => base.square(),
        Some(3.0) => base.square()?.mul(base),
        Some(0.5) => base.sqrt(),
        Some(-0.5) => base.unary(Unary::Rsqrt),
        _ => base.pow(exponent),
    }
}

fn clamp(c: &Call) -> Result<Value> {
    let dtype = common_type(c, &[c.raw("self"), c.raw("min"), c.raw("max")])?;
    let bound = |name| c.has(name).then(|| c.cast(name, dtype)).transpose();
    c.cast("self", dtype)?.clip(bound("min")?.as_ref(), bound("max")?.as_ref())
}

fn add_combined(c: &Call, function: Binary) -> Result<Value> {
    let dtype = common_type(c, &[c.raw("self"), c.raw("tensor1"), c.raw("tensor2")])?;
    let term = c.cast("tensor1", dtype)?.binary(function, c.cast("tensor2", dtype)?)?;
    c.cast("self", dtype)?.add(scaled(c, "value", &term)?)
}

fn nan_to_num(c: &Call) -> Result<Value> {
    c.x()?.in_reals(|x| {
        x.replace_where(&x.is_nan()?, c.or("nan", 0.0_f32)?)?
            .replace_where(&x.equal(f32::INFINITY)?, c.or("posinf", f32::MAX)?)?
            .replace_where(&x.equal(f32::NEG_INFINITY)?, c.or("neginf", f32::MIN)?)
    })
}
