//! The `qairn` command as a library, so that the Python package installs the same one.

#![forbid(unsafe_code)]

mod backend_args;
mod commands;
mod convert_args;
mod data_args;
mod recipe_args;
mod run_args;
mod terminal;

use std::ffi::OsString;
use std::io;

use clap::{Parser, Subcommand};
use qairn::ErrorKind;

use commands::{
    bench, check, compare, compile, completions, convert, device, inspect, quantize, run, sdk,
};
pub use terminal::StageBar;
use terminal::Terminal;

const FAILURE: u8 = 1;
const WRONG_CALL: u8 = 2;

/// Convert, quantize, compile and run neural networks.
#[derive(Parser)]
#[command(name = "qairn", bin_name = "qairn", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 1000)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Convert a source model to a .dlc
    #[command(mut_arg("chip", also_soc))]
    Convert(convert::Args),
    /// Quantize a model, calibrating on typical inputs
    #[command(mut_arg("chip", also_soc))]
    Quantize(Box<quantize::Args>),
    /// Find the layers in which one model departs from another
    Compare(compare::Args),
    /// List what a chip will reject, and how to mend it
    Check(check::Args),
    /// Compile one or more models to a context binary
    Compile(compile::Args),
    /// Run a model on photos, arrays or an input list
    Run(run::Args),
    /// Time a model, whole or step by step
    Bench(bench::Args),
    /// Show a model's inputs, outputs and ops
    Inspect(inspect::Args),
    /// Examine a board or a phone
    Device(device::Args),
    /// Lay out the vendor's tool and module names in a folder
    Sdk(sdk::Args),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Args),
}

/// Where nothing is compiled, the name that the other commands have for a chip is free.
fn also_soc(chip: clap::Arg) -> clap::Arg {
    chip.visible_alias("soc")
}

/// Runs a command line, whose first word is the program's name, and gives its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(help_or_error) => {
            // There is nowhere left to report a failure to print.
            help_or_error.print().ok();
            return if help_or_error.use_stderr() { WRONG_CALL } else { 0 };
        }
    };
    let terminal = Terminal::new(cli.json);
    let outcome = match cli.command {
        Command::Convert(args) => convert::main(args, &terminal),
        Command::Quantize(args) => quantize::main(*args, &terminal),
        Command::Compare(args) => compare::main(args, &terminal),
        Command::Check(args) => check::main(args, &terminal),
        Command::Compile(args) => compile::main(args, &terminal),
        Command::Run(args) => run::main(args, &terminal),
        Command::Bench(args) => bench::main(args, &terminal),
        Command::Inspect(args) => inspect::main(args, &terminal),
        Command::Device(args) => device::main(args, &terminal),
        Command::Sdk(args) => sdk::main(args, &terminal),
        Command::Completions(args) => completions::main(args),
    };
    let Err(error) = outcome else { return 0 };
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return 0;
    }
    terminal.error(&error);
    match error.downcast_ref().map(qairn::Error::kind) {
        Some(ErrorKind::Usage) => WRONG_CALL,
        _ => FAILURE,
    }
}

/// Whoever read the output has seen enough, as with `| head`.
fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}
