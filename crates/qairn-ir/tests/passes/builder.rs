//! Builds graphs as naively as an importer does, and compares them with their simplified form.

use fastrand::Rng;
use qairn_ir::passes::{Options, simplify};
use qairn_ir::*;

pub const TO_LAST: [usize; 4] = [0, 2, 3, 1];
pub const TO_FIRST: [usize; 4] = [0, 3, 1, 2];

pub struct Builder {
    pub graph: Graph,
    pub rng: Rng,
}

impl Builder {
    pub fn new() -> Self {
        Self::seeded(0)
    }

    pub fn seeded(seed: u64) -> Self {
        let rng = Rng::with_seed(seed);
        Self { graph: Graph::new(format!("seed {seed}")), rng }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.usize(..bound)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn shape(&self, x: TensorId) -> Vec<usize> {
        self.graph[x].ty.shape.clone()
    }

    fn name(&self) -> String {
        format!("t{}", self.graph.tensors.len())
    }

    fn noise(&mut self, shape: &[usize]) -> Array {
        let values = (0..shape.iter().product()).map(|_| self.rng.f32() * 2.0 - 1.0);
        Array::new(shape, values.collect::<Vec<f32>>())
    }

    pub fn input(&mut self, shape: &[usize]) -> TensorId {
        self.graph.add_input(self.name(), TensorType::new(DType::F32, shape))
    }

    pub fn constant(&mut self, value: Array) -> TensorId {
        self.graph.add_constant(self.name(), value)
    }

    pub fn weight(&mut self, shape: &[usize]) -> TensorId {
        let value = self.noise(shape);
        self.constant(value)
    }

    pub fn ops(&mut self, op: Op, inputs: &[TensorId]) -> Vec<TensorId> {
        self.graph.add_node(self.name(), op, inputs).unwrap()
    }

    pub fn op(&mut self, op: Op, inputs: &[TensorId]) -> TensorId {
        self.ops(op, inputs)[0]
    }

    /// Gives a tensor, and the node that produces it, a name from the source model.
    pub fn named(&mut self, name: &str, x: TensorId) -> TensorId {
        self.graph[x].name = name.into();
        if let Some(node) = self.graph.nodes.iter_mut().find(|node| node.outputs == [x]) {
            node.name = name.into();
        }
        x
    }

    pub fn unary(&mut self, function: Unary, x: TensorId) -> TensorId {
        self.op(Op::Unary(function), &[x])
    }

    pub fn binary(&mut self, a: TensorId, function: Binary, b: TensorId) -> TensorId {
        self.op(Op::Binary(function), &[a, b])
    }

    pub fn with_number(&mut self, x: TensorId, function: Binary, number: f32) -> TensorId {
        let number = self.constant(Array::new([], vec![number]));
        self.binary(x, function, number)
    }

    pub fn with_weight(&mut self, x: TensorId, function: Binary, shape: &[usize]) -> TensorId {
        let weight = self.weight(shape);
        self.binary(x, function, weight)
    }

    pub fn transpose(&mut self, x: TensorId, perm: &[usize]) -> TensorId {
        self.op(Op::Transpose { perm: perm.to_vec() }, &[x])
    }

    pub fn reshape(&mut self, x: TensorId, shape: &[usize]) -> TensorId {
        self.op(Op::Reshape { shape: shape.to_vec() }, &[x])
    }

    pub fn reduce(&mut self, kind: Reduction, x: TensorId, axes: &[usize]) -> TensorId {
        self.op(Op::Reduce { kind, axes: axes.to_vec(), keep_dims: true }, &[x])
    }

    pub fn matmul(&mut self, a: TensorId, b: TensorId) -> TensorId {
        self.op(Op::MatMul { transpose_a: false, transpose_b: false }, &[a, b])
    }

    /// `x @ w + b`.
    pub fn linear(&mut self, x: TensorId, features: usize) -> TensorId {
        let w = self.weight(&[*self.shape(x).last().unwrap(), features]);
        let product = self.matmul(x, w);
        self.with_weight(product, Binary::Add, &[features])
    }

    /// Applies a channels-last op to a channels-first image or sequence.
    pub fn channels_first(&mut self, op: Op, x: TensorId, others: &[TensorId]) -> TensorId {
        if let [batch, channels, length] = self.shape(x)[..] {
            let image = self.reshape(x, &[batch, channels, 1, length]);
            let y = self.channels_first(op, image, others);
            let shape = self.shape(y);
            return self.reshape(y, &[batch, shape[1], shape[3]]);
        }
        let x = self.transpose(x, &TO_LAST);
        let y = self.op(op, &[&[x], others].concat());
        self.transpose(y, &TO_FIRST)
    }

    /// A convolution that keeps the image's size, with `w` as `[O,I,kH,kW]`.
    pub fn conv_with(&mut self, x: TensorId, w: TensorId, bias: Option<TensorId>) -> TensorId {
        let shape = self.shape(w);
        let window = Window { pad: [[shape[2] / 2; 2], [shape[3] / 2; 2]], ..Window::default() };
        let w = self.transpose(w, &[2, 3, 1, 0]);
        let others: Vec<_> = [w].into_iter().chain(bias).collect();
        self.channels_first(Op::Conv2d { window, groups: 1 }, x, &others)
    }

    pub fn conv(&mut self, x: TensorId, channels: usize) -> TensorId {
        let w = self.weight(&[channels, self.shape(x)[1], 1, 3]);
        let bias = (self.below(2) == 0).then(|| self.weight(&[channels]));
        self.conv_with(x, w, bias)
    }

    pub fn batch_norm(&mut self, x: TensorId) -> TensorId {
        let parameters = [(); 2].map(|()| self.weight(&[self.shape(x)[1]]));
        self.channels_first(Op::BatchNorm, x, &parameters)
    }

    pub fn pool(&mut self, kind: PoolKind, x: TensorId) -> TensorId {
        let pool = Pool { kind, size: [1, 2], window: Window::default(), ceil: false };
        self.channels_first(Op::Pool2d(pool), x, &[])
    }

    /// Simplifies the graph with these outputs, and checks all that must hold of any result.
    pub fn simplified(self, outputs: &[TensorId]) -> Graph {
        self.simplified_with(outputs, &Options::default(), 1e-4)
    }

    /// `tolerance` is a share of each output's largest value.
    pub fn simplified_with(
        mut self,
        outputs: &[TensorId],
        options: &Options,
        tolerance: f32,
    ) -> Graph {
        self.graph.outputs = outputs.to_vec();
        let before = self.graph.clone();
        before.verify().unwrap();
        let mut after = before.clone();
        simplify(&mut after, options).unwrap();
        let both = || format!("{before}\n{after}");
        after.verify().unwrap_or_else(|error| panic!("{error}\n{}", both()));

        let interface = |graph: &Graph| {
            let lists = [&graph.inputs, &graph.outputs, &graph.optional];
            lists.map(|ids| ids.iter().map(|&id| graph[id].clone()).collect::<Vec<_>>())
        };
        assert_eq!(interface(&before), interface(&after));
        assert!(transposed_bytes(&after) <= transposed_bytes(&before), "{}", both());

        let inputs: Vec<_> =
            before.inputs.iter().map(|&id| self.noise(&before[id].ty.shape)).collect();
        let inputs: Vec<_> = inputs.iter().map(Array::view).collect();
        let [expected, found] =
            [&before, &after].map(|graph| interpreter::run(graph, &inputs).unwrap());
        for (expected, found) in expected.iter().zip(&found) {
            let (expected, found) = (expected.view().reals(), found.view().reals());
            let bound =
                tolerance * expected.iter().fold(1.0, |most: f32, value| most.max(value.abs()));
            for (expected, found) in expected.iter().zip(found.iter()) {
                assert!((expected - found).abs() <= bound, "{found} is not {expected}\n{}", both());
            }
        }
        after
    }
}

pub fn transposed_bytes(graph: &Graph) -> usize {
    let transposes = graph.nodes.iter().filter(|node| matches!(node.op, Op::Transpose { .. }));
    transposes.map(|node| graph[node.outputs[0]].ty.byte_len()).sum()
}

/// The names of the graph's ops, in order.
pub fn ops(graph: &Graph) -> String {
    graph.nodes.iter().map(|node| node.op.name()).collect::<Vec<_>>().join(" ")
}

pub fn count(graph: &Graph, op: &str) -> usize {
    graph.nodes.iter().filter(|node| node.op.name() == op).count()
}

/// The names of a node's inputs and then its outputs.
pub fn port_names(graph: &Graph, node: usize) -> Vec<&str> {
    let node = &graph.nodes[node];
    node.inputs.iter().chain(&node.outputs).map(|&id| graph[id].name.as_str()).collect()
}
