//! Models that are prepared for a backend.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::engine::Engine;
use crate::lora::Switch;
use crate::save::Drafts;
use crate::{Backend, ErrorKind, GraphInfo, Model, Result, Site, Trace};

/// Graphs that are ready to run: what a context binary holds.
///
/// Any number of threads may run it at once, and clones share everything.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// let model = qairn::convert("model.onnx", &Default::default())?.compiled()?;
/// let inputs = model.info()[0].synthetic_inputs();
/// let run = || model.run(&inputs, &Default::default());
/// std::thread::scope(|scope| {
///     let other = scope.spawn(run);
///     assert_eq!(run(), other.join().unwrap());
/// });
/// # Ok::<(), qairn::Error>(())
/// ```
#[derive(Clone)]
pub struct CompiledModel {
    shared: Arc<Shared<dyn Engine>>,
    notes: Arc<[String]>,
    pub(crate) switch: Switch,
}

struct Shared<E: ?Sized> {
    info: Vec<GraphInfo>,
    engine: E,
}

impl CompiledModel {
    pub(crate) fn with_engine(
        mut info: Vec<GraphInfo>,
        engine: impl Engine,
        notes: Vec<String>,
    ) -> Self {
        let switch = Switch::of(&mut info);
        Self { shared: Arc::new(Shared { info, engine }), notes: notes.into(), switch }
    }

    /// The same model, with these notes in place of its own.
    pub(crate) fn with_notes(&self, notes: Vec<String>) -> Self {
        Self { notes: notes.into(), ..self.clone() }
    }

    pub(crate) fn engine(&self) -> &dyn Engine {
        &self.shared.engine
    }

    /// Its engine, if that is of this kind.
    pub(crate) fn engine_as<E: Engine>(&self) -> Option<&E> {
        (self.engine() as &dyn Any).downcast_ref()
    }

    /// The interface of each graph.
    pub fn info(&self) -> &[GraphInfo] {
        &self.shared.info
    }

    /// The processor that it is prepared for.
    pub fn backend(&self) -> Backend {
        self.site().backend
    }

    /// Refuses to run anywhere but on its own backend.
    pub(crate) fn require_backend(&self, wanted: Backend) -> Result<()> {
        match self.backend() {
            own if own == wanted => Ok(()),
            // It was made ready for another backend, which took none of its layers.
            Backend::Cpu if !self.site().on_cpu.is_empty() => Ok(()),
            own => Err(ErrorKind::Run.error(format!(
                "the model is built for {own}, this is {wanted}; run it on {own}, or compile \
                 its .dlc again: `qairn compile MODEL.dlc --backend {wanted}`"
            ))),
        }
    }

    /// Where it runs.
    pub fn site(&self) -> &Site {
        self.engine().site()
    }

    /// The instruction set of its kernels, as `QAIRN_ISA` spells it; empty unless it is for a CPU.
    pub fn isa(&self) -> String {
        self.engine().isa()
    }

    /// The threads that a run uses unless told otherwise: one for each core of the process.
    pub fn default_threads(&self) -> usize {
        self.engine().threads()
    }

    /// One line for each choice that was made for the user while compiling or loading.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What compiling and loading took in the vendor's library, as far as they have happened.
    pub fn setup_traces(&self) -> Vec<Trace> {
        self.engine().setup()
    }

    /// The graphs that it was compiled from. A context binary of Qualcomm's doesn't keep them.
    pub fn source(&self) -> Result<Model> {
        self.carried_by(self.engine().source()?)
    }

    /// The ending of the file that holds all of it: `dlc` if it is for several chips or was read from
    /// one, and else `bin`.
    pub fn extension(&self) -> &'static str {
        self.engine().extension()
    }

    /// Writes a context binary, or for Qualcomm's backends a `.dlc` with caches if the path ends so.
    /// Each LoRA use case gets `NAME.bin` beside it. A failure leaves all the old files.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut drafts = Drafts::default();
        self.save_with_patches(path, &mut drafts)?;
        drafts.publish()
    }

    /// The bytes of a file that holds it, interface and all, which [`load_bytes`](crate::load_bytes) takes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let whole = self.with_own_source()?;
        whole
            .as_ref()
            .map_or(self.engine(), |cpu| cpu)
            .write(&mut bytes, None)
            .map_err(|cause| ErrorKind::Save.error(cause))?;
        Ok(bytes)
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("CompiledModel").field(&self.info()).finish()
    }
}
