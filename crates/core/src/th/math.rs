//! THC's functions. Each result is computed apart, by the engine's operators on the tensors' device, and then stored,
//! so an input may overlap the output.

use super::elements::{check_writable, write};
use super::header::{Header, kept, resize};
use crate::backend::Sequence;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops;
use crate::tensor::Tensor;

/// An input with TH's shape, and no history.
fn input(tensor: &Tensor) -> Result<Tensor> {
    Header::of(tensor).into_tensor()
}

fn matrix(tensor: &Tensor) -> Result<Tensor> {
    let ndim = Header::of(tensor).geometry.ndim();
    ensure!(ndim == 2, Runtime, "expected a matrix, got {ndim} dimensions");
    input(tensor)
}

/// Resizes an output. A 0-dim one that needs no resizing stays as it is.
fn prepare(out: &Tensor, sizes: &[i64], strides: Option<&[i64]>) -> Result<()> {
    check_writable(out)?;
    if out.ndim() == 0 && kept(sizes) == [1] { Ok(()) } else { resize(out, sizes, strides) }
}

fn store(out: &Tensor, result: &Tensor, strides: Option<&[i64]>) -> Result<()> {
    out.device().check_same(result.device())?;
    prepare(out, &Header::of(result).sizes(), strides)?;
    write(out, result)
}

pub fn fill(out: &Tensor, value: Scalar) -> Result<()> {
    check_writable(out)?;
    out.fill(value).map(drop)
}

pub fn full(out: &Tensor, sizes: &[i64], value: i64) -> Result<()> {
    prepare(out, sizes, None)?;
    fill(out, value.into())
}

pub fn reshape(out: &Tensor, source: &Tensor, sizes: &[i64]) -> Result<()> {
    let (shaped, count) = (Header::new(out.dtype())?.resized(sizes, None)?, source.numel());
    ensure!(shaped.numel() == count, Runtime, "expected sizes that hold {count} elements, got {sizes:?}");
    let values = input(source)?.packed_copy()?;
    store(out, &if count == 0 { values } else { values.reshaped(shaped.geometry.sizes())? }, None)
}

pub fn cat(out: &Tensor, inputs: &[Tensor], dim: i64) -> Result<()> {
    ensure!(!inputs.is_empty(), Runtime, "expected at least one input, got none");
    ensure!(dim >= -1, Index, "expected a dimension, or -1 for the last, got {dim}");
    let parts = inputs.iter().filter(|part| part.numel() > 0).map(input).collect::<Result<Vec<_>>>()?;
    if parts.is_empty() { prepare(out, &[], None) } else { store(out, &ops::cat(&parts, dim)?, None) }
}

pub fn nonzero(out: &Tensor, source: &Tensor) -> Result<()> {
    let found = input(source)?.nonzero()?;
    store(out, &found, Some(&Header::of(&found).strides()))
}

pub fn triangle(out: &Tensor, source: &Tensor, cut: fn(&Tensor, i64) -> Result<Tensor>, diagonal: i64) -> Result<()> {
    store(out, &cut(&matrix(source)?, diagonal)?, None)
}

pub fn diag(out: &Tensor, source: &Tensor, diagonal: i64) -> Result<()> {
    ensure!(source.numel() > 0, Runtime, "expected a vector or a matrix, got an empty tensor");
    let result = input(source)?.diag(diagonal)?;
    ensure!(result.numel() > 0, Runtime, "expected a diagonal of shape {:?}, got {diagonal}", source.sizes());
    store(out, &result, None)
}

pub fn eye(out: &Tensor, rows: i64, columns: i64) -> Result<()> {
    ensure!(rows >= 1, Runtime, "expected at least one row, got {rows}");
    store(out, &Tensor::eye(rows as usize, if columns > 0 { columns } else { rows } as usize, out.options())?, None)
}

pub fn trace(source: &Tensor) -> Result<Scalar> {
    matrix(source)?.diagonal(0, 0, 1)?.sum(&[], false, Some(DType::I64))?.item()
}

/// `last` is reached if `inclusive`.
pub fn range(out: &Tensor, first: i64, last: i64, step: i64, inclusive: bool) -> Result<()> {
    ensure!(step != 0, Runtime, "expected a non-zero step, got 0");
    let distance = i128::from(last) - i128::from(first);
    let (steps, lands) = (distance / i128::from(step), distance % i128::from(step) == 0);
    let count = steps + i128::from(inclusive || !lands);
    let leads_there = count > 0 && (distance == 0 || (distance > 0) == (step > 0));
    ensure!(leads_there, Runtime, "expected a step that leads from {first} towards {last}, got {step}");
    let layout = Geometry::contiguous(&[count.try_into().unwrap_or(usize::MAX)])?;
    let values = out.options().generate(layout, Sequence::Ramp { start: first.into(), step: step.into(), first: 0 })?;
    if out.numel() == values.numel() { write(out, &values) } else { store(out, &values, None) }
}
