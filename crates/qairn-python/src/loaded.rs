//! Opening files, and making their models ready to run.

use std::path::{Path, PathBuf};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use qairn::{Backend, Bytes, Loaded};

use crate::compiled::CompiledModel;
use crate::device::Device;
use crate::errors::raise;
use crate::fields;
use crate::info::{GraphFields, graph_fields};
use crate::models::Model;
use crate::settings::CompileOptions;
use crate::signals::interruptible;

/// A [`Model`] or a [`CompiledModel`].
#[derive(FromPyObject)]
pub enum Either<'py> {
    Model(PyRef<'py, Model>),
    Compiled(PyRef<'py, CompiledModel>),
}

impl Either<'_> {
    pub fn loaded(&self) -> Loaded {
        match self {
            Self::Model(model) => Loaded::Model(model.0.clone()),
            Self::Compiled(compiled) => Loaded::Compiled(compiled.0.clone()),
        }
    }
}

pub fn wrap(py: Python, loaded: Loaded) -> PyResult<Py<PyAny>> {
    match loaded {
        Loaded::Model(model) => Model(model).into_py_any(py),
        Loaded::Compiled(compiled) => CompiledModel(compiled).into_py_any(py),
    }
}

/// Loads a `.dlc` or a context binary.
#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Py<PyAny>> {
    wrap(py, py.detach(|| qairn::load(path)).map_err(raise)?)
}

/// Opens any model's file and makes it ready to run, with a cache if it is a `.dlc` for the HTP.
#[pyfunction]
pub fn open(py: Python, path: PathBuf, options: &CompileOptions) -> PyResult<CompiledModel> {
    let options = &options.0;
    let open = || {
        if options.backend == Backend::Htp && qairn::is_converted(&path) {
            return qairn::load_cached(&path, options);
        }
        qairn::open_with(&path, &Default::default(), options.library.as_deref())?.prepared(options)
    };
    py.detach(open).map(CompiledModel).map_err(raise)
}

/// Where a backend's library is.
#[pyfunction]
pub fn library(backend: &Bound<PyAny>, explicit: Option<PathBuf>) -> PyResult<PathBuf> {
    fields::backend(backend)?.library(explicit.as_deref()).map_err(raise)
}

/// Loads what `to_bytes` gave, and keeps it.
#[pyfunction]
pub fn load_bytes(py: Python, content: PyBackedBytes) -> PyResult<Py<PyAny>> {
    let load = || qairn::load_bytes(Bytes::from_owner(content), Path::new("a model in memory"));
    wrap(py, py.detach(load).map_err(raise)?)
}

/// Whether a file is one for `load`, and not for `convert`.
#[pyfunction]
pub fn is_converted(path: PathBuf) -> bool {
    qairn::is_converted(path)
}

/// What a plain `.dlc` holds, but for its weights.
#[pyclass(frozen, module = "qairn._native")]
pub struct Outline(qairn::Outline);

#[pymethods]
impl Outline {
    fn graphs(&self) -> Vec<GraphFields> {
        self.0.graphs.iter().map(graph_fields).collect()
    }

    fn quantized(&self) -> bool {
        self.0.is_quantized
    }
}

/// Gives `None` for any other file.
#[pyfunction]
pub fn outline(py: Python, path: PathBuf) -> PyResult<Option<Outline>> {
    Ok(py.detach(|| qairn::Outline::read(path)).map_err(raise)?.map(Outline))
}

/// Makes a model ready to run, here or on a device. With `shared`, the model keeps what the default
/// options give, for `compile` to use too.
#[pyfunction]
pub fn prepare(
    py: Python,
    model: Either,
    options: &CompileOptions,
    device: Option<&Device>,
    shared: bool,
) -> PyResult<CompiledModel> {
    let (loaded, options) = (model.loaded(), &options.0);
    let backend = options.backend;
    let prepared = match (loaded, device) {
        (Loaded::Model(model), None)
            if shared && *options == qairn::CompileOptions::new(backend) =>
        {
            interruptible(py, move || model.compiled_for(backend))
        }
        (loaded, None) => py.detach(|| loaded.prepared(options)).map_err(raise),
        (loaded, Some(device)) => py.detach(|| device.0.load(&loaded, options)).map_err(raise),
    };
    prepared.map(CompiledModel)
}
