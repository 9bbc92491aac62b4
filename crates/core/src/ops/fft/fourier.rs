//! Discrete Fourier transforms along one dimension.

use crate::backend::{Call, Fourier, Primitive, submit};
use crate::error::Result;
use crate::ops::shape::view::existing_dim;
use crate::record::{is_recorded, record};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

impl Tensor {
    /// `scale` times the unnormalised transform along `dim`. Half precision gives single precision.
    pub fn fourier(&self, form: Fourier, dim: i64, scale: f64) -> Result<Tensor> {
        self.transformed(form, dim, scale, None)
    }

    /// The transform of the last dimension times the vector `taper`, in one pass where no gradient needs the product.
    pub(crate) fn tapered_fourier(&self, form: Fourier, scale: f64, taper: &Tensor) -> Result<Tensor> {
        let is_plain = matches!(form, Fourier::FromReal { .. }) && taper.dtype() == self.dtype().computed();
        match is_plain && !taper.is_batched() && !is_recorded(&[self.into(), taper.into()]) {
            true => self.transformed(form, -1, scale, Some(&taper.contiguous()?.snapshot()?)),
            false => self.mul(taper)?.fourier(form, -1, scale),
        }
    }

    fn transformed(&self, form: Fourier, dim: i64, scale: f64, taper: Option<&Snapshot>) -> Result<Tensor> {
        let (own, mut sizes) = (self.dtype(), self.sizes());
        let axis = existing_dim(dim, sizes.len())?;
        let given = sizes[axis];
        let (len, dtype) = match form {
            Fourier::ToReal { len } => (len, own.computed().real()),
            Fourier::FromReal { len } => (len, own.computed().complex()),
            Fourier::Complex { .. } => (given, own.computed().complex()),
        };
        own.check_inexact()?;
        ensure!(len > 0, Runtime, "expected a transform of at least one point, got none");
        match form {
            Fourier::Complex { .. } => {}
            Fourier::FromReal { .. } if given < len && (given == 0 || self.device() != Device::Cpu) => {
                return self.extended(dim, 0, (len - given) as i64, "constant")?.transformed(form, dim, scale, taper);
            }
            Fourier::FromReal { .. } => {
                ensure!(own.is_float(), Runtime, "expected real values, got {own}");
                sizes[axis] = len / 2 + 1;
            }
            Fourier::ToReal { .. } => {
                ensure!(given == len / 2 + 1, Runtime, "expected {} frequencies, got {given}", len / 2 + 1);
                sizes[axis] = len;
            }
        }
        let values = self.snapshot()?;
        let result = values.new_empty(&sizes, dtype)?;
        submit(Call::new(Primitive::Fft { form, scale, dim: axis }, &[&result], &[(&values).into(), taper.into()]))?;
        record("fft", &[self.into()], &[], Tensor::from_snapshot(result), move |context, _| {
            let grad = context.grad();
            match form {
                Fourier::Complex { inverse } => grad.fourier(Fourier::Complex { inverse: !inverse }, dim, scale),
                Fourier::FromReal { .. } => {
                    let padded = grad.weigh_mirrored(0.5, len, axis)?.fourier(Fourier::ToReal { len }, dim, scale)?;
                    if given < len { padded.narrow(dim, 0, given as i64) } else { Ok(padded) }
                }
                Fourier::ToReal { .. } => {
                    grad.fourier(Fourier::FromReal { len }, dim, scale)?.weigh_mirrored(2.0, len, axis)
                }
            }
        })
    }

    /// Multiplies those frequencies of `len` real points that also stand for their negatives.
    fn weigh_mirrored(&self, weight: f64, len: usize, axis: usize) -> Result<Tensor> {
        let mut sizes = crate::Dims::from_elem(1, self.ndim() - axis);
        sizes[0] = len / 2 + 1;
        let weights = Tensor::full(&sizes, 1.into(), self.options().with_dtype(self.dtype().real()))?;
        weights.narrow(0, 1, (len as i64 - 1) / 2)?.fill(weight)?;
        self.mul(&weights)
    }
}
