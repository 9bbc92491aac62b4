//! The matrix product, on raw strided memory.
//!
//! Shape and strides alone choose the path and the order of every sum. Threads only share out the results, so the
//! bits do not depend on their number.

mod blocked;
pub mod complex;
mod deep;
mod dots;
mod element;
mod kept;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod prepacked;
#[cfg(test)]
mod tests;
mod tile;
pub mod tiny;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::backend::cpu::chain::Epilogue;
use crate::formula::simd::Level;
use crate::parallel;
use crate::strided::Snapshot;
pub use blocked::sums_alike_transposed;
pub use dots::multiply_short as multiply_by_dots;
pub use element::GemmElement;
pub use kept::try_multiply as try_gemm_kept;
pub use pack::{Panels, copy as copy_block};
pub use prepacked::Block;
pub use tile::TILE_ROWS;
pub use vector::{Dividing, FloatVector, MAX_LANES, Portable, Vector, lane_total, prefetch};

/// Strides count elements and may have any value.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    pub ptr: *mut T,
    pub row_stride: isize,
    pub col_stride: isize,
}

// SAFETY: a matrix is only an address. The unsafe code that follows it answers for races.
unsafe impl<T: Sync> Sync for Matrix<T> {}

impl<T: Copy> Matrix<T> {
    pub fn of(operand: &Snapshot) -> Self {
        Matrix { ptr: operand.ptr().cast(), row_stride: operand.strides[0], col_stride: operand.strides[1] }
    }

    #[inline(always)]
    pub fn row_major(ptr: *mut T, row_stride: usize) -> Self {
        Matrix { ptr, row_stride: row_stride as isize, col_stride: 1 }
    }

    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut T {
        self.ptr.wrapping_offset(row as isize * self.row_stride + col as isize * self.col_stride)
    }

    #[inline(always)]
    pub fn starting_at(self, row: usize, col: usize) -> Self {
        Matrix { ptr: self.at(row, col), ..self }
    }

    #[inline(always)]
    pub fn cast<U>(self) -> Matrix<U> {
        Matrix { ptr: self.ptr.cast(), row_stride: self.row_stride, col_stride: self.col_stride }
    }

    #[inline(always)]
    pub fn shifted(self, bytes: isize) -> Self {
        Matrix { ptr: self.ptr.wrapping_byte_offset(bytes), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Matrix { ptr: self.ptr, row_stride: self.col_stride, col_stride: self.row_stride }
    }
}

/// `c` is `m` by `n`, `a` is `m` by `k`, and `b` is `k` by `n`.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// How a finished sum enters `c`.
#[derive(Clone, Copy)]
struct Update<T> {
    alpha: T,
    accumulate: bool,
}

impl<T: GemmElement> Update<T> {
    /// # Safety
    /// `c` is writable, and initialised when accumulating.
    #[inline(always)]
    unsafe fn apply(self, c: *mut T, sum: T) {
        let scaled = sum.times(self.alpha);
        // SAFETY: the caller's promise.
        unsafe { c.write(if self.accumulate { scaled.plus(*c) } else { scaled }) }
    }
}

/// The arguments of [`gemm`]. Every unsafe function that takes one has `gemm`'s contract.
#[derive(Clone, Copy)]
struct Product<'a, T> {
    shape: Shape,
    batches: usize,
    update: Update<T>,
    given: &'a (dyn Fn(usize) -> [Matrix<T>; 3] + Sync),
    is_transposed: bool,
    /// What is added to the sums of each batch element. Only `blocked` takes it.
    bias: Option<&'a (dyn Fn(usize) -> Matrix<T> + Sync)>,
    /// Of a result that the `c`s make up. Only `blocked` takes it.
    epilogue: Option<&'a Epilogue<'a>>,
    /// Whether `b` is as [`pack::complex_panels`] reads it. Only `blocked` takes that.
    has_complex_b: bool,
}

impl<'a, T: Copy> Product<'a, T> {
    fn new(
        shape: Shape,
        batches: usize,
        update: Update<T>,
        given: &'a (dyn Fn(usize) -> [Matrix<T>; 3] + Sync),
    ) -> Self {
        Product {
            shape,
            batches,
            update,
            given,
            is_transposed: false,
            bias: None,
            epilogue: None,
            has_complex_b: false,
        }
    }

    /// The same product, read as `c.T = b.T @ a.T`.
    fn transposed(self) -> Self {
        let Shape { m, n, k } = self.shape;
        Product { shape: Shape { m: n, n: m, k }, is_transposed: !self.is_transposed, ..self }
    }

