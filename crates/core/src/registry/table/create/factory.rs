//! Tensors that are made from no other's values.

use crate::registry::table::create::copy::geometry;
use crate::registry::table::prelude::*;
use crate::tensor::names::{Name, check_names};

#[inline(always)]
fn full(size: &[i64], value: impl Into<Scalar>, options: Options) -> Result<Tensor> {
    Tensor::full(&checked_sizes(size)?, value.into(), options)
}

fn full_like(
    input: &Tensor,
    value: impl Into<Scalar>,
    options: Options,
    format: Option<MemoryFormat>,
) -> Result<Tensor> {
    options.or_like(input).fill(input.layout_like(format)?, value.into())
}

/// As in PyTorch, `int64` drops the fractions of the bounds before the steps are counted.
fn arange(start: Scalar, end: Scalar, step: Scalar, options: Options) -> Result<Tensor> {
    let truncates = options.dtype == Some(DType::I64) && step.real().abs() >= 1.0;
    let [start, end, step] = [start, end, step].map(|bound| match bound {
        Scalar::Float(x) if truncates && x.is_finite() => Scalar::Int(x as i128),
        _ => bound,
    });
    Tensor::arange(start, end, step, options)
}

fn eye(rows: i64, columns: i64, options: Options) -> Result<Tensor> {
    let sizes = checked_sizes(&[rows, columns])?;
    Tensor::eye(sizes[0], sizes[1], options)
}

/// Checks the names before `make` can draw from a generator.
pub(crate) fn new_named(
    size: &[i64],
    names: Option<&[Name]>,
    make: impl FnOnce(&[usize]) -> Result<Tensor>,
) -> Result<Tensor> {
    names.map_or(Ok(()), |names| check_names(names, size.len()))?;
    make(&checked_sizes(size)?)?.named(names)
}

