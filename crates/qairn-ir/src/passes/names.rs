//! Names for made-up tensors, through which source names outlive rewrites.
//!
//! `y~7` holds the values of the source's `y`, maybe in another layout. If `y` itself does not
//! survive, the first such heir takes its name. Importers follow the same convention.

use std::collections::HashSet;

use crate::Graph;
use crate::names::stem;

pub struct Namer {
    last: u64,
}

/// The source name and the number in a made-up name.
fn parts(name: &str) -> Option<(&str, u32)> {
    let (source, number) = name.rsplit_once('~')?;
    Some((source, number.parse().ok()?))
}

impl Namer {
    pub fn new(graph: &Graph) -> Self {
        let numbers = graph.tensors.iter().filter_map(|tensor| Some(parts(&tensor.name)?.1));
        Self { last: numbers.max().unwrap_or(0).into() }
    }

    /// A new name, for the heir of the source name behind `name` with `suffix` added.
    pub fn after(&mut self, name: &str, suffix: &str) -> String {
        self.last += 1;
        let name = stem(name);
        let source = parts(name).map_or(name, |(source, _)| source);
        format!("{}{suffix}~{}", source.strip_suffix(suffix).unwrap_or(source), self.last)
    }

    /// Gives heirs the names that have become free.
    pub fn settle(graph: &mut Graph) {
        let mut taken: HashSet<_> = graph.tensors.iter().map(|t| t.name.clone()).collect();
        let interface: HashSet<_> = graph.inputs.iter().chain(&graph.outputs).collect();
        let used = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
        for id in used.filter(|id| !interface.contains(id)) {
            let name = &mut graph.tensors[id.index()].name;
            if let Some((source, _)) = parts(name)
                && taken.insert(source.to_owned())
            {
                name.truncate(source.len());
            }
        }
        graph.make_names_unique();
    }
}
