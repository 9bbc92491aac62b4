//! What a tensor says of its shape, dtype and memory.

use crate::ops::result_type;
use crate::registry::table::prelude::*;

ops! {
    /// The number of dimensions.
    dim | ndimension(input: Tensor) -> int [Method, AnyLayout] => Ok(input.ndim());
    /// The number of dimensions.
    ndim(input: Tensor) -> int [Property, AnyLayout] => Ok(input.ndim());
    /// The number of elements.
    numel | nelement(input: Tensor) -> int [Function, Method, AnyLayout] => Ok(input.numel());
    /// The size of one dimension.
    size(input: Tensor, dim: Dim) -> int [Method, Hidden, AnyLayout] => input.size(dim);
    /// The stride of one dimension.
    stride(input: Tensor, dim: Dim) -> int [Method, Hidden] => input.stride(dim).map(|stride| stride as i64);
    /// The bytes in one element.
    element_size(input: Tensor) -> int [Method, AnyLayout] => Ok(input.dtype().size());
    /// The bytes in one element.
    itemsize(input: Tensor) -> int [Property, AnyLayout] => Ok(input.dtype().size());
    /// The bytes in all the elements.
    nbytes(input: Tensor) -> int [Property] => Ok(Scalar::Int(input.numel() as i128 * input.dtype().size() as i128));
    /// Where the first element lies in the storage, in elements.
    storage_offset(input: Tensor) -> int [Method] => Ok(input.meta().data.geometry.offset());
    /// Whether the elements lie with no gaps, in row-major order or that of `memory_format`.
    is_contiguous(input: Tensor; memory_format: Option<MemoryFormat> = None) -> bool [Method]
        => Ok(input.has_format(memory_format.unwrap_or(MemoryFormat::Contiguous)));
    /// Whether the dtype is a real floating-point one.
    is_floating_point(input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(input.dtype().is_float());
    /// Whether the dtype is complex.
    is_complex(input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(input.dtype().is_complex());
    /// Whether the dtype has negative values.
    is_signed(input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(input.dtype().is_signed());
    /// Whether this is a conjugate view.
    is_conj(input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(input.is_conj());
    /// Whether both show the same elements of the same storage.
    is_set_to(input: Tensor, tensor: Tensor) -> bool [Method]
        => Ok(input.storage().id() == tensor.storage().id() && input.geometry() == tensor.geometry());
    /// The only element, as a Python number.
    item(input: Tensor) -> Number [Method] => input.item();
    /// The dtype that arithmetic on the two gives.
    result_type(tensor: Operand, other: Operand) -> dtype [Function] => result_type(&[tensor, other]);
    /// The smallest dtype that holds both.
    promote_types(type1: DType, type2: DType) -> dtype [Function] => type1.promote(type2);
    /// Whether a result of one dtype may be stored in another without an explicit conversion.
    can_cast(from_: DType, to: DType) -> bool [Function] => Ok(from_.can_cast(to));
    /// The index of the tensor's GPU, or -1.
    get_device(input: Tensor) -> int [Function, Method, AnyLayout] => Ok(input.device().index().map_or(-1, i64::from));
    /// Whether the only element is not zero.
    is_nonzero(input: Tensor) -> bool [Function, Method] => input.item().map(Scalar::is_nonzero);
    /// Whether both have the same shape.
    is_same_size(input: Tensor, other: Tensor) -> bool [Function, Method, AnyLayout]
        => Ok(input.sizes() == other.sizes());
    /// False: rtensor has no negated views.
    is_neg(_input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(false);
    /// False: tensors made under `inference_mode` are ordinary ones.
    is_inference(_input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(false);
    /// False: a tensor lies on one device.
    is_distributed(_input: Tensor) -> bool [Function, Method, AnyLayout] => Ok(false);
}
