//! Nodes on tensors of more than four dimensions, restated on views that merge neighbouring axes.

use std::ops::Range;

use qairn_ir::kinds::is_elementwise;
use qairn_ir::{Error, Node, Op, SliceRange, TensorId};

use crate::editor::{Editor, Outcome};

/// The rank that every op of the HTP takes.
const USUAL_RANK: usize = 4;

/// Runs of neighbouring axes, each of which becomes one.
struct Runs(Vec<Range<usize>>);

impl Runs {
    /// Neighbours merge if `kind` gives the same for both, and not `None`. An axis for which it gives
    /// something and whose length is one merges with any such neighbour.
    fn new<K: PartialEq>(shape: &[usize], kind: impl Fn(usize) -> Option<K>) -> Self {
        let mut runs: Vec<(Range<usize>, Option<K>)> = Vec::new();
        for axis in 0..shape.len() {
            let own = kind(axis);
            match runs.last_mut().filter(|(_, last)| last.is_some() && own.is_some()) {
                Some((run, last)) if shape[axis] == 1 || *last == own => run.end += 1,
                Some((run, last)) if shape[run.clone()].iter().all(|&len| len == 1) => {
                    (run.end, *last) = (axis + 1, own)
                }
                _ => runs.push((axis..axis + 1, own)),
            }
        }
        Self(runs.into_iter().map(|(run, _)| run).collect())
    }

    /// Merges all axes but some.
    fn keeping(shape: &[usize], is_kept: impl Fn(usize) -> bool) -> Self {
        Self::new(shape, |axis| (!is_kept(axis)).then_some(()))
    }

    /// The view of a shape, which may lack leading axes.
    fn merge(&self, shape: &[usize]) -> Vec<usize> {
        let lacking = self.0.last().map_or(0, |run| run.end) - shape.len();
        let len = |axis: usize| axis.checked_sub(lacking).map_or(1, |axis| shape[axis]);
        self.0.iter().map(|run| run.clone().map(len).product()).collect()
    }

    fn place(&self, axis: usize) -> usize {
        self.0.partition_point(|run| run.end <= axis)
    }

    /// The item of each run's first axis.
    fn pick<T: Copy>(&self, items: &[T]) -> Vec<T> {
        self.0.iter().map(|run| items[run.start]).collect()
    }
}

