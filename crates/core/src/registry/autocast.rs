//! Mixed precision: while it is on, some operators convert their floating-point operands first.

use std::cell::Cell;

use super::{Arg, Overload, Value};
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::Device;
use crate::tensor::Tensor;

thread_local!(static DTYPES: Cell<[Option<DType>; 2]> = const { Cell::new([None; 2]) });

/// The dtypes that this thread's products are computed in, on the CPU and on GPUs; `None` where autocast is off.
pub fn dtypes() -> [Option<DType>; 2] {
    DTYPES.get()
}

pub fn set_dtypes(dtypes: [Option<DType>; 2]) {
    DTYPES.set(dtypes);
}

#[inline]
pub(super) fn is_on() -> bool {
    dtypes() != [None; 2]
}

/// What an operator's operands are converted to.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    Reduced,
    Single,
    SingleOnGpus,
}

impl Precision {
    pub(super) fn of(name: &str, family: &str) -> Option<Precision> {
        Some(match (name, family) {
            ("outer" | "kron" | "dot" | "vdot" | "addr", _) => return None,
            (_, "matmul" | "convolution" | "rnn") => Precision::Reduced,
            ("linear" | "bilinear" | "prelu" | "scaled_dot_product_attention" | "linalg_vecdot", _) => {
                Precision::Reduced
            }
            (_, "loss" | "linalg" | "fft") | ("grid_sample" | "polar" | "prod" | "quantile" | "cdist" | "stft", _) => {
                Precision::Single
            }
            ("softmax" | "log_softmax" | "logsumexp" | "softplus" | "layer_norm" | "group_norm" | "normalize", _)
            | ("sum" | "cumsum" | "cumprod" | "norm" | "cosine_similarity" | "dist" | "pdist", _)
            | ("exp" | "expm1" | "log" | "log1p" | "log2" | "log10" | "pow" | "reciprocal" | "rsqrt", _) => {
                Precision::SingleOnGpus
            }
            _ => return None,
        })
    }

    fn converted(self, tensor: &Tensor) -> Result<Tensor> {
        let on_gpu = tensor.device() != Device::Cpu;
        let is_eligible = matches!(tensor.dtype(), DType::F32 | DType::F16 | DType::BF16);
        tensor.to_dtype(match (self, dtypes()[usize::from(on_gpu)].filter(|_| is_eligible)) {
            (Precision::Reduced, Some(dtype)) => dtype,
            (Precision::Single, Some(_)) => DType::F32,
            (Precision::SingleOnGpus, Some(_)) if on_gpu => DType::F32,
            _ => tensor.dtype(),
        })
    }
}

impl Overload {
    #[cold]
    pub(super) fn dispatch_autocast(&self, args: &[Arg]) -> Result<Value> {
        let has_out = self.takes_out && !matches!(args.last(), Some(Arg::None));
        let Some(precision) = self.precision.filter(|_| !has_out) else { return self.dispatch(args) };
        let converted = super::dispatch::tensors(args).map(|tensor| precision.converted(tensor));
        let converted = converted.collect::<Result<Vec<_>>>()?;
        let mut rest = converted.iter();
        let replace = |arg| match arg {
            &Arg::Tensor(tensor) => Arg::Tensor(rest.next().unwrap_or(tensor)),
            Arg::Tensors(list) => Arg::Tensors(rest.by_ref().take(list.len()).cloned().collect()),
            other => Arg::clone(other),
        };
        self.dispatch(&args.iter().map(replace).collect::<Vec<_>>())
    }
}
