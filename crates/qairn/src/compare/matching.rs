//! Finds the tensors that two graphs share.

use std::collections::HashMap;

use qairn_ir::kinds::picks_elements;
use qairn_ir::{Binary, Node, Op, TensorId};
use qairn_quant::RESCALED_SUFFIXES;

use crate::error::quoted;
use crate::{ErrorKind, Graph, Result, TensorType};

/// With fewer values in a channel, a fitted factor would explain away its error.
const LEAST_ROWS_TO_FIT: usize = 16;

/// The reference's tensor behind one of the candidate's.
#[derive(Clone, Copy)]
pub struct Original {
    pub id: TensorId,
    /// The candidate's values are the reference's times a factor for each channel.
    pub is_rescaled: bool,
}

/// How the candidate corresponds to the reference.
pub struct Matching {
    /// For each input of the candidate, the position of the reference's.
    pub inputs: Vec<usize>,
    /// The outputs in common: the reference's, and the candidate's.
    pub outputs: Vec<[TensorId; 2]>,
    /// For each tensor of the candidate at which a layer ends, its original.
    pub originals: Vec<Option<Original>>,
}

impl Matching {
    pub fn new(reference: &Graph, candidate: &Graph) -> Result<Self> {
        let graphs = [reference, candidate];
        let inputs = pair_ports(graphs, |graph| &graph.inputs, "input")?;
        let outputs = pair_ports(graphs, |graph| &graph.outputs, "output")?;
        if inputs.len() != reference.inputs.len().max(candidate.inputs.len()) {
            return Err(differing_names(graphs, |graph| &graph.inputs, "input"));
        }

        let is_inner = inner_tensors(reference);
        let mut ends: HashMap<_, _> = computed_reals(reference)
            .filter(|id| !is_inner[id.index()])
            .map(|id| (reference[id].name.as_str(), id))
            .collect();
        let mut originals = vec![None; candidate.tensors.len()];
        let ports = inputs.iter().filter(|[id, _]| !is_inner[id.index()]).chain(&outputs);
        for &[id, own] in ports.filter(|[id, _]| reference[*id].ty.is_real()) {
            ends.remove(reference[id].name.as_str());
            originals[own.index()] = Some(Original { id, is_rescaled: false });
        }
        // A rescaled tensor stands in for its original only if that is gone.
        for is_rescaled in [false, true] {
            for own in computed_reals(candidate) {
                let (name, ty) = (candidate[own].name.as_str(), &candidate[own].ty);
                let name = if is_rescaled { name_before_rescaling(name, ty) } else { Some(name) };
                if let Some(name) = name.filter(|_| originals[own.index()].is_none())
                    && let Some(&id) =
                        ends.get(name).filter(|&&id| reference[id].ty.shape == ty.shape)
                {
                    ends.remove(name);
                    originals[own.index()] = Some(Original { id, is_rescaled });
                }
            }
        }
        let positions: HashMap<_, _> = reference.inputs.iter().zip(0..).collect();
        let inputs = inputs.iter().map(|[id, _]| positions[id]).collect();
        Ok(Self { inputs, outputs, originals })
    }
}

fn computed_reals(graph: &Graph) -> impl Iterator<Item = TensorId> {
    let computed = graph.nodes.iter().flat_map(|node| &node.outputs).copied();
    computed.filter(|&id| graph[id].ty.is_real())
}

fn name_before_rescaling<'a>(name: &'a str, ty: &TensorType) -> Option<&'a str> {
    let strip = |name: &&'a str| RESCALED_SUFFIXES.iter().find_map(|end| name.strip_suffix(end));
    let rows = ty.elements().checked_div(*ty.shape.last()?)?;
    std::iter::successors(strip(&name), strip).last().filter(|_| rows >= LEAST_ROWS_TO_FIT)
}

type Side = fn(&Graph) -> &Vec<TensorId>;

/// Pairs inputs or outputs by name, or if no name is shared by position, in the candidate's order.
fn pair_ports(graphs: [&Graph; 2], side: Side, role: &str) -> Result<Vec<[TensorId; 2]>> {
    let [reference, candidate] = graphs;
    let named: HashMap<_, _> =
        side(reference).iter().map(|&id| (&reference[id].name, id)).collect();
    let namesake = |&own: &TensorId| Some([*named.get(&candidate[own].name)?, own]);
    let mut pairs: Vec<_> = side(candidate).iter().filter_map(namesake).collect();
    if pairs.is_empty() {
        if side(reference).len() != side(candidate).len() {
            return Err(differing_names(graphs, side, role));
        }
        pairs = side(reference).iter().zip(side(candidate)).map(|(&id, &own)| [id, own]).collect();
    }
    for &[id, own] in &pairs {
        let (first, second) = (&reference[id].ty, &candidate[own].ty);
        // A binary of Qualcomm's has one element in the place of a scalar.
        let is_alike = first.shape == second.shape || first.shape.is_empty() && second.shape == [1];
        if !is_alike || !(first.is_real() && second.is_real() || first.same_elements(second)) {
            return Err(ErrorKind::Compare.error(format!(
                "{role} '{}' is {first} in the first model and {second} in the second; \
                 convert both with the same options",
                reference[id].name
            )));
        }
    }
    Ok(pairs)
}

fn differing_names(graphs: [&Graph; 2], side: Side, role: &str) -> crate::Error {
    let [first, second] = graphs.map(|graph| quoted(side(graph).iter().map(|&id| &graph[id].name)));
    ErrorKind::Compare.error(format!(
        "the first model's {role}s are {first}, and the second's are {second}; \
         compare two versions of one model"
    ))
}

/// Whether each output element is an element of an input.
pub fn only_moves(op: &Op) -> bool {
    picks_elements(op) || matches!(op, Op::Concat { .. } | Op::Pad { .. })
}

/// What all of a tensor's values go on to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Other,
    Activation,
    Softmax,
}

/// The tensors that only an activation or a softmax reads. Their grids may cut off values that
/// would make no difference, so a layer is judged after them.
fn inner_tensors(graph: &Graph) -> Vec<bool> {
    let producers = graph.producers();
    let is_curve_of = |curve: TensorId, x: TensorId| {
        let node = producers[curve.index()].map(|index| &graph.nodes[index]);
        node.is_some_and(|node| matches!(node.op, Op::Unary(_)) && node.inputs == [x])
    };
    let is_gate =
        |node: &Node| matches!(node.inputs[..], [a, b] if is_curve_of(a, b) || is_curve_of(b, a));
    let mut fates = vec![None; graph.tensors.len()];
    graph.outputs.iter().for_each(|id| fates[id.index()] = Some(Fate::Other));
    for node in graph.nodes.iter().rev() {
        let onward = node.outputs.iter().filter_map(|id| fates[id.index()]).min();
        let fate = match (&node.op, onward) {
            (Op::Softmax { .. }, _) => Fate::Softmax,
            (Op::Unary(_), _) => Fate::Activation,
            (Op::Binary(Binary::Mul), _) if is_gate(node) => Fate::Activation,
            (Op::Binary(Binary::Add) | Op::Select, Some(Fate::Softmax)) => Fate::Softmax,
            (op, Some(onward)) if only_moves(op) => onward,
            _ => Fate::Other,
        };
        for input in &node.inputs {
            let slot = &mut fates[input.index()];
            *slot = Some(slot.map_or(fate, |other: Fate| other.min(fate)));
        }
    }
    fates.into_iter().map(|fate| fate != Some(Fate::Other)).collect()
}
