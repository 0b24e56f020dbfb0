//! Computing the nodes whose inputs are all constant.

use super::editor::{Editor, Rewrite};
use crate::interpreter::evaluate_shared;
use crate::kinds::{is_product, moves_elements};
use crate::{Array, Error, Node, Op, TensorType};

/// A result may always be this many bytes; a larger one must be in proportion to its inputs.
const SMALL_RESULT: usize = 16 << 20;
/// Turning bytes into `F32` is the most that a large constant may grow.
const GROWTH: usize = 4;

/// The interpreter widens each integer operand to 16 bytes.
const INTEGER_WORK: usize = 32;

/// Folds constants within a budget. A node that is too costly stays, and is computed at run time.
#[derive(Default)]
pub struct Folder {
    /// Whether fixed-point constants may be turned into floats.
    pub dequantize: bool,
    /// The first node that met a value it cannot take.
    pub error: Option<Error>,
}

impl Folder {
    pub fn fold(&mut self, editor: &mut Editor, node: &Node) -> Option<Rewrite> {
        node.inputs.iter().all(|&id| editor[id].data.is_some()).then_some(())?;
        let inputs: Vec<_> = node.inputs.iter().filter_map(|&id| editor[id].array()).collect();
        let outputs = editor.graph().types(&node.outputs);
        let (x, y) = (&inputs[0].ty, outputs[0]);
        let cost = match node.op {
            Op::Reshape { .. } if x == y => return Rewrite::same(node.inputs[0]),
            Op::Reshape { .. } if x.same_elements(y) => 0,
            Op::Reinterpret => 0,
            Op::Convert if !self.dequantize && x.quant.is_some() && y.quant.is_none() => {
                return None;
            }
            _ => cost(&node.op, &inputs, &outputs)?,
        };
        editor.budget.spend(cost).ok()?;
        let values = evaluate_shared(&node.op, &inputs, &editor.graph().types(&node.outputs))
            .map_err(|reason| self.error.get_or_insert(node.error(reason)))
            .ok()?;
        // Encodings files know weights by the name of the initializer.
        let is_same_value = matches!(
            node.op,
            Op::Reshape { .. } | Op::Transpose { .. } | Op::Convert | Op::Reinterpret
        );
        let names = if is_same_value { &node.inputs } else { &node.outputs };
        let constants =
            values.into_iter().zip(names).map(|(v, &like)| editor.constant(like, "", v));
        Some(Rewrite::Same(constants.collect()))
    }
}

/// A bound on the work of evaluating an op, unless it has none or its result is out of proportion.
fn cost(op: &Op, inputs: &[Array], outputs: &[&TensorType]) -> Option<usize> {
    let read: usize = inputs.iter().map(|input| input.bytes.len()).sum();
    let written = outputs.iter().map(|ty| ty.byte_len()).fold(0, usize::saturating_add);
    if written > SMALL_RESULT.max(read.saturating_mul(GROWTH)) {
        return None;
    }
    let (x, y) = (&inputs[0].ty, outputs[0]);
    let product = |sizes: &[usize]| sizes.iter().copied().fold(1, usize::saturating_mul);
    let steps = match op {
        _ if moves_elements(op) => return Some(written),
        Op::MatMul { transpose_a, .. } => x.shape[x.rank() - 1 - usize::from(*transpose_a)],
        _ if is_product(op) => inputs[1].ty.elements() / y.shape.last().map_or(1, |&n| n.max(1)),
        Op::Pool2d(pool) => product(&pool.size),
        Op::Pool3d(pool) => product(&pool.size),
        Op::Lrn { radius, .. } => radius.saturating_mul(2),
        Op::Unary(_) | Op::Binary(_) if !x.is_real() => INTEGER_WORK,
        Op::Lstm(_) | Op::Gru(_) | Op::NonMaxSuppression(_) | Op::Detection(_) | Op::If(_) => {
            return None;
        }
        _ => 0,
    };
    Some(steps.saturating_mul(y.elements()).max(read).max(written))
}
