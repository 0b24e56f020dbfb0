//! Ops that rearrange elements.

use qairn_ir::{DType, Op, PadMode, SliceRange, broadcast_shapes, check_shape};

use super::value::resolve_axis;
use super::{Result, Value, count, ensure};

impl Value {
    /// The same elements in another shape.
    pub fn reshape(&self, shape: impl Into<Vec<usize>>) -> Result<Value> {
        let shape = shape.into();
        if shape == self.shape() { Ok(self.clone()) } else { self.apply(Op::Reshape { shape }) }
    }

    /// As [`Self::reshape`], where one dimension may be -1 for whatever is left.
    pub fn view(&self, dims: &[i64]) -> Result<Value> {
        let given: Vec<_> = dims.iter().filter_map(|&dim| usize::try_from(dim).ok()).collect();
        let open = dims.iter().filter(|&&dim| dim == -1).count();
        let rest = self.elements().checked_div(count(&given));
        let shape: Vec<_> =
            dims.iter().map(|&dim| usize::try_from(dim).unwrap_or(rest.unwrap_or(0))).collect();
        ensure!(
            open <= 1 && given.len() + open == dims.len() && count(&shape) == self.elements(),
            "'{}' has shape {:?}, which cannot become {dims:?}",
            self.name(),
            self.shape()
        );
        self.reshape(shape)
    }

    /// The one element of a value, at rank 0.
    pub fn scalar(&self) -> Result<Value> {
        ensure!(self.elements() == 1, "'{}' is {}, not a single value", self.name(), self.ty());
        self.reshape([])
    }

    /// All elements along one axis.
    pub fn flat(&self) -> Result<Value> {
        self.reshape([self.elements()])
    }

    /// Replaces the dimensions in `axes` with `dims`.
    pub fn regroup(&self, axes: std::ops::Range<usize>, dims: &[usize]) -> Result<Value> {
        self.require_rank(axes.end.max(axes.start))?;
        self.reshape([&self.shape()[..axes.start], dims, &self.shape()[axes.end..]].concat())
    }

    /// Joins neighbouring axes into one.
    pub fn merge(&self, axes: std::ops::Range<usize>) -> Result<Value> {
        self.require_rank(axes.end.max(axes.start))?;
        self.regroup(axes.clone(), &[count(&self.shape()[axes])])
    }

    /// Divides an axis into `parts` and what is left.
    pub fn divide(&self, axis: usize, parts: usize) -> Result<Value> {
        let len = self.dim(axis as i64)?;
        ensure!(parts > 0 && len % parts == 0, "a length of {len} doesn't divide into {parts}");
        self.regroup(axis..axis + 1, &[parts, len / parts])
    }

    /// Inserts axes of length 1, which are numbered as in the result.
    pub fn unsqueeze(&self, axes: &[i64]) -> Result<Value> {
        let mut shape = self.shape().to_vec();
        for axis in resolve_axes(axes, self.rank() + axes.len())? {
            shape.insert(axis, 1);
        }
        self.reshape(shape)
    }

    /// Removes axes of length 1.
    pub fn squeeze(&self, axes: &[i64]) -> Result<Value> {
        let mut shape = self.shape().to_vec();
        for axis in self.axes(axes)?.into_iter().rev() {
            ensure!(shape.remove(axis) == 1, "axis {axis} of {} is not of length 1", self.ty());
        }
        self.reshape(shape)
    }

    /// Shapes a vector so that it broadcasts along `axis` of a tensor of rank `rank`.
    pub fn along(&self, axis: usize, rank: usize) -> Result<Value> {
        self.reshape(one_at(axis, rank, self.elements()))
    }

