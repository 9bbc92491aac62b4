//! Scaled dot-product attention.

use std::slice;

use crate::backend::{Call, Generator, Primitive, Scores, submit, supports};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Geometry, broadcast_shapes};
use crate::record::{OUTPUT, Recording, input, is_recorded, record, unrecorded};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};

#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    /// True where a query may see a key, or else numbers that are added to the scores.
    pub mask: Option<&'a Tensor>,
    pub dropout: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    pub scale: Option<f64>,
    /// Whether a head of keys and values may serve several heads of queries.
    pub shares_heads: bool,
}

impl Attention<'_> {
    fn check(self, [queries, keys, values]: [&Tensor; 3]) -> Result<()> {
        queries.dtype().check_float()?;
        queries.check_same_dtype(keys).and(queries.check_same_dtype(values))?;
        let shapes = [queries, keys, values].map(Tensor::sizes);
        let slices = shapes.each_ref().map(|sizes| &sizes[..]);
        let fits = matches!(slices, [[.., _, a], [.., m, b], [.., n, _]] if a == b && m == n);
        ensure!(fits, Runtime, "expected queries as wide as the keys, and a value for each key, got shapes {shapes:?}");
        ensure!((0.0..=1.0).contains(&self.dropout), Runtime, "expected dropout_p from 0 to 1, got {}", self.dropout);
        let dtype = self.mask.map_or(DType::Bool, Tensor::dtype);
        let fits = [DType::Bool, DType::F32, queries.dtype()].contains(&dtype);
        ensure!(fits, Runtime, "expected a mask of bool, float32 or {}, got {dtype}", queries.dtype());
        for shared in [keys, values].into_iter().filter(|_| self.shares_heads) {
            let (wanted, given) = (queries.size(-3)?, shared.size(-3)?);
            let divides = given > 0 && wanted % given == 0;
            ensure!(divides, Runtime, "expected heads that divide the queries' {wanted}, got {given}");
        }
        Ok(())
    }

    /// A query that may see no key gives zeros, and what a query may not see has no influence on it.
    pub fn apply(self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        let (operands, mask) =
            ([queries, keys, values].map(Tensor::private_handle), self.mask.map(Tensor::private_handle));
        Attention { mask: mask.as_ref(), ..self }.check(operands.each_ref())?;
        let scale = self.scale.unwrap_or((operands[0].size(-1)?.max(1) as f64).sqrt().recip());
        let scoring =
            Scoring { scale, is_causal: self.is_causal, shares_heads: self.shares_heads, may_overflow: false };
        let is_on_gpu = matches!(operands[0].device(), Device::Cuda(_));
        let plain = || scoring.attend(&operands, mask.as_ref(), self.dropout);
        let inputs: Vec<_> = operands.iter().chain(&mask).map(Into::into).collect();
        // A GPU's kernels keep what is hidden out of every result, and so need no look at the values.
        let is_guarded = || Ok::<_, Error>(is_on_gpu && scoring.is_fused(&operands, mask.as_ref(), self.dropout)?);
        let result = if mask.is_none() && !self.is_causal || is_guarded()? {
            Some(plain()?)
        } else if is_recorded(&inputs) || self.dropout > 0.0 {
            // A fault may show only in the gradients, and dropout must not draw twice.
            are_moderate(&operands)?.then(plain).transpose()?
        } else {
            let result = plain()?;
            are_moderate(slice::from_ref(&result))?.then_some(result)
        };
        result.map_or_else(|| scoring.attend_carefully(&operands, mask.as_ref(), self.dropout), Ok)
    }
}

/// Whether these are finite, and far from overflowing in a product.
fn are_moderate(tensors: &[Tensor]) -> Result<bool> {
    let mut total = tensors[0].sum_of_squares()?;
    for tensor in &tensors[1..] {
        total = total.add(&tensor.sum_of_squares()?)?;
    }
    Ok(!total.may_leave(0.0, 1e30)?)
}

#[derive(Clone, Copy)]
struct Scoring {
    scale: f64,
    is_causal: bool,
    shares_heads: bool,
    /// Whether a score or its gradient may be infinite, which adding a mask or multiplying by a weight of 0 would not hide.
    may_overflow: bool,
}

/// Adds up the heads of a gradient that stand for one shared head of an operand of these `sizes`.
fn summed_over_sharers(gradient: Tensor, sizes: &[usize]) -> Result<Tensor> {
    if *gradient.sizes() == *sizes {
        return Ok(gradient);
    }
    let split: Dims = gradient.sizes().iter().zip(sizes).flat_map(|(&size, &own)| [own, size / own]).collect();
    let kept: Dims = sizes.iter().flat_map(|&own| [own, 1]).collect();
    gradient.reshaped(&split)?.sum_to(&kept)?.reshaped(sizes)
}

