//! A bounded, data-only reader of Python pickles, for protocols 2 to 5 as Python 2 and 3 write them.
//!
//! Nothing is imported or called: a call is recorded as its callable's name and its arguments. Strings borrow from the
//! input, and objects refer to each other by index, so shared and cyclic references cost nothing. Parsing stops after
//! [`MAX_OPCODES`] opcodes, which keeps its memory under 200 MiB.
//!
//! ```
//! // Python 2: pickle.dumps({"labels": [3, 5]}, 2), without its memo.
//! let pickle = tfcl_pickle::Pickle::parse(&mut &b"\x80\x02}U\x06labels](K\x03K\x05es."[..])?;
//! let labels = pickle.get_root().get_item("labels").and_then(|labels| labels.to_integers::<u8>());
//! assert_eq!(labels, Some(vec![3, 5]));
//! # Ok::<(), tfcl_pickle::Error>(())
//! ```

mod parser;
mod value;

pub use value::Value;

/// The maximum number of opcodes in one pickle. CIFAR-100's training set has about 200,000.
pub const MAX_OPCODES: usize = 1 << 20;

/// Why bytes could not be parsed as a pickle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input ends before the `STOP` opcode.
    #[error("the pickle is truncated")]
    Truncated,
    /// The opcode is not one that protocols 2 to 5 use for data.
    #[error("pickle opcode {0:#04x} is not supported")]
    UnsupportedOpcode(u8),
    /// The opcode's argument, or the stack that it operates on, is invalid.
    #[error("pickle opcode {0:#04x} has invalid operands")]
    InvalidOperands(u8),
    /// The pickle is longer than [`MAX_OPCODES`].
    #[error("the pickle exceeds the limit of {MAX_OPCODES} opcodes")]
    TooManyOpcodes,
}

/// An index into [`Pickle::nodes`].
type NodeIndex = u32;

#[derive(Debug)]
enum Node<'a> {
    /// `None`, a float, or an integer outside `i64`.
    Opaque,
    Integer(i64),
    /// `bytes`, `bytearray`, Python 2's `str`, or the UTF-8 of a Unicode string.
    Bytes(&'a [u8]),
    Global {
        name: &'a [u8],
    },
    /// A list or a tuple.
    Sequence(Vec<NodeIndex>),
    /// Alternating keys and values.
    Dict(Vec<NodeIndex>),
    PersistentId(NodeIndex),
    /// The result of a call, with the keys and values (alternating) and the state that were then set on it.
    Call {
        callable: NodeIndex,
        arguments: NodeIndex,
        items: Vec<NodeIndex>,
        state: Option<NodeIndex>,
    },
}

/// The object graph of one pickle.
#[derive(Debug)]
pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    root: NodeIndex,
}

impl<'a> Pickle<'a> {
    /// Parses the pickle at the start of `input`, and advances `input` past it.
    pub fn parse(input: &mut &'a [u8]) -> Result<Self, Error> {
        parser::parse_pickle(input)
    }

    /// Returns the pickled object.
    pub fn get_root(&self) -> Value<'_> {
        Value { nodes: &self.nodes, index: self.root }
    }
}
