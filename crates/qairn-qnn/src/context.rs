//! A loaded binary, whose graphs can be run.

use std::io::{self, Read, Write};
use std::sync::{Mutex, PoisonError};
use std::{mem, process};

use bytes::Bytes;

use crate::binary::{DAMAGED, time_limit};
use crate::config::{LpaiExecute, PerfProfile};
use crate::error::{Error, Result};
use crate::ffi::child::{self, Channel, Child};
use crate::ffi::loaded::{Loaded, Request};
use crate::source::{Source, zeros};
use crate::{Backend, BinaryInfo, Event, ProfileLevel, trial};

/// What may differ from run to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Execution {
    /// The clocks of an HTP, which beat those of the config. They hold until the next run.
    pub perf_profile: Option<PerfProfile>,
    /// LPAI's keys, which beat those of the config.
    pub lpai: LpaiExecute,
    /// How much to measure.
    pub profile: Option<ProfileLevel>,
}

/// A loaded binary. Threads may share it, and take turns.
pub struct Context {
    source: Source,
    load_events: Vec<Event>,
    /// A run loads again if there is none that it can use.
    runner: Mutex<Option<Runner>>,
}

enum Runner {
    /// With the id of the process that loaded.
    Here(Box<Loaded>, u32),
    Apart(Child),
}

impl Context {
    pub(crate) fn new(backend: Backend, binary: Bytes) -> Result<Self> {
        let info = BinaryInfo::read(&binary, Some(&backend.library))?;
        let source = Source { backend, binary, info };
        source.check()?;
        let (runner, load_events) = Runner::start(&source)?;
        Ok(Self { source, load_events, runner: Mutex::new(Some(runner)) })
    }

    /// What the binary says of itself.
    pub fn info(&self) -> &BinaryInfo {
        &self.source.info
    }

    /// What was measured of loading, if [`Backend::profile`] asked for it.
    pub fn load_events(&self) -> &[Event] {
        &self.load_events
    }

    /// Runs the graph with this index in [`Self::info`], on buffers in the order and the types that
    /// are listed there. Gives what was measured.
    pub fn execute(
        &self,
        graph: usize,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        run: &Execution,
    ) -> Result<Vec<Event>> {
        let Source { backend, info, .. } = &self.source;
        let own = info.graphs.get(graph).ok_or_else(|| {
            Error::Tensor(format!(
                "there is no graph {graph}; the binary has {}",
                info.graphs.len()
            ))
        })?;
        own.check_buffers(inputs, outputs)?;
        let (votes, settings) = (backend.votes(run, info.target()), backend.run_settings(run));
        let request = Request { graph, votes, settings, profile: run.profile };
        let mut runner = self.runner.lock().unwrap_or_else(PoisonError::into_inner);
        runner.take_if(|it| !it.is_usable()).into_iter().for_each(Runner::discard);
        let runner = match &mut *runner {
            Some(runner) => runner,
            none => none.insert(Runner::start(&self.source)?.0),
        };
        let events = match runner {
            Runner::Here(loaded, _) => loaded.execute(&request, inputs, outputs),
            Runner::Apart(child) => {
                child.talk(|channel| ask(channel, &request, inputs, outputs)).flatten()
            }
        };
        events.map_err(|error| error.explain(|why| format!("graph '{}' failed: {why}", own.name)))
    }
}

impl Runner {
    fn start(source: &Source) -> Result<(Self, Vec<Event>)> {
        if source.backend.library.drives_npu() {
            trial::survives(source)?;
            let (loaded, events) = source.load()?;
            return Ok((Self::Here(loaded.into(), process::id()), events));
        }
        let mut child = Child::start(source.backend.log_level.is_some(), |it| serve(source, it))?;
        let reply: Result<Result<_>> = child.talk(Channel::receive);
        let events = reply.map_err(|error| error.explain(|why| format!("{why}; {DAMAGED}")))??;
        Ok((Self::Apart(child), events))
    }

    /// Not if its child has ended, or if this process is a fork of the one that loaded.
    fn is_usable(&mut self) -> bool {
        match self {
            Self::Here(_, owner) => *owner == process::id(),
            Self::Apart(child) => child.is_alive(),
        }
    }

    /// A fork must not free what its parent goes on using on the NPU.
    fn discard(self) {
        match self {
            Self::Here(loaded, owner) if owner != process::id() => mem::forget(loaded),
            own => drop(own),
        }
    }
}

/// The life of a child: it loads, and then runs what it is asked to.
fn serve(source: &Source, channel: &mut Channel) -> io::Result<()> {
    child::limit_time(time_limit(&source.binary));
    let loaded = source.load();
    child::limit_time(0);
    channel.send(&loaded.as_ref().map(|(_, events)| events))?;
    let Ok((mut loaded, _)) = loaded else { return Ok(()) };
    loop {
        let request: Request = channel.receive()?;
        let graph = &source.info.graphs[request.graph];
        let (mut inputs, mut outputs) = (zeros(&graph.inputs), zeros(&graph.outputs));
        inputs.iter_mut().try_for_each(|input| channel.0.read_exact(input))?;
        let result = loaded.execute_owned(&request, &inputs, &mut outputs);
        channel.send(&result)?;
        if result.is_ok() {
            outputs.iter().try_for_each(|output| channel.0.write_all(output))?;
        }
    }
}

/// The parent's side of one run in [`serve`].
fn ask(
    channel: &mut Channel,
    request: &Request,
    inputs: &[&[u8]],
    outputs: &mut [&mut [u8]],
) -> io::Result<Result<Vec<Event>>> {
    channel.send(request)?;
    inputs.iter().try_for_each(|input| channel.0.write_all(input))?;
    let result: Result<_> = channel.receive()?;
    if result.is_ok() {
        outputs.iter_mut().try_for_each(|output| channel.0.read_exact(output))?;
    }
    Ok(result)
}

impl Drop for Context {
    fn drop(&mut self) {
        let runner = self.runner.get_mut().unwrap_or_else(PoisonError::into_inner);
        runner.take().into_iter().for_each(Runner::discard);
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Context").field("info", self.info()).finish_non_exhaustive()
    }
}
