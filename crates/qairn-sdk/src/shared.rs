//! The flags and checks that the vendor's tools have in common with the `qairn` command.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use qairn::{ConvertOptions, ErrorKind};

// The converter's switches for the form of a graph. Clap would print a doc comment as help.
#[allow(missing_docs)]
#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct GraphSwitches {
    /// Keep batch normalization as nodes of its own
    #[arg(long)]
    disable_batchnorm_folding: bool,
    /// Write each LSTM as matrix products and elementwise ops
    #[arg(long)]
    expand_lstm_op_structure: bool,
    /// Keep each LSTM as one node for the whole sequence
    #[arg(long)]
    multi_time_steps_lstm: bool,
    /// Keep each GRU as one node for the whole sequence
    #[arg(long)]
    multi_time_steps_gru: bool,
}

impl GraphSwitches {
    /// The default options, with these switches.
    pub fn options(&self) -> ConvertOptions {
        ConvertOptions {
            disable_batchnorm_folding: self.disable_batchnorm_folding,
            expand_lstm_op_structure: self.expand_lstm_op_structure,
            multi_time_steps_lstm: self.multi_time_steps_lstm,
            multi_time_steps_gru: self.multi_time_steps_gru,
            ..ConvertOptions::default()
        }
    }
}

/// Parses a number of seconds, which may have a fraction.
pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// An error with exit code 2.
pub fn wrong_call(why: impl std::fmt::Display) -> anyhow::Error {
    ErrorKind::Usage.error(why).into()
}

/// Refuses to write a report over the file that it is about.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    match qairn::data::is_same_file(input, output) {
        true => Err(wrong_call(format!(
            "the output would replace the input '{}'; give it another name",
            input.display()
        ))),
        false => Ok(()),
    }
}
