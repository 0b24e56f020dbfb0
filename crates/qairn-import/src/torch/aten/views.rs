//! Ops whose results share memory with their argument, or may, and questions about a tensor's type.

use qairn_ir::{DType, SliceRange, check_shape};

use super::{Call, Entry, general, op, relative, view};
use crate::builder::{Result, Value, count, ensure};
use crate::torch::datum::Datum;
use crate::torch::tensor::{Step, Tensor};
use crate::torch::weights::ScalarType;

pub const OPS: &[Entry] = &[
    view("alias detach lift_fresh data resolve_conj resolve_neg", "self", |c| reshaped(c, &c.x()?)),
    view("view _unsafe_view", "self size", |c| {
        ensure!(
            matches!(c.raw("size"), Datum::Items(_)),
            "viewing as another type is not supported"
        );
        reshaped(c, &c.x()?.view(&c.get::<Vec<_>>("size")?)?)
    })
    .limited("Not as another element type"),
    view("view_as", "self other", |c| {
        c.tensor()?.view(Step::Reshape(c.value("other")?.shape().into()))
    }),
    view("unsqueeze", "self dim", |c| reshaped(c, &c.x()?.unsqueeze(&[c.get("dim")?])?)),
    view("squeeze", "self dim", squeeze),
    view("unflatten", "self dim sizes", unflatten),
    view("permute", "self dims", |c| {
        let (x, dims) = (c.x()?, c.get::<Vec<i64>>("dims")?);
        c.tensor()?
            .view(Step::Transpose(dims.iter().map(|&dim| x.axis(dim)).collect::<Result<_>>()?))
    }),
    view("transpose swapaxes swapdims", "self dim0 dim1", |c| {
        swap(c, c.get("dim0")?, c.get("dim1")?)
    }),
    view("t", "self", |c| swap(c, 0, -1)),
    view("mT", "self", |c| swap(c, -2, -1)),
    view("numpy_T", "self", |c| {
        c.tensor()?.view(Step::Transpose((0..c.x()?.rank()).rev().collect()))
    }),
    view("movedim moveaxis", "self source destination", move_axes),
    view("slice", "self dim start end step", |c| c.tensor()?.view(slice_step(c)?)),
    view("narrow", "self dim start length", |c| {
        let (axis, start) = (c.axis(0)?, c.get::<i64>("start")?);
        let start = if start < 0 { start + c.x()?.shape()[axis] as i64 } else { start };
        narrow(&c.tensor()?, axis, Datum::Int(start).to()?, c.get("length")?)
    }),
    view("select", "self dim index", |c| select(&c.tensor()?, c.axis(0)?, c.get("index")?)),
    general("split split_with_sizes unsafe_split", "self split_size dim", split),
    general("chunk unsafe_chunk", "self chunks dim", |c| {
        let len = c.x()?.shape()[c.axis(0)?];
        parts(c, even_sizes(c, len, len.div_ceil(c.get::<usize>("chunks")?.max(1)))?)
    }),
    general("tensor_split", "self sections dim", tensor_split),
    general("unbind", "self dim", |c| {
        let (tensor, axis) = (c.tensor()?, c.axis(0)?);
        let indices = 0..c.x()?.shape()[axis] as i64;
        indices
            .map(|index| select(&tensor, axis, index))
            .collect::<Result<Vec<_>>>()
            .map(Datum::list)
    }),
    relative("reshape", "self shape", |c| c.x()?.view(&c.get::<Vec<_>>("shape")?)),
    relative("reshape_as", "self other", |c| c.x()?.reshape(c.value("other")?.shape())),
    relative("flatten ravel", "self start_dim end_dim", |c| {
        let x = if c.x()?.rank() == 0 { c.x()?.flat()? } else { c.x()? };
        x.merge(x.axis(c.or("start_dim", 0)?)?..x.axis(c.or("end_dim", -1)?)? + 1)
    }),
    relative("contiguous cpu cuda", "self", |c| c.x()),
    relative("expand broadcast_to", "self size implicit", expand),
    relative("expand_as", "self other", |c| c.x()?.expand(c.value("other")?.shape())),
    relative("type_as", "self other", |c| c.x()?.cast(c.value("other")?.dtype())),
    relative("unfold", "self dim size step", unfold),
    relative("diagonal", "self offset dim1 dim2", diagonal),
    relative("as_strided", "self size stride storage_offset own_stride", as_strided)
        .limited("In exported programs, of a tensor that fills its memory"),
    general("to", "self target dtype non_blocking copy memory_format", to),
    op("_to_copy", "self dtype", |c| c.x()?.cast(c.dtype(c.x()?.dtype())?)),
    op("clone lift_fresh_copy alias_copy detach_copy", "self", |c| c.x()),
    op("copy", "self src non_blocking", |c| c.cast("src", c.x()?.dtype())?.expand(c.x()?.shape())),
    general("size sym_size", "self dim", |c| match c.optional("dim")? {
        Some(dim) => c.x()?.dim(dim).map(Datum::from),
        None => Ok(Datum::list(c.x()?.shape().to_vec())),
    }),
    general("len", "self", |c| c.x()?.dim(0).map(Datum::from)),
    general("dim", "self", |c| Ok(c.x()?.rank().into())),
    general("numel sym_numel", "self", |c| Ok(c.x()?.elements().into())),
    general("dtype", "self", |c| Ok(ScalarType::of(c.x()?.dtype()).0.into())),
    general("is_floating_point", "self", |c| Ok(c.x()?.ty().is_real().into())),
    general("is_nested is_cuda is_quantized requires_grad", "self", |_| Ok(false.into())),
    general("item _local_scalar_dense ScalarImplicit IntImplicit FloatImplicit", "self", item)
        .limited("Unless it is constant, the number can be used in tensor arithmetic only"),
];

