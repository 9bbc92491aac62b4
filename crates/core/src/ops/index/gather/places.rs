//! The gather and the scatter behind every operator that indexes, with their gradients.

use smallvec::SmallVec;

use crate::backend::{Call, Combiner, IndexedDim, Map, Movement, Primitive, Source, submit, supports};
use crate::dtype::{DType, Element};
use crate::error::{ErrorKind, Result};
use crate::formula::Kernel;
use crate::geometry::{Dims, Geometry, wrap_dim, wrap_index};
use crate::record::{NOTHING, input, record, with_tangent};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// Copying a table of this many elements costs as much as the calls that would avoid it.
const CHEAP_COPY: usize = 4096;

/// Whether few enough elements of a table are reached that it should not be copied whole.
fn reaches_few(count: usize, table: &Snapshot) -> bool {
    table.numel().saturating_sub(CHEAP_COPY) / 8 > count
}

/// The row-major position `x`, extended by the index `y` into a dimension of size `z`. One out of range gives a position that is too.
static EXTEND_POSITION: Map = Map {
    name: "position",
    cost: 2,
    cpu: |_| {
        Some(Kernel::new::<i64, (i64, i64, i64), _, _>(
            #[inline(always)]
            |_, (x, y, z)| {
                let at = y.wrapping_add(y >> 63 & z);
                if (x | at) < 0 || at >= z { i64::MIN } else { x.wrapping_mul(z).wrapping_add(at) }
            },
        ))
    },
    cuda: "x < 0 || y < -z || y >= z ? lowest<T>() : x * z + (y < 0 ? y + z : y)",
};

/// The indices into one dimension, which may count from its end.
pub(crate) struct Coordinate {
    pub dim: usize,
    pub size: usize,
    pub index: Tensor,
}

/// The row-major positions of coordinates that broadcast to `shape`. They are checked unless `is_trusted`.
fn row_major_positions(coordinates: &[Coordinate], shape: &[usize], is_trusted: bool) -> Result<Tensor> {
    let positions = Snapshot::allocate(Geometry::contiguous(shape)?, DType::I64, coordinates[0].index.device())?;
    let indices = coordinates.iter().map(|coordinate| coordinate.index.snapshot());
    let indices = indices.collect::<Result<SmallVec<[Snapshot; 3]>>>()?;
    if !is_trusted && indices.iter().all(|index| index.numel() == positions.numel() && index.is_contiguous()) {
        let dims = coordinates.iter().map(|coordinate| (coordinate.dim, coordinate.size)).collect();
        let reads: SmallVec<[Source; 3]> = indices.iter().map(Source::Tensor).collect();
        if positions.try_movement(Movement::Positions(dims), &reads)? {
            return Ok(Tensor::from_snapshot(positions));
        }
    }
    let mut outer = Source::Number(0.into());
    for (Coordinate { size, .. }, index) in coordinates.iter().zip(&indices) {
        let index = index.view(|geometry| geometry.expand(shape))?;
        let (op, size) = (Primitive::Map { map: &EXTEND_POSITION, compute: DType::I64 }, (*size).into());
        submit(Call::new(op, &[&positions], &[outer, (&index).into(), Source::Number(size)]))?;
        outer = (&positions).into();
    }
    let positions = Tensor::from_snapshot(positions);
    let all = positions.across_batch()?;
    if !is_trusted && all.numel() > 0 && all.amin(&[], false)?.known_item()?.is_some_and(|least| least.real() < 0.0) {
        for Coordinate { dim, size, index } in coordinates {
            let index = index.across_batch()?;
            for bound in [index.amax(&[], false)?, index.amin(&[], false)?] {
                bound.known_item()?.map(|at| wrap_index(i64::from_scalar(at), *size, *dim)).transpose()?;
            }
        }
    }
    Ok(positions)
}

