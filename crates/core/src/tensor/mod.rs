//! The tensor handle and its metadata.

mod exchange;
pub mod graph;
pub mod host;
pub mod names;
pub mod repr;
pub mod saved;
mod spare;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Arc, Weak};

pub use exchange::Export;
use graph::Edge;
use parking_lot::{Mutex, MutexGuard};

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat, dims_of, wrap_dim};
use crate::storage::batch::{self, Levels};
use crate::storage::{Buffer, Device, Storage};
use crate::strided::Snapshot;

/// A strided view of a storage. Cloning gives another handle to the same tensor; [`Tensor::copied`] copies.
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

#[derive(Clone)]
pub(crate) struct WeakTensor(Weak<Inner>);

struct Inner {
    meta: Mutex<Meta>,
    host_handle: AtomicPtr<()>,
    /// Spares most tensors the lock. A tensor can stop being a view, but never becomes one.
    may_be_view: AtomicBool,
    named: AtomicBool,
    special: AtomicBool,
    legacy_flags: AtomicU8,
}

/// Which elements a tensor shows, and how it reads them.
#[derive(Clone)]
pub(crate) struct Data {
    pub storage: Storage,
    pub geometry: Geometry,
    pub dtype: DType,
    /// Whether the values are the conjugates of what the memory holds.
    pub conj: bool,
    /// Counts this tensor's writes in place of its storage's counter.
    pub private_version: Option<Arc<Version>>,
    /// Unless the tensor is plain strided memory.
    pub repr: Option<Arc<repr::Repr>>,
}

/// A count of writes other than that of the tensor's storage.
pub(crate) enum Version {
    Own(AtomicU64),
    /// That of another storage over the same memory, as where one is a batch of the other.
    Of(Storage),
}

impl Default for Version {
    fn default() -> Version {
        Version::Own(0.into())
    }
}

/// Never hold its lock across a kernel, a callback, another tensor's lock, or the drop of anything it held.
pub(crate) struct Meta {
    pub data: Data,
    /// Where this tensor's gradient goes.
    pub edge: Option<Edge>,
    /// A leaf that no longer requires grad keeps its node, and with it its hooks.
    pub frozen: bool,
    pub view: Option<ViewOf>,
    pub grad: Option<Tensor>,
    pub names: Option<Arc<Vec<names::Name>>>,
    pub links: Option<Box<Links>>,
}

/// What a root shares its memory with, besides its views. `record/links.rs` keeps their histories in step.
#[derive(Default)]
pub(crate) struct Links {
    pub source: Option<Arc<Link>>,
    pub aliases: Vec<WeakTensor>,
    pub is_sharing: bool,
}

type Remake = Box<dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync>;

pub(crate) struct Link {
    pub source: Tensor,
    /// How the source and the alias lay when they were tied.
    pub layouts: [Data; 2],
    pub to_alias: Remake,
    pub to_source: Remake,
}

#[derive(Clone)]
pub(crate) struct ViewOf {
    /// The root, which is never a view itself.
    pub base: Tensor,
    /// The sequence number of the base's node when this view's edge was made, or 0.
    pub base_history: u64,
    pub origin: ViewOrigin,
}

/// How a view was made. Autograd follows writes only through plain ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ViewOrigin {
    Plain,
    OneOfSeveral,
    CustomFunction,
    NoGrad,
}

/// Refuses a conjugate view where the bytes themselves are wanted.
pub(crate) fn check_plain(conj: bool) -> Result<()> {
    ensure!(!conj, Runtime, "expected plain memory, got a conjugate view; call resolve_conj() first");
    Ok(())
}

impl Data {
    #[inline]
    pub fn version(&self) -> &AtomicU64 {
        match self.private_version.as_deref() {
            None => self.storage.version(),
            Some(Version::Own(count)) => count,
            Some(Version::Of(storage)) => storage.version(),
        }
    }

    #[inline]
    pub fn bump_version(&self) {
        self.version().fetch_add(1, Relaxed);
        if self.private_version.is_some() {
            self.storage.note_unversioned_write();
        }
    }
}

impl Meta {
    #[inline]
    pub fn live_edge(&self) -> Option<&Edge> {
        self.edge.as_ref().filter(|edge| !self.frozen && edge.node.is_live())
    }

    /// A view may, through its base.
    #[inline]
    pub fn may_require_grad(&self) -> bool {
        self.edge.is_some() || self.view.is_some()
    }

