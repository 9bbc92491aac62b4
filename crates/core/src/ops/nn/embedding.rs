//! Looking up rows of a table.

use super::lists::Lists;
use crate::backend::{Call, Layer, Primitive, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Reducer;
use crate::record::{NOTHING, input, is_recorded, only_tangent, record, record_rule, unrecorded, with_tangent};
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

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
            unrecorded(|| table.index_copy_in_place(0, &flat.to_dtype(DType::I64)?, &rows))?;
        }
        let gradient = move |context: &Context, _| {
            let [grad, indices] = [context.grad().clone(), context.input(1)?];
            let [grad, indices] = match self.scale_by_frequency {
                true => [grad, indices],
                false => context.with_samples_summed(0, (grad, 0), (indices, 0))?,
            };
            Embedding { padding, ..self }.table_gradient(context.sizes(0), &indices, &grad)
        };
        // Padding and scaling shape the gradient only.
        let tangent =
            |context: &Context, given: &[Option<Tensor>]| only_tangent(given).index_select(0, &context.input(1)?);
        let inputs = [table.into(), (&flat).into()];
        let rows = record_rule("embedding", &inputs, &[input(1)], rows, || with_tangent(gradient, tangent))?;
        rows.reshaped(&[&indices.sizes()[..], &[table.size(1)?]].concat())
    }

    /// From the gradients of the rows that were looked up. The padding row is counted from the first.
    fn table_gradient(self, sizes: &[usize], indices: &Tensor, grad: &Tensor) -> Result<Tensor> {
        if self.sparse.is_none() && !is_recorded(&[grad.into()]) && Lists::can_sum(grad)? {
            let uses = Lists::of_positions(indices, sizes[0], self.padding)?;
            return uses.sums(grad, None, self.scale_by_frequency, grad.dtype());
        }
        let (mut indices, mut grad) = (indices.to_dtype(DType::I64)?, grad.clone());
        if self.scale_by_frequency {
            let counts = indices.new_zeros(&sizes[..1])?.scatter_in_place(0, &indices, 1.into(), true)?;
            grad = grad.div(&counts.select_found(0, &indices)?.unsqueeze(1)?)?;
        }
        let Some(sparse) = self.sparse else {
            let whole = grad.new_zeros(sizes)?.index_add_in_place(0, &indices, &grad, 1.into())?;
            return self.padding.map_or(Ok(()), |row| whole.select(0, row)?.fill(0).map(drop)).map(|()| whole);
        };
        ensure!(!grad.is_batched(), Runtime, "expected sparse=False for gradients under vmap, got True");
        if let Some(row) = self.padding {
            let kept = indices.ne(row)?.true_positions_or(indices.numel())?;
            (indices, grad) = (indices.select_found(0, &kept)?, grad.select_found(0, &kept)?);
        }
        sparse(&indices.unsqueeze(0)?.copied()?, &grad.copied()?, sizes)
    }

    /// An empty bag gives zeros, and the padding row is left out of every bag.
    pub fn merge(self, table: &Tensor, indices: &Tensor, bags: Bags) -> Result<Tensor> {
        let (padding, flat) = (self.padding_row(table)?, indices.flat()?);
        table.dtype().check_float()?;
        let (starts, count) = bags.starts(indices)?;
        let weights = bags.weights.map(Tensor::flat).transpose()?;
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
        let merge = Merge { embedding: Embedding { padding, ..self }, reducer: bags.reducer, count };
        let is_plain = self.sparse.is_none() && !self.scale_by_frequency;
        let has_kernel = (self.max_norm.is_none() || !is_recorded(&[weights.as_ref().map_or(1.into(), Into::into)]))
            && (bags.reducer != Reducer::Max || is_plain || !is_recorded(&[table.into()]))
            && matches!(flat.dtype(), DType::I32 | DType::I64)
            && [&flat, &starts].iter().all(|operand| operand.device() == table.device())
            && Lists::can_merge(table)?;
        // The kernel checks the offsets, but too late to leave the table as it was.
        if bags.offsets.is_some() && (!has_kernel || self.max_norm.is_some()) {
            let (total, refusal) = (flat.numel(), offsets_refusal(flat.numel()));
            require!(starts.diff(1, 0)?.ge(0)?, Runtime, "{refusal}");
            require!(starts.le(total)?, Runtime, "{refusal}");
            require!(starts.slice(0, None, Some(1), 1)?.eq(0)?, Runtime, "{refusal}");
        }
        if !has_kernel {
            return merge.composed(table, &flat, &starts, weights.as_ref());
        }
        if self.max_norm.is_some() {
            let rows = table.size(0)?;
            // Where indices are many, each row is looked up only once.
            let named = match flat.numel() > rows / 8 {
                true => Lists::starts_of(&flat, rows)?.diff(1, 0)?.gt(0)?.true_positions_or(rows)?,
                false => flat.clone(),
            };
            unrecorded(|| self.look_up(table, &named))?;
        }
        merge.fused(table, &flat, &starts, weights.as_ref())
    }
}

