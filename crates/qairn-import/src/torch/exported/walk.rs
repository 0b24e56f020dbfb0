//! Steps through the nodes of an exported graph and of the regions in it.

use serde_json::Value as Json;

use super::Variables;
use super::schema::{Argument, Graph, Node, Size};
use crate::builder::{Result, Value, ensure};
use crate::torch::datum::Datum;
use crate::torch::session::{Arguments, Session};
use crate::torch::weights::ScalarType;

/// Converts every node. `prefix` sets the names of a branch apart from those around it.
pub fn walk<'g>(session: &Session, graph: &'g Graph, prefix: &str, variables: &mut Variables<'g>) {
    for node in graph.nodes.iter().take_while(|_| !session.has_given_up()) {
        let names: Vec<_> = node.outputs.iter().flat_map(defined_names).collect();
        let name = node.name.as_deref().or(names.iter().find_map(|&name| name));
        let label = format!("{prefix}{:.200}", name.unwrap_or(&node.target));
        let op = op_name(&node.target);
        let result = convert(session, graph, node, &label, &op, prefix, variables);
        let results = match result.unwrap_or_else(|reason| session.refuse(&label, &op, reason)) {
            Datum::Items(items) => items.to_vec(),
            Datum::Failed => vec![Datum::Failed; names.len()],
            single => vec![single],
        };
        for (index, name) in names.iter().enumerate() {
            let Some(name) = *name else { continue };
            // Some ops have results that only training reads.
            let absent =
                || Datum::Unusable(format!("result {index} of {op} is not supported").into());
            let result = results.get(index).cloned().unwrap_or_else(absent);
            let defined = check_shape(session, graph, name, &result)
                .and_then(|()| session.define(&format!("{prefix}{name}"), result));
            variables
                .insert(name, defined.unwrap_or_else(|reason| session.refuse(&label, &op, reason)));
        }
    }
}

/// `torch.ops.aten.add.Tensor` as `aten.add`, and a function of Python's by its plain name.
fn op_name(target: &str) -> String {
    match target.strip_prefix("torch.ops.") {
        Some(op) => op.split('.').take(2).collect::<Vec<_>>().join("."),
        None => target.rsplit('.').next().unwrap_or(target).into(),
    }
}

fn defined_names(output: &Argument) -> Vec<Option<&str>> {
    match output {
        Argument::Tensors(tensors) => tensors.iter().map(|tensor| Some(&*tensor.name)).collect(),
        Argument::List(items) => items.iter().map(Argument::name).collect(),
        _ => vec![output.name()],
    }
}

/// PyTorch recorded each result's shape, so a disagreement is caught where it starts.
fn check_shape(session: &Session, graph: &Graph, name: &str, result: &Datum) -> Result<()> {
    let (Some(meta), Ok(value)) = (graph.tensor_values.get(name), result.to::<Value>()) else {
        return Ok(());
    };
    let agrees = meta.sizes.len() == value.rank()
        && meta
            .sizes
            .iter()
            .zip(value.shape())
            .all(|(size, &len)| size.fixed().is_none_or(|own| own == len));
    // A new input may have any shape.
    ensure!(
        agrees || !session.options.inputs.is_empty(),
        "it gives {}, which is not the shape that the file records",
        value.ty()
    );
    Ok(())
}

fn convert(
    session: &Session,
    graph: &Graph,
    node: &Node,
    label: &str,
    op: &str,
    prefix: &str,
    variables: &Variables,
) -> Result<Datum> {
    let (mut arguments, mut graphs, mut first_operand) = (Arguments::default(), Vec::new(), 0);
    for input in &node.inputs {
        match &input.arg {
            Argument::Graph { graph } => {
                graphs.push(&**graph);
                first_operand = arguments.positional.len();
            }
            arg if input.is_keyword() => {
                arguments.keywords.push((input.name.as_str().into(), read(arg, variables)?))
            }
            arg => arguments.positional.push(read(arg, variables)?),
        }
    }
    if op == "aten.as_strided" {
        arguments.keywords.extend(first_strides(graph, node).map(|own| ("own_stride".into(), own)));
    }
    match (op, &graphs[..], &arguments.positional[..]) {
        // Gradients don't matter here, and all is computed in float32.
        (
            "higher_order.wrap_with_set_grad_enabled" | "higher_order.wrap_with_autocast",
            [body],
            all,
        ) => inline(session, body, prefix, &all[first_operand..]).map(Datum::list),
        ("higher_order.cond", &[then, otherwise], [condition, operands]) => {
            cond(session, label, condition, [then, otherwise], &operands.to::<Vec<_>>()?)
        }
        _ => Ok(session.call(label, op, &arguments)),
    }
}

