//! Looking up rows of a table.

use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Reducer;
use crate::record::{input, record, with_grad};
use crate::tensor::Tensor;

/// Makes a sparse tensor of a shape from its coordinates and values.
type Sparse = fn(&Tensor, &Tensor, &[usize]) -> Result<Tensor>;

#[derive(Clone, Copy)]
pub(crate) struct Embedding {
    /// The row that gets no gradient.
    pub padding: Option<i64>,
    /// Rows that are looked up are first scaled down, in the table, to this norm of this order.
    pub max_norm: Option<[f64; 2]>,
    pub scale_by_frequency: bool,
    /// What makes the gradient, if it is not to be dense.
    pub sparse: Option<Sparse>,
}

/// How indices form bags, and how their rows are merged.
#[derive(Clone, Copy)]
pub(crate) struct Bags<'a> {
    /// Where each bag starts in a vector of indices. Without them, each row of a matrix is a bag.
    pub offsets: Option<&'a Tensor>,
    pub has_last_offset: bool,
    pub reducer: Reducer,
    pub weights: Option<&'a Tensor>,
}

impl Embedding {
    fn padding_row(self, table: &Tensor) -> Result<Option<i64>> {
        table.check_rank("the weight", 2)?;
        let rows = table.size(0)? as i64;
        let wrapped = |row: i64| {
            ensure!((-rows..rows).contains(&row), Runtime, "expected a padding_idx within {rows} rows, got {row}");
            Ok(row.rem_euclid(rows))
        };
        self.padding.map(wrapped).transpose()
    }

    pub fn look_up(self, table: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let (padding, flat) = (self.padding_row(table)?, indices.flat()?);
        let mut rows = table.detach().index_select(0, &flat)?;
        if let Some([limit, order]) = self.max_norm {
            rows = rows.renorm(order, 0, limit)?;
            with_grad(false, || table.index_copy_in_place(0, &flat.to_dtype(DType::I64)?, &rows))?;
        }
        let rows = record("embedding", &[table.into(), (&flat).into()], &[input(1)], rows, move |context, _| {
            let (sizes, mut indices, mut grad) =
                (context.sizes(0), context.input(1)?.to_dtype(DType::I64)?, context.grad().clone());
            if self.scale_by_frequency {
                let counts = indices.new_zeros(&sizes[..1])?.scatter_in_place(0, &indices, 1.into(), true)?;
                grad = grad.div(&counts.select_found(0, &indices)?.unsqueeze(1)?)?;
            }
            let Some(sparse) = self.sparse else {
                let whole = grad.new_zeros(sizes)?.index_add_in_place(0, &indices, &grad, 1.into())?;
                return padding.map_or(Ok(()), |row| whole.select(0, row)?.fill(0).map(drop)).map(|()| whole);
            };
            if let Some(row) = padding {
                let kept = indices.ne(row)?.true_positions_or(indices.numel())?;
                (indices, grad) = (indices.select_found(0, &kept)?, grad.select_found(0, &kept)?);
            }
            sparse(&indices.unsqueeze(0)?.copied()?, &grad.copied()?, sizes)
        })?;
        rows.reshaped(&[&indices.sizes()[..], &[table.size(1)?]].concat())
    }

    /// An empty bag gives zeros, and the padding row is left out of every bag.
    pub fn merge(self, table: &Tensor, indices: &Tensor, bags: Bags) -> Result<Tensor> {
        let (padding, mut flat) = (self.padding_row(table)?, indices.flat()?);
        table.dtype().check_float()?;
        let (mut owners, count) = bags.owners(indices)?;
        let mut weights = bags.weights.map(Tensor::flat).transpose()?;
        if let Some(given) = bags.weights {
            ensure!(
                bags.reducer == Reducer::Sum,
                NotImplemented,
                "expected the mode sum with per_sample_weights, got another"
            );
            let (wanted, sizes) = (indices.sizes(), given.sizes());
            ensure!(wanted == sizes, Value, "expected per_sample_weights of shape {wanted:?}, got {sizes:?}");
            table.check_same_dtype(given)?;
        }
        if let (Some(row), Some(_)) = (padding, self.max_norm) {
            // It joins no bag, but is scaled down in the table like any row that is named.
            let first = flat.eq(row)?.true_positions_or(flat.numel())?.slice(0, None, Some(1), 1)?;
            with_grad(false, || self.look_up(table, &flat.select_found(0, &first)?))?;
        }
        if padding.is_some() || bags.has_last_offset {
            let kept = flat.ne(padding.unwrap_or(i64::MIN))?.logical_and(&owners.lt(count)?)?;
            let kept = kept.true_positions_or(flat.numel())?;
            (flat, owners) = (flat.select_found(0, &kept)?, owners.select_found(0, &kept)?);
            weights = weights.map(|weights| weights.select_found(0, &kept)).transpose()?;
        }
        let rows = self.look_up(table, &flat)?.upcast()?;
        let rows = weights.map_or(Ok(rows.clone()), |weights| rows.mul(&weights.unsqueeze(1)?))?;
        let (zeros, owners) =
            (rows.new_zeros(&[count, table.size(1)?])?, owners.unsqueeze(1)?.broadcast_to(&rows.sizes())?);
        zeros.scatter_reduce(0, &owners, (&rows).into(), bags.reducer, false)?.to_dtype(table.dtype())
    }
}

impl Bags<'_> {
    /// The bag of each index, and the number of bags.
    fn owners(self, indices: &Tensor) -> Result<(Tensor, usize)> {
        let (sizes, total) = (indices.sizes(), indices.numel());
        match (&sizes[..], self.offsets) {
            (&[count, len], None) => Ok((Tensor::positions(total, indices)?.floor_divide(len.max(1))?, count)),
            ([_], Some(offsets)) if offsets.ndim() == 1 && offsets.dtype().is_integer() => {
                let (ends, last) = (offsets.slice(0, Some(1), None, 1)?, usize::from(self.has_last_offset));
                let message = format!("expected offsets that rise from 0 to at most {total}, got others");
                ensure!(offsets.numel() >= last.max(usize::from(total > 0)), Runtime, "{message}");
                require!(offsets.diff(1, 0)?.ge(0)?, Runtime, "{message}");
                require!(offsets.le(total)?, Runtime, "{message}");
                require!(offsets.slice(0, None, Some(1), 1)?.eq(0)?, Runtime, "{message}");
                Ok((ends.run_of_each(total)?, offsets.numel() - last))
            }
            _ => bail!(
                Value,
                "expected a matrix of indices, or a vector with a vector of integer offsets, got shape {sizes:?}"
            ),
        }
    }
}