fn offsets_refusal(total: usize) -> String {
    format!("expected offsets that rise from 0 to at most {total}, got others")
}

impl Bags<'_> {
    /// Where each bag starts, perhaps followed by where the last ends, and the number of bags.
    fn starts(self, indices: &Tensor) -> Result<(Tensor, usize)> {
        let (sizes, total) = (indices.sizes(), indices.numel());
        match (&sizes[..], self.offsets) {
            (&[count, len], None) => Ok((Tensor::positions(count, indices)?.mul(len)?, count)),
            ([_], Some(offsets)) if offsets.ndim() == 1 && offsets.dtype().is_integer() => {
                let last = usize::from(self.has_last_offset);
                ensure!(offsets.numel() >= last.max(usize::from(total > 0)), Runtime, "{}", offsets_refusal(total));
                Ok((offsets.clone(), offsets.numel() - last))
            }
            _ => bail!(
                Value,
                "expected a matrix of indices, or a vector with a vector of integer offsets, got shape {sizes:?}"
            ),
        }
    }
}

/// Merges `count` bags. The padding row is counted from the first.
#[derive(Clone, Copy)]
struct Merge {
    embedding: Embedding,
    reducer: Reducer,
    count: usize,
}

/// The indices that are in a bag, with their bags and weights, and their positions unless that is all of them.
struct Members {
    indices: Tensor,
    owners: Tensor,
    weights: Option<Tensor>,
    positions: Option<Tensor>,
}

impl Merge {
    fn members(self, indices: &Tensor, starts: &Tensor, weights: Option<&Tensor>) -> Result<Members> {
        let (padding, owners) = (self.embedding.padding, starts.owners(indices.numel())?);
        if padding.is_none() && starts.numel() == self.count {
            return Ok(Members { indices: indices.clone(), owners, weights: weights.cloned(), positions: None });
        }
        let is_kept = indices.ne(padding.unwrap_or(i64::MIN))?.logical_and(&owners.lt(self.count)?)?;
        if is_kept.is_batched() {
            // Each sample would keep another number, so the rest go to a spare bag.
            let owners = is_kept.where_(&owners, self.count)?;
            return Ok(Members { indices: indices.clone(), owners, weights: weights.cloned(), positions: None });
        }
        let positions = is_kept.true_positions_or(indices.numel())?;
        let kept = |all: &Tensor| all.select_found(0, &positions);
        Ok(Members {
            indices: kept(indices)?,
            owners: kept(&owners)?,
            weights: weights.map(kept).transpose()?,
            positions: Some(positions),
        })
    }

    fn composed(self, table: &Tensor, indices: &Tensor, starts: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
        let has_spare_bag = indices.is_batched() || starts.is_batched();
        if let (Some(row), Some(_), false) = (self.embedding.padding, self.embedding.max_norm, has_spare_bag) {
            // It joins no bag, but is scaled down in the table like any row that is named.
            let first = indices.eq(row)?.true_positions_or(indices.numel())?.slice(0, None, Some(1), 1)?;
            unrecorded(|| self.embedding.look_up(table, &indices.select_found(0, &first)?))?;
        }
        let Members { indices, owners, weights, .. } = self.members(indices, starts, weights)?;
        let rows = self.embedding.look_up(table, &indices)?.upcast()?;
        let rows = weights.map_or(Ok(rows.clone()), |weights| rows.mul(&weights.unsqueeze(1)?))?;
        let zeros = rows.new_zeros(&[self.count + usize::from(has_spare_bag), table.size(1)?])?;
        let owners = owners.unsqueeze(1)?.broadcast_to(&rows.sizes())?;
        let bags = zeros.scatter_reduce(0, &owners, (&rows).into(), self.reducer, false)?;
        bags.narrow(0, 0, self.count as i64)?.to_dtype(table.dtype())
    }