fn reshaped(c: &Call, like: &Value) -> Result<Tensor> {
    c.tensor()?.view(Step::Reshape(like.shape().into()))
}

fn squeeze(c: &Call) -> Result<Tensor> {
    let x = c.x()?;
    let named = c
        .optional::<Vec<i64>>("dim")?
        .filter(|_| x.rank() > 0)
        .map(|dims| x.axes(&dims))
        .transpose()?;
    let is_kept = |axis: &usize| {
        x.shape()[*axis] != 1 || named.as_ref().is_some_and(|named| !named.contains(axis))
    };
    c.tensor()?
        .view(Step::Reshape((0..x.rank()).filter(is_kept).map(|axis| x.shape()[axis]).collect()))
}

fn unflatten(c: &Call) -> Result<Tensor> {
    let (x, axis) = (c.x()?, c.axis(0)?);
    let mut dims: Vec<_> = x.shape().iter().map(|&len| len as i64).collect();
    dims.splice(axis..=axis, c.get::<Vec<_>>("sizes")?);
    reshaped(c, &x.view(&dims)?)
}

fn swap(c: &Call, a: i64, b: i64) -> Result<Tensor> {
    let x = c.x()?;
    let mut perm: Vec<_> = (0..x.rank()).collect();
    if x.rank() > 0 {
        perm.swap(x.axis(a)?, x.axis(b)?);
    }
    c.tensor()?.view(Step::Transpose(perm))
}

fn move_axes(c: &Call) -> Result<Tensor> {
    let (x, from, to) = (c.x()?, c.get::<Vec<i64>>("source")?, c.get::<Vec<i64>>("destination")?);
    let (moved, places) = (x.axes(&from)?, x.axes(&to)?);
    ensure!(moved.len() == places.len(), "axes {from:?} cannot move to {to:?}");
    let mut perm: Vec<_> = (0..x.rank()).filter(|axis| !moved.contains(axis)).collect();
    for place in places {
        let index = to.iter().position(|&dim| x.axis(dim) == Ok(place)).unwrap_or(0);
        perm.insert(place, x.axis(from[index])?);
    }
    c.tensor()?.view(Step::Transpose(perm))
}

