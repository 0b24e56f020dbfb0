//! Functions and sums in the forms that the HTP gets right.

use qairn_ir::{Array, Binary, DType, Encoding, Node, Op, PadMode, SliceRange, TensorType, Unary};
use qairn_quant::target::widened;

use crate::editor::{Editor, Outcome};

/// On a finer grid than this, the HTP's 16-bit logarithm is the lowest code throughout.
const FINEST_LOG_STEP: f32 = 1.0 / 4096.0;

/// The HTP has a softmax only along the last axis.
pub fn last_softmax(
    editor: &mut Editor,
    node: &Node,
    axis: usize,
    beta: f32,
    log: bool,
) -> Outcome {
    let shape = editor.shape(node.inputs[0]);
    let [before, after] = [&shape[..axis], &shape[axis + 1..]].map(|dims| dims.iter().product());
    let swap = Op::Transpose { perm: vec![0, 2, 1] };
    let x = editor.reshape(node.inputs[0], [before, shape[axis], after])?;
    let x = editor.apply(swap.clone(), &[x])?;
    let y = editor.apply_as(Op::Softmax { axis: 2, beta, log }, &[x], node)?;
    Ok(Some(vec![editor.apply(swap, &y)?]))
}

/// A running sum that goes forward and includes each element. In 8 bits the HTP gets it wrong.
pub fn plain_sum(
    editor: &mut Editor,
    node: &Node,
    axis: usize,
    exclusive: bool,
    reverse: bool,
) -> Outcome {
    let (mut x, shape) = (node.inputs[0], editor.shape(node.inputs[0]));
    let along = |start, step| {
        let range = |(own, &len)| {
            if own == axis {
                SliceRange { start, len, step }
            } else {
                SliceRange { start: 0, len, step: 1 }
            }
        };
        Op::Slice { ranges: shape.iter().enumerate().map(range).collect() }
    };
    let flip = along(shape[axis] - 1, -1);
    if reverse {
        x = editor.apply(flip.clone(), &[x])?;
    }
    if exclusive {
        let amounts = (0..shape.len()).map(|own| [usize::from(own == axis), 0]).collect();
        x = editor.apply(Op::Pad { mode: PadMode::Constant(0.0), amounts }, &[x])?;
        x = editor.apply(along(0, 1), &[x])?;
    }
    let op = Op::CumulativeSum { axis, exclusive: false, reverse: false };
    let y = editor.ty(node.outputs[0]);
    let wide = if y.is_real() { widened(y, 8) } else { y.clone() };
    let sums = vec![editor.apply_typed(op, &[x], &wide)?];
    Ok(Some(if reverse { vec![editor.apply(flip, &sums)?] } else { sums }))
}

/// The HTP's cast rounds to the nearest integer, so the fraction is cut off before it.
pub fn truncation(editor: &mut Editor, node: &Node) -> Outcome {
    let (x, ty) = (node.inputs[0], editor.ty(node.inputs[0]).clone());
    let whole = match ty.encoding().zip(ty.code_range()) {
        Some((grid, _)) if grid.scale.fract() == 0.0 => return Ok(None),
        Some((grid, (lowest, _))) if grid.scale < 1.0 => {
            let zero_point =
                ((i64::from(grid.zero_point) - lowest) as f32 * grid.scale).ceil() as i32;
            let dtype = if ty.bits() > 8 { DType::U16 } else { DType::U8 };
            TensorType::quantized(dtype, ty.shape, Encoding { scale: 1.0, zero_point })
        }
        _ => TensorType::new(DType::F32, ty.shape),
    };
    let zero = editor.constant(Array::new([1], vec![0f32]));
    let is_negative = editor.apply(Op::Binary(Binary::Less), &[x, zero])?;
    let up = editor.apply_typed(Op::Unary(Unary::Ceil), &[x], &whole)?;
    let down = editor.apply_typed(Op::Unary(Unary::Floor), &[x], &whole)?;
    let cut = editor.apply(Op::Select, &[is_negative, up, down])?;
    editor.apply_as(node.op.clone(), &[cut], node).map(Some)
}

