//! Order statistics. Where the backend finds only positions, the values and their gradients come from `gather`.

use crate::backend::{Call, Choice, Primitive, SortOp, Tally, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, stride_order, wrap_dim};
use crate::ops::cat;
use crate::ops::pointwise::unsupported;
use crate::ops::reduce::ReducedDims;
use crate::record::{input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// How many elements are chosen from each lane.
#[derive(Clone, Copy)]
pub(in crate::ops) enum Picks {
    One {
        keepdim: bool,
    },
    Some(usize),
    /// Each of them once. The results lie in memory as the input does.
    Permutation,
}

impl Picks {
    fn layout(self, input: &Snapshot, dim: usize) -> Result<Geometry> {
        let count = match self {
            Picks::One { .. } => 1,
            Picks::Some(count) => count,
            Picks::Permutation if input.is_contiguous() => return Geometry::contiguous(input.sizes()),
            Picks::Permutation => {
                return Geometry::packed(input.sizes(), stride_order(input.sizes(), &[input.strides()]));
            }
        };
        let mut sizes = input.sizes.clone();
        if let Some(size) = sizes.get_mut(dim) {
            ensure!(
                count <= *size,
                Index,
                "expected elements to choose from in dimension {dim}, got shape {}",
                input.shape()
            );
            *size = count;
        }
        Geometry::contiguous(&sizes)
    }

    fn drops_dim(self) -> bool {
        matches!(self, Picks::One { keepdim: false })
    }

    /// A result of that layout, in its final shape.
    fn finish(self, result: Snapshot, dim: usize) -> Result<Tensor> {
        if !self.drops_dim() || result.ndim() == 0 {
            return Ok(Tensor::from_snapshot(result));
        }
        let (buffer, mut geometry, dtype) = result.into_parts();
        geometry.remove(dim);
        Snapshot::new(buffer, geometry, dtype).map(Tensor::from_snapshot)
    }
}

/// Whether a NaN among the elements makes the result NaN, or is left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NanPolicy {
    Propagate,
    Omit,
}

impl Tensor {
    pub(crate) fn check_ordered(&self) -> Result<()> {
        if self.dtype().is_complex() { Err(unsupported(self.dtype(), |dtype| !dtype.is_complex())) } else { Ok(()) }
    }

    /// The size of `dim`, which is 1 for a 0-dim tensor.
    pub(in crate::ops) fn lane_len(&self, dim: i64) -> Result<usize> {
        let sizes = self.sizes();
        Ok(sizes.get(wrap_dim(dim, sizes.len())?).copied().unwrap_or(1))
    }

    /// Positions along `dim` for each lane.
    fn ranked(&self, op: SortOp, dim: i64, picks: Picks) -> Result<Tensor> {
        self.check_ordered()?;
        let values = self.snapshot()?;
        let dim = wrap_dim(dim, values.ndim())?;
        let positions = Snapshot::allocate(picks.layout(&values, dim)?, DType::I64, values.device())?;
        submit(Call::new(
            Primitive::Sort { op, dim },
            &[&positions.clone().at_least_1d()],
            &[(&values.at_least_1d()).into()],
        ))?;
        picks.finish(positions, dim)
    }

    /// The chosen values and their positions. Where the device cannot choose, `find` gives those, keeping `dim`.
    pub(in crate::ops) fn chosen(
        &self,
        choice: Choice,
        dim: i64,
        picks: Picks,
        find: &dyn Fn() -> Result<Tensor>,
    ) -> Result<[Tensor; 2]> {
        self.check_ordered()?;
        let lanes = self.snapshot()?;
        let at = wrap_dim(dim, lanes.ndim())?;
        let (op, reads) = (Tally::Choose { choice, dim: at }, [(&lanes).into()]);
        if lanes.ndim() == 0 || !supports(&Call::new(Primitive::Tally(&op), &[], &reads))? {
            let positions = find()?;
            let values = self.gather_found(dim, &positions)?;
            return match picks.drops_dim() {
                true => Ok([values.squeeze(Some(&[dim]))?, positions.squeeze(Some(&[dim]))?]),
                false => Ok([values, positions]),
            };
        }
        let layout = picks.layout(&lanes, at)?;
        let positions = Snapshot::allocate(layout.clone(), DType::I64, lanes.device())?;
        let values = Snapshot::allocate(layout, lanes.dtype(), lanes.device())?;
        submit(Call::new(Primitive::Tally(&op), &[&positions, &values], &reads))?;
        let (positions, values) = (picks.finish(positions, at)?, picks.finish(values, at)?);
        let may_repeat = matches!(choice, Choice::Running { .. });
        let values = record("gather", &[self.into(), (&positions).into()], &[input(1)], values, move |context, _| {
            let kept = |x: Tensor| if picks.drops_dim() { x.unsqueeze(at as i64) } else { Ok(x) };
            let (grad, positions) = (kept(context.grad().clone())?, kept(context.input(1)?)?);
            let table = match picks {
                Picks::Permutation => Tensor::from_snapshot(Snapshot::allocate(
                    positions.layout_like(None)?,
                    grad.dtype(),
                    grad.device(),
                )?),
                _ => grad.new_zeros(context.sizes(0))?,
            };
            table.scatter_in_place(dim, &positions, (&grad).into(), may_repeat)
        })?;
        Ok([values, positions])
    }

    fn sorted(&self, op: SortOp, dim: i64, picks: Picks) -> Result<[Tensor; 2]> {
        let kept = if picks.drops_dim() { Picks::Some(1) } else { picks };
        self.chosen(Choice::Sorted(op), dim, picks, &|| self.ranked(op, dim, kept))
    }

    /// The first greatest element along `dim`, and its position. NaN beats every number.
    pub fn max_along(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        self.sorted(SortOp::Extreme { largest: true }, dim, Picks::One { keepdim })
    }

