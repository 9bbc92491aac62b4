//! Joins the decompositions of two halves. In their bases the whole is diagonal but for one vector: an update of rank
//! one to a tridiagonal matrix, and a row of a bidiagonal one. Values that this vector hardly moves are set aside.

use super::super::scratch::{Memory, list_of};
use super::divide::Form;
use super::matrix::{Matrix, Vector};
use super::rotations::Givens;
use super::secular::Secular;
use super::sharing::{even_part, piece_count, share};

/// The most new vectors that are formed at a time.
const CHUNK: usize = 192;

#[derive(Clone, Copy)]
pub struct Halves<'a> {
    pub form: Form,
    /// For a bidiagonal matrix, the last of the first half is the diagonal entry of the row between them.
    pub values: Vector<'a, f64>,
    /// The columns of the first half.
    pub cut: usize,
    /// The entry beside the diagonal that joins them.
    pub coupling: f64,
    /// Whether the last column has no row.
    pub has_spare: bool,
    /// The left and right bases, and the rows of them that belong to the first half.
    pub bases: [Matrix<'a, f64>; 2],
    pub upper_rows: usize,
    pub updates_bases: bool,
}

/// The rows in which a column of the bases is not zero.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    Upper,
    Both,
    Lower,
}

#[derive(Clone, Copy)]
struct Pole {
    value: f64,
    /// Its element of the joining vector.
    link: f64,
    column: usize,
    rows: Rows,
}

/// Leaves the whole's values and bases in place of the halves'. Gives whether it converged.
pub fn merge(halves: Halves) -> bool {
    let Halves { form, values, .. } = halves;
    let count = values.len - usize::from(halves.has_spare);
    let norm = (0..count).fold(halves.coupling.abs(), |norm, i| values.get(i).abs().max(norm)).max(1e-290);
    let scale = libm::scalbn(1.0, libm::ilogb(norm));
    let poles = halves.deflate(halves.poles(scale), scale, 2.0 * f64::EPSILON * norm / scale);
    if poles.is_empty() {
        return true;
    }
    let mut memory = Memory::default();
    let terms = poles.iter().map(|pole| [pole.value, pole.link]);
    let Some(secular) = Secular::solve(form, terms, &mut memory) else {
        return false;
    };
    if halves.updates_bases {
        secular.fit_links();
        halves.update_bases(&poles, &secular);
    }
    for (root, pole) in poles.iter().enumerate() {
        values.set(if halves.updates_bases { root } else { pole.column }, secular.value(root) * scale);
    }
    true
}

