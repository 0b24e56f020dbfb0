//! The options for where and how a model runs.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Context;
use qairn::config::PerfProfile;
use qairn::{CompiledModel, Loaded, RunOptions};
use serde_json::{Value, json};

use crate::backend_args::BackendArgs;
use crate::commands::device::DeviceArgs;
use crate::data_args::DataArgs;
use crate::terminal::{Terminal, count};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The number of threads [default: the cores that the process may use]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The graph to run, if the model has several
    #[arg(long, value_name = "NAME")]
    pub graph: Option<String>,
    /// The LoRA use case to run [default: the base model]
    #[arg(long, value_name = "NAME")]
    use_case: Option<String>,
    /// The clocks to ask the HTP for, such as burst or power_saver [default: the config's]
    #[arg(long, value_name = "NAME")]
    perf_profile: Option<PerfProfile>,
    #[command(flatten)]
    backend: BackendArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl RunArgs {
    /// Makes a model ready to run where the options say, and prints the notes on that.
    pub fn prepare(&self, loaded: &Loaded, terminal: &Terminal) -> qairn::Result<CompiledModel> {
        let options = self.backend.options(loaded.backend(), terminal)?;
        let model = match self.device.device() {
            Some(device) => device.load(loaded, &options)?,
            None => loaded.prepared(&options)?,
        };
        terminal.notes(model.notes());
        Ok(model)
    }

    /// Prints what [`Self::prepare`] would do on the device.
    pub fn print_plan(&self, loaded: &Loaded, terminal: &Terminal) -> anyhow::Result<()> {
        let device = self.device.device().context("--dry-run needs --device")?;
        let plan = device.plan(loaded, &self.backend.options(loaded.backend(), terminal)?)?;
        terminal.report(serde_json::to_value(&plan)?, plan.lines())?;
        anyhow::ensure!(plan.problems.is_empty(), "the run would fail for the problems above");
        Ok(())
    }

    pub fn library(&self) -> Option<&Path> {
        self.backend.library.as_deref()
    }

    pub fn options(&self, data: &DataArgs) -> RunOptions {
        RunOptions {
            graph: self.graph.clone(),
            threads: self.threads.map(NonZeroUsize::get),
            native_inputs: data.native_inputs,
            use_case: self.use_case.clone(),
            perf_profile: self.perf_profile,
            ..RunOptions::default()
        }
    }

    /// Where a model runs: as the start of a JSON report, and in words.
    pub fn place(&self, model: &CompiledModel) -> (Value, String) {
        let (site, isa) = (model.site(), model.isa());
        let mut words = site.to_string();
        let mut json = json!({ "backend": words, "on_cpu": site.on_cpu, "device": site.device });
        if !isa.is_empty() {
            let threads =
                self.threads.map_or(usize::MAX, NonZeroUsize::get).min(model.default_threads());
            words += &format!(" ({isa}, {})", count(threads, "thread"));
            (json["isa"], json["threads"]) = (isa.into(), threads.into());
        }
        words.extend(site.device.iter().map(|device| format!(" of {device}")));
        (json, words)
    }
}
