//! Matrix products of half precision and narrow integers. Operands are widened a block at a time, and each block of
//! the result is summed in the wide dtype and rounded once. Shapes and strides alone choose the blocks.

mod blocks;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod pairs;
mod streamed;

use std::borrow::Borrow;
use std::sync::Arc;

use self::blocks::Blocks;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::parallel;
use crate::storage::Buffer;
use crate::strided::Snapshot;

/// The most that the widened blocks of the three operands take together.
const STAGED_BYTES: usize = 8 << 20;
/// Up to this many rows, a product is bound by reading `b`.
const FEW_ROWS: usize = 32;
/// A longer sum into a small result is shared among threads only by the wide kernels.
const MOST_DEPTH: usize = 1 << 14;
/// A smaller left factor stays in the cache when it is widened whole.
const LEAST_TRANSPOSED: usize = 1 << 16;

/// How a block is multiplied.
#[derive(Clone, Copy)]
enum Method {
    /// Both factors are widened first.
    Widened,
    /// `b` is widened in parts that stay in each core's cache.
    Streamed,
    /// Half precision is multiplied as it is, or widened in registers.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Pairs,
}

impl Method {
    fn of(a: &Snapshot, b: &Snapshot) -> Method {
        let (&[m, k], &[_, n]) = (a.sizes(), b.sizes()) else { return Method::Widened };
        let is_half = matches!(a.dtype(), DType::F16 | DType::BF16);
        let is_large = |width: usize| k >= 32 && k * width >= streamed::PART && is_half;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if is_large(n) && (k <= MOST_DEPTH || m <= 4) && pairs::suits(m, b) {
            return Method::Pairs;
        }
        let streams = m <= FEW_ROWS && is_large(n) && b.strides.contains(&1) && (k <= MOST_DEPTH || n >= 1024);
        if streams { Method::Streamed } else { Method::Widened }
    }
}

/// Memory that the blocks of one operand pass through.
#[derive(Default)]
struct Stage(Option<Arc<Buffer>>);

impl Stage {
    /// Uninitialised elements, in place of those that it last gave.
    fn room(&mut self, geometry: Geometry, dtype: DType) -> Result<Snapshot> {
        let bytes = geometry.bytes_needed(dtype.size())?;
        let buffer = match self.0.take().filter(|buffer| buffer.len() >= bytes) {
            Some(buffer) => buffer,
            None => Buffer::new(bytes, crate::Device::Cpu)?,
        };
        Snapshot::new(self.0.insert(buffer).clone(), geometry, dtype)
    }

    fn widened(&mut self, block: &Snapshot, wide: DType) -> Result<Snapshot> {
        let copy = self.room(block.packed_as(MemoryFormat::Preserve)?, wide)?;
        copy.assign(block).map(|()| copy)
    }
}

struct Multiplier {
    method: Method,
    wide: DType,
    alpha: Scalar,
    /// For the result, `a` and `b`.
    stages: [Stage; 3],
}

impl Multiplier {
    /// The bytes that an element of each operand takes in its stage.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
    fn staged_sizes(&self, a: &Snapshot, b: &Snapshot) -> [usize; 3] {
        let size = self.wide.size();
        match self.method {
            Method::Widened => [size; 3],
            Method::Streamed => [size, size, 0],
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Method::Pairs => [size, pairs::staged_size(a, 1), pairs::staged_size(b, 0)],
        }
    }

    /// Fills a block of the result from the products of some pairs of blocks.
    fn fill(
        &mut self,
        out: &Snapshot,
        factors: impl Iterator<Item = Result<[impl Borrow<Snapshot>; 2]>>,
        mut accumulate: bool,
    ) -> Result<()> {
        let (wide, alpha, [of_out, of_a, of_b]) = (self.wide, self.alpha, &mut self.stages);
        let sums = of_out.room(Geometry::contiguous(out.sizes())?, wide)?;
        if accumulate {
            sums.assign(out)?;
        }
        for pair in factors {
            let pair = pair?;
            let (a, b) = (pair[0].borrow(), pair[1].borrow());
            match self.method {
                Method::Widened => {
                    super::product::product(&sums, &of_a.widened(a, wide)?, &of_b.widened(b, wide)?, alpha, accumulate)?
                }
                Method::Streamed => {
                    streamed::multiply(&sums, &of_a.widened(a, wide)?, b, alpha.real() as f32, accumulate)
                }
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                Method::Pairs => pairs::multiply(&sums, [(a, of_a), (b, of_b)], alpha.real() as f32, accumulate)?,
            }
            accumulate = true;
        }
        out.assign(&sums)
    }
}

/// `out` has elements.
pub fn product(out: &Snapshot, a: &Snapshot, b: &Snapshot, alpha: Scalar, accumulate: bool) -> Result<()> {
    let &[m, n] = out.sizes().last_chunk().expect("it has matrices");
    let matrix = |operand: &Snapshot, order: [usize; 2]| {
        operand.view(|layout| {
            layout.pick(order.into_iter().map(|dim| operand.ndim() - 2 + dim));
            Ok(())
        })
    };
    if out.ndim() > 2 && out.numel() == m * n {
        return product(&matrix(out, [0, 1])?, &matrix(a, [0, 1])?, &matrix(b, [0, 1])?, alpha, accumulate);
    }
    // Against a few columns it is `a` that should be read as it lies, as in `out.T = b.T @ a.T`.
    if out.ndim() == 2 && n <= 4 && m > n && a.numel() >= LEAST_TRANSPOSED {
        let [out, a, b] = [matrix(out, [1, 0])?, matrix(b, [1, 0])?, matrix(a, [1, 0])?];
        let method = Method::of(&a, &b);
        if !matches!(method, Method::Widened) {
            return in_blocks(method, [&out, &a, &b], alpha, accumulate);
        }
    }
    in_blocks(Method::of(a, b), [out, a, b], alpha, accumulate)
}

fn in_blocks(method: Method, operands @ [out, a, b]: [&Snapshot; 3], alpha: Scalar, accumulate: bool) -> Result<()> {
    let wide = if out.dtype().is_inexact() { out.dtype().computed() } else { DType::I32 };
    let multiplier = || Multiplier { method, wide, alpha, stages: Default::default() };
    if out.numel().saturating_add(a.numel()).saturating_add(b.numel()) <= STAGED_BYTES / wide.size() {
        return multiplier().fill(out, std::iter::once(Ok([a, b])), accumulate);
    }
    let blocks = Blocks::new(operands, multiplier().staged_sizes(a, b), STAGED_BYTES)?;
    // The host's lock is given up once, and not for each block.
    parallel::waiting(|| {
        let mut multiplier = multiplier();
        (0..blocks.count()).try_for_each(|at| multiplier.fill(&blocks.result(at)?, blocks.factors(at), accumulate))
    })
}
