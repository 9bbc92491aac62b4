use super::*;

const SAMPLES_PER_RANGE: usize = 2000;
const ISAS: [Isa; 2] = [Isa { fma: false }, Isa { fma: true }];

struct Case<T> {
    name: &'static str,
    function: fn(Isa, T) -> T,
    reference: fn(f64) -> f64,
    max_ulps: f64,
}

fn cases<T: Real>() -> [Case<T>; 11] {
    let case = |name, function, reference, max_ulps| Case { name, function, reference, max_ulps };
    [
        case("exp", exp, libm::exp, 1.0),
        case("expm1", expm1, libm::expm1, 1.5),
        case("log", log, libm::log, 1.0),
        case("log1p", log1p, libm::log1p, 1.5),
        case("log2", log2, libm::log2, 2.5),
        case("log10", log10, libm::log10, 2.5),
        case("tanh", tanh, libm::tanh, 2.0),
        case("sigmoid", sigmoid, reference_sigmoid, 2.5),
        case("erf", erf, libm::erf, 1.5),
        case("sin", sin, libm::sin, 2.0),
        case("cos", cos, libm::cos, 2.0),
    ]
}

fn reference_sigmoid(x: f64) -> f64 {
    libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()))
}

/// Seeded values in [0, 1).
fn uniform() -> impl Iterator<Item = f64> {
    let step = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    std::iter::successors(Some(0x5eed), step).map(|state| (state >> 11) as f64 / (1u64 << 53) as f64)
}

fn smallest<T: Real>() -> T {
    T::min_positive_value() * T::epsilon()
}

fn with_neighbours<T: Real>(x: T) -> [T; 3] {
    [x * (T::one() - T::epsilon()), x, x * (T::one() + T::epsilon())]
}

/// Special values, range edges, multiples of π/2, and random values on linear and logarithmic scales, in both signs.
fn arguments<T: Real>() -> Vec<T> {
    let (tiny, normal, huge) = (smallest::<T>(), T::min_positive_value(), T::max_value());
    let mut values = vec![T::zero(), T::nan(), T::infinity(), tiny, tiny * T::nearest(3.0)];
    let edges = [normal, huge, T::epsilon(), T::one(), tiny.ln(), normal.ln(), huge.ln(), T::nearest(95.0)];
    values.extend(edges.into_iter().flat_map(with_neighbours));

    let mut random = uniform();
    let mut draw = |shape: &dyn Fn(f64) -> f64| {
        values.extend(random.by_ref().take(SAMPLES_PER_RANGE).map(|u| T::nearest(shape(u))));
    };
    for limit in [0.5, 2.0, 7.0, 40.0, 110.0, 760.0, 1.3e5, 1.6e7] {
        draw(&|u| u * limit);
    }
    for (low, high) in [(-60.0, 0.0), (tiny.as_f64().log2(), huge.as_f64().log2())] {
        draw(&|u| (low + u * (high - low)).exp2());
    }
    draw(&|u| (u * 23.0).exp2().round() * std::f64::consts::FRAC_PI_2);
    values.into_iter().flat_map(|x| [x, -x]).collect()
}

/// Infinite for any mismatch in a NaN, an infinity or a sign.
fn ulps<T: Real>(actual: T, expected: f64) -> f64 {
    let rounded = T::nearest(expected);
    if expected.is_nan() && actual.is_nan() || actual.encode() == rounded.encode() && !rounded.is_normal() {
        return 0.0;
    }
    if !actual.is_finite() || !rounded.is_finite() || actual.is_sign_negative() != rounded.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(expected.to_bits() & f64::INFINITY.to_bits());
    (actual.as_f64() - expected).abs() / (binade * T::epsilon().as_f64()).max(smallest::<T>().as_f64())
}

fn check_bounds<T: Real>(reference_ulps: f64) {
    let arguments = arguments::<T>();
    for Case { name, function, reference, max_ulps } in cases::<T>() {
        for &x in arguments.iter().filter(|&&x| !(matches!(name, "sin" | "cos") && needs_exact_reduction(x))) {
            let expected = reference(x.as_f64());
            for isa in ISAS {
                let error = ulps(function(isa, x), expected);
                let (x, fma) = (x.as_f64(), isa.fma);
                assert!(error <= max_ulps + reference_ulps, "{name}({x:e}) is off by {error} ULP with fma={fma}");
            }
        }
    }
}

#[test]
fn f32_errors_are_within_the_stated_bounds() {
    check_bounds::<f32>(0.0);
}

#[test]
fn f64_errors_are_within_the_stated_bounds_of_libm() {
    check_bounds::<f64>(1.0);
}

fn check_exact_results<T: Real>(max_power_of_ten: i32) {
    let (zero, one) = (T::zero(), T::one());
    for isa in ISAS {
        assert!([exp(isa, zero), cos(isa, zero), sigmoid(isa, zero) * (one + one)] == [one; 3]);
        assert!([tanh, erf, sigmoid].map(|function| function(isa, T::infinity())) == [one; 3]);
        assert!(expm1(isa, T::neg_infinity()) == -one);
        for power in smallest::<T>().as_f64().log2().round() as i32..=T::EXPONENT_BIAS as i32 {
            assert_eq!(log2(isa, T::nearest(libm::scalbn(1.0, power))).as_f64(), f64::from(power));
        }
        for power in -max_power_of_ten..=max_power_of_ten {
            let x = T::nearest(format!("1e{power}").parse().unwrap());
            assert_eq!(log10(isa, x).as_f64(), f64::from(power));
        }
    }
}

#[test]
fn exact_results_are_exact() {
    check_exact_results::<f32>(f32::MAX_10_EXP);
    check_exact_results::<f64>(f64::MAX_10_EXP);
}

#[test]
fn only_large_arguments_need_exact_reduction() {
    assert!([0.0, -131_072.0, f32::NAN].iter().all(|&x| !needs_exact_reduction(x)));
    assert!([131_073.0, f32::INFINITY, f32::NEG_INFINITY].into_iter().all(needs_exact_reduction));
    assert!([0.0, -16_777_216.0, f64::NAN].iter().all(|&x| !needs_exact_reduction(x)));
    assert!([16_777_217.0, f64::INFINITY, f64::NEG_INFINITY].into_iter().all(needs_exact_reduction));
}
