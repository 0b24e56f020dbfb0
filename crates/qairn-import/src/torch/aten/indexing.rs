//! Ops that read or write elements by index.

use qairn_ir::{DType, Op, Reduction};

use super::arithmetic::scaled;
use super::layout::common_shape;
use super::views::{select, slice_step};
use super::{Call, Entry, op};
use crate::builder::{Result, Value, ensure};
use crate::torch::tensor::{Tensor, inverse};

const MASKS: &str = "Boolean masks must be constant";

pub const OPS: &[Entry] = &[
    op("embedding", "weight indices padding_idx scale_grad_by_freq sparse", embedding),
    op("index_select", "self dim index", |c| c.x()?.gather(c.axis(0)?, &c.value("index")?.flat()?)),
    op("gather", "self dim index sparse_grad", |c| {
        c.x()?.gather_elements(c.axis(0)?, &c.value("index")?)
    }),
    op("take_along_dim", "self indices dim", take_along),
    op("index _unsafe_index", "self indices", index).limited(MASKS),
    op("index_put _unsafe_index_put", "self indices values accumulate", index_put)
        .limited("Boolean masks must be constant, unless one mask selects where to put one value"),
    op("masked_select", "self mask", |c| {
        let shape = common_shape(&[c.x()?, c.value("mask")?])?;
        c.x()?
            .expand(&shape)?
            .flat()?
            .gather(0, &c.value("mask")?.expand(&shape)?.flat()?.nonzero()?[0])
    })
    .limited(MASKS),
    op("nonzero", "self", |c| Value::stack(&c.x()?.nonzero()?, 1)).limited("Of a constant"),
    op("scatter", "self dim index src", |c| scatter(c, None)),
    op("scatter_add", "self dim index src", |c| scatter(c, Some(Reduction::Sum))),
    op("scatter_reduce", "self dim index src reduce include_self", scatter_reduce)
        .limited("With `include_self`, and not `mean`"),
    op("index_add", "self dim index source alpha", |c| {
        put_slices(c, &scaled(c, "alpha", &c.value("source")?)?, Some(Reduction::Sum))
    }),
    op("index_copy", "self dim index source", |c| put_slices(c, &c.value("source")?, None)),
    op("index_fill", "self dim index value", |c| {
        put_slices(c, &c.cast("value", c.x()?.dtype())?, None)
    }),
    op("slice_scatter", "self src dim start end step", |c| {
        overwritten(c, |x| x.view(slice_step(c)?))
    }),
    op("select_scatter", "self src dim index", |c| {
        overwritten(c, |x| select(x, c.axis(0)?, c.get("index")?))
    }),
    op("one_hot", "self num_classes", |c| {
        c.x()?.one_hot(-1, c.get("num_classes")?)?.cast(DType::I64)
    })
    .limited("With `num_classes`"),
];

fn embedding(c: &Call) -> Result<Value> {
    let indices = c.value("indices")?;
    ensure!(
        !indices.ty().is_real(),
        "the indices are {}; give the input the datatype int64",
        indices.ty()
    );
    c.value("weight")?.gather(0, &indices)
}

fn take_along(c: &Call) -> Result<Value> {
    let (x, indices) = (c.x()?, c.value("indices")?);
    if !c.has("dim") {
        return x.flat()?.gather(0, &indices.flat()?);
    }
    let axis = c.axis(0)?;
    let across = |value: &Value| {
        (0..value.rank())
            .map(|own| if own == axis { 1 } else { value.shape()[own] })
            .collect::<Vec<_>>()
    };
    x.expand(&across(&indices))?.gather_elements(axis, &indices.expand(&across(&x))?)
}

/// What `x[a, :, b]` addresses.
struct Selection {
    /// Puts the indexed axes first.
    perm: Vec<usize>,
    /// One for each indexed axis, all of one shape.
    indices: Vec<Value>,
    /// How many of the other axes come before those of the indices in the result.
    leading: usize,
}

impl Selection {
    fn new(c: &Call) -> Result<Self> {
        let (x, mut axes, mut indices, mut axis) = (c.x()?, Vec::new(), Vec::new(), 0);
        for index in c.get::<Vec<Option<Value>>>("indices")? {
            let own = match index {
                Some(mask) if matches!(mask.dtype(), DType::Bool | DType::U8) => mask.nonzero()?,
                Some(index) => vec![index],
                None => {
                    axis += 1;
                    continue;
                }
            };
            axes.extend(axis..axis + own.len());
            axis += own.len();
            indices.extend(own);
        }
        ensure!(!axes.is_empty() && axis <= x.rank(), "{axis} indices don't fit {}", x.ty());
        let shape = common_shape(&indices)?;
        let indices = indices.iter().map(|index| index.expand(&shape)).collect::<Result<_>>()?;
        let leading = if axes.windows(2).all(|pair| pair[0] + 1 == pair[1]) { axes[0] } else { 0 };
        let perm =
            axes.iter().copied().chain((0..x.rank()).filter(|axis| !axes.contains(axis))).collect();
        Ok(Self { perm, indices, leading })
    }

