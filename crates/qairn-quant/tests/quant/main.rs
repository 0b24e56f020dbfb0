//! Tests of calibration and quantization, on the reference interpreter.

mod calibration;
mod cases;
mod options;
mod recipe;
mod rules;
mod weights;

use fastrand::Rng;
use qairn_ir::*;
use qairn_quant::{Error, Method, Options, Quantized, Quantizer, Runner};

/// One value for each of a graph's inputs.
type Sample = Vec<Array>;

/// A graph under construction, with a source of random values.
struct Net {
    graph: Graph,
    rng: Rng,
}

impl Net {
    fn new() -> Self {
        Self { graph: Graph::new("net"), rng: Rng::with_seed(7) }
    }

    fn input(&mut self, name: &str, shape: &[usize]) -> TensorId {
        self.graph.add_input(name, TensorType::new(DType::F32, shape))
    }

    fn constant(&mut self, shape: &[usize], values: &[f32]) -> TensorId {
        let name = format!("c{}", self.graph.tensors.len());
        self.graph.add_constant(name, Array::new(shape, values.to_vec()))
    }

    /// A constant with values up to `size` on either side of zero.
    fn random(&mut self, shape: &[usize], size: f32) -> TensorId {
        let values = uniform(&mut self.rng, shape, -size, size);
        self.constant(shape, &values.view().reals())
    }

    fn add(&mut self, name: &str, op: Op, inputs: &[TensorId]) -> TensorId {
        self.graph.add_node(name, op, inputs).unwrap()[0]
    }

    /// A fully connected layer with random weights.
    fn dense(&mut self, name: &str, x: TensorId, outputs: usize) -> TensorId {
        let inputs = *self.graph[x].ty.shape.last().unwrap();
        let weights = self.random(&[outputs, inputs], (3.0 / inputs as f32).sqrt());
        let bias = self.random(&[outputs], 0.1);
        self.add(name, DENSE, &[x, weights, bias])
    }

    fn finish(self, outputs: &[TensorId]) -> Graph {
        Graph { outputs: outputs.into(), ..self.graph }
    }
}

const DENSE: Op = Op::FullyConnected { keep_dims: true };
const RELU: Op = Op::Unary(Unary::RELU);
const ADD: Op = Op::Binary(Binary::Add);

fn softmax(axis: usize) -> Op {
    Op::Softmax { axis, beta: 1.0, log: false }
}

fn uniform(rng: &mut Rng, shape: &[usize], min: f32, max: f32) -> Array {
    let count = shape.iter().product();
    Array::new(shape, (0..count).map(|_| min + (max - min) * rng.f32()).collect())
}

/// Samples of a graph whose inputs are all float.
fn samples(graph: &Graph, count: usize, min: f32, max: f32) -> Vec<Sample> {
    let mut rng = Rng::with_seed(count as u64);
    let mut value = |&id: &TensorId| uniform(&mut rng, &graph[id].ty.shape, min, max);
    (0..count).map(|_| graph.inputs.iter().map(&mut value).collect()).collect()
}

fn run(graph: &Graph, sample: &Sample) -> Vec<Vec<f32>> {
    let outputs = interpreter::run(graph, &sample.iter().map(Array::view).collect::<Vec<_>>());
    outputs.unwrap().iter().map(|output| output.view().reals().into_owned()).collect()
}

fn passed(ty: &TensorType) -> TensorType {
    TensorType::new(if ty.is_real() { DType::F32 } else { ty.dtype }, &*ty.shape)
}

fn engine(graph: Graph) -> Result<Vec<Runner>, String> {
    let types: Vec<_> = graph.types(&graph.inputs).into_iter().map(passed).collect();
    Ok(vec![Box::new(move |inputs, outputs| {
        let views = types.iter().zip(inputs).map(|(ty, bytes)| ArrayView { ty, bytes });
        let results = interpreter::run(&graph, &Vec::from_iter(views)).unwrap();
        for (to, from) in outputs.iter_mut().zip(results) {
            match from.ty.is_real() {
                true => to.copy_from_slice(bytemuck::cast_slice(&from.view().reals())),
                false => to.copy_from_slice(&from.bytes),
            }
        }
        Ok(())
    })])
}

fn quantize(graph: &Graph, samples: &[Sample], options: &Options) -> Result<Quantized, Error> {
    let mut quantizer = Quantizer::new(graph, options, &engine)?;
    for (index, sample) in samples.iter().enumerate() {
        quantizer.observe(index + 1, &Vec::from_iter(sample.iter().map(|it| &it.bytes[..])))?;
    }
    quantizer.finish(&mut |_| Ok(()))
}

fn quantized_with(graph: &Graph, samples: &[Sample], options: &Options) -> Graph {
    quantize(graph, samples, options).unwrap().graph
}

fn quantized(graph: &Graph, samples: &[Sample]) -> Graph {
    quantized_with(graph, samples, &Options::default())
}

/// The signal-to-noise ratio of the first output in dB.
fn decibels(float: &Graph, quantized: &Graph, samples: &[Sample]) -> f32 {
    let (mut signal, mut noise) = (0.0, 0.0);
    for sample in samples {
        for (exact, found) in run(float, sample)[0].iter().zip(&run(quantized, sample)[0]) {
            signal += exact * exact;
            noise += (exact - found).powi(2);
        }
    }
    10.0 * (signal / noise).log10()
}

fn type_of<'a>(graph: &'a Graph, name: &str) -> &'a TensorType {
    &graph.tensors.iter().find(|tensor| tensor.name == name).expect(name).ty
}

/// The types of the operands of the node of this name.
fn operands<'a>(graph: &'a Graph, name: &str) -> Vec<&'a TensorType> {
    graph.types(&graph.nodes.iter().find(|node| node.name == name).expect(name).inputs)
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}
