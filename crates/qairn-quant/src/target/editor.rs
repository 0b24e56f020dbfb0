//! Builds the legal graph node by node, converting tensors on the way in and out.

use std::collections::{BTreeMap, HashMap};

use qairn_ir::{Array, Graph, Node, Op, TensorId, TensorType};

use super::grids::native;
use crate::names::source_name;

pub struct Editor {
    /// The version of the HTP, such as 73.
    pub arch: u32,
    /// Starts with the source's tensors, under the same ids.
    pub graph: Graph,
    /// What was mended at a small cost, with the names of the nodes.
    pub changes: BTreeMap<&'static str, Vec<String>>,
    /// The copies that each tensor has in other types.
    copies: HashMap<TensorId, Vec<TensorId>>,
}

impl Editor {
    pub fn new(source: &Graph, arch: u32) -> Self {
        let graph = Graph { nodes: Vec::new(), ..source.clone() };
        Self { arch, graph, changes: BTreeMap::new(), copies: HashMap::new() }
    }

    pub fn report(&mut self, node: &Node, change: &'static str) {
        self.changes.entry(change).or_default().push(node.name.clone());
    }

    pub fn ty(&self, id: TensorId) -> &TensorType {
        &self.graph[id].ty
    }

    pub fn is_constant(&self, id: TensorId) -> bool {
        self.graph[id].data.is_some()
    }

    /// A tensor that stands in for `id`, and inherits its name if `id` ends up unused.
    fn heir(&mut self, id: TensorId, ty: TensorType) -> TensorId {
        let source = source_name(&self.graph[id].name);
        self.graph.add_tensor(format!("{source}~{}", self.graph.tensors.len()), ty)
    }

    /// A constant that stands in for `id`.
    pub fn constant(&mut self, id: TensorId, value: Array) -> TensorId {
        let heir = self.heir(id, value.ty);
        self.graph[heir].data = Some(value.bytes);
        heir
    }

    /// The values of `id` as `ty`.
    pub fn read(&mut self, id: TensorId, ty: TensorType) -> TensorId {
        let known = std::iter::once(&id).chain(self.copies.get(&id).into_iter().flatten());
        if let Some(known) = known.copied().find(|&known| *self.ty(known) == ty) {
            return known;
        }
        let copy = match self.graph[id].value() {
            Some(value) if ty.is_real() => {
                self.constant(id, Array::from_reals(ty, value.reals().into()))
            }
            Some(value) => {
                let (lowest, highest) = ty.code_range().unwrap_or_default();
                let values = value.integers().into_iter().map(|it| it.clamp(lowest, highest));
                self.constant(id, Array::from_integers(ty, values))
            }
            None => {
                let own = native(self.ty(id));
                let from = if own == ty { id } else { self.read(id, own) };
                let copy = self.heir(id, ty);
                self.convert(from, copy);
                copy
            }
        };
        self.copies.entry(id).or_default().push(copy);
        copy
    }

    /// Adds a node that writes the given types, and converts those to the types of its outputs.
    pub fn write(&mut self, mut node: Node, types: Vec<TensorType>) {
        let mut conversions = Vec::new();
        for (output, ty) in node.outputs.iter_mut().zip(types) {
            let own = native(self.ty(*output));
            if ty != *self.ty(*output) && own != *self.ty(*output) {
                let copy = self.heir(*output, own);
                self.copies.insert(*output, vec![copy]);
                conversions.push((copy, std::mem::replace(output, copy)));
            }
            if ty != *self.ty(*output) {
                let name = format!("{}_unrounded", self.graph[*output].name);
                let written = self.graph.add_tensor(name, ty);
                conversions.push((written, std::mem::replace(output, written)));
            }
        }
        self.graph.nodes.push(node);
        conversions.into_iter().rev().for_each(|(from, to)| self.convert(from, to));
    }

    fn convert(&mut self, from: TensorId, to: TensorId) {
        let ty = self.ty(to);
        let op = if ty.is_real() { Op::Convert } else { Op::Cast { to: ty.dtype } };
        let name = format!("{}_to_{}", self.graph[from].name, ty.dtype);
        self.graph.nodes.push(Node { name, op, inputs: vec![from], outputs: vec![to] });
    }
}
