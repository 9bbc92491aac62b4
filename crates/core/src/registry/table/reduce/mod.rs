//! Reductions, running results and statistics.

pub(super) mod basic;
pub(super) mod differences;
pub(super) mod hash;
pub(super) mod histogram;
pub(super) mod moments;
pub(super) mod norm;
pub(super) mod scan;
pub(super) mod segment;
pub(super) mod softmax;
pub(super) mod statistics;

topics!(basic, differences, hash, histogram, moments, norm, scan, segment, softmax, statistics);
