//! Losses over classes that an index or a distribution gives.

use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::Reduction;
use crate::tensor::Tensor;

/// How a classification loss treats the classes.
#[derive(Clone, Copy)]
pub struct Classes<'a> {
    pub weight: Option<&'a Tensor>,
    pub ignore_index: i64,
    /// The share of each target that is spread evenly over all classes.
    pub smoothing: f64,
}

impl Tensor {
    /// The dimension of the classes, and their weights shaped to broadcast against these scores.
    fn class_weights(&self, weight: Option<&Tensor>) -> Result<(i64, Option<Tensor>)> {
        ensure!(self.ndim() > 0, Value, "expected scores with at least one dimension, got a 0-dim tensor");
        ensure!(self.dtype().is_float(), Runtime, "expected floating-point scores, got {}", self.dtype());
        let dim = usize::from(self.ndim() > 1);
        let Some(weight) = weight else { return Ok((dim as i64, None)) };
        let mut shape = Dims::from_elem(1, self.ndim() - dim);
        shape[0] = self.sizes()[dim];
        ensure!(
            *weight.sizes() == shape[..1],
            Runtime,
            "expected a weight for each of {} classes, got shape {:?}",
            shape[0],
            weight.sizes()
        );
        self.check_same_dtype(weight)?;
        Ok((dim as i64, Some(weight.reshaped(&shape)?)))
    }

    /// The loss of these log-probabilities against the indices of the true classes.
    pub fn nll_loss(&self, target: &Tensor, classes: Classes, reduction: Reduction) -> Result<Tensor> {
        let (dim, weights) = self.class_weights(classes.weight)?;
        let mut shape = self.sizes();
        let count = shape.remove(dim as usize);
        let target = if self.ndim() == 1 && *target.sizes() == [1] { target.select(0, 0)? } else { target.clone() };
        ensure!(
            matches!(target.dtype(), DType::I64 | DType::U8),
            Runtime,
            "expected int64 class indices, got {}",
            target.dtype()
        );
        let same_batch = target.sizes().first().is_none_or(|batch| shape.first() == Some(batch));
        ensure!(same_batch, Value, "expected a target of shape {shape:?}, got {:?}", target.sizes());
        ensure!(target.sizes() == shape, Runtime, "expected a target of shape {shape:?}, got {:?}", target.sizes());
        self.device().check_same(target.device())?;

        let counted = target.ne(classes.ignore_index)?;
        let labels = counted.where_(&target.to_dtype(DType::I64)?, 0)?;
        let picked = self.gather(dim, &labels.unsqueeze(dim)?).map_err(|error| match error.kind() {
            crate::ErrorKind::Runtime => error!(Index, "expected targets from 0 to {}, but {error}", count as i64 - 1),
            _ => error,
        })?;
        let (mut scores, mut shares) = (picked.reshaped(&shape)?.to_dtype(self.dtype().computed())?, counted.clone());
        if let Some(weight) = classes.weight {
            shares = weight.take(&labels)?.mul(&counted)?;
            scores = scores.mul(&shares)?;
        }
        if classes.smoothing > 0.0 {
            let weighted = weights.map_or(Ok(self.clone()), |weights| self.mul(&weights))?;
            scores = scores
                .mul(1.0 - classes.smoothing)?
                .add_product(&weighted.mean(&[dim], false, None)?, classes.smoothing)?;
        }
        let losses = counted.where_(&scores.neg()?, 0)?;
        let result = match reduction {
            Reduction::Mean => losses.sum_all()?.div(&shares.sum(&[], false, Some(losses.dtype()))?),
            _ => reduction.apply(losses),
        };
        result?.to_dtype(self.dtype())
    }

    /// The loss of these scores against class indices, or against probabilities of their own shape.
    pub fn cross_entropy(&self, target: &Tensor, classes: Classes, reduction: Reduction) -> Result<Tensor> {
        let smoothing = classes.smoothing;
        ensure!((0.0..=1.0).contains(&smoothing), Runtime, "expected label_smoothing from 0 to 1, got {smoothing}");
        let (dim, weights) = self.class_weights(classes.weight)?;
        let logs = self.log_softmax(dim, None)?;
        if self.sizes() != target.sizes() {
            return logs.nll_loss(target, classes, reduction);
        }
        ensure!(
            target.dtype().is_float(),
            Runtime,
            "expected floating-point class probabilities, got {}",
            target.dtype()
        );
        ensure!(
            classes.ignore_index < 0,
            Runtime,
            "expected no ignore_index with class probabilities, got {}",
            classes.ignore_index
        );
        let target = target.mul(1.0 - smoothing)?.add(smoothing / self.size(dim)? as f64)?;
        let target = weights.map_or(Ok(target.clone()), |weights| target.mul(&weights))?;
        reduction.apply(logs.mul(&target)?.sum(&[dim], false, None)?.neg()?)
    }

    /// With a `count` of -1, there are as many classes as the greatest index needs.
    pub fn one_hot(&self, mut count: i64) -> Result<Tensor> {
        ensure!(self.dtype() == DType::I64, Runtime, "expected int64 class indices, got {}", self.dtype());
        ensure!(count >= -1, Runtime, "expected a number of classes, or -1, got {count}");
        if count == -1 || self.numel() > 0 && self.has_values() {
            let [least, greatest] = self.known_bounds()?.ok_or_else(crate::Device::no_values)?.map(i64::from_scalar);
            count = if count == -1 { greatest.saturating_add(1) } else { count };
            ensure!(
                least >= 0 && greatest < count,
                Runtime,
                "expected indices of {count} classes, got {least} to {greatest}"
            );
        }
        let result = self.new_zeros(&[&self.sizes(), &[count as usize][..]].concat())?;
        result.scatter_in_place(-1, &self.unsqueeze(-1)?, 1.into(), false)
    }
}
