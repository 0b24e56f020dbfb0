//! What is behind the package's `convert`, `check` and `Model`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use qairn::{GraphInfo, QuantizeOptions, Target};
use serde_json::json;

use crate::errors::{invalid, raise};
use crate::fields::{self, extract};
use crate::info::{GraphFields, graph_fields};
use crate::job::Job;
use crate::options::{convert_options, quantize_options};
use crate::signals::interruptible;
use crate::statistics::Statistics;

/// Converts a source model, and quantizes it if there is a `CalibrationConfig`.
#[pyfunction]
pub fn convert(
    py: Python,
    path: PathBuf,
    config: &Bound<PyAny>,
    encodings: Option<PathBuf>,
    calibration: Option<&Bound<PyAny>>,
    backend: &Bound<PyAny>,
) -> PyResult<Model> {
    let options = convert_options(config, encodings, backend)?;
    let Some(calibration) = calibration else {
        return interruptible(py, move || qairn::convert(path, &options)).map(Model);
    };
    let (job, quantize) = calibration_job(calibration)?;
    let samples = |graph: &GraphInfo| job.samples(graph);
    let outcome = py.detach(|| qairn::convert_quantized(path, &options, samples, &quantize));
    job.finish(outcome).map(Model)
}

/// From a `CalibrationConfig`.
fn calibration_job(config: &Bound<PyAny>) -> PyResult<(Job, QuantizeOptions)> {
    let options = quantize_options(config)?;
    let job = Job::new(&config.getattr("dataset")?)?;
    let progress = job.progress();
    Ok((job, QuantizeOptions { progress, ..options }))
}

/// Finds the nodes that a chip rejects, and gives them as JSON and as text.
#[pyfunction]
pub fn check(model: &Model, soc_details: &Bound<PyAny>) -> PyResult<(String, String)> {
    let target = extract::<String>(soc_details, "soc_details")?.parse().map_err(invalid)?;
    let model = model.0.clone();
    let report = interruptible(soc_details.py(), move || qairn::check::check(&model, target))?;
    Ok((json!(report).to_string(), report.to_string()))
}

/// Graphs that suit every backend.
#[pyclass(frozen, module = "qairn._native")]
pub struct Model(pub qairn::Model);

impl Model {
    /// What a call asks for in place of the model's own target.
    fn target(
        &self,
        backend: Option<&Bound<PyAny>>,
        chip: &Bound<PyAny>,
    ) -> PyResult<Option<Target>> {
        if backend.is_none() && chip.is_none() {
            return Ok(None);
        }
        Ok(Some(Target {
            backend: backend.map_or(Ok(self.0.target().backend), fields::backend)?,
            chip: extract(chip, "target_soc_model")?,
        }))
    }
}

#[pymethods]
impl Model {
    fn graphs(&self) -> Vec<GraphFields> {
        self.0.info().iter().map(graph_fields).collect()
    }

    fn notes(&self) -> &[String] {
        self.0.notes()
    }

    fn quantized(&self) -> bool {
        self.0.is_quantized()
    }

    /// As JSON, and as lines of text.
    fn quantization(&self) -> Option<(String, Vec<String>)> {
        self.0.quantization().map(|it| (json!(it).to_string(), it.lines()))
    }

    fn calibrate(
        &self,
        calibration: &Bound<PyAny>,
        backend: Option<&Bound<PyAny>>,
        chip: &Bound<PyAny>,
    ) -> PyResult<Statistics> {
        let (job, mut options) = calibration_job(calibration)?;
        options.target = self.target(backend, chip)?;
        let work = || self.0.calibrate(job.samples(&self.0.info()[0])?, &options);
        let outcome = calibration.py().detach(work);
        job.finish(outcome).map(Statistics)
    }

    fn quantize(
        &self,
        calibration: &Bound<PyAny>,
        backend: Option<&Bound<PyAny>>,
        chip: &Bound<PyAny>,
        statistics: Option<&Statistics>,
    ) -> PyResult<Self> {
        let (job, mut options) = calibration_job(calibration)?;
        options.target = self.target(backend, chip)?;
        let outcome = calibration.py().detach(|| {
            let mut samples = job.samples(&self.0.info()[0])?;
            match statistics {
                None => self.0.quantize(samples, &options),
                Some(statistics) if samples.next().is_none() => {
                    self.0.quantize_from(&statistics.0, &options)
                }
                Some(_) => Err(qairn::ErrorKind::Usage
                    .error("give a dataset or statistics, not both; calibrate on it, and merge")),
            }
        });
        job.finish(outcome).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    fn save_encodings(&self, py: Python, path: PathBuf, version: &str) -> PyResult<Vec<String>> {
        let version = version.parse().map_err(invalid)?;
        py.detach(|| self.0.save_encodings(path, version)).map_err(raise)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_bytes()).map_err(raise)?))
    }

    fn use_cases(&self) -> Vec<String> {
        self.0.use_cases()
    }

    fn release(&self, py: Python) {
        py.detach(|| self.0.release());
    }
}
