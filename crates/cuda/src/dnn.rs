//! Convolution through cuDNN, where that is installed.

use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::cudnn::sys::cudnnDataType_t::*;
use cudarc::cudnn::sys::cudnnMathType_t::*;
use cudarc::cudnn::sys::cudnnStatus_t::{self, CUDNN_STATUS_SUCCESS};
use cudarc::cudnn::sys::{self, cudnnHandle_t, cudnnTensorFormat_t};
use rustc_hash::FxHashMap;

use crate::library::Library;
use crate::{Address, Error, Gpu, Precision, Result, Switch};

static LIBRARY: Library = Library::new("cuDNN", &["libcublasLt.so.", "libnvrtc.so."], "libcudnn.so.9");

const MOST_PLANS: usize = 1024;
const MOST_WORKSPACE: usize = 1 << 30;
const CANDIDATES: usize = 16;

fn check(function: &str, status: cudnnStatus_t) -> Result<()> {
    if status == CUDNN_STATUS_SUCCESS { Ok(()) } else { Err(Error::from_library(function, &status, false)) }
}

/// That of an installed cuDNN 9 which was built for CUDA 13.
pub fn cudnn_version() -> Option<usize> {
    static VERSION: OnceLock<Option<usize>> = OnceLock::new();
    // SAFETY: both have this type.
    let ask = |name| unsafe { LIBRARY.symbol::<extern "C" fn() -> usize>(name) }.ok().map(|function| function());
    *VERSION.get_or_init(|| ask("cudnnGetCudartVersion").filter(|cuda| cuda / 1000 == 13).and(ask("cudnnGetVersion")))
}

/// A convolution of two or three dimensions, whose operands are the input, the weight and the output.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub precision: Precision,
    /// Of each operand: 4 or 5.
    pub rank: usize,
    pub sizes: [[i32; 5]; 3],
    /// Whether all three are, rather than contiguous.
    pub is_channels_last: bool,
    pub padding: [i32; 3],
    pub stride: [i32; 3],
    pub dilation: [i32; 3],
    pub groups: i32,
    /// The position of the operand that is computed.
    pub unknown: usize,
}

pub(crate) struct Plan {
    images: [sys::cudnnTensorDescriptor_t; 2],
    weight: sys::cudnnFilterDescriptor_t,
    operation: sys::cudnnConvolutionDescriptor_t,
    /// The algorithm and the bytes of its workspace, if one suits.
    choice: Option<(Algorithm, usize)>,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Input(sys::cudnnConvolutionBwdDataAlgo_t),
    Weight(sys::cudnnConvolutionBwdFilterAlgo_t),
    Output(sys::cudnnConvolutionFwdAlgo_t),
}

/// By the convolution, and whether it may use TF32.
pub(crate) type Plans = FxHashMap<(Convolution, bool), Plan>;

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: each is null or is destroyed once, and queued work does not refer to them.
        unsafe {
            self.images.into_iter().for_each(|images| drop(call!(cudnnDestroyTensorDescriptor(images))));
            drop(call!(cudnnDestroyFilterDescriptor(self.weight)));
            drop(call!(cudnnDestroyConvolutionDescriptor(self.operation)));
        }
    }
}

impl Convolution {
    fn strides(&self, sizes: &[i32; 5]) -> [i32; 5] {
        let (mut strides, mut step) = ([1; 5], 1);
        let (before, after) = if self.is_channels_last { (Some(1), None) } else { (None, Some(1)) };
        for dim in before.into_iter().chain((2..self.rank).rev()).chain(after).chain([0]) {
            (strides[dim], step) = (step, step * sizes[dim]);
        }
        strides
    }

