//! One run, checked and ready to write into its caller's memory.

use std::sync::Arc;
use std::time::Instant;

use qairn_runtime::Executable;

use super::Binding;
use super::cast::Cast;
use crate::engine::{Engine, Job};
use crate::error::quoted;
use crate::{
    Array, ArrayView, Backend, CompiledModel, DType, ErrorKind, GraphInfo, Input, Outputs, Result,
    RunOptions, Site, TensorInfo, TensorType, Trace,
};

/// A graph with inputs that fit it, made by [`CompiledModel::prepare`].
pub struct Call<'a> {
    pub(super) engine: &'a dyn Engine,
    /// The graph's position in the engine.
    pub(super) position: usize,
    pub(super) binding: Binding<'a>,
    pub(super) options: &'a RunOptions,
    pub(super) batches: usize,
}

impl CompiledModel {
    /// Chooses the graph and checks the inputs' names and shapes, without reading their data.
    pub fn prepare<'a>(&'a self, inputs: &'a [Input], options: &'a RunOptions) -> Result<Call<'a>> {
        options.check()?;
        options.backend.map_or(Ok(()), |backend| self.require_backend(backend))?;
        let (engine, positions) = self.engine_for(options.use_case.as_deref())?;
        let bind = |position: usize| {
            let binding = Binding::new(&self.info()[position], inputs)?;
            let batches = binding.batches()?;
            let position = positions.map_or(position, |own| own[position]);
            Ok(Call { engine, position, binding, options, batches })
        };
        let call = match (&options.graph, self.info().len()) {
            (None, 2..) => best_fit(self.info().iter().zip((0..).map(bind)))?,
            (name, _) => bind(self.position(name.as_deref())?)?,
        };
        let outputs = || call.graph().outputs.iter();
        for name in options.optional_outputs.iter().flatten() {
            if !outputs().any(|output| output.name == *name) {
                let optional = quoted(outputs().filter(|o| o.optional).map(|o| &o.name));
                return Err(ErrorKind::Usage.error(format!(
                    "the model has no output '{name}'; its optional outputs are: {optional}"
                )));
            }
        }
        Ok(call)
    }

    /// The graph of that name, or else the only one.
    pub fn graph(&self, name: Option<&str>) -> Result<&GraphInfo> {
        self.position(name).map(|position| &self.info()[position])
    }

    fn position(&self, name: Option<&str>) -> Result<usize> {
        let is_meant = |graph: &GraphInfo| name.map_or(self.info().len() == 1, |n| graph.name == n);
        self.info().iter().position(is_meant).ok_or_else(|| {
            let names = quoted(self.info().iter().map(|graph| &graph.name));
            ErrorKind::Usage.error(match name {
                Some(name) => format!("the model has no graph '{name}'; it has {names}"),
                None => format!("the model has the graphs {names}; {NAME_ONE}"),
            })
        })
    }
}

const NAME_ONE: &str = "name one with --graph, or graph_names in Python";

/// The call of the one graph that takes the inputs in the fewest batches.
fn best_fit<'a>(
    attempts: impl Iterator<Item = (&'a GraphInfo, Result<Call<'a>>)>,
) -> Result<Call<'a>> {
    let (mut calls, mut refusals) = (Vec::new(), String::new());
    for (graph, attempt) in attempts {
        match attempt {
            Ok(call) => calls.push(call),
            Err(refusal) => refusals += &format!("\n  graph '{}': {refusal}", graph.name),
        }
    }
    let fewest = calls.iter().map(|call| call.batches).min();
    calls.retain(|call| Some(call.batches) == fewest);
    if calls.len() > 1 {
        let names = quoted(calls.iter().map(|call| &call.graph().name));
        return Err(ErrorKind::Usage.error(format!("graphs {names} take these inputs; {NAME_ONE}")));
    }
    calls
        .pop()
        .ok_or_else(|| ErrorKind::Input.error(format!("no graph takes these inputs:{refusals}")))
}

