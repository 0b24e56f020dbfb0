//! Operators that rearrange elements by a fixed pattern, or make tensors from shapes.

use qairn_ir::{Array, BlockOrder, DType, Op, PadMode, TensorType, broadcast_shapes, check_shape};

use super::{Entry, Node, moving, multi, op};
use crate::builder::{Result, Value, ensure};
use crate::tflite::node::length;

pub const OPS: &[Entry] = &[
    moving("RESHAPE", reshape),
    moving("SQUEEZE", squeeze),
    moving("EXPAND_DIMS", |n| n.input(0)?.unsqueeze(&[n.input(1)?.integer()?])),
    moving("TRANSPOSE", |n| {
        let (x, perm) = (n.input(0)?, n.input(1)?.integers()?);
        x.transpose(perm.into_iter().map(|axis| x.axis(axis)).collect::<Result<Vec<_>>>()?)
    }),
    moving("TILE", |n| n.input(0)?.tile(n.sizes(1)?)),
    moving("BROADCAST_TO", |n| n.input(0)?.expand(&n.sizes(1)?)),
    moving("REVERSE_V2", |n| {
        let x = n.input(0)?;
        x.axes(&n.input(1)?.integers()?)?.into_iter().try_fold(x, |x, axis| x.flip(axis))
    }),
    moving("SLICE", slice).limited("The sizes are constant; the start need not be"),
    moving("STRIDED_SLICE", strided_slice),
    moving("PAD", pad),
    moving("PADV2", pad),
    moving("MIRROR_PAD", |n| {
        let mode = if n.flag(0)? { PadMode::Symmetric } else { PadMode::Reflect };
        n.input(0)?.pad(&n.pairs(1)?, mode)
    }),
    moving("DEPTH_TO_SPACE", |n| {
        n.input(0)?.apply(Op::DepthToSpace { block: [n.count(0)?; 2], order: ORDER })
    }),
    moving("SPACE_TO_DEPTH", |n| {
        n.input(0)?.apply(Op::SpaceToDepth { block: [n.count(0)?; 2], order: ORDER })
    }),
    moving("SPACE_TO_BATCH_ND", space_to_batch),
    moving("BATCH_TO_SPACE_ND", batch_to_space),
    op("CONCATENATION", |n| n.activate(concat(n, &n.inputs()?, n.int(0)?)?, 1)),
    op("PACK", |n| {
        let axis = n.int(1)?;
        let parts: Result<Vec<_>> = n.inputs()?.iter().map(|x| x.unsqueeze(&[axis])).collect();
        concat(n, &parts?, axis)
    }),
    multi("UNPACK", |n| {
        let (x, axis) = (n.input(0)?, n.int(1)?);
        let parts = x.split(x.axis(axis)?, vec![1; n.source.outputs.len()])?;
        parts.iter().map(|part| part.squeeze(&[axis])).collect()
    }),
    multi("SPLIT", |n| {
        let (x, axis, parts) = (n.input(1)?, n.input(0)?.integer()?, n.source.outputs.len());
        x.split(x.axis(axis)?, vec![x.dim(axis)? / parts.max(1); parts])
    }),
    multi("SPLIT_V", split_sizes),
    op("SHAPE", |n| shape_value(n, n.input(0)?.shape())),
    op("RANK", |n| Ok(n.builder.integer(DType::I32, n.input(0)?.rank() as i64))),
    op("BROADCAST_ARGS", |n| shape_value(n, &broadcast_shapes(&n.sizes(0)?, &n.sizes(1)?)?)),
    op("FILL", |n| n.input(1)?.scalar()?.expand(&n.sizes(0)?)),
    op("ZEROS_LIKE", |n| {
        let x = n.widened(0)?;
        n.builder.zeros(x.dtype(), x.shape())
    }),
    op("RANGE", |n| n.input(0)?.range(&n.input(1)?, &n.input(2)?)),
];

const ORDER: BlockOrder = BlockOrder::ChannelLast;

fn shape_value(n: &Node, shape: &[usize]) -> Result<Value> {
    let ty = TensorType::new(DType::I64, [shape.len()]);
    Ok(n.builder.constant(Array::from_integers(ty, shape.iter().map(|&dim| dim as i64))))
}

fn reshape(n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let mut dims = match n.optional(1)?.filter(|shape| shape.rank() == 1) {
        Some(shape) => shape.integers()?,
        // The oldest files write a scalar's shape as [0].
        None => Some(n.ints(0)?).filter(|dims| *dims != [0]).unwrap_or_default(),
    };
    // A model made for one batch size has it in its shapes, where it has to follow the input's.
    if let (Some(stored), Some(first), Some(&batch)) =
        (n.stored_input(0), dims.first_mut(), x.shape().first())
        && stored.open_shape.first().is_none_or(|&dim| dim >= 0)
        && stored.shape.first().is_some_and(|&dim| *first == i64::from(dim))
        && stored.shape[1..].iter().map(|&dim| dim as usize).eq(x.shape()[1..].iter().copied())
    {
        *first = batch as i64;
    }
    x.view(&dims)
}

fn squeeze(n: &Node) -> Result<Value> {
    let (x, axes) = (n.input(0)?, n.ints(0)?);
    match axes.is_empty() {
        true => x.reshape(x.shape().iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>()),
        false => x.squeeze(&axes),
    }
}

