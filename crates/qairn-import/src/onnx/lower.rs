//! Walks a graph, a subgraph or a function, and converts each node that is needed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use qairn_ir::Op;

use super::external::ExternalFiles;
use super::node::Node;
use super::schedule::{Schedule, reads, schedule};
use super::tensor::{self, DataType};
use super::{ops, proto};
use crate::builder::{Builder, Result, Value, ensure};
use crate::limits::{BYTES_PER_OP, MAX_CALL_DEPTH};
use crate::refusals::Refusals;
use crate::{Error, Refusal};

/// What a refusal says when other shapes would not help.
const UNSUPPORTED: &str = "not supported";

/// What a name stands for.
#[derive(Clone)]
pub enum Slot {
    Tensor(Value),
    /// A stored tensor of integers narrower than a byte, and their type.
    Packed(Value, DataType),
    /// A list whose length is known while converting.
    Sequence(Rc<[Value]>),
    /// A stored tensor that cannot be read, and why.
    Unreadable(String),
    /// An optional input that was left out.
    Absent,
    /// The output of a node that was refused.
    Failed,
}

impl Slot {
    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) | Self::Packed(value, _) => Ok(value.clone()),
            Self::Sequence(_) => Err("a sequence is given where a tensor is needed".into()),
            Self::Unreadable(reason) => Err(reason.clone()),
            Self::Absent | Self::Failed => Err("a required input is missing".into()),
        }
    }
}

/// The names that a graph or function has defined so far.
pub struct Scope<'s> {
    slots: HashMap<String, Slot>,
    /// A subgraph sees the names around it; a function does not.
    outer: Option<&'s Scope<'s>>,
    /// In a function, the attributes of its call.
    pub arguments: Option<&'s HashMap<&'s str, &'s proto::Attribute>>,
    pub opset: i64,
    /// Goes before the names of nodes and tensors, which repeat from call to call.
    prefix: String,
    depth: usize,
}

impl Scope<'_> {
    pub fn root(opset: i64) -> Self {
        let (slots, prefix) = (HashMap::new(), String::new());
        Self { slots, outer: None, arguments: None, opset, prefix, depth: 0 }
    }

    pub fn get(&self, name: &str) -> Option<&Slot> {
        self.slots.get(name).or_else(|| self.outer?.get(name))
    }

    pub fn bind(&mut self, name: &str, slot: Slot) {
        if let Slot::Tensor(value) | Slot::Packed(value, _) = &slot {
            value.name_as(&format!("{}{name}", self.prefix));
        }
        self.slots.insert(name.into(), slot);
    }

    pub fn label(&self, node: &proto::Node) -> String {
        format!("{}{}", self.prefix, node.label())
    }

    fn nested(&self) -> Scope<'_> {
        let (slots, prefix) = (HashMap::new(), self.prefix.clone());
        Scope { slots, outer: Some(self), prefix, depth: self.depth + 1, ..*self }
    }
}

/// What stays the same throughout a conversion.
pub struct Importer<'m> {
    pub builder: Builder,

    files: ExternalFiles<'m>,
    functions: HashMap<[&'m str; 3], &'m proto::Function>,
    pub refusals: Refusals,
    /// The functions that have been searched for unknown ops.
    searched: RefCell<HashSet<*const proto::Function>>,
}

impl<'m> Importer<'m> {
    pub fn new(model: &'m proto::Model, path: &'m Path, builder: Builder) -> Self {
        let key = |f: &'m proto::Function| [f.domain.as_str(), &f.name, &f.overload];
        Self {
            builder,
            files: ExternalFiles::beside(path),
            functions: model.functions.iter().map(|function| (key(function), function)).collect(),
            refusals: Refusals::default(),
            searched: RefCell::default(),
        }
    }

