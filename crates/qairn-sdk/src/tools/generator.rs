//! `qnn-context-binary-generator`

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use qairn::profile::Profile;
use qairn::{Backend, CompileOptions, Loaded, lora};

use super::backend::{BackendArgs, PROFILE_LOGS};
use crate::Console;
use crate::shared::check_distinct;

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    #[command(flatten)]
    shared: BackendArgs,
    /// Write the context as DIR/NAME.bin
    #[arg(long, value_name = "NAME", required_unless_present = "backend_binary")]
    binary_file: Option<String>,
    /// Write the backend's own binary as DIR/FILE: for LPAI, the .eai
    #[arg(long, value_name = "FILE")]
    backend_binary: Option<PathBuf>,
    /// The chips to compile for; several give one DIR/NAME.<CHIP>.bin each
    #[arg(long, value_name = "sm8750,..", value_delimiter = ',')]
    htp_socs: Vec<String>,
    /// The chip to compile for, by its number
    #[arg(long, value_name = "ID", conflicts_with = "htp_socs")]
    soc_model: Option<u32>,
    /// A YAML file of LoRA use cases, each of which is written as DIR/<use case>.bin
    #[arg(long, value_name = "FILE")]
    adapter_weight_config: Option<PathBuf>,
    /// Return every tensor that the graphs compute
    #[arg(long)]
    enable_intermediate_outputs: bool,
}

pub fn main(args: Args, console: &dyn Console) -> Result<()> {
    let Args { shared, .. } = &args;
    let folder = &shared.output_dir;
    let mut options = shared.options(args.enable_intermediate_outputs, console)?;
    options.backend_binary = args.backend_binary.as_ref().map(|file| folder.join(file));
    let loaded = shared.load(&options, console)?;
    let mut models = loaded.iter().map(Loaded::model).collect::<Result<Vec<_>, _>>()?;
    if let Some(file) = &args.adapter_weight_config {
        models = lora::assign(&models, &lora::read_use_cases(file)?)?;
        models.iter().for_each(|model| console.notes(model.notes()));
    }

    console.step("Finalizing Graphs");
    let eai = options.backend_binary.as_ref().filter(|_| options.backend == Backend::Lpai);
    if let Some(file) = eai {
        args.make_room(file)?;
    }
    // A chip that refuses the model leaves no files of the others.
    let compile = |(soc_details, ending)| {
        let start = Instant::now();
        let model = qairn::compile(&models, &CompileOptions { soc_details, ..options.clone() })?;
        shared.report(&model, console);
        Ok((model, ending, start.elapsed()))
    };
    let compiled = args.targets().into_iter().map(compile).collect::<Result<Vec<_>>>()?;
    for (model, ending, time) in compiled {
        if let Some(name) = &args.binary_file {
            let file = folder.join(format!("{name}{ending}.bin"));
            args.make_room(&file)?;
            model.save(&file)?;
            console.step(&format!("wrote {} for {}", file.display(), model.backend()));
        }
        if let Some(level) = options.profiling {
            let mut profile = Profile::new(&model, level);
            profile.loading = Some(time);
            args.make_room(&folder.join(PROFILE_LOGS[0]))?;
            shared.save_profile(&profile)?;
        }
    }
    eai.inspect(|file| console.step(&format!("wrote {}", file.display())));
    Ok(())
}

impl Args {
    /// The `soc_details` of each binary, and what tells its file from the others.
    fn targets(&self) -> Vec<(Option<String>, String)> {
        let named = |chip: &String| (Some(chip.clone()), format!(".{}", chip.to_uppercase()));
        match &self.htp_socs[..] {
            [] => vec![(self.soc_model.map(|id| format!("soc_model:{id}")), String::new())],
            [chip] => vec![(Some(chip.clone()), String::new())],
            chips => chips.iter().map(named).collect(),
        }
    }

    fn make_room(&self, file: &Path) -> Result<()> {
        self.shared.model_files().try_for_each(|model| check_distinct(model, file))?;
        let folder = file.parent().unwrap_or(file);
        fs::create_dir_all(folder)
            .map_err(|cause| anyhow!("cannot make '{}': {cause}", folder.display()))
    }
}
