//! Whatever the op and the types, nothing panics, and what the rules accept gives its declared types.

use std::collections::BTreeMap;

use fastrand::Rng;
use qairn_ir::interpreter::evaluate;
use qairn_ir::recurrent::{Given, Gru, Lstm, Sequence};
use qairn_ir::*;

const KINDS: usize = 53;

/// Mostly small values that agree with one another, so that the rules often pass.
struct Dice {
    rng: Rng,
    rank: usize,
    favourite: usize,
    plain: DType,
}

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.rng.usize(..bound)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    fn size(&mut self) -> usize {
        match self.below(40) {
            0 => self.pick(&[usize::MAX, usize::MAX / 2 + 1, 1 << 32, MAX_ELEMENTS, 1 << 31]),
            1..12 => self.below(5),
            _ => self.favourite,
        }
    }

    fn axis(&mut self) -> usize {
        if self.flag() { self.below(self.rank + 1) } else { self.size() }
    }

    fn real(&mut self) -> f32 {
        self.pick(&[0.0, 1.0, 0.5, -2.0, 1e-40, f32::MAX, f32::NEG_INFINITY, f32::NAN])
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        let len = if self.below(4) == 0 { self.below(4) } else { self.rank };
        (0..len).map(|_| item(self)).collect()
    }

    fn sizes<const N: usize>(&mut self) -> [usize; N] {
        std::array::from_fn(|_| self.size())
    }

    fn window<const N: usize>(&mut self) -> Window<N> {
        Window { stride: self.sizes(), dilation: self.sizes(), pad: [(); N].map(|()| self.sizes()) }
    }

    fn pool<const N: usize>(&mut self) -> Pool<N> {
        let average = PoolKind::Average { count_padding: self.flag() };
        let kind = self.pick(&[PoolKind::Max, average]);
        Pool { kind, size: self.sizes(), window: self.window(), ceil: self.flag() }
    }

    fn axes(&mut self) -> Vec<usize> {
        (0..self.rank).filter(|_| self.flag()).collect()
    }

    fn dtype(&mut self) -> DType {
        use DType::*;
        self.pick(&[F32, F16, I8, U8, I16, U16, I32, U32, I64, U64, Bool])
    }

    fn encoding(&mut self) -> Encoding {
        let scale = if self.below(8) == 0 { self.real() } else { 0.5 };
        Encoding { scale, zero_point: self.pick(&[0, 0, 1, 3, 100, -1]) }
    }

    fn ty(&mut self, shape: Vec<usize>) -> TensorType {
        let axis = self.axis();
        let len = shape.get(axis).map_or(1, |&len| len.min(9));
        let quant = match self.below(8) {
            0..4 => return TensorType::new(self.plain, shape),
            4 => None,
            5 => Some(Quant::PerAxis { axis, encodings: vec![self.encoding(); len] }),
            _ => Some(Quant::PerTensor(self.encoding())),
        };
        TensorType { dtype: self.dtype(), shape, quant }
    }

    fn value(&mut self, ty: TensorType) -> Array {
        let count = ty.elements();
        if ty.dtype.is_float() {
            return Array::from_reals(ty, (0..count).map(|_| self.real()).collect());
        }
        let choices = [0, 0, 0, 0, 1, -1, 2, i64::MIN, i64::MAX];
        Array::from_integers(ty, (0..count).map(|_| self.pick(&choices)).collect::<Vec<_>>())
    }

    /// The slots of a layer that has its weights and some of the rest, and a rank for each.
    fn slots(
        &mut self,
        count: usize,
        rank: impl Fn(usize) -> (usize, bool),
    ) -> (Given, Vec<usize>) {
        let filled =
            |slot| (slot < count && (rank(slot).1 || self.below(8) == 0)).then(|| rank(slot).0);
        Given::pack(&std::array::from_fn::<_, { Lstm::SLOTS }, _>(filled))
    }

    /// An op, and the ranks that its inputs would most likely pass with.
    fn op(&mut self, kind: usize) -> (Op, Vec<usize>) {
        use {Binary::*, Reduction::*, Unary::*};
        let (rank, axis, size, flag, other) =
            (self.rank, self.axis(), self.size(), self.flag(), self.flag());
        let (real, axes, block) = (self.real(), self.axes(), self.sizes());
        let (groups, width) = (self.pick(&[1, size]), axes.len());
        let reduction = self.pick(&[Sum, Mean, Reduction::Max, Reduction::Min, Product]);
        let order = self.pick(&[BlockOrder::ChannelFirst, BlockOrder::ChannelLast]);
        let sequence = Sequence { reverse: self.flag(), time_major: self.flag() };
        let (op, ranks): (Op, &[usize]) = match kind {
            0 => (Op::Conv2d { window: self.window(), groups }, &[4, 4, 1]),
            1 => (Op::Conv3d { window: self.window(), groups }, &[5, 5, 1]),
            2 => (
                Op::TransposeConv2d { window: self.window(), groups, output_padding: block },
                &[4, 4, 1],
            ),
            3 => (Op::FullyConnected { keep_dims: flag }, &[rank, 2, 1]),
            4 => (Op::MatMul { transpose_a: flag, transpose_b: other }, &[rank, 3, 1]),
            5 => (Op::Pool2d(self.pool()), &[4]),
            6 => (Op::Pool3d(self.pool()), &[5]),
            7 => (Op::BatchNorm, &[rank, 1, 1]),
            8 => (Op::LayerNorm { epsilon: real, axes }, &[rank, width, width]),
            9 => (Op::RmsNorm { epsilon: real, axes }, &[rank, width]),
            10 => (Op::GroupNorm { epsilon: real, groups }, &[rank, 1, 1]),
            11 => (Op::L2Norm { axis, epsilon: real }, &[rank]),
            12 => (Op::Lrn { alpha: real, beta: real, bias: real, radius: size }, &[rank]),
            13 => (Op::Softmax { axis, beta: real, log: flag }, &[rank]),
            14 => {
                let clamp = Clamp { min: real, max: self.real() };
                (
                    Op::Unary(self.pick(&[Abs, Neg, Not, Sign, Round, Log, HardSwish, clamp])),
                    &[rank],
                )
            }
            15 => {
                let functions =
                    [Add, Mul, Div, FloorDiv, Mod, Pow, SquaredDifference, Prelu, Less, Xor];
                (Op::Binary(self.pick(&functions)), &[rank, width])
            }
            16 => (Op::Select, &[rank, width, rank]),
            17 => (Op::Reduce { kind: reduction, axes, keep_dims: flag }, &[rank]),
            18 => (Op::Arg { largest: flag, axis, keep_dims: other }, &[rank]),
            19 => (Op::TopK { k: size, largest: flag }, &[rank]),
            20 => (Op::CumulativeSum { axis, exclusive: flag, reverse: other }, &[rank]),
            21 => (self.pick(&[Op::Convert, Op::Reinterpret]), &[rank]),
            22 => (Op::Cast { to: self.dtype() }, &[rank]),
            23 => (Op::Reshape { shape: self.list(Self::size) }, &[rank]),
            24 => (Op::Transpose { perm: self.list(Self::axis) }, &[rank]),
            25 => (Op::Concat { axis }, &[rank; 3]),
            26 => (Op::Split { axis, sizes: self.list(Self::size) }, &[rank]),
            27 => {
                let range = |dice: &mut Self| SliceRange {
                    start: dice.axis(),
                    len: dice.size(),
                    step: dice.pick(&[1, 1, -1, 2, 0, isize::MIN, isize::MAX]),
                };
                (Op::Slice { ranges: self.list(range) }, &[rank])
            }
            28 => (Op::Tile { multiples: self.list(Self::size) }, &[rank]),
            29 => {
                let modes =
                    [PadMode::Constant(real), PadMode::Edge, PadMode::Reflect, PadMode::Symmetric];
                (Op::Pad { mode: self.pick(&modes), amounts: self.list(Self::sizes) }, &[rank])
            }
            30 if flag => (Op::Gather { axis }, &[rank, width]),
            30 => (Op::GatherElements { axis }, &[rank; 2]),
            31 => (Op::GatherNd { batch_dims: axis }, &[rank, width]),
            32 if flag => {
                (Op::ScatterNd { reduction: other.then_some(reduction) }, &[rank, 2, width])
            }
            32 => (Op::ScatterElements { axis, reduction: other.then_some(reduction) }, &[rank; 3]),
            33 => (Op::OneHot { depth: size, axis, on: real, off: 0.0 }, &[rank]),
            34 if flag => (Op::DepthToSpace { block, order }, &[4]),
            34 => (Op::SpaceToDepth { block, order }, &[4]),
            35 => {
                let cubic = Interpolation::Cubic { coefficient: real, exclude_outside: flag };
                let nearest = Interpolation::Nearest(NearestRounding::Ceil);
                let interpolation = self.pick(&[nearest, Interpolation::Linear, cubic]);
                let coordinates = self.pick(&[Coordinates::HalfPixel, Coordinates::AlignCorners]);
                (Op::Resize { size: block, interpolation, coordinates }, &[4])
            }
            36 => {
                let padding =
                    self.pick(&[GridPadding::Zeros, GridPadding::Border, GridPadding::Reflect]);
                (Op::GridSample { nearest: flag, padding, align_corners: other }, &[4, 4])
            }
            37 => {
                let rule =
                    Suppression { iou_threshold: real, score_threshold: 0.0, max_per_class: size };
                (Op::NonMaxSuppression(rule), &[3, 3])
            }
            // Their operands seldom agree, so they get more turns.
            39 | 41.. => {
                let rule =
                    Suppression { iou_threshold: real, score_threshold: 0.0, max_per_class: size };
                let classes =
                    Classes { background: axis, lists_background: flag, counts_background: other };
                let (total, divisors) = (block[0], [real; 4]);
                let (op, ranks) = self.pick(&[
                    (
                        Detection::RoiAlign {
                            size: block,
                            ratio: [real; 2],
                            samples: [size; 2],
                            aligned: flag,
                        },
                        &[4, 2, 1][..],
                    ),
                    (
                        Detection::MultiClassNms {
                            iou_threshold: real,
                            score_threshold: 0.0,
                            total,
                        },
                        &[3, 3, 2],
                    ),
                    (Detection::CombinedNms { rule, total, clip: flag }, &[4, 3]),
                    (Detection::DetectionOutput { rule, total, divisors, classes }, &[3, 3, 2]),
                ]);
                (Op::Detection(op), ranks)
            }
            38 => {
                let (given, ranks) = self.slots(Lstm::SLOTS, |slot| match slot {
                    0 => (2 + usize::from(flag), true),
                    1..=6 => (2, true),
                    16 | 17 => (2, other),
                    10 | 11 | 22 => (2, false),
                    _ => (1, false),
                });
                return (
                    Op::Lstm(Lstm { cell_clip: Some(real), ..Lstm::new(given, sequence) }),
                    ranks,
                );
            }
            _ => {
                let (given, ranks) = self.slots(Gru::SLOTS, |slot| match slot {
                    0 | 13 => (3, slot == 0),
                    1..=6 => (2, true),
                    _ => (1, false),
                });
                let activations = Default::default();
                return (
                    Op::Gru(Gru { given, sequence, linear_before_reset: flag, activations }),
                    ranks,
                );
            }
        };
        (op, ranks.to_vec())
    }

    fn inputs(&mut self, mut ranks: Vec<usize>) -> Vec<TensorType> {
        match self.below(12) {
            0 => ranks = self.list(|dice| dice.below(6)),
            1 | 2 => ranks.truncate(2),
            _ => {}
        }
        // A layer's many operands hardly ever agree unless most of them are regular.
        let irregular = ranks.len().div_ceil(4).pow(3);
        let input = |rank| {
            if self.below(irregular) > 0 {
                return TensorType::new(DType::F32, vec![self.favourite; rank]);
            }
            let shape = (0..rank).map(|_| self.size()).collect();
            self.ty(shape)
        };
        ranks.into_iter().map(input).collect()
    }
}

