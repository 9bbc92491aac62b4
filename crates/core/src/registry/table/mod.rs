//! The rows: a folder for each family, and in it a file for each topic, both named as in `ops` and `tests/samples`.
//! The rows of one name share a file, where the first that fits a call wins. A row's place means nothing else.

/// A file's name, and its rows.
type Topic = (&'static str, &'static [super::row::Row]);

/// Lists the files of a family.
macro_rules! topics {
    ($($topic:ident),+) => {
        pub(super) static TOPICS: &[super::Topic] = &[$((stringify!($topic), $topic::ROWS)),+];
    };
}

mod create;
mod fft;
mod index;
mod layouts;
mod linalg;
mod matmul;
mod nn;
mod pointwise;
mod reduce;
mod shape;
mod sort;

/// What every topic needs to declare its rows.
mod prelude {
    pub(super) use super::super::kind::*;
    pub(super) use super::super::row::{Form, Row, ops};
    pub(super) use super::super::{Param, Value};
    pub(super) use crate::ops::Options;
    pub(super) use crate::{DType, Device, Generator, Geometry, MemoryFormat, Result, Scalar, Tensor, checked_sizes};
}

pub(super) static FAMILIES: &[(&str, &[Topic])] = &[
    ("pointwise", pointwise::TOPICS),
    ("shape", shape::TOPICS),
    ("create", create::TOPICS),
    ("index", index::TOPICS),
    ("reduce", reduce::TOPICS),
    ("sort", sort::TOPICS),
    ("matmul", matmul::TOPICS),
    ("linalg", linalg::TOPICS),
    ("fft", fft::TOPICS),
    ("nn", nn::TOPICS),
    ("layouts", layouts::TOPICS),
];
