//! The Rust type behind each dtype, and conversions among them.

pub use half::{bf16, f16};

use super::{DType, E4M3Fn, E4M3Fnuz, E5M2, E5M2Fnuz, E8M0Fnu, Scalar};

pub type C32 = num_complex::Complex<f16>;
pub type C64 = num_complex::Complex<f32>;
pub type C128 = num_complex::Complex<f64>;

/// A stored boolean. Foreign memory may hold any byte, which Rust's `bool` forbids; all but zero are true.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    #[inline(always)]
    pub const fn new(value: bool) -> Bool {
        Bool(value as u8)
    }

    #[inline(always)]
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl PartialEq for Bool {
    #[inline(always)]
    fn eq(&self, other: &Bool) -> bool {
        self.get() == other.get()
    }
}

impl PartialOrd for Bool {
    #[inline(always)]
    fn partial_cmp(&self, other: &Bool) -> Option<std::cmp::Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

#[cold]
#[inline(never)]
fn wide_to_float<T: Copy + 'static>(x: i128) -> T
where
    i128: num_traits::AsPrimitive<T>,
{
    num_traits::AsPrimitive::as_(x)
}

mod sealed {
    pub trait Sealed {}
}

/// A type that tensors store. Every bit pattern is a valid value.
pub trait Element: Copy + PartialEq + Send + Sync + sealed::Sealed + 'static {
    const DTYPE: DType;

    /// Converts as a C cast does: integers wrap, floats truncate, and an imaginary part is dropped.
    fn from_scalar(value: Scalar) -> Self;

    fn to_scalar(self) -> Scalar;

    #[inline(always)]
    fn cast<Target: Element>(self) -> Target {
        Target::from_scalar(self.to_scalar())
    }
}

macro_rules! elements {
    ($($type:ident: $dtype:ident),+; |$value:ident| $from:expr; |$element:ident| $to:expr) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn from_scalar($value: Scalar) -> Self {
                $from
            }

            #[inline(always)]
            #[allow(clippy::useless_conversion)] // it is needed for the narrower types
            fn to_scalar(self) -> Scalar {
                let $element = self;
                $to
            }
        }
    )+};
}

elements!(Bool: Bool; |value| Bool::new(value.is_nonzero()); |x| Scalar::Bool(x.get()));
elements!(u8: U8, u16: U16, u32: U32, i8: I8, i16: I16, i32: I32, i64: I64;
    |value| match value {
        Scalar::Int(x) => x as Self,
        other => other.real() as i64 as Self,
    };
    |x| Scalar::Int(x.into()));
elements!(u64: U64;
    |value| match value {
        Scalar::Int(x) => x as Self,
        other => other.real() as i128 as Self,
    };
    |x| Scalar::Int(x.into()));
elements!(f32: F32, f64: F64;
    |value| match value {
        // Converting 128 bits is a library call.
        Scalar::Int(x) => i64::try_from(x).map_or_else(|_| wide_to_float(x), |x| x as Self),
        other => other.real() as Self,
    };
    |x| Scalar::Float(x.into()));
elements!(f16: F16, bf16: BF16, E4M3Fn: E4M3Fn, E4M3Fnuz: E4M3Fnuz, E5M2: E5M2, E5M2Fnuz: E5M2Fnuz, E8M0Fnu: E8M0Fnu;
    |value| Self::from_f32(f32::from_scalar(value)); |x| Scalar::Float(x.to_f32().into()));
elements!(C32: C32;
    |value| { let z = C64::from_scalar(value); Self::new(f16::from_f32(z.re), f16::from_f32(z.im)) };
    |z| Scalar::Complex(C128::new(z.re.to_f64(), z.im.to_f64())));
elements!(C64: C64, C128: C128;
    |value| match value {
        Scalar::Complex(z) => Self::new(z.re as _, z.im as _),
        other => Self::new(Element::from_scalar(other), 0.0),
    };
    |z| Scalar::Complex(C128::new(z.re.into(), z.im.into())));

#[inline(always)]
pub(crate) fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// NaN wins, here and in [`lesser`].
#[inline(always)]
pub(crate) fn greater<T: PartialOrd + Copy>(x: T, y: T) -> T {
    if (x > y) | is_nan(x) { x } else { y }
}

#[inline(always)]
pub(crate) fn lesser<T: PartialOrd + Copy>(x: T, y: T) -> T {
    if (x < y) | is_nan(x) { x } else { y }
}

/// Evaluates an expression with a type alias bound to a dtype's element type.
///
/// `with_element!(dtype, T => body)` covers every dtype. `with_element!(dtype, T: Group => body)` covers a group of
/// the dtypes that kernels compute in, and gives `None` for the rest.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_element!(@match $dtype, $T, $body,
            [Bool U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64 C128 C32 E4M3Fn E4M3Fnuz E5M2 E5M2Fnuz E8M0Fnu])
    };
    ($dtype:expr, $T:ident: Bool => $body:expr) => { $crate::dtype::with_element!(@some $dtype, $T, $body, [Bool]) };
    ($dtype:expr, $T:ident: BF16 => $body:expr) => { $crate::dtype::with_element!(@some $dtype, $T, $body, [BF16]) };
    ($dtype:expr, $T:ident: Float => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [F32 F64])
    };
    ($dtype:expr, $T:ident: Complex => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [C64 C128])
    };
    ($dtype:expr, $T:ident: Inexact => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [F32 F64 C64 C128])
    };
    ($dtype:expr, $T:ident: Integer => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [U8 U16 U32 U64 I8 I16 I32 I64])
    };
    ($dtype:expr, $T:ident: Ordered => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [Bool U8 U16 U32 U64 I8 I16 I32 I64 F32 F64])
    };
    ($dtype:expr, $T:ident: Any => $body:expr) => {
        $crate::dtype::with_element!(@some $dtype, $T, $body, [Bool U8 U16 U32 U64 I8 I16 I32 I64 F32 F64 C64 C128])
    };
    (@some $dtype:expr, $T:ident, $body:expr, $members:tt) => {
        $crate::dtype::with_element!(@match $dtype, $T, Some($body), $members _ => None)
    };
    (@match $dtype:expr, $T:ident, $body:expr, [$($member:ident)+] $($rest:tt)*) => {
        match $dtype {
            $($crate::dtype::DType::$member => {
                type $T = $crate::dtype::with_element!(@type $member);
                $body
            })+
            $($rest)*
        }
    };
    (@type U8) => { u8 };
    (@type U16) => { u16 };
    (@type U32) => { u32 };
    (@type U64) => { u64 };
    (@type I8) => { i8 };
    (@type I16) => { i16 };
    (@type I32) => { i32 };
    (@type I64) => { i64 };
    (@type F16) => { $crate::dtype::f16 };
    (@type BF16) => { $crate::dtype::bf16 };
    (@type F32) => { f32 };
    (@type F64) => { f64 };
    (@type $same:ident) => { $crate::dtype::$same };
}
pub(crate) use with_element;
