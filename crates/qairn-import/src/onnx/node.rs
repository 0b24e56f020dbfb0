//! A source node as the functions that convert it see it.
//!
//! It records which inputs and attributes were read. One that wasn't could change the result, so it
//! gets the node refused.

use std::cell::Cell;

use super::lower::{Importer, Scope, Slot};
use super::proto::{self, AttributeKind};
use super::schedule::Schedule;
use super::tensor::DataType;
use crate::builder::{Builder, Result, Value, ensure};

pub struct Node<'a> {
    pub importer: &'a Importer<'a>,
    pub builder: &'a Builder,
    pub scope: &'a Scope<'a>,
    pub source: &'a proto::Node,
    /// The version of the standard ops.
    pub opset: i64,
    plan: &'a Schedule<'a>,
    inputs_read: Vec<Cell<bool>>,
    attributes: Vec<(&'a str, &'a proto::Attribute, Cell<bool>)>,
}

impl<'a> Node<'a> {
    pub fn new(
        importer: &'a Importer<'a>,
        scope: &'a Scope<'a>,
        source: &'a proto::Node,
        plan: &'a Schedule<'a>,
    ) -> Self {
        let resolve = |own: &'a proto::Attribute| {
            let passed = || scope.arguments?.get(own.reference.as_str()).copied();
            let attribute = if own.reference.is_empty() { own } else { passed()? };
            Some((own.name.as_str(), attribute, Cell::new(false)))
        };
        Self {
            importer,
            builder: &importer.builder,
            scope,
            source,
            opset: scope.opset,
            plan,
            inputs_read: vec![Cell::new(false); source.inputs.len()],
            attributes: source.attributes.iter().filter_map(resolve).collect(),
        }
    }

    /// Whether anything reads an output.
    pub fn wants(&self, output: usize) -> bool {
        let name = self.source.outputs.get(output).filter(|name| !name.is_empty());
        name.is_some_and(|name| self.plan.read.contains(name.as_str()))
    }

    /// Whether anything reads the first output other than to add to it and cast it to float32.
    pub fn wants_exactly(&self) -> bool {
        self.source.outputs.first().is_some_and(|name| self.plan.read_exactly.contains(&**name))
    }

    pub fn check_all_read(&self) -> Result<()> {
        for (name, _, read) in &self.attributes {
            ensure!(read.get(), "its attribute '{name}' is not supported");
        }
        for (index, (name, read)) in self.source.inputs.iter().zip(&self.inputs_read).enumerate() {
            let is_fine = read.get() || matches!(self.slot(index)?, Slot::Absent);
            ensure!(is_fine, "its input {index}, '{name}', is not supported");
        }
        Ok(())
    }

    pub fn slot(&self, index: usize) -> Result<Slot> {
        let Some(name) = self.source.inputs.get(index).filter(|name| !name.is_empty()) else {
            return Ok(Slot::Absent);
        };
        self.inputs_read[index].set(true);
        self.scope.get(name).cloned().ok_or_else(|| format!("nothing produces its input '{name}'"))
    }

    /// The inputs from `first` on.
    pub fn slots(&self, first: usize) -> Result<Vec<Slot>> {
        (first..self.source.inputs.len()).map(|index| self.slot(index)).collect()
    }

    pub fn input(&self, index: usize) -> Result<Value> {
        self.slot(index)?.tensor()
    }

    pub fn optional(&self, index: usize) -> Result<Option<Value>> {
        match self.slot(index)? {
            Slot::Absent => Ok(None),
            slot => slot.tensor().map(Some),
        }
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>(&self) -> Result<[Value; N]> {
        let inputs = (0..N).map(|index| self.input(index)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| inputs[index].clone()))
    }

    pub fn all_inputs(&self) -> Result<Vec<Value>> {
        self.slots(0)?.iter().map(Slot::tensor).collect()
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a proto::Attribute)> {
        self.attributes.iter().map(|&(name, attribute, _)| (name, attribute))
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&self, names: &[&str]) {
        self.attributes.iter().filter(|own| names.contains(&own.0)).for_each(|own| own.2.set(true));
    }

    pub fn attribute(
        &self,
        name: &str,
        kind: AttributeKind,
    ) -> Result<Option<&'a proto::Attribute>> {
        self.ignore(&[name]);
        let found = self.attributes().find(|&(own, _)| own == name).map(|(_, found)| found);
        let fits = found.is_none_or(|found| [0, kind as i32].contains(&found.kind));
        ensure!(fits, "its attribute '{name}' must be of type {kind:?}");
        self.builder.charge(found.map_or(0, proto::Attribute::listed_bytes))?;
        Ok(found)
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeKind::Int)?.map(|attribute| attribute.int))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// An integer attribute that counts something; required if there is no default.
    pub fn size(&self, name: &str, default: impl Into<Option<usize>>) -> Result<usize> {
        match self.optional_int(name)? {
            Some(value) => size(name, value),
            None => default.into().ok_or_else(|| missing(name)),
        }
    }

    /// Refuses an integer attribute that has any value but its default.
    pub fn require_default(&self, name: &str, default: i64) -> Result<()> {
        let value = self.int(name, default)?;
        ensure!(value == default, "{name}={value} is not supported, only {default}");
        Ok(())
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f32>> {
        Ok(self.attribute(name, AttributeKind::Float)?.map(|attribute| attribute.float))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f32>>> {
        Ok(self.attribute(name, AttributeKind::Floats)?.map(|attribute| attribute.floats.clone()))
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.attribute(name, AttributeKind::Ints)?.map(|attribute| attribute.ints.clone()))
    }

    pub fn sizes(&self, name: &str) -> Result<Option<Vec<usize>>> {
        self.ints(name)?.map(|values| sizes(name, &values)).transpose()
    }

    /// A list that older opsets give as an attribute, and newer ones as a constant input.
    pub fn list(&self, name: &str, input: usize) -> Result<Option<Vec<i64>>> {
        match self.optional(input)? {
            Some(value) => value.integers().map(Some),
            None => self.ints(name),
        }
    }

    pub fn required_list(&self, name: &str, input: usize) -> Result<Vec<i64>> {
        self.list(name, input)?.ok_or_else(|| missing(name))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let attribute = self.attribute(name, AttributeKind::String)?;
        Ok(attribute.map(|attribute| String::from_utf8_lossy(&attribute.text).into()))
    }

    /// What a string attribute selects among `choices`, of which the first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)?.filter(|text| !text.is_empty()) else {
            return Ok(choices[0].1);
        };
        choices.iter().find(|choice| choice.0 == text).map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            format!("{name}='{text}' is not supported, only {}", names.join(", "))
        })
    }

    pub fn data_type(&self, name: &str) -> Result<Option<DataType>> {
        self.optional_int(name)?.filter(|&code| code != 0).map(DataType::from_code).transpose()
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Slot>> {
        let stored = self.attribute(name, AttributeKind::Tensor)?.and_then(|a| a.tensor.as_ref());
        let load = |tensor| self.importer.load(tensor).map_err(|e| e.to_string());
        stored.map(|tensor| load(tensor)).transpose()
    }

    /// Converts the subgraph in an attribute in place, with `arguments` as its inputs.
    pub fn inline(&self, name: &str, arguments: Vec<Slot>) -> Result<Vec<Slot>> {
        let graph = self.attribute(name, AttributeKind::Graph)?.and_then(|a| a.graph.as_ref());
        let outputs =
            self.importer.inline(graph.ok_or_else(|| missing(name))?, arguments, self.scope);
        self.builder.enter(&self.scope.label(self.source));
        outputs
    }
}

/// A number that counts something, small enough that the product of two cannot overflow.
pub fn size(what: &str, value: i64) -> Result<usize> {
    ensure!((0..=i32::MAX.into()).contains(&value), "{what} cannot be {value}");
    Ok(value as usize)
}

pub fn sizes(what: &str, values: &[i64]) -> Result<Vec<usize>> {
    values.iter().map(|&value| size(what, value)).collect()
}

pub fn missing(name: &str) -> String {
    format!("it has no '{name}'")
}
