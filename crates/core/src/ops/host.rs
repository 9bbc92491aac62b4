//! The ways in which an operator may look at values, which stalls a GPU and has no answer on `meta`. An operator that
//! uses any other, such as `item`, has a result whose size depends on values, and refuses `meta`; a test lists them.

use crate::dtype::{Element, Scalar};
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
    Ok(condition.across_batch()?.all(&[], false)?.known_item()?.is_some_and(|holds| !holds.is_nonzero()))
}

impl Tensor {
    /// False only if no element is known to be true. True must lead to the method that is always right.
    pub(crate) fn may_hold(&self) -> Result<bool> {
        Ok(self.across_batch()?.any(&[], false)?.known_item()?.is_none_or(Scalar::is_nonzero))
    }

    /// Whether an element may be NaN, or lie outside this range.
    pub(crate) fn may_leave(&self, low: f64, high: f64) -> Result<bool> {
        self.clamp(low, high)?.ne(self)?.may_hold()
    }

    /// The only element, for an error's message or to size the work but not the result. `meta` has none, and
    /// `vmap` refuses: what serves every sample is found [across the batch](Tensor::across_batch).
    pub(crate) fn known_item(&self) -> Result<Option<Scalar>> {
        self.has_values().then(|| self.item()).transpose()
    }

    /// The greatest of these integers in any sample, to size the work. There is none on `meta`, or among none.
    pub(crate) fn known_greatest(&self) -> Result<Option<i64>> {
        let all = self.across_batch()?;
        Ok(if all.numel() == 0 { None } else { all.amax(&[], false)?.known_item()?.map(i64::from_scalar) })
    }

    /// The only element, which decides values of a result that is put beside `user`. If that is `meta`, any will do.
    pub(crate) fn item_for(&self, user: &Tensor) -> Result<Option<Scalar>> {
        if user.has_values() { self.item().map(Some) } else { self.known_item() }
    }

    /// All these `int64` elements, which divide up the work on `user`. If that is `meta`, they need not be known.
    pub(crate) fn known_integers_for(&self, user: &Tensor) -> Result<Option<Vec<i64>>> {
        (user.has_values() || self.has_values()).then(|| self.to_vec()).transpose()
    }

    /// [`Tensor::true_positions`], where their number sizes the work but not the result. `meta` has `assumed` many.
    pub(crate) fn true_positions_or(&self, assumed: usize) -> Result<Tensor> {
        if self.has_values() {
            return self.true_positions();
        }
        self.check_is_mask().and_then(|()| Tensor::positions(assumed, self))
    }

    /// How much of a long job to do at a time. `meta` has no memory to spare, and would take for ever over a huge one.
    pub(crate) fn block_len(&self, preferred: usize) -> usize {
        if self.has_values() { preferred } else { isize::MAX as usize }
    }

    pub(crate) fn has_values(&self) -> bool {
        self.device() != Device::Meta
    }

    /// Where the elements lie from `low` to `high`, which NaN does not.
    pub(crate) fn is_within(&self, low: impl Into<Scalar>, high: impl Into<Scalar>) -> Result<Tensor> {
        self.clamp(low.into(), high.into())?.eq(self)
    }
}
