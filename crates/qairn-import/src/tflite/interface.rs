//! The inputs and outputs of the converted graph: the model's own, or those of a cut.

use std::collections::{HashMap, HashSet};

use super::lower::{Importer, Scope, Slot};
use super::ports::{Entry, NEXT, Port};
use super::schema::{Operator, Subgraph};
use crate::builder::{Builder, DeclaredInput, Value, check_input_dtypes, fix_input_shapes};
use crate::{Dim, Error, Options};

/// Converts the part of a subgraph that `options` ask for.
pub fn build(entry: &Entry, options: &Options) -> Result<(Builder, Vec<(String, Value)>), Error> {
    let graph = entry.graph;
    let cuts = resolve(&options.inputs, |name| entry.input(name))?;
    let outputs = outputs(entry, options, &cuts)?;
    let (operators, read) = schedule(graph, &outputs, &cuts);
    let is_idle = |cut: &&Port| cut.variable.is_none() && !read.contains(&cut.tensor);
    if let Some(Port { name, .. }) = cuts.iter().find(is_idle) {
        return Err(Error::Option(format!("no output depends on the new input '{name}'")));
    }

    let shaped = options.input_shapes.iter().map(|(name, _)| name);
    let names =
        shaped.chain(options.input_dtypes.iter().map(|(name, _)| name)).chain(&options.inputs);
    let mentioned = names.filter_map(|name| Some((entry.input(name).ok()?.tensor, &**name)));
    let mentioned: HashMap<_, _> = mentioned.collect();
    let is_whole = options.inputs.is_empty() && options.outputs.is_empty();
    let own = graph.inputs.iter().map(|&tensor| entry.own(tensor, &mentioned));
    let (mut inputs, dropped): (Vec<_>, Vec<_>) =
        own.partition(|input| is_whole || read.contains(&input.tensor));
    let mut kept = options.clone();
    let is_left = |name: &str| dropped.iter().all(|input| input.name != name);
    kept.input_shapes.retain(|(name, _)| is_left(name));
    kept.input_dtypes.retain(|(name, _)| is_left(name));
    let mut declared: Vec<_> = inputs.iter().map(|input| declaration(graph, input)).collect();
    for cut in cuts.iter().filter(|cut| !graph.inputs.contains(&cut.tensor)) {
        let mut stored = declaration(graph, cut);
        if let Some(shape) = inferred_shape(entry, options, cut) {
            stored.shape = Some(shape.iter().copied().map(Dim::Fixed).collect());
            // It already has the batch. A shape that the caller gives comes later, and wins.
            kept.input_shapes.insert(0, (cut.name.clone(), shape));
        }
        declared.push(stored);
        inputs.push(cut.clone());
    }

    let types: Result<Vec<_>, _> = inputs.iter().map(|i| graph.tensors[i.tensor].ty()).collect();
    let types = types.map_err(Error::Malformed)?;
    let dtypes: Vec<_> = inputs.iter().zip(&types).map(|(i, ty)| (&*i.name, ty.dtype)).collect();
    check_input_dtypes(&dtypes, &kept)?;
    let builder = Builder::new(entry.model.file_len);
    let shapes = fix_input_shapes(&builder, &declared, &kept)?;
    let importer = Importer::new(entry.model, builder.clone());
    let mut scope = Scope::root(entry.index);
    for ((input, ty), shape) in inputs.iter().zip(types).zip(shapes) {
        let value = builder.input(&input.name, ty.with_shape(shape)).map_err(about(input))?;
        match &input.variable {
            Some(name) => importer.feed(name, value),
            None => scope.bind(input.tensor, Slot::Tensor(value)),
        }
    }
    importer.lower(operators, &mut scope);
    importer.refusals.check()?;
    describe(entry, &builder, &inputs, &outputs);

    let output = |port: &Port| {
        builder.enter(&port.name);
        let value = match &port.variable {
            Some(name) => importer.read_as(name, &graph.tensors[port.tensor]),
            None => importer.get(port.tensor, &scope).and_then(|slot| slot.tensor()),
        };
        Ok((port.name.clone(), value.map_err(about(port))?))
    };
    let outputs = outputs.iter().map(output).collect::<Result<_, Error>>()?;
    Ok((builder, outputs))
}

fn resolve(
    names: &[String],
    find: impl Fn(&str) -> Result<Port, Error>,
) -> Result<Vec<Port>, Error> {
    let ports: Vec<_> = names.iter().map(|name| find(name)).collect::<Result<_, _>>()?;
    let mut seen = HashSet::new();
    match ports.iter().find(|port| !seen.insert((port.tensor, &port.variable))) {
        Some(port) => Err(Error::Option(format!("tensor '{}' is named twice", port.name))),
        None => Ok(ports),
    }
}

