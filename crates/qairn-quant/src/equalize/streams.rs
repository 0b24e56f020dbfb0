//! Finds the tensors whose channels can be rescaled at no cost.
//!
//! Relu, pooling, sums and concatenation pass a factor for each channel straight through. The tensors
//! that they link form a *stream*. If only products write it and only products read it, their weights
//! can take the factors.

use std::collections::BTreeMap;

use qairn_ir::{Binary, Graph, Node, Op, PadMode, Reduction, TensorId, Unary};

use super::Freedom;
use crate::classes::Classes;
use crate::statistics::MOST_CHANNELS;
use crate::weights::Product;

#[derive(Default)]
pub struct Stream {
    /// For each tensor, which factor each of its channels has.
    pub tensors: BTreeMap<TensorId, Vec<usize>>,
    /// How many factors there are.
    pub factors: usize,
    pub writers: Vec<Product>,
    pub readers: Vec<Product>,
    /// The nodes that also clamp from above, as Relu6 does.
    pub ceilings: Vec<usize>,
}

impl Stream {
    /// One of `factors` for each channel of a tensor.
    pub fn spread(&self, id: TensorId, factors: &[f32]) -> Vec<f32> {
        self.tensors[&id].iter().map(|&index| factors[index]).collect()
    }

    /// Raises the entry of each of a tensor's channels to its value.
    pub fn raise(&self, peaks: &mut [f32], id: TensorId, values: impl IntoIterator<Item = f32>) {
        self.tensors[&id]
            .iter()
            .zip(values)
            .for_each(|(&at, value)| peaks[at] = peaks[at].max(value));
    }
}

/// Whether the op clamps from above.
pub fn has_ceiling(op: &Op) -> bool {
    matches!(op, Op::Unary(Unary::Clamp { max, .. }) if max.is_finite())
}

/// How many channels a tensor has, or none if they cannot be rescaled.
fn channels(graph: &Graph, id: TensorId) -> usize {
    let last = graph[id].ty.shape.last().filter(|_| graph[id].data.is_none());
    last.copied().filter(|&count| count <= MOST_CHANNELS).unwrap_or(0)
}

/// The streams of a verified graph.
pub fn streams(graph: &Graph, freedom: &Freedom) -> Vec<Stream> {
    let mut firsts = vec![0];
    graph.tensor_ids().for_each(|id| firsts.push(firsts[id.index()] + channels(graph, id)));
    let mut linked = Classes::new(graph.tensors.len());
    let mut same_factor = Classes::new(firsts[graph.tensors.len()]);
    let mut fixed: Vec<_> = graph.inputs.iter().chain(&graph.outputs).copied().collect();
    fixed.extend(
        graph.tensor_ids().filter(|&id| !freedom.is_free[id.index()] || channels(graph, id) == 0),
    );
    let (mut writers, mut readers, mut ceilings) = (Vec::new(), Vec::new(), Vec::new());

    for (index, node) in graph.nodes.iter().enumerate() {
        let is_private = |id| freedom.is_private(graph, id);
        if let Some(product) = Product::of(graph, node)
            && is_private(product.weights)
            && product.bias.is_none_or(is_private)
        {
            match product.input_channels == Some(channels(graph, product.input)) {
                true => readers.push(product.clone()),
                false => fixed.push(product.input),
            }
            writers.push(product);
        } else if let Some(offsets) = passed(graph, node) {
            let output = node.outputs[0];
            for (&input, offset) in node.inputs.iter().zip(offsets) {
                linked.union(input.index(), output.index());
                for channel in 0..channels(graph, input) {
                    let to = firsts[output.index()] + offset + channel;
                    same_factor.union(firsts[input.index()] + channel, to);
                }
            }
            if has_ceiling(&node.op) {
                ceilings.push(index);
            }
        } else {
            fixed.extend(node.inputs.iter().chain(&node.outputs));
        }
    }

    let (roots, same_factor) = (linked.roots(), same_factor.roots());
    let root = |id: TensorId| roots[id.index()];
    let mut streams = BTreeMap::<usize, Stream>::new();
    let mut numbers = vec![None; firsts[graph.tensors.len()]];
    for id in graph.tensor_ids() {
        let stream = streams.entry(root(id)).or_default();
        let number = |slot: usize| {
            *numbers[same_factor[slot]].get_or_insert_with(|| {
                stream.factors += 1;
                stream.factors - 1
            })
        };
        let factors = (firsts[id.index()]..firsts[id.index() + 1]).map(number).collect();
        stream.tensors.insert(id, factors);
    }
    writers.into_iter().for_each(|it| streams.entry(root(it.output)).or_default().writers.push(it));
    readers.into_iter().for_each(|it| streams.entry(root(it.input)).or_default().readers.push(it));
    for index in ceilings {
        streams.entry(root(graph.nodes[index].outputs[0])).or_default().ceilings.push(index);
    }
    for id in fixed {
        streams.remove(&root(id));
    }
    streams.into_values().filter(|stream| !stream.readers.is_empty()).collect()
}

/// If the node passes factors through, the output channel at which each input's channels begin.
fn passed(graph: &Graph, node: &Node) -> Option<Vec<usize>> {
    let last = graph[*node.inputs.first()?].ty.rank().checked_sub(1)?;
    let count = Some(channels(graph, node.outputs[0])).filter(|&count| count > 0)?;
    let passes = match &node.op {
        Op::Concat { axis } if *axis == last => {
            let sizes = node.inputs.iter().map(|&id| channels(graph, id));
            let offsets = sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
            return Some(offsets.collect());
        }
        Op::Unary(Unary::Clamp { min, max }) => *min == 0.0 && *max > 0.0,
        Op::Reduce { kind, axes, .. } => *kind != Reduction::Product && !axes.contains(&last),
        Op::Pad { mode, amounts } => {
            amounts[last] == [0; 2] && !matches!(mode, PadMode::Constant(value) if *value != 0.0)
        }
        Op::Pool2d(_)
        | Op::Pool3d(_)
        | Op::Resize { .. }
        | Op::Reshape { .. }
        | Op::Concat { .. }
        | Op::Binary(Binary::Add | Binary::Sub | Binary::Max | Binary::Min) => true,
        _ => false,
    };
    (passes && node.inputs.iter().all(|&id| channels(graph, id) == count))
        .then(|| vec![0; node.inputs.len()])
}
