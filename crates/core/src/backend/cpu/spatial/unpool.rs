//! Moves values between images and their places in them, which an index gives for each.

use std::ops::Range;
use std::sync::OnceLock;

use super::planes::{LANES, Planes, Room, Tiling, merge_batches};
use crate::backend::cpu::gemm::Matrix;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// From the images. An index outside its plane gives 0.
    Pick,
    /// To zeros. An index outside its plane is skipped.
    Add,
    /// To zeros, where the last value wins. An index outside its plane is an error.
    Replace,
}

struct Unpool {
    action: Action,
    images: Planes,
    values: Planes,
    indices: Planes,
    interleaved: bool,
    bad_index: OnceLock<i64>,
}

pub fn run(action: Action, images: &Snapshot, values: &Snapshot, indices: &Snapshot) -> Result<()> {
    let mut images = Planes::of(images)?;
    let (dtype, count) = (images.dtype(), Planes::of(values)?.sizes[2]);
    dtype.check_float()?;
    let (mut values, mut indices) = (images.beside(values, count, dtype)?, images.beside(indices, count, DType::I64)?);
    let interleaved = images.is_interleaved();
    if !interleaved {
        merge_batches([Some(&mut images), Some(&mut values), Some(&mut indices)]);
    }
    let [batch, channels, pixels] = images.sizes;
    let planes = match interleaved {
        true if dtype == dtype.computed() => channels.div_ceil(parallel::num_threads().div_ceil(batch)).max(2 * LANES),
        true => 4 * LANES,
        false if values.is_interleaved() || indices.is_interleaved() => LANES,
        false => 1,
    };
    let tiling = Tiling::new([batch, channels, pixels.max(count)], 1, planes, 1);
    let unpool = Unpool { action, images, values, indices, interleaved, bad_index: OnceLock::new() };
    let run = if dtype == DType::F64 { Unpool::block::<f64> } else { Unpool::block::<f32> };
    parallel::for_ranges(tiling.count(), images.numel() + 4 * values.numel(), &|tasks| {
        let mut rooms = <[Room; 3]>::default();
        for (_, image, channels) in tasks.map(|task| tiling.task(task)) {
            // SAFETY: the operands have these planes, and each task has its own.
            unsafe { run(&unpool, &mut rooms, image, channels) }
        }
    });
    match unpool.bad_index.get() {
        Some(index) => bail!(Runtime, "expected indices within planes of {pixels} elements, got {index}"),
        None => Ok(()),
    }
}

impl Unpool {
    /// # Safety
    /// These planes of the result are the caller's to write.
    unsafe fn block<T: Real + Element>(&self, rooms: &mut [Room; 3], image: usize, channels: Range<usize>) {
        let part = |planes: &Planes| planes.block(image, &channels, &(0..planes.sizes[2]), self.interleaved);
        let (of_images, of_values) = (part(&self.images), part(&self.values));
        let (images, values) = (rooms[0].rows_for::<T>(of_images, false), rooms[1].rows_for::<T>(of_values, false));
        // SAFETY: the caller's promise. The visitors get only pixels that are within their planes.
        unsafe {
            let operands = (images, values, rooms[2].read::<i64>(part(&self.indices), false));
            let size = [of_values.width, of_values.height];
            if self.action == Action::Pick {
                of_images.copy_to(images);
                self.visit(operands, size, |pixel, value, _| value.write(pixel.map_or(T::zero(), |pixel| *pixel)));
                return of_values.copy_from(values);
            }
            of_values.copy_to(values);
            of_images.clear(images);
            if self.action == Action::Add {
                self.visit(operands, size, |pixel, value, _| pixel.into_iter().for_each(|sum| *sum = *sum + *value));
            } else {
                self.visit(operands, size, |pixel, value, index| match pixel {
                    Some(pixel) => *pixel = *value,
                    None => _ = self.bad_index.set(index),
                });
            }
            of_images.copy_from(images);
        }
    }

    /// Passes each value to `visit`, after its pixel, if there is one, and before its index.
    ///
    /// # Safety
    /// The indices have this many contiguous columns and rows.
    #[inline(always)]
    unsafe fn visit<T: Copy>(
        &self,
        (images, values, indices): (Matrix<T>, Matrix<T>, Matrix<i64>),
        [width, height]: [usize; 2],
        visit: impl Fn(Option<*mut T>, *mut T, i64),
    ) {
        let pixels = self.images.sizes[2] as u64;
        // The distances from one pixel to the next, and from the plane of one column or row to that of the next.
        let [pitch, across, down] =
            if self.interleaved { [images.row_stride, 1, 0] } else { [1, 0, images.row_stride] };
        for row in 0..height {
            let (mut plane, values) = (images.ptr.wrapping_offset(row as isize * down), values.at(row, 0));
            for column in 0..width {
                // SAFETY: the caller's promise.
                let index = unsafe { *indices.at(row, 0).add(column) };
                let pixel = ((index as u64) < pixels).then(|| plane.wrapping_offset(index as isize * pitch));
                visit(pixel, values.wrapping_add(column), index);
                plane = plane.wrapping_offset(across);
            }
        }
    }
}
