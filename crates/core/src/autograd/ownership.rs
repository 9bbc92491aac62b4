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

/// The nodes that have been reached, in the order in which they were made.
#[derive(Default)]
pub struct Frontier(BTreeMap<u64, Reached>);

struct Reached {
    node: Arc<Node>,
    references: usize,
    /// Otherwise only the tensors that callbacks hold lead here, and those show the node themselves.
    is_followed: bool,
}

impl Frontier {
    fn count(&mut self, node: &Arc<Node>, is_followed: bool) {
        // This map's own reference counts too.
        let new = || Reached { node: node.clone(), references: 1, is_followed };
        let reached = self.0.entry(node.sequence).or_insert_with(new);
        reached.references += 1;
        reached.is_followed |= is_followed;
    }

    fn reach(&mut self, node: &Arc<Node>) {
        self.count(node, true);
    }

    fn count_edges(&mut self, tensor: &Tensor, owns_base_object: bool, is_followed: bool) {
        let Some(meta) = tensor.try_meta().filter(|_| tensor.is_sole_handle()) else { return };
        let view = meta.view.as_ref().filter(|view| view.base.handles() == 1 + usize::from(owns_base_object));
        let base = view.and_then(|view| view.base.try_meta());
        for edge in meta.edge.iter().chain(base.iter().flat_map(|base| &base.edge)) {
            self.count(&edge.node, is_followed);
        }
    }

    /// Notes a handle that only the callbacks which have been visited keep alive.
    pub fn note_owned(&mut self, tensor: &Tensor, owns_base_object: bool) {
        self.count_edges(tensor, owns_base_object, false);
    }

    /// The newest node that has no reference but those that were counted. Only newer nodes can refer to it.
    fn next_owned(&mut self) -> Option<Arc<Node>> {
        std::iter::from_fn(|| self.0.pop_last())
            .find(|(_, reached)| reached.is_followed && Arc::strong_count(&reached.node) == reached.references)
            .map(|(_, reached)| reached.node)
    }

    fn visit<E>(mut self, mut visit: impl FnMut(Callback, &mut Frontier) -> Result<(), E>) -> Result<(), E> {
        for _ in 0..MOST_NODES {
            let Some(node) = self.next_owned() else { break };
            node.formula().into_iter().try_for_each(|formula| visit(formula, &mut self))?;
            node.next().flatten().for_each(|(input, _)| self.reach(input));
            let Some(state) = node.state.try_lock() else { continue };
            state.hooks.values().try_for_each(|hook| visit(&*hook.hook, &mut self))?;
            state.metadata.iter().try_for_each(|metadata| visit(&**metadata, &mut self))?;
            for saved in &state.saved {
                let Saved::Tensor { value, history, .. } = saved else { continue };
                if let SavedHistory::Edge(edge) = history {
                    self.reach(&edge.node);
                }
                if let SavedValue::Packed(packed) = value {
                    visit(&*packed.contents, &mut self)?;
                }
            }
        }
        Ok(())
    }
}

impl Node {
    /// Visits the callbacks that only this reference keeps alive.
    pub fn visit_own_callbacks<E>(
        self: &Arc<Node>,
        visit: impl FnMut(Callback, &mut Frontier) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut frontier = Frontier::default();
        frontier.reach(self);
        frontier.visit(visit)
    }
}

impl Tensor {
    /// Visits the callbacks that only this handle keeps alive. `owns_base_object` says that the handle's holder alone
    /// also holds the host's object for its base.
    pub fn visit_own_callbacks<E>(
        &self,
        owns_base_object: bool,
        visit: impl FnMut(Callback, &mut Frontier) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut frontier = Frontier::default();
        frontier.count_edges(self, owns_base_object, true);
        frontier.visit(visit)
    }

    /// Whether no other handle, and so no view, refers to this tensor, and no graph to its node.
    pub fn is_unreferenced(&self) -> bool {
        self.is_sole_handle() && self.meta().edge.as_ref().is_none_or(|edge| Arc::strong_count(&edge.node) == 1)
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
