//! Tensors that show another's memory without being its views: the samples of `vmap`, its results, and dual tensors.
//! A recorded write to either side gives the other a new history at once.

use std::sync::Arc;

use super::{is_grad_enabled, per_input, with_grad};
use crate::backend::batched::scope::begin_pass;
use crate::error::Result;
use crate::tensor::graph::Context;
use crate::tensor::{Data, Link, Links, Tensor};

fn lies_as(tensor: &Tensor, data: &Data) -> bool {
    let own = &tensor.meta().data;
    own.storage.id() == data.storage.id() && own.geometry == data.geometry && own.dtype == data.dtype
}

impl Link {
    fn check_intact(&self, alias: &Tensor) -> Result<()> {
        ensure!(
            lies_as(&self.source, &self.layouts[0]) && lies_as(alias, &self.layouts[1]),
            Runtime,
            "expected a tensor to keep its shape and memory while a transform shares it, got one that was changed in \
             place; clone it first"
        );
        Ok(())
    }
}

impl Tensor {
    fn root(&self) -> Tensor {
        self.base().unwrap_or_else(|| self.clone())
    }

    fn link(&self) -> Option<Arc<Link>> {
        self.meta().links.as_ref()?.source.clone()
    }

    /// Ties this fresh alias to its source. Given both, the closures make it afresh from that, and that from it.
    pub(crate) fn linked_to(
        self,
        source: &Tensor,
        to_alias: impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
        to_source: impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Tensor {
        let (layouts, to_alias, to_source) = ([source.data(), self.data()], Box::new(to_alias), Box::new(to_source));
        let link = Some(Arc::new(Link { source: source.clone(), layouts, to_alias, to_source }));
        self.meta().links = Some(Box::new(Links { source: link, ..Links::default() }));
        let root = source.root();
        let mut meta = root.meta();
        let aliases = &mut meta.links.get_or_insert_default().aliases;
        if aliases.len() == aliases.capacity() {
            aliases.retain(|alias| alias.is_alive());
            aliases.reserve(aliases.len());
        }
        aliases.push(self.downgrade());
        drop(meta);
        self
    }

    /// For a tensor that starts a history of its own.
    pub(super) fn unlink(&self) {
        let _former = { self.meta().links.as_mut().and_then(|links| links.source.take()) };
    }

    /// Refuses a recorded write to this root that its source's history could not follow.
    pub(crate) fn check_source_mutable(&self) -> Result<()> {
        let Some(link) = self.link() else { return Ok(()) };
        link.check_intact(self)?;
        link.source.check_mutable(link.source.is_tracked())?;
        link.source.root().check_source_mutable()
    }

    /// Passes the new history of this root on to its source and its aliases, and from each to theirs.
    #[inline]
    pub(super) fn share_history(&self) -> Result<()> {
        let aliases = match &mut self.meta().links {
            Some(links) if !links.is_sharing => {
                links.is_sharing = true;
                links.aliases.clone()
            }
            _ => return Ok(()),
        };
        let _pass = begin_pass();
        let is_sharing = |tensor: &Tensor| tensor.root().meta().links.as_ref().is_some_and(|links| links.is_sharing);
        let share = || {
            if let Some(link) = self.link().filter(|link| !is_sharing(&link.source)) {
                link.source.take_history(&(link.to_source)(&link.source, self)?)?;
            }
            for alias in aliases.iter().filter_map(|alias| alias.upgrade()).filter(|alias| !is_sharing(alias)) {
                let Some(link) = alias.link() else { continue };
                link.check_intact(&alias)?;
                let fresh =
                    with_grad(is_grad_enabled() || alias.requires_grad(), || (link.to_alias)(&link.source, &alias))?;
                alias.replace_history(fresh.edge());
                alias.share_history()?;
            }
            Ok(())
        };
        let shared = share();
        self.meta().links.iter_mut().for_each(|links| links.is_sharing = false);
        shared
    }

    /// Gives this tensor the history of `values`, through which its memory has been written.
    fn take_history(&self, values: &Tensor) -> Result<()> {
        let gradient = |context: &Context, which| match which {
            0 => context.grad().zero_gradient(),
            _ => Ok(context.grad().clone()),
        };
        self.record_write("copy", &[self.into(), values.into()], &[], || Ok(()), || per_input(gradient))
    }
}
