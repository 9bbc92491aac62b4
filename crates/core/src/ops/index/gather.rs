//! Reading and writing at positions that a tensor holds.

use crate::backend::{Call, Combiner, IndexedDim, Primitive, submit};
use crate::dtype::{DType, Element, Scalar};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Dims, wrap_dim};
use crate::ops::broadcast_tensors;
use crate::record::{NOTHING, Out, input, is_recorded, per_input, record};
use crate::strided::Snapshot;
use crate::tensor::{Operand, Tensor};

impl IndexedDim {
    /// As in Python: an index may count from the end.
    pub fn subscript(dim: usize) -> IndexedDim {
        IndexedDim { dim, allow_negative: true, is_trusted: false, error: ErrorKind::Index }
    }

    fn strict(dim: i64, ndim: usize, error: ErrorKind) -> Result<IndexedDim> {
        Ok(IndexedDim { dim: wrap_dim(dim, ndim)?, allow_negative: false, is_trusted: false, error })
    }

    pub fn trusted(self) -> IndexedDim {
        IndexedDim { is_trusted: true, ..self }
    }

    /// Values of shape `sizes` from `table`. The index has their rank, and broadcasts to them.
    fn gather(self, table: &Tensor, index: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        let (values, positions) =
            (table.snapshot()?.at_least_1d(), index.snapshot()?.converted(DType::I64)?.at_least_1d());
        let result = values.new_empty(sizes, values.dtype())?;
        submit(Call::new(
            Primitive::Gather(self),
            &[&result.clone().at_least_1d()],
            &[(&values).into(), (&positions).into()],
        ))?;
        record(
            "gather",
            &[table.into(), index.into()],
            &[input(1)],
            Tensor::from_snapshot(result),
            move |context, _| {
                self.trusted().scatter(
                    &context.grad().new_zeros(context.sizes(0))?,
                    &context.input(1)?,
                    context.grad(),
                    Combiner::Add,
                )
            },
        )
    }

    /// The reverse of `gather`, in place. Only replacing and adding have a gradient here.
    fn scatter(self, table: &Tensor, index: &Tensor, values: &Tensor, combiner: Combiner) -> Result<Tensor> {
        table.check_same_dtype(values)?;
        let kernel = |memory: &Snapshot| {
            let memory = memory.clone().at_least_1d();
            let positions = index.snapshot()?.converted(DType::I64)?.apart_from(&memory)?.at_least_1d();
            let dtype = if combiner == Combiner::Replace { memory.dtype() } else { memory.dtype().computed() };
            let values = values.snapshot()?.converted(dtype)?.apart_from(&memory)?.at_least_1d();
            let wide = memory.clone().converted(dtype)?;
            submit(Call::new(Primitive::Scatter(self, combiner), &[&wide], &[(&positions).into(), (&values).into()]))?;
            if dtype != memory.dtype() {
                memory.assign(&wide)?;
            }
            Ok(())
        };
        let rule = || {
            let sizes = values.sizes();
            per_input(move |context, which| match (which, combiner) {
                (0, Combiner::Add) => Ok(context.grad().clone()),
                (0, _) => {
                    let zeros = context.grad().new_zeros(&[])?.broadcast_to(&sizes)?;
                    self.trusted().scatter(&context.grad().copied()?, &context.input(1)?, &zeros, combiner)
                }
                _ => self.trusted().gather(context.grad(), &context.input(1)?, &sizes),
            })
        };
        table.mutate(
            "scatter",
            &[table.into(), index.into(), values.into()],
            &[input(1), NOTHING, input(1)],
            kernel,
            rule,
        )?;
        Ok(table.clone())
    }

    /// A vector of indices with the rank of `table`, and the shape of the slices that it picks.
    fn slice_index(self, table: &Tensor, index: &Tensor) -> Result<(Tensor, Dims)> {
        ensure!(index.ndim() <= 1, Index, "expected a vector of indices, got shape {:?}", index.sizes());
        index.check_is_index()?;
        let (mut sizes, count) = (table.sizes(), index.numel());
        let mut shape = Dims::from_elem(1, sizes.len());
        match sizes.get_mut(self.dim) {
            Some(size) => (*size, shape[self.dim]) = (count, count),
            None if count == 1 => {}
            None => (sizes, shape) = (Dims::from_elem(count, 1), Dims::from_elem(count, 1)),
        }
        Ok((index.reshaped(&shape)?, sizes))
    }

