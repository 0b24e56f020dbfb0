//! Marks the listed tensors as a source model would, by quantizing and dequantizing them. The passes
//! that fold such pairs into ops do the rest, and also spread encodings across ops that move data.

use std::collections::{BTreeSet, HashMap, HashSet, hash_map};
use std::mem::take;

use qairn_ir::{Array, DType, Graph, Node, Op, TensorId, TensorType, Unary, interpreter, passes};

use super::entry::{Entry, Grids};
use super::{Applied, Encodings, Error};
use crate::RESCALED_SUFFIXES;
use crate::names::{some_of, source_name};
use crate::weights::Product;

impl Encodings {
    /// Gives the tensors of `graph` the encodings that are listed under their names.
    ///
    /// Simplify the graph afterwards. Before, only a graph fresh from an importer still has every name
    /// and value of its source.
    pub fn apply(&self, graph: &mut Graph) -> Result<Applied, Error> {
        graph.verify()?;
        let numbers =
            graph.tensors.iter().filter_map(|it| it.name.rsplit_once('~')?.1.parse::<u32>().ok());
        let mut marker = Marker {
            encodings: self,
            graph: graph.clone(),
            found: BTreeSet::new(),
            done: HashSet::new(),
            last_heir: numbers.max().unwrap_or(0) as usize,
        };
        let named = graph.tensor_ids().filter_map(|id| marker.entry(id));
        marker.found = named.map(|(name, _)| name).collect();
        marker.weights()?;
        passes::remove_unused(&mut marker.graph);
        marker.name_clamped();
        marker.others()?;

        let mut applied = Applied::default();
        for (name, (entry, _)) in &self.entries {
            let name = name.clone();
            match entry {
                _ if !marker.found.contains(&*name) => applied.unmatched.push(name),
                Entry::Grids(_) => applied.applied.push(name),
                Entry::Float(dtype) => applied.floats.push((name, *dtype)),
                Entry::Width(bits) => applied.widths.push((name, (*bits).into())),
            }
        }
        // The weights around such a tensor keep their names, but had other values than the source's.
        let is_rescaled = |name: &&String| RESCALED_SUFFIXES.iter().any(|end| name.contains(end));
        if let Some(name) = applied.unmatched.iter().find(is_rescaled) {
            let reason = "it comes from a model whose channels Qairn rescaled, so the file does not \
                          fit the source; write one from a model quantized without equalization";
            return Err(Error::of(name)(reason.into()));
        }
        if marker.found.is_empty() && !applied.unmatched.is_empty() {
            return Err(Error::File(format!(
                "the model has none of the tensors {}; encodings go by the names of the source \
                 model's tensors, not its nodes",
                some_of(&applied.unmatched)
            )));
        }
        marker.graph.make_names_unique();
        marker.graph.verify()?;
        *graph = marker.graph;
        Ok(applied)
    }
}

struct Marker<'a> {
    encodings: &'a Encodings,
    graph: Graph,
    found: BTreeSet<&'a str>,
    /// The names of the weights that have their encodings.
    done: HashSet<String>,
    /// The highest number in the made-up names that the graph came with.
    last_heir: usize,
}

impl<'a> Marker<'a> {
    /// A constant may have been rearranged already, and is then known by the name that it stands in for.
    fn entry(&self, id: TensorId) -> Option<(&'a str, &'a Entry)> {
        let (tensor, entries) = (&self.graph[id], &self.encodings.entries);
        let source = tensor.data.as_ref().map(|_| source_name(&tensor.name));
        let (name, (entry, _)) = (entries.get_key_value(&tensor.name))
            .or_else(|| entries.get_key_value(source?))
            .filter(|_| tensor.ty.is_real() && !self.done.contains(&tensor.name))?;
        Some((name, entry))
    }

    fn grids(&self, id: TensorId) -> Option<(&'a str, &'a Grids)> {
        match self.entry(id)? {
            (name, Entry::Grids(grids)) => Some((name, grids)),
            _ => None,
        }
    }

    /// A name that turns into `name` if no other tensor keeps that.
    fn heir(&self, name: &str) -> String {
        format!("{name}~{}", self.last_heir + self.graph.tensors.len())
    }

    /// Adds a node that converts `from` to a new tensor.
    fn convert(&mut self, from: TensorId, name: String, ty: TensorType) -> TensorId {
        let to = self.graph.add_tensor(&name, ty);
        let node = Node { name, op: Op::Convert, inputs: vec![from], outputs: vec![to] };
        self.graph.nodes.push(node);
        to
    }

    fn dequantize(&mut self, codes: TensorId, name: &str) -> TensorId {
        let ty = TensorType::new(DType::F32, &*self.graph[codes].ty.shape);
        self.convert(codes, self.heir(name), ty)
    }

