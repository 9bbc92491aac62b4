use std::fmt::Debug;

use super::vector::Portable;
use super::*;
use crate::parallel;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// A batch of strided matrices, and the memory under them.
#[derive(Clone)]
struct Batch<T> {
    data: Vec<T>,
    origin: usize,
    strides: [isize; 3],
}

impl<T: Copy> Batch<T> {
    /// `may_overlap` admits the broadcast layouts.
    fn random(random: &mut Random, sizes: [usize; 3], may_overlap: bool, value: fn(&mut Random) -> T) -> Self {
        let [batches, rows, cols] = sizes.map(|size| size.max(1) as isize);
        let dense = [(cols, 1), (1, rows)];
        let others = [(cols + 3, 1), (1, rows + 5), (2 * cols, 2), (-cols, 1), (-1, -rows), (0, 1), (1, 0), (0, 0)];
        let layouts = random.pick(&[&dense[..], &others[..if may_overlap { 8 } else { 5 }]]);
        let (row_stride, col_stride) = random.pick(layouts);
        let reach = [(rows - 1) * row_stride, (cols - 1) * col_stride];
        let span = reach[0].abs() + reach[1].abs() + 1;
        let data = (0..batches * span).map(|_| value(random)).collect();
        Batch { data, origin: -(reach[0].min(0) + reach[1].min(0)) as usize, strides: [span, row_stride, col_stride] }
    }

    fn index(&self, place: [usize; 3]) -> usize {
        let offset = |dim: usize| place[dim] as isize * self.strides[dim];
        self.origin.wrapping_add_signed(offset(0) + offset(1) + offset(2))
    }

    fn first(&mut self) -> (Matrix<T>, usize) {
        let [span, row_stride, col_stride] = self.strides;
        (Matrix { ptr: self.data.as_mut_ptr().wrapping_add(self.origin), row_stride, col_stride }, span as usize)
    }
}

#[derive(Clone)]
struct Case<T> {
    shape: Shape,
    batches: usize,
    update: Update<T>,
    operands: [Batch<T>; 3],
}

type Multiply<T> = unsafe fn(Product<T>);

unsafe fn public<T: GemmElement>(Product { shape, batches, update, given, .. }: Product<T>) {
    // SAFETY: the caller's promise.
    unsafe { gemm(shape, batches, update.alpha, update.accumulate, given) }
}

impl<T: GemmElement> Case<T> {
    fn random(random: &mut Random, [m, n, k]: [usize; 3], value: fn(&mut Random) -> T) -> Self {
        let batches = random.pick(&[1, 1, 3]);
        let update = Update { alpha: value(random), accumulate: random.pick(&[false, true]) };
        let operands = [(m, n, false), (m, k, true), (k, n, true)]
            .map(|(rows, cols, is_input)| Batch::random(random, [batches, rows, cols], is_input, value));
        Case { shape: Shape { m, n, k }, batches, update, operands }
    }

    /// All the memory under `c`, gaps included.
    fn result(mut self, multiply: Multiply<T>) -> Vec<T> {
        let firsts = self.operands.each_mut().map(Batch::first);
        let operands =
            |batch| firsts.map(|(first, span)| Matrix { ptr: first.ptr.wrapping_add(batch * span), ..first });
        // SAFETY: each batch owns the memory that its strides reach, and the tests choose only supported vectors.
        unsafe { multiply(Product::new(self.shape, self.batches, self.update, &operands)) };
        std::mem::take(&mut self.operands[0].data)
    }

    fn expected(&self) -> Vec<T> {
        let (Shape { m, n, k }, [c, a, b]) = (self.shape, &self.operands);
        let mut result = c.data.clone();
        for index in 0..self.batches * m * n {
            let (batch, row, col) = (index / (m * n), index / n % m, index % n);
            let term = |step| a.data[a.index([batch, row, step])].times(b.data[b.index([batch, step, col])]);
            let sum = (0..k).map(term).fold(T::ZERO, T::plus).times(self.update.alpha);
            let target = &mut result[c.index([batch, row, col])];
            *target = if self.update.accumulate { target.plus(sum) } else { sum };
        }
        result
    }
}

/// Shapes that reach each path and cross each block boundary.
const LARGE: [[usize; 3]; 11] = [
    [1, 1, 20000],
    [3, 2, 8193],
    [8, 9, 12288],
    [2, 9, 8200],
    [1, 700, 300],
    [301, 3, 129],
    [5, 333, 530],
    [16, 200, 600],
    [13, 530, 1024],
    [110, 70, 140],
    [64, 64, 64],
];

/// The values keep all sums exact, so that their order does not matter.
fn check<T: GemmElement + PartialEq + Debug>(multipliers: &[Multiply<T>], value: fn(&mut Random) -> T) {
    let random = &mut Random(1);
    for round in 0..400 {
        let small = [1 + random.below(20), 1 + random.below(135), random.pick(&[1, 2, 7, 16, 33, 70])];
        let case = Case::random(random, if round < 2 * LARGE.len() { LARGE[round / 2] } else { small }, value);
        let expected = case.expected();
        for (index, &multiply) in multipliers.iter().enumerate() {
            let strides = case.operands.each_ref().map(|batch| batch.strides);
            assert!(case.clone().result(multiply) == expected, "multiplier {index}, {:?}, {strides:?}", case.shape);
        }
    }
}

