//! Functions of single elements.

pub(super) mod activation;
pub(super) mod arithmetic;
pub(super) mod bessel;
pub(super) mod compare;
pub(super) mod division;
pub(super) mod elementary;
pub(super) mod gamma;
pub(super) mod gaussian;
pub(super) mod logic;
pub(super) mod parts;
pub(super) mod polynomial;
pub(super) mod probe;
pub(super) mod special;

topics!(
    activation, arithmetic, bessel, compare, division, elementary, gamma, gaussian, logic, parts, polynomial, probe,
    special
);
