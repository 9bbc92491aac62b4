//! Losses that compare two tensors element by element, or row by row.

use std::f64::consts::TAU;
use std::str::FromStr;

use crate::dtype::DType;
use crate::error::{Error, Result, warn};
use crate::ops::result_type;
use crate::record::{input, record};
use crate::tensor::Tensor;

/// A logarithm of a probability counts as at least this, so that a loss stays finite.
const LEAST_LOG: f64 = -100.0;

/// How the losses of single elements become the result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    None,
    Mean,
    Sum,
}

impl FromStr for Reduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Reduction> {
        match name {
            "none" => Ok(Reduction::None),
            "mean" => Ok(Reduction::Mean),
            "sum" => Ok(Reduction::Sum),
            _ => bail!(Value, "expected reduction to be \"none\", \"mean\" or \"sum\", got {name:?}"),
        }
    }
}

/// ATen's numbering.
impl TryFrom<i64> for Reduction {
    type Error = Error;

    fn try_from(code: i64) -> Result<Reduction> {
        match code {
            0 => Ok(Reduction::None),
            1 => Ok(Reduction::Mean),
            2 => Ok(Reduction::Sum),
            _ => bail!(Value, "expected reduction to be 0 (none), 1 (mean) or 2 (sum), got {code}"),
        }
    }
}

impl Reduction {
    pub fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Reduction::None => Ok(losses),
            Reduction::Mean => losses.mean(&[], false, None),
            Reduction::Sum => losses.sum_all(),
        }
    }

    /// Reduces the losses that `each` finds from the operands, upcast, and rounds once.
    fn of<const N: usize>(
        self,
        operands: [&Tensor; N],
        each: impl FnOnce(&[Tensor; N]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let dtype = result_type(&operands.map(Into::into))?.or_float();
        let wide = operands.iter().map(|operand| operand.to_dtype(dtype.computed())).collect::<Result<Vec<_>>>()?;
        self.apply(each(&wide.try_into().expect("there are N of them"))?)?.to_dtype(dtype.real())
    }
}

fn weighted(losses: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(losses) };
    losses.mul(&weight.broadcast_to(&losses.sizes())?)?.to_dtype(losses.dtype())
}

impl Tensor {
    pub(crate) fn warn_unless_shaped_as(&self, target: &Tensor) {
        if self.sizes() != target.sizes() {
            warn("the target's shape differs from the input's, and broadcasting them is probably not what was meant");
        }
    }

