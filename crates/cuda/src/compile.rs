//! Compiles a kernel with NVRTC, through PTX to the machine code of one kind of GPU. A driver that is older than the
//! compiler would refuse the PTX itself.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use crate::library::Library;
use crate::{Error, Result, cache};

pub(crate) static LIBRARY: Library = Library::new("NVRTC", &["libnvrtc-builtins.so."], "libnvrtc.so.13");

/// Unfused products and sums round as they do on the CPU.
const OPTIONS: [&str; 3] = ["--std=c++17", "--device-as-default-execution-space", "--fmad=false"];

macro_rules! headers {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("../kernels/", $name)))),+] };
}

/// The name and text of each file in `kernels`.
const HEADERS: &[(&str, &str)] = headers!(
    "attention.cuh" "attention_backward.cuh" "attention_tiles.cuh" "bessel.cuh" "chain.cuh" "complex.cuh" "convolve.cuh"
    "cross_entropy.cuh" "device.cuh" "distance.cuh" "element.cuh" "exponentials.cuh" "factor.cuh" "fault.cuh" "folds.cuh"
    "gamma.cuh" "generate.cuh" "grouped.cuh" "indexed.cuh" "lane.cuh" "loops.cuh" "map.cuh" "math.cuh" "merged.cuh"
    "nonzero.cuh" "norm.cuh" "packets.cuh" "polynomial.cuh" "pool.cuh" "product.cuh" "reduce.cuh" "scan.cuh" "softmax.cuh"
    "sort.cuh" "sparse.cuh" "special.cuh" "teams.cuh" "transpose.cuh" "window.cuh"
);

pub(crate) fn cubin(source: &str, (major, minor): (i32, i32)) -> Result<Vec<u8>> {
    #[cfg(feature = "emulator")]
    crate::emulator::log(source);
    let mut version = [0; 2];
    // SAFETY: both results have room.
    unsafe { call!(nvrtcVersion(&mut version[0], &mut version[1])) }?;
    let architecture = format!("--gpu-architecture=sm_{major}{minor}");
    let options = [&OPTIONS[..], &[&architecture]].concat();
    let headers = included(source);
    cache::get_or_build(&format!("{version:?} {options:?} {headers:?} {source}"), || build(source, &headers, &options))
}

pub(crate) fn header(name: &str) -> Option<String> {
    #[cfg(feature = "emulator")]
    if crate::is_emulated() {
        return crate::emulator::header(name);
    }
    HEADERS.iter().find(|header| header.0 == name).map(|header| header.1.to_owned())
}

/// The name and text of each header that `source` includes, directly or not.
pub(crate) fn included(source: &str) -> Vec<(String, String)> {
    let (mut headers, mut unread) = (Vec::<(String, String)>::new(), vec![source.to_owned()]);
    while let Some(text) = unread.pop() {
        for name in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"')) {
            if let Some(text) = header(name).filter(|_| headers.iter().all(|header| header.0 != name)) {
                unread.push(text.clone());
                headers.push((name.to_owned(), text));
            }
        }
    }
    headers
}

fn check(function: &str, status: nvrtcResult) -> Result<()> {
    status.result().map_err(|_| Error::new(format!("expected {function} to succeed, got {status:?}")))
}

struct Program(nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is destroyed once.
        drop(unsafe { call!(nvrtcDestroyProgram(&mut self.0)) });
    }
}

/// An output of a program, from the functions that give its size and its bytes.
macro_rules! output {
    ($program:expr, $size:ident, $read:ident) => {{
        let mut len = 0;
        // SAFETY: the program is alive, and the buffer has the size that NVRTC asks for.
        unsafe {
            call!($size($program.0, &mut len))?;
            let mut bytes = vec![0u8; len];
            call!($read($program.0, bytes.as_mut_ptr().cast())).map(|()| bytes)
        }
    }};
}

/// C strings, and the array of pointers to them.
fn c_strings<'a>(texts: impl IntoIterator<Item = &'a str>) -> (Vec<CString>, Vec<*const c_char>) {
    let owned: Vec<_> = texts.into_iter().map(|text| CString::new(text).expect("sources have no NUL")).collect();
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    (owned, pointers)
}

fn build(source: &str, headers: &[(String, String)], options: &[&str]) -> Result<Vec<u8>> {
    let (_owned, main) = c_strings([source, "kernel.cu"]);
    let (_owned, names) = c_strings(headers.iter().map(|header| &*header.0));
    let (_owned, texts) = c_strings(headers.iter().map(|header| &*header.1));
    let (_owned, flags) = c_strings(options.iter().copied());
    let (mut handle, count) = (null_mut(), headers.len() as i32);
    // SAFETY: the strings outlive the calls, and the counts are those of the arrays.
    let (program, status) = unsafe {
        call!(nvrtcCreateProgram(&mut handle, main[0], main[1], count, texts.as_ptr(), names.as_ptr()))?;
        (Program(handle), call!(nvrtcCompileProgram(handle, flags.len() as i32, flags.as_ptr())))
    };
    if let Err(Error { message, .. }) = status {
        let log = output!(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog)?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        return Err(Error::new(format!("{message}\n{source}{log}")));
    }
    output!(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kernel_file_is_shipped() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap();
        let mut files: Vec<_> = folder.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        files.sort();
        assert_eq!(files, super::HEADERS.iter().map(|header| header.0).collect::<Vec<_>>());
    }
}
