//! Builds a graph node by node, with other nodes in the place of some.

use std::collections::HashMap;

use qairn_ir::{Array, DType, Error, Graph, Node, Op, PadMode, TensorId, TensorType};
use qairn_quant::names::source_name;

/// What a rule puts in a node's place, if anything: a tensor for each of its outputs, with the same
/// values in any shape and type.
pub type Outcome = Result<Option<Vec<TensorId>>, Error>;

pub struct Editor {
    /// Starts with the source's tensors, under the same ids.
    pub graph: Graph,
    /// The node that is being replaced.
    name: String,
    /// The tensor that each reshaped one was made from.
    origins: HashMap<TensorId, TensorId>,
}

/// Applies a rule to each node. What is no longer needed stays in the graph.
pub fn rewrite(source: &Graph, rule: fn(&mut Editor, &Node) -> Outcome) -> Result<Graph, Error> {
    let graph = Graph { nodes: Vec::new(), ..source.clone() };
    let mut editor = Editor { graph, name: String::new(), origins: HashMap::new() };
    for node in &source.nodes {
        source_name(&node.name).clone_into(&mut editor.name);
        let (mut operands, first_new) =
            (node.inputs.iter().chain(&node.outputs), editor.graph.nodes.len());
        let is_empty = operands.any(|&id| source[id].ty.elements() == 0);
        match if is_empty { None } else { rule(&mut editor, node)? } {
            Some(values) => values
                .into_iter()
                .zip(&node.outputs)
                .try_for_each(|(value, &output)| editor.finish(value, output, first_new))?,
            None => editor.push(node.clone()),
        }
    }
    editor.graph.make_names_unique();
    Ok(editor.graph)
}

impl Editor {
    pub fn ty(&self, id: TensorId) -> &TensorType {
        &self.graph[id].ty
    }

    pub fn shape(&self, id: TensorId) -> Vec<usize> {
        self.ty(id).shape.clone()
    }

    fn new_name(&self) -> String {
        format!("{}~{}", self.name, self.graph.tensors.len() + self.graph.nodes.len())
    }

    pub fn constant(&mut self, value: Array) -> TensorId {
        self.graph.add_constant(self.new_name(), value)
    }

    pub fn integers(
        &mut self,
        shape: impl Into<Vec<usize>>,
        values: impl Iterator<Item = usize>,
    ) -> TensorId {
        let ty = TensorType::new(DType::I32, shape);
        self.constant(Array::from_integers(ty, values.map(|value| value as i64)))
    }

    /// Adds a node whose output has the type that its op implies.
    pub fn apply(&mut self, op: Op, inputs: &[TensorId]) -> Result<TensorId, Error> {
        Ok(self.graph.add_node(self.new_name(), op, inputs)?[0])
    }

    /// Adds a node whose output has the elements of `like`.
    pub fn apply_typed(
        &mut self,
        op: Op,
        inputs: &[TensorId],
        like: &TensorType,
    ) -> Result<TensorId, Error> {
        let output = self.apply(op, inputs)?;
        self.graph[output].ty = like.with_shape(self.shape(output));
        Ok(output)
    }

    /// Adds a node whose outputs have the elements of `like`'s.
    pub fn apply_as(
        &mut self,
        op: Op,
        inputs: &[TensorId],
        like: &Node,
    ) -> Result<Vec<TensorId>, Error> {
        let outputs = self.graph.add_node(self.new_name(), op, inputs)?;
        for (&output, &like) in outputs.iter().zip(&like.outputs) {
            self.graph[output].ty = self.ty(like).with_shape(self.shape(output));
        }
        Ok(outputs)
    }

    /// `x` with the elements of `like`, if both are real.
    pub fn converted(&mut self, x: TensorId, like: TensorId) -> Result<TensorId, Error> {
        let like = self.ty(like).clone();
        if self.ty(x).same_elements(&like) {
            Ok(x)
        } else {
            self.apply_typed(Op::Convert, &[x], &like)
        }
    }

    /// An image with zeros around its spatial axes.
    pub fn padded(&mut self, x: TensorId, pad: &[[usize; 2]]) -> Result<TensorId, Error> {
        let amounts = [&[[0; 2]], pad, &[[0; 2]]].concat();
        self.apply(Op::Pad { mode: PadMode::Constant(0.0), amounts }, &[x])
    }

    /// Reads past earlier reshapes, so that the shapes between them may go unused.
    pub fn reshape(
        &mut self,
        x: TensorId,
        shape: impl Into<Vec<usize>>,
    ) -> Result<TensorId, Error> {
        let (shape, origin) = (shape.into(), self.origin(x));
        if let Some(same) = [x, origin].into_iter().find(|&id| self.ty(id).shape == shape) {
            return Ok(same);
        }
        let reshaped = self.apply(Op::Reshape { shape }, &[origin])?;
        self.origins.insert(reshaped, origin);
        Ok(reshaped)
    }

    fn origin(&self, x: TensorId) -> TensorId {
        self.origins.get(&x).copied().unwrap_or(x)
    }

    fn push(&mut self, mut node: Node) {
        if matches!(node.op, Op::Reshape { .. }) {
            node.inputs[0] = self.origin(node.inputs[0]);
            if self.ty(node.inputs[0]).same_elements(self.ty(node.outputs[0])) {
                self.origins.insert(node.outputs[0], node.inputs[0]);
            }
        }
        self.graph.nodes.push(node);
    }

    /// Gives `output` the values of `value`: from the last node itself, if that is new and fits.
    fn finish(&mut self, value: TensorId, output: TensorId, first_new: usize) -> Result<(), Error> {
        let ty = self.ty(output).clone();
        let fits = *self.ty(value) == ty;
        if let Some(last) =
            self.graph.nodes[first_new..].last_mut().filter(|last| fits && last.outputs == [value])
        {
            last.outputs[0] = output;
            let origin = self.origins.get(&value).copied();
            self.origins.extend(origin.map(|origin| (output, origin)));
            return Ok(());
        }
        let (op, input) = match self.ty(value).same_elements(&ty) {
            true => (Op::Reshape { shape: ty.shape }, value),
            false if ty.is_real() => (Op::Convert, self.reshape(value, ty.shape)?),
            false => (Op::Cast { to: ty.dtype }, self.reshape(value, ty.shape)?),
        };
        self.push(Node { name: self.new_name(), op, inputs: vec![input], outputs: vec![output] });
        Ok(())
    }
}
