//! Cutting a tensor into several views.

use crate::error::Result;
use crate::geometry::{Geometry, wrap_dim};
use crate::ops::shape::view::existing_dim;
use crate::ops::{cat, stack};
use crate::record::{Recording, is_recorded, per_input};
use crate::tensor::graph::Context;
use crate::tensor::{Tensor, ViewOrigin};

/// The most pieces that one call may return.
const MAX_PIECES: usize = 1 << 26;
/// A view, its places in the lists that carry it to the host, and its object there.
const BYTES_PER_PIECE: usize = 640;

pub(crate) fn check_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_PIECES, Runtime, "expected at most {MAX_PIECES} pieces, got {count}");
    crate::storage::check_room(count, BYTES_PER_PIECE)
}

/// Each piece's gradient, with zeros for those that have none.
fn piece_gradients(context: &Context, shape: impl Fn(usize) -> crate::Dims) -> Result<Vec<Tensor>> {
    let zero =
        context.grads().iter().flatten().next().expect("a node runs only when it has a gradient").new_zeros(&[])?;
    let gradient =
        |(piece, grad): (usize, &Option<Tensor>)| grad.clone().map_or_else(|| zero.broadcast_to(&shape(piece)), Ok);
    context.grads().iter().enumerate().map(gradient).collect()
}

impl Tensor {
    /// Views that share one node, so that their gradients are joined once.
    fn pieces(
        &self,
        name: &'static str,
        count: usize,
        mut cut: impl FnMut(usize, &mut Geometry),
        join: impl Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Vec<Tensor>> {
        check_count(count)?;
        let piece = |piece| {
            self.alias(ViewOrigin::OneOfSeveral, |data| {
                cut(piece, &mut data.geometry);
                Ok(())
            })
        };
        let pieces = (0..count).map(piece).collect::<Result<Vec<_>>>()?;
        if is_recorded(&[self.into()]) {
            Recording::new(name, &[self.into()], &[], None)?.finish(&pieces, per_input(join))?;
        }
        Ok(pieces)
    }

    pub fn unbind(&self, dim: i64) -> Result<Vec<Tensor>> {
        let mut shape = self.sizes();
        let at = existing_dim(dim, shape.len())?;
        let count = shape.remove(at);
        self.pieces(
            "unbind",
            count,
            |i, geometry| geometry.select(at, i),
            move |context, _| stack(&piece_gradients(context, |_| shape.clone())?, dim),
        )
    }

    fn size_to_split(&self, dim: i64) -> Result<usize> {
        ensure!(self.ndim() > 0, Runtime, "expected at least one dimension, got a 0-dim tensor");
        self.size(dim)
    }

    pub fn split_with_sizes(&self, lens: &[i64], dim: i64) -> Result<Vec<Tensor>> {
        let (size, at) = (self.size_to_split(dim)?, wrap_dim(dim, self.ndim())?);
        let total = lens.iter().try_fold(0usize, |total, &len| total.checked_add(len.try_into().ok()?));
        ensure!(total == Some(size), Runtime, "expected non-negative sizes that add up to {size}, got {lens:?}");
        let (mut start, kept) = (0, lens.to_vec());
        let cut = |i: usize, geometry: &mut Geometry| {
            geometry.narrow(at, start, lens[i] as usize);
            start += lens[i] as usize;
        };
        self.pieces("split", lens.len(), cut, move |context, _| {
            let shape = |piece: usize| {
                context
                    .sizes(0)
                    .iter()
                    .enumerate()
                    .map(|(dim, &size)| if dim == at { kept[piece] as usize } else { size })
                    .collect()
            };
            cat(&piece_gradients(context, shape)?, dim)
        })
    }

    /// Pieces of `len` elements along `dim`; the last may be shorter.
    pub fn split(&self, len: i64, dim: i64) -> Result<Vec<Tensor>> {
        let size = self.size_to_split(dim)? as i64;
        ensure!(len > 0 || len == 0 && size == 0, Runtime, "expected a split size above zero, got {len}");
        let count = (size as usize).div_ceil(len.max(1) as usize).max(1);
        check_count(count)?;
        self.split_with_sizes(&(0..count as i64).map(|i| len.min(size - i * len)).collect::<Vec<_>>(), dim)
    }

    /// At most `chunks` pieces of equal size; the last may be shorter.
    pub fn chunk(&self, chunks: i64, dim: i64) -> Result<Vec<Tensor>> {
        ensure!(chunks > 0, Runtime, "expected a number of chunks above zero, got {chunks}");
        match self.size_to_split(dim)? {
            0 => check_count(chunks as usize).and_then(|()| self.split_with_sizes(&vec![0; chunks as usize], dim)),
            size => self.split(size.div_ceil(chunks as usize) as i64, dim),
        }
    }

    /// Makes pieces forget their base, so that autograd lets each be changed in place by itself.
    pub(crate) fn unlinked(pieces: Vec<Tensor>) -> Vec<Tensor> {
        for piece in &pieces {
            let mut meta = piece.meta();
            meta.data.private_version = Some(Default::default());
            let _base = meta.view.take();
            drop(meta);
        }
        pieces
    }
}
