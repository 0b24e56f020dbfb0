//! Converted models.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Cursor, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use qairn_dlc::{Attachments, Cache};

use crate::compile::name_graphs;
use crate::error::quoted;
use crate::save::save;
use crate::{
    Backend, CompileOptions, CompiledModel, ErrorKind, Graph, GraphInfo, Input, Outputs,
    Quantization, Result, RunOptions, Target,
};

/// Starts the name of each member of a `.dlc` that only Qairn reads.
const OWN_MEMBER: &str = "qairn.";

/// One or more graphs that suit every backend: what a `.dlc` holds. Clones share everything.
#[derive(Clone)]
pub struct Model {
    graphs: Arc<[Graph]>,
    /// What its `.dlc` holds besides graphs and caches, by name.
    members: BTreeMap<String, Bytes>,
    notes: Vec<String>,
    target: Target,
    quantization: Option<Arc<Quantization>>,
    compiled: Arc<Mutex<Vec<(Backend, CompiledModel)>>>,
}

impl Model {
    /// A model of a graph that was built by hand.
    ///
    /// ```
    /// use qairn::ir::{Binary, Op};
    /// use qairn::{DType, Graph, Input, Model, TensorType};
    ///
    /// let mut graph = Graph::new("square");
    /// let x = graph.add_input("x", TensorType::new(DType::F32, [2]));
    /// graph.outputs = graph.add_node("y", Op::Binary(Binary::Mul), &[x, x])?;
    /// let outputs = Model::new(graph)?.run(&[Input::new(&[2], &[3f32, 4.0])], &Default::default())?;
    /// assert_eq!(*outputs[0].view().reals(), [9.0, 16.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(graph: Graph) -> Result<Self> {
        graph.verify().map_err(|cause| ErrorKind::Convert.error(cause))?;
        Ok(Self::from_verified(vec![graph], Vec::new()))
    }

    /// One model with the graphs of all these, numbered where two have one name.
    pub fn join<'a>(models: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        Self::join_as(models, &[])
    }

    /// With no `names`, as [`Self::join`].
    pub(crate) fn join_as<'a>(
        models: impl IntoIterator<Item = &'a Self>,
        names: &[String],
    ) -> Result<Self> {
        let (mut graphs, mut members) = (Vec::new(), BTreeMap::new());
        for model in models {
            let before = graphs.len();
            graphs.extend_from_slice(model.graphs());
            for (name, bytes) in &model.members {
                let name = crate::lora::renumbered(name, before);
                if members.entry(name.clone()).or_insert(bytes.clone()) != bytes
                    && name.starts_with(OWN_MEMBER)
                {
                    return Err(ErrorKind::Usage.error(format!(
                        "the models differ in their '{name}', so one file cannot hold them; compile each alone"
                    )));
                }
            }
        }
        if graphs.is_empty() {
            return Err(ErrorKind::Usage.error("there is no model; give at least one"));
        }
        let notes = name_graphs(&mut graphs, names)?;
        Ok(Self::from_verified(graphs, notes).with_members(members))
    }

    pub(crate) fn from_verified(graphs: Vec<Graph>, notes: Vec<String>) -> Self {
        Self {
            graphs: graphs.into(),
            members: BTreeMap::new(),
            notes,
            target: Target::default(),
            quantization: None,
            compiled: Arc::default(),
        }
    }

    pub(crate) fn with_origin(self, target: Target, quantization: Option<Quantization>) -> Self {
        Self { target, quantization: quantization.map(Arc::new), ..self }
    }

    /// What its `.dlc` holds besides graphs and compiled caches, by name.
    pub fn members(&self) -> &BTreeMap<String, Bytes> {
        &self.members
    }

    pub(crate) fn with_members(self, members: BTreeMap<String, Bytes>) -> Self {
        Self { members, compiled: Arc::default(), ..self }
    }

    pub(crate) fn with_notes(self, notes: Vec<String>) -> Self {
        Self { notes, ..self }
    }

    /// The same model with its graphs changed.
    pub(crate) fn with_graphs(&self, graphs: Vec<Graph>) -> Self {
        Self { graphs: graphs.into(), compiled: Arc::default(), ..self.clone() }
    }

    /// Its graph, for a step that cannot take several.
    pub(crate) fn only_graph(&self, step: ErrorKind, way_out: &str) -> Result<&Graph> {
        let [graph] = self.graphs() else {
            let names = quoted(self.graphs.iter().map(|graph| &graph.name));
            return Err(step.error(format!("the model has the graphs {names}; {way_out}")));
        };
        Ok(graph)
    }

    /// Its graphs: at least one.
    pub fn graphs(&self) -> &[Graph] {
        &self.graphs
    }

    /// The interface of each graph.
    pub fn info(&self) -> Vec<GraphInfo> {
        self.graphs.iter().map(GraphInfo::of_graph).collect()
    }

    /// Whether any tensor is fixed-point.
    pub fn is_quantized(&self) -> bool {
        self.graphs.iter().flat_map(|graph| &graph.tensors).any(|tensor| tensor.ty.quant.is_some())
    }

    /// What it was converted or quantized for. A file doesn't keep this, and gives the default.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// How close it is to float, if the step that made it quantized it. A file doesn't keep this.
    pub fn quantization(&self) -> Option<&Quantization> {
        self.quantization.as_deref()
    }

    /// One line for each choice that was made for the user by the step that made this model.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Writes a `.dlc`. The file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), |file| self.write(Vec::new(), file))
    }

    /// The bytes of its `.dlc`, which [`load_bytes`](crate::load_bytes) takes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_bytes_with(Vec::new())
    }

    pub(crate) fn to_bytes_with(&self, caches: Vec<Cache>) -> Result<Vec<u8>> {
        let mut bytes = Cursor::new(Vec::new());
        self.write(caches, &mut bytes).map_err(|cause| ErrorKind::Save.error(cause))?;
        Ok(bytes.into_inner())
    }

    pub(crate) fn write(
        &self,
        caches: Vec<Cache>,
        out: impl Write + Seek,
    ) -> Result<(), qairn_dlc::Error> {
        qairn_dlc::write_with(
            &self.graphs,
            &Attachments { caches, members: self.members.clone() },
            out,
        )
    }

    /// The model compiled for this CPU. Only the first call compiles.
    pub fn compiled(&self) -> Result<CompiledModel> {
        self.compiled_for(Backend::Cpu)
    }

    /// What [`Self::prepared`] gives with a backend's defaults. Only the first call compiles.
    pub fn compiled_for(&self, backend: Backend) -> Result<CompiledModel> {
        let mut cache = self.cache();
        if let Some((_, compiled)) = cache.iter().find(|(own, _)| *own == backend) {
            return Ok(compiled.clone());
        }
        // The twin has a cache of its own, while this one stays locked for other threads to wait on.
        let twin = Self { compiled: Arc::default(), ..self.clone() };
        let compiled = twin.prepared(&CompileOptions::new(backend))?;
        cache.push((backend, compiled.clone()));
        Ok(compiled)
    }

    /// Frees what [`Self::compiled_for`] keeps, until it is next needed.
    pub fn release(&self) {
        self.cache().clear();
    }

    /// Runs as [`CompiledModel::run`] does, on the backend of the options or else on the CPU.
    pub fn run(&self, inputs: &[Input], options: &RunOptions) -> Result<Outputs> {
        self.compiled_for(options.backend.unwrap_or_default())?.run(inputs, options)
    }

    pub(crate) fn cached(&self, backend: Backend) -> Option<CompiledModel> {
        self.cache().iter().find(|(own, _)| *own == backend).map(|(_, compiled)| compiled.clone())
    }

    fn cache(&self) -> MutexGuard<'_, Vec<(Backend, CompiledModel)>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Model").field(&self.info()).finish()
    }
}
