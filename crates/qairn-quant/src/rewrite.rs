//! Builds the fixed-point graph.

use std::collections::{BTreeSet, HashMap};

use qairn_ir::{Array, Graph, Node, Op, TensorId};

use crate::grid::Grid;
use crate::plan::{Plan, Role, Source, role};
use crate::round::{Format, Rounded, narrow_bias, quantize_bias, round, scale_for_bias};
use crate::statistics::Statistics;
use crate::weights::Product;
use crate::{Error, Options, Override, Progress, Watcher};

const NOT_FINITE: &str = "holds NaN or infinity, which cannot be quantized";

/// Builds fixed-point forms of one float graph.
pub struct Builder<'a> {
    float: &'a Graph,
    statistics: &'a Statistics,
    options: &'a Options,
    /// The weights of each product, by its output. They are the costly part, and the same in each form.
    rounded: HashMap<TensorId, Rounded>,
}

impl<'a> Builder<'a> {
    pub fn new(float: &'a Graph, statistics: &'a Statistics, options: &'a Options) -> Self {
        Self { float, statistics, options, rounded: HashMap::new() }
    }

    /// The grids, with 16 bits for the `raised` tensors.
    pub fn plan(&self, raised: &BTreeSet<TensorId>) -> Result<Plan, Error> {
        Plan::new(self.float, self.statistics, self.options, raised)
    }

    /// The graph on the grids of `plan`. Its tensors have the ids that they have in the float graph.
    pub fn build(&mut self, plan: &Plan, progress: Watcher) -> Result<Graph, Error> {
        let (float, is_first) = (self.float, self.rounded.is_empty());
        let result = Graph { nodes: Vec::new(), ..float.clone() };
        let mut rewriter = Rewriter {
            builder: self,
            float,
            plan,
            result,
            narrowed: HashMap::new(),
            replaced: HashMap::new(),
        };
        float.tensor_ids().for_each(|id| rewriter.tensor(id));
        for (index, node) in float.nodes.iter().enumerate() {
            rewriter.node(node)?;
            if is_first {
                progress(Progress {
                    stage: "rounding weights",
                    done: index + 1,
                    total: float.nodes.len(),
                })?;
            }
        }
        let mut result = rewriter.result;
        result.make_names_unique();
        result.verify()?;
        Ok(result)
    }

    /// The product's weights at scales no finer than `least`, if they are float.
    fn weights(&mut self, product: &Product, least: &[f32]) -> Result<Option<&Rounded>, Error> {
        let suits =
            |rounded: &Rounded| least.iter().zip(&rounded.scales).all(|(least, has)| least <= has);
        if !self.rounded.get(&product.output).is_some_and(suits)
            && let Some(weights) = product.float_weights(self.float)
        {
            let (tensor, options) = (&self.float[product.weights], self.options);
            if !weights.are_finite() {
                return Err(tensor.error(format!("it {NOT_FINITE}")).into());
            }
            let bits = match options.overrides.get(&tensor.name) {
                Some(&Override::Bits(bits)) => bits,
                _ => options.weight_bits,
            };
            if ![4, 8, 16].contains(&bits) {
                return Err(tensor
                    .error(format!("weights have 4, 8 or 16 bits, not {bits}"))
                    .into());
            }
            let format = Format::new(product, weights.inputs, bits, options);
            let moments = self.statistics.moments.get(&product.output);
            let centred = options.correct_bias
                && product.bias.is_none_or(|id| self.float[id].ty.dtype.is_float());
            self.rounded.insert(product.output, round(&weights, &format, least, moments, centred));
        }
        Ok(self.rounded.get(&product.output))
    }
}

struct Rewriter<'a, 'b> {
    builder: &'a mut Builder<'b>,
    float: &'a Graph,
    plan: &'a Plan,
    result: Graph,
    /// The copies of wide tensors that products read.
    narrowed: HashMap<TensorId, TensorId>,
    /// The latest fixed-point form of each float parameter.
    replaced: HashMap<TensorId, TensorId>,
}

impl Rewriter<'_, '_> {
    fn tensor(&mut self, id: TensorId) {
        let Some(grid) = self.plan.grid(id).filter(|_| self.plan.sources[id] != Source::Kept)
        else {
            return;
        };
        let (float, tensor) = (&self.float[id], &mut self.result[id]);
        tensor.ty = grid.with_shape(&float.ty.shape);
        let round = |values| Array::from_reals(tensor.ty.clone(), values).bytes;
        tensor.data = float.value().map(|value| round(value.reals().into_owned()));
    }

