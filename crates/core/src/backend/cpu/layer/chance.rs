//! Masks for dropout. A byte of the stream settles an element, unless it equals the first byte of the probability.

use crate::backend::Generator;
use crate::dtype::DType;
use crate::formula::simd::vectorised;
use crate::strided::Snapshot;

const WORDS: usize = 1024;
/// The elements that are searched for a tie at once.
const SEARCHED: usize = 32;

pub fn fill(mask: &Snapshot, generator: &Generator, p: f64) {
    assert!(mask.dtype() == DType::Bool && mask.is_dense());
    if mask.numel() == 0 {
        return;
    }
    // SAFETY: the fresh mask is this many dense bytes.
    let mask = unsafe { std::slice::from_raw_parts_mut(mask.ptr(), mask.numel()) };
    let first = (p * 256.0).min(255.0) as u8;
    let rest = p * 256.0 - f64::from(first);
    let (stream, mut words) = (&mut *generator.stream(), [0u32; WORDS]);
    for block in mask.chunks_mut(4 * WORDS) {
        let words = &mut words[..block.len().div_ceil(4)];
        stream.fill(words);
        // SAFETY: these are the words' bytes.
        let draws = unsafe { std::slice::from_raw_parts(words.as_ptr().cast::<u8>(), block.len()) };
        vectorised(
            #[inline(always)]
            |_| {
                for (kept, &draw) in block.iter_mut().zip(draws) {
                    *kept = u8::from(draw < first);
                }
                let mut settle = |start: usize, draws: &[u8]| {
                    let mut ties =
                        (0..).zip(draws).fold(0u32, |ties, (at, &draw)| ties | u32::from(draw == first) << at);
                    while ties != 0 {
                        let uniform = (stream.next_pair() >> 11) as f64 / (1u64 << 53) as f64;
                        block[start + ties.trailing_zeros() as usize] = u8::from(uniform < rest);
                        ties &= ties - 1;
                    }
                };
                let (parts, tail) = if rest > 0.0 { draws.as_chunks::<SEARCHED>() } else { return };
                for (at, part) in parts.iter().enumerate() {
                    if part.iter().fold(false, |any, &draw| any | (draw == first)) {
                        settle(at * SEARCHED, part);
                    }
                }
                settle(parts.len() * SEARCHED, tail);
            },
        );
    }
}
