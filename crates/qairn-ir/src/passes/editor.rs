//! The one way in which passes change a graph.
//!
//! A sweep offers each node, in order, to a rule. The rule looks back at what produces the node's
//! inputs, may add nodes before it, and says what replaces it. Readers are counted, so whatever a
//! rewrite leaves unread disappears at once, weights included.

use std::cell::OnceCell;
use std::mem::take;
use std::ops::Index;

use super::names::Namer;
use super::remove_unused;
use crate::{Array, ArrayView, Budget, DType, Graph, Node, Op, Tensor, TensorId, TensorType};

/// What replaces a node.
pub enum Rewrite {
    /// A node with the same outputs, which is offered to the rule in its turn.
    Node(Node),
    /// Tensors that already hold the node's outputs, in the same types.
    Same(Vec<TensorId>),
}

impl Rewrite {
    /// Another way to compute the outputs of `node`.
    pub fn op(node: &Node, op: Op, inputs: impl Into<Vec<TensorId>>) -> Option<Self> {
        Self::fused(node, node, op, inputs)
    }

    /// Like [`Self::op`], under the name of `main`, an earlier node that does most of the work.
    pub fn fused(
        main: &Node,
        node: &Node,
        op: Op,
        inputs: impl Into<Vec<TensorId>>,
    ) -> Option<Self> {
        let (name, outputs) = (main.name.clone(), node.outputs.clone());
        Some(Self::Node(Node { name, op, inputs: inputs.into(), outputs }))
    }

    /// The node's only output is `tensor`.
    pub fn same(tensor: TensorId) -> Option<Self> {
        Some(Self::Same(vec![tensor]))
    }
}

/// A rule that keeps no state.
pub type Rule = fn(&mut Editor, &Node) -> Option<Rewrite>;

#[derive(Clone, Default)]
struct Usage {
    /// A place in [`Editor::swept`].
    producer: Option<usize>,
    /// Being a graph output counts as one.
    readers: usize,
    is_output: bool,
    replacement: Option<TensorId>,
    /// What [`Editor::scalar`] found.
    scalar: OnceCell<Option<f32>>,
}

/// A graph that is being rewritten.
pub struct Editor<'g> {
    graph: &'g mut Graph,
    /// The nodes before the current one; `None` where one has lost its last reader.
    swept: Vec<Option<Node>>,
    usage: Vec<Usage>,
    namer: Namer,
    pub budget: &'g Budget,
}

impl Index<TensorId> for Editor<'_> {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.graph[id]
    }
}

