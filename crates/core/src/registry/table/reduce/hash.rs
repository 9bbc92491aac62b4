//! Hashes of values.

use crate::registry::table::prelude::*;

ops! {
    /// The exclusive or of the elements' bits, each widened to 64, as `uint64`. Their order makes no difference.
    hash_tensor(input: Tensor, dim: Option<Ints> = None; keepdim: bool = False, mode: i64 = 0)
        [Function, Method, Out] => {
        ensure!(mode == 0, Runtime, "expected mode 0, the only one, got {mode}");
        input.xor_hash(dim.unwrap_or(&[]), keepdim)
    };
}
