//! Products of groups of different sizes.

use crate::registry::table::prelude::*;

fn grouped(
    a: &Tensor,
    b: &Tensor,
    ends: Option<&Tensor>,
    bias: Option<&Tensor>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    ensure!(bias.is_none(), Runtime, "expected bias=None, got a tensor: add it to the result");
    a.check_same_dtype(b)?;
    let dtype = dtype.unwrap_or(a.dtype());
    dtype.check_float().and(a.dtype().check_float())?;
    let wide = a.dtype().promote(dtype)?;
    a.to_dtype(wide)?.grouped_matmul(&b.to_dtype(wide)?, ends)?.to_dtype(dtype)
}

ops! {
    /// A matrix product for each group. A 3-dim factor has a matrix for each, and a 2-dim one is cut at `offs`.
    grouped_mm(
        mat_a: Tensor, mat_b: Tensor; offs: Option<Tensor> = None, bias: Option<Tensor> = None,
        out_dtype: Option<DType> = None
    ) [Functional] => grouped(mat_a, mat_b, offs, bias, out_dtype);
    /// `nn.functional.grouped_mm`.
    _grouped_mm(
        input: Tensor, mat2: Tensor, offs: Option<Tensor> = None, bias: Option<Tensor> = None,
        out_dtype: Option<DType> = None
    ) [Function] => grouped(input, mat2, offs, bias, out_dtype);
}
