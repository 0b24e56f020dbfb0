//! What a graph asks of the eNPU. These are counts from the graph, and no timing of any hardware.

use qairn_ir::kinds::is_product;
use qairn_ir::{Node, Op};
use serde::Serialize;

use crate::config::{LpaiExecute, LpaiPrepare};
use crate::text::count;
use crate::{Contents, Graph};

/// The memory that a graph needs on LPAI, and the work that its `fps` and `ftrt_ratio` ask for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Demand {
    /// The graph's name.
    pub graph: String,
    /// Its constants, as stored.
    pub weight_bytes: usize,
    /// The most that the tensors between its nodes hold at once.
    pub scratch_bytes: usize,
    /// Its inputs and outputs, in their native types.
    pub io_bytes: usize,
    /// The sum of those, without the inputs and outputs under `exclude_io`.
    pub memory_bytes: usize,
    /// Those of convolutions and matrix products, in one inference.
    pub multiply_adds: u64,
    /// Inferences a second.
    pub fps: u32,
    /// On average, at that rate.
    pub multiply_adds_per_second: f64,
    /// The time that an inference may take: a frame's, divided by `ftrt_ratio / 10`.
    pub budget_ms: f64,
    /// The speed that keeps to that time.
    pub peak_multiply_adds_per_second: f64,
}

impl Demand {
    pub(super) fn of(graph: &Graph, prepare: &LpaiPrepare, execute: &LpaiExecute) -> Self {
        let ports = graph.inputs.iter().chain(&graph.outputs);
        let io_bytes = ports.map(|&id| graph[id].ty.byte_len()).sum();
        let (weight_bytes, scratch_bytes) = (Contents::of(graph).parameter_bytes, scratch(graph));
        let multiply_adds = graph.nodes.iter().map(|node| multiply_adds(graph, node)).sum();
        let (fps, speed) = (f64::from(execute.fps()), f64::from(execute.ftrt_ratio()) / 10.0);
        Self {
            graph: graph.name.clone(),
            weight_bytes,
            scratch_bytes,
            io_bytes,
            memory_bytes: weight_bytes
                + scratch_bytes
                + if prepare.exclude_io() { 0 } else { io_bytes },
            multiply_adds,
            fps: execute.fps(),
            multiply_adds_per_second: multiply_adds as f64 * fps,
            budget_ms: 1e3 / (fps * speed),
            peak_multiply_adds_per_second: multiply_adds as f64 * fps * speed,
        }
    }

    /// One line for the memory, and one for the work.
    pub fn lines(&self) -> [String; 2] {
        let Self { graph, fps, budget_ms, .. } = self;
        let [memory, weights, scratch, io] =
            [self.memory_bytes, self.weight_bytes, self.scratch_bytes, self.io_bytes]
                .map(|len| count(len, "byte"));
        let is_excluded = self.memory_bytes == self.weight_bytes + self.scratch_bytes;
        let io =
            format!("{io} of inputs and outputs{}", if is_excluded { " excluded" } else { "" });
        let [each, mean, peak] = [
            self.multiply_adds as f64,
            self.multiply_adds_per_second,
            self.peak_multiply_adds_per_second,
        ]
        .map(|count| count / 1e6);
        [
            format!(
                "graph '{graph}' needs {memory}: {weights} of weights, {scratch} of scratch, {io}"
            ),
            format!(
                "graph '{graph}' does {each:.3} MMAC an inference: {mean:.3} MMAC/s at {fps} fps, \
                 and {peak:.3} MMAC/s to end each within {budget_ms:.1} ms"
            ),
        ]
    }
}

fn scratch(graph: &Graph) -> usize {
    let mut last_reader: Vec<_> =
        graph.consumers().iter().map(|nodes| nodes.last().copied()).collect();
    graph.outputs.iter().for_each(|id| last_reader[id.index()] = None);
    let mut freed = vec![0; graph.nodes.len()];
    let (mut live, mut most) = (0, 0);
    for (index, node) in graph.nodes.iter().enumerate() {
        for &id in &node.outputs {
            if let Some(reader) = last_reader[id.index()] {
                live += graph[id].ty.byte_len();
                freed[reader] += graph[id].ty.byte_len();
            }
        }
        most = most.max(live);
        live -= freed[index];
    }
    most
}

fn multiply_adds(graph: &Graph, node: &Node) -> u64 {
    match node.op {
        Op::Lstm(_) | Op::Gru(_) => {
            let matrices = node.inputs[1..].iter().map(|&id| &graph[id]);
            let matrices = matrices.filter(|tensor| tensor.data.is_some() && tensor.ty.rank() == 2);
            let rows: usize = graph[node.inputs[0]].ty.shape.iter().rev().skip(1).product();
            rows as u64 * matrices.map(|tensor| tensor.ty.elements() as u64).sum::<u64>()
        }
        _ if is_product(&node.op) => qairn_quant::multiply_adds(graph, node) as u64,
        _ => 0,
    }
}
