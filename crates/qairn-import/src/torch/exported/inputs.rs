//! Binds the inputs of an exported program, and checks their shapes against what export assumed.

use std::collections::HashMap;

use super::Variables;
use super::schema::{InputSpec, Program, Size, TensorMeta};
use crate::builder::{DeclaredInput, Result, check_input_dtypes, ensure};
use crate::torch::archive::Archive;
use crate::torch::damaged;
use crate::torch::datum::{Datum, Items};
use crate::torch::python::{Expression, parse_expression};
use crate::torch::script::{Code, Interpreter};
use crate::torch::session::Session;
use crate::torch::weights::ScalarType;
use crate::{Dim, Error};

pub fn bind<'p>(
    program: &'p Program,
    archive: &Archive,
    session: &Session,
) -> std::result::Result<Variables<'p>, Error> {
    let module = &program.graph_module;
    let mut inputs = Vec::new();
    for spec in &module.signature.input_specs {
        if let InputSpec::UserInput { arg } = spec
            && let Some(name) = arg.name()
        {
            let meta = module.graph.tensor_values.get(name);
            inputs.push((
                name,
                meta.ok_or_else(|| Error::Malformed(format!("input '{name}' is not a tensor")))?,
            ));
        }
    }
    let declared =
        inputs.iter().map(|&(name, meta)| declare(name, meta)).collect::<Result<Vec<_>>>();
    let declared = declared.map_err(damaged)?;
    let typed = |&(name, meta): &(&'p str, &TensorMeta)| {
        Some((name, ScalarType::from(meta.dtype).nearest().ok()?))
    };
    let cuts =
        session.options.inputs.iter().filter_map(|cut| Some((&**cut, session.given_dtype(cut)?)));
    check_input_dtypes(
        &inputs.iter().filter_map(typed).chain(cuts).collect::<Vec<_>>(),
        session.options,
    )?;
    let (mut variables, mut symbols, mut is_as_exported) = (Variables::new(), HashMap::new(), true);
    for ((&(name, meta), declared), shape) in
        inputs.iter().zip(&declared).zip(session.input_shapes(&declared)?)
    {
        let mut input = || {
            for (size, &len) in meta.sizes.iter().zip(&shape) {
                check_size(program, size, len, &mut symbols)?;
                is_as_exported &= !matches!(size, Size::Symbolic { hint, .. } if hint.as_ref().and_then(|hint| hint.fixed()) != Some(len));
            }
            session.input(name, ScalarType::from(meta.dtype).nearest()?, &shape)
        };
        let about =
            |reason| Error::Option(format!("{declared}, and cannot be {shape:?}: {reason}"));
        variables.insert(name, input().map_err(about)?);
    }
    if !is_as_exported {
        check_guards(program, archive, session, &variables).map_err(Error::Option)?;
    }
    Ok(variables)
}

fn declare(name: &str, meta: &TensorMeta) -> Result<DeclaredInput> {
    let dim = |size: &Size| match size {
        &Size::Fixed(len) => Ok(Dim::Fixed(len)),
        Size::Symbolic { expr_str, .. } => Ok(match Linear::parse(expr_str)? {
            Linear { symbol: None, offset, .. } => Dim::Fixed(offset as usize),
            Linear { symbol, factor: 1, offset: 0 } => Dim::Open(symbol),
            _ => Dim::Open(None),
        }),
    };
    Ok(DeclaredInput {
        name: name.into(),
        shape: Some(meta.sizes.iter().map(dim).collect::<Result<_>>()?),
    })
}

/// `symbols` has the values that earlier dimensions implied.
fn check_size(
    program: &Program,
    size: &Size,
    len: usize,
    symbols: &mut HashMap<String, i64>,
) -> Result<()> {
    let Linear { symbol, factor, offset } = match size {
        &Size::Fixed(len) => Linear { symbol: None, factor: 0, offset: len as i64 },
        Size::Symbolic { expr_str, .. } => Linear::parse(expr_str)?,
    };
    let rest = (len as i64).saturating_sub(offset);
    let Some(symbol) = symbol.filter(|_| factor > 0) else {
        ensure!(
            rest == 0,
            "export fixed a length at {offset}; export again at this shape, or with dynamic_shapes"
        );
        return Ok(());
    };
    ensure!(rest % factor == 0, "{len} is not of the form {factor} * {symbol} + {offset}");
    let value = rest / factor;
    if let Some(range) = program.range_constraints.get(&symbol) {
        // Export reasons as if lengths were at least 2, but its programs accept 1.
        let least = range.min_val.filter(|&least| least > 2).unwrap_or(0);
        ensure!(value >= least, "{symbol} must be at least {least}");
        let most = range.max_val.unwrap_or(i64::MAX);
        ensure!(value <= most, "{symbol} must be at most {most}");
    }
    let earlier = *symbols.entry(symbol.clone()).or_insert(value);
    ensure!(earlier == value, "{symbol} is {earlier} elsewhere");
    Ok(())
}

fn check_guards(
    program: &Program,
    archive: &Archive,
    session: &Session,
    inputs: &Variables,
) -> Result<()> {
    let arguments = Items::new(None);
    inputs.iter().try_for_each(|(&name, input)| arguments.set(&name.into(), input.clone()))?;
    let variables = [("L".into(), Datum::Items(arguments))].into();
    let interpreter = Interpreter::new(session, Code::new(archive, &session.builder));
    for guard in &program.guards_code {
        let holds = parse_expression(guard)
            .and_then(|guard| interpreter.evaluate(&guard, &variables)?.to());
        let verdict = if holds.is_ok() { "these shapes break" } else { "cannot be checked" };
        ensure!(
            holds == Ok(true),
            "export assumed {guard:.300}, which {verdict}; export again at these shapes"
        );
    }
    Ok(())
}

/// `factor * symbol + offset`, the form of every dimension of an input.
struct Linear {
    symbol: Option<String>,
    factor: i64,
    offset: i64,
}

impl Linear {
    fn parse(text: &str) -> Result<Self> {
        Self::of(&parse_expression(text)?)
            .ok_or_else(|| format!("the size {text:.300} is not linear"))
    }

    fn of(expression: &Expression) -> Option<Self> {
        let constant = |offset| Self { symbol: None, factor: 0, offset };
        let (callee, operands) = match expression {
            &Expression::Literal(Datum::Int(value)) => return Some(constant(value)),
            Expression::Literal(Datum::Text(name)) => {
                return Some(Self { symbol: Some(name.to_string()), factor: 1, offset: 0 });
            }
            Expression::Operator("neg", operands) => {
                return Some(constant(Self::of(&operands[0])?.offset.checked_neg()?));
            }
            Expression::Call { callee, positional, .. } => (callee, positional),
            _ => return None,
        };
        match &operands.iter().map(Self::of).collect::<Option<Vec<_>>>()?[..] {
            [_] if callee.is_name("Symbol") || callee.is_name("Integer") => Self::of(&operands[0]),
            [term, Self { symbol: None, offset: number, .. }]
            | [Self { symbol: None, offset: number, .. }, term] => {
                let (factor, offset) = match () {
                    () if callee.is_name("Add") => (term.factor, term.offset.checked_add(*number)?),
                    () if callee.is_name("Mul") => {
                        (term.factor.checked_mul(*number)?, term.offset.checked_mul(*number)?)
                    }
                    () => return None,
                };
                Some(Self { symbol: term.symbol.clone(), factor, offset })
            }
            _ => None,
        }
    }
}
