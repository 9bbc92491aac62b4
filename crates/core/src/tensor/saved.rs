//! The values that a node keeps for the backward pass, and the hooks that keep them in another form.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use super::graph::Edge;
use super::{Data, Tensor, Version};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::Dims;
use crate::storage::batch::Levels;
use crate::storage::{Device, WeakStorage};

#[derive(Clone)]
pub(crate) enum Saved {
    Nothing,
    Number(Scalar),
    Tensor { value: SavedValue, version: u64, history: SavedHistory },
}

#[derive(Clone)]
pub(crate) enum SavedValue {
    /// It has no history, so that a saved output makes no cycle with its node.
    Plain(Tensor),
    Packed(Arc<Packed>),
}

#[derive(Clone)]
pub(crate) enum SavedHistory {
    Constant,
    Edge(Edge),
    OwnOutput(usize),
}

/// Turns each tensor that is saved into what the graph keeps in its place.
pub trait Pack: Any {
    /// `tensor` is an input that is a leaf, or else has no history.
    fn pack(&self, tensor: Tensor) -> Result<Box<dyn Unpack>>;
}

/// Gives a packed tensor back, each time that its node runs.
pub trait Unpack: Any + Send + Sync {
    fn unpack(&self) -> Result<Tensor>;
}

type Kind = (Dims, DType, Device, &'static str);

pub(crate) struct Packed {
    pub contents: Box<dyn Unpack>,
    kind: Kind,
    storage: WeakStorage,
    private_version: Option<Arc<Version>>,
    /// The hook gets a batched tensor whole, with these as its leading dimensions.
    levels: Levels,
}

thread_local!(static PACK: RefCell<Option<Box<dyn Pack>>> = const { RefCell::new(None) });

/// Sets the hook for the tensors that this thread saves from now on, and returns the former one.
pub fn set_pack_hook(hook: Option<Box<dyn Pack>>) -> Option<Box<dyn Pack>> {
    PACK.replace(hook)
}

/// Whether this thread has a hook for the tensors that it saves.
#[inline]
pub fn is_packing() -> bool {
    PACK.with_borrow(Option::is_some)
}

/// Keeps a copy of each tensor, which later writes cannot change.
struct Copies;

impl Pack for Copies {
    fn pack(&self, tensor: Tensor) -> Result<Box<dyn Unpack>> {
        if tensor.is_special() {
            return Ok(Box::new(tensor.detach()));
        }
        Ok(Box::new(Tensor::from_snapshot(tensor.snapshot()?.duplicate(tensor.dtype(), false)?)))
    }
}

impl Unpack for Tensor {
    fn unpack(&self) -> Result<Tensor> {
        Ok(self.clone())
    }
}

/// Sets this thread's hook aside until it is dropped.
pub(crate) struct OwnPacking(Option<Box<dyn Pack>>);

impl OwnPacking {
    pub fn new(keeps_copies: bool) -> OwnPacking {
        OwnPacking(PACK.replace(keeps_copies.then(|| Box::new(Copies) as _)))
    }
}

impl Drop for OwnPacking {
    fn drop(&mut self) {
        PACK.set(self.0.take());
    }
}

fn kind(tensor: &Tensor) -> Kind {
    (tensor.sizes(), tensor.dtype(), tensor.device(), tensor.layout_name())
}

impl Saved {
    pub fn new(tensor: &Tensor, history: SavedHistory) -> Saved {
        // Packing replaces the value at once, so a leaf can go to the hook as itself.
        let is_shown = !matches!(history, SavedHistory::OwnOutput(_)) && is_packing() && tensor.is_leaf();
        let value = SavedValue::Plain(if is_shown { tensor.clone() } else { tensor.detach() });
        Saved::Tensor { value, version: tensor.version(), history }
    }

    /// Hands the tensors to this thread's hook, if it has one. What the hook itself saves is not packed.
    #[inline]
    pub fn pack_all(values: &mut [Saved]) -> Result<()> {
        let Some(hook) = (!values.is_empty()).then(|| PACK.take()).flatten() else { return Ok(()) };
        let result = values.iter_mut().try_for_each(|saved| saved.pack(&*hook));
        PACK.set(Some(hook));
        result
    }

    fn pack(&mut self, hook: &dyn Pack) -> Result<()> {
        if let Saved::Tensor { value, .. } = self
            && let SavedValue::Plain(alias) = value
        {
            let (levels, mut whole) = (alias.levels(), alias.clone());
            for level in levels.as_slice().iter().rev() {
                whole = whole.alias_over(whole.raw_snapshot()?.0.unbatched(level, 0)?.expect("it has the level"), true);
            }
            let (kind, Data { storage, private_version, .. }) = (kind(&whole), whole.data());
            // That of a batch would keep the memory that the hook may want to free.
            let private_version = private_version.filter(|_| levels.as_slice().is_empty());
            let (contents, storage) = (hook.pack(whole)?, storage.downgrade());
            *value = SavedValue::Packed(Arc::new(Packed { contents, kind, storage, private_version, levels }));
        }
        Ok(())
    }

    /// Makes a packed tensor plain again.
    #[inline]
    pub fn unpack(&mut self) -> Result<()> {
        let Saved::Tensor { value, version, .. } = self else { return Ok(()) };
        let SavedValue::Packed(packed) = value else { return Ok(()) };
        let mut data = packed.contents.unpack()?.data();
        // Memory that the hook only held on to is still checked for writes.
        let is_original = packed.storage.is(&data.storage);
        if is_original && packed.levels.as_slice().is_empty() {
            data.private_version.clone_from(&packed.private_version);
        }
        let mut tensor = Tensor::new(data, None);
        let describe =
            |(sizes, dtype, device, layout): &Kind| format!("{layout} {dtype} of shape {sizes:?} on {device}");
        ensure!(
            kind(&tensor) == packed.kind,
            Runtime,
            "expected the unpack hook to give back {}, got {}",
            describe(&packed.kind),
            describe(&kind(&tensor))
        );
        if !is_original {
            *version = tensor.version();
        }
        for level in packed.levels.as_slice() {
            tensor = tensor.alias_over(tensor.raw_snapshot()?.0.batched(level, 0)?, true);
        }
        *value = SavedValue::Plain(tensor);
        Ok(())
    }
}