fn every_level<T: GemmElement>() -> Vec<Multiply<T>> {
    let mut all: Vec<Multiply<T>> = vec![public, multiply::<T::Baseline>];
    #[cfg(target_arch = "x86_64")]
    all.extend([multiply::<T::Avx2> as Multiply<T>, multiply::<T::Avx512>]);
    all.truncate(1 + Level::supported().len());
    all
}

#[test]
fn matches_the_naive_product() {
    check::<f32>(&every_level(), |random| random.below(9) as f32 - 4.0);
    check::<f64>(&every_level(), |random| random.below(2001) as f64 - 1000.0);
    check::<i32>(&every_level(), |random| (random.below(1 << 30) as i32).wrapping_mul(0x1234_5679));
    check::<i64>(&every_level(), |random| (random.below(1 << 30) as i64).wrapping_mul(0x1234_5678_9abc_def1));
}

#[test]
fn avx512_geometry_is_right_on_any_processor() {
    check::<f32>(&[multiply::<Portable<f32, 16, 4>>], |random| random.below(9) as f32 - 4.0);
}

#[test]
fn dense_operands_in_every_transposition() {
    let random = &mut Random(4);
    for (sizes, transposed) in LARGE.into_iter().flat_map(|sizes| (0..4).map(move |bits| (sizes, bits))) {
        let [m, n, k] = sizes;
        let operands =
            [(m, n, 0), (m, k, transposed & 1), (k, n, transposed & 2)].map(|(rows, cols, transposed)| Batch {
                data: (0..rows * cols).map(|_| random.below(9) as f32 - 4.0).collect(),
                origin: 0,
                strides: if transposed == 0 { [0, cols as isize, 1] } else { [0, 1, rows as isize] },
            });
        let update = Update { alpha: 2.0, accumulate: true };
        let case = Case { shape: Shape { m, n, k }, batches: 1, update, operands };
        assert!(case.expected() == case.result(public), "{sizes:?}, {transposed}");
    }
}

#[test]
fn empty_and_tiny_shapes() {
    let random = &mut Random(2);
    for _ in 0..500 {
        let sizes = [(); 3].map(|()| random.below(6));
        let case = Case::random(random, sizes, |random| random.below(9) as f32 - 4.0);
        assert_eq!(case.expected(), case.result(public));
    }
}

#[test]
fn bits_do_not_depend_on_the_thread_count() {
    let (random, original) = (&mut Random(3), parallel::num_threads());
    for sizes in LARGE.repeat(2) {
        let case = Case::random(random, sizes, |random| random.below(1 << 24) as f32 / 1e7 - 0.8);
        let results = [1, 2, 3, 7].map(|threads| {
            parallel::set_num_threads(threads);
            case.clone().result(public)
        });
        assert!(results.iter().all(|result| *result == results[0]), "{sizes:?}");
    }
    parallel::set_num_threads(original);
}

/// Multiplies constant matrices into a result that starts as NaN.
fn constant_product([m, n, k]: [usize; 3], a: f32, b: f32) -> Vec<f32> {
    let filled = |value, len, row_stride| Batch { data: vec![value; len], origin: 0, strides: [0, row_stride, 1] };
    let operands = [filled(f32::NAN, m * n, n as isize), filled(a, k, 0), filled(b, n, 0)];
    Case { shape: Shape { m, n, k }, batches: 1, update: Update { alpha: 1.0, accumulate: false }, operands }
        .result(public)
}

#[test]
fn long_sums_do_not_drift() {
    const DEPTH: usize = 2_000_000;
    for side in [1, 8] {
        for sum in constant_product([side, side, DEPTH], 0.1, 1.0) {
            assert!((sum / (0.1 * DEPTH as f32) - 1.0).abs() < 1e-5, "{sum}");
        }
    }
}

#[test]
fn long_sums_cover_a_result_of_several_blocks() {
    for sizes in [[515, 2, 8200], [2, 515, 8200]] {
        assert!(constant_product(sizes, 1.0, 2.0).iter().all(|&sum| sum == 16400.0));
    }
}

#[test]
fn non_finite_values_propagate() {
    for sizes in LARGE.into_iter().chain([[2, 2, 2], [7, 19, 5]]) {
        assert!(constant_product(sizes, 0.0, f32::INFINITY).iter().all(|sum| sum.is_nan()));
        assert!(constant_product(sizes, f32::NAN, 0.0).iter().all(|sum| sum.is_nan()));
        assert!(constant_product(sizes, 2.0, f32::INFINITY).iter().all(|&sum| sum == f32::INFINITY));
    }
}
