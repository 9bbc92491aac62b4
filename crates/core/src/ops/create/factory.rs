//! Tensors that are made from no other's values.

use crate::backend::{Call, Primitive, Sequence, Source, submit};
use crate::dtype::{C128, DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::{Geometry, Layout, MemoryFormat};
use crate::ops::pointwise::arithmetic::pow;
use crate::record::{Out, unrecorded};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::{Operand, Tensor};

/// The dtype and device of a new tensor, where the caller chooses them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub dtype: Option<DType>,
    pub device: Option<Device>,
    pub layout: Layout,
    /// Host memory is page-locked, if there is a GPU.
    pub pin_memory: bool,
    /// A copy between a GPU and page-locked memory is only queued.
    pub non_blocking: bool,
}

impl Options {
    pub fn with_dtype(self, dtype: DType) -> Options {
        Options { dtype: Some(dtype), ..self }
    }

    pub fn with_device(self, device: Device) -> Options {
        Options { device: Some(device), ..self }
    }

    pub(crate) fn or_dtype(self, dtype: DType) -> Options {
        self.with_dtype(self.dtype.unwrap_or(dtype))
    }

    /// Takes what was not chosen from `tensor`.
    pub(crate) fn or_like(self, tensor: &Tensor) -> Options {
        Options { dtype: self.dtype.or(Some(tensor.dtype())), device: self.device.or(Some(tensor.device())), ..self }
    }

    pub(crate) fn chosen_dtype(self) -> DType {
        self.dtype.unwrap_or_else(DType::default_float)
    }

    #[inline(always)]
    pub(crate) fn allocate(self, layout: Geometry) -> Result<Snapshot> {
        ensure!(self.layout == Layout::Strided, Runtime, "expected the strided layout, got {}", self.layout.name());
        let device = self.device.unwrap_or_else(Device::for_new_tensors);
        if self.pin_memory {
            ensure!(device == Device::Cpu, Runtime, "expected the cpu device for pinned memory, got {device}");
            return Snapshot::allocate_page_locked(layout, self.chosen_dtype());
        }
        Snapshot::allocate(layout, self.chosen_dtype(), device)
    }

    #[inline(never)]
    pub(crate) fn fill(self, layout: Geometry, value: Scalar) -> Result<Tensor> {
        value.check_fits(self.chosen_dtype())?;
        let result = self.allocate(layout)?;
        result.assign(Source::Number(value))?;
        Ok(Tensor::from_snapshot(result))
    }

    pub(crate) fn generate(self, layout: Geometry, sequence: Sequence) -> Result<Tensor> {
        let result = self.allocate(layout)?;
        submit(Call::new(Primitive::Generate(sequence), &[&result], &[]))?;
        Ok(Tensor::from_snapshot(result))
    }

    /// Two ramps end to end. Each is a length, an origin, a step, and the steps from the origin to its first element.
    pub(crate) fn ramps(self, halves: [(usize, f64, f64, i64); 2]) -> Result<Tensor> {
        let (result, mut done) = (self.allocate(Geometry::contiguous(&[halves[0].0 + halves[1].0])?)?, 0);
        for (len, origin, step, first) in halves {
            let ramp = Sequence::Ramp { start: origin.into(), step: step.into(), first };
            submit(Call::new(Primitive::Generate(ramp), &[&result.narrowed(0, done..done + len)?], &[]))?;
            done += len;
        }
        Ok(Tensor::from_snapshot(result))
    }

    fn ramp(self, len: usize, start: impl Into<Scalar>, step: impl Into<Scalar>, first: i64) -> Result<Tensor> {
        self.generate(Geometry::contiguous(&[len])?, Sequence::Ramp { start: start.into(), step: step.into(), first })
    }
}

impl Tensor {
    pub fn options(&self) -> Options {
        Options::default().or_like(self)
    }

    /// Uninitialised values.
    pub fn empty(sizes: &[usize], options: Options) -> Result<Tensor> {
        options.allocate(Geometry::contiguous(sizes)?).map(Tensor::from_snapshot)
    }

    pub fn full(sizes: &[usize], value: Scalar, options: Options) -> Result<Tensor> {
        Tensor::full_inlined(sizes, value, options)
    }

