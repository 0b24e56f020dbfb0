//! One module for each command, and the reports that they share.

pub mod bench;
pub mod check;
pub mod compare;
pub mod compile;
pub mod completions;
pub mod convert;
pub mod device;
pub mod inspect;
pub mod quantize;
pub mod run;
pub mod sdk;

use std::path::{Path, PathBuf};

use qairn::data::{is_same_file, output_path};
use qairn::{EncodingsVersion, GraphInfo, Model, Quantization, TensorInfo};
use qairn_sdk::shared::{check_distinct, wrong_call};
use serde_json::{Value, json};

use crate::terminal::{Terminal, size, table};

/// The options for what is written beside a `.dlc`.
#[derive(clap::Args)]
struct DumpArgs {
    /// Also write the encodings of the result
    #[arg(long, value_name = "FILE")]
    dump_encodings: Option<PathBuf>,
    /// Their format: 0.6.1, 1.0.0, 2.0.0 or 2.1.0
    #[arg(long, value_name = "VERSION", default_value_t, requires = "dump_encodings")]
    encodings_version: EncodingsVersion,
}

impl DumpArgs {
    /// Writes and reports a model that was just made from `source`.
    fn save(
        &self,
        model: &Model,
        source: &Path,
        path: &Path,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        terminal.notes(model.notes());
        if let Some(file) = &self.dump_encodings {
            check_distinct(source, file)?;
            if file == path || is_same_file(file, path) {
                let name = path.display();
                return Err(wrong_call(format!(
                    "the model and its encodings cannot both be '{name}'"
                )));
            }
            terminal.notes(model.save_encodings(file, self.encodings_version)?);
        }
        model.save(path)?;
        report_written(path, &model.info(), model.quantization(), terminal)
    }
}

fn report_written(
    path: &Path,
    graphs: &[GraphInfo],
    quantization: Option<&Quantization>,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    let bytes = path.metadata()?.len();
    let mut json = json!({
        "path": path.to_string_lossy(),
        "bytes": bytes,
        "graphs": graphs.iter().map(graph_json).collect::<Vec<_>>(),
    });
    let heading = format!("wrote {} ({})", path.display(), size(bytes));
    let mut lines: Vec<_> =
        [heading].into_iter().chain(graphs.iter().flat_map(graph_lines)).collect();
    if let Some(quantization) = quantization {
        json["quantization"] = serde_json::to_value(quantization)?;
        lines.extend(quantization.lines());
    }
    Ok(terminal.report(json, lines)?)
}

fn graph_json(graph: &GraphInfo) -> Value {
    let tensor = |tensor: &TensorInfo| {
        let encoding = tensor.ty.encoding();
        json!({
            "name": tensor.name,
            "dtype": tensor.ty.dtype.name(),
            "shape": tensor.ty.shape,
            "encoding": encoding.map(|grid| json!({ "scale": grid.scale, "offset": -i64::from(grid.zero_point) })),
            "optional": tensor.optional,
        })
    };
    let tensors = |tensors: &[TensorInfo]| tensors.iter().map(tensor).collect::<Vec<_>>();
    json!({ "name": graph.name, "inputs": tensors(&graph.inputs), "outputs": tensors(&graph.outputs) })
}

fn graph_lines(graph: &GraphInfo) -> Vec<String> {
    let row = |side: &str, tensor: &TensorInfo| {
        let optional = if tensor.optional { "optional" } else { "" };
        [side.into(), tensor.name.clone(), tensor.ty.to_string(), optional.into()]
    };
    let inputs = graph.inputs.iter().map(|tensor| row("input", tensor));
    let rows = inputs.chain(graph.outputs.iter().map(|tensor| row("output", tensor)));
    [vec![format!("graph {}", graph.name)], table(b"<<<<", rows.collect())].concat()
}
