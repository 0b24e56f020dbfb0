//! The flags that `qnn-net-run` and `qnn-context-binary-generator` share.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use qairn::config::Config;
use qairn::profile::Profile;
use qairn::{
    Backend, CompileOptions, CompiledModel, Intermediates, Loaded, LogLevel, ProfileLevel,
};

use crate::Console;
use crate::layout::is_in_sdk;
use crate::shared::wrong_call;

/// Stands for the files of `--dlc_path` where a model library is expected.
const DLC_STUB: &str = "QnnModelDlc";

/// Scripts open either name.
pub const PROFILE_LOGS: [&str; 2] = ["qnn-profiling-data_0.log", "qnn-profiling-data.log"];

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct BackendArgs {
    /// libQnnCpu.so for Qairn's engine, or Qualcomm's library, such as libQnnHtp.so
    #[arg(long, value_name = "LIBRARY")]
    backend: PathBuf,
    /// Compiled model libraries
    #[arg(long, value_name = "A.so,B.so", value_delimiter = ',')]
    model: Vec<PathBuf>,
    /// The prefix of their functions [default: QnnModel]
    #[arg(long, value_name = "PREFIX")]
    model_prefix: Option<String>,
    /// Models as .dlc files
    #[arg(long, value_name = "A.dlc,B.dlc", value_delimiter = ',')]
    dlc_path: Vec<PathBuf>,
    /// The JSON file that names the backend's config
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// The folder to write into
    #[arg(long, value_name = "DIR", default_value = "./output")]
    pub output_dir: PathBuf,
    /// Also return these tensors from within the graphs
    #[arg(long, value_name = "GRAPH:A,B;..")]
    set_output_tensors: Option<String>,
    /// Write qnn-profiling-data.log, for qnn-profile-viewer
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    profiling_level: Option<Profiling>,
    /// Has no effect
    #[arg(long, value_name = "OPTION", value_parser = ["optrace"])]
    profiling_option: Option<String>,
    /// How much Qualcomm's library logs: error, warn, info, verbose or debug
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LogLevel>,
    /// Is refused
    #[arg(long, value_name = "LIBRARY:PROVIDER")]
    op_packages: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profiling {
    #[value(alias = "client")]
    Basic,
    Detailed,
    Backend,
}

impl BackendArgs {
    /// With `every_tensor`, all that the graphs compute is returned.
    pub fn options(&self, every_tensor: bool, console: &dyn Console) -> Result<CompileOptions> {
        if self.op_packages.is_some() {
            let why = "--op_packages is not supported; export the custom op as standard ones";
            return Err(wrong_call(why));
        }
        let why = "use --profiling_level detailed, and qnn-profile-viewer --output trace.json";
        console.no_effect(self.profiling_option.is_some(), "--profiling_option optrace", why);

        let backend = backend_of(&self.backend)?;
        let library = locate(&self.backend);
        if backend == Backend::Cpu && library.as_ref().is_some_and(|path| path.is_file()) {
            let name = self.backend.display();
            console.notes(&[format!("'{name}' is not loaded: CPU is Qairn's own engine")]);
        }
        let config = self.config_file.as_ref().map(|file| Config::read(file, backend));
        Ok(CompileOptions {
            library: library.filter(|_| backend != Backend::Cpu),
            config: config.transpose()?.unwrap_or_default(),
            intermediates: match &self.set_output_tensors {
                _ if every_tensor => Intermediates::All,
                Some(names) => Intermediates::parse(names),
                None => Intermediates::None,
            },
            profiling: self.profiling(),
            log_level: self.log_level.filter(|_| backend != Backend::Cpu),
            progress: console.progress(),
            ..CompileOptions::new(backend)
        })
    }

    pub fn profiling(&self) -> Option<ProfileLevel> {
        self.profiling_level.map(|level| match level {
            Profiling::Basic => ProfileLevel::Basic,
            Profiling::Detailed | Profiling::Backend => ProfileLevel::Detailed,
        })
    }

    pub fn save_profile(&self, profile: &Profile) -> Result<()> {
        for name in PROFILE_LOGS {
            profile.save(self.output_dir.join(name))?;
        }
        Ok(())
    }

    /// The files of the models.
    pub fn model_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.model.iter().filter(|path| library_name(path) != DLC_STUB).chain(&self.dlc_path)
    }

    pub fn load(&self, options: &CompileOptions, console: &dyn Console) -> Result<Vec<Loaded>> {
        if self.model_files().next().is_none() {
            return Err(wrong_call("there is no model; give --model libNAME.so or --dlc_path"));
        }
        let has_library = self.model_files().any(|path| !qairn::is_converted(path));
        let (is_idle, why) =
            (self.model_prefix.is_some() && !has_library, "a .dlc has no functions");
        console.no_effect(is_idle, "--model_prefix", why);
        console.step("Composing Graphs");
        let open = |path: &PathBuf| {
            let model = if self.dlc_path.contains(path) || qairn::is_converted(path) {
                load(path, options)?
            } else if !path.to_string_lossy().contains(".so") {
                let name = path.display();
                return Err(wrong_call(format!(
                    "'{name}' is no model library; make a .dlc with qairt-converter, for --dlc_path"
                )));
            } else {
                let found = locate(path).filter(|_| !path.is_file());
                let (path, prefix) = (found.as_ref().unwrap_or(path), self.model_prefix.as_deref());
                Loaded::Model(qairn::load_model_library(path, prefix)?)
            };
            console.notes(model.notes());
            Ok(model)
        };
        self.model_files().map(open).collect()
    }

    /// Says what was chosen for the user, and as much more as the log level asks for.
    pub fn report(&self, model: &CompiledModel, console: &dyn Console) {
        console.notes(model.notes());
        if matches!(self.log_level, None | Some(LogLevel::Error | LogLevel::Warn)) {
            return;
        }
        for graph in model.info() {
            console.step(&format!("graph {} on {}", graph.name, model.site()));
            for (side, tensors) in [("input", &graph.inputs), ("output", &graph.outputs)] {
                tensors
                    .iter()
                    .for_each(|it| console.step(&format!("  {side} {}: {}", it.name, it.ty)));
            }
        }
    }
}

