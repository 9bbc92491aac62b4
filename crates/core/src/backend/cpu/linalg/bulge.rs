//! QR steps on a Hessenberg matrix. Each pair of shifts makes a bulge, which short reflectors chase down the diagonal.
//!
//! A chain of bulges moves through one window at a time, and changes only that. Its reflectors are then replayed on
//! strips of the other rows and columns, which stay in cache and are shared among the threads.

use std::ops::Range;

use super::super::scratch::Memory;
use super::householder::make_reflector;
use super::matrix::{Field, Matrix, Vector};
use super::packet::{Packet, Simd};
use crate::dtype::{C128, Element};
use crate::parallel;

/// For a real matrix, both are real or they are conjugate.
pub type Shifts = [C128; 2];

/// The most bulges in a chain, the rows between them, and their steps in one window.
const CHAIN: usize = 6;
const SPACING: usize = 3;
const STEPS: usize = 20;
/// A matrix of up to this side is one window.
const WHOLE: usize = 40;
/// The rows that a thread takes at a time, in bytes of a column, and the packets of them that stay in registers.
const STRIP_BYTES: usize = 256;
const CARRIED: usize = 4;

/// A reflector of two or three rows, from the row `at`.
#[derive(Clone, Copy)]
pub struct Short<T> {
    pub at: usize,
    len: usize,
    tail: [T; 2],
    /// The multiple of a row's product with the vector that each of its elements gains.
    factors: [T; 3],
}

impl<T: Field> Short<T> {
    /// The reflector for the first `len` elements of `x`, whose others are zero, and what it leaves of them.
    #[inline(always)]
    pub fn new(at: usize, len: usize, mut x: [T; 3]) -> (Self, T) {
        let tau = make_reflector(Vector::over(&mut x));
        (Short { at, len, tail: [x[1], x[2]], factors: [-tau, -tau * x[1].conj(), -tau * x[2].conj()] }, x[0])
    }

    /// Multiplies `c` by the adjoint from the left.
    #[inline(always)]
    pub fn reflect_columns(self, c: Matrix<T>) {
        self.placed(0, true).reflect_singly(c.transposed());
    }

    /// For a matrix that starts at the column `first`, and conjugated if asked.
    #[inline(always)]
    fn placed(self, first: usize, conjugates: bool) -> Self {
        let (at, [v1, v2], [f0, f1, f2]) = (self.at - first, self.tail, self.factors);
        match conjugates {
            true => Short { at, tail: [v1.conj(), v2.conj()], factors: [f0.conj(), f1.conj(), f2.conj()], ..self },
            false => Short { at, ..self },
        }
    }

    /// Multiplies `c` from the right, a row at a time.
    #[inline(always)]
    pub fn reflect_singly(self, c: Matrix<T>) {
        let (c, [v1, v2]) = (c.columns(self.at..self.at + self.len), self.tail);
        let factors = self.factors;
        if c.cols == 3 {
            for row in 0..c.rows {
                let x = [c.get(row, 0), c.get(row, 1), c.get(row, 2)];
                let sum = x[0] + x[1] * v1 + x[2] * v2;
                c.set(row, 0, x[0] + sum * factors[0]);
                c.set(row, 1, x[1] + sum * factors[1]);
                c.set(row, 2, x[2] + sum * factors[2]);
            }
        } else {
            for row in 0..c.rows {
                let x = [c.get(row, 0), c.get(row, 1)];
                let sum = x[0] + x[1] * v1;
                c.set(row, 0, x[0] + sum * factors[0]);
                c.set(row, 1, x[1] + sum * factors[1]);
            }
        }
    }

    /// The same, a packet of rows at a time. Only a kernel may call it.
    #[inline(always)]
    fn reflect_rows<V: Simd<Element = T::Part>>(self, c: Matrix<T>) {
        let step = Packet::<V, T>::LEN;
        if self.len < 3 || c.rows < step {
            return self.reflect_singly(c);
        }
        let columns = [c.col(self.at).ptr(), c.col(self.at + 1).ptr(), c.col(self.at + 2).ptr()];
        let ([a, b, c], last, factors) = (columns, c.rows - step, self.factors);
        // SAFETY: a kernel has its instruction set, and every packet lies within the columns.
        unsafe {
            // The last packet overlaps the one before, so it is found first.
            let ending = [Packet::load(a.add(last)), Packet::load(b.add(last)), Packet::load(c.add(last))];
            let (ending, mut row) = (self.reflected::<V>(ending, factors), 0);
            while row < last {
                let old = [Packet::load(a.add(row)), Packet::load(b.add(row)), Packet::load(c.add(row))];
                let [x, y, z] = self.reflected::<V>(old, factors);
                x.store(a.add(row));
                y.store(b.add(row));
                z.store(c.add(row));
                row += step;
            }
            ending[0].store(a.add(last));
            ending[1].store(b.add(last));
            ending[2].store(c.add(last));
        }
    }