    #[inline]
    pub fn history(&self) -> u64 {
        self.live_edge().map_or(0, |edge| edge.node.revision.load(Relaxed))
    }
}

impl Drop for Meta {
    #[inline]
    fn drop(&mut self) {
        // A gradient may have a gradient, and so on.
        if let Some(grad) = self.grad.take() {
            crate::storage::drop_link(grad);
        }
        if let Some(links) = self.links.take() {
            crate::storage::drop_link(links);
        }
    }
}

impl WeakTensor {
    pub fn upgrade(&self) -> Option<Tensor> {
        self.0.upgrade().map(Tensor)
    }

    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn is(&self, tensor: &Tensor) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&tensor.0)
    }
}

impl Tensor {
    #[inline(always)]
    pub(crate) fn new(data: Data, view: Option<ViewOf>) -> Tensor {
        Tensor::built(view, || data)
    }

    /// Allocates first, so that the fields are written where they will stay.
    #[inline(always)]
    fn built(view: Option<ViewOf>, data: impl FnOnce() -> Data) -> Tensor {
        let inner = Arc::<Inner>::new_uninit();
        let data = data();
        let (special, may_be_view) = (data.repr.is_some().into(), view.is_some().into());
        let meta = Mutex::new(Meta { data, edge: None, frozen: false, view, grad: None, names: None, links: None });
        let (host_handle, named, legacy_flags) = (AtomicPtr::default(), false.into(), 1.into());
        // SAFETY: nothing else has the allocation, and all of it is written.
        unsafe {
            let place = Arc::as_ptr(&inner).cast::<Inner>().cast_mut();
            place.write(Inner { meta, host_handle, may_be_view, named, special, legacy_flags });
            Tensor(inner.assume_init())
        }
    }

    /// A new view of `source`, whose lock is released before `change` runs.
    #[inline(always)]
    pub(crate) fn new_view(
        source: MutexGuard<Meta>,
        view: ViewOf,
        change: impl FnOnce(&mut Data) -> Result<()>,
    ) -> Result<Tensor> {
        let tensor = Tensor::built(Some(view), || source.data.clone());
        drop(source);
        // Changed where it will stay, since moving fields that were just written stalls the processor.
        // SAFETY: nothing else can reach the new tensor yet.
        change(unsafe { &mut (*tensor.0.meta.data_ptr()).data })?;
        Ok(tensor)
    }

    /// Makes a view of a temporary, which nothing else can reach, a tensor in its own right.
    #[inline]
    pub(crate) fn standalone(&self) {
        if self.0.may_be_view.load(Relaxed) {
            let temporary = self.meta().view.take_if(|view| view.base.is_sole_handle());
            temporary.inspect(|_| self.0.may_be_view.store(false, Relaxed));
        }
    }

    /// Wraps a kernel's fresh result.
    #[inline(always)]
    pub(crate) fn from_snapshot(result: Snapshot) -> Tensor {
        let (buffer, geometry, dtype) = result.into_parts();
        Tensor::new(
            Data { storage: Storage::holding(buffer), geometry, dtype, conj: false, private_version: None, repr: None },
            None,
        )
    }

