//! The engine's side of the emulator, whose stand-ins for NVIDIA's libraries are in the crate's `emulator` folder.

use std::fs::read_to_string;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::compile::included;
use crate::{Address, Error, Result, cache};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const HOST_HEADER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/emulator/host.h");
/// NVRTC may assume that signed integers never overflow, so here an overflow ends the process.
const FLAGS: &str = "-x c++ -std=c++17 -O1 -w -pipe -fPIC -shared -nostdlib -fno-exceptions -fno-rtti -fno-builtin \
    -fno-threadsafe-statics -fno-asynchronous-unwind-tables -fstrict-aliasing -ffp-contract=off \
    -fsanitize=signed-integer-overflow -fsanitize-undefined-trap-on-error";

/// A test may name a copy in which it has planted a fault.
fn kernel_folder() -> PathBuf {
    std::env::var_os("RTENSOR_KERNEL_FOLDER").map_or_else(|| Path::new(CRATE).join("kernels"), PathBuf::from)
}

/// A header as it is on disk, so that editing a kernel needs no build.
pub fn header(name: &str) -> Option<String> {
    read_to_string(kernel_folder().join(name)).ok()
}

/// The same source as a library for the host, after its length. The stand-in driver loads that in place of the cubin.
pub fn host_image(source: &str, cubin: &[u8]) -> Result<Vec<u8>> {
    assert!(cubin.starts_with(b"\x7fELF"), "NVRTC gave no cubin");
    let recipe = format!("{FLAGS} {:?} {:?} {source}", read_to_string(HOST_HEADER), included(source));
    let build = || compile(source).map_err(|error| Error::new(format!("the emulator cannot build\n{source}{error}")));
    let library = cache::get_or_build(&recipe, build)?;
    Ok([&library.len().to_le_bytes()[..], &library].concat())
}

/// Adds a kernel to the file that the checks of coverage and of machine code read.
pub fn log(source: &str) {
    if let Some(log) = std::env::var_os("RTENSOR_KERNEL_LOG") {
        let file = std::fs::File::options().create(true).append(true).open(log);
        file.and_then(|mut file| file.write_all(source.as_bytes())).expect("the log can be written");
    }
}

fn compile(source: &str) -> std::io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let (input, output) = (folder.path().join("kernel.cu"), folder.path().join("kernel.so"));
    std::fs::write(&input, source)?;
    let mut command = Command::new("g++");
    command.args(FLAGS.split(' ')).args(["-include", HOST_HEADER, "-I"]).arg(kernel_folder());
    let result = command.arg(&input).arg("-o").arg(&output).output()?;
    match result.status.success() {
        true => std::fs::read(output),
        false => Err(std::io::Error::other(String::from_utf8_lossy(&result.stderr))),
    }
}

/// Takes the bytes of a block that are in use, or -1 if it is free.
type SetExtent = unsafe extern "C" fn(Address, isize, usize);

/// Lets the stand-in poison a block and guard its exact end, even when it comes from our own lists. `None` frees it.
pub fn set_extent(address: Address, bytes: Option<usize>, stream: &crate::Stream) {
    // SAFETY: the stand-in driver has this function, of this type.
    static SET_EXTENT: LazyLock<SetExtent> = LazyLock::new(|| unsafe {
        crate::driver::DRIVER.symbol("emulator_set_extent").expect("the emulator needs the stand-in driver")
    });
    if crate::is_emulated() {
        // SAFETY: the stand-in allocated this block.
        unsafe { SET_EXTENT(address, bytes.map_or(-1, |bytes| bytes as isize), stream.number()) }
    }
}
