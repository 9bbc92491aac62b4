//! The loss of connectionist temporal classification. In the composite, all sequences of a batch advance together.

use crate::backend::{Call, Loss, Primitive, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::{Reduction, stack};
use crate::record::{input, is_recorded, record};
use crate::tensor::Tensor;

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

pub(crate) struct Ctc<'a> {
    /// Padded to (batch, longest), or end to end.
    pub targets: &'a Tensor,
    pub input_lengths: &'a Tensor,
    pub target_lengths: &'a Tensor,
    pub blank: i64,
    pub zero_infinity: bool,
}

/// The log-probability of all paths to each state at each time. `emitted` is (time, batch, states), and so is the
/// result, which has one time more: the first is before any step.
fn forward(emitted: &Tensor, states: &Tensor) -> Result<Tensor> {
    let shifted = |values: &Tensor, by: i64, fill: crate::Scalar| {
        values.pad(&[by, 0], "constant", fill)?.narrow(-1, 0, values.size(-1)? as i64)
    };
    let may_skip = states.ne(&shifted(states, 2, (-1).into())?)?;
    let start = Tensor::positions(states.size(1)?, states)?.eq(0)?.to_dtype(DType::F64)?.log()?;
    let mut paths = vec![start.broadcast_to(&states.sizes())?];
    for step in emitted.unbind(0)? {
        crate::parallel::check_interrupt()?;
        let last = &paths[paths.len() - 1];
        let skipping = may_skip.where_(&shifted(last, 2, IMPOSSIBLE.into())?, IMPOSSIBLE)?;
        paths.push(last.logaddexp(&shifted(last, 1, IMPOSSIBLE.into())?)?.logaddexp(&skipping)?.add(&step)?);
    }
    stack(&paths, 0)
}