    #[inline]
    pub(crate) fn meta(&self) -> MutexGuard<'_, Meta> {
        self.0.meta.lock()
    }

    pub(crate) fn try_meta(&self) -> Option<MutexGuard<'_, Meta>> {
        self.0.meta.try_lock()
    }

    #[inline]
    pub(crate) fn data(&self) -> Data {
        self.meta().data.clone()
    }

    /// A snapshot of the memory as it is, and whether its values are to be read conjugated.
    #[inline(always)]
    pub(crate) fn raw_snapshot(&self) -> Result<(Snapshot, bool)> {
        let data = &self.meta().data;
        data.check_dense()?;
        Ok((Snapshot::new(data.storage.buffer(), data.geometry.clone(), data.dtype)?, data.conj))
    }

    /// A snapshot for a kernel to read.
    #[inline(always)]
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let (memory, conj) = self.raw_snapshot()?;
        if conj { memory.duplicate(memory.dtype(), true) } else { Ok(memory) }
    }

    pub(crate) fn downgrade(&self) -> WeakTensor {
        WeakTensor(Arc::downgrade(&self.0))
    }

    /// Whether this is the only handle to the tensor.
    pub fn is_sole_handle(&self) -> bool {
        self.handles() == 1
    }

    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// Whether two handles refer to the same tensor.
    pub fn is(&self, other: &Tensor) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The same for every handle to this tensor, and for no other that is alive.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// The byte that TH keeps on a tensor.
    pub(crate) fn legacy_flags(&self) -> &AtomicU8 {
        &self.0.legacy_flags
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.meta().data.dtype
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.meta().data.storage.device()
    }

    pub fn storage(&self) -> Storage {
        self.meta().data.storage.clone()
    }

    pub fn geometry(&self) -> Geometry {
        self.meta().data.geometry.clone()
    }

    #[inline]
    pub fn sizes(&self) -> Dims {
        dims_of(self.meta().data.geometry.sizes())
    }

    pub fn size(&self, dim: i64) -> Result<usize> {
        let sizes = self.sizes();
        ensure!(!sizes.is_empty(), Index, "expected a tensor with a dimension {dim}, got a 0-dim one");
        Ok(sizes[wrap_dim(dim, sizes.len())?])
    }

    pub fn stride(&self, dim: i64) -> Result<isize> {
        let geometry = self.geometry();
        ensure!(geometry.ndim() > 0, Index, "expected a tensor with a dimension {dim}, got a 0-dim one");
        Ok(geometry.strides()[wrap_dim(dim, geometry.ndim())?])
    }

    #[inline]
    pub fn ndim(&self) -> usize {
        self.meta().data.geometry.ndim()
    }

    #[inline]
    pub fn numel(&self) -> usize {
        self.meta().data.geometry.numel()
    }

    pub fn has_format(&self, format: MemoryFormat) -> bool {
        self.meta().data.geometry.has_format(format)
    }

    pub fn is_conj(&self) -> bool {
        self.meta().data.conj
    }

    /// Whether it has a value for each sample of a `vmap`.
    #[inline]
    pub fn is_batched(&self) -> bool {
        batch::is_in_use() && self.meta().data.storage.with_buffer(Buffer::is_batched)
    }

    #[inline]
    pub(crate) fn levels(&self) -> Levels {
        if batch::is_in_use() { self.meta().data.storage.with_buffer(Buffer::levels) } else { Levels::default() }
    }

    pub(crate) fn has_levels_of(&self, other: &Tensor) -> bool {
        other.levels().as_slice().iter().all(|level| self.levels().contains(level))
    }

    /// How many times this tensor, or one that shares its storage, has been written.
    pub fn version(&self) -> u64 {
        self.meta().data.version().load(Relaxed)
    }

    /// The same memory, with no history. Writes through it still invalidate saved values.
    pub fn detach(&self) -> Tensor {
        Tensor::new(self.data(), None)
    }

    /// The same memory, with this history.
    pub(crate) fn with_edge(&self, edge: Option<Edge>) -> Tensor {
        let snapshot = self.detach();
        snapshot.meta().edge = edge;
        snapshot
    }

    /// The same memory, with no history, and with writes that autograd does not notice.
    pub fn untracked(&self) -> Tensor {
        Tensor::new(Data { private_version: Some(Arc::default()), ..self.data() }, None)
    }

    /// `memory`, which is this tensor's under other levels, with no history. If it `shares_version`, both count the
    /// same writes, and it keeps this storage alive.
    pub(crate) fn alias_over(&self, memory: Snapshot, shares_version: bool) -> Tensor {
        let (alias, Data { storage, private_version, conj, .. }) = (Tensor::from_snapshot(memory), self.data());
        let version = private_version.or_else(|| shares_version.then(|| Arc::new(Version::Of(storage))));
        let mut meta = alias.meta();
        (meta.data.private_version, meta.data.conj) = (version, conj);
        drop(meta);
        alias
    }

    /// The tensor that this one is a view of.
    pub fn base(&self) -> Option<Tensor> {
        self.meta().view.as_ref().map(|view| view.base.clone())
    }

    pub fn grad(&self) -> Option<Tensor> {
        self.meta().grad.clone()
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Tensor({}, {})", self.dtype(), self.geometry())
    }
}

/// A tensor or a number. Numbers rank lowest in type promotion, and never allocate.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Tensor(&'a Tensor),
    Number(Scalar),
}

impl<'a> Operand<'a> {
    #[inline]
    pub fn tensor(self) -> Option<&'a Tensor> {
        if let Operand::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn dtype(self) -> DType {
        match self {
            Operand::Tensor(tensor) => tensor.dtype(),
            Operand::Number(number) => number.dtype(),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Operand::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Operand<'_> {
    fn from(number: T) -> Self {
        Operand::Number(number.into())
    }
}
