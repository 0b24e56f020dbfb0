//! Convolution and pooling over one to three spatial axes, channels first.

use qairn_ir::{DType, Op, PadMode, Pool, PoolKind, Reduction, TensorType, Window};

use super::{Result, Value, count, ensure};

/// How a filter moves, with one entry for each spatial axis.
#[derive(Clone)]
pub struct Sliding {
    pub size: Vec<usize>,
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    pub padding: Padding,
    /// Rounds the number of pooling windows up.
    pub ceil: bool,
}

/// What is added around each spatial axis.
#[derive(Clone)]
pub enum Padding {
    /// `[before, after]`.
    Explicit(Vec<[usize; 2]>),
    /// Enough for `ceil(input / stride)` outputs, with an odd element after, or else before.
    Same { odd_after: bool },
}

impl Sliding {
    /// A filter that visits every place where it fits.
    pub fn dense(size: Vec<usize>) -> Self {
        let (ones, padding) = (vec![1; size.len()], Padding::Explicit(vec![[0; 2]; size.len()]));
        Self { size, stride: ones.clone(), dilation: ones, padding, ceil: false }
    }

    /// The number of input elements from the first tap to the last.
    pub fn span(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    /// Refuses entries that don't fit `spatial` axes, or are 0 or huge.
    pub fn check(&self, spatial: usize) -> Result<()> {
        ensure!((1..=3).contains(&spatial), "there are {spatial} spatial axes, not 1, 2 or 3");
        let lists =
            [("kernel", &self.size), ("strides", &self.stride), ("dilations", &self.dilation)];
        for (what, list) in lists {
            let fits = list.len() == spatial && list.iter().all(|n| (1..1 << 30).contains(n));
            ensure!(fits, "{what} {list:?} must be {spatial} positive numbers");
        }
        if let Padding::Explicit(pads) = &self.padding {
            ensure!(pads.len() == spatial, "pads {pads:?} must be {spatial} pairs");
        }
        Ok(())
    }

    /// The padding of an input with the given spatial dimensions.
    pub fn pads(&self, input: &[usize]) -> Result<Vec<[usize; 2]>> {
        self.check(input.len())?;
        let odd_after = match self.padding {
            Padding::Explicit(ref pads) => return Ok(pads.clone()),
            Padding::Same { odd_after } => odd_after,
        };
        let pad = |(axis, &len): (usize, &usize)| {
            let last_start = len.saturating_sub(1) / self.stride[axis] * self.stride[axis];
            let total = (last_start + self.span(axis)).saturating_sub(len);
            let before = if odd_after { total / 2 } else { total.div_ceil(2) };
            [before, total - before]
        };
        Ok(input.iter().enumerate().map(pad).collect())
    }

    /// The IR's window over `N` axes, of which leading ones are added as needed.
    fn window<const N: usize>(&self, pads: &[[usize; 2]]) -> Window<N> {
        Window {
            stride: widen(&self.stride, 1),
            dilation: widen(&self.dilation, 1),
            pad: widen(pads, [0; 2]),
        }
    }

    fn pool<const N: usize>(&self, kind: PoolKind, pads: &[[usize; 2]]) -> Pool<N> {
        Pool { kind, size: widen(&self.size, 1), window: self.window(pads), ceil: self.ceil }
    }
}

fn widen<T: Copy, const N: usize>(values: &[T], fill: T) -> [T; N] {
    std::array::from_fn(|i| (i + values.len()).checked_sub(N).map_or(fill, |i| values[i]))
}

impl Value {
    /// The dimensions after the batch and the channels.
    pub fn spatial(&self) -> Result<&[usize]> {
        self.require_rank(3)?;
        Ok(&self.shape()[2..])
    }

