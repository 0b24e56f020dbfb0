//! What is behind the package's `compare` and `Comparison`.

use std::path::PathBuf;

use pyo3::prelude::*;
use qairn::{CompareOptions, Sample};

use crate::errors::raise;
use crate::fields::extract;
use crate::job::Job;
use crate::loaded::Either;
use crate::models::Model;

/// Compares on a dataset, or on made-up values if that is `None`.
#[pyfunction]
pub fn compare(
    reference: &Model,
    candidate: Either,
    names: [String; 2],
    dataset: &Bound<PyAny>,
    max_samples: &Bound<PyAny>,
) -> PyResult<Comparison> {
    let (py, reference, candidate) = (dataset.py(), &reference.0, candidate.loaded());
    let max_samples = extract(max_samples, "num_of_samples")?;
    let mut options = CompareOptions { names: Some(names), max_samples, ..Default::default() };
    let graph = &reference.info()[0];
    if dataset.is_none() {
        let outcome = py.detach(|| {
            qairn::compare(reference, candidate, [Ok(Sample::made_up(graph))], &options)
        });
        return outcome.map(Comparison).map_err(raise);
    }
    let job = Job::new(dataset)?;
    options.progress = job.progress();
    let outcome = py.detach(|| qairn::compare(reference, candidate, job.samples(graph)?, &options));
    job.finish(outcome).map(Comparison)
}

/// How a candidate differs from its reference.
#[pyclass(frozen, module = "qairn._native")]
pub struct Comparison(qairn::Comparison);

#[pymethods]
impl Comparison {
    fn json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn html(&self) -> String {
        self.0.html()
    }

    fn save_html(&self, path: PathBuf) -> PyResult<()> {
        self.0.save_html(path).map_err(raise)
    }
}
