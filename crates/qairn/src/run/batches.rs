//! Streams of samples, grouped into the batches that a graph takes.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::Binding;
use crate::{
    Array, CompiledModel, Error, GraphInfo, Input, Number, Outputs, Result, RunOptions, Sample,
    TensorInfo, TensorType,
};

/// What completes the last batch when the samples run out.
#[derive(Clone, Copy)]
pub(crate) enum Filler {
    Zeros,
    /// Samples of that batch again, which add no value that the data lacks.
    Repeats,
}

/// One batch, as the engine takes it.
pub(crate) struct Batch<'a> {
    graph: &'a GraphInfo,
    pub inputs: Vec<Input<'a>>,
    /// The samples that its rows came from, in order. The rest is filler.
    pub parts: &'a [Part],
}

impl Batch<'_> {
    /// How many of its rows came from samples.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// A copy of its inputs.
    pub fn arrays(&self) -> Vec<Array> {
        let array = |(input, tensor): (&Input, &TensorInfo)| Array {
            ty: TensorType::new(tensor.passed_dtype(false), &tensor.ty.shape[..]),
            bytes: input.bytes.to_vec().into(),
        };
        self.inputs.iter().zip(&self.graph.inputs).map(array).collect()
    }
}

/// Consecutive rows of a batch that belong to one sample.
pub(crate) struct Part {
    pub label: String,
    pub rows: usize,
    /// Whether the sample has no rows in a later batch.
    pub is_last: bool,
}

/// Cuts and joins samples into batches, holding one sample and one batch at a time. A graph with
/// no batch dimension takes each sample whole, as one row.
pub(crate) fn for_each_batch<'a, E: From<Error>>(
    graph: &GraphInfo,
    samples: impl IntoIterator<Item = Result<Sample<'a>>>,
    most_rows: usize,
    native: bool,
    filler: Filler,
    mut visit: impl FnMut(Batch) -> Result<(), E>,
) -> Result<(), E> {
    let size = graph.batch().unwrap_or(1);
    let mut emit = |buffers: &[Cow<[u8]>], parts: &[Part]| {
        let inputs = graph.inputs.iter().zip(buffers).map(|(tensor, bytes)| {
            Input::from_bytes(
                Number::Stored(tensor.passed_dtype(false)),
                &tensor.ty.shape,
                &bytes[..],
            )
        });
        visit(Batch { graph, inputs: inputs.collect(), parts })
    };
    let mut buffers = vec![Cow::<[u8]>::default(); graph.inputs.len()];
    let (mut parts, mut filled) = (Vec::new(), 0);
    let (mut samples, mut left) = (samples.into_iter(), most_rows);
    while left > 0
        && let Some(sample) = samples.next()
    {
        let Sample { label, inputs } = sample?;
        let (total, values) = rows_of(graph, &inputs, native).map_err(|e| e.within(&label))?;
        if filled == 0 && total == size && size <= left {
            left -= size;
            emit(&values, &[Part { label, rows: size, is_last: true }])?;
            continue;
        }
        let mut taken = 0;
        while taken < total && left > 0 {
            let rows = (total - taken).min(size - filled).min(left);
            for (buffer, bytes) in buffers.iter_mut().zip(&values) {
                let row = bytes.len() / total;
                buffer.to_mut().extend_from_slice(&bytes[taken * row..][..rows * row]);
            }
            (taken, filled, left) = (taken + rows, filled + rows, left - rows);
            parts.push(Part { label: label.clone(), rows, is_last: taken == total });
            if filled == size {
                emit(&buffers, &parts)?;
                buffers.iter_mut().for_each(|buffer| buffer.to_mut().clear());
                parts.clear();
                filled = 0;
            }
        }
    }
    if filled == 0 {
        return Ok(());
    }
    for buffer in &mut buffers {
        let whole = buffer.len() / filled * size;
        match filler {
            Filler::Zeros => buffer.to_mut().resize(whole, 0),
            Filler::Repeats => *buffer = buffer.iter().copied().cycle().take(whole).collect(),
        }
    }
    emit(&buffers, &parts)
}

fn rows_of<'a>(
    graph: &'a GraphInfo,
    inputs: &'a [Input],
    native: bool,
) -> Result<(usize, Vec<Cow<'a, [u8]>>)> {
    let binding = Binding::new(graph, inputs)?;
    let buffers = binding.cast(native)?.into_iter().map(Cow::from).collect();
    Ok((binding.rows.or(graph.batch()).unwrap_or(1), buffers))
}

impl CompiledModel {
    /// Runs a stream of samples, and hands each one's label and outputs to `receive`, in order.
    /// Samples that are smaller than the model's batch share one.
    ///
    /// Returns the time spent in the model.
    pub fn run_each<'a, E: From<Error>>(
        &self,
        samples: impl IntoIterator<Item = Result<Sample<'a>>>,
        options: &RunOptions,
        mut receive: impl FnMut(&str, Outputs) -> Result<(), E>,
    ) -> Result<Duration, E> {
        options.check()?;
        let graph = self.graph(options.graph.as_deref())?;
        let cast_already = RunOptions { native_inputs: false, ..options.clone() };
        let mut spent = Duration::ZERO;
        let mut gathered: Vec<Vec<u8>> = vec![Vec::new(); graph.outputs.len()];
        let (mut gathered_rows, mut traces) = (0, Vec::new());
        for_each_batch(
            graph,
            samples,
            usize::MAX,
            options.native_inputs,
            Filler::Zeros,
            |batch| {
                let start = Instant::now();
                let outputs = self.run(&batch.inputs, &cast_already);
                spent += start.elapsed();
                let mut outputs = outputs.map_err(|error| error.within(&batch.parts[0].label))?;
                let is_one_sample = |&size: &usize| {
                    gathered_rows == 0
                        && matches!(batch.parts, [Part { rows, is_last: true, .. }] if *rows == size)
                };
                let Some(size) = graph.batch().filter(|size| !is_one_sample(size)) else {
                    return receive(&batch.parts[0].label, outputs);
                };

                traces.append(&mut outputs.traces);
                let mut first = 0;
                for part in batch.parts {
                    for (bytes, (_, array)) in gathered.iter_mut().zip(&outputs.tensors) {
                        let row = array.bytes.len() / size;
                        bytes.extend_from_slice(&array.bytes[first * row..][..part.rows * row]);
                    }
                    first += part.rows;
                    gathered_rows += part.rows;
                    if part.is_last {
                        let mut own = outputs.clone();
                        // A batch is traced once, however many samples share it.
                        own.traces = std::mem::take(&mut traces);
                        for ((_, array), bytes) in own.tensors.iter_mut().zip(&mut gathered) {
                            let shape = [&[gathered_rows], &array.ty.shape[1..]].concat();
                            let bytes = std::mem::take(bytes).into();
                            *array = Array { ty: array.ty.with_shape(shape), bytes };
                        }
                        gathered_rows = 0;
                        receive(&part.label, own)?;
                    }
                }
                Ok(())
            },
        )?;
        Ok(spent)
    }
}