fn slice(n: &Node) -> Result<Value> {
    let (mut x, begin, sizes) = (n.input(0)?, n.input(1)?.flat()?, n.input(2)?.integers()?);
    let fits = begin.elements() == x.rank() && sizes.len() == x.rank();
    ensure!(fits, "a start of {} and sizes {sizes:?} don't fit {}", begin.ty(), x.ty());
    let mut ranges = Vec::new();
    for (axis, size) in sizes.into_iter().enumerate() {
        let (start, whole) = (begin.pick(0, axis)?, x.shape()[axis]);
        if start.known().is_some() || size == -1 {
            let start = length(start.integer()?)?;
            let len = if size == -1 { whole.saturating_sub(start) } else { length(size)? };
            ensure!(start + len <= whole, "{len} elements from {start} don't fit in {whole}");
            ranges.push(x.python_range(axis as i64, start as i64, (start + len) as i64, 1)?);
        } else if length(size)? != whole {
            x = x.gather(axis, &n.builder.iota(start.dtype(), length(size)?)?.add(start)?)?;
        }
    }
    x.slice(ranges)
}

fn strided_slice(n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let [begins, ends, steps] = [1, 2, 3].map(|index| n.input(index)?.integers());
    let (begins, ends, steps) = (begins?, ends?, steps?);
    let entries = begins.len();
    ensure!(
        entries <= 32 && ends.len() == entries && steps.len() == entries,
        "starts {begins:?}, ends {ends:?} and strides {steps:?} don't match"
    );
    let masks = [n.int(0)?, n.int(1)?, n.int(2)?, n.int(3)?, n.int(4)?];
    let flags = |entry: usize| masks.map(|mask| mask >> entry & 1 == 1);
    let (mut ranges, mut shape, mut axis) = (Vec::new(), Vec::new(), 0);
    for entry in 0..entries {
        let [from_edge, to_edge, is_ellipsis, is_new, is_index] = flags(entry);
        if is_ellipsis {
            let later = (entry + 1..entries).filter(|&later| !flags(later)[3]).count();
            let end = x.rank().saturating_sub(later).max(axis);
            shape.extend(&x.shape()[axis..end]);
            axis = end;
        } else if is_new {
            shape.push(1);
        } else {
            let (begin, step) = (begins[entry], steps[entry]);
            let end = if n.flag(5)? { begin.saturating_add(ends[entry]) } else { ends[entry] };
            let [first, past] = if step > 0 { [0, i64::MAX] } else { [-1, i64::MIN] };
            let begin = if from_edge { first } else { begin };
            let mut range = match is_index {
                true => x.python_range(axis as i64, begin, i64::MAX, 1)?,
                false => {
                    x.python_range(axis as i64, begin, if to_edge { past } else { end }, step)?
                }
            };
            match is_index {
                true => range.1.len = range.1.len.min(1),
                false => shape.push(range.1.len),
            }
            ranges.push(range);
            axis += 1;
        }
    }
    shape.extend(&x.shape()[axis..]);
    x.slice(ranges)?.reshape(shape)
}

fn pad(n: &Node) -> Result<Value> {
    match n.optional(2)? {
        Some(fill) => n.input(0)?.pad_with(&n.pairs(1)?, &fill),
        None => n.input(0)?.pad(&n.pairs(1)?, PadMode::Constant(0.0)),
    }
}

/// The sides of a block, and the padding or cropping of every axis.
fn blocks(n: &Node, x: &Value) -> Result<(Vec<usize>, Vec<[i64; 2]>)> {
    let (block, mut amounts) = (n.sizes(1)?, n.pairs(2)?);
    let fits = block.len() < x.rank() && amounts.len() == block.len() && !block.contains(&0);
    ensure!(fits, "a block of {block:?} with amounts {amounts:?} doesn't fit {}", x.ty());
    check_shape(&block)?;
    amounts.insert(0, [0; 2]);
    amounts.resize(x.rank(), [0; 2]);
    Ok((block, amounts))
}

fn space_to_batch(n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (block, amounts) = blocks(n, &x)?;
    let mut x = x.pad(&amounts, PadMode::Constant(0.0))?;
    for (axis, &side) in block.iter().enumerate().rev() {
        let parted = x.regroup(axis + 1..axis + 2, &[x.shape()[axis + 1] / side, side])?;
        x = parted.move_axis(axis as i64 + 2, 0)?.merge(0..2)?;
    }
    Ok(x)
}

fn batch_to_space(n: &Node) -> Result<Value> {
    let mut x = n.input(0)?;
    let (block, crops) = blocks(n, &x)?;
    for (axis, &side) in block.iter().enumerate() {
        x = x.divide(0, side)?.move_axis(0, axis as i64 + 2)?.merge(axis + 1..axis + 3)?;
    }
    let cuts: Vec<_> = crops.iter().map(|pair| pair.map(|amount| -amount)).collect();
    x.pad(&cuts, PadMode::Constant(0.0))
}

/// Parts with other grids go straight to the output's.
fn concat(n: &Node, parts: &[Value], axis: i64) -> Result<Value> {
    let filled: Vec<_> = parts.iter().filter(|part| part.elements() > 0).collect();
    match filled[..] {
        [first, _, ..] => n.emit(Op::Concat { axis: first.axis(axis)? }, &filled),
        _ => Value::concat(parts, axis),
    }
}

fn split_sizes(n: &Node) -> Result<Vec<Value>> {
    let (x, axis, given) = (n.input(0)?, n.input(2)?.integer()?, n.input(1)?.integers()?);
    let fixed = given.iter().filter(|&&size| size != -1).map(|&size| length(size));
    let rest = x.dim(axis)?.saturating_sub(fixed.sum::<Result<usize>>()?);
    x.split(x.axis(axis)?, given.iter().map(|&size| length(size).unwrap_or(rest)).collect())
}
