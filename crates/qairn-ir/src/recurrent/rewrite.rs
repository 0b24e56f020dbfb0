//! Replacing layers in a graph by their steps, or by primitive ops.

use super::{Builder, Given, Gru, Lstm, Sequence, compose_gru, compose_lstm};
use crate::names::stem;
use crate::{Array, DType, Error, Graph, MAX_STEPS, Node, Op, TensorId, TensorType};

/// Replaces each layer that `chosen` accepts by primitive ops: one `FullyConnected` for the inputs of
/// all steps, and one for each step's state. Simplify afterwards, to stack the gates' weights.
pub fn expand(graph: &mut Graph, chosen: impl Fn(&Op) -> bool) -> Result<(), Error> {
    replace(
        graph,
        |op, _| chosen(op),
        |nodes, layer| {
            let operands: Vec<_> = layer.inputs.iter().collect();
            match &layer.op {
                Op::Lstm(lstm) => compose_lstm(nodes, lstm, &operands),
                Op::Gru(gru) => compose_gru(nodes, gru, &operands),
                _ => unreachable!("only layers are replaced"),
            }
        },
    )
}

/// Replaces each layer that `chosen` accepts by a chain of layers of one time step, which share its
/// weights and pass their state on as `F32`.
pub fn unroll(graph: &mut Graph, chosen: impl Fn(&Op) -> bool) -> Result<(), Error> {
    replace(
        graph,
        |op, steps| steps > 1 && chosen(op),
        |nodes, layer| match layer.op {
            Op::Lstm(lstm) => {
                let slots: [_; Lstm::SLOTS] = lstm.given.unpack(&layer.inputs)?;
                let states = [Lstm::CELL_STATE, Lstm::HIDDEN_STATE];
                let step = |given, sequence| Op::Lstm(Lstm { given, sequence, ..lstm });
                chain(nodes, layer.inputs[0], lstm.sequence, slots, &states, step)
            }
            Op::Gru(gru) => {
                let slots: [_; Gru::SLOTS] = gru.given.unpack(&layer.inputs)?;
                let step = |given, sequence| Op::Gru(Gru { given, sequence, ..gru });
                chain(nodes, layer.inputs[0], gru.sequence, slots, &[Gru::HIDDEN_STATE], step)
            }
            _ => unreachable!("only layers are replaced"),
        },
    )
}

/// The time steps of the layers that `chosen` accepts, in a valid graph and its branches.
pub fn steps(graph: &Graph, chosen: &impl Fn(&Op) -> bool) -> usize {
    let of_node = |node: &Node| match &node.op {
        Op::Lstm(Lstm { sequence, .. }) | Op::Gru(Gru { sequence, .. }) if chosen(&node.op) => {
            sequence.steps_and_batch(&graph[node.inputs[0]].ty.shape).0
        }
        Op::If(branches) => steps(&branches.then, chosen) + steps(&branches.otherwise, chosen),
        _ => 0,
    };
    graph.nodes.iter().map(of_node).sum()
}

/// Checks that those [`steps`] are few enough to take apart.
pub fn check_steps(graph: &Graph, chosen: &impl Fn(&Op) -> bool) -> Result<(), Error> {
    check_total(graph, steps(graph, chosen))
}

fn check_total(graph: &Graph, total: usize) -> Result<(), Error> {
    if total <= MAX_STEPS {
        return Ok(());
    }
    Err(graph.error(format!(
        "its recurrent layers have {total} steps in all, but at most {MAX_STEPS} can be taken \
         apart; use a shorter sequence"
    )))
}

/// Adds a layer for each step of `x`. The outputs after its first go to the next one's `states` slots.
fn chain<const N: usize>(
    nodes: &mut Nodes,
    x: TensorId,
    sequence: Sequence,
    mut slots: [Option<TensorId>; N],
    states: &[usize],
    step: impl Fn(Given, Sequence) -> Op,
) -> Result<Vec<TensorId>, String> {
    let axis = sequence.time_axis();
    let steps = nodes.ty(&x).shape[axis];
    let mut values = nodes.split(&x, axis, vec![1; steps])?;
    let mut outputs = Vec::new();
    for index in sequence.order(steps) {
        slots[0] = Some(values[index]);
        let (given, inputs) = Given::pack(&slots);
        let op = step(given, Sequence { reverse: false, ..sequence });
        outputs = nodes.apply_all(op, &inputs.iter().collect::<Vec<_>>())?;
        values[index] = outputs[0];
        for (&slot, &state) in states.iter().zip(&outputs[1..]) {
            slots[slot] = Some(state);
        }
    }
    outputs[0] = nodes.concat(&values, axis)?;
    Ok(outputs)
}

/// Puts what `build` adds in the place of each layer that `chosen` accepts, given its steps. The graph
/// is left as it was if that fails.
fn replace(
    graph: &mut Graph,
    chosen: impl Fn(&Op, usize) -> bool,
    build: impl Fn(&mut Nodes, &Node) -> Result<Vec<TensorId>, String>,
) -> Result<(), Error> {
    let mut total = 0;
    let mut is_replaced = vec![false; graph.nodes.len()];
    for (node, is_replaced) in graph.nodes.iter().zip(&mut is_replaced) {
        let (Op::Lstm(Lstm { sequence, .. }) | Op::Gru(Gru { sequence, .. })) = node.op else {
            continue;
        };
        let checked = node.op.verify(&graph.types(&node.inputs), &graph.types(&node.outputs));
        checked.map_err(|reason| node.error(reason))?;
        let (steps, _) = sequence.steps_and_batch(&graph[node.inputs[0]].ty.shape);
        *is_replaced = chosen(&node.op, steps);
        total += if *is_replaced { steps } else { 0 };
    }
    if total == 0 {
        return Ok(());
    }
    check_total(graph, total)?;

    let mut rewritten = graph.clone();
    for (node, is_replaced) in std::mem::take(&mut rewritten.nodes).into_iter().zip(is_replaced) {
        if !is_replaced {
            rewritten.nodes.push(node);
            continue;
        }
        let mut nodes = Nodes { graph: &mut rewritten, layer: stem(&node.name) };
        let results = build(&mut nodes, &node).map_err(|reason| node.error(reason))?;
        for (result, &output) in results.into_iter().zip(&node.outputs) {
            let name = format!("{}/output", node.name);
            let (inputs, outputs) = (vec![result], vec![output]);
            rewritten.nodes.push(Node { name, op: Op::Convert, inputs, outputs });
        }
    }
    rewritten.make_names_unique();
    *graph = rewritten;
    Ok(())
}

/// Adds nodes that are named after a layer.
struct Nodes<'a> {
    graph: &'a mut Graph,
    layer: &'a str,
}

impl Builder for Nodes<'_> {
    type Value = TensorId;

    fn ty<'a>(&'a self, value: &'a TensorId) -> &'a TensorType {
        &self.graph[*value].ty
    }

    fn constant(&mut self, value: Array) -> TensorId {
        self.graph.add_constant(format!("{}/constant", self.layer), value)
    }

    fn apply_all(&mut self, op: Op, inputs: &[&TensorId]) -> Result<Vec<TensorId>, String> {
        let inputs: Vec<_> = inputs.iter().map(|&&id| id).collect();
        let name = format!("{}/{}", self.layer, op.name());
        let outputs = self.graph.add_node(name, op, &inputs).map_err(|error| error.to_string())?;
        for &id in &outputs {
            self.graph[id].ty = TensorType::new(DType::F32, &*self.graph[id].ty.shape);
        }
        Ok(outputs)
    }
}
