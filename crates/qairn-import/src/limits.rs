//! The limits on a source model, beyond those on any graph. `docs/limits.md` states them.

use qairn_ir::MAX_NODES;

/// The ops that any file may come to, with its loops and functions written out.
const BASE_OPS: usize = 250_000;

/// It may have one more for every so many of its bytes.
const FILE_BYTES_PER_OP: usize = 4;

/// Going through this many bytes of names or operands counts as an op.
pub const BYTES_PER_OP: usize = 128;

/// How deep the functions and subgraphs of ONNX and TFLite may call each other.
pub const MAX_CALL_DEPTH: usize = 48;

/// The most operands of one Einstein summation.
pub const MAX_EINSUM_OPERANDS: usize = 64;

/// A PyTorch archive may unpack to this many bytes, and [`MAX_GROWTH`] times its own size.
pub const BASE_UNPACKED: usize = 8 << 20;
pub const MAX_GROWTH: usize = 8;

/// How deep a tree of Python code may be, which bounds all recursion over it.
pub const MAX_SYNTAX_DEPTH: usize = 100;

/// How deep the calls, blocks and expressions of TorchScript may nest in all.
pub const MAX_SCRIPT_DEPTH: usize = 200;

/// The most blocks and expressions of TorchScript that are evaluated.
pub const MAX_SCRIPT_STEPS: usize = 4_000_000;

/// The longest string that a PyTorch program may use.
pub const MAX_TEXT: usize = 4096;

/// How deep the inputs and outputs of a PyTorch program may nest.
pub const MAX_VALUE_DEPTH: usize = 16;

/// The most ops that files of `len` bytes in all may come to.
pub fn most_ops(len: usize) -> usize {
    (BASE_OPS + len / FILE_BYTES_PER_OP).min(MAX_NODES)
}

#[cfg(test)]
mod tests {
    use qairn_ir::{Budget, MAX_ELEMENTS, MAX_NESTING, MAX_RANK, MAX_STEPS};

    use super::*;

    #[test]
    fn the_manual_states_each_limit() {
        let manual = include_str!("../../../docs/limits.md").replace(',', "");
        let mebibytes = |bytes: usize| format!("{} MiB", bytes >> 20);
        for (subject, figure) in [
            ("Rank", MAX_RANK.to_string()),
            ("Elements", MAX_ELEMENTS.to_string()),
            ("Nodes", MAX_NODES.to_string()),
            ("Depth of branches", MAX_NESTING.to_string()),
            ("Time steps", MAX_STEPS.to_string()),
            ("Ops", format!("{BASE_OPS} plus one for every {FILE_BYTES_PER_OP} bytes")),
            ("Constants", format!("{} plus {}", mebibytes(Budget::BASE), Budget::PER_FILE_BYTE)),
            ("Depth of functions", MAX_CALL_DEPTH.to_string()),
            ("Operands", MAX_EINSUM_OPERANDS.to_string()),
            ("Unpacked", format!("{} plus {MAX_GROWTH}", mebibytes(BASE_UNPACKED))),
            ("Depth of TorchScript", format!("{MAX_SYNTAX_DEPTH} as written {MAX_SCRIPT_DEPTH}")),
            ("Steps of TorchScript", MAX_SCRIPT_STEPS.to_string()),
            ("Length of a string", MAX_TEXT.to_string()),
            ("Depth of tuples", MAX_VALUE_DEPTH.to_string()),
        ] {
            let row = manual.lines().find(|row| row.starts_with(&format!("| {subject}")));
            assert!(row.is_some_and(|row| row.contains(&format!("| {figure} "))), "{subject}");
        }
    }
}
