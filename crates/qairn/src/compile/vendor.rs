//! Compiling with Qualcomm's library.

use std::sync::Arc;
use std::time::Instant;

use qairn_qnn::Library;

use crate::engine::vendor::{Binary, Contents, Vendor};
use crate::error::quoted;
use crate::soc::Target;
use crate::target::USUAL_CHIP;
use crate::{
    Backend, CompileOptions, CompiledModel, ErrorKind, Graph, Model, Result, Trace, check,
};

impl CompileOptions {
    pub(crate) fn find_library(&self) -> Result<Library> {
        self.backend.find_library(self.library.as_deref())
    }

    pub(crate) fn vendor_backend(&self) -> Result<qairn_qnn::Backend> {
        Ok(qairn_qnn::Backend {
            htp: self.config.htp.clone(),
            lpai: self.config.lpai.clone(),
            file: self.config.file.clone(),
            profile: self.profiling,
            log_level: self.log_level,
            ..qairn_qnn::Backend::new(self.find_library()?)
        })
    }

    /// The chips of `soc_details`, or else of the config. Only the HTP has any.
    pub(crate) fn named_chips(&self) -> Result<Vec<Target>> {
        match (&self.soc_details, self.backend) {
            (Some(details), Backend::Htp) => Target::parse_all(details),
            (None, Backend::Htp) => self.config.htp.targets(),
            _ => Ok(Vec::new()),
        }
        .map_err(|cause| ErrorKind::Usage.error(cause))
    }

    /// The chip whose NPU is here.
    pub(crate) fn local_chip(&self) -> Result<Option<Target>> {
        self.vendor_backend()?.local_target().map_err(|cause| ErrorKind::Run.of_vendor(cause))
    }

    /// The chips to compile for, at least one, each checked against the config.
    pub(super) fn chips(&self, model: &Model, notes: &mut Vec<String>) -> Result<Vec<Target>> {
        let mut chips = self.named_chips()?;
        if chips.is_empty() {
            chips.extend(self.local_chip()?);
        }
        if chips.is_empty() {
            chips.push(USUAL_CHIP.parse().map_err(|cause| ErrorKind::Usage.error(cause))?);
            notes.push(format!("no chip is named, so the model is compiled for {}", chips[0]));
        }
        let names: Vec<_> = model.graphs().iter().map(|graph| graph.name.as_str()).collect();
        for &chip in &chips {
            self.config.htp.check(&names, chip).map_err(|cause| ErrorKind::Usage.error(cause))?;
        }
        Ok(chips)
    }
}

/// Graphs as a backend is handed them, for one chip.
pub(super) struct Unit {
    pub chip: Option<Target>,
    pub graphs: Vec<Graph>,
}

/// Rewrites a graph for a chip, and adds the notes on that which are new.
pub(super) fn prepare(
    graph: &Graph,
    chip: Target,
    options: &CompileOptions,
    notes: &mut Vec<String>,
) -> Result<check::Prepared> {
    let mut prepared = check::prepare(graph, chip, options.find_library().ok().as_ref())?;
    prepared.notes.retain(|note| !notes.contains(note));
    notes.append(&mut prepared.notes);
    Ok(prepared)
}

/// Compiles a whole model for each of its chips, all of which are checked first.
pub(super) fn compile_for_htp(
    model: Model,
    options: &CompileOptions,
    mut notes: Vec<String>,
) -> Result<CompiledModel> {
    let mut units = Vec::new();
    for chip in options.chips(&model, &mut notes)? {
        let (mut graphs, mut findings) = (Vec::new(), Vec::new());
        for graph in model.graphs() {
            let prepared = prepare(graph, chip, options, &mut notes)?;
            graphs.push(prepared.graph);
            findings.extend(prepared.findings);
        }
        if !findings.is_empty() {
            return Err(check::refusal(chip, &findings));
        }
        units.push(Unit { chip: Some(chip), graphs });
    }
    build(model, units, options, notes)
}

/// For a backend whose rules only its library knows.
pub(crate) fn compile_as_it_is(
    model: Model,
    options: &CompileOptions,
    notes: Vec<String>,
) -> Result<CompiledModel> {
    let unit = Unit { chip: None, graphs: model.graphs().to_vec() };
    build(model, vec![unit], options, notes)
}

/// One binary for each unit, behind the interface of `source`.
pub(super) fn build(
    source: Model,
    units: Vec<Unit>,
    options: &CompileOptions,
    mut notes: Vec<String>,
) -> Result<CompiledModel> {
    let backend = options.vendor_backend()?;
    let interface = source.info();
    let (mut binaries, mut compiling) = (Vec::new(), Vec::new());
    for Unit { chip, graphs } in units {
        let (backend, start) =
            (qairn_qnn::Backend { target: chip, ..backend.clone() }, Instant::now());
        let compiled = options.progress.wait_for("compiling", move || backend.compile(&graphs))?;
        let compiled = compiled.map_err(|cause| ErrorKind::Compile.of_vendor(cause))?;
        let graph =
            interface.iter().map(|graph| graph.name.as_str()).collect::<Vec<_>>().join(", ");
        compiling.push(Trace {
            graph,
            time: start.elapsed(),
            events: compiled.events,
            steps: Vec::new(),
        });
        binaries.push(Binary::read(compiled.binary, options.library.as_deref())?);
    }
    let contents = Contents { binaries, interface, source: Some(source), dlc: None, compiling };
    notes.extend(contents.changed_by_binary().map(|names| {
        format!(
            "a .bin has no scalars, optional tensors or unread inputs, so it changes {}; a compiled \
             .dlc keeps them as they are",
            quoted(names)
        )
    }));
    Ok(Vendor::model(Arc::new(contents), options, notes))
}
