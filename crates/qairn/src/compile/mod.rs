//! From graphs to a model that is ready to run, on any backend.

mod names;
mod options;
mod partition;
mod split;
mod vendor;

pub(crate) use names::name_graphs;
pub use options::{CompileOptions, FloatMath};
pub(crate) use vendor::compile_as_it_is;

use crate::config::{Stage, TargetEnv};
use crate::engine::cpu::{self, Cpu, isa};
use crate::engine::vendor::Vendor;
use crate::{Backend, CompiledModel, Intermediates, Mode, Model, Result, lora, lpai};

/// Compiles the graphs of one or more models into one context, which can be saved. It runs on its
/// backend whole, so a layer that cannot go there is an error.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// use qairn::{CompileOptions, ConvertOptions, RunOptions};
///
/// let of = |batch| ConvertOptions { batch: Some(batch), ..Default::default() };
/// let models = [qairn::convert("model.onnx", &of(1))?, qairn::convert("model.onnx", &of(4))?];
/// let graph_names = vec!["one".into(), "four".into()];
/// let both = qairn::compile(&models, &CompileOptions { graph_names, ..Default::default() })?;
///
/// let inputs = both.graph(Some("four"))?.synthetic_inputs();
/// let options = RunOptions { graph: Some("four".into()), ..Default::default() };
/// assert_eq!(both.run(&inputs, &options)?[0].ty.shape, [4, 10]);
/// # Ok::<(), qairn::Error>(())
/// ```
pub fn compile<'a>(
    models: impl IntoIterator<Item = &'a Model>,
    options: &CompileOptions,
) -> Result<CompiledModel> {
    let models: Vec<_> = models.into_iter().collect();
    // A model that has run already holds its weights packed.
    if let [model] = &models[..]
        && *options == CompileOptions::default()
        && let Some(compiled) = model.cached(options.backend)
        && compiled.engine_as::<Cpu>().map(|cpu| cpu.program.isa()) == Some(isa()?)
    {
        return Ok(compiled);
    }
    let is_simulated = options.config.lpai.backend.target_env() == TargetEnv::X86;
    let stage = if is_simulated { Stage::CompileAndRun } else { Stage::Compile };
    let (model, mut notes) = gather(models, options, stage)?;
    let (model, options) = lora::with_graph_per_use_case(model, options, &mut notes)?;
    let options = &*options;
    match options.backend {
        Backend::Cpu => compile_for_cpu(model, options, notes),
        Backend::Htp => vendor::compile_for_htp(model, options, notes),
        Backend::Lpai => lpai::compile(model, options, notes),
        Backend::Gpu | Backend::HtpMcp | Backend::Aic => {
            vendor::compile_as_it_is(model, options, notes)
        }
    }
}

/// One model with the graphs' names and outputs as the options have them, and the notes so far.
fn gather(
    models: Vec<&Model>,
    options: &CompileOptions,
    stage: Stage,
) -> Result<(Model, Vec<String>)> {
    let model = Model::join_as(models, &options.graph_names)?;
    let notes = [model.notes().to_vec(), options.without_effect(stage)].concat();
    Ok((model.with_intermediates(&options.intermediates)?, notes))
}

fn compile_for_cpu(
    model: Model,
    options: &CompileOptions,
    mut notes: Vec<String>,
) -> Result<CompiledModel> {
    let (target, note) = cpu::target(options)?;
    notes.extend(note);
    let compile = move || Cpu::compile(model, target)?.into_model(notes).with_use_cases_ready();
    options.progress.wait_for("compiling", compile)?
}

impl Model {
    /// The model, ready to run on this machine. Unlike [`compile`], this leaves the layers that the
    /// backend cannot take to the CPU, and [`CompiledModel::site`] lists them.
    pub fn prepared(&self, options: &CompileOptions) -> Result<CompiledModel> {
        let prepare = match options.backend {
            Backend::Cpu => return compile([self], options),
            Backend::Lpai => lpai::prepare,
            _ => split::prepare_split,
        };
        let (model, notes) = gather(vec![self], options, Stage::CompileAndRun)?;
        // Nothing is saved from here, so the note on a binary's size does not apply.
        let (model, options) = lora::with_graph_per_use_case(model, options, &mut Vec::new())?;
        prepare(model, &options, notes)
    }
}

impl CompiledModel {
    /// What [`Loaded::prepared`](crate::Loaded::prepared) makes of it.
    pub(crate) fn prepared(&self, options: &CompileOptions) -> Result<Self> {
        let vendor = self.engine_as::<Vendor>();
        if options.backend != self.backend()
            && let Some(source) = vendor.and_then(Vendor::portable_source)
        {
            return source.prepared(options);
        }
        self.require_backend(options.backend)?;
        let changes_graphs = options.intermediates != Intermediates::None
            || !options.graph_names.is_empty()
            || options.backend == Backend::Cpu && options.float_math != FloatMath::default();
        match vendor {
            Some(vendor) if changes_graphs => {
                self.source()?.prepared(&vendor.recompiling(options)?)
            }
            None if changes_graphs => self.source()?.prepared(&self.recompiling(options)),
            Some(vendor) => vendor.prepared(options),
            None => Ok(self.with_notes(options.without_effect(Stage::Run))),
        }
    }

    /// The options for compiling its source again for one of Qairn's own engines, as it was before.
    fn recompiling(&self, options: &CompileOptions) -> CompileOptions {
        let mut options = options.clone();
        if self.engine_as::<Cpu>().is_some_and(|cpu| cpu.program.target().allows_bf16()) {
            options.float_math = FloatMath::Bfloat16;
        }
        if self.site().mode == Mode::Simulated {
            options.config.lpai.backend.target_env.get_or_insert(TargetEnv::X86);
        }
        options
    }
}