/// The HTP drops a fixed-point clamp that follows a layer, and leaves its work to the ends of the grid.
/// A bound that lies inside the grid becomes a maximum or a minimum.
pub fn explicit_clamp(editor: &mut Editor, node: &Node, min: f32, max: f32) -> Outcome {
    let ty = editor.ty(node.outputs[0]);
    let Some((grid, (lowest, highest))) = ty.encoding().zip(ty.code_range()) else {
        return Ok(None);
    };
    let code = |bound: f32| (bound / grid.scale).round() + grid.zero_point as f32;
    let bounds = [
        (Binary::Max, min, code(min) > lowest as f32),
        (Binary::Min, max, code(max) < highest as f32),
    ];
    let (like, mut x) = (ty.with_shape([1]), node.inputs[0]);
    for (function, bound, _) in bounds.into_iter().filter(|&(.., is_inside)| is_inside) {
        let bound = editor.constant(Array::from_reals(like.clone(), vec![bound]));
        x = editor.apply_typed(Op::Binary(function), &[x, bound], &like)?;
    }
    Ok((x != node.inputs[0]).then(|| vec![x]))
}

/// After a layer, the HTP's fixed-point hard swish is `x / 2`.
pub fn hard_swish(editor: &mut Editor, node: &Node) -> Outcome {
    let (x, share) = (node.inputs[0], Encoding { scale: 1.0 / 65536.0, zero_point: 0 });
    let gate = Op::Unary(Unary::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 });
    let gate = editor.apply_typed(gate, &[x], &TensorType::quantized(DType::U16, [], share))?;
    editor.apply_as(Op::Binary(Binary::Mul), &[x, gate], node).map(Some)
}

/// The HTP folds a single factor into a grid, and fails to compile if that is as huge as a mask's. The
/// least that takes one step of the input past the output's ends gives the same codes.
pub fn modest_factor(editor: &mut Editor, node: &Node) -> Outcome {
    let modest = |at: usize| {
        let factor = editor.graph[node.inputs[at]].value().filter(|it| it.ty.elements() == 1)?;
        let (step, y) =
            (editor.ty(node.inputs[1 - at]).encoding()?.scale, editor.ty(node.outputs[0]));
        let (grid, (lowest, highest)) = y.encoding().zip(y.code_range())?;
        let enough = (highest - lowest) as f32 * grid.scale / step;
        let value = factor.reals()[0];
        let (shape, modest) = (&factor.ty.shape[..], enough.copysign(value));
        (value.abs() > enough).then(|| (at, Array::new(shape, vec![modest])))
    };
    let Some((at, factor)) = (0..2).find_map(modest) else { return Ok(None) };
    let mut inputs = node.inputs.clone();
    inputs[at] = editor.constant(factor);
    editor.apply_as(node.op.clone(), &inputs, node).map(Some)
}

pub fn reciprocal(editor: &mut Editor, node: &Node) -> Outcome {
    let one = editor.constant(Array::new([1], vec![1f32]));
    editor.apply_as(Op::Binary(Binary::Div), &[one, node.inputs[0]], node).map(Some)
}

pub fn coarse_log(editor: &mut Editor, node: &Node) -> Outcome {
    let is_wide = |id| editor.ty(id).quant.is_some() && editor.ty(id).bits() == 16;
    let (x, y) = (node.inputs[0], node.outputs[0]);
    // Legalizing gives an 8-bit result of a 16-bit input 256 times finer steps.
    let step = editor
        .ty(y)
        .encoding()
        .map(|grid| if is_wide(y) { grid.scale } else { grid.scale / 256.0 });
    if !(is_wide(x) || is_wide(y)) || step.is_none_or(|step| step >= FINEST_LOG_STEP) {
        return Ok(None);
    }
    // The source's grid holds zero and spans less than 16, so this one covers it.
    let (ty, lowest) = (editor.ty(y), editor.ty(y).code_range().unwrap_or_default().0);
    let below =
        ty.encoding().map_or(0.0, |grid| (i64::from(grid.zero_point) - lowest) as f32 * grid.scale);
    let grid = Encoding { scale: FINEST_LOG_STEP, zero_point: (below / FINEST_LOG_STEP) as i32 };
    let ty = TensorType::quantized(DType::U16, [], grid);
    Ok(Some(vec![editor.apply_typed(node.op.clone(), &[x], &ty)?]))
}

/// The HTP's own is off by up to 0.013. This is `max(x, 0) + ln(1 + exp(-|x|))`.
pub fn softplus(editor: &mut Editor, node: &Node) -> Outcome {
    let mut rest = node.inputs[0];
    for function in [Unary::Abs, Unary::Neg, Unary::Exp] {
        rest = editor.apply(Op::Unary(function), &[rest])?;
    }
    let one = editor.constant(Array::new([1], vec![1f32]));
    let rest = editor.apply(Op::Binary(Binary::Add), &[rest, one])?;
    let rest = editor.apply(Op::Unary(Unary::Log), &[rest])?;
    let ramp = editor.apply(Op::Unary(Unary::RELU), &node.inputs)?;
    editor.apply_as(Op::Binary(Binary::Add), &[ramp, rest], node).map(Some)
}
