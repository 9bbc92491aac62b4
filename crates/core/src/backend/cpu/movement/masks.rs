//! Moving elements between the places that a mask selects and a vector.

use super::check;
use crate::backend::cpu::grid::{Grid, with_size};
use crate::backend::cpu::nonzero::Counted;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// Moves the selected elements of `whole` to the start of `packed`, or else from there.
///
/// # Safety
/// `whole` has the mask's elements, and `packed` at least its true ones. Both are contiguous, and of one dtype.
unsafe fn exchange(counted: &Counted, whole: &Snapshot, packed: &Snapshot, packs: bool) {
    let (whole, packed) = (Grid::flat(whole), Grid::flat(packed));
    counted.for_each(&|first, count, found| {
        // SAFETY: the caller's promise, and each chunk has its own part of both.
        with_size!(whole.dtype.size(), E => unsafe {
            let (whole, packed) = (whole.at(first, 0).ptr.cast::<E>(), packed.at(count, 0).ptr.cast::<E>());
            for (i, &offset) in found.iter().enumerate() {
                let (place, own) = (whole.add(offset.into()), packed.add(i));
                if packs { own.write_unaligned(place.read_unaligned()) } else { place.write_unaligned(own.read_unaligned()) }
            }
        })
    })
}

fn counted<'a>(mask: &'a Snapshot, whole: &Snapshot) -> Result<Counted<'a>> {
    check(
        mask.dtype() == DType::Bool && mask.numel() == whole.numel() && mask.is_contiguous() && whole.is_contiguous(),
    )?;
    Ok(Counted::new(mask))
}

pub fn compress(values: &Snapshot, mask: &Snapshot) -> Result<Snapshot> {
    let counted = counted(mask, values)?;
    let out = values.new_empty(&[counted.total()], values.dtype())?;
    // SAFETY: the operands have just been checked, and the result made to fit.
    unsafe { exchange(&counted, values, &out, true) };
    Ok(out)
}

pub fn expand(out: &Snapshot, values: &Snapshot, mask: &Snapshot) -> Result<()> {
    let counted = counted(mask, out)?;
    check(values.dtype() == out.dtype() && values.is_contiguous())?;
    let (wanted, count) = (counted.total(), values.numel());
    ensure!(wanted <= count, Runtime, "expected a value for each of {wanted} true elements, got {count}");
    // SAFETY: the operands have just been checked.
    unsafe { exchange(&counted, out, values, false) };
    Ok(())
}
