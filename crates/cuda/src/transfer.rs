//! Copies of contiguous bytes between memories.

use std::collections::VecDeque;

use crate::gpu::STREAM;
use crate::{Address, Event, Gpu, Result};

/// The owners of page-locked memory that queued copies use, the oldest first.
pub(crate) type InFlight = VecDeque<(Event, Owner)>;
type Owner = Box<dyn Send>;

impl Gpu {
    /// Copies from the host. Given the `owner` of page-locked memory, it returns at once and keeps that until the copy
    /// is done; otherwise the host's bytes may change as soon as it returns.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes.
    pub unsafe fn upload(
        &'static self,
        to: Address,
        from: *const u8,
        bytes: usize,
        owner: Option<Owner>,
    ) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            let Some(owner) = owner else { return driver!(cuMemcpyHtoD_v2(to, from.cast(), bytes)) };
            driver!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, STREAM))?;
            self.keep_until_done(owner)
        }
    }

    /// Copies to the host, after the work that is queued. With an `owner`, as for `upload`, it does not wait.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes.
    pub unsafe fn download(
        &'static self,
        to: *mut u8,
        from: Address,
        bytes: usize,
        owner: Option<Owner>,
    ) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            let Some(owner) = owner else { return driver!(cuMemcpyDtoH_v2(to.cast(), from, bytes)) };
            driver!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, STREAM))?;
            self.keep_until_done(owner)
        }
    }

    /// Copies from the memory of `source`, which may be this GPU, in order with the work of both.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes, and they do not overlap.
    pub unsafe fn copy(&self, to: Address, source: &Gpu, from: Address, bytes: usize) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            match source.index == self.index {
                true => driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, STREAM)),
                false => driver!(cuMemcpyPeer(to, self.context, from, source.context, bytes)),
            }
        }
    }

    fn keep_until_done(&'static self, owner: Owner) -> Result<()> {
        self.release_finished_transfers();
        let done = Event::new(self, false)?;
        done.record()?;
        self.in_flight.lock().push_back((done, owner));
        Ok(())
    }

    pub(crate) fn release_finished_transfers(&self) {
        let mut in_flight = self.in_flight.lock();
        while in_flight.front().is_some_and(|(done, _)| done.is_done().unwrap_or(false)) {
            in_flight.pop_front();
        }
    }
}
