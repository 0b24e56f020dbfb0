//! A tensor as a strided window on a buffer.

use qairn_ir::SliceRange;
use qairn_kernels::Strides;

use crate::draft::BufferId;

/// Offsets and strides count elements. An axis of length 1 has stride 0, so equal views compare
/// equal.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub buffer: BufferId,
    /// Bytes per element.
    pub element: usize,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl View {
    /// A whole buffer in row-major order.
    pub fn dense(buffer: BufferId, element: usize, shape: &[usize]) -> Self {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1_usize);
        for (axis, &len) in shape.iter().enumerate().rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(len);
        }
        Self { buffer, element, offset: 0, shape: Vec::new(), strides: Vec::new() }
            .with_axes(shape.iter().copied().zip(strides))
    }

    /// The same start, with other lengths and strides.
    pub fn with_axes(&self, axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let (shape, strides) =
            axes.into_iter().map(|(len, stride)| (len, if len == 1 { 0 } else { stride })).unzip();
        Self { shape, strides, ..*self }
    }

    pub fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn is_dense(&self) -> bool {
        self.shape.contains(&0)
            || self.strides == Self::dense(self.buffer, self.element, &self.shape).strides
    }

    pub fn transpose(&self, perm: &[usize]) -> Self {
        self.with_axes(perm.iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    /// `None` if a range runs backwards.
    pub fn slice(&self, ranges: &[SliceRange]) -> Option<Self> {
        let axes = ranges.iter().zip(&self.strides).map(|(range, stride)| {
            Some((
                range.len,
                if range.len == 1 { 0 } else { stride * usize::try_from(range.step).ok()? },
            ))
        });
        let mut view = self.with_axes(axes.collect::<Option<Vec<_>>>()?);
        view.offset += ranges
            .iter()
            .zip(&self.strides)
            .map(|(range, stride)| range.start * stride)
            .sum::<usize>();
        Some(view)
    }

    /// `len` positions along one axis.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut view = self.with_axes(
            self.axes()
                .enumerate()
                .map(|(index, (own, stride))| (if index == axis { len } else { own }, stride)),
        );
        view.offset += start * self.strides[axis];
        view
    }

    /// The view that `parts` are the pieces of along one axis, if there is one.
    pub fn joined(parts: &[Self], axis: usize) -> Option<Self> {
        let [first, second, ..] = parts else { return None };
        let stride = second.offset.checked_sub(first.offset)? / first.shape[axis];
        let mut whole = first.clone();
        whole.shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        whole.strides[axis] = stride;
        let end = parts.iter().try_fold(0, |start, part| {
            let len = part.shape[axis];
            (*part == whole.narrow(axis, start, len)).then_some(start + len)
        });
        end.map(|_| whole)
    }

    /// Repeats along the axes that it lacks or that have length 1.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let strides = std::iter::repeat_n(0, shape.len() - self.shape.len())
            .chain(self.strides.iter().copied());
        self.with_axes(shape.iter().copied().zip(strides))
    }

    /// The same elements in the same order, if strides can express that. Neither shape is empty.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut runs = self.axes().filter(|&(len, _)| len > 1).rev();
        let (mut left, mut stride) = (1, 0);
        let mut strides = vec![0; shape.len()];
        for (axis, &len) in shape.iter().enumerate().rev() {
            while left % len != 0 {
                let (outer_len, outer_stride) = runs.next()?;
                if left == 1 {
                    stride = outer_stride;
                } else if outer_stride != left * stride {
                    return None;
                }
                left *= outer_len;
            }
            strides[axis] = stride;
            (left, stride) = (left / len, stride * len);
        }
        Some(self.with_axes(shape.iter().copied().zip(strides)))
    }

    /// As a batch of matrices, for a view of rank 2 or more. A lone column counts as neighbouring,
    /// and a lone row as followed by a next.
    pub fn matrices(&self) -> Strides {
        let rank = self.shape.len();
        let column = if self.shape[rank - 1] == 1 { 1 } else { self.strides[rank - 1] };
        let row =
            if self.shape[rank - 2] == 1 { self.shape[rank - 1] } else { self.strides[rank - 2] };
        Strides { batch: self.strides[..rank - 2].to_vec(), row, column }
    }
}

/// The shape with the fewest axes, and at least two, that all of `views`, which share a shape, can
/// take.
pub fn joint_shape(views: &[&View]) -> Vec<usize> {
    let (mut shape, mut inner) = (Vec::new(), None::<usize>);
    for (axis, &len) in views[0].shape.iter().enumerate().rev().filter(|&(_, &len)| len > 1) {
        let continues = |inner: usize| {
            views.iter().all(|view| view.strides[axis] == view.strides[inner] * view.shape[inner])
        };
        match shape.last_mut() {
            Some(last) if inner.is_some_and(continues) => *last *= len,
            _ => shape.push(len),
        }
        inner = Some(axis);
    }
    shape.resize(shape.len().max(2), 1);
    shape.reverse();
    shape
}

/// The permutation that undoes `perm`.
pub fn inverse(perm: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; perm.len()];
    for (position, &axis) in perm.iter().enumerate() {
        inverse[axis] = position;
    }
    inverse
}
