//! Linear algebra.

pub(super) mod determinant;
pub(super) mod eigen;
pub(super) mod ldl;
pub(super) mod least_squares;
pub(super) mod lu;
pub(super) mod matrix_function;
pub(super) mod norm;
pub(super) mod products;
pub(super) mod qr;
pub(super) mod solve;
pub(super) mod svd;

topics!(determinant, eigen, ldl, least_squares, lu, matrix_function, norm, products, qr, solve, svd);
