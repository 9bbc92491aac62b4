//! Convolution, as one product for each group between the weights and the patches of a few images at a time.

use rtensor_cuda::{Arguments, Gpu, Kernel, Switch};

use super::gemm::{Terms, gemm};
use super::launch::{address, address_or_null, blocks, opaque, step, stored};
use super::map::copy;
use crate::backend::{Convolution, Role, Source, Window};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::strided::Snapshot;

/// The patches of several images take at most this many bytes for each multiprocessor.
const PATCH_BYTES: usize = 2 << 20;

/// The fields of a kernel's `Window`, given the input's steps in bytes.
pub fn add_window(arguments: &mut Arguments, window: &Window, steps: [isize; 3]) {
    for (axis, step) in window.0.iter().zip(steps) {
        arguments.divisor(axis.input).divisor(axis.output).divisor(axis.stride);
        arguments.sizes([axis.kernel, axis.padding, axis.dilation]).strides([step]);
    }
}

/// The fields of a kernel's `Images` and `Window`.
fn add_images(gpu: &Gpu, arguments: &mut Arguments, images: &Snapshot, window: &Window) -> Result<()> {
    arguments.words([address(gpu, images)?]).divisor(images.sizes()[0]).sizes([images.sizes()[1]]);
    arguments.strides([step(images, 0), step(images, 1)]);
    let spatial = |axis: usize| (images.ndim() + axis).checked_sub(3).filter(|&dim| dim >= 2);
    add_window(arguments, window, [0, 1, 2].map(|axis| spatial(axis).map_or(0, |dim| step(images, dim))));
    Ok(())
}

fn unfold(gpu: &Gpu, patches: &Snapshot, images: &Snapshot, window: &Window) -> Result<()> {
    let (images, mut arguments) = (images.clone().converted(patches.dtype())?, Arguments::default());
    add_images(gpu, arguments.words([address(gpu, patches)?]), &images, window)?;
    let kernel = Kernel::new("convolve.cuh", "Unfold").types([stored(opaque(patches.dtype()))]);
    // SAFETY: the patches have an entry for each channel, tap, image and position; only taps inside an image are read.
    Ok(unsafe { gpu.launch(&kernel, blocks(patches.numel() / window.count(|axis| axis.kernel)), &arguments) }?)
}

fn refold(gpu: &Gpu, images: &Snapshot, patches: &Snapshot, bias: Option<&Snapshot>, window: &Window) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments
        .words([address(gpu, patches)?, address_or_null(gpu, bias)?])
        .strides([bias.map_or(0, |bias| step(bias, 0))]);
    add_images(gpu, &mut arguments, images, window)?;
    let kernel = Kernel::new("convolve.cuh", "Refold").types([images.dtype(), patches.dtype()].map(stored));
    // SAFETY: as in `unfold`, and the bias has an entry for each channel.
    Ok(unsafe { gpu.launch(&kernel, blocks(images.numel()), &arguments) }?)
}

/// Contiguous memory under another shape.
fn reshaped(packed: &Snapshot, sizes: &[usize]) -> Result<Snapshot> {
    packed.view(|geometry| Geometry::contiguous(sizes).map(|reshaped| *geometry = reshaped))
}

fn swapped(operand: &Snapshot, first: usize) -> Result<Snapshot> {
    operand.view(|geometry| {
        geometry.sizes.swap(first, first + 1);
        geometry.strides.swap(first, first + 1);
        Ok(())
    })
}

pub fn convolve(
    gpu: &Gpu,
    Convolution { window, groups }: &Convolution,
    unknown: Role,
    [input, weight, output]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
) -> Result<()> {
    // The gradients add up several products, so those must not be rounded to half precision.
    let dtype = if unknown == Role::Output { input.dtype() } else { input.dtype().computed() };
    let (batch, filters, positions) = (input.sizes()[0], weight.sizes()[0], window.count(|axis| axis.output));
    let (height, depth) = (filters / groups, weight.numel() / filters);
    let packed_weight = weight.new_empty(weight.sizes(), dtype)?;
    if unknown != Role::Weight {
        copy(gpu, &packed_weight, Source::Tensor(weight), false)?;
    }
    let weights = reshaped(&packed_weight, &[*groups, height, depth])?;

    let terms = |accumulate| Terms { alpha: 1.into(), accumulate, switch: Some(Switch::Tf32Convolutions) };
    let image_bytes = [groups * depth.max(height), positions].into_iter().fold(dtype.size(), usize::saturating_mul);
    let at_once = (PATCH_BYTES * gpu.multiprocessors / image_bytes).clamp(1, batch);
    for first in (0..batch).step_by(at_once) {
        let range = first..batch.min(first + at_once);
        let width = range.len() * positions;
        let (images, by_channel) = (input.narrowed(0, range.clone())?, swapped(&output.narrowed(0, range)?, 0)?);
        let (patches, staged) =
            (input.new_empty(&[*groups, depth, width], dtype)?, input.new_empty(by_channel.sizes(), dtype)?);
        let outputs = reshaped(&staged, &[*groups, height, width])?;
        if unknown != Role::Input {
            unfold(gpu, &patches, &images, window)?;
        }
        if unknown != Role::Output {
            copy(gpu, &staged, Source::Tensor(&by_channel), false)?;
        }
        match unknown {
            Role::Output => {
                if let Some(bias) = bias {
                    let column = bias.view(|geometry| {
                        geometry.insert(1, 1, 1);
                        Ok(())
                    })?;
                    copy(gpu, &reshaped(&staged, &[filters, width])?, Source::Tensor(&column), false)?;
                }
                gemm(gpu, [&outputs, &weights, &patches], terms(bias.is_some()))?;
                copy(gpu, &by_channel, Source::Tensor(&staged), false)?;
            }
            Role::Input => {
                gemm(gpu, [&patches, &swapped(&weights, 1)?, &outputs], terms(false))?;
                refold(gpu, &images, &patches, bias, window)?;
            }
            Role::Weight => gemm(gpu, [&weights, &outputs, &swapped(&patches, 1)?], terms(first > 0))?,
        }
    }
    if unknown == Role::Weight { copy(gpu, weight, Source::Tensor(&packed_weight), false) } else { Ok(()) }
}
