//! Random tensors, drawn as PyTorch draws them on the CPU.

use crate::backend::{Call, Family, Generator, POISSON_REJECTION, Primitive, Sequence, submit};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Geometry, broadcast_shapes};
use crate::ops::Options;
use crate::ops::pointwise::compare::GE;
use crate::ops::shape::join::broadcast_tensors;
use crate::record::{OUTPUT, Out, input, record};
use crate::tensor::{Operand, Tensor};

/// From this many contiguous elements on, PyTorch draws normal values in blocks.
const BLOCKWISE: usize = 16;
/// Wider ranges of integers use 64-bit draws, to keep the bias of the remainder small.
const NARROW_RANGE: u64 = 1 << 28;

/// The bits of a floating-point dtype's significand.
fn precision(dtype: DType) -> u32 {
    match dtype {
        DType::E8M0Fnu => 1,
        DType::E5M2 | DType::E5M2Fnuz => 3,
        DType::E4M3Fn | DType::E4M3Fnuz => 4,
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    }
}

/// The part of a range whose integers stay inside it when they are rounded to a floating-point dtype.
fn after_rounding(low: i64, high: i64, dtype: DType) -> (i64, i64) {
    let rounded = |bound: i64| Scalar::from(bound).cast(dtype).real() as i128;
    let spacing = |bound: i64| 1i128 << (bound.unsigned_abs().ilog2() + 1).saturating_sub(precision(dtype));
    let first = if rounded(low) < low.into() { (rounded(low) + spacing(low)) as i64 } else { low };
    let end = if rounded(high - 1) >= high.into() { (rounded(high - 1) - spacing(high - 1)) as i64 } else { high };
    (first, end)
}

fn least_normal(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::MIN_POSITIVE,
        DType::F16 => half::f16::MIN_POSITIVE.into(),
        _ => f32::MIN_POSITIVE.into(),
    }
}

impl Generator {
    pub(crate) fn or_global(generator: Option<&Generator>) -> &Generator {
        generator.unwrap_or(Generator::global())
    }

    /// Draws each part of a complex number by itself.
    fn inexact(layout: Geometry, options: Options, sequence: Sequence) -> Result<Tensor> {
        let dtype = options.chosen_dtype();
        dtype.check_inexact()?;
        let result = options.allocate(layout)?;
        let parts = result
            .view_as(dtype.real(), |geometry| if dtype.is_complex() { geometry.split_elements(2) } else { Ok(()) })?;
        submit(Call::new(Primitive::Generate(sequence), &[&parts], &[]))?;
        Ok(Tensor::from_snapshot(result))
    }

    /// Values from `low` up to, but not including, `high`. The layout must be packed.
    pub(crate) fn uniform(&self, layout: Geometry, options: Options, low: f64, high: f64) -> Result<Tensor> {
        let dtype = options.chosen_dtype();
        let fits = [low, high, high - low]
            .into_iter()
            .all(|bound| bound.is_finite() && Scalar::Float(bound).fits(dtype.real()));
        ensure!(
            low <= high && fits,
            Runtime,
            "expected a range that {dtype} can hold, with from <= to, got {low} to {high}"
        );
        Generator::inexact(layout, options, Sequence::Uniform { generator: self, low, high })
    }

    /// `for_contiguous` says whether the values are meant for a contiguous tensor, which decides the stream.
    pub(crate) fn normal(
        &self,
        layout: Geometry,
        options: Options,
        [mean, std]: [f64; 2],
        for_contiguous: bool,
    ) -> Result<Tensor> {
        ensure!(std >= 0.0, Runtime, "expected a non-negative std, got {std}");
        let parts = if options.chosen_dtype().is_complex() { 2 } else { 1 };
        let (std, blockwise) = (std / (parts as f64).sqrt(), for_contiguous && layout.numel() >= BLOCKWISE / parts);
        Generator::inexact(layout, options, Sequence::Normal { generator: self, mean, std, blockwise })
    }

