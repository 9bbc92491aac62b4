//! Matrices that `quantize_` has rounded to 4 or 8 bits. One has the shape and the dtype of the values that it stands for.

use std::sync::Arc;

use crate::backend::{Call, Grouped, Packing, Primitive, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry};
use crate::record::{input, is_recorded, record};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::repr::Repr;
use crate::tensor::{Data, Tensor};

const MAGIC: [u8; 4] = *b"RTQW";
const VERSION: u8 = 1;
/// By their codes in the header.
const DTYPES: [DType; 4] = [DType::F32, DType::BF16, DType::F16, DType::F64];
/// The elements that are unpacked at a time.
const BAND: usize = 1 << 19;

fn code_of(dtype: DType) -> Result<u8> {
    let code = DTYPES.iter().position(|&own| own == dtype).map(|code| code as u8);
    code.ok_or_else(|| error!(Runtime, "expected float32, bfloat16, float16 or float64, got {dtype}"))
}

fn checked_packing(bits: i64, sizes: &[usize]) -> Result<Packing> {
    ensure!(bits == 4 || bits == 8, Value, "expected 4 or 8 bits, got {bits}");
    match *sizes {
        [rows @ 1..=0xffff_ffff, cols @ 1..=0xffff_ffff] => Ok(Packing { bits: bits as usize, rows, cols }),
        _ => bail!(Value, "expected a matrix with sides from 1 to 2^32 - 1, got shape {sizes:?}"),
    }
}

/// The parts of a grouped tensor.
#[derive(Clone)]
pub(crate) struct Weight {
    pub packing: Packing,
    pub dtype: DType,
    pub bytes: Tensor,
}

impl Tensor {
    pub(crate) fn as_weight(&self) -> Option<Weight> {
        let data = &self.meta().data;
        let Some(Repr::Grouped { packing, bytes }) = data.repr.as_deref() else { return None };
        Some(Weight { packing: *packing, dtype: data.dtype, bytes: bytes.clone() })
    }

    /// 4 or 8 for a grouped tensor.
    pub fn grouped_bits(&self) -> Option<usize> {
        self.is_special().then(|| self.as_weight()).flatten().map(|weight| weight.packing.bits)
    }

    /// This matrix, whose values must be finite in `float32`, as a grouped tensor with no history.
    pub fn to_grouped(&self, bits: i64) -> Result<Tensor> {
        let (packing, values) = (checked_packing(bits, &self.sizes())?, self.detach().to_dense()?);
        code_of(self.dtype())?;
        let is_finite = values
            .amax(&[], false)?
            .maximum(&values.amin(&[], false)?.neg()?)?
            .to_dtype(DType::F64)?
            .le(f64::from(f32::MAX))?;
        require!(is_finite, Value, "expected values that are finite, in float32 too, got others");
        let values = if self.has_values() { values.snapshot()?.on_host()? } else { values.snapshot()? };
        let bytes = values.new_empty(&[packing.bytes()], DType::U8)?;
        submit(Call::new(Primitive::Grouped(Grouped::Pack, packing), &[&bytes], &[(&values).into()]))?;
        let bytes = Tensor::from_snapshot(bytes);
        let bytes = bytes.to(bytes.options().with_device(self.device()), None, false)?;
        Weight { packing, dtype: self.dtype(), bytes }.with_header()?.tensor()
    }

    /// Zeros with the shape, the dtype and the bits of this grouped tensor.
    pub fn grouped_zeros(&self, device: Option<Device>) -> Result<Tensor> {
        let Weight { packing, dtype, bytes } = self.weight()?;
        let options = bytes.options().with_device(device.unwrap_or(self.device()));
        let bytes = Tensor::full(&[packing.bytes()], 0.into(), options)?;
        Weight { packing, dtype, bytes }.with_header()?.tensor()
    }

    fn weight(&self) -> Result<Weight> {
        self.as_weight()
            .ok_or_else(|| error!(Runtime, "expected a weight from quantize_, got a {} tensor", self.layout_name()))
    }

    /// The stored form of a grouped tensor, in the same memory.
    pub fn grouped_bytes(&self) -> Result<Tensor> {
        Ok(self.weight()?.bytes.detach())
    }

