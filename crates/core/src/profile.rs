//! The profiler's log: spans of time and allocations, from every thread. The host works out how they nest.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

/// What a recording holds besides names and times.
#[derive(Clone, Copy)]
pub struct Options {
    pub shapes: bool,
    pub memory: bool,
    /// Called at the end of each span, to let queued kernels finish.
    pub wait: Option<fn()>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Operator,
    Backward,
    Label,
}

/// Times are in nanoseconds.
pub struct Event {
    pub name: Cow<'static, str>,
    pub kind: Kind,
    pub thread: u32,
    pub start: u64,
    /// When the work returned, before any wait.
    pub returned: u64,
    pub end: u64,
    pub shapes: Vec<Vec<usize>>,
}

/// The thread, the time, the bytes gained, and whether they are a GPU's.
pub type Allocation = (u32, u64, i64, bool);

struct Log {
    options: Options,
    events: Vec<Event>,
    allocations: Vec<Allocation>,
}

/// The number of the recording under way, or 0.
static RECORDING: AtomicU32 = AtomicU32::new(0);
static LOG: Mutex<Option<Log>> = Mutex::new(None);

fn now() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}

fn thread() -> u32 {
    static THREADS: AtomicU32 = AtomicU32::new(1);
    thread_local!(static NUMBER: u32 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

#[inline(always)]
pub fn is_on() -> bool {
    RECORDING.load(Relaxed) != 0
}

/// False if a recording is under way already.
pub fn start(options: Options) -> bool {
    static RECORDINGS: AtomicU32 = AtomicU32::new(1);
    let mut log = LOG.lock();
    if is_on() {
        return false;
    }
    *log = Some(Log { options, events: Vec::new(), allocations: Vec::new() });
    RECORDING.store(RECORDINGS.fetch_add(1, Relaxed), Relaxed);
    true
}

/// Ends the recording, and tells whether there was one. It takes no lock, so a forked child may call it.
pub fn stop() -> bool {
    RECORDING.swap(0, Relaxed) != 0
}

/// What the last recording holds.
pub fn take() -> (Vec<Event>, Vec<Allocation>) {
    LOG.lock().take().map(|log| (log.events, log.allocations)).unwrap_or_default()
}

/// Runs `write` if that recording is still under way.
fn with_log<T>(recording: u32, write: impl FnOnce(&mut Log) -> T) -> Option<T> {
    if recording == 0 || recording != RECORDING.load(Relaxed) { None } else { LOG.lock().as_mut().map(write) }
}

/// Notes new memory. The result is for [`note_change`] when it is freed, and is 0 if nothing was noted.
#[inline(always)]
pub(crate) fn note_allocation(bytes: usize, is_gpu: bool) -> u32 {
    let recording = RECORDING.load(Relaxed);
    if recording != 0 {
        note_change(recording, bytes as i64, is_gpu);
    }
    recording
}

#[cold]
pub(crate) fn note_change(recording: u32, bytes: i64, is_gpu: bool) {
    with_log(recording, |log| {
        if log.options.memory && bytes != 0 {
            log.allocations.push((thread(), now(), bytes, is_gpu));
        }
    });
}

/// It is logged when it is dropped.
pub struct Span {
    recording: u32,
    wait: Option<fn()>,
    event: Option<Box<Event>>,
}

impl Span {
    /// `None` unless a recording is under way.
    #[cold]
    pub fn open(name: Cow<'static, str>, kind: Kind, shapes: &dyn Fn() -> Vec<Vec<usize>>) -> Option<Span> {
        let recording = RECORDING.load(Relaxed);
        let options = with_log(recording, |log| log.options)?;
        let shapes = if options.shapes { shapes() } else { Vec::new() };
        let mut event = Box::new(Event { name, kind, thread: thread(), start: 0, returned: 0, end: 0, shapes });
        event.start = now();
        Some(Span { recording, wait: options.wait, event: Some(event) })
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let Some(mut event) = self.event.take() else { return };
        event.returned = now();
        event.end = self.wait.map_or(event.returned, |wait| {
            wait();
            now()
        });
        with_log(self.recording, |log| log.events.push(*event));
    }
}