impl Ctc<'_> {
    /// One length for each sequence, none above `most`.
    fn lengths(role: &str, lengths: &Tensor, scores: &Tensor, most: usize) -> Result<Tensor> {
        let batch = scores.size(1)?;
        require!(
            lengths.ge(0)?.logical_and(&lengths.le(most)?)?,
            Runtime,
            "expected {role} from 0 to {most}, got others"
        );
        lengths.to(scores.options().with_dtype(DType::I64), None, false)?.reshaped(&[batch, 1])
    }

    /// Each target with blanks around and between its labels, and then up to the longest.
    fn states(&self, lengths: &Tensor, classes: usize) -> Result<Tensor> {
        let (targets, batch) = (self.targets.to(lengths.options(), None, false)?, lengths.size(0)?);
        let longest = lengths.known_greatest()?.unwrap_or(0) as usize;
        let starts = match *targets.sizes() {
            [rows, width] if rows == batch => Tensor::positions(batch, lengths)?.unsqueeze(1)?.mul(width)?,
            [total] if batch == 1 || !crate::ops::host::is_violated(&lengths.sum_all()?.eq(total)?)? => {
                lengths.cumsum(0, None)?.sub(lengths)?
            }
            _ => bail!(
                Runtime,
                "expected a row of targets for each sequence, or all end to end, got shape {:?}",
                targets.sizes()
            ),
        };
        let places = Tensor::positions(2 * longest + 1, lengths)?;
        let is_label = places.remainder(2)?.logical_and(&places.lt(&lengths.mul(2)?)?)?;
        let table = targets.flat()?.pad(&[0, 1], "constant", self.blank.into())?;
        let states =
            table.select_found(0, &is_label.where_(&starts.add(&places.floor_divide(2)?)?, targets.numel())?)?;
        let are_classes = states.is_within(0, classes as i64 - 1)?;
        require!(are_classes, Runtime, "expected targets and a blank among {classes} classes, got others");
        Ok(states)
    }

    /// As in PyTorch, the gradient is right only for log-probabilities that come from `log_softmax`.
    pub fn loss(&self, log_probs: &Tensor, reduction: Reduction) -> Result<Tensor> {
        if log_probs.ndim() == 2 {
            return self.loss(&log_probs.unsqueeze(1)?, reduction)?.reshaped(&[]);
        }
        log_probs.check_rank("log_probs", 3).and(log_probs.dtype().check_float())?;
        let batch = log_probs.size(1)?;
        for (role, lengths) in [("input_lengths", self.input_lengths), ("target_lengths", self.target_lengths)] {
            let fits = lengths.dtype().is_integer() && lengths.numel() == batch;
            ensure!(fits, Runtime, "expected {batch} integers as {role}, got {lengths:?}");
        }
        let op = Loss::Ctc { blank: self.blank, zero_infinity: self.zero_infinity };
        let (integers, has_slopes) = (log_probs.options().with_dtype(DType::I64), is_recorded(&[log_probs.into()]));
        // On `meta` the kernel would check nothing.
        let (mut losses, slopes) = if log_probs.has_values() && log_probs.suits(Primitive::Loss(&op))? {
            let (scores, dtype) = (log_probs.snapshot()?, log_probs.dtype().computed());
            let losses = scores.new_empty(&[batch], dtype)?;
            let slopes = has_slopes.then(|| scores.new_empty(scores.sizes(), dtype)).transpose()?;
            self.targets.size(-1)?;
            let [targets, steps, labels] = [self.targets, self.input_lengths, self.target_lengths]
                .map(|given| given.to(integers, None, false)?.packed_in(DType::I64));
            let writes: Vec<_> = [&losses].into_iter().chain(&slopes).collect();
            submit(Call::new(Primitive::Loss(&op), &writes, &[&scores, &targets?, &steps?, &labels?].map(Into::into)))?;
            (Tensor::from_snapshot(losses), slopes.map(Tensor::from_snapshot))
        } else {
            self.composed(log_probs, has_slopes)?
        };
        if let Some(slopes) = slopes {
            let reads = [input(0) | input(1)];
            losses = record("ctc_loss", &[log_probs.into(), (&slopes).into()], &reads, losses, |context, _| {
                let slopes =
                    record("ctc_loss", &[(&context.input(0)?).into()], &[], context.input(1)?.detach(), |_, _| {
                        bail!(NotImplemented, "expected only a first derivative of ctc_loss, got a second")
                    });
                slopes?.mul(&context.grad().unsqueeze(1)?)
            })?;
        }
        if reduction == Reduction::Mean {
            losses = losses.div(&self.target_lengths.to(integers, None, false)?.flat()?.clamp_min(1)?)?;
        }
        reduction.apply(losses)?.to_dtype(log_probs.dtype())
    }

    /// The loss of each sequence, and its gradient if it `has_slopes`.
    fn composed(&self, log_probs: &Tensor, has_slopes: bool) -> Result<(Tensor, Option<Tensor>)> {
        let scores = log_probs.detach().to_dtype(DType::F64)?;
        let (time, classes) = (scores.size(0)?, scores.size(2)?);
        let steps = Ctc::lengths("input_lengths", self.input_lengths, &scores, time)?;
        let labels = Ctc::lengths("target_lengths", self.target_lengths, &scores, self.targets.size(-1)?)?;
        let (states, last) = (self.states(&labels, classes)?, labels.mul(2)?);
        let shape = [time, states.size(0)?, states.size(1)?];
        let emitted = scores.gather_found(2, &states.broadcast_to(&shape)?)?;
        let (paths, places) = (forward(&emitted, &states)?, Tensor::positions(shape[2], &scores)?);
        let ends = paths.gather_found(0, &steps.broadcast_to(&[1, shape[1], shape[2]])?)?.select(0, 0)?;
        let is_final = places.le(&last)?.logical_and(&places.ge(&last.sub(1)?)?)?;
        let likelihoods = is_final.where_(&ends, IMPOSSIBLE)?.logsumexp(&[1], true)?;
        let counts = likelihoods.ne(IMPOSSIBLE)?.logical_or(!self.zero_infinity)?;
        let losses = counts.where_(&likelihoods.neg()?, 0)?.flat()?.to_dtype(log_probs.dtype().computed())?.detach();
        if !has_slopes {
            return Ok((losses, None));
        }
        // The paths from each state to the end are those to it in the mirrored problem.
        let (times_left, states_left) =
            (steps.sub(&Tensor::positions(time, &scores)?.reshaped(&[time, 1, 1])?.add(1)?)?, last.sub(&places)?);
        let along = |values: &Tensor, dim, left: &Tensor| {
            values.gather_found(dim, &left.clamp_min(0)?.broadcast_to(&values.sizes())?)
        };
        let mirrored = |values: &Tensor| along(&along(values, 0, &times_left)?, 2, &states_left);
        let onwards = forward(&mirrored(&emitted)?, &along(&states, 1, &states_left)?)?;
        let through = paths.narrow(0, 1, time as i64)?.add(&mirrored(&onwards.narrow(0, 1, time as i64)?)?)?;
        let is_reached = states_left.ge(0)?.logical_and(&emitted.ne(IMPOSSIBLE)?)?;
        let shares = is_reached.where_(&through.sub(&emitted)?.sub(&likelihoods)?.exp()?.neg()?, 0)?;
        let slopes = scores.exp()?.scatter_in_place(2, &states.broadcast_to(&shape)?, (&shares).into(), true)?;
        let slopes = times_left.ge(0)?.logical_and(&counts)?.where_(&slopes, 0)?.to_dtype(losses.dtype())?;
        Ok((losses, Some(slopes)))
    }
}