/// A `.dlc` or a context binary, which is read by the release of Qualcomm's that will run it.
pub fn load(path: &Path, options: &CompileOptions) -> qairn::Result<Loaded> {
    match qairn::is_converted(path) {
        true => qairn::open_with(path, &Default::default(), options.library.as_deref()),
        false => qairn::load(path),
    }
}

/// `QnnHtp`, of `libQnnHtp.so` or `QnnHtp.dll`.
fn library_name(path: &Path) -> &str {
    let name = path.file_prefix().and_then(OsStr::to_str).unwrap_or_default();
    name.strip_prefix("lib").unwrap_or(name)
}

fn backend_of(library: &Path) -> Result<Backend> {
    let name = library_name(library).strip_prefix("Qnn").unwrap_or_default();
    name.replace("Mcp", "_MCP").parse().map_err(|_| {
        wrong_call(format!(
            "'{}' is no backend that Qairn can drive; use libQnnCpu.so, libQnnHtp.so, \
             libQnnGpu.so or libQnnLpai.so",
            library.display()
        ))
    })
}

/// The file that a library's name stands for, as the loader would see it; or `None`, to search.
fn locate(library: &Path) -> Option<PathBuf> {
    if library.components().count() > 1 {
        return Some(library.into()).filter(|_| library.exists() || !is_in_sdk(library));
    }
    let folders = env::var_os("LD_LIBRARY_PATH")?;
    let folders = env::split_paths(&folders).filter(|folder| !folder.as_os_str().is_empty());
    folders.map(|folder| folder.join(library)).find(|path| path.is_file())
}
