//! Convolutions and matrix products, on random sizes, strides, padding, types and values.

use qairn_ir::*;
use qairn_kernels::Kernel;
use qairn_runtime::{Isa, Step, Work};

use crate::check::Exactness::SameBits;
use crate::random::{Case, QUANTIZED, cases};

impl Case {
    pub fn image(&mut self, channels: usize) -> Vec<usize> {
        vec![self.pick(&[1, 1, 2, 3]), self.size(1..=11), self.size(1..=15), channels]
    }

    pub fn conv(
        &mut self,
        x: TensorId,
        groups: usize,
        outputs: usize,
        most_taps: usize,
    ) -> TensorId {
        let image = self.shape(x);
        let (window, taps) = self.window(&image, most_taps);
        let weights = self.weights(&[taps[0], taps[1], image[3] / groups, outputs], 3);
        self.apply(Op::Conv2d { window, groups }, &[&[x], &weights[..]].concat())
    }

    /// A few of the elementwise nodes that follow a kernel in real models, all of which are exact.
    pub fn epilogue(&mut self, mut x: TensorId) -> TensorId {
        for _ in 0..self.size(0..=2) {
            let shape = self.shape(x);
            x = match self.size(0..=5) {
                0 => self.moved(Op::Unary(Unary::RELU), &[x]),
                1 => self.apply(Op::Unary(Unary::Clamp { min: -0.3, max: 0.9 }), &[x]),
                2 => {
                    let other = self.constant(&shape[shape.len().saturating_sub(1)..]);
                    self.apply(Op::Binary(Binary::Mul), &[other, x])
                }
                3 => {
                    let gate =
                        self.apply(Op::Unary(Unary::HardSigmoid { alpha: 0.2, beta: 0.5 }), &[x]);
                    self.apply(Op::Binary(Binary::Mul), &[x, gate])
                }
                _ => {
                    let residual = self.input(&shape);
                    self.apply(Op::Binary(Binary::Add), &[x, residual])
                }
            };
        }
        x
    }
}

#[test]
fn dense_and_grouped_convolutions() {
    cases(90, |case| {
        let groups = case.pick(&[1, 1, 1, 2, 3]);
        let (inputs, outputs) = (case.pick(&[1, 2, 3, 4, 7, 12]), case.channels().div_ceil(groups));
        let shape = case.image(groups * inputs);
        let x = case.input(&shape);
        let y = case.conv(x, groups, groups * outputs, 4);
        let y = case.epilogue(y);
        case.check_kernel(y, &["Conv", "Depthwise"], SameBits);
    });
}

#[test]
fn convolutions_of_several_blocks() {
    cases(9, |case| {
        let shape = [case.size(1..=2), case.size(20..=40), case.size(30..=50), case.pick(&[3, 4])];
        let x = case.input(&shape);
        let y = case.conv(x, 1, 5, 3);
        case.check_kernel(y, &["Conv"], SameBits);
    });
}

#[test]
fn convolutions_with_few_outputs_or_distant_taps() {
    cases(24, |case| {
        let shape = [case.size(1..=2), case.size(1..=24), case.size(64..=90), case.size(1..=5)];
        let (x, outputs) = (case.input(&shape), case.pick(&[1, 2, 3, 5]));
        let (mut window, taps) = case.window(&shape, 5);
        if case.one_in(2) {
            (window.dilation[0], window.pad[0]) = (23, [50, 47]);
        }
        let weights = case.weights(&[taps[0], taps[1], shape[3], outputs], 3);
        let y = case.apply(Op::Conv2d { window, groups: 1 }, &[&[x], &weights[..]].concat());
        case.check_kernel(y, &["Conv"], SameBits);
    });
}

