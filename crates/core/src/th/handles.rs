//! What C sees of tensors and storages. A handle is a number that is looked up and never reused, so a freed or foreign
//! one is an error rather than a wild pointer. An object has one handle at a time, so C may compare them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Arg;
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::WeakStorage;

pub type Handle = u64;

/// The bit of a tensor's flags without which its references are not counted.
const COUNTED: u8 = 1;
/// Above every address and every small integer.
const FIRST: Handle = 0x7468 << 48;

/// Whatever a binding wants to live as long as the handle, such as its own object for the tensor.
pub type Keeper = Box<dyn Send>;

/// A tensor's address, or a storage's with the dtype that it is read as.
type Identity = (usize, Option<u8>);

struct Entry {
    identity: Identity,
    references: usize,
    /// While there are references.
    owned: Option<(Arg, Option<Keeper>)>,
    /// A storage that a tensor has lent stays valid for as long as anything keeps it.
    lent: Option<(WeakStorage, DType)>,
}

struct Table {
    entries: BTreeMap<Handle, Entry>,
    handles: BTreeMap<Identity, Handle>,
    next: Handle,
    sweep_at: usize,
}

static TABLE: Mutex<Table> =
    Mutex::new(Table { entries: BTreeMap::new(), handles: BTreeMap::new(), next: FIRST, sweep_at: 0 });

impl Table {
    fn entry(&mut self, object: &Arg) -> Result<(Handle, &mut Entry)> {
        let identity = match object {
            Arg::Tensor(tensor) => (tensor.id(), None),
            Arg::Storage(storage, dtype) => (storage.id(), Some(*dtype as u8)),
            _ => bail!(Type, "expected a tensor or a typed storage, got something else"),
        };
        if self.entries.len() >= self.sweep_at {
            self.entries
                .retain(|_, entry| entry.owned.is_some() || entry.lent.as_ref().is_some_and(|lent| lent.0.is_alive()));
            self.handles.retain(|_, handle| self.entries.contains_key(handle));
            self.sweep_at = 2 * self.entries.len() + 64;
        }
        self.next += 16;
        let handle = *self.handles.entry(identity).or_insert(self.next);
        Ok((handle, self.entries.entry(handle).or_insert(Entry { identity, references: 0, owned: None, lent: None })))
    }
}

/// The object's handle, with one more reference.
pub fn own(object: Arg, keeper: Option<Keeper>) -> Result<Handle> {
    let mut table = TABLE.lock();
    let (handle, entry) = table.entry(&object)?;
    entry.references += 1;
    let mut old = entry.owned.take();
    let keeper = keeper.or_else(|| old.as_mut()?.1.take());
    entry.owned = Some((object, keeper));
    // Dropping a keeper may run any code.
    drop(table);
    Ok(handle)
}

/// A storage's handle, with no reference.
pub(super) fn lend(storage: crate::Storage, dtype: DType) -> Result<Handle> {
    let (lent, object) = (storage.downgrade(), Arg::Storage(storage, dtype));
    let mut table = TABLE.lock();
    let (handle, entry) = table.entry(&object)?;
    entry.lent = Some((lent, dtype));
    Ok(handle)
}

/// The tensor or storage, or `Arg::Null` for 0.
pub fn object(handle: Handle) -> Result<Arg> {
    let found = |entry: &Entry| match (&entry.owned, &entry.lent) {
        (Some((Arg::Tensor(tensor), _)), _) => Some(Arg::Tensor(tensor.clone())),
        (Some((Arg::Storage(storage, dtype), _)), _) => Some(Arg::Storage(storage.clone(), *dtype)),
        (_, lent) => lent.as_ref().and_then(|(storage, dtype)| Some(Arg::Storage(storage.upgrade()?, *dtype))),
    };
    let object = if handle == 0 { Some(Arg::Null) } else { TABLE.lock().entries.get(&handle).and_then(found) };
    object.ok_or_else(|| error!(Runtime, "expected a live handle, got {handle:#x}, which is freed or foreign"))
}

fn is_counted(object: &Arg) -> bool {
    match object {
        Arg::Tensor(tensor) => tensor.legacy_flags().load(Relaxed) & COUNTED != 0,
        other => matches!(other, Arg::Storage(..)),
    }
}

pub(super) fn retain(handle: Handle) -> Result<()> {
    let object = object(handle)?;
    if is_counted(&object) { own(object, None).map(drop) } else { Ok(()) }
}

pub(super) fn release(handle: Handle) -> Result<()> {
    if !is_counted(&object(handle)?) {
        return Ok(());
    }
    let mut table = TABLE.lock();
    let entry = table.entries.get_mut(&handle).filter(|entry| entry.references > 0);
    let entry = entry.ok_or_else(|| error!(Runtime, "expected a handle with a reference, got a borrowed one"))?;
    entry.references -= 1;
    let _last = entry.owned.take_if(|_| entry.references == 0);
    if entry.owned.is_none() && entry.lent.is_none() {
        let identity = entry.identity;
        table.entries.remove(&handle);
        table.handles.remove(&identity);
    }
    drop(table);
    Ok(())
}