/// Memory for rows of these `sizes` whose batch lies like that of `like`, so that joining the heads again needs no copy.
fn rows_like(like: &Snapshot, sizes: &[usize], dtype: DType) -> Result<Snapshot> {
    let last = like.ndim() - 1;
    let mut order: Dims = (0..last).rev().collect();
    if !like.is_expanded() && !like.is_contiguous() && like.strides[last] == 1 {
        order.sort_by_key(|&dim| like.strides[dim]);
    }
    Snapshot::allocate(Geometry::packed(sizes, [last].into_iter().chain(order))?, dtype, like.device())
}

impl Scoring {
    fn is_fused(self, operands: &[Tensor; 3], mask: Option<&Tensor>, dropout: f64) -> Result<bool> {
        let [queries, keys, values] = operands.each_ref().map(Tensor::snapshot);
        let (op, reads) = (Primitive::Attention(self.scores(dropout)), [queries?, keys?, values?]);
        let is_fixed = mask.is_none_or(|mask| !is_recorded(&[mask.into()]));
        Ok(is_fixed && supports(&Call::new(op, &[], &reads.each_ref().map(Into::into)))?)
    }

    fn attend(self, operands: &[Tensor; 3], mask: Option<&Tensor>, dropout: f64) -> Result<Tensor> {
        if self.is_fused(operands, mask, dropout)? {
            return self.fused(operands, mask.cloned(), dropout);
        }
        let mut weights = self.weights(&operands[0].upcast()?, &operands[1].upcast()?, mask)?;
        if dropout > 0.0 {
            weights = weights.dropout(dropout, Generator::global())?;
        }
        self.product(&weights, &operands[2].upcast()?)?.to_dtype(operands[0].dtype())
    }

    /// `rows @ shared`. The rows of the heads that share a matrix are multiplied as one, so that it is not repeated.
    fn product(self, rows: &Tensor, shared: &Tensor) -> Result<Tensor> {
        if !self.shares_heads || rows.size(-3)? == shared.size(-3)? {
            return rows.matmul(shared);
        }
        let (heads, len, groups) = (rows.size(-3)?, rows.size(-2)?, shared.size(-3)?);
        let regrouped = |x: &Tensor, heads: usize, len: usize| {
            x.reshaped(&[&x.sizes()[..x.ndim() - 3], &[heads, len, x.size(-1)?]].concat())
        };
        regrouped(&regrouped(rows, groups, heads / groups * len)?.matmul(shared)?, heads, len)
    }

    /// Attends with zeros for the infinities and NaNs, and then puts those into just the results that see them.
    fn attend_carefully(self, operands: &[Tensor; 3], mask: Option<&Tensor>, dropout: f64) -> Result<Tensor> {
        let [queries, keys, values] = operands.each_ref().map(|x| x.isfinite()?.where_(x, 0));
        let result = Scoring { may_overflow: true, ..self }.attend(&[queries?, keys?, values?], mask, dropout)?;
        let faults = unrecorded(|| self.visible_faults(operands, mask))?;
        let faulty = unrecorded(|| result.add(&faults))?;
        // A result that the loss leaves out, as it does padding, spoils no gradient.
        record(
            "scaled_dot_product_attention",
            &[(&result).into(), (&faults).into()],
            &[input(1)],
            faulty,
            |context, _| context.grad().masked_fill(&context.input(1)?.logical_and(context.grad())?, f64::NAN),
        )
    }

    /// For each result, the infinity or NaN that reaches it, or else 0.
    fn visible_faults(self, [queries, keys, values]: &[Tensor; 3], mask: Option<&Tensor>) -> Result<Tensor> {
        let [bad_queries, bad_keys] = [queries, keys].map(|x| x.isfinite()?.all(&[-1], true)?.logical_not());
        let (bad_queries, bad_keys) = (bad_queries?, bad_keys?);
        // The weights of `float16` would vanish too soon.
        let dtype = if queries.dtype() == DType::F16 { DType::BF16 } else { queries.dtype() };
        let blank = |rows: &Tensor| queries.new_zeros(&rows.sizes())?.to_dtype(dtype);
        // With equal scores the mask alone decides the weights.
        let is_seen = |marks: &Tensor| {
            self.attend(&[blank(&bad_queries)?, blank(&bad_keys)?, marks.to_dtype(dtype)?], mask, 0.0)?.gt(0)
        };
        let is_undefined = is_seen(&bad_keys.new_full(&bad_keys.sizes(), true.into())?)?
            .logical_and(&bad_queries)?
            .logical_or(&is_seen(&bad_keys)?)?;
        let term = |infinity: f64| {
            let marks = values.eq(infinity)?.logical_or(&values.isnan()?)?;
            is_seen(&marks)?.logical_or(&is_undefined)?.where_(infinity, &queries.new_zeros(&[])?)
        };
        term(f64::INFINITY)?.add(&term(f64::NEG_INFINITY)?)
    }

