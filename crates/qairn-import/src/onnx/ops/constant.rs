//! Ops whose results are known while converting.

use qairn_ir::{Array, DType};

use super::{Entry, Node, Slot, general, op};
use crate::builder::{Result, Value};
use crate::onnx::tensor::{self, DataType};

pub const OPS: &[Entry] = &[
    general("Constant", constant).limited("Not strings or sparse values"),
    op("ConstantOfShape", constant_of_shape).limited("Constant shape"),
    op("EyeLike", eye_like),
    op("NonZero", |n| Value::stack(&n.input(0)?.nonzero()?, 0)).limited("Constant input"),
    op("Range", range).limited("Constant inputs"),
    op("Shape", shape),
    op("Size", |n| Ok(n.builder.integer(DType::I64, n.input(0)?.elements() as i64))),
];

fn constant(n: &Node) -> Result<Vec<Slot>> {
    let listed = (n.optional_float("value_float")?.map(|real| Array::new([], vec![real])))
        .or(n.optional_int("value_int")?.map(|integer| Array::new([], vec![integer])))
        .or(n.floats("value_floats")?.map(|reals| Array::new([reals.len()], reals)))
        .or(n.ints("value_ints")?.map(|integers| Array::new([integers.len()], integers)));
    let slot = n.tensor("value")?.or(listed.map(|array| Slot::Tensor(n.builder.constant(array))));
    Ok(slot.into_iter().collect())
}

fn constant_of_shape(n: &Node) -> Result<Value> {
    let fill =
        n.tensor("value")?.map_or(Ok(n.builder.real(0.0)), |slot| slot.tensor()?.scalar())?;
    fill.expand(&tensor::shape(&n.input(0)?.integers()?)?)
}

fn eye_like(n: &Node) -> Result<Value> {
    let like = n.input(0)?;
    let ([rows, columns], dtype) = (like.dims()?, n.data_type("dtype")?.map(DataType::widened));
    n.builder.diagonals(rows, columns)?.equal(n.int("k", 0)?)?.cast(dtype.unwrap_or(like.dtype()))
}

fn range(n: &Node) -> Result<Value> {
    n.ignore(&["stash_type"]);
    let [start, limit, delta] = n.inputs()?;
    start.range(&limit, &delta)
}

fn shape(n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let dims = n.builder.table(DType::I64, &[x.rank()], |axis| x.shape()[axis] as i64)?;
    dims.slice([dims.python_range(0, n.int("start", 0)?, n.int("end", i64::MAX)?, 1)?])
}
