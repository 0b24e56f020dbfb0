//! Dropping PyTorch's guard against attention rows that are masked out entirely, where none can be.

use super::editor::{Editor, Rewrite, Rule};
use crate::kinds::{is_product, moves_elements};
use crate::{Binary, Node, Op, TensorId};

pub const RULES: &[Rule] = &[softmax_guard];

/// How many tensors are looked at to prove that scores are finite.
const MAX_VISITS: usize = 32;

/// `select(p != p, _, p)` is `p`, if that is the softmax of finite scores.
fn softmax_guard(editor: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (Op::Select, &[condition, _, p]) = (&node.op, &node.inputs[..]) else { return None };
    let (test, softmax) = (editor.producer(condition)?, editor.producer(p)?);
    let is_dead = test.op == Op::Binary(Binary::NotEqual)
        && test.inputs == [p, p]
        && matches!(softmax.op, Op::Softmax { .. })
        && editor[p].ty == editor[node.outputs[0]].ty
        && is_finite(editor, softmax.inputs[0]);
    is_dead.then(|| Rewrite::same(p))?
}

/// Whether no mask can put an infinity into `scores`. Products and sums are trusted not to overflow.
fn is_finite(editor: &Editor, scores: TensorId) -> bool {
    let mut unproven = vec![scores];
    for _ in 0..MAX_VISITS {
        let Some(id) = unproven.pop() else { return true };
        match (editor.scan(id), editor.producer(id)) {
            _ if !editor.is_float(id) => {}
            (Some(value), _) if value.reals().iter().all(|real| real.is_finite()) => {}
            (_, Some(node)) if is_product(&node.op) => {}
            (_, Some(node)) if keeps_finite(editor, node) => unproven.extend(&node.inputs),
            _ => return false,
        }
    }
    false
}

fn keeps_finite(editor: &Editor, node: &Node) -> bool {
    match node.op {
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) => true,
        Op::Binary(Binary::Div) => editor.scalar(node.inputs[1]).is_some_and(f32::is_normal),
        Op::Select | Op::Convert | Op::Cast { .. } | Op::Concat { .. } => true,
        ref other => moves_elements(other),
    }
}
