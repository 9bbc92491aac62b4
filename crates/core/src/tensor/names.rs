//! Names of dimensions. Operators ignore them; the registry resolves and propagates them around each call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Tensor;
use crate::error::Result;

/// The name of a dimension, if it has one.
pub type Name = Option<String>;

/// Prints names as Python does.
pub(crate) fn show(names: &[Name]) -> String {
    let shown: Vec<_> =
        names.iter().map(|name| name.as_ref().map_or("None".into(), |name| format!("'{name}'"))).collect();
    format!("[{}]", shown.join(", "))
}

pub(crate) fn check_names(names: &[Name], ndim: usize) -> Result<()> {
    ensure!(names.len() == ndim, Runtime, "expected a name for each of {ndim} dimensions, got {}", show(names));
    for (dim, name) in names.iter().enumerate().filter_map(|(dim, name)| Some((dim, name.as_ref()?))) {
        let is_identifier =
            name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(is_identifier, Runtime, "expected a name that is an identifier, got {name:?}");
        ensure!(!names[..dim].contains(&names[dim]), Runtime, "expected distinct names, got {}", show(names));
    }
    Ok(())
}

impl Tensor {
    /// Whether any dimension has a name. It takes no lock.
    #[inline]
    pub fn has_names(&self) -> bool {
        self.0.named.load(Relaxed)
    }

    /// One entry for each dimension.
    pub fn names(&self) -> Vec<Name> {
        let meta = self.meta();
        let ndim = meta.data.geometry.ndim();
        meta.names.as_deref().filter(|names| names.len() == ndim).cloned().unwrap_or_else(|| vec![None; ndim])
    }

    /// Names the dimensions of this very tensor, or with `None` drops the names. Returns it.
    pub fn named(self, names: Option<&[Name]>) -> Result<Tensor> {
        names.map_or(Ok(()), |names| check_names(names, self.ndim()))?;
        let names = names.filter(|names| names.iter().any(Option::is_some));
        self.0.named.store(names.is_some(), Relaxed);
        self.meta().names = names.map(|names| Arc::new(names.to_vec()));
        Ok(self)
    }

    pub fn named_like(self, other: &Tensor) -> Result<Tensor> {
        self.named(other.has_names().then(|| other.names()).as_deref())
    }

    /// The position of the dimension called `name`.
    pub fn dim_named(&self, name: &str) -> Result<i64> {
        let names = self.names();
        let position = names.iter().position(|own| own.as_deref() == Some(name));
        position
            .map(|dim| dim as i64)
            .ok_or_else(|| error!(Runtime, "expected one of the names {}, got '{name}'", show(&names)))
    }
}
