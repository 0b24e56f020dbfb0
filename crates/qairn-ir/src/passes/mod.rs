//! Rewrites that keep the meaning of a graph and suit every backend.
//!
//! Importers translate op by op and leave the tidying to [`simplify`]. The names, order and types of
//! a graph's inputs and outputs never change. Other tensors keep their names as long as they keep
//! their values, though maybe in another layout or as fixed-point numbers. A tensor named
//! `<name>~<number>` is a made-up stand-in, and takes `<name>` if no surviving tensor has it.

mod affine;

mod constants;
mod duplicates;
mod editor;
mod factors;
mod formulas;
mod group_norm;
mod guards;
mod identities;
mod indexing;
mod layout;
mod names;
mod padding;
mod pattern;
mod products;
mod quantized;
mod scaling;
mod unused;

use constants::Folder;
use duplicates::merge_duplicates;
use editor::{Editor, Rule};
use formulas::Formulas;
use layout::{Round, Search, compose_transposes, merge_views};
pub use unused::remove_unused;

use crate::{Budget, Error, Graph};

/// Bounds the sweeps of one stage. Real models settle in three or four.
const MAX_SWEEPS: usize = 16;
/// Bounds the search for layouts.
const MAX_LAYOUT_ROUNDS: usize = 16;

/// What [`simplify`] may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Whether a `BatchNorm` is folded into the weights before it.
    pub fold_batch_norm: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { fold_batch_norm: true }
    }
}

/// Turns a valid graph into a smaller one that computes the same, up to rounding.
///
/// The branches of an `If` are graphs of their own, which the caller simplifies.
/// It fails if a node meets a constant that it cannot take, such as an index out of range.
pub fn simplify(graph: &mut Graph, options: &Options) -> Result<(), Error> {
    simplify_within(graph, options, &Budget::of_graph(graph))
}

/// [`simplify`], for a graph whose constants may be far larger than the file that it came from.
pub fn simplify_within(graph: &mut Graph, options: &Options, budget: &Budget) -> Result<(), Error> {
    let mut pipeline = Pipeline::new(graph, budget);
    let mut rules = [quantized::RULES, products::RULES].concat();

    // Ops take up the quantized constants that they can use, before the rest become floats.
    pipeline.settle(&[&rules[..], &[affine::fold_bias]].concat());
    pipeline.folder.dequantize = true;

    // Formulas are recognised while they are as the exporter wrote them.
    pipeline.formulas = Some(Formulas::new());
    pipeline.settle(&[&rules, guards::RULES, group_norm::RULES].concat());

    pipeline.choose_layouts();

    // With the transposes gone, ops meet the neighbours that they fuse with.
    rules.extend([affine::RULES, padding::RULES, factors::RULES].concat());
    rules.extend(options.fold_batch_norm.then_some(affine::fold_batch_norm as Rule));
    rules.extend([products::ABSORBING_TRANSPOSES, &[compose_transposes]].concat());
    pipeline.settle(&rules);
    pipeline.finish()
}

/// Replaces each node whose inputs are all constant by its result, and removes what is then unused.
///
/// Nodes that would take time or memory out of proportion to the graph's constants stay.
pub fn fold_constants(graph: &mut Graph) -> Result<(), Error> {
    let budget = Budget::of_graph(graph);
    let mut pipeline = Pipeline::new(graph, &budget);
    pipeline.folder.dequantize = true;
    pipeline.editor.sweep(|editor, node| pipeline.folder.fold(editor, node));
    pipeline.finish()
}

struct Pipeline<'g> {
    editor: Editor<'g>,
    folder: Folder,
    formulas: Option<Formulas>,
}

impl<'g> Pipeline<'g> {
    fn new(graph: &'g mut Graph, budget: &'g Budget) -> Self {
        Self { folder: Folder::default(), editor: Editor::new(graph, budget), formulas: None }
    }

    /// Applies `rules`, with the clean-up that they rely on, until nothing changes.
    fn settle(&mut self, rules: &[Rule]) {
        for _ in 0..MAX_SWEEPS {
            // First, so that weights shared by several nodes are rearranged only once.
            let merged = merge_duplicates(&mut self.editor);
            let rewritten = self.editor.sweep(|editor, node| {
                (self.folder.fold(editor, node))
                    .or_else(|| editor.first(identities::RULES, node))
                    .or_else(|| editor.first(indexing::RULES, node))
                    .or_else(|| self.formulas.as_ref()?.recognise(editor, node))
                    .or_else(|| editor.first(rules, node))
            });
            if !(merge_views(&mut self.editor) || merged || rewritten) {
                break;
            }
        }
    }

    fn choose_layouts(&mut self) {
        let mut search = Search::default();
        for _ in 0..MAX_LAYOUT_ROUNDS {
            match search.round(&mut self.editor) {
                Round::Improved => self.settle(&[]),
                Round::Unchanged => {}
                Round::Exhausted => break,
            }
        }
    }

    fn finish(self) -> Result<(), Error> {
        self.editor.finish();
        self.folder.error.map_or(Ok(()), Err)
    }
}
