//! Values as integer keys, so that one total order serves every dtype.

use std::hint::select_unpredictable;

use num_traits::{Bounded, PrimInt};

use crate::dtype::Element;
use crate::formula::extremum::Extreme;
use crate::formula::kernel::tuned_for;

/// A signed integer, since those are what vectors compare.
pub trait Key: Element + PrimInt + Default {
    fn one_if(condition: bool) -> Self;
}

impl Key for i32 {
    #[inline(always)]
    fn one_if(condition: bool) -> i32 {
        condition.into()
    }
}

impl Key for i64 {
    #[inline(always)]
    fn one_if(condition: bool) -> i64 {
        condition.into()
    }
}

pub trait Keyed: Element + Extreme {
    type Key: Key;

    /// Orders as the values do, with both zeros equal and NaN last.
    fn key(self) -> Self::Key;

    /// The key, counted from the least of its width.
    #[inline(always)]
    fn unsigned_key(self) -> u64 {
        unsigned(self.key())
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

#[inline(always)]
fn unsigned<K: Key>(key: K) -> u64 {
    if size_of::<K>() == 4 { (key.cast::<u32>() ^ 1 << 31).into() } else { key.cast::<u64>() ^ 1 << 63 }
}

macro_rules! keyed {
    ($($type:ty: $key:ty, |$x:ident| $formula:expr;)+) => {$(
        impl Keyed for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                let $x = self;
                $formula
            }
        }
    )+};
}

/// Negating the magnitude keeps the low zeros of a number that has few digits, which a radix sort then skips.
macro_rules! signed_magnitude {
    ($x:ident: $float:ty, $key:ty) => {{
        let bits = $x.to_bits() as $key;
        let (magnitude, sign) = (bits & <$key>::MAX, bits >> (<$key>::BITS - 1));
        let infinity = <$float>::INFINITY.to_bits() as $key;
        select_unpredictable(magnitude > infinity, infinity | infinity >> 1, (magnitude ^ sign) - sign)
    }};
}

keyed! {
    i32: i32, |x| x;
    i64: i64, |x| x;
    u64: i64, |x| x as i64 ^ i64::MIN;
    f32: i32, |x| signed_magnitude!(x: f32, i32);
    f64: i64, |x| signed_magnitude!(x: f64, i64);
}

/// Binds `$T` to a [`Keyed`] type that holds every value of a real dtype.
macro_rules! with_keyed {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_keyed!($dtype.computed(), $T, $body, F32 => f32, F64 => f64, U64 => u64, I64 | U32 => i64)
    };
    ($dtype:expr, $T:ident, $body:expr, $($($member:ident)|+ => $type:ty),+) => {
        match $dtype {
            $($($crate::dtype::DType::$member)|+ => {
                type $T = $type;
                $body
            })+
            _ => {
                type $T = i32;
                $body
            }
        }
    };
}
pub(in crate::backend::cpu) use with_keyed;

/// The least and the greatest unsigned key.
#[inline(never)]
pub fn key_range<T: Keyed>(values: &[T]) -> [u64; 2] {
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let (mut least, mut greatest) = (T::Key::max_value(), T::Key::min_value());
            for value in values {
                (least, greatest) = (least.min(value.key()), greatest.max(value.key()));
            }
            [unsigned(least), unsigned(greatest)]
        },
    )
}

/// Has no early exit, so that it vectorises.
#[inline(always)]
pub fn any<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    let mut found = false;
    for &value in values {
        found |= test(value);
    }
    found
}

/// How many values pass, of fewer than 2^31. The count is as wide as they are, so that no vector is repacked.
#[inline(always)]
pub fn count<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> usize {
    let (mut narrow, mut wide) = (0u32, 0u64);
    for &value in values {
        (narrow, wide) = (narrow + u32::from(test(value)), wide + u64::from(test(value)));
    }
    if size_of::<T>() == 8 { wide as usize } else { narrow as usize }
}

/// Visits the position of each value that passes. The tests run in vectors.
#[inline(always)]
pub fn for_each_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool, mut visit: impl FnMut(usize)) {
    let mut flags = [0u8; 256];
    for (i, block) in values.chunks(256).enumerate() {
        for (flag, &value) in flags.iter_mut().zip(block) {
            *flag = test(value).into();
        }
        flags[block.len()..].fill(0);
        for (j, flags) in flags.as_chunks::<64>().0.iter().enumerate() {
            let mut marks = 0;
            for (k, &bytes) in flags.as_chunks::<8>().0.iter().enumerate() {
                // The product gathers the low bit of each byte.
                marks |= u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * k);
            }
            while marks != 0 {
                visit(256 * i + 64 * j + marks.trailing_zeros() as usize);
                marks &= marks - 1;
            }
        }
    }
}

/// Integers that are made of whole words.
pub trait Words {}
impl Words for i64 {}
impl Words for u64 {}
impl Words for u128 {}

/// Working memory, or positions that are yet to be found, as other integers.
#[inline(always)]
pub fn recast<W: Words, E: Element>(memory: &mut [W]) -> &mut [E] {
    const { assert!(align_of::<E>() <= align_of::<W>()) };
    // SAFETY: these are the same bytes, aligned as well, and any bits are valid in both.
    unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), size_of_val(memory) / size_of::<E>()) }
}

#[inline(always)]
pub fn words<W: Words>(memory: &mut [W]) -> &mut [u64] {
    recast(memory)
}
