//! Sequences of unequal length: reducing runs of rows, padding, and packing into one vector.

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ops::shape::view::existing_dim;
use crate::ops::{Reducer, cat};
use crate::tensor::Tensor;

/// Consecutive runs of rows along one dimension.
struct Segments {
    dim: i64,
    /// The run of each element. Rows beyond the last run belong to a spare one after it.
    index: Tensor,
    /// Shaped to broadcast against the result.
    lengths: Tensor,
}

impl Segments {
    fn new(data: &Tensor, lengths: Option<&Tensor>, axis: i64, checked: bool) -> Result<Segments> {
        let sizes = data.sizes();
        let dim = existing_dim(axis, sizes.len())?;
        ensure!(data.dtype().is_float(), Runtime, "expected floating-point data, got {}", data.dtype());
        let Some(lengths) = lengths else { bail!(Runtime, "expected the lengths of the segments, got None") };
        let fits = lengths.dtype().is_integer() && lengths.ndim() == dim + 1 && lengths.sizes()[..dim] == sizes[..dim];
        ensure!(
            fits,
            Runtime,
            "expected integer lengths with the leading sizes {:?} and one more, got {lengths:?}",
            &sizes[..dim]
        );
        let (lengths, rows) = (lengths.to_dtype(DType::I64)?, sizes[dim]);
        require!(lengths.ge(0)?, Runtime, "expected non-negative lengths, got a negative one");
        let totals = lengths.sum(&[-1], false, Some(DType::F64))?;
        let adds_up = if checked { totals.eq(rows)? } else { totals.le(rows)? };
        require!(adds_up, Runtime, "expected lengths that add up to the {rows} rows, got others");

        let (ends, starts) = (lengths.cumsum(-1, None)?, lengths.new_zeros(&[&sizes[..dim], &[rows + 1]].concat())?);
        let index = starts.scatter_in_place(-1, &ends, 1.into(), true)?.narrow(-1, 0, rows as i64)?.cumsum(-1, None)?;
        let padded = |tensor: Tensor| (dim + 1..sizes.len()).try_fold(tensor, |tensor, _| tensor.unsqueeze(-1));
        Ok(Segments { dim: dim as i64, index: padded(index)?.broadcast_to(&sizes)?, lengths: padded(lengths)? })
    }
}

impl Tensor {
    /// Reduces consecutive runs of `lengths` rows along `axis`. `initial` joins each run, though not a mean's count.
    pub fn segment_reduce(
        &self,
        reducer: Reducer,
        lengths: Option<&Tensor>,
        axis: i64,
        checked: bool,
        initial: Option<Scalar>,
    ) -> Result<Tensor> {
        let Segments { dim, index, lengths } = Segments::new(self, lengths, axis, checked)?;
        let (neutral, merge) = match reducer {
            Reducer::Sum | Reducer::Mean => (0.0, Reducer::Sum),
            Reducer::Product => (1.0, reducer),
            Reducer::Max => (f64::NEG_INFINITY, reducer),
            Reducer::Min => (f64::INFINITY, reducer),
        };
        let (mut sizes, count, wide) = (self.sizes(), lengths.size(dim)?, self.to_dtype(DType::F64)?);
        sizes[dim as usize] = count + 1;
        let reduced =
            wide.new_full(&sizes, neutral.into())?.scatter_reduce(dim, &index, (&wide).into(), merge, false)?;
        let mut reduced = reduced.narrow(dim, 0, count as i64)?;
        if let Some(initial) = initial {
            reduced = match merge {
                Reducer::Max => reduced.clamp_min(initial),
                Reducer::Min => reduced.clamp_max(initial),
                Reducer::Product => reduced.mul(initial),
                _ => reduced.add(initial),
            }?;
        }
        if reducer == Reducer::Mean {
            reduced = reduced
                .div(&lengths.clamp_min(1)?)?
                .masked_fill(&lengths.eq(0)?, initial.unwrap_or(f64::NAN.into()))?;
        }
        reduced.copied_as(self.options(), Some(crate::MemoryFormat::Contiguous))
    }

    /// The gradient of this data from the gradient `grad` of the `output` of `segment_reduce`.
    pub fn segment_reduce_backward(
        &self,
        grad: &Tensor,
        output: &Tensor,
        reducer: Reducer,
        lengths: Option<&Tensor>,
        axis: i64,
    ) -> Result<Tensor> {
        let Segments { dim, index, lengths } = Segments::new(self, lengths, axis, true)?;
        let mut sizes = self.sizes();
        sizes[dim as usize] = lengths.size(dim)?;
        for tensor in [grad, output] {
            ensure!(
                tensor.sizes() == sizes,
                Runtime,
                "expected the result's shape {sizes:?}, got {:?}",
                tensor.sizes()
            );
        }
        match reducer {
            Reducer::Sum => grad.gather(dim, &index),
            Reducer::Mean => grad.div(&lengths.clamp_min(1)?)?.gather(dim, &index),
            Reducer::Product => bail!(Runtime, "expected reduce to be sum, mean, max or min, got prod"),
            Reducer::Max | Reducer::Min => {
                let ties = self.eq(&output.gather(dim, &index)?)?.logical_or(&self.isnan()?)?;
                let counts = index.new_zeros(&sizes)?.scatter_in_place(
                    dim,
                    &index,
                    (&ties.to_dtype(DType::I64)?).into(),
                    true,
                )?;
                ties.where_(&grad.div(&counts.clamp_min(1)?)?.gather(dim, &index)?, 0)
            }
        }
    }
}

/// Stacks sequences whose first dimensions differ, filling the rest with `value`: before them if `on_left`.
pub fn pad_sequence(sequences: &[Tensor], batch_first: bool, value: f64, on_left: bool) -> Result<Tensor> {
    let Some(first) = sequences.first() else { bail!(Runtime, "expected at least one sequence, got none") };
    let lens = sequences.iter().map(|sequence| sequence.size(0)).collect::<Result<Vec<_>>>()?;
    let (longest, mut sizes) = (lens.iter().copied().max().unwrap_or(0), first.sizes());
    let (filler, mut parts) = (first.new_full(&[], value.into())?, Vec::new());
    for (sequence, len) in sequences.iter().zip(lens) {
        let own = sequence.sizes();
        ensure!(
            own[1..] == sizes[1..],
            Runtime,
            "expected sequences of elements of shape {:?}, got {:?}",
            &sizes[1..],
            &own[1..]
        );
        sizes[0] = longest - len;
        let (values, padding) = (sequence.to_dtype(first.dtype())?, filler.broadcast_to(&sizes)?);
        parts.extend(if on_left { [padding, values] } else { [values, padding] });
    }
    let padded = cat(&parts, 0)?.reshaped(&[&[sequences.len(), longest], &sizes[1..]].concat())?;
    if batch_first { Ok(padded) } else { padded.transpose(0, 1)?.contiguous() }
}

/// The elements of all the tensors as one vector.
pub fn flatten_dense_tensors(tensors: &[Tensor]) -> Result<Tensor> {
    match tensors {
        [only] => only.contiguous()?.flat(),
        _ => cat(&tensors.iter().map(Tensor::flat).collect::<Result<Vec<_>>>()?, 0),
    }
}

/// Consecutive views of `flat`, shaped like `tensors`.
pub fn unflatten_dense_tensors(flat: &Tensor, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut start = 0;
    let view = |like: &Tensor| {
        let part = flat.narrow(0, start, like.numel() as i64)?;
        start += like.numel() as i64;
        part.reshaped(&like.sizes())
    };
    tensors.iter().map(view).collect()
}
