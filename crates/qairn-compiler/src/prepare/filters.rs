//! Convolutions that run as others, whose channels are several neighbouring output pixels.

use qairn_ir::{Array, Error, Node, Op, Quant, SliceRange, TensorId, Window};

use super::{Builder, float_type};

/// The most by which padding with zeros may multiply a transposed convolution's weights.
const MOST_GROWTH: usize = 16;
/// The channels that a kernel computes for the price of one.
pub(super) const LANES: usize = 16;

/// A convolution that computes a block of outputs for each of its own.
struct Blocked {
    block: [usize; 2],
    /// The number of blocks, down and across.
    blocks: [usize; 2],
    /// The outputs to cut from the start.
    cut: [usize; 2],
    taps: [usize; 2],
    window: Window<2>,
    groups: usize,
}

impl Builder {
    /// The node's result by such a convolution, if it needs or gains by one.
    pub(super) fn with_other_filter(&mut self, node: &Node) -> Result<Option<TensorId>, Error> {
        if node.inputs[1..].iter().any(|&input| self.graph[input].data.is_none()) {
            return Ok(None);
        }
        match node.op {
            Op::TransposeConv2d { window, groups, .. } => {
                self.transposed_conv(node, window, groups)
            }
            Op::Conv2d { window, groups: 1 } => self.narrow_conv(node, window),
            Op::Conv2d { window, groups } => self.narrow_groups(node, window, groups),
            Op::Conv3d { window, groups } => self.conv3d(node, window, groups).map(Some),
            _ => Ok(None),
        }
    }

    /// Constant weights in a form whose taps can be moved: floats, unless each output channel has
    /// one grid.
    pub(super) fn with_channel_grids(&mut self, mut weights: TensorId) -> Result<Array, Error> {
        if self.ty(weights).encodings_along(self.ty(weights).rank() - 1).is_none() {
            weights = self.converted(weights, &float_type(self.ty(weights)))?;
        }
        Ok(self.graph[weights].array().expect("the weights are constant"))
    }

    /// The outputs that share a position within the stride meet the same taps, so each input pixel
    /// gives a block of stride by stride outputs.
    fn transposed_conv(
        &mut self,
        node: &Node,
        window: Window<2>,
        groups: usize,
    ) -> Result<Option<TensorId>, Error> {
        let [image, filter, result] =
            [node.inputs[0], node.inputs[1], node.outputs[0]].map(|tensor| self.shape(tensor));
        let block = window.stride;
        // With no stride, a dilation stays one. Otherwise it is spelt out in zeros.
        let dilation = [0, 1].map(|axis| if block[axis] == 1 { window.dilation[axis] } else { 1 });
        let spacing = [0, 1].map(|axis| window.dilation[axis] / dilation[axis]);
        let taps =
            [0, 1].map(|axis| ((filter[axis] - 1) * spacing[axis] + 1).div_ceil(block[axis]));
        let grown = [taps, block].concat().into_iter().fold(1, usize::saturating_mul);
        if grown > MOST_GROWTH * filter[0] * filter[1] {
            return Ok(None);
        }
        let (cut, before) =
            (window.pad.map(|pad| pad[0]), [0, 1].map(|axis| (taps[axis] - 1) * dilation[axis]));
        // Enough blocks to reach the last output, however much output padding that is.
        let blocks = [0, 1]
            .map(|axis| (cut[axis] + result[axis + 1]).div_ceil(block[axis]).max(image[axis + 1]));
        let window = Window {
            stride: [1; 2],
            dilation,
            pad: [0, 1].map(|axis| [before[axis], blocks[axis] - image[axis + 1]]),
        };
        let place = |axis: usize, tap: usize| {
            let position = tap * spacing[axis];
            vec![(taps[axis] - 1 - position / block[axis], position % block[axis])]
        };
        self.blocked(node, Blocked { block, blocks, cut, taps, window, groups }, place).map(Some)
    }

