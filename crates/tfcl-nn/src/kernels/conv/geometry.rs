//! The sizes of a convolution.

/// The size of one image on one side of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Side {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Side {
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    pub fn len(&self) -> usize {
        self.pixels() * self.channels
    }

    pub fn row_len(&self) -> usize {
        self.width * self.channels
    }
}

/// Output pixel `o` reads input pixel `o * stride + tap - pad`; if `transposed`, input `o` adds to that output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub batch: usize,
    pub input: Side,
    pub output: Side,
    pub kernel: [usize; 2],
    pub stride: usize,
    pub pad: [usize; 2],
    pub transposed: bool,
    /// Whether the stored filter's taps run backwards.
    pub flipped: bool,
    /// Whether the filter is stored as (taps, outputs, inputs) instead of (taps, inputs, outputs).
    pub swapped: bool,
}

impl Geometry {
    /// A plain convolution of `input` (batch, height, width, channels), which the padded kernel must fit.
    pub fn new(input: [usize; 4], outputs: usize, kernel: [usize; 2], stride: usize, pad: [usize; 2]) -> Self {
        let [batch, height, width, channels] = input;
        let side = |side: usize, axis: usize| (side + 2 * pad[axis] - kernel[axis]) / stride + 1;
        let output = Side { height: side(height, 0), width: side(width, 1), channels: outputs };
        let input = Side { height, width, channels };
        Self { batch, input, output, kernel, stride, pad, transposed: false, flipped: false, swapped: false }
    }

    /// A linear map of each of `rows` rows.
    pub fn pointwise(rows: usize, inputs: usize, outputs: usize) -> Self {
        Self::new([rows, 1, 1, inputs], outputs, [1, 1], 1, [0, 0])
    }

    /// The convolution that takes this one's output gradient to its input gradient.
    pub fn adjoint(self) -> Self {
        Self { input: self.output, output: self.input, transposed: !self.transposed, swapped: !self.swapped, ..self }
    }

    /// The same sums written the other way round, which is possible at stride 1.
    pub fn mirrored(self) -> Option<Self> {
        let pad = |axis: usize| self.kernel[axis].checked_sub(self.pad[axis] + 1);
        let pad = [pad(0)?, pad(1)?];
        (self.stride == 1).then_some(Self { pad, transposed: !self.transposed, flipped: !self.flipped, ..self })
    }

    pub fn output_dims(&self) -> [usize; 4] {
        [self.batch, self.output.height, self.output.width, self.output.channels]
    }

    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    pub fn filter_len(&self) -> usize {
        self.taps() * self.input.channels * self.output.channels
    }

    /// Whether the patches are the pixels themselves.
    pub fn is_pointwise(&self) -> bool {
        self.taps() == 1 && self.stride == 1 && self.pad == [0, 0]
    }

    /// The distance in the stored filter from one input channel to the next.
    pub fn input_step(&self) -> usize {
        if self.swapped { 1 } else { self.output.channels }
    }

    #[inline]
    pub fn filter_index(&self, tap: usize, input: usize, output: usize) -> usize {
        let tap = if self.flipped { self.taps() - 1 - tap } else { tap };
        let output_step = if self.swapped { self.input.channels } else { 1 };
        tap * self.input.channels * self.output.channels + input * self.input_step() + output * output_step
    }
}
