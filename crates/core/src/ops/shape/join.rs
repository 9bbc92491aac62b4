//! Putting several tensors together.

use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat, broadcast_shapes, wrap_dim};
use crate::record::record;
use crate::strided::Snapshot;
use crate::tensor::{Operand, Tensor};

pub fn cat(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), Value, "expected at least one tensor, got none");
    let parts = tensors.iter().map(Tensor::snapshot).collect::<Result<Vec<_>>>()?;
    if let Some(position) = parts.iter().position(|part| part.ndim() == 0) {
        bail!(Runtime, "expected tensors with at least one dimension, got a 0-dim one at position {position}");
    }
    let dtype = parts.iter().try_fold(parts[0].dtype(), |dtype, part| dtype.promote(part.dtype()))?;
    // A tensor of shape [0] is the customary start of an accumulation, and fits anything.
    let counts = |part: &&Snapshot| part.sizes() != [0];
    let (first, dim) = match parts.iter().find(counts) {
        Some(first) => (first, wrap_dim(dim, first.ndim())?),
        None => (&parts[0], 0),
    };
    let mut starts = vec![0usize];
    for (position, part) in parts.iter().enumerate() {
        let fits =
            part.ndim() == first.ndim() && (0..first.ndim()).all(|at| at == dim || part.sizes[at] == first.sizes[at]);
        ensure!(
            fits || !counts(&part),
            Runtime,
            "expected shapes that match {} except in dimension {dim}, got {} at position {position}",
            first.shape(),
            part.shape()
        );
        starts.push(starts[position].saturating_add(if fits { part.sizes[dim] } else { 0 }));
    }
    let mut sizes = first.sizes.clone();
    sizes[dim] = starts[parts.len()];
    let is_shared = |format: &MemoryFormat| !first.is_contiguous() && parts.iter().all(|part| part.has_format(*format));
    let format = [MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d].into_iter().find(is_shared);
    let layout = Geometry::contiguous(&sizes)?.packed_as(format.unwrap_or(MemoryFormat::Contiguous))?;
    let result = Snapshot::allocate(layout, dtype, first.device())?;
    for (part, bounds) in parts.iter().zip(starts.windows(2)).filter(|(part, _)| part.numel() > 0) {
        result.narrowed(dim, bounds[0]..bounds[1])?.assign(part)?;
    }
    let inputs: Vec<Operand> = tensors.iter().map(Operand::from).collect();
    record("cat", &inputs, &[], Tensor::from_snapshot(result), move |context, input| {
        let (start, end) = (starts[input] as i64, starts[input + 1] as i64);
        context.grad().narrow(dim as i64, start, end - start)?.reshaped(context.sizes(input))
    })
}

pub fn stack(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), Runtime, "expected at least one tensor, got none");
    let sizes = tensors[0].sizes();
    if let Some(position) = tensors.iter().position(|tensor| tensor.sizes() != sizes) {
        bail!(
            Runtime,
            "expected tensors of one shape, got {sizes:?} first and {:?} at position {position}",
            tensors[position].sizes()
        );
    }
    cat(&tensors.iter().map(|tensor| tensor.unsqueeze(dim)).collect::<Result<Vec<_>>>()?, dim)
}

/// Views of one common shape.
pub fn broadcast_tensors(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let sizes = broadcast_shapes(tensors.iter().map(Tensor::sizes))?;
    tensors.iter().map(|tensor| tensor.broadcast_to(&sizes)).collect()
}
