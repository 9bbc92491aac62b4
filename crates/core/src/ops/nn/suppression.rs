//! Non-maximum suppression. Each choice depends on those before it, so the host makes them.

use std::sync::OnceLock;

use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::storage::check_room;
use crate::tensor::Tensor;

const LANES: usize = 32;

/// The four sides and the area of some boxes. Unused lanes are NaN, which overlaps nothing.
type Block<T> = [[T; LANES]; 5];

#[inline(always)]
fn overlaps<T: Real>(kept: &Block<T>, [left, top, right, bottom, area]: [T; 5], threshold: f64) -> bool {
    let (greater, lesser) = (|x: T, y: T| if x < y { y } else { x }, |x: T, y: T| if y < x { y } else { x });
    let mut is_covered = false;
    for (lane, &own_area) in kept[4].iter().enumerate() {
        let width = greater(T::zero(), lesser(kept[2][lane], right) - greater(kept[0][lane], left));
        let height = greater(T::zero(), lesser(kept[3][lane], bottom) - greater(kept[1][lane], top));
        let shared = width * height;
        is_covered |= (shared / (own_area + area - shared)).as_f64() > threshold;
    }
    is_covered
}

/// The positions of the boxes that no earlier survivor overlaps.
#[inline(always)]
fn survivors<T: Real>(boxes: &[[T; 4]], threshold: f64) -> Vec<i64> {
    let (mut positions, mut kept) = (Vec::new(), Vec::<Block<T>>::new());
    'boxes: for (position, &[left, top, right, bottom]) in boxes.iter().enumerate() {
        let candidate = [left, top, right, bottom, (right - left) * (bottom - top)];
        for block in &kept {
            if overlaps(block, candidate, threshold) {
                continue 'boxes;
            }
        }
        let (block, lane) = (positions.len() / LANES, positions.len() % LANES);
        kept.resize(block + 1, [[T::nan(); LANES]; 5]);
        kept[block].iter_mut().zip(candidate).for_each(|(lanes, value)| lanes[lane] = value);
        positions.push(position as i64);
    }
    positions
}

fn suppress<T: Real + Element>(ranked: &Tensor, threshold: f64) -> Result<Vec<i64>> {
    let (sides, result) = (ranked.to_vec::<T>()?, OnceLock::new());
    let boxes = sides.as_chunks().0;
    check_room(boxes.len(), 2 * size_of::<([T; 5], i64)>())?;
    parallel::blocking(boxes.len().saturating_pow(2), &|| {
        result.get_or_init(|| {
            vectorised(
                #[inline(always)]
                |_| survivors(boxes, threshold),
            )
        });
    });
    Ok(result.into_inner().expect("the work has run"))
}

impl Tensor {
    pub(crate) fn nms(&self, scores: &Tensor, threshold: f64) -> Result<Tensor> {
        let (sizes, count) = (self.sizes(), scores.sizes());
        ensure!(
            count.len() == 1 && *sizes == [count[0], 4],
            Runtime,
            "expected boxes of shape [N, 4] and scores of shape [N], got {sizes:?} and {count:?}"
        );
        self.dtype().check_float().and(self.device().check_same(scores.device()))?;
        let order = scores.argsort(0, true)?;
        let ranked = self.detach().select_found(0, &order)?;
        let kept = if self.dtype() == DType::F64 { suppress::<f64> } else { suppress::<f32> }(&ranked, threshold)?;
        order.select_found(0, &Tensor::from_slice(&kept, &[kept.len()])?.to_device(self.device())?)
    }
}
