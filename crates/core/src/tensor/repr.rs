//! Tensors that are not plain strided memory. `snapshot` and views refuse them, so an operator that knows nothing of them
//! fails rather than misreads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Data, Tensor};
use crate::backend::Packing;
use crate::error::{Error, Result};
use crate::geometry::Layout;

/// The tensors in here have no history. A sparse tensor has its values' storage, and a geometry that is only a shape.
#[derive(Clone)]
pub(crate) enum Repr {
    Sparse {
        pattern: Pattern,
        values: Tensor,
    },
    /// Contiguous memory that only some operators may see.
    Mkldnn,
    /// Strided integers that stand for real numbers.
    Quantized(Quantizer),
    /// A matrix of 4 or 8 bits a value. It has its bytes' storage, and a geometry that is only a shape.
    Grouped {
        packing: Packing,
        bytes: Tensor,
    },
}

/// Where a sparse tensor's values are.
#[derive(Clone)]
pub(crate) enum Pattern {
    /// `int64` coordinates, a column for each value. Coalesced ones are distinct, and in row-major order.
    Coo { indices: Tensor, coalesced: bool },
    /// Where each row's values start, then where the last ends; and each value's column. If `by_columns`, rows and
    /// columns change roles. No place is stored twice.
    Compressed { starts: Tensor, others: Tensor, by_columns: bool },
}

/// An integer stands for its distance from the zero point, times the scale.
#[derive(Clone)]
pub(crate) enum Quantizer {
    PerTensor { scale: f64, zero_point: i64 },
    PerChannel { scales: Tensor, zero_points: Tensor, axis: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QScheme {
    PerTensorAffine,
    PerChannelAffine,
    // Programs name these to say how they choose scales. No tensor has them.
    PerTensorSymmetric,
    PerChannelSymmetric,
    PerChannelAffineFloatQParams,
}

impl Repr {
    pub fn layout(&self) -> Layout {
        match self {
            Repr::Sparse { pattern: Pattern::Coo { .. }, .. } => Layout::SparseCoo,
            Repr::Sparse { pattern: Pattern::Compressed { by_columns: true, .. }, .. } => Layout::SparseCsc,
            Repr::Sparse { .. } => Layout::SparseCsr,
            Repr::Mkldnn => Layout::Mkldnn,
            Repr::Quantized(_) | Repr::Grouped { .. } => Layout::Strided,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Repr::Quantized(Quantizer::PerChannel { .. }) => "per-channel quantized",
            Repr::Quantized(_) => "quantized",
            Repr::Grouped { .. } => "group-quantized",
            other => other.layout().name().trim_start_matches('_'),
        }
    }

    #[cold]
    pub fn refusal(&self) -> Error {
        if let Repr::Grouped { .. } = self {
            return error!(
                Runtime,
                "expected a plain strided tensor, got a weight from quantize_; convert it with to_dense()"
            );
        }
        let conversion = if let Repr::Quantized(_) = self { "dequantize" } else { "to_dense" };
        error!(Runtime, "expected a plain strided tensor, got a {} one; convert it with {conversion}()", self.name())
    }
}

impl Data {
    #[inline(always)]
    pub fn check_dense(&self) -> Result<()> {
        self.repr.as_ref().map_or(Ok(()), |repr| Err(repr.refusal()))
    }
}

impl Tensor {
    /// Whether it is sparse, quantized or of the mkldnn layout. It takes no lock.
    #[inline]
    pub fn is_special(&self) -> bool {
        self.0.special.load(Relaxed)
    }

    pub fn check_dense(&self) -> Result<()> {
        self.meta().data.check_dense()
    }

    pub(crate) fn repr(&self) -> Option<Arc<Repr>> {
        self.meta().data.repr.clone()
    }

    pub fn layout(&self) -> Layout {
        self.repr().map_or(Layout::Strided, |repr| repr.layout())
    }

    /// "strided", "sparse_coo", "quantized" and so on, for messages.
    pub(crate) fn layout_name(&self) -> &'static str {
        self.repr().map_or("strided", |repr| repr.name())
    }

    pub fn is_quantized(&self) -> bool {
        matches!(self.repr().as_deref(), Some(Repr::Quantized(_)))
    }

    /// The same memory read another way, with no history.
    pub(crate) fn with_repr(&self, repr: Option<Repr>) -> Tensor {
        Tensor::new(Data { repr: repr.map(Arc::new), ..self.data() }, None)
    }

    /// Shows `data` from now on.
    pub(crate) fn replace_data(&self, data: Data) {
        self.0.special.store(data.repr.is_some(), Relaxed);
        let _old = std::mem::replace(&mut self.meta().data, data);
    }
}
