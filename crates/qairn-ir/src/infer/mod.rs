//! The shape and type rule of every op.
//!
//! Ops and types come from files, so a rule assumes nothing about either. What the rules accept, the
//! interpreter computes without further checks.

mod detection;
mod indexing;
mod layout;
mod math;
mod recurrent;
mod spatial;

use crate::{DType, Op, TensorType, check_shape};

type Rule<T = TensorType> = Result<T, String>;

impl Op {
    /// The types of the outputs, or the reason why the op cannot take these inputs.
    ///
    /// Outputs are stored like the first real operand, or as `F32` where there is none or its grids
    /// cannot follow their axis. A node may declare any other real type in place of a real one.
    pub fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>, String> {
        let (fewest, most) = self.input_counts();
        if !(fewest..=most).contains(&inputs.len()) {
            let expected = match most {
                usize::MAX => format!("{fewest} or more"),
                _ if most == fewest => format!("{fewest}"),
                _ => format!("{fewest} to {most}"),
            };
            return Err(format!("it has {} inputs, but takes {expected}", inputs.len()));
        }
        inputs.iter().try_for_each(|input| check_shape(&input.shape))?;
        let outputs = self.output_types(inputs)?;
        outputs.iter().try_for_each(|output| check_shape(&output.shape))?;
        Ok(outputs)
    }

    /// The fewest and the most inputs.
    fn input_counts(&self) -> (usize, usize) {
        match self {
            Self::Concat { .. }
            | Self::Lstm(_)
            | Self::Gru(_)
            | Self::If(_)
            | Self::Detection(_) => (1, usize::MAX),
            Self::Conv2d { .. }
            | Self::Conv3d { .. }
            | Self::TransposeConv2d { .. }
            | Self::FullyConnected { .. }
            | Self::MatMul { .. } => (2, 3),
            Self::RmsNorm { .. }
            | Self::Binary(_)
            | Self::Gather { .. }
            | Self::GatherElements { .. }
            | Self::GatherNd { .. }
            | Self::NonMaxSuppression(_)
            | Self::GridSample { .. } => (2, 2),
            Self::BatchNorm
            | Self::LayerNorm { .. }
            | Self::GroupNorm { .. }
            | Self::Select
            | Self::ScatterElements { .. }
            | Self::ScatterNd { .. } => (3, 3),
            _ => (1, 1),
        }
    }

    fn output_types(&self, inputs: &[&TensorType]) -> Rule<Vec<TensorType>> {
        let x = inputs[0];
        let output = match self {
            Self::Conv2d { window, groups } => spatial::conv(inputs, window, *groups),
            Self::Conv3d { window, groups } => spatial::conv(inputs, window, *groups),
            Self::TransposeConv2d { window, groups, output_padding } => {
                spatial::transpose_conv(inputs, window, *groups, *output_padding)
            }
            Self::FullyConnected { keep_dims } => math::fully_connected(inputs, *keep_dims),
            Self::MatMul { transpose_a, transpose_b } => {
                math::matmul(inputs, *transpose_a, *transpose_b)
            }
            Self::Pool2d(pool) => spatial::pool(x, pool),
            Self::Pool3d(pool) => spatial::pool(x, pool),
            Self::BatchNorm => math::normalization(inputs, &[last_axis(x)?]),
            Self::LayerNorm { axes, .. } | Self::RmsNorm { axes, .. } => {
                math::normalization(inputs, axes)
            }
            Self::GroupNorm { groups, .. } => math::group_norm(inputs, *groups),
            Self::L2Norm { axis, .. } | Self::Softmax { axis, .. } => {
                math::normalization(inputs, &[*axis])
            }
            Self::Lrn { .. } => math::normalization(inputs, &[last_axis(x)?]),
            Self::Unary(function) => math::unary(x, *function),
            Self::Binary(function) => math::binary(x, inputs[1], *function),
            Self::Select => math::select(x, inputs[1], inputs[2]),
            Self::Reduce { kind, axes, keep_dims } => math::reduce(x, *kind, axes, *keep_dims),
            Self::Arg { axis, keep_dims, .. } => math::arg(x, *axis, *keep_dims),
            Self::TopK { k, .. } => return math::top_k(x, *k),
            Self::CumulativeSum { axis, .. } => math::cumulative_sum(x, *axis),
            Self::Convert => real("the input", x).map(|()| TensorType::new(DType::F32, &*x.shape)),
            Self::Cast { to } => Ok(TensorType::new(*to, &*x.shape)),
            Self::Reinterpret => Ok(TensorType::new(x.dtype, &*x.shape)),
            Self::Reshape { shape } => layout::reshape(x, shape),
            Self::Transpose { perm } => layout::transpose(x, perm),
            Self::Concat { axis } => layout::concat(inputs, *axis),
            Self::Split { axis, sizes } => return layout::split(x, *axis, sizes),
            Self::Slice { ranges } => layout::slice(x, ranges),
            Self::Tile { multiples } => layout::tile(x, multiples),
            Self::Pad { mode, amounts } => layout::pad(x, *mode, amounts),
            Self::Gather { axis } => indexing::gather(x, inputs[1], *axis),
            Self::GatherElements { axis } => indexing::gather_elements(x, inputs[1], *axis),
            Self::GatherNd { batch_dims } => indexing::gather_nd(x, inputs[1], *batch_dims),
            Self::ScatterElements { axis, reduction } => {
                let addressed = indexing::gather_elements(x, inputs[1], *axis)?;
                indexing::scatter(x, &addressed.shape, inputs[2], *reduction)
            }
            Self::ScatterNd { reduction } => {
                let addressed = indexing::gather_nd(x, inputs[1], 0)?;
                indexing::scatter(x, &addressed.shape, inputs[2], *reduction)
            }
            Self::OneHot { depth, axis, .. } => indexing::one_hot(x, *depth, *axis),
            Self::DepthToSpace { block, .. } => layout::depth_to_space(x, *block),
            Self::SpaceToDepth { block, .. } => layout::space_to_depth(x, *block),
            Self::Resize { size, interpolation, .. } => spatial::resize(x, *size, *interpolation),
            Self::GridSample { .. } => spatial::grid_sample(x, inputs[1]),
            Self::Lstm(lstm) => return recurrent::lstm(inputs, lstm),
            Self::Gru(gru) => return recurrent::gru(inputs, gru),
            Self::NonMaxSuppression(rule) => {
                return detection::non_max_suppression(x, inputs[1], rule.max_per_class);
            }
            Self::Detection(op) => return detection::detect(inputs, op),
            Self::If(branches) => return branches.infer(x, &inputs[1..]),
        };
        Ok(vec![output?])
    }
}

