//! The table of overloads. Every spelling of an operator that a host language offers is derived from its rows.

pub mod autocast;
mod dispatch;
mod grouped;
mod kind;
mod layouts;
mod mangle;
mod naming;
mod overload;
mod replay;
mod result_layout;
mod row;
mod samples;
mod table;
mod value;

pub use kind::{Kind, UNCHANGED};
pub use mangle::{MangledName, MangledParam, mangled_names};
pub use overload::{Namespace, Overload, OverloadSet, Param, Returns, overload_sets};
pub use value::{Arg, Value};
