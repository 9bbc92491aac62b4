//! Launches that are held back, so that several can go as one. See `merged.cuh`.
//!
//! Whatever else uses the stream sends them first, so only the host's timing can tell.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use crate::memory::Freed;
use crate::schedule::{self, Accesses};
use crate::{Address, Arguments, Gpu, Kernel, Result, Stream};

const MOST_LAUNCHES: usize = 4096;
/// Of the blocks that are kept from reuse because a launch which is held back may need them.
const MOST_HELD_BYTES: usize = 256 << 20;
/// See [`Merging::Large`].
const LARGE_BLOCKS: usize = 64;
/// One block takes launches in turn only if each has so few blocks, and they are so few in all.
const SMALL_BLOCKS: usize = 4;
const MOST_IN_TURN: usize = 8;

/// Which launches go as one. Each new combination is a kernel to compile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Merging {
    Off,
    /// Independent launches of one kernel, if they have many blocks in all.
    Large,
    /// Those of any size.
    Alike,
    /// Also runs of small launches of any kernels, which one block takes in turn.
    All,
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub blocks: usize,
    pub arguments: Arguments,
    pub accesses: Accesses,
    merging: Merging,
}

#[derive(Default)]
pub(crate) struct Batch {
    launches: Vec<Launch>,
    held: Vec<Freed>,
    held_bytes: usize,
}

thread_local! {
    static MERGING: Cell<Merging> = const { Cell::new(Merging::Off) };
    static ACCESSES: RefCell<Option<Accesses>> = const { RefCell::new(None) };
}

struct Restore<F: FnMut()>(F);

impl<F: FnMut()> Drop for Restore<F> {
    fn drop(&mut self) {
        self.0()
    }
}

/// Lets the launches of `body` be held back. They have been sent when it returns, unless the caller gathers too.
#[inline]
pub fn gather<T>(merging: Merging, body: impl FnOnce() -> T) -> (T, Result<()>) {
    let outer = MERGING.replace(MERGING.get().max(merging));
    let restore = Restore(|| MERGING.set(outer));
    let result = body();
    drop(restore);
    (result, if outer == Merging::Off { Gpu::opened().try_for_each(Gpu::flush) } else { Ok(()) })
}

#[inline]
pub fn is_gathering() -> bool {
    MERGING.get() != Merging::Off
}

/// Launches that share one write separate parts of their blocks, and so need no order among them.
#[derive(Clone, Copy)]
pub struct Writer(u64);

impl Writer {
    pub fn unique() -> Writer {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Writer(NEXT.fetch_add(1, Relaxed))
    }
}

/// Tells the launches of `body` which blocks they touch, beside those that it allocates. Only such launches are held back.
pub fn touching<T>(
    writes: impl Iterator<Item = Address>,
    reads: impl Iterator<Item = Address>,
    writer: Option<Writer>,
    body: impl FnOnce() -> T,
) -> T {
    if writer.is_none() && ACCESSES.with_borrow(Option::is_some) {
        return body();
    }
    let accesses = Accesses { writes: writes.collect(), reads: reads.collect(), writer: writer.map(|writer| writer.0) };
    let mut outer = ACCESSES.replace(Some(accesses));
    let _restore = Restore(|| ACCESSES.set(outer.take()));
    body()
}

impl Gpu {
    /// Sends what any of its streams holds back.
    pub fn flush(&self) -> Result<()> {
        let streams: SmallVec<[_; 4]> = SmallVec::from_slice(&self.streams.lock());
        streams.into_iter().try_for_each(Stream::flush)
    }
}

impl Stream {
    /// Tells whether it took the launch.
    pub(crate) fn hold_back(&'static self, kernel: &Kernel, blocks: usize, arguments: &Arguments) -> Result<bool> {
        let merging = MERGING.get();
        let Some(accesses) = is_gathering().then(|| ACCESSES.with_borrow(Clone::clone)).flatten() else {
            return Ok(false);
        };
        let mut batch = self.batch.lock();
        batch.launches.push(Launch { kernel: kernel.clone(), blocks, arguments: arguments.clone(), accesses, merging });
        if batch.launches.len() >= MOST_LAUNCHES || batch.held_bytes >= MOST_HELD_BYTES {
            self.send(&mut batch)?;
        }
        Ok(true)
    }

