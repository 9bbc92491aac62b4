//! Implicit QR steps on tridiagonal and bidiagonal matrices, which leave the values on the diagonal `d`.

use super::Patience;
use super::rotations::{Givens, Rotations};

/// Gives whether it converged.
pub fn of_tridiagonal(d: &mut [f64], e: &mut [f64], vectors: &mut Rotations) -> bool {
    let mut patience = Patience::for_bands(d, e);
    let mut last = d.len() - 1;
    while last > 0 {
        let first = patience.split(d, e, last);
        if first == last {
            last -= 1;
            patience.renew();
            continue;
        } else if !patience.spend() {
            return false;
        }
        // Wilkinson's shift: the eigenvalue of the last 2 by 2 block that is nearer to its last entry.
        let (gap, coupling) = ((d[last - 1] - d[last]) / 2.0, e[last - 1]);
        let shift = d[last] - coupling * (coupling / (gap + Givens::new(gap, coupling).1.copysign(gap)));
        let (mut x, mut bulge) = (d[first] - shift, e[first]);
        for k in first..last {
            let (rotation, length) = Givens::new(x, bulge);
            if k > first {
                e[k - 1] = length;
            }
            let (Givens { cos, sin }, difference) = (rotation, d[k + 1] - d[k]);
            let mixed = sin * difference + 2.0 * cos * e[k];
            (d[k], d[k + 1], e[k]) = (d[k] + sin * mixed, d[k + 1] - sin * mixed, cos * mixed - e[k]);
            x = e[k];
            if k + 1 < last {
                (bulge, e[k + 1]) = (sin * e[k + 1], cos * e[k + 1]);
            }
            vectors.rotate(k, k + 1, rotation);
        }
    }
    true
}

/// `e` has a spare zero at its end. The values may be negative. Gives whether it converged.
pub fn of_bidiagonal(d: &mut [f64], e: &mut [f64], left: &mut Rotations, right: &mut Rotations) -> bool {
    let mut patience = Patience::for_bands(d, e);
    let mut last = d.len() - 1;
    while last > 0 {
        let first = patience.split(d, e, last);
        if first == last {
            last -= 1;
            patience.renew();
            continue;
        }
        let vanishes = |i: &usize| {
            patience.is_negligible(d[*i].abs(), e[*i].abs() + if *i > first { e[*i - 1].abs() } else { 0.0 })
        };
        match (first..=last).rev().find(vanishes) {
            // A zero on the diagonal lets rotations clear its column, or its row, and so split the matrix.
            Some(zero) if zero == last => {
                let mut bulge = std::mem::take(&mut e[last - 1]);
                d[last] = 0.0;
                for k in (first..last).rev() {
                    let rotation;
                    (rotation, d[k]) = Givens::new(d[k], bulge);
                    if k > first {
                        (e[k - 1], bulge) = rotation.apply(e[k - 1], 0.0);
                    }
                    right.rotate(k, last, rotation);
                }
            }
            Some(zero) => {
                let mut bulge = std::mem::take(&mut e[zero]);
                d[zero] = 0.0;
                for k in zero + 1..=last {
                    let rotation;
                    (rotation, d[k]) = Givens::new(d[k], bulge);
                    (e[k], bulge) = rotation.apply(e[k], 0.0);
                    left.rotate(k, zero, rotation);
                }
            }
            None if patience.spend() => sweep(d, e, first, last, left, right),
            None => return false,
        }
    }
    true
}

/// One implicit QR step on `B^T B`, shifted by an eigenvalue of its last 2 by 2 block.
fn sweep(d: &mut [f64], e: &mut [f64], first: usize, last: usize, left: &mut Rotations, right: &mut Rotations) {
    let entries = [d[last], d[last - 1], e[last - 1], d[first], e[first]];
    let scale = entries.iter().fold(0.0, |scale, x| x.abs().max(scale));
    let [corner, before, coupling, head, next] = entries.map(|x| x / scale);
    let (gap, product) =
        (((before + corner) * (before - corner) + coupling * coupling) / 2.0, (corner * coupling).powi(2));
    let correction = if product == 0.0 { 0.0 } else { product / (gap + (gap * gap + product).sqrt().copysign(gap)) };
    let (mut x, mut bulge) = ((head + corner) * (head - corner) + correction, head * next);
    for k in first..last {
        let (rotation, length) = Givens::new(x, bulge);
        if k > first {
            e[k - 1] = length;
        }
        (x, e[k]) = rotation.apply(d[k], e[k]);
        (bulge, d[k + 1]) = rotation.apply(0.0, d[k + 1]);
        right.rotate(k, k + 1, rotation);

        let rotation;
        (rotation, d[k]) = Givens::new(x, bulge);
        (x, d[k + 1]) = rotation.apply(e[k], d[k + 1]);
        (bulge, e[k + 1]) = rotation.apply(0.0, e[k + 1]);
        left.rotate(k, k + 1, rotation);
    }
    e[last - 1] = x;
}
