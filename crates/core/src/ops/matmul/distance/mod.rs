//! Distances and similarities between points, whose coordinates lie along the last dimension.

mod direct;
mod euclidean;

use std::str::FromStr;

use super::spans;
use crate::backend::MOST_MULTIPLIED_FEATURES;
use crate::error::{Error, Result};
use crate::geometry::{Dims, broadcast_shapes};
use crate::ops::pointwise::result_type;
use crate::ops::{broadcast_tensors, cat};
use crate::record::{OUTPUT, input, record};
use crate::storage::Device;
use crate::tensor::Tensor;

/// Up to this many points on each side, subtracting is quicker than setting up a matrix product.
const FEW_POINTS: usize = 25;
/// Up to this many features, a GPU's primitive is quicker than a matrix product and the passes over its result.
const FEW_FEATURES: usize = 128;
/// `pdist` works on this many rows of the distance matrix at a time.
const BAND: usize = 128;

/// Whether Euclidean distances come from a matrix product.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComputeMode {
    Automatic,
    Product,
    Direct,
}

impl FromStr for ComputeMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<ComputeMode> {
        match name {
            "use_mm_for_euclid_dist_if_necessary" => Ok(ComputeMode::Automatic),
            "use_mm_for_euclid_dist" => Ok(ComputeMode::Product),
            "donot_use_mm_for_euclid_dist" => Ok(ComputeMode::Direct),
            _ => bail!(
                Value,
                "expected compute_mode use_mm_for_euclid_dist_if_necessary, use_mm_for_euclid_dist or \
                 donot_use_mm_for_euclid_dist, got {name:?}"
            ),
        }
    }
}

impl ComputeMode {
    pub fn from_code(code: Option<i64>) -> Result<ComputeMode> {
        match code.unwrap_or(0) {
            0 => Ok(ComputeMode::Automatic),
            1 => Ok(ComputeMode::Product),
            2 => Ok(ComputeMode::Direct),
            code => bail!(Runtime, "expected compute_mode 0, 1 or 2, got {code}"),
        }
    }
}

/// Two batches of points, each of shape `[batch, points, features]` and in a dtype that kernels compute in.
struct Pairs {
    rows: Tensor,
    columns: Tensor,
    p: f64,
    mode: ComputeMode,
}

impl Pairs {
    /// Also gives the shape of the distances, with the batch dimensions as they were.
    fn new(x: &Tensor, y: &Tensor, p: f64, mode: ComputeMode) -> Result<(Pairs, Dims)> {
        let (x_sizes, y_sizes) = (x.sizes(), y.sizes());
        let ([x_batch @ .., n, features], [y_batch @ .., m, y_features]) = (&*x_sizes, &*y_sizes) else {
            bail!(Runtime, "expected at least 2 dimensions, got shapes {x_sizes:?} and {y_sizes:?}")
        };
        ensure!(features == y_features, Runtime, "expected as many columns in both, got {features} and {y_features}");
        check_points(x, p)?;
        x.check_same_dtype(y)?;
        let batch = broadcast_shapes([x_batch, y_batch])?;
        let joined = |points: &Tensor, count: usize| {
            let points = points.to_dtype(x.dtype().computed())?;
            let points = points.broadcast_to(&[&batch, &[count, *features][..]].concat())?;
            points.reshaped(&[batch.iter().product(), count, *features])
        };
        let pairs = Pairs { rows: joined(x, *n)?, columns: joined(y, *m)?, p, mode };
        Ok((pairs, batch.iter().chain([n, m]).copied().collect()))
    }

    /// The shape of the distances, and the number of features.
    fn sizes(&self) -> ([usize; 3], usize) {
        let sizes = self.rows.sizes();
        ([sizes[0], sizes[1], self.columns.sizes()[1]], sizes[2])
    }

    fn is_empty(&self) -> bool {
        self.rows.numel() == 0 || self.columns.numel() == 0
    }

    fn prefers_product(&self, few_features: usize) -> bool {
        let ([_, n, m], features) = self.sizes();
        self.p == 2.0
            && match self.mode {
                ComputeMode::Automatic => n.min(m) > 1 && n.max(m) > FEW_POINTS && features > few_features,
                mode => mode == ComputeMode::Product,
            }
    }

    fn distances(&self) -> Result<Tensor> {
        let (p, mode) = (self.p, self.mode);
        let plain = Pairs { rows: self.rows.detach(), columns: self.columns.detach(), p, mode };
        let result = match () {
            _ if self.is_empty() => plain.rows.new_zeros(&self.sizes().0)?,
            _ if self.rows.device() == Device::Cpu && self.sizes().1 <= MOST_MULTIPLIED_FEATURES => {
                direct::distances(&plain)?
            }
            _ if self.prefers_product(FEW_FEATURES) => euclidean::distances(&plain)?,
            _ => direct::distances(&plain)?,
        };
        let inputs = [(&self.rows).into(), (&self.columns).into()];
        record("cdist", &inputs, &[input(0) | input(1) | OUTPUT; 2], result, move |context, which| {
            let pairs = Pairs { rows: context.input(which)?, columns: context.input(1 - which)?, p, mode };
            let (grad, distances) = (context.grad(), context.output()?);
            if which == 0 { pairs.gradient(grad, &distances) } else { pairs.gradient(&grad.mt()?, &distances.mt()?) }
        })
    }