/// Checks a convolution with symmetric weights, which must use `kernel`.
fn check_winograd(
    case: &mut Case,
    kernel: &str,
    taps: [usize; 2],
    image: [usize; 4],
    outputs: usize,
) {
    let pad = taps.map(|taps| [case.size(0..=taps - 1), case.size(taps / 2..=taps - 1)]);
    let x = case.input(&image);
    let weights = loop {
        let weights = case.weights(&[taps[0], taps[1], image[3], outputs], 3);
        if case.is_float() || case.graph[weights[0]].ty.is_per_axis() {
            break weights;
        }
    };
    let op = Op::Conv2d { window: Window { pad, ..Window::default() }, groups: 1 };
    let y = case.apply(op, &[&[x], &weights[..]].concat());
    let y = case.epilogue(y);
    case.check(&[y], SameBits);

    // Other instruction sets use it where it pays.
    let portable = qairn_runtime::Isa::named("portable").unwrap();
    let program = qairn_compiler::compile(std::slice::from_ref(&case.graph), portable).unwrap();
    let steps = crate::check::step_names(&program);
    assert!(steps.iter().any(|step| step == kernel), "seed {}: {steps:?}", case.seed);
}

#[test]
fn winograd_convolutions() {
    cases(9, |case| {
        if case.seed % 3 == 2 {
            case.dtypes = &[DType::U16, DType::I16];
        }
        let (inputs, outputs) = (case.pick(&[45, 63, 64]), case.pick(&[48, 67]));
        let image = [case.size(1..=2), case.size(11..=12), case.size(15..=27), inputs];
        check_winograd(case, "Winograd", [3, 3], image, outputs);
    });
}

#[test]
fn winograd_along_one_axis() {
    cases(18, |case| {
        if case.seed % 3 == 2 {
            case.dtypes = &[DType::I8];
        }
        let mut taps = case.pick(&[[1, 3], [1, 4], [1, 7], [1, 10], [2, 7], [2, 5]]);
        let mut size = case.pick(&[[1, 500], [3, 41], [5, 30]]);
        if case.one_in(2) {
            (taps, size) = ([taps[1], taps[0]], [size[1], size[0]]);
        }
        let (inputs, outputs) = (case.pick(&[61, 64]), case.pick(&[47, 48]));
        let image = [if size.contains(&1) { 1 } else { 2 }, size[0], size[1], inputs];
        check_winograd(case, "LineWinograd", taps, image, outputs);
    });
}

#[test]
fn layers_in_bands() {
    cases(6, |case| {
        let shape = [case.size(1..=2), case.size(56..=64), case.size(70..=80), 2];
        let (x, channels) = (case.input(&shape), if case.is_float() { 9 } else { 36 });
        let weights = case.weights(&[1, 1, 2, channels], 3);
        let mut y = case.apply(
            Op::Conv2d { window: Window::default(), groups: 1 },
            &[&[x], &weights[..]].concat(),
        );
        for stride in [1, case.size(1..=2)] {
            let (mut window, size) = case.window(&shape, 3);
            window.stride = [stride; 2];
            y = if case.one_in(3) {
                case.moved(
                    Op::Pool2d(Pool {
                        kind: PoolKind::Max,
                        size,
                        window: Window { pad: [[0; 2]; 2], ..window },
                        ceil: false,
                    }),
                    &[y],
                )
            } else {
                let (groups, inputs, outputs) = if stride == 2 && case.one_in(2) {
                    (1, channels, 2)
                } else {
                    (channels, 1, channels)
                };
                let weights = case.weights(&[size[0], size[1], inputs, outputs], 3);
                case.apply(Op::Conv2d { window, groups }, &[&[y], &weights[..]].concat())
            };
        }
        case.check_kernel(y, &["Bands"], SameBits);
    });
}

#[test]
fn depthwise_convolutions() {
    cases(90, |case| {
        let channels = case.channels().max(2);
        let shape = case.image(channels);
        let x = case.input(&shape);
        let y = case.conv(x, channels, channels, 7);
        let y = case.epilogue(y);
        case.check_kernel(y, &["Depthwise"], SameBits);
    });
}