    /// Quantizes weights in the layout that their product reads, where their channels are known.
    fn weights(&mut self) -> Result<(), Error> {
        let (producers, nodes) = (self.graph.producers(), take(&mut self.graph.nodes));
        let moves = |id: TensorId| {
            let node = &nodes[producers[id.index()]?];
            matches!(node.op, Op::Transpose { .. } | Op::Reshape { .. }).then_some(node)
        };
        let mut roots: Vec<_> = self.graph.tensor_ids().collect();
        let mut marked = HashMap::new();
        for node in &nodes {
            if moves(node.outputs[0]).is_some() {
                roots[node.outputs[0].index()] = roots[node.inputs[0].index()];
            }
            let mut node = node.clone();
            if let Some(Product { weights, axis, .. }) = Product::of(&self.graph, &node)
                && let Some(mut value) = self.graph[roots[weights.index()]].array()
                && let Some((name, grids)) =
                    self.grids(weights).or(self.grids(roots[weights.index()]))
            {
                if let hash_map::Entry::Vacant(place) = marked.entry((weights, axis)) {
                    let steps = std::iter::successors(moves(weights), |step| moves(step.inputs[0]));
                    for step in steps.collect::<Vec<_>>().into_iter().rev() {
                        let types = self.graph.types(&step.outputs);
                        let moved = interpreter::evaluate(&step.op, &[value.view()], &types);
                        value = moved.map_err(|reason| step.error(reason))?.remove(0);
                    }
                    let codes = quantized(&value, grids, Some(axis)).map_err(Error::of(name))?;
                    self.done.insert(self.heir(name));
                    let codes = self.graph.add_constant(self.heir(name), codes);
                    let reals = self.dequantize(codes, name);
                    place.insert(if value.ty.quant.is_some() { codes } else { reals });
                }
                node.inputs[1] = marked[&(weights, axis)];
            }
            self.graph.nodes.push(node);
        }
        Ok(())
    }

    /// A clamp vanishes into the grid of its output, and the tensor before it then holds that output's
    /// values. It is made an heir to the name.
    fn name_clamped(&mut self) {
        let (producers, consumers) = (self.graph.producers(), self.graph.consumers());
        let interface: HashSet<_> = self.graph.outputs.iter().copied().collect();
        for mut index in 0..self.graph.nodes.len() {
            let node = &self.graph.nodes[index];
            let is_clamp = matches!(node.op, Op::Unary(Unary::Clamp { .. }));
            let Some((name, _)) = self.grids(node.outputs[0]).filter(|_| is_clamp) else {
                continue;
            };
            while let id = self.graph.nodes[index].inputs[0]
                && let Some(producer) = producers[id.index()]
                && consumers[id.index()].len() == 1
                && !interface.contains(&id)
                && self.entry(id).is_none()
            {
                self.last_heir += 1;
                (self.graph[id].name, index) = (self.heir(name), producer);
                if !matches!(self.graph.nodes[index].op, Op::Transpose { .. } | Op::Reshape { .. })
                {
                    break;
                }
            }
        }
    }

    /// Marks inputs, other constants, and the outputs of nodes.
    fn others(&mut self) -> Result<(), Error> {
        let nodes = take(&mut self.graph.nodes);
        // For each marked tensor, its fixed-point form and what its readers get.
        let mut forms = HashMap::new();
        let constants = self.graph.tensor_ids().filter(|&id| self.graph[id].data.is_some());
        for id in constants.chain(self.graph.inputs.iter().copied()).collect::<Vec<_>>() {
            forms.extend(self.mark(id, false)?.map(|marked| (id, marked)));
        }
        // The source's own codes for a marked tensor, which give way to the file's.
        let mut overridden = HashMap::new();
        for mut node in nodes {
            let (input, output) = (node.inputs[0], node.outputs[0]);
            let to_codes = node.op == Op::Convert && self.graph[output].ty.quant.is_some();
            match (&node.op, forms.get(&input), overridden.get(&input).copied()) {
                (_, Some(&(codes, _)), _) if to_codes => _ = overridden.insert(output, codes),
                (Op::Reinterpret, _, Some(codes)) => _ = overridden.insert(output, codes),
                (Op::Convert | Op::Cast { to: DType::F32 }, _, Some(codes)) => {
                    node.inputs[0] = codes
                }
                _ => {}
            }
            for input in node.inputs.iter_mut().filter(|input| forms.contains_key(input)) {
                *input = forms[input].1;
            }
            self.graph.nodes.push(node.clone());
            for id in node.outputs {
                forms.extend(self.mark(id, true)?.map(|marked| (id, marked)));
            }
        }
        for id in self.graph.outputs.iter_mut().chain(&mut self.graph.optional) {
            *id = forms.get(id).map_or(*id, |&(codes, _)| codes);
        }
        Ok(())
    }

    /// If `id` is listed and was float, gives its fixed-point form and the float copy of that.
    fn mark(
        &mut self,
        id: TensorId,
        is_computed: bool,
    ) -> Result<Option<(TensorId, TensorId)>, Error> {
        let Some((name, grids)) = self.grids(id) else { return Ok(None) };
        let was_float = self.graph[id].ty.quant.is_none();
        let mut codes = id;
        if let Some(value) = self.graph[id].array() {
            let value = quantized(&value, grids, None).map_err(Error::of(name))?;
            (self.graph[id].ty, self.graph[id].data) = (value.ty, Some(value.bytes));
        } else {
            let ty = activation(grids, &self.graph[id].ty.shape).map_err(Error::of(name))?;
            if is_computed && was_float {
                self.graph[id].name = self.heir(name);
                codes = self.convert(id, name.into(), ty);
            } else {
                self.graph[id].ty = ty;
            }
        }
        Ok(was_float.then(|| (codes, self.dequantize(codes, name))))
    }
}

fn quantized(value: &Array, grids: &Grids, channel_axis: Option<usize>) -> Result<Array, String> {
    let (ty, reals) = (grids.fit(&value.ty.shape, channel_axis)?, value.view().reals());
    if reals.iter().any(|real| real.is_nan()) {
        return Err("the tensor holds NaN, which cannot be quantized".into());
    }
    Ok(Array::from_reals(ty, reals.into()))
}

fn activation(grids: &Grids, shape: &[usize]) -> Result<TensorType, String> {
    match (grids.is_single(), grids.bits) {
        (true, 8 | 16) => grids.fit(shape, None),
        (true, bits) => Err(format!("an activation has 8 or 16 bits, not {bits}")),
        (false, _) => Err(format!("an activation has one scale, not {}", grids.encodings.len())),
    }
}
