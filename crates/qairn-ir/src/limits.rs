//! The limits on any graph, which `docs/limits.md` states.

use std::cell::Cell;

use crate::Graph;

/// The most dimensions that a tensor may have.
pub const MAX_RANK: usize = 12;

/// The most elements that a tensor may have.
pub const MAX_ELEMENTS: usize = u32::MAX as usize;

/// The most nodes that a graph may have.
pub const MAX_NODES: usize = 2_000_000;

/// How deep one `If` may lie inside others, counting itself.
pub const MAX_NESTING: usize = 16;

/// The most time steps that a recurrent layer may have, and that one rewrite takes apart in a graph.
pub const MAX_STEPS: usize = 1 << 15;

/// Checks the limits. Zeros count as ones, so that no product of some of the dimensions overflows.
pub fn check_shape(shape: &[usize]) -> Result<(), String> {
    if shape.len() > MAX_RANK {
        return Err(format!("rank {} is over the limit of {MAX_RANK}", shape.len()));
    }
    if shape.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim.max(1))) > MAX_ELEMENTS {
        return Err(format!("shape {shape:?} is over the limit of {MAX_ELEMENTS} elements"));
    }
    Ok(())
}

/// The work, in bytes or multiplications, that may go into unpacking and computing constants. It is
/// in proportion to the data that is given, so that a small file cannot demand much time or memory.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: Cell<usize>,
    spent: Cell<usize>,
    /// Only looking at constants has a count of its own, so that it takes nothing from folding them.
    scanned: Cell<usize>,
}

impl Budget {
    /// What any file or graph is allowed.
    pub const BASE: usize = 256 << 20;
    /// What each byte of a graph's constants adds.
    const PER_CONSTANT_BYTE: usize = 32;
    /// What each byte of a file adds: it may hold four weights of two bits.
    pub const PER_FILE_BYTE: usize = 4 * Self::PER_CONSTANT_BYTE;

    /// For a file of `len` bytes.
    pub fn of_file(len: usize) -> Self {
        Self::new(len.saturating_mul(Self::PER_FILE_BYTE))
    }

    pub(crate) fn of_graph(graph: &Graph) -> Self {
        let bytes: usize = graph.tensors.iter().flat_map(|t| &t.data).map(|data| data.len()).sum();
        Self::new(bytes.saturating_mul(Self::PER_CONSTANT_BYTE))
    }

    fn new(earned: usize) -> Self {
        Self { limit: Self::BASE.saturating_add(earned).into(), spent: 0.into(), scanned: 0.into() }
    }

    /// Allows for a further file of `len` bytes.
    pub fn add_file(&self, len: usize) {
        self.limit.update(|limit| limit.saturating_add(len.saturating_mul(Self::PER_FILE_BYTE)));
    }

    /// Takes `work` out of what is left, if that is enough.
    pub fn spend(&self, work: usize) -> Result<(), String> {
        self.count(&self.spent, work).ok_or_else(|| {
            let limit = self.limit.get();
            format!("its data expands past {limit} bytes, the limit for a file of its size")
        })
    }

    pub(crate) fn scan(&self, bytes: usize) -> Option<()> {
        self.count(&self.scanned, bytes)
    }

    fn count(&self, used: &Cell<usize>, more: usize) -> Option<()> {
        used.set(used.get().checked_add(more).filter(|&total| total <= self.limit.get())?);
        Some(())
    }
}
