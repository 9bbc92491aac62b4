//! Failures, in words that say what to do next.

use cudarc::driver::sys::CUresult;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    pub is_out_of_memory: bool,
    /// What an earlier kernel met, if that is the failure.
    pub fault: Option<Box<crate::Fault>>,
}

impl Error {
    #[cold]
    pub(crate) fn new(message: String) -> Error {
        Error { message, is_out_of_memory: false, fault: None }
    }

    #[cold]
    pub(crate) fn waits_in_capture() -> Error {
        let examples = "reading a value, or copying one from the host, such as a list of indices; do that beforehand";
        Error::new(format!("expected work that a graph can capture, got a wait for the GPU, as for {examples}"))
    }

    #[cold]
    pub(crate) fn from_driver(function: &str, status: CUresult) -> Error {
        use CUresult::*;
        let advice = match status {
            CUDA_ERROR_OUT_OF_MEMORY => "free some tensors and call rtensor.cuda.empty_cache()",
            CUDA_ERROR_NO_DEVICE => "check nvidia-smi and CUDA_VISIBLE_DEVICES",
            CUDA_ERROR_NOT_INITIALIZED => "CUDA does not survive a fork, so start processes with the 'spawn' method",
            CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_NO_BINARY_FOR_GPU => "CUDA 13 needs NVIDIA's driver 580 or later",
            CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_MISALIGNED_ADDRESS | CUDA_ERROR_LAUNCH_FAILED => {
                "an earlier kernel failed, and the GPU is unusable until this process restarts"
            }
            CUDA_ERROR_STREAM_CAPTURE_UNJOINED => {
                "make the capturing stream wait for every stream that it has involved"
            }
            CUDA_ERROR_STREAM_CAPTURE_ISOLATION => "a capture cannot wait for work from outside it",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED | CUDA_ERROR_STREAM_CAPTURE_INVALIDATED => {
                "a capture has met a call that it cannot record, such as a wait for the GPU"
            }
            CUDA_ERROR_CAPTURED_EVENT => "the host cannot follow an event that was last recorded in a capture",
            _ => "check that nvidia-smi works",
        };
        let message = format!("expected {function} to succeed, got {status:?}; {advice}");
        Error { is_out_of_memory: status == CUDA_ERROR_OUT_OF_MEMORY, ..Error::new(message) }
    }

    #[cold]
    pub(crate) fn from_library(function: &str, status: &dyn std::fmt::Debug, is_out_of_memory: bool) -> Error {
        let advice = match is_out_of_memory {
            true => "free some tensors and call rtensor.cuda.empty_cache()",
            false => "check that the GPU has free memory, and that NVIDIA's libraries are those of rtensor[cuda]",
        };
        Error { is_out_of_memory, ..Error::new(format!("expected {function} to succeed, got {status:?}; {advice}")) }
    }
}

/// Calls a function of the driver, which is unsafe, and checks its status.
macro_rules! driver {
    (@status $function:ident($($argument:expr),*)) => {
        call!(@status $crate::driver::DRIVER, cudarc::driver::sys::$function, $function($($argument),*))
    };
    ($function:ident($($argument:expr),*)) => {
        match driver!(@status $function($($argument),*)) {
            Ok(cudarc::driver::sys::CUresult::CUDA_SUCCESS) => Ok(()),
            Ok(status) => Err($crate::Error::from_driver(stringify!($function), status)),
            Err(error) => Err(error),
        }
    };
}

/// Calls a function of the library whose `LIBRARY`, `sys` and `check` are in scope, which is unsafe, and checks its
/// status.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    (@status $library:expr, $binding:path, $function:ident($($argument:expr),*)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let binding: unsafe fn($(call!(@inferred $argument)),*) -> _ = $binding;
        match $library.function(stringify!($function), binding, &ADDRESS) {
            Ok(function) => Ok(function($($argument),*)),
            Err(error) => Err(error),
        }
    }};
    ($function:ident($($argument:expr),* $(,)?)) => {
        call!(@status LIBRARY, sys::$function, $function($($argument),*))
            .and_then(|status| check(stringify!($function), status))
    };
}

/// Like `call!`, with a function for each precision.
macro_rules! call_in {
    ($precision:expr, [$($kind:ident: $function:ident),+] $arguments:tt) => {
        match $precision {
            $($crate::Precision::$kind => call!($function $arguments),)+
            _ => unreachable!("operators check the dtype"),
        }
    };
}
