//! Logical and bitwise operators.

use crate::backend::cpu::kernels;
use crate::dtype::Bool;

pointwise! {
    LOGICAL_NOT logical_not(x): Logical, 1 [Bool => Bool::new(!x.get())] [];
    LOGICAL_AND logical_and(x, y): Logical, 1 [Bool => Bool::new(x.get() & y.get())] [];
    LOGICAL_OR logical_or(x, y): Logical, 1 [Bool => Bool::new(x.get() | y.get())] [];
    LOGICAL_XOR logical_xor(x, y): Logical, 1 [Bool => Bool::new(x.get() ^ y.get())] [];

    BITWISE_NOT bitwise_not(x): Common, 1 [Integer => !x, Bool => Bool::new(!x.get())] [];
    BITWISE_AND bitwise_and(x, y): Common, 1 [Integer => x & y, Bool => Bool::new(x.get() & y.get())] [];
    BITWISE_OR bitwise_or(x, y): Common, 1 [Integer => x | y, Bool => Bool::new(x.get() | y.get())] [];
    BITWISE_XOR bitwise_xor(x, y): Common, 1 [Integer => x ^ y, Bool => Bool::new(x.get() ^ y.get())] [];
    // A negative count, like one beyond the width, shifts every bit out.
    LEFT_SHIFT bitwise_left_shift(x, y): Exact, 1 [Integer => x.unbounded_shl(shift_count(y))] [];
    RIGHT_SHIFT bitwise_right_shift(x, y): Exact, 1 [Integer => x.unbounded_shr(shift_count(y))] [];
}

#[inline(always)]
fn shift_count(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
