//! `qnn-context-binary-utility`

use std::path::PathBuf;

use anyhow::Result;
use qairn::{BinaryInfo, Loaded};

use crate::Console;
use crate::shared::{check_distinct, wrong_call};
use crate::spelling::numbered;

/// The C API's number for a CPU backend.
const CPU_ID: u32 = 3;

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Args {
    /// The context binary
    #[arg(long, value_name = "FILE")]
    context_binary: PathBuf,
    /// The description to write
    #[arg(long, value_name = "FILE")]
    json_file: PathBuf,
}

pub fn main(Args { context_binary, json_file }: Args, console: &dyn Console) -> Result<()> {
    check_distinct(&context_binary, &json_file)?;
    let Loaded::Compiled(model) = qairn::load(&context_binary)? else {
        let name = context_binary.display();
        return Err(wrong_call(format!("'{name}' is not compiled; use qairt-dlc-info")));
    };
    if let count @ 2.. = model.binaries().len() {
        console.notes(&[format!("the file holds {count} binaries, and the first is described")]);
    }
    let description = match model.binaries().first() {
        Some(binary) => binary.info.clone(),
        None => BinaryInfo {
            backend_id: CPU_ID,
            build_id: concat!("qairn ", env!("CARGO_PKG_VERSION")).into(),
            core_api_version: String::new(),
            backend_api_version: String::new(),
            blob_version: String::new(),
            blob_size: context_binary.metadata()?.len(),
            soc_model: None,
            arch: None,
            graphs: model.info().iter().map(numbered).collect(),
        },
    };
    qairn::data::write_text(&json_file, &format!("{:#}\n", description.to_utility_json()))?;
    console.step(&format!("wrote {}", json_file.display()));
    Ok(())
}
