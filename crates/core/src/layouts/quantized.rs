//! Quantized tensors: integers, with the scales and zero points that make real numbers of them.

use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::Real;
use crate::geometry::Dims;
use crate::ops::pointwise::Pointwise;
use crate::record::Out;
use crate::tensor::repr::{QScheme, Quantizer, Repr};
use crate::tensor::{Data, Operand, Tensor};

/// The low byte of the nearest integer among the 256 from `least` on. NaN counts as the zero point.
#[inline(always)]
fn nearest_byte(steps: f32, zero_point: f32, least: f32) -> u8 {
    // Floats of this size are 1 apart, so the sum is rounded to even and has the integer in its low bits.
    const INTEGERS: f32 = (3 << 22) as f32;
    let steps = if steps.is_nan() { zero_point } else { steps };
    let steps = if steps < least { least } else { steps };
    (if steps > least + 255.0 { least + 255.0 } else { steps } + INTEGERS).to_bits() as u8
}

// Each takes the values, the reciprocal of the scale, the zero point and the least integer.
pointwise! {
    QUANTIZE_PER_TENSOR(x, y, z, w): Float, 2 [isa: Float => {
        // `float64` holds the product exactly, and so stands in for a fused multiply-add.
        let steps = if isa.fma { x.mul_add(y, z).cast() } else { (x.as_f64() * y.as_f64() + z.as_f64()) as f32 };
        nearest_byte(steps, z.cast(), w.cast())
    }]
        "int(rint(lesser(greater(is_nan(x) ? z : T(double(x) * y + z), w), w + 255)))" [];
    QUANTIZE_PER_CHANNEL(x, y, z, w): Float, 2 [Float => nearest_byte((x * y + z).cast(), z.cast(), w.cast())]
        "int(rint(lesser(greater(is_nan(x) ? z : T(double(x) * y) + z, w), w + 255)))" [];
}

// Each takes the integers, the zero point and the scale.
pointwise! {
    DEQUANTIZE_U8(x: u8, y, z): Float, 1 [Float => ((x.cast::<i32>() as T - y) * z).cast::<f32>()] "(T(x) - y) * z" [];
    DEQUANTIZE_I8(x: i8, y, z): Float, 1 [Float => ((x.cast::<i32>() as T - y) * z).cast::<f32>()] "(T(x) - y) * z" [];
    DEQUANTIZE_I32(x: i32, y, z): Float, 1 [Float => ((x as T - y) * z).cast::<f32>()] "(T(x) - y) * z" [];
}

impl Quantizer {
    /// The scales and the zero points, as tensors of `dtype` that broadcast against `like`.
    fn parameters(&self, like: &Tensor, dtype: DType) -> Result<[Tensor; 2]> {
        let options = like.options().with_dtype(dtype);
        match self {
            &Quantizer::PerTensor { scale, zero_point } => {
                Ok([Tensor::full(&[], scale.into(), options)?, Tensor::full(&[], zero_point.into(), options)?])
            }
            Quantizer::PerChannel { scales, zero_points, axis } => {
                let mut sizes = Dims::from_elem(1, like.ndim());
                sizes[*axis] = scales.numel();
                Ok([
                    scales.to(options, None, false)?.reshaped(&sizes)?,
                    zero_points.to(options, None, false)?.reshaped(&sizes)?,
                ])
            }
        }
    }
}

fn check_parameters(dtype: DType, scales: &[f64], zero_points: &[i64]) -> Result<()> {
    let is_stored = matches!(dtype, DType::U8 | DType::I8 | DType::I32);
    ensure!(is_stored, Runtime, "expected integers of uint8, int8 or int32, got {dtype}");
    if let Some(scale) = scales.iter().find(|&&scale| !(scale > 0.0 && (scale as f32).is_normal())) {
        bail!(Runtime, "expected a positive scale that float32 holds, got {scale}");
    }
    if let Some(zero_point) = zero_points.iter().find(|&&zero_point| !Scalar::from(zero_point).fits(dtype)) {
        bail!(Runtime, "expected a zero point that {dtype} holds, got {zero_point}");
    }
    Ok(())
}

impl Tensor {
    fn per_tensor(dtype: DType, scale: f64, zero_point: i64) -> Result<Quantizer> {
        check_parameters(dtype, &[scale], &[zero_point]).map(|()| Quantizer::PerTensor { scale, zero_point })
    }

    fn per_channel(&self, dtype: DType, scales: &Tensor, zero_points: &Tensor, axis: i64) -> Result<Quantizer> {
        let sizes = self.sizes();
        ensure!((0..sizes.len() as i64).contains(&axis), Runtime, "expected an axis of shape {sizes:?}, got {axis}");
        let fits = |parameters: &Tensor| *parameters.sizes() == [sizes[axis as usize]];
        ensure!(
            fits(scales) && fits(zero_points) && scales.dtype().is_float() && zero_points.dtype().is_integer(),
            Runtime,
            "expected {} floating-point scales and as many integer zero points, got {scales:?} and {zero_points:?}",
            sizes[axis as usize]
        );
        if scales.has_values() && zero_points.has_values() {
            check_parameters(dtype, &scales.to_vec()?, &zero_points.to_vec()?)?;
        }
        let own = |parameters: &Tensor, dtype| parameters.detach().copied_as(self.options().with_dtype(dtype), None);
        Ok(Quantizer::PerChannel {
            scales: own(scales, DType::F64)?,
            zero_points: own(zero_points, DType::I64)?,
            axis: axis as usize,
        })
    }

