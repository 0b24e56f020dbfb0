//! Compiles graphs for the CPU runtime.
//!
//! 1. `prepare` restates the graph in the few ops and types that have kernels.
//! 2. `fusion` groups each node with the elementwise nodes that can ride on it.
//! 3. `lower` makes a step of each group. Reshaping, slicing and concatenating become addressing.
//! 4. `bands` joins neighbouring steps whose images are too large to stay in cache.
//! 5. `arena` and `weights` give every buffer its place.
//!
//! Whatever has no kernel runs on the reference interpreter, so every valid graph compiles.

#![forbid(unsafe_code)]

mod arena;
mod bands;
mod draft;
mod fusion;
mod limits;
mod link;
mod lower;
mod prepare;
mod view;
mod weights;

use bytes::Bytes;
use qairn_ir::{Graph, TensorId};
use qairn_runtime::{CpuTarget, Isa, Plan, Port, Program};

use weights::WeightStore;

/// Why graphs cannot be compiled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A graph is invalid.
    #[error(transparent)]
    Graph(#[from] qairn_ir::Error),
    /// The program does not fit this machine.
    #[error(transparent)]
    Runtime(#[from] qairn_runtime::Error),
}

/// Compiles graphs into one program, in which equal weights are stored once. The target need not be
/// this machine.
pub fn compile(graphs: &[Graph], target: impl Into<CpuTarget>) -> Result<Program, Error> {
    let target = target.into();
    let (plans, weights) = plans(graphs, target.isa(), WeightStore::new())?;
    Ok(Program::new(target, plans, weights)?)
}

/// Compiles graphs into a [patched](Program::patched) program, which shares with `base` the packed
/// weights that both have.
pub fn compile_over(base: &Program, graphs: &[Graph]) -> Result<Program, Error> {
    let (plans, patch) = plans(graphs, base.isa(), WeightStore::over(base))?;
    Ok(base.patched(plans, patch)?)
}

fn plans(
    graphs: &[Graph],
    isa: Isa,
    mut weights: WeightStore,
) -> Result<(Vec<Plan>, Bytes), Error> {
    let plan = |graph| plan(graph, isa, graphs.len() == 1, &mut weights);
    let plans = graphs.iter().map(plan).collect::<Result<_, _>>()?;
    Ok((plans, weights.finish()?))
}

fn plan(graph: &Graph, isa: Isa, is_alone: bool, weights: &mut WeightStore) -> Result<Plan, Error> {
    graph.verify()?;
    let prepared = prepare::prepare(graph)?;
    let mut draft = lower::lower(&prepared, isa, is_alone);
    draft.steps.iter().try_for_each(|step| limits::check_step(graph, step, isa))?;
    bands::join_layers(&mut draft, isa);
    let steps = draft.place(weights);
    let port = |&id: &TensorId| Port {
        name: graph[id].name.clone(),
        ty: graph[id].ty.clone(),
        optional: graph.optional.contains(&id),
    };
    let [inputs, outputs] =
        [&graph.inputs, &graph.outputs].map(|ids| ids.iter().map(port).collect());
    Ok(Plan { name: graph.name.clone(), inputs, outputs, steps })
}
