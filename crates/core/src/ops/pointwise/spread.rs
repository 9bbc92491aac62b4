//! Other small calls with no plan: host tensors of any dtypes that are evenly spaced, broadcast along the outer or the
//! inner dimensions, or permuted alike, or one whose rows have gaps. Whatever is unusual, or an error, is left to the general path.

use std::sync::Arc;

use super::{MAX_INPUTS, Pointwise, Promote, stored_dtype};
use crate::backend::small::{self, Spread};
use crate::dtype::{DType, Promotion};
use crate::error::Result;
use crate::geometry::{Geometry, stride_order};
use crate::parallel::PARALLEL_WORK;
use crate::record::{Out, is_recording};
use crate::storage::{Access, Buffer, Device};
use crate::tensor::{Operand, Tensor};

/// The step in elements, the hold and the period of the [`Spread`] that broadcasts `geometry` to `sizes`, if one does.
#[inline(always)]
fn pattern(geometry: &Geometry, sizes: &[usize]) -> Option<[usize; 3]> {
    let (own, strides) = (geometry.sizes(), geometry.strides());
    let missing = sizes.len().checked_sub(own.len())?;
    let (mut step, mut hold, mut period, mut has_ended) = (0, 1, 1, false);
    for dim in (0..sizes.len()).rev() {
        let (size, stride) = if dim < missing { (1, 0) } else { (own[dim - missing], strides[dim - missing]) };
        if size != 1 && size != sizes[dim] {
            return None;
        } else if size == 1 || stride == 0 {
            hold *= if period == 1 { sizes[dim] } else { 1 };
            has_ended |= period > 1 && sizes[dim] > 1;
        } else if period == 1 {
            (step, period) = (usize::try_from(stride).ok()?, size);
        } else if !has_ended && usize::try_from(stride).ok() == step.checked_mul(period) {
            period *= size;
        } else {
            return None;
        }
    }
    Some([step, hold, period])
}

/// The pitch in elements and the length of a geometry's rows, if they are contiguous and evenly spaced, with gaps between.
fn gapped_rows(geometry: &Geometry) -> Option<[usize; 2]> {
    let mut dims = geometry.sizes().iter().zip(geometry.strides()).filter(|(size, _)| **size != 1).rev();
    let ((&len, &1), (&count, &pitch)) = (dims.next()?, dims.next()?) else { return None };
    let outer = |extent: isize, (&size, &stride): (&usize, &isize)| {
        (stride == extent).then(|| extent.checked_mul(size as isize))?
    };
    dims.try_fold(pitch.checked_mul(count as isize)?, outer)?;
    (pitch > len as isize).then_some([pitch as usize, len])
}

impl Pointwise {
    /// The geometry of the largest input, and the dtype that the inputs meet in.
    #[inline(always)]
    fn survey(&self, inputs: &[Operand]) -> Option<(Geometry, DType)> {
        let (mut model, mut extent, mut promotion) = (None, (0, 0), Promotion::default());
        let (mut seen, mut is_mixed) = (None, false);
        for i in 0..inputs.len() {
            let Operand::Tensor(tensor) = inputs[i] else { continue };
            let data = &tensor.meta().data;
            let own = (data.geometry.numel(), data.geometry.ndim());
            if own.0 == 0 || own.0 > small::most_spread(DType::F32) {
                return None;
            } else if own > extent {
                (model, extent) = (Some(data.geometry.clone()), own);
            }
            if i > 0 || self.promote != Promote::Masked {
                promotion.add_tensor(data.dtype, own.1).ok()?;
                is_mixed |= seen.replace(data.dtype).is_some_and(|other| other != data.dtype);
            }
        }
        for input in inputs {
            if let Operand::Number(number) = *input {
                promotion.add_number(number).ok()?;
            }
        }
        let common = promotion.result();
        let is_plain = !is_mixed && seen == Some(common) || common.is_inexact() && common == common.computed();
        let common = match self.promote {
            Promote::Logical => DType::Bool,
            Promote::Float => common.or_float(),
            Promote::Compare if !is_plain => return None,
            _ => common,
        };
        Some((model?, common))
    }

