//! Opening model files, by their content.

use std::path::Path;

use bytes::Bytes;
use qairn_runtime::context;

use crate::engine::cpu::Cpu;
use crate::engine::vendor::Vendor;
use crate::{
    Backend, CompileOptions, CompiledModel, ConvertOptions, ErrorKind, Model, Result, convert,
};

/// What a file held.
#[derive(Clone, Debug)]
pub enum Loaded {
    /// A `.dlc`, or a source model.
    Model(Model),
    /// A context binary.
    Compiled(CompiledModel),
}

impl Loaded {
    /// The model, ready to run: on the CPU, unless it is compiled for another backend.
    pub fn compiled(&self) -> Result<CompiledModel> {
        match self {
            Self::Model(model) => model.compiled(),
            Self::Compiled(compiled) => Ok(compiled.clone()),
        }
    }

    /// The model, ready to run on the backend of the options, as by [`Model::prepared`]. A context
    /// binary must be for that backend and chip; a compiled `.dlc` need not.
    /// The result has only the notes of this step.
    pub fn prepared(&self, options: &CompileOptions) -> Result<CompiledModel> {
        match self {
            Self::Model(model) => model.prepared(options),
            Self::Compiled(compiled) => compiled.prepared(options),
        }
    }

    /// The backend that it is compiled for, if it is compiled.
    pub fn backend(&self) -> Option<Backend> {
        match self {
            Self::Model(_) => None,
            Self::Compiled(compiled) => Some(compiled.backend()),
        }
    }

    /// The graphs themselves: for a context binary, those that it was compiled from.
    pub fn model(&self) -> Result<Model> {
        match self {
            Self::Model(model) => Ok(model.clone()),
            Self::Compiled(compiled) => compiled.source(),
        }
    }

    /// One line for each choice that was made for the user.
    pub fn notes(&self) -> &[String] {
        match self {
            Self::Model(model) => model.notes(),
            Self::Compiled(compiled) => compiled.notes(),
        }
    }
}

/// Loads a `.dlc` or a context binary, whatever the file is called. Its weights stay mapped.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// use qairn::Loaded;
///
/// let model = qairn::convert("model.onnx", &Default::default())?;
/// model.save("model.dlc")?;
/// model.compiled()?.save("model.bin")?;
/// assert!(matches!(qairn::load("model.dlc")?, Loaded::Model(_)));
/// assert!(matches!(qairn::load("model.bin")?, Loaded::Compiled(_)));
/// # Ok::<(), qairn::Error>(())
/// ```
pub fn load(path: impl AsRef<Path>) -> Result<Loaded> {
    load_file(path.as_ref(), None)
}

fn load_file(path: &Path, library: Option<&Path>) -> Result<Loaded> {
    let bytes =
        qairn_import::map_file(path).map_err(|cause| ErrorKind::Load.in_file(path, cause))?;
    read(bytes, path, library)
}

/// Like [`load`], for a file that is in memory. Messages call it `origin`.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// let model = qairn::convert("model.onnx", &Default::default())?;
/// let bytes = model.to_bytes()?;
/// let copy = qairn::load_bytes(bytes.into(), "the download".as_ref())?.model()?;
/// assert_eq!(copy.info(), model.info());
/// # Ok::<(), qairn::Error>(())
/// ```
pub fn load_bytes(bytes: Bytes, origin: &Path) -> Result<Loaded> {
    read(bytes, origin, None)
}

pub(crate) fn read(bytes: Bytes, origin: &Path, library: Option<&Path>) -> Result<Loaded> {
    let loaded = if context::is_context(&bytes) {
        Cpu::open(bytes, origin).map(|model| Loaded::Compiled(model.loaded_from(origin)))
    } else if qairn_dlc::is_dlc(&bytes) {
        match qairn_dlc::attachments(&bytes).map(|found| found.caches) {
            Ok(caches) if !caches.is_empty() => Vendor::open_dlc(bytes, caches, library),
            _ => read_dlc(bytes).map(Loaded::Model),
        }
    } else if qairn_qnn::is_binary(&bytes) {
        Vendor::open(bytes, library).map(Loaded::Compiled)
    } else {
        crate::lora::refuse_patch(&bytes).and(Err(foreign(origin)))
    };
    loaded.map_err(|cause| ErrorKind::Load.in_file(origin, cause))
}

/// The graphs that a compiled model `.so` builds, which then run on any backend. `prefix` starts the
/// names of its functions, and is `QnnModel` by default.
///
/// The file is a program, and is run, in a child process: load only one that you trust.
pub fn load_model_library(path: impl AsRef<Path>, prefix: Option<&str>) -> Result<Model> {
    let path = path.as_ref();
    let graphs = qairn_qnn::record_model(path, prefix)
        .map_err(|cause| ErrorKind::Load.in_file(path, cause))?;
    Model::join([&Model::from_verified(graphs, Vec::new())])
}

/// Like [`load`], but converts a source model, and takes a file named `.so` as a
/// [model library](load_model_library).
pub fn open(path: impl AsRef<Path>, options: &ConvertOptions) -> Result<Loaded> {
    open_with(path, options, None)
}

/// Like [`open`]. A binary of Qualcomm's is read by the `libQnnSystem.so` beside `library`, which is
/// as [`CompileOptions::library`].
pub fn open_with(
    path: impl AsRef<Path>,
    options: &ConvertOptions,
    library: Option<&Path>,
) -> Result<Loaded> {
    let path = path.as_ref();
    let is_model_library = path.extension().is_some_and(|extension| extension == "so");
    if !is_model_library && !is_converted(path) {
        convert(path, options).map(Loaded::Model)
    } else if *options != ConvertOptions::default() {
        let why = "it is already converted, and options for converting need the source model";
        Err(ErrorKind::Usage.in_file(path, why))
    } else if is_model_library {
        load_model_library(path, None).map(Loaded::Model)
    } else {
        load_file(path, library)
    }
}

pub(crate) fn read_dlc(bytes: Bytes) -> Result<Model> {
    let failure = |cause| ErrorKind::Load.error(cause);
    let graphs = qairn_dlc::read(bytes.clone()).map_err(failure)?;
    if graphs.is_empty() {
        return Err(ErrorKind::Load.error("it holds no graph"));
    }
    let members = qairn_dlc::attachments(&bytes).map_err(failure)?.members;
    Ok(Model::from_verified(graphs, Vec::new()).with_members(members))
}

/// Whether a file is one for [`load`]: it begins, or at least is named, as those do.
pub fn is_converted(path: impl AsRef<Path>) -> bool {
    has_own_extension(path.as_ref())
        || qairn_import::map_file(path).is_ok_and(|bytes| {
            context::is_context(&bytes) || qairn_dlc::is_dlc(&bytes) || qairn_qnn::is_binary(&bytes)
        })
}

fn has_own_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "dlc" || extension == "bin")
}

fn foreign(path: &Path) -> crate::Error {
    let way_out = if has_own_extension(path) {
        "it may be cut or damaged; make it again from its source"
    } else {
        "if it is a source model, convert it first"
    };
    ErrorKind::Load.error(format!("it is neither a .dlc nor a context binary: {way_out}"))
}
