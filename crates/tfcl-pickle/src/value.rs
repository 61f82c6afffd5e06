//! Typed access to the objects of a pickle. Each accessor returns `None` for an object of another type.

use std::borrow::Cow;

use crate::{Node, NodeIndex};

/// One object of a [`Pickle`](crate::Pickle).
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) nodes: &'a [Node<'a>],
    pub(crate) index: NodeIndex,
}

impl<'a> Value<'a> {
    /// Returns an integer or a boolean, if it fits in `T`.
    pub fn to_integer<T: TryFrom<i64>>(self) -> Option<T> {
        let Node::Integer(integer) = self.get_node() else { return None };
        T::try_from(*integer).ok()
    }

    /// Returns a list or tuple of integers, if each fits in `T`.
    pub fn to_integers<T: TryFrom<i64>>(self) -> Option<Vec<T>> {
        self.iter_elements()?.map(Self::to_integer).collect()
    }

    /// Returns a string or bytes, if they are valid UTF-8.
    pub fn to_str(self) -> Option<&'a str> {
        let Node::Bytes(bytes) = self.get_node() else { return None };
        str::from_utf8(bytes).ok()
    }

    /// Returns bytes, including those that Python 3 writes in protocol 2 as `_codecs.encode(text, "latin1")`.
    pub fn to_bytes(self) -> Option<Cow<'a, [u8]>> {
        if let Node::Bytes(bytes) = self.get_node() {
            return Some(Cow::Borrowed(bytes));
        }
        let text = self.get_arguments("encode")?.get_element(0)?.to_str()?;
        text.chars().map(|character| u8::try_from(character).ok()).collect()
    }

    /// Returns the name of a class or function, without its module.
    pub fn get_global_name(self) -> Option<&'a str> {
        let Node::Global { name } = self.get_node() else { return None };
        str::from_utf8(name).ok()
    }

    /// Iterates over a list or tuple.
    pub fn iter_elements(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        let Node::Sequence(elements) = self.get_node() else { return None };
        Some(elements.iter().map(move |&index| Self { index, ..self }))
    }

    /// Returns the element at `index` of a list or tuple.
    pub fn get_element(self, index: usize) -> Option<Self> {
        let Node::Sequence(elements) = self.get_node() else { return None };
        Some(Self { index: *elements.get(index)?, ..self })
    }

    /// Returns the keys and values of a `dict` or an `OrderedDict`.
    pub fn to_items(self) -> Option<Vec<(Self, Self)>> {
        // Python 2 passes an OrderedDict its items as a list of pairs. Python 3 sets them afterwards.
        if let Some(pairs) = self.get_arguments("OrderedDict").and_then(|arguments| arguments.get_element(0)) {
            return pairs.iter_elements()?.map(|pair| pair.get_element(0).zip(pair.get_element(1))).collect();
        }
        let (Node::Dict(items) | Node::Call { items, .. }) = self.get_node() else { return None };
        let get_value = |index| Self { index, ..self };
        Some(items.as_chunks().0.iter().map(|&[key, value]| (get_value(key), get_value(value))).collect())
    }

    /// Returns the value of a dictionary whose key is the string or bytes `key`.
    pub fn get_item(self, key: &str) -> Option<Self> {
        // The length is compared first, so that a long key that is referenced repeatedly is not decoded each time.
        let is_key = |candidate: Self| {
            let text = candidate.get_arguments("encode").map_or(Some(candidate), |arguments| arguments.get_element(0));
            text.is_some_and(|text| matches!(text.get_node(), Node::Bytes(bytes) if *bytes == key.as_bytes()))
        };
        self.to_items()?.into_iter().rev().find_map(|(candidate, value)| is_key(candidate).then_some(value))
    }

    /// Returns the tuple of arguments, if this is the result of calling the class or function `name`.
    pub fn get_arguments(self, name: &str) -> Option<Self> {
        let Node::Call { callable, arguments, .. } = self.get_node() else { return None };
        matches!(self.nodes[*callable as usize], Node::Global { name: actual } if actual == name.as_bytes())
            .then_some(Self { index: *arguments, ..self })
    }

    /// Returns the argument of `__setstate__`, for the result of a call.
    pub fn get_state(self) -> Option<Self> {
        let Node::Call { state, .. } = self.get_node() else { return None };
        Some(Self { index: (*state)?, ..self })
    }

    /// Returns the ID of an object that is stored outside the pickle.
    pub fn get_persistent_id(self) -> Option<Self> {
        let Node::PersistentId(index) = self.get_node() else { return None };
        Some(Self { index: *index, ..self })
    }

    /// Returns the shape and the values of a C-ordered NumPy array of `uint8`.
    pub fn to_uint8_array(self) -> Option<(Vec<usize>, Cow<'a, [u8]>)> {
        let (shape, dtype, is_c_order, data) = if let Some(arguments) = self.get_arguments("_frombuffer") {
            let [data, dtype, shape, order] = [0, 1, 2, 3].map(|index| arguments.get_element(index));
            (shape?, dtype?, order?.to_str()? == "C", data?)
        } else {
            let state = self.get_arguments("_reconstruct").and(self.get_state())?;
            let [shape, dtype, is_fortran, data] = [1, 2, 3, 4].map(|index| state.get_element(index));
            (shape?, dtype?, is_fortran?.to_integer::<u8>()? == 0, data?)
        };
        let (shape, data) = (shape.to_integers::<usize>()?, data.to_bytes()?);
        let value_count = shape.iter().try_fold(1, |count: usize, &length| count.checked_mul(length))?;
        let is_uint8 = dtype.get_arguments("dtype")?.get_element(0)?.to_str()? == "u1";
        (is_uint8 && is_c_order && value_count == data.len()).then_some((shape, data))
    }

    fn get_node(self) -> &'a Node<'a> {
        &self.nodes[self.index as usize]
    }
}