    /// The reverse of [`Tensor::grouped_bytes`].
    pub fn bytes_as_grouped(&self) -> Result<Tensor> {
        let is_vector = self.dtype() == DType::U8 && self.ndim() == 1 && self.numel() >= Packing::HEADER_BYTES;
        ensure!(
            is_vector,
            Runtime,
            "expected the bytes of a quantized weight, got {} of shape {:?}",
            self.dtype(),
            self.sizes()
        );
        let header = self.narrow(0, 0, Packing::HEADER_BYTES as i64)?.to_vec::<u8>()?;
        let &[magic, [version, bits, code, _], rows, cols] = header.as_chunks::<4>().0 else {
            unreachable!("it has 16 bytes")
        };
        ensure!(
            magic == MAGIC,
            Runtime,
            "expected the bytes of a quantized weight, got others that start with {magic:?}"
        );
        ensure!(
            version == VERSION,
            Runtime,
            "expected a quantized weight of version {VERSION}, got version {version}; upgrade rtensor"
        );
        let packing = checked_packing(bits.into(), &[rows, cols].map(|size| u32::from_le_bytes(size) as usize))?;
        let Some(&dtype) = DTYPES.get(usize::from(code)) else {
            bail!(Runtime, "expected a dtype's code below 4, got {code}")
        };
        let (wanted, len) = (packing.bytes(), self.numel());
        ensure!(wanted == len, Runtime, "expected {wanted} bytes for a quantized weight with this header, got {len}");
        let is_usable = self.geometry().is_contiguous()
            && (self.device() == Device::Cpu || self.snapshot()?.address().is_multiple_of(4));
        Weight { packing, dtype, bytes: if is_usable { self.detach() } else { self.packed_copy()? } }.tensor()
    }
}

impl Weight {
    pub fn tensor(self) -> Result<Tensor> {
        let (geometry, data) = (Geometry::contiguous(&[self.packing.rows, self.packing.cols])?, self.bytes.data());
        let repr = Some(Arc::new(Repr::Grouped { packing: self.packing, bytes: self.bytes }));
        Ok(Tensor::new(Data { geometry, dtype: self.dtype, repr, ..data }, None))
    }

    /// A copy of the same codes, which stands for values of `dtype`.
    pub fn copied(&self, dtype: DType, device: Device) -> Result<Weight> {
        let bytes = self.bytes.to(self.bytes.options().with_device(device), None, true)?;
        Weight { dtype, bytes, ..*self }.with_header()
    }

    fn with_header(self) -> Result<Weight> {
        let Packing { bits, rows, cols } = self.packing;
        let ([rows, cols], code) = ([rows, cols].map(|size| (size as u32).to_le_bytes()), code_of(self.dtype)?);
        let header = Tensor::from_slice(
            [MAGIC, [VERSION, bits as u8, code, 0], rows, cols].as_flattened(),
            &[Packing::HEADER_BYTES],
        )?;
        self.bytes.narrow(0, 0, Packing::HEADER_BYTES as i64)?.copy_from(&header).map(|_| self)
    }

    /// Takes the values of `source`, rounded unless they have these bits already.
    pub fn assign(&self, source: &Tensor) -> Result<()> {
        let Packing { bits, rows, cols } = self.packing;
        let source = match source.as_weight().filter(|source| source.packing == self.packing) {
            Some(source) => source.bytes,
            None => source
                .detach()
                .to_dense()?
                .to_dtype(self.dtype)?
                .broadcast_to(&[rows, cols])?
                .to_grouped(bits as i64)?
                .grouped_bytes()?,
        };
        let tiles = |bytes: &Tensor| {
            bytes.narrow(0, Packing::HEADER_BYTES as i64, (self.packing.bytes() - Packing::HEADER_BYTES) as i64)
        };
        tiles(&self.bytes)?.copy_from(&tiles(&source)?).map(drop)
    }

    fn unpack(&self, first: usize, sizes: [usize; 2], list: Option<&Snapshot>) -> Result<Tensor> {
        let bytes = self.bytes.snapshot()?;
        let out = bytes.new_empty(&sizes, DType::F32)?;
        submit(Call::new(
            Primitive::Grouped(Grouped::Unpack { first }, self.packing),
            &[&out],
            &[(&bytes).into(), list.into()],
        ))?;
        Ok(Tensor::from_snapshot(out))
    }

    /// Passes `visit` the first row of each band and its `float32` values, so that no whole copy is made.
    fn for_bands(&self, mut visit: impl FnMut(i64, Tensor) -> Result<()>) -> Result<()> {
        let Packing { rows, cols, .. } = self.packing;
        // An odd number of cache lines keeps the transposed band's rows from evicting each other.
        let step = self.bytes.block_len(((BAND / cols / 16).max(8) | 1) * 16);
        (0..rows).step_by(step).try_for_each(|first| {
            let count = step.min(rows - first);
            let band = self.unpack(first, [cols, count.next_multiple_of(Packing::LANES)], None)?;
            visit(first as i64, band.t()?.narrow(0, 0, count as i64)?)
        })
    }

