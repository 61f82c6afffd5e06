//! Winograd's minimal filtering along one axis, with its matrices worked out at compile time.
//!
//! A tile of outputs is `output * ((filter * taps) ⊙ (input * inputs))`, where the product ⊙ has fewer terms, called
//! points, than outputs times taps. A strided or transposed axis splits into two phases of stride 1.

/// The most inputs, points or outputs of a tile.
pub const MOST: usize = 12;

/// Where the polynomials are evaluated, besides infinity. Values near ±1 keep the rounding error low.
const NODES: [f64; MOST - 1] = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 1.5, -1.5, 0.75, -0.75];

#[derive(Clone, Copy)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub values: [[f32; MOST]; MOST],
}

impl Matrix {
    const fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: [[0.0; MOST]; MOST] }
    }

    const fn transposed(&self) -> Self {
        let (mut result, mut i) = (Self::zeros(self.columns, self.rows), 0);
        while i < MOST * MOST {
            result.values[i / MOST][i % MOST] = self.values[i % MOST][i / MOST];
            i += 1;
        }
        result
    }
}

/// The five linear maps of an axis. The last two are the adjoints that the filter gradient needs.
#[derive(Clone, Copy)]
pub enum Map {
    Input,
    Filter,
    Output,
    OutputAdjoint,
    FilterAdjoint,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub taps: usize,
    pub stride: usize,
    /// A transposed axis serves a padding of 1 only.
    pub transposed: bool,
    /// Inputs from one tile to the next.
    pub step: usize,
    /// For a transposed axis, the inputs that a tile reads before its own.
    pub lead: usize,
    input: Matrix,
    filter: Matrix,
    output: Matrix,
}

/// Every axis that has a kernel.
pub static AXES: [Axis; 10] = [
    Axis::plain(1, 1),
    Axis::plain(2, 3),
    Axis::plain(4, 3),
    Axis::plain(6, 3),
    Axis::plain(4, 5),
    Axis::plain(6, 7),
    Axis::strided(3),
    Axis::strided(4),
    Axis::transposed(3),
    Axis::transposed(4),
];

/// Outputs of each phase of a strided or transposed tile.
const PHASE: usize = 4;

impl Axis {
    pub const fn points(&self) -> usize {
        self.input.rows
    }

    pub const fn outputs(&self) -> usize {
        self.output.rows
    }

    pub const fn matrix(&self, map: usize) -> Matrix {
        [self.input, self.filter, self.output, self.output.transposed(), self.filter.transposed()][map]
    }

    /// How many values `map` reads.
    pub const fn reads(&self, map: Map) -> usize {
        [self.input.columns, self.taps, self.points(), self.outputs(), self.points()][map as usize]
    }

    const fn blank(inputs: usize, taps: usize, outputs: usize, step: usize) -> Self {
        let (input, filter, output) = (Matrix::zeros(0, inputs), Matrix::zeros(0, taps), Matrix::zeros(outputs, 0));
        Self { taps, stride: 1, transposed: false, step, lead: 0, input, filter, output }
    }

    const fn plain(outputs: usize, taps: usize) -> Self {
        let all = [0, 1, 2, 3, 4, 5, 6].split_at(taps).0;
        Self::blank(outputs + taps - 1, taps, outputs, outputs).with_phase(outputs, all, (0, 1), (0, 1))
    }

    /// Even taps read even inputs, and odd taps odd ones.
    const fn strided(taps: usize) -> Self {
        let odd: &[usize] = if taps == 3 { &[1] } else { &[1, 3] };
        let axis = Self { stride: 2, ..Self::blank(2 * PHASE + taps - 2, taps, PHASE, 2 * PHASE) };
        axis.with_phase(PHASE, &[0, 2], (0, 2), (0, 1)).with_phase(PHASE, odd, (1, 2), (0, 1))
    }

    /// Odd taps make the even outputs, and even taps the odd ones, each running backwards.
    const fn transposed(taps: usize) -> Self {
        let (odd, lead): (&[usize], _) = if taps == 3 { (&[1], 0) } else { (&[3, 1], 1) };
        let axis = Self { stride: 2, transposed: true, lead, ..Self::blank(PHASE + 1 + lead, taps, 2 * PHASE, PHASE) };
        axis.with_phase(PHASE, odd, (0, 1), (0, 2)).with_phase(PHASE, &[2, 0], (lead, 1), (1, 2))
    }

    /// Adds the Cook-Toom algorithm for `count` outputs of `taps`. Inputs and outputs are given as (first, step).
    const fn with_phase(
        mut self,
        count: usize,
        taps: &[usize],
        inputs: (usize, usize),
        outputs: (usize, usize),
    ) -> Self {
        let (points, base) = (count + taps.len() - 1, self.points());
        let mut j = 0;
        while j < points {
            let (polynomial, scale) = lagrange(points, j);
            let mut i = 0;
            while i < points {
                // One tap needs no transform.
                let own = (i == j) as u8 as f64;
                let (input, filter, output) = if taps.len() == 1 {
                    (own, 1.0, own)
                } else {
                    (polynomial[i], power(points, j, i, taps.len()) / scale, power(points, j, i, count))
                };
                self.input.values[base + j][inputs.0 + i * inputs.1] = input as f32;
                if i < taps.len() {
                    self.filter.values[base + j][taps[i]] = filter as f32;
                }
                if i < count {
                    self.output.values[outputs.0 + i * outputs.1][base + j] = output as f32;
                }
                i += 1;
            }
            j += 1;
        }
        (self.input.rows, self.filter.rows, self.output.columns) = (base + points, base + points, base + points);
        self
    }
}

/// The `exponent`-th power of node `j`. The last node is infinity, which picks the top one of `terms` coefficients.
const fn power(points: usize, j: usize, exponent: usize, terms: usize) -> f64 {
    match exponent {
        _ if j + 1 == points => (exponent + 1 == terms) as u8 as f64,
        0 => 1.0,
        _ => NODES[j] * power(points, j, exponent - 1, terms),
    }
}

/// The monic polynomial whose roots are the finite nodes other than `j`, and its value at node `j`.
const fn lagrange(points: usize, j: usize) -> ([f64; MOST], f64) {
    let (mut coefficients, mut value, mut root) = ([0.0; MOST], 1.0, 0);
    coefficients[0] = 1.0;
    while root + 1 < points {
        if root != j {
            let mut i = MOST - 1;
            while i > 0 {
                coefficients[i] = coefficients[i - 1] - NODES[root] * coefficients[i];
                i -= 1;
            }
            coefficients[0] *= -NODES[root];
            value *= if j + 1 == points { 1.0 } else { NODES[j] - NODES[root] };
        }
        root += 1;
    }
    (coefficients, value)
}
