//! Neither running a graph nor dropping it may recurse on its depth.

use std::sync::Arc;

use rtensor_core::{Result, Tensor, autograd};

const NODES: usize = 1_000_000;
const STACK_BYTES: usize = 256 << 10;

fn on_a_small_stack<T: Send + 'static>(body: fn() -> Result<T>) -> T {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(body).unwrap().join().unwrap().unwrap()
}

fn one() -> Result<Tensor> {
    let leaf = Tensor::from_slice(&[1f64], &[])?;
    leaf.set_requires_grad(true)?;
    Ok(leaf)
}

/// `x` to the power `NODES + 1`. Each node saves its inputs, and with them a second link to their history.
fn chain(x: &Tensor) -> Result<Tensor> {
    (0..NODES).try_fold(x.clone(), |power, _| power.mul(x))
}

#[test]
fn a_long_chain_is_differentiated() {
    let gradient = on_a_small_stack(|| {
        let x = one()?;
        autograd::backward(&[(chain(&x)?, None)], &[], autograd::Pass::default())?;
        x.grad().unwrap().to_vec::<f64>()
    });
    assert_eq!(gradient, [(NODES + 1) as f64]);
}

#[test]
fn a_long_chain_is_dropped_with_its_saved_values() {
    let first_node = on_a_small_stack(|| {
        let x = one()?.neg()?;
        drop(chain(&x)?);
        Ok(Arc::downgrade(&x.grad_fn().unwrap().0))
    });
    assert_eq!(first_node.strong_count(), 0);
}
