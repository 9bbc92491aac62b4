//! The losses that ask for a margin between scores, or between two rows.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::rows::{Float, Pass, Row};
use super::total::sum;
use crate::backend::cpu::fused::update;
use crate::error::Result;
use crate::formula::reduce::fold_lanes;

pub fn margin<T: Float>(pass: &Pass<T>, is_squared: bool, margin: T) {
    let per_class = (pass.classes as f64).recip();
    pass.for_rows::<T>(
        false,
        2,
        #[inline(always)]
        |_, Row { sample, scores, gradients: [gradient, _], value, spare, .. }| {
            let Some((class, weight)) = pass.target(sample, -1) else { return };
            let (own, share, is_backward) = (scores[class], weight * per_class, gradient.is_some());
            let (terms, slope) = (&mut gradient.unwrap_or(spare)[..scores.len()], T::nearest(*value * share));
            update(terms, |_, at| {
                let shortfall = scores[at] - own + margin;
                let factor = select_unpredictable(is_backward, slope, shortfall);
                let growth = select_unpredictable(is_backward, shortfall + shortfall, shortfall);
                select_unpredictable(
                    shortfall <= T::zero(),
                    T::zero(),
                    factor * select_unpredictable(is_squared, growth, T::one()),
                )
            });
            terms[class] = T::zero();
            if is_backward { terms[class] = T::nearest(-sum(terms)) } else { *value = sum(terms) * share }
        },
    );
}

pub fn multilabel<T: Float>(pass: &Pass<T>) -> Result<()> {
    let (has_stray, per_class) = (AtomicBool::new(false), (pass.classes as f64).recip());
    pass.for_rows::<i64>(
        true,
        4 + pass.classes / 8,
        #[inline(always)]
        |_, Row { scores, partner, gradients: [gradient, _], value, spare, .. }| {
            let (classes, mut strays) = (scores.len(), 0usize);
            for label in partner {
                strays += usize::from(label.wrapping_add(1) as u64 > classes as u64);
            }
            if strays > 0 {
                return has_stray.store(true, Relaxed);
            }
            if partner[0] < 0 {
                return update(gradient.unwrap_or_default(), |_, _| T::zero());
            }
            // No label is another's rival.
            let (rivals, mut count) = (&mut spare[..classes], 0);
            rivals.copy_from_slice(scores);
            while let Some(rival) = partner.get(count).and_then(|&label| rivals.get_mut(label as usize)) {
                (*rival, count) = (T::neg_infinity(), count + 1);
            }
            // Another thread may have written a label since it was checked.
            let label = |at: usize| (partner[at] as usize).min(classes - 1);
            let Some(gradient) = gradient.map(|gradient| &mut gradient[..classes]) else {
                let mut total = 0.0;
                for at in 0..count {
                    let lead = T::one() - scores[label(at)];
                    let shortfall = |rival: T| select_unpredictable(lead + rival > T::zero(), lead + rival, T::zero());
                    total += fold_lanes(rivals, 0.0, |rival| shortfall(rival).as_f64(), |a, b| a + b);
                }
                return *value = total * per_class;
            };
            update(gradient, |_, _| T::zero());
            for at in 0..count {
                let (label, mut pairs) = (label(at), 0u32);
                let lead = T::one() - scores[label];
                update(gradient, |own, class| {
                    pairs += u32::from(lead + rivals[class] > T::zero());
                    own + select_unpredictable(lead + rivals[class] > T::zero(), T::one(), T::zero())
                });
                gradient[label] = gradient[label] - T::nearest(pairs.into());
            }
            let slope = T::nearest(*value * per_class);
            update(gradient, |pairs, _| select_unpredictable(pairs.is_zero(), pairs, pairs * slope));
        },
    );
    ensure!(!has_stray.into_inner(), Runtime, "expected labels from -1 to {}, got others", pass.classes - 1);
    Ok(())
}

/// In double precision, so that no square of a `float32` overflows.
pub fn cosine<T: Float>(pass: &Pass<T>, signs: &[f64], margin: f64) {
    const LANES: usize = 8;
    pass.for_rows::<T>(
        true,
        4,
        #[inline(always)]
        |_, Row { sample, scores, partner, gradients, value, .. }| {
            let ((own, own_tail), (theirs, their_tail)) = (scores.as_chunks::<LANES>(), partner.as_chunks::<LANES>());
            let mut lanes = [[0f64; LANES]; 3];
            for (own, theirs) in own.iter().zip(theirs) {
                for lane in 0..LANES {
                    let (x, y) = (own[lane].as_f64(), theirs[lane].as_f64());
                    lanes[0][lane] += x * y;
                    lanes[1][lane] += x * x;
                    lanes[2][lane] += y * y;
                }
            }
            // Hidden from the compiler, which would otherwise narrow the loop's vectors to suit these sums.
            let mut dots = std::hint::black_box(lanes).map(|lanes| lanes.iter().sum::<f64>());
            for (x, y) in own_tail.iter().zip(their_tail).map(|(x, y)| (x.as_f64(), y.as_f64())) {
                dots = [dots[0] + x * y, dots[1] + x * x, dots[2] + y * y];
            }
            let squares = [dots[1] + 1e-12, dots[2] + 1e-12];
            let lengths = (squares[0] * squares[1]).sqrt();
            let cosine = dots[0] / lengths;
            let (loss, slope) = match signs[sample] {
                1.0 => (1.0 - cosine, -*value),
                -1.0 if cosine >= margin || cosine.is_nan() => (cosine - margin, *value),
                _ => (0.0, 0.0),
            };
            if pass.gradients == 0 {
                *value = loss;
            }
            let sides = [(scores, partner, squares[0]), (partner, scores, squares[1])];
            for (gradient, (own, theirs, square)) in gradients.into_iter().flatten().zip(sides) {
                let (towards, back) = (slope / lengths, slope * cosine / square);
                for (slope, (own, theirs)) in gradient.iter_mut().zip(own.iter().zip(theirs)) {
                    *slope = T::nearest(towards * theirs.as_f64() - back * own.as_f64());
                }
            }
        },
    );
}
