//! Matching what a caller gives to what a graph takes.

use super::call::buffer;
use super::cast::{Cast, cast};
use crate::data::sanitize;
use crate::{Error, ErrorKind, GraphInfo, Input, Result, TensorInfo};

/// A caller's inputs in a graph's order, with their shapes checked.
pub(crate) struct Binding<'a> {
    pub graph: &'a GraphInfo,
    /// `None` for an optional input that was left out.
    inputs: Vec<Option<&'a Input<'a>>>,
    /// The inputs' first dimension, if it is not the graph's batch size.
    pub rows: Option<usize>,
}

impl<'a> Binding<'a> {
    /// Accepts any number of rows, if the graph has a batch.
    pub fn new(graph: &'a GraphInfo, given: &'a [Input<'a>]) -> Result<Self> {
        let inputs = order(graph, given)?;
        let present = || graph.inputs.iter().zip(&inputs).filter_map(|(t, &i)| Some((t, i?)));
        for (tensor, input) in present() {
            if input.number.byte_len(&input.shape) != Some(input.bytes.len()) {
                let Input { number, shape, bytes, .. } = input;
                return Err(ErrorKind::Input.error(format!(
                    "input '{}' is given as {number} {shape:?}, but has {} bytes",
                    tensor.name,
                    bytes.len()
                )));
            }
        }
        let Some((misfit, first)) = present().find(|(t, input)| t.ty.shape != *input.shape) else {
            return Ok(Self { graph, inputs, rows: None });
        };
        let rows = first.shape.first().filter(|&&rows| rows > 0 && graph.batch().is_some());
        let Some(rows) = rows else { return Err(wrong_shape(misfit, &first.shape)) };
        for (tensor, input) in present() {
            let (given_rows, rest) = input.shape.split_first().unwrap_or((&0, &[]));
            if *given_rows == 0 || rest != &tensor.ty.shape[1..] {
                return Err(wrong_shape(tensor, &input.shape));
            }
            if given_rows != rows {
                return Err(ErrorKind::Input.error(format!(
                    "input '{}' holds {rows} samples, but '{}' holds {given_rows}",
                    misfit.name, tensor.name
                )));
            }
        }
        Ok(Self { graph, inputs, rows: Some(*rows) })
    }

    /// How many of the graph's batches the inputs hold; an error unless they fill the last one.
    pub fn batches(&self) -> Result<usize> {
        match self.rows.zip(self.graph.batch()) {
            None => Ok(1),
            Some((rows, batch)) if rows.is_multiple_of(batch) => Ok(rows / batch),
            Some((rows, batch)) => Err(ErrorKind::Input.error(format!(
                "the first dimension of {} is {rows}, but the model takes batches of {batch}; \
                 give a multiple of that, or convert with another batch size",
                self.graph.input_names()
            ))),
        }
    }

    /// The bytes of each input as the engine takes them.
    pub fn cast(&self, native: bool) -> Result<Vec<Cast<'a>>> {
        let each = self.graph.inputs.iter().zip(&self.inputs).map(|(tensor, input)| match input {
            Some(input) => cast(input, tensor, native),
            None => {
                let elements = self.shape(tensor).iter().product::<usize>();
                Ok(Cast::Bytes(
                    buffer(&tensor.name, elements * tensor.passed_dtype(false).size())?.into(),
                ))
            }
        });
        each.collect()
    }

    /// The shape that an input or output has with as many rows as were given.
    pub fn shape(&self, tensor: &TensorInfo) -> Vec<usize> {
        let mut shape = tensor.ty.shape.clone();
        if let Some(rows) = self.rows {
            shape[0] = rows;
        }
        shape
    }
}

impl GraphInfo {
    /// The position of the input with this name, as written or as file names spell it.
    pub(crate) fn input_position(&self, name: &str) -> Result<usize> {
        let names = || self.inputs.iter().map(|input| &input.name);
        let found = names().position(|own| own == name).or_else(|| {
            let mut alike = names().enumerate().filter(|(_, own)| sanitize(own) == name);
            alike.next().filter(|_| alike.next().is_none()).map(|(position, _)| position)
        });
        found.ok_or_else(|| {
            let inputs = self.input_names();
            ErrorKind::Input.error(format!("the model has no input '{name}'; it takes {inputs}"))
        })
    }

    pub(crate) fn wrong_count(&self, given: usize) -> Error {
        let (count, names) = (self.inputs.len(), self.input_names());
        let plural = if count == 1 { "" } else { "s" };
        ErrorKind::Input
            .error(format!("the model takes {count} input{plural} ({names}), but got {given}"))
    }
}

fn order<'a>(graph: &GraphInfo, given: &'a [Input<'a>]) -> Result<Vec<Option<&'a Input<'a>>>> {
    let mut ordered = vec![None; graph.inputs.len()];
    for (position, input) in given.iter().enumerate() {
        let position = match &input.name {
            Some(name) => graph.input_position(name)?,
            None if position < ordered.len() => position,
            None => return Err(graph.wrong_count(given.len())),
        };
        if ordered[position].replace(input).is_some() {
            let name = &graph.inputs[position].name;
            return Err(ErrorKind::Input.error(format!("input '{name}' is given twice")));
        }
    }
    match graph.inputs.iter().zip(&ordered).find(|(t, input)| input.is_none() && !t.optional) {
        Some((tensor, _)) => Err(graph
            .wrong_count(given.len())
            .within(format!("input '{}' is missing", tensor.name))),
        None => Ok(ordered),
    }
}

fn wrong_shape(tensor: &TensorInfo, given: &[usize]) -> Error {
    let wanted = &tensor.ty.shape[..];
    let way_out = match (wanted, given) {
        (&[_, c, h, w], &[.., gh, gw, gc]) if [c, h, w] == [gc, gh, gw] => {
            "it takes channels first (NCHW), not last (NHWC): transpose the data, \
             or convert with the desired layout NHWC"
        }
        (&[_, h, w, c], &[.., gc, gh, gw]) if [h, w, c] == [gh, gw, gc] && c != h => {
            "it takes channels last (NHWC), not first (NCHW): transpose the data, \
             or convert with the desired layout NCHW"
        }
        ([_, rest @ ..], _) if rest == given => "add the batch dimension in front",
        _ => "shapes are fixed at conversion, so convert with this one if you need it",
    };
    let name = &tensor.name;
    ErrorKind::Input
        .error(format!("input '{name}' must have shape {wanted:?}, not {given:?}; {way_out}"))
}
