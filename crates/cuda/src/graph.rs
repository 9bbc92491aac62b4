//! CUDA graphs: a stream's work is captured once, and then replayed by one launch.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::{CUgraphExec, CUstreamCaptureMode};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Address, Allocation, Error, Event, Gpu, Pool, Result, Stream};

const MOST_DRAWS: usize = 8192;

/// Keeps some memory alive.
pub type Keeper = Box<dyn Send + Sync>;
/// Gives the key of a random tensor.
pub type Draw = Box<dyn Fn() -> u64 + Send + Sync>;

/// What a graph needs for as long as it may be replayed.
pub(crate) struct Capture {
    pub pool: Arc<Pool>,
    stream: &'static Stream,
    /// The memory from outside the pool that it uses.
    kept: FxHashMap<Address, Keeper>,
    draws: Vec<Draw>,
    /// A word for each draw, which every replay fills afresh.
    keys: Allocation,
}

pub struct Graph {
    handle: CUgraphExec,
    capture: Capture,
    /// The end of the latest replay.
    end: Mutex<Event>,
}

// SAFETY: the handle is launched only under the lock.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Gpu {
    /// Whether any of its streams is being captured.
    #[inline]
    pub fn has_capture(&self) -> bool {
        self.is_capturing.load(Relaxed)
    }

    /// Runs `body` if the current stream is being captured.
    #[inline]
    pub(crate) fn if_capturing<T>(&self, body: impl FnOnce(&mut Capture) -> T) -> Result<Option<T>> {
        Ok(if self.has_capture() && self.stream().is_capturing()? {
            self.capture.lock().as_mut().map(body)
        } else {
            None
        })
    }

    /// From now on the current stream's work is only noted, and its memory comes from `pool`.
    pub fn begin_capture(&'static self, pool: Arc<Pool>) -> Result<()> {
        let (_current, stream, keys) = (self.enter()?, self.stream(), self.allocate(MOST_DRAWS * size_of::<u64>())?);
        // Making cuBLAS's handle may wait for the GPU.
        self.flush()
            .and_then(|()| if crate::blas::LIBRARY.is_installed() { self.with_blas(|_| Ok(())) } else { Ok(()) })?;
        let mut capture = self.capture.lock();
        let refusal = match () {
            _ if stream.handle.is_null() => "expected a stream other than the default one, got that",
            _ if capture.is_some() => "expected one capture at a time on a GPU, got a second",
            _ if pool.gpu != self.index => "expected a pool of the stream's GPU, got one of another",
            _ => {
                // This mode lets memory be allocated, and kernels be loaded, meanwhile.
                let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
                // SAFETY: the stream is this context's.
                unsafe { driver!(cuStreamBeginCapture_v2(stream.handle, mode)) }?;
                *capture = Some(Capture { pool, stream, kept: FxHashMap::default(), draws: Vec::new(), keys });
                self.is_capturing.store(true, Relaxed);
                return Ok(());
            }
        };
        Err(Error::new(refusal.into()))
    }

    /// The capture ends even if this fails.
    pub fn end_capture(&'static self) -> Result<Graph> {
        let (_current, flushed) = (self.enter()?, self.flush());
        let none = || Error::new("expected a capture to end, got none that has begun".into());
        let (capture, mut graph, mut handle) = (self.capture.lock().take().ok_or_else(none)?, null_mut(), null_mut());
        // SAFETY: the stream is this context's, and what is instantiated does not need the graph that it came from.
        let made = unsafe {
            driver!(cuStreamEndCapture(capture.stream.handle, &mut graph)).and_then(|()| {
                let made = flushed.and_then(|()| driver!(cuGraphInstantiateWithFlags(&mut handle, graph, 0)));
                driver!(cuGraphDestroy(graph)).and(made)
            })
        };
        self.is_capturing.store(false, Relaxed);
        self.free_postponed();
        // The first replay follows whatever last used the block of the keys.
        made.and_then(|()| Ok(Graph { handle, end: Mutex::new(capture.stream.mark()?), capture }))
    }

    /// Keeps memory that the current stream's work uses alive with its graph, if that work is being captured.
    #[inline]
    pub fn keep_in_graph(
        &self,
        address: Address,
        own: Option<&Allocation>,
        keep: impl FnOnce() -> Keeper,
    ) -> Result<bool> {
        let add = |capture: &mut Capture| {
            if !own.is_some_and(|own| own.is_from(&capture.pool)) {
                capture.kept.entry(address).or_insert_with(keep);
            }
        };
        self.if_capturing(add).map(|done| done.is_some())
    }

    /// The fields of a kernel's `Key`. In a graph it lies in memory, and is drawn at each replay.
    pub fn random_key(&self, draw: impl Fn() -> u64 + Send + Sync + Clone + 'static) -> Result<[u64; 2]> {
        let add = |capture: &mut Capture| {
            let count = capture.draws.len();
            if count == MOST_DRAWS {
                return Err(Error::new(format!("expected at most {MOST_DRAWS} random tensors in a graph, got more")));
            }
            capture.draws.push(Box::new(draw.clone()));
            Ok([0, capture.keys.address() + (count * size_of::<u64>()) as Address])
        };
        self.if_capturing(add)?.unwrap_or_else(|| Ok([draw(), 0]))
    }
}

impl Graph {
    /// Queues it on the current stream, after its previous replay.
    pub fn replay(&self) -> Result<()> {
        let (gpu, Capture { draws, keys, .. }) = (self.capture.stream.device(), &self.capture);
        let (_current, stream, end) = (gpu.enter()?, gpu.stream(), self.end.lock());
        if stream.is_capturing()? {
            return Err(Error::new("expected to replay a graph outside a capture, got one inside".into()));
        }
        let (handle, fresh) = (stream.ready()?, draws.iter().map(|draw| draw()).collect::<Vec<_>>());
        end.hold_up(stream)?;
        // SAFETY: the graph keeps all its memory alive, and the driver has read pageable bytes when the copy returns.
        unsafe {
            if !fresh.is_empty() {
                driver!(cuMemcpyHtoDAsync_v2(keys.address(), fresh.as_ptr().cast(), size_of_val(&fresh[..]), handle))?;
            }
            driver!(cuGraphLaunch(self.handle, handle))?;
        }
        end.record(stream)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // These fail only once the context is lost, and the work with it.
        if let (Ok(_current), Ok(())) = (self.capture.stream.device().enter(), self.end.get_mut().synchronize()) {
            // SAFETY: it is destroyed once, and is not running.
            drop(unsafe { driver!(cuGraphExecDestroy(self.handle)) });
        }
    }
}