    /// The gradient of the rows.
    fn gradient(&self, grad: &Tensor, distances: &Tensor) -> Result<Tensor> {
        if self.is_empty() || self.p == 0.0 {
            return self.rows.new_zeros(&self.rows.sizes());
        }
        if let Some(result) = direct::fused_gradient(self, grad, distances)? {
            return Ok(result);
        }
        if self.prefers_product(2) {
            euclidean::gradient(self, grad, distances)
        } else {
            direct::gradient(self, grad, distances)
        }
    }
}

fn check_points(points: &Tensor, p: f64) -> Result<()> {
    ensure!(points.dtype().is_float(), Runtime, "expected floating-point values, got {}", points.dtype());
    ensure!(p >= 0.0, Runtime, "expected a non-negative p, got {p}");
    Ok(())
}

/// Checks that a gradient and the distances that it belongs to have this shape, and the dtype of the points.
fn check_gradient(grad: &Tensor, distances: &Tensor, points: &Tensor, sizes: &[usize]) -> Result<()> {
    for (role, tensor) in [("a gradient", grad), ("distances", distances)] {
        ensure!(*tensor.sizes() == *sizes, Runtime, "expected {role} of shape {sizes:?}, got {:?}", tensor.sizes());
        points.check_same_dtype(tensor)?;
    }
    Ok(())
}

/// How many entries of a band lie above its diagonal.
fn pairs_in_band(band: &Tensor) -> Result<i64> {
    let (len, rest) = (band.size(0)? as i64, band.size(1)? as i64);
    Ok(len * (rest - len) + len * (len - 1) / 2)
}

/// Some consecutive points, all points from the first of those on, and a mask of the pairs that `pdist` lists.
struct Band {
    rows: Tensor,
    columns: Tensor,
    listed: Tensor,
}

impl Tensor {
    /// The `p`-norm of `self - other + eps`.
    pub fn pairwise_distance(&self, other: &Tensor, p: f64, eps: f64, keepdim: bool) -> Result<Tensor> {
        let dtype = result_type(&[self.into(), other.into()])?.or_float();
        let difference = self.to_dtype(dtype.computed())?.sub(&other.to_dtype(dtype.computed())?)?;
        difference.add_in_place(eps)?.vector_norm(p, &[-1], keepdim, None)?.to_dtype(dtype.real())
    }

    /// Each vector is divided by its norm, or by `eps` if that is greater, before they are multiplied.
    pub fn cosine_similarity(&self, other: &Tensor, dim: i64, eps: f64) -> Result<Tensor> {
        let dtype = result_type(&[self.into(), other.into()])?;
        ensure!(dtype.is_float(), Runtime, "expected floating-point values, got {dtype}");
        ensure!(eps >= 0.0, Runtime, "expected a non-negative eps, got {eps}");
        let both = broadcast_tensors(&[self.to_dtype(dtype.computed())?, other.to_dtype(dtype.computed())?])?;
        let unit = |x: &Tensor| x.normalize(2.0, &[dim], eps);
        let cosine = unit(&both[0])?.mul(&unit(&both[1])?)?.sum(&[dim], false, None)?;
        // Only rounding takes a cosine past 1, so the bound has no say in the gradient.
        let bounded = cosine.detach().clamp(-1, 1)?;
        record("bound", &[(&cosine).into()], &[], bounded, |context, _| Ok(context.grad().clone()))?.to_dtype(dtype)
    }

    /// The distance from each row to each row of `other`. Batches broadcast.
    pub fn cdist(&self, other: &Tensor, p: f64, mode: ComputeMode) -> Result<Tensor> {
        let (pairs, sizes) = Pairs::new(self, other, p, mode)?;
        pairs.distances()?.reshaped(&sizes)?.to_dtype(self.dtype())
    }

    /// The gradient of `x`, once broadcast, from this gradient of `cdist(x, y)`.
    pub fn cdist_backward(&self, x: &Tensor, y: &Tensor, p: f64, distances: &Tensor) -> Result<Tensor> {
        let (pairs, mut sizes) = Pairs::new(x, y, p, ComputeMode::Automatic)?;
        check_gradient(self, distances, x, &sizes)?;
        let (joined, features) = pairs.sizes();
        let [grad, distances] = [self, distances].map(|x| x.to_dtype(pairs.rows.dtype())?.reshaped(&joined));
        sizes[self.ndim() - 1] = features;
        // Only the unrounded distance tells which difference is the greatest.
        let distances = if p.is_infinite() { pairs.distances() } else { distances };
        pairs.gradient(&grad?, &distances?)?.reshaped(&sizes)?.to_dtype(x.dtype())
    }

