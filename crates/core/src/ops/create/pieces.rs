//! Results that are made a piece at a time, so that their double-precision temporaries stay small.

use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops::Options;
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// Enough to share among threads, and few enough to stay in their caches.
const PIECE: usize = 1 << 16;

impl Options {
    /// A tensor of the packed `layout`. `piece(start, len)` gives a fresh vector of those elements, in the order
    /// of memory.
    pub(crate) fn in_pieces(self, layout: Geometry, piece: &dyn Fn(usize, usize) -> Result<Tensor>) -> Result<Tensor> {
        let (count, device) = (layout.numel(), self.device.unwrap_or_else(Device::for_new_tensors));
        // A GPU is better served by one launch.
        if (count <= PIECE || device != Device::Cpu) && !self.pin_memory {
            let whole = piece(0, count)?.to_dtype(self.chosen_dtype())?.contiguous()?.snapshot()?;
            return Snapshot::new(whole.buffer().clone(), layout, whole.dtype()).map(Tensor::from_snapshot);
        }
        let result = self.allocate(layout)?;
        for start in (0..count).step_by(PIECE) {
            let len = PIECE.min(count - start);
            let place = result.view(|geometry| Geometry::new(&[len], &[1], start).map(|run| *geometry = run))?;
            place.assign(&piece(start, len)?.snapshot()?)?;
        }
        Ok(Tensor::from_snapshot(result))
    }
}
