//! Constant weights, and the arithmetic that they call for.

use qairn_ir::arithmetic::Rescale;
use qairn_ir::{Array, DType, Encoding, Node, TensorId};
use qairn_kernels::{Format, IntegerWeights, Symmetry, Weights, Window};

use super::Lowering;
use super::chain::Values;
use crate::link::format_of;
use crate::view::View;

/// Weights with what each output channel needs, in integers if the sums are sure to fit.
pub(super) struct Filter {
    /// The tensor that `values` are, if they are one.
    pub source: Option<TensorId>,
    pub values: Array,
    pub transposed: bool,
    pub addends: Vec<f32>,
    pub integer: Option<IntegerFilter>,
}

#[derive(Clone, PartialEq)]
pub(super) struct IntegerFilter {
    pub unsigned: bool,
    pub zero_points: Vec<i32>,
    pub multipliers: Vec<f32>,
}

impl Filter {
    /// With the bytes as they are stored.
    fn weights(&self) -> Weights<'_> {
        let integer =
            self.integer.as_ref().map(|IntegerFilter { unsigned, zero_points, multipliers }| {
                IntegerWeights { unsigned: *unsigned, zero_points, multipliers }
            });
        Weights {
            bytes: &self.values.bytes,
            transposed: self.transposed,
            addends: &self.addends,
            integer,
        }
    }

    /// The same filter with each code in the upper half of its byte, if all have just 4 bits.
    /// Scaling by 16 changes no bit of a result.
    pub(super) fn in_nibbles(&self) -> Option<Self> {
        let integer = self.integer.as_ref()?;
        let lowest = if integer.unsigned { 0 } else { -8 };
        let fits = |code: u8| code.wrapping_sub(lowest as u8) < 16;
        let has_zero = |zero: &i32| (lowest..lowest + 16).contains(zero);
        let depth = self.values.bytes.len() / self.addends.len();
        let is_narrow = self
            .values
            .bytes
            .chunks(4096)
            .all(|codes| codes.iter().fold(true, |all, &code| all & fits(code)));
        (is_narrow && integer.zero_points.iter().all(has_zero) && sums_fit(depth, 257, 256)).then(
            || Self {
                source: self.source,
                values: Array {
                    ty: self.values.ty.clone(),
                    bytes: self.values.bytes.iter().map(|code| code << 4).collect(),
                },
                transposed: self.transposed,
                addends: self.addends.clone(),
                integer: Some(IntegerFilter {
                    unsigned: integer.unsigned,
                    zero_points: integer.zero_points.iter().map(|zero| 16 * zero).collect(),
                    multipliers: integer
                        .multipliers
                        .iter()
                        .map(|multiplier| multiplier / 16.0)
                        .collect(),
                }),
            },
        )
    }

    pub(super) fn is_asymmetric(&self) -> bool {
        self.weights().integer.is_some_and(IntegerWeights::is_asymmetric)
    }

    pub(super) fn symmetry(&self, format: Format) -> Symmetry {
        match format {
            _ if self.is_asymmetric() => Symmetry::Asymmetric,
            Format::U16(_) if self.largest_sum(format) <= i32::MAX as usize => {
                Symmetry::SymmetricAndSmall
            }
            _ => Symmetry::Symmetric,
        }
    }

    /// The largest size that a sum of these symmetric codes with any inputs can have.
    pub(super) fn largest_sum(&self, format: Format) -> usize {
        let (weights, outputs) = (self.weights(), self.addends.len());
        let depth = weights.bytes.len() / outputs;
        // For each output, the sum of its negative weights and of its positive ones.
        let mut totals = vec![[0; 2]; outputs];
        let flip = if weights.integer.is_some_and(|integer| integer.unsigned) { 0x80 } else { 0 };
        let add = |[negative, positive]: &mut [u32; 2], &code: &u8| {
            let weight = i32::from((code ^ flip) as i8);
            *negative += weight.min(0).unsigned_abs();
            *positive += weight.max(0).unsigned_abs();
        };
        if self.transposed {
            for (total, codes) in totals.iter_mut().zip(weights.bytes.chunks(depth)) {
                codes.iter().for_each(|code| add(total, code));
            }
        } else {
            for codes in weights.bytes.chunks(outputs) {
                totals.iter_mut().zip(codes).for_each(|(total, code)| add(total, code));
            }
        }
        let [low, high] = format.range().map(|steps| steps.abs() as usize);
        let extremes = |[negative, positive]: [usize; 2]| {
            [positive * high + negative * low, positive * low + negative * high]
        };
        totals
            .into_iter()
            .map(|total| total.map(|sum| sum as usize))
            .flat_map(extremes)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn values(&self) -> Values {
        let Some(integer) = &self.integer else { return Values::Reals };
        Values::Steps {
            bounded: std::iter::zip(&integer.multipliers, &self.addends)
                .all(|(&multiplier, &addend)| is_bounded(multiplier, addend)),
        }
    }
}

