//! Rules that fold the samples into a dimension that the primitive has: rows, images, channels or groups.

use super::rules::{Reads, Samples, Writes};
use crate::backend::{Convolution, Primitive, Role};
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::strided::Snapshot;

/// The samples, which come first, just before their own dimension `dim`; and the shape with those two as one.
fn beside(samples: &Snapshot, dim: usize) -> Result<(Snapshot, Dims)> {
    let moved = samples.view(|geometry| {
        let (size, stride) = geometry.remove(0);
        geometry.insert(dim, size, stride);
        Ok(())
    })?;
    let mut sizes = moved.sizes.clone();
    sizes[dim] = sizes.remove(dim) * moved.sizes[dim + 1];
    Ok((moved, sizes))
}

fn try_fold(samples: &Snapshot, dim: usize) -> Result<Option<Snapshot>> {
    let (moved, sizes) = beside(samples, dim)?;
    moved.reshaped(&sizes).map(|layout| moved.laid_out(layout)).transpose()
}

/// For reading: a copy, if the strides allow no view.
fn fold(samples: &Snapshot, dim: usize) -> Result<Snapshot> {
    let (moved, sizes) = beside(samples, dim)?;
    let values = if moved.reshaped(&sizes).is_some() { moved } else { moved.packed()? };
    values.laid_out(values.reshaped(&sizes).expect("packed values take any shape"))
}

fn image_format(images: &Snapshot) -> Option<MemoryFormat> {
    let formats = [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d];
    formats.into_iter().find(|&format| images.has_format(format))
}

/// Lets `write` fill the folded samples, through a temporary unless they lie as images do.
fn write_folded(samples: &Snapshot, dim: usize, write: impl FnOnce(Snapshot) -> Result<()>) -> Result<()> {
    if let Some(folded) = try_fold(samples, dim)?.filter(|folded| image_format(folded).is_some()) {
        return write(folded);
    }
    let (moved, sizes) = beside(samples, dim)?;
    let staged = moved.new_empty(&sizes, moved.dtype())?;
    write(staged.clone())?;
    moved.assign(&staged.laid_out(Geometry::contiguous(moved.sizes())?)?)
}

/// For a primitive whose operands all start with its batch, and are packed alike.
pub fn into_first_dims(samples: &Samples) -> Result<()> {
    let fresh = |written: &Snapshot| Ok(try_fold(written, 0)?.expect("fresh samples lie end to end"));
    let writes = samples.writes()?.iter().map(fresh).collect::<Result<Writes>>()?;
    let format = image_format(&writes[0]).expect("a fresh result is packed");
    let alike = |read: &Snapshot| {
        let folded = fold(read, 0)?;
        if folded.has_format(format) {
            return Ok(Some(folded));
        }
        let copy = Snapshot::allocate(folded.packed_as(format)?, folded.dtype(), folded.device())?;
        copy.assign(&folded).map(|()| Some(copy))
    };
    samples.run(samples.call.op, &writes, &samples.reads()?.iter().flatten().map(alike).collect::<Result<Reads>>()?)
}

/// For a primitive on planes of any strides. An operator that chose it for plain images may get batched gradients.
pub fn into_images(samples: &Samples) -> Result<()> {
    let reads = samples.reads()?.into_iter().map(|read| read.map(|read| fold(&read, 0)).transpose());
    let reads = reads.collect::<Result<Reads>>()?;
    write_folded(&samples.writes()?[0], 0, |out| samples.run(samples.call.op, &[out], &reads))
}

/// One sorted row serves all the samples' values as one row.
pub fn search(samples: &Samples) -> Result<()> {
    let sorted = match samples.call.read(0) {
        row if samples.is_shared(0) && row.sizes[0] == 1 => row.clone(),
        _ => fold(&samples.read(0)?.expect("it reads rows"), 0)?.packed()?,
    };
    let values = samples.read(1)?.expect("it reads values").packed()?;
    let rows = [sorted.sizes[0], values.numel() / sorted.sizes[0].max(1)];
    let values = values.laid_out(Geometry { offset: values.offset, ..Geometry::contiguous(&rows)? })?;
    samples.run(samples.call.op, &samples.writes()?, &[Some(sorted), Some(values)])
}

/// The samples of the dense factor stand side by side.
pub fn sparse_product(samples: &Samples) -> Result<()> {
    let mut reads: Reads = (0..3).map(|index| samples.call.optional(index).cloned()).collect();
    reads.push(samples.read(3)?.map(|table| fold(&table, 1)?.packed()).transpose()?);
    write_folded(&samples.writes()?[0], 1, |out| samples.run(samples.call.op, &[out], &reads))
}

/// A factor that the samples share is read once, where their rows or columns make one matrix.
pub fn product(samples: &Samples) -> Result<()> {
    let (call, writes, reads) = (samples.call, samples.writes()?, samples.broadcast_reads()?);
    let side = [1, 0].into_iter().position(|other| samples.is_shared(other));
    if let Some(side) = side.filter(|&side| call.writes[0].ndim() == 2 && !samples.is_shared(side))
        && let Some(out) = try_fold(&writes[0], side)?
    {
        let mut folded = reads.clone();
        folded[side] = reads[side].as_ref().map(|factor| fold(factor, side)).transpose()?;
        for bias in folded.iter_mut().skip(2).flatten() {
            let size = (bias.ndim() + side).checked_sub(2).map_or(1, |dim| bias.sizes[dim]);
            if !samples.is_shared(2) || size != 1 {
                *bias = fold(&bias.view(|geometry| geometry.expand(writes[0].sizes()))?, side)?;
            }
        }
        return samples.run(call.op, &[out], &folded);
    }
    samples.run(call.op, &writes, &reads)
}

pub fn convolve(samples: &Samples, convolution: &Convolution, unknown: Role) -> Result<()> {
    let known = [Role::Input, Role::Weight, Role::Output].into_iter().filter(|&role| role != unknown);
    let shared = known.clone().enumerate().find(|&(index, _)| samples.is_shared(index)).map(|(_, role)| role);
    // The dimension of each role that takes the samples.
    let (dims, groups) = match (shared, convolution.groups) {
        (Some(Role::Weight), groups) if samples.is_shared(2) => ([Some(0), None, Some(0)], groups),
        (Some(Role::Input), 1) => ([None, Some(0), Some(1)], 1),
        (Some(Role::Output), 1) => ([Some(1), Some(1), None], 1),
        (_, groups) => ([Some(1), Some(0), Some(1)], groups * samples.level.size),
    };
    let bias_dim = dims[Role::Weight as usize].map(|_| 0);
    let read = |(index, dim): (usize, Option<usize>)| match dim {
        Some(dim) => samples.read(index)?.map(|read| fold(&read, dim)).transpose(),
        None => Ok(samples.call.optional(index).cloned()),
    };
    let reads = known.map(|role| dims[role as usize]).chain([bias_dim]).enumerate().map(read);
    let (reads, convolution) = (reads.collect::<Result<Reads>>()?, &Convolution { groups, ..*convolution });
    let dim = dims[unknown as usize].expect("what is written is not shared");
    write_folded(&samples.writes()?[0], dim, |out| {
        samples.run(Primitive::Convolve { convolution, unknown }, &[out], &reads)
    })
}
