//! What the HTP rejects, or computes wrongly, in a graph that has been prepared.

use qairn_dlc::vocabulary::{OWN_PACKAGE, Operation};
use qairn_ir::kinds::is_product;
use qairn_ir::{
    Binary, Coordinates, DType, Detection, Graph, Interpolation, Node, Op, Pool, PoolKind, Quant,
    Reduction, TensorType, Unary,
};
use qairn_qnn::soc::Chip;
use qairn_quant::target::has_bias_on_grid;

use crate::{filters, half, rescale};

/// The most dimensions that a tensor of the HTP has.
const MAX_RANK: usize = 5;

const ON_CPU: &str = "run the .dlc on backend HTP, which leaves such nodes to the CPU, or cut the \
    model before them with `qairn convert --output-tensor`";

/// A rule that a node breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broken {
    /// What the chip cannot do.
    pub rule: String,
    /// The way out.
    pub fix: String,
    /// Whether Qualcomm's validator has the rule too. If not, the node fails later or is wrong.
    pub is_the_validators: bool,
}

impl Broken {
    /// A rule that only Qualcomm's validator knows, in its words.
    pub fn by_validator(reason: &str) -> Self {
        let rule = format!("Qualcomm's validator says: {reason}");
        Self { rule, fix: ON_CPU.into(), is_the_validators: true }
    }
}

fn rejected(rule: impl Into<String>, fix: &str) -> Option<Broken> {
    Some(Broken { rule: rule.into(), fix: fix.into(), is_the_validators: true })
}

fn unreliable(rule: impl Into<String>, fix: &str) -> Option<Broken> {
    Some(Broken { rule: rule.into(), fix: fix.into(), is_the_validators: false })
}

/// The first rule that a node of a prepared graph breaks.
pub fn broken(graph: &Graph, node: &Node, chip: &Chip) -> Option<Broken> {
    lacking(graph, node)
        .or_else(|| operands(graph, node, chip))
        .or_else(|| form(graph, node))
        .or_else(|| fixed_product(graph, node, chip))
}

/// The ops that the HTP has in no type, or never gets right.
fn lacking(graph: &Graph, node: &Node) -> Option<Broken> {
    let operation = Operation::of(graph, node);
    if operation.package == OWN_PACKAGE {
        return rejected(format!("QNN has no op for {}", operation.type_name), ON_CPU);
    }
    match node.op {
        Op::Pool3d(Pool { kind: PoolKind::Max, .. })
        | Op::Reduce { kind: Reduction::Product, .. }
        | Op::Binary(Binary::Fmod)
        | Op::Detection(Detection::CombinedNms { .. }) => rejected("the HTP lacks this op", ON_CPU),
        Op::Detection(Detection::MultiClassNms { .. }) => unreliable(
            "the HTP suppresses boxes across classes, and leaves stale values in its lists",
            ON_CPU,
        ),
        _ => None,
    }
}

/// The rules on tensors that hold for every op.
fn operands(graph: &Graph, node: &Node, chip: &Chip) -> Option<Broken> {
    let types = graph.types(&[&node.inputs[..], &node.outputs].concat());
    if types.iter().any(|ty| ty.elements() == 0) {
        return unreliable(
            "the HTP has no empty tensors",
            "give every axis a length of at least 1",
        );
    }
    if types.iter().any(|ty| ty.rank() > MAX_RANK) {
        let fix = format!("merge neighbouring axes in the source model, or {ON_CPU}");
        return rejected(format!("a tensor has more than {MAX_RANK} dimensions"), &fix);
    }
    let computed = match node.op {
        Op::Convert
        | Op::Cast { .. }
        | Op::Reshape { .. }
        | Op::Transpose { .. }
        | Op::OneHot { .. } => &[],
        // Its corners are float32 on every chip.
        Op::Detection(Detection::DetectionOutput { .. }) => &types[..node.inputs.len()],
        _ => &types[..],
    };
    if !chip.fp16 && computed.iter().any(|ty| ty.dtype.is_float()) {
        return rejected(
            "it computes in floating point, which this chip lacks",
            "quantize all of the model for this chip, as in `qairn quantize MODEL DATA --chip NAME`",
        );
    }
    if node.inputs.iter().any(|&id| half::overflows(graph, id)) {
        let rule =
            format!("a constant is beyond {}, and the HTP computes in float16", half::LARGEST);
        return unreliable(rule, "rescale it in the source model, or quantize the model");
    }
    None
}

