//! Into and out of `vmap`: a dimension becomes a level of the buffer, and back. Both show the same memory.

use std::sync::Arc;

use crate::backend::batched::scope::check_not_escaped;
use crate::error::Result;
use crate::geometry::wrap_dim;
use crate::record::{only_tangent, record_rule, with_tangent};
use crate::storage::batch::{Level, Levels};
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

impl Tensor {
    pub fn has_level(&self, level: &Level) -> bool {
        self.levels().contains(level)
    }

    /// The slices along `dim`, as the samples of `level`.
    pub(crate) fn batched(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        ensure!(!self.has_names(), Runtime, "expected a tensor without names, got a named one; use rename(None)");
        let memory = self.raw_snapshot()?.0.batched(level, wrap_dim(dim, self.ndim())?)?;
        record_rule("vmap_input", &[self.into()], &[], self.alias_over(memory, true), || {
            let (backward, forward) = (level.clone(), level.clone());
            with_tangent(
                move |context, _| context.grad().unbatched(&backward, dim),
                move |_, tangents| only_tangent(tangents).batched(&forward, dim),
            )
        })
    }

    /// The samples of `level` along a new dimension `dim`. A tensor that they share is expanded.
    pub(crate) fn unbatched(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        check_not_escaped(&self.levels())?;
        let at = wrap_dim(dim, self.ndim() + 1)?;
        let Some(all) = self.raw_snapshot()?.0.unbatched(level, at)? else {
            let mut sizes = self.sizes();
            sizes.insert(at, level.size);
            return self.unsqueeze(dim)?.broadcast_to(&sizes);
        };
        let is_shared = all.is_batched() || !self.meta().data.storage.is_sole_handle();
        record_rule("vmap", &[self.into()], &[], self.alias_over(all, is_shared), || {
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

    /// [`Tensor::batched`] for a caller who may write to either tensor.
    pub fn to_samples(&self, level: &Arc<Level>, dim: i64) -> Result<Tensor> {
        let (inward, outward) = (level.clone(), level.clone());
        Ok(self.batched(level, dim)?.linked_to(
            self,
            move |whole, _| whole.batched(&inward, dim),
            move |_, samples| samples.unbatched(&outward, dim),
        ))
    }

    /// The same for [`Tensor::unbatched`]. If this `is_last` use of a tensor that shares nothing, it is let go.
    pub fn to_whole(&self, level: &Arc<Level>, dim: i64, is_last: bool) -> Result<Tensor> {
        let is_sole = self.meta().data.storage.is_sole_handle();
        let _shared = (!is_last).then(|| self.storage());
        let (whole, inward, outward) = (self.unbatched(level, dim)?, level.clone(), level.clone());
        if is_last && is_sole || !self.has_level(level) {
            return Ok(whole);
        }
        Ok(whole.linked_to(
            self,
            move |samples, _| samples.unbatched(&outward, dim),
            move |_, whole| whole.batched(&inward, dim),
        ))
    }

    /// The newest level that it has.
    pub fn innermost_level(&self) -> Option<Arc<Level>> {
        self.levels().as_slice().last().cloned()
    }

    /// This gradient for each sample of those `levels` that will be summed over, even if they all have the same.
    pub(crate) fn for_each_sample(mut self, levels: &Levels) -> Result<Tensor> {
        for level in levels.as_slice().iter().filter(|level| level.is_summed()) {
            if !self.has_level(level) && !self.is_special() {
                self = self.unbatched(level, 0)?.batched(level, 0)?;
            }
        }
        Ok(self)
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
