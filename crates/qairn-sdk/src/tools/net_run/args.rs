//! The flags of `qnn-net-run`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use qairn::config::PerfProfile;
use qairn::data::{DataOptions, Dataset};
use qairn::{GraphInfo, RunOptions};

use crate::Console;
use crate::shared::{seconds, wrong_call};
use crate::tools::backend::BackendArgs;

/// In place of a list, skips its graph.
const SKIP: &str = "__";

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    #[command(flatten)]
    pub shared: BackendArgs,
    /// A context binary, in place of a model
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["model", "model_prefix", "dlc_path", "debug", "set_output_tensors"])]
    pub retrieve_context: Option<PathBuf>,
    /// The samples: one list for each graph, or __ to skip it
    #[arg(long, value_name = "A.txt,B.txt")]
    input_list: String,
    /// Raw files hold each input's own type, not float32
    #[arg(long)]
    use_native_input_files: bool,
    /// The same for these inputs only
    #[arg(long, value_name = "GRAPH:A,B;..", conflicts_with = "use_native_input_files")]
    native_input_tensor_names: Option<String>,
    /// An older form of --use_native_input_files
    #[arg(long, value_name = "TYPE", value_parser = ["float", "native"])]
    #[arg(conflicts_with = "use_native_input_files")]
    input_data_type: Option<String>,
    /// Write each output's own type, as <tensor>_native.raw
    #[arg(long)]
    use_native_output_files: bool,
    /// An older form of that, which can write both
    #[arg(long, value_name = "TYPE", conflicts_with = "use_native_output_files")]
    output_data_type: Option<OutputTypes>,
    /// Also write every tensor from within the graphs
    #[arg(long)]
    pub debug: bool,
    /// Run this many batches, going round the list
    #[arg(long, value_name = "N")]
    pub num_inferences: Option<NonZeroUsize>,
    /// Go round the list for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Write only the first N results
    #[arg(long, value_name = "N")]
    pub keep_num_outputs: Option<usize>,
    /// The clocks to ask for, such as burst; wins over the config
    #[arg(long, value_name = "PROFILE")]
    perf_profile: Option<PerfProfile>,
    /// A YAML file of LoRA updates, each of which is run after the base, into DIR/<use case>
    #[arg(long, value_name = "FILE")]
    pub binary_updates: Option<PathBuf>,
    /// Inferences always run one after another
    #[arg(long)]
    synchronous: bool,
    /// A context binary is always mapped
    #[arg(long)]
    use_mmap: bool,
    /// Has no effect
    #[arg(long)]
    shared_buffer: bool,
    /// Has no effect
    #[arg(long)]
    direct_mode: bool,
    /// Has no effect
    #[arg(long, value_name = "N")]
    max_input_cache_tensor_sets: Option<usize>,
    /// Has no effect
    #[arg(long, value_name = "N")]
    batch_multiplier: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum OutputTypes {
    FloatOnly,
    NativeOnly,
    FloatAndNative,
}

impl Args {
    pub fn run_options(&self) -> RunOptions {
        RunOptions {
            native_inputs: self.native_inputs(),
            native_outputs: self.output_kinds().contains(&true),
            perf_profile: self.perf_profile,
            profiling: self.shared.profiling(),
            ..RunOptions::default()
        }
    }

    fn native_inputs(&self) -> bool {
        self.use_native_input_files || self.input_data_type.as_deref() == Some("native")
    }

    /// For each set of files to write, whether it is native.
    pub fn output_kinds(&self) -> &[bool] {
        match self.output_data_type {
            None if self.use_native_output_files => &[true],
            None | Some(OutputTypes::FloatOnly) => &[false],
            Some(OutputTypes::NativeOnly) => &[true],
            Some(OutputTypes::FloatAndNative) => &[false, true],
        }
    }

    /// The samples of each graph, unless it is skipped.
    pub fn datasets(&self, graphs: &[GraphInfo]) -> Result<Vec<Option<Dataset>>> {
        let lists: Vec<_> = match Path::new(&self.input_list).is_file() {
            true => vec![self.input_list.as_str()],
            false => self.input_list.split(',').collect(),
        };
        if lists.len() != graphs.len() || lists.iter().all(|&list| list == SKIP) {
            let names: Vec<_> = graphs.iter().map(|graph| format!("'{}'", graph.name)).collect();
            return Err(wrong_call(format!(
                "--input_list is '{}', but needs one list for each graph ({}), with commas \
                 between them; {SKIP} skips a graph",
                self.input_list,
                names.join(", ")
            )));
        }
        let options = DataOptions { native: self.native_inputs(), ..DataOptions::default() };
        let open = |(list, graph): (&str, _)| {
            (list != SKIP).then(|| Dataset::from_list(list.as_ref(), graph, &options)).transpose()
        };
        let mut datasets =
            lists.into_iter().zip(graphs).map(open).collect::<Result<Vec<_>, _>>()?;
        for group in self.native_input_tensor_names.iter().flat_map(|text| text.split(';')) {
            let (position, names) = scope(group, graphs)?;
            if let Some(dataset) = &mut datasets[position] {
                names.split(',').try_for_each(|name| dataset.read_native(name.trim()))?;
            }
        }
        Ok(datasets)
    }

    pub fn report_idle_flags(&self, console: &dyn Console) {
        console.no_effect(self.shared_buffer, "--shared_buffer", "tensors are in ordinary memory");
        console.no_effect(self.direct_mode, "--direct_mode", "the run is driven from the CPU");
        let (flag, why) = ("--max_input_cache_tensor_sets", "only a few samples are ever held");
        console.no_effect(self.max_input_cache_tensor_sets.is_some(), flag, why);
        let why = "the model's own batch size is run, which gives the same results";
        console.no_effect(self.batch_multiplier.is_some(), "--batch_multiplier", why);
    }
}

/// The position of the graph that `graph:a,b` names, and the rest. An only graph needs no naming.
fn scope<'a>(text: &'a str, graphs: &[GraphInfo]) -> Result<(usize, &'a str)> {
    let rest = |graph: &GraphInfo| text.trim().strip_prefix(&graph.name)?.strip_prefix(':');
    let named = graphs.iter().enumerate().find_map(|(at, graph)| Some((at, rest(graph)?)));
    named.or((graphs.len() == 1).then_some((0, text))).ok_or_else(|| {
        let example = &graphs[0].name;
        wrong_call(format!("'{text}' names no graph; write it as in '{example}:INPUT'"))
    })
}
