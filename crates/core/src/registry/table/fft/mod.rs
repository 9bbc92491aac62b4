//! Fourier transforms and their windows.

pub(super) mod spectrum;
pub(super) mod stft;
pub(super) mod window;

topics!(spectrum, stft, window);
