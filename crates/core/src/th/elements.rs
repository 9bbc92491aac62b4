//! Reading and writing elements, and describing a tensor.

use super::header::Header;
use crate::backend::Source;
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::storage::{Access, Device, Storage};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// TH's descriptions fit this many bytes with their NUL.
pub const TEXT_BYTES: usize = 64;

/// The address of a tensor's offset. The memory stays alive with this, though a storage that grows moves away from it.
pub struct Data {
    pub address: usize,
    _memory: Snapshot,
}

pub fn data(tensor: &Tensor) -> Result<Data> {
    let (memory, _) = tensor.raw_snapshot()?;
    ensure!(memory.device() == Device::Cpu, Runtime, "expected a tensor on the cpu, got one on {}", memory.device());
    memory.buffer().check_unbatched()?;
    memory.buffer().expose()?;
    Ok(Data { address: if memory.buffer().len() == 0 { 0 } else { memory.ptr() as usize }, _memory: memory })
}

/// Where in the storage an element is, if the indices are those of one.
#[inline]
fn position(geometry: &Geometry, indices: &[i64]) -> Option<usize> {
    let (sizes, strides) =
        if geometry.ndim() == 0 { (&[1][..], &[1][..]) } else { (geometry.sizes(), geometry.strides()) };
    let step = |at: usize, ((&index, &size), &stride): ((&i64, &usize), &isize)| {
        at.checked_add((index as usize).checked_mul(stride as usize)?).filter(|_| (index as usize) < size)
    };
    indices.iter().zip(sizes).zip(strides).try_fold(geometry.offset, step).filter(|_| sizes.len() == indices.len())
}

/// Reads an element of a plain host tensor, after writing `value` there if given. It takes no snapshot and builds no error,
/// since callers loop over elements; `None` says that `get` or `set` must see to this call.
#[inline]
pub fn access_element(tensor: &Tensor, dtype: DType, indices: &[i64], value: Option<Scalar>) -> Option<Scalar> {
    let meta = tensor.meta();
    let (data, access) = (&meta.data, if value.is_some() { Access::Write } else { Access::Read });
    if data.dtype != dtype
        || data.repr.is_some()
        || data.storage.with_buffer(|buffer| buffer.is_batched() || !buffer.is_ready_for(access))
        || value.is_some() && meta.may_require_grad()
    {
        return None;
    }
    let at = position(&data.geometry, indices)?;
    let found = data.storage.with_buffer(|buffer| {
        with_element!(dtype, T => {
            let element = buffer.ptr().cast::<T>().wrapping_add(at);
            let is_inside = at < buffer.len() / size_of::<T>();
            let is_usable = is_inside && buffer.device() == Device::Cpu && element.is_aligned();
            // SAFETY: the element lies in this host buffer, which is writable if it is written.
            (is_usable && (value.is_none() || buffer.is_writable())).then(|| unsafe {
                value.inspect(|&value| element.write(T::from_scalar(value)));
                element.read().to_scalar()
            })
        })
    })?;
    if value.is_some() {
        data.bump_version();
    }
    Some(found)
}

fn element(tensor: &Tensor, indices: &[i64]) -> Result<Snapshot> {
    tensor.snapshot()?.view(|geometry| {
        let Some(at) = position(geometry, indices) else {
            bail!(Index, "expected an index within each of the sizes {}, got {indices:?}", geometry.shape())
        };
        Geometry::new(&[], &[], at).map(|one| *geometry = one)
    })
}

pub fn get(tensor: &Tensor, indices: &[i64]) -> Result<Scalar> {
    access_element(tensor, tensor.dtype(), indices, None).map_or_else(|| element(tensor, indices)?.only_value(), Ok)
}

pub fn set(tensor: &Tensor, indices: &[i64], value: Scalar) -> Result<()> {
    if access_element(tensor, tensor.dtype(), indices, Some(value)).is_none() {
        let element = element(tensor, indices)?;
        check_writable(tensor)?;
        element.assign(Source::Number(value))?;
        tensor.bump_version();
    }
    Ok(())
}

/// Refuses a tensor that `write` would.
pub fn check_writable(tensor: &Tensor) -> Result<()> {
    tensor.check_plain_for_th()?;
    tensor.raw_snapshot()?.0.check_writable()
}

/// Copies as many values as the tensor has, in row-major order. Unlike modern writes, it may go through an expanded
/// one.
pub fn write(tensor: &Tensor, values: &Tensor) -> Result<()> {
    check_writable(tensor)?;
    let mut memory = tensor.snapshot()?;
    let mut values = values.detach().reshaped(memory.sizes())?.snapshot()?;
    // Along an expanded dimension, which may be vast, only the last value stays.
    let geometry = tensor.geometry();
    for (dim, (&size, &stride)) in geometry.sizes().iter().zip(geometry.strides()).enumerate() {
        if stride == 0 && size > 1 {
            (memory, values) = (memory.narrowed(dim, size - 1..size)?, values.narrowed(dim, size - 1..size)?);
        }
    }
    memory.receive(&values.apart_from(&memory)?, false, false)?;
    tensor.bump_version();
    Ok(())
}

pub fn copy_to(source: &Tensor, target: &Tensor) -> Result<()> {
    let (count, wanted) = (source.numel(), target.numel());
    ensure!(count == wanted, Runtime, "expected a value for each of {wanted} elements, got {count}");
    if source.is(target) { Ok(()) } else { write(target, source) }
}

pub fn cloned(tensor: &Tensor) -> Result<Tensor> {
    Header::of(tensor).into_tensor()?.packed_copy()
}

pub fn storage_of(values: &[i64]) -> Result<(Storage, DType)> {
    Ok((Tensor::from_slice(values, &[values.len()])?.storage(), DType::I64))
}

fn joined_sizes(tensor: &Tensor, separator: &str) -> String {
    Header::of(tensor).sizes().iter().map(i64::to_string).collect::<Vec<_>>().join(separator)
}

pub fn description(tensor: &Tensor) -> String {
    use DType::*;
    let names =
        [(U8, "Byte"), (I8, "Char"), (I16, "Short"), (I32, "Int"), (F16, "Half"), (F32, "Float"), (F64, "Double")];
    let name = names.into_iter().find(|named| named.0 == tensor.dtype()).map_or("Long", |named| named.1);
    let text = format!("torch.{name}Tensor of size {}", joined_sizes(tensor, "x"));
    if text.len() < TEXT_BYTES { text } else { format!("{}...", &text[..TEXT_BYTES - 4]) }
}

pub fn size_description(tensor: &Tensor) -> String {
    let text = format!("[{}]", joined_sizes(tensor, " x "));
    if text.len() < TEXT_BYTES - 1 { text } else { format!("{}...]", &text[..TEXT_BYTES - 5]) }
}
