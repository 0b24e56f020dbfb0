//! Fixes the shapes of a model's inputs from its declarations and the caller's options.

use std::collections::HashMap;

use qairn_ir::{DType, MAX_RANK};

use super::Builder;
use crate::{Dim, Error, OpenInput, Options};

/// An input as the model declares it.
pub type DeclaredInput = OpenInput;

/// The shape of each input, in order.
pub fn fix_input_shapes(
    builder: &Builder,
    inputs: &[DeclaredInput],
    options: &Options,
) -> Result<Vec<Vec<usize>>, Error> {
    let rank = |input: &DeclaredInput| input.shape.as_ref().map_or(0, Vec::len);
    if let Some(input) = inputs.iter().find(|input| rank(input) > MAX_RANK) {
        let reason = format!("rank {} is over the limit of {MAX_RANK}", rank(input));
        return Err(qairn_ir::Error::Tensor { tensor: input.name.clone(), reason }.into());
    }
    let symbols = symbol_values(inputs, options)?;
    let (mut shapes, mut open) = (Vec::new(), Vec::new());
    for input in inputs {
        if let Some((_, shape)) = options.input_shapes.iter().rfind(|given| given.0 == input.name) {
            shapes.push(shape.clone());
            continue;
        }
        let Some(declared) = &input.shape else {
            open.push(input.clone());
            continue;
        };
        let mut dims: Vec<_> = declared.iter().map(|dim| substitute(dim, &symbols)).collect();
        let rank = dims.len();
        // A state such as [2, batch, 128] carries the batch further in, and keeps its first axis.
        let is_batch = |dim: &Dim| is_open_batch(dim, 0) || names_a_batch(dim, inputs);
        let leads = declared.first().is_some_and(is_batch) || !declared.iter().any(is_batch);
        match (dims.first_mut().filter(|_| leads), options.batch) {
            (Some(first), Some(batch)) => *first = Dim::Fixed(batch),
            (Some(first), None) if is_open_batch(first, rank) => *first = Dim::Fixed(1),
            _ => {}
        }
        for dim in dims.iter_mut().filter(|dim| is_batch(dim)) {
            *dim = Dim::Fixed(options.batch.unwrap_or(1));
        }
        let fixed = |dim: &Dim| if let Dim::Fixed(length) = dim { Some(*length) } else { None };
        match dims.iter().map(fixed).collect::<Option<Vec<_>>>() {
            Some(shape) => {
                let guessed =
                    declared.iter().any(|dim| fixed(&substitute(dim, &symbols)).is_none());
                if guessed && options.batch.is_none() {
                    builder.note(format!("{input}; with a batch of 1 it is {shape:?}"));
                }
                shapes.push(shape);
            }
            None => open.push(OpenInput { name: input.name.clone(), shape: Some(dims) }),
        }
    }
    if open.is_empty() { Ok(shapes) } else { Err(Error::OpenInputs(open)) }
}

/// Refuses a given element type that is not the one declared for that input.
pub fn check_input_dtypes(declared: &[(&str, DType)], options: &Options) -> Result<(), Error> {
    for (name, given) in &options.input_dtypes {
        let own = declared.iter().find(|(own, _)| own == name);
        let (_, own) = own.ok_or_else(|| no_input(name, declared.iter().map(|input| input.0)))?;
        if own != given {
            let (own, given) = (own.name(), given.name());
            return Err(Error::Option(format!("input '{name}' is {own}, not {given}")));
        }
    }
    Ok(())
}

fn no_input<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let names: Vec<_> = names.collect();
    Error::Option(format!("no input is named '{name}'; there are {names:?}"))
}

fn substitute(dim: &Dim, symbols: &HashMap<&str, usize>) -> Dim {
    let value = symbol(dim).and_then(|symbol| symbols.get(symbol));
    value.map_or_else(|| dim.clone(), |&length| Dim::Fixed(length))
}

fn symbol(dim: &Dim) -> Option<&str> {
    if let Dim::Open(symbol) = dim { symbol.as_deref() } else { None }
}

/// Whether `dim` is open and either says that it is the batch, or leads `rank` dimensions. The
/// only dimension of a vector is more likely its length.
fn is_open_batch(dim: &Dim, rank: usize) -> bool {
    let says_so = symbol(dim)
        .and_then(|symbol| symbol.get(..5))
        .is_some_and(|start| start.eq_ignore_ascii_case("batch"));
    says_so || (matches!(dim, Dim::Open(_)) && rank > 1)
}

/// Whether `dim` has the symbol of the first input's batch.
fn names_a_batch(dim: &Dim, inputs: &[DeclaredInput]) -> bool {
    let Some(shape) = inputs.first().and_then(|input| input.shape.as_ref()) else { return false };
    let lies_further_in = shape.iter().skip(1).any(|later| is_open_batch(later, 0));
    symbol(dim).is_some() && shape.len() > 1 && shape[0] == *dim && !lies_further_in
}

/// The value of each symbol: as defined, or else as a given shape implies.
fn symbol_values<'a>(
    inputs: &'a [DeclaredInput],
    options: &'a Options,
) -> Result<HashMap<&'a str, usize>, Error> {
    if options.batch == Some(0) {
        return Err(Error::Option("the batch must be 1 or more".into()));
    }
    let mut values = HashMap::new();
    for (name, shape) in &options.input_shapes {
        let Some(input) = inputs.iter().find(|input| input.name == *name) else {
            return Err(no_input(name, inputs.iter().map(|input| input.name.as_str())));
        };
        let Some(declared) = &input.shape else { continue };
        if declared.len() != shape.len() {
            return Err(Error::Option(format!("{input}, and {shape:?} has another rank")));
        }
        values.extend(declared.iter().zip(shape).filter_map(|(d, &len)| Some((symbol(d)?, len))));
    }
    let dims = inputs.iter().filter_map(|input| input.shape.as_ref()).flatten();
    let mut symbols: Vec<_> = dims.filter_map(symbol).collect();
    symbols.sort_unstable();
    symbols.dedup();
    for (name, value) in &options.define_symbol {
        if !symbols.contains(&name.as_str()) {
            let reason = format!("no input has a dimension named '{name}'; there are {symbols:?}");
            return Err(Error::Option(reason));
        }
        values.insert(name, *value);
    }
    Ok(values)
}
