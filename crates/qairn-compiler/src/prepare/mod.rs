//! Restates a graph in the ops and types that have kernels, without changing a bit of a quantized
//! result.
//!
//! Afterwards the graph takes and gives `F32` for every real port; a computed real tensor is `F32`,
//! or `U8` or `U16` with one grid; and an op that only moves elements never changes their grid.

mod demand;
mod filters;
mod groups;
mod indexing;
mod movement;
mod norms;
mod steps;
mod volumes;
mod widening;

use std::collections::HashMap;

use qairn_ir::{
    Array, Branches, DType, Encoding, Error, Graph, Node, Op, TensorId, TensorType, interpreter,
};

pub fn prepare(source: &Graph) -> Result<Graph, Error> {
    let is_layer = |op: &Op| matches!(op, Op::Lstm(_) | Op::Gru(_));
    if !source.nodes.iter().any(|node| is_layer(&node.op)) {
        return restate(demand::cut_unread_parts(source)?.as_ref().unwrap_or(source));
    }
    let mut expanded = source.clone();
    qairn_ir::recurrent::expand(&mut expanded, is_layer)?;
    qairn_ir::passes::simplify(&mut expanded, &qairn_ir::passes::Options::default())?;
    steps::join_products(&mut expanded)?;
    restate(&expanded)
}

fn restate(source: &Graph) -> Result<Graph, Error> {
    let graph = Graph { nodes: Vec::new(), ..source.clone() };
    let mut builder = Builder {
        graph,
        name: String::new(),
        conversions: HashMap::new(),
        originals: HashMap::new(),
    };
    for tensor in &mut builder.graph.tensors {
        if tensor.data.is_none() {
            tensor.ty = computed_type(&tensor.ty);
        } else if let Some(Array { ty, bytes }) =
            tensor.array().and_then(|narrow| narrow.expanded())
        {
            (tensor.ty, tensor.data) = (ty, Some(bytes));
        }
    }
    builder.narrow_results(source);
    for (port, &input) in source.inputs.iter().enumerate() {
        if builder.graph[input].ty.quant.is_some() {
            builder.name = source[input].name.clone();
            let passed = builder.tensor(float_type(&source[input].ty));
            builder.graph.inputs[port] = passed;
            builder.push(Op::Convert, vec![passed], input);
        }
    }
    for node in &source.nodes {
        crate::limits::check_node(source, node)?;
        builder.name.clone_from(&node.name);
        if let Op::If(branches) = &node.op {
            let branches = Branches {
                then: prepare(&branches.then)?,
                otherwise: prepare(&branches.otherwise)?,
            };
            let passed = |tensor: TensorId| {
                if source[tensor].ty.is_real() {
                    float_type(&source[tensor].ty)
                } else {
                    source[tensor].ty.clone()
                }
            };
            builder.add_with_types(node, Op::If(Box::new(branches)), passed)?;
        } else if needs_exact_types(node, source) {
            builder.add_with_types(node, node.op.clone(), |tensor| source[tensor].ty.clone())?;
        } else {
            builder.add(&builder.reading_originals(node))?;
        }
    }
    for (port, &output) in source.outputs.iter().enumerate() {
        if builder.graph[output].ty.quant.is_some() {
            builder.name = source[output].name.clone();
            let passed = builder.tensor(float_type(&source[output].ty));
            builder.graph.outputs[port] = passed;
            builder.push(Op::Convert, vec![output], passed);
        }
    }
    qairn_ir::passes::remove_unused(&mut builder.graph);
    Ok(builder.graph)
}

fn float_type(like: &TensorType) -> TensorType {
    TensorType::new(DType::F32, like.shape.clone())
}

/// The type in which a tensor is kept: half floats widen, and signed codes shift to unsigned ones.
fn computed_type(ty: &TensorType) -> TensorType {
    let unsigned = |dtype, shift, Encoding { scale, zero_point }| {
        TensorType::quantized(
            dtype,
            ty.shape.clone(),
            Encoding { scale, zero_point: zero_point + shift },
        )
    };
    match (ty.dtype, ty.encoding()) {
        (DType::I8, Some(encoding)) => unsigned(DType::U8, 1 << 7, encoding),
        (DType::I16, Some(encoding)) => unsigned(DType::U16, 1 << 15, encoding),
        _ if ty.dtype == DType::F16 || ty.is_per_axis() => float_type(ty),
        _ => ty.clone(),
    }
}

