//! The AVX2 and AVX-512 vectors.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::Matrix;
use super::vector::{Dividing, FloatVector, Vector, Window};

macro_rules! vector {
    ($name:ident($register:ty) of $element:ty, $features:literal, $transpose:ident,
     [$splat:ident, $load:ident, $store:ident, $add:ident, $sub:ident, $mul:ident, $fmadd:ident], $($rest:tt)*) => {
        #[derive(Clone, Copy)]
        pub struct $name($register);

        impl Vector for $name {
            type Element = $element;
            const LANES: usize = size_of::<$register>() / size_of::<$element>();
            const SQUARE: usize = size_of::<__m256>() / size_of::<$element>();

            #[target_feature(enable = $features)]
            #[inline(never)]
            unsafe fn compiled(body: impl FnOnce()) {
                body()
            }
            methods! {
                fn splat(value: $element) -> Self = Self($splat(value));
                fn load(from: *const $element) -> Self = Self($load(from));
                fn store(self, to: *mut $element) = $store(to, self.0);
                fn plus(self, other: Self) -> Self = Self($add(self.0, other.0));
                fn minus(self, other: Self) -> Self = Self($sub(self.0, other.0));
                fn times(self, other: Self) -> Self = Self($mul(self.0, other.0));
                fn times_plus(self, factor: Self, addend: Self) -> Self = Self($fmadd(self.0, factor.0, addend.0));
                fn transpose(from: Matrix<$element>, to: Matrix<$element>) = $transpose(from, to);
            }
            $($rest)*
        }
    };
}

vector! {
    F32x8(__m256) of f32, "avx2,fma", transpose_8x8,
    [_mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_fmadd_ps],
    const TILE_VECTORS: usize = 2;
    methods! {
        fn load_first(from: *const f32, count: usize) -> Self = Self(_mm256_maskload_ps(from, first_words(count)));
        fn store_first(self, to: *mut f32, count: usize) = _mm256_maskstore_ps(to, first_words(count), self.0);
        fn totals(v: [Self; 8]) -> [f32; 8] = {
            let low = neighbour_sums(neighbour_sums(v[0].0, v[1].0), neighbour_sums(v[2].0, v[3].0));
            let high = neighbour_sums(neighbour_sums(v[4].0, v[5].0), neighbour_sums(v[6].0, v[7].0));
            let crossed = _mm256_permute2f128_ps::<0x21>(low, high);
            transmute::<__m256, [f32; 8]>(_mm256_add_ps(_mm256_blend_ps::<0xf0>(low, high), crossed))
        };
        fn load_pairs(from: *const f32, window: Window) -> [Self; 2] = {
            let low = _mm256_maskload_ps(from, marked_words(window));
            let high = _mm256_maskload_ps(from.wrapping_add(8), marked_words(window >> 8));
            let even = middle_swapped(_mm256_shuffle_ps::<0b10_00_10_00>(low, high));
            [Self(even), Self(middle_swapped(_mm256_shuffle_ps::<0b11_01_11_01>(low, high)))]
        };
        fn store_pairs(pair: [Self; 2], to: *mut f32, window: Window) = {
            let (even, odd) = (middle_swapped(pair[0].0), middle_swapped(pair[1].0));
            store_marked(to, window, _mm256_unpacklo_ps(even, odd));
            store_marked(to.wrapping_add(8), window >> 8, _mm256_unpackhi_ps(even, odd));
        };
        fn load_alternate(from: *const f32, count: usize) -> Self = {
            let low = _mm256_maskload_ps(from, first_words(2 * count - 1));
            let high = _mm256_maskload_ps(from.wrapping_add(8), first_words((2 * count).saturating_sub(9)));
            Self(middle_swapped(_mm256_shuffle_ps::<0b10_00_10_00>(low, high)))
        };
    }
}

