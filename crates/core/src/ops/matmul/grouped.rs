//! Products of groups of different sizes, as in a mixture of experts.

use crate::dtype::DType;
use crate::error::Result;
use crate::record::{input, record};
use crate::tensor::Tensor;

impl Tensor {
    /// A product for each group. A 3-dim factor has a matrix for each, and a 2-dim one is cut at `ends`: along the
    /// summed dimension if both are. What lies past the last end takes no part, and gives zeros.
    pub fn grouped_matmul(&self, other: &Tensor, ends: Option<&Tensor>) -> Result<Tensor> {
        let (own, others, ranks) = (self.sizes(), other.sizes(), [self.ndim(), other.ndim()]);
        let fits = matches!(ranks, [2 | 3, 2 | 3]) && self.size(-1)? == other.size(-2)?;
        ensure!(fits, Runtime, "expected factors of 2 or 3 dimensions that fit, got shapes {own:?} and {others:?}");
        self.check_same_dtype(other).and(self.dtype().check_float())?;
        self.device().check_same(other.device())?;
        let is_cut = ranks != [3, 3];
        ensure!(ends.is_some() == is_cut, Runtime, "expected offs only with a 2-dim factor, got ranks {ranks:?}");
        let Some(ends) = ends else { return self.matmul_of_ranks(other, ranks) };
        let (groups, total) = match ranks {
            [2, 2] => (ends.numel(), own[1]),
            [2, _] => (others[0], own[0]),
            _ => (own[0], others[1]),
        };
        let (sizes, dtype) = (ends.sizes(), ends.dtype());
        let fits = *sizes == [groups] && matches!(dtype, DType::I32 | DType::I64);
        ensure!(fits, Runtime, "expected offs to be {groups} int32 values, got {dtype} of shape {sizes:?}");
        let ends = ends.to_dtype(DType::I64)?.known_integers_for(self)?.unwrap_or_default();
        let fits = ends.is_sorted() && ends.iter().all(|end| (0..=total as i64).contains(end));
        ensure!(fits, Runtime, "expected offs to ascend from 0 to at most {total}, got {ends:?}");
        self.multiply_groups(other, groups, ends)
    }

    fn multiply_groups(&self, other: &Tensor, groups: usize, ends: Vec<i64>) -> Result<Tensor> {
        let (a, b, ranks) = (self.detach(), other.detach(), [self.ndim(), other.ndim()]);
        let sizes = [groups, a.size(-2)?, b.size(-1)?];
        let result = a.new_zeros(&sizes[usize::from(ranks != [2, 2])..])?;
        let starts = std::iter::once(&0).chain(&ends);
        for (group, (&start, &end)) in (0..).zip(starts.zip(&ends)).filter(|(_, (start, end))| start < end) {
            let cut = |matrix: &Tensor, dim: i64| matrix.narrow(dim, start, end - start);
            let (target, left, right) = match ranks {
                [2, 2] => (result.select(0, group)?, cut(&a, 1)?, cut(&b, 0)?),
                [2, _] => (cut(&result, 0)?, cut(&a, 0)?, b.select(0, group)?),
                _ => (cut(&result, 1)?, a.select(0, group)?, cut(&b, 1)?),
            };
            target.copy_from(&left.matmul(&right)?)?;
        }
        record("grouped_mm", &[self.into(), other.into()], &[input(1), input(0)], result, move |context, which| {
            match which {
                0 => context.grad().multiply_groups(&context.input(1)?.mt()?, groups, ends.clone()),
                _ => context.input(0)?.mt()?.multiply_groups(context.grad(), groups, ends.clone()),
            }
        })
    }
}