    pub fn values(&self) -> Result<Tensor> {
        let values =
            Tensor::empty(&[self.packing.rows, self.packing.cols], self.bytes.options().with_dtype(self.dtype))?;
        self.for_bands(|first, band| values.narrow(0, first, band.size(0)? as i64)?.copy_from(&band).map(drop))?;
        Ok(values)
    }

    pub fn look_up(&self, indices: &Tensor) -> Result<Tensor> {
        let (Packing { rows, cols, .. }, dtype) = (self.packing, indices.dtype());
        ensure!(matches!(dtype, DType::I64 | DType::I32), Runtime, "expected an int64 or int32 index, got {dtype}");
        let list = indices.flat()?.to_dtype(DType::I64)?;
        if crate::ops::host::is_violated(&list.clamp(0, rows as i64 - 1)?.eq(&list)?)? {
            // The dense operator words the error.
            list.new_zeros(&[])?.broadcast_to(&[rows])?.index_select(0, &list)?;
        }
        let found = self.unpack(0, [list.numel(), cols], Some(&list.snapshot()?.packed()?))?;
        found.to_dtype(self.dtype)?.reshaped(&[&indices.sizes()[..], &[cols]].concat())
    }

    /// `x @ self.T + bias`, in the dtype of `x`.
    pub fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let (Packing { rows, cols, .. }, values) = (self.packing, x.snapshot()?);
        let mut sizes = Dims::from_slice(values.sizes());
        ensure!(
            sizes.pop() == Some(cols),
            Runtime,
            "expected an input of {cols} features, got shape {}",
            values.shape()
        );
        let count = sizes.iter().product();
        sizes.push(rows);
        bias.map_or(Ok(()), |bias| x.check_same_dtype(bias))?;
        if let Some(bias) = bias.filter(|bias| *bias.sizes() != [rows] || bias.is_batched()) {
            return self.linear(x, None)?.add(bias);
        }
        let (op, bytes, dtype) =
            (Primitive::Grouped(Grouped::Product, self.packing), self.bytes.snapshot()?, values.dtype());
        let values = values.packed_in(dtype.computed())?;
        if count == 0 || dtype == DType::F64 || !supports(&Call::new(op, &[], &[(&values).into(), (&bytes).into()]))? {
            let product = self.by_bands(&x.reshaped(&[count, cols])?.upcast()?, true)?;
            return bias.map_or(Ok(product.clone()), |bias| product.add(bias))?.to_dtype(dtype)?.reshaped(&sizes);
        }
        let terms = bias.map(|bias| bias.snapshot()?.packed_in(DType::F32)).transpose()?;
        let out = values.new_empty(&sizes, DType::F32)?;
        submit(Call::new(op, &[&out], &[(&values).into(), (&bytes).into(), terms.as_ref().into()]))?;
        let result = Tensor::from_snapshot(out.converted(dtype)?);
        let (inputs, packing) = ([x.into(), (&self.bytes).into(), bias.map_or(0.into(), Into::into)], self.packing);
        record("linear", &inputs, &[input(1)], result, move |context, which| {
            let grad = context.grad();
            if which == 2 {
                return Ok(grad.clone());
            }
            let weight = Weight { packing, dtype, bytes: context.input(1)? };
            weight.by_bands(&grad.reshaped(&[count, rows])?.upcast()?, false)?.reshaped(context.sizes(0))
        })
    }

    /// `matrix @ self.T` if `is_transposed`, and otherwise `matrix @ self`. Each is the other's gradient.
    fn by_bands(&self, matrix: &Tensor, is_transposed: bool) -> Result<Tensor> {
        let (values, dtype, packing) = (matrix.detach(), matrix.dtype(), self.packing);
        let mut parts: Vec<Tensor> = Vec::new();
        self.for_bands(|first, band| {
            let band = band.to_dtype(dtype)?;
            let part = match is_transposed {
                true => values.matmul(&band.t()?)?,
                false => {
                    let term = values.narrow(1, first, band.size(0)? as i64)?.matmul(&band)?;
                    parts.pop().map_or(Ok(term.clone()), |total| total.add(&term))?
                }
            };
            parts.push(part);
            Ok(())
        })?;
        let result = if parts.len() == 1 { parts.remove(0) } else { crate::ops::cat(&parts, 1)? };
        let inputs = [matrix.into(), (&self.bytes).into()];
        if !is_recorded(&inputs) {
            return Ok(result);
        }
        record("linear", &inputs, &[input(1)], result, move |context, _| {
            Weight { packing, dtype, bytes: context.input(1)? }.by_bands(context.grad(), !is_transposed)
        })
    }
}
