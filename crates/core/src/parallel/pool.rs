//! The worker threads. They spin briefly after a job, since the next one usually follows at once, and then sleep.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::read_ahead::{Span, Trail, prefetch};

/// The most threads that [`set_num_threads`] grants.
pub const MAX_THREADS: usize = 1024;
const STACK_BYTES: usize = 2 << 20;
const BUSY_SPIN: Duration = Duration::from_micros(4);
const SPIN: Duration = Duration::from_micros(500);

static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());

/// How many threads a large operation uses. The default is `OMP_NUM_THREADS`, which launchers set to share a host,
/// or else the cores that the affinity mask and the container's quota allow.
pub fn num_threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let requested = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
        set_num_threads(requested.or(thread::available_parallelism().ok()).map_or(1, usize::from));
    }
    THREADS.load(Relaxed)
}

/// Sets the thread count, within 1 and [`MAX_THREADS`]. Results do not depend on it.
pub fn set_num_threads(count: usize) {
    THREADS.store(count.clamp(1, MAX_THREADS), Relaxed);
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    tasks: usize,
    claimed: AtomicUsize,
    claimed_by_workers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn work(&self, mut next_index: impl FnMut() -> usize) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            while self.claimed.fetch_add(1, Relaxed) < self.tasks {
                (self.task)(next_index());
            }
        }));
        if let Err(panic) = outcome {
            *self.panic.lock() = Some(panic);
        }
    }
}

#[derive(Default)]
struct Pool {
    /// Locked by the thread whose job is running.
    workers: Mutex<Vec<Thread>>,
    job: AtomicPtr<Job<'static>>,
    jobs_posted: AtomicUsize,
    /// Workers that may be holding the `job` pointer. Each side writes one of the two and then reads the other, which
    /// takes `SeqCst`; a worker's release of this publishes its results.
    inside: AtomicUsize,
    /// Apart, so that its lock does not share a cache line with what the workers watch.
    trail: Box<Mutex<Trail>>,
}

impl Pool {
    fn get() -> &'static Pool {
        if POOL.load(Acquire).is_null() {
            #[cfg(unix)]
            {
                extern "C" fn abandon() {
                    POOL.store(null_mut(), Release);
                }
                // SAFETY: the handler only stores to an atomic. A forked child has none of the workers, so it
                // starts a pool of its own.
                unsafe { libc::pthread_atfork(None, None, Some(abandon)) };
            }
            let _lost_race = POOL.compare_exchange(null_mut(), Box::leak(Box::default()), Release, Relaxed);
        }
        // SAFETY: the pointer was just set to a leaked pool, and is cleared only in a child that is inside `fork`.
        unsafe { &*POOL.load(Acquire) }
    }

    fn serve(&self, rank: usize) {
        let (mut seen, mut piece) = (0, 0..0);
        loop {
            let has_job = || self.jobs_posted.load(Acquire) != seen && rank < num_threads();
            if rank == 1 {
                self.read_ahead(&mut piece, has_job);
            }
            wait_until(has_job, thread::park);
            seen = self.jobs_posted.load(Acquire);
            self.inside.fetch_add(1, SeqCst);
            // SAFETY: the job's owner clears the pointer and then waits for `inside` to reach zero before it returns.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                job.work(|| job.tasks - 1 - job.claimed_by_workers.fetch_add(1, Relaxed));
            }
            self.inside.fetch_sub(1, Release);
        }
    }

    /// Fetches the rest of `piece`, and then others, until there is a job or nothing left to fetch.
    fn read_ahead(&self, piece: &mut Range<usize>, has_job: impl Fn() -> bool) {
        const STEP_BYTES: usize = 256;
        const PIECES_PER_TURN: usize = 8;
        for turn in 1usize.. {
            while piece.start < piece.end {
                if has_job() {
                    return;
                }
                (0..STEP_BYTES / 64)
                    .for_each(|line| prefetch(std::ptr::without_provenance::<u8>(piece.start + 64 * line)));
                piece.start += STEP_BYTES;
                // A core drops the requests that come faster than memory answers.
                std::hint::spin_loop();
            }
            let Some(next) = self.trail.lock().claim() else { return };
            *piece = next;
            // With more threads than cores, the host may need this one.
            if turn.is_multiple_of(PIECES_PER_TURN) {
                thread::yield_now();
            }
        }
    }
}

/// Says that a product with few rows is about to read a weight, whose `parts` of so many bytes the threads each share out.
pub fn note_weight(first: *const u8, parts: usize, bytes: usize) {
    // Only the worker's own share, which is at the back and the larger for being fetched. Cores may have no cache in common.
    let len = bytes / num_threads() / 8 * 9;
    if num_threads() > 1 && len > 0 {
        Pool::get().trail.lock().note(Span { start: first.addr() + bytes - len, len, parts, pitch: bytes });
    }
}

fn wait_until(ready: impl Fn() -> bool, rest: fn()) {
    let start = Instant::now();
    while !ready() {
        match start.elapsed() {
            waited if waited < BUSY_SPIN => std::hint::spin_loop(),
            // With more threads than cores, the one that is waited for may need this core.
            waited if waited < SPIN => thread::yield_now(),
            _ => rest(),
        }
    }
}

/// The caller takes tasks from the front and the workers from the back, so that repeated operations find their part
/// of the data in the same core's cache, and the caller never waits for a worker that has not started.
pub fn run(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    let helpers = num_threads().min(tasks).saturating_sub(1);
    let pool = Pool::get();
    let Some(mut workers) = pool.workers.try_lock().filter(|_| helpers > 0) else {
        return (0..tasks).for_each(task);
    };
    for rank in workers.len() + 1..=helpers {
        if !crate::storage::can_start_thread(STACK_BYTES) {
            break;
        }
        let worker = thread::Builder::new().name(format!("rtensor-{rank}")).stack_size(STACK_BYTES).spawn(move || {
            super::IN_REGION.set(true);
            pool.serve(rank);
        });
        // At the process's thread limit the job still completes, on fewer threads.
        let Ok(worker) = worker else { break };
        workers.push(worker.thread().clone());
    }

    let job = Job { task, tasks, claimed: 0.into(), claimed_by_workers: 0.into(), panic: Mutex::new(None) };
    pool.job.store((&raw const job).cast_mut().cast(), SeqCst);
    pool.jobs_posted.fetch_add(1, Release);
    workers.iter().take(helpers).for_each(Thread::unpark);
    let mut taken = 0;
    job.work(|| {
        taken += 1;
        taken - 1
    });
    pool.job.store(null_mut(), SeqCst);
    wait_until(|| pool.inside.load(SeqCst) == 0, thread::yield_now);
    if let Some(panic) = job.panic.into_inner() {
        resume_unwind(panic);
    }
}
