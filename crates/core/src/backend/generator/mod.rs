//! The Mersenne Twister stream that PyTorch's CPU generator uses. On a GPU it supplies the keys of Philox streams.

mod state;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};

use crate::formula::simd::vectorised;
use crate::storage::Device;

const WORDS: usize = 624;
const MIDDLE: usize = 397;
const DEFAULT_SEED: u64 = 67_280_421_310_721;

/// A seeded source of random numbers. Clones share one stream.
#[derive(Clone)]
pub struct Generator(Arc<Mutex<Stream>>);

/// The global generator of each GPU that has used one, and the seed for the rest.
static FOR_GPUS: Mutex<(BTreeMap<u8, Generator>, Option<u64>)> = Mutex::new((BTreeMap::new(), None));

pub(super) struct Stream {
    seed: u64,
    words: [u32; WORDS],
    position: usize,
    /// Box-Muller makes two values at a time.
    pub spare_normal: Option<f64>,
}

#[inline(always)]
fn temper(word: u32) -> u32 {
    let word = word ^ word >> 11;
    let word = word ^ word << 7 & 0x9d2c_5680;
    let word = word ^ word << 15 & 0xefc6_0000;
    word ^ word >> 18
}

impl Stream {
    fn new(seed: u64) -> Stream {
        let mut words = [seed as u32; WORDS];
        for i in 1..WORDS {
            words[i] = (words[i - 1] ^ words[i - 1] >> 30).wrapping_mul(1_812_433_253).wrapping_add(i as u32);
        }
        Stream { seed, words, position: WORDS, spare_normal: None }
    }

    #[inline(always)]
    fn twist(&mut self) {
        let mix = |own: u32, next: u32, far: u32| {
            far ^ (own & 0x8000_0000 | next & 0x7fff_ffff) >> 1 ^ (next & 1).wrapping_neg() & 0x9908_b0df
        };
        let words = &mut self.words;
        for i in 0..WORDS - MIDDLE {
            words[i] = mix(words[i], words[i + 1], words[i + MIDDLE]);
        }
        for i in WORDS - MIDDLE..WORDS - 1 {
            words[i] = mix(words[i], words[i + 1], words[i + MIDDLE - WORDS]);
        }
        words[WORDS - 1] = mix(words[WORDS - 1], words[0], words[MIDDLE - 1]);
        self.position = 0;
    }

    /// Two draws, the first as the high half.
    pub fn next_pair(&mut self) -> u64 {
        (0..2).fold(0, |pair, _| {
            if self.position == WORDS {
                self.twist();
            }
            self.position += 1;
            pair << 32 | u64::from(temper(self.words[self.position - 1]))
        })
    }

    pub fn fill(&mut self, mut draws: &mut [u32]) {
        vectorised(
            #[inline(always)]
            move |_| {
                while !draws.is_empty() {
                    if self.position == WORDS {
                        self.twist();
                    }
                    let (now, later) = draws.split_at_mut(draws.len().min(WORDS - self.position));
                    for (draw, &word) in now.iter_mut().zip(&self.words[self.position..]) {
                        *draw = temper(word);
                    }
                    self.position += now.len();
                    draws = later;
                }
            },
        )
    }
}

impl Default for Generator {
    fn default() -> Generator {
        Generator::new(DEFAULT_SEED)
    }
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator(Arc::new(Mutex::new(Stream::new(seed))))
    }

    /// The generator that operators use when given none. Until it is seeded, each process has its own stream.
    pub fn global() -> &'static Generator {
        static GLOBAL: LazyLock<Generator> = LazyLock::new(|| Generator::new(Generator::fresh_seed()));
        &GLOBAL
    }

    /// The one that operators use on `device` when given none. Drawing on one device leaves the others' streams alone.
    pub fn global_for(device: Device) -> Generator {
        let Some(index) = device.resolved().index() else { return Generator::global().clone() };
        let (generators, seed) = &mut *FOR_GPUS.lock();
        generators.entry(index).or_insert_with(|| Generator::new(seed.unwrap_or_else(Generator::fresh_seed))).clone()
    }

    /// Seeds the global generator of every GPU, without opening any.
    pub fn seed_gpus(seed: u64) {
        let (generators, for_later) = &mut *FOR_GPUS.lock();
        generators.values().for_each(|generator| generator.manual_seed(seed));
        *for_later = Some(seed);
    }

    /// This generator, unless it is the global one, which stands for that of `device`.
    pub(super) fn serving(&self, device: Device) -> Generator {
        if Arc::ptr_eq(&self.0, &Generator::global().0) { Generator::global_for(device) } else { self.clone() }
    }

    /// The key of a fresh counter-based stream.
    pub(super) fn next_key(&self) -> u64 {
        self.stream().next_pair()
    }

    /// A seed from the operating system's entropy.
    pub fn fresh_seed() -> u64 {
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
    }

    pub fn manual_seed(&self, seed: u64) {
        *self.0.lock() = Stream::new(seed);
    }

    pub fn initial_seed(&self) -> u64 {
        self.0.lock().seed
    }

    /// The guard must not be held across a parallel region, which may wait for the host's interpreter lock.
    pub(super) fn stream(&self) -> MutexGuard<'_, Stream> {
        self.0.lock()
    }
}
