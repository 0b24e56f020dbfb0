//! TorchScript: a pickled tree of modules, and their methods as Python source.

mod code;
mod interpreter;
mod pickle;

use std::rc::Rc;

use qairn_ir::{DType, TensorType};

pub use code::Code;
pub use interpreter::Interpreter;

use super::archive::Archive;
use super::damaged;
use super::datum::{Datum, Items};
use super::python::{Expression, Parameter};
use super::session::{Arguments, Output, Session};
use super::weights::Weights;
use crate::builder::{DeclaredInput, Result};
use crate::{Dim, Error};

/// An input of the graph, and the type that it was traced with if the file has that.
struct Input {
    name: String,
    example: Option<Rc<TensorType>>,
}

/// Converts `forward`.
pub fn run(archive: &Archive, session: &Session) -> std::result::Result<Vec<Output>, Error> {
    let mut interpreter = Interpreter::new(session, Code::new(archive, &session.builder));
    let (module, templates) = load(archive, &mut interpreter).map_err(damaged)?;
    let arguments = bind(&templates, session)?;
    let result = interpreter.call_method(&module, "forward", arguments).unwrap_or_else(|reason| {
        // Code cannot go on once it needs the result of a node that was refused.
        if session.has_refused() && reason.starts_with(&Datum::Failed.to_string()) {
            return Datum::Failed;
        }
        let module = interpreter.module.borrow();
        session.refuse(if module.is_empty() { "forward" } else { &module }, "TorchScript", reason)
    });
    let is_keyed = result.to().is_ok_and(|items: Rc<Items>| items.has_keys());
    let mut outputs = Vec::new();
    let mut collect = |name: &str, leaf: &Datum| {
        if !matches!(leaf, Datum::None) {
            outputs.push(Output { name: name.into(), datum: leaf.clone(), dtype: None });
        }
        Ok(Datum::None)
    };
    let name = if is_keyed { "" } else { "output" };
    if let Err(reason) = result.map_leaves(&session.builder, name, &mut collect) {
        outputs = vec![Output {
            name: "output".into(),
            datum: session.refuse("forward", "return", reason),
            dtype: None,
        }];
    }
    if let [only] = &mut outputs[..]
        && !is_keyed
    {
        only.name = "output".into();
    }
    Ok(outputs)
}

/// The root module, and for each parameter of `forward` that gets inputs, its name and what it was
/// traced with, or `None`.
fn load(archive: &Archive, interpreter: &mut Interpreter) -> Result<(Datum, Vec<(String, Datum)>)> {
    let session = interpreter.session;
    let mut weights = Weights::new(archive, &session.builder);
    let module = pickle::load("data", &mut weights)?;
    interpreter.constants = pickle::load("constants", &mut weights)?.to()?;
    interpreter.divides_integers =
        archive.read("version").is_ok_and(|text| matches!(text.trim_ascii(), [b'1'..=b'3']));
    let root: Rc<Items> = module.to()?;
    root.path.get_or_init(String::new);
    let forward =
        interpreter.code.method(root.class.as_deref().ok_or("it holds no module")?, "forward")?;
    let examples: Vec<Datum> = match archive.has(&format!("{}.pkl", pickle::EXAMPLES)) {
        true => {
            let by_method: Rc<Items> = pickle::load(pickle::EXAMPLES, &mut weights)?.to()?;
            by_method.get("forward").map_or(Ok(Vec::new()), |examples| examples.to())?
        }
        false => Vec::new(),
    };
    let given = &session.options.input_shapes;
    let mut templates = Vec::new();
    for (index, Parameter { name, annotation, default }) in
        forward.parameters.iter().skip(1).enumerate()
    {
        let is_optional = matches!(annotation, Expression::Operator(_, parts) if parts[0].is_name("Optional") && parts[1..].iter().all(|ty| ty.is_name("Tensor")));
        let is_tensor = annotation.is_name("Tensor") || is_optional;
        let is_given = index < given.len() || given.iter().any(|given| given.0 == **name);
        match examples.get(index) {
            Some(example) => templates.push((name.to_string(), example.clone())),
            None if default.is_some() && !(is_tensor && is_given) => {}
            None if is_tensor => templates.push((name.to_string(), Datum::None)),
            None => {
                let reason = format!("'{name}' is not a tensor; trace or export the model");
                templates.push((name.to_string(), Datum::Unusable(reason.into())));
            }
        }
    }
    Ok((module, templates))
}

/// Makes the graph's inputs, and arranges them as the arguments of `forward`.
fn bind(templates: &[(String, Datum)], session: &Session) -> std::result::Result<Arguments, Error> {
    let mut inputs = Vec::new();
    for (name, template) in templates {
        let mut list = |name: &str, leaf: &Datum| {
            inputs.push(Input { name: name.into(), example: leaf.to()? });
            Ok(Datum::None)
        };
        template.map_leaves(&session.builder, name, &mut list).map_err(Error::Malformed)?;
    }
    // As in QAIRT, names that the model doesn't have rename its inputs in order.
    let options = session.options;
    let given: Vec<_> = options
        .input_shapes
        .iter()
        .map(|given| &given.0)
        .filter(|name| !options.inputs.contains(name))
        .collect();
    let foreign: Vec<_> =
        given.iter().filter(|&&name| inputs.iter().all(|input| input.name != *name)).collect();
    if given.len() == inputs.len() {
        let unnamed = inputs.iter_mut().filter(|input| !given.contains(&&input.name));
        unnamed.zip(foreign).for_each(|(input, name)| input.name.clone_from(name));
    }
    let declare = |Input { name, example }: &Input| {
        let shape = example.as_ref().map(|x| x.shape.iter().map(|&len| Dim::Fixed(len)).collect());
        DeclaredInput { name: name.clone(), shape }
    };
    let shapes = session.input_shapes(&inputs.iter().map(declare).collect::<Vec<_>>())?;
    let mut inputs = inputs.iter().zip(shapes);
    let mut make = |_: &str, _: &Datum| {
        let (Input { name, example }, shape) = inputs.next().ok_or("its inputs have changed")?;
        if let Some(traced) =
            example.as_ref().map(|ty| &ty.shape).filter(|&traced| *traced != shape)
        {
            session.builder.note(format!(
                "'{name}' was traced with shape {traced:?}; at {shape:?} the graph computes what the trace does, which may not be what the original model does"
            ));
        }
        let dtype = session.given_dtype(name).or(example.as_ref().map(|ty| ty.dtype));
        session
            .input(name, dtype.unwrap_or(DType::F32), &shape)
            .map_err(|reason| format!("input '{name}': {reason}"))
    };
    let mut arguments = Arguments::default();
    for (name, template) in templates {
        let argument =
            template.map_leaves(&session.builder, name, &mut make).map_err(Error::Option)?;
        arguments.keywords.push((name.as_str().into(), argument));
    }
    Ok(arguments)
}
