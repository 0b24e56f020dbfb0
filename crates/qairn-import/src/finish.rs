//! What happens to the naive graph of any importer.

use qairn_ir::recurrent::{self, Activations, Gru, Lstm};
use qairn_ir::{Budget, Error, Graph, Op, passes};

use crate::Options;

/// By default, recurrent layers become a node for each step, as in QAIRT, but only up to this many
/// steps in all: beyond it the graph would be mostly copies of one node.
const MAX_UNROLLED_STEPS: usize = 128;

/// About the memory that the nodes of one step take while they are simplified.
const STEP_BYTES: usize = 32 << 10;

/// Shapes recurrent layers as the options ask, simplifies and verifies.
pub fn finish(graph: &mut Graph, options: &Options, budget: &Budget) -> Result<(), Error> {
    let passes = passes::Options { fold_batch_norm: !options.disable_batchnorm_folding };
    let simplify = |graph: &mut Graph| passes::simplify_within(graph, &passes, budget);
    with_branches(graph, &simplify)?;

    // QNN's layers have no other activations.
    let is_unusual = |op: &Op| match op {
        Op::Lstm(Lstm { activations, .. }) | Op::Gru(Gru { activations, .. }) => {
            *activations != Activations::default()
        }
        _ => false,
    };
    let is_expanded =
        |op: &Op| is_unusual(op) || matches!(op, Op::Lstm(_)) && options.expand_lstm_op_structure;
    let is_unrolled = |op: &Op| match op {
        _ if is_expanded(op) => false,
        Op::Lstm(_) => !options.multi_time_steps_lstm,
        _ => !options.multi_time_steps_gru,
    };
    recurrent::check_steps(graph, &is_expanded)?;
    let steps = recurrent::steps(graph, &is_unusual);
    // On a copy, as the weights are yet to be stacked at the budget's cost.
    budget.clone().spend(steps * STEP_BYTES).map_err(|reason| {
        graph.error(format!("with {steps} recurrent steps written out, {reason}"))
    })?;
    let unrolls = recurrent::steps(graph, &is_unrolled) <= MAX_UNROLLED_STEPS;
    with_branches(graph, &|graph| {
        if !graph.nodes.iter().any(|node| matches!(node.op, Op::Lstm(_) | Op::Gru(_))) {
            return Ok(());
        }
        recurrent::expand(graph, is_expanded)?;
        recurrent::unroll(graph, |op| unrolls && is_unrolled(op))?;
        simplify(graph)
    })?;
    graph.verify()
}

/// Applies `change` to the branches of a graph, and then to the graph.
fn with_branches(
    graph: &mut Graph,
    change: &impl Fn(&mut Graph) -> Result<(), Error>,
) -> Result<(), Error> {
    for node in &mut graph.nodes {
        if let Op::If(branches) = &mut node.op {
            with_branches(&mut branches.then, change)?;
            with_branches(&mut branches.otherwise, change)?;
        }
    }
    change(graph)
}

#[cfg(test)]
mod tests {
    use qairn_ir::{Array, Branches, DType, TensorType};

    use super::*;

    #[test]
    fn branches_share_one_budget() {
        let side = |value: f32| {
            let mut graph = Graph::new("side");
            let row = graph.add_constant("row", Array::new([1, 16], vec![value; 16]));
            graph.outputs =
                graph.add_node("y", Op::Tile { multiples: vec![16, 1] }, &[row]).unwrap();
            graph
        };
        let mut graph = Graph::new("main");
        let condition = graph.add_input("condition", TensorType::new(DType::Bool, []));
        let op = Op::If(Box::new(Branches { then: side(1.0), otherwise: side(2.0) }));
        graph.outputs = graph.add_node("y", op, &[condition]).unwrap();

        // What is left pays for one of the two kibibytes.
        let budget = Budget::of_file(0);
        budget.spend(Budget::BASE - 1024).unwrap();
        finish(&mut graph, &Options::default(), &budget).unwrap();
        let Op::If(branches) = &graph.nodes[0].op else { unreachable!() };
        let ops = branches.labelled().map(|(_, branch)| branch.nodes[0].op.name());
        assert_eq!(ops, ["Reshape", "Tile"]);
    }
}