vector! {
    F64x4(__m256d) of f64, "avx2,fma", transpose_4x4,
    [_mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_fmadd_pd],
    const TILE_VECTORS: usize = 2;
    methods! {
        fn load_first(from: *const f64, count: usize) -> Self = Self(_mm256_maskload_pd(from, first_words(2 * count)));
        fn store_first(self, to: *mut f64, count: usize) = _mm256_maskstore_pd(to, first_words(2 * count), self.0);
        fn load_alternate(from: *const f64, count: usize) -> Self = {
            let low = _mm256_maskload_pd(from, first_words(4 * count - 2));
            let high = _mm256_maskload_pd(from.wrapping_add(4), first_words((4 * count).saturating_sub(10)));
            Self(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_unpacklo_pd(low, high)))
        };
    }
}

vector! {
    F32x16(__m512) of f32, "avx512f,avx512dq,avx512vl", transpose_8x8,
    [_mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_fmadd_ps],
    const TILE_VECTORS: usize = 4;
    const BLOCK_BYTES: usize = 512 << 10;
    methods! {
        fn load_first(from: *const f32, count: usize) -> Self = Self(_mm512_maskz_loadu_ps(first_bits(count), from));
        fn store_first(self, to: *mut f32, count: usize) = _mm512_mask_storeu_ps(to, first_bits(count), self.0);
        fn load_pairs(from: *const f32, window: Window) -> [Self; 2] = {
            let low = _mm512_maskz_loadu_ps(window as u16, from);
            let high = _mm512_maskz_loadu_ps((window >> 16) as u16, from.wrapping_add(16));
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            [Self(_mm512_permutex2var_ps(low, even, high)), Self(_mm512_permutex2var_ps(low, odd, high))]
        };
        fn store_pairs(pair: [Self; 2], to: *mut f32, window: Window) = {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let (high, [Self(even), Self(odd)]) = (_mm512_add_epi32(low, _mm512_set1_epi32(8)), pair);
            _mm512_mask_storeu_ps(to, window as u16, _mm512_permutex2var_ps(even, low, odd));
            _mm512_mask_storeu_ps(to.wrapping_add(16), (window >> 16) as u16, _mm512_permutex2var_ps(even, high, odd));
        };
        fn load_alternate(from: *const f32, count: usize) -> Self = {
            let read = u32::MAX >> (33 - 2 * count);
            let low = _mm512_maskz_loadu_ps(read as u16, from);
            let high = _mm512_maskz_loadu_ps((read >> 16) as u16, from.wrapping_add(16));
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            Self(_mm512_permutex2var_ps(low, even, high))
        };
    }
}

vector! {
    F64x8(__m512d) of f64, "avx512f,avx512dq,avx512vl", transpose_4x4,
    [_mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_fmadd_pd],
    const TILE_VECTORS: usize = 4;
    const BLOCK_BYTES: usize = 512 << 10;
    methods! {
        fn load_first(from: *const f64, count: usize) -> Self =
            Self(_mm512_maskz_loadu_pd(first_bits(count) as u8, from));
        fn store_first(self, to: *mut f64, count: usize) = _mm512_mask_storeu_pd(to, first_bits(count) as u8, self.0);
    }
}

macro_rules! dividing {
    ($($name:ident by $div:ident),+) => {$(
        impl Dividing for $name {
            methods! { fn over(self, divisor: Self) -> Self = Self($div(self.0, divisor.0)); }
        }
    )+};
}
dividing!(F32x8 by _mm256_div_ps, F64x4 by _mm256_div_pd, F32x16 by _mm512_div_ps, F64x8 by _mm512_div_pd);

// These instructions give their second operand unless the first wins.
impl FloatVector for F32x8 {
    methods! { fn clamp(self, low: Self, high: Self) -> Self = Self(_mm256_min_ps(high.0, _mm256_max_ps(low.0, self.0))); }
}

impl FloatVector for F32x16 {
    methods! { fn clamp(self, low: Self, high: Self) -> Self = Self(_mm512_min_ps(high.0, _mm512_max_ps(low.0, self.0))); }
}