    /// The queries and keys are in the dtype of kernels.
    fn weights(self, queries: &Tensor, keys: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let mut scores = self.product(&queries.mul(self.scale)?, &keys.mt()?)?;
        if self.is_causal {
            let [rows, columns] = [-2, -1].map(|dim| Tensor::positions(scores.size(dim)?, queries));
            scores = columns?.le(&rows?.unsqueeze(1)?)?.where_(&scores, f64::NEG_INFINITY)?;
        }
        let weights = match mask.filter(|_| scores.numel() > 0) {
            None => scores.softmax(-1, None)?,
            Some(mask) => {
                let mask = match mask.dtype() {
                    DType::Bool => mask.where_(&scores.new_zeros(&[])?, f64::NEG_INFINITY)?,
                    _ => mask.to_dtype(scores.dtype())?,
                };
                scores = scores.add(&mask.broadcast_to(&scores.sizes())?)?;
                if self.may_overflow {
                    scores = scores.masked_fill(&mask.eq(f64::NEG_INFINITY)?, f64::NEG_INFINITY)?;
                }
                let is_blind = scores.detach().amax(&[-1], true)?.eq(f64::NEG_INFINITY)?;
                scores.masked_fill(&is_blind, 0)?.softmax(-1, None)?.masked_fill(&is_blind, 0)?
            }
        };
        if self.may_overflow { weights.masked_fill(&weights.eq(0)?, 0) } else { Ok(weights) }
    }

    fn scores(self, dropout: f64) -> Scores {
        Scores { scale: self.scale, is_causal: self.is_causal, dropout }
    }

    fn fused(self, operands: &[Tensor; 3], mask: Option<Tensor>, dropout: f64) -> Result<Tensor> {
        let heads = self.shares_heads.then(|| operands[0].size(-3)).transpose()?;
        let batch = broadcast_shapes(operands.iter().map(|x| {
            let mut batch = Dims::from_slice(&x.sizes()[..x.ndim() - 2]);
            batch.last_mut().into_iter().zip(heads).for_each(|(own, heads)| *own = heads);
            batch
        }))?;
        let shape = |matrix: [usize; 2]| batch.iter().copied().chain(matrix).collect::<Dims>();
        let expanded =
            |x: &Tensor, sizes: Dims| if x.sizes() == sizes { Ok(x.clone()) } else { x.broadcast_to(&sizes) };
        let (len, dtype) = (operands[0].size(-2)?, operands[0].dtype());
        let queries = expanded(&operands[0], shape([len, operands[0].size(-1)?]))?;
        let [keys, values] = [&operands[1], &operands[2]]
            .map(|x| expanded(x, std::iter::repeat_n(1, queries.ndim() - x.ndim()).chain(x.sizes()).collect()));
        let (keys, values) = (keys?, values?);
        let mask = mask.map(|mask| expanded(&mask, shape([len, keys.size(-2)?]))).transpose()?;
        let (given, of_keys, of_values) = (queries.snapshot()?, keys.snapshot()?, values.snapshot()?);
        let out = rows_like(&given, &shape([len, values.size(-1)?]), dtype)?;
        let statistics = rows_like(&given, &shape([len, 2]), dtype.computed())?;
        let (single, options) = (Geometry::default(), queries.options().with_dtype(DType::I64));
        let seed = (dropout > 0.0).then(|| Generator::global().integers(single, options, 0, i64::MAX)).transpose()?;
        let [added, drawn] = [&mask, &seed].map(|x| x.as_ref().map(Tensor::snapshot).transpose());
        let (added, drawn) = (added?, drawn?);
        let reads = [Some(&given), Some(&of_keys), Some(&of_values), added.as_ref(), drawn.as_ref()].map(Into::into);
        submit(Call::new(Primitive::Attention(self.scores(dropout)), &[&out, &statistics], &reads))?;
        let (out, statistics) = (Tensor::from_snapshot(out), Tensor::from_snapshot(statistics));
        let inputs = [
            (&queries).into(),
            (&keys).into(),
            (&values).into(),
            (&statistics).into(),
            mask.as_ref().map_or(0.into(), Into::into),
            seed.as_ref().map_or(0.into(), Into::into),
        ];
        if is_recorded(&inputs) {
            let reads = (0..inputs.len()).map(input).sum::<u32>() | OUTPUT;
            let rule = Rule::Formula(Box::new(Fused { scoring: self, has_mask: mask.is_some(), dropout }));
            Recording::new("scaled_dot_product_attention", &inputs, &[reads; 3], None)?
                .finish(slice::from_ref(&out), rule)?;
        }
        Ok(out)
    }
}

