//! PyTorch models: exported programs (`.pt2`) and TorchScript (`.pt`).
//!
//! Both readers step through the model's calls and hand them to one [`session::Session`], where
//! numbers and lists are computed at once and tensor ops become nodes. Real numbers are computed in
//! float32, whatever type the model gives them.

mod archive;
mod aten;
mod builtins;
mod datum;
mod exported;
mod python;
mod script;
mod session;
mod tensor;
#[cfg(test)]
mod tests;
mod weights;

use bytes::Bytes;

use crate::{Converted, Error, Options};
use archive::Archive;
use session::Session;

const HOW_TO_EXPORT: &str = "Build the model in Python, load its weights, and save it with \
    torch.export.save(torch.export.export(model.eval(), example_inputs), 'model.pt2')";

/// The naive graph of a model that is a zip or a pickle.
pub fn import(bytes: Bytes, name: &str, options: &Options) -> Result<Converted, Error> {
    if !bytes.starts_with(b"PK") {
        return Err(without_graph(&bytes));
    }
    let session = Session::new(options, bytes.len());
    let archive = Archive::open(bytes).map_err(damaged)?;
    let outputs = if archive.has("archive_format")
        || archive.has("serialized_exported_program.json")
    {
        exported::run(&archive, &session)?
    } else if archive.has("constants.pkl") {
        script::run(&archive, &session)?
    } else if archive.has("data.pkl") {
        return Err(without_graph(&archive.read("data.pkl").map_err(damaged)?));
    } else {
        let reason = "the file is a zip, but neither an exported PyTorch program nor TorchScript";
        return Err(Error::Malformed(reason.into()));
    };
    session.finish(name, outputs)
}

/// The error for what `torch.save` writes.
fn without_graph(pickle: &[u8]) -> Error {
    const MODULE_FIELD: &[u8] = b"_forward_hooks";
    let holds = match pickle.windows(MODULE_FIELD.len()).any(|window| window == MODULE_FIELD) {
        true => "a pickled module, which names its Python classes but lacks their code",
        false => "pickled data such as a state dict, which has weights but no graph",
    };
    Error::Malformed(format!("the file holds {holds}. {HOW_TO_EXPORT}"))
}

fn damaged(reason: String) -> Error {
    Error::Malformed(format!("the file is not a PyTorch model, or is cut or damaged: {reason}"))
}