/// Whether any `i32` sum is still one after rescaling.
pub(super) fn is_bounded(multiplier: f32, addend: f32) -> bool {
    multiplier < 0.5 && addend.abs() < 1e9
}

/// Whether `depth` products of an input of up to `largest_input` and a weight of up to
/// `largest_weight` steps fit the `i32` that sums them.
pub(super) fn sums_fit(depth: usize, largest_input: usize, largest_weight: usize) -> bool {
    depth.saturating_mul(largest_input * largest_weight) <= i32::MAX as usize
}

impl Lowering<'_> {
    pub(super) fn filter(
        &self,
        node: &Node,
        channel_axis: usize,
        largest_input: usize,
    ) -> Option<Filter> {
        let (x, output) = (self.ty(node.inputs[0]), self.ty(node.outputs[0]));
        format_of(x).and(format_of(output))?;
        let (source, weights) = (Some(node.inputs[1]), self.graph[node.inputs[1]].array()?);
        let channels = weights.ty.shape[channel_axis];
        let bias = match node.inputs.get(2) {
            Some(&bias) => self.graph[bias].value()?.reals().into_owned(),
            None => vec![0.0; channels],
        };
        let (unsigned, depth) = (weights.ty.dtype == DType::U8, weights.ty.elements() / channels);
        let largest_weight = |grid: &Encoding| {
            128 + (grid.zero_point - if unsigned { 128 } else { 0 }).unsigned_abs() as usize
        };
        let grids = weights.ty.encodings_along(channel_axis).filter(|grids| {
            weights.ty.dtype.size() == 1
                && grids.iter().all(|grid| sums_fit(depth, largest_input, largest_weight(grid)))
        });
        let Some((input, grids)) = x.encoding().zip(grids) else {
            return Some(Filter {
                source,
                values: weights,
                transposed: false,
                addends: bias,
                integer: None,
            });
        };
        let rescales = grids
            .iter()
            .zip(bias)
            .map(|(grid, bias)| Rescale::product(input.scale, grid.scale, bias, output.encoding()));
        let (multipliers, addends) =
            rescales.map(|rescale| (rescale.multiplier, rescale.addend)).unzip();
        let integer = IntegerFilter {
            unsigned,
            zero_points: grids.iter().map(|grid| grid.zero_point).collect(),
            multipliers,
        };
        Some(Filter { source, values: weights, transposed: false, addends, integer: Some(integer) })
    }

    /// The filter as `pack` lays it out for `form`. Layers that share weights, as the steps of a
    /// recurrent one do, share the packing too.
    pub(super) fn packed(
        &mut self,
        filter: &Filter,
        form: Form,
        pack: impl FnOnce(&Weights) -> Vec<u8>,
    ) -> View {
        let key = filter
            .source
            .map(|source| (source, (form, filter.addends.clone(), filter.integer.clone())));
        let known = key.as_ref().and_then(|(source, key)| {
            self.packings.get(source)?.iter().find(|(known, _)| known == key)
        });
        if let Some((_, view)) = known {
            return view.clone();
        }
        let floats = filter.integer.is_none().then(|| filter.values.view().reals());
        let bytes = floats.as_deref().map_or(&filter.values.bytes[..], bytemuck::cast_slice);
        let packed = pack(&Weights { bytes, ..filter.weights() });
        let view = self.constant(Array::new([packed.len()], packed));
        if let Some((source, key)) = key {
            self.packings.entry(source).or_default().push((key, view.clone()));
        }
        view
    }
}

/// All that decides a kernel's layout of given weights: its name, its window, its input, and their
/// order.
pub(super) type Form = (&'static str, Window, Format, bool);

/// One way in which a tensor of weights has been packed.
pub(super) type Packing = ((Form, Vec<f32>, Option<IntegerFilter>), View);
