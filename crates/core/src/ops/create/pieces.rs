//! Results that are made a piece at a time, so that their double-precision temporaries stay small.

use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops::Options;
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// Enough to share among threads, and few enough to stay in their caches.
const PIECE: usize = 1 << 16;

/// The start and the length of each piece of `count` elements. A GPU is better served by one launch.
pub(crate) fn pieces(count: usize, device: Device) -> impl Iterator<Item = (usize, usize)> {
    let step = if device == Device::Cpu { PIECE } else { count.max(1) };
    (0..count).step_by(step).map(move |start| (start, step.min(count - start)))
}

/// Writes a vector to the memory of `result`, from element `start`.
pub(crate) fn write_piece(result: &Snapshot, start: usize, piece: &Snapshot) -> Result<()> {
    result.view(|geometry| Geometry::new(piece.sizes(), &[1], start).map(|run| *geometry = run))?.assign(piece)
}

impl Options {
    /// A tensor of the packed `layout`. `piece(start, len)` gives a fresh vector of those elements, in the order
    /// of memory.
    pub(crate) fn in_pieces(self, layout: Geometry, piece: &dyn Fn(usize, usize) -> Result<Tensor>) -> Result<Tensor> {
        let (count, device) = (layout.numel(), self.device.unwrap_or_else(Device::for_new_tensors));
        if pieces(count, device).count() <= 1 && !self.pin_memory {
            let whole = piece(0, count)?.to_dtype(self.chosen_dtype())?.contiguous()?.snapshot()?;
            return Snapshot::new(whole.buffer().clone(), layout, whole.dtype()).map(Tensor::from_snapshot);
        }
        let result = self.allocate(layout)?;
        for (start, len) in pieces(count, device) {
            write_piece(&result, start, &piece(start, len)?.snapshot()?)?;
        }
        Ok(Tensor::from_snapshot(result))
    }
}