    #[rustfmt::skip]
    fn plan(&self, handle: cudnnHandle_t, is_tf32: bool) -> Result<Plan> {
        let (kind, compute, math) = match self.precision {
            Precision::F16 => (CUDNN_DATA_HALF, CUDNN_DATA_FLOAT, CUDNN_TENSOR_OP_MATH),
            Precision::BF16 => (CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT, CUDNN_TENSOR_OP_MATH),
            Precision::F32 if is_tf32 => (CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_DEFAULT_MATH),
            Precision::F32 => (CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH),
            _ => (CUDNN_DATA_DOUBLE, CUDNN_DATA_DOUBLE, CUDNN_DEFAULT_MATH),
        };
        let format = match self.is_channels_last {
            true => cudnnTensorFormat_t::CUDNN_TENSOR_NHWC,
            false => cudnnTensorFormat_t::CUDNN_TENSOR_NCHW,
        };
        let mut plan = Plan { images: [null_mut(); 2], weight: null_mut(), operation: null_mut(), choice: None };
        let (rank, mode) = (self.rank as i32, sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION);
        // SAFETY: a context is current, each array has `rank` entries or two fewer, and all zeros is a valid result.
        unsafe {
            for (images, sizes) in plan.images.iter_mut().zip([&self.sizes[0], &self.sizes[2]]) {
                call!(cudnnCreateTensorDescriptor(images))?;
                call!(cudnnSetTensorNdDescriptor(*images, kind, rank, sizes.as_ptr(), self.strides(sizes).as_ptr()))?;
            }
            call!(cudnnCreateFilterDescriptor(&mut plan.weight))?;
            call!(cudnnSetFilterNdDescriptor(plan.weight, kind, format, rank, self.sizes[1].as_ptr()))?;
            call!(cudnnCreateConvolutionDescriptor(&mut plan.operation))?;
            let Plan { images: [x, y], weight: w, operation, .. } = plan;
            call!(cudnnSetConvolutionNdDescriptor(
                operation, rank - 2, self.padding.as_ptr(), self.stride.as_ptr(), self.dilation.as_ptr(), mode, compute
            ))?;
            call!(cudnnSetConvolutionGroupCount(operation, self.groups))?;
            call!(cudnnSetConvolutionMathType(operation, math))?;

            // The first that repeats exactly and is made of plain products. Fourier and Winograd forms would spread a NaN.
            macro_rules! best {
                ($search:ident($a:expr, $b:expr, $c:expr): $Result:ident, $Variant:ident, $plain:pat) => {{
                    let (mut found, mut count) = ([zeroed::<sys::$Result>(); CANDIDATES], 0);
                    call!($search(handle, $a, $b, operation, $c, CANDIDATES as i32, &mut count, found.as_mut_ptr()))?;
                    found[..count as usize].iter().find(|one| {
                        one.status == CUDNN_STATUS_SUCCESS && one.memory <= MOST_WORKSPACE
                            && one.determinism == sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC
                            && matches!(one.algo as u32, $plain)
                            && one.mathType != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION
                            && (math != CUDNN_FMA_MATH || one.mathType != CUDNN_TENSOR_OP_MATH)
                    }).map(|one| (Algorithm::$Variant(one.algo), one.memory, one.mathType))
                }};
            }
            let best = match self.unknown {
                0 => best!(cudnnGetConvolutionBackwardDataAlgorithm_v7(w, y, x): cudnnConvolutionBwdDataAlgoPerf_t, Input, 0 | 1),
                1 => best!(cudnnGetConvolutionBackwardFilterAlgorithm_v7(x, y, w): cudnnConvolutionBwdFilterAlgoPerf_t, Weight, 0 | 1 | 3),
                _ => best!(cudnnGetConvolutionForwardAlgorithm_v7(x, w, y): cudnnConvolutionFwdAlgoPerf_t, Output, 0..=2),
            };
            if let Some((algorithm, bytes, found)) = best {
                call!(cudnnSetConvolutionMathType(operation, if math == CUDNN_FMA_MATH { math } else { found }))?;
                plan.choice = Some((algorithm, bytes));
            }
        }
        Ok(plan)
    }
}

impl Gpu {
    /// Whether cuDNN is installed and allowed.
    pub fn has_cudnn(&self) -> bool {
        Switch::Cudnn.is_on() && cudnn_version().is_some()
    }

    /// Tells whether cuDNN had a way to do it.
    ///
    /// # Safety
    /// The operands are live on this GPU, laid out as described with fewer than 2^31 elements, and aligned to 16 bytes.
    #[rustfmt::skip]
    pub unsafe fn convolve(&self, convolution: &Convolution, [input, weight, output]: [Address; 3]) -> Result<bool> {
        let (stream, key) = (self.stream(), (*convolution, Switch::Tf32Convolutions.is_on()));
        let create = || {
            let mut handle = null_mut();
            // SAFETY: a context is current, and the stream is its own.
            unsafe { call!(cudnnCreate(&mut handle)).and_then(|()| call!(cudnnSetStream(handle, stream.handle.cast()))) }
                .map(|()| handle)
        };
        self.with_handle(&stream.libraries.dnn, create, |handle| {
            let mut plans = stream.libraries.dnn_plans.lock();
            if !plans.contains_key(&key) {
                if plans.len() == MOST_PLANS {
                    plans.clear();
                }
                // What it cannot describe is left to our own kernels.
                let Ok(plan) = convolution.plan(handle, key.1) else { return Ok(false) };
                plans.insert(key, plan);
            }
            let &Plan { images: [x, y], weight: w, operation, choice: Some((algorithm, bytes)) } = &plans[&key] else {
                return Ok(false);
            };
            let ([one, zero], work) = ([1.0, 0.0].map(|x| convolution.precision.factor([x, 0.0])), self.allocate(bytes)?);
            let (one, zero, work) = (one.pointer(), zero.pointer(), work.address());
            // SAFETY: the caller's promise, and the workspace is as large as the algorithm asked.
            unsafe {
                match algorithm {
                    Algorithm::Input(algorithm) => call!(cudnnConvolutionBackwardData(
                        handle, one, w, weight as _, y, output as _, operation, algorithm, work as _, bytes, zero, x, input as _
                    )),
                    Algorithm::Weight(algorithm) => call!(cudnnConvolutionBackwardFilter(
                        handle, one, x, input as _, y, output as _, operation, algorithm, work as _, bytes, zero, w, weight as _
                    )),
                    Algorithm::Output(algorithm) => call!(cudnnConvolutionForward(
                        handle, one, x, input as _, w, weight as _, operation, algorithm, work as _, bytes, zero, y, output as _
                    )),
                }
            }
            .map(|()| true)
        })
    }
}
