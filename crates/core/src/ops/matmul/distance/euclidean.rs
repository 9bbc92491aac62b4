//! Euclidean distances from `|x|² + |y|² - 2 x·y`, a matrix product. Pairs that cancel are redone directly.

use super::direct::{self, BLOCK};
use super::{Pairs, spans};
use crate::backend::TRUSTED_SHARE;
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::pointwise::elementary::SQRT;
use crate::ops::{NanPolicy, cat};
use crate::record::Out;
use crate::tensor::Tensor;

/// The origin moves to the median of about this many points.
const SAMPLED: usize = 15;
/// If more than one pair in this many is close, picking them out costs more than redoing all.
const CROWDED: usize = 8;

/// The points about an origin in their midst, so that an offset which they share does not cancel.
struct Centred {
    rows: Tensor,
    columns: Tensor,
    row_squares: Tensor,
    column_squares: Tensor,
    /// For each row, the squared distance up to which the product is not trusted.
    limits: Tensor,
}

impl Centred {
    /// `None` if a square is not finite, or comes near to overflowing.
    fn new(pairs: &Pairs) -> Result<Option<Centred>> {
        let (least, most) = if pairs.rows.dtype() == DType::F32 { (1e-30, 1e37) } else { (1e-290, 1e307) };
        // A median ignores outliers, and keeps whole coordinates whole and their distances exact.
        let step = pairs.columns.size(1)?.div_ceil(SAMPLED) as i64;
        let [origin, _] =
            pairs.columns.detach().slice(1, None, None, step)?.median_along(NanPolicy::Propagate, 1, true)?;
        let (rows, columns) = (pairs.rows.sub(&origin)?, pairs.columns.sub(&origin)?);
        let squares = |points: &Tensor| points.detach().square()?.sum(&[2], true, None);
        let (row_squares, column_squares) = (squares(&rows)?, squares(&columns)?);
        let is_safe = !row_squares.may_leave(0.0, most)? && !column_squares.may_leave(0.0, most)?;
        let limits = row_squares.mul(TRUSTED_SHARE)?.clamp_min(least)?;
        Ok(is_safe.then_some(Centred { rows, columns, row_squares, column_squares, limits }))
    }
}

/// The pairs that are too close for the product, as row-major positions among the distances.
struct Close(Tensor);

impl Close {
    /// The entries of `values` up to their row's limit, or `None` if there are too many, or a batch has them.
    fn find(values: &Tensor, limits: &Tensor) -> Result<Option<Close>> {
        let mut is_close = values.le(limits)?;
        if is_close.is_batched() {
            if is_close.may_hold()? {
                return Ok(None);
            }
            is_close = is_close.new_zeros(&[0])?;
        }
        let positions = is_close.true_positions()?;
        let (count, [batch, n, _]) = (positions.numel(), [0, 1, 2].map(|dim| values.sizes()[dim]));
        Ok((count <= (values.numel() / CROWDED).max(batch * n)).then_some(Close(positions)))
    }

    /// Calls `visit(positions, their rows in the whole batch, differences)` for a block of pairs at a time.
    fn for_blocks(&self, pairs: &Pairs, visit: impl Fn(&Tensor, &Tensor, Tensor) -> Result<Tensor>) -> Result<()> {
        let ([_, n, m], features) = pairs.sizes();
        if self.0.numel() == 0 {
            return Ok(());
        }
        let (all_rows, all_columns) = (pairs.rows.flatten(0, 1)?, pairs.columns.flatten(0, 1)?);
        for (start, len) in spans(self.0.numel(), BLOCK / features) {
            let positions = self.0.narrow(0, start, len)?;
            let rows = positions.floor_divide(m)?;
            let columns = positions.sub(&rows.mul(m)?)?.add_product(&rows.floor_divide(n)?, m)?;
            visit(&positions, &rows, all_rows.index_select(0, &rows)?.sub(&all_columns.index_select(0, &columns)?)?)?;
        }
        Ok(())
    }
}

pub fn distances(pairs: &Pairs) -> Result<Tensor> {
    let Some(centred) = Centred::new(pairs)? else { return direct::distances(pairs) };
    let ones = |like: &Tensor| like.new_full(&like.sizes(), 1.into());
    let left = cat(&[centred.rows.mul(-2)?, ones(&centred.row_squares)?, centred.row_squares], 2)?;
    let right = cat(&[centred.columns, centred.column_squares.clone(), ones(&centred.column_squares)?], 2)?;
    let result = left.matmul(&right.mt()?)?;
    let Some(close) = Close::find(&result, &centred.limits)? else { return direct::distances(pairs) };
    SQRT.apply(&[(&result).into()], Out::InPlace(&result))?;
    close.for_blocks(pairs, |positions, _, differences| {
        result.put_in_place(positions, &differences.vector_norm(2.0, &[1], false, None)?, false)
    })?;
    Ok(result)
}

/// The sum over `y` of `(x - y) * grad / distance`.
pub fn gradient(pairs: &Pairs, grad: &Tensor, distances: &Tensor) -> Result<Tensor> {
    let directly = || direct::gradient(pairs, grad, distances);
    let Some(centred) = Centred::new(pairs)? else { return directly() };
    let Some(close) = Close::find(&distances.detach(), &centred.limits.sqrt()?)? else { return directly() };
    let far = match close.0.numel() {
        0 => distances.clone(),
        count => distances.packed_copy()?.put_in_place(&close.0, &distances.new_zeros(&[count])?, false)?,
    };
    let weights = grad.div_or_zero(&far)?;
    let result = centred.rows.mul(&weights.sum(&[2], true, None)?)?.sub(&weights.matmul(&centred.columns)?)?;
    let result = result.flatten(0, 1)?.contiguous()?;
    if close.0.numel() > 0 {
        let (grad, distances) = (grad.flat()?, distances.flat()?);
        close.for_blocks(pairs, |positions, rows, differences| {
            let directions = differences.div_or_zero(&distances.take(positions)?.unsqueeze(1)?)?;
            result.index_add_in_place(0, rows, &directions.mul(&grad.take(positions)?.unsqueeze(1)?)?, 1.into())
        })?;
    }
    result.reshaped(&pairs.rows.sizes())
}
