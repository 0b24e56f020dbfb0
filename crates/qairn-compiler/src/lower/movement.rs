//! Ops that move elements: a new view where strides can say it, and a copy where they cannot.

use qairn_ir::{DType, Node, Op};
use qairn_kernels::{Gather, StridedCopy};

use super::{Lowering, as_dense, extent_of};
use crate::view::{View, joint_shape};

impl Lowering<'_> {
    pub(super) fn movement(&mut self, node: &Node) -> Option<()> {
        let (input, output) = (*node.inputs.first()?, node.outputs[0]);
        let shape = &self.ty(output).shape;
        let keeps_bits = self.ty(input).same_elements(self.ty(output));
        let view = match &node.op {
            Op::Reinterpret => self.view(input),
            _ if !keeps_bits => return None,
            Op::Convert | Op::Cast { .. } => self.view(input),
            Op::Transpose { perm } => self.view(input).transpose(perm),
            Op::Slice { ranges } => self.view(input).slice(ranges)?,
            Op::Reshape { .. } => {
                let view = self.view(input);
                self.reshaped(&view, node)
            }
            Op::Tile { multiples } => {
                let view = self.view(input);
                let repeated = view.with_axes(
                    multiples.iter().zip(view.axes()).flat_map(|(&times, axis)| [(times, 0), axis]),
                );
                self.reshaped(&repeated, node)
            }
            Op::Concat { axis } => {
                let parts: Vec<_> = node.inputs.iter().map(|&part| self.view(part)).collect();
                View::joined(&parts, *axis).or_else(|| {
                    let (whole, mut start) = (self.homes[output.index()].clone()?, 0);
                    for part in &parts {
                        self.copy(part, &whole.narrow(*axis, start, part.shape[*axis]));
                        start += part.shape[*axis];
                    }
                    Some(whole)
                })?
            }
            _ => return None,
        };
        debug_assert_eq!(view.shape, *shape);
        self.views[output.index()] = Some(view);
        Some(())
    }

    /// `view` in the shape of the node's output, copied to that tensor's home if it must be copied.
    fn reshaped(&mut self, view: &View, node: &Node) -> View {
        let output = node.outputs[0];
        view.reshape(&self.ty(output).shape).unwrap_or_else(|| {
            let destination = self.destination(output, |home| home.reshape(&view.shape));
            self.copy(view, &destination);
            self.view(output)
        })
    }

    /// Copies between views of one shape, unless they are the same.
    pub(super) fn copy(&mut self, from: &View, to: &View) {
        if from == to || from.shape.contains(&0) {
            return;
        }
        let permuted = |views: [&View; 2], order: &[usize]| views.map(|view| view.transpose(order));
        let mut order: Vec<_> = (0..to.shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(to.strides[axis]));
        let [from, to] = permuted([from, to], &order);
        let shape = joint_shape(&[&from, &to]);
        let [from, to] =
            [from, to].map(|view| view.reshape(&shape).expect("both take their joint shape"));

        let [from, to] = permuted([&from, &to], &copy_order(&from));
        let kernel = StridedCopy {
            extent: extent_of(&to.shape),
            element: to.element,
            from: from.matrices(),
            to: to.matrices(),
        };
        self.add_step(kernel, vec![from], to, Vec::new());
    }

    pub(super) fn gather(&mut self, node: &Node, axis: usize) -> Option<()> {
        let (data, indices) = (self.ty(node.inputs[0]), self.ty(node.inputs[1]));
        if !matches!(indices.dtype, DType::I32 | DType::I64)
            || !data.same_elements(self.ty(node.outputs[0]))
        {
            return None;
        }
        let kernel = Gather {
            outer: data.shape[..axis].iter().product(),
            choices: data.shape[axis],
            slice_len: data.shape[axis + 1..].iter().product::<usize>() * data.dtype.size(),
            indices: indices.elements(),
            wide_indices: indices.dtype == DType::I64,
        };
        let inputs = node.inputs.iter().map(|&input| self.dense(input)).collect();
        let output = self.destination(node.outputs[0], as_dense);
        self.add_step(kernel, inputs, output, Vec::new());
        Some(())
    }
}

/// The order in which a copy walks axes, of which the output's innermost is the last.
fn copy_order(from: &View) -> Vec<usize> {
    /// Squares of 16 by 16 that are emptier than this cost more than moving single elements.
    const WORTH_TRANSPOSING: usize = 6;
    let last = from.shape.len() - 1;
    let inner = (0..=last)
        .filter(|&axis| from.strides[axis] > 0)
        .min_by_key(|&axis| from.strides[axis])
        .unwrap_or(last);
    let mut order: Vec<_> = (0..=last).collect();
    if inner != last
        && from.strides[inner] == 1
        && from.shape[inner].min(from.shape[last]) >= WORTH_TRANSPOSING
    {
        order[..last].sort_by_key(|&axis| axis == inner);
    } else {
        // The longer of the two runs, and then the longest other axis, make the largest tasks.
        let columns = if from.shape[inner] > from.shape[last] { inner } else { last };
        order.sort_by_key(|&axis| (axis == columns, from.shape[axis]));
    }
    order
}