/// Integers, which are moved as the floats of their size are.
macro_rules! integers {
    ($name:ident of $element:ty, like $floats:ident, [$splat:ident, $add:ident, $sub:ident, $mul:ident]) => {
        #[derive(Clone, Copy)]
        pub struct $name(__m256i);

        impl Vector for $name {
            type Element = $element;
            const LANES: usize = $floats::LANES;
            const SQUARE: usize = $floats::SQUARE;
            const TILE_VECTORS: usize = $floats::TILE_VECTORS;

            methods! {
                fn compiled(body: impl FnOnce()) = $floats::compiled(body);
                fn splat(value: $element) -> Self = Self($splat(value));
                fn load(from: *const $element) -> Self = Self(_mm256_loadu_si256(from.cast()));
                fn store(self, to: *mut $element) = _mm256_storeu_si256(to.cast(), self.0);
                fn load_first(from: *const $element, count: usize) -> Self =
                    transmute::<$floats, Self>($floats::load_first(from.cast(), count));
                fn load_alternate(from: *const $element, count: usize) -> Self =
                    transmute::<$floats, Self>($floats::load_alternate(from.cast(), count));
                fn store_first(self, to: *mut $element, count: usize) =
                    transmute::<Self, $floats>(self).store_first(to.cast(), count);
                fn plus(self, other: Self) -> Self = Self($add(self.0, other.0));
                fn minus(self, other: Self) -> Self = Self($sub(self.0, other.0));
                fn times(self, other: Self) -> Self = Self($mul(self.0, other.0));
                fn times_plus(self, factor: Self, addend: Self) -> Self = self.times(factor).plus(addend);
                fn transpose(from: Matrix<$element>, to: Matrix<$element>) = $floats::transpose(from.cast(), to.cast());
            }
        }
    };
}
integers!(I32x8 of i32, like F32x8, [_mm256_set1_epi32, _mm256_add_epi32, _mm256_sub_epi32, _mm256_mullo_epi32]);
integers!(I64x4 of i64, like F64x4, [_mm256_set1_epi64x, _mm256_add_epi64, _mm256_sub_epi64, wrapping_products]);

/// Sums in `float32` of the products of pairs of half-precision values, which are moved as if each were a `float32`.
macro_rules! paired {
    ($name:ident($register:ty) like $plain:ident, $features:literal, $operations:tt) => {
        vector! {
            $name($register) of f32, $features, transpose_8x8, $operations,
            const TILE_VECTORS: usize = $plain::TILE_VECTORS;
            const BLOCK_BYTES: usize = $plain::BLOCK_BYTES;
            methods! {
                fn load_first(from: *const f32, count: usize) -> Self = Self($plain::load_first(from, count).0);
                fn store_first(self, to: *mut f32, count: usize) = $plain(self.0).store_first(to, count);
            }
        }
    };
    ($name:ident, 512, $add_products:ident) => {
        paired!($name(__m512) like F32x16, "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16",
            [_mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps,
                $add_products]);
    };
    ($name:ident, 256, $add_products:ident) => {
        paired!($name(__m256) like F32x8, "avx2,fma,f16c",
            [_mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps,
                $add_products]);
    };
}
paired!(Bf16x32, 512, add_bf16_products);
paired!(Bf16x16, 256, add_bf16x16_products);
// The products of these land in other lanes than their pairs, so they serve only dot products.
paired!(F16x32, 512, add_f16_products);
paired!(F16x16, 256, add_f16x16_products);

