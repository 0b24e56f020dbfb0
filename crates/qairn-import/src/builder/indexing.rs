//! Ops that choose elements by index or position.

use qairn_ir::{DType, Op};

use super::{Builder, Result, Value, count, ensure};

impl Value {
    /// Replaces `axis` with the slices that `indices` name.
    pub fn gather(&self, axis: usize, indices: &Value) -> Result<Value> {
        // A slice keeps strides and quantization, where a gather would copy.
        if let (0, Ok(index), Some(&len)) =
            (indices.rank(), indices.integer(), self.shape().get(axis))
            && (-(len as i64)..len as i64).contains(&index)
        {
            return self.pick(axis, index.rem_euclid(len as i64) as usize);
        }
        self.apply_with(Op::Gather { axis }, [Some(indices)])
    }

    /// For each of `indices`, the element at its own position but for the index along `axis`.
    pub fn gather_elements(&self, axis: usize, indices: &Value) -> Result<Value> {
        self.apply_with(Op::GatherElements { axis }, [Some(indices)])
    }

    /// Puts each of `updates` at its own position but for the index along `axis`, which the
    /// broadcast `indices` give.
    pub fn overwrite(&self, axis: usize, indices: &Value, updates: &Value) -> Result<Value> {
        let op = Op::ScatterElements { axis, reduction: None };
        self.apply_with(op, [Some(&indices.expand(updates.shape())?), Some(updates)])
    }

    /// Zeroes what lies below, or else above, a diagonal of the last two axes.
    pub fn triangle(&self, upper: bool, diagonal: &Value) -> Result<Value> {
        let offsets = self.builder().diagonals(self.dim(-2)?, self.dim(-1)?)?;
        let diagonal = diagonal.scalar()?.cast(DType::I64)?;
        let kept = if upper { offsets.at_least(diagonal) } else { offsets.at_most(diagonal) };
        self.keep_where(&kept?, 0)
    }

    /// Whether each index equals each position along a new axis of length `depth`.
    pub fn one_hot(&self, axis: i64, depth: usize) -> Result<Value> {
        let indices = self.cast(DType::I64)?.unsqueeze(&[axis])?;
        let positions = self.builder().iota(DType::I64, depth)?;
        indices.equal(positions.along(indices.axis(axis)?, indices.rank())?)
    }

    /// Reverses the first `lengths[b]` steps of each sequence in `[time, batch, ..]`.
    pub fn reverse_sequences(&self, lengths: &Value) -> Result<Value> {
        self.require_rank(2)?;
        let time = self.builder().iota(DType::I64, self.shape()[0])?.along(0, self.rank())?;
        let mirrored = lengths.cast(DType::I64)?.along(1, self.rank())?.sub(1)?.sub(&time)?;
        let source = mirrored.keep_where(&mirrored.at_least(0)?, time)?;
        self.gather_elements(0, &source.expand(self.shape())?)
    }

    /// For each axis of a constant, the `I64` indices of the elements that are not zero.
    pub fn nonzero(&self) -> Result<Vec<Value>> {
        let values = self.reals().map_err(|reason| reason + ", and decides the result's shape")?;
        let found: Vec<_> = (0..values.len()).filter(|&at| values[at] != 0.0).collect();
        let shape = self.shape();
        let along = |axis: usize| {
            let index = |row: usize| (found[row] / count(&shape[axis + 1..]) % shape[axis]) as i64;
            self.builder().table(DType::I64, &[found.len()], index)
        };
        (0..self.rank()).map(along).collect()
    }

    /// From this constant up to `limit`, in steps of `step`.
    pub fn range(&self, limit: &Value, step: &Value) -> Result<Value> {
        ensure!(step.real()? != 0.0, "its step is 0");
        if self.ty().is_real() {
            let (start, limit, step) = (self.real()?, limit.real()?, step.real()?);
            let len = (f64::from(limit - start) / f64::from(step)).ceil() as usize;
            return self.builder().real_table(&[len], |index| start + index as f32 * step);
        }
        let (start, step) = (self.integer()?, step.integer()?);
        let span = limit.integer()?.saturating_sub(start).saturating_mul(step.signum()).max(0);
        let len = span.unsigned_abs().div_ceil(step.unsigned_abs().max(1)) as usize;
        self.builder().table(self.dtype(), &[len], |index| start + index as i64 * step)
    }
}

impl Builder {
    /// `column - row` for each element of a matrix.
    pub fn diagonals(&self, rows: usize, columns: usize) -> Result<Value> {
        self.iota(DType::I64, columns)?.sub(self.iota(DType::I64, rows)?.along(0, 2)?)
    }
}