    /// # Safety
    /// The processor has `V`'s instruction set.
    #[inline(always)]
    unsafe fn reflected<V: Simd<Element = T::Part>>(
        self,
        [x, y, z]: [Packet<V, T>; 3],
        factors: [T; 3],
    ) -> [Packet<V, T>; 3] {
        // SAFETY: the caller's promise.
        unsafe {
            let sum = x.plus_times(z, self.tail[1]).plus_times(y, self.tail[0]);
            [x.plus_times(sum, factors[0]), y.plus_times(sum, factors[1]), z.plus_times(sum, factors[2])]
        }
    }
}

kernel! {
    /// Multiplies the columns from `first` on, which `c` holds, by the reflectors or their conjugates from the right.
    pub fn replay(c: Matrix<T>, first: usize, reflectors: &[Short<T>], conjugates: bool) {
        let (height, mut rest) = (CARRIED * Packet::<V, T>::LEN, c);
        while rest.rows >= height {
            slide::<V, T>(rest, first, reflectors, conjugates);
            rest = rest.from(height, 0);
        }
        for &reflector in &reflectors[..if rest.rows == 0 { 0 } else { reflectors.len() }] {
            reflector.placed(first, conjugates).reflect_rows::<V>(rest);
        }
    }
}

/// [`replay`] for the first few packets of rows. A bulge hands two columns from each reflector to the next, and they
/// stay in registers. Only a kernel may call it.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant trip counts keep the arrays in registers")]
fn slide<V: Simd<Element = T::Part>, T: Field>(c: Matrix<T>, first: usize, reflectors: &[Short<T>], conjugates: bool) {
    let (count, step) = (CARRIED, Packet::<V, T>::LEN);
    let (c, mut index) = (c.rows_in(0..count * step), 0);
    while index < reflectors.len() {
        let mut reflector = reflectors[index].placed(first, conjugates);
        if reflector.len < 3 {
            reflector.reflect_singly(c);
            index += 1;
            continue;
        }
        let mut columns = [c.col(reflector.at).ptr(), c.col(reflector.at + 1).ptr()];
        // SAFETY: a kernel has its instruction set, and each column holds `count` packets.
        unsafe {
            let mut held = [[Packet::<V, T>::zero(); 2]; CARRIED];
            for i in 0..count {
                held[i] = [Packet::load(columns[0].add(i * step)), Packet::load(columns[1].add(i * step))];
            }
            loop {
                let (at, third, factors) = (reflector.at, c.col(reflector.at + 2).ptr(), reflector.factors);
                for i in 0..count {
                    let [x, y, z] =
                        reflector.reflected([held[i][0], held[i][1], Packet::load(third.add(i * step))], factors);
                    x.store(columns[0].add(i * step));
                    held[i] = [y, z];
                }
                (columns, index) = ([columns[1], third], index + 1);
                let Some(next) = reflectors.get(index) else { break };
                reflector = next.placed(first, conjugates);
                if reflector.at != at + 1 || reflector.len < 3 {
                    break;
                }
            }
            for i in 0..count {
                held[i][0].store(columns[0].add(i * step));
                held[i][1].store(columns[1].add(i * step));
            }
        }
    }
}

/// A multiple of the first column of the product of the shifted blocks.
fn first_column<T: Field>(block: Matrix<T>, [one, other]: Shifts) -> [T; 3] {
    let at = |row: usize, col: usize| block.get(row, col).cast::<C128>();
    let scale = (at(0, 0) - other).l1_norm() + at(1, 0).l1_norm();
    if scale == 0.0 {
        return [T::zero(); 3];
    }
    let (head, below) = (at(0, 0) - one, at(1, 0) / scale);
    let first = head * ((at(0, 0) - other) / scale) + at(0, 1) * below;
    [first, below * (head + (at(1, 1) - other)), below * at(2, 1)].map(Element::cast)
}