impl<'g> Editor<'g> {
    pub fn new(graph: &'g mut Graph, budget: &'g Budget) -> Self {
        remove_unused(graph);
        let mut usage = vec![Usage::default(); graph.tensors.len()];
        for id in graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.outputs) {
            usage[id.index()].readers += 1;
        }
        for id in &graph.outputs {
            usage[id.index()].is_output = true;
        }
        Self { namer: Namer::new(graph), budget, graph, swept: Vec::new(), usage }
    }

    /// Drops the tensors that rewrites left behind, and hands their names to their heirs.
    pub fn finish(self) {
        remove_unused(self.graph);
        // Only constants have per-axis grids, and the folder may have left some uncomputed.
        for tensor in
            self.graph.tensors.iter_mut().filter(|t| t.data.is_none() && t.ty.is_per_axis())
        {
            tensor.ty = TensorType::new(DType::F32, &*tensor.ty.shape);
        }
        Namer::settle(self.graph);
    }

    /// The graph, whose list of nodes is empty during a sweep.
    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// Offers every node to `rule`, and tells whether any was rewritten.
    pub fn sweep(&mut self, mut rule: impl FnMut(&mut Self, &Node) -> Option<Rewrite>) -> bool {
        let mut changed = false;
        for mut node in take(&mut self.graph.nodes) {
            for input in &mut node.inputs {
                *input = self.usage[input.index()].replacement.unwrap_or(*input);
            }
            changed |= self.offer(node, &mut rule);
        }
        self.graph.nodes = self.swept.drain(..).flatten().collect();
        for output in self.graph.outputs.iter_mut().chain(&mut self.graph.optional) {
            *output = self.usage[output.index()].replacement.unwrap_or(*output);
        }
        changed
    }

    /// The first rewrite that any of `rules` offers.
    pub fn first(&mut self, rules: &[Rule], node: &Node) -> Option<Rewrite> {
        rules.iter().find_map(|rule| rule(self, node))
    }

    fn offer(
        &mut self,
        mut node: Node,
        rule: &mut impl FnMut(&mut Self, &Node) -> Option<Rewrite>,
    ) -> bool {
        let mut changed = false;
        loop {
            match rule(self, &node) {
                Some(Rewrite::Node(new)) => {
                    self.retain(&new.inputs);
                    self.release(std::mem::replace(&mut node, new).inputs);
                    changed = true;
                }
                Some(Rewrite::Same(tensors)) if !self.is_needed_copy(&node, &tensors) => {
                    self.retain(&tensors);
                    for (&old, &new) in node.outputs.iter().zip(&tensors) {
                        self.redirect(&node.name, old, new);
                    }
                    self.release([node.inputs, tensors].concat());
                    return true;
                }
                _ => {
                    self.place(node);
                    return changed;
                }
            }
        }
    }

    /// A graph output needs a node of its own, if only one that copies.
    fn can_redirect(&self, old: TensorId, new: TensorId) -> bool {
        !self.is_output(old) || self.producer(new).is_some() && !self.is_output(new)
    }

    fn is_needed_copy(&self, node: &Node, tensors: &[TensorId]) -> bool {
        matches!(node.op, Op::Reshape { .. })
            && node.inputs == tensors
            && !self.can_redirect(node.outputs[0], tensors[0])
    }

    fn redirect(&mut self, name: &str, old: TensorId, new: TensorId) {
        debug_assert_eq!(self[old].ty, self[new].ty);
        if !self.can_redirect(old, new) {
            let op = Op::Reshape { shape: self.shape(old).to_vec() };
            return self.emit(Node {
                name: name.into(),
                op,
                inputs: vec![new],
                outputs: vec![old],
            });
        }
        let heir = Usage { replacement: Some(new), ..Usage::default() };
        let Usage { readers, is_output, .. } =
            std::mem::replace(&mut self.usage[old.index()], heir);
        self.usage[new.index()].readers += readers;
        if is_output {
            self.usage[new.index()].is_output = true;
            self.graph[new].name = self[old].name.clone();
        }
    }

    fn place(&mut self, node: Node) {
        for output in &node.outputs {
            self.usage[output.index()].producer = Some(self.swept.len());
        }
        self.swept.push(Some(node));
    }

    fn retain(&mut self, tensors: &[TensorId]) {
        for tensor in tensors {
            self.usage[tensor.index()].readers += 1;
        }
    }

    fn release(&mut self, mut tensors: Vec<TensorId>) {
        while let Some(tensor) = tensors.pop() {
            self.usage[tensor.index()].readers -= 1;
            if self.readers(tensor) > 0 {
                continue;
            }
            self.graph[tensor].data = None;
            let usage = &self.usage;
            let is_unread =
                |node: &mut Node| node.outputs.iter().all(|id| usage[id.index()].readers == 0);
            if let Some(place) = usage[tensor.index()].producer
                && let Some(node) = self.swept[place].take_if(is_unread)
            {
                tensors.extend(node.inputs);
            }
        }
    }

    /// The node that produces `tensor`, which must come before the current one.
    pub fn producer(&self, tensor: TensorId) -> Option<&Node> {
        self.swept.get(self.usage[tensor.index()].producer?)?.as_ref()
    }

    /// The node whose only result is `tensor`, if one operand reads that and nothing else does.
    pub fn private_producer(&self, tensor: TensorId) -> Option<&Node> {
        self.producer(tensor).filter(|node| node.outputs.len() == 1 && self.readers(tensor) == 1)
    }

    pub fn readers(&self, tensor: TensorId) -> usize {
        self.usage[tensor.index()].readers
    }

    pub fn is_output(&self, tensor: TensorId) -> bool {
        self.usage[tensor.index()].is_output
    }

    pub fn shape(&self, tensor: TensorId) -> &[usize] {
        &self[tensor].ty.shape
    }

    pub fn is_float(&self, tensor: TensorId) -> bool {
        self[tensor].ty.dtype.is_float()
    }

    /// The value of a floating-point constant.
    pub fn floats(&self, tensor: TensorId) -> Option<ArrayView<'_>> {
        self[tensor].value().filter(|_| self.is_float(tensor))
    }

    /// The number that fills a constant.
    pub fn scalar(&self, tensor: TensorId) -> Option<f32> {
        let value = self[tensor].value().filter(|value| !value.ty.is_per_axis())?;
        let size = value.ty.dtype.size();
        let first = value.bytes.get(..size)?;
        let ty = value.ty.with_shape([]);
        *self.usage[tensor.index()].scalar.get_or_init(|| {
            let is_uniform = value.bytes[size..] == value.bytes[..value.bytes.len() - size];
            is_uniform.then(|| ArrayView { ty: &ty, bytes: first }.reals()[0])
        })
    }

    /// The value of a constant, for a rule that reads all of it and may yet decline.
    pub fn scan(&self, tensor: TensorId) -> Option<ArrayView<'_>> {
        self[tensor].value().filter(|value| self.budget.scan(value.bytes.len()).is_some())
    }

    /// A tensor for a node to produce. It inherits the name of `like` if that does not survive.
    pub fn tensor(&mut self, like: TensorId, ty: TensorType) -> TensorId {
        let name = self.namer.after(&self.graph[like].name, "");
        self.usage.push(Usage::default());
        self.graph.add_tensor(name, ty)
    }

    /// Adds `suffix` to the name of a new tensor whose values are not those of its namesake.
    pub fn mark(&mut self, tensor: TensorId, suffix: &str) {
        self.graph[tensor].name = self.namer.after(&self.graph[tensor].name, suffix);
    }

    /// Makes a new tensor the heir of `like`, whose values it holds.
    pub fn name_after(&mut self, tensor: TensorId, like: TensorId) {
        self.graph[tensor].name = self.namer.after(&self.graph[like].name, "");
    }

    /// A constant named after `like` and `suffix`.
    pub fn constant(&mut self, like: TensorId, suffix: &str, value: Array) -> TensorId {
        let name = self.namer.after(&self.graph[like].name, suffix);
        self.usage.push(Usage::default());
        self.graph.add_constant(name, value)
    }

    /// Adds a node before the current one. The rewrite must go on to read its result.
    pub fn emit(&mut self, node: Node) {
        self.retain(&node.inputs);
        self.place(node);
    }

    /// Adds a node that applies `op` to `x` and is named after it.
    pub fn apply(&mut self, op: Op, x: TensorId, ty: TensorType) -> TensorId {
        let output = self.tensor(x, ty);
        let name = self[output].name.clone();
        self.emit(Node { name, op, inputs: vec![x], outputs: vec![output] });
        output
    }

    /// Adds a copy of a node that has one output, with other inputs and another output type.
    pub fn repeat(&mut self, node: &Node, inputs: Vec<TensorId>, ty: TensorType) -> TensorId {
        let output = self.tensor(node.outputs[0], ty);
        self.emit(Node { inputs, outputs: vec![output], ..node.clone() });
        output
    }

    /// `x` in `shape`, which has as many elements.
    pub fn reshape(&mut self, x: TensorId, shape: &[usize]) -> TensorId {
        if self.shape(x) == shape {
            x
        } else {
            self.moved(Op::Reshape { shape: shape.to_vec() }, x)
        }
    }

    /// `x` with its axes in the order `perm`.
    pub fn transpose(&mut self, x: TensorId, perm: Vec<usize>) -> TensorId {
        if perm.is_sorted() { x } else { self.moved(Op::Transpose { perm }, x) }
    }

    /// `x` repeated to fill `shape`, which it broadcasts to.
    pub fn broadcast(&mut self, x: TensorId, shape: &[usize]) -> TensorId {
        let own = [&vec![1; shape.len() - self.shape(x).len()], self.shape(x)].concat();
        let x = self.reshape(x, &own);
        let multiples = own.iter().zip(shape).map(|(&own, &dim)| if own == dim { 1 } else { dim });
        if own == shape { x } else { self.moved(Op::Tile { multiples: multiples.collect() }, x) }
    }

    fn moved(&mut self, op: Op, x: TensorId) -> TensorId {
        let mut types = op.infer(&[&self[x].ty]).expect("rules keep every element and axis");
        self.apply(op, x, types.remove(0))
    }
}
