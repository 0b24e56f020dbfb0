//! Gathers whose constant indices follow a pattern, and tiles that broadcasting makes needless.

use super::editor::{Editor, Rewrite, Rule};
use crate::{Node, Op, SliceRange, TensorId, broadcast_shapes};

pub const RULES: &[Rule] = &[gather_of_run, gather_of_all, tiled_operand];

/// Gathering evenly spaced constant indices is slicing.
fn gather_of_run(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let Op::Gather { axis } = node.op else { return None };
    let (x, y) = (node.inputs[0], editor[node.outputs[0]].ty.clone());
    let mut shape = editor.shape(x).to_vec();
    let dim = shape[axis] as i64;
    let indices = editor.scan(node.inputs[1]).filter(|_| !y.is_per_axis())?.integers();
    let place = |index: &i64| (-dim..dim).contains(index).then(|| index.rem_euclid(dim));
    let indices: Vec<_> = indices.iter().map(place).collect::<Option<_>>()?;
    let start = *indices.first()?;
    let step = indices.get(1).map_or(1, |second| second - start);
    if step == 0 || indices.windows(2).any(|pair| pair[1] - pair[0] != step) {
        return None;
    }
    let mut ranges: Vec<_> =
        shape.iter().map(|&len| SliceRange { start: 0, len, step: 1 }).collect();
    ranges[axis] = SliceRange { start: start as usize, len: indices.len(), step: step as isize };
    shape[axis] = indices.len();
    let slice = Node { op: Op::Slice { ranges }, ..node.clone() };
    let sliced = editor.repeat(&slice, vec![x], y.with_shape(shape));
    Rewrite::same(editor.reshape(sliced, &y.shape))
}

/// Gathering every element, in order, is reshaping.
fn gather_of_all(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let Op::GatherNd { batch_dims: 0 } = node.op else { return None };
    let (x, y) = (&editor[node.inputs[0]].ty, &editor[node.outputs[0]].ty);
    let indices = (x.elements() == y.elements()).then(|| editor.scan(node.inputs[1]))??;
    let dims = &x.shape[..*indices.ty.shape.last().filter(|&&depth| depth > 0)?];
    let place = |tuple: &[i64]| {
        tuple.iter().zip(dims).try_fold(0, |place, (&index, &dim)| {
            Some(place * dim + usize::try_from(index).ok().filter(|&index| index < dim)?)
        })
    };
    let tuples = indices.integers();
    let is_in_order =
        tuples.chunks(dims.len()).enumerate().all(|(nth, tuple)| place(tuple) == Some(nth));
    is_in_order
        .then(|| Rewrite::op(node, Op::Reshape { shape: y.shape.clone() }, [node.inputs[0]]))?
}

/// An elementwise op comes before the tile that broadcasts its operand, if one is still needed.
fn tiled_operand(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Cast { .. }) = node.op else {
        return None;
    };
    let untiled = |id: TensorId| {
        let tile = editor.producer(id)?;
        let Op::Tile { multiples } = &tile.op else { return None };
        let x = &editor[tile.inputs[0]].ty;
        let is_broadcast =
            multiples.iter().zip(&x.shape).all(|(&times, &dim)| times == 1 || dim == 1);
        (is_broadcast && x.same_elements(&editor[id].ty)).then_some(tile.inputs[0])
    };
    node.inputs.iter().find_map(|&id| untiled(id))?;
    let inputs: Vec<_> = node.inputs.iter().map(|&id| untiled(id).unwrap_or(id)).collect();
    let shape =
        inputs.iter().try_fold(Vec::new(), |all, &id| broadcast_shapes(&all, editor.shape(id)));
    let y = editor[node.outputs[0]].ty.clone();
    let small = editor.repeat(node, inputs, y.with_shape(shape.ok()?));
    Rewrite::same(editor.broadcast(small, &y.shape))
}
