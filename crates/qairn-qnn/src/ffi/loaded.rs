//! A binary that a backend in this process has loaded.

use std::ptr::null_mut;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Setting;
use super::abi::{Handle, Tensor, role};
use super::memory::Arena;
use super::power::{Vote, Voter};
use super::profiler::Profiler;
use super::session::{ContextHandle, Session};
use crate::error::{Error, Result};
use crate::{Backend, BinaryInfo, Event, GraphInfo, Kind, ProfileLevel, TensorInfo};

/// One run, with all the state that it needs the backend to be in.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub graph: usize,
    pub votes: Vec<Vote>,
    /// The graph's settings that may change between runs.
    pub settings: Vec<Setting>,
    pub profile: Option<ProfileLevel>,
}

/// The fields are in the order in which they must be dropped.
pub struct Loaded {
    voters: Vec<Voter>,
    votes: Vec<Vote>,
    graphs: Vec<LoadedGraph>,
    _context: ContextHandle,
    session: Session,
    _arena: Arena,
    /// Some backends go on reading it.
    _binary: Bytes,
}

// SAFETY: the API ties no handle to a thread, and the pointers are into memory that this owns.
unsafe impl Send for Loaded {}

struct LoadedGraph {
    handle: Handle,
    info: GraphInfo,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    settings: Vec<Setting>,
}

impl Loaded {
    /// Loads a binary that `info` describes, and gives the events of doing so.
    pub fn new(
        session: Session,
        config: &Backend,
        binary: Bytes,
        info: &BinaryInfo,
    ) -> Result<(Self, Vec<Event>)> {
        let (api, mut arena, mut handle) = (session.api, Arena::default(), null_mut());
        let profiler = Profiler::new(&session, config.profile)?;
        let settings = arena.configs(&config.load_settings());
        let (backend, device, start, size) =
            (session.backend, session.device, binary.as_ptr(), binary.len() as u64);
        // SAFETY: the handles are live, and the arena and the binary outlive the context.
        unsafe {
            let profile = profiler.handle;
            api.context_create_from_binary(
                backend,
                device,
                settings,
                start,
                size,
                &mut handle,
                profile,
            )
        }?;
        let (context, events) = (ContextHandle(api, handle), profiler.events()?);
        drop(profiler);
        let mut graphs = Vec::new();
        for info in &info.graphs {
            let settings = config.run_settings(&Default::default());
            let all = [config.priority_settings(&info.name), settings.clone()].concat();
            // SAFETY: as above.
            unsafe {
                api.graph_retrieve(context.1, arena.text(&info.name), &mut handle)?;
                if !all.is_empty() {
                    api.graph_set_config(handle, arena.configs(&all))?;
                }
                if config.library.kind() == Kind::Lpai {
                    api.graph_finalize(handle, null_mut(), null_mut())?;
                }
            }
            let mut spell = |tensors: &[TensorInfo], role| {
                let one =
                    |it: &TensorInfo| Tensor { id: it.id, ..arena.tensor(&it.name, role, &it.ty) };
                tensors.iter().map(one).collect()
            };
            let (inputs, outputs) =
                (spell(&info.inputs, role::INPUT), spell(&info.outputs, role::OUTPUT));
            graphs.push(LoadedGraph { handle, info: info.clone(), inputs, outputs, settings });
        }
        let (voters, votes) = Default::default();
        let (_context, _arena, _binary) = (context, arena, binary);
        Ok((Self { voters, votes, graphs, _context, session, _arena, _binary }, events))
    }

    pub fn execute_owned(
        &mut self,
        request: &Request,
        inputs: &[Vec<u8>],
        outputs: &mut [Vec<u8>],
    ) -> Result<Vec<Event>> {
        let inputs: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
        let mut outputs: Vec<_> = outputs.iter_mut().map(Vec::as_mut_slice).collect();
        self.execute(request, &inputs, &mut outputs)
    }

    pub fn execute(
        &mut self,
        request: &Request,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
    ) -> Result<Vec<Event>> {
        let (api, graph) = (self.session.api, &mut self.graphs[request.graph]);
        // The library would read and write past a buffer that is too short.
        graph.info.check_buffers(inputs, outputs)?;
        if request.votes != self.votes {
            let cast = request.votes.iter().map(|vote| Voter::cast(&self.session, vote));
            let failure =
                |error: Error| error.explain(|why| format!("clocks cannot be set: {why}"));
            self.voters = cast.collect::<Result<_>>().map_err(failure)?;
            self.votes.clone_from(&request.votes);
        }
        if request.settings != graph.settings {
            let mut arena = Arena::default();
            // SAFETY: the graph is live, and the settings outlive the call.
            unsafe { api.graph_set_config(graph.handle, arena.configs(&request.settings)) }?;
            graph.settings.clone_from(&request.settings);
        }
        for (tensor, buffer) in graph.inputs.iter_mut().zip(inputs) {
            (tensor.data, tensor.size) = (buffer.as_ptr(), buffer.len() as u32);
        }
        for (tensor, buffer) in graph.outputs.iter_mut().zip(outputs) {
            (tensor.data, tensor.size) = (buffer.as_mut_ptr(), buffer.len() as u32);
        }
        let profiler = Profiler::new(&self.session, request.profile)?;
        // SAFETY: each tensor points to a buffer of its size, which is borrowed for the call.
        unsafe {
            api.graph_execute(
                graph.handle,
                graph.inputs.as_ptr(),
                graph.inputs.len() as u32,
                graph.outputs.as_mut_ptr(),
                graph.outputs.len() as u32,
                profiler.handle,
                null_mut(),
            )
        }?;
        profiler.events()
    }
}
