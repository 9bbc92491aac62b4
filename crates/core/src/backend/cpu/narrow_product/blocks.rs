//! Cutting a batch of products into blocks that fit a given memory.

use crate::error::Result;
use crate::geometry::Dims;
use crate::strided::Snapshot;

/// The loops of a product are its batch dimensions, its rows, its columns and last its sum.
pub struct Blocks {
    /// The result and the two factors, each with the loop that every dimension follows, unless it is broadcast.
    operands: [(Snapshot, Dims<Option<usize>>); 3],
    sizes: Dims,
    /// A block's share of each loop.
    extents: Dims,
}

impl Blocks {
    /// An element of each operand counts as that many of the `most_bytes`.
    pub fn new([out, a, b]: [&Snapshot; 3], element_bytes: [usize; 3], most_bytes: usize) -> Result<Blocks> {
        let mut sizes = out.sizes.clone();
        sizes.push(a.sizes[a.ndim() - 1]);
        let (rows, columns, sum) = (out.ndim() - 2, out.ndim() - 1, out.ndim());
        let with_loops = |operand: &Snapshot, matrix: [usize; 2]| -> Result<(Snapshot, Dims<Option<usize>>)> {
            let batch = operand.ndim() - 2;
            let varies = |dim: usize| operand.sizes[dim] > 1 && operand.strides[dim] != 0;
            let loops = (0..batch).map(|dim| varies(dim).then_some(rows - batch + dim)).chain(matrix.map(Some));
            let distinct = operand.view(|layout| {
                (0..batch).filter(|&dim| !varies(dim)).for_each(|dim| layout.narrow(dim, 0, 1));
                Ok(())
            });
            Ok((distinct?, loops.collect()))
        };
        let operands = [with_loops(out, [rows, columns])?, with_loops(a, [rows, sum])?, with_loops(b, [sum, columns])?];
        let bytes = |extents: &Dims| {
            let each = operands.iter().zip(element_bytes).map(|((_, loops), size)| {
                loops.iter().flatten().map(|&at| extents[at]).fold(size, usize::saturating_mul)
            });
            each.fold(0, usize::saturating_add)
        };
        let mut extents: Dims = sizes.iter().map(|&size| size.max(1)).collect();
        // Any cut doubles the number of blocks, so the one that leaves them smallest converts least in all.
        while bytes(&extents) > most_bytes {
            let cuts = (0..rows).chain([sum, rows, columns]).filter(|&at| extents[at] > 1).map(|at| {
                let mut cut = extents.clone();
                cut[at] = cut[at].div_ceil(2).next_multiple_of(if cut[at] > 64 { 16 } else { 1 });
                cut
            });
            extents = cuts.min_by_key(bytes).expect("single elements fit");
        }
        Ok(Blocks { operands, sizes, extents })
    }

    /// An empty sum has one part.
    fn parts(&self, at: usize) -> usize {
        self.sizes[at].div_ceil(self.extents[at]).max(1)
    }

    /// How many blocks the result has.
    pub fn count(&self) -> usize {
        (0..self.sizes.len() - 1).map(|at| self.parts(at)).product()
    }

    pub fn result(&self, block: usize) -> Result<Snapshot> {
        self.cut(0, block, 0)
    }

    /// The blocks of the factors whose products add up to one of the result.
    pub fn factors(&self, block: usize) -> impl Iterator<Item = Result<[Snapshot; 2]>> {
        let terms = 0..self.parts(self.sizes.len() - 1);
        terms.map(move |term| Ok([self.cut(1, block, term)?, self.cut(2, block, term)?]))
    }

    fn cut(&self, operand: usize, mut block: usize, term: usize) -> Result<Snapshot> {
        let mut position = Dims::from_elem(term, self.sizes.len());
        for at in (0..self.sizes.len() - 1).rev() {
            (position[at], block) = (block % self.parts(at), block / self.parts(at));
        }
        let (whole, loops) = &self.operands[operand];
        whole.view(|layout| {
            for (dim, at) in loops.iter().enumerate().filter_map(|(dim, &at)| Some((dim, at?))) {
                let start = position[at] * self.extents[at];
                layout.narrow(dim, start, self.extents[at].min(self.sizes[at] - start));
            }
            Ok(())
        })
    }
}