/// Whether a node's result depends on how its tensors are stored, and not only on their values.
fn needs_exact_types(node: &Node, source: &Graph) -> bool {
    match node.op {
        Op::Cast { .. } | Op::Convert => source[node.outputs[0]].ty.dtype == DType::F16,
        Op::Reinterpret => true,
        _ => false,
    }
}

/// The prepared graph so far. It shares the source's tensor ids.
struct Builder {
    graph: Graph,
    /// The source node that new nodes are named after.
    name: String,
    /// The copies that each tensor has in other types.
    conversions: HashMap<TensorId, Vec<TensorId>>,
    /// The tensor that each exact copy was made from.
    originals: HashMap<TensorId, TensorId>,
}

impl Builder {
    fn ty(&self, tensor: TensorId) -> &TensorType {
        &self.graph[tensor].ty
    }

    fn shape(&self, tensor: TensorId) -> Vec<usize> {
        self.ty(tensor).shape.clone()
    }

    fn tensor(&mut self, ty: TensorType) -> TensorId {
        self.graph.add_tensor(&self.name, ty)
    }

    fn constant(&mut self, value: Array) -> TensorId {
        self.graph.add_constant(&self.name, value)
    }

    fn push(&mut self, op: Op, inputs: Vec<TensorId>, output: TensorId) {
        self.push_node(Node { name: self.name.clone(), op, inputs, outputs: vec![output] });
    }

    fn push_node(&mut self, node: Node) {
        self.note_copy(&node);
        self.graph.nodes.push(node);
    }

    /// Adds a node whose output has the type that its op implies.
    fn apply(&mut self, op: Op, inputs: &[TensorId]) -> Result<TensorId, Error> {
        Ok(self.graph.add_node(&self.name, op, inputs)?[0])
    }

    /// Adds a node whose output is `F32`.
    fn apply_float(&mut self, op: Op, inputs: &[TensorId]) -> Result<TensorId, Error> {
        let output = self.apply(op, inputs)?;
        self.graph[output].ty = float_type(self.ty(output));
        Ok(output)
    }

    fn reshape(&mut self, x: TensorId, shape: impl Into<Vec<usize>>) -> Result<TensorId, Error> {
        self.apply(Op::Reshape { shape: shape.into() }, &[x])
    }

    fn transpose(&mut self, x: TensorId, perm: impl Into<Vec<usize>>) -> Result<TensorId, Error> {
        self.apply(Op::Transpose { perm: perm.into() }, &[x])
    }

    /// Makes `value`, which has its shape, the node's output.
    fn finish(&mut self, value: TensorId, output: TensorId) {
        let same = self.ty(value).same_elements(self.ty(output));
        self.push(
            if same { Op::Reshape { shape: self.shape(output) } } else { Op::Convert },
            vec![value],
            output,
        );
    }

    /// `x` with the elements of `like`.
    fn converted(&mut self, x: TensorId, like: &TensorType) -> Result<TensorId, Error> {
        let known = std::iter::once(&x).chain(self.conversions.get(&x).into_iter().flatten());
        if let Some(known) = known.copied().find(|&known| self.ty(known).same_elements(like)) {
            return Ok(known);
        }
        let ty = like.with_shape(self.shape(x));
        let converted = match self.graph[x].value() {
            // The signed and unsigned forms of a code differ in one bit, and embedding tables are
            // large.
            Some(value)
                if value.ty.dtype == DType::I8
                    && ty.dtype == DType::U8
                    && computed_type(value.ty) == ty =>
            {
                self.constant(Array::from_stored(
                    ty,
                    value.bytes.iter().map(|code| code ^ 0x80).collect(),
                ))
            }
            Some(value) => {
                let result = interpreter::evaluate(&Op::Convert, &[value], &[&ty]);
                self.constant(result.map_err(|reason| self.graph[x].error(reason))?.remove(0))
            }
            None => {
                let converted = self.tensor(ty);
                self.push(Op::Convert, vec![x], converted);
                converted
            }
        };
        self.conversions.entry(x).or_default().push(converted);
        Ok(converted)
    }

