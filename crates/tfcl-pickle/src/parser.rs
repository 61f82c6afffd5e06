//! The pickle stack machine. Opcode names are those of Python's `pickletools`.

use std::collections::HashMap;

use crate::{Error, MAX_OPCODES, Node, NodeIndex, Pickle};

const STOP: u8 = b'.';

#[derive(Default)]
struct Parser<'a> {
    input: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<NodeIndex>,
    /// The length of `stack` at each open `MARK`.
    marks: Vec<usize>,
    memo: HashMap<u64, NodeIndex>,
    opcode: u8,
}

pub(crate) fn parse_pickle<'a>(input: &mut &'a [u8]) -> Result<Pickle<'a>, Error> {
    let mut parser = Parser { input, ..Parser::default() };
    for _ in 0..MAX_OPCODES {
        parser.opcode = parser.read_bytes(1)?[0];
        if parser.opcode == STOP {
            let root = parser.pop_node()?;
            *input = parser.input;
            return Ok(Pickle { nodes: parser.nodes, root });
        }
        if let Some(node) = parser.read_node()? {
            parser.stack.push(parser.nodes.len() as NodeIndex);
            parser.nodes.push(node);
        } else {
            parser.update_state()?;
        }
    }
    Err(Error::TooManyOpcodes)
}

impl<'a> Parser<'a> {
    /// Returns the object that the current opcode creates, or `None` if it creates none.
    fn read_node(&mut self) -> Result<Option<Node<'a>>, Error> {
        Ok(Some(match self.opcode {
            // NONE, BINFLOAT
            b'N' => Node::Opaque,
            b'G' => self.read_bytes(8).map(|_| Node::Opaque)?,
            // NEWTRUE, NEWFALSE, BININT1, BININT2, BININT, LONG1
            0x88 => Node::Integer(1),
            0x89 => Node::Integer(0),
            b'K' => Node::Integer(self.read_unsigned(1)? as i64),
            b'M' => Node::Integer(self.read_unsigned(2)? as i64),
            b'J' => decode_signed(self.read_bytes(4)?),
            0x8a => decode_signed(self.read_counted_bytes(1)?),
            // INT, which Python 2 writes for an `int` above 32 bits
            b'I' => {
                let integer = str::from_utf8(self.read_line()?).ok().and_then(|text| text.parse().ok());
                Node::Integer(integer.ok_or(Error::InvalidOperands(self.opcode))?)
            }
            // SHORT_BINSTRING, SHORT_BINBYTES, SHORT_BINUNICODE
            b'U' | b'C' | 0x8c => Node::Bytes(self.read_counted_bytes(1)?),
            // BINSTRING, BINBYTES, BINUNICODE
            b'T' | b'B' | b'X' => Node::Bytes(self.read_counted_bytes(4)?),
            // BINUNICODE8, BINBYTES8, BYTEARRAY8
            0x8d | 0x8e | 0x96 => Node::Bytes(self.read_counted_bytes(8)?),
            // EMPTY_TUPLE, EMPTY_LIST, EMPTY_DICT, TUPLE, TUPLE1 to TUPLE3
            b')' | b']' => Node::Sequence(Vec::new()),
            b'}' => Node::Dict(Vec::new()),
            b't' => Node::Sequence(self.pop_to_mark()?),
            0x85..=0x87 => Node::Sequence(self.pop_nodes(usize::from(self.opcode - 0x84))?),
            // GLOBAL and STACK_GLOBAL. The module is dropped, as it differs between versions of NumPy and PyTorch.
            b'c' => Node::Global { name: self.read_line().and_then(|_| self.read_line())? },
            0x93 => {
                let module_and_name = self.pop_nodes(2)?;
                match self.nodes[module_and_name[1] as usize] {
                    Node::Bytes(name) => Node::Global { name },
                    _ => return Err(Error::InvalidOperands(self.opcode)),
                }
            }
            // REDUCE, NEWOBJ
            b'R' | 0x81 => {
                let (arguments, callable) = (self.pop_node()?, self.pop_node()?);
                Node::Call { callable, arguments, items: Vec::new(), state: None }
            }
            // BINPERSID
            b'Q' => Node::PersistentId(self.pop_node()?),
            _ => return Ok(None),
        }))
    }

    /// Executes an opcode that creates no object.
    fn update_state(&mut self) -> Result<(), Error> {
        let invalid = Error::InvalidOperands(self.opcode);
        match self.opcode {
            // PROTO, FRAME, MARK
            0x80 => _ = self.read_bytes(1)?,
            0x95 => _ = self.read_bytes(8)?,
            b'(' => self.marks.push(self.stack.len()),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = match self.opcode {
                    b'q' => self.read_unsigned(1)?,
                    b'r' => self.read_unsigned(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(key, *self.stack.last().ok_or(invalid)?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.read_unsigned(if self.opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(invalid)?);
            }
            // APPEND, APPENDS
            b'a' | b'e' => {
                let added = if self.opcode == b'a' { self.pop_nodes(1) } else { self.pop_to_mark() }?;
                let Node::Sequence(items) = self.get_top_node()? else { return Err(invalid) };
                items.extend(added);
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let added = if self.opcode == b's' { self.pop_nodes(2) } else { self.pop_to_mark() }?;
                match self.get_top_node()? {
                    Node::Dict(items) | Node::Call { items, .. } if added.len() % 2 == 0 => items.extend(added),
                    _ => return Err(invalid),
                }
            }
            // BUILD
            b'b' => {
                let new_state = self.pop_node()?;
                let Node::Call { state, .. } = self.get_top_node()? else { return Err(invalid) };
                *state = Some(new_state);
            }
            opcode => return Err(Error::UnsupportedOpcode(opcode)),
        }
        Ok(())
    }

    fn read_bytes(&mut self, length: u64) -> Result<&'a [u8], Error> {
        usize::try_from(length).ok().and_then(|length| self.input.split_off(..length)).ok_or(Error::Truncated)
    }

    /// Reads a little-endian integer of `width` bytes.
    fn read_unsigned(&mut self, width: u64) -> Result<u64, Error> {
        Ok(self.read_bytes(width)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Reads a length of `width` bytes, then that many bytes.
    fn read_counted_bytes(&mut self, width: u64) -> Result<&'a [u8], Error> {
        self.read_unsigned(width).and_then(|length| self.read_bytes(length))
    }

    fn read_line(&mut self) -> Result<&'a [u8], Error> {
        let length = self.input.iter().position(|&byte| byte == b'\n').ok_or(Error::Truncated)?;
        Ok(&self.read_bytes(length as u64 + 1)?[..length])
    }

    fn get_top_node(&mut self) -> Result<&mut Node<'a>, Error> {
        let index = *self.stack.last().ok_or(Error::InvalidOperands(self.opcode))?;
        Ok(&mut self.nodes[index as usize])
    }

    fn pop_node(&mut self) -> Result<NodeIndex, Error> {
        self.stack.pop().ok_or(Error::InvalidOperands(self.opcode))
    }

    fn pop_nodes(&mut self, count: usize) -> Result<Vec<NodeIndex>, Error> {
        let start = self.stack.len().checked_sub(count).ok_or(Error::InvalidOperands(self.opcode))?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<NodeIndex>, Error> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_nodes(count.ok_or(Error::InvalidOperands(self.opcode))?)
    }
}

/// Decodes a little-endian two's complement integer.
fn decode_signed(bytes: &[u8]) -> Node<'static> {
    let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    match bytes.len() {
        ..=8 => Node::Integer(bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte))),
        _ => Node::Opaque,
    }
}
