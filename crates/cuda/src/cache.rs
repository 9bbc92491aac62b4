//! Compiled kernels on disk. A file is a checksum and then the code; one that is damaged or cannot be written costs
//! only a compilation.

use std::io::Write;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::Result;

pub(crate) fn folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("RTENSOR_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("rtensor")))
}

/// `recipe` spells out everything that the code depends on.
pub(crate) fn get_or_build(recipe: &str, build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(folder) = folder() else { return build() };
    let key = xxh3_128(recipe.as_bytes());
    let path = folder.join(format!("{key:032x}.kernel"));
    let checksum = |code: &[u8]| xxh3_128_with_seed(code, key as u64).to_le_bytes();
    if let Some((sum, code)) = std::fs::read(&path).unwrap_or_default().split_first_chunk()
        && *sum == checksum(code)
    {
        return Ok(code.to_vec());
    }
    let code = build()?;
    let _unwritable = write_atomically(&folder, &path, &[&checksum(&code)[..], &code].concat());
    Ok(code)
}

fn write_atomically(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}