    /// `x`, in its computed type even if it is a constant.
    fn computable(&mut self, x: TensorId) -> Result<TensorId, Error> {
        self.converted(x, &computed_type(self.ty(x)))
    }

    fn keep(&mut self, node: &Node) -> Result<(), Error> {
        self.push_node(node.clone());
        Ok(())
    }

    /// Whether a node broadcasts plain integers against a constant that floats hold exactly, as a
    /// one-hot encoding does. Comparing them as floats then gives the same result, for little
    /// converting.
    fn spreads_small_integers(&self, node: &Node) -> bool {
        let is_small = |value: qairn_ir::ArrayView| {
            value.integers().iter().all(|value| value.unsigned_abs() < 1 << 24)
        };
        let spreads =
            |&input: &TensorId| self.ty(input).elements() < self.ty(node.outputs[0]).elements();
        let is_signed = matches!(
            self.ty(node.inputs[0]),
            TensorType { dtype: DType::I32 | DType::I64, quant: None, .. }
        );
        is_signed
            && node.inputs.iter().all(spreads)
            && node.inputs.iter().filter_map(|&input| self.graph[input].value()).any(is_small)
    }

    fn add(&mut self, node: &Node) -> Result<(), Error> {
        let is_empty =
            node.inputs.iter().chain(&node.outputs).any(|&tensor| self.ty(tensor).elements() == 0);
        if is_empty {
            return self.keep(node);
        }
        let (x, output) = (node.inputs[0], node.outputs[0]);
        let value = match &node.op {
            Op::BatchNorm => self.batch_norm(&node.inputs)?,
            Op::GroupNorm { epsilon, groups } => {
                self.group_norm(&node.inputs, *epsilon, *groups)?
            }
            Op::TransposeConv2d { .. } | Op::Conv2d { .. } | Op::Conv3d { .. } => {
                match self.with_other_filter(node)? {
                    Some(value) => value,
                    None => return self.keep(node),
                }
            }
            Op::MatMul { .. }
                if self.ty(node.inputs[1]).rank() > 2 || self.graph[x].data.is_some() =>
            {
                let mut node = node.clone();
                for factor in &mut node.inputs[..2] {
                    *factor = if self.ty(*factor).is_per_axis() {
                        *factor
                    } else {
                        self.computable(*factor)?
                    };
                }
                return self.keep(&node);
            }
            &Op::Binary(function)
                if function.is_comparison() && self.spreads_small_integers(node) =>
            {
                let [a, b] = [0, 1].map(|operand| {
                    self.apply(Op::Cast { to: DType::F32 }, &[node.inputs[operand]])
                });
                self.apply(node.op.clone(), &[a?, b?])?
            }
            Op::Softmax { .. }
            | Op::L2Norm { .. }
            | Op::LayerNorm { .. }
            | Op::RmsNorm { .. }
            | Op::Reduce { .. }
            | Op::Arg { .. } => {
                return self.along_last_axes(node);
            }
            Op::Select if self.ty(output).is_real() => self.select(&node.inputs)?,
            Op::Split { axis, sizes } => return self.split(x, *axis, sizes, &node.outputs),
            Op::Cast { to: DType::F32 } if self.ty(x).is_real() => x,
            _ => match self.movement(node)? {
                Some(value) => value,
                None => return self.keep(node),
            },
        };
        self.finish(value, output);
        Ok(())
    }

    /// Adds `op` in the node's place, on tensors of the given types, converting on the way in and
    /// out.
    fn add_with_types(
        &mut self,
        node: &Node,
        op: Op,
        ty: impl Fn(TensorId) -> TensorType,
    ) -> Result<(), Error> {
        let inputs = node
            .inputs
            .iter()
            .map(|&input| self.converted(input, &ty(input)))
            .collect::<Result<_, _>>()?;
        let outputs: Vec<_> = node.outputs.iter().map(|&output| self.tensor(ty(output))).collect();
        self.graph.nodes.push(Node {
            name: node.name.clone(),
            op,
            inputs,
            outputs: outputs.clone(),
        });
        outputs
            .into_iter()
            .zip(&node.outputs)
            .for_each(|(value, &output)| self.finish(value, output));
        Ok(())
    }
}
