//! Cutting a tensor into several views.

use crate::registry::table::prelude::*;

ops! {
    /// Every position along `dim`, without that dimension.
    unbind(input: Tensor, dim: Dim = 0) -> [_] [Function, Method, NamesReduce] => input.unbind(dim);
    /// Pieces of one size along `dim`; the last may be shorter.
    split(input: Tensor, split_size: i64, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.split(split_size, dim);
    /// Pieces of the given sizes along `dim`.
    split(input: Tensor, split_size: Ints, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.split_with_sizes(split_size, dim);
    /// Pieces of one size along `dim`; the last may be shorter.
    split(tensor: Tensor, split_size_or_sections: i64, dim: Dim = 0) -> [_] [Function, NamesKeep]
        => tensor.split(split_size_or_sections, dim);
    /// Pieces of the given sizes along `dim`.
    split(tensor: Tensor, split_size_or_sections: Ints, dim: Dim = 0) -> [_] [Function, NamesKeep]
        => tensor.split_with_sizes(split_size_or_sections, dim);
    /// Pieces of the given sizes along `dim`.
    split_with_sizes(input: Tensor, split_sizes: Ints, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.split_with_sizes(split_sizes, dim);
    /// Like `split`, but autograd lets the pieces be changed in place, and does not tell `input` of it.
    unsafe_split(input: Tensor, split_size: i64, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.split(split_size, dim).map(Tensor::unlinked);
    /// Like `split_with_sizes`, but autograd lets the pieces be changed in place, and does not tell `input` of it.
    unsafe_split_with_sizes(input: Tensor, split_sizes: Ints, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.split_with_sizes(split_sizes, dim).map(Tensor::unlinked);
    /// At most `chunks` pieces of one size; the last may be shorter.
    chunk(input: Tensor, chunks: i64, dim: Dim = 0) -> [_] [Function, Method, NamesKeep] => input.chunk(chunks, dim);
    /// Like `chunk`, but autograd lets the pieces be changed in place, and does not tell `input` of it.
    unsafe_chunk(input: Tensor, chunks: i64, dim: Dim = 0) -> [_] [Function, Method, NamesKeep]
        => input.chunk(chunks, dim).map(Tensor::unlinked);
}
