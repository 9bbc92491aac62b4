//! Writing to tensors that already exist.

use std::mem::replace;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::smallvec;

use super::history::STAND_IN;
use super::{Reads, Recording, is_grad_enabled, is_recorded, is_recording, per_input};
use crate::backend::batched::scope;
use crate::dtype::DType;
use crate::error::{Result, warn};
use crate::geometry::{Geometry, Shape};
use crate::storage::Device;
use crate::storage::batch::{self, Levels};
use crate::strided::Snapshot;
use crate::tensor::graph::{Edge, Input, Node, Rule, next_sequence_number};
use crate::tensor::{Data, Operand, Tensor, ViewOrigin};

/// Where an operator puts its result.
#[derive(Clone, Copy)]
pub enum Out<'a> {
    New,
    /// A tensor that is resized if need be. Nothing involved may require grad.
    Into(&'a Tensor),
    /// The operator's first input.
    InPlace(&'a Tensor),
}

impl Tensor {
    fn writable_snapshot(&self) -> Result<(Snapshot, bool)> {
        let (memory, conj) = self.raw_snapshot()?;
        memory.check_writable()?;
        ensure!(
            !memory.is_expanded(),
            Runtime,
            "expected a tensor whose elements each have their own memory, got an expanded one with {}; clone it first",
            *memory
        );
        Ok((memory, conj))
    }

    /// Lets `kernel` change the values, without recording. It must fail only before it writes.
    #[inline]
    pub(crate) fn write(&self, kernel: impl FnOnce(&Snapshot) -> Result<()>) -> Result<()> {
        let (memory, conj) = self.writable_snapshot()?;
        self.journal_values()?;
        let _limit = batch::is_in_use().then(|| scope::limit_levels(memory.buffer(), self.newest_level_allowed()));
        let resolved = conj.then(|| memory.duplicate(memory.dtype(), true)).transpose()?;
        kernel(resolved.as_ref().unwrap_or(&memory))?;
        if let Some(values) = &resolved {
            memory.receive(values, true, false)?;
        }
        self.bump_version();
        Ok(())
    }

    /// A temporary becomes batched when batched values are written to it. What the host has seen does not.
    fn newest_level_allowed(&self) -> u64 {
        let is_seen = !self.base().as_ref().unwrap_or(self).host_handle().load(Relaxed).is_null();
        if is_seen { 0 } else { self.storage().epoch() }
    }

    #[inline]
    pub fn bump_version(&self) {
        self.meta().data.bump_version();
    }

    /// Names the write that has just happened, for the error of a backward pass that needed the old values.
    #[inline]
    pub(crate) fn note_writer(&self, name: &'static str) {
        let data = &self.meta().data;
        if data.private_version.is_none() {
            let (mut writer, version) = (data.storage.writer().lock(), data.version().load(Relaxed));
            // An operator such as `share_memory_` writes nothing, and must not take the blame.
            if writer.1 != version {
                *writer = (name, version);
            }
        }
    }

    /// An in-place operation with its gradient. The first of `inputs` is this tensor, or a number if the old values
    /// do not matter.
    #[inline]
    pub(crate) fn mutate(
        &self,
        name: &'static str,
        inputs: &[Operand],
        reads: &[Reads],
        kernel: impl FnOnce(&Snapshot) -> Result<()>,
        rule: impl FnOnce() -> Rule,
    ) -> Result<()> {
        self.record_write(name, inputs, reads, || self.write(kernel), rule)
    }

    #[inline]
    pub(super) fn record_write(
        &self,
        name: &'static str,
        inputs: &[Operand],
        reads: &[Reads],
        write: impl FnOnce() -> Result<()>,
        rule: impl FnOnce() -> Rule,
    ) -> Result<()> {
        let mut recording = None;
        if is_recording() {
            let recorded = (self.is_tracked() || is_recorded(inputs)) && self.dtype().is_inexact();
            self.check_mutable(recorded)?;
            if recorded {
                self.base().as_ref().unwrap_or(self).check_source_mutable()?;
                recording = Some(Recording::new(name, inputs, reads, Some(self))?);
            }
        }
        let levels = recording.as_ref().map(|_| self.levels());
        write()?;
        let Some((recording, levels)) = recording.zip(levels) else { return Ok(()) };
        let node = recording.into_node(slice::from_ref(self), rule())?;
        self.rebase(node.map(|node| Edge { node, output: 0 }), levels)
    }

    /// Refuses the writes that autograd could not follow.
    pub(crate) fn check_mutable(&self, recorded: bool) -> Result<()> {
        let view = self.meta().view.clone();
        let root = view.as_ref().map_or(self, |view| &view.base);
        let origin = view.as_ref().map_or(ViewOrigin::Plain, |view| view.origin);
        if !recorded && (origin == ViewOrigin::Plain || !root.requires_grad() || !is_grad_enabled()) {
            return Ok(());
        }
        let (own, whole) = (self.data(), root.data());
        let bytes = |data: &Data| {
            data.geometry.span().map_or(0..0, |span| {
                span.start.saturating_mul(data.dtype.size())..span.end.saturating_mul(data.dtype.size())
            })
        };
        let (inner, outer) = (bytes(&own), bytes(&whole));
        let sticks_out = !inner.is_empty() && (inner.start < outer.start || inner.end > outer.end);
        let is_protected = |edge: Edge| edge.node.is_leaf() || edge.node.name == STAND_IN;
        let problem = match origin {
            _ if sticks_out && own.storage.id() == whole.storage.id() => {
                "a view that reaches beyond its base; clone it first"
            }
            ViewOrigin::Plain if !(is_grad_enabled() && root.reverse_edge().is_some_and(is_protected)) => return Ok(()),
            ViewOrigin::Plain if !root.is_leaf() => "the input of a transform, which requires grad; clone it first",
            ViewOrigin::Plain if view.is_none() => "a leaf that requires grad; do it under no_grad()",
            ViewOrigin::Plain => "a view of a leaf that requires grad; do it under no_grad()",
            ViewOrigin::OneOfSeveral => "one of several views returned by one call; clone it first",
            ViewOrigin::CustomFunction => "a view returned by a custom Function; clone it first",
            ViewOrigin::NoGrad => "a view made under no_grad(); make the view and the write in the same mode",
        };
        bail!(Runtime, "expected a tensor that autograd allows to change in place, got {problem}")
    }

    /// Makes `edge` the history of this tensor's new values, which had `levels` before. For a view, that changes the
    /// history of its base.
    pub(crate) fn rebase(&self, edge: Option<Edge>, levels: Levels) -> Result<()> {
        let old = |root: &Tensor| root.as_input().map(|input| Input { levels: levels.clone(), ..input });
        let (root, mut edge) = match self.base().and_then(|base| Some((self.window_in(&base)?, base))) {
            None => (self.clone(), edge),
            Some((window, base)) => {
                let inputs = smallvec![old(&base), edge.map(|edge| self.input_at(edge))];
                let node = Node::new("copy_slices", inputs, 1, Rule::Overwrite(window), Vec::new());
                let node = node.settle(slice::from_ref(&base))?;
                (base, node.map(|node| Edge { node, output: 0 }))
            }
        };
        // Under `no_grad` a write changes only the tangents.
        if let Some(kept) = root.reverse_edge().filter(|_| !is_grad_enabled()) {
            let rule = || per_input(|context, _| Ok(context.grad().clone()));
            let passing = || Node::new("alias", smallvec![old(&root)], 1, rule(), Vec::new());
            let node = if kept.node.is_leaf() { kept.node } else { passing() };
            edge.iter().try_for_each(|edge| node.adopt_tangents(edge))?;
            node.revision.store(next_sequence_number(), Relaxed);
            edge = Some(Edge { node, output: 0 });
        }
        if !(root.requires_grad() && root.is_leaf()) || is_grad_enabled() {
            root.replace_history(edge);
        }
        root.share_history()
    }

    /// Points this tensor at `data`, growing the storage if need be. Nothing changes on failure.
    pub(crate) fn repoint(&self, data: Data) -> Result<()> {
        self.check_dense().and_then(|()| data.check_dense())?;
        data.storage.grow_to(data.geometry.bytes_needed(data.dtype.size())?)?;
        self.journal_metadata();
        let _old = replace(&mut self.meta().data, data);
        Ok(())
    }

    /// Takes over the layout and history of `view`, a view of this tensor: the in-place form of a view operator.
    pub(crate) fn become_view(&self, view: &Tensor) -> Result<()> {
        let edge = view.edge().filter(|_| is_recording());
        if edge.is_some() && self.requires_grad() {
            ensure!(
                !self.is_leaf(),
                Runtime,
                "expected a tensor that may change in place, got a leaf that requires grad"
            );
        }
        self.repoint(view.data())?;
        self.bump_version();
        edge.into_iter().for_each(|edge| self.set_history(edge));
        Ok(())
    }

    /// Checks that this `out=` tensor can take a result, and changes nothing.
    pub(crate) fn check_out(&self, sizes: &[usize], dtype: DType, device: Device) -> Result<()> {
        device.check_same(self.device())?;
        self.check_takes(dtype)?;
        if *self.sizes() == *sizes {
            self.writable_snapshot().map(drop)
        } else {
            self.raw_snapshot()?.0.check_writable()
        }
    }

    #[inline]
    pub(crate) fn check_takes(&self, dtype: DType) -> Result<()> {
        let own = self.dtype();
        ensure!(dtype.can_cast(own), Runtime, "expected an output that can hold the {dtype} result, got {own}");
        Ok(())
    }

    #[inline]
    pub(crate) fn check_keeps_shape(&self, sizes: &[usize]) -> Result<()> {
        let own = self.sizes();
        ensure!(
            *own == *sizes,
            Runtime,
            "expected a result of the tensor's own shape {}, got {}",
            Shape(&own),
            Shape(sizes)
        );
        Ok(())
    }

    /// Gives this `out=` tensor the layout of a result, unless it has that shape already.
    pub(crate) fn resize_out(&self, layout: &Geometry) -> Result<()> {
        let data = self.data();
        if data.geometry.sizes() != layout.sizes() {
            let had_elements = data.geometry.numel() > 0;
            self.repoint(Data { geometry: Geometry { offset: data.geometry.offset, ..layout.clone() }, ..data })?;
            if had_elements {
                warn("an out= tensor that had elements was resized to the shape of the result");
            }
        }
        Ok(())
    }
}

impl Out<'_> {
    /// Refuses `out=` where a gradient would be lost.
    pub(crate) fn check_unrecorded<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
        ensure!(
            !tensors.into_iter().any(Tensor::is_tracked),
            Runtime,
            "expected no argument to require grad or have a tangent, since out= is not differentiable, got one that does"
        );
        Ok(())
    }
}
