//! Copies of contiguous bytes between memories, on the current stream.

use crate::{Address, Event, Gpu, Keeper, Result};

/// The owners of page-locked memory that queued copies use.
pub(crate) type InFlight = Vec<(Event, Keeper)>;

impl Gpu {
    /// Copies from the host. Given the `owner` of page-locked memory, it returns at once and keeps that until the copy
    /// is done; otherwise it waits.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes.
    pub unsafe fn upload(&self, to: Address, from: *const u8, bytes: usize, owner: Option<Keeper>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.transfer(from as Address, owner, |stream| unsafe {
            driver!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream))
        })
    }

    /// Copies to the host, after the work that is queued. With an `owner`, as for `upload`, it does not wait.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes.
    pub unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize, owner: Option<Keeper>) -> Result<()> {
        let waits = owner.is_none();
        // SAFETY: the caller's promise.
        self.transfer(to as Address, owner, |stream| unsafe {
            driver!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream))
        })?;
        if waits { self.check_faults() } else { Ok(()) }
    }

    fn transfer(
        &self,
        host: Address,
        mut owner: Option<Keeper>,
        copy: impl FnOnce(cudarc::driver::sys::CUstream) -> Result<()>,
    ) -> Result<()> {
        let (_current, stream) = (self.enter()?, self.stream());
        if owner.is_none() {
            return copy(stream.ready_to_wait()?).and_then(|()| stream.synchronize());
        }
        copy(stream.ready()?)?;
        if !self.keep_in_graph(host, None, || Box::new(owner.take()))? {
            self.release_finished_transfers();
            let done = stream.mark()?;
            self.in_flight.lock().push((done, Box::new(owner)));
        }
        Ok(())
    }

    /// Copies from the memory of `source`, which may be this GPU, in order with the work of both.
    ///
    /// # Safety
    /// Both sides hold `bytes` bytes, and they do not overlap.
    pub unsafe fn copy(&self, to: Address, source: &Gpu, from: Address, bytes: usize) -> Result<()> {
        let (_current, own, theirs) = (self.enter()?, self.stream(), source.stream());
        // SAFETY: the caller's promise.
        unsafe {
            if source.index == self.index {
                return driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, own.ready()?));
            }
            own.wait_for(theirs)?;
            driver!(cuMemcpyPeerAsync(to, self.context, from, source.context, bytes, own.ready()?))?;
        }
        theirs.wait_for(own)
    }

    pub(crate) fn release_finished_transfers(&self) {
        let is_done = |(done, _): &mut (Event, Keeper)| done.is_done().unwrap_or(false);
        let _finished: Vec<_> = self.in_flight.lock().extract_if(.., is_done).collect();
    }
}
