//! All steps of a layer as one kernel each way. The products that no step waits for are each taken once, for all rows.

use super::cell::Layer;
use crate::backend::{self, Call, Cell, Primitive, Recurrence, submit};
use crate::error::Result;
use crate::ops::cat;
use crate::ops::nn::fused::record_fused;
use crate::record::unrecorded;
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Gradients};

impl Recurrence {
    /// The output for each of the `rows`, and then the last state. All are in a dtype of kernels.
    pub(super) fn apply(self, rows: &Tensor, state: &[Tensor], weights: &[Tensor]) -> Result<Vec<Tensor>> {
        let (op, has_projection) = (backend::Layer::Recur(self.clone()), weights.len() % 2 == 1);
        if has_projection || rows.numel() == 0 || !weights[1].suits(Primitive::Layer(&op))? {
            return self.composed(rows, state, weights);
        }
        let (dtype, weight) = (rows.dtype(), weights[1].snapshot()?);
        let (len, units) = (self.start_of(self.steps), weights[1].size(1)?);
        let gates = unrecorded(|| rows.linear(&weights[0], weights.get(2)))?.packed_in(dtype)?;
        let [output, previous, extra] = [true, true, self.cell.has_extra()]
            .map(|is_used| weight.new_empty(&[len, usize::from(is_used) * units], dtype));
        let mut written = vec![output?, gates, previous?, extra?];
        for part in state {
            written.push(self.state_from(Some(part), &weight)?);
        }
        let bias = weights.get(3).map(|bias| bias.packed_in(dtype)).transpose()?;
        let reads = [(&weight).into(), bias.as_ref().into()];
        submit(Call::new(Primitive::Layer(&op), &written.iter().collect::<Vec<_>>(), &reads))?;

        let mut results: Vec<_> = written.into_iter().map(Tensor::from_snapshot).collect();
        let kept: Vec<_> = results.drain(1..4).collect();
        // With frozen weights no gradient reads the input, so its owner may overwrite it.
        let is_unread = rows.requires_grad() && !weights[0].requires_grad();
        let rows = if is_unread { &rows.copied()? } else { rows };
        let saved: Vec<_> = [rows].into_iter().chain(state).chain(weights).chain(&kept).map(Into::into).collect();
        let (layer, first_weight, first_kept) = (self.clone(), 1 + state.len(), saved.len() - kept.len());
        record_fused(
            "recurrent",
            &saved,
            &results,
            move |saved, context| {
                layer.gradients(&saved[0], &saved[first_weight..first_kept], &saved[first_kept..], context)
            },
            move |saved| self.composed(&saved[0], &saved[1..first_weight], &saved[first_weight..first_kept]),
        )?;
        Ok(results)
    }

    fn composed(&self, rows: &Tensor, state: &[Tensor], weights: &[Tensor]) -> Result<Vec<Tensor>> {
        let layer = Layer::new(self.cell, weights)?;
        let projected = layer.project(rows)?;
        let steps = match &self.starts {
            Some(starts) => projected
                .split_with_sizes(&starts.windows(2).map(|ends| (ends[1] - ends[0]) as i64).collect::<Vec<_>>(), 0)?,
            None if self.batch == 0 || self.steps == 1 => vec![projected],
            None => projected.split(self.batch as i64, 0)?,
        };
        let layer = if steps.len() >= 4 { layer.for_many_steps()? } else { layer };
        let (output, last) = layer.scan(&steps, state.to_vec(), self.reverse)?;
        Ok([vec![output], last].concat())
    }

    /// A state that the kernel may overwrite: a copy, or zeros.
    fn state_from(&self, given: Option<&Tensor>, weight: &Snapshot) -> Result<Snapshot> {
        let state = weight.new_empty(&[self.batch, weight.sizes().last().copied().unwrap_or(0)], weight.dtype())?;
        state.assign(given.map(Tensor::snapshot).transpose()?.as_ref()).map(|()| state)
    }

    fn gradients(&self, rows: &Tensor, weights: &[Tensor], kept: &[Tensor], context: &Context) -> Result<Gradients> {
        let (weight, is_gru, (grad, of_last)) =
            (weights[1].snapshot()?, self.cell == Cell::Gru, context.grads().split_at(1));
        let (dtype, len, units) = (weight.dtype(), rows.size(0)?, weights[1].size(1)?);
        let [of_gates, of_extra] =
            [self.cell.gates(), is_gru.into()].map(|parts| weight.new_empty(&[len, parts * units], dtype));
        let mut written = vec![of_gates?, of_extra?];
        for grad in of_last {
            written.push(self.state_from(grad.as_ref(), &weight)?);
        }
        let reads = kept.iter().chain(&grad[0]).map(|operand| operand.packed_in(dtype)).collect::<Result<Vec<_>>>()?;
        let reads: Vec<_> = [&weight].into_iter().chain(&reads).map(Into::into).collect();
        let op = backend::Layer::RecurBackward(self.clone());
        submit(Call::new(Primitive::Layer(&op), &written.iter().collect::<Vec<_>>(), &reads))?;

        let written: Vec<_> = written.into_iter().map(Tensor::from_snapshot).collect();
        let (of_gates, of_extra, of_state) = (&written[0], &written[1], &written[2..]);
        // A GRU's reset gate stands between its candidate and the hidden state's part of that.
        let of_recalled = |total: &dyn Fn(&Tensor) -> Result<Tensor>| match is_gru {
            true => cat(&[total(&of_gates.narrow(1, 0, 2 * units as i64)?)?, total(of_extra)?], 0),
            false => total(of_gates),
        };
        let (first_weight, mut found) = (1 + of_state.len(), Gradients::new());
        for (at, &is_needed) in context.needed().iter().enumerate().take(first_weight + weights.len()) {
            let gradient = match at.checked_sub(first_weight) {
                _ if !is_needed => None,
                None if at == 0 => Some(of_gates.matmul(&weights[0])?),
                None => Some(of_state[at - 1].clone()),
                Some(0) => Some(of_gates.t()?.matmul(rows)?),
                Some(1) => Some(of_recalled(&|slopes| slopes.t()?.matmul(&kept[1]))?),
                Some(2) => Some(of_gates.sum(&[0], false, None)?),
                Some(_) => match &found[at - 1] {
                    Some(same) if !is_gru => Some(same.copied()?),
                    _ => Some(of_recalled(&|slopes| slopes.sum(&[0], false, None))?),
                },
            };
            found.push(gradient);
        }
        Ok(found)
    }
}
