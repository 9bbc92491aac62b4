//! The ways in which an operator may look at values, which stalls a GPU and has no answer on `meta`. An operator that
//! uses any other, such as `item`, has a result whose size depends on values, and refuses `meta`.

use crate::dtype::Scalar;
use crate::error::Result;
use crate::storage::Device;
use crate::tensor::Tensor;

/// `ensure!` for a tensor, all of whose elements must be true. `meta` skips the check, and a device may defer it.
macro_rules! require {
    ($condition:expr, $($error:tt)+) => {
        ensure!(!$crate::ops::host::is_violated(&$condition)?, $($error)+)
    };
}

/// Whether an element is known to be false: the test of `require!`, for a check that words its own error or warning.
pub(crate) fn is_violated(condition: &Tensor) -> Result<bool> {
    Ok(condition.all(&[], false)?.known_item()?.is_some_and(|holds| !holds.is_nonzero()))
}

impl Tensor {
    /// False only if no element is known to be true. True must lead to the method that is always right.
    pub(crate) fn may_hold(&self) -> Result<bool> {
        Ok(self.any(&[], false)?.known_item()?.is_none_or(Scalar::is_nonzero))
    }

    /// Whether an element may be NaN, or lie outside this range.
    pub(crate) fn may_leave(&self, low: f64, high: f64) -> Result<bool> {
        self.clamp(low, high)?.ne(self)?.may_hold()
    }

    /// The only element, for an error's message or to size the work but not the result. `meta` has none.
    pub(crate) fn known_item(&self) -> Result<Option<Scalar>> {
        (self.device() != Device::Meta).then(|| self.item()).transpose()
    }

    /// Where the elements lie from `low` to `high`, which NaN does not.
    pub(crate) fn is_within(&self, low: impl Into<Scalar>, high: impl Into<Scalar>) -> Result<Tensor> {
        self.clamp(low.into(), high.into())?.eq(self)
    }
}