/// The positions for a subscript, and how to take them. A device that checks without waiting leaves bad ones in.
pub(crate) fn subscript_positions(
    coordinates: &[Coordinate],
    shape: &[usize],
    along: IndexedDim,
) -> Result<(Tensor, IndexedDim)> {
    for &Coordinate { dim, size, ref index } in coordinates.iter().filter(|_| !shape.contains(&0)) {
        let (op, index) = (Movement::Check { dim, size }, index.snapshot()?);
        let reads = [(&index).into()];
        let call = Call::new(Primitive::Movement(&op), &[], &reads);
        if coordinates.iter().any(|own| own.index.is_batched()) || !supports(&call)? {
            return Ok((row_major_positions(coordinates, shape, false)?, along.trusted()));
        }
        submit(call)?;
    }
    Ok((row_major_positions(coordinates, shape, true)?, along))
}

/// Neighbouring dimensions of a table that an index takes as one, in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Places {
    /// The first of them.
    along: IndexedDim,
    count: usize,
}

/// A table and an index as the primitives take them, with one dimension for the places.
struct Joined {
    table: Snapshot,
    positions: Snapshot,
    /// If the table is a copy: the same memory, in the original's shape.
    copy: Option<Snapshot>,
}

impl Places {
    fn trusted(self) -> Places {
        Places { along: self.along.trusted(), ..self }
    }

    /// The shape of a table, with the places as one dimension.
    fn joined_sizes(self, table: &[usize]) -> Result<Dims> {
        let (first, end) = (self.along.dim, self.along.dim + self.count);
        ensure!(end <= table.len(), Runtime, "expected at least {end} dimensions, got shape {table:?}");
        let mut sizes = Dims::from_slice(&table[..first]);
        sizes.push(table[first..end].iter().product());
        sizes.extend_from_slice(&table[end..]);
        Ok(sizes)
    }

    /// How far from the first place those at these row-major positions lie in the table's memory.
    fn offsets(self, table: &Geometry, positions: &Tensor) -> Result<Tensor> {
        let dims = (self.along.dim..self.along.dim + self.count).rev().filter(|&dim| table.sizes[dim] > 1);
        let (mut offsets, mut inner) = (None::<Tensor>, (1, 0));
        for dim in dims {
            // A step along this dimension, beyond where the steps along the inner ones would have led.
            let (stride, (places, passed)) = (table.strides[dim] as i64, inner);
            offsets = Some(match offsets {
                None => positions.mul(stride)?,
                Some(offsets) if stride == passed => offsets,
                Some(offsets) => offsets.add_product(&positions.floor_divide(places)?, stride - passed)?,
            });
            inner = (places * table.sizes[dim], stride * table.sizes[dim] as i64);
        }
        Ok(offsets.unwrap_or_else(|| positions.clone()))
    }

    /// Where the strides allow no view with the places joined, the index is turned into offsets, or else the table is
    /// copied: if that costs less, or if the view `must_not_overlap` itself.
    fn join(self, table: &Snapshot, index: &Tensor, must_not_overlap: bool) -> Result<Joined> {
        let positions = |index: &Tensor| index.snapshot()?.converted(DType::I64).map(Snapshot::at_least_1d);
        if self.count == 1 {
            return Ok(Joined { table: table.clone().at_least_1d(), positions: positions(index)?, copy: None });
        }
        let (sizes, dim) = (self.joined_sizes(table.sizes())?, self.along.dim);
        if let Some(layout) = table.reshaped(&sizes) {
            return Ok(Joined { table: table.laid_out(layout)?, positions: positions(index)?, copy: None });
        }
        if must_not_overlap || !reaches_few(index.numel(), table) {
            let copy = table.new_empty(table.sizes(), table.dtype())?;
            copy.assign(table)?;
            let table = copy.laid_out(Geometry::contiguous(&sizes)?)?;
            return Ok(Joined { table, positions: positions(index)?, copy: Some(copy) });
        }
        let coordinate = Coordinate { dim, size: sizes[dim], index: index.to_dtype(DType::I64)? };
        let offsets =
            self.offsets(table, &row_major_positions(&[coordinate], &index.sizes(), self.along.is_trusted)?)?;
        let table = table.view(|geometry| {
            let places = (0..self.count).map(|_| geometry.remove(dim));
            let reach: usize = places.map(|(size, stride)| (size - 1) * stride.unsigned_abs()).sum();
            geometry.insert(dim, reach + 1, 1);
            Ok(())
        })?;
        Ok(Joined { table, positions: positions(&offsets)?, copy: None })
    }

