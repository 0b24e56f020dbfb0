//! The types and encodings that the Hexagon NPU (HTP) accepts.
//!
//! The rules are those of Qualcomm's own validator. Above all, an op's activations have one type.

mod editor;
mod fixed;
mod grids;
mod rules;
#[cfg(test)]
mod tests;

use editor::Editor;
pub use fixed::has_bias_on_grid;
pub(crate) use grids::is_symmetric;
pub use grids::widened;
use qairn_ir::{Error, Graph, passes};

use crate::names::some_of;

/// Rewrites a graph in the types and encodings that an HTP of version `arch` accepts, and gives notes
/// for the user. Inputs and outputs keep their names and types. What cannot be mended stays as it is.
pub fn legalize(graph: &mut Graph, arch: u32) -> Result<Vec<String>, Error> {
    graph.verify()?;
    let mut editor = Editor::new(graph, arch);
    graph.nodes.iter().for_each(|node| editor.node(node));
    passes::fold_constants(&mut editor.graph)?;
    editor.graph.verify()?;
    *graph = editor.graph;
    Ok(editor
        .changes
        .iter()
        .map(|(what, nodes)| format!("at {}, {what}", some_of(nodes)))
        .collect())
}
