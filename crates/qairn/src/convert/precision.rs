//! Storing floats in 16 bits.

use std::collections::HashMap;

use half::f16;
use qairn_ir::Op;
use qairn_ir::kinds::is_product;

use crate::error::quoted;
use crate::{Array, DType, Graph, Precision, TensorType};

/// The widths that floats are to have.
pub(super) struct Widths<'a> {
    pub usual: Precision,
    pub biases: Option<Precision>,
    /// The types that an encodings file lays down, by tensor.
    pub named: HashMap<&'a str, DType>,
}

/// Halves the float32 tensors that `widths` says to.
pub(super) fn apply(graph: &mut Graph, widths: &Widths, notes: &mut Vec<String>) {
    let mut precisions = vec![widths.usual; graph.tensors.len()];
    if let Some(precision) = widths.biases {
        let biases = graph.nodes.iter().filter(|node| is_product(&node.op));
        for &bias in biases.filter_map(|node| node.inputs.get(2)) {
            if graph[bias].data.is_some() {
                precisions[bias.index()] = precision;
            }
        }
    }

    let mut clipped = Vec::new();
    for (tensor, precision) in graph.tensors.iter_mut().zip(&precisions) {
        let named = widths.named.get(tensor.name.as_str());
        let is_half = named.map_or(*precision == Precision::Half, |&dtype| dtype == DType::F16);
        if tensor.ty.dtype != DType::F32 || !is_half {
            continue;
        }
        let ty = TensorType::new(DType::F16, &tensor.ty.shape[..]);
        if let Some(value) = tensor.value() {
            // An attention mask holds the lowest float32, and as -infinity would give NaN.
            let (mut reals, limit) = (value.reals().into_owned(), f16::MAX.to_f32());
            let is_beyond = |real: &f32| real.is_finite() && real.abs() > limit;
            if reals.iter().any(is_beyond) {
                let beyond = reals.iter_mut().filter(|real| is_beyond(real));
                beyond.for_each(|real| *real = limit.copysign(*real));
                clipped.push(tensor.name.clone());
            }
            tensor.data = Some(Array::from_reals(ty.clone(), reals).bytes);
        }
        tensor.ty = ty;
    }
    for node in &mut graph.nodes {
        match &mut node.op {
            Op::Cast { to } => {
                // A fixed-point output stands for the float that the node casts to.
                let stored = graph.tensors[node.outputs[0].index()].ty.dtype;
                if to.is_float() && stored.is_float() {
                    *to = stored;
                }
            }
            Op::If(branches) => {
                apply(&mut branches.then, widths, notes);
                apply(&mut branches.otherwise, widths, notes);
            }
            _ => {}
        }
    }
    if !clipped.is_empty() {
        notes.push(format!("float16 ends at 65504, so values of {} are clipped", quoted(clipped)));
    }
}
