//! What makes a type, a node and a graph valid.

use std::collections::HashSet;
use std::mem::replace;

use crate::narrow::top_multiplier;
use crate::{
    ArrayView, DType, Error, Graph, MAX_NODES, Op, Quant, TensorId, TensorType, check_shape,
};

impl TensorType {
    /// Checks the limits on rank and size, and that the grids suit the element type and the shape.
    pub fn verify(&self) -> Result<(), String> {
        check_shape(&self.shape)?;
        let Some(quant) = &self.quant else { return Ok(()) };
        let Some((lowest, highest)) = self.code_range() else {
            return Err(format!("{} cannot be fixed-point; only integer types can", self.dtype));
        };
        self.verify_layout(quant)?;
        for encoding in quant.encodings() {
            if !(encoding.scale > 0.0 && encoding.scale.is_finite()) {
                return Err(format!("scale {:?} must be positive and finite", encoding.scale));
            }
            if !(lowest..=highest).contains(&encoding.zero_point.into()) {
                return Err(format!(
                    "zero point {} is outside {}, which runs from {lowest} to {highest}",
                    encoding.zero_point, self.dtype
                ));
            }
        }
        Ok(())
    }

    /// Checks the width, and that there is a grid for each channel or block.
    fn verify_layout(&self, quant: &Quant) -> Result<(), String> {
        let (bits, shape, found) = (self.bits(), &self.shape, quant.encodings().len());
        let is_narrow = matches!(quant, Quant::Narrow { .. } | Quant::Lpbq { .. });
        if !(1..=8 * self.dtype.size() - usize::from(is_narrow)).contains(&bits.into()) {
            return Err(format!("codes of {bits} bits do not suit {}", self.dtype));
        }
        let Some(axis) = quant.axis() else {
            return if found == 1 {
                Ok(())
            } else {
                Err(format!("{found} encodings lack an axis"))
            };
        };
        let blocks = quant.blocks().map_or(Ok(1), |blocks| blocks.per_channel(shape))?;
        let per_channel = if matches!(quant, Quant::PerBlock { .. }) { blocks } else { 1 };
        if shape.get(axis).map(|channels| channels * per_channel) != Some(found) {
            return Err(format!("{found} encodings do not match axis {axis} of shape {shape:?}"));
        }
        let Quant::Lpbq { encodings, multipliers, .. } = quant else { return Ok(()) };
        let (given, needed, top) = (multipliers.len(), found * blocks, top_multiplier(bits));
        if self.dtype != DType::I8 || encodings.iter().any(|grid| grid.zero_point != 0) {
            Err("LPBQ weights must be symmetric, and stored as int8".into())
        } else if given != needed {
            Err(format!("{given} multipliers do not match the {needed} blocks of shape {shape:?}"))
        } else if multipliers.iter().any(|multiplier| !(1..=top).contains(multiplier)) {
            Err(format!("the multipliers of {bits}-bit LPBQ must be 1 to {top}"))
        } else {
            Ok(())
        }
    }

    /// Whether a value of this type may stand for one of `other`: any real type does for another.
    pub(crate) fn stands_for(&self, other: &Self) -> bool {
        self.shape == other.shape && (self.is_real() && other.is_real() || self == other)
    }
}

impl ArrayView<'_> {
    /// Checks that there are as many bytes as the type needs.
    pub(crate) fn verify_len(self) -> Result<(), String> {
        let (found, needed) = (self.bytes.len(), self.ty.byte_len());
        if found == needed {
            return Ok(());
        }
        Err(format!("it has {found} bytes, but {} takes {needed}", self.ty))
    }
}

