//! Tensors put together from positions that follow a pattern: grids, combinations and repeats.

use crate::backend::Movement;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::{Dims, broadcast_shapes, checked_sizes};
use crate::ops::shape::view::existing_dim;
use crate::ops::stack;
use crate::record::{is_recorded, record};
use crate::tensor::Tensor;

/// Views in which each vector varies along a dimension of its own.
pub(crate) fn meshgrid(vectors: &[Tensor]) -> Result<Vec<Tensor>> {
    ensure!(!vectors.is_empty(), Runtime, "expected at least one tensor, got none");
    let sizes: Dims = vectors.iter().map(Tensor::numel).collect();
    let spread = |(dim, vector): (i64, &Tensor)| {
        ensure!(vector.ndim() <= 1, Runtime, "expected vectors, got shape {:?}", vector.sizes());
        vectors[0].check_same_dtype(vector).and(vectors[0].device().check_same(vector.device()))?;
        vector.laid_along(dim, sizes.len())?.broadcast_to(&sizes)
    };
    (0..).zip(vectors).map(spread).collect()
}

pub(crate) fn cartesian_prod(vectors: &[Tensor]) -> Result<Tensor> {
    vectors.iter().try_for_each(|vector| vector.check_rank("each tensor", 1))?;
    if let [only] = vectors { Ok(only.clone()) } else { stack(&meshgrid(vectors)?, -1)?.flatten(0, -2) }
}

impl Tensor {
    /// For each position below `count`, which of the runs that end at these positions holds it.
    pub(crate) fn run_of_each(&self, count: usize) -> Result<Tensor> {
        self.search_sorted(&Tensor::positions(count, self)?, true)
    }

    /// The sum of these counts. `meta` and `vmap` need to be told it.
    fn total_count(&self, assumed: Option<i64>) -> Result<usize> {
        // In double precision, so that an absurd total cannot wrap round to a plausible one.
        let sum = self.sum(&[], false, Some(DType::F64))?;
        let total = match assumed.filter(|_| sum.is_batched()) {
            Some(total) => {
                require!(
                    sum.eq(total)?,
                    Runtime,
                    "expected repeats that add up to {total} in every sample, got others"
                );
                None
            }
            None => sum.known_item()?.map(i64::from_scalar),
        };
        Ok(checked_sizes(&[total.or(assumed).ok_or_else(crate::Device::no_values)?])?[0])
    }

    /// Each element of this vector as often as its count says, with no history, if the device has a kernel for that.
    fn try_repeat(&self, counts: &Tensor, total: usize) -> Result<Option<Tensor>> {
        let values = self.contiguous()?.snapshot()?;
        let counts = counts.to_dtype(DType::I64)?.contiguous()?.snapshot()?;
        let result = values.new_empty(&[total], values.dtype())?;
        let is_done = result.try_movement(Movement::Repeat, &[(&values).into(), (&counts).into()])?;
        Ok(is_done.then(|| Tensor::from_snapshot(result)))
    }

    /// Each position of this vector of counts, that many times, which makes `total`.
    fn run_numbers(&self, total: usize) -> Result<Tensor> {
        let runs = Tensor::positions(self.numel(), self)?.try_repeat(self, total)?;
        runs.map_or_else(|| self.cumsum(0, None)?.run_of_each(total), Ok)
    }

    /// For each item of each run, the run's position and the item's. Run `i` is `lengths[i]` items from `self[i]`.
    /// `meta` needs to be told their total.
    pub(crate) fn expand_runs(&self, lengths: &Tensor, assumed: Option<i64>) -> Result<[Tensor; 2]> {
        let total = lengths.total_count(assumed)?;
        let (runs, shifts) = (lengths.run_numbers(total)?, self.add(lengths)?.sub(&lengths.cumsum(0, None)?)?);
        let items = shifts.select_found(0, &runs)?.add_in_place(&Tensor::positions(total, self)?)?;
        Ok([runs, items])
    }

    /// [`Tensor::total_count`] of counts that a user gives.
    fn checked_total(&self, assumed: Option<i64>) -> Result<usize> {
        self.check_rank("repeats", 1)?;
        ensure!(
            matches!(self.dtype(), DType::I32 | DType::I64),
            Runtime,
            "expected integer repeats, got {}",
            self.dtype()
        );
        require!(self.ge(0)?, Runtime, "expected non-negative repeats, got a negative one");
        self.total_count(assumed)
    }

