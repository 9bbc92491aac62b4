//! `compile`: calls wait in their thread's queue, and run as one program when something needs a result.
//!
//! Each buffer knows that a queue uses it, so whatever reaches it in another way, on any thread, runs that queue first.

mod layout;
mod program;
mod report;
mod run;

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use program::{Op, Program};
pub use report::{Group, Run};

use super::call::execute;
use super::{Call, Merging};
use crate::error::Result;
use crate::parallel::{self, Flag};
use crate::storage::tracking::{IS_QUEUEING, RUN_QUEUES};
use crate::storage::{Access, Buffer, Device};
use crate::strided::Snapshot;

/// Calls on fewer elements stay in a core's cache anyway, so they run at once unless they must follow a queued one.
static LARGE: AtomicUsize = AtomicUsize::new(1 << 15);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Eager,
    Queueing,
    /// Inside a kernel of a compiled region. Its own calls run at once.
    Running,
}

#[derive(Default)]
struct Queue {
    program: Program,
    /// What has run, while that is wanted.
    log: Option<Vec<Run>>,
}

/// The threads that are queueing, which spares all other programs a look at their mode.
static QUEUEING: AtomicUsize = AtomicUsize::new(0);
/// Every thread's queue, and the process that it was made in.
static QUEUES: Mutex<Vec<(Weak<Mutex<Queue>>, u32)>> = Mutex::new(Vec::new());

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Eager) };
    static OWN: Arc<Mutex<Queue>> = {
        RUN_QUEUES.get_or_init(|| run_queues);
        let (queue, mut all) = (Arc::default(), QUEUES.lock());
        all.retain(|(queue, _)| queue.strong_count() > 0);
        all.push((Arc::downgrade(&queue), std::process::id()));
        queue
    };
}

#[inline]
pub fn is_queueing() -> bool {
    QUEUEING.load(Relaxed) != 0 && MODE.get() == Mode::Queueing
}

/// Whether a pointwise call on this input would be queued.
pub(crate) fn would_queue(input: &Snapshot) -> bool {
    is_queueing() && (input.numel() >= LARGE.load(Relaxed) || input.buffer().awaits_queues(Access::Read, 0))
}

/// Lets tests queue small calls too. Gives the former number of elements.
pub fn set_threshold(numel: usize) -> usize {
    LARGE.swap(numel, Relaxed)
}

/// Whether the kernel that this thread is starting may keep a packed form of its weight.
pub(super) fn keeps_weights() -> bool {
    MODE.get() == Mode::Running
}

/// Runs `body` with this thread's calls queued, or not. Whatever it queued has run when it returns, unless the caller is
/// queueing too.
pub fn scope<T>(queues: bool, body: impl FnOnce() -> T) -> (T, Result<()>) {
    merged_scope(queues, Merging::All, body)
}

/// [`scope`] with a say in which of a GPU's launches go as one.
pub(crate) fn merged_scope<T>(queues: bool, merging: Merging, body: impl FnOnce() -> T) -> (T, Result<()>) {
    struct Count;
    impl Drop for Count {
        fn drop(&mut self) {
            QUEUEING.fetch_sub(1, Relaxed);
        }
    }
    if queues == is_queueing() {
        return (body(), Ok(()));
    }
    IS_QUEUEING.get_or_init(|| is_queueing);
    let run = || {
        let _mode = Flag::set(&MODE, if queues { Mode::Queueing } else { Mode::Eager });
        let _count = queues.then(|| (QUEUEING.fetch_add(1, Relaxed), Count));
        body()
    };
    if !queues {
        return (run(), Ok(()));
    }
    let ((result, flushed), sent) = rtensor_cuda::gather(merging, || (run(), flush_own("the function returned")));
    (result, flushed.and_then(|()| Ok(sent?)))
}

/// Starts a log of what this thread's queue runs, or ends it. Gives the log so far.
pub fn replace_log(log: Option<Vec<Run>>) -> Option<Vec<Run>> {
    OWN.with(|queue| std::mem::replace(&mut queue.lock().log, log))
}

/// Whether `compile` has anything to do with this call.
#[inline]
pub(super) fn is_involved(call: &Call) -> bool {
    QUEUEING.load(Relaxed) != 0 || !is_ready(call)
}

#[inline]
fn is_ready(call: &Call) -> bool {
    accesses(call).all(|(operand, access)| operand.buffer().is_ready_for(access))
}

