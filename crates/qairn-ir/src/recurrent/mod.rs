//! Recurrent layers, and the rewrites that take them apart.
//!
//! A layer runs in one direction over a whole sequence. Its operands sit in numbered slots, which are
//! the input positions of QNN's op of the same name; a node lists those that are [`Given`], in order.
//! Whatever the operands' types, the layer computes in `f32`.

mod cells;
mod rewrite;

pub(crate) use cells::{Builder, compose_gru, compose_lstm};
pub use rewrite::{check_steps, expand, steps, unroll};
use serde::{Deserialize, Serialize};

use crate::Unary;

/// Which of a layer's slots hold an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Given(u32);

impl Given {
    /// Notes which of `slots` are filled, and lists their operands as a node does.
    pub fn pack<T: Copy, const N: usize>(slots: &[Option<T>; N]) -> (Self, Vec<T>) {
        let bits = slots.iter().rev().fold(0, |bits, slot| bits << 1 | u32::from(slot.is_some()));
        (Self(bits), slots.iter().flatten().copied().collect())
    }

    /// Puts a node's operands back in their slots.
    pub fn unpack<T: Copy, const N: usize>(self, operands: &[T]) -> Result<[Option<T>; N], String> {
        if self.0.count_ones() as usize != operands.len() || self.0.unbounded_shr(N as u32) != 0 {
            return Err(format!(
                "{} inputs do not fill slots {:#b} of {N}",
                operands.len(),
                self.0
            ));
        }
        let mut operands = operands.iter().copied();
        Ok(std::array::from_fn(|slot| (self.0 >> slot & 1 == 1).then(|| operands.next()).flatten()))
    }
}

/// How a layer reads its input, which is in slot 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    /// Runs from the last step to the first. Each output stays at the place of its input.
    pub reverse: bool,
    /// The input and the first output are `[T,B,..]` rather than `[B,T,..]`.
    pub time_major: bool,
}

impl Sequence {
    pub(crate) fn time_axis(self) -> usize {
        usize::from(!self.time_major)
    }

    /// The steps and the batch size of an input of rank 3, or of rank 2, which is one step.
    pub(crate) fn steps_and_batch(self, shape: &[usize]) -> (usize, usize) {
        match shape.len() {
            2 => (1, shape[0]),
            _ => (shape[self.time_axis()], shape[1 - self.time_axis()]),
        }
    }

    /// The index of each step, in the order in which they run.
    fn order(self, steps: usize) -> impl Iterator<Item = usize> {
        (0..steps).map(move |nth| if self.reverse { steps - 1 - nth } else { nth })
    }
}

/// Long short-term memory with `H` units, over an input `[T,B,I]`, `[B,T,I]` or `[B,I]`.
///
/// The outputs are the hidden state at every step, shaped like the input but ending in `P`, the last
/// cell state `[B,H]`, and the last hidden state `[B,P]`. Without a projection, `P` is `H`.
///
/// Slots that come in fours are for the input, forget, cell and output gate. Only the weights are
/// required. Without the input gate's, that gate is one less the forget gate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lstm {
    /// The filled slots.
    pub given: Given,
    /// How the input is read.
    pub sequence: Sequence,
    /// A bound on the size of the cell state.
    pub cell_clip: Option<f32>,
    /// A bound on the size of the projection's result.
    pub projection_clip: Option<f32>,
    /// The functions of the gates.
    pub activations: Activations,
}

impl Lstm {
    /// The number of slots.
    pub const SLOTS: usize = 24;
    /// `[H,I]`.
    pub const INPUT_WEIGHTS: [usize; 4] = [16, 1, 2, 3];
    /// `[H,P]`.
    pub const STATE_WEIGHTS: [usize; 4] = [17, 4, 5, 6];
    /// `[H]`.
    pub const BIASES: [usize; 4] = [21, 7, 8, 9];
    /// `[H]`: the scale of a layer normalization that comes before the gate's bias.
    pub const NORM_WEIGHTS: [usize; 4] = [12, 13, 14, 15];
    /// `[H]`: what the input, forget and output gate see of the cell state.
    pub const PEEPHOLES: [usize; 3] = [18, 19, 20];
    /// `[B,P]`, or else zeros.
    pub const HIDDEN_STATE: usize = 10;
    /// `[B,H]`, or else zeros.
    pub const CELL_STATE: usize = 11;
    /// `[P,H]`.
    pub const PROJECTION: usize = 22;
    /// `[P]`.
    pub const PROJECTION_BIAS: usize = 23;

    /// A layer with no bounds and the usual activations.
    pub fn new(given: Given, sequence: Sequence) -> Self {
        let activations = Activations::default();
        Self { given, sequence, cell_clip: None, projection_clip: None, activations }
    }
}

/// A gated recurrent unit with `H` units, over an input `[T,B,I]` or `[B,T,I]`.
///
/// The outputs are the state at every step, shaped like the input but ending in `H`, and the last
/// state `[1,B,H]`.
///
/// Slots that come in threes are for the update, reset and new gate. Only the weights are required.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gru {
    /// The filled slots.
    pub given: Given,
    /// How the input is read.
    pub sequence: Sequence,
    /// The reset gate scales the state's product and bias, as in PyTorch, rather than the state.
    pub linear_before_reset: bool,
    /// The functions of the gates.
    pub activations: Activations,
}

impl Gru {
    /// The number of slots.
    pub const SLOTS: usize = 14;
    /// `[H,I]`.
    pub const INPUT_WEIGHTS: [usize; 3] = [1, 2, 3];
    /// `[H,H]`.
    pub const STATE_WEIGHTS: [usize; 3] = [4, 5, 6];
    /// `[H]`.
    pub const INPUT_BIASES: [usize; 3] = [7, 8, 9];
    /// `[H]`.
    pub const STATE_BIASES: [usize; 3] = [10, 11, 12];
    /// `[1,B,H]`, or else zeros.
    pub const HIDDEN_STATE: usize = 13;
}

/// The functions inside a layer. QNN has only the default ones: [`expand`] a layer with others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activations {
    /// Of the gates that scale.
    pub gate: Unary,
    /// Of the gate that proposes a new state.
    pub candidate: Unary,
    /// Of an LSTM's cell state on its way out.
    pub output: Unary,
    /// A bound on the size of what `gate` and `candidate` are applied to.
    pub clip: Option<f32>,
}

impl Default for Activations {
    fn default() -> Self {
        Self { gate: Unary::Sigmoid, candidate: Unary::Tanh, output: Unary::Tanh, clip: None }
    }
}
