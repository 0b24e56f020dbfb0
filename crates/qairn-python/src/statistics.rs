//! What is behind the package's `CalibrationStatistics`.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::raise;

/// What some samples have shown of a model.
#[pyclass(frozen, module = "qairn._native")]
pub struct Statistics(pub qairn::Statistics);

#[pymethods]
impl Statistics {
    #[new]
    fn new(py: Python, content: &[u8]) -> PyResult<Self> {
        py.detach(|| qairn::Statistics::from_bytes(content)).map(Self).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &py.detach(|| self.0.to_bytes()).map_err(raise)?),))
    }

    fn samples(&self) -> usize {
        self.0.samples()
    }

    fn merged(&self, py: Python, other: &Self) -> PyResult<Self> {
        let merged = py.detach(|| {
            let mut merged = self.0.clone();
            merged.merge(&other.0).map(|()| merged)
        });
        merged.map(Self).map_err(raise)
    }
}
