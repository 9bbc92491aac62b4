//! Forward mode. A tensor's tangents are kept on its node, so they follow it through views, writes and saving. They are
//! found as each node is made; a node that no backward pass needs is then replaced by one that holds only them.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::smallvec;

use super::mode::{Mode, set_forward_levels};
use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor::graph::{Edge, Gradients, Node, Rule, Tangents, next_sequence_number};
use crate::tensor::saved::{OwnPacking, Saved};

/// Finds the tangents of a node's outputs, which are like these tensors, from those of its inputs.
pub(crate) type Push = fn(&Arc<Node>, &[Tensor], Gradients) -> Result<Gradients>;

/// One direction of differentiation. Levels nest, and each sees the tangents of the inner ones as ordinary tensors.
pub struct DualLevel {
    id: u64,
    bit: u32,
    /// Whether tangents get a history that lasts: even under `no_grad`, and whatever is written later.
    is_recorded: bool,
    push: Push,
    /// A tangent's history may lead to the node that holds it, so the level must let go of them when it closes.
    holders: Mutex<Vec<Weak<Node>>>,
}

thread_local!(static OPEN: RefCell<Vec<Arc<DualLevel>>> = const { RefCell::new(Vec::new()) });

impl DualLevel {
    pub(crate) fn open_with(push: Push, is_recorded: bool) -> Result<Arc<DualLevel>> {
        let depth = OPEN.with_borrow(Vec::len) as u32;
        ensure!(depth < u32::BITS, Runtime, "expected at most {depth} nested levels of forward mode, got more");
        let (id, bit, holders) = (next_sequence_number(), 1 << depth, Mutex::default());
        let level = Arc::new(DualLevel { id, bit, is_recorded, push, holders });
        OPEN.with_borrow_mut(|open| open.push(level.clone()));
        set_forward_levels(Mode::current().forward | bit);
        Ok(level)
    }

    /// Drops every tangent of this level, and of those inside it that are still open.
    pub fn close(&self) -> Result<()> {
        let closed = OPEN.with_borrow_mut(|open| Some(open.split_off(open.iter().position(|own| own.id == self.id)?)));
        let closed =
            closed.ok_or_else(|| error!(Runtime, "expected a level that this thread has open, got another"))?;
        closed.iter().rev().for_each(|level| level.release());
        Ok(())
    }

    fn release(&self) {
        set_forward_levels(Mode::current().forward & !self.bit);
        let holders = std::mem::take(&mut *self.holders.lock());
        for node in holders.iter().filter_map(Weak::upgrade) {
            let mut state = node.state.lock();
            let _dropped: Vec<_> = state.tangents.extract_if(.., |own| own.level == self.id).collect();
            node.duals.store(state.tangents.iter().fold(0, |bits, own| bits | own.bit), Relaxed);
            drop(state);
        }
    }

    pub(crate) fn bit(&self) -> u32 {
        self.bit
    }

    pub(crate) fn store(&self, node: &Arc<Node>, values: Gradients) {
        let mut state = node.state.lock();
        let former: Vec<_> = state.tangents.extract_if(.., |own| own.level == self.id).collect();
        state.tangents.push(Tangents { level: self.id, bit: self.bit, values });
        drop((state, former));
        node.duals.fetch_or(self.bit, Relaxed);
        let mut holders = self.holders.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
            let alive = holders.len();
            holders.reserve(alive);
        }
        holders.push(Arc::downgrade(node));
    }

    pub(crate) fn tangent_at(&self, edge: &Edge) -> Result<Option<Tensor>> {
        if edge.node.follows_base {
            return Ok(self.find(&edge.node, &[], true)?.and_then(|mut found| found.pop()?));
        }
        let state = edge.node.state.lock();
        Ok(state.tangents.iter().find(|own| own.level == self.id).and_then(|own| own.values[edge.output].clone()))
    }

    /// The tangents of a node's outputs, unless its inputs have none.
    fn find(&self, node: &Arc<Node>, outputs: &[Tensor], reverse: bool) -> Result<Option<Gradients>> {
        let given = node.inputs.iter().map(|input| input.as_ref().map_or(Ok(None), |own| self.tangent_at(&own.edge)));
        let given = given.collect::<Result<Gradients>>()?;
        if given.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mode = Mode { reverse: reverse || self.is_recorded, forward: Mode::current().forward & (self.bit - 1) };
        let _packing = OwnPacking::new(self.is_recorded);
        mode.run(|| (self.push)(node, outputs, given)).map(Some)
    }
}

fn open_levels(bits: u32) -> impl Iterator<Item = Arc<DualLevel>> {
    (0..u32::BITS - bits.leading_zeros())
        .filter(move |depth| bits >> depth & 1 != 0)
        .filter_map(|depth| OPEN.with_borrow(|open| open.get(depth as usize).cloned()))
}

impl Node {
    /// Gives a new node its tangents, and returns what its outputs are to keep: itself, its tangents alone, or nothing.
    #[inline]
    pub(crate) fn settle(self: Arc<Node>, outputs: &[Tensor]) -> Result<Option<Arc<Node>>> {
        let mode = Mode::current();
        // The outer levels come first, since the inner ones' rules read the outputs with those tangents.
        for level in open_levels(mode.forward) {
            level.find(&self, outputs, mode.reverse)?.into_iter().for_each(|found| level.store(&self, found));
        }
        if mode.reverse && self.is_reverse {
            return self.pack().map(|()| Some(self));
        }
        Ok(self.tangents_alone())
    }

    fn pack(&self) -> Result<()> {
        if !crate::tensor::saved::is_packing() {
            return Ok(());
        }
        let mut saved = std::mem::take(&mut self.state.lock().saved);
        Saved::pack_all(&mut saved)?;
        self.state.lock().saved = saved;
        Ok(())
    }

    fn tangents_alone(&self) -> Option<Arc<Node>> {
        let bits = Some(self.duals.load(Relaxed)).filter(|&bits| bits != 0)?;
        let holder = Node::new(self.name, smallvec![], self.outputs, Rule::Tangents, Vec::new());
        let all = std::mem::take(&mut self.state.lock().tangents);
        open_levels(bits).zip(all).for_each(|(level, tangents)| level.store(&holder, tangents.values));
        Some(holder)
    }

    /// Gives this node of one output the tangents at `edge`.
    pub(crate) fn adopt_tangents(self: &Arc<Node>, edge: &Edge) -> Result<()> {
        open_levels(edge.node.dual_bits() | self.dual_bits())
            .try_for_each(|level| level.tangent_at(edge).map(|tangent| level.store(self, smallvec![tangent])))
    }
}
