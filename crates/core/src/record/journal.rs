//! Logs what a stretch of code does to the tensors that existed before it, so that the code can be run again from the
//! same state, and the second run leave no trace.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::geometry::Dims;
use crate::storage::next_epoch;
use crate::strided::Snapshot;
use crate::tensor::graph::{Edge, Node, next_sequence_number};
use crate::tensor::{Data, Tensor, WeakTensor};

/// The journals that are open on any thread. While there are none, a write looks no further.
static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local!(static OPEN: RefCell<Vec<Journal>> = const { RefCell::new(Vec::new()) });

pub struct Journal {
    /// Storages from this epoch on, and nodes from this sequence number on, are the logged code's own.
    epoch: u64,
    sequence: u64,
    is_replay: bool,
    entries: Vec<Entry>,
    /// Only the first change to anything needs an entry.
    logged: FxHashSet<Target>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Target {
    Values { address: usize, element: usize, sizes: Dims, strides: Dims<isize>, counter: usize },
    Metadata(usize),
}

/// What something was before it changed.
#[derive(Clone)]
enum Entry {
    Values {
        data: Data,
        values: Snapshot,
        version: u64,
    },
    Metadata {
        tensor: WeakTensor,
        data: Data,
        edge: Option<Edge>,
        frozen: bool,
        base_history: u64,
        grad: Option<Tensor>,
    },
}

impl Journal {
    /// Starts logging this thread's changes. Journals nest. A replay adds no hooks to older tensors, since the first
    /// run has done so.
    pub fn open(is_replay: bool) {
        let (epoch, sequence) = (next_epoch(), next_sequence_number());
        OPEN.with_borrow_mut(|open| {
            open.push(Journal { epoch, sequence, is_replay, entries: Vec::new(), logged: FxHashSet::default() })
        });
        OPEN_COUNT.fetch_add(1, Relaxed);
    }

    /// Ends this thread's innermost journal.
    pub fn close() -> Result<Journal> {
        let journal =
            OPEN.with_borrow_mut(Vec::pop).ok_or_else(|| error!(Runtime, "expected an open journal, got none"))?;
        OPEN_COUNT.fetch_sub(1, Relaxed);
        Ok(journal)
    }

    /// Whether the memory of `tensor` was allocated after this journal was opened.
    pub fn is_new(&self, tensor: &Tensor) -> bool {
        tensor.storage().epoch() >= self.epoch
    }

    /// Puts back what was logged, versions included. Open journals log that like any other change.
    pub fn undo(&self) -> Result<()> {
        self.entries.iter().rev().try_for_each(Entry::restore)
    }

    /// Whether code is being replayed that began after `node` was made.
    pub(crate) fn is_replaying_after(node: &Node) -> bool {
        OPEN.with_borrow(|open| open.iter().any(|journal| journal.is_replay && node.sequence < journal.sequence))
    }
}

impl Entry {
    fn restore(&self) -> Result<()> {
        match self {
            Entry::Values { data, values, version } => {
                let target = Tensor::new(Data { conj: false, ..data.clone() }, None);
                target.write(|memory| memory.assign(values))?;
                data.version().store(*version, Relaxed);
                data.storage.note_unversioned_write();
            }
            Entry::Metadata { tensor, data, edge, frozen, base_history, grad } => {
                let Some(tensor) = tensor.upgrade() else { return Ok(()) };
                tensor.journal_metadata();
                tensor.replace_data(data.clone());
                // A leaf's node lists it as its keeper for good.
                if let Some(edge) = edge.clone().filter(|edge| !edge.node.is_leaf() && !tensor.is_leaf()) {
                    tensor.set_history(edge);
                }
                let mut meta = tensor.meta();
                meta.frozen = *frozen;
                meta.view.iter_mut().for_each(|view| view.base_history = *base_history);
                let _old =
                    (std::mem::replace(&mut meta.edge, edge.clone()), std::mem::replace(&mut meta.grad, grad.clone()));
                drop(meta);
                tensor.relink();
            }
        }
        Ok(())
    }
}

/// Adds an entry to each open journal that `wants` one and has none for `target`.
fn log<E>(target: Target, wants: impl Fn(&Journal) -> bool, entry: impl FnOnce() -> Result<Entry, E>) -> Result<(), E> {
    let lacks = |journal: &Journal| wants(journal) && !journal.logged.contains(&target);
    if OPEN.with_borrow(|open| open.iter().any(lacks)) {
        let entry = entry()?;
        OPEN.with_borrow_mut(|open| {
            for journal in open.iter_mut().filter(|journal| lacks(journal)) {
                journal.entries.push(entry.clone());
                journal.logged.insert(target.clone());
            }
        });
    }
    Ok(())
}

impl Tensor {
    /// To be called before the values are written.
    #[inline]
    pub(crate) fn journal_values(&self) -> Result<()> {
        if OPEN_COUNT.load(Relaxed) == 0 { Ok(()) } else { self.log_values() }
    }

    /// To be called before the tensor gets other memory, another history or another `grad`.
    #[inline]
    pub(crate) fn journal_metadata(&self) {
        if OPEN_COUNT.load(Relaxed) > 0 {
            self.log_metadata();
        }
    }

    #[cold]
    fn log_values(&self) -> Result<()> {
        let (data, (memory, _)) = (self.data(), self.raw_snapshot()?);
        let target = Target::Values {
            address: memory.address(),
            element: memory.dtype().size(),
            sizes: memory.sizes.clone(),
            strides: memory.strides.clone(),
            counter: std::ptr::from_ref(data.version()).addr(),
        };
        log(
            target,
            |journal| !journal.is_new(self),
            || Ok(Entry::Values { values: memory.duplicate(memory.dtype(), false)?, version: self.version(), data }),
        )
    }

    #[cold]
    fn log_metadata(&self) {
        let history = self.meta().history();
        // A view that the logged code made of an older tensor is its own.
        let is_older = |journal: &Journal| !journal.is_new(self) && history < journal.sequence;
        let Ok(()) = log::<std::convert::Infallible>(Target::Metadata(self.id()), is_older, || {
            let meta = self.meta();
            let (data, edge, grad) = (meta.data.clone(), meta.edge.clone(), meta.grad.clone());
            let base_history = meta.view.as_ref().map_or(0, |view| view.base_history);
            Ok(Entry::Metadata { tensor: self.downgrade(), data, edge, frozen: meta.frozen, base_history, grad })
        });
    }
}
