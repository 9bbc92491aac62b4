//! Values as unsigned keys, so that one total order serves every dtype.

use crate::dtype::Element;
use crate::formula::extremum::Extreme;
use crate::formula::kernel::tuned_for;

pub trait Keyed: Element + Extreme {
    /// Orders as the values do, with both zeros equal and NaN last. Only the element's own width is used.
    fn key(self) -> u64;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// Compares its key with another in the element's own width, which fills a vector better.
    #[inline(always)]
    fn is_below(self, key: u64) -> bool {
        if size_of::<Self>() == 4 { (self.key() as u32) < key as u32 } else { self.key() < key }
    }

    #[inline(always)]
    fn is_above(self, key: u64) -> bool {
        if size_of::<Self>() == 4 { self.key() as u32 > key as u32 } else { self.key() > key }
    }

    #[inline(always)]
    fn is_at(self, key: u64) -> bool {
        if size_of::<Self>() == 4 { self.key() as u32 == key as u32 } else { self.key() == key }
    }
}

macro_rules! keyed {
    ($($type:ty: |$x:ident| $key:expr;)+) => {$(
        impl Keyed for $type {
            #[inline(always)]
            fn key(self) -> u64 {
                let $x = self;
                $key
            }
        }
    )+};
}

keyed! {
    i32: |x| (x as u32 ^ 1 << 31).into();
    i64: |x| x as u64 ^ 1 << 63;
    u64: |x| x;
    // Negating keeps the low zeros of a number that has few digits, which a radix sort then skips.
    f32: |x| {
        let magnitude = x.abs().to_bits() as i32;
        (if x.is_nan() { 0x7fc << 20 } else if x < 0.0 { -magnitude } else { magnitude }).key()
    };
    f64: |x| {
        let magnitude = x.abs().to_bits() as i64;
        (if x.is_nan() { 0x7ff8 << 48 } else if x < 0.0 { -magnitude } else { magnitude }).key()
    };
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

/// The least and the greatest key.
#[inline(never)]
pub fn key_range<T: Keyed>(values: &[T]) -> [u64; 2] {
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            let (mut narrow, mut wide) = ([u32::MAX, 0], [u64::MAX, 0]);
            for value in values {
                let key = value.key();
                narrow = [narrow[0].min(key as u32), narrow[1].max(key as u32)];
                wide = [wide[0].min(key), wide[1].max(key)];
            }
            if size_of::<T>() == 4 { narrow.map(u64::from) } else { wide }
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

/// How many values pass, of fewer than 2^32.
#[inline(always)]
pub fn count<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> usize {
    let mut found = 0u32;
    for &value in values {
        found += u32::from(test(value));
    }
    found as usize
}

/// Visits the position of each value that passes. The tests run in vectors.
#[inline(always)]
pub fn for_each_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool, mut visit: impl FnMut(usize)) {
    #[inline(always)]
    fn marked<T: Copy>(block: &[T], test: &impl Fn(T) -> bool) -> u32 {
        let mut marks = 0;
        for (at, &value) in block.iter().enumerate() {
            marks |= u32::from(test(value)) << at;
        }
        marks
    }
    for (i, block) in values.chunks(32).enumerate() {
        let mut marks = match block.first_chunk::<32>() {
            Some(whole) => marked(whole, &test),
            None => marked(block, &test),
        };
        while marks != 0 {
            visit(32 * i + marks.trailing_zeros() as usize);
            marks &= marks - 1;
        }
    }
}

/// Working memory, or positions that are yet to be found, as words.
pub fn words<W: Words>(memory: &mut [W]) -> &mut [u64] {
    // SAFETY: these are the same bytes, aligned as well, and any bits are a valid integer.
    unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), size_of_val(memory) / size_of::<u64>()) }
}

/// Integers that are made of whole words.
pub trait Words {}
impl Words for i64 {}
impl Words for u128 {}
