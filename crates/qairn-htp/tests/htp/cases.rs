//! Graphs of one node, with inputs that suit it.

use fastrand::Rng;
use qairn_ir::*;
use qairn_quant::{Options, Quantizer, Runner, Width};

use crate::every_op::{self, boolean, float, int};

/// How real activations are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Float,
    Bytes,
    Words,
}

pub struct Case {
    pub graph: Graph,
    pub inputs: Vec<Array>,
}

/// Forms that matter only to the HTP: high ranks, plain integers, and the layers of common networks.
fn more(rng: &mut Rng) -> Vec<(Op, Vec<TensorType>)> {
    use Binary::*;
    let (shape, axis) = ([2, 3, 2, 2, 3], rng.usize(0..5));
    let mut perm = vec![0, 1, 2, 3, 4];
    rng.shuffle(&mut perm);
    let mut ranges = shape.map(|len| SliceRange { start: 0, len, step: 1 });
    ranges[axis] = SliceRange { start: 1, len: 1, step: 1 };
    let (x, image, long) =
        (float(&shape), float(&[1, 7, 8, 4]), TensorType::new(DType::I64, [2, 3]));
    let matmul = Op::MatMul { transpose_a: false, transpose_b: false };
    let window = Window { stride: [2, 2], dilation: [1, 1], pad: [[1, 1]; 2] };
    let centred = Window { stride: [1, 1], ..window };
    let along_time = Window { stride: [1, 2], dilation: [1, 2], pad: [[0, 0], [2, 2]] };
    let average = PoolKind::Average { count_padding: false };
    let pool = |kind| Op::Pool2d(Pool { kind, size: [3, 3], window, ceil: true });
    let resize =
        |interpolation, coordinates| Op::Resize { size: [14, 16], interpolation, coordinates };
    let mut cases = vec![
        (matmul.clone(), vec![x.clone(), float(&[3, 4])]),
        (matmul, vec![x.clone(), float(&[2, 1, 1, 3, 4])]),
        (Op::Binary(Sub), vec![x.clone(), float(&[3, 1, 1, 3])]),
        (Op::Softmax { axis, beta: 1.0, log: false }, vec![x.clone()]),
        (Op::Softmax { axis: 1, beta: 1.0, log: false }, vec![float(&[4, 10])]),
        (Op::Transpose { perm }, vec![x.clone()]),
        (Op::Concat { axis }, vec![x.clone(); 2]),
        (Op::Slice { ranges: ranges.into() }, vec![x.clone()]),
        (Op::Gather { axis }, vec![x.clone(), int(&[2])]),
        (Op::GatherNd { batch_dims: 1 }, vec![float(&[3, 4, 5]), int(&[3, 2, 1])]),
        (Op::Reduce { kind: Reduction::Mean, axes: vec![1, 3, 4], keep_dims: rng.bool() }, vec![x]),
        (Op::Transpose { perm: vec![5, 0, 3, 2, 4, 1] }, vec![float(&[2; 6])]),
        (Op::Gather { axis: 0 }, vec![float(&[5, 4]), long.clone()]),
        (Op::Gather { axis: 0 }, vec![float(&[5, 4]), long.clone()]),
        (Op::Gather { axis: 0 }, vec![float(&[5, 4]), int(&[])]),
        (Op::Gather { axis: 0 }, vec![int(&[5, 4]), int(&[3])]),
        (Op::Cast { to: DType::F32 }, vec![long.clone()]),
        (Op::Cast { to: DType::F32 }, vec![boolean(&[2, 3])]),
        (Op::Cast { to: DType::I64 }, vec![float(&[2, 3])]),
        (Op::Select, vec![boolean(&[2, 3]), int(&[2, 3]), int(&[3])]),
        (Op::Select, vec![boolean(&[2, 1]), float(&[2, 3]), float(&[])]),
        (Op::Reshape { shape: vec![3, 2] }, vec![boolean(&[2, 3])]),
        (Op::Transpose { perm: vec![1, 0] }, vec![long.clone()]),
        (Op::Reduce { kind: Reduction::Sum, axes: vec![1], keep_dims: false }, vec![long.clone()]),
        (Op::CumulativeSum { axis: 1, exclusive: false, reverse: false }, vec![long]),
        (
            Op::Pool3d(Pool {
                kind: average,
                size: [2; 3],
                window: Window::default(),
                ceil: false,
            }),
            vec![float(&[1, 4, 3, 5, 2])],
        ),
        (
            Op::Pool2d(Pool { kind: average, size: [3; 2], window: centred, ceil: false }),
            vec![image.clone()],
        ),
        (
            Op::Conv2d { window: along_time, groups: 4 },
            vec![float(&[1, 1, 12, 4]), float(&[1, 3, 1, 4])],
        ),
        (
            Op::CumulativeSum { axis: axis % 4, exclusive: false, reverse: false },
            vec![image.clone()],
        ),
        (pool(PoolKind::Max), vec![image.clone()]),
        (pool(PoolKind::Average { count_padding: true }), vec![image.clone()]),
        (pool(average), vec![image.clone()]),
        (Op::Conv2d { window, groups: 4 }, vec![image.clone(), float(&[3, 3, 1, 4]), float(&[4])]),
    ];
    use Coordinates::*;
    for coordinates in [HalfPixel, PytorchHalfPixel, AlignCorners, Asymmetric] {
        for interpolation in
            [Interpolation::Nearest(NearestRounding::TiesDown), Interpolation::Linear]
        {
            cases.push((resize(interpolation, coordinates), vec![image.clone()]));
        }
    }
    for function in [Add, Sub, Mul, Div, Mod, Max, Min, Equal, NotEqual, Greater, Less] {
        cases.push((Op::Binary(function), vec![int(&[2, 3]); 2]));
    }
    cases
}