    pub(crate) fn integers(&self, layout: Geometry, options: Options, low: i64, high: i64) -> Result<Tensor> {
        ensure!(low < high, Runtime, "expected low to be less than high, got {low} and {high}");
        let dtype = options.chosen_dtype();
        let holds =
            |bound: i64| if dtype == DType::Bool { (0..2).contains(&bound) } else { Scalar::from(bound).fits(dtype) };
        ensure!(
            holds(low) && holds(high - 1) && !dtype.is_complex(),
            Runtime,
            "expected a range that {dtype} can hold, got {low} to {high}"
        );
        let (first, end) = if dtype.is_float() { after_rounding(low, high, dtype) } else { (low, high) };
        ensure!(first < end, Runtime, "expected a range that {dtype} can hold, got {low} to {high}");
        let count = end.abs_diff(first);
        options.generate(layout, Sequence::Integers { generator: self, low: first, count, wide: count >= NARROW_RANGE })
    }

    /// Integers from 0 up to where the dtype of `like` stops holding them all.
    pub(crate) fn any_integers(&self, like: &Tensor) -> Result<Tensor> {
        let dtype = like.dtype();
        ensure!(!dtype.is_complex(), Runtime, "expected a real tensor, got {dtype}");
        let count = match dtype {
            DType::Bool => 2,
            _ if dtype.is_integer() => (dtype.integer_range().1 + 1).min(1 << 63) as u64,
            _ => (1 << precision(dtype)) + 1,
        };
        let sequence = Sequence::Integers { generator: self, low: 0, count, wide: count > u32::MAX.into() };
        like.options().generate(like.layout_like(None)?, sequence)
    }

    pub fn rand(&self, sizes: &[usize], options: Options) -> Result<Tensor> {
        self.uniform(Geometry::contiguous(sizes)?, options, 0.0, 1.0)
    }

    pub fn randn(&self, sizes: &[usize], options: Options) -> Result<Tensor> {
        self.normal(Geometry::contiguous(sizes)?, options, [0.0, 1.0], true)
    }

    /// Normal values with a mean or a standard deviation for each.
    pub fn normal_about(&self, mean: Operand, std: Operand) -> Result<Tensor> {
        let tensors = [mean, std].into_iter().filter_map(Operand::tensor);
        let Some(like) = tensors.clone().next() else {
            bail!(Type, "expected a size, or a tensor as mean or std, got two numbers")
        };
        require!(GE.apply(&[std, 0.into()], Out::New)?, Runtime, "expected a non-negative std, got a negative one");
        let noise = self.randn(&broadcast_shapes(tensors.map(Tensor::sizes))?, like.options())?;
        Ok(noise.mul(std)?.add(mean)?.detach())
    }

    pub fn randperm(&self, len: usize, options: Options) -> Result<Tensor> {
        let (dtype, last) = (options.dtype.unwrap_or(DType::I64), Scalar::from(len.saturating_sub(1)));
        let holds = |value: f64| Scalar::Float(value).cast(dtype).real() == value;
        ensure!(
            holds(last.real()) && holds((last.real() - 1.0).max(0.0)),
            Runtime,
            "expected a dtype that holds {last}, got {dtype}"
        );
        let sequence = Sequence::Permutation { generator: self };
        options.with_dtype(DType::I64).generate(Geometry::contiguous(&[len])?, sequence)?.to_dtype(dtype)
    }

    /// `quantile` of uniform values in double precision, laid out like `like`.
    pub(crate) fn by_inversion(
        &self,
        like: &Tensor,
        dtype: DType,
        quantile: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let wide = like.options().with_dtype(DType::F64);
        wide.with_dtype(dtype).in_pieces(like.layout_like(None)?, &|_, len| quantile(self.rand(&[len], wide)?))
    }

    /// A mask laid out like `like`, true where a uniform value of `dtype` is below `p`.
    pub(crate) fn chance_in(&self, dtype: DType, like: &Tensor, p: f64) -> Result<Tensor> {
        ensure!((0.0..=1.0).contains(&p), Runtime, "expected a probability from 0 to 1, got {p}");
        let piece = |_, len| self.rand(&[len], like.options().with_dtype(dtype))?.lt(p);
        like.options().with_dtype(DType::Bool).in_pieces(like.layout_like(None)?, &piece)
    }

