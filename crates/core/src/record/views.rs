//! Making views.

use std::slice;

use super::mode::Mode;
use super::{Recording, is_recorded, record};
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::tensor::graph::{Context, Placement, Rule, Window};
use crate::tensor::{Data, Tensor, ViewOf, ViewOrigin};

impl Tensor {
    /// A view that knows its base but has no gradient yet.
    #[inline(always)]
    pub(crate) fn alias(&self, origin: ViewOrigin, change: impl FnOnce(&mut Data) -> Result<()>) -> Result<Tensor> {
        Ok(self.alias_and_hint(origin, change)?.0)
    }

    /// [`Tensor::alias`], and whether this tensor may require grad. If not, no second lock is needed to find out.
    #[inline(always)]
    fn alias_and_hint(
        &self,
        origin: ViewOrigin,
        change: impl FnOnce(&mut Data) -> Result<()>,
    ) -> Result<(Tensor, bool)> {
        crate::storage::check_reserve()?;
        let (mode, meta) = (Mode::current(), self.meta());
        // Tangents are carried under `no_grad` too, and a write may yet give the base one.
        let is_followed = mode.reverse || mode.forward != 0 && meta.live_edge().is_none_or(|edge| !edge.node.is_leaf());
        let origin = if is_followed { origin } else { ViewOrigin::NoGrad };
        meta.data.check_dense()?;
        let view = match &meta.view {
            Some(view) => ViewOf { origin: origin.max(view.origin), ..view.clone() },
            None => ViewOf { base: self.clone(), base_history: meta.history(), origin },
        };
        let may_require_grad = meta.may_require_grad();
        Ok((Tensor::new_view(meta, view, change)?, may_require_grad))
    }

    /// A view with a gradient of its own.
    #[inline(always)]
    pub(crate) fn viewed(
        &self,
        name: &'static str,
        change: impl FnOnce(&mut Data) -> Result<()>,
        gradient: impl Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let (view, may_require_grad) = self.alias_and_hint(ViewOrigin::Plain, change)?;
        if may_require_grad { record(name, &[self.into()], &[], view, gradient) } else { Ok(view) }
    }

    /// Another tensor with the same memory, whose gradient goes to this one. Only plain tensors can be true views.
    pub fn whole_view(&self) -> Result<Tensor> {
        let gradient = |context: &Context, _| Ok(context.grad().clone());
        match self.is_special() {
            true => record("alias", &[self.into()], &[], self.detach(), gradient),
            false => self.viewed("alias", |_| Ok(()), gradient),
        }
    }

    /// A view whose gradient follows from its geometry alone. `change` must work for any strides.
    #[inline]
    pub(crate) fn subview(&self, name: &'static str, change: impl Fn(&mut Geometry) -> Result<()>) -> Result<Tensor> {
        let (view, may_require_grad) = self.alias_and_hint(ViewOrigin::Plain, |data| change(&mut data.geometry))?;
        if may_require_grad && is_recorded(&[self.into()]) {
            // Measured in a packed input, the gradient needs no more memory than the input has elements. That of a
            // leaf ends up in the leaf's order, so it starts there, unless windows overlap and must be added up.
            let own = self.geometry();
            let geometry = match !own.is_contiguous() && self.is_leaf() && !view.geometry().may_overlap_itself() {
                true => own.packed_as(MemoryFormat::Preserve)?,
                false => Geometry::contiguous(own.sizes())?,
            };
            let outer = Placement { geometry, dtype: self.dtype(), conj: false };
            let mut inner = outer.clone();
            change(&mut inner.geometry)?;
            self.record_view(name, &view, Window { outer, inner })?;
        }
        Ok(view)
    }

    /// A view of any part of the storage, perhaps with the elements split or joined into complex ones.
    pub(crate) fn restrided(&self, name: &'static str, change: impl FnOnce(&mut Data) -> Result<()>) -> Result<Tensor> {
        let (view, may_require_grad) = self.alias_and_hint(ViewOrigin::Plain, change)?;
        view.raw_snapshot()?;
        if may_require_grad && is_recorded(&[self.into()]) {
            self.record_view(name, &view, Window { outer: (&self.data()).into(), inner: (&view.data()).into() })?;
        }
        Ok(view)
    }

    fn record_view(&self, name: &'static str, view: &Tensor, window: Window) -> Result<()> {
        Recording::new(name, &[self.into()], &[], None)?.finish(slice::from_ref(view), Rule::View(Box::new(window)))
    }
}
