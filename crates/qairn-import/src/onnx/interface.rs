//! The inputs and outputs of the converted graph: the model's own, or those of a cut.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use qairn_ir::{DType, TensorType};

use super::lower::{Importer, Scope, Slot};
use super::proto;
use super::schedule::schedule;
use super::tensor::DataType;
use crate::builder::{Builder, DeclaredInput, Value, check_input_dtypes, fix_input_shapes};
use crate::{Dim, Error, Options};

/// A decoded model.
pub struct Source<'m> {
    pub model: &'m proto::Model,
    pub graph: &'m proto::Graph,
    pub path: &'m Path,
    pub file_len: usize,
}

type Outputs<'a> = Vec<(&'a str, Value)>;

/// An input of the converted graph, before its shape is fixed.
type Input = (DeclaredInput, DType);

impl Source<'_> {
    /// Converts the part of the model that `options` ask for.
    pub fn build<'a>(&'a self, options: &'a Options) -> Result<(Builder, Outputs<'a>), Error> {
        let cuts: Vec<_> = options.inputs.iter().map(String::as_str).collect();
        let outputs: Vec<_> = match options.outputs.is_empty() {
            true => self.graph.outputs.iter().map(|output| output.name.as_str()).collect(),
            false => options.outputs.iter().map(String::as_str).collect(),
        };
        if outputs.is_empty() {
            return Err(Error::Malformed("the model has no outputs".into()));
        }
        self.check_names(&options.inputs)?;
        self.check_names(&options.outputs)?;
        let plan = schedule(&self.graph.nodes, &outputs, &cuts).map_err(Error::Malformed)?;
        if let Some(idle) = cuts.iter().find(|&cut| !plan.read.contains(cut)) {
            return Err(Error::Option(format!("no output depends on the new input '{idle}'")));
        }

        let is_whole = options.inputs.is_empty() && options.outputs.is_empty();
        let is_kept = |name: &str| is_whole || plan.read.contains(name);
        let (inputs, kept_options) = self.inputs(options, is_kept)?;
        let dtypes: Vec<_> = inputs.iter().map(|(input, dtype)| (&*input.name, *dtype)).collect();
        check_input_dtypes(&dtypes, &kept_options)?;
        let builder = Builder::new(self.file_len);
        let ports = self.graph.inputs.iter().chain(&self.graph.outputs);
        let mut codes = ports.filter_map(|port| Some(port.tensor_type()?.data_type.into()));
        if codes.any(|code| DataType::from_code(code).is_ok_and(DataType::is_lacking_float)) {
            builder.note("the model's float64 and bfloat16 inputs and outputs become float32");
        }
        let declared: Vec<_> = inputs.iter().map(|(input, _)| input.clone()).collect();
        let shapes = fix_input_shapes(&builder, &declared, &kept_options)?;

        let importer = Importer::new(self.model, self.path, builder.clone());
        let mut scope = Scope::root(proto::standard_opset(&self.model.opsets).unwrap_or(0));
        importer.load_weights(self.graph, &plan, &mut scope)?;
        for ((input, dtype), shape) in inputs.iter().zip(shapes) {
            builder.enter(&input.name);
            let value = builder.input(&input.name, TensorType::new(*dtype, shape));
            let value = value.and_then(|value| value.cast(DataType::Native(*dtype).widened()));
            scope.bind(&input.name, Slot::Tensor(value.map_err(about(&input.name))?));
        }
        super::updatable::open(&options.updatable, &builder, &mut scope).map_err(Error::Option)?;
        importer.lower(&plan, &mut scope);
        importer.refusals.check()?;

        let own: HashMap<_, _> = self.graph.outputs.iter().map(|own| (&*own.name, own)).collect();
        let output = |&name: &&'a str| {
            builder.enter(name);
            Ok((name, output(name, own.get(name).copied(), &scope).map_err(about(name))?))
        };
        let outputs = outputs.iter().map(output).collect::<Result<_, Error>>()?;
        Ok((builder, outputs))
    }

    /// The inputs, and the options without what concerns those that a cut has dropped.
    fn inputs(
        &self,
        options: &Options,
        is_kept: impl Fn(&str) -> bool,
    ) -> Result<(Vec<Input>, Options), Error> {
        // Old models list their weights among the inputs.
        let weights: HashSet<_> = self.graph.weight_names().collect();
        let own = self.graph.inputs.iter().filter(|input| !weights.contains(input.name.as_str()));
        let (kept, dropped): (Vec<_>, Vec<_>) = own.partition(|input| is_kept(&input.name));
        let mut inputs = kept.iter().map(|input| declared(input)).collect::<Result<Vec<_>, _>>()?;
        for cut in options.inputs.iter().filter(|&cut| kept.iter().all(|own| own.name != *cut)) {
            inputs.push(self.cut_input(cut, options)?);
        }
        let mut options = options.clone();
        let is_left = |name: &str| dropped.iter().all(|input| input.name != name);
        options.input_shapes.retain(|(name, _)| is_left(name));
        options.input_dtypes.retain(|(name, _)| is_left(name));
        let names = |inputs: &[&proto::ValueInfo], symbol: &str| {
            let shapes = inputs.iter().filter_map(|input| input.tensor_type()?.shape.as_ref());
            shapes.flat_map(|shape| &shape.dims).any(|dim| dim.symbol == symbol)
        };
        options
            .define_symbol
            .retain(|(symbol, _)| names(&kept, symbol) || !names(&dropped, symbol));
        Ok((inputs, options))
    }

    /// The type of an inner tensor: inferred if what computes it can be converted, else as stored.
    fn cut_input(&self, name: &str, options: &Options) -> Result<Input, Error> {
        let mut before =
            Options { inputs: Vec::new(), outputs: vec![name.into()], ..options.clone() };
        before.input_shapes.retain(|(input, _)| !options.inputs.contains(input));

        before.input_dtypes.clear();
        if let Ok((_, outputs)) = self.build(&before) {
            let value = &outputs[0].1;
            let shape = Some(value.shape().iter().map(|&len| Dim::Fixed(len)).collect());
            return Ok((DeclaredInput { name: name.into(), shape }, value.dtype()));
        }
        match self.graph.value_infos.iter().find(|info| info.name == name) {
            Some(info) => declared(info),
            None => {
                let given = options.input_dtypes.iter().find(|(input, _)| input == name);
                let dtype = given.map_or(DType::F32, |&(_, dtype)| dtype);
                Ok((DeclaredInput { name: name.into(), shape: None }, dtype))
            }
        }
    }

    fn check_names(&self, names: &[String]) -> Result<(), Error> {
        for (index, name) in names.iter().enumerate() {
            if name.is_empty() || !self.graph.defined_names().any(|defined| defined == name) {
                let node = self.graph.nodes.iter().find(|node| node.name == *name);
                let hint =
                    node.map(|node| format!("; the node of that name gives {:?}", node.outputs));
                let hint = hint.unwrap_or_default();
                return Err(Error::Option(format!("no tensor is named '{name}'{hint}")));
            }
            if names[..index].contains(name) {
                return Err(Error::Option(format!("tensor '{name}' is named twice")));
            }
        }
        Ok(())
    }
}

