//! `qairn._native`: the facade, with Python's types for Rust's. Long calls release the GIL.

mod arrays;
mod calls;
mod comparison;
mod compiled;
mod datasets;
mod device;
mod errors;
mod fields;
mod info;
mod job;
mod loaded;
mod lora;
mod models;
mod options;
mod profile;
mod settings;
mod signals;
mod statistics;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::comparison::{Comparison, compare};
    #[pymodule_export]
    use crate::compiled::{CompiledModel, compile};
    #[pymodule_export]
    use crate::device::Device;
    #[pymodule_export]
    use crate::loaded::{Outline, is_converted, library, load, load_bytes, open, outline, prepare};
    #[pymodule_export]
    use crate::lora::with_use_cases;
    #[pymodule_export]
    use crate::models::{Model, check, convert};
    #[pymodule_export]
    use crate::profile::Profile;
    #[pymodule_export]
    use crate::settings::{
        CompileOptions, RunOptions, htp_config, profile_level, read_config, targets,
    };
    #[pymodule_export]
    use crate::statistics::Statistics;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Qualcomm's libraries may be in a package of this interpreter's.
    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        let folders = module.py().import("sys")?.getattr("path")?.try_iter()?;
        qairn::Library::set_python_path(folders.filter_map(|it| it.ok()?.extract().ok()).collect());
        Ok(())
    }

    /// Writes a file, whole or not at all.
    #[pyfunction]
    fn write_text(path: PathBuf, text: &str) -> PyResult<()> {
        qairn::data::write_text(&path, text).map_err(crate::errors::raise)
    }

    /// Runs the `qairn` command, and gives its exit code.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| qairn_cli::main(arguments))
    }
}
