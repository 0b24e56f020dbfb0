//! Graphs from a compiled model library, such as `qnn-model-lib-generator` writes.

use std::collections::HashMap;
use std::path::{self, Path};

use qairn_dlc::vocabulary::Assembler;
use qairn_ir::{Graph, TensorId};

use crate::error::{Error, Result};
use crate::ffi::child;
use crate::ffi::recorder::{Recording, record};

/// The graphs that a model `.so` builds. `prefix` starts the names of its functions, and is
/// `QnnModel` by default. No software of Qualcomm's is needed.
///
/// The library is a program, and it is run, in a child process. Open only one that you trust.
/// An error does not name the file.
pub fn record_model(path: &Path, prefix: Option<&str>) -> Result<Vec<Graph>> {
    // A bare name that is not in the working directory is left to the loader.
    let file = path::absolute(path).ok().filter(|file| file.exists()).unwrap_or(path.into());
    let graphs: Vec<_> = child::run(false, || {
        let recordings = record(&file, prefix.unwrap_or("QnnModel"))?;
        recordings.into_iter().map(|it| assemble(it).map_err(Error::Library)).collect()
    })?;
    if graphs.is_empty() { Err(Error::Library("it builds no graph".into())) } else { Ok(graphs) }
}

fn assemble(mut recording: Recording) -> Result<Graph, String> {
    let mut graph = Graph::new(&recording.name);
    let mut ids = HashMap::<&str, TensorId>::new();
    let operands = recording.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
    for name in recording.inputs.iter().chain(&recording.outputs).chain(operands.flatten()) {
        if !ids.contains_key(&**name) {
            let tensor = recording.tensors.remove(name).unwrap_or(Err("it is never made".into()));
            let tensor = tensor.map_err(|reason| format!("tensor '{name}': {reason}"))?;
            let id = graph.add_tensor(name, tensor.ty);
            graph[id].data = tensor.data;
            ids.insert(name, id);
        }
    }
    [graph.inputs, graph.outputs] = [&recording.inputs, &recording.outputs]
        .map(|names| names.iter().map(|name| ids[&**name]).collect());
    let (mut assembler, mut refusals) = (Assembler::new(graph), String::new());
    for node in &recording.nodes {
        let [inputs, outputs] = [&node.inputs, &node.outputs]
            .map(|names| Vec::from_iter(names.iter().map(|name| Some(ids[name.as_deref()?]))));
        let added = node.operation.as_ref().map_err(String::clone).and_then(|operation| {
            let added = assembler.add(&node.name, operation, &inputs, &outputs);
            added.map_err(|reason| format!("{}: {reason}", operation.type_name))
        });
        if let Err(reason) = added {
            refusals += &format!("\n  '{}': {reason}", node.name);
        }
    }
    if !refusals.is_empty() {
        return Err(format!("it has nodes that Qairn cannot run:{refusals}"));
    }
    let graph = assembler.finish();
    graph.verify().map_err(|error| error.to_string())?;
    Ok(graph)
}
