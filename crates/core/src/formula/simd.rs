//! Run-time choice of the instruction set.
//!
//! A hot loop is written once, as plain branch-free code in a closure. [`vectorised`] inlines that closure into one
//! function per instruction set, where the compiler widens it. Rust never reorders or fuses float operations on its
//! own, so a loop's vector body and its scalar tail give the same bits.

use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use crate::dtype::DType;
use crate::dtype::Element;

const LEVEL_VARIABLE: &str = "RTENSOR_SIMD";

/// An instruction set that the CPU kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Baseline,
    Avx2,
    Avx512,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::Baseline => "baseline",
            Level::Avx2 => "avx2",
            Level::Avx512 => "avx512",
        }
    }

    /// The levels that this processor can run, the best last.
    pub fn supported() -> &'static [Level] {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                let wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
                return &[Level::Baseline, Level::Avx2, Level::Avx512][..2 + usize::from(wide)];
            }
        }
        &[Level::Baseline]
    }

    /// The level that `RTENSOR_SIMD` names, or else the best one. The error explains a value that cannot be honoured.
    pub fn requested() -> Result<Level, String> {
        let supported = Level::supported();
        let name = std::env::var(LEVEL_VARIABLE).unwrap_or_default();
        let mut matching = supported.iter().filter(|level| name.is_empty() || name.eq_ignore_ascii_case(level.name()));
        matching.next_back().copied().ok_or_else(|| {
            let names: Vec<_> = supported.iter().map(|level| level.name()).collect();
            format!("{LEVEL_VARIABLE}: expected one of {} on this processor, got {name:?}", names.join(", "))
        })
    }

    /// The level in use, fixed at the first call. It is always one that the processor supports.
    #[inline]
    pub fn current() -> Level {
        static CURRENT: LazyLock<Level> = LazyLock::new(|| Level::requested().unwrap_or(Level::Baseline));
        *CURRENT
    }
}

/// What the enclosing loop is being compiled for. It is a constant once inlined.
#[derive(Clone, Copy)]
pub struct Isa {
    /// Whether `mul_add` is one instruction, rather than a very slow library call.
    pub fma: bool,
}

impl Isa {
    pub const BASELINE: Isa = Isa { fma: cfg!(target_arch = "aarch64") };
}

/// [`vectorised_for`] with a `body` that fills `out`. The compiler learns that nothing else reaches that memory, so its loop
/// needs no scalar twin for operands that overlap.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(clippy::extra_unused_type_parameters))]
pub fn vectorised_into<E: Element, T>(out: &mut [T], body: impl FnOnce(Isa, &mut [T])) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn avx2<T>(out: &mut [T], body: impl FnOnce(Isa, &mut [T])) {
            body(Isa { fma: true }, out)
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<T>(out: &mut [T], body: impl FnOnce(Isa, &mut [T])) {
            body(Isa { fma: true }, out)
        }
        match Level::current() {
            // SAFETY: the current level is one whose features were detected.
            Level::Avx512 if const { has_widest(E::DTYPE) } => return unsafe { avx512(out, body) },
            // SAFETY: as above.
            Level::Avx512 | Level::Avx2 => return unsafe { avx2(out, body) },
            Level::Baseline => {}
        }
    }
    baseline_into(out, body)
}

/// [`vectorised_into`] for the baseline alone.
#[inline(never)]
pub fn baseline_into<T>(out: &mut [T], body: impl FnOnce(Isa, &mut [T])) {
    body(Isa::BASELINE, out)
}

/// Runs `body` compiled for the current level. Mark the closure, and all that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(body: impl FnOnce(Isa) -> R) -> R {
    vectorised_for::<f32, R>(body)
}

/// Only real floats gain enough from AVX-512 to be worth its code.
#[cfg(target_arch = "x86_64")]
const fn has_widest(dtype: DType) -> bool {
    matches!(dtype, DType::BF16 | DType::F32 | DType::F64)
}

/// [`vectorised`] for the levels that suit elements of type `E`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(clippy::extra_unused_type_parameters))]
pub fn vectorised_for<E: Element, R>(body: impl FnOnce(Isa) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn avx2<R>(body: impl FnOnce(Isa) -> R) -> R {
            body(Isa { fma: true })
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<R>(body: impl FnOnce(Isa) -> R) -> R {
            body(Isa { fma: true })
        }
        match Level::current() {
            // SAFETY: the current level is one whose features were detected.
            Level::Avx512 if const { has_widest(E::DTYPE) } => return unsafe { avx512(body) },
            // SAFETY: as above.
            Level::Avx512 | Level::Avx2 => return unsafe { avx2(body) },
            Level::Baseline => {}
        }
    }
    body(Isa::BASELINE)
}