    pub fn select(self, table: &Tensor, index: &Tensor) -> Result<Tensor> {
        let (index, sizes) = self.slice_index(table, index)?;
        self.gather(table, &index, &sizes)
    }

    /// Writes whole slices. A 0-dim `values` fills them.
    pub fn update(self, table: &Tensor, index: &Tensor, values: &Tensor, combiner: Combiner) -> Result<Tensor> {
        let (index, sizes) = self.slice_index(table, index)?;
        let fits = values.ndim() == 0 || values.sizes() == sizes;
        ensure!(fits, Runtime, "expected a source of shape {sizes:?}, got {:?}", values.sizes());
        self.scatter(table, &index, &values.broadcast_to(&sizes)?, combiner)
    }
}

/// How `scatter_reduce` merges the values that meet in one place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reducer {
    Sum,
    Product,
    Mean,
    Max,
    Min,
}

impl std::str::FromStr for Reducer {
    type Err = Error;

    fn from_str(name: &str) -> Result<Reducer> {
        Ok(match name {
            "sum" => Reducer::Sum,
            "prod" => Reducer::Product,
            "mean" => Reducer::Mean,
            "amax" => Reducer::Max,
            "amin" => Reducer::Min,
            _ => bail!(Runtime, "expected reduce to be sum, prod, mean, amax or amin, got {name:?}"),
        })
    }
}

impl Tensor {
    fn check_is_index(&self) -> Result<()> {
        let fits = matches!(self.dtype(), DType::I64 | DType::I32) || self.numel() == 0 && !self.requires_grad();
        ensure!(fits, Runtime, "expected an int64 or int32 index, got {}", self.dtype());
        Ok(())
    }

    /// Checks an index that gives a position for each element, and is no larger than this tensor off `dim`.
    fn check_covers(&self, index: &Tensor, dim: Option<usize>) -> Result<()> {
        index.check_is_index()?;
        let [own, wanted] =
            [self, index].map(|tensor| if tensor.ndim() == 0 { Dims::from_elem(1, 1) } else { tensor.sizes() });
        let fits = own.len() == wanted.len() && (0..own.len()).all(|at| Some(at) == dim || wanted[at] <= own[at]);
        ensure!(fits, Runtime, "expected an index of the same rank as shape {own:?} and within it, got {wanted:?}");
        Ok(())
    }