    /// A few output channels leave most lanes idle. Neighbours along a row can fill them, with a
    /// wider filter.
    fn narrow_conv(&mut self, node: &Node, window: Window<2>) -> Result<Option<TensorId>, Error> {
        let [image, filter, result] =
            [node.inputs[0], node.inputs[1], node.outputs[0]].map(|tensor| self.shape(tensor));
        let (pixels, stride) = (LANES / filter[3], window.stride[1]);
        if pixels < 3 || result[2] < 4 * pixels || window.dilation[1] != 1 || 2 * stride > filter[1]
        {
            return Ok(None);
        }
        let (across, taps) =
            (result[2].div_ceil(pixels), [filter[0], filter[1] + (pixels - 1) * stride]);
        let after =
            ((across - 1) * pixels * stride + taps[1]).saturating_sub(window.pad[1][0] + image[2]);
        let window = Window {
            stride: [window.stride[0], pixels * stride],
            pad: [window.pad[0], [window.pad[1][0], after]],
            ..window
        };
        let place = |axis: usize, tap: usize| {
            (0..[1, pixels][axis]).map(|phase| (tap + phase * stride, phase)).collect()
        };
        self.blocked(
            node,
            Blocked {
                block: [1, pixels],
                blocks: [result[1], across],
                cut: [0; 2],
                taps,
                window,
                groups: 1,
            },
            place,
        )
        .map(Some)
    }

    /// Computes the node in blocks. Along each axis, `place` gives the new taps that an old one
    /// becomes, each with the position in the block that it serves.
    fn blocked(
        &mut self,
        node: &Node,
        plan: Blocked,
        place: impl Fn(usize, usize) -> Vec<(usize, usize)>,
    ) -> Result<TensorId, Error> {
        let Blocked { block, blocks, cut, taps, window, groups } = plan;
        let (source, result) =
            (self.with_channel_grids(node.inputs[1])?, self.ty(node.outputs[0]).clone());
        let (filter, phases) = (&source.ty.shape, block[0] * block[1]);
        let group_outputs = filter[3] / groups;
        // The block's channels are ordered by group, then phase, then channel.
        let channels = || {
            (0..phases * filter[3]).map(|channel| {
                channel / (phases * group_outputs) * group_outputs + channel % group_outputs
            })
        };

        let mut ty = source.ty.with_shape([taps[0], taps[1], filter[2], phases * filter[3]]);
        if let Some(Quant::PerAxis { encodings, .. }) = &mut ty.quant {
            *encodings = channels().map(|channel| encodings[channel]).collect();
        }
        ty.verify().map_err(|reason| node.error(reason))?;
        let mut bytes = Array::from_reals(ty.clone(), vec![0.0; ty.elements()]).bytes.to_vec();
        let run_len = group_outputs * ty.dtype.size();
        for (old, runs) in source.bytes.chunks_exact(filter[2] * groups * run_len).enumerate() {
            for (y, phase_y) in place(0, old / filter[1]) {
                for (x, phase_x) in place(1, old % filter[1]) {
                    let (first, phase) =
                        ((y * taps[1] + x) * filter[2] * groups, phase_y * block[1] + phase_x);
                    for (index, run) in (first..).zip(runs.chunks_exact(run_len)) {
                        bytes[(index * phases + phase) * run_len..][..run_len].copy_from_slice(run);
                    }
                }
            }
        }
        let mut operands = vec![node.inputs[0], self.constant(Array { ty, bytes: bytes.into() })];
        if let Some(bias) = node.inputs.get(2).and_then(|&bias| self.graph[bias].value()) {
            let bias = bias.reals();
            operands.push(self.constant(Array::new(
                [phases * filter[3]],
                channels().map(|channel| bias[channel]).collect(),
            )));
        }

        let conv = self.apply(Op::Conv2d { window, groups }, &operands)?;
        self.graph[conv].ty = result.with_shape(self.shape(conv));
        let split =
            [result.shape[0], blocks[0], blocks[1], groups, block[0], block[1], group_outputs];
        let whole = [result.shape[0], blocks[0] * block[0], blocks[1] * block[1], filter[3]];
        let spread = self.shuffle(conv, &split, &[0, 1, 4, 2, 5, 3, 6], &whole)?;
        let mut ranges = self.whole_ranges(spread);
        for axis in 0..2 {
            ranges[axis + 1] =
                SliceRange { start: cut[axis], len: result.shape[axis + 1], step: 1 };
        }
        self.apply(Op::Slice { ranges }, &[spread])
    }
}
