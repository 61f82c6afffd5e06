//! The numeric types of stored pixel values.

/// How many values are widened to `f64` at a time.
const CHUNK_VALUES: usize = 1 << 14;

/// A numeric type, named as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SampleType {
    /// `b` for bool, `u`, `i` or `f`.
    letter: u8,
    pub byte_count: usize,
}

impl SampleType {
    pub const BOOL: Self = Self::new(b'b', 1);
    pub const U8: Self = Self::new(b'u', 1);
    pub const U16: Self = Self::new(b'u', 2);

    pub const fn new(letter: u8, byte_count: usize) -> Self {
        Self { letter, byte_count }
    }

    /// Parses a NumPy type without its byte order, such as `f4`.
    pub fn parse(name: &str) -> Option<Self> {
        match *name.as_bytes() {
            [letter @ b'b', size @ b'1']
            | [letter @ (b'u' | b'i'), size @ (b'1' | b'2' | b'4' | b'8')]
            | [letter @ b'f', size @ (b'2' | b'4' | b'8')] => Some(Self::new(letter, usize::from(size - b'0'))),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.letter == b'f'
    }

    /// Iterates over the values in `bytes`, which are in native byte order.
    pub fn iter_values(self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        bytes.chunks(CHUNK_VALUES * self.byte_count).flat_map(move |chunk| self.decode_values(chunk))
    }

    fn decode_values(self, bytes: &[u8]) -> Vec<f64> {
        macro_rules! decode {
            ($number:ty) => {
                decode!($number, |value| value as f64)
            };
            ($number:ty, $widen:expr) => {
                bytes.as_chunks().0.iter().map(|&bytes| <$number>::from_ne_bytes(bytes)).map($widen).collect()
            };
        }
        match (self.letter, self.byte_count) {
            (b'f', 2) => decode!(half::f16, half::f16::to_f64),
            (b'f', 4) => decode!(f32),
            (b'f', _) => decode!(f64, |value| value),
            (b'i', 1) => decode!(i8),
            (b'i', 2) => decode!(i16),
            (b'i', 4) => decode!(i32),
            (b'i', _) => decode!(i64),
            (_, 1) => decode!(u8),
            (_, 2) => decode!(u16),
            (_, 4) => decode!(u32),
            _ => decode!(u64),
        }
    }
}

impl std::fmt::Display for SampleType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let family = match self.letter {
            b'b' => return formatter.write_str("bool"),
            b'u' => "uint",
            b'i' => "int",
            _ => "float",
        };
        write!(formatter, "{family}{}", 8 * self.byte_count)
    }
}