    /// The ascending indices of distinct axes that may count from the end.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        resolve_axes(axes, self.rank())
    }

    /// Axis `i` of the result is axis `perm[i]`.
    pub fn transpose(&self, perm: impl Into<Vec<usize>>) -> Result<Value> {
        let perm = perm.into();
        let unchanged = perm.iter().copied().eq(0..self.rank());
        if unchanged { Ok(self.clone()) } else { self.apply(Op::Transpose { perm }) }
    }

    /// Moves one axis, keeping the order of the others.
    pub fn move_axis(&self, from: i64, to: i64) -> Result<Value> {
        let mut perm: Vec<_> = (0..self.rank()).collect();
        let moved = perm.remove(self.axis(from)?);
        perm.insert(self.axis(to)?, moved);
        self.transpose(perm)
    }

    /// Applies a channels-last function to a channels-first value.
    pub fn channels_last(&self, function: impl FnOnce(&Value) -> Result<Value>) -> Result<Value> {
        function(&self.move_axis(1, -1)?)?.move_axis(-1, 1)
    }

    /// Repeats the whole value along each axis.
    pub fn tile(&self, multiples: Vec<usize>) -> Result<Value> {
        let unchanged = multiples == vec![1; self.rank()];
        if unchanged { Ok(self.clone()) } else { self.apply(Op::Tile { multiples }) }
    }

    /// Broadcasts against `shape`.
    pub fn expand(&self, shape: &[usize]) -> Result<Value> {
        let shape = broadcast_shapes(self.shape(), shape)?;
        check_shape(&shape)?;
        let x = self.regroup(0..0, &vec![1; shape.len() - self.rank()])?;
        let multiple = |(&from, &to)| if from == to { 1 } else { to };
        x.tile(x.shape().iter().zip(&shape).map(multiple).collect())
    }

    /// Repeats each element along an axis.
    pub fn repeat_each(&self, axis: usize, times: usize) -> Result<Value> {
        if times == 1 {
            return Ok(self.clone());
        }
        let x = self.unsqueeze(&[axis as i64 + 1])?;
        x.tile(one_at(axis + 1, x.rank(), times))?.merge(axis..axis + 2)
    }

    /// Takes one range of each listed axis, and the whole of the others.
    pub fn slice(&self, parts: impl IntoIterator<Item = (usize, SliceRange)>) -> Result<Value> {
        let whole: Vec<_> =
            self.shape().iter().map(|&len| SliceRange { start: 0, len, step: 1 }).collect();
        let mut ranges = whole.clone();
        for (axis, range) in parts {
            ranges[self.axis(axis as i64)?] = range;
        }
        if ranges == whole { Ok(self.clone()) } else { self.apply(Op::Slice { ranges }) }
    }

    /// `len` elements of one axis, from `start`.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Value> {
        self.slice([(axis, SliceRange { start: if len == 0 { 0 } else { start }, len, step: 1 })])
    }

    /// One index of an axis, which is removed.
    pub fn pick(&self, axis: usize, index: usize) -> Result<Value> {
        self.narrow(axis, index, 1)?.regroup(axis..axis + 1, &[])
    }

    /// Reverses an axis.
    pub fn flip(&self, axis: usize) -> Result<Value> {
        self.slice([self.python_range(axis as i64, -1, i64::MIN, -1)?])
    }

    /// What Python's `start:end:step` selects of an axis.
    pub fn python_range(
        &self,
        axis: i64,
        start: i64,
        end: i64,
        step: i64,
    ) -> Result<(usize, SliceRange)> {
        ensure!(step != 0, "a slice cannot have a step of 0");
        let len = self.dim(axis)? as i64;
        let step = step.clamp(-len - 1, len + 1);
        let lowest = if step > 0 { 0 } else { -1 };
        let place = |at: i64| if at < 0 { at + len } else { at }.clamp(lowest, len + lowest);
        let span = ((place(end) - place(start)) * step.signum()).max(0) as usize;
        let range = match span.div_ceil(step.unsigned_abs() as usize) {
            0 => SliceRange { start: 0, len: 0, step: 1 },
            1 => SliceRange { start: place(start) as usize, len: 1, step: 1 },
            len => SliceRange { start: place(start) as usize, len, step: step as isize },
        };
        Ok((self.axis(axis)?, range))
    }

    /// Cuts an axis into parts of the given sizes.
    pub fn split(&self, axis: usize, sizes: Vec<usize>) -> Result<Vec<Value>> {
        self.builder().apply_many(Op::Split { axis, sizes }, &[self])
    }

    /// Cuts an axis into `N` equal parts.
    pub fn chunks<const N: usize>(&self, axis: usize) -> Result<[Value; N]> {
        let parts = self.split(axis, vec![self.dim(axis as i64)? / N; N])?;
        Ok(std::array::from_fn(|index| parts[index].clone()))
    }

    /// Joins values along an existing axis.
    pub fn concat(parts: &[Value], axis: i64) -> Result<Value> {
        let first = parts.first().ok_or("there is nothing to join")?;
        first.builder().spend(parts.len() / 8)?;
        // PyTorch lets an empty vector join tensors of any rank.
        let filled: Vec<_> = parts.iter().filter(|part| part.elements() > 0).collect();
        let parts = if filled.is_empty() { parts.iter().collect() } else { filled };
        match parts[..] {
            [only] => Ok(only.clone()),
            _ => first.builder().apply(Op::Concat { axis: parts[0].axis(axis)? }, &parts),
        }
    }

    /// Joins values along a new axis.
    pub fn stack(parts: &[Value], axis: i64) -> Result<Value> {
        let parts: Result<Vec<_>> = parts.iter().map(|part| part.unsqueeze(&[axis])).collect();
        Self::concat(&parts?, axis)
    }

    /// Adds `[before, after]` to each axis; a negative amount cuts.
    pub fn pad(&self, amounts: &[[i64; 2]], mode: PadMode) -> Result<Value> {
        let x = self.crop(amounts)?;
        let amounts: Vec<_> = amounts.iter().map(|pair| pair.map(|n| n.max(0) as usize)).collect();
        let unchanged = amounts == vec![[0; 2]; x.rank()];
        if unchanged { Ok(x) } else { x.apply(Op::Pad { mode, amounts }) }
    }

    /// Adds `[before, after]` elements to one axis.
    pub fn pad_axis(&self, axis: usize, amount: [usize; 2], fill: f32) -> Result<Value> {
        let amount = |other| if other == axis { amount.map(|n| n as i64) } else { [0; 2] };
        self.pad(&(0..self.rank()).map(amount).collect::<Vec<_>>(), PadMode::Constant(fill))
    }

    /// Pads with a value that need not be constant.
    pub fn pad_with(&self, amounts: &[[i64; 2]], fill: &Value) -> Result<Value> {
        if let Ok(real) = fill.real()
            && (fill.ty().is_real() || real.abs() < (1 << f32::MANTISSA_DIGITS) as f32)
        {
            return self.pad(amounts, PadMode::Constant(real));
        }
        let zeros = PadMode::Constant(0.0);
        let inside = self.builder().integer(DType::Bool, 1).expand(self.shape())?;
        self.pad(amounts, zeros)?.keep_where(&inside.pad(amounts, zeros)?, fill.scalar()?)
    }

    /// Pads as if each axis were a ring.
    pub fn pad_circular(&self, amounts: &[[i64; 2]]) -> Result<Value> {
        let mut x = self.crop(amounts)?;
        for (axis, amount) in amounts.iter().enumerate() {
            let (len, [before, after]) = (x.shape()[axis], amount.map(|n| n.max(0) as usize));
            if before + after > 0 {
                ensure!(len > 0, "an empty axis cannot be wrapped");
                let source = |index| (index as i64 - before as i64).rem_euclid(len as i64);
                let padded = len.saturating_add(before + after);
                x = x.gather(axis, &x.builder().table(DType::I32, &[padded], source)?)?;
            }
        }
        Ok(x)
    }

    /// Applies the negative ones among padding amounts.
    fn crop(&self, amounts: &[[i64; 2]]) -> Result<Value> {
        ensure!(amounts.len() == self.rank(), "pads {amounts:?} don't fit {}", self.ty());
        let range = |(axis, amount): (usize, &[i64; 2])| {
            let [start, cut] = amount.map(|n| n.min(0).unsigned_abs() as usize);
            let len = self.shape()[axis].checked_sub(start.saturating_add(cut));
            let len = len.ok_or(format!("pads {amount:?} cut more than all of axis {axis}"))?;
            Ok((axis, SliceRange { start, len, step: 1 }))
        };
        self.slice(amounts.iter().enumerate().map(range).collect::<Result<Vec<_>>>()?)
    }
}

/// `rank` ones, but for `len` at `axis`.
fn one_at(axis: usize, rank: usize, len: usize) -> Vec<usize> {
    (0..rank).map(|other| if other == axis { len } else { 1 }).collect()
}

fn resolve_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut found =
        axes.iter().map(|&axis| resolve_axis(axis, rank)).collect::<Result<Vec<_>>>()?;
    found.sort_unstable();
    ensure!(found.windows(2).all(|pair| pair[0] != pair[1]), "axes {axes:?} name an axis twice");
    Ok(found)
}
