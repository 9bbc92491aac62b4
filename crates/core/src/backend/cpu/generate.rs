//! Ramps and random numbers. The random streams consume and transform draws exactly as PyTorch does.

use std::f64::consts::TAU;
use std::slice;

use super::grid::Grid;
use crate::backend::Sequence;
use crate::backend::generator::Stream;
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};
use crate::parallel;
use crate::strided::Snapshot;

const BLOCK: usize = 256;
/// Normal values are made from this many uniform ones at a time: half give radii, half angles.
const GROUP: usize = 16;

pub fn generate(out: &Snapshot, sequence: Sequence) -> Result<()> {
    assert!(out.is_dense());
    match sequence {
        _ if out.numel() == 0 => {}
        Sequence::Ramp { start: Scalar::Int(start), step: Scalar::Int(step), first } => {
            ramp(out, |i| (start as i64).wrapping_add((step as i64).wrapping_mul(first + i)));
        }
        Sequence::Ramp { start, step, first } => {
            let (start, step) = (start.real(), step.real());
            ramp(out, |i| start + step * (first + i) as f64);
        }
        Sequence::Uniform { generator, low, high } if out.dtype() == DType::F64 => {
            uniform::<f64>(&mut generator.stream(), out, low, high);
        }
        Sequence::Uniform { generator, low, high } => uniform::<f32>(&mut generator.stream(), out, low, high),
        Sequence::Normal { generator, mean, std, blockwise: false } => {
            let stream = &mut *generator.stream();
            write_blocks(out, |block: &mut [f64]| block.fill_with(|| mean + std * one_normal(stream)));
        }
        Sequence::Normal { generator, mean, std, .. } if out.dtype() != out.dtype().computed() => {
            let wide = Snapshot::allocate((**out).clone(), DType::F32, out.device())?;
            normal_groups::<f32>(|values| f32::fill(&mut generator.stream(), values), &wide, [mean, std], false);
            out.assign(&wide)?;
        }
        Sequence::Normal { generator, mean, std, .. } if out.dtype() == DType::F64 => {
            normal_groups::<f64>(|values| f64::fill(&mut generator.stream(), values), out, [mean, std], true);
        }
        Sequence::Normal { generator, mean, std, .. } => {
            normal_groups::<f32>(|values| f32::fill(&mut generator.stream(), values), out, [mean, std], true);
        }
        Sequence::Integers { generator, low, count, wide } => {
            let stream = &mut *generator.stream();
            write_blocks(out, |block: &mut [i64]| match wide {
                false => draw(stream, block, |[word]| low.wrapping_add((word % count as u32).into())),
                true => draw(stream, block, |words| low.wrapping_add((join(words) % count) as i64)),
            });
        }
        Sequence::Permutation { generator } => {
            assert!(out.dtype() == DType::I64);
            ramp(out, |i| i);
            // SAFETY: the fresh output is `numel` dense elements of this type.
            let order = unsafe { slice::from_raw_parts_mut(out.ptr().cast::<i64>(), out.numel()) };
            let (stream, len) = (&mut *generator.stream(), order.len());
            for start in (0..len - 1).step_by(BLOCK) {
                let draws = &mut [0; BLOCK][..BLOCK.min(len - 1 - start)];
                // PyTorch's 32-bit draws would bias a long shuffle.
                match len < u32::MAX as usize / 20 {
                    true => draw(stream, draws, |[word]| word.into()),
                    false => draw(stream, draws, join),
                }
                (start..).zip(draws).for_each(|(i, draw)| order.swap(i, i + *draw as usize % (len - i)));
            }
        }
    }
    Ok(())
}

fn ramp<T: Element + Default>(out: &Snapshot, value: impl Fn(i64) -> T + Sync) {
    parallel::for_ranges(out.numel(), out.numel().saturating_mul(2), &|range| {
        let mut indices = range.start as i64..;
        write_range(out, range, |block| block.iter_mut().zip(&mut indices).for_each(|(slot, i)| *slot = value(i)));
    });
}

fn write_blocks<T: Element + Default>(out: &Snapshot, fill: impl FnMut(&mut [T])) {
    write_range(out, 0..out.numel(), fill);
}

fn write_range<T: Element + Default>(out: &Snapshot, range: std::ops::Range<usize>, mut fill: impl FnMut(&mut [T])) {
    let mut block = [T::default(); BLOCK];
    for start in range.clone().step_by(BLOCK) {
        let len = BLOCK.min(range.end - start);
        fill(&mut block[..len]);
        // SAFETY: the range lies within the dense output.
        unsafe { Grid::flat(out).at(start, 0).copy_from(Grid::packed(block.as_mut_ptr().cast(), T::DTYPE, 0), len, 1) };
    }
}

