//! `qnn-profile-viewer`

use std::path::PathBuf;

use anyhow::Result;
use qairn::data::write_text;
use qairn::profile::Profile;

use crate::Console;
use crate::shared::check_distinct;

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    /// The log that --profiling_level wrote
    #[arg(long, value_name = "FILE")]
    input_log: PathBuf,
    /// Also write CSV; or a page, if it ends in .html; or a Chrome trace, if in .json
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Has no effect
    #[arg(long, value_name = "LIBRARY")]
    reader: Option<PathBuf>,
    /// Has no effect
    #[arg(long, value_name = "FILE")]
    schematic: Option<PathBuf>,
    /// Has no effect
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn main(args: Args, console: &dyn Console) -> Result<()> {
    let why = "the log names its layers, and the ending of --output chooses the form";
    console.no_effect(args.reader.is_some(), "--reader", why);
    console.no_effect(args.schematic.is_some(), "--schematic", why);
    console.no_effect(args.config.is_some(), "--config", why);
    let profile = Profile::read_log(&args.input_log)?;
    if let Some(file) = &args.output {
        check_distinct(&args.input_log, file)?;
        let text = match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html") => profile.html(),
            Some("json") => format!("{}\n", profile.chrome_trace()),
            _ => profile.viewer_csv(),
        };
        write_text(file, &text)?;
    }
    Ok(console.print(profile.viewer_lines())?)
}
