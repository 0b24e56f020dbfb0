//! Trying a binary in a child, before a library that drives an NPU is given it in this process.
//!
//! Such a library has threads and an open driver, which a fork lacks, so a fork of a process that
//! has used it might crash on a sound binary. Trials are therefore forks of a *spare*: a child that
//! is started before the library is first opened, and never opens it itself.

use std::io::{self, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::binary::DAMAGED;
use crate::error::Result;
use crate::ffi::child::{self, Channel, Child};
use crate::source::Source;

/// The variable that saves the time of trials.
const TRUST: &str = "QAIRN_TRUST_BINARIES";

static SPARE: Mutex<Option<Child>> = Mutex::new(None);

/// Must be called before a library that drives an NPU is opened in this process.
pub fn keep_spare() {
    drop(spare());
}

/// Fails if loading the binary, or running its graphs, ends the process that does so. Any other
/// failure is left to the real load, since a child may be refused what its parent has already.
pub fn survives(source: &Source) -> Result<()> {
    let ask = |channel: &mut Channel| {
        let backend = serde_json::to_string(&source.backend)?;
        channel.send(&(backend, &source.info, source.binary.len()))?;
        channel.0.write_all(&source.binary)?;
        channel.receive::<Result<()>>()
    };
    let verdict = spare().as_mut().and_then(|spare| spare.talk(ask).ok());
    verdict.unwrap_or(Ok(())).map_err(|error| {
        error.explain(|why| format!("{why} in a trial, which {TRUST}=1 skips; {DAMAGED}"))
    })
}

/// There is none if binaries are trusted, or no process can be started.
fn spare() -> MutexGuard<'static, Option<Child>> {
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    if std::env::var_os(TRUST).is_some_and(|value| value == "1") {
        *spare = None;
    } else if !spare.as_mut().is_some_and(Child::is_alive) {
        *spare = Child::start(false, serve).ok();
    }
    spare
}

/// The life of the spare.
fn serve(channel: &mut Channel) -> io::Result<()> {
    child::ignore_interrupts();
    loop {
        let (backend, info, len): (String, _, usize) = channel.receive()?;
        let mut binary = vec![0; len];
        channel.0.read_exact(&mut binary)?;
        let source =
            Source { backend: serde_json::from_str(&backend)?, binary: binary.into(), info };
        let trial = Child::start(false, |channel| {
            source.rehearse();
            channel.send(&())
        });
        let verdict: Result<()> = trial.map_or(Ok(()), |mut it| it.talk(Channel::receive));
        channel.send(&verdict)?;
    }
}
