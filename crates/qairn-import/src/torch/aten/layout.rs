//! Ops that copy elements into another arrangement.

use qairn_ir::{BlockOrder, DType, Op, PadMode};

use super::arithmetic::common_type;
use super::{Call, Entry, constant, general, op};
use crate::builder::{Result, Value, ensure};
use crate::torch::datum::Datum;
use crate::torch::tensor::Tensor;

pub const OPS: &[Entry] = &[
    op("cat concat concatenate", "tensors dim", |c| Value::concat(&alike(c)?, c.or("dim", 0)?)),
    op("stack", "tensors dim", |c| Value::stack(&alike(c)?, c.or("dim", 0)?)),
    op("repeat tile", "self repeats", repeat),
    op("repeat_interleave", "self repeats dim output_size", repeat_interleave)
        .limited("Constant counts"),
    op("flip", "self dims", |c| {
        c.x()?.axes(&c.get::<Vec<_>>("dims")?)?.into_iter().try_fold(c.x()?, |x, axis| x.flip(axis))
    }),
    op("roll", "self shifts dims", roll),
    op("tril triu", "self diagonal", |c| {
        c.x()?.triangle(c.name == "triu", &c.builder.integer(DType::I64, c.or("diagonal", 0)?))
    }),
    op("pad", "self pad mode value", |c| pad(c, c.choice("mode", MODES)?)),
    op("constant_pad_nd", "self pad value", |c| pad(c, Border::Constant)),
    op("reflection_pad1d reflection_pad2d reflection_pad3d", "self pad", |c| {
        pad(c, Border::Copied(PadMode::Reflect))
    }),
    op("replication_pad1d replication_pad2d replication_pad3d", "self pad", |c| {
        pad(c, Border::Copied(PadMode::Edge))
    }),
    op("pixel_shuffle", "self factor", |c| {
        blocks(c, |block, order| Op::DepthToSpace { block, order })
    }),
    op("pixel_unshuffle", "self factor", |c| {
        blocks(c, |block, order| Op::SpaceToDepth { block, order })
    }),
    op("channel_shuffle", "self groups", |c| {
        c.x()?.divide(1, c.get("groups")?)?.move_axis(1, 2)?.merge(1..3)
    }),
    general("meshgrid", "tensors indexing", meshgrid),
    general("broadcast_tensors", "tensors", |c| broadcast(c, c.get("tensors")?)),
];

#[derive(Clone, Copy)]
pub enum Border {
    Constant,
    Copied(PadMode),
    Circular,
}

const MODES: &[(&str, Border)] = &[
    ("constant", Border::Constant),
    ("reflect", Border::Copied(PadMode::Reflect)),
    ("replicate", Border::Copied(PadMode::Edge)),
    ("circular", Border::Circular),
];

/// The listed tensors, in one type.
fn alike(c: &Call) -> Result<Vec<Value>> {
    let tensors: Vec<Datum> = c.get("tensors")?;
    let dtype = common_type(c, &tensors.iter().collect::<Vec<_>>())?;
    tensors.iter().map(|tensor| tensor.to::<Value>()?.cast(dtype)).collect()
}

fn repeat(c: &Call) -> Result<Value> {
    let (x, repeats) = (c.x()?, c.get::<Vec<usize>>("repeats")?);
    let ones = |has: usize| vec![1; x.rank().max(repeats.len()) - has];
    x.regroup(0..0, &ones(x.rank()))?.tile([ones(repeats.len()), repeats.clone()].concat())
}

fn repeat_interleave(c: &Call) -> Result<Value> {
    let (x, axis) = if c.has("dim") { (c.x()?, c.axis(0)?) } else { (c.x()?.flat()?, 0) };
    let counts = constant(c.builder, c.raw("repeats"))?.integers()?;
    let counts =
        counts.into_iter().map(|count| Datum::Int(count).to()).collect::<Result<Vec<usize>>>()?;
    if let [times] = counts[..] {
        return x.repeat_each(axis, times);
    }
    let mut sources =
        (0..).zip(&counts).flat_map(|(index, &times)| std::iter::repeat_n(index, times));
    x.gather(
        axis,
        &c.builder.table(DType::I32, &[counts.iter().sum()], |_| sources.next().unwrap_or(0))?,
    )
}

fn roll(c: &Call) -> Result<Value> {
    let (x, dims) = (c.x()?, c.or("dims", Vec::<i64>::new())?);
    let (start, dims) = if dims.is_empty() { (x.flat()?, vec![0]) } else { (x.clone(), dims) };
    let turn = |x: Value, (shift, dim): (i64, i64)| {
        let (axis, len) = (x.axis(dim)?, x.dim(dim)?);
        let shift = shift.checked_rem_euclid(len as i64).unwrap_or(0) as usize;
        Value::concat(&[x.narrow(axis, len - shift, shift)?, x.narrow(axis, 0, len - shift)?], dim)
    };
    c.get::<Vec<i64>>("shifts")?.into_iter().zip(dims).try_fold(start, turn)?.reshape(x.shape())
}

fn pad(c: &Call, border: Border) -> Result<Value> {
    let (x, pads) = (c.x()?, c.get::<Vec<i64>>("pad")?);
    ensure!(
        pads.len() % 2 == 0 && pads.len() / 2 <= x.rank(),
        "pads {pads:?} don't fit {}",
        x.ty()
    );
    let mut amounts = vec![[0; 2]; x.rank() - pads.len() / 2];
    amounts.extend(pads.as_chunks().0.iter().rev());
    match border {
        Border::Constant if c.has("value") => x.pad_with(&amounts, &c.cast("value", x.dtype())?),
        Border::Constant => x.pad(&amounts, PadMode::Constant(0.0)),
        Border::Copied(mode) => x.pad(&amounts, mode),
        Border::Circular => x.pad_circular(&amounts),
    }
}

fn blocks(c: &Call, op: fn([usize; 2], BlockOrder) -> Op) -> Result<Value> {
    let (x, op) = (c.x()?, op([c.get("factor")?; 2], BlockOrder::ChannelFirst));
    x.require_rank(3)?;
    let batch = &x.shape()[..x.rank() - 3];
    x.merge(0..batch.len())?.channels_last(|x| x.apply(op))?.regroup(0..1, batch)
}

fn meshgrid(c: &Call) -> Result<Datum> {
    let vectors: Vec<Value> = c.get("tensors")?;
    qairn_ir::check_shape(&vec![1; vectors.len()])?;
    let swaps = c.choice("indexing", &[("ij", false), ("xy", true)])? && vectors.len() > 1;
    let place = |(index, vector): (usize, &Value)| {
        vector.along(if swaps && index < 2 { 1 - index } else { index }, vectors.len())
    };
    broadcast(c, vectors.iter().enumerate().map(place).collect::<Result<_>>()?)
}

/// The shape to which all of `values` broadcast.
pub fn common_shape(values: &[Value]) -> Result<Vec<usize>> {
    values
        .iter()
        .try_fold(Vec::new(), |shape, value| qairn_ir::broadcast_shapes(&shape, value.shape()))
}

/// Stretches `values`, which were made from the listed tensors, to one shape.
fn broadcast(c: &Call, values: Vec<Value>) -> Result<Datum> {
    let shape = common_shape(&values)?;
    let stretch = |(source, value): (Tensor, Value)| Ok(source.relative(value.expand(&shape)?));
    c.get::<Vec<Tensor>>("tensors")?
        .into_iter()
        .zip(values)
        .map(stretch)
        .collect::<Result<Vec<_>>>()
        .map(Datum::list)
}
