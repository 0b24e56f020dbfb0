//! `qairn bench`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use qairn::profile::{Layer, Profile};
use qairn::{ProfileLevel, Repeat, Timing};
use qairn_sdk::shared::{check_distinct, seconds};

use crate::convert_args::ConvertArgs;
use crate::data_args::DataArgs;
use crate::run_args::RunArgs;
use crate::terminal::{Terminal, count, duration, milliseconds};

#[derive(clap::Args)]
pub struct Args {
    /// A source model, .dlc or context binary
    model: PathBuf,
    /// Inputs as for `run`, of which the first sample is used [default: made-up values]
    inputs: Vec<PathBuf>,
    /// Also time each layer
    #[arg(long)]
    profile: bool,
    /// Write that profile: as .html, .json, .trace.json (Chrome's), .csv or .log; may be repeated
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// Measure this many runs instead
    #[arg(long, value_name = "N", conflicts_with = "seconds")]
    runs: Option<NonZeroUsize>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    convert: ConvertArgs,
}

pub fn main(args: Args, terminal: &Terminal) -> anyhow::Result<()> {
    for input in args.inputs.iter().chain([&args.model]) {
        args.output.iter().try_for_each(|output| check_distinct(input, output))?;
    }
    let model = args
        .run
        .prepare(&args.convert.open_with(&args.model, args.run.library(), terminal)?, terminal)?;
    let graph = model.graph(args.run.graph.as_deref())?;
    let mut options = args.run.options(&args.data);
    let inputs = match args.data.open(&args.inputs, graph, terminal)?.samples().next() {
        Some(sample) => sample?.inputs,
        None => {
            options.native_inputs = false;
            graph.synthetic_inputs()
        }
    };
    let call = model.prepare(&inputs, &options)?;
    let repeat = args.runs.map_or(Repeat::For(args.seconds), |runs| Repeat::Times(runs.get()));
    let Timing { runs, fastest, median, p90 } = call.bench(repeat)?;

    let (mut report, place) = args.run.place(&model);
    report["graph"] = graph.name.clone().into();
    report["runs"] = runs.into();
    for (key, time) in [("median_ms", median), ("fastest_ms", fastest), ("p90_ms", p90)] {
        report[key] = milliseconds(time).into();
    }
    let mut lines = Vec::new();
    let mut profile = Profile::new(&model, ProfileLevel::Detailed);
    if args.profile || !args.output.is_empty() {
        call.profile_into(&mut profile, repeat)?;
    }
    for graph in profile.graphs.iter().filter(|_| args.profile) {
        report["steps"] = graph.layers.iter().map(Layer::json).collect();
        lines = graph.lines();
    }
    lines.push(format!(
        "{} on {place}: median {}, fastest {}, 90% within {}, over {}",
        graph.name,
        duration(median),
        duration(fastest),
        duration(p90),
        count(runs, "run")
    ));
    lines.extend(profile.caveat());
    for path in &args.output {
        profile.save(path)?;
        lines.push(format!("wrote {}", path.display()));
    }
    Ok(terminal.report(report, lines)?)
}
