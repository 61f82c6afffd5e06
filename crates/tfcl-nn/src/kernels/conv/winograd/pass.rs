//! Applying one of an axis's matrices to runs of values. Each matrix is compiled to code without its zeros.

use fearless_simd::{f32x4, prelude::*};

use super::axes::{AXES, MOST, Map, Matrix};

/// Where a matrix reads and writes: `runs` runs of `len` floats at each pointer, a step apart.
pub struct Pass {
    pub sources: [*const f32; MOST],
    pub targets: [*mut f32; MOST],
    pub len: usize,
    pub runs: usize,
    pub source_step: usize,
    pub target_step: usize,
}

/// The shortest run that a pass can take.
pub const SHORTEST: usize = 4;

/// Evenly spaced pointers. Those past a matrix's size are never used.
#[inline(always)]
pub fn spaced(first: *mut f32, distance: usize) -> [*mut f32; MOST] {
    std::array::from_fn(|i| first.wrapping_add(i * distance))
}

/// [`spaced`], for reading.
#[inline(always)]
pub fn spaced_const(first: *const f32, distance: usize) -> [*const f32; MOST] {
    std::array::from_fn(|i| first.wrapping_add(i * distance))
}

impl Pass {
    /// One run.
    #[inline(always)]
    pub fn new(sources: [*const f32; MOST], targets: [*mut f32; MOST], len: usize) -> Self {
        Self { sources, targets, len, runs: 1, source_step: 0, target_step: 0 }
    }

    #[inline(always)]
    pub fn repeated(self, runs: usize, source_step: usize, target_step: usize) -> Self {
        Self { runs, source_step, target_step, ..self }
    }

    /// # Safety
    /// Each run must be valid at every source that the matrix reads and every target that it writes, no target may
    /// overlap a source, and nothing else may touch the targets meanwhile.
    #[inline(always)]
    pub unsafe fn run(&self, axis: usize, map: Map) {
        macro_rules! table {
            ($($axis:literal)*) => {
                [$([apply::<$axis, 0>, apply::<$axis, 1>, apply::<$axis, 2>, apply::<$axis, 3>, apply::<$axis, 4>]),*]
            };
        }
        const TABLE: [[unsafe fn(&Pass); 5]; AXES.len()] = table!(0 1 2 3 4 5 6 7 8 9);
        assert!(self.len >= SHORTEST);
        // SAFETY: the caller's promise is the one that `apply` needs.
        unsafe { TABLE[axis][map as usize](self) }
    }
}

/// Repeats `$body` with the constant `$i` running down from `MOST - 1`.
macro_rules! unrolled {
    ($i:ident => $body:expr) => { unrolled!($i, $body, 11 10 9 8 7 6 5 4 3 2 1 0) };
    ($i:ident, $body:expr, $($value:literal)*) => { $({ const $i: usize = $value; $body; })* };
}

struct Compiled<const AXIS: usize, const MAP: usize>;

impl<const AXIS: usize, const MAP: usize> Compiled<AXIS, MAP> {
    const MATRIX: Matrix = AXES[AXIS].matrix(MAP);

    /// The last coefficient that is not zero among the even, or odd, columns of row `i`, with its column.
    const fn last(i: usize, parity: usize) -> (usize, f32) {
        let mut j = MOST - 2 + parity;
        while j >= 2 && Self::MATRIX.values[i][j] == 0.0 {
            j -= 2;
        }
        (j, Self::MATRIX.values[i][j])
    }

    /// Row `I`'s sum over its even or odd columns, with the sign that makes its last coefficient positive. The rows of
    /// a node and of its negative then share both sums, and the compiler computes them once.
    #[inline(always)]
    fn half<S: Simd, V: SimdFloat<S, Element = f32>, const I: usize, const PARITY: usize>(simd: S, x: &[V; MOST]) -> V {
        let (last, first) = const { Self::last(I, PARITY) };
        let mut sum = if first.abs() == 1.0 { x[last] } else { x[last] * V::splat(simd, first.abs()) };
        unrolled!(J => if const { J % 2 == PARITY && J < Self::last(I, PARITY).0 && Self::MATRIX.values[I][J] != 0.0 } {
            sum = x[J].mul_add(V::splat(simd, const { Self::MATRIX.values[I][J] * Self::last(I, PARITY).1.signum() }), sum);
        });
        sum
    }

    /// # Safety
    /// As for [`Pass::run`], and `len` is at least one vector.
    #[inline(always)]
    unsafe fn sweep<S: Simd, V: SimdFloat<S, Element = f32>>(simd: S, pass: &Pass) {
        let &Pass { sources, targets, len, runs, source_step, target_step } = pass;
        for run in 0..runs {
            let mut next = 0;
            while next < len {
                // The last vector overlaps the one before it instead of running past the end.
                let at = next.min(len - V::LEN);
                next += V::LEN;
                let mut x = [V::splat(simd, 0.0); MOST];
                unrolled!(J => if const { J < Self::MATRIX.columns } {
                    // SAFETY: one vector within a run of a source.
                    x[J] = V::from_slice(simd, unsafe { std::slice::from_raw_parts(sources[J].add(run * source_step + at), V::LEN) });
                });
                unrolled!(I => if const { I < Self::MATRIX.rows } {
                    let (even, odd) = const { (Self::last(I, 0).1, Self::last(I, 1).1) };
                    let y = combine(even, Self::half::<S, V, I, 0>(simd, &x), odd, Self::half::<S, V, I, 1>(simd, &x));
                    // SAFETY: one vector within a run of a target.
                    y.store_slice(unsafe { std::slice::from_raw_parts_mut(targets[I].add(run * target_step + at), V::LEN) });
                });
            }
        }
    }
}

/// `a` with the sign of `p` plus `b` with the sign of `q`, leaving out a term whose sign is zero.
#[inline(always)]
fn combine<S: Simd, V: SimdFloat<S>>(p: f32, a: V, q: f32, b: V) -> V {
    let (a, b) = (if p < 0.0 { -a } else { a }, if q < 0.0 { -b } else { b });
    if p == 0.0 {
        b
    } else if q == 0.0 {
        a
    } else {
        a + b
    }
}

#[inline(always)]
unsafe fn apply_with<S: Simd, const AXIS: usize, const MAP: usize>(simd: S, pass: &Pass) {
    // SAFETY: the caller's promise, and the run holds at least one vector of the chosen width.
    unsafe {
        if S::f32s::LEN > SHORTEST && pass.len >= S::f32s::LEN {
            Compiled::<AXIS, MAP>::sweep::<S, S::f32s>(simd, pass);
        } else {
            Compiled::<AXIS, MAP>::sweep::<S, f32x4<S>>(simd, pass);
        }
    }
}

/// # Safety
/// As for [`Pass::run`].
unsafe fn apply<const AXIS: usize, const MAP: usize>(pass: &Pass) {
    // SAFETY: the caller's promise.
    vectorised!(simd => unsafe { apply_with::<_, AXIS, MAP>(simd, pass) });
}
