//! Reads files into host memory.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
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

fn read_chunk(file: &File, position: usize, buffer: &Buffer, chunk: usize) -> io::Result<()> {
    let (mut at, end) = (chunk * CHUNK_BYTES, buffer.len().min((chunk + 1) * CHUNK_BYTES));
    while at < end {
        // SAFETY: the range lies in the buffer, and only this task reaches it.
        let count =
            unsafe { libc::pread(file.as_raw_fd(), buffer.ptr().add(at).cast(), end - at, (position + at) as _) };
        match count {
            1.. => at += count as usize,
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            _ => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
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
