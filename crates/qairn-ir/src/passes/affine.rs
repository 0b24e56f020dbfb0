//! Folding a scale and a shift for each channel into the weights of the op before.

use super::editor::{Editor, Rewrite, Rule};
use super::quantized::codes;
use super::scaling::scaled;
use crate::kinds::weight_axis;
use crate::{Array, Binary, Node, Op, TensorId};

pub const RULES: &[Rule] = &[fold_bias, fold_arithmetic];

/// Weights that other nodes read too are copied only up to this many elements.
const SMALL_WEIGHT: usize = 4096;

/// `x * scale + shift` along the last axis. A part that is absent does nothing.
pub struct Affine {
    pub scale: Option<Vec<f32>>,
    pub shift: Option<Vec<f32>>,
}

/// A constant's values for each index of the last axis of `x`, unless they vary along another.
fn per_channel(editor: &Editor, constant: TensorId, x: TensorId) -> Option<Vec<f32>> {
    let (value, &channels) = (editor.floats(constant)?, editor.shape(x).last()?);
    let is_row = value.ty.shape.iter().rev().skip(1).all(|&dim| dim == 1);
    is_row.then(|| value.reals().iter().copied().cycle().take(channels).collect())
}

/// `BatchNorm(op(x))`.
pub fn fold_batch_norm(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (Op::BatchNorm, &[x, scale, shift]) = (&node.op, &node.inputs[..]) else { return None };
    let (scale, shift) = (per_channel(editor, scale, x)?, per_channel(editor, shift, x)?);
    fold(editor, node, x, Affine { scale: Some(scale), shift: Some(shift) })
}

/// `op(x) + c`, `op(x) - c`, `op(x) * c` or `op(x) / c`.
fn fold_arithmetic(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let Op::Binary(function) = node.op else { return None };
    let side = [1, 0].into_iter().find(|&side| editor[node.inputs[side]].data.is_some())?;
    let x = node.inputs[1 - side];
    Target::find(editor, x).filter(|_| editor.shape(x) == editor.shape(node.outputs[0]))?;
    let values = per_channel(editor, node.inputs[side], x)?;
    let mapped = |map: fn(f32) -> f32| Some(values.iter().copied().map(map).collect());
    let (scale, shift) = match (function, side) {
        (Binary::Add, _) => (None, Some(values)),
        (Binary::Mul, _) => (Some(values), None),
        (Binary::Sub, 1) => (None, mapped(|value| -value)),
        (Binary::Sub, _) => (mapped(|_| -1.0), Some(values)),
        (Binary::Div, 1) => (mapped(f32::recip), None),
        _ => return None,
    };
    fold(editor, node, x, Affine { scale, shift })
}

/// `op(x) + b`, where the op has no bias yet: `b` becomes that as it is, quantized or not.
pub fn fold_bias(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (Op::Binary(Binary::Add), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(x, bias)| {
        let main = Target::find(editor, x)?.node;
        let bias = codes(editor, bias).filter(|_| !editor.is_float(main.inputs[0])).unwrap_or(bias);
        let channels = editor.shape(x).last_chunk::<1>()?;
        let fits = editor[bias].data.is_some() && editor.shape(bias) == channels;
        (fits && main.inputs.len() == 2 && weight_axis(&main.op).is_some()).then(|| {
            Rewrite::fused(&main, node, main.op.clone(), [main.inputs[0], main.inputs[1], bias])
        })?
    })
}

fn fold(editor: &mut Editor, node: &Node, x: TensorId, affine: Affine) -> Option<Rewrite> {
    let target = Target::find(editor, x)?;
    let inputs = target.inputs_with(editor, &affine)?;
    Rewrite::fused(&target.node, node, target.node.op.clone(), inputs)
}

/// A node of the form `x, weight; bias`, with a constant weight, whose float result has one reader.
pub struct Target {
    pub node: Node,
    /// The weight's axis that matches the result's last.
    axis: usize,
}

impl Target {
    pub fn find(editor: &Editor, result: TensorId) -> Option<Self> {
        let node = editor.private_producer(result).filter(|_| editor.is_float(result))?;
        let axis = match &node.op {
            Op::BatchNorm | Op::GroupNorm { .. } => 0,
            Op::LayerNorm { axes, .. } | Op::RmsNorm { axes, .. } => {
                (axes.last()? + 1 == editor.shape(result).len() && axes.len() == 1).then_some(0)?
            }
            other => weight_axis(other)?,
        };
        let has_weight = editor[node.inputs[1]].data.as_ref().is_some_and(|data| !data.is_empty());
        has_weight.then(|| Self { node: node.clone(), axis })
    }

    /// The inputs that make the node apply `affine` too, if its constants allow that.
    pub fn inputs_with(&self, editor: &mut Editor, affine: &Affine) -> Option<Vec<TensorId>> {
        let (x, weight_id, bias_id) =
            (self.node.inputs[0], self.node.inputs[1], self.node.inputs.get(2));
        let Affine { scale, shift } = affine;
        let is_too_large =
            editor.readers(weight_id) > 1 && editor[weight_id].ty.elements() > SMALL_WEIGHT;
        if scale.is_some() && is_too_large
            || shift.is_some() && matches!(self.node.op, Op::RmsNorm { .. })
            || scale.iter().chain(shift).flatten().any(|value| !value.is_finite())
        {
            return None;
        }
        let mut bias = match bias_id {
            Some(&id) => Some(editor[id].array()?),
            None => None,
        };
        let mut weight = None;
        if let Some(scale) = scale {
            editor.budget.spend(editor[weight_id].ty.byte_len()).ok()?;
            weight = Some(scaled(&editor[weight_id].array()?, self.axis, scale)?);
            if let Some(bias) = &mut bias {
                *bias = scaled(bias, 0, scale)?;
            }
        }
        if let Some(shift) = shift {
            editor.budget.spend(size_of_val(&shift[..])).ok()?;
            let mut sum = shift.clone();
            if let Some(bias) = &bias {
                sum.iter_mut().zip(bias.view().reals().iter()).for_each(|(sum, bias)| *sum += bias);
            }
            bias = Some(Array::new([sum.len()], sum));
        }
        let weight =
            weight.map_or(weight_id, |weight| editor.constant(weight_id, "_scaled", weight));
        let (like, suffix) = bias_id.map_or((self.node.outputs[0], "_bias"), |&id| (id, "_folded"));
        let bias = bias.map(|bias| editor.constant(like, suffix, bias));
        Some([x, weight].into_iter().chain(bias).collect())
    }
}
