//! Reading and writing elements, and describing a tensor.

use super::header::Header;
use crate::backend::Source;
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::plan::Pinned;
use crate::storage::{Device, Storage};
use crate::tensor::Tensor;

/// TH's descriptions fit this many bytes with their NUL.
pub const TEXT_BYTES: usize = 64;

/// The address of a tensor's offset. The memory stays alive with this, though a storage that grows moves away from it.
pub struct Data {
    pub address: usize,
    _memory: Pinned,
}

pub fn data(tensor: &Tensor) -> Result<Data> {
    let (memory, _) = tensor.pin_raw()?;
    ensure!(memory.device() == Device::Cpu, Runtime, "expected a tensor on the cpu, got one on {}", memory.device());
    Ok(Data { address: if memory.buffer().len() == 0 { 0 } else { memory.address() }, _memory: memory })
}

/// The memory of a tensor, and how many elements from its first the indexed one is.
#[inline]
fn locate(tensor: &Tensor, indices: &[i64]) -> Result<(Pinned, isize)> {
    let memory = tensor.pin_raw()?.0.at_least_1d();
    let (sizes, strides) = (memory.sizes(), memory.strides());
    let is_inside = sizes.len() == indices.len() && indices.iter().zip(sizes).all(|(&at, &size)| (at as usize) < size);
    ensure!(is_inside, Index, "expected an index within each of the sizes {}, got {indices:?}", memory.shape());
    let distance = indices.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
    Ok((memory, distance))
}

fn element(memory: &Pinned, distance: isize) -> Result<Pinned> {
    memory.view(|geometry| Geometry::new(&[], &[], geometry.offset + distance as usize).map(|one| *geometry = one))
}

#[inline]
pub fn get(tensor: &Tensor, indices: &[i64]) -> Result<Scalar> {
    let (memory, distance) = locate(tensor, indices)?;
    if memory.device() != Device::Cpu {
        return element(&memory, distance)?.only_value();
    }
    // SAFETY: the indices lie within the pinned tensor.
    Ok(with_element!(memory.dtype(), T => unsafe { memory.ptr().cast::<T>().offset(distance).read() }.to_scalar()))
}

#[inline]
pub fn set(tensor: &Tensor, indices: &[i64], value: Scalar) -> Result<()> {
    let (memory, distance) = locate(tensor, indices)?;
    tensor.check_plain_for_th()?;
    memory.check_writable()?;
    if memory.device() == Device::Cpu {
        // SAFETY: the indices lie within the pinned tensor, which is writable.
        with_element!(memory.dtype(), T => unsafe { memory.ptr().cast::<T>().offset(distance).write(T::from_scalar(value)) });
    } else {
        memory.backend().copy(&element(&memory, distance)?, Source::Number(value), false)?;
    }
    tensor.bump_version();
    Ok(())
}

/// Refuses a tensor that `write` would.
pub fn check_writable(tensor: &Tensor) -> Result<()> {
    tensor.check_plain_for_th()?;
    tensor.pin_raw()?.0.check_writable()
}

/// Copies as many values as the tensor has, in row-major order. Unlike modern writes, it may go through an expanded one.
pub fn write(tensor: &Tensor, values: &Tensor) -> Result<()> {
    check_writable(tensor)?;
    let memory = tensor.pin()?;
    memory.receive(&values.detach().reshaped(memory.sizes())?.pin()?.apart_from(&memory)?, false, false)?;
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
