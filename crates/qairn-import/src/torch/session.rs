//! One conversion: applies a model's calls, gathers refusals, and cuts the graph as asked.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use qairn_ir::{DType, Graph, TensorType};

use super::datum::Datum;
use super::tensor::Tensor;
use super::{aten, builtins};
use crate::builder::{Builder, DeclaredInput, Value, fix_input_shapes};
use crate::refusals::Refusals;
use crate::{Converted, Error, Options, Refusal};

type Result<T, E = String> = std::result::Result<T, E>;

#[derive(Default)]
pub struct Arguments {
    pub positional: Vec<Datum>,
    pub keywords: Vec<(Rc<str>, Datum)>,
}

/// A result of the model, and the type that it is declared with.
pub struct Output {
    pub name: String,
    pub datum: Datum,
    pub dtype: Option<DType>,
}

pub struct Session<'o> {
    pub builder: Builder,
    pub options: &'o Options,
    inputs: RefCell<Vec<(String, Tensor)>>,
    /// The tensors that the options name, as they were when they were made.
    named: RefCell<HashMap<String, Datum>>,
    refusals: Refusals,
}

impl<'o> Session<'o> {
    pub fn new(options: &'o Options, file_len: usize) -> Self {
        let (inputs, named, refusals) = Default::default();
        Self { builder: Builder::new(file_len), options, inputs, named, refusals }
    }

    /// The shapes of the model's own inputs.
    pub fn input_shapes(&self, inputs: &[DeclaredInput]) -> Result<Vec<Vec<usize>>, Error> {
        let is_own = |name: &String| inputs.iter().any(|input| input.name == *name);
        let is_cut = |name: &String| self.options.inputs.contains(name) && !is_own(name);
        let mut typed = self.options.input_dtypes.iter().map(|given| &given.0);
        if let Some(name) = typed.find(|name| !is_own(name) && !is_cut(name)) {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            return Err(Error::Option(format!("no input is named '{name}'; there are {names:?}")));
        }
        let mut options = self.options.clone();
        options.input_shapes.retain(|(name, _)| !is_cut(name));
        fix_input_shapes(&self.builder, inputs, &options)
    }

    pub fn given_dtype(&self, input: &str) -> Option<DType> {
        self.options.input_dtypes.iter().rfind(|given| given.0 == input).map(|given| given.1)
    }