    fn node(&mut self, float: &Node) -> Result<(), Error> {
        let mut node = float.clone();
        let product = Product::of(self.float, float);
        for (position, input) in node.inputs.iter_mut().enumerate() {
            let is_rewritten = product.as_ref().is_some_and(|product| product.rewrites(position));
            if role(self.float, float, position) == Role::Factor && !is_rewritten {
                *input = self.narrow(*input);
            }
        }
        if let Some(product) = product {
            self.parameters(&product, &mut node)?;
        }
        if matches!(node.op, Op::Cast { to } if to.is_float() && self.float[node.inputs[0]].ty.is_real())
        {
            node.op = Op::Convert;
        }
        self.result.nodes.push(node);
        Ok(())
    }

    /// The tensor that a product reads in place of `id`.
    fn narrow(&mut self, id: TensorId) -> TensorId {
        let Some(grid) = self.plan.narrow_grid(id) else { return id };
        *self.narrowed.entry(id).or_insert_with(|| {
            let wide = &self.float[id];
            let name = format!("{}_8bit", wide.name);
            let copy = self.result.add_tensor(&name, grid.with_shape(&wide.ty.shape));
            let node = Node { name, op: Op::Convert, inputs: vec![id], outputs: vec![copy] };
            self.result.nodes.push(node);
            copy
        })
    }

    /// Quantizes the weights and the bias of `node`, whose other operands are done.
    fn parameters(&mut self, product: &Product, node: &mut Node) -> Result<(), Error> {
        let (float, options) = (self.float, self.builder.options);
        let stays_float = product.stays_float(float, options);
        if stays_float
            && (!options.keep_weights_quantized || options.keeps_float(&float[product.weights]))
        {
            return Ok(());
        }
        let mut bias =
            product.bias.and_then(|id| float[id].value()).map(|it| it.reals().into_owned());
        if bias.iter().flatten().any(|value| !value.is_finite()) {
            return Err(node.error(format!("its bias {NOT_FINITE}")).into());
        }
        let bias_bits = match product.bias.and_then(|id| options.overrides.get(&float[id].name)) {
            Some(&Override::Bits(bits @ (8 | 32))) => bits,
            Some(Override::Bits(bits)) => {
                return Err(node.error(format!("a bias has 8 or 32 bits, not {bits}")).into());
            }
            _ => options.bias_bits,
        };
        let input_scale = Grid::of(&self.result[node.inputs[0]].ty).map(|it| it.encoding.scale);
        let input_scale = input_scale.filter(|_| bias_bits == 32 && !stays_float);
        let least = bias.iter().flatten().zip(input_scale.into_iter().cycle());
        let least: Vec<_> = least.map(|(&bias, scale)| scale_for_bias(bias, scale)).collect();

        let mut weight_scales = None;
        if let Some(rounded) = self.builder.weights(product, &least)? {
            if let Some(errors) = &rounded.mean_errors {
                let bias = bias.get_or_insert_with(|| vec![0.0; errors.len()]);
                bias.iter_mut().zip(errors).for_each(|(bias, error)| *bias -= error);
            }
            let (value, mut scales) = (rounded.value.clone(), rounded.scales.clone());
            scales.truncate(if value.ty.encoding().is_some() { 1 } else { scales.len() });
            (node.inputs[1], weight_scales) = (self.replace(product.weights, value), Some(scales));
        }
        let is_float = product.bias.is_none_or(|id| float[id].ty.dtype.is_float());
        let Some(bias) = bias.filter(|bias| is_float && !bias.is_empty()) else { return Ok(()) };
        let weight_scales =
            weight_scales.or_else(|| product.weight_scales(&self.result[node.inputs[1]].ty));
        let bias = match input_scale.zip(weight_scales) {
            Some((input, weights)) => {
                quantize_bias(bias, &Vec::from_iter(weights.iter().map(|it| input * it)))
            }
            None if bias_bits == 8 && !stays_float => narrow_bias(bias, options.weight_schema),
            None => Array::new([bias.len()], bias),
        };
        node.inputs.truncate(2);
        node.inputs.push(match product.bias {
            Some(id) => self.replace(id, bias),
            None => self.result.add_constant(format!("{}_bias", node.name), bias),
        });
        Ok(())
    }

    /// Puts `value` in place of the float constant `id`, or beside it if another use has taken that.
    fn replace(&mut self, id: TensorId, value: Array) -> TensorId {
        let latest = self.replaced.get(&id).copied();
        let is_same = |&it: &TensorId| self.result[it].array().as_ref() == Some(&value);
        if let Some(same) = latest.filter(is_same) {
            return same;
        }
        let mut place = id;
        if self.plan.sources[id] == Source::Parameter && latest.is_none() {
            (self.result[id].ty, self.result[id].data) = (value.ty, Some(value.bytes));
        } else {
            place = self.result.add_constant(&self.float[id].name, value);
        }
        self.replaced.insert(id, place);
        place
    }
}