    pub fn gather(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Runtime)?;
        if index.numel() == 0 {
            return self.flat()?.narrow(0, 0, 0)?.reshaped(&index.sizes())?.copied();
        }
        self.check_covers(index, Some(along.dim))?;
        along.gather(self, index, &index.sizes())
    }

    /// `gather` at positions that an operator has found, which need no checking.
    pub(crate) fn gather_found(&self, dim: i64, positions: &Tensor) -> Result<Tensor> {
        IndexedDim::subscript(wrap_dim(dim, self.ndim())?).trusted().gather(self, positions, &positions.sizes())
    }

    /// `index_select` at such positions, whose dimensions take the place of `dim`.
    pub(crate) fn select_found(&self, dim: i64, positions: &Tensor) -> Result<Tensor> {
        let (sizes, dim) = (self.sizes(), crate::ops::shape::view::existing_dim(dim, self.ndim())?);
        let selected = IndexedDim::subscript(dim).trusted().select(self, &positions.flat()?)?;
        selected.reshaped(&[&sizes[..dim], &positions.sizes(), &sizes[dim + 1..]].concat())
    }

    /// The part of `source` that `index` has positions for, and how it goes into this tensor.
    fn scattered(&self, dim: i64, index: &Tensor, source: Operand) -> Result<(IndexedDim, Tensor, Tensor)> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Runtime)?;
        let source = match source {
            Operand::Tensor(source) => source.clone(),
            number => self.fill_value(number)?.broadcast_to(&index.sizes())?,
        };
        if index.numel() == 0 {
            let none = Dims::from_elem(0, self.ndim().max(1));
            return Ok((along, index.detach().reshaped(&none)?, source.flat()?.narrow(0, 0, 0)?.reshaped(&none)?));
        }
        self.check_covers(index, Some(along.dim))?;
        source.check_covers(index, None)?;
        let (index, mut source) = (index.with_rank(1)?, source.with_rank(1)?);
        for (dim, size) in (0..).zip(index.sizes()) {
            source = if source.size(dim)? == size { source } else { source.narrow(dim, 0, size as i64)? };
        }
        Ok((along, index, source))
    }

    /// Writes each element of `source` to its position along `dim`, or adds it there.
    pub fn scatter_in_place(&self, dim: i64, index: &Tensor, source: Operand, accumulate: bool) -> Result<Tensor> {
        let (along, index, source) = self.scattered(dim, index, source)?;
        along.scatter(self, &index, &source, if accumulate { Combiner::Add } else { Combiner::Replace })
    }

    /// A copy into which `source` is reduced. Unless `include_self`, a place that gets values drops its own.
    pub fn scatter_reduce(
        &self,
        dim: i64,
        index: &Tensor,
        source: Operand,
        reducer: Reducer,
        include_self: bool,
    ) -> Result<Tensor> {
        let (along, index, source) = self.scattered(dim, index, source)?;
        self.check_same_dtype(&source)?;
        let mut start = self.copied()?;
        if !include_self {
            let neutral = match reducer {
                Reducer::Max | Reducer::Min => source.detach(),
                _ => {
                    self.new_full(&[], i64::from(reducer == Reducer::Product).into())?.broadcast_to(&source.sizes())?
                }
            };
            start = along.scatter(&start, &index, &neutral, Combiner::Replace)?;
        }
        // How many of `counted` go to each place, beside `own`.
        let tally = move |own: Tensor, index: &Tensor, counted: &Tensor| {
            along.scatter(
                &own.copied_as(index.options().with_dtype(DType::I64), None)?,
                index,
                &counted.to_dtype(DType::I64)?,
                Combiner::Add,
            )
        };
        let combiner = match reducer {
            Reducer::Sum => return along.scatter(&start, &index, &source, Combiner::Add),
            Reducer::Mean => {
                let own = index.new_full(&self.sizes(), i64::from(include_self).into())?;
                let counts = tally(own, &index, &index.eq(&index)?)?.clamp_min(1)?;
                let total = along.scatter(&start, &index, &source, Combiner::Add)?;
                return if self.dtype().is_inexact() {
                    total.div(&counts)
                } else {
                    total.floor_divide(&counts)?.to_dtype(self.dtype())
                };
            }
            Reducer::Product => Combiner::Multiply,
            Reducer::Max | Reducer::Min => {
                self.check_ordered().map(|()| Combiner::Extreme { largest: reducer == Reducer::Max })?
            }
        };
        let result = along.scatter(&start.detach().copied()?, &index, &source.detach(), combiner)?;
        let inputs = [(&start).into(), (&index).into(), (&source).into()];
        if !is_recorded(&inputs) {
            return Ok(result);
        }
        let everything = input(0) | input(1) | input(2) | crate::record::OUTPUT;
        record("scatter_reduce", &inputs, &[everything; 3], result, move |context, which| {
            let (start, index, source) = (context.input(0)?, context.input(1)?, context.input(2)?);
            let fetch = |table: &Tensor| along.gather(table, &index, &source.sizes());
            if reducer == Reducer::Product {
                let product = |start: &Tensor, source: &Tensor| {
                    start.scatter_reduce(along.dim as i64, &index, source.into(), reducer, true)
                };
                if which == 0 {
                    return context.grad().mul_conj(&product(&start.new_full(&start.sizes(), 1.into())?, &source)?);
                }
                // The product of the other factors: leave the zeros out, and put back any but the element's own.
                let is_zero = source.eq(0)?;
                let nonzero = is_zero.where_(1, &source)?;
                let other_zeros = fetch(&tally(index.new_zeros(&start.sizes())?, &index, &is_zero)?)?.gt(&is_zero)?;
                return fetch(context.grad())?
                    .mul_conj(&fetch(&product(&start, &nonzero)?)?.div(&nonzero)?.masked_fill(&other_zeros, 0)?);
            }
            let result = context.output()?;
            let (mut own_ties, ties) = (start.eq(&result)?, source.eq(&fetch(&result)?)?);
            if !include_self {
                own_ties = along.scatter(&own_ties, &index, &index.ne(&index)?, Combiner::Replace)?;
            }
            let share = context.grad().div(&tally(own_ties.clone(), &index, &ties)?.clamp_min(1)?)?;
            if which == 0 { own_ties.where_(&share, 0) } else { ties.where_(&fetch(&share)?, 0) }
        })
    }

    /// Reduces these values into a new tensor with `size` places along `dim`, or as many as `index` reaches.
    pub fn reduce_by_index(&self, dim: i64, index: &Tensor, reducer: Reducer, size: Option<i64>) -> Result<Tensor> {
        let mut sizes = self.sizes();
        ensure!(index.sizes() == sizes, Runtime, "expected an index of shape {sizes:?}, got {:?}", index.sizes());
        let at = crate::ops::shape::view::existing_dim(dim, sizes.len()).map_err(|error| error!(Runtime, "{error}"))?;
        let size = size.or((self.numel() == 0).then_some(0));
        let reach = || index.amax(&[], false)?.item().map(|last| i64::from_scalar(last).saturating_add(1));
        sizes[at] = crate::checked_sizes(&[size.map_or_else(reach, Ok)?])?[0];
        self.new_full(&sizes, i64::from(reducer == Reducer::Product).into())?.scatter_reduce(
            dim,
            index,
            self.into(),
            reducer,
            false,
        )
    }

    pub fn index_select(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        let error = if wrap_dim(dim, self.ndim())? == 0 { ErrorKind::Index } else { ErrorKind::Runtime };
        IndexedDim::strict(dim, self.ndim(), error)?.select(self, index)
    }

    fn update_slices(&self, dim: i64, index: &Tensor, source: &Tensor, combiner: Combiner) -> Result<Tensor> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Index)?;
        let fills = source.ndim() == 0 && (self.ndim() > 1 || index.numel() != 1);
        ensure!(
            !fills,
            Runtime,
            "expected a slice of the source for each of {} indices, got a 0-dim source",
            index.numel()
        );
        along.update(
            self,
            index,
            &if self.ndim() == 0 { source.squeeze(Some(&[0]))? } else { source.clone() },
            combiner,
        )
    }

    pub fn index_add_in_place(&self, dim: i64, index: &Tensor, source: &Tensor, alpha: Scalar) -> Result<Tensor> {
        alpha.check_fits(self.dtype())?;
        self.check_same_dtype(source)?;
        self.update_slices(dim, index, &source.scaled(alpha.cast(self.dtype().computed()))?, Combiner::Add)
    }

    /// [`Tensor::scatter_reduce`] of whole slices.
    pub fn index_reduce(
        &self,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
        reducer: Reducer,
        include_self: bool,
    ) -> Result<Tensor> {
        let table = self.with_rank(1)?;
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Index)?;
        let ((index, sizes), slices) = (along.slice_index(&table, index)?, source.with_rank(1)?);
        ensure!(slices.sizes() == sizes, Runtime, "expected a source of shape {sizes:?}, got {:?}", source.sizes());
        let len = table.size(dim)?;
        require!(
            index.ge(0)?.logical_and(&index.lt(len)?)?,
            Index,
            "expected indices below {len} and not negative, got others"
        );
        table
            .scatter_reduce(dim, &index.broadcast_to(&sizes)?, (&slices).into(), reducer, include_self)?
            .reshaped(&self.sizes())
    }

    pub fn index_copy_in_place(&self, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        self.update_slices(dim, index, source, Combiner::Replace)
    }

    pub fn index_fill_in_place(&self, dim: i64, index: &Tensor, value: Operand) -> Result<Tensor> {
        ensure!(index.dtype().is_integer(), Index, "expected an integer index, got {}", index.dtype());
        ensure!(index.ndim() <= 1, Runtime, "expected a vector of indices, got shape {:?}", index.sizes());
        let (along, value) = (IndexedDim::subscript(wrap_dim(dim, self.ndim())?), self.fill_value(value)?);
        if !is_recorded(&[(&value).into()]) {
            return along.update(self, index, &value, Combiner::Replace);
        }
        // Through a mask, an index that is repeated still sends the value its gradient once.
        let mask = Tensor::full(&self.sizes(), false.into(), self.options().with_dtype(DType::Bool))?;
        self.masked_fill_into(&mask.index_fill_in_place(dim, index, true.into())?, (&value).into(), Out::InPlace(self))
    }

    /// The elements at row-major positions.
    pub fn take(&self, index: &Tensor) -> Result<Tensor> {
        IndexedDim::subscript(0).select(&self.flat()?, &index.flat()?)?.reshaped(&index.sizes())
    }

    /// Lets `update` write to this tensor under the shape `sizes`, by way of a copy if the strides allow no view.
    pub(crate) fn update_reshaped(
        &self,
        sizes: &[usize],
        update: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let reshaped = self.reshaped(sizes)?;
        update(&reshaped)?;
        if reshaped.storage().id() != self.storage().id() {
            self.copy_from(&reshaped.reshaped(&self.sizes())?)?;
        }
        Ok(self.clone())
    }

    pub fn put_in_place(&self, index: &Tensor, source: &Tensor, accumulate: bool) -> Result<Tensor> {
        let (wanted, count) = (index.numel(), source.numel());
        ensure!(wanted == count, Index, "expected a value for each of {wanted} indices, got {count}");
        let combiner = if accumulate { Combiner::Add } else { Combiner::Replace };
        self.update_reshaped(&[self.numel()], |flat| {
            IndexedDim::subscript(0).update(flat, &index.flat()?, &source.flat()?, combiner)
        })
    }

    /// The coordinates of the non-zero elements, one to a row.
    pub fn nonzero(&self) -> Result<Tensor> {
        let mask = self
            .detach()
            .to(self.options().with_dtype(DType::Bool), Some(crate::MemoryFormat::Contiguous), false)?
            .snapshot()?;
        let found = std::cell::Cell::new(None);
        submit(Call::new(Primitive::Nonzero(&found), &[], &[(&mask).into()]))?;
        Ok(Tensor::from_snapshot(found.into_inner().expect("the device has left them there")))
    }

    /// The first `count` rows of [`Tensor::nonzero`], with rows of `fill` for those that it lacks.
    pub fn nonzero_static(&self, count: usize, fill: i64) -> Result<Tensor> {
        let result = Tensor::full(&[count, self.ndim()], fill.into(), self.options().with_dtype(DType::I64))?;
        if self.numel() == 0 || result.numel() == 0 {
            return Ok(result);
        }
        let mut positions = self.detach().to_dtype(DType::Bool)?.flat()?.cumsum(0, None)?.run_of_each(count)?;
        let is_missing = positions.eq(self.numel())?;
        for (dim, size) in self.sizes().into_iter().enumerate().rev() {
            result.select(1, dim as i64)?.copy_from(&positions.remainder(size)?.masked_fill(&is_missing, fill)?)?;
            positions = positions.floor_divide(size)?;
        }
        Ok(result)
    }

    /// The row-major positions where this mask is true.
    pub(crate) fn true_positions(&self) -> Result<Tensor> {
        self.check_is_mask()?;
        self.flat()?.nonzero()?.flat()
    }

    pub fn masked_select(&self, mask: &Tensor) -> Result<Tensor> {
        let both = broadcast_tensors(&[self.clone(), mask.clone()])?;
        both[0].flat()?.select_found(0, &both[1].true_positions()?)
    }

    /// Copies the leading elements of `source` to where `mask` is true.
    pub fn masked_scatter_in_place(&self, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
        let mask = mask.broadcast_to(&self.sizes())?;
        let positions = mask.true_positions_or(source.numel().min(mask.numel()))?;
        let (wanted, count) = (positions.numel(), source.numel());
        ensure!(wanted <= count, Runtime, "expected a value for each of {wanted} true elements, got {count}");
        self.put_in_place(&positions, &source.flat()?.narrow(0, 0, wanted as i64)?, false)
    }
}
