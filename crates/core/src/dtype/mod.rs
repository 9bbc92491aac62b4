//! Element types, numbers and type promotion.

mod complex;
mod element;
mod float8;
mod promote;
mod scalar;

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub(crate) use complex::{complex_sqrt, divide};
pub use element::{Bool, C32, C64, C128, Element, bf16, f16};
pub(crate) use element::{greater, is_nan, lesser, with_element};
pub(crate) use float8::{E4M3Fn, E4M3Fnuz, E5M2, E5M2Fnuz, E8M0Fnu};
pub(crate) use promote::Promotion;
pub use scalar::Scalar;

use crate::error::Result;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    C64,
    C128,
    /// Pairs of `F16`. Like them, it is only stored, and computed in single precision.
    C32,
    /// The formats of 8 bits, named for the bits of their exponent and fraction. They too are only stored.
    E4M3Fn,
    E4M3Fnuz,
    E5M2,
    E5M2Fnuz,
    E8M0Fnu,
}

/// The kinds of number, each of which can hold the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Bool,
    Integer,
    Float,
    Complex,
}

static DEFAULT: AtomicU8 = AtomicU8::new(DType::F32 as u8);

impl DType {
    /// Every dtype, at the index of its discriminant.
    pub const ALL: &[DType] = {
        use DType::*;
        &[
            Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128, C32, E4M3Fn, E4M3Fnuz, E5M2,
            E5M2Fnuz, E8M0Fnu,
        ]
    };

    /// The dtype of floating-point results that no operand decides.
    pub fn default_float() -> DType {
        DType::ALL[DEFAULT.load(Relaxed) as usize]
    }

    pub fn set_default_float(dtype: DType) -> Result<()> {
        ensure!(dtype.is_float(), Type, "expected a floating-point dtype, got {dtype}");
        ensure!(!dtype.is_float8(), Type, "expected a dtype of at least 16 bits, got {dtype}");
        DEFAULT.store(dtype as u8, Relaxed);
        Ok(())
    }

    pub fn name(self) -> &'static str {
        const NAMES: [&str; DType::ALL.len()] = [
            "bool",
            "uint8",
            "uint16",
            "uint32",
            "uint64",
            "int8",
            "int16",
            "int32",
            "int64",
            "float16",
            "bfloat16",
            "float32",
            "float64",
            "complex64",
            "complex128",
            "complex32",
            "float8_e4m3fn",
            "float8_e4m3fnuz",
            "float8_e5m2",
            "float8_e5m2fnuz",
            "float8_e8m0fnu",
        ];
        NAMES[self as usize]
    }

    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    #[inline]
    pub(crate) fn category(self) -> Category {
        match self {
            DType::Bool => Category::Bool,
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => Category::Float,
            _ if self.is_float8() => Category::Float,
            DType::C32 | DType::C64 | DType::C128 => Category::Complex,
            _ => Category::Integer,
        }
    }

    pub fn is_integer(self) -> bool {
        self.category() == Category::Integer
    }

    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    #[inline]
    pub const fn is_float8(self) -> bool {
        matches!(self, DType::E4M3Fn | DType::E4M3Fnuz | DType::E5M2 | DType::E5M2Fnuz | DType::E8M0Fnu)
    }

    pub fn is_complex(self) -> bool {
        self.category() == Category::Complex
    }

    /// Floating-point or complex: the dtypes that can have gradients.
    pub fn is_inexact(self) -> bool {
        self.category() >= Category::Float
    }

    pub(crate) fn check_inexact(self) -> Result<()> {
        ensure!(self.is_inexact(), Runtime, "expected floating-point or complex values, got {self}");
        Ok(())
    }

    pub(crate) fn check_float(self) -> Result<()> {
        ensure!(self.is_float(), Runtime, "expected floating-point values, got {self}");
        Ok(())
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::E8M0Fnu)
    }

    /// The dtype of each part of a complex dtype; any other dtype itself.
    pub fn real(self) -> DType {
        match self {
            DType::C32 => DType::F16,
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The complex dtype whose parts have this one.
    pub(crate) fn paired(self) -> Result<DType> {
        let has_pairs = matches!(self, DType::F16 | DType::F32 | DType::F64);
        ensure!(has_pairs, Runtime, "expected float16, float32 or float64, got {self}");
        Ok(if self == DType::F16 { DType::C32 } else { self.complex() })
    }

    /// The narrowest complex dtype of kernels with this floating-point dtype's precision.
    pub fn complex(self) -> DType {
        if self.real() == DType::F64 { DType::C128 } else { DType::C64 }
    }

    /// Whether a result of this dtype may be stored in `target` without an explicit conversion.
    pub fn can_cast(self, target: DType) -> bool {
        self.category() <= target.category()
    }

    /// The dtype that arithmetic is done in: half precision has no kernels of its own.
    #[inline]
    pub(crate) fn computed(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            DType::C32 => DType::C64,
            _ if self.is_float8() => DType::F32,
            _ => self,
        }
    }

    /// The dtype that long sums and products are carried in.
    pub(crate) fn widest(self) -> DType {
        match self.category() {
            Category::Bool | Category::Integer => DType::I64,
            Category::Float => DType::F64,
            Category::Complex => DType::C128,
        }
    }

    /// This dtype if it is inexact, else the default floating-point one.
    pub(crate) fn or_float(self) -> DType {
        if self.is_inexact() { self } else { DType::default_float() }
    }

    /// The least and greatest value of an integer dtype.
    pub(crate) fn integer_range(self) -> (i128, i128) {
        let count = 1i128 << (8 * self.size());
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