    pub fn min_along(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        self.sorted(SortOp::Extreme { largest: false }, dim, Picks::One { keepdim })
    }

    /// With no `dim`, the position among the flattened elements.
    pub fn argmax(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.position_of(SortOp::Extreme { largest: true }, dim, keepdim)
    }

    pub fn argmin(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.position_of(SortOp::Extreme { largest: false }, dim, keepdim)
    }

    fn position_of(&self, op: SortOp, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        if dim.is_some() || self.ndim() <= 1 {
            return self.ranked(op, dim.unwrap_or(0), Picks::One { keepdim });
        }
        let position = self.detach().flat()?.position_of(op, Some(0), false)?;
        if keepdim { position.reshaped(&Dims::from_elem(1, self.ndim())) } else { Ok(position) }
    }

    /// The positions in stable order, with NaN greatest.
    pub fn argsort(&self, dim: i64, descending: bool) -> Result<Tensor> {
        self.ranked(SortOp::Leading { descending }, dim, Picks::Permutation)
    }

    pub fn sort(&self, dim: i64, descending: bool) -> Result<[Tensor; 2]> {
        self.sorted(SortOp::Leading { descending }, dim, Picks::Permutation)
    }

    pub fn topk(&self, k: i64, dim: i64, largest: bool) -> Result<[Tensor; 2]> {
        let len = self.lane_len(dim)?;
        ensure!((0..=len as i64).contains(&k), Runtime, "expected k from 0 to {len}, got {k}");
        self.sorted(SortOp::Leading { descending: largest }, dim, Picks::Some(k as usize))
    }

    /// The `k`th least element, counted from 1.
    pub fn kthvalue(&self, k: i64, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        let len = self.lane_len(dim)?;
        ensure!((1..=len.max(1) as i64).contains(&k), Runtime, "expected k from 1 to {len}, got {k}");
        self.chosen(Choice::Rank(k as usize - 1), dim, Picks::One { keepdim }, &|| {
            let least = self.ranked(SortOp::Leading { descending: false }, dim, Picks::Some(k as usize))?;
            if k == 1 { Ok(least) } else { least.narrow(dim, -1, 1)?.copied() }
        })
    }

    /// The elements of these whole `ranks` in the stable order of the last dimension, which is not empty.
    pub(crate) fn at_ranks(&self, ranks: &Tensor) -> Result<Tensor> {
        let (lanes, options) = (self.snapshot()?, ranks.options().with_dtype(DType::I64));
        let positions = ranks.detach().copied_as(options, Some(crate::MemoryFormat::Contiguous))?;
        let op = Tally::Choose { choice: Choice::GivenRanks, dim: lanes.ndim().saturating_sub(1) };
        let (writes, reads) = ([&positions.snapshot()?], [(&lanes).into()]);
        let call = Call::new(Primitive::Tally(&op), &writes, &reads);
        if !supports(&call)? {
            return self.gather_found(-1, &self.argsort(-1, false)?.gather_found(-1, &positions)?);
        }
        submit(call)?;
        self.gather_found(-1, &positions)
    }

    /// The lower middle element.
    pub fn median_along(&self, nans: NanPolicy, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        ensure!(self.dtype() != DType::Bool, Runtime, "expected real numbers, got bool");
        self.sorted(SortOp::Median { skip_nan: nans == NanPolicy::Omit }, dim, Picks::One { keepdim })
    }

    /// The elements as a vector with no history, in whichever order needs no copy.
    pub(crate) fn flat_in_any_order(&self) -> Result<Tensor> {
        let values = self.snapshot()?;
        if !values.is_dense() {
            return Tensor::from_snapshot(values).flat();
        }
        let flat = Geometry::new(&[values.numel()], &[1], values.offset)?;
        let (buffer, _, dtype) = values.into_parts();
        Snapshot::new(buffer, flat, dtype).map(Tensor::from_snapshot)
    }

    /// The median of all elements, which is NaN if there are none. Ties share the gradient.
    pub fn median(&self, nans: NanPolicy) -> Result<Tensor> {
        let median = match self.numel() {
            0 if !self.dtype().is_inexact() => {
                bail!(Runtime, "expected at least one element, since {} has no NaN, got none", self.dtype())
            }
            0 => Tensor::full(&[], f64::NAN.into(), self.options().with_dtype(DType::F64))?.to_dtype(self.dtype())?,
            _ => self.flat_in_any_order()?.median_along(nans, 0, false)?[0].clone(),
        };
        self.share_among_ties("median", ReducedDims::new(&[], false, self.ndim())?, median)
    }

    /// The least of the most frequent values.
    pub fn mode(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        if self.lane_len(dim)? <= 1 {
            return self.max_along(dim, keepdim);
        }
        self.chosen(Choice::Mode, dim, Picks::One { keepdim }, &|| {
            let [sorted, order] = self.detach().transpose(dim, -1)?.sort(-1, false)?;
            let places = Tensor::positions(sorted.size(-1)?, self)?;
            let [run_starts, _] = sorted.starts_run()?.where_(&places, 0)?.cummax(-1)?;
            let longest = places.sub(&run_starts)?.argmax(Some(-1), true)?;
            order.gather(-1, &longest)?.transpose(dim, -1)?.contiguous()
        })
    }

    /// Whether each element differs from the one before it in the last dimension.
    pub(crate) fn starts_run(&self) -> Result<Tensor> {
        let first = self.slice(-1, None, Some(1), 1)?;
        let first = Tensor::full(&first.sizes(), true.into(), self.options().with_dtype(DType::Bool))?;
        cat(&[first, self.slice(-1, Some(1), None, 1)?.ne(&self.slice(-1, None, Some(-1), 1)?)?], -1)
    }
}