    /// Values of shape `sizes` from `table`. The index has their rank, and broadcasts to them.
    pub(super) fn gather(self, table: &Tensor, index: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        let joined = self.join(&table.snapshot()?, index, false)?;
        let result = self.along.fetch(&joined.table, &joined.positions, sizes)?;
        let inputs = [table.into(), index.into()];
        record("gather", &inputs, &[input(1)], Tensor::from_snapshot(result), move |context, _| {
            let ([grad, index], dim) = ([context.grad().clone(), context.input(1)?], self.along.dim as i64);
            let [grad, index] = match index.sizes().get(self.along.dim) {
                Some(&len) if len == grad.size(dim)? => context.with_samples_summed(0, (grad, dim), (index, dim))?,
                _ => [grad, index],
            };
            self.trusted().scatter(&grad.new_zeros(context.sizes(0))?, &index, &grad, Combiner::Add)
        })
    }

    /// The reverse of `gather`, in place. Only replacing and adding have a gradient here.
    pub(super) fn scatter(self, table: &Tensor, index: &Tensor, values: &Tensor, combiner: Combiner) -> Result<Tensor> {
        table.check_same_dtype(values)?;
        let kernel = |memory: &Snapshot| {
            let is_widened = combiner != Combiner::Replace && memory.dtype() != memory.dtype().computed();
            let Joined { table, positions, copy } = self.join(memory, index, is_widened)?;
            let (positions, values) = (positions.apart_from(memory)?, values.snapshot()?.at_least_1d());
            match is_widened {
                true => self.along.combine_widened(&table, &positions, values, combiner)?,
                false => self.along.combine(&table, &positions, &values.apart_from(memory)?, combiner)?,
            }
            copy.map_or(Ok(()), |copy| memory.assign(&copy))
        };
        let rule = || {
            let sizes = values.sizes();
            let gradient = move |context: &Context, which| match (which, combiner) {
                (0, Combiner::Add) => Ok(context.grad().clone()),
                (0, _) => {
                    let zeros = context.grad().new_zeros(&[])?.broadcast_to(&sizes)?;
                    self.trusted().scatter(&context.grad().copied()?, &context.input(1)?, &zeros, combiner)
                }
                _ => self.trusted().gather(context.grad(), &context.input(1)?, &sizes),
            };
            // Of several values for one place the gradient credits all, but only one is kept.
            let shape = values.sizes();
            with_tangent(gradient, move |context, given| {
                let zeros = || context.grad().zero_gradient();
                let (table, values) = (given[0].clone().map_or_else(zeros, Ok)?.copied()?, given[2].clone());
                let values = values.map_or_else(|| table.new_zeros(&[])?.broadcast_to(&shape), Ok)?;
                self.trusted().scatter(&table, &context.input(1)?, &values, combiner)
            })
        };
        let inputs = [table.into(), index.into(), values.into()];
        table.mutate("scatter", &inputs, &[input(1), NOTHING, input(1)], kernel, rule)?;
        Ok(table.clone())
    }

    /// Positions of any shape as an index into the joined table, and the shape of the slices that it picks.
    fn slices(self, table: &Tensor, positions: &Tensor) -> Result<(Tensor, Dims)> {
        positions.check_is_index()?;
        let (mut sizes, count) = (self.joined_sizes(&table.sizes())?, positions.numel());
        let mut shape = Dims::from_elem(1, sizes.len());
        (sizes[self.along.dim], shape[self.along.dim]) = (count, count);
        Ok((positions.in_shape(&shape)?, sizes))
    }

    /// The slices at `positions`, in a result of shape `sizes`.
    pub fn select(self, table: &Tensor, positions: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        let (index, slices) = self.slices(table, positions)?;
        self.gather(table, &index, &slices)?.in_shape(sizes)
    }

