//! Sampling images at points that a tensor gives, from -1 at one edge to 1 at the other.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::checked_sizes;
use crate::ops::{meshgrid, stack};
use crate::tensor::Tensor;

/// One spatial dimension of the images.
#[derive(Clone, Copy)]
struct Extent<'a> {
    len: usize,
    padding: &'a str,
    align_corners: bool,
}

/// A pixel that each point reads: its position, its weight, and whether it exists.
type Tap = [Tensor; 3];

impl Extent<'_> {
    /// Brings positions outside the image back, unless the padding is zeros.
    fn padded(self, places: &Tensor) -> Result<Tensor> {
        let last = (self.len - 1) as f64;
        let (edge, span) = if self.align_corners { (0.0, last) } else { (-0.5, last + 1.0) };
        match self.padding {
            "zeros" => Ok(places.clone()),
            "reflection" if span > 0.0 => {
                let folded = places.sub(edge)?.remainder(2.0 * span)?;
                folded.gt(span)?.where_(&folded.neg()?.add(2.0 * span)?, &folded)?.add(edge)?.hardtanh(0, last)
            }
            _ => places.hardtanh(0, last),
        }
    }

    fn taps(self, coordinates: &Tensor, mode: &str) -> Result<Vec<Tap>> {
        let (len, last) = (self.len as f64, self.len - 1);
        let places = match self.align_corners {
            true => coordinates.add(1)?.mul((len - 1.0) / 2.0)?,
            false => coordinates.add(1)?.mul(len / 2.0)?.sub(0.5)?,
        };
        let tap = |pixel: Tensor, weight: Tensor| {
            let inside = pixel.clamp(0, last)?;
            Ok([inside.to_dtype(DType::I64)?.clamp(0, last)?, weight, inside.eq(&pixel)?])
        };
        let places = if mode == "bicubic" { places } else { self.padded(&places)? };
        let left = places.detach().floor()?;
        let beyond = places.sub(&left)?;
        match mode {
            // The weight is 1, made so that the grid gets a gradient of zeros.
            "nearest" => Ok(vec![tap(places.detach().round()?, places.floor()?.sub(&left)?.add(1)?)?]),
            "bilinear" => Ok(vec![tap(left.clone(), beyond.complement()?)?, tap(left.add(1)?, beyond)?]),
            _ => (-1..3)
                .map(|step: i64| tap(self.padded(&left.add(step)?)?, beyond.sub(step)?.cubic_kernel(-0.75)?))
                .collect(),
        }
    }
}

impl Tensor {
    pub(crate) fn grid_sample(&self, grid: &Tensor, mode: &str, padding: &str, align_corners: bool) -> Result<Tensor> {
        let is_known = matches!(mode, "bilinear" | "nearest" | "bicubic");
        ensure!(is_known, Value, "expected the mode bilinear, nearest or bicubic, got {mode:?}");
        let is_known = matches!(padding, "zeros" | "border" | "reflection");
        ensure!(is_known, Value, "expected the padding_mode zeros, border or reflection, got {padding:?}");
        let (sizes, shape, rank) = (self.sizes(), grid.sizes(), self.ndim().saturating_sub(2));
        let fits =
            (2..=3).contains(&rank) && shape.len() == rank + 2 && shape[0] == sizes[0] && shape[rank + 1] == rank;
        ensure!(
            fits && !sizes[2..].contains(&0),
            Runtime,
            "expected a batch of 2-D or 3-D images and a grid for each, got {sizes:?} and {shape:?}"
        );
        self.dtype().check_float().and(self.check_same_dtype(grid))?;
        let (planes, points) = (self.upcast()?.flatten(2, -1)?, grid.upcast()?.flatten(1, -2)?.unsqueeze(1)?);
        let along = |at: usize| {
            Extent { len: sizes[2 + at], padding, align_corners }
                .taps(&points.select(-1, (rank - 1 - at) as i64)?, mode)
        };
        let mut corners = along(0)?;
        for at in 1..rank {
            let taps = along(at)?;
            let pairs = corners.iter().flat_map(|corner| taps.iter().map(move |tap| (corner, tap)));
            let join = |(a, b): (&Tap, &Tap)| {
                Ok([b[0].add_product(&a[0], sizes[2 + at])?, a[1].mul(&b[1])?, a[2].mul(&b[2])?])
            };
            corners = pairs.map(join).collect::<Result<_>>()?;
        }
        let flat = [sizes[0], sizes[1], points.size(2)?];
        let mut sum = planes.new_zeros(&[])?;
        for [places, weights, exists] in corners {
            let pixels = planes.gather_found(2, &places.broadcast_to(&flat)?)?;
            sum = sum.add_product(&exists.where_(&pixels, 0)?, &exists.where_(&weights, 0)?)?;
        }
        sum.reshaped(&[&sizes[..2], &shape[1..=rank]].concat())?.to_dtype(self.dtype())
    }

    /// The grid that these affine maps make of the pixels of images of `sizes`.
    pub(crate) fn affine_grid(&self, sizes: &[i64], align_corners: bool) -> Result<Tensor> {
        let (rank, own) = (sizes.len().saturating_sub(2), self.sizes());
        let fits = (2..=3).contains(&rank)
            && sizes.iter().all(|&size| size > 0)
            && *own == [sizes[0] as usize, rank, rank + 1];
        ensure!(
            fits && self.dtype().is_float(),
            Value,
            "expected floating-point maps for images of {sizes:?}, got {} of {own:?}",
            self.dtype()
        );
        let (maps, sizes) = (self.upcast()?, checked_sizes(sizes)?);
        let centres = |&len: &usize| {
            let span = if align_corners { (len - 1).max(1) } else { len };
            Tensor::positions(len, self)?.mul(2)?.sub(len - 1)?.to_dtype(maps.dtype())?.div(span)
        };
        let mut coordinates = meshgrid(&sizes[2..].iter().map(centres).collect::<Result<Vec<_>>>()?)?;
        coordinates.reverse();
        coordinates.push(maps.new_full(&sizes[2..], 1.into())?);
        let points = stack(&coordinates, -1)?.flatten(0, -2)?.matmul(&maps.mt()?)?;
        points.reshaped(&[&sizes[..1], &sizes[2..], &[rank]].concat())?.to_dtype(self.dtype())
    }
}
