//! Joins groups that are too narrow to fill a vector.

use qairn_ir::{Array, Error, Node, Op, TensorId, Window};

use super::Builder;
use super::filters::LANES;

/// The most terms in a joined sum. A longer one gains nothing, and might no longer fit the integers.
const MOST_TERMS: usize = 16 << 10;

impl Builder {
    /// The node's result by fewer and wider groups, whose weights are zero between the old ones.
    /// The products are as many, but whole vectors are rescaled and stored. Floats gain little, and
    /// would spread an infinity.
    pub(super) fn narrow_groups(
        &mut self,
        node: &Node,
        window: Window<2>,
        groups: usize,
    ) -> Result<Option<TensorId>, Error> {
        let Some(source) = self.graph[node.inputs[1]].array() else { return Ok(None) };
        let &[height, width, inputs, outputs] = &source.ty.shape[..] else { return Ok(None) };
        let is_fixed =
            self.ty(node.inputs[0]).encoding().is_some() && source.ty.encodings_along(3).is_some();
        let most = (LANES * groups / outputs).min(MOST_TERMS / (height * width * inputs));
        let joined = (2..=most).rfind(|&count| groups.is_multiple_of(count));
        let Some(joined) = joined.filter(|_| is_fixed && inputs > 1) else { return Ok(None) };

        let ty = source.ty.with_shape([height, width, joined * inputs, outputs]);
        let mut bytes = Array::from_reals(ty.clone(), vec![0.0; ty.elements()]).bytes.to_vec();
        let run_len = outputs / groups * ty.dtype.size();
        for (index, run) in source.bytes.chunks_exact(run_len).enumerate() {
            let (row, group) = (index / groups, index % groups);
            let row = (row / inputs * joined + group % joined) * inputs + row % inputs;
            bytes[(row * groups + group) * run_len..][..run_len].copy_from_slice(run);
        }
        let mut operands = node.inputs.clone();
        operands[1] = self.constant(Array { ty, bytes: bytes.into() });
        let conv = self.apply(Op::Conv2d { window, groups: groups / joined }, &operands)?;
        self.graph[conv].ty = self.ty(node.outputs[0]).clone();
        Ok(Some(conv))
    }
}