impl Op {
    /// Checks every type, and that the op gives these outputs from these inputs.
    ///
    /// Nothing is assumed of the op or the types, so this is the check for a node from a file.
    pub fn verify(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Result<(), String> {
        for (side, types) in [("input", inputs), ("output", outputs)] {
            for (index, ty) in types.iter().enumerate() {
                ty.verify().map_err(|reason| format!("{side} {index}: {reason}"))?;
            }
        }
        let inferred = self.infer(inputs)?;
        if inferred.len() != outputs.len() {
            return Err(format!("it has {} outputs, but gives {}", outputs.len(), inferred.len()));
        }
        for (index, (declared, inferred)) in outputs.iter().zip(&inferred).enumerate() {
            let agrees = match self {
                Self::Reinterpret => {
                    declared.dtype == inferred.dtype && declared.shape == inferred.shape
                }
                _ => declared.stands_for(inferred),
            };
            if !agrees {
                return Err(format!("output {index} is declared {declared}, but is {inferred}"));
            }
        }
        Ok(())
    }
}

impl Graph {
    /// Checks everything that the rest of Qairn assumes of a graph, in linear time.
    pub fn verify(&self) -> Result<(), Error> {
        if self.nodes.len() > MAX_NODES {
            let nodes = self.nodes.len();
            return Err(self.error(format!("its {nodes} nodes are over the limit of {MAX_NODES}")));
        }
        self.verify_dataflow()?;
        let mut names = HashSet::with_capacity(self.tensors.len());
        for tensor in &self.tensors {
            if !names.insert(&tensor.name) {
                return Err(tensor.error("another tensor has the same name"));
            }
            if tensor.data.is_none() && tensor.ty.is_per_axis() {
                return Err(tensor.error("only a constant may be quantized per axis"));
            }
        }
        let mut interface: HashSet<_> = self.inputs.iter().collect();
        for id in &self.outputs {
            if self[*id].data.is_some() || !interface.insert(id) {
                let reason = "a graph output must come from a node, and be listed once";
                return Err(self[*id].error(reason));
            }
        }
        match self.optional.iter().find(|id| !interface.contains(id)) {
            Some(&id) => Err(self[id].error("only a graph input or output may be optional")),
            None => Ok(()),
        }
    }

    /// The part of [`Self::verify`] that evaluation needs: each value is defined once, before it is
    /// read, and has the type that its node gives.
    pub(crate) fn verify_dataflow(&self) -> Result<(), Error> {
        self.verify_ids()?;
        for tensor in &self.tensors {
            let checked = tensor
                .ty
                .verify()
                .and_then(|()| tensor.value().map_or(Ok(()), ArrayView::verify_len));
            checked.map_err(|reason| tensor.error(reason))?;
        }
        let mut defined: Vec<_> = self.tensors.iter().map(|tensor| tensor.data.is_some()).collect();
        let define = |defined: &mut [bool], ids: &[TensorId]| match ids
            .iter()
            .find(|id| replace(&mut defined[id.index()], true))
        {
            Some(&id) => Err(self[id].error("it is defined more than once")),
            None => Ok(()),
        };
        define(&mut defined, &self.inputs)?;
        for node in &self.nodes {
            if let Some(&id) = node.inputs.iter().find(|id| !defined[id.index()]) {
                let name = &self[id].name;
                return Err(
                    node.error(format!("it reads '{name}', which nothing before it defines"))
                );
            }
            let checked = node.op.verify(&self.types(&node.inputs), &self.types(&node.outputs));
            checked.map_err(|reason| node.error(reason))?;
            define(&mut defined, &node.outputs)?;
        }
        match self.outputs.iter().find(|id| !defined[id.index()]) {
            Some(&id) => Err(self[id].error("it is a graph output, but nothing defines it")),
            None => Ok(()),
        }
    }

    fn verify_ids(&self) -> Result<(), Error> {
        let of_nodes = self.nodes.iter().flat_map(|node| [&node.inputs, &node.outputs]);
        let lists = [&self.inputs, &self.outputs, &self.optional].into_iter().chain(of_nodes);
        let count = self.tensors.len();
        match lists.flatten().find(|id| id.index() >= count) {
            Some(id) => Err(self.error(format!("it uses tensor {}, but has {count}", id.index()))),
            None => Ok(()),
        }
    }
}
