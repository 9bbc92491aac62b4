//! Registering callbacks on tensors and nodes.

use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::record::journal::Journal;
use crate::tensor::Tensor;
use crate::tensor::graph::{Gradients, Hook, HookStage, Node, Registered, next_sequence_number};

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
        let Some(edge) = self.reverse_edge() else {
            bail!(Runtime, "expected a tensor that requires grad, got one that does not")
        };
        ensure!(
            stage == HookStage::Gradient || edge.node.is_leaf(),
            Runtime,
            "expected a leaf tensor, got a computed one"
        );
        Ok(edge.node.register_hook(edge.output, stage, hook))
    }

    /// The node and output that this tensor's gradient goes to, and an alias of `values` whose gradient goes there too.
    pub fn lend_edge(&self, values: &Tensor) -> Result<(Arc<Node>, usize, Tensor)> {
        let Some(edge) = self.reverse_edge() else {
            bail!(Runtime, "expected a tensor that requires grad, got one that does not")
        };
        Ok((edge.node.clone(), edge.output, values.with_edge(Some(edge))))
    }
}

impl Node {
    pub fn register_hook(self: &Arc<Node>, output: usize, stage: HookStage, hook: impl Hook) -> HookHandle {
        let id = next_sequence_number();
        if !Journal::is_replaying_after(self) {
            self.state.lock().hooks.insert(id, Registered { output, stage, hook: Arc::new(hook) });
        }
        HookHandle { node: Arc::downgrade(self), id }
    }
}

/// Lets the node's hooks of one stage replace `grads`. After the node they also see what it `received`.
pub(super) fn run_node_hooks(hooks: &[Registered], grads: &mut Gradients, received: Option<&Gradients>) -> Result<()> {
    let stage = if received.is_some() { HookStage::AfterNode } else { HookStage::BeforeNode };
    for hook in hooks.iter().filter(|hook| hook.stage == stage) {
        let lists: Vec<&[Option<Tensor>]> = std::iter::once(&grads[..]).chain(received.map(|all| &all[..])).collect();
        let Some(replacements) = hook.hook.call_on_node(&lists)? else { continue };
        ensure!(
            replacements.len() == grads.len(),
            Runtime,
            "expected a node's hook to return {} gradients, got {}",
            grads.len(),
            replacements.len()
        );
        for (old, new) in grads.iter().zip(&replacements) {
            let Some(new) = new else { continue };
            let Some(old) = old else { bail!(Runtime, "expected a node's hook to leave None as it is, got a tensor") };
            new.check_is_gradient_of(&old.sizes(), old.dtype())?;
            old.device().check_same(new.device())?;
        }
        *grads = replacements;
    }
    Ok(())
}