    /// Releases a block once every launch that may use it has been sent.
    pub(crate) fn release_after_batch(&'static self, freed: Freed) {
        let mut batch = self.batch.lock();
        if batch.launches.is_empty() {
            return self.device().release(freed);
        }
        batch.held_bytes += freed.capacity();
        batch.held.push(freed);
    }

    #[inline]
    pub fn flush(&'static self) -> Result<()> {
        let mut batch = self.batch.lock();
        if batch.launches.is_empty() { Ok(()) } else { self.send(&mut batch) }
    }

    fn send(&'static self, batch: &mut Batch) -> Result<()> {
        let (Batch { launches, held, .. }, gpu) = (std::mem::take(batch), self.device());
        let outcome = gpu.enter().and_then(|_current| {
            let mut in_turn = Vec::new();
            for alike in schedule::groups(&launches) {
                let is_small = |launch: &&Launch| {
                    launch.merging == Merging::All && launch.blocks <= SMALL_BLOCKS && launch.kernel.can_merge()
                };
                let joins = alike.len() <= 2 && alike.iter().all(is_small);
                if !joins || in_turn.len() + alike.len() > MOST_IN_TURN {
                    self.send_in_turn(&std::mem::take(&mut in_turn))?;
                }
                if joins { in_turn.extend(alike) } else { self.send_abreast(&alike)? }
            }
            self.send_in_turn(&in_turn)
        });
        held.into_iter().for_each(|freed| gpu.release(freed));
        outcome
    }

    fn send_each(&self, launches: &[&Launch]) -> Result<()> {
        launches.iter().try_for_each(|Launch { kernel, blocks, arguments, .. }| {
            // SAFETY: the promise of whoever asked for the launch, whose memory has been held since.
            unsafe { self.start(self.device().function(kernel)?, *blocks, arguments) }
        })
    }

    /// The launches are independent, and of one kernel.
    fn send_abreast(&self, launches: &[&Launch]) -> Result<()> {
        let (first, blocks) = (launches[0], launches.iter().map(|launch| launch.blocks).sum::<usize>());
        let pays = launches.len() > 1 && (first.merging > Merging::Large || blocks >= LARGE_BLOCKS);
        if !pays || !first.kernel.can_merge() || blocks > crate::kernel::MAX_BLOCKS {
            return self.send_each(launches);
        }
        // The driver copies the whole struct, so a few launches take a kernel with little room.
        let (words, most) = (first.arguments.len(), Arguments::MOST_WORDS / (first.arguments.len() + 1));
        let room = if launches.len() <= 4 { 4 } else { most };
        let Some(function) = self.device().abreast(&first.kernel, room)? else { return self.send_each(launches) };
        launches.chunks(room).try_for_each(|some| {
            let (mut arguments, mut end) = (Arguments::default(), 0);
            for at in 0..room {
                end += some.get(at).map_or(0, |launch| launch.blocks);
                arguments.sizes([end]);
            }
            some.iter().for_each(|launch| _ = arguments.append(&launch.arguments));
            arguments.words(std::iter::repeat_n(0, (room - some.len()) * words));
            // SAFETY: as in `send_each`; each block runs one of theirs.
            unsafe { self.start(function, end, &arguments) }
        })
    }

    fn send_in_turn(&self, launches: &[&Launch]) -> Result<()> {
        let mut arguments = Arguments::default();
        launches.iter().for_each(|launch| _ = arguments.sizes([launch.blocks]).append(&launch.arguments));
        if launches.len() < 2 || arguments.len() > Arguments::MOST_WORDS {
            return self.send_each(launches);
        }
        match self.device().in_turn(launches.iter().map(|launch| launch.kernel.clone()).collect())? {
            // SAFETY: as in `send_each`; the block runs each of theirs, in order.
            Some(function) => unsafe { self.start(function, 1, &arguments) },
            None => self.send_each(launches),
        }
    }
}
