//! Reads files into host memory.

use std::fs::File;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::error::Result;
use crate::parallel;
use crate::storage::{Buffer, Deferred};

/// A huge page, so that no two threads wait for the same one.
const CHUNK_BYTES: usize = 2 << 20;

/// What a write changes. Renaming or deleting the file does not.
fn edition(file: &File) -> io::Result<(u64, SystemTime)> {
    let status = file.metadata()?;
    Ok((status.len(), status.modified()?))
}

/// # Safety
/// Only the caller reaches the `len` bytes at `to`, which need not be initialised.
#[cfg(unix)]
unsafe fn read_at(file: &File, to: *mut u8, len: usize, position: usize) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    let count = unsafe { libc::pread(std::os::fd::AsRawFd::as_raw_fd(file), to.cast(), len, position as _) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

/// # Safety
/// As on Unix.
#[cfg(windows)]
unsafe fn read_at(file: &File, to: *mut u8, len: usize, position: usize) -> io::Result<usize> {
    // SAFETY: the caller's promise, and the bytes are initialised before they are lent.
    let room = unsafe {
        to.write_bytes(0, len);
        std::slice::from_raw_parts_mut(to, len)
    };
    std::os::windows::fs::FileExt::seek_read(file, room, position as u64)
}

fn read_chunk(file: &File, position: usize, buffer: &Buffer, chunk: usize) -> io::Result<()> {
    let (mut at, end) = (chunk * CHUNK_BYTES, buffer.len().min((chunk + 1) * CHUNK_BYTES));
    while at < end {
        // SAFETY: the range lies in the buffer, and only this task reaches it.
        match unsafe { read_at(file, buffer.ptr().add(at), end - at, position + at) } {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => at += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Deferred {
    /// The first `len` bytes of a file, as they are now. Once it has been written to, no more can be read.
    pub fn of_file(file: File, name: String, len: usize) -> Result<Arc<Deferred>> {
        let unreadable = |name: &str, cause| error!(Runtime, "expected to read {name}, got {cause}");
        let first = edition(&file).map_err(|cause| unreadable(&name, cause))?;
        let fetch = move |position, buffer: &Buffer| {
            let failure = OnceLock::new();
            parallel::run(buffer.len().div_ceil(CHUNK_BYTES), buffer.len(), &|chunk| {
                if let Err(cause) = read_chunk(&file, position, buffer, chunk) {
                    failure.get_or_init(|| cause);
                }
            });
            // A write marks the file before it changes a byte, so looking afterwards is enough.
            ensure!(
                edition(&file).map_err(|cause| unreadable(&name, cause))? == first,
                Runtime,
                "expected {name} as it was when it was opened, got one that has been written to; open it again"
            );
            failure.into_inner().map_or(Ok(()), |cause| Err(unreadable(&name, cause)))
        };
        Ok(Deferred::new(len, Box::new(fetch)))
    }
}
