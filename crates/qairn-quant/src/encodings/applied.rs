//! What became of a file's entries.

use std::collections::{BTreeMap, HashSet};

use qairn_ir::{DType, Graph, Op, TensorId};

use super::Error;
use crate::Override;
use crate::names::{some_of, source_name};

/// A file's entries by their fate, each list in the order of the names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Applied {
    /// The tensors that were given an encoding.
    pub applied: Vec<String>,
    /// The names of no real tensor in the graph.
    pub unmatched: Vec<String>,
    /// The tensors that are to stay float, with their types.
    pub floats: Vec<(String, DType)>,
    /// The tensors that have only a width, and need calibrating.
    pub widths: Vec<(String, u32)>,
}

impl Applied {
    /// What the quantizer has to respect as it fills the gaps.
    pub fn overrides(&self) -> BTreeMap<String, Override> {
        let floats = self.floats.iter().map(|(name, _)| (name.clone(), Override::Float));
        let widths = self.widths.iter().map(|(name, bits)| (name.clone(), Override::Bits(*bits)));
        floats.chain(widths).collect()
    }

    /// The source's names for the tensors that calibration has filled in, each once. Mere copies of the
    /// file's tensors are left out.
    pub fn gaps(&self, calibrated: &[String]) -> Vec<String> {
        let mut seen: HashSet<_> = self.applied.iter().map(String::as_str).collect();
        let sources = calibrated.iter().map(|name| source_name(name));
        sources.filter(|source| seen.insert(source)).map(String::from).collect()
    }

    /// Lines for the user, given the tensors that calibration has filled in.
    pub fn summary(&self, calibrated: &[String]) -> Vec<String> {
        let calibrated = &self.gaps(calibrated)[..];
        let applied = self.applied.len() + self.floats.len() + self.widths.len();
        let (unmatched, count) = (self.unmatched.len(), calibrated.len());
        let counts =
            format!("encodings: {applied} applied, {unmatched} unmatched, {count} calibrated");
        let lists = [("unmatched", &self.unmatched[..]), ("calibrated", calibrated)];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let lines = lists.map(|(fate, names)| format!("{fate}: {}", some_of(names)));
        std::iter::once(counts).chain(lines).collect()
    }

    /// For when there is no calibration data. Fails if a tensor has only a width, or if all that keeps
    /// an op of the simplified `graph` in float is an input that the file forgot.
    pub fn require_whole_ops(&self, graph: &Graph) -> Result<(), Error> {
        let way_out = "add it to the file, or give calibration data";
        if let Some((name, _)) = self.widths.first() {
            return Err(Error::of(name)(format!("it has no range; {way_out}")));
        }
        let floats: HashSet<_> = self.floats.iter().map(|(name, _)| name).collect();
        let mut is_covered: Vec<_> = graph.tensors.iter().map(|it| it.ty.quant.is_some()).collect();
        for node in graph.nodes.iter().filter(|node| node.op == Op::Convert) {
            let sides = [node.inputs[0], node.outputs[0]];
            if sides.iter().any(|&id| graph[id].ty.quant.is_some()) {
                sides.iter().for_each(|id| is_covered[id.index()] = true);
            }
        }
        for node in graph.nodes.iter().filter(|node| is_covered[node.outputs[0].index()]) {
            let is_activation =
                |id: &&TensorId| graph[**id].data.is_none() && graph[**id].ty.is_real();
            let (covered, missing): (Vec<&TensorId>, Vec<_>) =
                node.inputs.iter().filter(is_activation).partition(|id| is_covered[id.index()]);
            let mut missing = missing.into_iter().map(|&id| &graph[id].name);
            if let Some(name) = missing.find(|name| !covered.is_empty() && !floats.contains(name)) {
                return Err(Error::of(name)(format!(
                    "it is missing, though the output and another input of node '{}' have theirs; \
                     {way_out}",
                    node.name
                )));
            }
        }
        Ok(())
    }
}
