//! Sequences of unequal length: reducing runs of rows, padding, and packing into one vector.

use super::kernels::{MAX, MIN, PRODUCT, SUM};
use crate::backend::{Call, Primitive, Tally, submit, supports};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Dims, Geometry};
use crate::ops::shape::view::existing_dim;
use crate::ops::{Reducer, cat};
use crate::record::{NOTHING, OUTPUT, input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// Consecutive runs of rows along one dimension. Rows beyond the last run belong to none.
struct Segments {
    dim: usize,
    /// The shape of the data.
    sizes: Dims,
    /// Where each run ends, for each position in the leading dimensions.
    ends: Tensor,
}

impl Segments {
    /// Also gives the lengths, shaped to broadcast against the result.
    fn new(data: &Tensor, lengths: Option<&Tensor>, axis: i64, checked: bool) -> Result<(Segments, Tensor)> {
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

        let segments = Segments { dim, ends: lengths.cumsum(-1, None)?, sizes };
        let lengths = segments.broadcastable(&lengths)?;
        Ok((segments, lengths))
    }

    /// Those that a rule saved as its second input.
    fn saved(context: &Context, dim: usize, sizes: &Dims) -> Result<Segments> {
        Ok(Segments { dim, sizes: sizes.clone(), ends: context.input(1)? })
    }

    fn broadcastable(&self, tensor: &Tensor) -> Result<Tensor> {
        let mut sizes = tensor.sizes();
        sizes.resize(self.sizes.len(), 1);
        tensor.reshaped(&sizes)
    }

    /// The shape of the result, with some `spare` runs.
    fn reduced_sizes(&self, spare: usize) -> Result<Dims> {
        let mut sizes = self.sizes.clone();
        sizes[self.dim] = self.ends.size(-1)? + spare;
        Ok(sizes)
    }

    /// The run of each element. Rows beyond the last run belong to a spare one after it.
    fn index(&self) -> Result<Tensor> {
        let rows = self.sizes[self.dim];
        let starts = self.ends.new_zeros(&[&self.sizes[..self.dim], &[rows + 1]].concat())?;
        let index = starts.scatter_in_place(-1, &self.ends, 1.into(), true)?.narrow(-1, 0, rows as i64)?;
        self.broadcastable(&index.cumsum(-1, None)?)?.broadcast_to(&self.sizes)
    }

    fn is_fused(&self, op: &Tally, operand: &Tensor) -> Result<bool> {
        supports(&Call::new(Primitive::Tally(op), &[], &[(&operand.snapshot()?).into()]))
    }

    /// Runs a primitive on batches of matrices, whose rows are along the dimension.
    fn run(&self, op: &Tally, operand: &Tensor, sizes: &[usize], dtype: DType) -> Result<Tensor> {
        let (batch, columns) = (sizes[..self.dim].iter().product(), sizes[self.dim + 1..].iter().product());
        let packed = |values: Snapshot, sizes: &[usize]| {
            let values =
                if values.is_contiguous() { values } else { Tensor::from_snapshot(values).contiguous()?.snapshot()? };
            values.view(|layout| {
                Geometry::contiguous(sizes).map(|own| *layout = Geometry { offset: layout.offset, ..own })
            })
        };
        let ends = packed(self.ends.snapshot()?, &[batch, self.ends.size(-1)?])?;
        let operand = packed(operand.snapshot()?, &[batch, operand.size(self.dim as i64)?, columns])?;
        let result = operand.new_empty(sizes, dtype)?;
        let out = packed(result.clone(), &[batch, sizes[self.dim], columns])?;
        submit(Call::new(Primitive::Tally(op), &[&out], &[(&operand).into(), (&ends).into()]))?;
        Ok(Tensor::from_snapshot(result))
    }

    /// Each run's sum, product or extreme, in `float64`.
    fn fold(&self, data: &Tensor, reducer: Reducer) -> Result<Tensor> {
        let (op, neutral) = match reducer {
            Reducer::Sum | Reducer::Mean => (&SUM, 0.0),
            Reducer::Product => (&PRODUCT, 1.0),
            Reducer::Max => (&MAX, f64::NEG_INFINITY),
            Reducer::Min => (&MIN, f64::INFINITY),
        };
        let (op, dim, sizes, dtype) = (Tally::Segments(op), self.dim, self.sizes.clone(), data.dtype());
        if !self.is_fused(&op, data)? {
            let wide = data.to_dtype(DType::F64)?;
            let start = wide.new_full(&self.reduced_sizes(1)?, neutral.into())?;
            let reduced = start.scatter_reduce(dim as i64, &self.index()?, (&wide).into(), reducer, false)?;
            return reduced.slice(dim as i64, None, Some(-1), 1);
        }
        let result = self.run(&op, &data.detach().upcast()?, &self.reduced_sizes(0)?, DType::F64)?;
        let reads = input(1) | if reducer == Reducer::Sum { NOTHING } else { input(0) | OUTPUT };
        record("segment_reduce", &[data.into(), (&self.ends).into()], &[reads], result, move |context, _| {
            let (segments, grad) = (Segments::saved(context, dim, &sizes)?, context.grad());
            match reducer {
                Reducer::Sum | Reducer::Mean => segments.spread(&grad.to_dtype(dtype)?),
                Reducer::Product => segments.product_gradient(grad, &context.input(0)?, &context.output()?),
                _ => segments.share_among_ties(grad, &context.input(0)?, &context.output()?.to_dtype(dtype)?),
            }
        })
    }

    /// Repeats each row of a result over its run.
    fn spread(&self, table: &Tensor) -> Result<Tensor> {
        let (dim, sizes, dtype) = (self.dim, self.sizes.clone(), table.dtype());
        if !self.is_fused(&Tally::Spread, table)? {
            return table.gather(dim as i64, &self.index()?);
        }
        let result = self.run(&Tally::Spread, table, &sizes, dtype)?;
        record("segment_reduce", &[table.into(), (&self.ends).into()], &[input(1)], result, move |context, _| {
            Segments::saved(context, dim, &sizes)?.fold(context.grad(), Reducer::Sum)
        })
    }

    /// The elements that equal their run's `chosen` one share its gradient.
    fn share_among_ties(&self, grad: &Tensor, data: &Tensor, chosen: &Tensor) -> Result<Tensor> {
        let ties = data.detach().if_tied(&self.spread(&chosen.detach())?, 1)?;
        let shares = grad.div(&self.fold(&ties, Reducer::Sum)?.clamp_min(1)?)?.to_dtype(data.dtype())?;
        ties.if_tied(1, &self.spread(&shares)?)
    }

    fn product_gradient(&self, grad: &Tensor, data: &Tensor, products: &Tensor) -> Result<Tensor> {
        let (is_zero, scales) = (data.eq(0)?, grad.mul(products)?);
        if !is_zero.may_hold()? {
            let wide = if scales.fits_single()? { data.dtype().computed() } else { DType::F64 };
            return self.spread(&scales.to_dtype(wide)?)?.div(data);
        }
        // Leave the zeros out of the product, and put back any but the element's own.
        let (nonzero, zeros) = (is_zero.where_(1, data)?, is_zero.to_dtype(DType::F64)?);
        let has_other_zeros = self.spread(&self.fold(&zeros, Reducer::Sum)?)?.gt(&zeros)?;
        let scales = grad.mul(&self.fold(&nonzero, Reducer::Product)?)?;
        self.spread(&scales)?.div(&nonzero)?.masked_fill(&has_other_zeros, 0)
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
        let (segments, lengths) = Segments::new(self, lengths, axis, checked)?;
        let merge = if reducer == Reducer::Mean { Reducer::Sum } else { reducer };
        let mut reduced = segments.fold(self, merge)?;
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
        let (segments, lengths) = Segments::new(self, lengths, axis, true)?;
        let sizes = segments.reduced_sizes(0)?;
        for tensor in [grad, output] {
            ensure!(
                tensor.sizes() == sizes,
                Runtime,
                "expected the result's shape {sizes:?}, got {:?}",
                tensor.sizes()
            );
        }
        match reducer {
            Reducer::Sum => segments.spread(grad),
            Reducer::Mean => segments.spread(&grad.div(&lengths.clamp_min(1)?)?),
            Reducer::Product => bail!(Runtime, "expected reduce to be sum, mean, max or min, got prod"),
            Reducer::Max | Reducer::Min => segments.share_among_ties(grad, self, output),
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
