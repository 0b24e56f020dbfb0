//! One module for each tool, and what their flags share.

mod backend;
mod converter;
mod dlc_info;
mod generator;
mod net_run;
mod quantizer;
mod utility;
mod viewer;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;
use qairn::{Backend, Target};

use crate::Console;

#[derive(Parser)]
#[command(multicall = true, version, propagate_version = true, disable_help_subcommand = true)]
#[command(args_override_self = true, infer_long_args = true)]
pub enum Tool {
    /// Convert a source model to a .dlc, with Qairn
    QairtConverter(converter::Args),
    /// Quantize a .dlc, with Qairn
    QairtQuantizer(quantizer::Args),
    /// List the layers and tensors of a .dlc, with Qairn
    QairtDlcInfo(dlc_info::Args),
    /// Compile models to a context binary, with Qairn
    QnnContextBinaryGenerator(generator::Args),
    /// Describe a context binary as JSON, with Qairn
    QnnContextBinaryUtility(utility::Args),
    /// Run a model on an input list, with Qairn
    QnnNetRun(net_run::Args),
    /// Show a profiling log, with Qairn
    QnnProfileViewer(viewer::Args),
}

/// Runs a command line of one of the vendor's tools, whose first word is the tool's name. For help
/// or a misspelt flag, it prints a message and ends the process.
pub fn run_tool(words: &[OsString], console: &dyn Console) -> Result<()> {
    let outcome = match Tool::parse_from(words) {
        Tool::QairtConverter(args) => converter::main(args, console),
        Tool::QairtQuantizer(args) => quantizer::main(args, console),
        Tool::QairtDlcInfo(args) => dlc_info::main(args, console),
        Tool::QnnContextBinaryGenerator(args) => generator::main(args, console),
        Tool::QnnContextBinaryUtility(args) => utility::main(args, console),
        Tool::QnnProfileViewer(args) => viewer::main(args, console),
        Tool::QnnNetRun(args) => {
            net_run::main(args, &words.join(" ".as_ref()).to_string_lossy(), console)
        }
    };
    outcome.map_err(|error| match error.downcast::<qairn::Error>() {
        Ok(own) => own.kind().error(with_vendor_flags(&own.to_string())).into(),
        Err(other) => other,
    })
}

/// Messages name the way out by the flags of `qairn`, which these tools spell otherwise.
fn with_vendor_flags(message: &str) -> String {
    let message = respell_pairs(message, "--input-shape '", "-s");
    respell_pairs(&message, "--define-symbol '", "--onnx_define_symbol")
        .replace("--native-inputs", "--use_native_input_files")
        .replace("--native-outputs or --format npy", "--use_native_output_files")
}

/// Turns each `--ours 'NAME=VALUE'`, where `start` reaches to the quote, into `theirs 'NAME' VALUE`.
fn respell_pairs(message: &str, start: &str, theirs: &str) -> String {
    let mut parts = message.split(start);
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // A name may hold any character.
        let end = part.find('\n').unwrap_or(part.len());
        let (name, rest) = part.split_at(part[..end].rfind('=').unwrap_or(0));
        let rest = rest.trim_start_matches('=').replacen('\'', "", 1);
        message += &format!("{theirs} '{name}' {rest}");
    }
    message
}

/// The flags that say what a `.dlc` is meant for.
#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
struct TargetArgs {
    /// The backend whose rules the model keeps
    #[arg(long, value_name = "BACKEND", default_value_t = Target::default().backend)]
    target_backend: Backend,
    /// The chip whose NPU must accept it, such as QCS6490
    #[arg(long, value_name = "CHIP")]
    target_soc_model: Option<String>,
}

impl TargetArgs {
    fn target(&self) -> Target {
        Target { backend: self.target_backend, chip: self.target_soc_model.clone() }
    }
}
