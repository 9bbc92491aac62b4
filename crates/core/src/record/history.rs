//! A tensor's place in the graph.

use std::mem::replace;
use std::sync::Arc;

use smallvec::smallvec;

use super::mode::Mode;
use super::{per_input, record};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Data;
use crate::tensor::graph::{Edge, Node, Placement, Rule, Window};
use crate::tensor::repr::Repr;
use crate::tensor::{Tensor, ViewOrigin};

/// The name of a node that no write may pass, since the history of what it stands for would not follow.
pub(super) const STAND_IN: &str = "alias_input";
/// That of a leaf which only a transform wants the gradient of.
const VARIABLE: &str = "accumulate_input";

impl Node {
    pub(crate) fn is_variable(&self) -> bool {
        self.is_leaf() && self.name == VARIABLE
    }
}

impl Tensor {
    /// Whether it has a node of which `holds` is true.
    #[inline(always)]
    fn has_node(&self, holds: impl Fn(&Node) -> bool) -> bool {
        let meta = self.meta();
        let own = meta.live_edge().is_some_and(|edge| holds(&edge.node));
        if own || meta.view.is_none() {
            return own;
        }
        drop(meta);
        self.edge().is_some_and(|edge| holds(&edge.node))
    }

    #[inline]
    pub fn requires_grad(&self) -> bool {
        self.has_node(|node| node.is_reverse)
    }

    /// Whether it has a tangent that this thread carries along.
    pub fn has_tangent(&self) -> bool {
        self.has_node(|node| node.dual_bits() & Mode::current().forward != 0)
    }

    /// Whether an operation on it would be recorded.
    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.has_node(|node| {
            let mode = Mode::current();
            mode.reverse && node.is_reverse || node.dual_bits() & mode.forward != 0
        })
    }

    /// [`Tensor::edge`] for backward passes, which do not follow one that only carries tangents.
    pub(crate) fn reverse_edge(&self) -> Option<Edge> {
        self.edge().filter(|edge| edge.node.is_reverse)
    }

    /// The same memory with a node of its own, at which a pass can stop. It is no view.
    pub fn stand_in(&self) -> Result<Tensor> {
        self.passed_on(STAND_IN)
    }

    pub(crate) fn passed_on(&self, name: &'static str) -> Result<Tensor> {
        record(name, &[self.into()], &[], self.detach(), |context, _| Ok(context.grad().clone()))
    }

    /// A stand-in that requires grad.
    pub fn variable(&self) -> Result<Tensor> {
        let variable = self.stand_in()?;
        variable.set_leaf(true, VARIABLE).map(|()| variable)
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
        let mut node = Node::new("as_strided", smallvec![view.base.as_input()], 1, rule, Vec::new());
        Arc::get_mut(&mut node).expect("it is new").follows_base = true;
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

    /// [`Tensor::set_history`], where none is also a change that views must notice.
    pub(super) fn replace_history(&self, edge: Option<Edge>) {
        let none = || Edge { node: Node::new("alias", smallvec![], 1, Rule::Tangents, Vec::new()), output: 0 };
        self.set_history(edge.unwrap_or_else(none));
    }

    /// The node that made this tensor, and which of its outputs this is.
    pub fn grad_fn(&self) -> Option<(Arc<Node>, usize)> {
        self.reverse_edge().filter(|edge| !edge.node.is_leaf()).map(|edge| (edge.node, edge.output))
    }

    pub fn is_leaf(&self) -> bool {
        self.grad_fn().is_none()
    }

    pub fn set_requires_grad(&self, required: bool) -> Result<()> {
        self.set_leaf(required, "accumulate_grad")
    }

    fn set_leaf(&self, required: bool, name: &'static str) -> Result<()> {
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
        ensure!(
            !(required && self.is_special() && matches!(self.repr().as_deref(), Some(Repr::Grouped { .. }))),
            Runtime,
            "expected a plain tensor to require grad, got a weight from quantize_; to train it, set weight.data = weight.to_dense()"
        );
        self.journal_metadata();
        let dual = self.edge().filter(|edge| edge.node.dual_bits() != 0);
        let mut meta = self.meta();
        let has_leaf = meta.edge.as_ref().is_some_and(|edge| edge.node.is_leaf());
        if required == has_leaf && (required || dual.is_some()) || !required && dual.is_none() {
            meta.frozen = !required && has_leaf;
            return Ok(());
        }
        drop(meta);
        let rule = if required { Rule::Leaf } else { Rule::Tangents };
        let node = Node::new(name, smallvec![], 1, rule, Vec::new());
        dual.iter().try_for_each(|edge| node.adopt_tangents(edge))?;
        node.state.lock().keepers.extend(required.then(|| (0, self.downgrade())));
        let mut meta = self.meta();
        meta.frozen = false;
        // Gradients of this tensor's own views must stop here, so it becomes their root.
        let (_former_edge, former_base) = (meta.edge.replace(Edge { node, output: 0 }), meta.view.take());
        drop(meta);
        former_base.inspect(|_| self.relink());
        self.unlink();
        Ok(())
    }

    pub fn retains_grad(&self) -> bool {
        let edge = self.meta().edge.clone().filter(|edge| !edge.node.is_leaf());
        edge.is_some_and(|edge| edge.node.state.lock().keepers.iter().any(|(_, keeper)| keeper.is(self)))
    }

    /// Makes backward passes fill in this tensor's `grad` although it is not a leaf.
    pub fn retain_grad(&self) -> Result<()> {
        let Some(edge) = self.reverse_edge() else {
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
            self.check_keeps_levels_of(grad)?;
            self.device().check_same(grad.device())?;
        }
        self.journal_metadata();
        let _old = replace(&mut self.meta().grad, grad);
        self.relink();
        Ok(())
    }

    /// A `grad` outlives the call of `vmap` that batched it, unless its tensor is batched too.
    pub(crate) fn check_keeps_levels_of(&self, grad: &Tensor) -> Result<()> {
        ensure!(
            self.has_levels_of(grad),
            Runtime,
            "expected one gradient for a tensor that all samples of vmap share, got one for each; \
             use func.grad, or call backward outside vmap"
        );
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
        if self.is_leaf() && !self.has_tangent() {
            return self.set_requires_grad(false);
        }
        self.journal_metadata();
        self.unlink();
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
        let is_grouped = |data: &Data| matches!(data.repr.as_deref(), Some(Repr::Grouped { .. }));
        ensure!(
            !is_grouped(&data) || !self.requires_grad(),
            Runtime,
            "expected plain data for a tensor that requires grad, got {theirs} data"
        );
        let are_weights = [&self.data(), &data].iter().all(|data| data.repr.is_none() || is_grouped(data));
        ensure!(own == theirs || are_weights, Runtime, "expected {own} data, like the tensor's, got {theirs} data");
        self.journal_metadata();
        self.replace_data(data);
        Ok(())
    }
}
