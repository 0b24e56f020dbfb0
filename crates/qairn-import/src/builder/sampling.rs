//! Reading a channels-first image at computed places.

use qairn_ir::{Binary, DType, GridPadding, Op};

use super::{Result, Sliding, Value, count, ensure};

/// How a value between pixels is found.
#[derive(Clone, Copy, PartialEq)]
pub enum Sampling {
    Nearest,
    Linear,
    Cubic,
}

/// A pixel along one axis, and its weight.
type Tap = (Value, Value);

impl Value {
    /// Samples at `grid [batch, output.., axes]`, whose places run over -1..1, last axis first.
    pub fn grid_sample(
        &self,
        grid: &Value,
        sampling: Sampling,
        padding: GridPadding,
        align_corners: bool,
    ) -> Result<Value> {
        let image = self.spatial()?;
        if image.len() == 2 && sampling != Sampling::Cubic {
            let op =
                Op::GridSample { nearest: sampling == Sampling::Nearest, padding, align_corners };
            return self.channels_last(|x| x.apply_with(op, [Some(grid)]));
        }
        let fits = grid.rank() == self.rank() && grid.dim(-1)? == image.len();
        ensure!(fits && image.len() <= 3, "a grid of {} doesn't fit {}", grid.ty(), self.ty());
        let places = grid.merge(1..grid.rank() - 1)?.unsqueeze(&[1])?;
        let mut taps = vec![(self.builder().integer(DType::I32, 0), self.builder().real(1.0))];
        for (axis, &len) in image.iter().enumerate() {
            let along = Axis { len: len as f32, padding, align_corners };
            let own = along.taps(&places.pick(3, image.len() - 1 - axis)?, sampling)?;
            let pairs = taps.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner)));
            taps = pairs
                .map(|(a, b)| Ok((a.0.mul(len as i64)?.add(&b.0)?, a.1.mul(&b.1)?)))
                .collect::<Result<_>>()?;
        }
        let (pixels, mut sum) = (self.merge(2..self.rank())?, None);
        for (index, weight) in taps {
            let read = pixels.gather_elements(2, &index.expand(&[self.shape()[1], 1])?)?;
            sum = Some(read.mul(weight)?.add_some(sum.as_ref())?);
        }
        sum.ok_or("the image has no axes")?.regroup(2..3, &grid.shape()[1..grid.rank() - 1])
    }

    /// The grid that `[batch, axes, axes + 1]` matrices make of an image's evenly spaced places.
    pub fn affine_grid(&self, image: &[usize], align_corners: bool) -> Result<Value> {
        qairn_ir::check_shape(image)?;
        let width = image.len() + 1;
        let places = self.builder().real_table(&[count(image), width], |index| {
            let Some(axis) = (image.len() - index % width).checked_sub(1) else { return 1.0 };
            let at = (index / width / count(&image[axis + 1..]) % image[axis]) as f32;
            match (image[axis] as f32, align_corners) {
                (1.0, true) => -1.0,
                (len, true) => 2.0 * at / (len - 1.0) - 1.0,
                (len, false) => (2.0 * at + 1.0) / len - 1.0,
            }
        })?;
        places.matmul_transposed(self)?.regroup(1..2, image)
    }

    /// What a deformable convolution's filter reads, as `[batch, channels, taps, height, width]`.
    /// `offsets` are `[batch, groups * taps * 2, height, width]`, and `mask` has one for each pair.
    pub fn deformed_taps(
        &self,
        offsets: &Value,
        mask: Option<&Value>,
        sliding: &Sliding,
        groups: usize,
    ) -> Result<Value> {
        let ([batch, channels, rows, columns], [_, _, height, width]) =
            (self.dims()?, offsets.dims()?);
        let (pads, taps) = (sliding.pads(&[rows, columns])?, count(&sliding.size));
        let images = self.divide(1, groups)?.merge(0..2)?;
        let offsets = offsets.reshape([batch * groups, taps, 2, height, width])?;
        let place = |axis: usize, len: usize| {
            let outputs = [height, width][axis];
            let regular = self.builder().real_table(&[taps, outputs], |index| {
                let tap =
                    [index / outputs / sliding.size[1], index / outputs % sliding.size[1]][axis];
                let padded = index % outputs * sliding.stride[axis] + tap * sliding.dilation[axis];
                padded as f32 - pads[axis][0] as f32
            })?;
            let pixel = offsets.pick(2, axis)?.add(regular.unsqueeze(&[2 - axis as i64])?)?;
            pixel.mul(2.0)?.add(1.0)?.div(len as f32)?.sub(1.0)
        };
        let grid = Value::stack(&[place(1, columns)?, place(0, rows)?], -1)?.merge(1..3)?;
        let mut read = images.grid_sample(&grid, Sampling::Linear, GridPadding::Zeros, false)?;
        if let Some(mask) = mask {
            read = read.mul(mask.reshape([batch * groups, 1, taps * height, width])?)?;
        }
        read.reshape([batch, channels, taps, height, width])
    }
}

/// One spatial axis of a sampled image.
struct Axis {
    len: f32,
    padding: GridPadding,
    align_corners: bool,
}

impl Axis {
    fn taps(&self, place: &Value, sampling: Sampling) -> Result<Vec<Tap>> {
        let extent = if self.align_corners { self.len - 1.0 } else { self.len };
        let pixel = place.mul(extent / 2.0)?.add((self.len - 1.0) / 2.0)?;
        // A cubic filter pads each of its taps; the others pad the place itself.
        let pixel = if sampling == Sampling::Cubic { pixel } else { self.padded(&pixel)? };
        if sampling == Sampling::Nearest {
            return Ok(vec![self.tap(&pixel.round()?, &place.builder().real(1.0))?]);
        }
        let left = pixel.floor()?;
        let offsets: &[f32] =
            if sampling == Sampling::Linear { &[0.0, 1.0] } else { &[-1.0, 0.0, 1.0, 2.0] };
        let tap = |&offset: &f32| {
            let at = left.add(offset)?;
            let distance = pixel.sub(&at)?.abs()?;
            let weight = match (sampling, offset) {
                (Sampling::Linear, _) => distance.neg()?.add(1.0)?,
                (_, 0.0 | 1.0) => {
                    distance.mul(1.25)?.sub(2.25)?.mul(distance.square()?)?.add(1.0)?
                }
                _ => distance.sub(2.0)?.square()?.mul(distance.sub(1.0)?)?.mul(-0.75)?,
            };
            self.tap(&self.padded(&at)?, &weight)
        };
        offsets.iter().map(tap).collect()
    }

    fn tap(&self, pixel: &Value, weight: &Value) -> Result<Tap> {
        let inside = pixel.clamp(0.0, self.len - 1.0)?;
        Ok((inside.cast(DType::I32)?, weight.keep_where(&inside.equal(pixel)?, 0.0)?))
    }

    fn padded(&self, pixel: &Value) -> Result<Value> {
        let (lowest, span) =
            if self.align_corners { (0.0, self.len - 1.0) } else { (-0.5, self.len) };
        match self.padding {
            GridPadding::Zeros => Ok(pixel.clone()),
            GridPadding::Reflect if span > 0.0 => {
                let phase = pixel.sub(lowest)?.binary(Binary::Mod, 2.0 * span)?;
                phase.sub(span)?.abs()?.neg()?.add(span + lowest)?.clamp(0.0, self.len - 1.0)
            }
            _ => pixel.clamp(0.0, self.len - 1.0),
        }
    }
}
