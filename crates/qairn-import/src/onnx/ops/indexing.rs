//! Gathers, scatters and masks.

use qairn_ir::{Binary, DType, Op, Reduction};

use super::{Entry, Node, op};
use crate::builder::{Result, Value};
use crate::onnx::node::size;

pub const OPS: &[Entry] = &[
    op("Compress", compress).limited("Constant condition"),
    op("Gather", |n| along_axis(n, Value::gather)),
    op("GatherElements", |n| along_axis(n, Value::gather_elements)),
    op("GatherND", gather_nd),
    op("OneHot", one_hot).limited("Constant depth"),
    op("ReverseSequence", reverse_sequence),
    op("Scatter", scatter_elements),
    op("ScatterElements", scatter_elements),
    op("ScatterND", |n| scatter(n, |reduction| Op::ScatterNd { reduction })),
    op("TensorScatter", tensor_scatter),
    op("Trilu", trilu),
];

fn along_axis(n: &Node, gather: fn(&Value, usize, &Value) -> Result<Value>) -> Result<Value> {
    let [x, indices] = n.inputs()?;
    gather(&x, x.axis(n.int("axis", 0)?)?, &indices)
}

fn compress(n: &Node) -> Result<Value> {
    let (x, axis) = (n.input(0)?, n.optional_int("axis")?);
    let x = if axis.is_some() { x } else { x.flat()? };
    let indices = n.input(1)?.flat()?.nonzero()?.remove(0);
    x.gather(x.axis(axis.unwrap_or(0))?, &indices)
}

fn gather_nd(n: &Node) -> Result<Value> {
    let [x, indices] = n.inputs()?;
    x.apply_with(Op::GatherNd { batch_dims: n.size("batch_dims", 0)? }, [Some(&indices)])
}

fn one_hot(n: &Node) -> Result<Value> {
    let [indices, depth, values] = n.inputs()?;
    let (indices, depth) = (indices.cast(DType::I64)?, size("depth", depth.integer()?)?);
    let indices = indices.replace_where(&indices.less(0)?, indices.add(depth as i64)?)?;
    let is_hot = indices.one_hot(n.int("axis", -1)?, depth)?;
    values.pick(0, 1)?.keep_where(&is_hot, values.pick(0, 0)?)
}

fn reverse_sequence(n: &Node) -> Result<Value> {
    n.ignore(&["batch_axis"]);
    let time = n.int("time_axis", 0)?;
    n.input(0)?.move_axis(time, 0)?.reverse_sequences(&n.input(1)?)?.move_axis(0, time)
}

fn scatter_elements(n: &Node) -> Result<Value> {
    let axis = n.input(0)?.axis(n.int("axis", 0)?)?;
    scatter(n, |reduction| Op::ScatterElements { axis, reduction })
}

fn scatter(n: &Node, op: impl Fn(Option<Reduction>) -> Op) -> Result<Value> {
    use Reduction::*;
    let [x, indices, updates] = n.inputs()?;
    let reductions = [
        ("none", None),
        ("add", Some(Sum)),
        ("mul", Some(Product)),
        ("max", Some(Max)),
        ("min", Some(Min)),
        ("mean", Some(Mean)),
    ];
    let scatter = |x: &Value, updates, how| x.apply_with(op(how), [Some(&indices), Some(updates)]);
    match n.choice("reduction", &reductions)? {
        Some(Mean) => {
            let one = n.builder.integer(x.dtype(), 1);
            let ones = one.expand(updates.shape())?;
            let counts = scatter(&one.expand(x.shape())?, &ones, Some(Sum))?;
            let divide = if x.ty().is_real() { Binary::Div } else { Binary::FloorDiv };
            scatter(&x, &updates, Some(Sum))?.binary(divide, counts)
        }
        reduction => scatter(&x, &updates, reduction),
    }
}

fn tensor_scatter(n: &Node) -> Result<Value> {
    let [cache, update] = n.inputs()?;
    let axis = cache.axis(n.int("axis", -2)?)?;
    let steps = n.builder.iota(DType::I64, update.dim(axis as i64)?)?.along(axis, cache.rank())?;
    let starts = n.optional(2)?.map(|starts| starts.along(0, cache.rank())).transpose()?;
    let mut indices = steps.add_some(starts.as_ref())?;
    if n.choice("mode", &[("linear", false), ("circular", true)])? {
        indices = indices.binary(Binary::Mod, cache.shape()[axis] as i64)?;
    }
    cache.overwrite(axis, &indices, &update)
}

fn trilu(n: &Node) -> Result<Value> {
    let diagonal = n.optional(1)?.unwrap_or_else(|| n.builder.integer(DType::I64, 0));
    n.input(0)?.triangle(n.flag("upper", true)?, &diagonal)
}
