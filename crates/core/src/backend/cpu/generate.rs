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
            let reach = step.saturating_abs().saturating_mul(i128::from(first).abs() + out.numel() as i128);
            // Before AVX-512, no vector instruction converts 64-bit integers.
            match out.dtype().is_float() && start.saturating_abs().saturating_add(reach) < 1 << f64::MANTISSA_DIGITS {
                true => float_ramp(out, start as f64, step as f64, first),
                false => integer_ramp(out, start as i64, step as i64, first),
            }
        }
        Sequence::Ramp { start, step, first } => float_ramp(out, start.real(), step.real(), first),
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
            // Lemire's remainder, by two products.
            let inverse = (u64::MAX / count.max(1)).wrapping_add(1);
            let remainder =
                |word: u32| ((u128::from(inverse.wrapping_mul(word.into())) * u128::from(count)) >> 64) as i64;
            write_blocks(out, |block: &mut [i64]| match wide {
                false => draw(stream, block, |[word]| low.wrapping_add(remainder(word))),
                true => draw(stream, block, |words| low.wrapping_add((join(words) % count) as i64)),
            });
        }
        Sequence::Permutation { generator } => {
            assert!(out.dtype() == DType::I64);
            integer_ramp(out, 0, 1, 0);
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

fn integer_ramp(out: &Snapshot, start: i64, step: i64, first: i64) {
    ramp(out, first, &|block: &mut [i64], index| {
        let origin = start.wrapping_add(step.wrapping_mul(index));
        vectorised(
            #[inline(always)]
            move |_| {
                let mut value = origin;
                for slot in block {
                    *slot = value;
                    value = value.wrapping_add(step);
                }
            },
        )
    })
}

fn float_ramp(out: &Snapshot, start: f64, step: f64, first: i64) {
    fn fill<T: Element>(block: &mut [T], start: f64, step: f64, index: f64) {
        vectorised(
            #[inline(always)]
            move |_| {
                for (i, slot) in block.iter_mut().enumerate() {
                    *slot = Element::cast(start + step * (index + f64::from(i as i32)));
                }
            },
        )
    }
    match out.dtype() {
        DType::F32 => ramp(out, first, &|block: &mut [f32], index| fill(block, start, step, index as f64)),
        _ => ramp(out, first, &|block: &mut [f64], index| fill(block, start, step, index as f64)),
    }
}

/// `fill` is given each block, and the index of its first element counted from `first`.
fn ramp<T: Element + Default>(out: &Snapshot, first: i64, fill: &(dyn Fn(&mut [T], i64) + Sync)) {
    parallel::for_ranges(out.numel(), out.numel(), &|range| {
        let mut index = first + range.start as i64;
        write_range(out, range, |block| {
            fill(block, index);
            index += block.len() as i64;
        });
    });
}

fn write_blocks<T: Element + Default>(out: &Snapshot, fill: impl FnMut(&mut [T])) {
    write_range(out, 0..out.numel(), fill);
}

fn write_range<T: Element + Default>(out: &Snapshot, range: std::ops::Range<usize>, mut fill: impl FnMut(&mut [T])) {
    let mut block = [T::default(); BLOCK];
    for start in range.clone().step_by(BLOCK) {
        let (len, to) = (BLOCK.min(range.end - start), Grid::flat(out).at(start, 0));
        // SAFETY: the range lies within the dense, fresh output.
        unsafe {
            if out.dtype() == T::DTYPE {
                fill(slice::from_raw_parts_mut(to.ptr.cast(), len));
            } else {
                fill(&mut block[..len]);
                to.copy_from(row_of(&mut block), len, 1);
            }
        }
    }
}

fn row_of<T: Element>(values: &mut [T]) -> Grid {
    Grid::packed(values.as_mut_ptr().cast(), T::DTYPE, 0)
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
    assert!(out.dtype().size() <= size_of::<T>());
    let rounded_high = T::from_scalar(Scalar::Float(high).cast(out.dtype()));
    let (low, high): (T, T) = (Element::cast(low), Element::cast(high));
    let (mut narrow, mut rounded) = ([T::default(); BLOCK], [T::default(); BLOCK]);
    write_blocks(out, |block: &mut [T]| {
        T::fill(stream, block);
        vectorised(
            #[inline(always)]
            |isa| block.iter_mut().for_each(|x| *x = vmath::madd(isa, *x, high - low, low)),
        );
        // Rounding may reach the upper bound, which is excluded.
        if out.dtype() == T::DTYPE {
            return block.iter_mut().for_each(|x| *x = if *x == high { low } else { *x });
        }
        let narrow = Grid::packed(row_of(&mut narrow).ptr, out.dtype(), 0);
        // SAFETY: all three hold a block, of elements that are no smaller than the output's.
        unsafe {
            narrow.copy_from(row_of(block), block.len(), 1);
            row_of(&mut rounded).copy_from(narrow, block.len(), 1);
        }
        block.iter_mut().zip(&rounded).for_each(|(x, &rounded)| *x = if rounded == rounded_high { low } else { *x });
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
