//! Runs a chain a tile at a time through its calls' own kernels, so that what passes between them stays in a core's
//! cache. Each element gets the bits that it gets eagerly.

mod epilogue;
mod instructions;
mod tiles;
mod worker;

pub use epilogue::{Epilogue, execute_with};
use instructions::Script;
use tiles::Tiling;
use worker::Worker;

use crate::backend::chain::{Chain, Memory};
use crate::error::Result;
use crate::parallel;

/// # Safety
/// The memory is the host's, and is as its type describes.
pub unsafe fn run(chain: &Chain, memory: Memory) -> Result<()> {
    let tiling = Tiling::new(chain, chain.loops());
    let script = Script::new(chain, &tiling, memory, None)?;
    // SAFETY: the caller's promise, and each thread has tiles of its own.
    parallel::for_ranges(tiling.count(), chain.work, &|tiles| unsafe {
        Worker::new(&tiling, &script).run_tiles(tiles)
    });
    script.finish()
}