/// The strides of a node's first argument, if they are fixed and it starts where its memory does.
fn first_strides(graph: &Graph, node: &Node) -> Option<Datum> {
    let meta = graph.tensor_values.get(node.inputs.first()?.arg.name()?)?;
    let strides = meta.strides.iter().map(Size::fixed).collect::<Option<Vec<_>>>()?;
    (meta.storage_offset.fixed() == Some(0)).then(|| Datum::list(strides))
}

fn inline(session: &Session, body: &Graph, prefix: &str, operands: &[Datum]) -> Result<Vec<Datum>> {
    let (wanted, given) = (body.inputs.len(), operands.len());
    ensure!(wanted == given, "its body takes {wanted} inputs, but is given {given}");
    let bind = |(input, operand): (_, &Datum)| Some((Argument::name(input)?, operand.clone()));
    let mut variables = body.inputs.iter().zip(operands).filter_map(bind).collect();
    walk(session, body, prefix, &mut variables);
    body.outputs.iter().map(|output| read(output, &variables)).collect()
}

fn cond(
    session: &Session,
    label: &str,
    condition: &Datum,
    bodies: [&Graph; 2],
    operands: &[Datum],
) -> Result<Datum> {
    if condition.has_failed() || operands.iter().any(Datum::has_failed) {
        return Ok(Datum::Failed);
    }
    // A branch must not refresh a view that the graph around it reads later.
    let detach = |operand: &Datum| {
        if let Datum::Tensor(tensor) = operand {
            tensor.read().map(Datum::from)
        } else {
            Ok(operand.clone())
        }
    };
    let operands = operands.iter().map(detach).collect::<Result<Vec<_>>>()?;
    let run = |side: usize| {
        inline(session, bodies[side], &format!("{label}/{}/", ["then", "else"][side]), &operands)
    };
    if let Ok(holds) = condition.to::<bool>() {
        return run(usize::from(!holds)).map(Datum::list);
    }
    let condition = condition.to::<Value>()?.scalar()?.cast(qairn_ir::DType::Bool)?;
    let branch = |side| session.builder.branch(|| run(side)?.iter().map(Datum::to).collect());
    let branches = [branch(0)?, branch(1)?];
    session.builder.enter(label);
    session.builder.choose(&condition, branches).map(Datum::list)
}

pub fn read(argument: &Argument, variables: &Variables) -> Result<Datum> {
    let variable = |name: &str| {
        variables.get(name).cloned().ok_or_else(|| format!("nothing produces '{name}'"))
    };
    let list = |items: Result<Vec<_>>| items.map(Datum::list);
    match argument {
        Argument::None(_) => Ok(Datum::None),
        Argument::Tensor(tensor) => variable(&tensor.name),
        Argument::Name(name) => variable(name),
        Argument::Tensors(tensors) => {
            list(tensors.iter().map(|tensor| variable(&tensor.name)).collect())
        }
        Argument::Wrapped(inner) => read(inner, variables),
        Argument::List(items) => list(items.iter().map(|item| read(item, variables)).collect()),
        Argument::Plain(json) => literal(json, false),
        Argument::Floats(json) => literal(json, true),
        &Argument::Type(ty) => Ok(ScalarType::from(ty).0.into()),
        Argument::Device(_) => Ok("cpu".into()),
        Argument::Graph { .. } | Argument::Other(_) => {
            Ok(Datum::Unusable("an argument of this kind is not supported".into()))
        }
    }
}

fn literal(json: &Json, is_float: bool) -> Result<Datum> {
    match json {
        Json::Array(items) => {
            return items
                .iter()
                .map(|item| literal(item, is_float))
                .collect::<Result<Vec<_>>>()
                .map(Datum::list);
        }
        Json::String(text) if is_float => text.parse().ok().map(Datum::Float),
        _ if is_float => json.as_f64().map(Datum::Float),
        Json::String(text) => Some(text.as_str().into()),
        _ => json.as_bool().map(Datum::Bool).or(json.as_i64().map(Datum::Int)),
    }
    .ok_or_else(|| format!("{:.100} is not a value", json.to_string()))
}
