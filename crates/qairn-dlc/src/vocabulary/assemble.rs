//! From QNN's spellings to nodes.

use qairn_ir::{Array, DType, Graph, Node, Op, TensorId, TensorType};

use super::params::Params;
use super::{OWN_PACKAGE, Operation, QNN_PACKAGE, Site, UniqueNames, compose, forms, names, table};

/// Adds nodes, given as QNN spells them, to a graph that already has their tensors.
pub struct Assembler {
    graph: Graph,
    tensor_names: UniqueNames,
}

impl Assembler {
    /// Starts from a graph's tensors.
    pub fn new(graph: Graph) -> Self {
        let tensor_names = graph.tensors.iter().map(|tensor| &*tensor.name).collect();
        Self { graph, tensor_names }
    }

    /// Adds the one or more nodes that compute an op, or says why there are none. An operand that is left
    /// out is `None`.
    pub fn add(
        &mut self,
        name: &str,
        operation: &Operation,
        inputs: &[Option<TensorId>],
        outputs: &[Option<TensorId>],
    ) -> Result<(), String> {
        let outputs = &given(outputs)?;
        if outputs.iter().any(|&id| self.graph[id].ty.is_per_axis()) {
            return Err("its output is quantized per axis, as only a constant may be".into());
        }
        let package = operation.package.as_str();
        if ![QNN_PACKAGE, OWN_PACKAGE].contains(&package) {
            return Err(format!("it needs the op package '{package}'"));
        }
        let (Some(&Some(first)), false) = (inputs.first(), outputs.is_empty()) else {
            return Err("it has no input or no output".into());
        };
        let mut params = Params::new(operation);
        let type_name = names::member(&operation.type_name, &mut params)?;
        let mut node = Assembly { assembler: self, name, first, inputs, outputs };
        if !compose::compose(&type_name, &mut params, &mut node)? {
            match table::parse(package, &type_name, &mut params, node.site())? {
                Some(op) if package == OWN_PACKAGE => node.finish_given(op)?,
                Some(op) => compose::complete(op, &mut node)?,
                None if package == OWN_PACKAGE => return Err("it needs a newer Qairn".into()),
                None => return Err("this op, or this mode of it, is not supported".into()),
            }
        }
        params.ignore(forms::without_effect(&operation.type_name));
        params.finish()
    }

    /// The graph, which is yet to be verified.
    pub fn finish(self) -> Graph {
        self.graph
    }
}

/// One QNN op while it becomes nodes, which all take its name.
pub(super) struct Assembly<'a> {
    assembler: &'a mut Assembler,
    name: &'a str,
    pub first: TensorId,
    pub inputs: &'a [Option<TensorId>],
    pub outputs: &'a [TensorId],
}

impl Assembly<'_> {
    pub fn site(&self) -> Site<'_> {
        let Self { first, inputs, outputs, .. } = *self;
        Site { graph: &self.assembler.graph, first, inputs, outputs }
    }

    pub fn ty(&self, id: TensorId) -> &TensorType {
        &self.assembler.graph[id].ty
    }

    pub fn input(&self, index: usize) -> Option<TensorId> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn tensor(&mut self, ty: TensorType) -> TensorId {
        let name = format!("{}_part", self.short_name());
        let name = self.assembler.tensor_names.claim(&name);
        self.assembler.graph.add_tensor(name, ty)
    }

    pub fn constant(&mut self, value: Array) -> TensorId {
        let id = self.tensor(value.ty);
        self.assembler.graph[id].data = Some(value.bytes);
        id
    }

    /// Adds a node with one output, which has the elements of the first input in the inferred shape.
    /// Those with a grid for each channel become float32.
    pub fn apply(&mut self, op: Op, inputs: &[TensorId]) -> Result<TensorId, String> {
        let (shape, x) = (self.infer(&op, inputs)?.swap_remove(0).shape, self.ty(inputs[0]));
        let is_plain = !x.is_per_axis();
        let output = self.tensor(if is_plain {
            x.with_shape(shape)
        } else {
            TensorType::new(DType::F32, shape)
        });
        self.push(op, inputs, &[output]);
        Ok(output)
    }

    /// [`Self::finish`] with the op's own inputs.
    pub fn finish_given(&mut self, op: Op) -> Result<(), String> {
        let inputs = match op {
            Op::Lstm(_) | Op::Gru(_) => self.inputs.iter().flatten().copied().collect(),
            _ => given(self.inputs)?,
        };
        self.finish(op, &inputs)
    }

    /// Adds the node that gives the op's outputs. QNN's may be fewer than ours, and may differ by axes of
    /// length one and in the type of indices, which further nodes then bridge.
    pub fn finish(&mut self, op: Op, inputs: &[TensorId]) -> Result<(), String> {
        let inferred = self.infer(&op, inputs)?;
        if inferred.len() < self.outputs.len() {
            return Err(format!("it has {} outputs, not {}", self.outputs.len(), inferred.len()));
        }
        let mut bridges = Vec::new();
        let mut outputs = self.outputs.to_vec();
        let unwanted = &inferred[outputs.len()..];
        outputs.extend(unwanted.iter().map(|ty| self.tensor(ty.clone())));
        for (output, ours) in outputs.iter_mut().zip(inferred) {
            let theirs = self.ty(*output).clone();
            let mut bridge = |op, from| {
                let from = self.tensor(from);
                bridges.push((op, from, std::mem::replace(output, from)));
            };
            if ours.shape != theirs.shape {
                if !long_axes(&ours).eq(long_axes(&theirs)) {
                    return Err(format!("it gives shape {:?}, not {:?}", ours.shape, theirs.shape));
                }
                bridge(
                    Op::Reshape { shape: theirs.shape.clone() },
                    theirs.with_shape(&*ours.shape),
                );
            }
            if matches!(
                op,
                Op::Arg { .. } | Op::TopK { .. } | Op::NonMaxSuppression(_) | Op::Detection(_)
            ) && !ours.is_real()
                && ours.dtype != theirs.dtype
            {
                bridge(Op::Cast { to: theirs.dtype }, ours);
            }
        }
        let name = self.name.into();
        self.assembler.graph.nodes.push(Node { name, op, inputs: inputs.into(), outputs });
        for (op, from, to) in bridges.into_iter().rev() {
            self.push(op, &[from], &[to]);
        }
        Ok(())
    }

    fn infer(&self, op: &Op, inputs: &[TensorId]) -> Result<Vec<TensorType>, String> {
        op.infer(&self.assembler.graph.types(inputs))
    }

    /// What helping nodes and tensors are named by. An op may need many, so its length is bounded.
    fn short_name(&self) -> &str {
        &self.name[..self.name.floor_char_boundary(256)]
    }

    /// Adds a helping node as it is.
    pub fn push(&mut self, op: Op, inputs: &[TensorId], outputs: &[TensorId]) {
        let node = Node {
            name: self.short_name().into(),
            op,
            inputs: inputs.into(),
            outputs: outputs.into(),
        };
        self.assembler.graph.nodes.push(node);
    }
}

/// The operands, if only those at the end are left out.
pub(super) fn given(operands: &[Option<TensorId>]) -> Result<Vec<TensorId>, String> {
    let count = operands.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    let given: Option<_> = operands[..count].iter().copied().collect();
    given.ok_or_else(|| "an input or output that it needs is left out".into())
}

fn long_axes(ty: &TensorType) -> impl Iterator<Item = &usize> {
    ty.shape.iter().filter(|&&dim| dim != 1)
}