#[inline]
fn accesses<'a>(call: &Call<'a>) -> impl Iterator<Item = (&'a Snapshot, Access)> {
    let reads = call.reads.iter().filter_map(|source| source.tensor());
    reads.map(|input| (input, Access::Read)).chain(call.writes.iter().map(|&out| (out, Access::Write)))
}

#[inline(never)]
pub(super) fn submit(call: &Call) -> Result<()> {
    let mode = MODE.get();
    if mode == Mode::Running || parallel::is_in_region() {
        return execute(call);
    }
    let must_wait = accesses(call).any(|(operand, access)| operand.buffer().awaits_queues(access, 0));
    let is_slight = |operand: &Snapshot| operand.numel() < LARGE.load(Relaxed) / 8 && operand.device() == Device::Cpu;
    if mode == Mode::Queueing && (must_wait || !call.writes.iter().copied().chain(call.optional(0)).all(is_slight)) {
        let op = Op::of(call);
        // A convolution's result is worth queueing at a smaller size, since its layout is then free.
        let numel = match op {
            Some(Op::Convolve(..)) => call.writes[0].numel().saturating_mul(8),
            Some(op) if op.reduces() => call.read(0).numel(),
            _ => call.writes.iter().map(|out| out.numel()).max().unwrap_or(0),
        };
        let is_large = numel >= LARGE.load(Relaxed);
        match op {
            // On a GPU even the smallest call costs a launch.
            Some(op) if must_wait || is_large || call.writes[0].device() != Device::Cpu => return push(op, call),
            // The queue keeps inputs alive that the program has dropped, so it runs before more memory is filled.
            None if must_wait || is_large => flush_own(report::obstacle(call))?,
            _ => {}
        }
    }
    accesses(call).try_for_each(|(operand, access)| operand.buffer().settle(access))?;
    call.tensors().try_for_each(|operand| operand.buffer().place())?;
    let _mode = (mode == Mode::Queueing).then(|| Flag::set(&MODE, Mode::Running));
    execute(call)
}

fn push(op: Op, call: &Call) -> Result<()> {
    OWN.with(|queue| {
        let obstacle = {
            let program = &mut queue.lock().program;
            let obstacle = program.obstacle_to(call);
            if obstacle.is_none() {
                program.push(op, call);
            }
            obstacle
        };
        let Some(reason) = obstacle else { return Ok(()) };
        flush(queue, reason)?;
        accesses(call).try_for_each(|(operand, access)| operand.buffer().settle(access))?;
        queue.lock().program.push(op, call);
        Ok(())
    })
}

/// Runs what this thread has queued.
pub fn flush_own(reason: &'static str) -> Result<()> {
    OWN.try_with(|queue| flush(queue, reason)).unwrap_or(Ok(()))
}

/// Whoever holds a queue's lock never asks for the host's, so a thread may wait for the one while it holds the other.
fn flush(queue: &Mutex<Queue>, reason: &'static str) -> Result<()> {
    let Some(work) = queue.lock().program.work() else { return Ok(()) };
    let outcome = Mutex::new(Ok(()));
    parallel::blocking(work, &|| {
        let (_host_lock, _mode) = (parallel::keep_host_lock(), Flag::set(&MODE, Mode::Running));
        let Queue { program, log } = &mut *queue.lock();
        let mut groups = log.is_some().then(Vec::new);
        let mut program = std::mem::take(program);
        *outcome.lock() = std::mem::take(&mut program.streams).during(|| program.run(groups.as_mut()));
        log.iter_mut().for_each(|log| log.extend(groups.take().map(|groups| Run { reason, groups })));
    });
    outcome.into_inner()
}

fn run_queues(buffer: &Buffer, access: Access) -> Result<()> {
    if MODE.get() == Mode::Running || parallel::is_in_region() {
        return Ok(());
    }
    flush_own(if access == Access::Read { "a value was read" } else { "memory was written or exported" })?;
    if buffer.awaits_queues(access, 0) {
        let all = QUEUES.lock().clone();
        for (queue, process) in all.iter().filter_map(|(queue, process)| Some((queue.upgrade()?, process))) {
            // A thread that was running its queue at a fork is not in this process to finish.
            if *process == std::process::id() || !queue.is_locked() {
                flush(&queue, "another thread needed a tensor")?;
            }
        }
    }
    Ok(())
}
