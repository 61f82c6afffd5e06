//! A regime's mean and covariance, and the coordinates in which its features are white.
//!
//! Every product runs on one thread, so that its bits do not depend on how many there are.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure::Rectangular, BlockStructure::TriangularLower};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::{Array1, Array2, ArrayView2, Axis};
use tfcl_core::{Error, Result, State};

use super::WIDTH;
use crate::saved::{Saved, ensure, rows, with_rows};

/// The share of each variance that is added to it, so that no direction counts as exactly known...
const SHRINKAGE: f64 = 0.05;
/// ...plus this over the number of rows, for the error of a young covariance.
const SHRINKAGE_ROWS: f64 = 64.0;
/// Added to every variance: a feature that never varied must move by about a grey level to count.
const VARIANCE_FLOOR: f64 = 2.5e-5;

/// The sums of a set's features and of their products.
#[derive(Clone)]
pub(crate) struct Moments {
    /// The lower triangle of Σ [x 1]ᵀ[x 1], whose last row holds the plain sums and then the count.
    sums: Vec<f64>,
    /// The sum of the squared distances between neighbouring rows, and how many those are.
    steps: (f64, usize),
}

impl Default for Moments {
    fn default() -> Self {
        Self { sums: vec![0.0; (WIDTH + 1).pow(2)], steps: (0.0, 0) }
    }
}

impl Moments {
    pub(crate) fn add(&mut self, rows: ArrayView2<f32>) {
        let x = Mat::from_fn(WIDTH + 1, rows.nrows(), |i, row| if i < WIDTH { rows[(row, i)].into() } else { 1.0 });
        let sums = MatMut::from_column_major_slice_mut(&mut self.sums, WIDTH + 1, WIDTH + 1);
        triangular::matmul(
            sums,
            TriangularLower,
            Accum::Add,
            &x,
            Rectangular,
            x.transpose(),
            Rectangular,
            1.0,
            Par::Seq,
        );
        for row in 1..rows.nrows() {
            let step = &rows.row(row) - &rows.row(row - 1);
            self.steps = (self.steps.0 + f64::from(step.dot(&step)), self.steps.1 + 1);
        }
    }

    fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.sums, WIDTH + 1, WIDTH + 1)
    }

    /// The correlation of each row with the next, by von Neumann's ratio: 0 if they are independent, 1 for copies.
    pub(crate) fn likeness(&self) -> f64 {
        let (sums, count) = (self.matrix(), self.count().max(1) as f64);
        let variance = |i| sums[(i, i)] / count - (sums[(WIDTH, i)] / count).powi(2) + VARIANCE_FLOOR;
        (1.0 - self.steps.0 / (2 * self.steps.1.max(1)) as f64 / (0..WIDTH).map(variance).sum::<f64>()).max(0.0)
    }

    pub(crate) fn count(&self) -> usize {
        self.sums[self.sums.len() - 1] as usize
    }

    /// The whitener of at least one row, of which every `run` are worth one independent image.
    pub(crate) fn whitener(&self, run: f64) -> Result<Whitener> {
        let (sums, count) = (self.matrix(), self.count() as f64);
        let mean = |i| sums[(WIDTH, i)] / count;
        let mut factor = Mat::from_fn(WIDTH, WIDTH, |i, j| sums[(i, j)] / count - mean(i) * mean(j));
        for i in 0..WIDTH {
            factor[(i, i)] = factor[(i, i)] * (1.0 + SHRINKAGE + SHRINKAGE_ROWS * run / count) + VARIANCE_FLOOR;
        }
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(WIDTH, Par::Seq, Default::default()));
        cholesky_in_place(
            factor.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .map_err(|_| Error::input("the covariance of the built-in features is not positive"))?;
        let mut inverse = Mat::zeros(WIDTH, WIDTH);
        invert_lower_triangular(inverse.as_mut(), factor.as_ref(), Par::Seq);
        Ok(Whitener {
            mean: Array1::from_shape_fn(WIDTH, |i| mean(i) as f32),
            matrix: Array2::from_shape_fn((WIDTH, WIDTH), |(j, i)| inverse[(i, j)] as f32),
            count: self.count(),
            run,
        })
    }
}

impl Saved for Moments {
    fn save(&self) -> Result<State> {
        State::new().with_f64("sums", &[WIDTH + 1, WIDTH + 1], &self.sums).with_value("steps", &self.steps)
    }

    fn load(state: &State) -> Result<Self> {
        let (dims, sums) = state.f64("sums")?;
        ensure("sums", dims == [WIDTH + 1; 2])?;
        Ok(Self { sums, steps: state.value("steps")? })
    }
}

/// The map z = L⁻¹(x - μ), where LLᵀ is a regime's shrunk covariance.
#[derive(Clone)]
pub(crate) struct Whitener {
    pub mean: Array1<f32>,
    /// The transpose of L⁻¹.
    matrix: Array2<f32>,
    /// The rows that it was fitted on.
    pub count: usize,
    /// How many of them are worth one independent image.
    pub run: f64,
}

impl Whitener {
    pub(crate) fn apply(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        let centred = &rows.as_standard_layout() - &self.mean;
        let mut white = vec![0.0; centred.len()];
        let product = MatMut::from_column_major_slice_mut(&mut white, WIDTH, rows.nrows());
        matmul(product, Accum::Replace, transposed(&self.matrix), transposed(&centred), 1.0, Par::Seq);
        Array2::from_shape_vec(centred.dim(), white).expect("the product has the shape of the rows")
    }

    /// Where the mean of `other` lies in these coordinates.
    pub(crate) fn place(&self, other: &Self) -> Array1<f64> {
        self.apply(other.mean.view().insert_axis(Axis(0))).row(0).mapv(f64::from)
    }

    /// The squared error of its mean, as a share of one image's variance.
    pub(crate) fn noise(&self) -> f64 {
        self.run / self.count as f64
    }
}

fn transposed(rows: &Array2<f32>) -> MatRef<'_, f32> {
    let values = rows.as_slice().expect("the rows were made in standard layout");
    MatRef::from_column_major_slice(values, rows.ncols(), rows.nrows())
}

impl Saved for Whitener {
    fn save(&self) -> Result<State> {
        let state = State::new().with_f32("mean", &[WIDTH], &self.mean.to_vec());
        with_rows(state, "matrix", self.matrix.view()).with_value("size", &(self.count, self.run))
    }

    fn load(state: &State) -> Result<Self> {
        let (mean, matrix, (count, run)) = (state.f32("mean")?.1, rows(state, "matrix")?, state.value("size")?);
        ensure("matrix", mean.len() == WIDTH && matrix.dim() == (WIDTH, WIDTH))?;
        Ok(Self { mean: mean.into(), matrix, count, run })
    }
}
