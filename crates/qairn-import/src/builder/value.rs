//! A tensor of the graph under construction.

use std::rc::Rc;

use bytes::Bytes;
use qairn_ir::{Array, ArrayView, DType, Op, TensorType};

use super::frame::Claim;
use super::{Builder, Result, ensure};

/// A constant, an input or a node's result. Its methods add nodes; clones are cheap.
#[derive(Clone)]
pub struct Value(Rc<Inner>);

struct Inner {
    builder: Builder,
    serial: usize,
    ty: TensorType,
    /// Present on constants, and on small dequantized constants.
    bytes: Option<Bytes>,
    is_constant: bool,
}

/// A value, or a number that takes the element type of the value that it meets.
pub trait Operand {
    /// This operand as a value, to be combined with `other`.
    fn beside(self, other: &Value) -> Value;
}

impl Operand for Value {
    fn beside(self, _: &Value) -> Value {
        self
    }
}

impl Operand for &Value {
    fn beside(self, _: &Value) -> Value {
        self.clone()
    }
}

impl Operand for f32 {
    fn beside(self, other: &Value) -> Value {
        let dtype = if other.ty().is_real() { DType::F32 } else { other.dtype() };
        other.builder().constant(Array::from_reals(TensorType::new(dtype, []), vec![self]))
    }
}

impl Operand for i64 {
    fn beside(self, other: &Value) -> Value {
        match other.ty().is_real() {
            true => other.builder().real(self as f32),
            false => other.builder().integer(other.dtype(), self),
        }
    }
}

impl Value {
    pub(super) fn stored(builder: &Builder, serial: usize, ty: TensorType, bytes: Bytes) -> Self {
        let (builder, bytes) = (builder.clone(), Some(bytes));
        Self(Rc::new(Inner { builder, serial, ty, bytes, is_constant: true }))
    }

    pub(super) fn computed(
        builder: &Builder,
        serial: usize,
        ty: TensorType,
        known: Option<&Bytes>,
    ) -> Self {
        let (builder, bytes) = (builder.clone(), known.cloned());
        Self(Rc::new(Inner { builder, serial, ty, bytes, is_constant: false }))
    }

    pub(super) fn serial(&self) -> usize {
        self.0.serial
    }

    pub(super) fn bytes(&self) -> Option<&Bytes> {
        self.0.bytes.as_ref()
    }

    /// The contents, if no node computes them.
    pub(super) fn constant(&self) -> Option<ArrayView<'_>> {
        self.known().filter(|_| self.0.is_constant)
    }

    /// The contents, if they are known before the graph runs.
    pub fn known(&self) -> Option<ArrayView<'_>> {
        self.bytes().map(|bytes| ArrayView { ty: self.ty(), bytes })
    }

    /// The builder that it belongs to.
    pub fn builder(&self) -> &Builder {
        &self.0.builder
    }

    /// Its type.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.ty().dtype
    }

    /// Its dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.ty().shape
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.ty().rank()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.ty().elements()
    }

    /// The dimensions of a value that must have rank `N`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let wrong = |_| format!("'{}' is {}, but must have rank {N}", self.name(), self.ty());
        self.shape().try_into().map_err(wrong)
    }

    /// Refuses a value of lower rank.
    pub fn require_rank(&self, least: usize) -> Result<()> {
        let ty = self.ty();
        ensure!(ty.rank() >= least, "'{}' is {ty}, but needs rank {least} or more", self.name());
        Ok(())
    }

    /// The index of an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        resolve_axis(axis, self.rank())
    }

    /// The length of an axis that may count from the end.
    pub fn dim(&self, axis: i64) -> Result<usize> {
        Ok(self.shape()[self.axis(axis)?])
    }

    /// The contents of a value that must be known, as integers.
    pub fn integers(&self) -> Result<Vec<i64>> {
        Ok(self.require_known()?.integers())
    }

    /// The contents of a value that must be known, as real numbers.
    pub fn reals(&self) -> Result<Vec<f32>> {
        Ok(self.require_known()?.reals().into_owned())
    }

    /// The one element of a value that must be known.
    pub fn integer(&self) -> Result<i64> {
        Ok(self.scalar()?.integers()?[0])
    }

    /// The one element of a value that must be known.
    pub fn real(&self) -> Result<f32> {
        Ok(self.scalar()?.reals()?[0])
    }

    /// Its name so far.
    pub fn name(&self) -> String {
        self.builder().0.borrow().names[self.serial()].text.clone()
    }

    /// Gives it a name from the source model, unless it has one.
    pub fn name_as(&self, name: &str) {
        let state = &mut *self.builder().0.borrow_mut();
        state.count_name(name);
        let names = &mut state.names;
        let (mut next, mut claim) = (Some(self.serial()), Claim::Source);
        while let Some(own) = next.map(|serial| &mut names[serial])
            && ![Claim::Source, claim].contains(&own.claim)
        {
            (own.text, own.claim) = (name.into(), claim);
            (next, claim) = (own.origin, Claim::StandIn);
        }
    }

    /// Applies an op whose only operand is this value.
    pub fn apply(&self, op: Op) -> Result<Value> {
        self.builder().apply(op, &[self])
    }

    /// Applies an op to this value and then `others`, of which absent ones are left off.
    pub fn apply_with<const N: usize>(&self, op: Op, others: [Option<&Value>; N]) -> Result<Value> {
        let inputs: Vec<_> = std::iter::once(self).chain(others.into_iter().flatten()).collect();
        self.builder().apply(op, &inputs)
    }

    fn require_known(&self) -> Result<ArrayView<'_>> {
        let known = self.known().ok_or_else(|| {
            format!("'{}' must be constant, but is computed when the model runs", self.name())
        })?;
        self.builder().charge(self.elements() * size_of::<i64>()).map(|()| known)
    }
}

/// The index among `rank` axes of one that may count from the end.
pub(super) fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for rank {rank}");
    Ok(axis.rem_euclid(rank) as usize)
}
