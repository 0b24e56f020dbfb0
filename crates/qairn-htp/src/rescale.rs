//! Fixed-point products on an HTP before v73, which rescales their sums coarsely.
//!
//! Its factor from sums to output codes has 11 bits. The output's zero point goes through that factor
//! too, so each channel is off by up to 1/2048 of it: 16 codes, of the few hundred that a typical
//! 16-bit value has. It also rounds down at several steps. Both errors are the same at every position,
//! so later layers do not average them out.

use qairn_ir::kinds::is_product;
use qairn_ir::{Array, Graph, Node, Op, Quant, TensorType, passes};
use qairn_quant::target::has_bias_on_grid;

/// The first version that needs none of this.
pub const EXACT_ARCH: u32 = 73;

/// The significant bits of the factor.
const FACTOR_BITS: u32 = 11;
/// From half of this down, the HTP may give an end of the grid for a whole channel.
const LEAST_FACTOR: f32 = 1.0 / (1 << 22) as f32;
/// What a 16-bit product loses on average, in steps of its sums: their low byte, and the bias's.
const LOST_FROM_SUMS: f32 = 256.0;
/// What an 8-bit product loses on average, in codes of its output.
const LOST_FROM_CODES: f32 = 1.0 / 32.0;

/// Moves the scales of second factors to where the HTP's factor is exact, and gives biases what it
/// will lose.
pub fn make_exact(graph: &mut Graph) {
    let (readers, producers) = (graph.consumers(), graph.producers());
    let mut is_private = Vec::from_iter(readers.iter().map(|readers| readers.len() == 1));
    graph.outputs.iter().for_each(|id| is_private[id.index()] = false);
    for index in 0..graph.nodes.len() {
        let mut node = graph.nodes[index].clone();
        let Some(exact) = factors(graph, &node) else { continue };
        let (second, is_too_small) = (node.inputs[1], exact.iter().any(|&it| it < LEAST_FACTOR));
        let has_bias = node.inputs.get(2).is_some_and(|&id| graph[id].ty.bits() != 8);
        if has_bias && !(graph[node.inputs[2]].data.is_some() && has_bias_on_grid(graph, &node)) {
            continue;
        }

        let factors = Vec::from_iter(exact.iter().map(|it| nearest_factor(it.max(LEAST_FACTOR))));
        let moved = |ty: &TensorType| {
            let mut ty = ty.clone();
            for ((scale, &factor), &exact) in scales(&mut ty).zip(&factors).zip(&exact) {
                *scale = (f64::from(*scale) * f64::from(factor) / f64::from(exact)) as f32;
            }
            ty
        };
        let ty = moved(&graph[second].ty);
        let is_converted =
            || producers[second.index()].is_some_and(|at| graph.nodes[at].op == Op::Convert);
        match graph[second].value() {
            Some(weights) if is_too_small => {
                let coarser = Array::from_reals(ty, weights.reals().into());
                node.inputs[1] = graph.add_constant(graph[second].name.clone(), coarser);
            }
            // Stored codes move by no more than the HTP would move them. A conversion writes any grid.
            value if is_private[second.index()] && (value.is_some() || is_converted()) => {
                graph[second].ty = ty;
            }
            _ => continue,
        }
        if has_bias && let Some(bias) = graph[node.inputs[2]].value() {
            let output = &graph[node.outputs[0]].ty;
            let step = output.encoding().map_or(0.0, |grid| grid.scale);
            let lost =
                |factor| if output.bits() > 8 { LOST_FROM_SUMS * factor } else { LOST_FROM_CODES };
            let values = bias.reals().into_owned().into_iter().zip(factors.iter().cycle());
            let values = values.map(|(value, &factor)| value + lost(factor) * step).collect();
            let bias = Array::from_reals(moved(bias.ty), values);
            node.inputs[2] = graph.add_constant(graph[node.inputs[2]].name.clone(), bias);
        }
        graph.nodes[index] = node;
    }
    passes::remove_unused(graph);
    graph.make_names_unique();
}

/// Whether a product's sums are so much finer than its output that the HTP gets it wrong.
pub fn underflows(graph: &Graph, node: &Node) -> bool {
    factors(graph, node).into_iter().flatten().any(|factor| factor < 0.51 * LEAST_FACTOR)
}

/// From a fixed-point product's sums to its output's codes: one factor, or one for each channel.
fn factors(graph: &Graph, node: &Node) -> Option<Vec<f32>> {
    let second = graph[*node.inputs.get(1).filter(|_| is_product(&node.op))?].ty.quant.as_ref()?;
    let [input, output] = [node.inputs[0], node.outputs[0]].map(|id| graph[id].ty.encoding());
    let ratio = f64::from(input?.scale) / f64::from(output?.scale);
    let factors = second.encodings().iter().map(|grid| (f64::from(grid.scale) * ratio) as f32);
    let factors = factors.map(|factor| factor.clamp(1e-36, 1e36));
    (!matches!(second, Quant::PerBlock { .. })).then(|| factors.collect())
}

fn scales(ty: &mut TensorType) -> impl Iterator<Item = &mut f32> {
    let grids = match &mut ty.quant {
        None => &mut [],
        Some(Quant::PerTensor(grid)) => std::slice::from_mut(grid),
        Some(
            Quant::PerAxis { encodings, .. }
            | Quant::Narrow { encodings, .. }
            | Quant::Lpbq { encodings, .. }
            | Quant::PerBlock { encodings, .. },
        ) => encodings,
    };
    grids.iter_mut().map(|grid| &mut grid.scale)
}

fn nearest_factor(exact: f32) -> f32 {
    const DROPPED: u32 = f32::MANTISSA_DIGITS - FACTOR_BITS;
    f32::from_bits((exact.to_bits() + (1 << (DROPPED - 1))) >> DROPPED << DROPPED)
}
