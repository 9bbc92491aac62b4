//! The loops that move a rectangle of elements, for each way in which its two sides may lie.

use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::Grid;
use crate::formula::simd::vectorised;

/// Shorter rows do not repay a vector loop.
const LONG_ROW: usize = 16;

/// # Safety
/// As for [`Grid::copy_from`], with elements of `E`'s size.
pub unsafe fn move_elements<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    let size = size_of::<E>() as isize;
    // SAFETY: the caller's promise, and each loop is given the layout that it needs.
    unsafe {
        if to.step == size && from.step == size && width > 1 {
            return move_runs(to, from, width * size_of::<E>(), height);
        }
        if to.step == size && from.step == 0 && width >= height.clamp(1, 8) {
            return fill_rows::<E>(to, from, width, height);
        }
        if to.step == size && from.step == -size && width >= LONG_ROW {
            // The compiler shuffles blocks of narrow elements badly.
            return match const { size_of::<E>() >= 4 } {
                true => reverse_rows::<E>(to, from, width, height),
                false => pack_rows::<E, -1>(to, from, width, height),
            };
        }
        if const { size_of::<E>() <= 4 } && to.step == size && from.step == -2 * size && width >= 4 * LONG_ROW {
            return reverse_alternate::<E>(to, from, width, height);
        }
        if const { size_of::<E>() <= 8 } && regroup::<E, 2>(to, from, width, height) {
            return;
        }
        if const { size_of::<E>() <= 4 }
            && (regroup::<E, 3>(to, from, width, height) || regroup::<E, 4>(to, from, width, height))
        {
            return;
        }
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if const { size_of::<E>() <= 8 } && width.min(height) * size_of::<E>() >= 16 {
            // Upside down, a source whose columns run backwards is a plain transpose.
            let flip = |grid: Grid| Grid { pitch: -grid.pitch, ..grid.at(0, height - 1) };
            let (to, from) = if to.step == size && from.pitch == -size { (flip(to), flip(from)) } else { (to, from) };
            if to.step == size && from.pitch == size {
                return super::squares::transpose::<E>(to, from, width, height);
            } else if to.pitch == size && from.step == size {
                return super::squares::transpose::<E>(to.transposed(), from.transposed(), height, width);
            }
        }
        move_one_by_one::<E>(to, from, width, height)
    }
}

/// Moves contiguous rows of `bytes`, at least two. A short one is two moves that overlap, with no call.
///
/// # Safety
/// As for [`move_elements`].
#[inline(never)]
unsafe fn move_runs(to: Grid, from: Grid, bytes: usize, height: usize) {
    #[inline(always)]
    unsafe fn by_ends<const N: usize>(to: Grid, from: Grid, bytes: usize, height: usize) {
        for row in 0..height {
            let (to, from) = (to.at(0, row).ptr.cast::<[u8; N]>(), from.at(0, row).ptr.cast::<[u8; N]>());
            // SAFETY: a row has at least `N` bytes.
            unsafe {
                to.write(from.read());
                to.byte_add(bytes - N).write(from.byte_add(bytes - N).read());
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            ..=4 => by_ends::<2>(to, from, bytes, height),
            5..=8 => by_ends::<4>(to, from, bytes, height),
            9..=16 => by_ends::<8>(to, from, bytes, height),
            17..=32 => by_ends::<16>(to, from, bytes, height),
            33..=64 => by_ends::<32>(to, from, bytes, height),
            _ => (0..height).for_each(|row| copy_bytes(to.at(0, row).ptr, from.at(0, row).ptr, bytes)),
        }
    }
}

/// Fills each contiguous row with one element.
///
/// # Safety
/// As for [`move_elements`], and the rows are not empty.
unsafe fn fill_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // SAFETY: every address is that of an element of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                let (start, value) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>().read_unaligned());
                for column in 0..width {
                    start.add(column).write_unaligned(value);
                }
            }
        },
    )
}