fn output(name: &str, declared: Option<&proto::ValueInfo>, scope: &Scope) -> Result<Value, String> {
    let value = scope.get(name).ok_or("nothing produces this output")?.tensor()?;
    match declared.and_then(proto::ValueInfo::tensor_type).map(|ty| ty.data_type) {
        None | Some(0) => Ok(value),
        Some(code) => match DataType::from_code(code.into())?.passed()? {
            DType::F16 => value.cast(DType::F16),
            _ => Ok(value),
        },
    }
}

fn declared(info: &proto::ValueInfo) -> Result<Input, Error> {
    let ty = info.tensor_type().ok_or_else(|| "only tensors can be inputs".to_owned());
    let ty = ty.map_err(about(&info.name))?;
    let dtype = DataType::from_code(ty.data_type.into()).and_then(DataType::passed);
    let dim = |dim: &proto::Dimension| match dim.value.map(usize::try_from) {
        Some(Ok(len)) => Dim::Fixed(len),
        _ => Dim::Open(Some(dim.symbol.clone()).filter(|symbol| !["", "?"].contains(&&**symbol))),
    };
    let shape = ty.shape.as_ref().map(|shape| shape.dims.iter().map(dim).collect());
    Ok((DeclaredInput { name: info.name.clone(), shape }, dtype.map_err(about(&info.name))?))
}

fn about(tensor: &str) -> impl FnOnce(String) -> Error {
    move |reason| qairn_ir::Error::Tensor { tensor: tensor.into(), reason }.into()
}
