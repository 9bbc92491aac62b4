//! Registering callbacks on tensors.

use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::record::journal::Journal;
use crate::tensor::Tensor;
use crate::tensor::graph::{Hook, HookStage, Node, Registered, next_sequence_number};

/// Removes a hook on request. Dropping it leaves the hook in place.
pub struct HookHandle {
    node: Weak<Node>,
    id: u64,
}

impl HookHandle {
    pub fn remove(&self) {
        if let Some(node) = self.node.upgrade() {
            let _removed = node.state.lock().hooks.remove(&self.id);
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
        if !Journal::is_replaying_after(&edge.node) {
            edge.node.state.lock().hooks.insert(id, Registered { output: edge.output, stage, hook: Arc::new(hook) });
        }
        Ok(HookHandle { node: Arc::downgrade(&edge.node), id })
    }
}