    /// How many pairs of rows there are.
    fn pair_count(&self, p: f64) -> Result<usize> {
        self.check_rank("the points", 2)?;
        check_points(self, p)?;
        let count = self.size(0)?;
        let ordered = count.checked_mul(count.saturating_sub(1));
        ordered.map(|pairs| pairs / 2).ok_or_else(|| error!(Runtime, "expected fewer than 2^32 points, got {count}"))
    }

    fn among_rows(&self, p: f64) -> Result<Pairs> {
        let rows = self.to_dtype(self.dtype().computed())?.unsqueeze(0)?;
        Ok(Pairs { columns: rows.clone(), rows, p, mode: ComputeMode::Automatic })
    }

    fn bands(&self) -> Result<impl Iterator<Item = Result<Band>>> {
        let (points, count) = (self.to_dtype(self.dtype().computed())?, self.size(0)?);
        Ok(spans(count.max(1), self.block_len(BAND)).map(move |(start, len)| {
            let (len, rest) = (len.min(count as i64), count as i64 - start);
            let positions = Tensor::positions(rest as usize, &points)?;
            let listed = positions.narrow(0, 0, len)?.unsqueeze(1)?.lt(&positions)?;
            Ok(Band { rows: points.narrow(0, start, len)?, columns: points.narrow(0, start, rest)?, listed })
        }))
    }

    /// The distance from each row to each later one.
    pub fn pdist(&self, p: f64) -> Result<Tensor> {
        // A result too large to hold is refused before any work.
        let (result, pairs) = (
            Tensor::empty(&[self.pair_count(p)?], self.options().with_dtype(self.dtype().computed()))?,
            self.among_rows(p)?,
        );
        if result.numel() > 0 && direct::try_condensed(&pairs, &result)? {
            let reads = [input(0) | OUTPUT];
            let result = record("pdist", &[(&pairs.rows).into()], &reads, result, move |context, _| {
                context.grad().condensed_gradient(&context.input(0)?.select(0, 0)?, p, &context.output()?)?.unsqueeze(0)
            });
            return result?.to_dtype(self.dtype());
        }
        drop(result);
        let pieces = self.bands()?.map(|band| {
            let Band { rows, columns, listed } = band?;
            let positions = listed.true_positions_or(pairs_in_band(&listed)? as usize)?;
            rows.cdist(&columns, p, ComputeMode::Automatic)?.flat()?.select_found(0, &positions)
        });
        cat(&pieces.collect::<Result<Vec<_>>>()?, 0)?.to_dtype(self.dtype())
    }

    /// The gradient of `points`, from this gradient of their `pdist`.
    pub fn pdist_backward(&self, points: &Tensor, p: f64, distances: &Tensor) -> Result<Tensor> {
        check_gradient(self, distances, points, &[points.pair_count(p)?])?;
        let [grad, wide, distances] = [self, points, distances].map(|x| x.to_dtype(points.dtype().computed()));
        let wide = wide?;
        // Only the unrounded distance tells which difference is the greatest.
        let distances = if p.is_infinite() { wide.pdist(p) } else { distances };
        grad?.condensed_gradient(&wide, p, &distances?)?.to_dtype(points.dtype())
    }

    /// `pdist_backward`, in a dtype that kernels compute in.
    fn condensed_gradient(&self, points: &Tensor, p: f64, distances: &Tensor) -> Result<Tensor> {
        if p > 0.0
            && points.numel() > 0
            && let Some(result) =
                direct::fused_gradient(&points.among_rows(p)?, &self.contiguous()?, &distances.contiguous()?)?
        {
            return result.select(0, 0);
        }
        let (total, mut used) = (points.new_zeros(&points.sizes())?, 0);
        for band in points.bands()? {
            let Band { rows, columns, listed } = band?;
            let (len, rest) = (rows.size(0)? as i64, columns.size(0)? as i64);
            let count = pairs_in_band(&listed)?;
            let [grad, distances] = [self, distances].map(|x| {
                let values = x.narrow(0, used, count)?;
                total.new_zeros(&listed.sizes())?.masked_scatter_in_place(&listed, &values)
            });
            let (grad, distances) = (grad?, distances?);
            let of_rows = grad.cdist_backward(&rows, &columns, p, &distances)?;
            let of_columns = grad.t()?.cdist_backward(&columns, &rows, p, &distances.t()?)?;
            total.narrow(0, -rest, len)?.add_in_place(&of_rows)?;
            total.narrow(0, -rest, rest)?.add_in_place(&of_columns)?;
            used += count;
        }
        Ok(total)
    }
}
