//! Cached plans for unnormalised Fourier transforms.
//!
//! rustfft's algorithms are generic, and so are compiled in the crate that names their types. Naming them here keeps
//! them out of every rebuild of the engine.

use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftPlanner};

/// The plans of one precision are dropped once their lengths add up to more than this.
const KEPT_LENGTH: usize = 1 << 21;

/// Tells whether this many bytes could be allocated.
pub type HasRoom = fn(usize) -> bool;

/// A floating-point type that transforms compute in. Lengths are at least 1. There is no plan if there is no room.
pub trait Precision: rustfft::FftNum {
    fn complex_plan(plans: &mut Plans, len: usize, inverse: bool, has_room: HasRoom) -> Option<Arc<dyn Fft<Self>>>;
    fn from_real_plan(plans: &mut Plans, len: usize, has_room: HasRoom) -> Option<Arc<dyn RealToComplex<Self>>>;
    fn to_real_plan(plans: &mut Plans, len: usize, has_room: HasRoom) -> Option<Arc<dyn ComplexToReal<Self>>>;
}

/// The plans that have been made.
pub struct Plans {
    single: Planners<f32>,
    double: Planners<f64>,
}

impl Default for Plans {
    #[inline(never)]
    fn default() -> Plans {
        Plans { single: Planners::new(), double: Planners::new() }
    }
}

impl Plans {
    /// An estimate, from above.
    pub fn bytes(&self) -> usize {
        self.single.bytes + self.double.bytes
    }
}

#[derive(PartialEq)]
enum Form {
    Complex(FftDirection),
    FromReal,
    ToReal,
}

/// The most complex numbers that planning holds at once. Small factors need only twiddles; the rest of the length may
/// go through Bluestein's algorithm, whose several tables are each up to four times as long.
fn numbers_to_plan(len: usize) -> usize {
    let mut rest = len;
    for factor in [2, 3, 5, 7, 11] {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
    }
    len.saturating_mul(3).saturating_add(rest.saturating_mul(16))
}

struct Planners<T: rustfft::FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    made: Vec<(usize, Form)>,
    bytes: usize,
}

impl<T: rustfft::FftNum> Planners<T> {
    fn new() -> Self {
        Planners { complex: FftPlanner::new(), real: RealFftPlanner::new(), made: Vec::new(), bytes: 0 }
    }

    /// The planners keep all that they have made, so they are replaced when that grows large.
    fn ready_for(&mut self, len: usize, form: Form, has_room: HasRoom) -> Option<&mut Self> {
        let wanted = (len, form);
        if !self.made.contains(&wanted) {
            let bytes = numbers_to_plan(len).saturating_mul(2 * size_of::<T>());
            let others: usize = self.made.iter().map(|made| made.0).filter(|&other| other != len).sum();
            if others > KEPT_LENGTH || !has_room(bytes) {
                *self = Planners::new();
                has_room(bytes).then_some(())?;
            }
            self.made.push(wanted);
            self.bytes += bytes;
        }
        Some(self)
    }
}

macro_rules! precision {
    ($T:ty, $planners:ident) => {
        impl Precision for $T {
            #[inline(never)]
            fn complex_plan(
                plans: &mut Plans,
                len: usize,
                inverse: bool,
                has_room: HasRoom,
            ) -> Option<Arc<dyn Fft<$T>>> {
                let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
                Some(
                    plans
                        .$planners
                        .ready_for(len, Form::Complex(direction), has_room)?
                        .complex
                        .plan_fft(len, direction),
                )
            }

            #[inline(never)]
            fn from_real_plan(plans: &mut Plans, len: usize, has_room: HasRoom) -> Option<Arc<dyn RealToComplex<$T>>> {
                Some(plans.$planners.ready_for(len, Form::FromReal, has_room)?.real.plan_fft_forward(len))
            }

            #[inline(never)]
            fn to_real_plan(plans: &mut Plans, len: usize, has_room: HasRoom) -> Option<Arc<dyn ComplexToReal<$T>>> {
                Some(plans.$planners.ready_for(len, Form::ToReal, has_room)?.real.plan_fft_inverse(len))
            }
        }
    };
}

precision!(f32, single);
precision!(f64, double);
