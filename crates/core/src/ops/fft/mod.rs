//! Fourier transforms and their windows.

pub(crate) mod fourier;
pub(crate) mod spectrum;
pub(crate) mod stft;
pub(crate) mod window;
