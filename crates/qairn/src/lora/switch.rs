//! The use cases of a compiled model.
//!
//! Each is ready beside the base and never changes, so choosing one is a look-up, and threads may
//! run different ones at once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use qairn_runtime::context;
use serde::{Deserialize, Serialize};

use super::attach::graphs_under;
use super::config::check_name;
use super::graphs::Variant;
use super::marks::{cases, is_mark, without_cases};
use super::patch::{Patch, digest, path_beside};
use super::{Members, about};
use crate::engine::Engine;
use crate::engine::cpu::Cpu;
use crate::error::quoted;
use crate::save::Drafts;
use crate::{CompiledModel, ErrorKind, GraphInfo, Model, Result};

/// The member of a base binary's source that lists its patches.
const LIST: &str = "qairn.lora.patches";

#[derive(Serialize, Deserialize)]
struct List {
    base: u32,
    names: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Switch {
    /// The engine's position for each of the base's graphs, unless those are all that it has.
    positions: Option<Arc<[usize]>>,
    /// The file that the base was loaded from.
    origin: Option<PathBuf>,
    /// Filled in when first needed, so that models without LoRA pay nothing.
    state: Arc<OnceLock<Result<State>>>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// The digest of the base, if it takes adapters.
    pub base: Option<u32>,
    /// A patch that is missing or damaged fails only the calls that ask for it.
    pub cases: BTreeMap<String, Result<Case>>,
}

#[derive(Clone)]
pub(super) enum Case {
    /// Other plans over the base's weights.
    Cpu { engine: Arc<Cpu>, members: Members },
    /// Further graphs of the base's engine: the position of each, and its adapter's digest.
    Graphs { positions: Vec<usize>, adapters: Vec<u32> },
}

impl Case {
    /// The digest of what its patch applies to, which in a vendor's binary includes the adapter.
    pub fn fits(&self, base: u32) -> u32 {
        match self {
            Self::Cpu { .. } => base,
            Self::Graphs { adapters, .. } => adapters.iter().copied().fold(base, u32::wrapping_add),
        }
    }
}

impl Switch {
    /// Takes the graphs of use cases out of an engine's list.
    pub fn of(graphs: &mut Vec<GraphInfo>) -> Self {
        let names: Vec<_> = graphs.iter().map(|graph| graph.name.clone()).collect();
        let variants: Vec<_> = names.iter().map(|name| Variant::parse(name)).collect();
        let positions: Vec<_> = (0..names.len()).filter(|&at| variants[at].is_none()).collect();
        let mut state = State::default();
        for Variant { case, base, .. } in variants.iter().flatten() {
            let find = |&own: &usize| {
                variants.iter().enumerate().find_map(|(at, variant)| {
                    let it = variant.as_ref()?;
                    (it.case == *case && it.graph == names[own]).then_some((at, it.adapter))
                })
            };
            let found = positions.iter().map(find).collect::<Option<Vec<_>>>();
            if let Some(found) = found.filter(|it| !it.is_empty() && check_name(case).is_ok()) {
                let (positions, adapters) = found.into_iter().unzip();
                state.cases.insert((*case).into(), Ok(Case::Graphs { positions, adapters }));
                state.base = Some(*base);
            }
        }
        if state.cases.is_empty() {
            return Self::default();
        }
        graphs.retain(|graph| Variant::parse(&graph.name).is_none());
        Self { positions: Some(positions.into()), origin: None, state: Arc::new(Ok(state).into()) }
    }
}

impl CompiledModel {
    /// The names of its use cases, in alphabetical order.
    pub fn use_cases(&self) -> Vec<String> {
        let cases = self.lora().into_iter().flat_map(|state| &state.cases);
        cases.filter(|(_, case)| case.is_ok()).map(|(name, _)| name.clone()).collect()
    }

    /// The engine that runs a use case, and where it has each graph if that is not as the model does.
    pub(crate) fn engine_for(&self, name: Option<&str>) -> Result<(&dyn Engine, Option<&[usize]>)> {
        // A device's own Qairn chooses.
        let Some(name) = name.filter(|_| self.site().device.is_none()) else {
            return Ok((self.engine(), self.switch.positions.as_deref()));
        };
        match self.lora()?.cases.get(name) {
            Some(Ok(Case::Cpu { engine, .. })) => Ok((&**engine, None)),
            Some(Ok(Case::Graphs { positions, .. })) => Ok((self.engine(), Some(positions))),
            Some(Err(error)) => Err(about(name)(error.clone())),
            None => Err(ErrorKind::Usage.error(match self.use_cases() {
                known if known.is_empty() => format!(
                    "the model has no use case '{name}', as it was compiled without LoRA adapters"
                ),
                known => format!("the model has no use case '{name}'; it has {}", quoted(known)),
            })),
        }
    }

    /// The same model, which looks for its patches beside this file.
    pub(crate) fn loaded_from(mut self, path: &Path) -> Self {
        self.switch.origin = std::path::absolute(path).ok();
        self
    }

    /// Compiles now what would be compiled when a use case is first chosen.
    pub(crate) fn with_use_cases_ready(self) -> Result<Self> {
        self.lora()?;
        Ok(self)
    }

    pub(super) fn lora(&self) -> Result<&State> {
        self.switch.state.get_or_init(|| self.find_use_cases()).as_ref().map_err(Clone::clone)
    }