    /// A mask for dropout, laid out like `like` and true with probability `p`. It takes half of PyTorch's draws.
    pub(crate) fn chance(&self, like: &Tensor, p: f64) -> Result<Tensor> {
        self.chance_in(if like.dtype() == DType::F64 || p < 1e-4 { DType::F64 } else { DType::F32 }, like, p)
    }

    /// A mask that is true with each of `probabilities`, drawn in the order of `layout`.
    pub(crate) fn bernoulli(&self, probabilities: &Tensor, layout: Geometry) -> Result<Tensor> {
        let (p, dtype) = (probabilities.detach(), probabilities.dtype());
        ensure!(dtype.is_float(), Runtime, "expected floating-point probabilities, got {dtype}");
        require!(p.is_within(0, 1)?, Runtime, "expected probabilities from 0 to 1, got others");
        self.uniform(layout, p.options().with_dtype(dtype.computed()), 0.0, 1.0)?.lt(&p)
    }

    /// Exponentially distributed values laid out like `like`.
    pub fn exponential(&self, like: &Tensor, rate: f64) -> Result<Tensor> {
        ensure!(rate > 0.0, Runtime, "expected a rate above zero, got {rate}");
        ensure!(like.dtype().is_float(), Runtime, "expected a floating-point tensor, got {}", like.dtype());
        self.by_inversion(like, like.dtype(), &|uniform| uniform.neg()?.log1p()?.div(-rate))
    }

    /// A draw for each element of `parameters`, which have one shape, in row-major order, if their device can do that.
    fn sample(&self, parameters: &[&Tensor], family: Family) -> Result<Option<Tensor>> {
        let (op, like) = (Primitive::Sample(self, family), parameters[0]);
        if parameters.iter().any(|values| values.is_batched()) || !like.suits(op)? {
            return Ok(None);
        }
        let rows = parameters.iter().map(|values| values.detach().flat()?.snapshot()).collect::<Result<Vec<_>>>()?;
        let piece = |start: usize, len: usize| {
            let values = rows[0].new_empty(&[len, rows.len()], DType::F64)?;
            let column = |at: usize| {
                values.view(|geometry| {
                    geometry.select(1, at);
                    Ok(())
                })
            };
            for (at, row) in rows.iter().enumerate() {
                column(at)?.assign(&row.narrowed(0, start..start + len)?)?;
            }
            submit(Call::new(op, &[&values], &[]))?;
            column(0).map(Tensor::from_snapshot)
        };
        like.options().in_pieces(Geometry::contiguous(&like.sizes())?, &piece).map(Some)
    }

    /// The slopes of `rrelu`. On the CPU, a positive element takes no draw.
    pub(crate) fn slopes(&self, input: &Tensor, low: f64, high: f64) -> Result<Tensor> {
        input.dtype().check_float()?;
        ensure!((high - low).is_finite(), Runtime, "expected finite slopes, got {low} to {high}");
        match self.sample(&[input], Family::Slope { low, high })? {
            Some(slopes) => Ok(slopes),
            None => self.uniform(input.layout_like(None)?, input.options(), low, high),
        }
    }

    /// A standard gamma deviate for each concentration, which moves with it as its quantile does.
    pub(crate) fn gamma(&self, concentrations: &Tensor) -> Result<Tensor> {
        let dtype = concentrations.dtype();
        dtype.check_float()?;
        let deviates = match self.sample(&[concentrations], Family::Gamma)? {
            Some(deviates) => deviates,
            None => self.draw_log_gamma(&concentrations.detach().to_dtype(DType::F64)?)?.exp()?.to_dtype(dtype)?,
        };
        let deviates = deviates.clamp(least_normal(dtype), f64::INFINITY)?;
        record("standard_gamma", &[concentrations.into()], &[input(0) | OUTPUT], deviates, |context, _| {
            context.grad().mul(&context.input(0)?.deviate_slope(&context.output()?)?)
        })
    }

