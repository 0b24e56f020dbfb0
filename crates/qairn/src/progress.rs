//! Watching a long job, and stopping it.

use std::fmt;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::{ErrorKind, Result};

/// How often a watcher hears of work that has no steps.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    /// What it is doing, such as `calibrating`.
    pub name: &'static str,
    /// The steps of that which are finished.
    pub done: usize,
    /// How many there are, if that is known.
    pub total: Option<usize>,
}

/// Who is told of each step of a job. By default nobody is.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// use qairn::{CompileOptions, ErrorKind, Progress};
///
/// let model = qairn::convert("model.onnx", &Default::default())?;
/// let progress = Progress::new(|stage| Err(ErrorKind::Run.error(format!("not {}", stage.name))));
/// let stopped = qairn::compile([&model], &CompileOptions { progress, ..Default::default() });
/// assert_eq!(stopped.unwrap_err().to_string(), "not compiling");
/// # Ok::<(), qairn::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Watcher>>);

type Watcher = dyn Fn(Stage) -> Result<()> + Send + Sync;

impl Progress {
    /// Calls `watcher` between steps. If that fails, the job ends with its error.
    pub fn new(watcher: impl Fn(Stage) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(watcher)))
    }

    /// Tells the watcher of a step.
    pub fn report(&self, name: &'static str, done: usize, total: Option<usize>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |watcher| watcher(Stage { name, done, total }))
    }

    /// Does work that cannot be interrupted, such as a call into the vendor's library, and reports
    /// ten times a second. If the watcher fails, the work is left to end on its own thread.
    pub fn wait_for<T: Send + 'static>(
        &self,
        name: &'static str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if self.0.is_none() {
            return Ok(work());
        }
        self.report(name, 0, None)?;
        let (alive, ended) = mpsc::channel::<()>();
        // As deep a stack as a main thread has, since the vendor's compiler recurses.
        let worker = thread::Builder::new().stack_size(8 << 20).spawn(move || {
            let _alive = alive;
            work()
        });
        let worker = worker
            .map_err(|cause| ErrorKind::Run.error(format!("cannot start a thread: {cause}")))?;
        while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            self.report(name, 0, None)?;
        }
        Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Reports each of the first `most` samples as it is read.
    pub(crate) fn over<T>(
        &self,
        name: &'static str,
        samples: impl IntoIterator<Item = Result<T>>,
        most: Option<usize>,
    ) -> impl Iterator<Item = Result<T>> {
        let samples = samples.into_iter();
        let total = samples.size_hint().1.into_iter().chain(most).min();
        samples.enumerate().map(move |(done, sample)| self.report(name, done, total).and(sample))
    }
}

/// Who watches has no bearing on a result, so options are equal whatever their watchers.
impl PartialEq for Progress {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
