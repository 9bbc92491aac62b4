//! The vectors of NEON, which every aarch64 processor has.

use std::arch::aarch64::*;

use super::Matrix;
use super::vector::{Dividing, FloatVector, Vector};
use crate::backend::cpu::cast::neon::widened_halves;

macro_rules! vector {
    (
        $name:ident($register:ty) of $element:ty, $transpose:ident,
        [$splat:ident, $load:ident, $store:ident, $add:ident, $sub:ident, $mul:ident, $add_products:ident]
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name($register);

        impl Vector for $name {
            type Element = $element;
            const LANES: usize = 16 / size_of::<$element>();
            const TILE_VECTORS: usize = 4;
            const SQUARE: usize = Self::LANES;

            #[inline(never)]
            unsafe fn compiled(body: impl FnOnce()) {
                body()
            }

            methods! {
                fn splat(value: $element) -> Self = Self($splat(value));
                fn load(from: *const $element) -> Self = Self($load(from));
                fn store(self, to: *mut $element) = $store(to, self.0);
                fn load_first(from: *const $element, count: usize) -> Self = {
                    let lanes: [_; Self::LANES] = std::array::from_fn(|at| if at < count { *from.add(at) } else { 0.0 });
                    Self::load(lanes.as_ptr())
                };
                fn store_first(self, to: *mut $element, count: usize) = {
                    let mut lanes = [0.0; Self::LANES];
                    self.store(lanes.as_mut_ptr());
                    (0..Self::LANES).filter(|&at| at < count).for_each(|at| *to.add(at) = lanes[at])
                };
                fn plus(self, other: Self) -> Self = Self($add(self.0, other.0));
                fn minus(self, other: Self) -> Self = Self($sub(self.0, other.0));
                fn times(self, other: Self) -> Self = Self($mul(self.0, other.0));
                fn times_plus(self, factor: Self, addend: Self) -> Self = Self($add_products(addend.0, self.0, factor.0));
                fn transpose(from: Matrix<$element>, to: Matrix<$element>) = $transpose(from, to);
            }
        }
    };
    ($name:ident, $add_products:ident) => {
        vector! {
            $name(float32x4_t) of f32, transpose_4x4,
            [vdupq_n_f32, vld1q_f32, vst1q_f32, vaddq_f32, vsubq_f32, vmulq_f32, $add_products]
        }
    };
}

vector!(F32x4, vfmaq_f32);
vector! {
    F64x2(float64x2_t) of f64, transpose_2x2,
    [vdupq_n_f64, vld1q_f64, vst1q_f64, vaddq_f64, vsubq_f64, vmulq_f64, vfmaq_f64]
}
// Each lane holds a pair of half-precision values. They serve only dot products.
vector!(Bf16x8, add_bf16_products);
vector!(F16x8, add_f16_products);

impl FloatVector for F32x4 {
    methods! {
        fn clamp(self, low: Self, high: Self) -> Self = {
            let raised = vbslq_f32(vcgtq_f32(low.0, self.0), low.0, self.0);
            Self(vbslq_f32(vcltq_f32(high.0, raised), high.0, raised))
        };
    }
}

impl Dividing for F32x4 {
    methods! { fn over(self, divisor: Self) -> Self = Self(vdivq_f32(self.0, divisor.0)); }
}

impl Dividing for F64x2 {
    methods! { fn over(self, divisor: Self) -> Self = Self(vdivq_f64(self.0, divisor.0)); }
}

methods! {
    fn widened_bf16(pairs: float32x4_t) -> [float32x4_t; 2] = {
        let words = vreinterpretq_u32_f32(pairs);
        [vreinterpretq_f32_u32(vshlq_n_u32::<16>(words)), vreinterpretq_f32_u32(vandq_u32(words, vdupq_n_u32(!0 << 16)))]
    };

    fn add_bf16_products(sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t = {
        let (a, b) = (widened_bf16(a), widened_bf16(b));
        vfmaq_f32(vfmaq_f32(sums, a[0], b[0]), a[1], b[1])
    };

    fn add_f16_products(sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t = {
        let (a, b) = (widened_halves(vreinterpretq_u16_f32(a)), widened_halves(vreinterpretq_u16_f32(b)));
        vfmaq_f32(vfmaq_f32(sums, a[0], b[0]), a[1], b[1])
    };

    fn transpose_4x4(from: Matrix<f32>, to: Matrix<f32>) = {
        let [a, b, c, d] = [0, 1, 2, 3].map(|col| vld1q_f32(from.at(0, col)));
        for (row, left, right) in [(0, vzip1q_f32(a, c), vzip1q_f32(b, d)), (2, vzip2q_f32(a, c), vzip2q_f32(b, d))] {
            vst1q_f32(to.at(row, 0), vzip1q_f32(left, right));
            vst1q_f32(to.at(row + 1, 0), vzip2q_f32(left, right));
        }
    };

    fn transpose_2x2(from: Matrix<f64>, to: Matrix<f64>) = {
        let (a, b) = (vld1q_f64(from.at(0, 0)), vld1q_f64(from.at(0, 1)));
        vst1q_f64(to.at(0, 0), vzip1q_f64(a, b));
        vst1q_f64(to.at(1, 0), vzip2q_f64(a, b))
    };
}
