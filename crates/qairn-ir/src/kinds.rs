//! The families of ops that passes, the quantizer and backends tell apart.

use crate::{Op, PadMode, Pool, PoolKind, Reduction};

/// Whether each output element follows from the same place in each input, once they are broadcast.
pub fn is_elementwise(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Convert | Op::Cast { .. } | Op::Reinterpret
    )
}

/// Whether each output element is an element of the first input, the only real one.
pub fn moves_elements(op: &Op) -> bool {
    match op {
        Op::Pad { mode, .. } => !matches!(mode, PadMode::Constant(_)),
        Op::Reshape { .. }
        | Op::Transpose { .. }
        | Op::Split { .. }
        | Op::Slice { .. }
        | Op::Tile { .. }
        | Op::Gather { .. }
        | Op::GatherElements { .. }
        | Op::GatherNd { .. }
        | Op::DepthToSpace { .. }
        | Op::SpaceToDepth { .. } => true,
        _ => false,
    }
}

/// Whether each result is one of the first input's elements, picked by place or by size.
pub fn picks_elements(op: &Op) -> bool {
    moves_elements(op)
        || matches!(
            op,
            Op::Pool2d(Pool { kind: PoolKind::Max, .. })
                | Op::Pool3d(Pool { kind: PoolKind::Max, .. })
                | Op::Reduce { kind: Reduction::Max | Reduction::Min, .. }
        )
}

/// For an op of the form `x, w; bias`, the axis of `w` that runs over the output channels.
pub fn weight_axis(op: &Op) -> Option<usize> {
    match op {
        Op::Conv2d { .. } | Op::TransposeConv2d { .. } => Some(3),
        Op::Conv3d { .. } => Some(4),
        Op::FullyConnected { .. } => Some(0),
        _ => None,
    }
}

/// Whether the op sums products of its first two inputs.
pub fn is_product(op: &Op) -> bool {
    weight_axis(op).is_some() || matches!(op, Op::MatMul { .. })
}
