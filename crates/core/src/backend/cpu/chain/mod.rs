//! Runs a chain a tile at a time through its calls' own kernels, so that what passes between them stays in a core's
//! cache. Each element gets the bits that it gets eagerly.

mod arithmetic;
mod epilogue;
mod instructions;
mod merge;
mod tail;
mod tiles;
mod worker;

pub use epilogue::{Epilogue, execute_with};
use instructions::Script;
pub use tail::Tail;
use tiles::Tiling;
use worker::Worker;

use crate::backend::chain::{Chain, Chunks, Memory};
use crate::error::Result;
use crate::parallel;

/// # Safety
/// The memory is the host's, and is as its type describes.
pub unsafe fn run(chain: &Chain, memory: Memory) -> Result<()> {
    let tiling = Tiling::new(chain, chain.loops());
    let script = Script::new(chain, &tiling, memory, None)?;
    let (total, whole) = (tiling.total(), Chunks { span: tiling.total(), len: tiling.tile[0] * tiling.tile[1] });
    let Chunks { span, len } = chain.chunks.unwrap_or(whole);
    let parts = span.div_ceil(len);
    let start = |chunk: usize| chunk / parts * span + chunk % parts * len;
    // SAFETY: the caller's promise, and each thread has elements of its own, in whole rows if the chain has any.
    parallel::for_ranges(total / span * parts, chain.work, &|chunks| unsafe {
        let mut worker = Worker::new(&tiling, &script);
        match chain.chunks {
            Some(_) => chunks.for_each(|chunk| worker.run_chunk(chunk, start(chunk)..start(chunk + 1))),
            None => worker.run_range(start(chunks.start)..start(chunks.end)),
        }
    });
    script.finish()
}
