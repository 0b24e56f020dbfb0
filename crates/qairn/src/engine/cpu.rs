//! Qairn's own engine.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use qairn_runtime::context::{self, Stale};
use qairn_runtime::{CpuTarget, Isa, Program};

use super::{Engine, Job, WriteResult};
use crate::load::read_dlc;
use crate::lora::Members;
use crate::save::nameless_beside;
use crate::{
    Backend, CompileOptions, CompiledModel, ErrorKind, FloatMath, Graph, GraphInfo, Model,
    ProfileLevel, Result, Site,
};

#[derive(Clone)]
pub(crate) struct Cpu {
    pub program: Arc<Program>,
    source: Source,
    site: Arc<Site>,
    default_threads: usize,
}

/// What the program was compiled from. A context binary keeps it, and so never goes stale.
#[derive(Clone)]
enum Source {
    Model(Model),
    /// The mapped context binary, whose `.dlc` stays unread unless it is asked for.
    Binary(Bytes),
}

impl Cpu {
    fn new(program: Program, source: Source) -> Self {
        let site = Arc::new(Site::new(Backend::Cpu));
        Self {
            program: program.into(),
            source,
            site,
            default_threads: qairn_runtime::available_threads(),
        }
    }

    pub fn compile(model: Model, target: CpuTarget) -> Result<Self> {
        Ok(Self::new(compile_for(model.graphs(), target)?, Source::Model(model)))
    }

    /// Opens a context binary, which messages call `path`.
    pub fn open(bytes: Bytes, path: &Path) -> Result<CompiledModel> {
        let (engine, stale) = Self::open_for(bytes, isa()?)?;
        let path = path.display();
        let note =
            stale.map(|why| format!("compiled '{path}' again ({why}); save it anew to skip this"));
        Ok(engine.into_model(note.into_iter().collect()))
    }

    fn open_for(bytes: Bytes, isa: Isa) -> Result<(Self, Option<Stale>)> {
        let opened = context::open(&bytes, isa).map_err(|cause| ErrorKind::Load.error(cause))?;
        let (program, stale) = match opened {
            Ok(program) => (program, None),
            Err(stale) => (compile_for(source_of(&bytes)?.graphs(), stale.target)?, Some(stale)),
        };
        Ok((Self::new(program, Source::Binary(bytes)), stale))
    }

    /// The engine of a LoRA use case.
    pub fn with_program(&self, program: Program) -> Self {
        Self { program: program.into(), ..self.clone() }
    }

    /// The same program, to be saved with the same graphs and other members.
    pub fn with_source(&self, source: Model) -> Self {
        Self { source: Source::Model(source), ..self.clone() }
    }

    /// The members of its source, without reading the graphs.
    pub fn members(&self) -> Result<Members> {
        match &self.source {
            Source::Model(model) => Ok(model.members().clone()),
            Source::Binary(bytes) => {
                let dlc = context::unchecked_source(bytes)
                    .map_err(|cause| ErrorKind::Load.error(cause))?;
                Ok(qairn_dlc::attachments(&dlc)
                    .map_err(|cause| ErrorKind::Load.error(cause))?
                    .members)
            }
        }
    }

    pub fn into_model(self, notes: Vec<String>) -> CompiledModel {
        let info = self.program.graphs().iter().map(GraphInfo::of_executable).collect();
        CompiledModel::with_engine(info, self, notes)
    }
}

impl CompiledModel {
    /// The same model for the CPU of another machine, whose instruction set is named as in
    /// [`CompileOptions::cpu_target`]. A model for any other backend is returned as it is.
    pub fn for_cpu(&self, isa: &str) -> Result<Self> {
        let Some(cpu) = self.engine_as::<Cpu>() else { return Ok(self.clone()) };
        let isa = isa_named(isa)?;
        let target = CpuTarget::new(isa, cpu.program.target().allows_bf16());
        let engine = match &cpu.source {
            _ if target == cpu.program.target() => return Ok(self.clone()),
            _ if !self.use_cases().is_empty() => Cpu::compile(self.source()?, target)?,
            Source::Model(model) => Cpu::compile(model.clone(), target)?,
            Source::Binary(bytes) => Cpu::open_for(bytes.clone(), isa)?.0,
        };
        Ok(engine.into_model(Vec::new()))
    }
}

impl Engine for Cpu {
    fn site(&self) -> &Arc<Site> {
        &self.site
    }

    fn execute(&self, Job { graph, inputs, outputs, options, trace }: Job) -> Result<()> {
        let graph = &self.program.graphs()[graph];
        let threads = options.threads.unwrap_or(self.default_threads);
        match trace.filter(|_| options.profiling == Some(ProfileLevel::Detailed)) {
            None => graph.run(inputs, outputs, threads),
            Some(trace) => {
                graph.profile(inputs, outputs, threads).map(|steps| trace.steps.extend(steps))
            }
        }
        .map_err(|cause| ErrorKind::Run.error(cause))
    }

    fn isa(&self) -> String {
        self.program.isa().to_string()
    }

    fn source(&self) -> Result<Model> {
        match &self.source {
            // With a cache of its own, which may come to hold this engine.
            Source::Model(model) => Ok(model.with_graphs(model.graphs().to_vec())),
            Source::Binary(bytes) => source_of(bytes),
        }
    }

    fn write(&self, out: &mut dyn Write, beside: Option<&Path>) -> WriteResult {
        match (&self.source, beside) {
            (Source::Binary(bytes), _) => {
                context::write(&self.program, &context::source(bytes)?, out)?
            }
            (Source::Model(model), None) => context::write(&self.program, &model.to_bytes()?, out)?,
            // By way of a file, so that memory doesn't hold the weights a third time.
            (Source::Model(model), Some(path)) => {
                let dlc = nameless_beside(path)?;
                model.write(Vec::new(), BufWriter::new(&dlc))?;
                context::write(&self.program, &qairn_import::map_open(&dlc)?, out)?;
            }
        }
        Ok(())
    }
}

pub(crate) fn isa() -> Result<Isa> {
    Isa::detect().map_err(|cause| ErrorKind::Usage.error(cause))
}

/// What the options compile for, and a note if that cannot do all that they ask.
pub(crate) fn target(options: &CompileOptions) -> Result<(CpuTarget, Option<String>)> {
    let isa = options.cpu_target.as_deref().map_or_else(isa, isa_named)?;
    let target = CpuTarget::new(isa, options.float_math == FloatMath::Bfloat16);
    let note = (target.allows_bf16() && !target.isa().uses_bf16())
        .then(|| format!("this {isa} CPU has no bf16 kernels, so its products stay in float32"));
    Ok((target, note))
}

fn isa_named(name: &str) -> Result<Isa> {
    Isa::named(name).map_err(|cause| ErrorKind::Usage.error(cause))
}

pub(crate) fn compile_graphs(graphs: &[Graph]) -> Result<Program> {
    compile_for(graphs, isa()?.into())
}

fn compile_for(graphs: &[Graph], target: CpuTarget) -> Result<Program> {
    qairn_compiler::compile(graphs, target).map_err(|cause| ErrorKind::Compile.error(cause))
}

fn source_of(binary: &Bytes) -> Result<Model> {
    read_dlc(context::source(binary).map_err(|cause| ErrorKind::Load.error(cause))?)
}
