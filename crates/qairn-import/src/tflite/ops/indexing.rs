//! Operators that choose or place elements by index.

use qairn_ir::{DType, Op, Reduction};

use super::{Entry, Node, moving, op};
use crate::builder::{Result, Value, ensure};
use crate::tflite::node::length;

pub const OPS: &[Entry] = &[
    moving("GATHER", gather),
    moving("GATHER_ND", |n| n.input(0)?.apply_with(gather_nd(0), [Some(&n.input(1)?)])),
    op("EMBEDDING_LOOKUP", |n| n.input(1)?.gather(0, &n.input(0)?)),
    op("SCATTER_ND", |n| {
        let updates = n.widened(1)?;
        let zeros = n.builder.zeros(updates.dtype(), &n.sizes(2)?)?;
        scatter(&zeros, &n.input(0)?, &updates, Some(Reduction::Sum))
    }),
    op("SPARSE_TO_DENSE", sparse_to_dense),
    op("DYNAMIC_UPDATE_SLICE", update_slice),
    op("ONE_HOT", |n| {
        let is_set = n.input(0)?.one_hot(n.int(0)?, n.size(1)?)?;
        n.input(2)?.scalar()?.keep_where(&is_set, n.input(3)?.scalar()?)
    }),
    op("SEGMENT_SUM", |n| {
        let last = n.sizes(1)?.into_iter().max();
        segments(n, last.map_or(0, |last| last + 1), Reduction::Sum, 0.0)
    })
    .limited("The segments are constant"),
    op("UNSORTED_SEGMENT_SUM", |n| segments(n, n.size(2)?, Reduction::Sum, 0.0)),
    op("UNSORTED_SEGMENT_PROD", |n| segments(n, n.size(2)?, Reduction::Product, 1.0)),
    op("UNSORTED_SEGMENT_MAX", |n| segments(n, n.size(2)?, Reduction::Max, f32::MIN)),
    op("UNSORTED_SEGMENT_MIN", |n| segments(n, n.size(2)?, Reduction::Min, f32::MAX)),
    op("MATRIX_DIAG", |n| {
        let x = n.input(0)?;
        x.unsqueeze(&[-1])?.keep_where(&n.builder.diagonals(x.dim(-1)?, x.dim(-1)?)?.equal(0)?, 0)
    }),
    op("MATRIX_SET_DIAG", |n| {
        let (x, diagonal) = (n.input(0)?, n.input(1)?);
        let (rows, columns) = (x.dim(-2)?, x.dim(-1)?);
        let rest = [0, rows.saturating_sub(diagonal.dim(-1)?)];
        let by_row = diagonal.pad_axis(diagonal.rank() - 1, rest, 0.0)?.unsqueeze(&[-1])?;
        x.replace_where(&n.builder.diagonals(rows, columns)?.equal(0)?, by_row)
    }),
    moving("REVERSE_SEQUENCE", reverse_sequence),
    op("WHERE", |n| Value::stack(&n.input(0)?.nonzero()?, 1))
        .limited("The condition is constant, as it decides the result's shape"),
];

const fn gather_nd(batch_dims: usize) -> Op {
    Op::GatherNd { batch_dims }
}

fn scatter(x: &Value, at: &Value, updates: &Value, reduction: Option<Reduction>) -> Result<Value> {
    x.apply_with(Op::ScatterNd { reduction }, [Some(at), Some(updates)])
}

fn gather(n: &Node) -> Result<Value> {
    let (x, indices, batch) = (n.input(0)?, n.input(1)?, n.int(1)?);
    let axis = x.axis(n.int(0)?)?;
    let batch = length(if batch < 0 { batch + indices.rank() as i64 } else { batch })?;
    if batch == 0 {
        return x.gather(axis, &indices);
    }
    ensure!(batch <= axis.min(indices.rank()), "{batch} batch axes don't come before axis {axis}");
    let rows = indices.merge(batch..indices.rank())?.unsqueeze(&[-1])?;
    let found =
        x.move_axis(axis as i64, batch as i64)?.apply_with(gather_nd(batch), [Some(&rows)])?;
    found.move_axis(batch as i64, axis as i64)?.regroup(axis..axis + 1, &indices.shape()[batch..])
}

fn sparse_to_dense(n: &Node) -> Result<Value> {
    let (indices, shape) = (n.input(0)?, n.sizes(1)?);
    let indices = indices.view(&[-1, shape.len() as i64])?;
    let values = n.input(2)?.expand(&indices.shape()[..1])?;
    scatter(&n.input(3)?.scalar()?.expand(&shape)?, &indices, &values, None)
}

fn update_slice(n: &Node) -> Result<Value> {
    let (x, update, starts) = (n.input(0)?, n.input(1)?, n.input(2)?.cast(DType::I64)?);
    ensure!(update.rank() == x.rank(), "an update of {} doesn't fit {}", update.ty(), x.ty());
    // Trailing axes that are replaced whole need no index.
    let partial = (0..x.rank()).rfind(|&axis| update.shape()[axis] != x.shape()[axis]);
    let Some(indexed) = partial.map(|last| last + 1) else { return Ok(update) };
    let coordinate = |axis: usize| {
        let (len, whole) = (update.shape()[axis], x.shape()[axis]);
        ensure!(len <= whole, "an update of {} doesn't fit {}", update.ty(), x.ty());
        let start = starts.pick(0, axis)?.max(0)?.min((whole - len) as i64)?;
        let along = n.builder.iota(DType::I64, len)?.add(start)?.along(axis, indexed)?;
        along.expand(&update.shape()[..indexed])
    };
    let coordinates: Vec<_> = (0..indexed).map(coordinate).collect::<Result<_>>()?;
    scatter(&x, &Value::stack(&coordinates, -1)?, &update, None)
}

/// Combines the rows of each segment, starting from `empty`.
fn segments(n: &Node, segments: usize, kind: Reduction, empty: f32) -> Result<Value> {
    let (x, ids) = (n.widened(0)?, n.input(1)?);
    x.require_rank(ids.rank())?;
    let empty = match x.dtype().integer_range() {
        Some((lowest, highest)) => {
            n.builder.integer(x.dtype(), (empty as i64).clamp(lowest, highest))
        }
        None => n.builder.real(empty),
    };
    // Rows with a negative id are dropped, by way of a spare last segment.
    let start = empty.expand(&[&[segments + 1], &x.shape()[ids.rank()..]].concat())?;
    scatter(&start, &ids.max(-1)?.unsqueeze(&[-1])?, &x, Some(kind))?.narrow(0, 0, segments)
}

fn reverse_sequence(n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (time, batch) = (x.axis(n.int(0)?)?, x.axis(n.int(1)?)?);
    let others = (0..x.rank()).filter(|&axis| axis != time && axis != batch);
    let order: Vec<_> = [time, batch].into_iter().chain(others).collect();
    let mut back: Vec<_> = (0..order.len()).collect();
    back.sort_by_key(|&axis| order[axis]);
    x.transpose(order)?.reverse_sequences(&n.input(1)?)?.transpose(back)
}