    pub fn mse_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        self.warn_unless_shaped_as(target);
        reduction.apply(self.sub(target)?.square()?)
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
        let dtype = result_type(&[self.into(), other.into(), target.into()])?.or_float();
        let shortfall = other.to_dtype(dtype.computed())?.sub(self)?.mul(target)?.add(margin)?;
        reduction.apply(shortfall.clamp_min(0)?)?.to_dtype(dtype)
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
        let dtype = result_type(&[self.into(), target.into()])?.or_float();
        let (values, target) = (self.to_dtype(dtype.computed())?, target.to_dtype(dtype.computed())?);
        let (rates, logs) = if log_input { (values.exp()?, values) } else { (values.clone(), values.add(eps)?.log()?) };
        let mut losses = rates.addcmul(&target, &logs, -1)?;
        if full {
            // Small counts stay out of the logarithm, whose gradient would be NaN there.
            let large = target.gt(1)?;
            let counts = large.where_(&target, 1)?;
            let stirling = counts.log()?.mul(&counts.add(0.5)?)?.sub(&counts)?.add(0.5 * TAU.ln())?;
            losses = losses.add(&large.where_(&stirling, 0)?)?;
        }
        reduction.apply(losses)?.to_dtype(dtype)
    }

    fn check_target(&self, target: &Tensor) -> Result<()> {
        let (wanted, given) = (self.sizes(), target.sizes());
        ensure!(wanted == given, Value, "expected a target of shape {wanted:?}, got {given:?}");
        self.dtype().check_float()
    }

    pub(crate) fn l1_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        self.warn_unless_shaped_as(target);
        match result_type(&[self.into(), target.into()])?.is_inexact() {
            true => reduction.of([self, target], |[x, y]| x.sub(y)?.abs()),
            false => reduction.apply(self.sub(target)?.abs()?),
        }
    }

    /// `slope` times a loss that is quadratic up to an error of `width`, and grows as the error does from there.
    pub(crate) fn huber_loss(&self, target: &Tensor, width: f64, slope: f64, reduction: Reduction) -> Result<Tensor> {
        ensure!(width >= 0.0, Runtime, "expected a non-negative beta, got {width}");
        if width == 0.0 {
            return self.l1_loss(target, reduction);
        }
        self.warn_unless_shaped_as(target);
        reduction.of([self, target], |[x, y]| {
            let errors = x.sub(y)?;
            // Unlike `clamp`, `hardtanh` lets the gradient of NaN through.
            let near = errors.hardtanh(-width, width)?.square()?.div(2.0 * width)?;
            let far = errors.abs()?.sub(width)?.clamp_min(0)?;
            near.add(&far)?.scaled(slope.into())
        })
    }

    pub(crate) fn binary_cross_entropy(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        self.check_target(target).and(self.check_same_dtype(target))?;
        for (role, values) in [("input", self.detach()), ("target", target.detach())] {
            require!(values.is_within(0, 1)?, Runtime, "expected the {role} to lie from 0 to 1, got other values");
        }
        let logs = |p: &Tensor| Ok([p.log()?.clamp_min(LEAST_LOG)?, p.neg()?.log1p()?.clamp_min(LEAST_LOG)?]);
        reduction.of([self, target], |[p, y]| {
            let ([yes, no], labels): ([Tensor; 2], _) = (logs(&p.detach())?, y.detach());
            let losses = no.mul(&labels.sub(1)?)?.addcmul(&yes, &labels, -1)?;
            // The clamped logarithms would have no gradient where a wrong answer is certain.
            let reads = [input(0) | input(1), input(0)];
            let losses =
                record("binary_cross_entropy", &[p.into(), y.into()], &reads, losses, move |context, which| {
                    let p = context.input(0)?;
                    context.grad().mul(&match which {
                        0 => p.sub(&context.input(1)?)?.div(&p.mul(&p.complement()?)?.clamp_min(1e-12)?)?,
                        _ => logs(&p).and_then(|[yes, no]| no.sub(&yes))?,
                    })
                });
            weighted(losses?, weight)
        })
    }

    pub(crate) fn binary_cross_entropy_with_logits(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        positive_weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
        self.check_target(target)?;
        reduction.of([self, target], |[x, y]| {
            let yes = weighted(x.log_sigmoid()?.mul(y)?, positive_weight)?;
            weighted(x.neg()?.log_sigmoid()?.mul(&y.sub(1)?)?.sub(&yes)?, weight)
        })
    }

    /// The divergence of these log-probabilities from `target`.
    pub(crate) fn kl_div(&self, target: &Tensor, log_target: bool, reduction: Reduction) -> Result<Tensor> {
        self.dtype().check_float().and(target.dtype().check_float())?;
        reduction.of(
            [self, target],
            |[x, y]| if log_target { y.exp()?.mul(&y.sub(x)?) } else { y.xlogy(y)?.addcmul(y, x, -1) },
        )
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
        let variance = if sizes.split_last().is_some_and(|(_, rows)| *rows == *given) {
            variance.unsqueeze(-1)?
        } else {
            variance.clone()
        };
        let fits = given.is_empty() || variance.ndim() == sizes.len() && variance.broadcast_to(&sizes).is_ok();
        ensure!(fits, Value, "expected a variance that suits shape {sizes:?}, got {given:?}");
        require!(variance.lt(0)?.logical_not()?, Value, "expected a non-negative variance, got a negative one");
        reduction.of([self, target, &variance], |[x, y, variance]| {
            // A variance below `eps` is raised to it, and still gets its gradient.
            let variance = variance.add(&variance.detach().neg()?.add(eps)?.relu()?)?;
            x.sub(y)?.square()?.div(&variance)?.add(&variance.log()?)?.add(if full { TAU.ln() } else { 0.0 })?.div(2)
        })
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
        reduction.of([self, other], |[x, y]| {
            let dot = |a: &Tensor, b: &Tensor| a.to_dtype(DType::F64)?.mul(b)?.sum(&[-1], false, None);
            let cosines = dot(x, y)?.div(&dot(x, x)?.add(1e-12)?.mul(&dot(y, y)?.add(1e-12)?)?.sqrt()?)?;
            target
                .eq(1)?
                .where_(&cosines.complement()?, &target.eq(-1)?.where_(&cosines.sub(margin)?.clamp_min(0)?, 0)?)
        })
    }

    pub(crate) fn hinge_embedding_loss(&self, target: &Tensor, margin: f64, reduction: Reduction) -> Result<Tensor> {
        reduction.of([self], |[x]| {
            target.ne(1)?.where_(&x.neg()?.add(margin)?.clamp_min(0)?, 0)?.add(&target.ne(-1)?.where_(x, 0)?)
        })
    }

    pub(crate) fn soft_margin_loss(&self, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        reduction.of([self, target], |[x, y]| x.mul(y)?.log_sigmoid()?.neg())
    }

    pub(crate) fn multilabel_soft_margin_loss(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        reduction: Reduction,
    ) -> Result<Tensor> {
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
        let (labels, classes) = (target.reshaped(&[rows[0], 1])?, Tensor::positions(rows[1], self)?);
        reduction.of([self], |[x]| {
            let scores = x.with_rank(2)?;
            let shortfalls = scores.sub(&scores.gather(1, &labels)?)?.add(margin)?.relu()?.pow(power)?;
            let losses = classes.ne(&labels)?.where_(&shortfalls, 0)?.mean(&[1], false, None)?;
            weighted(losses, weight.map(|weight| weight.index_select(0, &labels.flat()?)).transpose()?.as_ref())?
                .reshaped(&target.sizes())
        })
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
        require!(labels.is_within(-1, rows[1] - 1)?, Runtime, "expected labels from -1 to {}, got others", rows[1] - 1);
        let counts = labels.lt(0)?.cumsum(1, None)?.eq(0)?;
        // Only as many columns take part as the longest list has labels.
        let longest = counts.any(&[0], false)?.sum_all()?.known_item()?.map_or(rows[1], |count| count.real() as usize);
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
            let distance = |a: &Tensor, b: &Tensor| a.sub(b)?.add(eps)?.vector_norm(order, &[-1], false, None);
            let apart = distance(anchor, negative)?;
            let apart = if swap { apart.minimum(&distance(positive, negative)?)? } else { apart };
            distance(anchor, positive)?.sub(&apart)?.add(margin)?.clamp_min(0)
        })
    }
}