/// The shape that both shapes stretch to, by NumPy's rules.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Vec<usize>, String> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (dim, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *dim == 1 {
            *dim = other;
        } else if other != 1 && other != *dim {
            return Err(format!("shapes {a:?} and {b:?} do not broadcast"));
        }
    }
    Ok(shape)
}

fn real(role: &str, x: &TensorType) -> Rule<()> {
    if x.is_real() {
        return Ok(());
    }
    Err(format!("{role} is {x}, but must be float or fixed-point"))
}

fn numeric(x: &TensorType) -> Rule<()> {
    if x.dtype == DType::Bool {
        return Err(format!("the input is {x}, but must hold numbers"));
    }
    Ok(())
}

/// Checks that two operands are both real, or of one plain type.
fn same_kind(a: &TensorType, b: &TensorType) -> Rule<()> {
    if a.is_real() && b.is_real() || a.same_elements(b) {
        return Ok(());
    }
    Err(format!("{a} and {b} hold different kinds of element; cast one of them"))
}

fn shaped(role: &str, x: &TensorType, shape: &[usize]) -> Rule<()> {
    if x.shape == shape {
        return Ok(());
    }
    Err(format!("{role} has shape {:?}, but must have {shape:?}", x.shape))
}

fn ranked(role: &str, x: &TensorType, rank: usize) -> Rule<()> {
    if x.rank() == rank {
        return Ok(());
    }
    Err(format!("{role} has shape {:?}, but must have rank {rank}", x.shape))
}

fn dims<const N: usize>(role: &str, x: &TensorType) -> Rule<[usize; N]> {
    ranked(role, x, N)?;
    Ok(std::array::from_fn(|axis| x.shape[axis]))
}

/// The length of `axis`.
fn dim(x: &TensorType, axis: usize) -> Rule<usize> {
    x.shape.get(axis).copied().ok_or_else(|| format!("shape {:?} has no axis {axis}", x.shape))
}

fn last_axis(x: &TensorType) -> Rule<usize> {
    x.rank().checked_sub(1).ok_or_else(|| format!("{x} is a scalar, but must have an axis"))
}

/// The shape of `x` with another length along an axis that it has.
fn resized(x: &TensorType, axis: usize, len: usize) -> Vec<usize> {
    let mut shape = x.shape.clone();
    shape[axis] = len;
    shape
}

/// Checks the optional third input of a convolution or product.
fn bias(inputs: &[&TensorType], channels: usize) -> Rule<()> {
    inputs.get(2).map_or(Ok(()), |bias| shaped("the bias", bias, &[channels]))
}
