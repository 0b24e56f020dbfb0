//! Giving every tensor and node a name of its own.

use std::collections::{HashMap, HashSet};

use crate::Graph;

impl Graph {
    /// Renames tensors, and nodes, that have no name or share one, by appending `_1`, `_2` and so on.
    ///
    /// A shared name stays with a graph input or output, or else with the first that has it.
    pub fn make_names_unique(&mut self) {
        let mut is_interface = vec![false; self.tensors.len()];
        for id in self.inputs.iter().chain(&self.outputs) {
            is_interface[id.index()] = true;
        }
        let mut names: Vec<_> = self.tensors.iter_mut().zip(is_interface).collect();
        names.sort_by_key(|&(_, is_interface)| !is_interface);
        make_unique(names.into_iter().map(|(tensor, _)| &mut tensor.name));
        make_unique(self.nodes.iter_mut().map(|node| &mut node.name));
    }
}

/// What made-up names take of a name. There may be many, so its length is bounded.
pub(crate) fn stem(name: &str) -> &str {
    &name[..name.floor_char_boundary(1024)]
}

fn make_unique<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut taken = HashSet::from([String::new()]);
    let clashes: Vec<_> = names.filter(|name| !taken.insert((*name).clone())).collect();
    let mut suffixes: HashMap<String, usize> = HashMap::new();
    for name in clashes {
        let suffix = suffixes.entry(name.clone()).or_default();
        *name = loop {
            *suffix += 1;
            let candidate = format!("{name}_{suffix}");
            if taken.insert(candidate.clone()) {
                break candidate;
            }
        };
    }
}
