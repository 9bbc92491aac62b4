//! Planes as a plane for each tap of a window, and the sums of those back in their places.

use std::ops::{Add, Range};

use super::planes::{LANES, Planes, Room, Tiling, check, merge_batches};
use crate::backend::Window;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::conv::inside;
use crate::backend::cpu::scratch::list_of;
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

struct Patches<'a> {
    window: &'a Window,
    folds: bool,
    images: Planes,
    columns: Planes,
    /// For each tap down and across, the outputs that do not read padding.
    reach: [Vec<Range<usize>>; 2],
}

/// The window has two dimensions.
pub fn patches(window: &Window, folds: bool, out: &Snapshot, input: &Snapshot) -> Result<()> {
    let (images, columns) = if folds { (out, input) } else { (input, out) };
    let (mut images, [_, height, width]) = (Planes::of(images)?, &window.0);
    let ([batch, channels, pixels], dtype) = (images.sizes, images.dtype());
    check(input, pixels == height.input * width.input && dtype.is_inexact())?;
    let (taps, places) = (height.kernel * width.kernel, height.output * width.output);
    let mut columns = Planes::new(columns, [batch, channels.saturating_mul(taps), places], dtype)?;
    merge_batches([Some(&mut images), Some(&mut columns)]);
    let planes = if images.is_interleaved() || columns.is_interleaved() { LANES } else { 1 };
    let tiling = Tiling::new([images.sizes[0], images.sizes[1], pixels.max(taps * places)], 1, planes, 1);
    let reach = [height, width]
        .map(|axis| list_of((0..axis.kernel).map(|tap| inside(axis, axis.output, axis.stride, tap * axis.dilation))));
    let patches = Patches { window, folds, images, columns, reach };
    let run: unsafe fn(&Patches, &mut [Room; 2], usize, Range<usize>) =
        with_element!(dtype.computed(), T: Inexact => block::<T> as _).expect(CHECKED_DTYPE);
    parallel::for_ranges(tiling.count(), images.numel() + columns.numel(), &|tasks| {
        let mut rooms = <[Room; 2]>::default();
        for (_, image, channels) in tasks.map(|task| tiling.task(task)) {
            // SAFETY: the operands have the window's sizes, and each task has its own planes.
            unsafe { run(&patches, &mut rooms, image, channels) }
        }
    });
    Ok(())
}

/// Passes each element of `line` to `visit`, with every `step`th of `pixels`. The common steps get loops of their own.
#[inline(always)]
fn pair<T>(line: *mut T, pixels: *mut T, len: usize, step: usize, visit: impl Fn(*mut T, *mut T)) {
    let run = |step: usize| (0..len).for_each(|at| visit(line.wrapping_add(at), pixels.wrapping_add(at * step)));
    match step {
        1 => run(1),
        2 => run(2),
        _ => run(step),
    }
}

/// # Safety
/// These planes of the result are the caller's to write.
unsafe fn block<T: Element + Add<Output = T>>(
    patches: &Patches,
    rooms: &mut [Room; 2],
    image: usize,
    channels: Range<usize>,
) {
    let Patches { window: Window([_, height, width]), folds, images, columns, reach: [down, across] } = patches;
    let taps = height.kernel * width.kernel;
    let of_images = images.block(image, &channels, &(0..images.sizes[2]), false);
    let of_columns = columns.block(image, &(channels.start * taps..channels.end * taps), &(0..columns.sizes[2]), false);
    let (planes, lines) = (rooms[0].rows_for::<T>(of_images, false), rooms[1].rows_for::<T>(of_columns, false));
    // SAFETY: the caller's promise, and each tap visits only the outputs for which it lies within the plane.
    unsafe {
        if *folds {
            of_columns.copy_to(lines);
            of_images.clear(planes);
        } else {
            of_images.copy_to(planes);
        }
        let mut line = 0;
        for channel in 0..channels.len() {
            for (tap_y, rows) in down.iter().enumerate() {
                for (tap_x, reached) in across.iter().enumerate() {
                    let start = lines.at(line, 0);
                    line += 1;
                    if !folds && rows.len() * reached.len() < of_columns.width {
                        start.write_bytes(0, of_columns.width);
                    }
                    for row in rows.clone().filter(|_| !reached.is_empty()) {
                        let y = row * height.stride + tap_y * height.dilation - height.padding;
                        let x = reached.start * width.stride + tap_x * width.dilation - width.padding;
                        let pixels = planes.at(channel, 0).add(y * width.input + x);
                        let run = start.add(row * width.output + reached.start);
                        match folds {
                            true => pair(run, pixels, reached.len(), width.stride, |x, sum| *sum = *sum + *x),
                            false => pair(run, pixels, reached.len(), width.stride, |x, pixel| x.write(*pixel)),
                        }
                    }
                }
            }
        }
        if *folds { of_images.copy_from(planes) } else { of_columns.copy_from(lines) }
    }
}
