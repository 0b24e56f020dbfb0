//! Float constants that float16 cannot hold, as the HTP computes in that whatever the types say.

use qairn_ir::{Array, Binary, Graph, Node, Op, TensorId};
use qairn_quant::names::{some_of, source_name};

/// The largest float16.
pub const LARGEST: f32 = 65504.0;

/// What a mask becomes. The sum of two still fits, and no score comes near it.
const MASK: f32 = 30000.0;

/// From this size on, a value is taken to stand for infinity.
const HUGE: f32 = 1e6;

/// Whether a constant has a value that float16 turns into infinity.
pub fn overflows(graph: &Graph, id: TensorId) -> bool {
    let value = graph[id].value().filter(|value| value.ty.dtype.is_float());
    value.is_some_and(|value| {
        value.reals().iter().any(|real| real.is_finite() && real.abs() > LARGEST)
    })
}

/// Gives masks a size that fits, where infinity would lead to NaN, and notes where.
pub fn shrink_masks(graph: &mut Graph) -> Option<String> {
    let mut changed = Vec::new();
    for index in 0..graph.nodes.len() {
        for position in 0..graph.nodes[index].inputs.len() {
            let Some(value) = shrunk(graph, &graph.nodes[index], position) else { continue };
            let name = format!("{}_shrunk", graph[graph.nodes[index].inputs[position]].name);
            graph.nodes[index].inputs[position] = graph.add_constant(name, value);
            changed.push(source_name(&graph.nodes[index].name).to_owned());
        }
    }
    let nodes = (!changed.is_empty()).then(|| some_of(&changed))?;
    qairn_ir::passes::remove_unused(graph);
    graph.make_names_unique();
    Some(format!("at {nodes}, a mask is cut to a size of {MASK}, as the HTP computes in float16"))
}

fn shrunk(graph: &Graph, node: &Node, position: usize) -> Option<Array> {
    let is_mask: fn(f32) -> bool = match node.op {
        Op::Select | Op::Binary(Binary::Add | Binary::Sub) => |real| real.abs() >= HUGE,
        // A large positive factor is more likely a scale.
        Op::Binary(Binary::Mul) => |real| real <= -HUGE,
        _ => return None,
    };
    let value = graph[node.inputs[position]].value().filter(|value| value.ty.dtype.is_float())?;
    let reals = value.reals();
    let cut = |&real: &f32| if is_mask(real) { MASK.copysign(real) } else { real };
    reals
        .iter()
        .any(|&real| is_mask(real))
        .then(|| Array::from_reals(value.ty.clone(), reals.iter().map(cut).collect()))
}
