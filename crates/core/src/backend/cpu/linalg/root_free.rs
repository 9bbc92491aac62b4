//! The values alone of tridiagonal and bidiagonal matrices, by iterations on squares, whose steps take no square root.
//!
//! Each declines a matrix whose squares might underflow, or on which it is slow, and then leaves it as it was.

use super::super::scratch::Memory;

const SWEEPS_PER_VALUE: usize = 20;
const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON / 4.0;

/// Pal, Walker and Kahan's form of the QR steps. Gives whether it has replaced the `diagonal` with the eigenvalues.
pub fn eigenvalues(diagonal: &mut [f64], beside: &[f64]) -> bool {
    if beside.iter().any(|&x| x != 0.0 && x.abs() < 1e-100) {
        return false;
    }
    let (n, mut memory) = (diagonal.len(), Memory::default());
    let (d, squares) = memory.zeroed::<f64>(2 * n).split_at_mut(n);
    (0..n).for_each(|i| (d[i], squares[i]) = (diagonal[i], beside[i] * beside[i]));
    let (mut last, mut sweeps) = (n - 1, 0);
    while last > 0 {
        let mut first = last;
        while first > 0 && squares[first - 1] > NEGLIGIBLE * (d[first - 1].abs() + d[first].abs()).powi(2) + 1e-280 {
            first -= 1;
        }
        if first > 0 {
            squares[first - 1] = 0.0;
        }
        if first == last {
            last -= 1;
            continue;
        } else if sweeps == SWEEPS_PER_VALUE * n {
            return false;
        }
        sweeps += 1;
        let (gap, coupling) = ((d[last - 1] - d[last]) / 2.0, squares[last - 1]);
        let shift = d[last] - coupling / (gap + (gap * gap + coupling).sqrt().copysign(gap));
        // The squares of a rotation's cosine and sine, and of the pivot that it takes.
        let (mut cos, mut sin, mut carried) = (1.0, 0.0, d[first] - shift);
        let mut pivot = carried * carried;
        for k in first..last {
            let (square, length) = (squares[k], pivot + squares[k]);
            if k > first {
                squares[k - 1] = sin * length;
            }
            let (earlier_cos, earlier, secant) = (cos, carried, length / pivot);
            (cos, sin) = (pivot / length, square / length);
            carried = cos * (d[k + 1] - shift) - sin * earlier;
            d[k] = earlier + (d[k + 1] - carried);
            pivot = if cos > 1e-40 { carried * secant * carried } else { earlier_cos * square };
        }
        (squares[last - 1], d[last]) = (sin * pivot, shift + carried);
    }
    diagonal.copy_from_slice(d);
    true
}

/// Fernando and Parlett's differential qd steps, which keep the digits of every value. Gives whether it has replaced
/// the `diagonal` with the singular values.
pub fn singular_values(diagonal: &mut [f64], above: &[f64]) -> bool {
    if diagonal.iter().any(|x| x.abs() < 1e-70) {
        return false;
    }
    let (n, mut memory) = (diagonal.len(), Memory::default());
    let mut parts = memory.zeroed::<f64>(5 * n).chunks_exact_mut(n);
    let [q, e, next_q, next_e, shifted] = std::array::from_fn(|_| parts.next().expect("there are five"));
    (0..n).for_each(|i| (q[i], e[i]) = (diagonal[i] * diagonal[i], above[i] * above[i]));
    let (mut last, mut sweeps) = (n - 1, 0);
    while last > 0 {
        if e[last - 1] <= NEGLIGIBLE * (shifted[last] + q[last]) {
            last -= 1;
            continue;
        }
        let mut first = last - 1;
        while first > 0 && e[first - 1] > NEGLIGIBLE * shifted[last] {
            first -= 1;
        }
        if first > 0 {
            e[first - 1] = 0.0;
        }
        let (q, e, next_q, next_e) =
            (&mut q[first..=last], &mut e[first..last], &mut next_q[first..=last], &mut next_e[first..last]);
        // Rounding may put the bound above the least value, which shows as a negative pivot.
        let bound = lower_bound(q, e);
        let Some(shift) = [bound, 0.99 * bound, 0.0].into_iter().find(|&shift| step(q, e, shift, next_q, next_e))
        else {
            return false;
        };
        q.copy_from_slice(next_q);
        e.copy_from_slice(next_e);
        shifted[first..=last].iter_mut().for_each(|total| *total += shift);
        sweeps += 1;
        if sweeps == SWEEPS_PER_VALUE * n {
            return false;
        }
    }
    // A value that is this small may have lost digits to underflow.
    let is_sound = (0..n).all(|i| (1e-250..f64::INFINITY).contains(&(shifted[i] + q[i])));
    if is_sound {
        (0..n).for_each(|i| diagonal[i] = (shifted[i] + q[i]).sqrt());
    }
    is_sound
}

/// Laguerre's step from zero towards the least squared value, from the traces of the inverse and of its square.
#[inline(always)]
fn lower_bound(q: &[f64], e: &[f64]) -> f64 {
    // A column of the bidiagonal matrix's inverse has this squared length, and squared products with the earlier ones.
    let (mut length, mut products) = (q[0].recip(), 0.0);
    let (mut trace, mut of_square) = (length, length * length);
    for k in 1..q.len() {
        let reciprocal = q[k].recip();
        let ratio = e[k - 1] * reciprocal;
        (length, products) = (reciprocal + ratio * length, ratio * (products + length * length));
        (trace, of_square) = (trace + length, of_square + (length * length + 2.0 * products));
    }
    let count = q.len() as f64;
    let spread = (count * of_square - trace * trace).max(0.0) + 4.0 * count * f64::EPSILON * trace * trace;
    let bound = count * (1.0 - 4.0 * count * f64::EPSILON) / (trace + ((count - 1.0) * spread).sqrt());
    if of_square.is_finite() && bound > 0.0 { bound } else { 0.0 }
}

/// Takes `shift` from every squared value. Gives whether they all stay positive.
#[inline(always)]
fn step(q: &[f64], e: &[f64], shift: f64, next_q: &mut [f64], next_e: &mut [f64]) -> bool {
    let (mut pivot, mut is_positive) = (q[0] - shift, true);
    for k in 0..e.len() {
        is_positive &= pivot >= 0.0;
        next_q[k] = pivot + e[k];
        let ratio = q[k + 1] / next_q[k];
        (next_e[k], pivot) = (e[k] * ratio, pivot * ratio - shift);
    }
    next_q[e.len()] = pivot;
    is_positive && (0.0..f64::INFINITY).contains(&pivot)
}
