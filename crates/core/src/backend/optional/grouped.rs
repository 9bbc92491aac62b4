//! Weights of 4 or 8 bits, in groups that each have a scale. `docs/quantization.md` describes their bytes.

use crate::backend::Call;
use crate::dtype::DType;
use crate::strided::Snapshot;

/// Each comment starts with its `writes <- reads`. The bytes are a contiguous `uint8` vector, as [`Packing`] lays it out.
#[derive(Clone, Copy)]
pub enum Grouped {
    /// `bytes <- values`: all the tiles, from a finite matrix. Only the CPU has it.
    Pack,
    /// `out <- bytes, [rows]`: the `float32` values of the rows that a contiguous `int64` vector lists, into a contiguous
    /// matrix. With no list, those of whole tiles from the row `first` on, into the transpose of one. Every device has it.
    Unpack { first: usize },
    /// `out <- input, bytes, [bias]`: `input @ weight.T + bias`, all contiguous `float32`.
    Product,
}

/// How a matrix lies in its bytes: after a header, a tile for each [`Packing::LANES`] rows. A tile has a scale for each
/// row, and then a block for each [`Packing::GROUP`] columns. A block has a scale for each row, and then the codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Packing {
    pub bits: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Packing {
    pub const LANES: usize = 8;
    pub const GROUP: usize = 32;
    pub const HEADER_BYTES: usize = 16;
    pub const ROW_SCALE_BYTES: usize = 16;
    pub const GROUP_SCALE_BYTES: usize = 12;
    /// The bytes that the codes of 4 bits stand for. They are Lloyd's levels for groups of Student's t with 10 degrees of
    /// freedom, scaled so that each group's extreme is about the first. Two products with `int8` fit 16 bits.
    pub const LEVELS: [u8; 16] = [0, 12, 21, 29, 37, 44, 51, 57, 64, 71, 78, 85, 92, 101, 110, 121];

    /// A byte stands for itself less this.
    pub const fn zero(bits: usize) -> i32 {
        16 * bits as i32
    }

    pub fn tiles(self) -> usize {
        self.rows.div_ceil(Self::LANES)
    }

    pub fn groups(self) -> usize {
        self.cols.div_ceil(Self::GROUP)
    }

    pub const fn block_bytes(bits: usize) -> usize {
        Self::GROUP_SCALE_BYTES + Self::LANES * Self::GROUP * bits / 8
    }

    pub fn tile_bytes(self) -> usize {
        self.groups().saturating_mul(Self::block_bytes(self.bits)).saturating_add(Self::ROW_SCALE_BYTES)
    }

    pub fn bytes(self) -> usize {
        self.tiles().saturating_mul(self.tile_bytes()).saturating_add(Self::HEADER_BYTES)
    }
}

impl Grouped {
    /// Whether the operands are as described.
    pub(in crate::backend) fn fits(self, packing: Packing, call: &Call) -> bool {
        let is = |operand: &Snapshot, dtype, sizes: &[usize]| {
            operand.dtype() == dtype && operand.sizes() == sizes && operand.is_contiguous()
        };
        let (out, input, Packing { rows, cols, .. }) = (call.writes[0], call.read(0), packing);
        let is_packed = |bytes: &Snapshot| is(bytes, DType::U8, &[packing.bytes()]);
        match (self, out.sizes(), call.optional(1)) {
            (Grouped::Pack, ..) => is_packed(out) && input.sizes() == [rows, cols],
            (Grouped::Unpack { .. }, &[count, _], Some(list)) => {
                is_packed(input) && is(out, DType::F32, &[count, cols]) && is(list, DType::I64, &[count])
            }
            (Grouped::Unpack { first }, &[_, count], None) => {
                let has_tiles =
                    (first | count).is_multiple_of(Packing::LANES) && first + count <= packing.tiles() * Packing::LANES;
                is_packed(input) && is(out, DType::F32, &[cols, count]) && has_tiles
            }
            (Grouped::Product, &[ref batch @ .., n], Some(bytes)) => {
                is_packed(bytes)
                    && (n == rows && input.sizes().split_last() == Some((&cols, batch)))
                    && [out, input].iter().all(|x| x.dtype() == DType::F32 && x.is_contiguous())
                    && call.optional(2).is_none_or(|bias| is(bias, DType::F32, &[rows]))
            }
            _ => false,
        }
    }
}