    pub fn input(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Datum> {
        self.builder.enter(name);
        let value = self.builder.input(name, TensorType::new(dtype, shape))?;
        let tensor = Tensor::new(if dtype.is_float() { value.cast(DType::F32)? } else { value });
        self.inputs.borrow_mut().push((name.into(), tensor.clone()));
        if self.options.inputs.iter().chain(&self.options.outputs).any(|named| named == name) {
            self.named.borrow_mut().insert(name.into(), tensor.read()?.into());
        }
        Ok(tensor.into())
    }

    /// The result of an op such as `aten.relu`. If it is refused, the conversion goes on, to find
    /// the others.
    pub fn call(&self, node: &str, op: &str, arguments: &Arguments) -> Datum {
        self.builder.enter(node);
        self.apply(op, arguments).unwrap_or_else(|reason| self.refuse(node, op, reason))
    }

    fn apply(&self, op: &str, arguments: &Arguments) -> Result<Datum> {
        self.builder.spend(0)?;
        let name = op.strip_prefix("aten.").or_else(|| op.strip_prefix("prim.")).unwrap_or(op);
        if let Some(result) = builtins::apply(&self.builder, name, &arguments.positional) {
            return result;
        }
        aten::apply(&self.builder, name, arguments)
    }

    pub fn refuse(&self, node: &str, op: &str, reason: String) -> Datum {
        if !self.has_given_up() {
            self.refusals.add(Refusal { node: node.into(), op: op.into(), reason });
        }
        Datum::Failed
    }

    pub fn note_changed_input(&self, name: &str) {
        self.builder.note(format!("the model may change '{name}' in place; the graph doesn't"));
    }

    pub fn has_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// Whether a node has been refused for the limit on ops, as all that follow would be.
    pub fn has_given_up(&self) -> bool {
        self.has_refused() && self.builder.is_exhausted()
    }

    /// Names a result. If the graph is cut there, gives the new input in its place.
    pub fn define(&self, name: &str, datum: Datum) -> Result<Datum> {
        let value = datum.to::<Value>().ok().filter(|_| !datum.has_failed());
        if self.options.inputs.iter().any(|cut| cut == name) {
            let given = self.options.input_shapes.iter().rfind(|given| given.0 == name);
            let shape = given.map(|given| &*given.1).or(value.as_ref().map(Value::shape));
            let shape = shape.ok_or_else(|| format!("give the shape of the new input '{name}'"))?;
            let dtype = self.given_dtype(name).or(value.as_ref().map(Value::dtype));
            return self.input(name, dtype.unwrap_or(DType::F32), shape);
        }
        value.iter().for_each(|value| value.name_as(name));
        if self.options.outputs.iter().any(|output| output == name) {
            self.named.borrow_mut().insert(name.into(), value.map_or(Datum::Failed, Datum::from));
        }
        Ok(datum)
    }

    /// The graph that gives the model's outputs, or those that the options ask for.
    pub fn finish(&self, name: &str, mut outputs: Vec<Output>) -> Result<Converted, Error> {
        let is_cut = !self.options.inputs.is_empty() || !self.options.outputs.is_empty();

        let chosen = self.choose(&mut outputs);
        // What lies beyond a cut may be refused.
        let is_lost = chosen.is_err() || outputs.iter().any(|output| output.datum.has_failed());
        if is_lost || !is_cut {
            self.refusals.check()?;
        }
        chosen.map_err(Error::Option)?;
        if outputs.is_empty() {
            return Err(Error::Malformed("the model returns no tensors".into()));
        }
        for (name, _) in self.inputs.borrow().iter().filter(|input| input.1.was_written()) {
            self.note_changed_input(name);
        }
        let mut values = Vec::new();
        for Output { name, datum, dtype } in &outputs {
            self.builder.enter(name);
            let value = aten::constant(&self.builder, datum);
            let value = value.and_then(|value| value.cast(dtype.unwrap_or(value.dtype())));
            let about = |reason| qairn_ir::Error::Tensor { tensor: name.clone(), reason };
            values.push((name.as_str(), value.map_err(about)?));
        }
        let mut converted = self.builder.finish(name, &values);
        if is_cut {
            self.drop_idle_inputs(&mut converted.graph).map_err(Error::Option)?;
        }
        Ok(converted)
    }

    fn choose(&self, outputs: &mut Vec<Output>) -> Result<()> {
        let (named, wanted) = (self.named.borrow(), &self.options.outputs);
        let names: Vec<_> = outputs.iter().map(|output| output.name.clone()).collect();
        let unknown = |name| format!("no tensor is named '{name}'; the outputs are {names:?}");
        if let Some(name) = self.options.inputs.iter().find(|&name| !named.contains_key(name)) {
            return Err(unknown(name));
        }
        let mut chosen = Vec::new();
        for (index, name) in wanted.iter().enumerate() {
            if wanted[..index].contains(name) {
                return Err(format!("tensor '{name}' is named twice"));
            }
            let own = outputs.iter().find(|output| output.name == *name);
            let datum =
                own.map(|own| &own.datum).or(named.get(name)).ok_or_else(|| unknown(name))?;
            let dtype = own.and_then(|own| own.dtype);
            chosen.push(Output { name: name.clone(), datum: datum.clone(), dtype });
        }
        if !wanted.is_empty() {
            *outputs = chosen;
        }
        Ok(())
    }

    fn drop_idle_inputs(&self, graph: &mut Graph) -> Result<()> {
        let mut read: HashSet<_> = graph.outputs.iter().copied().collect();
        graph.nodes.reverse();
        graph.nodes.retain(|node| {
            let is_needed = node.outputs.iter().any(|output| read.contains(output));
            read.extend(node.inputs.iter().filter(|_| is_needed));
            is_needed
        });
        graph.nodes.reverse();
        let inputs = self.inputs.borrow();
        let mut kept: Vec<_> =
            graph.inputs.iter().zip(inputs.iter()).map(|(&id, input)| (id, &input.0)).collect();
        kept.retain(|(id, _)| read.contains(id));
        if let Some(idle) =
            self.options.inputs.iter().find(|&cut| kept.iter().all(|kept| kept.1 != cut))
        {
            return Err(format!("no output depends on the new input '{idle}'"));
        }
        kept.sort_by_key(|kept| self.options.inputs.iter().position(|cut| cut == kept.1));
        graph.inputs = kept.iter().map(|kept| kept.0).collect();
        Ok(())
    }
}