    fn bias(&self, batch: usize) -> Option<Matrix<T>> {
        self.bias.map(|bias| if self.is_transposed { bias(batch).transposed() } else { bias(batch) })
    }

    /// `[c, a, b]`. The stride of a size-1 dimension is arbitrary, so it reads as contiguous.
    fn operands(&self, batch: usize) -> [Matrix<T>; 3] {
        let Shape { n, k, .. } = self.shape;
        let [c, a, b] = (self.given)(batch);
        let [c, a, b] = if self.is_transposed { [c.transposed(), b.transposed(), a.transposed()] } else { [c, a, b] };
        let tidy = |matrix: Matrix<T>, cols| if cols == 1 { Matrix { col_stride: 1, ..matrix } } else { matrix };
        [tidy(c, n), tidy(a, k), tidy(b, n)]
    }

    /// In the units of [`crate::parallel::PARALLEL_WORK`]: the arithmetic, plus one pass over the operands.
    fn work(&self) -> usize {
        let Shape { m, n, k } = self.shape;
        let products_per_unit = if Level::current() == Level::Avx512 { 8 } else { 2 };
        let arithmetic = (m * n).saturating_mul(k) / products_per_unit;
        let elements = arithmetic.saturating_add(m * n).saturating_add((m + n).saturating_mul(k));
        elements.saturating_mul(self.batches).saturating_mul(size_of::<T>() / size_of::<f32>())
    }
}

/// Sets `c = alpha * a @ b` for each batch element, plus the old `c` if `accumulate`. Otherwise `c` is never read.
/// `operands(i)` gives `[c, a, b]` of element `i`, with the same strides for every `i`.
///
/// # Safety
/// Every element that the shape and strides address is valid. The `c`s overlap neither the inputs, each other nor
/// themselves.
pub unsafe fn gemm<T: GemmElement>(
    shape: Shape,
    batches: usize,
    alpha: T,
    accumulate: bool,
    operands: &(dyn Fn(usize) -> [Matrix<T>; 3] + Sync),
) {
    // SAFETY: the caller's promise.
    unsafe { gemm_then(shape, batches, alpha, accumulate, operands, None) }
}

/// # Safety
/// As for [`gemm`], and the epilogue is that of the `c`s.
pub unsafe fn gemm_then<T: GemmElement>(
    shape: Shape,
    batches: usize,
    alpha: T,
    accumulate: bool,
    operands: &(dyn Fn(usize) -> [Matrix<T>; 3] + Sync),
    epilogue: Option<&Epilogue>,
) {
    if batches == 0 || shape.m == 0 || shape.n == 0 {
        return;
    }
    // An empty sum is zero even when `alpha` is not finite.
    let alpha = if shape.k == 0 { T::ONE } else { alpha };
    let product = Product { epilogue, ..Product::new(shape, batches, Update { alpha, accumulate }, operands) };
    // SAFETY: the caller's promise, and the current level is one whose features were detected.
    unsafe {
        if tiny::suits(shape) {
            return parallel::for_ranges(batches, tiny::work(shape).saturating_mul(batches), &|batches| {
                batches.for_each(|at| tiny::multiply(shape, (Some(alpha), accumulate), operands(at), (1, [0; 3])))
            });
        }
        #[cfg(target_arch = "x86_64")]
        match Level::current() {
            Level::Avx512 => return multiply::<T::Avx512>(product),
            Level::Avx2 => return multiply::<T::Avx2>(product),
            Level::Baseline => {}
        }
        multiply::<T::Baseline>(product)
    }
}

