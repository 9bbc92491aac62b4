//! The rows, by family. Within a name, the first row that fits a call wins.

mod activation;
mod arithmetic;
mod assemble;
mod batch_norm;
mod compare;
mod convert;
mod convolution;
mod distance;
mod elementary;
mod factory;
mod fft;
mod index;
mod linalg;
mod loss;
mod matmul;
mod matrix_function;
mod mkldnn;
mod names;
mod nn;
mod order;
mod pool;
mod probe;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod rnn;
mod segment;
mod sets;
mod shape;
mod signal;
mod sparse;
mod statistics;
mod view;

use super::row::Row;

/// What every family needs to declare its rows.
mod prelude {
    pub(super) use super::super::kind::*;
    pub(super) use super::super::row::{Form, Row, ops};
    pub(super) use super::super::{Param, Value};
    pub(super) use crate::ops::Options;
    pub(super) use crate::{DType, Device, Generator, Geometry, MemoryFormat, Result, Scalar, Tensor, checked_sizes};
}

pub(super) static FAMILIES: &[(&str, &[Row])] = &[
    ("factory", factory::ROWS),
    ("random", random::ROWS),
    ("convert", convert::ROWS),
    ("view", view::ROWS),
    ("names", names::ROWS),
    ("shape", shape::ROWS),
    ("assemble", assemble::ROWS),
    ("index", index::ROWS),
    ("arithmetic", arithmetic::ROWS),
    ("elementary", elementary::ROWS),
    ("compare", compare::ROWS),
    ("reduce", reduce::ROWS),
    ("order", order::ROWS),
    ("sets", sets::ROWS),
    ("statistics", statistics::ROWS),
    ("matmul", matmul::ROWS),
    ("matrix_function", matrix_function::ROWS),
    ("distance", distance::ROWS),
    ("fft", fft::ROWS),
    ("signal", signal::ROWS),
    ("convolution", convolution::ROWS),
    ("pool", pool::ROWS),
    ("linalg", linalg::ROWS),
    ("segment", segment::ROWS),
    ("probe", probe::ROWS),
    ("activation", activation::ROWS),
    ("loss", loss::ROWS),
    ("rnn", rnn::ROWS),
    ("nn", nn::ROWS),
    ("batch_norm", batch_norm::ROWS),
    ("recurrent", recurrent::ROWS),
    ("sparse", sparse::ROWS),
    ("quantized", quantized::ROWS),
    ("mkldnn", mkldnn::ROWS),
];
