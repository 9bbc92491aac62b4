//! Queues of work. Each thread has a current one for each GPU, which is at first CUDA's legacy default stream.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{CUresult, CUstream, CUstream_flags, CUstreamCaptureStatus};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::batch::Batch;
use crate::library::Handles;
use crate::{Error, Event, Gpu, Result};

/// It is never destroyed, since memory and threads refer to it. One that its user has dropped serves the next.
pub struct Stream {
    pub gpu: u8,
    /// The lower, the sooner its work is started.
    pub priority: i32,
    pub(crate) handle: CUstream,
    pub(crate) batch: Mutex<Batch>,
    pub(crate) libraries: Handles,
    is_taken: AtomicBool,
    /// Whether a backward pass may need what it has computed.
    has_history: AtomicBool,
}

// SAFETY: the driver's handles may be used from any thread, and the libraries' are behind locks.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

/// A thread's current streams, other than default ones.
#[derive(Clone, Default)]
pub struct Streams(SmallVec<[&'static Stream; 1]>);

/// Spares a program that makes no stream every look at them.
static ANY_MADE: AtomicBool = AtomicBool::new(false);

thread_local!(static CURRENT: RefCell<Streams> = RefCell::default());

#[inline]
pub fn has_side_streams() -> bool {
    ANY_MADE.load(Relaxed)
}

impl Streams {
    #[inline]
    pub fn current() -> Streams {
        let own = || CURRENT.try_with(|current| current.borrow().clone()).unwrap_or_default();
        if has_side_streams() { own() } else { Streams::default() }
    }

    /// Runs `body` with these as the current ones.
    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore(Streams);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = has_side_streams().then(|| Restore(CURRENT.replace(self)));
        body()
    }

    /// Notes that an operation is being recorded for a backward pass.
    #[inline]
    pub fn note_history() {
        Streams::current().0.iter().for_each(|stream| stream.has_history.store(true, Relaxed));
    }

    /// Makes the current streams wait for those that forward passes have run on.
    pub fn join_history() -> Result<()> {
        for gpu in Gpu::opened().filter(|_| has_side_streams()) {
            let (own, all) = (gpu.stream(), gpu.streams.lock().clone());
            for other in all.into_iter().filter(|other| other.has_history.load(Relaxed) && *other != own) {
                // Work that is only being captured has no order with work that runs.
                if other.is_capturing()? == own.is_capturing()? {
                    own.wait_for(other)?;
                }
            }
        }
        Ok(())
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Stream) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Gpu {
    /// This thread's current stream.
    #[inline]
    pub fn stream(&self) -> &'static Stream {
        Streams::current().0.into_iter().find(|stream| stream.gpu == self.index).unwrap_or(self.default_stream)
    }

    /// Waits for what its streams have been given, though not for other libraries'.
    pub fn wait_for_streams(&self) -> Result<()> {
        let all = self.streams.lock().clone();
        all.into_iter()
            .try_for_each(|stream| if stream.is_capturing()? { Ok(()) } else { stream.mark()?.synchronize() })
    }

    /// A stream that has no order with the default one. It is the caller's until [`Stream::give_up`].
    pub fn take_stream(&self, priority: i32) -> Result<&'static Stream> {
        let (_current, mut streams) = (self.enter()?, self.streams.lock());
        let is_spare = |stream: &&&Stream| stream.priority == priority && !stream.is_taken.swap(true, Relaxed);
        if let Some(spare) = streams.iter().find(is_spare) {
            return Ok(spare);
        }
        let (mut handle, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: a context is current, and the driver clamps the priority.
        unsafe { driver!(cuStreamCreateWithPriority(&mut handle, flags, priority)) }?;
        ANY_MADE.store(true, Relaxed);
        let stream = Stream::leak(self.index, handle, priority);
        streams.push(stream);
        Ok(stream)
    }
}

impl Stream {
    pub(crate) fn leak(gpu: u8, handle: CUstream, priority: i32) -> &'static Stream {
        let (batch, libraries, has_history) = (Mutex::default(), Handles::default(), handle.is_null().into());
        Box::leak(Box::new(Stream { gpu, priority, handle, batch, libraries, is_taken: true.into(), has_history }))
    }

    pub fn give_up(&self) {
        self.is_taken.store(self.handle.is_null(), Relaxed);
    }

    pub(crate) fn device(&self) -> &'static Gpu {
        Gpu::get(self.gpu).expect("it is open")
    }

    /// Makes it this thread's current stream on its GPU.
    pub fn make_current(&'static self) {
        CURRENT.with_borrow_mut(|Streams(streams)| {
            streams.retain(|stream| stream.gpu != self.gpu);
            streams.extend((!self.handle.is_null()).then_some(self));
        })
    }

    /// What names it in CUDA; 0 for the default stream.
    pub fn number(&self) -> usize {
        self.handle as usize
    }

    /// The handle, for work that must follow all that the stream has been given.
    #[inline]
    pub(crate) fn ready(&'static self) -> Result<CUstream> {
        self.flush().map(|()| self.handle)
    }

    pub fn is_capturing(&self) -> Result<bool> {
        let (gpu, mut status) = (self.device(), CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
        if gpu.has_capture() && !self.handle.is_null() {
            let _current = gpu.enter()?;
            // SAFETY: the stream is this context's.
            unsafe { driver!(cuStreamIsCapturing(self.handle, &mut status)) }?;
        }
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// The handle, for work that the host will wait for.
    pub(crate) fn ready_to_wait(&'static self) -> Result<CUstream> {
        if self.is_capturing()? { Err(Error::waits_in_capture()) } else { self.ready() }
    }

    pub fn synchronize(&'static self) -> Result<()> {
        let _current = self.device().enter()?;
        // SAFETY: the stream is this context's.
        unsafe { driver!(cuStreamSynchronize(self.ready_to_wait()?)) }
    }

    pub fn is_done(&'static self) -> Result<bool> {
        let _current = self.device().enter()?;
        // SAFETY: the stream is this context's.
        is_success("cuStreamQuery", unsafe { driver!(@status cuStreamQuery(self.ready_to_wait()?)) }?)
    }

    /// An event after all that it has been given.
    pub fn mark(&'static self) -> Result<Event> {
        let event = Event::new(self.device(), false)?;
        event.record(self).map(|()| event)
    }

    /// Makes what it is given from now on wait for what `earlier`, of any GPU, has now.
    pub fn wait_for(&'static self, earlier: &'static Stream) -> Result<()> {
        if self == earlier { Ok(()) } else { earlier.mark()?.hold_up(self) }
    }
}

/// The answer of a query.
pub(crate) fn is_success(function: &str, status: CUresult) -> Result<bool> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(true),
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        _ => Err(Error::from_driver(function, status)),
    }
}
