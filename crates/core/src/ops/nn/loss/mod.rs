//! Losses that compare two tensors element by element, or row by row.

mod formulas;
pub(super) mod reduction;

use std::f64::consts::TAU;

use formulas::*;
use reduction::{Rows, unrounded};

pub use crate::backend::Reduction;
use crate::backend::RowLoss;
use crate::dtype::DType;
use crate::error::{Result, warn};
use crate::ops::pointwise::Pointwise;
use crate::ops::pointwise::arithmetic::MUL;
use crate::ops::result_type;
use crate::record::{Out, input, is_recorded, record, unrecorded};
use crate::tensor::{Operand, Tensor};

fn weighted(losses: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(losses) };
    losses.mul(&weight.broadcast_to(&losses.sizes())?)?.to_dtype(losses.dtype())
}

/// The dtype of a loss of these.
fn dtype_of<const N: usize>(operands: [&Tensor; N]) -> Result<DType> {
    Ok(result_type(&operands.map(Into::into))?.or_float())
}

impl Reduction {
    /// [`Reduction::of_each`], times a weight that broadcasts to the losses.
    fn of_weighted(
        self,
        each: &'static Pointwise,
        inputs: &[Operand],
        weight: Option<&Tensor>,
        dtype: DType,
    ) -> Result<Tensor> {
        let Some(weight) = weight else { return self.of_each(each, inputs, dtype) };
        let losses = unrounded(each, inputs)?;
        weight.geometry().expand(&losses.sizes())?;
        self.of_each(&MUL, &[(&losses).into(), (&weight.upcast()?).into()], dtype)
    }
}

impl Tensor {
    pub(crate) fn warn_unless_shaped_as(&self, target: &Tensor) {
        if self.sizes() != target.sizes() {
            warn("the target's shape differs from the input's, and broadcasting them is probably not what was meant");
        }
    }