    /// For the factories that programs call most, whose constant value then needs no check and no conversion.
    #[inline(always)]
    pub(crate) fn full_inlined(sizes: &[usize], value: Scalar, options: Options) -> Result<Tensor> {
        let (dtype, count) =
            (options.chosen_dtype(), sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size)));
        let is_plain = options.layout == Layout::Strided && !options.pin_memory && count <= 1 << 10;
        if !is_plain || options.device.unwrap_or_else(Device::for_new_tensors) != Device::Cpu {
            return options.fill(Geometry::contiguous(sizes)?, value);
        }
        if !matches!(value, Scalar::Int(0 | 1)) {
            value.check_fits(dtype)?;
        }
        let (result, to) = Tensor::fresh(sizes, dtype)?;
        // SAFETY: the result has `count` elements.
        unsafe { crate::backend::small::repeat(to, value, dtype, count) };
        Ok(result)
    }

    pub fn new_full(&self, sizes: &[usize], value: Scalar) -> Result<Tensor> {
        Tensor::full(sizes, value, self.options())
    }

    pub fn new_zeros(&self, sizes: &[usize]) -> Result<Tensor> {
        self.new_full(sizes, 0.into())
    }

    pub fn empty_like(&self, dtype: DType, format: MemoryFormat) -> Result<Tensor> {
        Snapshot::allocate(self.layout_like(Some(format))?, dtype, self.device()).map(Tensor::from_snapshot)
    }

    /// A packed layout of this shape, in this tensor's order unless given another.
    pub(crate) fn layout_like(&self, format: Option<MemoryFormat>) -> Result<Geometry> {
        self.geometry().packed_as(format.unwrap_or(MemoryFormat::Preserve))
    }

    /// Zeros of this gradient's shape, in the memory of one element.
    pub(crate) fn zero_gradient(&self) -> Result<Tensor> {
        self.new_zeros(&[])?.broadcast_to(&self.sizes())
    }

    /// The `int64` values `0..len`, on the device of `like`.
    pub fn positions(len: usize, like: &Tensor) -> Result<Tensor> {
        like.options().with_dtype(DType::I64).ramp(len, 0, 1, 0)
    }

    pub fn eye(rows: usize, columns: usize, options: Options) -> Result<Tensor> {
        let result = Tensor::full(&[rows, columns], 0.into(), options)?;
        let diagonal = result.snapshot()?.view(|geometry| {
            geometry.diagonal(0, 0, 1);
            Ok(())
        });
        diagonal?.assign(Source::Number(1.into()))?;
        Ok(result)
    }

    pub fn arange(start: Scalar, end: Scalar, step: Scalar, options: Options) -> Result<Tensor> {
        let bounds = [start, end, step];
        let is_real = |bound: &Scalar| !bound.dtype().is_complex() && bound.real().is_finite();
        ensure!(bounds.iter().all(is_real), Runtime, "expected finite, real bounds, got {start}, {end} and {step}");
        ensure!(step.is_nonzero(), Runtime, "expected a non-zero step, got {step}");
        let is_integral = bounds.iter().all(|bound| !bound.dtype().is_float());
        let options = if is_integral { options.or_dtype(DType::I64) } else { options };
        let dtype = options.chosen_dtype();
        ensure!(dtype.is_float() || dtype.is_integer(), Runtime, "expected a real, numeric dtype, got {dtype}");
        let (steps, last) = match bounds {
            [Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)] => {
                let distance = end.saturating_sub(start).saturating_mul(step.signum());
                let steps = distance.unsigned_abs().div_ceil(step.unsigned_abs());
                let last = start.saturating_add(step.saturating_mul(steps as i128 - 1));
                ((steps as f64).copysign(distance as f64), Scalar::Int(last))
            }
            _ => ((end.real() - start.real()) / step.real(), start),
        };
        ensure!(steps >= 0.0, Runtime, "expected a step that leads from {start} towards {end}, got {step}");
        if steps > 0.0 && dtype.is_integer() {
            start.check_fits(dtype).and_then(|()| last.check_fits(dtype))?;
        }
        options.ramp(steps.ceil() as usize, start, step, 0)
    }

    pub fn linspace(start: Scalar, end: Scalar, steps: i64, options: Options) -> Result<Tensor> {
        let (spacing, options) = Spacing::new(start, end, steps, options)?;
        match options.chosen_dtype().is_complex() {
            true => options.in_pieces(spacing.layout()?, &|first, len| spacing.points(first, len, options)),
            false => spacing.points(0, spacing.steps, options),
        }
    }

    pub fn logspace(start: Scalar, end: Scalar, steps: i64, base: f64, options: Options) -> Result<Tensor> {
        let (spacing, options) = Spacing::new(start, end, steps, options)?;
        let wide = options.with_dtype(if options.chosen_dtype().is_complex() { DType::C128 } else { DType::F64 });
        let piece = |first, len| pow(base.into(), (&spacing.points(first, len, wide)?).into(), Out::New);
        options.in_pieces(spacing.layout()?, &piece)
    }

    /// [`Tensor::linspace`], or with a `base` [`Tensor::logspace`], where an end may be a tensor.
    pub(crate) fn spaced_between(
        ends: [Operand; 2],
        steps: i64,
        base: Option<f64>,
        options: Options,
    ) -> Result<Tensor> {
        let is_batched = ends.iter().any(|end| end.tensor().is_some_and(Tensor::is_batched));
        let number = |end: Operand| match end {
            Operand::Number(number) => Ok(number),
            Operand::Tensor(tensor) => {
                tensor.check_rank("an end", 0)?;
                ensure!(!tensor.has_tangent(), NotImplemented, "expected an end with no tangent, got a dual tensor");
                // Then only its kind counts.
                if is_batched { Ok(Scalar::from(0).cast(tensor.dtype())) } else { tensor.item() }
            }
        };
        let (start, end) = (number(ends[0])?, number(ends[1])?);
        if !is_batched {
            let logspace = |base| Tensor::logspace(start, end, steps, base, options);
            return base.map_or_else(|| Tensor::linspace(start, end, steps, options), logspace);
        }
        let (Spacing { steps, .. }, options) = Spacing::new(start, end, steps, options)?;
        let dtype = options.chosen_dtype();
        let wide = options.with_dtype(if dtype.is_complex() { DType::C128 } else { DType::F64 });
        let [start, end] = ends.map(|end| {
            let bound = Tensor::empty(&[], wide)?;
            unrecorded(|| bound.copy_from(end))?;
            if dtype.is_integer() { bound.trunc() } else { Ok(bound) }
        });
        let (start, end, last) = (start?, end?, steps.max(2) - 1);
        let (step, counts) = (end.sub(&start)?.div(last)?, Tensor::positions(steps, &start)?);
        let [rising, falling] = [start.add(&counts.mul(&step)?)?, end.add(&counts.sub(last)?.mul(&step)?)?];
        let points = counts.lt(steps.div_ceil(2))?.where_(&rising, &falling)?;
        base.map_or(Ok(points.clone()), |base| pow(base.into(), (&points).into(), Out::New))?.to_dtype(dtype)
    }
}