    fn fused(self, table: &Tensor, indices: &Tensor, starts: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
        let (lists, dtype) = (Lists::new(starts, indices, self.count, self.embedding.padding)?, table.dtype());
        if self.reducer == Reducer::Max {
            let (maxima, chosen) = lists.maxima(table, is_recorded(&[table.into()]))?;
            let Some(chosen) = chosen else { return Ok(maxima) };
            return record("embedding_bag", &[table.into(), (&chosen).into()], &[input(1)], maxima, |context, _| {
                gradient_of_maxima(context.sizes(0), &context.input(1)?, context.grad())
            });
        }
        let sums = lists.sums(table, weights, self.reducer == Reducer::Mean, dtype)?;
        let inputs = [table.into(), indices.into(), starts.into(), weights.map_or(1.into(), Into::into)];
        let (reads, has_weights) =
            ([input(1) | input(2) | input(3), NOTHING, NOTHING, input(0) | input(1) | input(2)], weights.is_some());
        record("embedding_bag", &inputs, &reads, sums, move |context, which| match which {
            0 => self.table_gradient(context, has_weights.then(|| context.input(3)).transpose()?.as_ref()),
            _ => self.weights_gradient(context),
        })
    }

    fn table_gradient(self, context: &Context, weights: Option<&Tensor>) -> Result<Tensor> {
        let (indices, starts, sizes) = (context.input(1)?, context.input(2)?, context.sizes(0));
        let lists = Lists::new(&starts, &indices, self.count, self.embedding.padding)?;
        let (mut grad, dtype) = (context.grad().clone(), context.grad().dtype());
        if self.reducer == Reducer::Mean {
            let ones = grad.new_full(&[1, 1], 1.into())?.upcast()?.broadcast_to(&[sizes[0], 1])?;
            grad = grad.div(&lists.sums(&ones, None, false, ones.dtype())?.clamp_min(1)?)?;
        }
        if self.embedding.sparse.is_none() && !context.differentiable {
            let uses = lists.transposed(sizes[0])?;
            let weights = weights.map(|weights| weights.select_found(0, &uses.positions)).transpose()?;
            return uses.lists.sums(&grad, weights.as_ref(), self.embedding.scale_by_frequency, dtype);
        }
        let Members { indices, owners, weights, .. } = self.members(&indices, &starts, weights)?;
        let rows = grad.select_found(0, &owners)?;
        let rows = weights.map_or(Ok(rows.clone()), |weights| rows.mul(&weights.unsqueeze(1)?))?;
        self.embedding.table_gradient(sizes, &indices, &rows.to_dtype(dtype)?)
    }

    fn weights_gradient(self, context: &Context) -> Result<Tensor> {
        let (table, all, starts, grad) = (context.input(0)?, context.input(1)?, context.input(2)?, context.grad());
        if !context.differentiable {
            return Lists::new(&starts, &all, self.count, self.embedding.padding)?.dots(&table, grad);
        }
        let Members { indices, owners, positions, .. } = self.members(&all, &starts, None)?;
        let rows = self.embedding.look_up(&table, &indices)?.upcast()?;
        let dots = rows.mul(&grad.select_found(0, &owners)?)?.sum(&[1], false, None)?;
        positions.map_or(Ok(dots.clone()), |positions| {
            dots.new_zeros(&all.sizes())?.index_copy_in_place(0, &positions, &dots)
        })
    }
}

/// `chosen` has the row of the table that each maximum is from, or -1.
fn gradient_of_maxima(sizes: &[usize], chosen: &Tensor, grad: &Tensor) -> Result<Tensor> {
    if is_recorded(&[grad.into()]) || grad.is_batched() {
        let grad = chosen.ge(0)?.where_(grad, 0)?;
        return grad.new_zeros(sizes)?.scatter_in_place(0, &chosen.clamp_min(0)?, (&grad).into(), true);
    }
    let (chosen, grad) = (chosen.packed_in(DType::I64)?, grad.packed_in(grad.dtype().computed())?);
    let out = grad.new_empty(sizes, grad.dtype())?;
    submit(Call::new(Primitive::Layer(&Layer::MaximaBackward), &[&out], &[(&chosen).into(), (&grad).into()]))?;
    Ok(Tensor::from_snapshot(out))
}
