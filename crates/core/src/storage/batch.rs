//! Batched memory. Such a buffer stands for one run of bytes for each sample of one or more `vmap` calls, so sizes,
//! strides and views know nothing of the batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::{Buffer, next_epoch};
use crate::error::{Error, Result};

static LEVELS_ALIVE: AtomicUsize = AtomicUsize::new(0);

/// False if no buffer anywhere is batched, and no `vmap` is running.
#[inline(always)]
pub fn is_in_use() -> bool {
    LEVELS_ALIVE.load(Relaxed) != 0
}

/// What the samples of a batch draw.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Randomness {
    Error,
    Same,
    Different,
}

/// One call of `vmap`.
pub struct Level {
    /// The epoch at which it began.
    pub id: u64,
    pub size: usize,
    pub randomness: Randomness,
    has_ended: AtomicBool,
}

impl Level {
    pub fn new(size: usize, randomness: Randomness) -> Arc<Level> {
        LEVELS_ALIVE.fetch_add(1, Relaxed);
        Arc::new(Level { id: next_epoch(), size, randomness, has_ended: false.into() })
    }

    /// From now on only backward passes may use its tensors.
    pub fn end(&self) {
        self.has_ended.store(true, Relaxed);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        LEVELS_ALIVE.fetch_sub(1, Relaxed);
    }
}

/// A set of levels, the oldest first.
#[derive(Clone, Default)]
pub struct Levels(Option<Arc<SmallVec<[Arc<Level>; 2]>>>);

impl Levels {
    pub fn as_slice(&self) -> &[Arc<Level>] {
        self.0.as_ref().map_or(&[], |levels| levels)
    }

    pub fn position(&self, level: &Level) -> Option<usize> {
        self.as_slice().iter().position(|own| own.id == level.id)
    }

    pub fn contains(&self, level: &Level) -> bool {
        self.position(level).is_some()
    }

    pub fn with(&self, level: &Arc<Level>) -> Levels {
        if self.contains(level) {
            return self.clone();
        }
        let mut levels: SmallVec<_> = self.as_slice().iter().cloned().collect();
        levels.insert(self.as_slice().partition_point(|own| own.id < level.id), level.clone());
        Levels(Some(Arc::new(levels)))
    }

    pub fn union(self, other: &Levels) -> Levels {
        match self.0 {
            None => other.clone(),
            _ => other.as_slice().iter().fold(self, |all, level| all.with(level)),
        }
    }

    pub fn without(&self, at: usize) -> Levels {
        let mut levels: SmallVec<_> = self.as_slice().iter().cloned().collect();
        levels.remove(at);
        Levels(Some(Arc::new(levels)))
    }
}

/// Where the samples of a batched buffer lie.
#[derive(Clone)]
pub(crate) struct Batch {
    /// It starts with the first sample.
    pub memory: Arc<Buffer>,
    pub levels: Levels,
    /// In bytes, for each level.
    pub strides: SmallVec<[usize; 2]>,
}

impl Batch {
    /// Uninitialised samples, end to end, each as long as `like`.
    pub fn allocate(like: &Buffer, levels: &Levels) -> Result<Batch> {
        let (mut strides, mut bytes) = (SmallVec::new(), like.len());
        for level in levels.as_slice().iter().rev() {
            strides.insert(0, bytes);
            bytes = bytes.saturating_mul(level.size);
        }
        Ok(Batch { memory: Buffer::new(bytes, like.device())?, levels: levels.clone(), strides })
    }
}

impl Buffer {
    pub(crate) fn levels(&self) -> Levels {
        self.batch().map(|batch| batch.levels.clone()).unwrap_or_default()
    }

    /// Samples of `len` bytes that start `stride` apart in these.
    pub(crate) fn with_level(self: &Arc<Buffer>, level: &Arc<Level>, stride: usize, len: usize) -> Arc<Buffer> {
        let plain = || Batch { memory: self.clone(), levels: Levels::default(), strides: SmallVec::new() };
        let mut batch = self.batch().map_or_else(plain, Arc::unwrap_or_clone);
        batch.levels = batch.levels.with(level);
        batch.strides.insert(batch.levels.position(level).expect("it has just been added"), stride);
        self.standing_for(batch, len)
    }

    /// The bytes of all the samples of `level`, and the distance from one to the next.
    pub(crate) fn without_level(&self, level: &Level) -> Option<(Arc<Buffer>, usize)> {
        let batch = self.batch()?;
        let at = batch.levels.position(level)?;
        let (memory, mut strides) = (batch.memory.clone(), batch.strides.clone());
        let stride = strides.remove(at);
        if strides.is_empty() {
            return Some((if self.is_writable() { memory } else { memory.read_only() }, stride));
        }
        let len = self.len().saturating_add(stride.saturating_mul(level.size.saturating_sub(1)));
        Some((self.standing_for(Batch { memory, levels: batch.levels.without(at), strides }, len), stride))
    }

    /// For whatever needs the values or the address of one sample.
    pub(crate) fn check_unbatched(&self) -> Result<()> {
        let levels = self.levels();
        match levels.as_slice() {
            [] => Ok(()),
            all if all.iter().any(|level| level.has_ended()) => Err(escaped()),
            _ => bail!(
                Runtime,
                "expected a plain tensor, got one that vmap has batched, which has a value for each sample; \
                 in place of a branch or a Python number use tensor operators such as where(), or do this outside vmap"
            ),
        }
    }
}

pub(crate) fn escaped() -> Error {
    error!(
        Runtime,
        "expected a tensor of a running vmap, got a batched one that has escaped from its call; \
         return it from the mapped function instead of storing it"
    )
}
