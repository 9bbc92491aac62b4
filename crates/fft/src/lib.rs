//! Cached plans for unnormalised Fourier transforms.
//!
//! rustfft's algorithms are generic, and so are compiled in the crate that names their types. Naming them here keeps
//! them out of every rebuild of the engine.

use std::cell::RefCell;
use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftPlanner};

/// A thread's plans are dropped once their lengths add up to more than this.
const KEPT_LENGTH: usize = 1 << 21;

/// A floating-point type that transforms compute in. Lengths are at least 1.
pub trait Precision: rustfft::FftNum {
    fn complex_plan(len: usize, inverse: bool) -> Arc<dyn Fft<Self>>;
    fn from_real_plan(len: usize) -> Arc<dyn RealToComplex<Self>>;
    fn to_real_plan(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

struct Planners<T: rustfft::FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: Vec<usize>,
}

impl<T: rustfft::FftNum> Planners<T> {
    fn new() -> Self {
        Planners { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: Vec::new() }
    }

    /// The planners keep all that they have made, so they are replaced when that grows large.
    fn ready_for(&mut self, len: usize) -> &mut Self {
        if !self.lengths.contains(&len) {
            if self.lengths.iter().sum::<usize>() > KEPT_LENGTH {
                *self = Planners::new();
            }
            self.lengths.push(len);
        }
        self
    }
}

macro_rules! precision {
    ($T:ty, $PLANNERS:ident) => {
        thread_local!(static $PLANNERS: RefCell<Planners<$T>> = RefCell::new(Planners::new()));

        impl Precision for $T {
            #[inline(never)]
            fn complex_plan(len: usize, inverse: bool) -> Arc<dyn Fft<$T>> {
                let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
                $PLANNERS.with_borrow_mut(|planners| planners.ready_for(len).complex.plan_fft(len, direction))
            }

            #[inline(never)]
            fn from_real_plan(len: usize) -> Arc<dyn RealToComplex<$T>> {
                $PLANNERS.with_borrow_mut(|planners| planners.ready_for(len).real.plan_fft_forward(len))
            }

            #[inline(never)]
            fn to_real_plan(len: usize) -> Arc<dyn ComplexToReal<$T>> {
                $PLANNERS.with_borrow_mut(|planners| planners.ready_for(len).real.plan_fft_inverse(len))
            }
        }
    };
}

precision!(f32, SINGLE);
precision!(f64, DOUBLE);