    /// Convolves with `weight [outputs, inputs / groups, kernel..]`. The result is float32.
    pub fn conv(
        &self,
        weight: &Value,
        bias: Option<&Value>,
        sliding: &Sliding,
        groups: usize,
    ) -> Result<Value> {
        let pads = sliding.pads(self.spatial()?)?;
        let op = match pads.len() {
            3 => Op::Conv3d { window: sliding.window(&pads), groups },
            _ => Op::Conv2d { window: sliding.window(&pads), groups },
        };
        self.filtered(op, &weight.as_filter(sliding)?, bias)
    }

    /// The transpose of a convolution, with `weight [inputs, outputs / groups, kernel..]`. `cuts`
    /// are taken from both ends of each axis of the full result; a negative one extends it.
    pub fn conv_transpose(
        &self,
        weight: &Value,
        bias: Option<&Value>,
        sliding: &Sliding,
        groups: usize,
        cuts: &[[i64; 2]],
    ) -> Result<Value> {
        sliding.check(self.spatial()?.len())?;
        // As a convolution's weights: [outputs, inputs / groups, kernel..].
        let mut weight = match groups {
            1 => weight.move_axis(0, 1)?,
            _ => weight.divide(0, groups)?.move_axis(1, 2)?.merge(0..2)?,
        };
        let fits = |(cut, &stride): (&[i64; 2], &usize)| cut[0] >= 0 && cut[1] > -(stride as i64);
        if cuts.len() < 3 && cuts.iter().zip(&sliding.stride).all(fits) {
            let pads: Vec<_> = cuts.iter().map(|cut| cut.map(|n| n.max(0) as usize)).collect();
            let extra: Vec<_> = cuts.iter().map(|cut| (-cut[1]).max(0) as usize).collect();
            let (window, output_padding) = (sliding.window(&pads), widen(&extra, 0));
            let op = Op::TransposeConv2d { window, groups, output_padding };
            return self.filtered(op, &weight.as_filter(sliding)?, bias);
        }
        // Otherwise it is a convolution, by the mirrored filter, of the input spread out with zeros.
        let (mut x, mut amounts) = (self.clone(), vec![[0; 2]; 2]);
        for (index, cut) in cuts.iter().enumerate() {
            let (axis, gap) = (index + 2, sliding.stride[index] - 1);
            x = x.unsqueeze(&[axis as i64 + 1])?.pad_axis(axis + 1, [0, gap], 0.0)?;
            x = x.merge(axis..axis + 2)?;
            let reach = sliding.span(index) as i64 - 1;
            amounts.push([reach - cut[0], reach - cut[1] - gap as i64]);
            weight = weight.flip(axis)?;
        }
        let plain =
            Sliding { dilation: sliding.dilation.clone(), ..Sliding::dense(sliding.size.clone()) };
        x.pad(&amounts, PadMode::Constant(0.0))?.conv(&weight, bias, &plain, groups)
    }

    /// The maximum or the average of each window.
    pub fn pool(&self, kind: PoolKind, sliding: &Sliding) -> Result<Value> {
        let pads = sliding.pads(self.spatial()?)?;
        // The IR rounds up even to a window that starts past the input, which frameworks leave out.
        let starts: Vec<_> = (self.spatial()?.iter().zip(&pads).zip(&sliding.stride))
            .map(|((len, pad), &stride)| (len + pad[0]).div_ceil(stride))
            .collect();
        let op = match pads.len() {
            3 => Op::Pool3d(sliding.pool(kind, &pads)),
            _ => Op::Pool2d(sliding.pool(kind, &pads)),
        };
        let pooled = self.as_image(|x| x.apply(op))?;
        (2..)
            .zip(starts)
            .filter(|_| sliding.ceil)
            .try_fold(pooled, |y, (axis, most)| y.narrow(axis, 0, y.shape()[axis].min(most)))
    }

    /// The elements under each window, as `[batch, channels, taps, windows]`. `output` is the number
    /// of windows along each axis, and `fill` is what the padding holds.
    pub fn unfold(&self, sliding: &Sliding, output: &[usize], fill: f32) -> Result<Value> {
        let taps = self.taps(self.spatial()?, sliding, output)?;
        self.merge(2..self.rank())?.pad_axis(2, [0, 1], fill)?.gather(2, &taps)
    }

