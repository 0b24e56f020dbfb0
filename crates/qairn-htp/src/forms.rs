//! Forms of ops that the HTP lacks or gets wrong, restated as others.

use qairn_ir::{Binary, Detection, Node, Op, Unary};

use crate::editor::{Editor, Outcome};
use crate::{arithmetic, filters, indexing, spatial};

pub fn restate(editor: &mut Editor, node: &Node) -> Outcome {
    let (x, y) = (editor.ty(node.inputs[0]), editor.ty(node.outputs[0]));
    match node.op {
        Op::Pool2d(pool) => spatial::pool(editor, node, pool),
        Op::Resize { size, interpolation, coordinates } => {
            spatial::resize(editor, node, size, interpolation, coordinates)
        }
        Op::Conv2d { window, groups }
            if filters::is_uneven(&editor.graph, node, window, groups) =>
        {
            filters::even(editor, node, window, groups)
        }
        Op::Conv3d { window, groups } => filters::padded_volume(editor, node, window, groups),
        Op::TransposeConv2d { window, groups, output_padding } => {
            filters::plain_transposed(editor, node, window, groups, output_padding)
        }
        Op::Gather { .. }
        | Op::GatherElements { .. }
        | Op::GatherNd { .. }
        | Op::ScatterElements { .. }
        | Op::ScatterNd { .. } => indexing::indexed(editor, node),
        Op::OneHot { depth, axis, on, off } if y.quant.is_some() => {
            indexing::one_hot(editor, node, depth, axis, [on, off])
        }
        Op::NonMaxSuppression(rule) => indexing::suppression(editor, node, rule),
        Op::Detection(Detection::DetectionOutput { .. }) => indexing::float_boxes(editor, node),
        Op::Softmax { axis, beta, log } if axis + 1 < x.rank() => {
            arithmetic::last_softmax(editor, node, axis, beta, log)
        }
        Op::CumulativeSum { axis, exclusive, reverse } => {
            arithmetic::plain_sum(editor, node, axis, exclusive, reverse)
        }
        Op::Cast { to } if x.is_real() && to.integer_range().is_some() => {
            arithmetic::truncation(editor, node)
        }
        Op::Unary(Unary::Clamp { min, max }) => arithmetic::explicit_clamp(editor, node, min, max),
        Op::Unary(Unary::HardSwish) if x.quant.is_some() => arithmetic::hard_swish(editor, node),
        Op::Binary(Binary::Mul) => arithmetic::modest_factor(editor, node),
        Op::Unary(Unary::Reciprocal) => arithmetic::reciprocal(editor, node),
        Op::Unary(Unary::Log) => arithmetic::coarse_log(editor, node),
        Op::Unary(Unary::Softplus) if x.quant.is_none() => arithmetic::softplus(editor, node),
        _ => Ok(None),
    }
}