ops! {
    /// Uninitialised values.
    empty(size: Spread<Ints>; options: Options, memory_format: Option<MemoryFormat> = None) [Function, Out] => {
        let layout = Geometry::contiguous(&checked_sizes(size)?)?;
        let format = memory_format.unwrap_or(MemoryFormat::Contiguous);
        options.allocate(layout.packed_as(format)?).map(Tensor::from_snapshot)
    };
    /// Uninitialised values with the given strides.
    empty_strided(size: Ints, stride: Ints; options: Options) [Function]
        => options.allocate(geometry(size, stride, 0)?).map(Tensor::from_snapshot);
    /// Uninitialised values of this tensor's dtype and device, with the given strides.
    new_empty_strided(input: Tensor, size: Ints, stride: Ints; options: Options) [Method, BatchedAlike, NamesOwn]
        => options.or_like(input).allocate(geometry(size, stride, 0)?).map(Tensor::from_snapshot);
    /// Uninitialised values whose dimensions lie in memory in the order of `physical_layout`, outermost first.
    empty_permuted(size: Ints, physical_layout: Ints; options: Options) [Function] => {
        let (sizes, dims) = (checked_sizes(size)?, 0..size.len() as i64);
        let places = dims.filter_map(|dim| physical_layout.iter().position(|&own| own == dim)).collect::<Vec<_>>();
        let is_order = places.len() == sizes.len() && physical_layout.len() == sizes.len();
        ensure!(is_order, Runtime, "expected an order of {} dimensions, got {physical_layout:?}", sizes.len());
        let stored = physical_layout.iter().map(|&dim| sizes[dim as usize]).collect::<Vec<_>>();
        let packed = Geometry::contiguous(&stored)?;
        let strides = places.iter().map(|&place| packed.strides()[place]).collect::<Vec<_>>();
        options.allocate(Geometry::new(&sizes, &strides, 0)?).map(Tensor::from_snapshot)
    };
    /// Zeros.
    zeros(size: Spread<Ints>; options: Options) [Function, Out] => match options.layout {
        crate::Layout::Strided => Tensor::full_inlined(&checked_sizes(size)?, 0.into(), options),
        layout => Tensor::sparse_zeros(layout, &checked_sizes(size)?, size.len(), options),
    };
    /// Ones.
    ones(size: Spread<Ints>; options: Options) [Function, Out]
        => Tensor::full_inlined(&checked_sizes(size)?, 1.into(), options);
    /// One value throughout, which decides the dtype unless that is given.
    full(size: Ints, fill_value: Scalar; options: Options) [Function, Out]
        => full(size, fill_value, options.or_dtype(fill_value.dtype()));
    /// A 0-dim tensor, of the default floating-point dtype unless given another.
    scalar_tensor(s: Scalar; options: Options) [Function] => full(&[], s, options);
    /// Uninitialised values, like `input` in whatever is not given.
    empty_like(input: Tensor; options: Options, memory_format: Option<MemoryFormat> = None) [Function, BatchedAlike, NamesKeep]
        => options.or_like(input).allocate(input.layout_like(memory_format)?).map(Tensor::from_snapshot);
    /// Zeros, like `input` in whatever is not given.
    zeros_like(input: Tensor; options: Options, memory_format: Option<MemoryFormat> = None) [Function, BatchedAlike, NamesKeep]
        => full_like(input, 0, options, memory_format);
    /// Ones, like `input` in whatever is not given.
    ones_like(input: Tensor; options: Options, memory_format: Option<MemoryFormat> = None) [Function, BatchedAlike, NamesKeep]
        => full_like(input, 1, options, memory_format);
    /// One value throughout, like `input` in whatever is not given.
    full_like(input: Tensor, fill_value: Scalar; options: Options, memory_format: Option<MemoryFormat> = None)
        [Function, BatchedAlike, NamesKeep] => full_like(input, fill_value, options, memory_format);
    /// Uninitialised values of this tensor's dtype and device.
    new_empty(input: Tensor, size: Spread<Ints>; options: Options) [Method, BatchedAlike, NamesOwn]
        => Tensor::empty(&checked_sizes(size)?, options.or_like(input));
    /// Zeros of this tensor's dtype and device.
    new_zeros(input: Tensor, size: Spread<Ints>; options: Options) [Method, BatchedAlike, NamesOwn]
        => full(size, 0, options.or_like(input));
    /// Ones of this tensor's dtype and device.
    new_ones(input: Tensor, size: Spread<Ints>; options: Options) [Method, BatchedAlike, NamesOwn]
        => full(size, 1, options.or_like(input));
    /// One value throughout, of this tensor's dtype and device.
    new_full(input: Tensor, size: Ints, fill_value: Scalar; options: Options) [Method, BatchedAlike, NamesOwn]
        => full(size, fill_value, options.or_like(input));
    /// The identity matrix.
    eye(n: i64; options: Options) [Function, Out] => eye(n, n, options);
    /// An `n` by `m` matrix with ones on its diagonal.
    eye(n: i64, m: i64; options: Options) [Function, Out] => eye(n, m, options);
    /// The values from 0 up to, but not including, `end`.
    arange(end: Scalar; step: Scalar = 1, options: Options) [Function, Out]
        => arange(0.into(), end, step, options);
    /// The values from `start` up to, but not including, `end`, `step` apart.
    arange(start: Scalar, end: Scalar, step: Scalar = 1; options: Options) [Function, Out]
        => arange(start, end, step, options);
    /// `steps` evenly spaced values from `start` to `end`.
    linspace(start: Scalar, end: Scalar, steps: i64; options: Options) [Function, Out]
        => Tensor::linspace(start, end, steps, options);
    /// `base` to the power of `steps` evenly spaced values from `start` to `end`.
    logspace(start: Scalar, end: Scalar, steps: i64, base: f64 = 10.0; options: Options) [Function, Out]
        => Tensor::logspace(start, end, steps, base, options);
    /// The same with 0-dim tensors for the ends, which `vmap` may have batched.
    linspace(start: Operand, end: Operand, steps: i64; options: Options) [Function, Out]
        => Tensor::spaced_between([start, end], steps, None, options);
    /// The same with 0-dim tensors for the ends, which `vmap` may have batched.
    logspace(start: Operand, end: Operand, steps: i64, base: f64 = 10.0; options: Options) [Function, Out]
        => Tensor::spaced_between([start, end], steps, Some(base), options);
    /// Uninitialised values with named dimensions.
    empty(size: Spread<Ints>; names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Tensor::empty(sizes, options));
    /// Zeros with named dimensions.
    zeros(size: Spread<Ints>; names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Tensor::full(sizes, 0.into(), options));
    /// Ones with named dimensions.
    ones(size: Spread<Ints>; names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Tensor::full(sizes, 1.into(), options));
    /// One value throughout, with named dimensions.
    full(size: Ints, fill_value: Scalar; names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Tensor::full(sizes, fill_value, options.or_dtype(fill_value.dtype())));
}
