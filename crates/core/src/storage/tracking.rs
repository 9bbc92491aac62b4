//! What `compile` knows about a buffer: which queued calls use it, and the packed forms that are kept of it.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Block, Buffer, Device};
use crate::error::Result;

/// Something may reach it that the engine does not see.
const EXPOSED: u32 = 1;
/// The queue that was to write it failed.
const LOST: u32 = 2;
const HAS_FORMS: u32 = 4;
const WRITE_QUEUED: u32 = 8;
/// The rest counts the queues that use it.
const ONE_QUEUE: u32 = 16;

const MOST_FORMS: usize = 8;
const MOST_PACKED_BYTES: usize = 1 << 30;
static PACKED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Runs the queues that stand in the way of an access.
pub(crate) static RUN_QUEUES: OnceLock<fn(&Buffer, Access) -> Result<()>> = OnceLock::new();

/// Whether this thread is queueing its calls.
pub(crate) static IS_QUEUEING: OnceLock<fn() -> bool> = OnceLock::new();

/// Less of the host's memory is not worth putting off. More is asked for at once, so that a refusal comes at the call.
const LATE_BYTES: RangeInclusive<usize> = 16 << 10..=1 << 30;

#[inline(always)]
pub(super) fn may_come_late(bytes: usize, device: Device) -> bool {
    let suits = match device {
        Device::Cpu => LATE_BYTES.contains(&bytes),
        _ => matches!(device, Device::Cuda(_)) && (1..=*LATE_BYTES.end()).contains(&bytes),
    };
    suits && IS_QUEUEING.get().is_some_and(|is_queueing| is_queueing())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Tracking {
    state: AtomicU32,
    /// Each that was asked for since the last write, the latest last.
    forms: Mutex<Vec<Form>>,
}

struct Form {
    key: Box<[isize]>,
    packed: Option<Arc<Packed>>,
}

/// A weight in the order that a kernel reads it.
pub(crate) struct Packed(Block);

// SAFETY: its bytes are written before it is shared, and only read afterwards.
unsafe impl Sync for Packed {}

impl Packed {
    fn new(bytes: usize) -> Option<Packed> {
        let block =
            (PACKED_BYTES.load(Relaxed).saturating_add(bytes) <= MOST_PACKED_BYTES).then(|| Block::kept(bytes))??;
        PACKED_BYTES.fetch_add(block.size(), Relaxed);
        Some(Packed(block))
    }

    pub fn ptr(&self) -> *mut u8 {
        self.0.ptr().as_ptr()
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        PACKED_BYTES.fetch_sub(self.0.size(), Relaxed);
    }
}

/// The memory that all packed weights take.
pub fn packed_bytes() -> usize {
    PACKED_BYTES.load(Relaxed)
}

impl Buffer {
    #[inline(always)]
    fn state(&self) -> u32 {
        self.tracking.state.load(Acquire)
    }

    /// Whether its bytes can be reached at once, with no call to [`Buffer::settle`].
    #[inline(always)]
    pub(crate) fn is_ready_for(&self, access: Access) -> bool {
        self.state() & if access == Access::Read { LOST | WRITE_QUEUED } else { !EXPOSED } == 0
    }

    /// Whether queued calls must run first, beyond those of so many queues that only read it.
    pub(crate) fn awaits_queues(&self, access: Access, known: u32) -> bool {
        self.state() & WRITE_QUEUED != 0 || access == Access::Write && self.queues() > known
    }

    pub(crate) fn queues(&self) -> u32 {
        self.state() / ONE_QUEUE
    }

    /// Whether every access to it passes through the engine, which may therefore put one off.
    pub(crate) fn is_trackable(&self) -> bool {
        self.is_plain_block() && !self.is_exported() && self.state() & (EXPOSED | LOST) == 0
    }

    /// Makes it ready for an access.
    #[inline]
    pub(crate) fn settle(&self, access: Access) -> Result<()> {
        if self.is_ready_for(access) { Ok(()) } else { self.settle_slowly(access) }
    }

    #[cold]
    fn settle_slowly(&self, access: Access) -> Result<()> {
        if self.awaits_queues(access, 0) {
            RUN_QUEUES.get().expect("a queue has been opened")(self, access)?;
        }
        ensure!(
            self.state() & LOST == 0,
            Runtime,
            "expected a tensor with values, got one whose compiled function failed before it could write them"
        );
        if access == Access::Write {
            self.drop_forms();
        }
        Ok(())
    }

    /// Makes it ready for another library, whose work on a GPU follows only the launches that have been sent.
    pub(super) fn settle_for_others(&self) -> Result<()> {
        self.settle(Access::Write)?;
        if let Device::Cuda(_) = self.device() { Ok(self.device().gpu()?.flush()?) } else { Ok(()) }
    }

    /// For an address that is given away with no guard. From now on calls on it run at once, and nothing packed is kept.
    pub(crate) fn expose(&self) -> Result<()> {
        self.settle_for_others()?;
        self.tracking.state.fetch_or(EXPOSED, AcqRel);
        Ok(())
    }

    pub(crate) fn join_queue(&self) {
        self.tracking.state.fetch_add(ONE_QUEUE, AcqRel);
    }

    pub(crate) fn note_queued_write(&self) {
        self.tracking.state.fetch_or(WRITE_QUEUED, AcqRel);
    }

    pub(crate) fn leave_queue(&self, has_written: bool) {
        if has_written {
            self.tracking.state.fetch_and(!WRITE_QUEUED, AcqRel);
        }
        self.tracking.state.fetch_sub(ONE_QUEUE, AcqRel);
    }

    pub(crate) fn mark_lost(&self) {
        self.tracking.state.fetch_or(LOST, AcqRel);
    }

    pub(super) fn is_untouched_by_compile(&self) -> bool {
        self.state() == 0
    }

    pub(crate) fn drop_forms(&self) {
        if self.state() & HAS_FORMS != 0 {
            let mut forms = self.tracking.forms.lock();
            self.tracking.state.fetch_and(!HAS_FORMS, AcqRel);
            forms.clear();
        }
    }

    /// The form of these bytes that `key` names, which `fill` makes unless it says that it cannot. There is none until it
    /// has been asked for twice with no write between, so a weight that trains is never packed.
    pub(crate) fn packed(&self, key: &[isize], bytes: usize, fill: &dyn Fn(*mut u8) -> bool) -> Option<Arc<Packed>> {
        if !self.is_trackable() {
            return None;
        }
        {
            let mut forms = self.tracking.forms.lock();
            match forms.iter().find(|form| *form.key == *key) {
                Some(Form { packed: Some(packed), .. }) => return Some(packed.clone()),
                Some(_) => {}
                None => {
                    if forms.len() == MOST_FORMS {
                        forms.remove(0);
                    }
                    forms.push(Form { key: key.into(), packed: None });
                    self.tracking.state.fetch_or(HAS_FORMS, AcqRel);
                    return None;
                }
            }
        }
        // Filling may give up the host's lock, so it runs without this one.
        let packed = Arc::new(Packed::new(bytes).filter(|packed| fill(packed.ptr()))?);
        let mut forms = self.tracking.forms.lock();
        forms.iter_mut().find(|form| *form.key == *key)?.packed = Some(packed.clone());
        Some(packed)
    }
}
