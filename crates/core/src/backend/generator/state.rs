//! A generator's state as bytes, in the format of PyTorch's CPU generator. Every field is little-endian.

use std::array::from_fn;

use super::{Generator, Stream, WORDS};
use crate::error::Result;
use crate::storage::Device;

// The offsets of the fields, after 8 bytes of seed. Those not named here are zero, or affect no draw.
/// 4 bytes: one more than the words that are left before the next twist.
const LEFT: usize = 8;
/// 4 bytes: not zero.
const IS_SEEDED: usize = 12;
/// 8 bytes: the index of the next word.
const NEXT: usize = 16;
/// 8 bytes for each word.
const FIRST_WORD: usize = 24;
/// A `float64`.
const SPARE_NORMAL: usize = 5024;
/// 4 bytes.
const HAS_SPARE_NORMAL: usize = 5040;
const BYTES: usize = 5056;

/// Earlier releases wrote the seed, the position and the spare normal (NaN if none), 8 bytes each, then 4-byte words.
const EARLIER_BYTES: usize = FIRST_WORD + 4 * WORDS;
/// PyTorch's CUDA generators have a seed and an offset.
const PHILOX_BYTES: usize = 16;

fn field(state: &[u8], offset: usize, len: usize) -> u64 {
    state[offset..][..len].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn read(state: &[u8]) -> Option<Stream> {
    let (left, is_seeded) = (field(state, LEFT, 4) as usize, field(state, IS_SEEDED, 4) != 0);
    let position = (WORDS + 1).checked_sub(left)?;
    (is_seeded && (position == WORDS || position as u64 == field(state, NEXT, 8))).then(|| Stream {
        seed: field(state, 0, 8),
        words: from_fn(|i| field(state, FIRST_WORD + 8 * i, 4) as u32),
        position,
        spare_normal: (field(state, HAS_SPARE_NORMAL, 4) != 0).then(|| f64::from_bits(field(state, SPARE_NORMAL, 8))),
    })
}

fn read_earlier(state: &[u8]) -> Stream {
    Stream {
        seed: field(state, 0, 8),
        words: from_fn(|i| field(state, FIRST_WORD + 4 * i, 4) as u32),
        position: field(state, 8, 8) as usize,
        spare_normal: Some(f64::from_bits(field(state, 16, 8))).filter(|spare| !spare.is_nan()),
    }
}

/// A GPU's draws are not PyTorch's, so all that matters is that each offset has a stream of its own.
fn read_philox(state: &[u8]) -> Stream {
    let (seed, offset) = (field(state, 0, 8), field(state, 8, 8));
    Stream { seed, ..Stream::new(seed ^ offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) }
}

impl Stream {
    /// A twister whose bits are all zero stays so, and would keep a rejection method going for ever.
    fn is_valid(&self) -> bool {
        let is_live = self.words[0] >> 31 != 0 || self.words[1..].iter().any(|&word| word != 0);
        is_live && (1..=WORDS).contains(&self.position) && self.spare_normal.is_none_or(f64::is_finite)
    }
}

impl Generator {
    pub fn state(&self) -> Vec<u8> {
        let (stream, mut state) = (self.stream(), vec![0; BYTES]);
        let mut put = |offset: usize, len: usize, value: u64| {
            state[offset..][..len].copy_from_slice(&value.to_le_bytes()[..len]);
        };
        let is_unused = stream.position == WORDS && stream.words[0] == stream.seed as u32;
        put(0, 8, stream.seed);
        put(LEFT, 4, (WORDS + 1 - stream.position) as u64);
        put(IS_SEEDED, 4, 1);
        put(NEXT, 8, if is_unused { 0 } else { stream.position as u64 });
        stream.words.iter().enumerate().for_each(|(i, &word)| put(FIRST_WORD + 8 * i, 8, word.into()));
        put(SPARE_NORMAL, 8, stream.spare_normal.unwrap_or(0.0).to_bits());
        put(HAS_SPARE_NORMAL, 4, stream.spare_normal.is_some().into());
        state
    }

    /// `device` is the one that this generator draws for.
    pub fn set_state(&self, state: &[u8], device: Device) -> Result<()> {
        let stream = match state.len() {
            BYTES => read(state),
            EARLIER_BYTES => Some(read_earlier(state)),
            PHILOX_BYTES if device != Device::Cpu => Some(read_philox(state)),
            len => bail!(Runtime, "expected a state of {BYTES} bytes, got {len}"),
        };
        *self.stream() = stream
            .filter(Stream::is_valid)
            .ok_or_else(|| error!(Runtime, "expected a state that a generator saved, got other bytes"))?;
        Ok(())
    }
}
