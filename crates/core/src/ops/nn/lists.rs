//! Lists of a table's rows, for kernels that never hold a row for each item. Nothing here is recorded.

use crate::backend::{Call, Layer, Primitive, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// Bags of embeddings, or the rows of a sparse matrix. The kernels check the starts and the items.
#[derive(Clone)]
pub(crate) struct Lists {
    starts: Snapshot,
    items: Snapshot,
    count: usize,
    /// An item that takes no part.
    skipped: Option<i64>,
}

/// The same entries, by the row that they name.
pub(crate) struct Transposed {
    pub lists: Lists,
    /// Where each was among the items.
    pub positions: Tensor,
}

impl Tensor {
    /// The list that holds each of `len` items, given these starts.
    pub(crate) fn owners(&self, len: usize) -> Result<Tensor> {
        let (ends, op) = (self.slice(0, Some(1), None, 1)?, Primitive::Layer(&Layer::Owners));
        if !self.suits(op)? {
            return ends.run_of_each(len);
        }
        let ends = ends.packed_in(DType::I64)?;
        let owners = ends.new_empty(&[len], DType::I64)?;
        submit(Call::new(op, &[&owners], &[(&ends).into()]))?;
        Ok(Tensor::from_snapshot(owners))
    }

    /// The places of these rising keys and of `others` in their union, if the device has a kernel for that.
    pub(crate) fn places_in_union(&self, others: &Tensor) -> Result<Option<[Tensor; 2]>> {
        let op = Primitive::Layer(&Layer::Merge);
        if !self.suits(op)? {
            return Ok(None);
        }
        let keys = [self.packed_in(DType::I64)?, others.packed_in(DType::I64)?];
        let [left, right] = keys.each_ref().map(|keys| keys.new_empty(keys.sizes(), DType::I64));
        let places = [left?, right?];
        submit(Call::new(op, &places.each_ref(), &keys.each_ref().map(Into::into)))?;
        Ok(Some(places.map(Tensor::from_snapshot)))
    }
}

impl Lists {
    /// Whether there are kernels for sums of this table's rows.
    pub fn can_sum(table: &Tensor) -> Result<bool> {
        table.suits(Primitive::Layer(&Layer::Sums { skipped: None, is_mean: false }))
    }

    /// Whether there are kernels for all that can be done with this table's rows.
    pub fn can_merge(table: &Tensor) -> Result<bool> {
        table.suits(Primitive::Layer(&Layer::Maxima { skipped: None }))
    }

    pub fn can_group(keys: &Tensor) -> Result<bool> {
        keys.suits(Primitive::Layer(&Layer::Group { count: 1, skipped: None }))
    }

    /// A list ends where the next starts, or else with the items.
    pub fn new(starts: &Tensor, items: &Tensor, count: usize, skipped: Option<i64>) -> Result<Lists> {
        let dtype = if items.dtype() == DType::I32 { DType::I32 } else { DType::I64 };
        Ok(Lists { starts: starts.packed_in(DType::I64)?, items: items.packed_in(dtype)?, count, skipped })
    }

    fn single(items: &Tensor, skipped: Option<i64>) -> Result<Lists> {
        Lists::new(&Tensor::full(&[1], 0.into(), items.options().with_dtype(DType::I64))?, items, 1, skipped)
    }

    /// For each value below `count`, the positions of the keys that have it.
    pub fn of_positions(keys: &Tensor, count: usize, skipped: Option<i64>) -> Result<Lists> {
        let [starts, items] = Lists::single(keys, skipped)?.grouped(count)?;
        Ok(Lists { starts, items, count, skipped: None })
    }

    /// Where each value below `count` would start if the keys were sorted, and then their number.
    pub fn starts_of(keys: &Tensor, count: usize) -> Result<Tensor> {
        Lists::single(keys, None)?.grouped(count).map(|[starts]| Tensor::from_snapshot(starts))
    }

    pub fn starts(&self) -> Tensor {
        Tensor::from_snapshot(self.starts.clone())
    }

    pub fn items(&self) -> Tensor {
        Tensor::from_snapshot(self.items.clone())
    }

    /// For each of a table's `rows`, the lists that name it.
    pub fn transposed(&self, rows: usize) -> Result<Transposed> {
        let [starts, positions, items] = self.grouped(rows)?;
        let lists = Lists { starts, items, count: rows, skipped: None };
        Ok(Transposed { lists, positions: Tensor::from_snapshot(positions) })
    }

    fn grouped<const N: usize>(&self, rows: usize) -> Result<[Snapshot; N]> {
        let len = |at: usize| if at == 0 { rows + 1 } else { self.items.numel() };
        let results = (0..N).map(|at| self.items.new_empty(&[len(at)], DType::I64)).collect::<Result<Vec<_>>>()?;
        let op = Layer::Group { count: self.count, skipped: self.skipped };
        self.run(op, &results.iter().collect::<Vec<_>>(), [None, None])?;
        Ok(results.try_into().unwrap_or_else(|_| unreachable!("there are N of them")))
    }

    fn run(&self, op: Layer, writes: &[&Snapshot], [table, last]: [Option<&Snapshot>; 2]) -> Result<()> {
        let reads = [Some(&self.starts), Some(&self.items), table, last].map(Into::into);
        submit(Call::new(Primitive::Layer(&op), writes, &reads))
    }

    /// Kernels widen and pack each row as they meet it. Where rows are met often, one copy of all is quicker.
    fn readable(&self, table: &Tensor) -> Result<Snapshot> {
        let (values, len) = (table.snapshot()?, self.items.numel());
        match (values.sizes(), values.strides()) {
            (&[rows, _], _) if len / 8 >= rows => table.packed_in(values.dtype().computed()),
            (&[rows, (2..)], &[pitch, step]) if len >= rows / 4 && step > pitch.max(1) => {
                table.packed_in(values.dtype())
            }
            _ => Ok(values),
        }
    }

    /// The sum or mean of each list's rows, each times its item's weight.
    pub fn sums(&self, table: &Tensor, weights: Option<&Tensor>, is_mean: bool, dtype: DType) -> Result<Tensor> {
        let (out, table) = (self.items.new_empty(&[self.count, table.size(1)?], dtype)?, self.readable(table)?);
        let weights = weights.map(|weights| weights.packed_in(dtype.computed())).transpose()?;
        // Beside whole rows, widening the items costs little, and the kernel then reads them as they lie.
        let lists = if out.sizes[1] > 1 {
            Lists { items: self.items.clone().converted(DType::I64)?, ..self.clone() }
        } else {
            self.clone()
        };
        lists.run(Layer::Sums { skipped: self.skipped, is_mean }, &[&out], [Some(&table), weights.as_ref()])?;
        Ok(Tensor::from_snapshot(out))
    }

    /// The maxima of each list's rows, and if it `chooses` the rows that they are from.
    pub fn maxima(&self, table: &Tensor, chooses: bool) -> Result<(Tensor, Option<Tensor>)> {
        let sizes = [self.count, table.size(1)?];
        let out = self.items.new_empty(&sizes, table.dtype())?;
        let chosen = chooses.then(|| out.new_empty(&sizes, DType::I64)).transpose()?;
        let writes: Vec<_> = [&out].into_iter().chain(&chosen).collect();
        self.run(Layer::Maxima { skipped: self.skipped }, &writes, [Some(&self.readable(table)?), None])?;
        Ok((Tensor::from_snapshot(out), chosen.map(Tensor::from_snapshot)))
    }

    /// For each item, the product of its row of `table` with its list's of `rows`, in the dtype of kernels.
    pub fn dots(&self, table: &Tensor, rows: &Tensor) -> Result<Tensor> {
        let out = self.items.new_empty(&[self.items.numel()], table.dtype().computed())?;
        self.run(
            Layer::Dots { skipped: self.skipped },
            &[&out],
            [Some(&self.readable(table)?), Some(&rows.snapshot()?)],
        )?;
        Ok(Tensor::from_snapshot(out))
    }
}