/// Its inputs are the queries, keys, values, statistics, mask and seed.
struct Fused {
    scoring: Scoring,
    has_mask: bool,
    dropout: f64,
}

impl Fused {
    /// Which weights the kernel kept, found again in tensor operators. It follows `chance` in `attention_tiles.cuh`.
    fn kept(&self, seed: &Tensor, weights: &Tensor, keys: &Tensor) -> Result<Tensor> {
        let (len, count) = (weights.size(-2)?, weights.size(-1)?);
        let heads = keys.numel() / count / keys.size(-1)?;
        let sizes = [heads, len, weights.numel() / (heads * len * count), count];
        let places = Tensor::positions(weights.numel(), weights)?.reshaped(&sizes)?.transpose(1, 2)?;
        let shifted = |word: &Tensor, bits: i64| word.bitwise_right_shift(bits)?.bitwise_and((1i64 << (64 - bits)) - 1);
        let mut word = seed.add_product(&places.reshaped(&weights.sizes())?, 0x9e37_79b9_7f4a_7c15_u64 as i64)?;
        for (bits, factor) in [(30, 0xbf58_476d_1ce4_e5b9_u64), (27, 0x94d0_49bb_1331_11eb)] {
            word = word.bitwise_xor(&shifted(&word, bits)?)?.mul(factor as i64)?;
        }
        shifted(&word, 32)?.ge(i64::from((self.dropout * 2f64.powi(32)) as u32))
    }
}

impl Formula for Fused {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let (queries, keys, values, grad) = (context.input(0)?, context.input(1)?, context.input(2)?, context.grad());
        let mask = self.has_mask.then(|| context.input(4)).transpose()?;
        let seed = (self.dropout > 0.0).then(|| context.input(5)).transpose()?;
        let gradients = if context.differentiable {
            let (scoring, grad) = (self.scoring, grad.upcast()?);
            let (queries, keys, values) = (queries.upcast()?, keys.upcast()?, values.upcast()?);
            let weights = scoring.weights(&queries, &keys, mask.as_ref())?;
            let kept = seed.map(|seed| self.kept(&seed, &weights, &keys)).transpose()?;
            let dropped = |x: &Tensor| kept.as_ref().map_or(Ok(x.clone()), |kept| x.keeping_only(kept, self.dropout));
            let pulled = dropped(&scoring.product(&grad, &values.mt()?)?)?.masked_fill(&weights.eq(0)?, 0)?;
            let slopes =
                pulled.sub(&pulled.mul(&weights)?.sum(&[-1], true, None)?)?.mul(&weights)?.mul(scoring.scale)?;
            [scoring.product(&slopes, &keys)?, slopes.mt()?.matmul(&queries)?, dropped(&weights)?.mt()?.matmul(&grad)?]
        } else {
            let (grad, out, statistics) =
                (grad.snapshot()?, context.output()?.snapshot()?, context.input(3)?.snapshot()?);
            let operands @ [queries, keys, values] = &[queries.snapshot()?, keys.snapshot()?, values.snapshot()?];
            let [mask, seed] = [mask, seed].map(|x| x.as_ref().map(Tensor::snapshot).transpose());
            let optional = [mask?, seed?];
            // The kernel sums over the heads that share both a key and a value.
            let gradient_of = |operand: &Snapshot| {
                let mut sizes = operand.sizes.clone();
                let batches = queries.sizes().iter().zip(keys.sizes().iter().zip(values.sizes()));
                for (size, (&all, (of_keys, of_values))) in sizes.iter_mut().zip(batches).take(operand.ndim() - 2) {
                    *size = if of_keys == of_values { *size } else { all };
                }
                rows_like(operand, &sizes, operand.dtype())
            };
            let [a, b, c] = operands.each_ref().map(gradient_of);
            let reads = [&grad, &out, &statistics].into_iter().chain(operands).map(Into::into);
            let reads = reads.chain(optional.iter().map(|operand| operand.as_ref().into()));
            let (gradients, op) = ([a?, b?, c?], Primitive::AttentionBackward(self.scoring.scores(self.dropout)));
            submit(Call::new(op, &gradients.each_ref(), &reads.collect::<Vec<_>>()))?;
            gradients.map(Tensor::from_snapshot)
        };
        let finish = |(at, gradient): (usize, Tensor)| {
            context.needed()[at].then(|| summed_over_sharers(gradient, context.sizes(at))).transpose()
        };
        gradients.into_iter().enumerate().map(finish).chain([Ok(None), Ok(None), Ok(None)]).collect()
    }
}
