//! Stride arithmetic against a model that lists every element's address.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn addresses(geometry: &Geometry) -> Vec<isize> {
    geometry.sizes.iter().zip(&geometry.strides).fold(vec![geometry.offset as isize], |starts, (&size, &stride)| {
        starts.iter().flat_map(|start| (0..size as isize).map(move |i| start + i * stride)).collect()
    })
}

fn geometries() -> impl Strategy<Value = Geometry> {
    let strides = prop::sample::select(&[0isize, 1, 2, 3, 4, 6, 8, 12][..]);
    (vec((0usize..5, strides), 0..5), 0usize..4).prop_map(|(dims, offset)| {
        let (sizes, strides) = dims.into_iter().unzip();
        Geometry { sizes, strides, offset }
    })
}

/// Every way to write `numel` as a product of `ndim` sizes.
fn factorings(numel: usize, ndim: usize) -> Vec<Vec<usize>> {
    if ndim == 1 {
        return vec![vec![numel]];
    }
    let extend = |first| factorings(numel / first, ndim - 1).into_iter().map(move |rest| [vec![first], rest].concat());
    (1..=numel).filter(|&first| numel.is_multiple_of(first)).flat_map(extend).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn the_span_is_tight(geometry in geometries()) {
        let all = addresses(&geometry);
        let tight = all.iter().min().zip(all.iter().max()).map_or(0..0,
            |(&low, &high)| low as usize..high as usize + 1);
        prop_assert_eq!(geometry.span(), Some(tight));
    }

    #[test]
    fn overlap_and_density_match_the_addresses(geometry in geometries()) {
        let all = addresses(&geometry);
        let distinct = all.iter().collect::<HashSet<_>>().len() == all.len();
        prop_assert!(distinct || geometry.may_overlap_itself());
        prop_assert!(!(distinct && geometry.is_expanded()));
        prop_assert_eq!(geometry.is_dense(), distinct && geometry.span().unwrap().len() == all.len());
        prop_assert_eq!(geometry.is_contiguous(), all.windows(2).all(|pair| pair[1] == pair[0] + 1));
    }

    #[test]
    fn a_reshape_is_found_exactly_when_one_exists(geometry in geometries()) {
        let all = addresses(&geometry);
        for sizes in factorings(all.len(), 3) {
            let step = |dim: usize| all.get(sizes[dim + 1..].iter().product::<usize>()).map_or(0, |next| next - all[0]);
            let only_candidate = Geometry::new(&sizes, &[step(0), step(1), step(2)], geometry.offset).unwrap();
            let found = geometry.reshaped(&sizes).map(|view| addresses(&view));
            prop_assert_eq!(found, (addresses(&only_candidate) == all).then(|| all.clone()));
        }
    }

    #[test]
    fn a_slice_follows_python(len in 0i64..8, start in -10i64..10, stop in -10i64..10, step in 1i64..4) {
        let mut geometry = Geometry::contiguous(&[len as usize]).unwrap();
        geometry.slice(0, Some(start), Some(stop), step).unwrap();
        let wrap = |bound: i64| if bound < 0 { bound + len } else { bound };
        let kept = (0..len).filter(|&i| i >= wrap(start) && i < wrap(stop)).step_by(step as usize);
        prop_assert_eq!(addresses(&geometry), kept.map(|i| i as isize).collect::<Vec<_>>());
    }

    #[test]
    fn preserving_the_format_packs_any_layout(geometry in geometries()) {
        let packed = geometry.packed_as(MemoryFormat::Preserve).unwrap();
        prop_assert!(packed.is_dense() && packed.sizes == geometry.sizes && packed.offset == 0);
    }
}

#[test]
fn overflowing_layouts_are_refused() {
    assert!(Geometry::contiguous(&[1 << 40, 1 << 40]).is_err());
    assert!(Geometry::contiguous(&[1; MAX_DIMS + 1]).is_err());
    assert_eq!(Geometry::new(&[5], &[1 << 62], 0).unwrap().span(), None);
    assert_eq!(Geometry::new(&[3], &[-1], 1).unwrap().span(), None);
    assert!(Geometry::new(&[2], &[1 << 62], 0).unwrap().check_within(8, usize::MAX).is_err());
}
