//! Other grids for the activations that updated weights compute.

use std::collections::HashMap;

use qairn_ir::kinds::{is_product, picks_elements};
use qairn_ir::{Encoding, Graph, Node, Op, TensorId, TensorType, Unary};
use serde::{Deserialize, Serialize};

use super::fit::fitted;
use crate::classes::Classes;
use crate::statistics::Range;

/// The lowest and highest value of some tensors, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ranges(HashMap<String, Range>);

impl Ranges {
    /// Widens a tensor's range to take in these values.
    pub fn observe(&mut self, name: &str, values: &[f32]) {
        self.extend(name, Range::of(values));
    }

    /// Widens the ranges to take in those of other samples.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, &seen)| self.extend(name, seen));
    }

    fn extend(&mut self, name: &str, seen: Range) {
        self.0.entry(name.into()).and_modify(|range| *range = range.union(seen)).or_insert(seen);
    }
}

/// For each tensor, whether it lies in an adapter's branch: from a product with `updatable` weights
/// up to where that meets other activations. What frozen weights read is left out, since they are
/// packed for its grid, and so are the outputs.
pub fn branches(graph: &Graph, updatable: &[TensorId]) -> Vec<bool> {
    let [mut is_updatable, mut within] = [(); 2].map(|()| vec![false; graph.tensors.len()]);
    updatable.iter().for_each(|id| is_updatable[id.index()] = true);
    let adapts = |node: &Node| node.inputs[..2].iter().any(|id| is_updatable[id.index()]);
    for node in &graph.nodes {
        let mut variables = node.inputs.iter().filter(|&&id| graph[id].data.is_none()).peekable();
        let is_within = match is_product(&node.op) {
            true => adapts(node),
            false => variables.peek().is_some() && variables.all(|id| within[id.index()]),
        };
        node.outputs.iter().for_each(|id| within[id.index()] = is_within);
    }
    for node in graph.nodes.iter().filter(|node| is_product(&node.op) && !adapts(node)) {
        within[node.inputs[0].index()] = false;
    }
    graph.outputs.iter().for_each(|id| within[id.index()] = false);
    within
}

/// The sets of tensors that must keep sharing one grid.
struct Groups(Vec<usize>);

impl Groups {
    fn of(graph: &Graph) -> Self {
        let mut classes = Classes::new(graph.tensors.len());
        for node in graph.nodes.iter().filter(|node| may_share(&node.op)) {
            for (&x, &y) in
                node.inputs.iter().flat_map(|x| node.outputs.iter().map(move |y| (x, y)))
            {
                if graph[x].ty.encoding().is_some() && graph[x].ty.same_elements(&graph[y].ty) {
                    classes.union(x.index(), y.index());
                }
            }
        }
        Self(classes.roots())
    }

    fn find(&self, id: TensorId) -> usize {
        self.0[id.index()]
    }

    /// For each group, whether all of it is `free` and computed.
    fn freedom(&self, graph: &Graph, free: &[bool]) -> Vec<bool> {
        let mut is_free = vec![true; free.len()];
        for id in graph.tensor_ids() {
            is_free[self.find(id)] &= free[id.index()] && graph[id].data.is_none();
        }
        is_free
    }
}

fn may_share(op: &Op) -> bool {
    picks_elements(op)
        || matches!(op, Op::Concat { .. } | Op::Pad { .. } | Op::Pool2d(_) | Op::Pool3d(_))
        || matches!(op, Op::Unary(Unary::Clamp { .. }) | Op::Resize { .. })
}

/// Gives tensors the grids of the `given` types, and with them those that share their grids or are
/// their copies at another width. Returns those that differ from what is given, but are not `free`.
pub fn regrid(graph: &mut Graph, given: &[(TensorId, TensorType)], free: &[bool]) -> Vec<TensorId> {
    let groups = Groups::of(graph);
    let is_free = groups.freedom(graph, free);
    let (mut grids, mut refused) = (HashMap::new(), Vec::new());
    for (id, ty) in given {
        let (own, group) = (&graph[*id].ty, groups.find(*id));
        let (Some(old), Some(new)) = (own.encoding(), spanning(own, ty)) else { continue };
        let is_same =
            (new.scale / old.scale - 1.0).abs() < 1e-4 && new.zero_point == old.zero_point;
        if is_same || is_free[group] {
            grids.insert(group, if is_same { old } else { new });
        } else {
            refused.push(*id);
        }
    }
    for node in graph.nodes.iter().filter(|node| node.op == Op::Convert) {
        let (x, y) = (node.inputs[0], node.outputs[0]);
        for (from, to) in [(x, y), (y, x)] {
            if let Some(&grid) = grids.get(&groups.find(from))
                && Some(grid) != graph[from].ty.encoding()
                && is_free[groups.find(to)]
                && let ty = TensorType::quantized(graph[from].ty.dtype, [], grid)
                && let Some(grid) = spanning(&graph[to].ty, &ty)
            {
                grids.entry(groups.find(to)).or_insert(grid);
            }
        }
    }
    for id in graph.tensor_ids() {
        if let Some(&grid) = grids.get(&groups.find(id)) {
            graph[id].ty = TensorType::quantized(graph[id].ty.dtype, &*graph[id].ty.shape, grid);
        }
    }
    refused
}

/// The grid on which the codes of `own` reach as far as those of `other`.
fn spanning(own: &TensorType, other: &TensorType) -> Option<Encoding> {
    let (grid, codes, own_codes) = (other.encoding()?, other.code_range()?, own.code_range()?);
    if own.bits() == other.bits() {
        let zero_point = (i64::from(grid.zero_point) - codes.0 + own_codes.0) as i32;
        return own.encoding().and(Some(Encoding { zero_point, ..grid }));
    }
    let Range { min, max } = Range::of_codes(grid, codes);
    fitted(&own.with_shape([2]), &[min, max], &[]).encoding()
}

/// Finer grids for the `free` tensors of a graph that was calibrated on the values of `all`, for the
/// values of `own` alone. Each keeps its zero and its headroom.
pub fn narrowed(
    graph: &Graph,
    free: &[bool],
    own: &Ranges,
    all: &Ranges,
) -> Vec<(TensorId, TensorType)> {
    let groups = Groups::of(graph);
    let mut is_free = groups.freedom(graph, free);
    let mut factors = vec![0f32; graph.tensors.len()];
    for node in &graph.nodes {
        // A bounded function's grid is not chosen from the samples.
        let is_curve = matches!(node.op, Op::Softmax { .. } | Op::Unary(_)) && !may_share(&node.op);
        for &id in &node.outputs {
            let (name, group) = (&graph[id].name, groups.find(id));
            let factor = match own.0.get(name).zip(all.0.get(name)) {
                Some((own, all)) => (own.max / all.max).max(own.min / all.min),
                None if node.op == Op::Convert => factors[groups.find(node.inputs[0])],
                None => 0.0,
            };
            factors[group] = factors[group].max(factor);
            is_free[group] &= !is_curve;
        }
    }
    let narrow = |id: TensorId| {
        let (ty, group) = (&graph[id].ty, groups.find(id));
        let grid = ty.encoding().filter(|_| is_free[group] && factors[group] > 0.0)?;
        let grid = Encoding { scale: grid.scale * factors[group], ..grid };
        Some((id, TensorType::quantized(ty.dtype, &*ty.shape, grid)))
    };
    graph.tensor_ids().filter_map(narrow).collect()
}
