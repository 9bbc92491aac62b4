//! `vmap` at the seam. What a call writes gains every level that it reads, and the call is then rewritten over one more
//! axis for each level, until its operands are plain.

mod folds;
mod rules;
pub(crate) mod scope;

use std::sync::Arc;

pub use rules::{count_loops, note_loop};

use super::call::submit_plain;
use super::{Call, Layer, Primitive, Sequence, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::storage::Device;
use crate::storage::batch::{Batch, Levels, Randomness};
use crate::strided::Snapshot;

#[cold]
pub(super) fn submit(call: Call) -> Result<()> {
    let mut levels = Levels::default();
    if matches!(call.op, Primitive::Generate(sequence) if !matches!(sequence, Sequence::Ramp { .. })) {
        for level in scope::running().as_slice() {
            match level.randomness {
                Randomness::Error => bail!(
                    Runtime,
                    "expected randomness='same' or 'different' from a vmap whose function draws random numbers, \
                     got 'error'"
                ),
                Randomness::Same => {}
                Randomness::Different => levels = levels.with(level),
            }
        }
    }
    rewrite(call, levels)
}

/// Whether an optional primitive must give way to its composite.
#[cold]
pub(super) fn must_compose(call: &Call) -> bool {
    let is_batched = || call.tensors().any(Snapshot::is_batched);
    match call.op {
        // Its operand only stands for the device.
        Primitive::Layer(Layer::Chance { .. }) => !scope::draws_plainly(),
        Primitive::Sample(..) => !scope::draws_plainly() || is_batched(),
        _ => scope::is_batching() || is_batched(),
    }
}

/// Runs a call for each sample of its operands' levels, and of `more`.
fn rewrite(call: Call, more: Levels) -> Result<()> {
    let levels = call.tensors().fold(more, |all, operand| all.union(&operand.buffer().levels()));
    let Some(innermost) = levels.as_slice().last() else { return submit_plain(call) };
    scope::check_not_escaped(&levels)?;
    call.check_contract()?;
    ensure!(
        !call.writes.is_empty(),
        Runtime,
        "expected a result of one shape for every sample of vmap, got one whose size depends on values; \
         keep the shape fixed, as with where() or nonzero_static()"
    );
    let device = if let Primitive::Transfer { .. } = call.op { call.writes[0].device() } else { call.device()? };
    for written in call.writes {
        written.gain(&levels, !call.replaces_buffer_of(written))?;
    }
    let is_empty = levels.as_slice().iter().any(|level| level.size == 0);
    if is_empty || device == Device::Meta { Ok(()) } else { rules::over(innermost, call) }
}

impl Call<'_> {
    /// Whether nothing that the buffer holds is read, or still there afterwards.
    fn replaces_buffer_of(&self, written: &Snapshot) -> bool {
        let updates = matches!(
            self.op,
            Primitive::Scatter(..)
                | Primitive::Factor(_)
                | Primitive::Gemm { accumulate: true, .. }
                | Primitive::Movement(_)
                | Primitive::Layer(_)
        );
        let is_read = |read: &Source| read.tensor().is_some_and(|read| Arc::ptr_eq(read.buffer(), written.buffer()));
        !updates
            && written.is_dense()
            && written.numel() * written.dtype().size() == written.buffer().len()
            && !self.reads.iter().any(is_read)
    }
}

impl Snapshot {
    /// Gives the buffer a sample for each position in `levels`, with the values so far if it `keeps` them.
    pub(crate) fn gain(&self, levels: &Levels, keeps: bool) -> Result<()> {
        let (buffer, own) = (self.buffer(), self.buffer().levels());
        let missing = || levels.as_slice().iter().filter(|level| !own.contains(level));
        if missing().next().is_none() {
            return Ok(());
        }
        ensure!(
            missing().all(|level| scope::may_gain(buffer, level)),
            Runtime,
            "expected a batched tensor to take values that vmap has batched, got one that all samples share; use the \
             out-of-place operator, map over this tensor too, or make it from a batched one, as by x.new_zeros(...)"
        );
        let batch = Arc::new(Batch::allocate(buffer, &own.clone().union(levels))?);
        if keeps && buffer.len() > 0 {
            let dtype = if buffer.len().is_multiple_of(self.dtype().size()) { self.dtype() } else { DType::U8 };
            let whole = Geometry::contiguous(&[buffer.len() / dtype.size()])?;
            let samples = Snapshot::new(buffer.standing_for((*batch).clone(), buffer.len()), whole.clone(), dtype)?;
            samples.assign(&Snapshot::new(buffer.clone(), whole, dtype)?)?;
        }
        buffer.settle(crate::storage::Access::Write)?;
        buffer.set_batch(batch);
        Ok(())
    }
}
