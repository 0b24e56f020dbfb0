//! `qairn compare`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use qairn::{CompareOptions, ConvertOptions, ErrorKind, Sample, Target};
use qairn_sdk::shared::check_distinct;

use crate::convert_args::ConvertArgs;
use crate::data_args::{DataArgs, INPUTS};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The model that is taken to be right: a source model, .dlc or context binary
    reference: PathBuf,
    /// The model that is judged, such as a quantized copy
    candidate: PathBuf,
    #[arg(help = format!("{INPUTS} [default: made-up values]"))]
    inputs: Vec<PathBuf>,
    /// Also write a page with plots and every layer
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// How many of the worst layers to print
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Use the first N samples only
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    convert: ConvertArgs,
}

pub fn main(args: Args, terminal: &Terminal) -> anyhow::Result<()> {
    let paths = [&args.reference, &args.candidate];
    if let Some(page) = &args.output {
        paths.into_iter().chain(&args.inputs).try_for_each(|input| check_distinct(input, page))?;
    }
    // The options for converting are for the source models, and are refused if there is none.
    let has_source = !paths.iter().all(qairn::is_converted);
    let open = |path: &PathBuf, options: ConvertOptions| {
        let is_exempt = has_source && qairn::is_converted(path);
        let options = if is_exempt { ConvertOptions::default() } else { options };
        qairn::open(path, &options).inspect(|loaded| terminal.notes(loaded.notes()))
    };
    // Those that cost accuracy are for the candidate alone, so that a model can be compared with
    // what they make of it.
    let lossy = args.convert.options();
    let exact = ConvertOptions {
        encodings: None,
        float_precision: None,
        float_bias_precision: None,
        target: Target::default(),
        ..lossy.clone()
    };
    if lossy != exact && qairn::is_converted(&args.candidate) {
        let why = "options for encodings, float precision and the target are for the candidate, \
                   which is converted already";
        return Err(ErrorKind::Usage.error(why).into());
    }
    let (reference, candidate) =
        (open(&args.reference, exact)?.model()?, open(&args.candidate, lossy)?);

    let graph = &reference.info()[0];
    let dataset = args.data.open(&args.inputs, graph, terminal)?;
    let made_up = args.inputs.is_empty().then(|| {
        terminal.notes(["there are no inputs, so values are made up; real ones show more"]);
        Ok(Sample::made_up(graph))
    });
    let options = CompareOptions {
        names: Some(paths.map(|path| path.display().to_string())),
        max_samples: args.samples.map(NonZeroUsize::get),
        native_inputs: args.data.native_inputs && made_up.is_none(),
        progress: terminal.watcher(),
    };
    let comparison =
        qairn::compare(&reference, candidate, dataset.samples().chain(made_up), &options)?;
    let mut lines = comparison.lines(args.top);
    if let Some(page) = &args.output {
        comparison.save_html(page)?;
        lines.push(format!("wrote {}", page.display()));
    }
    Ok(terminal.report(serde_json::to_value(&comparison)?, lines)?)
}