#[test]
fn convolutions_of_volumes() {
    cases(18, |case| {
        let (groups, inputs, outputs) = (case.size(1..=2), case.size(1..=4), case.size(1..=9));
        let shape = [
            case.size(1..=2),
            case.size(1..=6),
            case.size(1..=5),
            case.size(1..=5),
            groups * inputs,
        ];
        let ((front, front_taps), (back, back_taps)) =
            (case.window(&shape, 3), case.window(&shape[1..], 3));
        let window = Window {
            stride: [front.stride[0], back.stride[0], back.stride[1]],
            dilation: [front.dilation[0], back.dilation[0], back.dilation[1]],
            pad: [front.pad[0], back.pad[0], back.pad[1]],
        };
        let weights =
            case.weights(&[front_taps[0], back_taps[0], back_taps[1], inputs, groups * outputs], 4);
        let x = case.input(&shape);
        let y = case.apply(Op::Conv3d { window, groups }, &[&[x], &weights[..]].concat());
        case.check_kernel(y, &["Conv", "Depthwise"], SameBits);
    });
}

#[test]
fn transposed_convolutions() {
    cases(30, |case| {
        let (groups, outputs) = (case.size(1..=2), case.size(1..=9));
        let shape =
            [case.size(1..=2), case.size(4..=7), case.size(4..=7), groups * case.size(1..=5)];
        let (x, (mut window, taps)) = (case.input(&shape), case.window(&shape, 4));
        window.pad = window.pad.map(|pad| pad.map(|amount| amount / 2));
        let output_padding = window.stride.map(|stride| case.size(0..=stride - 1));
        let weights = case.weights(&[taps[0], taps[1], shape[3] / groups, groups * outputs], 3);
        let y = case.apply(
            Op::TransposeConv2d { window, groups, output_padding },
            &[&[x], &weights[..]].concat(),
        );
        case.check_kernel(y, &["Conv", "Depthwise"], SameBits);
    });
}

#[test]
fn fully_connected_layers() {
    cases(60, |case| {
        let (depth, outputs) = (
            if case.one_in(8) { case.size(1000..=2300) } else { case.channels() },
            case.channels(),
        );
        let shape = [case.size(1..=2), case.size(1..=if depth > 200 { 4 } else { 30 }), depth];
        let x = case.input(&shape);
        let (op, weights) = match case.size(0..=2) {
            0 => (
                Op::MatMul { transpose_a: false, transpose_b: false },
                case.weights(&[depth, outputs], 1),
            ),
            kind => {
                (Op::FullyConnected { keep_dims: kind == 1 }, case.weights(&[outputs, depth], 0))
            }
        };
        let y = case.apply(op, &[&[x], &weights[..]].concat());
        let y = case.epilogue(y);
        case.check_kernel(y, &["Conv"], SameBits);
    });
}

#[test]
fn narrow_groups() {
    cases(24, |case| {
        let (groups, inputs, outputs) =
            (case.pick(&[4, 6, 7, 16]), case.size(2..=8), case.size(1..=8));
        let shape = case.image(groups * inputs);
        let x = case.input(&shape);
        let y = case.conv(x, groups, groups * outputs, 3);
        let y = case.epilogue(y);
        case.check_kernel(y, &["Conv"], SameBits);
    });
}

#[test]
fn narrow_groups_with_long_sums_stay_in_integers() {
    let (mut case, unit) = (Case::new(1), Encoding { scale: 1.0, zero_point: 0 });
    let (groups, inputs) = (16, 4200);
    let filled = |dtype, shape: [usize; 4], code| {
        let ty = TensorType::quantized(dtype, shape, unit);
        Array::from_integers(ty, vec![code; groups * inputs])
    };
    let x = case.input_of(filled(DType::U8, [1, 1, 1, groups * inputs], 255));
    let w = case.constant_of(filled(DType::I8, [1, 1, inputs, groups], 127));
    let y = case.apply_as(Op::Conv2d { window: Window::default(), groups }, &[x, w], DType::F32);
    case.check_kernel(y, &["Conv"], SameBits);

    let program = qairn_compiler::compile(&[case.graph], Isa::detect().unwrap()).unwrap();
    let sums_bytes = |step: &Step| match &step.work {
        Work::Kernel(Kernel::Conv(conv)) => conv.shape().feed.format().size() == 1,
        _ => false,
    };
    assert!(program.graphs()[0].plan().steps.iter().any(sums_bytes));
}