pub fn slice_step(c: &Call) -> Result<Step> {
    let (start, end) = (c.or("start", 0)?, c.or("end", i64::MAX)?);
    let (axis, range) = c.x()?.python_range(c.or("dim", 0)?, start, end, c.or("step", 1)?)?;
    Ok(Step::Slice(axis, range))
}

fn narrow(tensor: &Tensor, axis: usize, start: usize, len: usize) -> Result<Tensor> {
    tensor.view(Step::Slice(
        axis,
        SliceRange { start: if len == 0 { 0 } else { start }, len, step: 1 },
    ))
}

pub fn select(tensor: &Tensor, axis: usize, index: i64) -> Result<Tensor> {
    let mut shape = tensor.read()?.shape().to_vec();
    let len = shape.remove(axis) as i64;
    ensure!((-len..len).contains(&index), "index {index} is outside an axis of length {len}");
    narrow(tensor, axis, index.rem_euclid(len) as usize, 1)?.view(Step::Reshape(shape))
}

fn split(c: &Call) -> Result<Datum> {
    match c.raw("split_size") {
        Datum::Items(_) => parts(c, c.get("split_size")?),
        _ => parts(c, even_sizes(c, c.x()?.shape()[c.axis(0)?], c.get("split_size")?)?),
    }
}

/// Parts of `size`, and then what is left.
fn even_sizes(c: &Call, len: usize, size: usize) -> Result<Vec<usize>> {
    ensure!(size > 0, "a length of {len} cannot be split into parts of 0");
    c.builder.spend(len / size)?;
    Ok((0..len.max(1)).step_by(size).map(|start| size.min(len - start)).collect())
}

fn tensor_split(c: &Call) -> Result<Datum> {
    let (x, axis) = (c.x()?, c.axis(0)?);
    if let Datum::Int(_) = c.raw("sections") {
        let (len, sections) = (x.shape()[axis], c.get::<usize>("sections")?);
        c.builder.spend(sections)?;
        return parts(
            c,
            (0..sections).map(|part| len / sections + usize::from(part < len % sections)).collect(),
        );
    }
    let bounds = [&[0], &c.get::<Vec<i64>>("sections")?[..], &[i64::MAX]].concat();
    ensure!(matches!(c.raw("sections"), Datum::Items(_)), "sections in a tensor are not supported");
    let part = |bounds: &[i64]| {
        c.tensor()?.view(Step::Slice(axis, x.python_range(axis as i64, bounds[0], bounds[1], 1)?.1))
    };
    bounds.windows(2).map(part).collect::<Result<Vec<_>>>().map(Datum::list)
}

fn parts(c: &Call, sizes: Vec<usize>) -> Result<Datum> {
    let (tensor, axis, mut end) = (c.tensor()?, c.axis(0)?, 0);
    let len = c.x()?.shape()[axis];
    ensure!(sizes.iter().sum::<usize>() == len, "parts of {sizes:?} don't add up to {len}");
    let part = |size| {
        end += size;
        narrow(&tensor, axis, end - size, size)
    };
    sizes.into_iter().map(part).collect::<Result<Vec<_>>>().map(Datum::list)
}

fn expand(c: &Call) -> Result<Value> {
    // -1 keeps a length, as broadcasting against 1 does.
    let size = |&len: &i64| Datum::Int(if len == -1 { 1 } else { len }).to();
    c.x()?.expand(&c.get::<Vec<i64>>("size")?.iter().map(size).collect::<Result<Vec<_>>>()?)
}

fn unfold(c: &Call) -> Result<Value> {
    let (x, axis, size, step) =
        (c.x()?, c.axis(0)?, c.get::<usize>("size")?, c.get::<usize>("step")?);
    let len = x.shape()[axis];
    ensure!(
        (1..=len).contains(&size) && step > 0,
        "windows of {size} by {step} don't fit a length of {len}"
    );
    let shape = [(len - size) / step + 1, size];
    let windows = match step == size {
        true => x.narrow(axis, 0, count(&shape))?.regroup(axis..axis + 1, &shape)?,
        false => x.gather(
            axis,
            &c.builder.table(DType::I32, &shape, |i| (i / size * step + i % size) as i64)?,
        )?,
    };
    windows.move_axis(axis as i64 + 1, -1)
}

