//! What a chip will reject, found without a device.
//!
//! [`prepare`] rewrites a graph into forms that the HTP runs rightly, and then holds each node against
//! the rules. [`check`] does so for a whole model.

mod report;

use std::collections::HashMap;

use qairn_htp::{Broken, broken};
pub use qairn_qnn::soc::Target;
use qairn_qnn::{Backend, Kind, Library};
pub(crate) use qairn_quant::names::source_name;
pub(crate) use report::summary;
pub use report::{Finding, Report, refusal};

use crate::{ErrorKind, Graph, Model, Result};

/// A graph as the HTP is given it.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// It has the names, order and types of the source's inputs and outputs.
    pub graph: Graph,
    /// One line for each rewrite that costs some accuracy or space.
    pub notes: Vec<String>,
    /// The nodes that the chip rejects even so, in their order. The CPU runs them all.
    pub findings: Vec<Finding>,
}

/// Rewrites a graph for the HTP of `target`, and finds the nodes that Qairn's own rules reject. With a
/// `library`, its validator sees the nodes too.
pub fn prepare(graph: &Graph, target: Target, library: Option<&Library>) -> Result<Prepared> {
    let prepared = qairn_htp::prepare(graph, target.chip());
    let (graph, notes) = prepared.map_err(|cause| ErrorKind::Compile.error(cause))?;
    let mut reasons = HashMap::new();
    if let Some(library) = library {
        let backend = Backend { target: Some(target), ..Backend::new(library.clone()) };
        let rejections =
            backend.validate(&graph).map_err(|cause| ErrorKind::Compile.of_vendor(cause))?;
        reasons.extend(rejections.into_iter().map(|rejection| (rejection.node, rejection.reason)));
    }
    let finding = |(index, node)| {
        let theirs = || reasons.get(&index).map(|reason| Broken::by_validator(reason));
        let Broken { rule, fix, .. } = broken(&graph, node, target.chip()).or_else(theirs)?;
        Some(Finding::new(&graph, index, rule, fix))
    };
    let findings = graph.nodes.iter().enumerate().filter_map(finding).collect();
    Ok(Prepared { graph, notes, findings })
}

/// Finds every node of a model that the HTP of `target` will reject, with Qualcomm's validator too if
/// that is installed.
pub fn check(model: &Model, target: Target) -> Result<Report> {
    let library = Library::find(Kind::Htp, None).ok();
    let mut report = Report::new(target, library.is_some());
    for graph in model.graphs() {
        let prepared = prepare(graph, target, library.as_ref())?;
        report.notes.extend(prepared.notes);
        report.findings.extend(prepared.findings);
    }
    Ok(report)
}
