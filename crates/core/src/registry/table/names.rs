//! The overloads that give dimensions names.

use super::prelude::*;
use crate::geometry::{DimSet, wrap_dim};
use crate::tensor::names::{Name, check_names};

/// Checks the names before `make` can draw from a generator.
fn new_named(size: &[i64], names: Option<&[Name]>, make: impl FnOnce(&[usize]) -> Result<Tensor>) -> Result<Tensor> {
    names.map_or(Ok(()), |names| check_names(names, size.len()))?;
    make(&checked_sizes(size)?)?.named(names)
}

fn flatten(input: &Tensor, first: i64, last: i64, name: Name) -> Result<Tensor> {
    let (result, mut names) = (input.flatten(first, last)?, input.names());
    names.resize(names.len().max(1), None);
    names.splice(wrap_dim(first, input.ndim())?..=wrap_dim(last, input.ndim())?, [name]);
    result.reshaped(&result.sizes())?.named(Some(&names))
}

fn unflatten(input: &Tensor, dim: i64, parts: &[(Name, i64)]) -> Result<Tensor> {
    let (part_names, sizes): (Vec<Name>, Vec<i64>) = parts.iter().cloned().unzip();
    let (result, dim, mut names) = (input.unflatten(dim, &sizes)?, wrap_dim(dim, input.ndim())?, input.names());
    names.splice(dim..=dim, part_names);
    result.named(Some(&names))
}

ops! {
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
    /// Uniform values with named dimensions.
    rand(size: Spread<Ints>; generator: Option<Generator> = None, names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Generator::or_global(generator).rand(sizes, options));
    /// Standard normal values with named dimensions.
    randn(size: Spread<Ints>; generator: Option<Generator> = None, names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Generator::or_global(generator).randn(sizes, options));

    /// Joins a range of dimensions into one called `out_dim`.
    flatten(input: Tensor, start_dim: Dim, end_dim: Dim, out_dim: Str) [Function, Method]
        => flatten(input, start_dim, end_dim, Some(out_dim.into()));
    /// Joins neighbouring dimensions into one called `out_dim`.
    flatten(input: Tensor, dims: Dims, out_dim: Str) [Function, Method] => {
        let are_neighbours = !dims.is_empty() && dims.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        ensure!(are_neighbours, Runtime, "expected neighbouring dimensions in order, got those at {dims:?}");
        flatten(input, dims[0], dims[dims.len() - 1], Some(out_dim.into()))
    };
    /// Replaces two dimensions with a diagonal called `outdim`, which goes last.
    diagonal(input: Tensor; outdim: Str, dim1: Dim, dim2: Dim, offset: i64 = 0) [Function, Method] => {
        let (diagonal, taken) = (input.diagonal(offset, dim1, dim2)?, DimSet::new(&[dim1, dim2], input.ndim())?);
        let kept = input.names().into_iter().enumerate().filter(|(dim, _)| !taken.contains(*dim));
        diagonal.named(Some(&kept.map(|(_, name)| name).chain([Some(outdim.into())]).collect::<Vec<_>>()))
    };
    /// Splits one dimension into several, each given as a name and a size.
    unflatten(input: Tensor, dim: Dim, sizes: NamedSizes) [Function, Method] => unflatten(input, dim, sizes);
}