    /// Each position of this vector of counts, that many times.
    pub(crate) fn repeated_positions(&self, total: Option<i64>) -> Result<Tensor> {
        self.run_numbers(self.checked_total(total)?)
    }

    /// Repeats each slice along `dim` as often as `counts` says: one count, or one for each.
    pub(crate) fn repeat_slices(&self, counts: &Tensor, dim: i64, mut total: Option<i64>) -> Result<Tensor> {
        let (len, given) = (self.size(dim)?, counts.sizes());
        ensure!(
            given.len() <= 1 && [1, len].contains(&counts.numel()),
            Runtime,
            "expected 1 or {len} repeats, got {given:?}"
        );
        if !self.has_values() && counts.has_values() {
            require!(counts.ge(0)?, Runtime, "expected non-negative repeats, got a negative one");
            let sum = counts.sum(&[], false, Some(DType::F64))?.mul(if counts.numel() == len { 1 } else { len })?;
            total = sum.known_item()?.map(i64::from_scalar);
        }
        let counts = counts.to_device(self.device())?.broadcast_to(&[len])?;
        let total = counts.checked_total(total)?;
        if self.ndim() == 1
            && !is_recorded(&[self.into()])
            && let Some(result) = self.try_repeat(&counts, total)?
        {
            return Ok(result);
        }
        self.select_found(dim, &counts.run_numbers(total)?)
    }

    pub(crate) fn repeat_each(&self, count: i64, dim: i64) -> Result<Tensor> {
        ensure!(count >= 0, Runtime, "expected non-negative repeats, got {count}");
        let mut sizes = self.sizes();
        let dim = existing_dim(dim, sizes.len())?;
        let [single, repeated] = [1, count as usize].map(|count| {
            let mut sizes = sizes.clone();
            sizes.insert(dim + 1, count);
            sizes
        });
        sizes[dim] = sizes[dim].saturating_mul(count as usize);
        self.spread(&single, &repeated, &sizes)
    }

    /// The choices of `count` elements of this vector, one to a row, in lexicographic order.
    pub(crate) fn combinations(&self, count: i64, with_replacement: bool) -> Result<Tensor> {
        self.check_rank("the input", 1)?;
        let (width, len, gap) = (checked_sizes(&[count])?[0], self.numel() as i64, i64::from(!with_replacement));
        if count == 0 || len <= (count - 1) * gap {
            return self
                .select_found(0, &Tensor::positions(0, self)?.reshaped(&[0, width][..1 + usize::from(count > 0)])?);
        }
        // Each choice is made only where enough elements are left for the rest.
        let choices = len - (count - 1) * gap;
        let rows = (1..=count.min(choices - 1)).try_fold(1i64, |rows, k| {
            i64::try_from(i128::from(rows) * (i128::from(count.max(choices - 1)) + i128::from(k)) / i128::from(k)).ok()
        });
        let sizes = checked_sizes(&[rows.unwrap_or(i64::MAX), count])?;
        let values = self.snapshot()?;
        let result = values.new_empty(&sizes, values.dtype())?;
        if result.try_movement(Movement::Combinations { with_replacement }, &[(&values).into()])? {
            return record("combinations", &[self.into()], &[], Tensor::from_snapshot(result), move |context, _| {
                context.grad().sums_by_choice(len as usize, with_replacement)
            });
        }
        drop(result);
        let chosen = Tensor::empty(&sizes, self.options().with_dtype(DType::I64))?;
        let first = Tensor::positions(choices as usize, self)?;
        let mut levels = vec![[first.clone(), first]];
        for place in 1..count {
            let starts = levels[levels.len() - 1][1].add(gap)?;
            crate::parallel::check_interrupt()?;
            levels.push(starts.expand_runs(&starts.neg()?.add(choices + place * gap)?, rows)?);
        }
        let mut ancestors = Tensor::positions(chosen.size(0)?, self)?;
        for (place, [parents, items]) in levels.iter().enumerate().rev() {
            chosen.select(1, place as i64)?.copy_from(&items.select_found(0, &ancestors)?)?;
            ancestors = parents.select_found(0, &ancestors)?;
        }
        self.select_found(0, &chosen)
    }

