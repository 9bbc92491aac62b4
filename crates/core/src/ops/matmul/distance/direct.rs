//! Distances from the differences themselves, and their gradient, which holds a block of differences at a time.

use super::{Pairs, spans};
use crate::backend::{Call, Distance, Primitive, Source, submit, supports};
use crate::error::Result;
use crate::record::is_recorded;
use crate::tensor::Tensor;

/// The coordinates in a block of differences: enough to share among threads, and few enough to stay in cache.
pub const BLOCK: usize = 1 << 18;
/// Fewer features than this make too short an inner loop.
const MANY_FEATURES: usize = 128;

/// A start and a length along the batch, the rows and the columns.
#[derive(Clone, Copy)]
struct Block([(i64, i64); 3]);

impl Block {
    fn all(pairs: &Pairs) -> impl Iterator<Item = Block> {
        let ([batch, n, m], features) = pairs.sizes();
        let count = pairs.rows.block_len(BLOCK / features);
        let width = count.clamp(1, m);
        let height = (count / width).clamp(1, n);
        spans(batch, count / width / height).flat_map(move |batch| {
            spans(n, height).flat_map(move |rows| spans(m, width).map(move |columns| Block([batch, rows, columns])))
        })
    }

    /// The block's points among the rows (`side` 1) or the columns (2).
    fn points(self, points: &Tensor, side: usize) -> Result<Tensor> {
        points.narrow(0, self.0[0].0, self.0[0].1)?.narrow(1, self.0[side].0, self.0[side].1)
    }

    fn entries(self, matrices: &Tensor) -> Result<Tensor> {
        self.points(matrices, 1)?.narrow(2, self.0[2].0, self.0[2].1)
    }

    /// Their shape is `[batch, rows, columns, features]`, with the features outermost in memory if they are few.
    fn differences(self, pairs: &Pairs) -> Result<Tensor> {
        let (rows, columns) = (self.points(&pairs.rows, 1)?, self.points(&pairs.columns, 2)?);
        if rows.size(2)? >= MANY_FEATURES.min(columns.size(1)?) {
            return rows.unsqueeze(2)?.sub(&columns.unsqueeze(1)?);
        }
        let (rows, columns) = (rows.mt()?.contiguous()?, columns.mt()?.contiguous()?);
        rows.unsqueeze(3)?.sub(&columns.unsqueeze(2)?)?.permute(&[0, 2, 3, 1])
    }
}

pub fn distances(pairs: &Pairs) -> Result<Tensor> {
    let (rows, columns) = (pairs.rows.contiguous()?.snapshot()?, pairs.columns.contiguous()?.snapshot()?);
    let result = rows.new_empty(&pairs.sizes().0, rows.dtype())?;
    let may_multiply = pairs.prefers_product(0);
    submit(Call::new(
        Primitive::Distances { p: pairs.p, may_multiply },
        &[&result],
        &[(&rows).into(), (&columns).into()],
    ))?;
    Ok(Tensor::from_snapshot(result))
}

/// Fills `result` with the distance from each row to each later one, if the device has a kernel for that.
pub fn try_condensed(pairs: &Pairs, result: &Tensor) -> Result<bool> {
    let (op, points) = (Primitive::Distance(&Distance::Condensed { p: pairs.p }), pairs.rows.snapshot()?);
    if pairs.is_empty() || !supports(&Call::new(op, &[], &[(&points).into()]))? {
        return Ok(false);
    }
    let points = pairs.rows.contiguous()?.snapshot()?;
    submit(Call::new(op, &[&result.snapshot()?], &[(&points).into()])).map(|()| true)
}

/// [`gradient`] in one kernel, if the device has that and no higher derivative is wanted.
pub fn fused_gradient(pairs: &Pairs, grad: &Tensor, distances: &Tensor) -> Result<Option<Tensor>> {
    let op = Primitive::Distance(&Distance::Gradient { p: pairs.p, may_multiply: pairs.prefers_product(0) });
    let grads = grad.snapshot()?;
    let operands = [&pairs.rows, &pairs.columns, grad, distances];
    if is_recorded(&operands.map(Into::into)) || !supports(&Call::new(op, &[], &[(&grads).into()]))? {
        return Ok(None);
    }
    let (rows, columns) = (pairs.rows.contiguous()?.snapshot()?, pairs.columns.contiguous()?.snapshot()?);
    let result = rows.new_empty(rows.sizes(), rows.dtype())?;
    submit(Call::new(op, &[&result], &[&rows, &columns, &grads, &distances.snapshot()?].map(Source::Tensor)))?;
    Ok(Some(Tensor::from_snapshot(result)))
}

pub fn gradient(pairs: &Pairs, grad: &Tensor, distances: &Tensor) -> Result<Tensor> {
    let result = pairs.rows.new_zeros(&pairs.rows.sizes())?;
    for block in Block::all(pairs) {
        let slopes = slopes(&block.differences(pairs)?, &block.entries(distances)?.unsqueeze(3)?, pairs.p)?;
        let terms = slopes.mul(&block.entries(grad)?.unsqueeze(3)?)?;
        block.points(&result, 1)?.add_in_place(&terms.sum(&[2], false, None)?)?;
    }
    Ok(result)
}

/// The derivative of a distance in each coordinate of its difference, which is 0 where that is 0.
fn slopes(differences: &Tensor, distances: &Tensor, p: f64) -> Result<Tensor> {
    match p {
        1.0 => differences.sign(),
        2.0 => differences.div_or_zero(distances),
        f64::INFINITY => {
            let magnitudes = differences.detach().abs()?;
            differences.sign()?.mul(&magnitudes.eq(&magnitudes.amax(&[-1], true)?)?)
        }
        _ => {
            let ratios = differences.div_or_zero(distances)?;
            ratios.abs()?.masked_fill(&ratios.eq(0)?, 1)?.pow(p - 1.0)?.mul(&ratios.sign()?)
        }
    }
}