    /// As in PyTorch on x86, `x * (1 / scale) + zero_point` is a `float32`, and only then do its halves go to even.
    fn quantized(&self, dtype: DType, quantizer: Quantizer) -> Result<Tensor> {
        ensure!(self.dtype() == DType::F32, Runtime, "expected a float32 tensor, got a {} one", self.dtype());
        let (values, (least, most)) = (self.detach(), dtype.integer_range());
        let in_bytes = |each: &'static Pointwise, factors: Operand, zero_points: Operand| {
            let bytes = each.apply(&[(&values).into(), factors, zero_points, Scalar::Int(least).into()], Out::New)?;
            bytes.snapshot()?.view_as(dtype, |_| Ok(())).map(Tensor::from_snapshot)
        };
        let integers = match quantizer {
            Quantizer::PerTensor { scale, zero_point } if dtype != DType::I32 => {
                in_bytes(&QUANTIZE_PER_TENSOR, f64::from((scale as f32).recip()).into(), zero_point.into())?
            }
            _ => {
                let [scales, zero_points] = quantizer.parameters(self, DType::F32)?;
                let factors = scales.reciprocal()?;
                if dtype == DType::I32 {
                    let steps = values.mul(&factors)?.nan_to_num(None, None, None)?.add(&zero_points)?.round()?;
                    steps.to_dtype(DType::F64)?.clamp(Scalar::Int(least), Scalar::Int(most))?.to_dtype(dtype)?
                } else {
                    in_bytes(&QUANTIZE_PER_CHANNEL, (&factors).into(), (&zero_points).into())?
                }
            }
        };
        Ok(integers.with_repr(Some(Repr::Quantized(quantizer))))
    }

    /// `dtype` is that of the stored integers.
    pub fn quantize_per_tensor(&self, scale: f64, zero_point: i64, dtype: DType) -> Result<Tensor> {
        self.quantized(dtype, Tensor::per_tensor(dtype, scale, zero_point)?)
    }

    pub fn quantize_per_channel(
        &self,
        scales: &Tensor,
        zero_points: &Tensor,
        axis: i64,
        dtype: DType,
    ) -> Result<Tensor> {
        self.quantized(dtype, self.per_channel(dtype, scales, zero_points, axis)?)
    }

    /// A copy of these integers, as a quantized tensor.
    pub fn as_quantized_per_tensor(&self, scale: f64, zero_point: i64) -> Result<Tensor> {
        let quantizer = Tensor::per_tensor(self.dtype(), scale, zero_point)?;
        Ok(self.copied()?.with_repr(Some(Repr::Quantized(quantizer))))
    }

    pub fn as_quantized_per_channel(&self, scales: &Tensor, zero_points: &Tensor, axis: i64) -> Result<Tensor> {
        let quantizer = self.per_channel(self.dtype(), scales, zero_points, axis)?;
        Ok(self.copied()?.with_repr(Some(Repr::Quantized(quantizer))))
    }

    fn quantizer(&self) -> Result<Quantizer> {
        match self.repr().as_deref() {
            Some(Repr::Quantized(quantizer)) => Ok(quantizer.clone()),
            _ => bail!(Runtime, "expected a quantized tensor, got a {} one", self.layout_name()),
        }
    }

    /// The real numbers, in `float32`. A tensor that is not quantized is only converted.
    pub fn dequantize(&self) -> Result<Tensor> {
        let Ok(quantizer) = self.quantizer() else {
            return match self.as_weight() {
                Some(weight) => super::grouped::Weight { dtype: DType::F32, ..weight }.values(),
                None => self.check_dense().and_then(|()| self.to_dtype(DType::F32)),
            };
        };
        let (integers, dtype) = (self.with_repr(None), self.dtype());
        let is_single = dtype != DType::I32 && matches!(quantizer, Quantizer::PerTensor { .. });
        let [scales, zero_points] = quantizer.parameters(self, if is_single { DType::F32 } else { DType::F64 })?;
        let each = match dtype {
            DType::U8 => &DEQUANTIZE_U8,
            DType::I8 => &DEQUANTIZE_I8,
            _ => &DEQUANTIZE_I32,
        };
        each.apply(&[&integers, &zero_points, &scales].map(Into::into), Out::New)
    }

    /// The views that `cut` makes of a tensor quantized per channel, each with the scales of its own channels.
    pub(crate) fn per_channel_views(&self, cut: impl Fn(&Tensor) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
        // The same cut of a stand-in that moves only along the channels shows where they go. Its step differs from
        // the stride of 1 that a new dimension may get.
        const STEP: usize = 2;
        let (scales, zero_points, axis) = self.per_channel_parameters()?;
        let mut strides = Dims::from_elem(0, self.ndim());
        strides[axis] = STEP as isize;
        let stand_in = scales.new_zeros(&[STEP * scales.numel()])?.strided(&self.sizes(), &strides, 0)?;
        let describe = |(view, trace): (Tensor, Tensor)| {
            let (geometry, is_view) = (trace.geometry(), trace.storage().id() == stand_in.storage().id());
            let (sizes, strides, first) = (geometry.sizes(), geometry.strides(), (geometry.offset / STEP) as i64);
            let moving = (0..sizes.len()).filter(|&dim| strides[dim] >= STEP as isize);
            ensure!(
                is_view && moving.clone().filter(|&dim| sizes[dim] != 1).count() <= 1,
                Runtime,
                "expected a result that keeps the channels in a dimension of their own, got shape {sizes:?}; \
                 convert with dequantize()"
            );
            let quantizer = match moving.max_by_key(|&dim| sizes[dim] != 1) {
                Some(axis) => {
                    let step = strides[axis] as i64 / STEP as i64;
                    let shown = |all: &Tensor| all.slice(0, Some(first), None, step)?.narrow(0, 0, sizes[axis] as i64);
                    Quantizer::PerChannel { scales: shown(&scales)?, zero_points: shown(&zero_points)?, axis }
                }
                None => Quantizer::PerTensor {
                    scale: scales.select(0, first)?.item()?.real(),
                    zero_point: zero_points.select(0, first)?.item()?.real() as i64,
                },
            };
            Ok(view.with_repr(Some(Repr::Quantized(quantizer))))
        };
        cut(&self.with_repr(None))?.into_iter().zip(cut(&stand_in)?).map(describe).collect()
    }

    fn has_quantizer_of(&self, other: &Tensor) -> Result<bool> {
        Ok(match (self.quantizer()?, other.quantizer()?) {
            (Quantizer::PerTensor { .. }, Quantizer::PerTensor { .. }) => {
                self.per_tensor_parameters()? == other.per_tensor_parameters()?
            }
            (Quantizer::PerChannel { .. }, Quantizer::PerChannel { .. }) => {
                let (own, others) = (self.per_channel_parameters()?, other.per_channel_parameters()?);
                own.2 == others.2 && own.0.equal(&others.0)? && own.1.equal(&others.1)?
            }
            _ => false,
        })
    }

    /// Whether both have the same integers, scales and zero points.
    pub(crate) fn quantized_equal(&self, other: &Tensor) -> Result<bool> {
        let means_the_same = self.has_quantizer_of(other)? && self.dtype() == other.dtype();
        Ok(means_the_same && self.with_repr(None).equal(&other.with_repr(None))?)
    }

    /// `copy_`. A quantized source brings its scales and zero points along; a plain one is quantized with these.
    pub(crate) fn copy_quantized(&self, source: &Tensor) -> Result<Tensor> {
        let source = match source.is_quantized() {
            true => source.clone(),
            false => source
                .to_device(self.device())?
                .broadcast_to(&self.sizes())?
                .quantized(self.dtype(), self.quantizer()?)?,
        };
        let describe = |x: &Tensor| format!("a {} tensor of {} and shape {:?}", x.layout_name(), x.dtype(), x.sizes());
        let (own, theirs) = (describe(self), describe(&source));
        ensure!(own == theirs, Runtime, "expected {own}, got {theirs}");
        let is_alone = self.meta().data.storage.is_exclusive();
        ensure!(
            is_alone || self.has_quantizer_of(&source)?,
            Runtime,
            "expected the scales and zero points that other tensors on this memory read it by, got others; \
             copy from dequantize()"
        );
        self.with_repr(None).copy_from(&source.with_repr(None))?;
        self.replace_data(Data { repr: source.repr(), ..self.data() });
        Ok(self.clone())
    }

    /// A copy of the stored integers.
    pub fn int_repr(&self) -> Result<Tensor> {
        self.quantizer().and_then(|_| self.with_repr(None).copied())
    }

    pub fn qscheme(&self) -> Result<QScheme> {
        let is_per_tensor = matches!(self.quantizer()?, Quantizer::PerTensor { .. });
        Ok(if is_per_tensor { QScheme::PerTensorAffine } else { QScheme::PerChannelAffine })
    }

    /// The scale and the zero point.
    pub fn per_tensor_parameters(&self) -> Result<(f64, i64)> {
        match self.quantizer()? {
            Quantizer::PerTensor { scale, zero_point } => Ok((scale, zero_point)),
            _ => bail!(Runtime, "expected a tensor quantized per tensor, got one quantized per channel"),
        }
    }

    /// Copies of the scales and the zero points, and their axis.
    pub fn per_channel_parameters(&self) -> Result<(Tensor, Tensor, usize)> {
        let beside = |parameters: Tensor| parameters.copied_as(parameters.options().with_device(self.device()), None);
        match self.quantizer()? {
            Quantizer::PerChannel { scales, zero_points, axis } => Ok((beside(scales)?, beside(zero_points)?, axis)),
            _ => bail!(Runtime, "expected a tensor quantized per channel, got one quantized per tensor"),
        }
    }
}
