//! Putting several tensors together.

use smallvec::SmallVec;

use crate::backend::{Movement, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat, broadcast_shapes, wrap_dim};
use crate::record::record;
use crate::strided::Snapshot;
use crate::tensor::{Operand, Tensor};

fn snapshots(tensors: &[Tensor]) -> Result<Vec<Snapshot>> {
    let mut parts = Vec::with_capacity(tensors.len());
    for tensor in tensors {
        parts.push(tensor.snapshot()?);
    }
    Ok(parts)
}

fn common_dtype(parts: &[Snapshot]) -> Result<DType> {
    let promoted =
        |dtype: DType, part: &Snapshot| if part.dtype() == dtype { Ok(dtype) } else { dtype.promote(part.dtype()) };
    parts.iter().try_fold(parts[0].dtype(), promoted)
}

/// Copies each part that has elements to the window of `result` that `cut` makes along `dim` for its position.
fn copy_parts(result: &Snapshot, parts: &[Snapshot], dim: usize, cut: impl Fn(usize, &mut Geometry)) -> Result<()> {
    let alike = |part: &Snapshot| (part.dtype(), part.device()) == (result.dtype(), result.device());
    if result.is_contiguous() && parts.iter().all(alike) {
        let reads: SmallVec<[Source; 8]> = parts.iter().map(Source::Tensor).collect();
        if result.try_movement(Movement::Concatenate { dim }, &reads)? {
            return Ok(());
        }
    }
    let (filled, mut windows) =
        (|| (0..parts.len()).filter(|&at| parts[at].numel() > 0), Vec::with_capacity(parts.len()));
    for position in filled() {
        let mut window = Geometry::clone(result);
        cut(position, &mut window);
        windows.push(result.laid_out(window)?);
    }
    Snapshot::assign_all(&windows, filled().map(|position| Source::Tensor(&parts[position])))
}

pub fn cat(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), Value, "expected at least one tensor, got none");
    let parts = snapshots(tensors)?;
    if let Some(position) = parts.iter().position(|part| part.ndim() == 0) {
        bail!(Runtime, "expected tensors with at least one dimension, got a 0-dim one at position {position}");
    }
    let dtype = common_dtype(&parts)?;
    // A tensor of shape [0] is the customary start of an accumulation, and fits anything.
    let counts = |part: &&Snapshot| part.sizes() != [0];
    let (first, dim) = match parts.iter().find(counts) {
        Some(first) => (first, wrap_dim(dim, first.ndim())?),
        None => (&parts[0], 0),
    };
    let mut starts = Vec::with_capacity(parts.len() + 1);
    starts.push(0usize);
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
    let result = Snapshot::allocate(Geometry::in_format(&sizes, format)?, dtype, first.device())?;
    copy_parts(&result, &parts, dim, |at, window| window.narrow(dim, starts[at], starts[at + 1] - starts[at]))?;
    let inputs: Vec<Operand> = tensors.iter().map(Operand::from).collect();
    record("cat", &inputs, &[], Tensor::from_snapshot(result), move |context, input| {
        let (start, end) = (starts[input] as i64, starts[input + 1] as i64);
        context.grad().narrow(dim as i64, start, end - start)?.in_shape(context.sizes(input))
    })
}

pub fn stack(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), Runtime, "expected at least one tensor, got none");
    let parts = snapshots(tensors)?;
    let mut sizes = parts[0].sizes.clone();
    if let Some(position) = parts.iter().position(|part| part.sizes().iter().ne(&sizes)) {
        bail!(
            Runtime,
            "expected tensors of one shape, got {sizes:?} first and {} at position {position}",
            parts[position].shape()
        );
    }
    let dim = wrap_dim(dim, sizes.len() + 1)?;
    sizes.insert(dim, parts.len());
    let result = parts[0].new_empty(&sizes, common_dtype(&parts)?)?;
    copy_parts(&result, &parts, dim, |at, window| window.select(dim, at))?;
    let inputs: Vec<Operand> = tensors.iter().map(Operand::from).collect();
    record("stack", &inputs, &[], Tensor::from_snapshot(result), move |context, input| {
        context.grad().select(dim as i64, input as i64)
    })
}

/// Views of one common shape.
pub fn broadcast_tensors(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let sizes = broadcast_shapes(tensors.iter().map(Tensor::sizes))?;
    tensors.iter().map(|tensor| tensor.broadcast_to(&sizes)).collect()
}
