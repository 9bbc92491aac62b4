//! Imported memory that has been lent out again.
//!
//! If it comes back, the new buffer holds the first one and not the object that brought it. Otherwise each round trip
//! would keep all those before it alive.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Buffer;
use super::cache::lock_patiently;

/// The buffers and their ends, by their starts and identities. A child may be forked while it is locked, so it is never
/// waited for; a missed entry only costs one link.
type Table = BTreeMap<(usize, usize), (Weak<Buffer>, usize)>;

static LENT: Mutex<Table> = Mutex::new(BTreeMap::new());

fn key(buffer: &Buffer) -> (usize, usize) {
    (buffer.address(), std::ptr::from_ref(buffer) as usize)
}

pub fn remember(buffer: &Arc<Buffer>) {
    if let Some(mut lent) = lock_patiently(&LENT) {
        lent.insert(key(buffer), (Arc::downgrade(buffer), buffer.address() + buffer.len()));
    }
}

pub fn forget(buffer: &Buffer) {
    if let Some(mut lent) = lock_patiently(&LENT) {
        lent.remove(&key(buffer));
    }
}

/// A lent buffer that holds these bytes.
pub fn find(start: usize, len: usize) -> Option<Arc<Buffer>> {
    let lent = lock_patiently(&LENT)?;
    let (_, (buffer, end)) = lent.range(..=(start, usize::MAX)).next_back()?;
    if start + len <= *end { buffer.upgrade() } else { None }
}
