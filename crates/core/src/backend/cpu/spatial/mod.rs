//! Resizing, sampling, pooling and normalising images.
//!
//! Each kernel works on a block of [`planes`] at a time, which is converted or transposed in the cache if it has to be.

#![allow(clippy::needless_range_loop, reason = "only plain loops are sure to be vectorised")]

mod blend;
mod corners;
mod group_loops;
mod groups;
mod lines;
mod maxima;
mod nearest;
mod norm;
mod patches;
mod planes;
mod resize;
mod response;
mod sample;
mod taps;
mod unpool;

pub use group_loops::{for_parts, sum_along, total};
pub use maxima::maxima;

use crate::backend::{Call, Filter, Grouping, LinearMap, Spatial};
use crate::dtype::DType;
use crate::error::Result;

/// With fewer pixels, a loop for each plane costs more than normalising whole groups and then scaling them.
const LEAST_PIXELS: usize = 8;

pub fn supports(op: &Spatial, call: &Call) -> bool {
    let images = call.read(0);
    let dtype = images.dtype();
    images.numel() > 0
        && match op {
            Spatial::Linear { map: LinearMap::Resize(axes), .. } => {
                dtype.is_float()
                    || !dtype.is_complex()
                        && axes.iter().all(|axis| match axis.filter {
                            Filter::Same | Filter::Nearest { .. } => true,
                            Filter::Blend(_) => dtype == DType::U8,
                            _ => false,
                        })
            }
            Spatial::Linear { map: LinearMap::Patches(_), .. } => dtype.is_inexact(),
            Spatial::Maxima(_) => dtype.is_float() && !dtype.is_float8(),
            Spatial::Sample(sampling) => {
                dtype.is_float() && sampling.sizes.iter().product::<usize>() <= corners::MOST_PIXELS
            }
            Spatial::Normalise { grouping: Grouping::Channels(_), .. } => {
                dtype.is_float() && images.sizes().iter().skip(2).product::<usize>() >= LEAST_PIXELS
            }
            // The kernel takes the logarithm of the divisor's base.
            Spatial::Response(response) => {
                dtype.is_float() && response.alpha >= 0.0 && response.offset > 0.0 && response.beta.is_normal()
            }
            _ => dtype.is_float(),
        }
}

pub fn run(op: &Spatial, call: &Call) -> Result<()> {
    let (out, input) = (call.writes[0], call.read(0));
    match *op {
        Spatial::Linear { map: LinearMap::Resize(ref axes), is_transposed } => {
            let (new, old) = if is_transposed { (input, out) } else { (out, input) };
            match nearest::only_moves(axes, is_transposed, new) {
                true => nearest::nearest(axes, is_transposed, new, old),
                false => resize::resize(axes, is_transposed, out, input),
            }
        }
        Spatial::Linear { map: LinearMap::Patches(ref window), is_transposed } => {
            patches::patches(window, is_transposed, out, input)
        }
        Spatial::Linear { map: LinearMap::Pick, is_transposed: false } => {
            unpool::run(unpool::Action::Pick, input, out, call.read(1))
        }
        Spatial::Linear { map: LinearMap::Pick, .. } => unpool::run(unpool::Action::Add, out, input, call.read(1)),
        Spatial::Response(ref parameters) => response::response(parameters, out, input, call.optional(1)),
        Spatial::Unpool => unpool::run(unpool::Action::Replace, out, input, call.read(1)),
        Spatial::Maxima(ref axes) => maxima(axes, out, call.writes.get(1).copied(), input, call.optional(1)),
        Spatial::Sample(ref sampling) => sample::run(sampling, sample::Pass::Forward, [input, call.read(1), out], None),
        Spatial::SampleBackward(ref sampling) => {
            sample::run(sampling, sample::Pass::Images, [out, call.read(1), input], None)
        }
        Spatial::SampleGridBackward(ref sampling) => {
            sample::run(sampling, sample::Pass::Grid, [input, call.read(1), call.read(2)], Some(out))
        }
        Spatial::Normalise { grouping, eps, ref is_extreme } => {
            norm::forward(grouping, eps, call).map(|found| is_extreme.set(found))
        }
        Spatial::NormaliseBackward { grouping, is_training } => norm::backward(grouping, is_training, call),
    }
}
