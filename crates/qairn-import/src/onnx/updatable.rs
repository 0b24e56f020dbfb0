//! Initializers whose values may be replaced after converting.

use std::collections::HashSet;
use std::path::Path;

use qairn_ir::Array;

use super::lower::{Importer, Scope, Slot};
use super::{decode, proto};
use crate::builder::Builder;
use crate::{Error, map_file};

/// The values of the initializers among `names`, each of which must be a tensor of the ONNX model.
pub fn initializers(path: &Path, names: &[String]) -> Result<Vec<(String, Array)>, Error> {
    let bytes = map_file(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
    let (builder, model) = (Builder::new(bytes.len()), decode(bytes)?);
    let empty = proto::Graph::default();
    let graph = model.graph.as_ref().unwrap_or(&empty);
    let defined: HashSet<_> = graph.defined_names().collect();
    if let Some(name) = names.iter().find(|name| !defined.contains(name.as_str())) {
        return Err(Error::Option(format!("no tensor is named '{name}'")));
    }
    let (importer, wanted) = (Importer::new(&model, path, builder), HashSet::<_>::from_iter(names));
    let read = |tensor: &proto::Tensor| {
        let value = importer.load(tensor)?.tensor().map_err(Error::Malformed)?;
        match value.known().filter(|known| known.ty.dtype.is_float()) {
            Some(known) => {
                Ok((tensor.name.clone(), Array::new(value.shape(), known.reals().into())))
            }
            None => Err(Error::Option(format!(
                "'{}' is {}, and only floats can be updated; give the model before quantizing, \
                 with an encodings file",
                tensor.name,
                value.ty()
            ))),
        }
    };
    graph.initializers.iter().filter(|tensor| wanted.contains(&tensor.name)).map(read).collect()
}

/// Puts an input in place of each of these initializers that is read.
pub(super) fn open(names: &[String], builder: &Builder, scope: &mut Scope) -> Result<(), String> {
    for name in names {
        if let Some(slot) = scope.get(name) {
            builder.enter(name);
            let input = builder.input(name, slot.tensor()?.ty().clone())?;
            scope.bind(name, Slot::Tensor(input));
        }
    }
    Ok(())
}
