//! Local response normalisation and its gradient, in double precision, in which the squares of singles cannot overflow.

use super::planes::{Planes, Room, check};
use crate::backend::Response;
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::scratch::Memory;
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{exp, log};
use crate::parallel;
use crate::strided::Snapshot;

/// The elements that are normalised at a time, unless the fewest pixels have more.
const TILE: usize = 1 << 11;
const LEAST_PIXELS: usize = 16;

pub fn response(response: &Response, out: &Snapshot, images: &Snapshot, grad: Option<&Snapshot>) -> Result<()> {
    let from = Planes::of(images)?;
    let ([batch, channels, pixels], dtype) = (from.sizes, from.dtype());
    check(images, dtype.is_float())?;
    let (to, grad) = (from.beside(out, pixels, dtype)?, grad.map(|grad| from.beside(grad, pixels, dtype)).transpose()?);
    let step = (TILE / channels).max(LEAST_PIXELS).min(pixels);
    let tiles = pixels.div_ceil(step);
    let reach = [response.size / 2, (response.size - 1) / 2].map(|reach| reach.min(channels - 1));
    parallel::for_ranges(batch * tiles, from.numel().saturating_mul(32 + reach[0]), &|tasks| {
        let (mut rooms, mut memory) = (<[Room; 2]>::default(), Memory::default());
        let (results, rest) = memory.zeroed::<f64>((3 * step).saturating_mul(channels)).split_at_mut(channels * step);
        let (terms, sums) = rest.split_at_mut(channels * step);
        for (image, start) in tasks.map(|task| (task / tiles, task % tiles * step)) {
            let own = start..pixels.min(start + step);
            let (block, len) =
                (|planes: &Planes| planes.block(image, &(0..channels), &own, false), channels * own.len());
            // SAFETY: the operands have one shape, the rows are packed, and each task has its own pixels.
            unsafe {
                let read = |room: &mut Room, planes| {
                    std::slice::from_raw_parts(room.read::<f64>(block(planes), true).ptr, len)
                };
                let (values, grad) = (read(&mut rooms[0], &from), grad.as_ref().map(|grad| read(&mut rooms[1], grad)));
                let tile = Tile { response, reach, width: own.len(), terms: &mut terms[..len], sums: &mut sums[..len] };
                vectorised(
                    #[inline(always)]
                    |isa| tile.run(isa, &mut results[..len], values, grad),
                );
                block(&to).copy_from(Matrix::row_major(results.as_mut_ptr(), own.len()));
            }
        }
    });
    Ok(())
}

/// Rows of `width` pixels, one for each channel.
struct Tile<'a> {
    response: &'a Response,
    /// The channels that a window has before its own, and after it.
    reach: [usize; 2],
    width: usize,
    terms: &'a mut [f64],
    sums: &'a mut [f64],
}

/// Sums the terms in each window of rows.
#[inline(always)]
fn add_windows(sums: &mut [f64], terms: &[f64], width: usize, [before, after]: [usize; 2]) {
    sums.fill(0.0);
    for tap in 0..before + after + 1 {
        let (skipped, start) = (before.saturating_sub(tap) * width, tap.saturating_sub(before) * width);
        let len = terms.len() - skipped - start;
        let (sums, terms) = (&mut sums[skipped..][..len], &terms[start..][..len]);
        for at in 0..len {
            sums[at] += terms[at];
        }
    }
}

impl Tile<'_> {
    #[inline(always)]
    fn run(self, isa: Isa, results: &mut [f64], values: &[f64], grad: Option<&[f64]>) {
        let (&Response { size, alpha, beta, offset }, [before, after]) = (self.response, self.reach);
        let (len, share) = (results.len(), alpha / size as f64);
        let (terms, sums, values) = (&mut self.terms[..len], &mut self.sums[..len], &values[..len]);
        for at in 0..len {
            terms[at] = values[at] * values[at];
        }
        add_windows(sums, terms, self.width, [before, after]);
        let scaled = &grad.unwrap_or(values)[..len];
        for at in 0..len {
            terms[at] = -beta * log(isa, offset + share * sums[at]);
        }
        for at in 0..len {
            results[at] = scaled[at] * exp(isa, terms[at]);
        }
        if grad.is_some() {
            for at in 0..len {
                terms[at] = results[at] * values[at] / (offset + share * sums[at]);
            }
            add_windows(sums, terms, self.width, [after, before]);
            for at in 0..len {
                results[at] -= 2.0 * beta * share * values[at] * sums[at];
            }
        }
    }
}