/// Whether the op was evaluated.
fn attempt(dice: &mut Dice, op: &Op, inputs: &[TensorType]) -> bool {
    let types: Vec<_> = inputs.iter().collect();
    let Ok(inferred) = op.infer(&types) else {
        return false;
    };
    let declare = |ty: TensorType| if dice.below(3) == 0 { dice.ty(ty.shape) } else { ty };
    let outputs: Vec<_> = inferred.into_iter().map(declare).collect();
    let outputs: Vec<_> = outputs.iter().collect();
    if op.verify(&types, &outputs).is_err()
        || types.iter().chain(&outputs).any(|ty| ty.elements() > 2000)
    {
        return false;
    }
    let values: Vec<_> = inputs.iter().map(|ty| dice.value(ty.clone())).collect();
    let views: Vec<_> = values.iter().map(Array::view).collect();
    let Ok(results) = evaluate(op, &views, &outputs) else {
        return false;
    };
    let found: Vec<_> = results.iter().map(|result| (&result.ty, result.bytes.len())).collect();
    let declared: Vec<_> = outputs.iter().map(|&ty| (ty, ty.byte_len())).collect();
    assert_eq!(found, declared, "{op} of {inputs:?}");
    true
}

#[test]
fn random_nodes_are_refused_or_evaluated() {
    let rng = Rng::with_seed(0);
    let mut dice = Dice { rng, rank: 0, favourite: 0, plain: DType::F32 };
    let mut evaluated = BTreeMap::new();
    for case in 0..KINDS * 4000 {
        (dice.rank, dice.favourite) = (dice.below(5), dice.pick(&[0, 1, 1, 2, 2, 2, 4]));
        dice.plain = if dice.flag() { DType::F32 } else { dice.dtype() };
        let (op, ranks) = dice.op(case % KINDS);
        let inputs = dice.inputs(ranks);
        *evaluated.entry(op.name()).or_insert(0) += usize::from(attempt(&mut dice, &op, &inputs));
    }
    assert!(evaluated.values().all(|&count| count > 0), "{evaluated:?}");
}