/// Fills contiguous rows from those that run backwards, in blocks of which the last two may overlap.
///
/// # Safety
/// As for [`move_elements`], and the rows are long.
unsafe fn reverse_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // Rows of a few kilobytes that run backwards make no stream for the processor to fetch ahead.
    let fetched = if width * size_of::<E>() > 512 { (width * size_of::<E>()).div_ceil(64).min(32) } else { 0 };
    // SAFETY: every block lies within a row of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                for line in 0..if row + 2 < height { fetched } else { 0 } {
                    prefetch(from.at(0, row + 2).ptr.wrapping_sub(64 * line));
                }
                let (to, from) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>());
                for block in 0..width.div_ceil(LONG_ROW) {
                    let first = (block * LONG_ROW).min(width - LONG_ROW);
                    let values = from.sub(first + LONG_ROW - 1).cast::<[E; LONG_ROW]>().read_unaligned();
                    for i in 0..LONG_ROW {
                        to.add(first + i).write_unaligned(values[LONG_ROW - 1 - i]);
                    }
                }
            }
        },
    )
}

/// Fills contiguous rows from those whose elements are `STEP` apart. With that known, the loop becomes shuffles.
///
/// # Safety
/// As for [`move_elements`].
unsafe fn pack_rows<E: Copy, const STEP: isize>(to: Grid, from: Grid, width: usize, height: usize) {
    // SAFETY: every address is that of an element of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                let (to, from) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>());
                for column in 0..width {
                    to.add(column).write_unaligned(from.offset(STEP * column as isize).read_unaligned());
                }
            }
        },
    )
}

/// Fills contiguous rows from every second element, backwards. The compiler makes shuffles of only one step at a time.
///
/// # Safety
/// As for [`move_elements`].
#[inline(never)]
unsafe fn reverse_alternate<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    const PART: usize = 1024;
    let mut room = std::mem::MaybeUninit::<[E; PART]>::uninit();
    let packed = Grid { ptr: room.as_mut_ptr().cast(), ..to };
    for (row, first) in (0..height).flat_map(|row| (0..width).step_by(PART).map(move |first| (row, first))) {
        let len = PART.min(width - first);
        // SAFETY: the part lies within its row, and fits the room.
        unsafe {
            pack_rows::<E, 2>(packed, from.at(first + len - 1, row), len, 1);
            pack_rows::<E, -1>(to.at(first, row), packed.at(len - 1, 0), len, 1);
        }
    }
}

/// Moves elements between long rows and groups of `N` neighbours, if that is how they lie.
///
/// # Safety
/// As for [`move_elements`].
#[inline(always)]
unsafe fn regroup<E: Copy, const N: isize>(to: Grid, from: Grid, width: usize, height: usize) -> bool {
    let (size, group) = (size_of::<E>() as isize, N as usize);
    let (to, from, len, rows) =
        if width == group { (to.transposed(), from.transposed(), height, group) } else { (to, from, width, height) };
    if len < LONG_ROW {
        return false;
    }
    if to.step == size && from.step == N * size {
        // SAFETY: the caller's promise.
        unsafe { pack_rows::<E, N>(to, from, len, rows) };
        return true;
    }
    let joins = from.step == size && rows == group && to.transposed().is_packed(group, len);
    if joins {
        // SAFETY: every address is that of an element of the rectangle.
        vectorised(
            #[inline(always)]
            move |_| unsafe {
                for i in 0..len {
                    for row in 0..N {
                        let value = from.ptr.offset(row * from.pitch).cast::<E>().add(i).read_unaligned();
                        to.ptr.cast::<E>().add(N as usize * i).offset(row).write_unaligned(value);
                    }
                }
            },
        );
    }
    joins
}

/// # Safety
/// As for [`move_elements`].
pub(super) unsafe fn move_one_by_one<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // A short inner loop costs more than a strided one.
    let swap = width < 8 && height > width;
    let (to, from, width, height) =
        if swap { (to.transposed(), from.transposed(), height, width) } else { (to, from, width, height) };
    for row in 0..height {
        for column in 0..width {
            let (to, from) = (to.at(column, row).ptr.cast::<E>(), from.at(column, row).ptr.cast::<E>());
            // SAFETY: both are elements of the rectangle.
            unsafe { to.write_unaligned(from.read_unaligned()) }
        }
    }
}
