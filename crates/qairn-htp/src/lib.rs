//! What the Hexagon NPU (HTP) runs rightly, and the rewrites that bring a graph there.
//!
//! Qualcomm's validator passes nodes that its compiler then fails on, and some that it computes
//! wrongly. The tests find both kinds by running every op on the emulator. [`prepare`] restates such
//! nodes where it can, and [`broken`] names the rest.

#![forbid(unsafe_code)]

mod arithmetic;
mod editor;
mod filters;
mod forms;
mod half;
mod indexing;
mod rank;
mod rescale;
mod rules;
mod spatial;

use qairn_ir::{Error, Graph, Op, passes, recurrent};
use qairn_qnn::soc::Chip;
pub use rules::{Broken, broken};

/// The graph as the chip is given it, with the source's inputs and outputs, and a note for each rewrite
/// that costs some accuracy or space.
pub fn prepare(source: &Graph, chip: &Chip) -> Result<(Graph, Vec<String>), Error> {
    source.verify()?;
    let mut graph = source.clone();
    // The HTP's own layers are wrong from their second step on.
    recurrent::expand(&mut graph, |op| matches!(op, Op::Lstm(_) | Op::Gru(_)))?;
    graph = editor::rewrite(&graph, forms::restate)?;
    graph = qairn_dlc::split_rows(&graph).0;
    graph = editor::rewrite(&graph, rank::lower)?;
    passes::fold_constants(&mut graph)?;
    let mut notes = qairn_quant::target::legalize(&mut graph, chip.arch)?;
    if chip.arch < rescale::EXACT_ARCH {
        rescale::make_exact(&mut graph);
    }
    notes.extend(half::shrink_masks(&mut graph));
    Ok((graph, notes))
}