/// Evenly spaced points. Each half is measured from its own end, so that both ends are exact.
struct Spacing {
    start: C128,
    end: C128,
    steps: usize,
}

impl Spacing {
    /// Also chooses the dtype.
    fn new(start: Scalar, end: Scalar, steps: i64, options: Options) -> Result<(Spacing, Options)> {
        ensure!(steps >= 0, Runtime, "expected a non-negative number of steps, got {steps}");
        let dtype = spaced_dtype(start, end, options)?;
        let [start, end] = [start, end]
            .map(|bound| if dtype.is_integer() { bound.real().trunc().into() } else { C128::from_scalar(bound) });
        Ok((Spacing { start, end, steps: steps as usize }, options.with_dtype(dtype)))
    }

    fn layout(&self) -> Result<Geometry> {
        Geometry::contiguous(&[self.steps])
    }

    /// `len` of them, from the one at `first`.
    fn points(&self, first: usize, len: usize, options: Options) -> Result<Tensor> {
        let dtype = options.chosen_dtype();
        let part = |start: f64, end: f64| -> Result<Tensor> {
            let step = if self.steps > 1 { (end / 2.0 - start / 2.0) / (self.steps - 1) as f64 * 2.0 } else { 0.0 };
            let head = self.steps.div_ceil(2).saturating_sub(first).min(len);
            let from_end = (first + head) as i64 - (self.steps as i64 - 1);
            options
                .with_dtype(dtype.real())
                .ramps([(head, start, step, first as i64), (len - head, end, step, from_end)])
        };
        let real = part(self.start.re, self.end.re)?;
        if dtype.is_complex() { real.complex(&part(self.start.im, self.end.im)?) } else { Ok(real) }
    }
}

fn spaced_dtype(start: Scalar, end: Scalar, options: Options) -> Result<DType> {
    let natural = start.dtype().promote(end.dtype())?.or_float();
    let dtype = options.dtype.unwrap_or(natural);
    let holds = dtype != DType::Bool && (dtype.is_complex() || !natural.is_complex());
    ensure!(holds, Runtime, "expected a dtype that holds values from {start} to {end}, got {dtype}");
    Ok(dtype)
}