    /// Binds those of a graph's weights that are read.
    pub fn load_weights(
        &self,
        graph: &proto::Graph,
        plan: &Schedule,
        scope: &mut Scope,
    ) -> std::result::Result<(), Error> {
        let is_read = |tensor: &proto::Tensor| plan.read.contains(tensor.name.as_str());
        for tensor in graph.initializers.iter().filter(|tensor| is_read(tensor)) {
            scope.bind(&tensor.name, self.load(tensor)?);
        }
        for sparse in graph.sparse_initializers.iter().filter(|sparse| is_read(&sparse.values)) {
            self.builder.enter(&sparse.values.name);
            let (values, indices) = (self.load(&sparse.values)?, self.load(&sparse.indices)?);
            let dense = densify(&values, &indices, &sparse.dims);
            scope.bind(&sparse.values.name, dense.map_or_else(Slot::Unreadable, Slot::Tensor));
        }
        Ok(())
    }

    pub fn load(&self, tensor: &proto::Tensor) -> std::result::Result<Slot, Error> {
        let data_type = match DataType::from_code(tensor.data_type.into()) {
            Ok(data_type) => data_type,
            Err(reason) => return Ok(Slot::Unreadable(reason)),
        };
        let array = tensor::decode(tensor, data_type, &self.files, &self.builder)?;
        let value = self.builder.constant(array);
        Ok(match data_type {
            DataType::Packed { .. } => Slot::Packed(value, data_type),
            _ => Slot::Tensor(value),
        })
    }

    /// Converts the scheduled nodes, going on past those that are refused to find the others.
    pub fn lower(&self, plan: &Schedule, scope: &mut Scope) {
        for &source in &plan.nodes {
            let failures = self.refusals.failures();
            let has_failed = |name| matches!(scope.get(name), Some(Slot::Failed));
            let is_moot = failures > 0 && self.builder.is_exhausted()
                || reads(source).into_iter().any(has_failed);
            let outputs = if is_moot {
                self.refuse_unknown(source, scope);
                self.refusals.count_failure();
                Vec::new()
            } else {
                self.builder.enter(&scope.label(source));
                self.convert(&Node::new(self, scope, source, plan)).unwrap_or_else(|reason| {
                    // A node that fails because of one in its body is not worth a line of its own.
                    if self.refusals.failures() == failures {
                        self.refuse(source, scope, reason);
                    }
                    Vec::new()
                })
            };
            let outputs = outputs.into_iter().chain(std::iter::repeat(Slot::Failed));
            for (name, slot) in source.outputs.iter().zip(outputs) {
                // After a cut, one of a node's outputs may already be bound to an input.
                if !name.is_empty() && !scope.slots.contains_key(name) {
                    scope.bind(name, slot);
                }
            }
        }
    }

    /// Converts a subgraph in place, with `arguments` as its inputs.
    pub fn inline(
        &self,
        graph: &proto::Graph,
        arguments: Vec<Slot>,
        outer: &Scope,
    ) -> Result<Vec<Slot>> {
        let (wanted, given) = (graph.inputs.len(), arguments.len());
        ensure!(wanted == given, "its body takes {wanted} inputs, but is given {given}");
        let outputs: Vec<_> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
        self.builder.spend(1 + graph.bulk() / BYTES_PER_OP)?;
        let (plan, mut scope) = (schedule(&graph.nodes, &outputs, &[])?, outer.nested());
        self.load_weights(graph, &plan, &mut scope).map_err(|error| error.to_string())?;
        for (input, slot) in graph.inputs.iter().zip(arguments) {
            scope.bind(&input.name, slot);
        }
        self.lower_body(&plan, scope, &outputs)
    }

    /// Runs `attempt`. If it fails only for the shapes that it met, its refusals are taken back, and
    /// the first becomes the inner error.
    pub fn tentatively<T>(&self, attempt: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        let is_final = |refusal: &Refusal| refusal.reason.contains(UNSUPPORTED);
        let stand = |added: &[Refusal]| self.builder.is_exhausted() || added.iter().any(is_final);
        let (result, withdrawn) = self.refusals.tentatively(attempt, stand);
        let Some(withdrawn) = withdrawn else {
            return result.map(Ok);
        };
        Ok(result.map_err(|reason| withdrawn.first().map_or(reason, Refusal::to_string)))
    }