    /// Shares of 1 along the last dimension, none of which is 0.
    pub(crate) fn dirichlet(&self, concentrations: &Tensor) -> Result<Tensor> {
        let dtype = concentrations.dtype();
        dtype.check_float()?;
        let logs = self.draw_log_gamma(&concentrations.detach().contiguous()?.to_dtype(DType::F64)?)?;
        let shares = logs.softmax(-1, None)?;
        drop(logs);
        shares.clamp(least_normal(dtype), 1)?.to_dtype(dtype)
    }

    /// The logarithm of [`Generator::gamma`], which does not underflow.
    pub(crate) fn log_gamma(&self, concentrations: &Tensor) -> Result<Tensor> {
        let logs = self.draw_log_gamma(concentrations)?;
        record("log_standard_gamma", &[concentrations.into()], &[input(0) | OUTPUT], logs, |context, _| {
            context.grad().mul(&context.input(0)?.log_deviate_slope(&context.output()?)?)
        })
    }

    fn draw_log_gamma(&self, concentrations: &Tensor) -> Result<Tensor> {
        let dtype = concentrations.dtype();
        dtype.check_float()?;
        if let Some(logs) = self.sample(&[concentrations], Family::LogGamma)? {
            return Ok(logs);
        }
        // The CPU's method, in rounds over all the elements. Each draws for a concentration that is greater by 1.
        let alpha = concentrations.detach().to_dtype(DType::F64)?;
        let (sizes, options, d) = (alpha.sizes(), alpha.options(), alpha.add(2.0 / 3.0)?);
        let (mut logs, mut is_open) = (alpha.log()?, alpha.gt(0)?.logical_and(&alpha.isfinite()?)?);
        let offset = d.log()?.sub(&self.exponential(&alpha, 1.0)?.div(&alpha)?)?;
        while is_open.may_hold()? {
            let normal = self.randn(&sizes, options)?;
            let log_cube = normal.div(&d.sqrt()?.mul(3)?)?.log1p()?.mul(3)?;
            let bound = normal.square()?.div(2)?.add_product(&log_cube.sub(&log_cube.expm1()?)?, &d)?;
            let is_accepted = is_open.logical_and(&self.rand(&sizes, options)?.log()?.lt(&bound)?)?;
            logs = is_accepted.where_(&offset.add(&log_cube)?, &logs)?;
            is_open = is_open.logical_xor(&is_accepted)?;
        }
        logs.to_dtype(dtype)
    }

    /// Small rates count arrivals, and large ones use Hörmann's transformed rejection.
    pub(crate) fn poisson(&self, rates: &Tensor) -> Result<Tensor> {
        let (dtype, rates) = (rates.dtype(), rates.detach());
        dtype.check_float()?;
        let greatest = if dtype == DType::F16 { 65504.0 } else { 1e12 };
        require!(rates.is_within(0, greatest)?, Runtime, "expected rates from 0 to 1e12, got others");
        if let Some(counts) = self.sample(&[&rates], Family::Poisson)? {
            return Ok(counts);
        }
        // The CPU's methods, in rounds over all the elements.
        let rates = rates.to_dtype(DType::F64)?;
        let (uniform, mut is_open) = (|| self.rand(&rates.sizes(), rates.options()), rates.ge(POISSON_REJECTION)?);
        let (mut counts, mut time_left) = (rates.new_zeros(&rates.sizes())?, is_open.where_(0, &rates)?);
        while time_left.gt(0)?.may_hold()? {
            time_left = time_left.add(&uniform()?.log()?)?;
            counts = counts.add(&time_left.gt(0)?)?;
        }
        let b = rates.sqrt()?.mul(2.53)?.add(0.931)?;
        let (a, hat) = (b.mul(0.02483)?.sub(0.059)?, b.sub(3.4)?.reciprocal()?.mul(1.1328)?.add(1.1239)?);
        while is_open.may_hold()? {
            let (u, v) = (uniform()?.sub(0.5)?, uniform()?);
            let edge = u.abs()?.neg()?.add(0.5)?;
            let drawn = rates.add(0.43)?.add_product(&b.add_product(&a.div(&edge)?, 2)?, &u)?.floor()?;
            let height = v.mul(&hat)?.div(&a.div(&edge.square()?)?.add(&b)?)?.log()?;
            let likelihood = drawn.xlogy(&rates)?.sub(&rates)?.sub(&drawn.add(1)?.lgamma()?)?;
            let is_accepted = is_open.logical_and(&drawn.ge(0)?)?.logical_and(&height.le(&likelihood)?)?;
            (counts, is_open) = (is_accepted.where_(&drawn, &counts)?, is_open.logical_xor(&is_accepted)?);
        }
        counts.to_dtype(dtype)
    }