    /// `None` if the call is of another kind, and then nothing has happened.
    #[inline(never)]
    pub(super) fn apply_spread(&'static self, inputs: &[Operand], out: Out) -> Option<Result<Tensor>> {
        let target = match out {
            Out::New => None,
            Out::InPlace(target) if inputs[0].tensor().is_some_and(|first| first.is(target)) => Some(target),
            _ => return None,
        };
        let (model, common) = self.survey(inputs)?;
        let (sizes, len, compute) = (model.sizes(), model.numel(), common.computed());
        let kernel = (self.map.cpu)(compute)?;
        let dtype = stored_dtype(kernel.output, common);
        let is_permuted = pattern(&model, sizes).is_none();
        let most = small::most_spread(compute).min(small::most_spread(kernel.output));
        let is_small = len <= most && len * self.map.cost < PARALLEL_WORK;
        let is_only_tensor = || target.is_none() && inputs.iter().filter_map(|input| input.tensor()).count() == 1;
        let rows = (is_permuted && is_only_tensor()).then(|| gapped_rows(&model)).flatten();
        if !is_small || is_permuted && rows.is_none() && !model.is_dense() {
            return None;
        }

        let single = Spread { first: std::ptr::null(), dtype: compute, step: 0, hold: len, period: 1, pitch: 0 };
        let (mut spreads, mut numbers, mut may_record) = ([single; MAX_INPUTS], [0u128; MAX_INPUTS], false);
        let mut buffers: [Option<Arc<Buffer>>; MAX_INPUTS] = [const { None }; MAX_INPUTS];
        let (slots, mut written) = (numbers.as_mut_ptr(), 0..0);
        for i in 0..inputs.len() {
            let tensor = match inputs[i] {
                Operand::Tensor(tensor) => tensor,
                Operand::Number(number) => {
                    let may_round = common.is_inexact() && !matches!(self.promote, Promote::Exact | Promote::Masked);
                    if !may_round && !number.fits(common) {
                        return None;
                    }
                    let number = if self.promote == Promote::Compare { number.cast(common) } else { number };
                    let slot = slots.wrapping_add(i).cast::<u8>();
                    // SAFETY: a slot is as large, and as aligned, as any element.
                    unsafe { small::repeat(slot, number, kernel.inputs[i], 1) };
                    spreads[i] = Spread { first: slot, dtype: kernel.inputs[i], ..single };
                    continue;
                }
            };
            let meta = tensor.meta();
            let (data, geometry) = (&meta.data, &meta.data.geometry);
            let [step, hold, period] = match is_permuted {
                true if geometry.sizes() == sizes && geometry.strides() == model.strides() => {
                    [1, 1, rows.map_or(len, |rows| rows[1])]
                }
                true => pattern(geometry, sizes).filter(|pattern| pattern[2] == 1)?,
                false => pattern(geometry, sizes)?,
            };
            // Where a dimension has one element, the general path decides on its stride.
            let is_ambiguous = rows.is_none() && sizes.contains(&1) && !geometry.is_contiguous();
            if is_ambiguous || data.conj || data.repr.is_some() || data.storage.device() != Device::Cpu {
                return None;
            }
            let (buffer, width) = (data.storage.buffer(), data.dtype.size());
            let pitch = rows.filter(|_| period > 1).map_or(0, |rows| rows[0]);
            let skipped = if pitch == 0 { 0 } else { pitch.checked_mul(len / period - 1)? };
            let span = step.checked_mul(period - 1)?.checked_add(skipped)?.checked_add(1)?;
            if geometry.offset.checked_add(span)?.checked_mul(width)? > buffer.len()
                || !buffer.is_aligned_to(data.dtype.real().size())
                || buffer.is_batched()
                || !buffer.is_ready_for(if target.is_some() && i == 0 { Access::Write } else { Access::Read })
            {
                return None;
            }
            let first = small::start_of(&buffer).wrapping_add(geometry.offset * width).cast_const();
            let (bytes, is_whole) = (first.addr()..first.addr() + span * width, span == len && period == len);
            if target.is_some() && i == 0 {
                if !(is_whole && geometry.sizes() == sizes && data.dtype == dtype && buffer.is_writable()) {
                    return None;
                }
                written = bytes;
            } else if bytes.start < written.end && written.start < bytes.end && !(is_whole && bytes == written) {
                return None;
            }
            may_record |= meta.may_require_grad();
            spreads[i] = Spread { first, dtype: data.dtype, step: step * width, hold, period, pitch: pitch * width };
            buffers[i] = Some(buffer);
        }

        // SAFETY: each buffer was checked to hold its period, and the output has `len` elements of its dtype.
        let run = |to: *mut u8| unsafe { small::run_spread(&kernel, to, dtype, &spreads[..inputs.len()], len) };
        match target {
            None => Some(Tensor::fresh(sizes, dtype).and_then(|(result, to)| {
                run(to);
                if rows.is_some() {
                    result.meta().data.geometry = Geometry::packed(sizes, stride_order(sizes, &[model.strides()]))?;
                } else if is_permuted {
                    result.meta().data.geometry.strides.copy_from_slice(model.strides());
                }
                if may_record { self.record(inputs, result) } else { Ok(result) }
            })),
            Some(_) if may_record && is_recording() => None,
            Some(target) => Some(target.journal_values().map(|()| {
                run(spreads[0].first.cast_mut());
                target.bump_version();
                target.clone()
            })),
        }
    }
}