fn value(rng: &mut Rng, op: &Op, position: usize, ty: TensorType) -> Array {
    use {Binary::*, Unary::*};
    let count = ty.elements();
    if !ty.is_real() {
        let range = match (op, position) {
            _ if ty.dtype == DType::Bool => 0..2,
            (Op::Gather { .. } | Op::GatherNd { .. } | Op::GatherElements { .. }, 1) => -2..2,
            (Op::ScatterElements { .. } | Op::ScatterNd { .. }, 1) => -2..2,
            (Op::Detection(_) | Op::OneHot { .. }, _) => 0..3,
            (Op::Binary(Div | Mod), 1) => 1..9,
            (Op::Cast { .. } | Op::Reinterpret, _) => 0..100,
            _ => -9000..9000,
        };
        return Array::from_integers(ty, (0..count).map(|_| rng.i64(range.clone())));
    }
    let (low, high) = match (op, position) {
        (Op::Unary(Log | Sqrt | Rsqrt | Reciprocal), _) | (Op::Binary(Pow), 0) => (0.5, 3.0),
        (Op::Binary(Div | FloorDiv | Mod | Fmod), 1) => (0.5, 2.0),
        (Op::Unary(Asin), _) => (-0.9, 0.9),
        (Op::Cast { to: DType::I32 | DType::I64 }, _) => (-40.0, 50.0),
        (Op::Cast { .. }, _) => (0.0, 90.0),
        (Op::Detection(Detection::RoiAlign { .. }), 1) => {
            return Array::new([2, 4], vec![0.25f32, 0.5, 1.0, 1.75, 0.5, 0.25, 0.75, 1.0]);
        }
        (Op::Detection(Detection::DetectionOutput { .. }), 2) => (1.0, 3.0),
        (Op::Unary(_) | Op::Binary(_) | Op::Softmax { .. }, _) => (-3.0, 3.0),
        _ => (-1.0, 1.0),
    };
    // Distinct levels, so that no order depends on rounding.
    let mut levels =
        Vec::from_iter((0..count).map(|at| low + (high - low) * (at as f32 + 0.3) / count as f32));
    rng.shuffle(&mut levels);
    Array::from_reals(TensorType::new(DType::F32, ty.shape), levels)
}

fn engine(graph: Graph) -> Result<Vec<Runner>, String> {
    Ok(vec![Box::new(move |inputs, outputs| {
        let views = graph.types(&graph.inputs).into_iter().zip(inputs);
        let views: Vec<_> = views.map(|(ty, bytes)| ArrayView { ty, bytes }).collect();
        let results = interpreter::run(&graph, &views).map_err(|error| error.to_string())?;
        outputs.iter_mut().zip(results).for_each(|(to, from)| to.copy_from_slice(&from.bytes));
        Ok(())
    })])
}

impl Case {
    /// Integers have nothing to quantize, and stay as they are.
    fn quantized(self, activations: Width) -> Self {
        let options = Options { activations, widen: false, equalize: false, ..Options::default() };
        let mut quantizer = match Quantizer::new(&self.graph, &options, &engine) {
            Err(qairn_quant::Error::NothingToQuantize(_)) => return self,
            other => other.unwrap(),
        };
        quantizer
            .observe("only", &Vec::from_iter(self.inputs.iter().map(|it| &it.bytes[..])))
            .unwrap();
        let graph = quantizer.finish(&mut |_| Ok(())).unwrap().graph;
        let convert = |(ty, x): (&TensorType, &Array)| match ty.is_real() {
            true => Array::from_reals(ty.clone(), x.view().reals().into()),
            false => x.clone(),
        };
        Self {
            inputs: graph.types(&graph.inputs).into_iter().zip(&self.inputs).map(convert).collect(),
            graph,
        }
    }
}

pub fn all(seed: u64, kind: Kind) -> Vec<Case> {
    let rng = &mut Rng::with_seed(seed);
    let forms = [every_op::cases(rng), more(rng)].concat();
    let case = |(index, (op, types)): (usize, (Op, Vec<TensorType>))| {
        let (mut graph, mut inputs, mut operands) =
            (Graph::new(format!("{seed}_{index}")), Vec::new(), Vec::new());
        let may_vary = !(kinds::weight_axis(&op).is_some()
            || matches!(
                op,
                Op::BatchNorm | Op::LayerNorm { .. } | Op::RmsNorm { .. } | Op::GroupNorm { .. }
            )
            || matches!(op, Op::Lstm(_) | Op::Gru(_)));
        let is_suppression = matches!(op, Op::NonMaxSuppression(_));
        let varies = is_suppression || may_vary && (seed + index as u64).is_multiple_of(2);
        for (position, ty) in types.into_iter().enumerate() {
            let (name, value) = (format!("x{position}"), value(rng, &op, position, ty));
            operands.push(if position == 0 || varies {
                inputs.push(value.clone());
                graph.add_input(name, value.ty)
            } else {
                graph.add_constant(name, value)
            });
        }
        graph.outputs = graph.add_node("y", op, &operands).unwrap();
        match (Case { graph, inputs }, kind) {
            (case, Kind::Float) => case,
            (case, Kind::Bytes) => case.quantized(Width::Bits8),
            (case, Kind::Words) => case.quantized(Width::Bits16),
        }
    };
    forms.into_iter().enumerate().map(case).collect()
}