    pub(super) fn with_state(&self, state: State) -> Self {
        let mut model = self.clone();
        model.switch.state = Arc::new(Ok(state).into());
        model
    }

    /// Those that its source carries, and those that it lists as patches.
    fn find_use_cases(&self) -> Result<State> {
        let Some(cpu) = self.engine_as::<Cpu>() else { return Ok(State::default()) };
        let members = cpu.members()?;
        if !members.keys().any(|member| is_mark(member)) {
            return Ok(State::default());
        }
        let list = members.get(LIST).and_then(|json| serde_json::from_slice(json).ok());
        let List { base, names } = match list {
            Some(list) => list,
            None => List { base: digest(&cpu.source()?), names: Vec::new() },
        };
        let mut state = State { base: Some(base), cases: BTreeMap::new() };
        for (name, own) in cases(&members) {
            let case = compile(cpu, &name, own)?;
            state.cases.insert(name, Ok(case));
        }
        let names = names.into_iter().filter(|name| check_name(name).is_ok());
        for (name, origin) in names.zip(self.switch.origin.iter().cycle()) {
            let path = path_beside(origin, &name);
            let case = self.open_patch(&path, &state).and_then(|(own, case)| match own == name {
                true => Ok(case),
                false => Err(ErrorKind::Load.in_file(&path, format!("it holds use case '{own}'"))),
            });
            state.cases.insert(name, case);
        }
        Ok(state)
    }

    pub(super) fn open_patch(&self, path: &Path, state: &State) -> Result<(String, Case)> {
        let (Patch { name, base, beside, members }, compiled) = Patch::read(path)?;
        let held = state.cases.get(&name).and_then(|case| case.as_ref().ok());
        let case = match (self.engine_as::<Cpu>(), held, state.base) {
            (_, Some(case @ Case::Graphs { .. }), Some(own)) if case.fits(own) == base => {
                case.clone()
            }
            (Some(cpu), _, Some(own)) if own == base && !members.is_empty() => {
                let opened = context::open_patch(&compiled, &cpu.program);
                match opened.map_err(|cause| ErrorKind::Load.in_file(path, cause))? {
                    Some(program) => {
                        Case::Cpu { engine: cpu.with_program(program).into(), members }
                    }
                    None => compile(cpu, &name, members)?,
                }
            }
            _ => {
                let why = format!(
                    "it patches another model, which was saved as '{beside}'; compile this one \
                     with use case '{name}'"
                );
                return Err(ErrorKind::Load.in_file(path, why));
            }
        };
        Ok((name, case))
    }

    /// A source model with the use cases that this one has by now.
    pub(crate) fn carried_by(&self, source: Model) -> Result<Model> {
        if self.engine_as::<Cpu>().is_none() || self.lora()?.base.is_none() {
            return Ok(source);
        }
        let mut members = without_cases(source.members());
        members.remove(LIST);
        for case in self.lora()?.cases.values() {
            if let Ok(Case::Cpu { members: own, .. }) = case {
                members.extend(own.clone());
            }
        }
        Ok(source.with_members(members))
    }

    /// The CPU engine with [`Self::source`] as its source, if that may have changed.
    pub(crate) fn with_own_source(&self) -> Result<Option<Cpu>> {
        match self.engine_as::<Cpu>() {
            Some(cpu) if self.lora()?.base.is_some() => Ok(Some(cpu.with_source(self.source()?))),
            _ => Ok(None),
        }
    }

    /// Writes each patch, and then the base.
    pub(crate) fn save_with_patches(&self, path: &Path, drafts: &mut Drafts) -> Result<()> {
        let write = |engine: &dyn Engine, drafts: &mut Drafts| {
            drafts.add(path, |file| engine.write(file, Some(path)))
        };
        let State { base: Some(base), cases } = self.lora()? else {
            return write(self.engine(), drafts);
        };
        let beside = path.file_name().unwrap_or_default().to_string_lossy();
        for (name, case) in cases.iter().filter_map(|(name, it)| Some((name, it.as_ref().ok()?))) {
            let (members, program) = match case {
                Case::Cpu { engine, members } => (members.clone(), Some(&*engine.program)),
                Case::Graphs { .. } => (Members::new(), None),
            };
            let (name, beside) = (name.clone(), beside.to_string());
            let patch = Patch { name, base: case.fits(*base), beside, members };
            patch.check_place(path)?;
            patch.save(path, program, drafts)?;
        }
        match self.engine_as::<Cpu>() {
            Some(cpu) => {
                let (source, names) = (cpu.source()?, self.use_cases());
                let list = serde_json::to_vec(&List { base: *base, names }).unwrap_or_default();
                let mut members = without_cases(source.members());
                members.insert(LIST.into(), list.into());
                write(&cpu.with_source(source.with_members(members)), drafts)
            }
            None => write(self.engine(), drafts),
        }
    }
}

pub(super) fn compile(cpu: &Cpu, name: &str, members: Members) -> Result<Case> {
    let graphs = graphs_under(&cpu.source()?, name, &members, &mut Vec::new())?;
    let program = qairn_compiler::compile_over(&cpu.program, &graphs);
    let program = program.map_err(|cause| about(name)(ErrorKind::Compile.error(cause)))?;
    Ok(Case::Cpu { engine: cpu.with_program(program).into(), members })
}
