//! Resizing to the nearest pixels, which only moves them. So does its transpose, if no pixel is taken twice.

use super::planes::{BLOCK, Planes, check};
use super::taps::plane_sizes;
use crate::backend::cpu::gemm::blocks;
use crate::backend::cpu::grid::with_size;
use crate::backend::cpu::scratch::list_of;
use crate::backend::{Filter, Resampled, Source};
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// The channels of a pixel are copied together if they take this many bytes.
const LONG_PIXEL: usize = 64;

/// Whether [`nearest`] can do the work. `new` are the resized images, or their gradient.
pub fn only_moves(axes: &[Resampled; 3], is_transposed: bool, new: &Snapshot) -> bool {
    let takes_once = |axis: &Resampled| {
        axis.output <= axis.input && (0..axis.output).map(|at| axis.span(at).start).is_sorted_by(|a, b| a < b)
    };
    axes.iter().all(|axis| matches!(axis.filter, Filter::Same | Filter::Nearest { .. }))
        && (!is_transposed || new.is_contiguous() && axes.iter().all(takes_once))
}

/// Fills `line` with the elements at these offsets from `pixels`, or the reverse.
///
/// # Safety
/// Both have those elements.
unsafe fn exchange<E: Copy>(line: *mut u8, pixels: *mut u8, offsets: &[isize], is_reversed: bool) {
    for (at, &offset) in offsets.iter().enumerate() {
        let (own, pixel) = (line.cast::<E>().wrapping_add(at), pixels.wrapping_offset(offset).cast::<E>());
        // SAFETY: the caller's promise.
        unsafe {
            match is_reversed {
                true => pixel.write_unaligned(own.read_unaligned()),
                false => own.write_unaligned(pixel.read_unaligned()),
            }
        }
    }
}

/// Fills the `new` images from the `old`, or if `is_transposed` the old ones with zeros and the pixels of the new.
pub fn nearest(axes: &[Resampled; 3], is_transposed: bool, new: &Snapshot, old: &Snapshot) -> Result<()> {
    let (from, pixels, [depth, height, width]) = (Planes::of(old)?, plane_sizes(axes), axes);
    let to = from.beside(new, pixels[1], from.dtype())?;
    let ([batch, channels, _], size) = (from.sizes, from.dtype().size());
    let (planes, inner) = if new.is_contiguous() { (channels, 1) } else { (1, channels) };
    check(old, from.sizes[2] == pixels[0])?;
    check(new, inner == 1 || !is_transposed && to.block(0, &(0..channels), &(0..pixels[1]), true).is_packed())?;
    if is_transposed {
        old.assign(Source::Number(0.into()))?;
    }
    let is_long = inner * size >= LONG_PIXEL && from.grid.pitch == size as isize;
    let exchange: unsafe fn(*mut u8, *mut u8, &[isize], bool) = with_size!(size, E => exchange::<E>);
    let slices = list_of((0..depth.output).map(|at| depth.span(at).start * height.input));
    let rows = list_of((0..height.output).map(|at| height.span(at).start));
    let address = |images: &Planes, [image, channel, pixel]: [usize; 3]| {
        images.grid.shifted(image as isize * images.image).at(pixel, channel).ptr
    };
    for (start, count) in blocks(width.output, if is_long { BLOCK } else { BLOCK.div_ceil(inner) }) {
        let pixels = (start..start + count).map(|at| width.span(at).start as isize * from.grid.step);
        let offsets = match is_long || inner == 1 {
            true => list_of(pixels),
            false => list_of(pixels.flat_map(|pixel| (0..inner as isize).map(move |at| pixel + at * from.grid.pitch))),
        };
        let lines = batch * planes * depth.output * height.output;
        parallel::for_ranges(lines, 2 * lines * count * inner, &|lines| {
            let (slice, mut y) = (lines.start / height.output, lines.start % height.output);
            let (plane, mut z) = (slice / depth.output, slice % depth.output);
            let (mut image, mut channel, mut previous) = (plane / planes, plane % planes, None::<[*mut u8; 2]>);
            for _ in lines {
                let pixels = address(&from, [image, channel, (slices[z] + rows[y]) * width.input]);
                let line = address(&to, [image, channel, (z * height.output + y) * width.output + start]);
                // SAFETY: the spans lie within the old images, this part of a row of the new ones is packed, and
                // whichever is written is our own.
                unsafe {
                    match previous {
                        Some([read, written]) if read == pixels && !is_transposed => {
                            line.copy_from_nonoverlapping(written, count * inner * size)
                        }
                        _ if is_long => offsets.iter().enumerate().for_each(|(at, &offset)| {
                            line.add(at * inner * size).copy_from_nonoverlapping(pixels.offset(offset), inner * size)
                        }),
                        _ => exchange(line, pixels, &offsets, is_transposed),
                    }
                }
                previous = Some([pixels, line]);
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
