//! Logical and bitwise operators.

use crate::dtype::Bool;
use crate::formula::kernels;

pointwise! {
    LOGICAL_NOT logical_not(x): Logical, 1 [Bool => Bool::new(!x.get())] "!x" [];
    LOGICAL_AND logical_and(x, y): Logical, 1 [Bool => Bool::new(x.get() & y.get())] "x && y" [];
    LOGICAL_OR logical_or(x, y): Logical, 1 [Bool => Bool::new(x.get() | y.get())] "x || y" [];
    LOGICAL_XOR logical_xor(x, y): Logical, 1 [Bool => Bool::new(x.get() ^ y.get())] "x != y" [];

    BITWISE_NOT bitwise_not(x): Common, 1 [Integer => !x, Bool => Bool::new(!x.get())] "invert_bits(x)" [];
    BITWISE_AND bitwise_and(x, y): Common, 1 [Integer => x & y, Bool => Bool::new(x.get() & y.get())] "x & y" [];
    BITWISE_OR bitwise_or(x, y): Common, 1 [Integer => x | y, Bool => Bool::new(x.get() | y.get())] "x | y" [];
    BITWISE_XOR bitwise_xor(x, y): Common, 1 [Integer => x ^ y, Bool => Bool::new(x.get() ^ y.get())] "x ^ y" [];
    // A negative count, like one beyond the width, shifts every bit out.
    LEFT_SHIFT bitwise_left_shift(x, y): Exact, 1 [Integer => x.unbounded_shl(shift_count(y))] "shift_left(x, y)" [];
    RIGHT_SHIFT bitwise_right_shift(x, y): Exact, 1 [Integer => x.unbounded_shr(shift_count(y))] "shift_right(x, y)" [];
}

#[inline(always)]
fn shift_count(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