    /// The row-major position, within its channel, of the maximum of each window.
    pub fn max_positions(&self, sliding: &Sliding, output: &[usize]) -> Result<Value> {
        let windows = self.cast(DType::F32)?.unfold(sliding, output, f32::NEG_INFINITY)?;
        let taps = self.taps(self.spatial()?, sliding, output)?.expand(windows.shape())?;
        taps.gather_elements(2, &windows.arg(true, 2)?)?.regroup(2..4, output)?.cast(DType::I64)
    }

    /// The reverse of [`Self::unfold`]: sums `[batch, channels * taps, windows]` into an image.
    pub fn fold(&self, image: &[usize], sliding: &Sliding) -> Result<Value> {
        let pads = sliding.pads(image)?;
        let windows = |axis: usize| {
            let padded = image[axis] + pads[axis][0] + pads[axis][1];
            padded.checked_sub(sliding.span(axis)).map_or(0, |room| room / sliding.stride[axis] + 1)
        };
        let output: Vec<_> = (0..image.len()).map(windows).collect();
        let taps = self.taps(image, sliding, &output)?.flat()?;
        let [batch, rows, _] = self.dims()?;
        let updates = self.reshape([batch, rows / count(&sliding.size), taps.elements()])?;
        let zeros =
            self.builder().zeros(self.dtype(), &[batch, updates.shape()[1], count(image) + 1])?;
        let op = Op::ScatterElements { axis: 2, reduction: Some(Reduction::Sum) };
        let sums = zeros.apply_with(op, [Some(&taps.expand(updates.shape())?), Some(&updates)])?;
        sums.narrow(2, 0, count(image))?.regroup(2..3, image)
    }

    /// `[taps, windows]`: the row-major position in `image` that each tap reads, or for the padding
    /// the one past its end.
    fn taps(&self, image: &[usize], sliding: &Sliding, output: &[usize]) -> Result<Value> {
        qairn_ir::check_shape(image)?;
        let (pads, windows) = (sliding.pads(image)?, count(output));
        self.builder().table(DType::I32, &[count(&sliding.size), windows], |index| {
            let (mut tap, mut window, mut position, mut step) =
                (index / windows, index % windows, 0, 1);
            for axis in (0..image.len()).rev() {
                let padded = window % output[axis] * sliding.stride[axis]
                    + tap % sliding.size[axis] * sliding.dilation[axis];
                match padded.checked_sub(pads[axis][0]) {
                    Some(at) if at < image[axis] => position += at * step,
                    _ => return count(image) as i64,
                }
                (tap, window, step) =
                    (tap / sliding.size[axis], window / output[axis], step * image[axis]);
            }
            position as i64
        })
    }

    /// Applies a channels-last function of two or three spatial axes; one becomes a single row.
    pub(super) fn as_image(&self, function: impl FnOnce(&Value) -> Result<Value>) -> Result<Value> {
        match self.rank() {
            3 => self.channels_last(|x| function(&x.unsqueeze(&[1])?)?.squeeze(&[1])),
            _ => self.channels_last(function),
        }
    }

    /// `[outputs, inputs, kernel..]` as the IR's `[kernel.., inputs, outputs]`.
    fn as_filter(&self, sliding: &Sliding) -> Result<Value> {
        let size = &sliding.size;
        ensure!(
            self.spatial()? == size,
            "weights of {} don't have a kernel of {size:?}",
            self.ty()
        );
        let weight = if self.rank() == 3 { self.unsqueeze(&[2])? } else { self.clone() };
        weight.transpose((2..weight.rank()).chain([1, 0]).collect::<Vec<_>>())
    }

    fn filtered(&self, op: Op, filter: &Value, bias: Option<&Value>) -> Result<Value> {
        self.as_image(|x| {
            let inputs: Vec<_> = [x, filter].into_iter().chain(bias).collect();
            x.builder().apply_as(op, &inputs, &TensorType::new(DType::F32, []))
        })
    }
}
