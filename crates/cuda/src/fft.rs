//! cuFFT, with the plans that were used last.

use cudarc::cufft::sys::cufftType_t::*;
use cudarc::cufft::sys::{self, cufftHandle, cufftResult};

use crate::library::Library;
use crate::{Address, Error, Gpu, Result};

/// It opens the first three itself, by name, for the kernels that it builds while planning.
static LIBRARY: Library =
    Library::new("cuFFT", &["libnvrtc-builtins.so.", "libnvrtc.so.", "libnvJitLink.so."], "libcufft.so.12");

/// A plan holds tables in the GPU's memory, outside our pool.
const KEPT_PLANS: usize = 64;
const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

fn check(function: &str, status: cufftResult) -> Result<()> {
    match status {
        cufftResult::CUFFT_SUCCESS => Ok(()),
        cufftResult::CUFFT_INVALID_SIZE => {
            Err(Error::new("expected a size that cuFFT can transform, got another; split the batch, or use cpu".into()))
        }
        _ => Err(Error::from_library(function, &status, status == cufftResult::CUFFT_ALLOC_FAILED)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Inverse,
}

/// Unnormalised transforms of `count` lanes of `len` points.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Transform {
    pub len: usize,
    pub count: usize,
    pub is_double: bool,
    /// Whether the signal is real, so that its spectrum has only `len / 2 + 1` frequencies.
    pub is_real: bool,
    pub direction: Direction,
    /// Whether the input and the output have their lanes side by side, rather than one after another.
    pub interleaved: [bool; 2],
}

struct Plan {
    transform: Transform,
    handle: cufftHandle,
    work_bytes: usize,
    /// A graph may use its tables, so it is kept for good.
    is_captured: bool,
}

/// The one that was used last is at the end.
#[derive(Default)]
pub(crate) struct Plans(Vec<Plan>);

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan is destroyed once, in its context, and no queued work uses it.
        drop(unsafe { call!(cufftDestroy(self.handle)) });
    }
}

impl Transform {
    fn kind(&self) -> sys::cufftType {
        let [single, double] = match (self.is_real, self.direction) {
            (false, _) => [CUFFT_C2C, CUFFT_Z2Z],
            (true, Direction::Forward) => [CUFFT_R2C, CUFFT_D2Z],
            (true, Direction::Inverse) => [CUFFT_C2R, CUFFT_Z2D],
        };
        if self.is_double { double } else { single }
    }

    fn plan(self) -> Result<Plan> {
        let (mut len, count, mut handle) = (self.len as i64, self.count as i64, 0);
        let bins = if self.is_real { len / 2 + 1 } else { len };
        let mut lengths = if self.direction == Direction::Forward { [len, bins] } else { [bins, len] };
        let [(in_stride, in_distance), (out_stride, out_distance)] =
            [0, 1].map(|side| if self.interleaved[side] { (count, 1) } else { (1, lengths[side]) });
        // Without these, cuFFT takes the lanes to follow each other.
        let [in_length, out_length] = match self.interleaved {
            [false, false] => [std::ptr::null_mut(); 2],
            _ => lengths.each_mut().map(std::ptr::from_mut),
        };
        // SAFETY: the library is loaded, a context is current, and each array has the one entry of a rank of 1.
        unsafe {
            call!(cufftCreate(&mut handle))?;
            let mut plan = Plan { transform: self, handle, work_bytes: 0, is_captured: false };
            call!(cufftSetAutoAllocation(handle, 0))?;
            #[rustfmt::skip]
            call!(cufftMakePlanMany64(
                handle, 1, &mut len, in_length, in_stride, in_distance, out_length, out_stride, out_distance,
                self.kind(), count, &mut plan.work_bytes
            ))?;
            Ok(plan)
        }
    }
}

impl Gpu {
    /// The inverse of a real transform destroys its input, and needs the first and any middle frequency to be real.
    ///
    /// # Safety
    /// The two sides are live on this GPU, hold these lanes, do not overlap, and are aligned as complex numbers.
    pub unsafe fn transform(&self, transform: Transform, out: Address, input: Address) -> Result<()> {
        let _current = self.enter()?;
        let stream = self.stream();
        let plans = &mut stream.libraries.fft.lock().0;
        match plans.iter().rposition(|plan| plan.transform == transform) {
            Some(position) => plans[position..].rotate_left(1),
            None => {
                if plans.len() >= KEPT_PLANS
                    && !self.has_capture()
                    && let Some(oldest) = plans.iter().position(|plan| !plan.is_captured)
                {
                    self.synchronize()?;
                    plans.remove(oldest);
                }
                plans.push(self.making_room(|| transform.plan())?);
            }
        }
        let plan = plans.last_mut().expect("it was just put there");
        plan.is_captured |= stream.is_capturing()?;
        let Plan { handle, work_bytes, .. } = *plan;
        let work = self.allocate(work_bytes)?;
        let sign = if transform.direction == Direction::Forward { FORWARD } else { INVERSE };
        // SAFETY: the caller's promise, and the work area is as large as the plan asked.
        unsafe {
            call!(cufftSetStream(handle, stream.ready()?.cast()))?;
            call!(cufftSetWorkArea(handle, work.address() as _))?;
            match transform.kind() {
                CUFFT_C2C => call!(cufftExecC2C(handle, input as _, out as _, sign)),
                CUFFT_Z2Z => call!(cufftExecZ2Z(handle, input as _, out as _, sign)),
                CUFFT_R2C => call!(cufftExecR2C(handle, input as _, out as _)),
                CUFFT_D2Z => call!(cufftExecD2Z(handle, input as _, out as _)),
                CUFFT_C2R => call!(cufftExecC2R(handle, input as _, out as _)),
                CUFFT_Z2D => call!(cufftExecZ2D(handle, input as _, out as _)),
            }
        }
    }
}
