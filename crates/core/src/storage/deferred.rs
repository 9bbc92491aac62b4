//! Bytes that are fetched when a slice of them is first asked for.
//!
//! A slice gets memory of its own, which goes when the slice does. Slices still behave as views of one storage: those
//! that overlap are moved into one buffer, and what has been written to is kept.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Access, Buffer, Device, Shared, Storage, WeakStorage};
use crate::dtype::DType;
use crate::error::Result;

/// A range that is fetched this often is kept, or reading a tensor row by row would fetch all of it for each row.
const KEPT_FROM_FETCH: usize = 3;

/// Fills a buffer with the bytes from a position on.
type Fetch = Box<dyn Fn(usize, &Buffer) -> Result<()> + Send + Sync>;

/// Host memory whose contents come from elsewhere, a slice at a time.
pub struct Deferred {
    len: usize,
    fetch: Fetch,
    /// Never held during a fetch, nor while a slice is dropped.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By their starts. No two overlap.
    runs: BTreeMap<usize, Run>,
    fetches: FxHashMap<Range<usize>, usize>,
}

/// Consecutive bytes that are in memory.
struct Run {
    range: Range<usize>,
    buffer: Arc<Buffer>,
    slices: Vec<(Range<usize>, WeakStorage)>,
    /// Whether it stays once its slices have gone.
    is_kept: bool,
}

/// What a slice knows of where it came from.
pub(super) struct Origin {
    source: Weak<Deferred>,
    start: usize,
    /// The most that a tensor on it has needed.
    alignment: AtomicUsize,
}

impl Run {
    fn window(&self, range: &Range<usize>) -> Arc<Buffer> {
        let keeper = Box::new(self.buffer.clone());
        self.buffer.window(range.start - self.range.start..range.end - self.range.start, keeper)
    }

    /// The live slices that have not been resized or moved to shared memory. `held` keeps each until the lock is gone.
    fn residents(&self, held: &mut Vec<Storage>) -> Vec<(Range<usize>, Storage)> {
        let live = self.slices.iter().filter_map(|(range, slice)| Some((range.clone(), slice.upgrade()?)));
        live.inspect(|(_, slice)| held.push(slice.clone()))
            .filter(|(range, slice)| {
                slice.with_buffer(Buffer::address) == self.buffer.address() + (range.start - self.range.start)
            })
            .collect()
    }
}

impl State {
    fn overlapping(&self, range: &Range<usize>) -> impl Iterator<Item = &Run> {
        let start = range.start;
        self.runs.range(..range.end).rev().map(|(_, run)| run).take_while(move |run| run.range.end > start)
    }

    /// The least range that holds this one and cuts no run.
    fn span(&self, range: &Range<usize>) -> Range<usize> {
        self.overlapping(range)
            .fold(range.clone(), |all, run| all.start.min(run.range.start)..all.end.max(run.range.end))
    }

    /// Makes a run of `buffer`, which takes the place, the contents and the slices of those within it.
    fn insert(&mut self, range: Range<usize>, buffer: Arc<Buffer>, held: &mut Vec<Storage>) -> Result<()> {
        let mut new = Run { range: range.clone(), buffer, slices: Vec::new(), is_kept: false };
        let (mut moved, mut starts) = (Vec::new(), Vec::new());
        for old in self.overlapping(&range) {
            let residents = old.residents(held);
            ensure!(
                !old.buffer.is_exported() && !residents.iter().any(|(_, slice)| slice.with_buffer(Buffer::is_exported)),
                Runtime,
                "expected bytes that can be joined, got some that an array or a slice of a slice shares; delete it first"
            );
            for (part, slice) in &residents {
                let needed = slice.0.origin.as_ref().map_or(1, |origin| origin.alignment.load(Relaxed));
                ensure!(
                    (part.start - range.start).is_multiple_of(needed),
                    Runtime,
                    "expected bytes that can be joined, got a tensor at the unaligned position {}; delete it first",
                    part.start
                );
            }
            new.buffer.copy_from(old.range.start - range.start, &old.buffer, 0, old.range.len(), false)?;
            new.slices.extend(old.slices.iter().cloned());
            new.is_kept |= old.is_kept;
            moved.extend(residents);
            starts.push(old.range.start);
        }
        moved.iter().for_each(|(part, slice)| *slice.0.buffer.lock() = new.window(part));
        starts.iter().for_each(|start| drop(self.runs.remove(start)));
        let fetches = self.fetches.entry(range.clone()).or_default();
        *fetches += 1;
        new.is_kept |= *fetches >= KEPT_FROM_FETCH;
        self.runs.insert(range.start, new);
        Ok(())
    }
}

