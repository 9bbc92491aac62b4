//! Resizing to the nearest pixels, which only moves them.

use super::planes::{BLOCK, Planes, check};
use super::taps::plane_sizes;
use crate::backend::Resampled;
use crate::backend::cpu::gemm::blocks;
use crate::backend::cpu::grid::with_size;
use crate::backend::cpu::scratch::list_of;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// The channels of a pixel are copied together if they take this many bytes.
const LONG_PIXEL: usize = 64;

/// # Safety
/// There is an element at each offset from `from`, and room for as many at `to`.
unsafe fn gather<E: Copy>(to: *mut u8, from: *const u8, offsets: &[isize]) {
    for (at, &offset) in offsets.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<E>().add(at).write_unaligned(from.offset(offset).cast::<E>().read_unaligned()) }
    }
}

pub fn nearest(axes: &[Resampled; 3], out: &Snapshot, input: &Snapshot) -> Result<()> {
    let (from, [old, new], [depth, height, width]) = (Planes::of(input)?, plane_sizes(axes), axes);
    let to = from.beside(out, new, from.dtype())?;
    let ([batch, channels, _], size) = (from.sizes, from.dtype().size());
    let (planes, inner) = if out.is_contiguous() { (channels, 1) } else { (1, channels) };
    check(input, from.sizes[2] == old)?;
    check(out, inner == 1 || to.block(0, &(0..channels), &(0..new), true).is_packed())?;
    let is_long = inner * size >= LONG_PIXEL && from.grid.pitch == size as isize;
    let gather: unsafe fn(*mut u8, *const u8, &[isize]) = with_size!(size, E => gather::<E>);
    let slices = list_of((0..depth.output).map(|at| depth.span(at).start * height.input));
    let rows = list_of((0..height.output).map(|at| height.span(at).start));
    for (start, count) in blocks(width.output, if is_long { BLOCK } else { BLOCK.div_ceil(inner) }) {
        let pixels = (start..start + count).map(|at| width.span(at).start as isize * from.grid.step);
        let offsets = match is_long || inner == 1 {
            true => list_of(pixels),
            false => list_of(pixels.flat_map(|pixel| (0..inner as isize).map(move |at| pixel + at * from.grid.pitch))),
        };
        let lines = batch * planes * depth.output * height.output;
        parallel::for_ranges(lines, lines * count * inner, &|lines| {
            let (slice, mut y) = (lines.start / height.output, lines.start % height.output);
            let (plane, mut z) = (slice / depth.output, slice % depth.output);
            let (mut image, mut channel, mut previous) = (plane / planes, plane % planes, None::<[*mut u8; 2]>);
            for _ in lines {
                let (old, new) = ((slices[z] + rows[y]) * width.input, (z * height.output + y) * width.output + start);
                let [source, target] = [(&from, old), (&to, new)]
                    .map(|(planes, at)| planes.block(image, &(channel..channel), &(at..at), false).grid.ptr);
                // SAFETY: the spans lie within the images, and this part of a row of the result is packed and our own.
                unsafe {
                    match previous {
                        Some([read, written]) if read == source => {
                            target.copy_from_nonoverlapping(written, count * inner * size)
                        }
                        _ if is_long => offsets.iter().enumerate().for_each(|(at, &offset)| {
                            target.add(at * inner * size).copy_from_nonoverlapping(source.offset(offset), inner * size)
                        }),
                        _ => gather(target, source, &offsets),
                    }
                }
                previous = Some([source, target]);
                let carries = |at: &mut usize, len: usize| {
                    *at = if *at + 1 == len { 0 } else { *at + 1 };
                    *at == 0
                };
                image += usize::from(
                    carries(&mut y, height.output) && carries(&mut z, depth.output) && carries(&mut channel, planes),
                );
            }
        });
    }
    Ok(())
}
