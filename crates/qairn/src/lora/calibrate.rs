//! Quantizing a model for all its use cases at once.
//!
//! Every sample runs under the base and under each adapter, so the shared grids suit them all. Each
//! use case then gets finer grids within the adapters' branches, if the mode allows.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::error::Error;
use std::rc::Rc;

use qairn_quant::Runner;
use qairn_quant::encodings::Encodings;
use qairn_quant::update::{Grids, Ranges, narrowed, update};

use super::adapter::Adapter;
use super::marks::{Marks, case_member, cases, is_blank};
use super::{Members, Mode, Tensors};
use crate::{Array, EncodingsVersion, ErrorKind, Graph, QuantizeOptions, Recipe, Result};

/// The steps that LoRA adds to quantizing.
pub(crate) struct Calibration {
    marks: Marks,
    adapters: Vec<(String, Adapter)>,
    /// The slots' values: the base's, then each adapter's.
    values: Vec<Vec<Array>>,
    /// The activations whose ranges are recorded.
    watched: HashSet<String>,
    /// The ranges under each of the values, and last under all.
    ranges: Rc<RefCell<Vec<Ranges>>>,
}

impl Calibration {
    /// For a model of one graph, if that has updatable tensors.
    pub fn new(
        float: &Graph,
        members: &Members,
        options: &QuantizeOptions,
    ) -> Result<Option<Self>> {
        let Some(marks) = Marks::read(members, 0)? else { return Ok(None) };
        if options.ignore_encodings && float.tensors.iter().any(|it| it.ty.quant.is_some()) {
            let why = "a LoRA model cannot shed its encodings; convert its source without them";
            return Err(ErrorKind::Usage.error(why));
        }
        let adapters = cases(members).into_iter().filter_map(|(name, own)| {
            Some(Adapter::parse(own.get(&case_member(0, &name))?).map(|adapter| (name, adapter)))
        });
        let adapters = adapters.collect::<Result<Vec<_>>>()?;
        let base = Tensors::new();
        let all = [&base].into_iter().chain(adapters.iter().map(|(_, adapter)| &adapter.tensors));
        let values = all.map(|tensors| marks.values(tensors)).collect::<Result<Vec<_>>>()?;
        let free = marks.free(float, Self::narrowing(&marks))?.into_iter().zip(&float.tensors);
        let watched = free.filter(|(is_free, tensor)| *is_free && tensor.ty.dtype.is_float());
        let watched = watched.map(|(_, tensor)| tensor.name.clone()).collect();
        let ranges = Rc::new(vec![Ranges::default(); values.len() + 1].into());
        Ok(Some(Self { marks, adapters, values, watched, ranges }))
    }

    /// Other grids for the base's own activations would put its packed weights into every patch.
    fn narrowing(marks: &Marks) -> Mode {
        if marks.description.mode == Mode::None { Mode::None } else { Mode::AdapterOnly }
    }

    /// What the quantizer is given: slots that hold each element's largest value in any use case,
    /// and a recipe that leaves them as they are.
    pub fn inputs(&self, float: &Graph, recipe: &Recipe) -> Result<(Graph, Recipe)> {
        let (mut graph, mut recipe) = (float.clone(), recipe.clone());
        for (slot, id) in self.marks.locate(float)?.into_iter().enumerate() {
            recipe.updatable.insert(graph[id].name.clone());
            let mut largest = vec![0f32; graph[id].ty.elements()];
            for values in &self.values {
                for (kept, &value) in largest.iter_mut().zip(values[slot].view().reals().iter()) {
                    *kept = if value.abs() > kept.abs() { value } else { *kept };
                }
            }
            graph[id].data = Some(Array::from_reals(graph[id].ty.clone(), largest).bytes);
        }
        Ok((graph, recipe))
    }

    /// Runs a graph of the quantizer's under the base, and under each adapter.
    pub fn runners(
        &self,
        graph: Graph,
        engine: fn(Graph) -> Result<Runner, String>,
    ) -> Result<Vec<Runner>, String> {
        let outputs = graph.outputs.iter().map(|&id| &graph[id]).enumerate();
        let watched =
            outputs.filter(|(_, it)| it.ty.dtype.is_float() && self.watched.contains(&it.name));
        let watched: Rc<[_]> =
            watched.map(|(index, tensor)| (index, tensor.name.clone())).collect();
        let under = |(case, values): (usize, &Vec<Array>)| -> Result<Runner, Box<dyn Error>> {
            let updates = self.marks.updates(&graph, values.clone(), None, &self.marks.grids())?;
            let mut own = graph.clone();
            update(&graph, &mut own, &updates)?;
            let (mut run, watched, ranges) = (engine(own)?, watched.clone(), self.ranges.clone());
            let all = self.values.len();
            Ok(Box::new(move |inputs, outputs| {
                run(inputs, outputs)?;
                for (index, name) in watched.iter() {
                    let values = bytemuck::pod_collect_to_vec(outputs[*index]);
                    for own in [case, all] {
                        ranges.borrow_mut()[own].observe(name, &values);
                    }
                }
                Ok(())
            }))
        };
        let runners = self.values.iter().enumerate().map(under);
        runners.collect::<Result<_, _>>().map_err(|cause| cause.to_string())
    }

    /// What the samples have shown of the adapters' branches.
    pub fn ranges(&self) -> Vec<Ranges> {
        self.ranges.borrow().clone()
    }

    /// Takes in the [`Self::ranges`] of other samples.
    pub fn merge(&self, ranges: &[Ranges]) {
        self.ranges.borrow_mut().iter_mut().zip(ranges).for_each(|(own, it)| own.merge(it));
    }

    /// Gives the quantized graph the base's values, and the adapters their encodings.
    pub fn finish(&self, float: &Graph, graph: &mut Graph, members: &mut Members) -> Result<()> {
        let marks = &self.marks;
        let mut updates = marks.updates(graph, self.values[0].clone(), None, &marks.grids())?;
        for (update, before) in updates.iter_mut().zip(marks.locate(float)?) {
            if float[before].ty.quant.is_some() {
                update.grids = Grids::Given(float[before].ty.clone());
            }
        }
        update(&graph.clone(), graph, &updates)
            .map_err(|cause| ErrorKind::Quantize.error(cause))?;

        let (free, ranges) = (marks.free(graph, Self::narrowing(marks))?, self.ranges.borrow());
        for ((name, adapter), own) in self.adapters.iter().zip(&ranges[1..]) {
            let mut finer = Graph::default();
            for (id, ty) in narrowed(graph, &free, own, &ranges[self.values.len()]) {
                finer.add_input(&graph[id].name, ty);
            }
            if adapter.encodings.is_none() && !finer.inputs.is_empty() {
                let text = Encodings::of(&finer).to_json(EncodingsVersion::default());
                let encodings = Some(text.map_err(|cause| ErrorKind::Quantize.error(cause))?);
                let adapter = Adapter { encodings, ..adapter.clone() };
                members.insert(case_member(0, name), adapter.to_bytes()?);
            }
        }

        let adapters = || self.adapters.iter().map(|(_, adapter)| adapter);
        let is_ever_set = |name: &String| {
            let values = adapters().map(|it| &it.tensors).chain([&marks.base]);
            values.filter_map(|tensors| tensors.get(name)).any(|value| !is_blank(value))
        };
        let mut description = marks.description.clone();
        description.calibrated = Some(adapters().map(Adapter::digest).collect::<BTreeSet<_>>());
        description.blank = marks.base.keys().filter(|name| !is_ever_set(name)).cloned().collect();
        Marks { recipe: marks.recipe.clone(), base: marks.base.clone(), description }.write(members)
    }
}