    /// The successes in `counts` trials. A negative count, or a probability beyond 0 to 1, is clamped.
    pub(crate) fn binomial(&self, counts: &Tensor, probabilities: &Tensor) -> Result<Tensor> {
        let (dtype, other) = (counts.dtype(), probabilities.dtype());
        dtype.check_float()?;
        ensure!(other == dtype, Runtime, "expected prob to have the dtype of count, {dtype}, got {other}");
        let both = broadcast_tensors(&[counts.detach(), probabilities.detach()])?;
        require!(counts.detach().upcast()?.le(1e12)?, Runtime, "expected counts of at most 1e12, got others");
        require!(probabilities.eq(probabilities)?, Runtime, "expected probabilities, got NaN");
        if let Some(successes) = self.sample(&[&both[0], &both[1]], Family::Binomial)? {
            return Ok(successes);
        }
        // The median of the trials' uniform values is a beta deviate, and settles half of them.
        let (mut left, mut p) = (both[0].to_dtype(DType::F64)?.floor()?, both[1].to_dtype(DType::F64)?);
        let mut successes = left.new_zeros(&left.sizes())?;
        while left.gt(0)?.may_hold()? {
            let (is_open, rank) = (left.gt(0)?, left.div(2)?.ceil()?);
            let above = left.sub(&rank)?;
            let median = self.draw_log_gamma(&rank)?.sub(&self.draw_log_gamma(&above.add(1)?)?)?.sigmoid()?;
            let succeeds = is_open.logical_and(&median.lt(&p)?)?;
            successes = successes.add(&succeeds.where_(&rank, 0)?)?;
            p = succeeds.where_(&p.sub(&median)?.div(&median.complement()?)?, &p.div(&median)?)?;
            left = succeeds.where_(&above, &rank.sub(1)?)?;
        }
        successes.to_dtype(dtype)
    }

    /// `count` indices for each row of `weights`.
    pub fn multinomial(&self, weights: &Tensor, count: i64, replacement: bool) -> Result<Tensor> {
        let (weights, dtype) = (weights.detach(), weights.dtype());
        ensure!(
            (1..=2).contains(&weights.ndim()),
            Runtime,
            "expected a vector or a matrix, got shape {:?}",
            weights.sizes()
        );
        ensure!(dtype.is_float(), Runtime, "expected floating-point weights, got {dtype}");
        let classes = weights.size(-1)? as i64;
        ensure!(
            count > 0 && (replacement || count <= classes),
            Runtime,
            "expected from 1 to {classes} samples, got {count}"
        );
        let totals = weights.sum(&[-1], true, Some(DType::F64))?;
        let valid = weights.ge(0)?.all(&[-1], true)?.logical_and(&totals.isfinite()?)?.logical_and(&totals)?;
        require!(valid, Runtime, "expected finite, non-negative weights with a positive sum, got others");
        if !replacement || count == 1 {
            // Shares in double precision, so that no quotient overflows or underflows into a tie.
            let keys = {
                let shares = weights.to_dtype(DType::F64)?.div(&totals)?;
                shares.div_or_zero(&self.exponential(&shares, 1.0)?)?
            };
            let [_, indices] = keys.topk(count, -1, true)?;
            return Ok(indices);
        }
        let cumulative = weights.cumsum(-1, Some(DType::F64))?;
        let mut sizes = weights.sizes();
        sizes[weights.ndim() - 1] = count as usize;
        let draws = self.rand(&sizes, cumulative.options())?.mul(&cumulative.narrow(-1, -1, 1)?)?;
        cumulative.search_sorted(&draws, true)?.clamp_max(classes - 1)
    }
}
