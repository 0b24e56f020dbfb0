//! Rules for recurrent layers.

use super::{Rule, dims, ranked, real, shaped};
use crate::recurrent::{Gru, Lstm, Sequence};
use crate::{MAX_STEPS, TensorType};

/// A layer's operands, by slot.
struct Slots<'a, const N: usize>([Option<&'a TensorType>; N]);

impl<'a, const N: usize> Slots<'a, N> {
    fn get(&self, slot: usize) -> Rule<&'a TensorType> {
        self.0[slot].ok_or_else(|| format!("input {slot} is missing"))
    }

    fn optional(&self, slots: &[usize], shape: &[usize]) -> Rule<()> {
        for (slot, operand) in slots.iter().filter_map(|&slot| Some((slot, self.0[slot]?))) {
            let role = format!("input {slot}");
            real(&role, operand)?;
            shaped(&role, operand, shape)?;
        }
        Ok(())
    }

    fn required(&self, slots: &[usize], shape: &[usize]) -> Rule<()> {
        slots.iter().try_for_each(|&slot| self.get(slot).map(drop))?;
        self.optional(slots, shape)
    }

    /// Checks that slots that only qualify `principal` are empty if it is.
    fn only_with(&self, principal: usize, slots: &[usize]) -> Rule<()> {
        match slots.iter().find(|&&slot| self.0[slot].is_some() && self.0[principal].is_none()) {
            Some(slot) => Err(format!("input {slot} is given without input {principal}")),
            None => Ok(()),
        }
    }
}

/// The batch size and the depth of an input of rank 2 or 3.
fn batch_and_depth(x: &TensorType, sequence: Sequence) -> Rule<(usize, usize)> {
    real("the input", x)?;
    let (steps, batch) = sequence.steps_and_batch(&x.shape);
    if !(1..=MAX_STEPS).contains(&steps) {
        return Err(format!("it has {steps} time steps, but must have 1 to {MAX_STEPS}"));
    }
    Ok((batch, x.shape[x.rank() - 1]))
}

fn states(x: &TensorType, width: usize) -> TensorType {
    x.like([&x.shape[..x.rank() - 1], &[width]].concat())
}

pub fn lstm(inputs: &[&TensorType], lstm: &Lstm) -> Rule<Vec<TensorType>> {
    let slots = Slots::<{ Lstm::SLOTS }>(lstm.given.unpack(inputs)?);
    let x = slots.get(0)?;
    if x.rank() != 2 {
        ranked("the input", x, 3)?;
    }
    let (batch, depth) = batch_and_depth(x, lstm.sequence)?;
    let [units, _] = dims("the forget gate's weight", slots.get(Lstm::INPUT_WEIGHTS[1])?)?;
    let width = match slots.0[Lstm::PROJECTION] {
        Some(projection) => dims::<2>("the projection", projection)?[0],
        None => units,
    };
    let first_gate = usize::from(slots.0[Lstm::INPUT_WEIGHTS[0]].is_none());
    slots.required(&Lstm::INPUT_WEIGHTS[first_gate..], &[units, depth])?;
    slots.required(&Lstm::STATE_WEIGHTS[first_gate..], &[units, width])?;
    for vectors in [&Lstm::BIASES[..], &Lstm::NORM_WEIGHTS, &Lstm::PEEPHOLES] {
        slots.optional(vectors, &[units])?;
        slots.only_with(Lstm::INPUT_WEIGHTS[0], &[vectors[0], Lstm::STATE_WEIGHTS[0]])?;
    }
    slots.optional(&[Lstm::HIDDEN_STATE], &[batch, width])?;
    slots.optional(&[Lstm::CELL_STATE], &[batch, units])?;
    slots.optional(&[Lstm::PROJECTION], &[width, units])?;
    slots.optional(&[Lstm::PROJECTION_BIAS], &[width])?;
    slots.only_with(Lstm::PROJECTION, &[Lstm::PROJECTION_BIAS])?;
    Ok(vec![states(x, width), x.like([batch, units]), x.like([batch, width])])
}

pub fn gru(inputs: &[&TensorType], gru: &Gru) -> Rule<Vec<TensorType>> {
    let slots = Slots::<{ Gru::SLOTS }>(gru.given.unpack(inputs)?);
    let x = slots.get(0)?;
    ranked("the input", x, 3)?;
    let (batch, depth) = batch_and_depth(x, gru.sequence)?;
    let [units, _] = dims("the update gate's weight", slots.get(Gru::INPUT_WEIGHTS[0])?)?;
    slots.required(&Gru::INPUT_WEIGHTS, &[units, depth])?;
    slots.required(&Gru::STATE_WEIGHTS, &[units, units])?;
    slots.optional(&Gru::INPUT_BIASES, &[units])?;
    slots.optional(&Gru::STATE_BIASES, &[units])?;
    slots.optional(&[Gru::HIDDEN_STATE], &[1, batch, units])?;
    Ok(vec![states(x, units), x.like([1, batch, units])])
}
