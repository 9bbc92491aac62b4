//! Weights of 4 or 8 bits, in groups that each have a scale.

/// Calls a generic function with the best [`Words`], and the bits of a [`Weight`].
macro_rules! with_words {
    ($weight:expr, $function:ident $arguments:tt) => {{
        #[cfg(target_arch = "aarch64")]
        use $crate::backend::cpu::grouped::neon::Neon;
        #[cfg(not(target_arch = "aarch64"))]
        use $crate::{backend::cpu::grouped::lanes, formula::simd::Level};
        #[cfg(target_arch = "aarch64")]
        match (std::arch::is_aarch64_feature_detected!("dotprod"), $weight.packing.bits) {
            (true, 4) => $function::<Neon<true>, 4> $arguments,
            (false, 4) => $function::<Neon<false>, 4> $arguments,
            _ => $function::<Neon<false>, 8> $arguments,
        }
        #[cfg(not(target_arch = "aarch64"))]
        match (Level::current(), $weight.packing.bits) {
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2 | Level::Avx512, 4) => $function::<lanes::Avx2, 4> $arguments,
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2 | Level::Avx512, _) => $function::<lanes::Avx2, 8> $arguments,
            (_, 4) => $function::<lanes::Scalar, 4> $arguments,
            _ => $function::<lanes::Scalar, 8> $arguments,
        }
    }};
}

mod inputs;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod product;
mod unpack;

use lanes::Words;

use super::gemm::Vector;
use crate::backend::{Call, Grouped, Packing};
use crate::dtype::bf16;
use crate::formula::widen_bf16;
use crate::strided::Snapshot;

const LANES: usize = Packing::LANES;
const GROUP: usize = Packing::GROUP;
/// A group's scale is a `float32` with these bits stored: the sign, four of the exponent and seven of the fraction.
const SCALE_MASK: u32 = 0x87ff_0000;
const SCALE_BIAS: u32 = 0x3800_0000;
/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

pub fn run(op: Grouped, packing: Packing, call: &Call) {
    let (out, input) = (call.writes[0], call.read(0));
    // SAFETY: `submit` has checked the operands, and the result is fresh.
    unsafe {
        match (op, call.optional(1)) {
            (Grouped::Pack, _) => pack::pack(Weight::of(out, packing), input),
            (Grouped::Unpack { .. }, Some(rows)) => unpack::rows(out, Weight::of(input, packing), rows),
            (Grouped::Unpack { first }, None) => unpack::tiles(out, Weight::of(input, packing), first / LANES),
            (Grouped::Product, _) => product::product(out, input, Weight::of(call.read(1), packing), call.optional(2)),
        }
    }
}

#[derive(Clone, Copy)]
struct Weight {
    packing: Packing,
    first_tile: *mut u8,
    tile_bytes: usize,
}

// SAFETY: it is only an address.
unsafe impl Sync for Weight {}

impl Weight {
    fn of(bytes: &Snapshot, packing: Packing) -> Weight {
        Weight {
            packing,
            first_tile: bytes.ptr().wrapping_add(Packing::HEADER_BYTES),
            tile_bytes: packing.tile_bytes(),
        }
    }

    #[inline(always)]
    fn tile(&self, tile: usize) -> *mut u8 {
        self.first_tile.wrapping_add(tile * self.tile_bytes)
    }

    #[inline(always)]
    fn block(&self, tile: usize, group: usize) -> *mut u8 {
        self.tile(tile).wrapping_add(Packing::ROW_SCALE_BYTES + group * Packing::block_bytes(self.packing.bits))
    }

    /// # Safety
    /// The weight has this tile.
    #[inline(always)]
    unsafe fn row_scales(&self, tile: usize) -> [f32; LANES] {
        // SAFETY: the caller's promise.
        let (stored, mut scales) = (unsafe { self.tile(tile).cast::<[[u8; 2]; LANES]>().read() }, [0.0; LANES]);
        for lane in 0..LANES {
            scales[lane] = widen_bf16(bf16::from_le_bytes(stored[lane]));
        }
        scales
    }

    /// The same in a vector.
    #[inline(always)]
    unsafe fn row_scale_vector<W: Words>(&self, tile: usize) -> W::Floats {
        // SAFETY: the caller's promise, and the array has a value for each lane.
        unsafe { W::Floats::load(self.row_scales(tile).as_ptr()) }
    }
}

/// # Safety
/// It is a block.
unsafe fn group_scale(block: *const u8, lane: usize) -> f32 {
    // SAFETY: the caller's promise.
    let code = u16::from_le_bytes(unsafe { block.add(lane * 3 / 2).cast::<[u8; 2]>().read() }) >> (lane % 2 * 4);
    f32::from_bits((i32::from(code) << 20 >> 4) as u32 & SCALE_MASK | SCALE_BIAS)
}

/// Where a lane's code for a column of the group is in a block, and its shift within that byte. With 8 bits the middle two
/// of each four columns change places, so that the even bytes of a word are neighbours, and so are the odd ones.
#[inline(always)]
fn place(bits: usize, lane: usize, column: usize) -> (usize, usize) {
    let (word, byte, shift) = match bits {
        4 => (column / 8, column % 4, column / 4 % 2 * 4),
        _ => (column / 4, [0, 2, 1, 3][column % 4], 0),
    };
    (Packing::GROUP_SCALE_BYTES + 4 * (word * LANES + lane) + byte, shift)
}

/// The eight columns from `8 * quarter` on, in the first `BITS / 2` words: as bytes for 4 bits, and otherwise as pairs.
///
/// # Safety
/// It is a block of so many bits, and the processor has `W`'s instruction set.
#[inline(always)]
unsafe fn words_of<W: Words, const BITS: usize>(block: *const u8, quarter: usize) -> [W; 4] {
    // SAFETY: the caller's promise.
    unsafe {
        let codes = block.add(Packing::GROUP_SCALE_BYTES + quarter * LANES * BITS);
        if BITS == 4 {
            let [a, b] = W::load(codes).levels();
            return [a, b, a, b];
        }
        let ([a, b], [c, d]) = (W::load(codes).pairs(), W::load(codes.add(32)).pairs());
        [a, b, c, d]
    }
}

/// Adds the products of such words with those of an input.
///
/// # Safety
/// The processor has `W`'s instruction set.
#[inline(always)]
unsafe fn multiply_add<W: Words, const BITS: usize>(sums: W, weights: W, input: i32) -> W {
    // SAFETY: the caller's promise.
    unsafe {
        if BITS == 4 {
            sums.plus_byte_products(weights, W::splat(input))
        } else {
            sums.plus_products(weights, W::splat(input))
        }
    }
}