/// Sets `c = a @ b + bias` for each batch element, unless the shape is too slight or too deep for that, or the rows of
/// the bias are neither contiguous nor constant.
///
/// # Safety
/// As for [`gemm_then`], with a bias of the shape of `c`, and a batch that is not empty.
pub unsafe fn gemm_with_bias<T: GemmElement>(
    shape: Shape,
    batches: usize,
    operands: &(dyn Fn(usize) -> [Matrix<T>; 3] + Sync),
    bias: &(dyn Fn(usize) -> Matrix<T> + Sync),
    epilogue: Option<&Epilogue>,
) -> bool {
    let suits = shape.m.min(shape.n) > tile::TILE_ROWS
        && (1..=deep::MAX_DIRECT_DEPTH).contains(&shape.k)
        && tile::takes_bias(bias(0));
    if suits {
        let update = Update { alpha: T::ONE, accumulate: false };
        let product = Product { bias: Some(bias), epilogue, ..Product::new(shape, batches, update, operands) };
        // SAFETY: the caller's promise, and the vector is one that the processor has.
        unsafe { with_vector!(T, blocked::multiply(product)) }
    }
    suits
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub fn has_paired_products() -> bool {
    #[cfg(target_arch = "aarch64")]
    return false;
    #[cfg(target_arch = "x86_64")]
    {
        Level::current() == Level::Avx512 && std::arch::is_x86_feature_detected!("avx512bf16")
    }
}

/// [`gemm`] where each element of `a` and `b` is two half-precision values that follow each other along `k`.
///
/// # Safety
/// As for [`gemm`]; the shape is not empty, and the processor has AVX2 or NEON. Unless the values are `bfloat16` and
/// [`has_paired_products`] holds, `a` has few rows, and the columns of `b` are contiguous.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub unsafe fn gemm_of_pairs(shape: Shape, is_bf16: bool, alpha: f32, accumulate: bool, operands: [Matrix<f32>; 3]) {
    let given = |_| operands;
    let product = Product::new(shape, 1, Update { alpha, accumulate }, &given);
    #[cfg(target_arch = "aarch64")]
    let (multiply, product): (unsafe fn(Product<f32>), _) =
        (if is_bf16 { dots::multiply::<neon::Bf16x8> } else { dots::multiply::<neon::F16x8> }, product.transposed());
    #[cfg(target_arch = "x86_64")]
    let (multiply, product): (unsafe fn(Product<f32>), _) = match (has_paired_products(), is_bf16) {
        (true, true) => (multiply::<x86::Bf16x32>, product),
        (true, false) => (dots::multiply::<x86::F16x32>, product.transposed()),
        (false, true) => (dots::multiply::<x86::Bf16x16>, product.transposed()),
        (false, false) => (dots::multiply::<x86::F16x16>, product.transposed()),
    };
    // SAFETY: the caller's promise.
    unsafe { if shape.k > deep::MAX_DIRECT_DEPTH { deep::multiply(product, multiply) } else { multiply(product) } }
}

unsafe fn multiply<V: Vector>(product: Product<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe {
        if product.shape.k > deep::MAX_DIRECT_DEPTH {
            deep::multiply(product, multiply::<V>)
        } else if let Some(product) = [product, product.transposed()].into_iter().find(dots::suits) {
            dots::multiply::<V>(product)
        } else {
            blocked::multiply::<V>(product)
        }
    }
}

/// One product on this thread with no packing, for operands that are in cache. Those of `b` are contiguous rows.
///
/// # Safety
/// As for [`gemm`]; the shape is not empty, and the processor has `V`'s instruction set.
pub unsafe fn multiply_in_place<V: Vector>(
    shape: Shape,
    alpha: V::Element,
    accumulate: bool,
    [c, a, b]: [Matrix<V::Element>; 3],
) {
    // SAFETY: the caller's promise.
    unsafe { multiply_panels::<V>(shape, alpha, accumulate, [c, a], Panels { first: b, stride: V::TILE_COLS }, None) }
}

/// [`multiply_in_place`] for a `b` that lies in panels. `bias` has an element to add to each row.
///
/// # Safety
/// As for [`multiply_in_place`].
#[inline]
pub unsafe fn multiply_panels<V: Vector>(
    shape: Shape,
    alpha: V::Element,
    accumulate: bool,
    [c, a]: [Matrix<V::Element>; 2],
    b: Panels<V::Element>,
    bias: Option<*mut V::Element>,
) {
    let update = Update { alpha, accumulate };
    for (row, m) in blocks(shape.m, tile::TILE_ROWS) {
        let (shape, c, a) = (Shape { m, ..shape }, c.starting_at(row, 0), a.starting_at(row, 0));
        let bias = bias.map(|bias| Matrix { ptr: bias.wrapping_add(row), row_stride: 1, col_stride: 0 });
        // SAFETY: the caller's promise.
        unsafe { tile::multiply::<V>(&tile::Strip { shape, update, c, a, b, bias }) }
    }
}

/// The consecutive blocks of at most `step` that cover `0..len`, each as its start and length.
#[inline(always)]
pub fn blocks(len: usize, step: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + step));
    starts.take_while(move |&start| start < len).map(move |start| (start, step.min(len - start)))
}
