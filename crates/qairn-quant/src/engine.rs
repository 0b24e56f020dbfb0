//! How the quantizer runs a graph.

use qairn_ir::{ArrayView, DType, Graph, TensorType};

use crate::Error;

/// Computes a graph's outputs from its inputs, both in the graph's order. Real tensors are passed as
/// float32, and integer and bool ones as they are.
pub type Runner = Box<dyn FnMut(&[&[u8]], &mut [&mut [u8]]) -> Result<(), String>>;

/// Makes a graph ready to run: once, or once for each set of values that its
/// [updatable](crate::Options::updatable) constants will have. Grids and widths then suit them all.
pub type Engine<'a> = &'a dyn Fn(Graph) -> Result<Vec<Runner>, String>;

/// Room for the outputs of a graph, used again for every sample.
pub struct Buffers(Vec<(TensorType, Vec<f32>)>);

impl Buffers {
    pub fn new(graph: &Graph) -> Self {
        let types = graph.outputs.iter().map(|&id| passed(&graph[id].ty));
        let words = |ty: &TensorType| vec![0.0; ty.byte_len().div_ceil(size_of::<f32>())];
        Self(types.map(|ty| (ty.clone(), words(&ty))).collect())
    }

    pub fn fill(&mut self, run: &mut Runner, inputs: &[&[u8]]) -> Result<(), Error> {
        let outputs = self.0.iter_mut();
        let outputs =
            outputs.map(|(ty, words)| &mut bytemuck::cast_slice_mut(words)[..ty.byte_len()]);
        run(inputs, &mut Vec::from_iter(outputs)).map_err(Error::Engine)
    }

    pub fn values(&self) -> impl Iterator<Item = ArrayView<'_>> {
        let outputs = self.0.iter();
        outputs.map(|(ty, words)| ArrayView {
            ty,
            bytes: &bytemuck::cast_slice(words)[..ty.byte_len()],
        })
    }
}

/// The type in which a [`Runner`] takes or gives a tensor.
pub fn passed(ty: &TensorType) -> TensorType {
    TensorType::new(if ty.is_real() { DType::F32 } else { ty.dtype }, &*ty.shape)
}
