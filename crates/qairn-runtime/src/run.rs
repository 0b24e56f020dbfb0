//! One call of a graph, shared among threads.
//!
//! Every thread walks the same steps. It takes its own share of a step's tasks, which keeps the
//! same rows on the same core from layer to layer, and then what is left of the others' shares. A
//! step begins when all earlier tasks are done, not when all threads arrive, so a slow or absent
//! thread delays nobody.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use qairn_ir::{ArrayView, Op, TensorType, interpreter};
use qairn_kernels::{BadIndex, Buffers, Kernel, Tasks};

use crate::pool::{self, spin_until};
use crate::{Error, Executable, Memory, Place, Space, Step, Work};

/// A step of fewer nanoseconds than this loses more by moving between cores than it gains.
const SHARED_STEP: usize = 2_000;
/// The same for a whole call: all the data of a smaller model stays in one core's cache.
const SHARED_CALL: usize = 100_000;

/// What `done` jumps to when a run fails, which ends every wait.
const CANCELLED: usize = usize::MAX / 2;

/// Counters per thread that are left unused, so that two threads' counters never share a cache
/// line.
const COUNTER_GAP: usize = 16;

/// The index and the time of each step that ran.
pub type Times = Vec<(usize, Duration)>;

/// The memory of a call, kept for the next one.
pub struct Workspace {
    /// The arena, then each thread's scratch memory.
    memory: Memory,
    outputs: Vec<Address>,
    /// For each thread and step, how many tasks of that thread's share are taken. For a `Skip` the
    /// first thread's entry is how many steps it skipped, as a late thread may find its input
    /// overwritten.
    taken: Box<[AtomicUsize]>,
    /// The threads that `tasks` was counted for.
    threads: usize,
    tasks: Vec<StepTasks>,
}

/// How many tasks a step has, and who runs them.
#[derive(Clone, Copy)]
enum StepTasks {
    Shared(usize),
    /// The caller's thread.
    Alone(usize),
}

#[derive(Clone, Copy)]
struct Address(*mut u8);

// SAFETY: an address is only used during a run, under the rules of `Kernel::run`.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Workspace {
    pub fn is_worth_sharing(graph: &Executable) -> bool {
        let mut work = graph.needs.shareable_work.iter().filter(|&&work| work >= SHARED_STEP);
        work.try_fold(0, |sum, work| Some(sum + work).filter(|&sum| sum < SHARED_CALL)).is_none()
    }

    pub fn new(graph: &Executable, threads: usize) -> Result<Self, Error> {
        Ok(Self {
            memory: Memory::new(graph.needs.arena + threads * graph.needs.scratch)?,
            outputs: Vec::with_capacity(graph.outputs().len()),
            taken: (0..threads * (graph.plan.steps.len() + COUNTER_GAP))
                .map(|_| AtomicUsize::new(0))
                .collect(),
            threads: 0,
            tasks: vec![StepTasks::Alone(0); graph.plan.steps.len()],
        })
    }

    /// The most threads that it has room for.
    pub fn capacity(&self) -> usize {
        self.taken.len() / (self.tasks.len() + COUNTER_GAP)
    }

    /// Runs the graph, and adds each step's time to `times`.
    ///
    /// # Safety
    /// It was made for this graph and at least `threads`, and the buffers have the graph's lengths.
    pub unsafe fn run(
        &mut self,
        graph: &Executable,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        threads: usize,
        times: Option<&mut Times>,
    ) -> Result<(), Error> {
        if std::mem::replace(&mut self.threads, threads) != threads {
            for ((tasks, step), &work) in
                self.tasks.iter_mut().zip(&graph.plan.steps).zip(&graph.needs.shareable_work)
            {
                *tasks = match &step.work {
                    Work::Kernel(kernel) if threads > 1 && work >= SHARED_STEP => {
                        StepTasks::Shared(kernel.tasks(threads))
                    }
                    Work::Kernel(kernel) => StepTasks::Alone(kernel.tasks(1)),
                    _ => StepTasks::Alone(1),
                };
            }
        }
        self.outputs.clear();
        self.outputs.extend(outputs.iter_mut().map(|output| Address(output.as_mut_ptr())));
        let memory = Address(self.memory.as_mut_ptr());
        let run = Run {
            graph,
            workspace: self,
            memory,
            inputs,
            done: Counter::default(),
            failure: OnceLock::new(),
        };
        if threads == 1 {
            run.take_part(0, times);
        } else {
            let times = std::sync::Mutex::new(times);
            let own_times = |thread| if thread == 0 { times.lock().ok()?.take() } else { None };
            pool::share(threads, &|thread| run.take_part(thread, own_times(thread)));
        }
        let failure = run.failure.into_inner();
        if threads > 1 {
            self.taken.iter_mut().for_each(|taken| *taken.get_mut() = 0);
        }
        failure.map_or(Ok(()), Err)
    }
}