#[inline(always)]
fn first_bits(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

// Both transpositions load half registers, which leaves only the cheap shuffles within each half.
methods! {
    fn first_words(count: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));

    fn wrapping_products(a: __m256i, b: __m256i) -> __m256i = {
        let (a_high, b_high) = (_mm256_srli_epi64::<32>(a), _mm256_srli_epi64::<32>(b));
        let crossed = _mm256_add_epi64(_mm256_mul_epu32(a_high, b), _mm256_mul_epu32(a, b_high));
        _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64::<32>(crossed))
    };

    fn add_bf16_products(a: __m512, b: __m512, sums: __m512) -> __m512 =
        _mm512_dpbf16_ps(sums, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b));

    fn widened_halves(pairs: __m512) -> [__m512; 2] = {
        let words = _mm512_castps_si512(pairs);
        [_mm512_cvtph_ps(_mm512_castsi512_si256(words)), _mm512_cvtph_ps(_mm512_extracti64x4_epi64::<1>(words))]
    };

    fn add_f16_products(a: __m512, b: __m512, sums: __m512) -> __m512 = {
        let (a, b) = (widened_halves(a), widened_halves(b));
        _mm512_fmadd_ps(a[1], b[1], _mm512_fmadd_ps(a[0], b[0], sums))
    };

    fn widened_bf16x16(pairs: __m256) -> [__m256; 2] = {
        let words = _mm256_castps_si256(pairs);
        let (even, odd) = (_mm256_slli_epi32::<16>(words), _mm256_and_si256(words, _mm256_set1_epi32(-1 << 16)));
        [_mm256_castsi256_ps(even), _mm256_castsi256_ps(odd)]
    };

    fn add_bf16x16_products(a: __m256, b: __m256, sums: __m256) -> __m256 = {
        let (a, b) = (widened_bf16x16(a), widened_bf16x16(b));
        _mm256_fmadd_ps(a[1], b[1], _mm256_fmadd_ps(a[0], b[0], sums))
    };

    fn widened_f16x16(pairs: __m256) -> [__m256; 2] = {
        let words = _mm256_castps_si256(pairs);
        [_mm256_cvtph_ps(_mm256_castsi256_si128(words)), _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(words))]
    };

    fn add_f16x16_products(a: __m256, b: __m256, sums: __m256) -> __m256 = {
        let (a, b) = (widened_f16x16(a), widened_f16x16(b));
        _mm256_fmadd_ps(a[1], b[1], _mm256_fmadd_ps(a[0], b[0], sums))
    };

    fn marked_words(window: Window) -> __m256i =
        _mm256_sllv_epi32(_mm256_set1_epi32(window as i32), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));

    fn store_marked(to: *mut f32, window: Window, values: __m256) = match window as u8 {
        // A masked store is slow on some processors.
        u8::MAX => _mm256_storeu_ps(to, values),
        _ => _mm256_maskstore_ps(to, marked_words(window), values),
    };

    fn neighbour_sums(a: __m256, b: __m256) -> __m256 =
        _mm256_add_ps(_mm256_shuffle_ps::<0b10_00_10_00>(a, b), _mm256_shuffle_ps::<0b11_01_11_01>(a, b));

    fn middle_swapped(quarters: __m256) -> __m256 =
        _mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(quarters)));

    fn transpose_8x8(from: Matrix<f32>, to: Matrix<f32>) = for row in [0, 4] {
        let mut cols = [_mm256_setzero_ps(); 4];
        for (col, halves) in cols.iter_mut().enumerate() {
            *halves = _mm256_loadu2_m128(from.at(row, col + 4), from.at(row, col));
        }
        let low = (_mm256_unpacklo_ps(cols[0], cols[1]), _mm256_unpacklo_ps(cols[2], cols[3]));
        let high = (_mm256_unpackhi_ps(cols[0], cols[1]), _mm256_unpackhi_ps(cols[2], cols[3]));
        for (row, (left, right)) in [(row, low), (row + 2, high)] {
            _mm256_storeu_ps(to.at(row, 0), _mm256_shuffle_ps::<0b01_00_01_00>(left, right));
            _mm256_storeu_ps(to.at(row + 1, 0), _mm256_shuffle_ps::<0b11_10_11_10>(left, right));
        }
    };

    fn transpose_4x4(from: Matrix<f64>, to: Matrix<f64>) = for row in [0, 2] {
        let even = _mm256_loadu2_m128d(from.at(row, 2), from.at(row, 0));
        let odd = _mm256_loadu2_m128d(from.at(row, 3), from.at(row, 1));
        _mm256_storeu_pd(to.at(row, 0), _mm256_unpacklo_pd(even, odd));
        _mm256_storeu_pd(to.at(row + 1, 0), _mm256_unpackhi_pd(even, odd));
    };
}
