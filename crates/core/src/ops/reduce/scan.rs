//! Running results along a dimension.

use crate::backend::{Call, Choice, Primitive, Scan, Tally, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::wrap_dim;
use crate::ops::cat;
use crate::ops::sort::order::Picks;
use crate::record::{OUTPUT, input, record, unrecorded};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

impl Tensor {
    fn scan(&self, scan: Scan, dim: i64, dtype: DType) -> Result<Tensor> {
        let values = self.snapshot()?;
        let (dim, result) = (wrap_dim(dim, values.ndim())?, values.new_empty(values.sizes(), dtype)?);
        submit(Call::new(
            Primitive::Scan { scan, dim },
            &[&result.clone().at_least_1d()],
            &[(&values.at_least_1d()).into()],
        ))?;
        Ok(Tensor::from_snapshot(result))
    }

    /// A scan from the end of each lane.
    fn scan_backwards(&self, scan: Scan, dim: i64) -> Result<Tensor> {
        let values = self.snapshot()?;
        let (dim, result) = (wrap_dim(dim, values.ndim())?, values.new_empty(values.sizes(), values.dtype())?);
        let reversed = |operand: &Snapshot| {
            operand.clone().at_least_1d().view(|geometry| {
                geometry.reverse(dim);
                Ok(())
            })
        };
        submit(Call::new(Primitive::Scan { scan, dim }, &[&reversed(&result)?], &[(&reversed(&values)?).into()]))?;
        Ok(Tensor::from_snapshot(result))
    }

    /// The sum of the elements from each one on.
    fn cumsum_backwards(&self, dim: i64) -> Result<Tensor> {
        record("cumsum", &[self.into()], &[], self.scan_backwards(Scan::Sum, dim)?, move |context, _| {
            context.grad().cumsum(dim, None)
        })
    }

    /// This gradient of a running product as that of its conjugated `factors`, if one primitive can give it.
    fn fused_cumprod_backward(&self, factors: &Tensor, dim: i64) -> Result<Option<Tensor>> {
        let (grad, factors) = (self.snapshot()?, factors.snapshot()?);
        let (op, reads) =
            (Tally::CumprodBackward { dim: wrap_dim(dim, grad.ndim())? }, [&grad, &factors].map(Into::into));
        if !supports(&Call::new(Primitive::Tally(&op), &[], &reads))? {
            return Ok(None);
        }
        let result = grad.new_empty(grad.sizes(), grad.dtype())?;
        submit(Call::new(Primitive::Tally(&op), &[&result], &reads))?;
        Ok(Some(Tensor::from_snapshot(result)))
    }

    /// The input of a running sum or product, and the dtype of its result.
    fn to_accumulate(&self, dtype: Option<DType>) -> Result<(Tensor, DType)> {
        ensure!(dtype != Some(DType::Bool), Runtime, "expected a numeric dtype, got bool");
        Ok((self.to_dtype(dtype.unwrap_or(self.dtype()))?, dtype.unwrap_or(self.dtype().accumulated())))
    }

    pub fn cumsum(&self, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
        let (values, dtype) = self.to_accumulate(dtype)?;
        record("cumsum", &[(&values).into()], &[], values.scan(Scan::Sum, dim, dtype)?, move |context, _| {
            context.grad().cumsum_backwards(dim)
        })
    }

    pub fn cumprod(&self, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
        let (values, dtype) = self.to_accumulate(dtype)?;
        record(
            "cumprod",
            &[(&values).into()],
            &[input(0)],
            values.scan(Scan::Product, dim, dtype)?,
            move |context, _| {
                let (values, mut total) = (context.input(0)?.conj()?, context.grad().clone());
                if values.numel() <= 1 {
                    return Ok(total);
                }
                if !context.differentiable
                    && let Some(gradient) = total.fused_cumprod_backward(&values, dim)?
                {
                    return Ok(gradient);
                }
                // Solves total[i] = grad[i] + values[i + 1] * total[i + 1] by doubling, since a factor may be zero.
                let (len, mut factors, mut reach) = (values.size(dim)? as i64, values.slice(dim, Some(1), None, 1)?, 1);
                while reach < len {
                    let head = total
                        .narrow(dim, 0, len - reach)?
                        .add_product(&factors, &total.narrow(dim, reach, len - reach)?)?;
                    total = cat(&[head, total.narrow(dim, len - reach, reach)?], dim)?;
                    factors =
                        factors.slice(dim, None, Some(-reach), 1)?.mul(&factors.slice(dim, Some(reach), None, 1)?)?;
                    reach *= 2;
                }
                values.product_before(dim)?.mul(&total)
            },
        )
    }

    pub fn logcumsumexp(&self, dim: i64) -> Result<Tensor> {
        let dtype = self.dtype();
        dtype.check_inexact()?;
        record(
            "logcumsumexp",
            &[self.into()],
            &[input(0) | OUTPUT],
            self.scan(Scan::LogSumExp, dim, dtype)?,
            move |context, _| {
                let (values, result) = (context.input(0)?.conj()?, context.output()?.conj()?);
                context.grad().upcast()?.exp_weighted_cumsum(&values, &result.neg()?, dim, true)
            },
        )
    }

    /// For each `i`, the sum of `self[j] * exp(outer[i] + inner[j])` over `j` up to `i`, or from `i` if `reverse`.
    ///
    /// It is computed in logarithms, which have no derivative at a weight of 0, so it needs a rule of its own.
    fn exp_weighted_cumsum(&self, outer: &Tensor, inner: &Tensor, dim: i64, reverse: bool) -> Result<Tensor> {
        let part = |weights: &Tensor, counted: Tensor| {
            let logs = counted.where_(&weights.log()?.add(inner)?, -f64::from(f32::MAX))?;
            let sums = if reverse { logs.scan_backwards(Scan::LogSumExp, dim) } else { logs.logcumsumexp(dim) };
            sums?.add(outer)?.exp()
        };
        let sums = unrecorded(|| match self.dtype().is_complex() {
            true => part(self, self.ne(0)?),
            false => part(self, self.le(0)?.logical_not()?)?.sub(&part(&self.neg()?, self.lt(0)?)?),
        })?;
        let (inputs, exponents) = ([self, outer, inner].map(Into::into), input(1) | input(2));
        record("logcumsumexp", &inputs, &[exponents, OUTPUT, input(0) | exponents], sums, move |context, which| {
            let grad = context.grad();
            let transposed =
                || grad.exp_weighted_cumsum(&context.input(2)?.conj()?, &context.input(1)?.conj()?, dim, !reverse);
            match which {
                0 => transposed(),
                1 => grad.mul_conj(&context.output()?),
                _ => transposed()?.mul_conj(&context.input(0)?),
            }
        })
    }

    /// The greatest element so far, and its latest position.
    pub fn cummax(&self, dim: i64) -> Result<[Tensor; 2]> {
        self.running_extremum(true, dim)
    }

    pub fn cummin(&self, dim: i64) -> Result<[Tensor; 2]> {
        self.running_extremum(false, dim)
    }

    fn running_extremum(&self, largest: bool, dim: i64) -> Result<[Tensor; 2]> {
        let (picks, scan) = (Picks::Some(self.lane_len(dim)?), Scan::ArgExtreme { largest });
        self.chosen(Choice::Running { largest }, dim, picks, &|| self.scan(scan, dim, DType::I64))
    }
}