    fn convert(&self, node: &Node) -> Result<Vec<Slot>> {
        self.builder.spend(0)?;
        let outputs = match (ops::find(node.source), self.function(node.source)) {
            (_, Some(function)) => self.call(function, node)?,
            (Some(entry), None) => {
                let outputs = entry.convert(node)?;
                node.check_all_read()?;
                outputs
            }
            (None, None) => return Err(unknown_op(node.source)),
        };
        let unmade = (outputs.len()..node.source.outputs.len()).find(|&index| node.wants(index));
        unmade.map_or(Ok(outputs), |index| Err(format!("its output {index} is not supported")))
    }

    fn call(&self, function: &proto::Function, node: &Node) -> Result<Vec<Slot>> {
        let defaults =
            function.defaults.iter().map(|attribute| (attribute.name.as_str(), attribute));
        let arguments = defaults.chain(node.attributes()).collect();
        let mut scope = Scope {
            outer: None,
            arguments: Some(&arguments),
            opset: proto::standard_opset(&function.opsets).unwrap_or(node.scope.opset),
            prefix: format!("{}/", node.scope.label(node.source)),
            ..node.scope.nested()
        };
        for (index, name) in function.inputs.iter().enumerate() {
            scope.bind(name, node.slot(index)?);
        }
        let outputs: Vec<_> = function.outputs.iter().map(String::as_str).collect();
        self.builder.spend(1 + function.bulk() / BYTES_PER_OP)?;
        self.lower_body(&schedule(&function.nodes, &outputs, &[])?, scope, &outputs)
    }

    fn lower_body(&self, plan: &Schedule, mut scope: Scope, outputs: &[&str]) -> Result<Vec<Slot>> {
        ensure!(
            scope.depth <= MAX_CALL_DEPTH,
            "functions and subgraphs nest over {MAX_CALL_DEPTH} deep, the limit"
        );
        self.lower(plan, &mut scope);
        let output = |&name: &&str| match scope.get(name) {
            None | Some(Slot::Failed) => Err(format!("its body doesn't produce '{name}'")),
            Some(slot) => Ok(slot.clone()),
        };
        outputs.iter().map(output).collect()
    }

    fn function(&self, node: &proto::Node) -> Option<&'m proto::Function> {
        let mut key = [node.domain.as_str(), &node.op_type, &node.overload];
        key[0] = if proto::is_standard(key[0]) { "" } else { key[0] };
        self.functions.get(&key).copied()
    }

    /// Reports the unknown ops in and under a node whose inputs are lost.
    fn refuse_unknown(&self, node: &proto::Node, scope: &Scope) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes));
            match self.function(node) {
                Some(function) if self.searched.borrow_mut().insert(function) => {
                    pending.extend(&function.nodes)
                }
                None if ops::find(node).is_none() => self.refuse(node, scope, unknown_op(node)),
                _ => {}
            }
        }
    }

    fn refuse(&self, source: &proto::Node, scope: &Scope, reason: String) {
        self.refusals.count_failure();
        self.refusals.add_once(source, || Refusal {
            node: scope.label(source),
            op: source.qualified_op(),
            reason,
        });
    }
}

fn unknown_op(node: &proto::Node) -> String {
    match node.op_type.as_str() {
        "NonMaxSuppression" | "Unique" => format!(
            "this op is {UNSUPPORTED}, as the shape of its result depends on the data; end the graph at {:?}",
            &node.inputs[..node.inputs.len().min(2)]
        ),
        _ => format!("this op is {UNSUPPORTED}"),
    }
}

/// A sparse tensor, whose indices are row-major positions or rows of coordinates.
fn densify(values: &Slot, indices: &Slot, dims: &[i64]) -> Result<Value> {
    let (values, indices, shape) = (values.tensor()?, indices.tensor()?, tensor::shape(dims)?);
    let zeros = values.builder().zeros(values.dtype(), &shape)?;
    let (zeros, indices) = match indices.rank() {
        1 => (zeros.flat()?, indices.unsqueeze(&[1])?),
        _ => (zeros, indices),
    };
    let op = Op::ScatterNd { reduction: None };
    zeros.apply_with(op, [Some(&indices), Some(&values)])?.reshape(shape)
}