impl Halves<'_> {
    /// The halves' values over `scale`, in ascending order. The row between bidiagonal halves gives a first of zero.
    fn poles(&self, scale: f64) -> Vec<Pole> {
        let Halves { values, cut, bases: [_, right], .. } = *self;
        let (coupling, reciprocal) = (self.coupling / scale, scale.recip());
        let factors = match self.form {
            Form::Tridiagonal => [coupling.abs().sqrt(), coupling.abs().sqrt().copysign(coupling)],
            Form::Bidiagonal => [values.get(cut - 1) / scale, coupling],
        };
        // The rows of the basis on each side of the cut.
        let rows = if right.rows < values.len { [1, 0] } else { [cut - 1, cut] };
        let mut poles = list_of((0..values.len).map(|column| {
            let half = usize::from(column >= cut);
            let link = factors[half] * right.get(rows[half], column);
            Pole { value: values.get(column) * reciprocal, link, column, rows: [Rows::Upper, Rows::Lower][half] }
        }));
        if right.rows < values.len {
            // What is left are the first and the last row of the whole.
            poles.iter().for_each(|pole| right.set(rows[usize::from(pole.column >= cut)], pole.column, 0.0));
        }
        if self.form == Form::Bidiagonal {
            if let Some(spare) = poles.pop_if(|_| self.has_spare) {
                let (rotation, link) = Givens::new(poles[cut - 1].link, spare.link);
                rotation.rotate(right.col(cut - 1), right.col(spare.column));
                poles[cut - 1] = Pole { link, rows: Rows::Both, ..poles[cut - 1] };
            }
            poles[cut - 1].value = 0.0;
            poles.swap(0, cut - 1);
        }
        poles[usize::from(self.form == Form::Bidiagonal)..].sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        poles
    }

    /// Keeps the poles whose links count and which lie apart. The others are values of the whole already.
    fn deflate(&self, mut poles: Vec<Pole>, scale: f64, tolerance: f64) -> Vec<Pole> {
        let is_bidiagonal = self.form == Form::Bidiagonal;
        let reach = if is_bidiagonal { 1.0 } else { (2.0 * self.coupling.abs() / scale).sqrt() };
        let first = usize::from(is_bidiagonal);
        if is_bidiagonal && poles[0].link.abs() < tolerance {
            poles[0].link = tolerance;
        }
        let mut kept = first;
        for index in first..poles.len() {
            let mut pole = poles[index];
            if reach * pole.link.abs() <= tolerance {
                continue;
            } else if is_bidiagonal {
                pole.value = pole.value.max(tolerance);
            }
            if kept > first {
                let before = poles[kept - 1];
                let (gap, squares) = (pole.value - before.value, pole.link * pole.link + before.link * before.link);
                if (gap * pole.link * before.link).abs() <= tolerance * squares {
                    let (rotation, link) = Givens::new(pole.link, before.link);
                    self.bases
                        .iter()
                        .for_each(|basis| rotation.rotate(basis.col(pole.column), basis.col(before.column)));
                    let moved = gap * rotation.sin * rotation.sin;
                    self.values.set(before.column, (before.value + moved) * scale);
                    let rows = if pole.rows == before.rows { pole.rows } else { Rows::Both };
                    pole = Pole { value: (pole.value - moved).max(before.value), link, rows, ..pole };
                    kept -= 1;
                }
            }
            poles[kept] = pole;
            kept += 1;
        }
        poles.truncate(kept);
        poles
    }

    /// Puts the vectors of the roots in the first columns, and moves those that were set aside behind them.
    fn update_bases(&self, poles: &[Pole], secular: &Secular) {
        let (count, mut memory) = (poles.len(), Memory::default());
        // In this order, each half of the rows needs only one run of the columns.
        let kinds = [Rows::Upper, Rows::Both, Rows::Lower];
        let order = list_of(kinds.into_iter().flat_map(|rows| (0..count).filter(move |&i| poles[i].rows == rows)));
        let [upper, lower] =
            [Rows::Upper, Rows::Lower].map(|rows| poles.iter().filter(|pole| pole.rows == rows).count());
        let [left, right] = self.bases;
        let spare = Matrix::zeros(&mut memory, right.rows, if left.rows == 0 { count } else { 2 * count });
        let old = [spare.from(0, spare.cols - count).rows_in(0..left.rows), spare.columns(0..count)];
        let mut is_aside = list_of((0..self.values.len).map(|_| true));
        for (place, pole) in order.iter().map(|&i| poles[i]).enumerate() {
            (0..2).for_each(|side| old[side].col(place).copy_from(self.bases[side].col(pole.column)));
            is_aside[pole.column] = false;
        }
        let vacated = (count..is_aside.len()).filter(|&column| !is_aside[column]);
        for (from, to) in (0..count).filter(|&column| is_aside[column]).zip(vacated) {
            self.bases.iter().for_each(|basis| basis.col(to).copy_from(basis.col(from)));
            self.values.set(to, self.values.get(from));
        }

        let work = count * count * (8 + (left.rows + right.rows) / 4);
        let chunk = if right.rows < self.values.len { CHUNK / 8 } else { CHUNK };
        let pieces = count.div_ceil(chunk).next_multiple_of(piece_count(count, work));
        let ordered = list_of(order.iter().map(|&i| secular.pole(i)).chain(order.iter().map(|&i| secular.link(i))));
        let ((values, links), zero) = (ordered.split_at(count), order.iter().position(|&i| i == 0).unwrap_or(0));
        share(pieces, work, &|piece| {
            let (roots, mut memory) = (even_part(count, pieces, piece), Memory::default());
            let vectors = Matrix::zeros(&mut memory, count, roots.len() + 1);
            let (vectors, factors) = (vectors.columns(0..roots.len()), vectors.col(roots.len()));
            let multiply = |old: Matrix<f64>, basis: Matrix<f64>| {
                let parts = [(0..self.upper_rows, 0..count - lower), (self.upper_rows..basis.rows, upper..count)];
                for (rows, inner) in parts {
                    let old = old.block(rows.clone(), inner.clone());
                    basis.block(rows, roots.clone()).set_product(old, vectors.rows_in(inner));
                }
            };
            for (col, root) in roots.clone().enumerate() {
                secular.vector(root, values, links, vectors.col(col));
                factors.set(col, make_unit(vectors.col(col)));
            }
            multiply(old[1], right);
            if left.rows > 0 {
                for (col, vector) in (0..vectors.cols).map(|col| (col, vectors.col(col))) {
                    values.iter().enumerate().for_each(|(i, value)| vector.set(i, vector.get(i) * value));
                    vector.set(zero, -factors.get(col));
                    make_unit(vector);
                }
                multiply(old[0], left);
            }
        });
    }
}

/// Gives the factor that it took.
fn make_unit(vector: Vector<f64>) -> f64 {
    let factor = vector.dot(vector).sqrt().recip();
    vector.scale(factor);
    factor
}
