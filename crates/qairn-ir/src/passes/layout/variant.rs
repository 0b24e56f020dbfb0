//! How an op computes the same on views of its operands.

use super::view::View;
use crate::kinds::is_elementwise;
use crate::passes::editor::{Editor, Rewrite};
use crate::{Node, Op, SliceRange, TensorId};

/// An op may gain axes up to this many, which every backend takes.
const IMAGE_RANK: usize = 4;

/// A node in another layout.
pub struct Variant {
    op: Op,
    /// The view that it reads or writes at each of the node's [`ports`].
    pub views: Vec<View>,
}

/// A node's inputs, then its outputs.
pub fn ports(node: &Node) -> impl Iterator<Item = TensorId> {
    node.inputs.iter().chain(&node.outputs).copied()
}

impl Variant {
    /// The variant that has `view` at `port`, if the op allows one.
    pub fn new(editor: &Editor, node: &Node, port: usize, view: View) -> Option<Self> {
        let ids: Vec<_> = ports(node).collect();
        let shapes: Vec<_> = ids.iter().map(|&id| editor.shape(id)).collect();
        let is_constant: Vec<_> = ids.iter().map(|&id| editor[id].data.is_some()).collect();
        let is_output = port >= node.inputs.len();
        let variant = match &node.op {
            op if is_elementwise(op) => {
                Self { op: node.op.clone(), views: broadcast(&shapes, &is_constant, port, &view) }
            }
            Op::Concat { axis } => Self {
                op: Op::Concat { axis: view.position(*axis)? },
                views: vec![view; ids.len()],
            },
            Op::Reshape { .. } => {
                let other = across_reshape(shapes[port], &view, shapes[1 - port])?;
                let views = if is_output { vec![other, view] } else { vec![view, other] };
                Self { op: Op::Reshape { shape: views[1].shape(shapes[1]) }, views }
            }
            &Op::MatMul { transpose_a, transpose_b } if port < 2 => {
                let mut views: Vec<_> = shapes.iter().map(|s| View::identity(s.len())).collect();
                views[port].0.swap(shapes[port].len() - 2, shapes[port].len() - 1);
                (views[port].order(shapes[port]) == view.order(shapes[port])).then_some(())?;
                let (transpose_a, transpose_b) =
                    (transpose_a ^ (port == 0), transpose_b ^ (port == 1));
                Self { op: Op::MatMul { transpose_a, transpose_b }, views }
            }
            Op::Reduce { axes, keep_dims: false, .. } if !is_output => {
                let op = with_axes(&node.op, &view, &shapes)?;
                let rest = without(&view, axes);
                Self { op, views: vec![view, rest] }
            }
            Op::Arg { axis, keep_dims: false, .. } if !is_output => {
                let op = with_axes(&node.op, &view, &shapes)?;
                let rest = without(&view, &[*axis]);
                Self { op, views: vec![view, rest] }
            }
            _ if shapes[0].len() == shapes.last()?.len() && (port == 0 || is_output) => {
                let mut views = vec![view; ids.len()];
                for parameter in 1..node.inputs.len() {
                    views[parameter] = View::identity(shapes[parameter].len());
                }
                Self { op: with_axes(&node.op, &views[0], &shapes)?, views }
            }
            _ => return None,
        };
        let most_axes = shapes.iter().fold(IMAGE_RANK, |most, shape| most.max(shape.len()));
        let fits = |(port, view): (usize, &View)| {
            let ty = &editor[ids[port]].ty;
            view.0.len() <= most_axes
                && view.covers(&ty.shape)
                && ty.elements() > 0
                && (is_constant[port] || !ty.is_per_axis())
        };
        variant.views.iter().enumerate().all(fits).then_some(variant)
    }

    /// Replaces `node` by this variant, between views that lead to its layout and back.
    pub fn apply(self, editor: &mut Editor, node: &Node) -> Rewrite {
        let (read, written) = self.views.split_at(node.inputs.len());
        let inputs = read.iter().zip(&node.inputs).map(|(view, &x)| view.take(editor, x)).collect();
        let outputs = written.iter().zip(&node.outputs).map(|(view, &y)| {
            editor.tensor(y, editor[y].ty.with_shape(view.shape(editor.shape(y))))
        });
        let outputs: Vec<_> = outputs.collect();
        editor.emit(Node {
            name: node.name.clone(),
            op: self.op,
            inputs,
            outputs: outputs.clone(),
        });
        let results = written
            .iter()
            .zip(&node.outputs)
            .zip(outputs)
            .map(|((view, &old), new)| view.inverse(editor.shape(old).len()).take(editor, new));
        Rewrite::Same(results.collect())
    }
}

