//! `qairt-dlc-info`

use std::path::PathBuf;

use anyhow::Result;
use qairn::ir::{Node, Tensor, TensorId};
use qairn::text::csv_row;
use qairn::{Contents, Encoding, Graph};
use qairn_dlc::vocabulary::{Operation, Param, Value};

use crate::Console;
use crate::shared::check_distinct;
use crate::spelling::{dimensions, dlc_type};

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    /// The model
    #[arg(short, long, value_name = "FILE")]
    input_dlc: PathBuf,
    /// Also write the tables as CSV
    #[arg(short, long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Add up the sizes of the tensors
    #[arg(short = 'm', long, alias = "memory")]
    display_memory: bool,
    /// Show the encoding of every channel, not only the first
    #[arg(short, long)]
    display_all_encodings: bool,
    /// Has no effect
    #[arg(short = 't', long)]
    dump_framework_trace: bool,
}

/// Rows of as many cells each, of which the first is the heading. A line of text has one cell.
type Table = Vec<Vec<String>>;

pub fn main(args: Args, console: &dyn Console) -> Result<()> {
    let why = "layers and tensors have the source model's names already";
    console.no_effect(args.dump_framework_trace, "--dump_framework_trace", why);
    let model = qairn::load(&args.input_dlc)?.model()?;
    let mut tables = vec![line(format!("DLC info of: {}", args.input_dlc.display()))];
    tables.extend(model.graphs().iter().flat_map(|graph| args.describe(graph)));
    if let Some(file) = &args.save {
        check_distinct(&args.input_dlc, file)?;
        let rows = tables.iter().flatten().map(|row| csv_row(row.iter().map(String::as_str)));
        qairn::data::write_text(file, &rows.collect::<String>())?;
    }
    Ok(console.print(tables.iter().flat_map(draw).collect())?)
}

impl Args {
    fn describe(&self, graph: &Graph) -> Vec<Table> {
        let heading = ["Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Parameters"];
        let mut layers = vec![heading.map(String::from).to_vec()];
        layers.extend(graph.nodes.iter().enumerate().flat_map(|(id, n)| self.layer(graph, id, n)));
        let Contents { parameters, parameter_bytes, .. } = Contents::of(graph);
        let mut tables = vec![
            line(format!("Info of graph: {}", graph.name)),
            layers,
            interface("Input Name", graph, &graph.inputs),
            interface("Output Name", graph, &graph.outputs),
            line(format!("Total parameters: {parameters} ({parameter_bytes} bytes)")),
        ];
        if self.display_memory {
            let activations = graph.tensors.iter().filter(|tensor| tensor.data.is_none());
            let bytes: usize = activations.map(|tensor| tensor.ty.byte_len()).sum();
            tables.push(line(format!("Total activations: {bytes} bytes if none shared memory")));
        }
        tables
    }

    /// The rows of one layer: its longest column says how many.
    fn layer(&self, graph: &Graph, id: usize, node: &Node) -> Table {
        let Operation { type_name, params, .. } = Operation::of(graph, node);
        let shown = if self.display_all_encodings { usize::MAX } else { 1 };
        let tensors = node.inputs.iter().chain(&node.outputs).map(|&id| &graph[id]);
        let encodings = tensors.flat_map(|tensor| encoding_lines(tensor).take(shown));
        let columns: [Vec<String>; 7] = [
            vec![id.to_string()],
            vec![node.name.clone()],
            vec![type_name],
            node.inputs.iter().map(|&id| operand(graph, id)).collect(),
            node.outputs.iter().map(|&id| operand(graph, id)).collect(),
            node.outputs.iter().map(|&id| dimensions(&graph[id].ty).replace(',', "x")).collect(),
            encodings.chain(params.iter().map(parameter)).collect(),
        ];
        let height = columns.iter().map(Vec::len).max().unwrap_or(0);
        let row = |at| columns.iter().map(|c| c.get(at).cloned().unwrap_or_default()).collect();
        (0..height).map(row).collect()
    }
}

fn line(text: String) -> Table {
    vec![vec![text]]
}

fn interface(heading: &str, graph: &Graph, ids: &[TensorId]) -> Table {
    let row = |Tensor { name, ty, .. }: &Tensor, grid| {
        vec![name.clone(), dimensions(ty), dlc_type(ty), grid]
    };
    let rows = ids.iter().map(|&id| &graph[id]).map(|tensor| match tensor.ty.encoding() {
        Some(encoding) => row(tensor, grid(tensor, encoding)),
        None => row(tensor, "No encoding info for this tensor".into()),
    });
    let heading = [heading, "Dimensions", "Type", "Encoding Info"].map(String::from).to_vec();
    [heading].into_iter().chain(rows).collect()
}

fn operand(graph: &Graph, id: TensorId) -> String {
    let Tensor { name, ty, data } = &graph[id];
    let role = match data {
        Some(_) => "STATIC",
        None if graph.inputs.contains(&id) => "APP_WRITE",
        None if graph.outputs.contains(&id) => "APP_READ",
        None => "NATIVE",
    };
    let (dtype, shape) = (dlc_type(ty), dimensions(ty));
    format!("{name} (data type: {dtype}; tensor dimension: [{shape}]; tensor type: {role})")
}

fn encoding_lines(tensor: &Tensor) -> impl Iterator<Item = String> {
    let encodings = tensor.ty.quant.as_ref().map_or(&[][..], |quant| quant.encodings());
    encodings.iter().enumerate().map(move |(index, &encoding)| {
        let (name, grid) = (&tensor.name, grid(tensor, encoding));
        match encodings.len() {
            1 => format!("{name} encoding : {grid}"),
            _ => format!("{name} encoding for channel_{index}: {grid}"),
        }
    })
}

fn grid(tensor: &Tensor, Encoding { scale, zero_point }: Encoding) -> String {
    let (lowest, highest) = tensor.ty.code_range().unwrap_or_default();
    let (bits, offset) = ((highest - lowest + 1).ilog2(), -i64::from(zero_point));
    let [min, max] = [lowest, highest].map(|code| f64::from(scale) * (code + offset) as f64);
    format!("bitwidth {bits}, min {min:.12}, max {max:.12}, scale {scale:.12}, offset {offset}.0")
}

fn parameter(Param { name, value }: &Param) -> String {
    match value {
        Value::Integer(_, number) => format!("{name}: {number}"),
        Value::Float(number) => format!("{name}: {number}"),
        Value::Text(text) => format!("{name}: {text}"),
        Value::Tensor(array) if array.ty.is_real() => format!("{name}: {:?}", array.view().reals()),
        Value::Tensor(array) => format!("{name}: {:?}", array.view().integers()),
        Value::Graph(graph) => format!("{name}: a graph of {} layers", graph.nodes.len()),
    }
}

/// With the bars between cells at which scripts cut.
fn draw(table: &Table) -> Vec<String> {
    /// A longer cell pushes its own row aside, not the whole column.
    const WIDEST: usize = 160;
    if table[0].len() == 1 {
        return table.concat();
    }
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..table[0].len()).map(|c| width(c).unwrap_or(0).min(WIDEST)).collect();
    let rule = "-".repeat(widths.iter().map(|width| width + 3).sum::<usize>() + 1);
    let mut lines = vec![rule.clone()];
    lines.extend(table.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:<width$} "));
        cells.collect::<String>() + "|"
    }));
    lines.insert(2, rule.clone());
    lines.push(rule);
    lines
}