pub fn lower(editor: &mut Editor, node: &Node) -> Outcome {
    let mut operands = node.inputs.iter().chain(&node.outputs);
    if operands.all(|&id| editor.ty(id).rank() <= USUAL_RANK) {
        return Ok(None);
    }
    let mut shapes: Vec<_> = node.inputs.iter().map(|&id| editor.shape(id)).collect();
    let (x, result) = (shapes[0].clone(), editor.shape(node.outputs[0]));
    // Which of the first so many inputs are stretched along an axis of the result.
    let stretched = |count: usize, axis: usize| {
        let is_one = |shape: &Vec<usize>| {
            (axis + shape.len()).checked_sub(result.len()).is_none_or(|own| shape[own] == 1)
        };
        Vec::from_iter(shapes[..count].iter().map(is_one))
    };
    let mut op = node.op.clone();
    let (runs, viewed) = match &mut op {
        op if is_elementwise(op) => {
            (Runs::new(&result, |axis| Some(stretched(shapes.len(), axis))), shapes.len())
        }
        Op::MatMul { .. } => {
            let runs =
                Runs::new(&result, |axis| (axis + 2 < result.len()).then(|| stretched(2, axis)));
            (runs, if shapes[1].len() == 2 { 1 } else { 2 })
        }
        Op::FullyConnected { .. } => {
            let width = shapes[1][1];
            shapes[0] = vec![x.iter().product::<usize>() / width, width];
            (Runs(Vec::new()), 0)
        }
        Op::BatchNorm | Op::TopK { .. } | Op::Lrn { .. } => {
            (Runs::keeping(&x, |axis| axis + 1 == x.len()), 1)
        }
        Op::GroupNorm { .. } => {
            shapes[0] = vec![x[0], 1, x[1..x.len() - 1].iter().product(), x[x.len() - 1]];
            (Runs(Vec::new()), 0)
        }
        Op::Gather { axis } => {
            let runs = Runs::keeping(&x, |other| other == *axis);
            (*axis, shapes[1]) = (runs.place(*axis), vec![shapes[1].iter().product()]);
            (runs, 1)
        }
        Op::Softmax { axis, .. }
        | Op::L2Norm { axis, .. }
        | Op::Arg { axis, .. }
        | Op::CumulativeSum { axis, .. }
        | Op::Concat { axis }
        | Op::Split { axis, .. } => {
            let runs = Runs::keeping(&x, |other| other == *axis);
            *axis = runs.place(*axis);
            (runs, shapes.len())
        }
        Op::LayerNorm { axes, .. } | Op::RmsNorm { axes, .. } => {
            let runs = Runs::keeping(&x, |axis| axes.contains(&axis));
            axes.iter_mut().for_each(|axis| *axis = runs.place(*axis));
            (runs, 1)
        }
        Op::Reduce { axes, .. } => {
            let Some(runs) = reduced(&x, axes) else { return Ok(None) };
            (runs, 1)
        }
        Op::Slice { ranges } => {
            let whole = |len| SliceRange { start: 0, len, step: 1 };
            let is_cut =
                Vec::from_iter(ranges.iter().zip(&x).map(|(range, &len)| *range != whole(len)));
            let runs = Runs::keeping(&x, |axis| is_cut[axis]);
            let range = |(run, len): (&Range<usize>, usize)| {
                if is_cut[run.start] { ranges[run.start] } else { whole(len) }
            };
            *ranges = runs.0.iter().zip(runs.merge(&x)).map(range).collect();
            (runs, 1)
        }
        Op::Tile { multiples } => {
            let runs = Runs::keeping(&x, |axis| multiples[axis] != 1);
            *multiples = runs.pick(multiples);
            (runs, 1)
        }
        Op::Pad { amounts, .. } => {
            let runs = Runs::keeping(&x, |axis| amounts[axis] != [0, 0]);
            *amounts = runs.pick(amounts);
            (runs, 1)
        }
        Op::Transpose { perm } => return Ok(Some(vec![transpose(editor, node.inputs[0], perm)?])),
        _ => return Ok(None),
    };
    shapes[..viewed].iter_mut().for_each(|shape| *shape = runs.merge(shape));
    let inputs = node.inputs.iter().zip(shapes).map(|(&id, shape)| editor.reshape(id, shape));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    editor.apply_as(op, &inputs, node).map(Some)
}

/// The runs for a reduction, whose `axes` become theirs. `None` if all of those have length one.
fn reduced(shape: &[usize], axes: &mut Vec<usize>) -> Option<Runs> {
    let runs = Runs::new(shape, |axis| Some(axes.contains(&axis)));
    let mut places: Vec<_> =
        axes.iter().filter(|&&axis| shape[axis] > 1).map(|&axis| runs.place(axis)).collect();
    places.dedup();
    *axes = places;
    (!axes.is_empty()).then_some(runs)
}

/// A permutation as steps of rank 4, each of which brings a run of axes in front of those before it.
fn transpose(editor: &mut Editor, mut x: TensorId, perm: &[usize]) -> Result<TensorId, Error> {
    let shape = editor.shape(x);
    let wanted: Vec<_> = perm.iter().copied().filter(|&axis| shape[axis] > 1).collect();
    let mut order: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    while let Some(settled) = order.iter().zip(&wanted).position(|(found, wanted)| found != wanted)
    {
        let start =
            settled + order[settled..].iter().take_while(|&&axis| axis != wanted[settled]).count();
        let len = order[start..].iter().zip(&wanted[settled..]).take_while(|(a, b)| a == b).count();
        let parts = [0..settled, settled..start, start..start + len, start + len..order.len()];
        let view = parts.map(|part| order[part].iter().map(|&axis| shape[axis]).product::<usize>());
        x = editor.reshape(x, view)?;
        x = editor.apply(Op::Transpose { perm: vec![0, 2, 1, 3] }, &[x])?;
        order[settled..start + len].rotate_right(len);
    }
    Ok(x)
}
