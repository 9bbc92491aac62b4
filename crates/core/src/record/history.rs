//! A tensor's place in the graph.

use std::mem::replace;
use std::sync::Arc;

use smallvec::smallvec;

use super::per_input;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::graph::{Edge, Node, Placement, Rule, Window};
use crate::tensor::{Tensor, ViewOrigin};

impl Tensor {
    #[inline]
    pub fn requires_grad(&self) -> bool {
        let meta = self.meta();
        if meta.live_edge().is_some() || meta.view.is_none() {
            return meta.live_edge().is_some();
        }
        drop(meta);
        self.edge().is_some()
    }

    /// Where this tensor's gradient goes. A view whose base has a new history gets a new edge here.
    pub(crate) fn edge(&self) -> Option<Edge> {
        let meta = self.meta();
        let edge = meta.live_edge().cloned();
        let Some(view) = meta.view.clone().filter(|view| view.origin != ViewOrigin::NoGrad) else { return edge };
        drop(meta);
        let history = view.base.meta().history();
        if history == 0 || history == view.base_history {
            return edge;
        }
        let Some(window) = self.window_in(&view.base) else { return edge };
        let rule = match view.origin {
            // Taking the gradient from the base would pass the user's formula by.
            ViewOrigin::CustomFunction => per_input(|_, _| {
                bail!(
                    Runtime,
                    "expected the view that a custom Function returned to keep its values, got one whose base was \
                     changed in place; clone the output"
                )
            }),
            _ => Rule::View(window),
        };
        let node = Node::new("as_strided", smallvec![view.base.as_input()], 1, rule, Vec::new());
        let edge = Edge { node, output: 0 };
        self.set_history(edge.clone());
        self.meta().view.iter_mut().for_each(|view| view.base_history = history);
        Some(edge)
    }

    /// The same memory and history under a handle of its own, whose data no other thread can replace. An operator that
    /// reads a tensor's shape in one step and its memory in another takes one first.
    pub(crate) fn private_handle(&self) -> Tensor {
        self.with_edge(self.edge())
    }

    /// `None` once either has been pointed at another storage.
    pub(super) fn window_in(&self, base: &Tensor) -> Option<Box<Window>> {
        let (outer, inner) = (base.data(), self.data());
        let shared = outer.storage.id() == inner.storage.id() && outer.dtype.real() == inner.dtype.real();
        shared.then(|| Box::new(Window { outer: Placement::from(&outer), inner: Placement::from(&inner) }))
    }

    /// A retained gradient follows the tensor to its new node; hooks stay with the old value.
    pub(crate) fn set_history(&self, edge: Edge) {
        self.journal_metadata();
        let retained = self.retains_grad();
        let old = {
            let mut meta = self.meta();
            meta.frozen = false;
            meta.edge.replace(edge.clone())
        };
        if let Some(old) = old {
            old.node.state.lock().keepers.retain(|(_, keeper)| !keeper.is(self));
        }
        if retained {
            edge.node.state.lock().keepers.push((edge.output, self.downgrade()));
        }
    }

    /// The node that made this tensor, and which of its outputs this is.
    pub fn grad_fn(&self) -> Option<(Arc<Node>, usize)> {
        self.edge().filter(|edge| !edge.node.is_leaf()).map(|edge| (edge.node, edge.output))
    }

    pub fn is_leaf(&self) -> bool {
        self.grad_fn().is_none()
    }

    pub fn set_requires_grad(&self, required: bool) -> Result<()> {
        if !self.is_leaf() {
            ensure!(
                required,
                Runtime,
                "expected a leaf tensor to stop requiring grad, got a computed one; use detach()"
            );
            return Ok(());
        }
        let dtype = self.dtype();
        ensure!(
            !required || dtype.is_inexact(),
            Runtime,
            "expected a floating-point or complex tensor to require grad, got {dtype}"
        );
        self.journal_metadata();
        let mut meta = self.meta();
        meta.frozen = !required;
        if required && meta.edge.is_none() {
            let node = Node::new("accumulate_grad", smallvec![], 1, Rule::Leaf, Vec::new());
            node.state.lock().keepers.push((0, self.downgrade()));
            meta.edge = Some(Edge { node, output: 0 });
            // Gradients of this tensor's own views must stop here, so it becomes their root.
            let former_base = meta.view.take();
            drop(meta);
            former_base.inspect(|_| self.relink());
        }
        Ok(())
    }

    pub fn retains_grad(&self) -> bool {
        let edge = self.meta().edge.clone().filter(|edge| !edge.node.is_leaf());
        edge.is_some_and(|edge| edge.node.state.lock().keepers.iter().any(|(_, keeper)| keeper.is(self)))
    }

    /// Makes backward passes fill in this tensor's `grad` although it is not a leaf.
    pub fn retain_grad(&self) -> Result<()> {
        let Some(edge) = self.edge() else {
            bail!(Runtime, "expected a tensor that requires grad, got one that does not")
        };
        if !edge.node.is_leaf() && !self.retains_grad() {
            edge.node.state.lock().keepers.push((edge.output, self.downgrade()));
        }
        Ok(())
    }

    pub fn set_grad(&self, grad: Option<Tensor>) -> Result<()> {
        if let Some(grad) = &grad {
            ensure!(!grad.is(self), Runtime, "expected another tensor as the gradient, got the tensor itself");
            grad.check_is_gradient_of(&self.sizes(), self.dtype())?;
            self.device().check_same(grad.device())?;
        }
        self.journal_metadata();
        let _old = replace(&mut self.meta().grad, grad);
        self.relink();
        Ok(())
    }

    pub(crate) fn check_is_gradient_of(&self, sizes: &[usize], dtype: DType) -> Result<()> {
        ensure!(
            *self.sizes() == *sizes && self.dtype() == dtype,
            Runtime,
            "expected a {dtype} gradient of shape {sizes:?}, got a {} one of shape {:?}",
            self.dtype(),
            self.sizes()
        );
        Ok(())
    }

    /// Forgets this tensor's history.
    pub fn detach_in_place(&self) -> Result<()> {
        ensure!(self.base().is_none(), Runtime, "expected a tensor that is not a view, got a view; use detach()");
        if self.is_leaf() {
            return self.set_requires_grad(false);
        }
        self.journal_metadata();
        let old = self.meta().edge.take();
        old.iter().for_each(|edge| edge.node.state.lock().keepers.retain(|(_, keeper)| !keeper.is(self)));
        Ok(())
    }

    /// Shows `source`'s memory from now on, without autograd noticing.
    pub fn set_data(&self, source: &Tensor) -> Result<()> {
        let data = source.data();
        let dtype = data.dtype;
        ensure!(
            dtype.is_inexact() || !self.requires_grad(),
            Runtime,
            "expected floating-point or complex data for a tensor that requires grad, got {dtype}"
        );
        let (own, theirs) = (self.layout_name(), source.layout_name());
        ensure!(own == theirs, Runtime, "expected {own} data, like the tensor's, got {theirs} data");
        self.journal_metadata();
        self.replace_data(data);
        Ok(())
    }
}