    fn tuples(&self) -> Result<Value> {
        Value::stack(
            &self.indices.iter().map(|index| index.cast(DType::I64)).collect::<Result<Vec<_>>>()?,
            -1,
        )
    }

    /// Takes the axes of what is gathered, which begin with those of the indices, to the result's.
    fn result_perm(&self) -> Vec<usize> {
        let (own, others) = (self.indices[0].rank(), self.perm.len() - self.indices.len());
        (own..own + self.leading).chain(0..own).chain(own + self.leading..own + others).collect()
    }
}

fn index(c: &Call) -> Result<Value> {
    let (x, selection) = (c.x()?, Selection::new(c)?);
    if let [only] = &selection.indices[..] {
        return x.gather(selection.perm[0], only);
    }
    let gathered = x
        .transpose(&*selection.perm)?
        .apply_with(Op::GatherNd { batch_dims: 0 }, [Some(&selection.tuples()?)])?;
    gathered.transpose(selection.result_perm())
}

fn index_put(c: &Call) -> Result<Value> {
    let (x, reduction) = (c.x()?, c.or("accumulate", false)?.then_some(Reduction::Sum));
    let values = c.cast("values", x.dtype())?;
    let given: Vec<Option<Value>> = c.get("indices")?;
    if let ([Some(mask)], Ok(value)) =
        (&given[given.iter().take_while(|index| index.is_none()).count()..], values.scalar())
        && mask.dtype() == DType::Bool
    {
        let after = x
            .rank()
            .checked_sub(given.len() - 1 + mask.rank())
            .ok_or("the mask has too many axes")?;
        let mask = mask.regroup(mask.rank()..mask.rank(), &vec![1; after])?;
        return x.replace_where(&mask, if reduction.is_some() { x.add(value)? } else { value });
    }
    let selection = Selection::new(c)?;
    let (x, perm) = (x.transpose(&*selection.perm)?, selection.result_perm());
    let gathered = [selection.indices[0].shape(), &x.shape()[selection.indices.len()..]].concat();
    let shape: Vec<_> = perm.iter().map(|&axis| gathered[axis]).collect();
    let values =
        values.regroup(0..values.rank().saturating_sub(shape.len()), &[])?.expand(&shape)?;
    let updates = [Some(&selection.tuples()?), Some(&values.transpose(inverse(&perm))?)];
    x.apply_with(Op::ScatterNd { reduction }, updates)?.transpose(inverse(&selection.perm))
}

fn scatter(c: &Call, reduction: Option<Reduction>) -> Result<Value> {
    let (x, index) = (c.x()?, c.value("index")?);
    // The source may be larger than the indices, or one number.
    let source = c.cast("src", x.dtype())?;
    let source = (0..source.rank())
        .try_fold(source, |source, axis| source.narrow(axis, 0, index.dim(axis as i64)?))?;
    x.apply_with(
        Op::ScatterElements { axis: c.axis(0)?, reduction },
        [Some(&index), Some(&source.expand(index.shape())?)],
    )
}

fn scatter_reduce(c: &Call) -> Result<Value> {
    use Reduction::*;
    ensure!(c.or("include_self", true)?, "include_self=False is not supported");
    scatter(
        c,
        Some(c.choice("reduce", &[("sum", Sum), ("prod", Product), ("amax", Max), ("amin", Min)])?),
    )
}

fn put_slices(c: &Call, source: &Value, reduction: Option<Reduction>) -> Result<Value> {
    let (x, axis, index) = (c.x()?, c.axis(0)?, c.value("index")?);
    let mut shape = x.shape().to_vec();
    shape[axis] = index.elements();
    let operands = [index.along(axis, x.rank())?.expand(&shape)?, source.expand(&shape)?];
    x.apply_with(Op::ScatterElements { axis, reduction }, operands.each_ref().map(Some))
}

/// A copy of the first argument in which `src` is written to a view.
fn overwritten(c: &Call, view: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Value> {
    let copy = Tensor::new(c.x()?);
    view(&copy)?.write(&c.value("src")?)?;
    copy.read()
}