/// On cache lines of its own, as waiting threads poll it.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Run<'a> {
    graph: &'a Executable,
    workspace: &'a Workspace,
    memory: Address,
    inputs: &'a [&'a [u8]],
    /// The tasks finished so far, in all steps.
    done: Counter,
    failure: OnceLock<Error>,
}

/// Fails the run if a thread panics in a step, so that the others do not wait for it for ever.
struct PanicGuard<'a>(&'a Run<'a>, &'a Step);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(self.1, "its kernel failed, which is a fault in Qairn".into());
        }
    }
}

impl Run<'_> {
    fn take_part(&self, thread: usize, mut times: Option<&mut Times>) {
        let mut step_start = times.is_some().then(Instant::now);
        // The tasks of all the steps so far, and those that this thread has finished but not yet
        // counted. Others need not hear of each small step that the caller's thread runs alone.
        let (mut due, mut finished) = (0, 0);
        let mut steps = self.graph.plan.steps.iter().zip(&self.workspace.tasks).enumerate();
        while let Some((index, (step, &tasks))) = steps.next() {
            let _guard = PanicGuard(self, step);
            match (&step.work, tasks) {
                (Work::Kernel(kernel), StepTasks::Shared(tasks)) => {
                    if !self.meet(&mut finished, due) {
                        return;
                    }
                    finished = self.run_shared(index, kernel, tasks, thread);
                    due += tasks;
                }
                (_, StepTasks::Alone(tasks) | StepTasks::Shared(tasks)) => {
                    if thread == 0 {
                        self.run_alone(index, tasks);
                        finished += 1;
                    }
                    due += 1;
                }
            }
            let skips = matches!(step.work, Work::Skip { .. });
            let meets = skips || matches!(tasks, StepTasks::Shared(_));
            if (meets && !self.meet(&mut finished, due)) || self.failure.get().is_some() {
                return;
            }
            if let (Some(times), Some(start)) = (&mut times, &mut step_start) {
                times.push((index, std::mem::replace(start, Instant::now()).elapsed()));
            }
            if skips {
                steps
                    .by_ref()
                    .take(self.workspace.taken[index].load(Ordering::Relaxed))
                    .for_each(drop);
            }
        }
    }

    /// Counts the tasks that are `finished`, and waits until `due` are. False if the run has
    /// failed.
    fn meet(&self, finished: &mut usize, due: usize) -> bool {
        if *finished > 0 {
            self.done.0.fetch_add(std::mem::take(finished), Ordering::Release);
        }
        spin_until(|| self.done.0.load(Ordering::Acquire) >= due);
        self.failure.get().is_none()
    }

    /// Runs the tasks of a step that this thread wins, and counts them.
    fn run_shared(&self, step: usize, kernel: &Kernel, tasks: usize, thread: usize) -> usize {
        let mut claims =
            Claims { workspace: self.workspace, step, tasks, thread, shares_seen: 0, count: 0 };
        if let Some(first) = claims.next() {
            let mut tasks = std::iter::once(first).chain(&mut claims);
            self.run_kernel(
                &self.graph.plan.steps[step],
                kernel,
                thread,
                self.workspace.threads,
                &mut tasks,
            );
        }
        claims.count
    }

    fn run_alone(&self, index: usize, tasks: usize) {
        let step = &self.graph.plan.steps[index];
        match &step.work {
            Work::Kernel(kernel) => self.run_kernel(step, kernel, 0, 1, &mut (0..tasks)),
            Work::Reference { op, inputs, outputs } => self.interpret(step, op, inputs, outputs),
            &Work::Skip { when, steps } => {
                // SAFETY: validation showed that the place holds a byte, and no other step is
                // running.
                let condition = unsafe { self.address(step.inputs[0]).read() } != 0;
                self.workspace.taken[index]
                    .store(if condition == when { steps } else { 0 }, Ordering::Relaxed);
            }
        }
    }

    fn fail(&self, step: &Step, reason: String) {
        if self.failure.set(Error::Node { node: step.name.clone(), reason }).is_ok() {
            self.done.0.fetch_add(CANCELLED, Ordering::Release);
        }
    }

    fn address(&self, place: Place) -> *mut u8 {
        let start = match place.space {
            Space::Weights => self.graph.constants.weights.as_ptr().cast_mut(),
            Space::Patch => self.graph.constants.patch.as_ptr().cast_mut(),
            Space::Arena => self.memory.0,
            Space::Input(index) => self.inputs[index].as_ptr().cast_mut(),
            Space::Output(index) => self.workspace.outputs[index].0,
        };
        start.wrapping_add(place.offset)
    }

    fn run_kernel(
        &self,
        step: &Step,
        kernel: &Kernel,
        thread: usize,
        threads: usize,
        tasks: Tasks,
    ) {
        let mut inputs = [std::ptr::null(); Kernel::MAX_INPUTS];
        for (input, &place) in inputs.iter_mut().zip(&step.inputs) {
            *input = self.address(place);
        }
        let bad_index = OnceLock::<BadIndex>::new();
        let buffers = Buffers {
            inputs: &inputs[..step.inputs.len()],
            output: self.address(step.outputs[0]),
            scratch: self
                .memory
                .0
                .wrapping_add(self.graph.needs.arena + thread * self.graph.needs.scratch),
            bad_index: &bad_index,
        };
        // SAFETY: validation showed that the places cover the footprint, and that the output is
        // writable. Each task is handed out once, and no other step is running.
        unsafe { kernel.run(self.graph.isa, &buffers, threads, tasks) };
        if let Some(error) = bad_index.get() {
            self.fail(step, error.to_string());
        }
    }

    fn interpret(&self, step: &Step, op: &Op, inputs: &[TensorType], outputs: &[TensorType]) {
        let view = |(ty, &place)| {
            // SAFETY: validation showed that the place holds this type, and no other step is
            // running.
            let bytes = unsafe {
                std::slice::from_raw_parts(self.address(place), TensorType::byte_len(ty))
            };
            ArrayView { ty, bytes }
        };
        let inputs: Vec<_> = inputs.iter().zip(&step.inputs).map(view).collect();
        match interpreter::evaluate(op, &inputs, &outputs.iter().collect::<Vec<_>>()) {
            Ok(results) => {
                for ((result, ty), &place) in results.iter().zip(outputs).zip(&step.outputs) {
                    let bytes = &result.bytes[..ty.byte_len()];
                    // SAFETY: as above, and the place is writable.
                    unsafe { self.address(place).copy_from(bytes.as_ptr(), bytes.len()) };
                }
            }
            Err(reason) => self.fail(step, reason),
        }
    }
}

/// The tasks of one step that one thread wins: first from its own share, then from the others'.
struct Claims<'a> {
    workspace: &'a Workspace,
    step: usize,
    tasks: usize,
    thread: usize,
    shares_seen: usize,
    count: usize,
}

impl Iterator for Claims<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let Workspace { taken, threads, tasks: steps, .. } = self.workspace;
        while self.shares_seen < *threads {
            let share = (self.thread + self.shares_seen) % threads;
            let [start, end] =
                [share, share + 1].map(|share| (share * self.tasks).div_ceil(*threads));
            let taken = &taken[share * (steps.len() + COUNTER_GAP) + self.step];
            // Reading first spares an exhausted share's owner the loss of its cache line.
            if start + taken.load(Ordering::Relaxed) < end {
                let task = start + taken.fetch_add(1, Ordering::Relaxed);
                if task < end {
                    self.count += 1;
                    return Some(task);
                }
            }
            self.shares_seen += 1;
        }
        None
    }
}
