//! Points in a stream, for timing its work and for ordering that with other streams'.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUstream};

use crate::stream::is_success;
use crate::{Error, Gpu, Result, Stream};

pub struct Event {
    pub gpu: &'static Gpu,
    handle: CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn new(gpu: &'static Gpu, timed: bool) -> Result<Event> {
        let (_current, mut handle) = (gpu.enter()?, null_mut());
        let flags = if timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        // SAFETY: a context is current.
        unsafe { driver!(cuEventCreate(&mut handle, flags as u32)) }?;
        Ok(Event { gpu, handle })
    }

    /// Marks the end of the work that a stream of its GPU has so far.
    pub fn record(&self, stream: &'static Stream) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: the event is this context's.
        unsafe { driver!(cuEventRecord(self.handle, stream.ready()?)) }
    }

    pub fn is_done(&self) -> Result<bool> {
        let _current = self.gpu.enter()?;
        // SAFETY: the event is this context's.
        is_success("cuEventQuery", unsafe { driver!(@status cuEventQuery(self.handle)) }?)
    }

    pub fn synchronize(&self) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: the event is this context's.
        unsafe { driver!(cuEventSynchronize(self.handle)) }
    }

    /// Makes work that a stream of any GPU is given from now on wait for this event.
    pub fn hold_up(&self, stream: &'static Stream) -> Result<()> {
        let _current = stream.device().enter()?;
        // SAFETY: a stream may wait for an event of any context.
        unsafe { driver!(cuStreamWaitEvent(stream.ready()?, self.handle, 0)) }
    }

    /// Both events must be timed, and done.
    pub fn milliseconds_until(&self, end: &Event) -> Result<f32> {
        let (_current, mut milliseconds) = (self.gpu.enter()?, 0.0);
        // SAFETY: both events are alive.
        unsafe { driver!(cuEventElapsedTime_v2(&mut milliseconds, self.handle, end.handle)) }?;
        Ok(milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: the event is destroyed once; the driver defers that while it is pending.
            drop(unsafe { driver!(cuEventDestroy_v2(self.handle)) });
        }
    }
}

impl Gpu {
    /// Makes work that is queued on stream `later` from now on wait for what `earlier` has now.
    ///
    /// # Safety
    /// Each is a live stream of this GPU, or a default stream: 0 or 1 for the legacy one, 2 for the thread's.
    pub unsafe fn order_streams(&'static self, earlier: usize, later: usize) -> Result<()> {
        self.flush()?;
        if earlier.max(1) == later.max(1) {
            return Ok(());
        }
        let (event, _current) = (Event::new(self, false)?, self.enter()?);
        // SAFETY: the caller's promise.
        unsafe {
            driver!(cuEventRecord(event.handle, earlier as CUstream))?;
            driver!(cuStreamWaitEvent(later as CUstream, event.handle, 0))
        }
    }

    /// The GPU whose memory holds `address`.
    pub fn owning(address: crate::Address) -> Result<&'static Gpu> {
        let mut index = 0i32;
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        let _current = Gpu::opened().next().map_or_else(|| Gpu::get(0), Ok)?.enter()?;
        // SAFETY: the driver looks any address up, and this attribute is an `int`.
        unsafe { driver!(cuPointerGetAttribute((&raw mut index).cast(), attribute, address)) }
            .map_err(|_| Error::new(format!("expected the address of memory on a GPU, got {address:#x}")))?;
        Gpu::get(index as u8)
    }
}