fn diagonal(c: &Call) -> Result<Value> {
    let (x, offset) = (c.x()?, c.or("offset", 0_i64)?);
    let axes = [x.axis(c.or("dim1", 0)?)?, x.axis(c.or("dim2", 1)?)?];
    let [rows, columns] = axes.map(|axis| x.shape()[axis]);
    let [row, column] = [offset.min(0), offset.max(0)].map(|skip| skip.unsigned_abs() as usize);
    let len = rows.saturating_sub(row).min(columns.saturating_sub(column));
    let places =
        c.builder.table(DType::I32, &[len], |i| ((row + i) * columns + column + i) as i64)?;
    let x = x.transpose(
        (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes).collect::<Vec<_>>(),
    )?;
    x.merge(x.rank() - 2..x.rank())?.gather(x.rank() - 2, &places)
}

/// Strides address memory, so this needs those of the argument, which an exported program records.
fn as_strided(c: &Call) -> Result<Value> {
    ensure!(c.has("own_stride"), "how its argument lies in memory is not known");
    let (x, own) = (c.x()?, c.get::<Vec<usize>>("own_stride")?);
    let (shape, strides) = (c.get::<Vec<usize>>("size")?, c.get::<Vec<usize>>("stride")?);
    check_shape(&shape)?;
    ensure!(
        own.len() == x.rank() && strides.len() == shape.len(),
        "its strides don't fit its shapes"
    );
    let mut order: Vec<_> = (0..x.rank()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(own[axis]));
    let memory = x.transpose(&*order)?;
    let is_dense = |(at, &axis): (usize, &usize)| {
        x.shape()[axis] == 1 || own[axis] == count(&memory.shape()[at + 1..])
    };
    ensure!(order.iter().enumerate().all(is_dense), "its argument has gaps or overlaps in memory");
    let offset = c.or("storage_offset", 0_usize)?;
    if shape == x.shape()
        && offset == 0
        && (0..x.rank()).all(|axis| shape[axis] == 1 || strides[axis] == own[axis])
    {
        return Ok(x);
    }
    let place = |index: usize| {
        let step = |axis: usize| index / count(&shape[axis + 1..]) % shape[axis] * strides[axis];
        (0..shape.len()).map(step).fold(offset, usize::saturating_add).min(x.elements()) as i64
    };
    memory.flat()?.gather(0, &c.builder.table(DType::I64, &shape, place)?)
}

/// The overloads begin with a type, another tensor, or a device that a type may follow.
fn to(c: &Call) -> Result<Datum> {
    let (x, rest) = (c.x()?, c.positional.get(1..).unwrap_or_default());
    let dtype = match rest {
        [Datum::Tensor(other), ..] => other.read()?.dtype(),
        &[Datum::Int(code), ..] | &[_, Datum::Int(code), ..] => {
            ScalarType(code).computed(c.builder)?
        }
        [] | [_] => c.dtype(x.dtype())?,
        _ => x.dtype(),
    };
    let flags: Vec<_> = rest.iter().filter(|flag| matches!(flag, Datum::Bool(_))).collect();
    let copies = flags
        .get(1)
        .map_or(rest.is_empty() && c.or("copy", false)?, |copy| matches!(copy, Datum::Bool(true)));
    Ok(if copies || dtype != x.dtype() {
        x.cast(dtype)?.into()
    } else {
        c.tensor()?.relative(x).into()
    })
}

fn item(c: &Call) -> Result<Datum> {
    let x = c.x()?.scalar()?;
    Ok(match x.dtype() {
        _ if x.known().is_none() => x.into(),
        DType::F32 => f64::from(x.real()?).into(),
        DType::Bool => (x.integer()? != 0).into(),
        _ => x.integer()?.into(),
    })
}
