//! The kernels through the Rust API, with no Python in the way.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rtensor_core::{DType, Result, Tensor};

type Kernel = (&'static str, fn(&Tensor) -> Result<Tensor>);

/// A square `float32` matrix of scattered values in [0.1, 1.1).
fn matrix(side: usize) -> Tensor {
    let values: Vec<f32> = (0..side * side).map(|i| 0.1 + (i as f64 * 0.618_033_988_75).fract() as f32).collect();
    Tensor::from_slice(&values, &[side, side]).unwrap()
}

/// Times each kernel at each side. `work` counts the elements, or floating-point operations, of one call.
fn measure(criterion: &mut Criterion, name: &str, sides: &[usize], work: fn(u64) -> u64, kernels: &[Kernel]) {
    let mut group = criterion.benchmark_group(name);
    for &side in sides {
        let x = matrix(side);
        group.throughput(Throughput::Elements(work(side as u64)));
        for (name, kernel) in kernels {
            group.bench_function(format!("{name}/{side}"), |bencher| bencher.iter(|| kernel(&x).unwrap()));
        }
    }
}

fn pointwise(criterion: &mut Criterion) {
    let kernels: &[Kernel] = &[
        ("add", |x| x.add(x)),
        ("add_transposed", |x| x.add(&x.t()?)),
        ("mul_by_number", |x| x.mul(2.0)),
        ("to_float16", |x| x.to_dtype(DType::F16)),
        ("exp", Tensor::exp),
        ("log", Tensor::log),
        ("sin", Tensor::sin),
        ("tanh", Tensor::tanh),
        ("erf", Tensor::erf),
    ];
    measure(criterion, "pointwise", &[4, 128, 1024], |side| side * side, kernels);
}

fn reduction(criterion: &mut Criterion) {
    let kernels: &[Kernel] = &[
        ("sum", Tensor::sum_all),
        ("sum_each_row", |x| x.sum(&[1], false, None)),
        ("sum_each_column", |x| x.sum(&[0], false, None)),
        ("argmax", |x| x.argmax(Some(1), false)),
        ("softmax", |x| x.softmax(1, None)),
    ];
    measure(criterion, "reduction", &[128, 1024], |side| side * side, kernels);
}

fn product(criterion: &mut Criterion) {
    let kernels: &[Kernel] = &[("matmul", |x| x.matmul(x)), ("matmul_transposed", |x| x.matmul(&x.t()?))];
    measure(criterion, "product", &[4, 64, 256, 1024], |side| 2 * side.pow(3), kernels);
}

fn brief() -> Criterion {
    use std::time::Duration;
    Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
}

criterion_group!(name = kernels; config = brief(); targets = pointwise, reduction, product);
criterion_main!(kernels);