/// Unless the caller lists the outputs, each variable that is an input also becomes one.
fn outputs(entry: &Entry, options: &Options, cuts: &[Port]) -> Result<Vec<Port>, Error> {
    if !options.outputs.is_empty() {
        return resolve(&options.outputs, |name| entry.output(name));
    }
    if entry.graph.outputs.is_empty() {
        return Err(Error::Malformed("the model has no outputs".into()));
    }
    let own = entry.graph.outputs.iter().map(|&tensor| entry.own(tensor, &HashMap::new()));
    let fed = cuts.iter().filter(|cut| cut.variable.is_some());
    Ok(own.chain(fed.map(|cut| Port { name: cut.name.clone() + NEXT, ..cut.clone() })).collect())
}

/// The operators that the outputs need, in order, and the tensors that are read.
fn schedule<'m>(
    graph: &'m Subgraph<'m>,
    outputs: &[Port],
    cuts: &[Port],
) -> (Vec<&'m Operator<'m>>, HashSet<usize>) {
    let cut: HashSet<_> = cuts.iter().filter(|c| c.variable.is_none()).map(|c| c.tensor).collect();
    let mut read: HashSet<_> = outputs.iter().map(|output| output.tensor).collect();
    // Which variable a handle names is only known while converting, so they count as one.
    let has_handles =
        graph.operators.iter().any(|op| matches!(&*op.name, "VAR_HANDLE" | "CALL_ONCE"));
    let mut reads_handles = has_handles && outputs.iter().any(|output| output.variable.is_some());
    let is_needed = |operator: &&Operator| {
        let inputs = || operator.inputs.iter().flatten();
        let updated = inputs().filter(|&&input| graph.tensors[input].is_variable);
        let calls = !operator.callees.is_empty();
        let may_assign =
            matches!(&*operator.name, "ASSIGN_VARIABLE" | "CALL_ONCE" | "IF" | "WHILE");
        let needed = may_assign && reads_handles
            || operator.outputs.iter().chain(updated).any(|i| read.contains(i) && !cut.contains(i));
        if needed {
            read.extend(inputs());
            reads_handles |= (calls || &*operator.name == "READ_VARIABLE") && has_handles;
        }
        needed
    };
    let mut operators: Vec<_> = graph.operators.iter().rev().filter(is_needed).collect();
    operators.reverse();
    (operators, read)
}

/// The shape of an inner tensor, if what computes it can be converted.
fn inferred_shape(entry: &Entry, options: &Options, cut: &Port) -> Option<Vec<usize>> {
    cut.variable.is_none().then_some(())?;
    let outputs = vec![cut.name.clone()];
    let mut before = Options { inputs: Vec::new(), outputs, ..options.clone() };
    before.input_shapes.retain(|(input, _)| !options.inputs.contains(input));
    before.input_dtypes.clear();
    Some(build(entry, &before).ok()?.1[0].1.shape().into())
}

fn declaration(graph: &Subgraph, input: &Port) -> DeclaredInput {
    let tensor = &graph.tensors[input.tensor];
    let dims = if tensor.open_shape.is_empty() { &tensor.shape } else { &tensor.open_shape };
    let shape = dims.iter().map(|&dim| usize::try_from(dim).map_or(Dim::Open(None), Dim::Fixed));
    DeclaredInput { name: input.name.clone(), shape: Some(shape.collect()) }
}

/// Tells of the state and the signatures, which the converted graph doesn't show.
fn describe(entry: &Entry, builder: &Builder, inputs: &[Port], outputs: &[Port]) {
    let fed: HashSet<_> = inputs.iter().filter_map(|input| input.variable.as_ref()).collect();
    let reset: Vec<_> =
        entry.variables.iter().map(|v| &v.name).filter(|name| !fed.contains(name)).collect();
    if !reset.is_empty() {
        builder.note(format!(
            "every call starts from the initial state; to carry it on, name {reset:?} as inputs and \
             feed each its output '<name>{NEXT}'"
        ));
    }
    let signatures = &entry.model.signatures;
    if let Some(own) = signatures.iter().find(|each| each.subgraph == entry.index)
        && signatures.len() > 1
    {
        let keys: Vec<_> = signatures.iter().map(|signature| signature.key).collect();
        builder.note(format!(
            "of the signatures {keys:?}, '{}' is converted; for another, name its outputs",
            own.key
        ));
    }
    // With one input and one output, there is nothing to mix up.
    let aliases: HashMap<_, _> = entry.aliases().map(|(alias, tensor)| (tensor, alias)).collect();
    let pairs = [inputs, outputs].into_iter().filter(|side| side.len() > 1).flatten();
    let pairs: Vec<_> = (pairs.filter_map(|port| Some((&port.name, aliases.get(&port.tensor)?))))
        .filter(|(name, alias)| name != *alias)
        .map(|(name, alias)| format!("'{name}' is '{alias}'"))
        .collect();
    if !pairs.is_empty() {
        builder.note(format!("in the model's signature, {}", pairs.join(", ")));
    }
}

fn about(port: &Port) -> impl FnOnce(String) -> Error {
    move |reason| qairn_ir::Error::Tensor { tensor: port.name.clone(), reason }.into()
}