#[test]
fn products_of_one_row() {
    cases(30, |case| {
        let depth = if case.one_in(6) { case.size(1030..=1100) } else { case.channels() };
        let (x, outputs) = (case.input(&[1, depth]), case.pick(&[49, 64, 65, 128, 175]));
        let weights = case.weights(&[outputs, depth], 0);
        let y = case.apply(Op::FullyConnected { keep_dims: false }, &[&[x], &weights[..]].concat());
        let y = case.epilogue(y);
        case.check_kernel(y, &["Conv"], SameBits);
    });
}

#[test]
fn four_bit_weights_take_the_integer_kernels() {
    let mut case = Case::new(1);
    let grids = [0.1, 0.2, 0.3].map(|scale| Encoding { scale, zero_point: 0 }).to_vec();
    let quant = Some(Quant::Narrow { bits: 4, axis: Some(0), encodings: grids });
    let codes = Array::from_integers(
        TensorType { dtype: DType::I8, shape: vec![3, 32], quant },
        (0..96).map(|code| code % 16 - 8),
    );
    let (x, w) = (case.dense_input(&[5, 32]), case.constant_of(codes));
    let y = case.apply(Op::FullyConnected { keep_dims: false }, &[x, w]);
    case.check_kernel(y, &["Conv"], SameBits);
}

#[test]
fn one_row_reads_four_bit_weights_as_they_are() {
    cases(36, |case| {
        case.dtypes = QUANTIZED;
        let (depth, outputs) = (case.pick(&[61, 64, 256, 1048]), case.pick(&[5, 33, 64, 175]));
        let (dtype, lowest, zero_point) = case.pick(&[
            (DType::I8, -8, 0),
            (DType::I8, -8, 3),
            (DType::U8, 0, 8),
            (DType::U8, 0, 0),
        ]);
        let ty =
            TensorType::quantized(dtype, [outputs, depth], Encoding { scale: 0.1, zero_point });
        let codes: Vec<_> =
            (0..outputs * depth).map(|_| case.rng.i64(lowest..lowest + 16)).collect();
        let (x, w) = (case.input(&[1, depth]), case.constant_of(Array::from_integers(ty, codes)));
        let y = case.apply(Op::FullyConnected { keep_dims: false }, &[x, w]);
        case.check_kernel(y, &["Conv"], SameBits);

        let program =
            qairn_compiler::compile(std::slice::from_ref(&case.graph), Isa::detect().unwrap());
        let (packed, padded) = (program.unwrap().weights().len(), outputs.next_multiple_of(16));
        assert!(packed <= padded * (depth / 2 + 24), "{packed} bytes, seed {}", case.seed);
    });
}

#[test]
fn the_largest_sums_do_not_saturate() {
    for (dtype, code, depth) in [
        (DType::U8, 255, 64),
        (DType::U8, 255, 60_000),
        (DType::U16, 65_535, 256),
        (DType::U16, 65_535, 259),
        (DType::U16, 65_535, 60_000),
    ] {
        for weight in [127, -128] {
            let (mut case, unit) = (Case::new(1), Encoding { scale: 1.0, zero_point: 0 });
            let x = case.input_of(Array::from_integers(
                TensorType::quantized(dtype, [1, depth], unit),
                vec![code; depth],
            ));
            let w = case.constant_of(Array::from_integers(
                TensorType::quantized(DType::I8, [1, depth], unit),
                vec![weight; depth],
            ));
            let y = case.apply_as(Op::FullyConnected { keep_dims: false }, &[x, w], DType::F32);
            assert_eq!(case.value(y).view().reals()[0], (code * weight * depth as i64) as f32);
            case.check_kernel(y, &["Conv"], SameBits);
        }
    }
}