    /// The reverse of `select`, in place.
    pub fn update(self, table: &Tensor, positions: &Tensor, values: &Tensor, combiner: Combiner) -> Result<Tensor> {
        let (index, slices) = self.slices(table, positions)?;
        self.scatter(table, &index, &values.in_shape(&slices)?, combiner)
    }
}

impl IndexedDim {
    /// As in Python: an index may count from the end.
    pub fn subscript(dim: usize) -> IndexedDim {
        IndexedDim { dim, allow_negative: true, is_trusted: false, is_copy: false, error: ErrorKind::Index }
    }

    pub(super) fn strict(dim: i64, ndim: usize, error: ErrorKind) -> Result<IndexedDim> {
        Ok(IndexedDim { dim: wrap_dim(dim, ndim)?, allow_negative: false, is_trusted: false, is_copy: false, error })
    }

    pub fn trusted(self) -> IndexedDim {
        IndexedDim { is_trusted: true, is_copy: false, ..self }
    }

    /// This dimension and those after it, `count` in all, as one.
    pub(crate) fn joining(self, count: usize) -> Places {
        Places { along: self, count }
    }

    fn fetch(self, table: &Snapshot, positions: &Snapshot, sizes: &[usize]) -> Result<Snapshot> {
        let result = table.new_empty(sizes, table.dtype())?;
        submit(Call::new(
            Primitive::Gather(self),
            &[&result.clone().at_least_1d()],
            &[table.into(), positions.into()],
        ))?;
        Ok(result)
    }

    fn combine(self, table: &Snapshot, positions: &Snapshot, values: &Snapshot, combiner: Combiner) -> Result<()> {
        submit(Call::new(Primitive::Scatter(self, combiner), &[table], &[positions.into(), values.into()]))
    }

    /// Combines in the dtype of kernels, so that each place is rounded once.
    fn combine_widened(self, table: &Snapshot, positions: &Snapshot, values: Snapshot, how: Combiner) -> Result<()> {
        let values = values.apart_from(table)?;
        if table
            .try_movement(Movement::CombineSlices(self, how), &[table.into(), positions.into(), (&values).into()])?
        {
            return Ok(());
        }
        let dtype = table.dtype().computed();
        let values = values.converted(dtype)?;
        if !reaches_few(values.numel(), table) {
            let wide = table.duplicate(dtype, false)?;
            return self.combine(&wide, positions, &values, how).and_then(|()| table.assign(&wide));
        }
        // Only the places that get values are ever written or read in the wide table.
        let (old, wide) = (self.fetch(table, positions, values.sizes())?, table.new_empty(table.sizes(), dtype)?);
        let along = self.trusted();
        along.combine(&wide, positions, &old.converted(dtype)?, Combiner::Replace)?;
        along.combine(&wide, positions, &values, how)?;
        let new = along.fetch(&wide, positions, values.sizes())?.converted(table.dtype())?;
        along.combine(table, positions, &new, Combiner::Replace)
    }

    pub(super) fn gather(self, table: &Tensor, index: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        self.joining(1).gather(table, index, sizes)
    }

    pub(super) fn scatter(self, table: &Tensor, index: &Tensor, values: &Tensor, combiner: Combiner) -> Result<Tensor> {
        self.joining(1).scatter(table, index, values, combiner)
    }

    /// A vector of indices with the rank of `table`, and the shape of the slices that it picks.
    pub(super) fn slice_index(self, table: &Tensor, index: &Tensor) -> Result<(Tensor, Dims)> {
        ensure!(index.ndim() <= 1, Index, "expected a vector of indices, got shape {:?}", index.sizes());
        index.check_is_index()?;
        let (mut sizes, count) = (table.sizes(), index.numel());
        let mut shape = Dims::from_elem(1, sizes.len());
        match sizes.get_mut(self.dim) {
            Some(size) => (*size, shape[self.dim]) = (count, count),
            None if count == 1 => {}
            None => (sizes, shape) = (Dims::from_elem(count, 1), Dims::from_elem(count, 1)),
        }
        Ok((index.in_shape(&shape)?, sizes))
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
        let values = if values.ndim() == 0 { &values.broadcast_to(&sizes)? } else { values };
        self.scatter(table, &index, values, combiner)
    }
}
