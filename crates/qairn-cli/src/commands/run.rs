//! `qairn run`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use qairn::data::{Class, Labels, ResultFormat, ResultWriter};
use qairn::{Array, Outputs, RunOptions};
use serde_json::{Value, json};

use crate::convert_args::ConvertArgs;
use crate::data_args::{DataArgs, INPUTS};
use crate::is_closed_pipe;
use crate::run_args::RunArgs;
use crate::terminal::{Terminal, count, duration, milliseconds, progress_bar, table};

/// How many of an output's values are printed.
const SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A source model, .dlc or context binary
    model: PathBuf,
    #[arg(required_unless_present = "dry_run", help = INPUTS)]
    inputs: Vec<PathBuf>,
    /// Write the outputs as FOLDER/Result_<i>/<tensor>.raw
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// The files to write [default: raw]
    #[arg(long, value_name = "raw|npy", requires = "output")]
    format: Option<ResultFormat>,
    /// Give each output in its own type, not as float32
    #[arg(long)]
    native_outputs: bool,
    /// The optional outputs to give, or none if no name follows [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0..=1)]
    optional_outputs: Option<Vec<String>>,
    /// Print the likeliest classes, named by this file's lines
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// How many classes to print
    #[arg(long, value_name = "N", default_value = "5", requires = "labels")]
    top: NonZeroUsize,
    /// Print what would be pushed to the device and run there, and change nothing
    #[arg(long, requires = "device")]
    dry_run: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    convert: ConvertArgs,
}

pub fn main(args: Args, terminal: &Terminal) -> anyhow::Result<()> {
    let labels = args.labels.as_ref().map(Labels::read).transpose()?;
    let loaded = args.convert.open_with(&args.model, args.run.library(), terminal)?;
    if args.dry_run {
        return args.run.print_plan(&loaded, terminal);
    }
    let model = args.run.prepare(&loaded, terminal)?;
    let dataset =
        args.data.open(&args.inputs, model.graph(args.run.graph.as_deref())?, terminal)?;
    let options = RunOptions {
        native_outputs: args.native_outputs,
        optional_outputs: args.optional_outputs,
        ..args.run.options(&args.data)
    };
    terminal.notes(model.without_effect(&options));
    let format = args.format.unwrap_or_default();
    let writer = args.output.as_ref().map(|to| ResultWriter::new(to, format, args.native_outputs));
    let mut writer = writer.transpose()?;

    let samples = dataset.samples().len();
    let progress = progress_bar("running", Some(samples));
    let spent = model.run_each(dataset.samples(), &options, |label, outputs| {
        progress.inc(1);
        if let Some(writer) = &mut writer {
            writer.write(&outputs)?;
        }
        let (json, lines) = match &labels {
            Some(labels) => classes_report(label, labels.top(&outputs, args.top.get())?),
            None if writer.is_some() => return anyhow::Ok(()),
            None => values_report(label, &outputs, terminal.is_json()),
        };
        match progress.suspend(|| terminal.report(json, lines)) {
            // The files are still wanted when nobody reads the text any more.
            Err(error) if is_closed_pipe(&error) && writer.is_some() => Ok(()),
            outcome => Ok(outcome?),
        }
    })?;
    drop(progress);
    writer.map(ResultWriter::finish).transpose()?;

    let (mut report, place) = args.run.place(&model);
    let (each, preprocessing) = (spent.div_f64(samples as f64), dataset.preprocessing()?);
    let noun = if preprocessing.is_some() { "image" } else { "sample" };
    let mut lines =
        vec![format!("{} on {place}: {} per {noun}", count(samples, noun), duration(each))];
    lines.extend(args.output.iter().map(|folder| format!("wrote {}", folder.display())));
    let demands = model.lpai_demands(&options.lpai);
    if !demands.is_empty() {
        report["lpai"] = json!(demands);
    }
    report["samples"] = samples.into();
    report["ms_per_sample"] = milliseconds(each).into();
    report["preprocessing"] = json!(preprocessing);
    report["folder"] = json!(args.output.as_ref().map(|folder| folder.to_string_lossy()));
    Ok(terminal.report(report, lines)?)
}

fn classes_report(label: &str, rows: Vec<Vec<Class>>) -> (Value, Vec<String>) {
    let mut lines = Vec::new();
    for (index, classes) in rows.iter().enumerate() {
        lines.push(if rows.len() == 1 { label.into() } else { format!("{label} [{index}]") });
        let cells = classes.iter().map(|class| {
            let percent = format!("{:5.1}%", class.probability * 100.0);
            [percent, format!("{:4}", class.index), class.label.into()]
        });
        lines.extend(table(b">><", cells.collect()));
    }
    let class = |&Class { index, label, probability }: &Class| json!({ "index": index, "label": label, "probability": probability });
    let rows: Value = rows.iter().map(|row| row.iter().map(class).collect::<Value>()).collect();
    (json!({ "sample": label, "classes": rows }), lines)
}

/// With `whole`, the JSON holds every value.
fn values_report(label: &str, outputs: &Outputs, whole: bool) -> (Value, Vec<String>) {
    let (mut tensors, mut rows) = (Vec::new(), Vec::new());
    for (name, array) in &outputs.tensors {
        let values = values(array, if whole { usize::MAX } else { SHOWN });
        let mut shown: Vec<_> = values.iter().take(SHOWN).map(|(_, text)| text.as_str()).collect();
        shown.extend((array.ty.elements() > SHOWN).then_some("..."));
        rows.push([name.clone(), array.ty.to_string(), shown.join(" ")]);
        let values: Value = values.into_iter().map(|(value, _)| value).collect();
        let (dtype, shape) = (array.ty.dtype.name(), &array.ty.shape);
        tensors.push(json!({ "name": name, "dtype": dtype, "shape": shape, "values": values }));
    }
    let lines = [vec![label.into()], table(b"<<<", rows)].concat();
    (json!({ "sample": label, "outputs": tensors }), lines)
}

/// The first values, for JSON and as text; only the text can spell NaN and infinity.
fn values(array: &Array, most: usize) -> Vec<(Value, String)> {
    if array.ty.dtype.is_float() {
        array.view().reals().iter().take(most).map(|&v| (v.into(), format!("{v:?}"))).collect()
    } else {
        array.view().integers().iter().take(most).map(|&v| (v.into(), v.to_string())).collect()
    }
}