/// The views of an elementwise op, whose shapes are aligned at their ends.
fn broadcast(shapes: &[&[usize]], is_constant: &[bool], port: usize, view: &View) -> Vec<View> {
    let keeps_rank = is_constant[..shapes.len() - 1].contains(&false);
    let operand = |(shape, &is_constant): (&&[usize], &bool)| {
        let axes = view.0.iter().map(|&axis| (axis? + shape.len()).checked_sub(shapes[port].len()));
        let is_padding = |axis: &Option<usize>| axis.is_none_or(|axis| shape[axis] == 1);
        View(axes.skip_while(|axis| is_constant && keeps_rank && is_padding(axis)).collect())
    };
    shapes.iter().zip(is_constant).map(operand).collect()
}

/// The op for `view` of its first input, for ops that keep the rank and name axes.
fn with_axes(op: &Op, view: &View, shapes: &[&[usize]]) -> Option<Op> {
    let x = shapes[0];
    let rank = view.0.len();
    // Every backend normalizes fastest along the last axis, so an op that has it keeps it.
    let normalized =
        |axis: usize| view.position(axis).filter(|&new| axis + 1 < x.len() || new + 1 == rank);
    let mut op = op.clone();
    match &mut op {
        Op::Gather { axis } if shapes[1].len() == 1 => *axis = view.position(*axis)?,
        Op::Split { axis, .. } | Op::Arg { axis, .. } | Op::CumulativeSum { axis, .. } => {
            *axis = view.position(*axis)?;
        }
        Op::Softmax { axis, .. } | Op::L2Norm { axis, .. } => *axis = normalized(*axis)?,
        Op::LayerNorm { axes, .. } | Op::RmsNorm { axes, .. } => {
            *axes = axes.iter().map(|&axis| normalized(axis)).collect::<Option<_>>()?;
            axes.is_sorted().then_some(())?;
        }
        Op::BatchNorm | Op::Lrn { .. } | Op::FullyConnected { keep_dims: true } => {
            normalized(x.len() - 1)?;
        }
        Op::GroupNorm { .. }
            if rank > 1
                && view.shape(x)[0] == x[0]
                && view.position(0).is_none_or(|new| new == 0) =>
        {
            normalized(x.len() - 1)?;
        }
        Op::Reduce { axes, .. } => {
            *axes = axes.iter().filter_map(|&axis| view.position(axis)).collect();
            axes.sort_unstable();
            axes.first()?;
        }
        Op::Slice { ranges } => {
            *ranges = arranged(ranges, view, SliceRange { start: 0, len: 1, step: 1 })
        }
        Op::Pad { amounts, .. } => *amounts = arranged(amounts, view, [0, 0]),
        Op::Tile { multiples } => *multiples = arranged(multiples, view, 1),
        _ => return None,
    }
    Some(op)
}

/// One parameter for each axis of the view, `neutral` for the new ones.
fn arranged<T: Copy>(parameters: &[T], view: &View, neutral: T) -> Vec<T> {
    view.0.iter().map(|axis| axis.map_or(neutral, |axis| parameters[axis])).collect()
}

/// What is left of `view` once the source has lost `axes`.
fn without(view: &View, axes: &[usize]) -> View {
    let kept = view.0.iter().filter(|axis| axis.is_none_or(|axis| !axes.contains(&axis)));
    View(
        kept.map(|axis| axis.map(|axis| axis - axes.partition_point(|&lost| lost < axis)))
            .collect(),
    )
}

/// The view of shape `to` that orders elements as `view` of shape `from` does.
///
/// There is one if no axis of `to` spans axes of `from` that the view separates.
fn across_reshape(from: &[usize], view: &View, to: &[usize]) -> Option<View> {
    // An axis, or a run of neighbours, is known by the elements inside it and those including it.
    let span = |shape: &[usize], axis: usize| {
        let inner: usize = shape[axis + 1..].iter().product();
        (inner, inner * shape[axis])
    };
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for (inner, outer) in view.order(from).into_iter().map(|axis| span(from, axis)) {
        match runs.last_mut() {
            Some(run) if run.0 == outer => run.0 = inner,
            _ => runs.push((inner, outer)),
        }
    }
    let mut order = runs.iter().flat_map(|&(inner, outer)| {
        let is_inside = move |(low, high)| inner <= low && low < high && high <= outer;
        (0..to.len()).filter(move |&axis| is_inside(span(to, axis)))
    });
    let axes = (0..to.len()).map(|axis| if to[axis] == 1 { Some(axis) } else { order.next() });
    let axes: Vec<_> = axes.collect();
    (runs.len() > 1 && !axes.contains(&None)).then_some(View(axes))
}