impl<'a> Call<'a> {
    /// The graph that will run.
    pub fn graph(&self) -> &'a GraphInfo {
        self.binding.graph
    }

    /// The processor that the model is prepared for.
    pub fn backend(&self) -> Backend {
        self.site().backend
    }

    /// Where it will run.
    pub fn site(&self) -> &'a Arc<Site> {
        self.engine.site()
    }

    /// The name and type of each output that the run will give.
    pub fn outputs(&self) -> impl Iterator<Item = (&'a str, TensorType)> {
        let wanted = self.graph().outputs.iter().filter(|output| self.wants(output));
        wanted.map(|output| (output.name.as_str(), self.returned_type(output)))
    }

    /// Runs into new arrays.
    pub fn run(&self) -> Result<Outputs> {
        let buffers = self.outputs().map(|(name, ty)| buffer(name, ty.byte_len()));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let traces =
            self.run_traced(&mut buffers.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>())?;
        let tensors = (self.outputs().zip(buffers))
            .map(|((name, ty), bytes)| (name.into(), Array { ty, bytes: bytes.into() }));
        let (backend, site) = (self.backend(), self.site().clone());
        Ok(Outputs { tensors: tensors.collect(), backend, site, traces })
    }

    /// Runs into one buffer for each of [`Self::outputs`], of just that size, at any alignment.
    pub fn run_into(&self, buffers: &mut [&mut [u8]]) -> Result<()> {
        self.run_traced(buffers).map(drop)
    }

    /// As [`Self::run_into`], and gives a trace of each batch if [`RunOptions::profiling`] is set.
    pub fn run_traced(&self, buffers: &mut [&mut [u8]]) -> Result<Vec<Trace>> {
        if !self.outputs().map(|(_, ty)| ty.byte_len()).eq(buffers.iter().map(|b| b.len())) {
            let sizes: Vec<_> = self.outputs().map(|(_, ty)| ty.byte_len()).collect();
            return Err(ErrorKind::Usage.error(format!("the buffers must have {sizes:?} bytes")));
        }
        let inputs = self.binding.cast(self.options.native_inputs)?;
        let outputs = &self.graph().outputs;
        if outputs.iter().all(|output| self.wants(output) && !self.converts(output)) {
            return self.execute(&inputs, buffers);
        }

        // The engine computes every output, as float32 if it is real.
        let mut computed = engine_buffers(self.graph(), self.batches)?;
        let traces = self.execute(
            &inputs,
            &mut computed.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>(),
        )?;
        let wanted = outputs.iter().zip(computed).filter(|(output, _)| self.wants(output));
        for ((output, bytes), buffer) in wanted.zip(buffers) {
            if self.converts(output) {
                let ty = self.returned_type(output);
                let passed = TensorType::new(DType::F32, &ty.shape[..]);
                let reals = ArrayView { ty: &passed, bytes: &bytes }.reals().into_owned();
                buffer.copy_from_slice(&Array::from_reals(ty, reals).bytes);
            } else {
                buffer.copy_from_slice(&bytes);
            }
        }
        Ok(traces)
    }

    fn execute(&self, inputs: &[Cast], outputs: &mut [&mut [u8]]) -> Result<Vec<Trace>> {
        let mut traces = Vec::new();
        for batch in 0..self.batches {
            if self.batches > 1 {
                self.options.progress.report("running", batch, Some(self.batches))?;
            }
            let share = |len: usize| len / self.batches * batch..len / self.batches * (batch + 1);
            let inputs: Vec<_> = inputs.iter().map(|bytes| &bytes[share(bytes.len())]).collect();
            let mut outputs: Vec<_> = (outputs.iter_mut())
                .map(|bytes| {
                    let range = share(bytes.len());
                    &mut bytes[range]
                })
                .collect();
            traces.extend(self.execute_batch(&inputs, &mut outputs, self.options)?);
        }
        Ok(traces)
    }

    pub(super) fn execute_batch(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        options: &RunOptions,
    ) -> Result<Option<Trace>> {
        let graph = self.position;
        if options.profiling.is_none() {
            self.engine.execute(Job { graph, inputs, outputs, options, trace: None })?;
            return Ok(None);
        }
        let mut trace = Trace { graph: self.graph().name.clone(), ..Trace::default() };
        let start = Instant::now();
        self.engine.execute(Job { graph, inputs, outputs, options, trace: Some(&mut trace) })?;
        if trace.time.is_zero() {
            trace.time = start.elapsed();
        }
        Ok(Some(trace))
    }

    fn wants(&self, output: &TensorInfo) -> bool {
        let chosen = self.options.optional_outputs.as_ref();
        !output.optional || chosen.is_none_or(|names| names.contains(&output.name))
    }

    fn converts(&self, output: &TensorInfo) -> bool {
        output.passed_dtype(self.options.native_outputs) != output.passed_dtype(false)
    }

    fn returned_type(&self, output: &TensorInfo) -> TensorType {
        let shape = self.binding.shape(output);
        if self.options.native_outputs {
            output.ty.with_shape(shape)
        } else {
            TensorType::new(output.passed_dtype(false), shape)
        }
    }
}

/// Runs one batch of inputs that are as the engine takes them, on all cores.
pub(crate) fn execute<'a>(
    executable: &Executable,
    inputs: impl Iterator<Item = &'a Array>,
) -> Result<Vec<Array>> {
    let inputs: Vec<_> = inputs.map(|input| &input.bytes[..]).collect();
    let ports = executable.outputs().iter();
    let buffers = ports.map(|port| buffer(&port.name, port.passed_type().byte_len()));
    let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
    let mut outputs: Vec<_> = buffers.iter_mut().map(Vec::as_mut_slice).collect();
    let outcome = executable.run(&inputs, &mut outputs, qairn_runtime::available_threads());
    outcome.map_err(|cause| ErrorKind::Run.error(cause))?;
    let outputs = executable.outputs().iter().zip(buffers);
    Ok(outputs.map(|(port, bytes)| Array { ty: port.passed_type(), bytes: bytes.into() }).collect())
}

pub(super) fn engine_buffers(graph: &GraphInfo, batches: usize) -> Result<Vec<Vec<u8>>> {
    let outputs = graph.outputs.iter();
    outputs
        .map(|output| buffer(&output.name, output.passed_len().saturating_mul(batches)))
        .collect()
}

/// Zeros for the values of a tensor, unless the system has no room for them.
pub(crate) fn buffer(tensor: &str, len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        ErrorKind::Run.error(format!(
            "tensor '{tensor}' needs {len} bytes, which is more memory than there is; \
             run fewer samples at once, or convert with smaller shapes"
        ))
    })
}
