use std::fmt;

use super::{C128, Category, DType, Element, with_element};
use crate::error::Result;

/// A number that belongs to no tensor. Integers are wide enough for both `int64` and `uint64`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, u64)] // the padding after a one-byte tag is moved in odd pieces, which stalls every call
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(C128),
}

impl Scalar {
    /// The dtype of a tensor made from this number alone.
    pub fn dtype(self) -> DType {
        match self {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Int(_) => DType::I64,
            Scalar::Float(_) => DType::default_float(),
            Scalar::Complex(_) => DType::default_float().complex(),
        }
    }

    /// The real part, rounded to `f64`.
    #[inline(always)]
    pub fn real(self) -> f64 {
        match self {
            Scalar::Bool(x) => f64::from(u8::from(x)),
            Scalar::Int(_) => f64::from_scalar(self),
            Scalar::Float(x) => x,
            Scalar::Complex(z) => z.re,
        }
    }

    #[inline(always)]
    pub fn is_nonzero(self) -> bool {
        match self {
            Scalar::Bool(x) => x,
            Scalar::Int(x) => x != 0,
            Scalar::Float(x) => x != 0.0,
            Scalar::Complex(z) => z.re != 0.0 || z.im != 0.0,
        }
    }

    /// Whether this is `value`, whatever its kind.
    pub(crate) fn equals(self, value: f64) -> bool {
        C128::from_scalar(self) == C128::from(value)
    }

    /// The value that an element of `dtype` would hold.
    pub(crate) fn cast(self, dtype: DType) -> Scalar {
        with_element!(dtype, T => T::from_scalar(self).to_scalar())
    }

    /// Whether `dtype` can hold this number, give or take rounding and a fraction.
    pub fn fits(self, dtype: DType) -> bool {
        match (self, dtype.category()) {
            (_, Category::Bool | Category::Complex) | (Scalar::Bool(_), _) => true,
            (Scalar::Int(_), _) if matches!(dtype, DType::F32 | DType::F64) => true,
            (Scalar::Complex(z), _) => z.im == 0.0 && Scalar::Float(z.re).fits(dtype),
            (Scalar::Float(x), Category::Integer) => x.is_finite() && Scalar::Int(x as i128).fits(dtype),
            (Scalar::Int(x), Category::Integer) => (dtype.integer_range().0..=dtype.integer_range().1).contains(&x),
            (_, Category::Float) => !self.real().is_finite() || self.cast(dtype).real().is_finite(),
        }
    }

    /// Refuses a number that `dtype` cannot hold. As in PyTorch, `-1` still stands for an unsigned dtype's maximum.
    pub fn check_fits(self, dtype: DType) -> Result<()> {
        let wraps = matches!(self, Scalar::Int(x) if x < 0 && !dtype.is_signed() && Scalar::Int(-x).fits(dtype));
        ensure!(wraps || self.fits(dtype), Runtime, "expected a value that fits {dtype} without overflow, got {self}");
        Ok(())
    }
}

macro_rules! scalar_from {
    ($($type:ty => |$x:ident| $scalar:expr),+) => {$(
        impl From<$type> for Scalar {
            fn from($x: $type) -> Scalar {
                $scalar
            }
        }
    )+};
}

scalar_from!(
    bool => |x| Scalar::Bool(x),
    i32 => |x| Scalar::Int(x.into()),
    i64 => |x| Scalar::Int(x.into()),
    usize => |x| Scalar::Int(x as i128),
    f64 => |x| Scalar::Float(x),
    C128 => |z| Scalar::Complex(z)
);

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::Bool(x) => f.write_str(if *x { "True" } else { "False" }),
            Scalar::Int(x) => write!(f, "{x}"),
            Scalar::Float(x) => write!(f, "{x:?}"),
            Scalar::Complex(z) => write!(f, "({:?}{:+?}j)", z.re, z.im),
        }
    }
}
