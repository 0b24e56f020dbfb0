//! Walks a subgraph and converts its operators, keeping track of the variables.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use qairn_ir::{DType, Op};

use super::node::Node;
use super::ops;
use super::schema::{Model, Operator, Tensor};
use crate::Refusal;
use crate::builder::{Builder, Result, Value, ensure};
use crate::limits::{BYTES_PER_OP, MAX_CALL_DEPTH};
use crate::refusals::Refusals;

const UNSUPPORTED: &str = "not supported";

/// What a tensor's index stands for.
#[derive(Clone)]
pub enum Slot {
    Tensor(Value),
    /// The real and the imaginary part.
    Complex([Value; 2]),
    /// The variable of that name.
    Variable(Rc<str>),
    /// The output of an operator that was refused.
    Failed,
}

impl Slot {
    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(value.clone()),
            Self::Complex(_) => Err("complex numbers are not supported here".into()),
            Self::Variable(name) => Err(format!("variable '{name}' is given in place of a tensor")),
            Self::Failed => Err("an operator that it needs was refused".into()),
        }
    }
}

/// One run through a subgraph.
pub struct Scope {
    pub subgraph: usize,
    slots: HashMap<usize, Slot>,
    /// Goes before the names of nodes and tensors, which repeat from call to call.
    prefix: String,
    depth: usize,
}

impl Scope {
    pub fn root(subgraph: usize) -> Self {
        Self { subgraph, slots: HashMap::new(), prefix: String::new(), depth: 0 }
    }

    /// The first binding stays: after a cut, an operator's output may already be an input.
    pub fn bind(&mut self, tensor: usize, slot: Slot) {
        self.slots.entry(tensor).or_insert(slot);
    }
}

/// What stays the same throughout a conversion.
pub struct Importer<'m> {
    pub model: &'m Model<'m>,
    pub builder: Builder,
    /// By subgraph and index, so that a loop's weights are decoded once.
    constants: RefCell<HashMap<[usize; 2], Value>>,
    variables: RefCell<HashMap<String, Value>>,
    /// The variables that start from an input.
    fed: RefCell<HashMap<String, Value>>,
    writes: Cell<usize>,
    pub refusals: Refusals,
}

impl<'m> Importer<'m> {
    pub fn new(model: &'m Model<'m>, builder: Builder) -> Self {
        Self {
            model,
            builder,
            constants: RefCell::default(),
            variables: RefCell::default(),
            fed: RefCell::default(),
            writes: Cell::default(),
            refusals: Refusals::default(),
        }
    }

    pub fn get(&self, index: usize, scope: &Scope) -> Result<Slot> {
        let (key, tensor) = ([scope.subgraph, index], self.tensor(index, scope));
        if let Some(slot) = scope.slots.get(&index) {
            return Ok(slot.clone());
        }
        if tensor.is_variable {
            return Ok(Slot::Variable(tensor.name.as_str().into()));
        }
        if !self.constants.borrow().contains_key(&key) {
            let value = tensor.constant(&self.builder)?;
            self.constants.borrow_mut().insert(key, value);
        }
        Ok(Slot::Tensor(self.constants.borrow()[&key].clone()))
    }

    pub fn tensor(&self, index: usize, scope: &Scope) -> &'m Tensor<'m> {
        &self.model.subgraphs[scope.subgraph].tensors[index]
    }

    /// Makes an input the initial value of a variable.
    pub fn feed(&self, variable: &str, value: Value) {
        self.fed.borrow_mut().insert(variable.into(), value.clone());
        self.write(variable, value);
    }

    /// Undoes what the model's own initialization did to the variables that are inputs.
    pub fn restore_fed(&self) {
        self.variables.borrow_mut().extend(self.fed.borrow().clone());
    }

    pub fn write(&self, variable: &str, value: Value) {
        self.writes.set(self.writes.get() + 1);
        self.variables.borrow_mut().insert(variable.into(), value);
    }

    /// How often variables have been written.
    pub fn writes(&self) -> usize {
        self.writes.get()
    }

    /// A variable's value, unless it is still zero.
    pub fn read(&self, variable: &str) -> Option<Value> {
        self.variables.borrow().get(variable).cloned()
    }

    /// A variable's value with the elements of `like`.
    pub fn read_as(&self, variable: &str, like: &Tensor) -> Result<Value> {
        let ty = like.ty()?;
        let dtype = if ty.is_real() { DType::F32 } else { ty.dtype };
        let value = self.read(variable).map_or_else(|| self.builder.zeros(dtype, &ty.shape), Ok)?;
        conform(&value, like, false)
    }

    /// Converts operators, going on past those that are refused to find the others.
    pub fn lower(&self, operators: impl IntoIterator<Item = &'m Operator<'m>>, scope: &mut Scope) {
        for operator in operators {
            let failures = self.refusals.failures();
            let has_failed = |input| matches!(scope.slots.get(input), Some(Slot::Failed));
            let is_moot = failures > 0 && self.builder.is_exhausted()
                || operator.inputs.iter().flatten().any(has_failed);
            let outputs = if is_moot {
                self.pass_over(operator, scope);
                Vec::new()
            } else {
                self.convert(operator, scope).unwrap_or_else(|reason| {
                    // One that fails because of an operator in its body needs no line of its own.
                    if self.refusals.failures() == failures {
                        self.refuse(operator, self.label(operator, scope), reason);
                    }
                    self.pass_over(operator, scope);
                    Vec::new()
                })
            };
            let outputs = outputs.into_iter().chain(std::iter::repeat(Slot::Failed));
            for (&index, slot) in operator.outputs.iter().zip(outputs) {
                if let Slot::Tensor(value) = &slot {
                    value.name_as(&format!("{}{}", scope.prefix, self.tensor(index, scope).name));
                }
                scope.bind(index, slot);
            }
        }
    }

