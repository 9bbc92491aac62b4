//! Shows a host's garbage collector the objects of its own that a graph keeps alive.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::tensor::Tensor;
use crate::tensor::graph::Node;
use crate::tensor::saved::{Saved, SavedHistory, SavedValue};

/// A hook, a custom formula or a packed value.
pub type Callback<'a> = &'a dyn Any;

/// Bounds what one tensor adds to a collection, which a loop that builds a long graph would otherwise pay many times.
const MOST_NODES: usize = 1 << 12;

/// The nodes that have been reached, and by how many references, in the order in which they were made.
#[derive(Default)]
struct Frontier(BTreeMap<u64, (Arc<Node>, usize)>);

impl Frontier {
    fn reach(&mut self, node: &Arc<Node>) {
        // This map's own reference counts too.
        self.0.entry(node.sequence).or_insert_with(|| (node.clone(), 1)).1 += 1;
    }

    /// The newest node that has no reference but those that were followed. Only newer nodes can refer to it.
    fn next_owned(&mut self) -> Option<Arc<Node>> {
        std::iter::from_fn(|| self.0.pop_last())
            .find_map(|(_, (node, references))| (Arc::strong_count(&node) == references).then_some(node))
    }
}

impl Tensor {
    /// Visits the callbacks that only this handle keeps alive.
    pub fn visit_own_callbacks<E>(&self, mut visit: impl FnMut(Callback) -> Result<(), E>) -> Result<(), E> {
        let mut frontier = Frontier::default();
        if let Some(meta) = self.try_meta().filter(|_| self.is_sole_handle()) {
            let base =
                meta.view.as_ref().filter(|view| view.base.is_sole_handle()).and_then(|view| view.base.try_meta());
            meta.edge.iter().chain(base.iter().flat_map(|base| &base.edge)).for_each(|edge| frontier.reach(&edge.node));
        }
        for _ in 0..MOST_NODES {
            let Some(node) = frontier.next_owned() else { break };
            node.formula().into_iter().try_for_each(|formula| visit(formula))?;
            node.next().flatten().for_each(|(input, _)| frontier.reach(input));
            let Some(state) = node.state.try_lock() else { continue };
            state.hooks.values().try_for_each(|hook| visit(&*hook.hook))?;
            for saved in &state.saved {
                let Saved::Tensor { value, history, .. } = saved else { continue };
                if let SavedHistory::Edge(edge) = history {
                    frontier.reach(&edge.node);
                }
                if let SavedValue::Packed(packed) = value {
                    visit(&*packed.contents)?;
                }
            }
        }
        Ok(())
    }

    /// Drops what [`Tensor::visit_own_callbacks`] shows, to break a cycle.
    pub fn clear_own_callbacks(&self) {
        if self.is_sole_handle() {
            let mut meta = self.meta();
            let _history = (meta.edge.take(), meta.view.take());
            drop(meta);
        }
    }
}
