//! PyTorch's type promotion, extended to the wide unsigned integers by the array API standard's table.

use super::{Category, DType, Scalar};
use crate::error::Result;

impl DType {
    /// The smallest dtype that holds both. None does for `uint64` and a signed integer.
    #[inline]
    pub fn promote(self, other: DType) -> Result<DType> {
        if self == other {
            return Ok(self);
        }
        ensure!(
            !self.is_float8() && !other.is_float8(),
            Runtime,
            "expected dtypes that have a common dtype, got {self} and {other}; convert one"
        );
        let key = |dtype: DType| (dtype.category(), dtype.size(), !dtype.is_signed());
        let (low, high) = if key(self) <= key(other) { (self, other) } else { (other, self) };
        Ok(match (low.category(), high.category()) {
            (Category::Float, Category::Complex) if low == DType::F64 => DType::C128,
            (Category::Float, Category::Complex) if high == DType::C32 && low != DType::F16 => DType::C64,
            (Category::Float, Category::Float) if low.size() == high.size() => DType::F32,
            (Category::Integer, Category::Integer) if low.is_signed() && !high.is_signed() => match high {
                DType::U8 => DType::I16,
                DType::U16 => DType::I32,
                DType::U32 => DType::I64,
                _ => bail!(Runtime, "expected dtypes that have a common dtype, got {self} and {other}; convert one"),
            },
            _ => high,
        })
    }
}

/// Finds the dtype of a result. Tensors with dimensions outrank 0-dim tensors, which outrank numbers; a lower rank
/// counts only if it brings a higher kind of number.
#[derive(Default)]
pub(crate) struct Promotion([Option<DType>; 3]);

impl Promotion {
    #[inline]
    fn add(&mut self, rank: usize, dtype: DType) -> Result<()> {
        self.0[rank] = Some(self.0[rank].map_or(Ok(dtype), |seen| seen.promote(dtype))?);
        Ok(())
    }

    #[inline]
    pub fn add_tensor(&mut self, dtype: DType, ndim: usize) -> Result<()> {
        self.add(if ndim == 0 { 1 } else { 2 }, dtype)
    }

    #[inline]
    pub fn add_number(&mut self, number: Scalar) -> Result<()> {
        self.add(0, number.dtype())
    }

    #[inline]
    pub fn result(&self) -> DType {
        let combine = |lower: DType, higher: DType| match (lower.category(), higher.category()) {
            (Category::Complex, Category::Float) => higher.complex(),
            (lower_kind, higher_kind) if lower_kind > higher_kind => lower,
            _ => higher,
        };
        self.0.into_iter().flatten().reduce(combine).unwrap_or(DType::Bool)
    }
}
