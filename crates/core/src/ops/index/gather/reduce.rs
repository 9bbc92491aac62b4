//! Merging the values that an index sends to one place.

use std::slice;

use smallvec::smallvec;

use crate::backend::{Combiner, IndexedDim};
use crate::dtype::{DType, Element};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{OUTPUT, Recording, input, is_recorded};
use crate::tensor::graph::{Context, Formula, Gradients, Rule};
use crate::tensor::{Operand, Tensor};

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

/// A number in the shape of `like`, in the memory of one element.
fn constant(number: i64, dtype: DType, like: &Tensor) -> Result<Tensor> {
    Tensor::full(&[], number.into(), like.options().with_dtype(dtype))?.broadcast_to(&like.sizes())
}

/// The narrowest dtype that can count these values, and divide them.
fn counter_dtype(source: &Tensor) -> DType {
    if source.dtype().is_inexact() && source.numel() < i32::MAX as usize { DType::I32 } else { DType::I64 }
}

#[derive(Clone, Copy)]
struct Merging {
    along: IndexedDim,
    reducer: Reducer,
    include_self: bool,
}

impl Merging {
    /// A contiguous copy of `table` into which `source` is merged. The index broadcasts to the source.
    fn apply(mut self, table: &Tensor, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        table.check_same_dtype(source)?;
        let combiner = match self.reducer {
            Reducer::Sum | Reducer::Mean => Combiner::Add,
            Reducer::Product => Combiner::Multiply,
            Reducer::Max | Reducer::Min => {
                table.check_ordered().map(|()| Combiner::Extreme { largest: self.reducer == Reducer::Max })?
            }
        };
        // A sum has the gradient of its steps.
        let [start, values] =
            [table, source].map(|tensor| if combiner == Combiner::Add { tensor.clone() } else { tensor.detach() });
        let result = start.packed_copy()?;
        if !self.include_self {
            let neutral = match combiner {
                Combiner::Extreme { .. } => values.clone(),
                _ => constant((combiner == Combiner::Multiply).into(), table.dtype(), source)?,
            };
            self.along.scatter(&result, index, &neutral, Combiner::Replace)?;
            self.along = self.along.trusted();
        }
        self.along.scatter(&result, index, &values, combiner)?;
        self.along = self.along.trusted();
        let inputs = [table.into(), index.into(), source.into()];
        if self.reducer == Reducer::Mean {
            let counts = self.counts(table, index, source)?;
            return match table.dtype().is_inexact() {
                true => result.div(&counts),
                false => result.floor_divide(&counts)?.to_dtype(table.dtype()),
            };
        } else if combiner != Combiner::Add && is_recorded(&inputs) {
            Recording::new("scatter_reduce", &inputs, &[input(0) | input(1) | input(2) | OUTPUT; 3], None)?
                .finish(slice::from_ref(&result), Rule::Formula(Box::new(self)))?;
        }
        Ok(result)
    }

    /// How many values each place has, and at least 1. Slices that go to their places whole are counted once.
    fn counts(self, table: &Tensor, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        let (mut sizes, mut index) = (table.sizes(), index.broadcast_to(&source.sizes())?);
        let layout = index.geometry();
        for (dim, size) in sizes.iter_mut().enumerate().take(layout.ndim()) {
            if dim != self.along.dim && *size > 1 && (layout.sizes[dim], layout.strides[dim]) == (*size, 0) {
                (*size, index) = (1, index.narrow(dim as i64, 0, 1)?);
            }
        }
        let dtype = counter_dtype(source);
        let own = Tensor::full(&sizes, i64::from(self.include_self).into(), table.options().with_dtype(dtype))?;
        let counts = self.along.scatter(&own, &index, &constant(1, dtype, &index)?, Combiner::Add)?;
        if self.include_self { Ok(counts) } else { counts.clamp_min(1) }
    }

    fn gradients_of_product(self, context: &Context) -> Result<Gradients> {
        let (table, index, source, grad) = (context.input(0)?, context.input(1)?, context.input(2)?, context.grad());
        let fetch = |table: &Tensor| self.along.gather(table, &index, &source.sizes());
        let of_table = || match self.include_self {
            true => grad.mul_conj(&self.apply(&constant(1, table.dtype(), &table)?, &index, &source)?),
            false => {
                self.along.scatter(&grad.copied()?, &index, &constant(0, grad.dtype(), &source)?, Combiner::Replace)
            }
        };
        // The product of the other factors: leave the zeros out, and put back any but the element's own.
        let of_source = || {
            let is_zero = source.eq(0)?;
            if !is_zero.may_hold()? {
                return fetch(grad)?.mul_conj(&fetch(&context.output()?)?.div(&source)?);
            }
            let (nonzero, own_zero) = (is_zero.where_(1, &source)?, is_zero.to_dtype(counter_dtype(&source))?);
            let zeros = self.along.scatter(&own_zero.new_zeros(&table.sizes())?, &index, &own_zero, Combiner::Add)?;
            let others = fetch(&self.apply(&table, &index, &nonzero)?)?.div(&nonzero)?;
            fetch(grad)?.mul_conj(&others.masked_fill(&fetch(&zeros)?.gt(&own_zero)?, 0)?)
        };
        let needed = context.needed();
        Ok(smallvec![needed[0].then(of_table).transpose()?, None, needed[2].then(of_source).transpose()?])
    }

    /// The values that equal a place's result share its gradient.
    fn gradients_of_extreme(self, context: &Context) -> Result<Gradients> {
        let (index, source, result) = (context.input(1)?, context.input(2)?, context.output()?.detach());
        let fetch = |table: &Tensor| self.along.gather(table, &index, &source.sizes());
        let (own_ties, ties) = (result.eq(&context.input(0)?)?, fetch(&result)?.eq(&source)?);
        if !self.include_self {
            self.along.scatter(&own_ties, &index, &constant(0, DType::Bool, &source)?, Combiner::Replace)?;
        }
        let dtype = counter_dtype(&source);
        let counts = self.along.scatter(&own_ties.to_dtype(dtype)?, &index, &ties.to_dtype(dtype)?, Combiner::Add)?;
        let (share, needed) = (context.grad().div(&counts.clamp_min(1)?)?, context.needed());
        let of_table = needed[0].then(|| own_ties.where_(&share, 0)).transpose()?;
        Ok(smallvec![of_table, None, needed[2].then(|| ties.where_(&fetch(&share)?, 0)).transpose()?])
    }
}

impl Formula for Merging {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        match self.reducer {
            Reducer::Product => self.gradients_of_product(context),
            _ => self.gradients_of_extreme(context),
        }
    }
}

impl Tensor {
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
        Merging { along, reducer, include_self }.apply(self, &index, &source)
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

    /// [`Tensor::scatter_reduce`] of whole slices.
    pub fn index_reduce(
        &self,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
        reducer: Reducer,
        include_self: bool,
    ) -> Result<Tensor> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Index)?;
        let ((index, sizes), slices) = (along.slice_index(&self.with_rank(1)?, index)?, source.with_rank(1)?);
        ensure!(slices.sizes() == sizes, Runtime, "expected a source of shape {sizes:?}, got {:?}", source.sizes());
        Merging { along, reducer, include_self }.apply(self, &index, &slices)
    }
}
