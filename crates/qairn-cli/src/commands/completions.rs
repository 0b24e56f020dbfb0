//! `qairn completions`

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will source the script
    shell: Shell,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "qairn", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
