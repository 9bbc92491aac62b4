//! Real or complex elements in one vector register, so that a kernel is written once for both.

use std::marker::PhantomData;

pub use super::super::gemm::Vector as Simd;
use super::super::gemm::{GemmElement, MAX_LANES, lane_total};
use super::matrix::Field;
use crate::dtype::{C128, Element};

/// Defines a function of `T`, whose body is compiled for each instruction set and names its register `V`.
macro_rules! kernel {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name<T: Field>($($argument: $type),*) $(-> $result)? {
            #[inline(always)]
            fn body<V: Simd<Element = T::Part>, T: Field>($($argument: $type),*) $(-> $result)? $body

            #[inline(always)]
            unsafe fn compiled<V: Simd<Element = T::Part>, T: Field>($($argument: $type),*) $(-> $result)? {
                let mut result = None;
                // SAFETY: the caller has the instruction set.
                unsafe {
                    V::compiled(
                        #[inline(always)]
                        || result = Some(body::<V, T>($($argument),*)),
                    )
                };
                result.expect("the body has run")
            }
            // SAFETY: the level is one that was detected.
            unsafe { with_vector!(T::Part, compiled[T]($($argument),*)) }
        }
    };
}

/// Every method needs `V`'s instruction set, and valid memory behind the elements that it touches.
#[derive(Clone, Copy)]
pub struct Packet<V, T>(V, PhantomData<T>);

macro_rules! methods {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident $arguments:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        $(#[$meta])*
        #[inline(always)]
        $vis unsafe fn $name $arguments $(-> $result)? {
            // SAFETY: the caller's promise, and no register is longer than an array of lanes.
            unsafe { $body }
        }
    )*};
}

impl<V: Simd<Element = T::Part>, T: Field> Packet<V, T> {
    pub const LEN: usize = V::LANES / T::PARTS;

    methods! {
        pub fn zero() -> Self = Self(V::splat(GemmElement::ZERO), PhantomData);
        pub fn load(from: *const T) -> Self = Self(V::load(from.cast()), PhantomData);
        pub fn store(self, to: *mut T) = self.0.store(to.cast());
        pub fn load_first(from: *const T, count: usize) -> Self =
            Self(V::load_first(from.cast(), count * T::PARTS), PhantomData);
        pub fn store_first(self, to: *mut T, count: usize) = self.0.store_first(to.cast(), count * T::PARTS);

        fn lanes(self) -> [T::Part; MAX_LANES] = {
            let mut lanes = [GemmElement::ZERO; MAX_LANES];
            self.0.store(lanes.as_mut_ptr());
            lanes
        };

        /// 1 in the lanes of real parts, and -1 in the others.
        fn signs() -> V = {
            let mut signs = [GemmElement::ONE; MAX_LANES];
            for lane in 0..V::LANES / 2 * (T::PARTS - 1) {
                signs[2 * lane + 1] = (-1f64).cast();
            }
            V::load(signs.as_ptr())
        };

        pub fn conj(self) -> Self = Self(self.0.times(Self::signs()), PhantomData);

        /// With each element's parts exchanged.
        fn swapped(self) -> V = {
            let lanes = self.lanes();
            let mut swapped = lanes;
            for lane in 0..V::LANES {
                swapped[lane] = lanes[lane ^ 1];
            }
            V::load(swapped.as_ptr())
        };

        /// `sum + self * i * im`. The signs go with `im`, which is mostly the same throughout a loop.
        fn turned_plus(self, im: T::Part, sum: V) -> Self = {
            let factor = V::splat(im).times(Self(Self::signs(), PhantomData).swapped());
            Self(if T::IS_COMPLEX { self.swapped().times_plus(factor, sum) } else { sum }, PhantomData)
        };

        pub fn times(self, factor: T) -> Self = {
            let [re, im] = factor.parts();
            self.turned_plus(im, self.0.times(V::splat(re)))
        };

        /// `self + other * factor`.
        pub fn plus_times(self, other: Self, factor: T) -> Self = {
            let [re, im] = factor.parts();
            other.turned_plus(im, other.0.times_plus(V::splat(re), self.0))
        };

        pub fn over(self, divisor: Divisor<T>) -> Self = {
            let mut lanes = if T::IS_COMPLEX { self.times(divisor.turn) } else { self }.lanes();
            for lane in &mut lanes[..V::LANES] {
                *lane = *lane / divisor.size;
            }
            Self(V::load(lanes.as_ptr()), PhantomData)
        };
    }
}

/// Smith's form of a divisor: a factor of size about 1 that makes it real, and that real number.
#[derive(Clone, Copy)]
pub struct Divisor<T: Field> {
    turn: T,
    size: T::Part,
}

impl<T: Field> Divisor<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        let C128 { re, im } = value.cast();
        let (turn, size) = if !T::IS_COMPLEX || im == 0.0 {
            (C128::ONE, re)
        } else if re.abs() >= im.abs() {
            (C128::new(1.0, -im / re), re + im * (im / re))
        } else {
            (C128::new(re / im, -1.0), re * (re / im) + im)
        };
        Divisor { turn: turn.cast(), size: size.cast() }
    }
}

/// An inner product in the making: the lanes of its real part, and of its imaginary one.
#[derive(Clone, Copy)]
pub struct Inner<V, T>([V; 2], PhantomData<T>);

impl<V: Simd<Element = T::Part>, T: Field> Inner<V, T> {
    methods! {
        pub fn zero() -> Self = Self([V::splat(GemmElement::ZERO); 2], PhantomData);

        /// Adds the conjugate of `x` times `y`.
        pub fn include(&mut self, x: Packet<V, T>, y: Packet<V, T>) = {
            self.0[0] = x.0.times_plus(y.0, self.0[0]);
            if T::IS_COMPLEX {
                self.0[1] = x.0.times_plus(y.swapped(), self.0[1]);
            }
        };

        pub fn total(self) -> T = {
            let im = if T::IS_COMPLEX { lane_total(self.0[1].times(Packet::<V, T>::signs())) } else { GemmElement::ZERO };
            T::from_parts([lane_total(self.0[0]), im])
        };
    }
}