impl Deferred {
    pub(crate) fn new(len: usize, fetch: Fetch) -> Arc<Deferred> {
        Arc::new(Deferred { len, fetch, state: Mutex::default() })
    }

    pub fn nbytes(&self) -> usize {
        self.len
    }

    /// The storage of some of the bytes. It is resizable unless it overlaps another.
    pub fn slice(self: &Arc<Self>, range: Range<usize>) -> Result<Storage> {
        super::check_slice(&range, self.len)?;
        if range.is_empty() {
            return Storage::new(0, Device::Cpu);
        }
        // These may be moved or shown by windows, behind the back of any queue that uses them.
        let overlapping: Vec<_> = self.state.lock().overlapping(&range).map(|run| run.buffer.clone()).collect();
        overlapping.iter().try_for_each(|buffer| buffer.settle(Access::Write))?;
        let (mut held, mut fetched) = (Vec::new(), None);
        loop {
            let mut state = self.state.lock();
            let span = state.span(&range);
            let is_in_memory = state.runs.get(&span.start).is_some_and(|run| run.range == span);
            // Another thread may have changed the runs during the fetch.
            if let Some((_, buffer)) = fetched.take().filter(|(range, _)| !is_in_memory && *range == span) {
                state.insert(span.clone(), buffer, &mut held)?;
            } else if !is_in_memory {
                drop(state);
                let buffer = Buffer::new(span.len(), Device::Cpu)?;
                (self.fetch)(span.start, &buffer)?;
                fetched = Some((span, buffer));
                continue;
            }
            let run = state.runs.get_mut(&span.start).expect("it was found or inserted");
            return Ok(self.slice_of(run, range, &mut held));
        }
    }

    fn slice_of(self: &Arc<Self>, run: &mut Run, range: Range<usize>, held: &mut Vec<Storage>) -> Storage {
        let residents = run.residents(held);
        if let Some((_, same)) = residents.iter().find(|(part, _)| *part == range) {
            return same.clone();
        }
        // A storage with a buffer of its own counts on being the only one that writes to it.
        for (part, owner) in residents.iter().filter(|(_, slice)| slice.with_buffer(Buffer::is_owned)) {
            *owner.0.buffer.lock() = run.window(part);
        }
        let buffer = if residents.is_empty() && range == run.range { run.buffer.clone() } else { run.window(&range) };
        let origin = Origin { source: Arc::downgrade(self), start: range.start, alignment: 1.into() };
        let slice = Storage::holding_from(buffer, Some(Box::new(origin)));
        run.slices.push((range, slice.downgrade()));
        slice
    }
}

impl Origin {
    /// The slice is being dropped.
    #[cold]
    pub(super) fn release(&self, slice: &Shared) {
        let Some(source) = self.source.upgrade() else { return };
        let mut state = source.state.lock();
        let Some((&start, run)) = state.runs.range_mut(..=self.start).next_back() else { return };
        run.is_kept |= slice.version.load(Relaxed) != 0 || slice.unversioned_writes.load(Relaxed) != 0;
        run.slices.retain(|(_, other)| !std::ptr::eq(other.0.as_ptr(), slice));
        if run.slices.is_empty() && !run.is_kept {
            state.runs.remove(&start);
        }
    }
}

impl Storage {
    /// A tensor is about to show these bytes as `dtype`, so they may only move to where that is aligned.
    #[inline]
    pub(crate) fn note_dtype(&self, dtype: DType) {
        if let Some(origin) = &self.0.origin {
            origin.alignment.fetch_max(dtype.real().size(), Relaxed);
        }
    }
}
