//! Indices that came from the host. It has seen their bounds, so a bad one can be refused at the call that uses it.

use rtensor_cuda::Gpu;

use crate::backend::Lookup;
use crate::dtype::DType;
use crate::error::{BadIndex, Result};
use crate::strided::Snapshot;

/// Reading more would slow an upload noticeably.
const MOST_READ: usize = 1 << 14;

/// Notes the bounds of contiguous values that have just been copied to `out`, if they could be indices.
pub fn note_bounds(out: &Snapshot, source: &Snapshot) {
    let (count, is_from_host) = (source.numel(), source.device() == crate::Device::Cpu);
    let is_read = is_from_host && source.dtype() == DType::I64 && count <= MOST_READ && is_whole(out);
    // SAFETY: the source holds that many contiguous values, on the host.
    let values = (0..count * usize::from(is_read)).map(|at| unsafe { source.ptr().cast::<i64>().add(at).read() });
    set_bounds(out, values.fold([0, 0], |[least, most], value| [least.min(value), most.max(value)]));
}

/// Bounds of zero make no index suspect.
#[inline]
pub fn set_bounds(out: &Snapshot, bounds: [i64; 2]) {
    if let Some(block) = out.buffer().allocation() {
        block.set_bounds(bounds);
    }
}

fn is_whole(values: &Snapshot) -> bool {
    values.numel() * size_of::<i64>() == values.buffer().len()
}

/// Other libraries and graphs write unseen, so the bounds only raise a suspicion, and the values decide.
pub fn refuse_suspect(gpu: &Gpu, lookup: Lookup, size: usize) -> Result<()> {
    let is_bad = |&value: &i64| value >= size as i64 || value < if lookup.allow_negative { -(size as i64) } else { 0 };
    let is_suspect = lookup.index.buffer().allocation().is_some_and(|block| block.bounds().iter().any(is_bad));
    if !is_suspect || lookup.is_trusted {
        return Ok(());
    }
    let index = &super::indexed::distinct(lookup.index, None)?;
    if !is_whole(index) || !index.is_contiguous() || gpu.has_capture() {
        return Ok(());
    }
    let (mut values, from) = (vec![0i64; index.numel()], super::launch::address(gpu, index)?);
    let (to, bytes) = (values.as_mut_ptr().cast(), size_of_val(&values[..]));
    // SAFETY: both sides hold that many bytes.
    unsafe { gpu.download(to, from, bytes, None) }?;
    if let Some(value) = values.into_iter().find(is_bad) {
        return Err(BadIndex::of(lookup.error).error(value, lookup.dim, size));
    }
    set_bounds(index, [0, 0]);
    Ok(())
}