fn join([high, low]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Makes each value from `N` draws.
#[inline]
fn draw<T, const N: usize>(stream: &mut Stream, values: &mut [T], convert: impl Fn([u32; N]) -> T) {
    let mut draws = [[0; N]; BLOCK];
    for block in values.chunks_mut(BLOCK) {
        stream.fill(draws[..block.len()].as_flattened_mut());
        block.iter_mut().zip(&draws).for_each(|(value, &words)| *value = convert(words));
    }
}

trait Uniform: Real + Element + Default {
    /// Values in [0, 1).
    fn fill(stream: &mut Stream, values: &mut [Self]);
}

impl Uniform for f32 {
    fn fill(stream: &mut Stream, values: &mut [f32]) {
        draw(stream, values, |[word]| (word & ((1 << 24) - 1)) as f32 / (1 << 24) as f32);
    }
}

impl Uniform for f64 {
    fn fill(stream: &mut Stream, values: &mut [f64]) {
        draw(stream, values, |words| unit(join(words)));
    }
}

fn unit(bits: u64) -> f64 {
    (bits & ((1 << 53) - 1)) as f64 / (1u64 << 53) as f64
}

pub(super) fn one_uniform(stream: &mut Stream) -> f64 {
    unit(stream.next_pair())
}

fn uniform<T: Uniform>(stream: &mut Stream, out: &Snapshot, low: f64, high: f64) {
    let (dtype, rounded_high) = (out.dtype(), Scalar::Float(high).cast(out.dtype()));
    let (low, high): (T, T) = (Element::cast(low), Element::cast(high));
    write_blocks(out, |block: &mut [T]| {
        T::fill(stream, block);
        vectorised(
            #[inline(always)]
            |isa| block.iter_mut().for_each(|x| *x = vmath::madd(isa, *x, high - low, low)),
        );
        // Rounding may reach the upper bound, which is excluded.
        if dtype == T::DTYPE {
            block.iter_mut().for_each(|x| *x = if *x == high { low } else { *x });
        } else {
            block.iter_mut().filter(|x| x.to_scalar().cast(dtype) == rounded_high).for_each(|x| *x = low);
        }
    });
}

pub(super) fn one_normal(stream: &mut Stream) -> f64 {
    stream.spare_normal.take().unwrap_or_else(|| {
        let pair = [one_uniform(stream), one_uniform(stream)];
        let (radius, (sine, cosine)) = ((-2.0 * (-pair[1]).ln_1p()).sqrt(), (TAU * pair[0]).sin_cos());
        stream.spare_normal = Some(radius * sine);
        radius * cosine
    })
}

/// `draws_tail` says whether the elements after the last whole group use up draws before they are replaced.
fn normal_groups<T: Uniform>(mut fill: impl FnMut(&mut [T]), out: &Snapshot, [mean, std]: [f64; 2], draws_tail: bool) {
    let (len, (mean, std)) = (out.numel(), (Element::cast(mean), Element::cast(std)));
    assert!(out.dtype() == T::DTYPE && len >= GROUP);
    // SAFETY: the fresh output is `len` dense elements of this type, and no two of these slices are in use at once.
    let part = |start: usize, len: usize| unsafe { slice::from_raw_parts_mut(out.ptr().cast::<T>().add(start), len) };
    let transform = |start: usize, len: usize| {
        vectorised(
            #[inline(always)]
            |isa| box_muller(isa, part(start, len), mean, std),
        )
    };
    fill(part(0, if draws_tail { len } else { len / GROUP * GROUP }));
    parallel::for_ranges(len / GROUP, len.saturating_mul(8), &|groups| {
        transform(groups.start * GROUP, groups.len() * GROUP)
    });
    if len % GROUP != 0 {
        fill(part(len - GROUP, GROUP));
        transform(len - GROUP, GROUP);
    }
}

#[inline(always)]
fn box_muller<T: Uniform>(isa: Isa, values: &mut [T], mean: T, std: T) {
    const HALF: usize = GROUP / 2;
    let (mut first, mut second) = ([T::zero(); BLOCK / 2], [T::zero(); BLOCK / 2]);
    for block in values.chunks_mut(BLOCK) {
        for (i, group) in block.chunks_exact(GROUP).enumerate() {
            first[i * HALF..][..HALF].copy_from_slice(&group[..HALF]);
            second[i * HALF..][..HALF].copy_from_slice(&group[HALF..]);
        }
        for (a, b) in first[..block.len() / 2].iter_mut().zip(&mut second) {
            let radius = (Element::cast::<T>(-2.0) * vmath::log(isa, T::one() - *a)).sqrt();
            let angle = Element::cast::<T>(TAU) * *b;
            (*a, *b) = (radius * vmath::cos(isa, angle) * std + mean, radius * vmath::sin(isa, angle) * std + mean);
        }
        for (i, group) in block.chunks_exact_mut(GROUP).enumerate() {
            group[..HALF].copy_from_slice(&first[i * HALF..][..HALF]);
            group[HALF..].copy_from_slice(&second[i * HALF..][..HALF]);
        }
    }
}
