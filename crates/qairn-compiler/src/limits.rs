//! Sizes that the engine refuses, which `docs/limits.md` states.

use qairn_ir::{Error, Graph, Node, Op, PadMode};
use qairn_kernels::Isa;
use qairn_runtime::Work;

use crate::draft::DraftStep;

/// The longest axis whose every position gets an entry in a table.
const MOST_POSITIONS: usize = 1 << 24;

/// Refuses a node whose tables would be too large to work out.
pub fn check_node(graph: &Graph, node: &Node) -> Result<(), Error> {
    let shape = graph[node.outputs[0]].ty.shape.iter().copied();
    let longest = match &node.op {
        Op::Resize { size, .. } => size.iter().copied().max(),
        Op::Pad { mode, amounts } if !matches!(mode, PadMode::Constant(_)) => {
            shape.zip(amounts).filter(|(_, amount)| **amount != [0, 0]).map(|(len, _)| len).max()
        }
        Op::Slice { ranges } => {
            ranges.iter().filter(|range| range.step < 0).map(|range| range.len).max()
        }
        _ => None,
    };
    match longest.filter(|&len| len > MOST_POSITIONS) {
        Some(len) => Err(node.error(format!(
            "it gives an axis of {len}, and the CPU's limit for this op is {MOST_POSITIONS}; \
             convert with smaller shapes"
        ))),
        None => Ok(()),
    }
}

/// Refuses a step whose offsets would not fit its kernel.
pub fn check_step(graph: &Graph, step: &DraftStep, isa: Isa) -> Result<(), Error> {
    match &step.work {
        Work::Kernel(kernel) if kernel.footprint(isa).is_none() => Err(graph.error(format!(
            "node '{}' is past the CPU's limits of 2^30 elements in the rows under one filter, and \
             2^40 in a padded image; convert with smaller shapes",
            step.name
        ))),
        _ => Ok(()),
    }
}
