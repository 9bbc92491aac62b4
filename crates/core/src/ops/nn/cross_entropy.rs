//! Losses over classes that an index or a distribution gives.

use crate::backend::RowLoss;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::nn::loss::reduction::Rows;
use crate::ops::pointwise::arithmetic::{ADD_PRODUCT, MUL};
use crate::ops::{Reduction, result_type};
use crate::record::Out;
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
    /// The dimension of the classes, which the weights must suit.
    fn class_dim(&self, weight: Option<&Tensor>) -> Result<i64> {
        ensure!(self.ndim() > 0, Value, "expected scores with at least one dimension, got a 0-dim tensor");
        ensure!(self.dtype().is_float(), Runtime, "expected floating-point scores, got {}", self.dtype());
        let dim = i64::from(self.ndim() > 1);
        if let Some(weight) = weight {
            let (count, sizes) = (self.size(dim)?, weight.sizes());
            ensure!(*sizes == [count], Runtime, "expected a weight for each of {count} classes, got shape {sizes:?}");
            self.check_same_dtype(weight)?;
        }
        Ok(dim)
    }

    fn weighted_by_class(&self, weight: Option<&Tensor>) -> Result<Tensor> {
        let Some(weight) = weight else { return Ok(self.clone()) };
        let mut shape = Dims::from_elem(1, self.ndim().max(2) - 1);
        shape[0] = weight.numel();
        self.mul(&weight.reshaped(&shape)?)
    }

    /// The loss of these log-probabilities against the indices of the true classes.
    pub fn nll_loss(&self, target: &Tensor, classes: Classes, reduction: Reduction) -> Result<Tensor> {
        self.loss_of_classes(false, target, classes, reduction)
    }

    /// `nll_loss`, after `log_softmax` if it `normalises`.
    fn loss_of_classes(
        &self,
        normalises: bool,
        target: &Tensor,
        classes: Classes,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let (dim, mut shape) = (self.class_dim(classes.weight)?, self.sizes());
        shape.remove(dim as usize);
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

        let Classes { weight, ignore_index: ignored, smoothing } = classes;
        let composite = move |rows: Rows| {
            let logs = if normalises { rows.scores.log_softmax(dim, None)? } else { rows.scores.clone() };
            logs.composed_nll_loss(
                rows.targets(),
                Classes { weight: rows.weights, ignore_index: ignored, smoothing },
                reduction,
            )
        };
        let rows = Rows { scores: self, partner: None, targets: Some(&target), weights: weight };
        let (name, loss) = match normalises {
            true => ("cross_entropy", RowLoss::CrossEntropy { ignored, smoothing }),
            false if smoothing > 0.0 => return composite(rows),
            false => ("nll_loss", RowLoss::Likelihood { ignored }),
        };
        rows.loss(name, (loss, reduction), &shape, composite)
    }

    fn composed_nll_loss(&self, target: &Tensor, classes: Classes, reduction: Reduction) -> Result<Tensor> {
        let (dim, shape) = (self.class_dim(classes.weight)?, target.sizes());
        let count = self.size(dim)?;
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
            let weighted = self.weighted_by_class(classes.weight)?;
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
        if self.sizes() != target.sizes() {
            return self.loss_of_classes(true, target, classes, reduction);
        }
        let dim = self.class_dim(classes.weight)?;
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
        let composite =
            move |rows: Rows| rows.scores.composed_cross_entropy(rows.targets(), rows.weights, smoothing, reduction);
        let (rows, mut shape) =
            (Rows { scores: self, partner: Some(target), targets: None, weights: classes.weight }, self.sizes());
        // The kernel's vectors run along the classes.
        if shape.remove(dim as usize) < 32 || self.dtype() != target.dtype() {
            return composite(rows);
        }
        rows.loss("cross_entropy", (RowLoss::SoftCrossEntropy { smoothing }, reduction), &shape, composite)
    }

    fn composed_cross_entropy(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        smoothing: f64,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let dim = self.class_dim(weight)?;
        let (logs, count) = (self.log_softmax(dim, None)?, self.size(dim)? as f64);
        let smoothed =
            || ADD_PRODUCT.apply(&[(smoothing / count).into(), target.into(), (1.0 - smoothing).into()], Out::New);
        let shares = if smoothing > 0.0 { smoothed()? } else { target.clone() }.weighted_by_class(weight)?;
        if reduction == Reduction::None || self.numel() == 0 {
            return reduction.apply(logs.mul(&shares)?.sum(&[dim], false, None)?.neg()?);
        }
        let factors = [(&logs).into(), (&shares).into()];
        let dtype = result_type(&factors)?;
        let total = reduction.of_each(&MUL, &factors, dtype.computed())?;
        total.mul(if reduction == Reduction::Mean { -count } else { -1.0 })?.to_dtype(dtype)
    }

    /// With a `count` of -1, there are as many classes as the greatest index needs.
    pub fn one_hot(&self, mut count: i64) -> Result<Tensor> {
        ensure!(self.dtype() == DType::I64, Runtime, "expected int64 class indices, got {}", self.dtype());
        ensure!(count >= -1, Runtime, "expected a number of classes, or -1, got {count}");
        let all = if count == -1 { self.clone() } else { self.across_batch()? };
        // On a GPU the scatter checks them, with no wait.
        if count == -1 || all.numel() > 0 && all.has_values() && all.device() == crate::Device::Cpu {
            let [least, greatest] = all.known_bounds()?.ok_or_else(crate::Device::no_values)?.map(i64::from_scalar);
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