    pub fn mse_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        self.warn_unless_shaped_as(target);
        match result_type(&[self.into(), target.into()])? {
            dtype if dtype.is_float() => reduction.of_each(&MSE_LOSS, &[self.into(), target.into()], dtype),
            _ => reduction.apply(self.sub(target)?.square()?),
        }
    }

    /// The loss of ranking this tensor against `other`, where a `target` of 1 wants it higher and -1 lower.
    pub fn margin_ranking_loss(
        &self,
        other: &Tensor,
        target: &Tensor,
        margin: f64,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let ranks = [self, other, target].map(Tensor::ndim);
        ensure!(ranks == [ranks[0]; 3], Runtime, "expected tensors with equally many dimensions, got {ranks:?}");
        let dtype = dtype_of([self, other, target])?;
        let lag = other.to_dtype(dtype.computed())?.sub(self)?;
        reduction.of_each(&MARGIN_RANKING_LOSS, &[(&lag).into(), target.into(), margin.into()], dtype)
    }

    /// The negative log-likelihood of `target` counts at these rates, or at their exponentials with `log_input`.
    /// `full` adds Stirling's approximation of `log(target!)`.
    pub fn poisson_nll_loss(
        &self,
        target: &Tensor,
        log_input: bool,
        full: bool,
        eps: f64,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let values = self.kept_for_gradient()?;
        let (dtype, inputs) = (dtype_of([self, target])?, [(&values).into(), target.into(), eps.into()]);
        let (each, inputs) =
            if log_input { (&POISSON_OF_LOGS, &inputs[..2]) } else { (&POISSON_NLL_LOSS, &inputs[..]) };
        if !full {
            return reduction.of_each(each, inputs, dtype);
        }
        let losses = unrounded(each, inputs)?;
        reduction.of_each(&PLUS_STIRLING, &[(&losses).into(), target.into(), (0.5 * TAU.ln()).into()], dtype)
    }

    fn check_target(&self, target: &Tensor) -> Result<()> {
        let (wanted, given) = (self.sizes(), target.sizes());
        ensure!(wanted == given, Value, "expected a target of shape {wanted:?}, got {given:?}");
        self.dtype().check_float()
    }

    pub(crate) fn l1_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        self.warn_unless_shaped_as(target);
        match result_type(&[self.into(), target.into()])? {
            dtype if dtype.is_float() => self.real_l1_loss(target, reduction, dtype),
            dtype if dtype.is_complex() => reduction.of([self, target], |[x, y]| x.sub(y)?.abs()),
            _ => reduction.apply(self.sub(target)?.abs()?),
        }
    }

    /// Keeps only the errors' signs, so that both operands may be overwritten before the backward pass.
    fn real_l1_loss(&self, target: &Tensor, reduction: Reduction, dtype: DType) -> Result<Tensor> {
        let inputs = [self.into(), target.into()];
        if !is_recorded(&inputs) {
            return reduction.of_each(&L1_LOSS, &inputs, dtype);
        }
        let losses = unrecorded(|| reduction.of_each(&L1_LOSS, &inputs, dtype))?;
        let signs = unrecorded(|| ERROR_SIGN.apply(&inputs, Out::New))?;
        let share = if reduction == Reduction::Mean { (signs.numel() as f64).recip() } else { 1.0 };
        record(
            "l1_loss",
            &[self.into(), target.into(), (&signs).into()],
            &[input(2); 2],
            losses,
            move |context, which| {
                let (signs, grad) = (context.input(2)?, context.grad());
                let grad = if reduction == Reduction::None { grad.clone() } else { grad.upcast()?.mul(share)? };
                if which == 0 { signs.mul(&grad) } else { scaled_difference(0, &signs, &grad) }
            },
        )
    }

    /// For a loss whose gradient reads it. PyTorch's does not, so a program may overwrite it before the backward pass.
    fn kept_for_gradient(&self) -> Result<Tensor> {
        if is_recorded(&[self.into()]) { self.copied() } else { Ok(self.clone()) }
    }

    /// Half the squared error up to `delta`, and linear from there.
    pub(crate) fn huber_loss(&self, target: &Tensor, delta: f64, reduction: Reduction) -> Result<Tensor> {
        self.warn_unless_shaped_as(target);
        reduction.of_each(&HUBER_LOSS, &[self.into(), target.into(), delta.into()], dtype_of([self, target])?)
    }

    /// `huber_loss` over `beta`.
    pub(crate) fn smooth_l1_loss(&self, target: &Tensor, beta: f64, reduction: Reduction) -> Result<Tensor> {
        ensure!(beta >= 0.0, Runtime, "expected a non-negative beta, got {beta}");
        if beta == 0.0 {
            return self.l1_loss(target, reduction);
        }
        self.warn_unless_shaped_as(target);
        reduction.of_each(&SMOOTH_L1_LOSS, &[self.into(), target.into(), beta.into()], dtype_of([self, target])?)
    }

    pub(crate) fn binary_cross_entropy(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        self.check_target(target).and(self.check_same_dtype(target))?;
        let result =
            reduction.of_weighted(&BINARY_CROSS_ENTROPY, &[self.into(), target.into()], weight, self.dtype())?;
        // A value out of range makes NaN, so only then are the operands searched.
        if result.detach().sum_all()?.isnan()?.may_hold()? {
            for (role, values) in [("input", self.detach()), ("target", target.detach())] {
                require!(values.is_within(0, 1)?, Runtime, "expected the {role} to lie from 0 to 1, got other values");
            }
        }
        Ok(result)
    }

    pub(crate) fn binary_cross_entropy_with_logits(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        positive_weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        self.check_target(target)?;
        positive_weight.map_or(Ok(()), |weight| weight.geometry().expand(&self.sizes()))?;
        let inputs = [self.into(), target.into(), positive_weight.map_or(1.into(), Into::into)];
        reduction.of_weighted(&BINARY_CROSS_ENTROPY_WITH_LOGITS, &inputs, weight, dtype_of([self, target])?)
    }

    /// The divergence of these log-probabilities from `target`.
    pub(crate) fn kl_div(&self, target: &Tensor, log_target: bool, reduction: Reduction) -> Result<Tensor> {
        self.dtype().check_float().and(target.dtype().check_float())?;
        let each = if log_target { &KL_DIV_OF_LOGS } else { &KL_DIV };
        reduction.of_each(each, &[self.into(), target.into()], dtype_of([self, target])?)
    }

    pub(crate) fn gaussian_nll_loss(
        &self,
        target: &Tensor,
        variance: &Tensor,
        full: bool,
        eps: f64,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let (sizes, given) = (self.sizes(), variance.sizes());
        let mut variance = if sizes.split_last().is_some_and(|(_, rows)| *rows == *given) {
            variance.unsqueeze(-1)?
        } else {
            variance.clone()
        };
        let fits = given.is_empty() || variance.ndim() == sizes.len() && variance.broadcast_to(&sizes).is_ok();
        ensure!(fits, Value, "expected a variance that suits shape {sizes:?}, got {given:?}");
        let (dtype, constant) = (dtype_of([self, target, &variance])?, if full { TAU.ln() } else { 0.0 });
        if variance.le(eps.max(0.0))?.may_hold()? {
            require!(variance.lt(0)?.logical_not()?, Value, "expected a non-negative variance, got a negative one");
            // A variance below `eps` is raised to it, and still gets its gradient.
            variance = variance.to_dtype(dtype.computed())?;
            variance = variance.add(&variance.detach().neg()?.add(eps)?.relu()?)?;
        }
        let means = self.kept_for_gradient()?;
        reduction.of_each(
            &GAUSSIAN_NLL_LOSS,
            &[(&means).into(), target.into(), (&variance).into(), constant.into()],
            dtype,
        )
    }

    pub(crate) fn cosine_embedding_loss(
        &self,
        other: &Tensor,
        target: &Tensor,
        margin: f64,
        reduction: Reduction,
    ) -> Result<Tensor> {
        let ranks = [self, other, target].map(Tensor::ndim);
        ensure!(
            matches!(ranks, [1, 1, 0] | [2, 2, 1]),
            Runtime,
            "expected vectors or matrices and a target for each row, got {ranks:?} dimensions"
        );
        let composite = move |rows: Rows| {
            reduction.of([rows.scores, rows.partner.expect("it compares two")], |[x, y]| {
                let dot = |a: &Tensor, b: &Tensor| a.to_dtype(DType::F64)?.mul(b)?.sum(&[-1], false, None);
                let cosines = dot(x, y)?.div(&dot(x, x)?.add(1e-12)?.mul(&dot(y, y)?.add(1e-12)?)?.sqrt()?)?;
                let apart = rows.targets().eq(-1)?.where_(&cosines.sub(margin)?.clamp_min(0)?, 0)?;
                rows.targets().eq(1)?.where_(&cosines.complement()?, &apart)
            })
        };
        let (rows, shape) =
            (Rows { scores: self, partner: Some(other), targets: Some(target), weights: None }, target.sizes());
        let is_alike =
            self.sizes() == other.sizes() && self.dtype() == other.dtype() && self.sizes().starts_with(&shape);
        match is_alike && !target.dtype().is_complex() {
            true => rows.loss("cosine_embedding_loss", (RowLoss::Cosine { margin }, reduction), &shape, composite),
            false => composite(rows),
        }
    }

    pub(crate) fn hinge_embedding_loss(&self, target: &Tensor, margin: f64, reduction: Reduction) -> Result<Tensor> {
        let (dtype, signs) = (dtype_of([self])?, target.detach());
        reduction.of_each(
            &HINGE_EMBEDDING_LOSS,
            &[(&self.to_dtype(dtype)?.kept_for_gradient()?).into(), (&signs).into(), margin.into()],
            dtype,
        )
    }

    pub(crate) fn soft_margin_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        reduction.of_each(&SOFT_MARGIN_LOSS, &[self.into(), target.into()], dtype_of([self, target])?)
    }

    pub(crate) fn multilabel_soft_margin_loss(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        // The mean of the rows' means is that of all elements.
        if reduction == Reduction::Mean && self.dtype().is_float() {
            return self.binary_cross_entropy_with_logits(target, weight, None, reduction);
        }
        reduction.of([self, target], |[x, y]| {
            x.binary_cross_entropy_with_logits(y, weight, None, Reduction::None)?.mean(&[-1], false, None)
        })
    }

    /// The mean shortfall, to the power `power`, of the target's score against each other class's.
    pub(crate) fn multi_margin_loss(
        &self,
        target: &Tensor,
        power: i64,
        margin: f64,
        weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        ensure!(matches!(power, 1 | 2), Value, "expected p to be 1 or 2, got {power}");
        let rows = self.with_rank(2)?.sizes();
        let fits = rows.len() == 2 && target.ndim() <= 1 && target.numel() == rows[0];
        ensure!(fits, Runtime, "expected a target for each row of shape {:?}, got {:?}", self.sizes(), target.sizes());
        let given = weight.map(Tensor::sizes).filter(|sizes| **sizes != rows[1..]);
        ensure!(given.is_none(), Runtime, "expected {} weights, got shape {:?}", rows[1], given.unwrap_or_default());
        let loss = RowLoss::Margin { is_squared: power == 2, margin };
        let composite = move |given: Rows| {
            let (labels, classes) =
                (given.targets().reshaped(&[rows[0], 1])?, Tensor::positions(rows[1], given.scores)?);
            reduction.of([given.scores], |[x]| {
                let scores = x.with_rank(2)?;
                let shortfalls = scores.sub(&scores.gather(1, &labels)?)?.add(margin)?.relu()?.pow(power)?;
                let losses = classes.ne(&labels)?.where_(&shortfalls, 0)?.mean(&[1], false, None)?;
                let weights = given.weights.map(|weights| weights.index_select(0, &labels.flat()?)).transpose()?;
                weighted(losses, weights.as_ref())?.reshaped(&given.targets().sizes())
            })
        };
        let given = Rows { scores: self, partner: None, targets: Some(target), weights: weight };
        match target.dtype() {
            DType::I64 => given.loss("multi_margin_loss", (loss, reduction), &target.sizes(), composite),
            _ => composite(given),
        }
    }

    /// The shortfalls of the scores of a row's labels, which end at the first -1, against those of the other classes.
    pub(crate) fn multilabel_margin_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        self.dtype().check_float()?;
        let (sizes, given, dtype) = (self.sizes(), target.sizes(), target.dtype());
        let fits = sizes.len() <= 2 && sizes.last() != Some(&0);
        ensure!(fits, Runtime, "expected a vector or a matrix with at least one class, got shape {sizes:?}");
        let (labels, rows) = (target.with_rank(2)?, self.with_rank(2)?.sizes());
        let fits = labels.sizes() == rows && dtype == DType::I64;
        ensure!(fits, Runtime, "expected an int64 target of shape {sizes:?}, got {dtype} of shape {given:?}");
        let given = Rows { scores: self, partner: Some(&target.reshaped(&sizes)?), targets: None, weights: None };
        let (loss, shape) = ((RowLoss::MultilabelMargin, reduction), &sizes[..sizes.len().max(1) - 1]);
        given.loss("multilabel_margin_loss", loss, shape, move |given| {
            given.scores.composed_multilabel_margin(given.targets(), reduction)
        })
    }

    fn composed_multilabel_margin(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        let (labels, sizes, rows) = (target.with_rank(2)?, self.sizes(), self.with_rank(2)?.sizes());
        require!(labels.is_within(-1, rows[1] - 1)?, Runtime, "expected labels from -1 to {}, got others", rows[1] - 1);
        let counts = labels.lt(0)?.cumsum(1, None)?.eq(0)?;
        // Only as many columns take part as the longest list has labels.
        let longest = counts.any(&[0], false)?.sum_all()?.known_greatest()?.map_or(rows[1], |count| count as usize);
        let (labels, counts) =
            (labels.narrow(1, 0, longest as i64)?.clamp_min(0)?, counts.narrow(1, 0, longest as i64)?);
        let uses =
            labels.new_zeros(&rows)?.scatter_in_place(1, &labels, (&counts.to_dtype(DType::I64)?).into(), true)?;
        let is_pair = counts.unsqueeze(2)?.logical_and(&uses.eq(0)?.unsqueeze(1)?)?;
        reduction.of([self], |[x]| {
            let scores = x.with_rank(2)?;
            let shortfalls = scores.gather(1, &labels)?.complement()?.unsqueeze(2)?.add(&scores.unsqueeze(1)?)?;
            let losses = is_pair.logical_and(&shortfalls.gt(0)?)?.where_(&shortfalls, 0)?.sum(&[1, 2], false, None)?;
            losses.div(rows[1])?.reshaped(&sizes[..sizes.len().max(1) - 1])
        })
    }

    /// `distance` is the order of a norm, and what is added to each difference.
    pub(crate) fn triplet_margin_loss(
        &self,
        [positive, negative]: [&Tensor; 2],
        margin: f64,
        [order, eps]: [f64; 2],
        swap: bool,
        reduction: Reduction,
    ) -> Result<Tensor> {
        ensure!(margin > 0.0, Value, "expected a positive margin, got {margin}");
        let ranks = [self, positive, negative].map(Tensor::ndim);
        ensure!(ranks == [ranks[0]; 3], Runtime, "expected tensors with equally many dimensions, got {ranks:?}");
        reduction.of([self, positive, negative], |[anchor, positive, negative]| {
            let distance = |a: &Tensor, b: &Tensor| {
                OFFSET_DIFFERENCE.apply(&[a.into(), b.into(), eps.into()], Out::New)?.vector_norm(
                    order,
                    &[-1],
                    false,
                    None,
                )
            };
            let apart = distance(anchor, negative)?;
            let apart = if swap { apart.minimum(&distance(positive, negative)?)? } else { apart };
            distance(anchor, positive)?.sub(&apart)?.add(margin)?.clamp_min(0)
        })
    }
}
