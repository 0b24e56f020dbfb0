//! Tensors from within a model, as further outputs.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::data::sanitize;
use crate::error::quoted;
use crate::{ErrorKind, Graph, Model, Result};

/// Which tensors from within a model come back, after its own outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intermediates {
    /// Only the model's outputs.
    #[default]
    None,
    /// Every tensor that a node computes.
    All,
    /// These: each a tensor's name, as written or as file names spell it, perhaps after `GRAPH:`.
    Named(Vec<String>),
}

impl Intermediates {
    /// From the vendor's spelling: `graph:t1,t2`, with `;` between graphs, or just `t1,t2`.
    pub fn parse(text: &str) -> Self {
        let names = text.split([';', ',']).map(str::trim).filter(|name| !name.is_empty());
        Self::Named(names.map(String::from).collect())
    }

    pub(crate) fn expose(&self, graphs: &mut [Graph]) -> Result<()> {
        match self {
            Self::None => {}
            Self::All => graphs.iter_mut().for_each(|graph| _ = expose(graph, |_| true)),
            Self::Named(names) => {
                // A graph's name holds for the tensors that follow it.
                let mut scope = None;
                for given in names {
                    let mut name = given.as_str();
                    if let Some((graph, rest)) = given.split_once(':')
                        && graphs.iter().any(|own| own.name == graph)
                    {
                        (scope, name) = (Some(graph), rest);
                    }
                    let mut found = false;
                    for graph in graphs.iter_mut().filter(|g| scope.is_none_or(|s| g.name == s)) {
                        found |= expose(graph, |own| own == name || own == given)
                            || expose(graph, |own| sanitize(own) == name);
                    }
                    if !found {
                        return Err(ErrorKind::Usage.error(format!(
                            "no node of {} computes a tensor '{name}'; converting may have fused it \
                             away: `qairn inspect --nodes` lists those that are left",
                            quoted(graphs.iter().map(|graph| &graph.name))
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether any computed tensor was wanted.
fn expose(graph: &mut Graph, is_wanted: impl Fn(&str) -> bool) -> bool {
    let computed = graph.nodes.iter().flat_map(|node| node.outputs.iter().copied());
    let wanted: Vec<_> = computed.filter(|&id| is_wanted(&graph[id].name)).collect();
    let known: HashSet<_> = graph.outputs.iter().copied().collect();
    graph.outputs.extend(wanted.iter().filter(|id| !known.contains(id)));
    !wanted.is_empty()
}

impl Model {
    /// The same model, which also returns these tensors.
    ///
    /// ```
    /// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
    /// let model = qairn::convert("model.onnx", &Default::default())?;
    /// let open = model.with_intermediates(&qairn::Intermediates::parse("features"))?;
    /// let outputs = open.run(&open.info()[0].synthetic_inputs(), &Default::default())?;
    /// assert!(outputs.get("logits").is_some() && outputs.get("features").is_some());
    /// # Ok::<(), qairn::Error>(())
    /// ```
    pub fn with_intermediates(&self, intermediates: &Intermediates) -> Result<Self> {
        let mut graphs = self.graphs().to_vec();
        intermediates.expose(&mut graphs)?;
        Ok(self.with_graphs(graphs))
    }
}
