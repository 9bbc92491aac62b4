//! The commonest call, with no plan: contiguous host tensors of one shape and one floating-point dtype, and real
//! numbers, on one thread. Moving the snapshots that the general path takes would cost as much as all of this.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::{MAX_INPUTS, Pointwise, Promote};
use crate::backend::small;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::Dims;
use crate::parallel::PARALLEL_WORK;
use crate::record::Out;
use crate::storage::{Access, Buffer, Device};
use crate::tensor::{Operand, Tensor};

/// A number is repeated this many times, and the kernel run on as many elements at a time.
const REPEATS: usize = 256;

impl Pointwise {
    /// `None` if the call is of another kind, and then nothing has happened.
    #[inline(always)]
    pub(super) fn apply_directly(&'static self, inputs: &[Operand], out: Out) -> Option<Result<Tensor>> {
        let (Operand::Tensor(first), Promote::Common | Promote::Float, Out::New | Out::InPlace(_)) =
            (inputs[0], self.promote, out)
        else {
            return None;
        };
        let (mut sizes, mut dtype, mut len, mut may_record) = (Dims::new(), DType::F32, 0, false);
        let mut starts = [std::ptr::null::<u8>(); MAX_INPUTS];
        let mut buffers: [Option<Arc<Buffer>>; MAX_INPUTS] = [const { None }; MAX_INPUTS];
        let mut repeated = [const { MaybeUninit::<[f64; REPEATS]>::uninit() }; MAX_INPUTS];
        for (i, input) in inputs.iter().enumerate() {
            let tensor = match *input {
                Operand::Tensor(tensor) => tensor,
                Operand::Number(Scalar::Complex(_)) => return None,
                Operand::Number(number) => {
                    starts[i] = repeated[i].as_ptr().cast();
                    // SAFETY: the room holds `REPEATS` elements of either dtype.
                    unsafe { small::repeat(repeated[i].as_mut_ptr().cast(), number, dtype, len.min(REPEATS)) };
                    continue;
                }
            };
            let meta = tensor.meta();
            let (data, geometry) = (&meta.data, &meta.data.geometry);
            if i == 0 {
                (dtype, len) = (data.dtype, geometry.numel());
                if !matches!(dtype, DType::F32 | DType::F64)
                    || len == 0
                    || len.saturating_mul(self.map.cost) >= PARALLEL_WORK
                {
                    return None;
                }
                geometry.sizes().iter().for_each(|&size| sizes.push(size));
            } else if data.dtype != dtype || geometry.sizes().iter().ne(&sizes) {
                return None;
            }
            if data.repr.is_some() || data.storage.device() != Device::Cpu || !geometry.is_contiguous() {
                return None;
            }
            let (buffer, width) = (data.storage.buffer(), if dtype == DType::F32 { 4 } else { 8 });
            if geometry.offset.saturating_add(len).saturating_mul(width) > buffer.len()
                || !buffer.is_aligned_to(width)
                || buffer.is_batched()
                || !buffer.is_ready_for(Access::Read)
            {
                return None;
            }
            may_record |= meta.may_require_grad();
            (starts[i], buffers[i]) =
                (small::start_of(&buffer).wrapping_add(geometry.offset * width).cast_const(), Some(buffer));
        }
        let (kernel, bytes) = ((self.map.cpu)(dtype)?, len * dtype.size());
        let run = |to: *mut u8| {
            let step = if buffers[..inputs.len()].iter().all(Option::is_some) { len } else { REPEATS };
            let mut done = 0;
            while done < len {
                let at = |i: usize| starts[i].wrapping_add(if buffers[i].is_some() { done * dtype.size() } else { 0 });
                // SAFETY: each buffer was checked to hold `len` elements, as does the output; a number fills a step.
                unsafe {
                    (kernel.run)(
                        to.add(done * kernel.output.size()),
                        [at(0), at(1), at(2), at(3)],
                        step.min(len - done),
                    )
                };
                done += step;
            }
        };
        let Out::InPlace(target) = out else {
            return Some(Tensor::fresh(&sizes, kernel.output).and_then(|(result, to)| {
                run(to);
                if may_record { self.record(inputs, result) } else { Ok(result) }
            }));
        };
        let is_apart = |&start: &*const u8| start == starts[0] || start.addr().abs_diff(starts[0].addr()) >= bytes;
        let is_writable = buffers[0].as_ref().is_some_and(|own| own.is_writable() && own.is_ready_for(Access::Write));
        let is_plain = !may_record && target.is(first) && kernel.output == dtype && is_writable;
        // A loop whose output is its input does not vectorise, so longer ones are staged.
        (is_plain && len <= 32 && starts[1..inputs.len()].iter().all(is_apart)).then(|| {
            target.journal_values()?;
            run(starts[0].cast_mut());
            target.bump_version();
            Ok(target.clone())
        })
    }
}