    /// Converts a subgraph in place, with `arguments` as its inputs.
    pub fn inline(&self, subgraph: usize, arguments: &[Slot], outer: &Scope) -> Result<Vec<Slot>> {
        let (graph, depth) = (&self.model.subgraphs[subgraph], outer.depth + 1);
        let (wanted, given) = (graph.inputs.len(), arguments.len());
        ensure!(wanted == given, "its subgraph takes {wanted} inputs, but is given {given}");
        ensure!(depth <= MAX_CALL_DEPTH, "subgraphs nest over {MAX_CALL_DEPTH} deep, the limit");
        self.builder.spend(1 + given + graph.operators.len() + graph.outputs.len())?;
        let slots = graph.inputs.iter().copied().zip(arguments.iter().cloned()).collect();
        let mut scope = Scope { subgraph, slots, prefix: format!("subgraph_{subgraph}/"), depth };
        let failures = self.refusals.failures();
        self.lower(&graph.operators, &mut scope);
        ensure!(self.refusals.failures() == failures, "an operator of its subgraph was refused");
        graph.outputs.iter().map(|&output| self.get(output, &scope)).collect()
    }

    /// Operators have no names, so they go by that of their first output.
    pub fn label(&self, operator: &Operator, scope: &Scope) -> String {
        let output = operator.outputs.first().map(|&index| &*self.tensor(index, scope).name);
        format!("{}{}", scope.prefix, output.unwrap_or(&operator.name))
    }

    fn convert(&self, operator: &'m Operator<'m>, scope: &Scope) -> Result<Vec<Slot>> {
        let entry = ops::find(&operator.name).ok_or(UNSUPPORTED)?;
        // Operators may share large operands and options, and a loop visits them again and again.
        let operands = operator.inputs.iter().flatten().chain(&operator.outputs);
        let bulk = |tensor: &Tensor| tensor.name.len() + tensor.quantization.scales.len();
        let bulk: usize = operands.map(|&index| bulk(self.tensor(index, scope))).sum();
        let listed = 16 * (operator.inputs.len() + operator.outputs.len());
        self.builder.spend((bulk + listed + operator.custom_options.len()) / BYTES_PER_OP)?;
        self.builder.enter(&self.label(operator, scope));
        let outputs = entry.convert(&Node::new(self, scope, operator)?)?;
        let (listed, given) = (operator.outputs.len(), outputs.len());
        ensure!(listed == given, "it lists {listed} outputs, but gives {given}");
        let conformed = |(slot, &index)| match slot {
            Slot::Tensor(value) => {
                conform(&value, self.tensor(index, scope), entry.keeps_codes).map(Slot::Tensor)
            }
            other => Ok(other),
        };
        outputs.into_iter().zip(&operator.outputs).map(conformed).collect()
    }

    /// Leaves an operator out, but reports it, and those of its subgraphs, if they are unknown.
    fn pass_over(&self, operator: &'m Operator<'m>, scope: &Scope) {
        self.refusals.count_failure();
        let mut pending = vec![(operator, scope.subgraph)];
        let mut called = HashSet::new();
        while let Some((operator, subgraph)) = pending.pop() {
            if ops::find(&operator.name).is_none() {
                let label = self.label(operator, &Scope::root(subgraph));
                self.refuse(operator, label, UNSUPPORTED.into());
            }
            for &callee in operator.callees.iter().filter(|&&callee| called.insert(callee)) {
                let body = &self.model.subgraphs[callee].operators;
                if self.builder.spend(body.len()).is_ok() {
                    pending.extend(body.iter().rev().map(|operator| (operator, callee)));
                }
            }
        }
    }

    fn refuse(&self, operator: &'m Operator<'m>, node: String, reason: String) {
        self.refusals.add_once(operator, || Refusal { node, op: (*operator.name).into(), reason });
    }
}

/// Gives a result the element type and the grid that the file declares for it. With `keeps_codes`,
/// its codes stay as they are under that grid.
fn conform(value: &Value, declared: &Tensor, keeps_codes: bool) -> Result<Value> {
    let (own, ty) = (value.ty(), declared.ty()?);
    // A grid for each index is right only for a constant, whose own follow it through any moves.
    if own.same_elements(&ty) || own.is_per_axis() && ty.is_per_axis() {
        return Ok(value.clone());
    }
    ensure!(!ty.is_per_axis(), "'{}' is computed, but is quantized per axis", declared.name);
    let builder = value.builder();
    if own.is_real() && ty.is_real() && !(keeps_codes && own.dtype == ty.dtype) {
        return builder.apply_as(Op::Convert, &[value], &ty);
    }
    if own.dtype == ty.dtype && (keeps_codes || own.quant.is_none()) {
        return builder.apply_as(Op::Reinterpret, &[value], &ty);
    }
    let (found, name) = (ty.with_shape(value.shape()), &declared.name);
    ensure!(!own.is_real() && !ty.is_real(), "'{name}' is declared {found}, but is {own}");
    value.cast(ty.dtype)
}
