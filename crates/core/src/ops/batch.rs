//! Into and out of `vmap`: a dimension becomes a level of the buffer, and back. Both show the same memory.

use std::sync::Arc;

use crate::backend::batched::scope::check_not_escaped;
use crate::error::Result;
use crate::geometry::wrap_dim;
use crate::record::{BATCHED, only_tangent, per_input, record_rule, with_tangent};
use crate::storage::batch::Level;
use crate::strided::Snapshot;
use crate::tensor::graph::Context;
use crate::tensor::{Tensor, Version};

impl Tensor {
    /// `memory`, which is this tensor's, under a storage of its own that counts the same writes.
    fn alias_of(&self, memory: Snapshot) -> Tensor {
        let (alias, own) = (Tensor::from_snapshot(memory), self.meta());
        let is_shared = !own.data.storage.is_sole_handle() || alias.storage().buffer().is_batched();
        let shared = || is_shared.then(|| Arc::new(Version::Of(own.data.storage.clone())));
        let (version, conj) = (own.data.private_version.clone().or_else(shared), own.data.conj);
        drop(own);
        let mut meta = alias.meta();
        (meta.data.private_version, meta.data.conj) = (version, conj);
        drop(meta);
        alias
    }

    pub fn has_level(&self, level: &Level) -> bool {
        self.levels().contains(level)
    }

    /// The slices along `dim`, as the samples of `level`.
    pub fn batched(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        ensure!(!self.has_names(), Runtime, "expected a tensor without names, got a named one; use rename(None)");
        let (buffer, mut geometry, dtype) = self.raw_snapshot()?.0.into_parts();
        let at = wrap_dim(dim, geometry.ndim())?;
        let fits = geometry.sizes.get(at) == Some(&level.size) && !self.has_level(level);
        ensure!(fits, Runtime, "expected {} samples along dimension {dim}, got shape {}", level.size, geometry.shape());
        let is_single = geometry.numel() == 0 || level.size == 1;
        let stride = geometry.remove(at).1 as usize * usize::from(!is_single) * dtype.size();
        let buffer = buffer.with_level(level, stride, geometry.bytes_needed(dtype.size())?);
        let samples = self.alias_of(Snapshot::new(buffer, geometry, dtype)?);
        record_rule(BATCHED, &[self.into()], &[], samples, || {
            let (backward, forward) = (level.clone(), level.clone());
            with_tangent(
                move |context, _| context.grad().unbatched(&backward, dim),
                move |_, tangents| only_tangent(tangents).batched(&forward, dim),
            )
        })
    }

    /// The samples of `level` along a new dimension `dim`. A tensor that they share is expanded.
    pub fn unbatched(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        check_not_escaped(&self.levels())?;
        let at = wrap_dim(dim, self.ndim() + 1)?;
        let Some(all) = self.raw_snapshot()?.0.unbatched(level, at)? else {
            let mut sizes = self.sizes();
            sizes.insert(at, level.size);
            return self.unsqueeze(dim)?.broadcast_to(&sizes);
        };
        record_rule("vmap", &[self.into()], &[], self.alias_of(all), || {
            let (backward, forward) = (level.clone(), level.clone());
            with_tangent(
                move |context, _| context.grad().batched(&backward, dim),
                move |_, tangents| only_tangent(tangents).unbatched(&forward, dim),
            )
        })
    }

    /// The values of all the samples, with no history, for what must be decided once for the whole batch.
    pub fn across_batch(&self) -> Result<Tensor> {
        match self.is_batched() {
            true => self.levels().as_slice().iter().rev().try_fold(self.detach(), |all, level| all.unbatched(level, 0)),
            false => Ok(self.clone()),
        }
    }

    /// Gives this fresh tensor the levels of `model`, so that it can take values that are batched like those.
    pub(crate) fn batch_like(&self, model: &Tensor) -> Result<()> {
        if model.is_batched() && !self.is_special() {
            self.raw_snapshot()?.0.gain(&model.levels(), true)
        } else {
            Ok(())
        }
    }

    /// Gives this tensor the history of `source`, through which its memory has been written.
    pub fn take_history(&self, source: &Tensor) -> Result<()> {
        let gradient = |context: &Context, which| match which {
            0 => context.grad().zero_gradient(),
            _ => Ok(context.grad().clone()),
        };
        self.record_write("copy", &[self.into(), source.into()], &[], || Ok(()), || per_input(gradient))
    }

    pub(crate) fn sum_over(&self, level: &Arc<Level>) -> Result<Tensor> {
        self.unbatched(level, 0)?.sum(&[0], false, None)
    }

    /// The samples of `level` end to end along this tensor's own dimension `dim`.
    fn joined_along(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        let dim = wrap_dim(dim, self.ndim())? as i64;
        self.unbatched(level, dim)?.flatten(dim, dim + 1)
    }
}

impl Context<'_> {
    /// The levels of the gradient that an input's gradient will be summed over.
    pub(crate) fn summed_levels(&self, input: usize) -> Vec<Arc<Level>> {
        let (levels, Some(input)) = (self.grad().levels(), &self.node.inputs[input]) else { return Vec::new() };
        levels.as_slice().iter().filter(|level| level.is_summed() && !input.levels.contains(level)).cloned().collect()
    }

    /// For a gradient that is linear in `grad`, and sums over one dimension of that and of `other`. The samples that
    /// share the input join that sum, so that a weight does not get a whole gradient for each.
    pub(crate) fn with_samples_summed(
        &self,
        input: usize,
        (mut grad, grad_dim): (Tensor, i64),
        (mut other, other_dim): (Tensor, i64),
    ) -> Result<[Tensor; 2]> {
        for level in &self.summed_levels(input) {
            match other.has_level(level) {
                true => (grad, other) = (grad.joined_along(level, grad_dim)?, other.joined_along(level, other_dim)?),
                false => grad = grad.sum_over(level)?,
            }
        }
        Ok([grad, other])
    }
}