/// The forms and types of an op that the HTP lacks.
fn form(graph: &Graph, node: &Node) -> Option<Broken> {
    let (x, y) = (&graph[node.inputs[0]].ty, &graph[node.outputs[0]].ty);
    let is_byte = |ty: &TensorType| ty.quant.is_some() && ty.bits() == 8;
    let with_bytes = "give its input and output 8 bits with `qairn quantize --tensor-bits NAME=8`";
    match node.op {
        Op::Conv2d { window, groups } if filters::is_uneven(graph, node, window, groups) => {
            unreliable(
                "this stride or dilation of a depthwise convolution needs constant weights",
                ON_CPU,
            )
        }
        Op::TransposeConv2d { window, output_padding, .. }
            if filters::unreached(window, output_padding) != [0; 2] =>
        {
            unreliable("the HTP leaves stale values in output padding that no tap reaches", ON_CPU)
        }
        Op::Conv3d { window, .. } if window.dilation != [1; 3] => {
            rejected("a 3-D convolution cannot be dilated", ON_CPU)
        }
        Op::Unary(Unary::Asin) if !is_byte(x) => {
            rejected("the HTP has it in 8 bits only", with_bytes)
        }
        Op::Lrn { .. } if x.quant.is_some() && !is_byte(x) => {
            rejected("the HTP does not have it in 16 bits", with_bytes)
        }
        Op::Binary(Binary::Mod) if x.is_real() => {
            rejected("the HTP has it for integers only", ON_CPU)
        }
        Op::Cast { .. }
            if [x, y].iter().any(|ty| matches!(ty.dtype, DType::I16 | DType::U16 | DType::U64)) =>
        {
            rejected(
                "the HTP has no plain int16, uint16 or uint64",
                "use int32, as with --input-type or --output-type",
            )
        }
        Op::Reinterpret if matches!(x.dtype, DType::I8 | DType::I16 | DType::U16) => {
            rejected("only uint8 codes can be read as integers, or integers as codes", ON_CPU)
        }
        Op::Cast { to: DType::I8 } => {
            unreliable("the HTP does not cast every type to int8", "use int32 or uint8")
        }
        Op::ScatterElements { reduction: Some(_), .. } if x.dtype.is_float() => {
            rejected("in floating point, scattered elements can only replace", ON_CPU)
        }
        Op::ScatterElements { reduction: Some(Reduction::Product), .. }
        | Op::ScatterNd { reduction: Some(Reduction::Product) }
            if x.quant.is_some() =>
        {
            unreliable("the HTP multiplies scattered values wrongly in fixed point", ON_CPU)
        }
        Op::Pool3d(Pool { window, ceil, .. }) if ceil || window.pad != [[0; 2]; 3] => {
            unreliable("the HTP averages wrongly at the edges of a padded volume", ON_CPU)
        }
        Op::Resize {
            interpolation: Interpolation::Cubic { exclude_outside: true, .. }, ..
        } => unreliable("the HTP ignores exclude_outside", ON_CPU),
        Op::Resize { size, coordinates: Coordinates::PytorchHalfPixel, .. }
            if size.contains(&1) =>
        {
            unreliable("the HTP misplaces PyTorch's pixel centres", ON_CPU)
        }
        Op::NonMaxSuppression(_) if graph[node.inputs[1]].data.is_some() => {
            unreliable("the HTP finds no box if the scores are constant", ON_CPU)
        }
        Op::Detection(Detection::RoiAlign { aligned: true, .. }) if x.quant.is_some() => {
            unreliable("the HTP cannot compile half-pixel regions in fixed point", ON_CPU)
        }
        _ => None,
    }
}

fn fixed_product(graph: &Graph, node: &Node, chip: &Chip) -> Option<Broken> {
    if !is_product(&node.op) || graph[node.inputs[0]].ty.quant.is_none() {
        return None;
    }
    let weights = &graph[node.inputs[1]].ty;
    if matches!(weights.quant, Some(Quant::PerBlock { .. })) {
        return unreliable(
            "the HTP does not run weights with a free scale for each block",
            "quantize them with LPBQ",
        );
    }
    if weights.dtype.size() > 1 && chip.arch < 73 {
        return rejected("16-bit weights need an HTP of v73 or later", "quantize them to 8 bits");
    }
    if chip.arch < rescale::EXACT_ARCH && rescale::underflows(graph, node) {
        return unreliable(
            "before v73, a product's sums cannot be 8 million times finer than its output",
            "give its factors coarser encodings",
        );
    }
    let bias = &graph[*node.inputs.get(2)?].ty;
    if bias.dtype == DType::I32 && matches!(node.op, Op::MatMul { .. }) && weights.is_per_axis() {
        return unreliable(
            "a batched matrix product cannot have both a bias and per-channel weights",
            "quantize the weights per tensor",
        );
    }
    if bias.bits() != 8 && !has_bias_on_grid(graph, node) {
        return unreliable(
            "the bias overflows 32 bits at the scale of the input times that of the weights",
            "give the weights a coarser encoding",
        );
    }
    None
}
