//! Einstein summation.

use crate::ops::einsum;
use crate::registry::autocast;
use crate::registry::table::prelude::*;

ops! {
    /// Sums products as an equation such as "bij,bjk->bik" says.
    einsum(equation: Str, operands: Spread<Tensors>) [Function] => einsum(equation, operands, autocast::matmul);
}