    /// For each of `len` elements, the sum of this gradient of their combinations wherever that one was chosen.
    fn sums_by_choice(&self, len: usize, with_replacement: bool) -> Result<Tensor> {
        let positions = Tensor::positions(len, self)?;
        let positions = if i32::try_from(len).is_ok() { positions.to_dtype(DType::I32)? } else { positions };
        let chosen = positions.combinations(self.size(1)? as i64, with_replacement)?;
        let sums = Tensor::full(&[len], 0.into(), self.options().with_dtype(self.dtype().computed()))?;
        // Indexing widens its positions to eight bytes, so it takes a band at a time.
        let rows = self.size(0)?.div_ceil(8).max(1 << 16);
        for start in (0..self.size(0)?).step_by(rows) {
            let band = |whole: &Tensor| whole.slice(0, Some(start as i64), Some((start + rows) as i64), 1)?.flat();
            sums.index_add_in_place(0, &band(&chosen)?, &band(self)?.upcast()?, 1.into())?;
        }
        Ok(sums)
    }

    /// Views between the cuts along `dim`.
    pub(crate) fn split_at(&self, cuts: &[i64], dim: i64) -> Result<Vec<Tensor>> {
        self.size(dim)?;
        let bounds = || cuts.iter().copied().map(Some);
        [None]
            .into_iter()
            .chain(bounds())
            .zip(bounds().chain([None]))
            .map(|(start, stop)| self.slice(dim, start, stop, 1))
            .collect()
    }

    /// `count` views along `dim`, whose sizes differ by at most 1.
    pub(crate) fn split_evenly(&self, count: i64, dim: i64) -> Result<Vec<Tensor>> {
        ensure!(count > 0, Runtime, "expected at least one section, got {count}");
        crate::ops::shape::split::check_count(count as usize)?;
        let len = self.size(dim)? as i64;
        self.split_at(&(1..count).map(|at| at * (len / count) + at.min(len % count)).collect::<Vec<_>>(), dim)
    }

    /// `gather`, where the other dimensions broadcast and an index may count from the end.
    pub(crate) fn take_along(&self, index: &Tensor, dim: i64) -> Result<Tensor> {
        let (mut own, mut theirs) = (self.sizes(), index.sizes());
        ensure!(own.len() == theirs.len(), Runtime, "expected equally many dimensions, got {own:?} and {theirs:?}");
        if own.is_empty() {
            return self.gather(dim, index);
        }
        let axis = existing_dim(dim, own.len())?;
        let lens = [&mut own, &mut theirs].map(|sizes| std::mem::replace(&mut sizes[axis], 1));
        let shared = broadcast_shapes([own, theirs])?;
        let spread =
            |tensor: &Tensor, len| tensor.broadcast_to(&[&shared[..axis], &[len], &shared[axis + 1..]].concat());
        spread(self, lens[0])?.gather_counting_back(dim, &spread(index, lens[1])?, true)
    }

    /// The coordinates of these row-major positions in a tensor of `sizes`.
    pub(crate) fn unravel(&self, sizes: &[usize]) -> Result<Vec<Tensor>> {
        ensure!(self.dtype().is_integer(), Type, "expected integer indices, got {}", self.dtype());
        let (positions, layout) = (self.to_dtype(DType::I64)?, crate::Geometry::contiguous(sizes)?);
        let along = |(&size, &stride): (&usize, &isize)| positions.floor_divide(stride as i64)?.remainder(size);
        sizes.iter().zip(layout.strides()).map(along).collect()
    }

    /// Fills the main diagonal. With `wrap`, that of a tall matrix starts again after a blank row.
    pub(crate) fn fill_diagonal(&self, value: crate::Scalar, wrap: bool) -> Result<Tensor> {
        let (sizes, ndim) = (self.sizes(), self.ndim());
        let fits = ndim == 2 || ndim > 2 && sizes.iter().all(|&size| size == sizes[0]);
        ensure!(fits, Runtime, "expected a matrix, or more dimensions of one size, got shape {sizes:?}");
        let rounds = if wrap && sizes[1] > 0 { sizes[0].div_ceil(sizes[1] + 1) } else { 1 };
        for start in (0..rounds).map(|round| (round * (sizes[1] + 1)) as i64) {
            (1..ndim).try_fold(self.slice(0, Some(start), None, 1)?, |part, _| part.diagonal(0, 0, 1))?.fill(value)?;
        }
        Ok(self.clone())
    }
}