kernel! {
    /// Moves a bulge through the rows `steps` of the `active` block, and logs its reflectors. It updates only the rows
    /// from the start of `window`, and the columns up to its end.
    fn chase(
        h: Matrix<T>,
        active: Range<usize>,
        window: Range<usize>,
        steps: Range<usize>,
        shifts: Shifts,
        log: &mut Vec<Short<T>>,
    ) {
        for k in steps {
            let len = 3.min(active.end - k);
            let bulge = match k == active.start {
                true => first_column(h.from(k, k), shifts),
                false => [h.get(k, k - 1), h.get(k + 1, k - 1), if len == 3 { h.get(k + 2, k - 1) } else { T::zero() }],
            };
            let (reflector, head) = Short::new(k, len, bulge);
            if k > active.start {
                h.set(k, k - 1, head);
                h.set(k + 1, k - 1, T::zero());
                h.set(k + len - 1, k - 1, T::zero());
            }
            reflector.reflect_columns(h.columns(k..window.end));
            reflector.reflect_rows::<V>(h.rows_in(window.start..active.end.min(k + 4)));
            log.push(reflector);
        }
    }
}

/// Two QR steps on the `active` block for each pair of shifts. `z` gathers them; if it has no rows, nothing outside the
/// block is kept up to date.
pub fn sweep<T: Field>(h: Matrix<T>, z: Matrix<T>, active: Range<usize>, shifts: &[Shifts]) {
    let kept = if z.rows > 0 { 0..h.cols } else { active.clone() };
    let (is_whole, finish) = (kept.len() <= WHOLE, active.end - 1);
    let chain_len = shifts.len().div_ceil(shifts.len().div_ceil(CHAIN).max(1)).max(1);
    let mut log = Vec::with_capacity(chain_len * WHOLE);
    for chain in shifts.chunks(chain_len) {
        // Where a bulge takes its next step, if the leading one could go on to `lead`.
        let place = |lead: usize, bulge: usize| lead.saturating_sub(SPACING * bulge).clamp(active.start, finish);
        let mut lead = active.start;
        while place(lead, chain.len() - 1) < finish {
            let next = if is_whole { usize::MAX } else { lead + STEPS };
            let window = match is_whole {
                true => kept.clone(),
                false => place(lead, chain.len() - 1)..active.end.min(place(next, 0) + 2),
            };
            log.clear();
            for (bulge, &shifts) in chain.iter().enumerate() {
                chase(h, active.clone(), window.clone(), place(lead, bulge)..place(next, bulge), shifts, &mut log);
            }
            let (above, beside) =
                (h.block(kept.start..window.start, window.clone()), h.block(window.clone(), window.end..kept.end));
            replay_outside([z.columns(window.clone()), above, beside.transposed()], window.start, &log);
            lead = next;
        }
    }
}

/// Replays a window's reflectors on the rows of three matrices, of which the last is a transpose.
fn replay_outside<T: Field>(parts: [Matrix<T>; 3], first: usize, log: &[Short<T>]) {
    let height = STRIP_BYTES / size_of::<T>();
    let strips = |part: usize| parts[part].rows.div_ceil(height);
    let work = (parts[0].rows + parts[1].rows + parts[2].rows) * log.len() * T::PARTS * T::PARTS / 2;
    parallel::for_ranges(strips(0) + strips(1) + strips(2), work, &|tasks| {
        let (mut memory, transposes) = (Memory::default(), tasks.end > strips(0) + strips(1));
        let cols = parts[2].cols;
        let spare =
            if transposes { Some(Matrix::over(memory.zeroed(height * cols), height, cols, height)) } else { None };
        for mut task in tasks {
            let mut part = 0;
            while task >= strips(part) {
                (task, part) = (task - strips(part), part + 1);
            }
            let strip = parts[part].rows_in(task * height..parts[part].rows.min((task + 1) * height));
            let Some(spare) = spare.filter(|_| part == 2) else {
                replay(strip, first, log, false);
                continue;
            };
            spare.rows_in(0..strip.rows).copy_from(strip);
            replay(spare, first, log, true);
            strip.copy_from(spare.rows_in(0..strip.rows));
        }
    });
}
