//! Findings, and how they are shown.

use std::collections::HashSet;
use std::fmt;

use qairn_qnn::soc::Target;
use qairn_quant::names::source_name;
use serde::Serialize;

use crate::error::quoted;
use crate::text::count;
use crate::{Error, ErrorKind, Graph};

/// A node that a chip rejects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The name of its graph.
    pub graph: String,
    /// The source model's name for it.
    pub node: String,
    /// Its place among the nodes of the [prepared](super::Prepared) graph.
    #[serde(skip)]
    pub index: usize,
    /// Its op, such as `Conv2d`.
    pub op: String,
    /// What the chip cannot do.
    pub rule: String,
    /// The way out.
    pub fix: String,
}

impl Finding {
    pub(super) fn new(graph: &Graph, index: usize, rule: String, fix: String) -> Self {
        let node = &graph.nodes[index];
        Self {
            graph: graph.name.clone(),
            node: source_name(&node.name).into(),
            index,
            op: node.op.name(),
            rule,
            fix,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node '{}' ({}): {}; {}", self.node, self.op, self.rule, self.fix)
    }
}

/// What [`check`](super::check) found. As text it names every node, under its rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The chip.
    pub soc: String,
    /// The version of its HTP, such as 68.
    pub arch: u32,
    /// Whether Qualcomm's validator saw the nodes too.
    pub validated: bool,
    /// The nodes that the chip rejects.
    pub findings: Vec<Finding>,
    /// The rewrites that compiling will make at some cost in accuracy or space.
    pub notes: Vec<String>,
}

impl Report {
    pub(super) fn new(target: Target, validated: bool) -> Self {
        let (findings, notes) = Default::default();
        Self { soc: target.into(), arch: target.arch(), validated, findings, notes }
    }

    /// Whether the chip takes every node.
    pub fn passes(&self) -> bool {
        self.findings.is_empty()
    }

    /// The text, line by line.
    pub fn lines(&self) -> Vec<String> {
        let Self { soc, arch, findings, .. } = self;
        let judges = if self.validated { " and Qualcomm's validator" } else { "" };
        let verdict = match node_count(findings) {
            0 => "accepts every node".into(),
            nodes => format!("rejects {}", count(nodes, "node")),
        };
        let mut lines = vec![format!("{soc} (HTP v{arch}) {verdict}, by Qairn's rules{judges}")];
        let has_graphs = findings.iter().any(|finding| finding.graph != findings[0].graph);
        for group in by_rule(findings) {
            lines.extend([String::new(), format!("rule: {}", group[0].rule)]);
            lines.push(format!("fix:  {}", group[0].fix));
            lines.extend(group.iter().map(|Finding { graph, node, op, .. }| match has_graphs {
                true => format!("  {node} ({op}) in graph {graph}"),
                false => format!("  {node} ({op})"),
            }));
        }
        lines
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

/// The error of a step that needs every node to be accepted.
pub fn refusal(target: Target, findings: &[Finding]) -> Error {
    let (name, nodes) = (String::from(target), count(node_count(findings), "node"));
    ErrorKind::Compile.error(format!(
        "{name} cannot run {nodes} of this model (`qairn check MODEL --soc {name}` lists them):\n{}",
        summary(findings).join("\n")
    ))
}

/// A line for each rule, with some of the nodes that break it.
pub(crate) fn summary(findings: &[Finding]) -> Vec<String> {
    let line = |group: Vec<&Finding>| {
        let nodes = quoted(group.iter().map(|finding| &finding.node));
        format!("at {nodes}, {}; {}", group[0].rule, group[0].fix)
    };
    by_rule(findings).into_iter().map(line).collect()
}

fn node_count(findings: &[Finding]) -> usize {
    findings.iter().map(|finding| (&finding.graph, &finding.node)).collect::<HashSet<_>>().len()
}

/// The findings of each rule, with the parts of one source node as one.
fn by_rule(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut seen = HashSet::new();
    let mut sorted: Vec<_> =
        findings.iter().filter(|it| seen.insert((&it.graph, &it.node, &it.rule))).collect();
    sorted.sort_by_key(|finding| (&finding.rule, &finding.fix));
    sorted.chunk_by(|a, b| (&a.rule, &a.fix) == (&b.rule, &b.fix)).map(Vec::from).collect()
}
