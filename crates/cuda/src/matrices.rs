//! Operands as NVIDIA's libraries take them.

use crate::{Address, Allocation, Arguments, BLOCK, Error, Gpu, Kernel, Result};

/// The most matrices in one call. Some batched routines give each a row of the grid, which has only 65,535.
const MAX_BATCH: usize = 63 << 10;

/// A type that the libraries compute in. Only products take the first two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Precision {
    F16,
    BF16,
    F32,
    F64,
    C64,
    C128,
}

impl Precision {
    pub(crate) fn size(self) -> usize {
        [2, 2, 4, 8, 8, 16][self as usize]
    }

    /// A complex number as a factor on the host: in double precision for those types, and else in single.
    pub(crate) fn factor(self, [re, im]: [f64; 2]) -> Factor {
        match self {
            Precision::F64 | Precision::C128 => Factor { double: [re, im] },
            _ => Factor { single: [re as f32, im as f32, 0.0, 0.0] },
        }
    }
}

#[repr(C, align(16))]
pub(crate) union Factor {
    single: [f32; 4],
    double: [f64; 2],
}

impl Factor {
    pub fn pointer<T>(&self) -> *const T {
        std::ptr::from_ref(self).cast()
    }
}

/// Column-major matrices at even distances.
#[derive(Clone, Copy)]
pub struct Matrices {
    pub address: Address,
    /// The elements from one column to the next.
    pub leading: usize,
    /// The bytes from one matrix to the next.
    pub step: usize,
    /// Whether the transpose of what is stored is meant.
    pub transposed: bool,
}

impl Matrices {
    pub(crate) fn at(&self, index: usize) -> Address {
        self.address + (index * self.step) as Address
    }
}

/// Column-major matrices with no gap between their columns. A vector is one column.
#[derive(Clone, Copy)]
pub struct Stack {
    pub address: Address,
    pub rows: i32,
    pub columns: i32,
    pub count: usize,
    /// The bytes from one matrix to the next.
    pub step: usize,
}

impl Stack {
    pub(crate) fn at(&self, index: usize) -> Address {
        self.address + (index * self.step) as Address
    }
}

/// An array on the GPU of the address of each matrix, which batched routines take.
pub(crate) struct Addresses(Allocation);

impl Addresses {
    pub fn new(gpu: &Gpu, first: Address, step: usize, count: usize) -> Result<Addresses> {
        let (array, mut arguments) = (gpu.allocate(count * size_of::<Address>())?, Arguments::default());
        arguments.words([array.address(), first]).sizes([step, count]);
        // SAFETY: the array has room for `count` addresses, and the kernel follows none of them.
        unsafe { gpu.launch(&Kernel::new("factor.cuh", "Addresses"), count.div_ceil(BLOCK), &arguments) }?;
        Ok(Addresses(array))
    }

    pub fn of(gpu: &Gpu, stack: &Stack) -> Result<Addresses> {
        Addresses::new(gpu, stack.address, stack.step, stack.count)
    }

    /// The part of the array from `index` on.
    pub fn at(&self, index: usize) -> Address {
        self.0.address() + (index * size_of::<Address>()) as Address
    }
}

/// A size as the libraries' `int`.
#[inline]
pub fn int(size: usize) -> Result<i32> {
    size.try_into().map_err(|_| {
        Error::new(format!("expected a size below 2^31 for NVIDIA's libraries, got {size}; split the work, or use cpu"))
    })
}

/// The start and the length of each part of a batch that one call takes.
pub(crate) fn batches(count: usize) -> impl Iterator<Item = (usize, i32)> {
    (0..count).step_by(MAX_BATCH).map(move |first| (first, MAX_BATCH.min(count - first) as i32))
}
