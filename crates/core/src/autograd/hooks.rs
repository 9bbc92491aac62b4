//! Registering callbacks on tensors.

use std::any::Any;
use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor::graph::{Hook, HookStage, Node, Registered, next_sequence_number};

/// A hook or a custom formula, for a host that must find the objects of its own inside them.
pub type Callback<'a> = &'a dyn Any;

/// Removes a hook on request. Dropping it leaves the hook in place.
pub struct HookHandle {
    node: Weak<Node>,
    id: u64,
}

impl HookHandle {
    pub fn remove(&self) {
        if let Some(node) = self.node.upgrade() {
            let _removed: Vec<_> = node.state.lock().hooks.extract_if(.., |hook| hook.id == self.id).collect();
        }
    }
}

impl Tensor {
    pub fn register_hook(&self, stage: HookStage, hook: impl Hook) -> Result<HookHandle> {
        let Some(edge) = self.edge() else {
            bail!(Runtime, "expected a tensor that requires grad, got one that does not")
        };
        ensure!(
            stage == HookStage::Gradient || edge.node.is_leaf(),
            Runtime,
            "expected a leaf tensor, got a computed one"
        );
        let id = next_sequence_number();
        edge.node.state.lock().hooks.push(Registered { id, output: edge.output, stage, hook: Arc::new(hook) });
        Ok(HookHandle { node: Arc::downgrade(&edge.node), id })
    }

    /// Shows a garbage collector the callbacks that only this handle keeps alive.
    pub fn visit_own_callbacks<E>(&self, mut visit: impl FnMut(Callback) -> Result<(), E>) -> Result<(), E> {
        let Some(meta) = self.try_meta().filter(|_| self.is_sole_handle()) else { return Ok(()) };
        let Some(node) = meta.edge.as_ref().map(|edge| &edge.node).filter(|node| Arc::strong_count(node) == 1) else {
            return Ok(());
        };
        node.formula().into_iter().try_for_each(|formula| visit(formula))?;
        node.state.try_lock().iter().flat_map(|state| &state.hooks).try_for_each(|hook| visit(&*hook.hook))
    }

    /// Drops what [`Tensor::visit_own_callbacks`] shows, to break a cycle.
    pub fn clear_own_callbacks(&self) {
        let _edge = self.meta().edge.take_if(|edge| self.is_sole_handle() && Arc::strong_count(&edge.node) == 1);
    }
}
