//! An immutable array that remembers how it was made.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::{DType, Device, Tensor};
use tfcl_core::{Error, Images, Result, Shape};

use crate::Backend;
use crate::kernels::Buffer;
use crate::kernels::conv::FilterCache;
use crate::ops::Op;

pub(crate) enum Data {
    /// For the CPU kernels.
    Host(Buffer),
    /// For the portable definitions. It is outside any candle graph.
    Tensor(Tensor),
}

/// Where a value's gradient goes.
pub(crate) enum Origin {
    /// Nowhere.
    Constant,
    /// Nowhere, and the value is a filter that will be used many times.
    Frozen(FilterCache),
    /// To the caller of [`Value::backward`].
    Variable,
    /// To the one value of which it is another shape.
    Reshape(Value),
    /// Through an operation, to its inputs.
    Op(Box<dyn Op>, Vec<Value>),
}

pub(crate) struct Node {
    /// Greater than that of every value that it was made from.
    pub id: u64,
    pub data: Arc<Data>,
    pub dims: Vec<usize>,
    pub origin: Origin,
}

/// An immutable array of floats. Cloning is cheap, and a value that no variable went into keeps no history.
#[derive(Clone)]
pub struct Value(pub(crate) Arc<Node>);

impl Value {
    pub(crate) fn new(data: Arc<Data>, dims: &[usize], origin: Origin) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Node { id: NEXT.fetch_add(1, Ordering::Relaxed), data, dims: dims.to_vec(), origin }))
    }

    pub(crate) fn constant(data: Data, dims: &[usize]) -> Self {
        Self::new(Arc::new(data), dims, Origin::Constant)
    }

    pub(crate) fn with_origin(&self, origin: Origin) -> Self {
        Self::new(self.0.data.clone(), self.dims(), origin)
    }

    /// A constant for the portable definitions, on the tensor's device and in its precision.
    pub fn portable(tensor: &Tensor) -> Self {
        Self::constant(Data::Tensor(tensor.detach()), tensor.dims())
    }

    /// A constant with the numbers of `tensor`, on the same backend as `self`.
    pub(crate) fn sibling(&self, tensor: &Tensor) -> Result<Self> {
        match self.backend() {
            Backend::Cpu => Backend::Cpu.value(tensor.dims(), &tensor.flatten_all()?.to_vec1()?),
            Backend::Portable(_) => Ok(Self::portable(tensor)),
        }
    }

    /// Its shape.
    pub fn dims(&self) -> &[usize] {
        &self.0.dims
    }

    /// Its shape, if that has `N` axes. `what` names the operation that asks.
    pub fn shape<const N: usize>(&self, what: &str) -> Result<[usize; N]> {
        let wrong = |_| Error::input(format!("{what} needs {N} axes, not shape {:?}", self.dims()));
        self.dims().try_into().map_err(wrong)
    }

    /// How many numbers it holds, which is never none.
    pub fn size(&self) -> usize {
        self.dims().iter().product()
    }

    /// Where it lives.
    pub fn backend(&self) -> Backend {
        match &*self.0.data {
            Data::Host(_) => Backend::Cpu,
            Data::Tensor(tensor) => Backend::Portable(tensor.device().clone()),
        }
    }

    /// Its numbers as a candle tensor that is outside any graph.
    pub fn tensor(&self) -> Result<Tensor> {
        Ok(match &*self.0.data {
            Data::Host(values) => Tensor::from_slice(values, self.dims(), &Device::Cpu)?,
            Data::Tensor(tensor) => tensor.reshape(self.dims())?,
        })
    }

    /// Its numbers, last axis fastest.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        match self.host() {
            Some(values) => Ok(values.to_vec()),
            None => Ok(self.tensor()?.flatten_all()?.to_dtype(DType::F32)?.to_vec1()?),
        }
    }

    /// Its one number.
    pub fn scalar(&self) -> Result<f32> {
        Ok(self.reshape(&[1])?.to_vec()?[0])
    }

    /// A (batch, height, width, channels) value in [-1, 1] as images.
    pub fn to_images(&self) -> Result<Images> {
        let [_, height, width, channels] = self.shape("conversion to images")?;
        Images::from_signed(Shape { height, width, channels }, &self.to_vec()?)
    }

    /// A constant of its shape that is 0 everywhere.
    pub fn zeros_like(&self) -> Result<Self> {
        match &*self.0.data {
            Data::Host(values) => Ok(Self::constant(Data::Host(Buffer::zeros(values.len())), self.dims())),
            Data::Tensor(_) => Ok(Self::portable(&self.tensor()?.zeros_like()?)),
        }
    }

    /// A constant of its shape that is 1 everywhere.
    pub fn ones_like(&self) -> Result<Self> {
        self.sibling(&self.tensor()?.ones_like()?)
    }

    /// The same numbers, whose gradient [`Value::backward`] will report.
    #[must_use]
    pub fn variable(&self) -> Self {
        self.with_origin(Origin::Variable)
    }

    /// The same numbers, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        self.with_origin(Origin::Constant)
    }

    /// The same numbers in another shape. Nothing is copied.
    pub fn reshape(&self, dims: &[usize]) -> Result<Self> {
        if dims.iter().product::<usize>() != self.size() {
            return Err(Error::input(format!("cannot reshape {:?} to {dims:?}", self.dims())));
        }
        let origin = if self.is_tracked() { Origin::Reshape(self.clone()) } else { Origin::Constant };
        Ok(Self::new(self.0.data.clone(), dims, origin))
    }

    pub(crate) fn is_tracked(&self) -> bool {
        !matches!(self.0.origin, Origin::Constant | Origin::Frozen(_))
    }

    pub(crate) fn host(&self) -> Option<&[f32]> {
        match &*self.0.data {
            Data::Host(values) => Some(values),
            Data::Tensor(_) => None,
        }
    }

    /// Refuses any shape but `dims`, naming the argument `what`.
    pub(crate) fn expect(&self, what: &str, dims: &[usize]) -> Result<()> {
        if self.dims() == dims {
            return Ok(());
        }
        Err(Error::input(format!("{what} must have shape {dims:?}, not {:?}", self.dims())))
    }

    /// The length of the last axis.
    pub(crate) fn width(&self) -> usize {
        self.dims().last().copied().unwrap_or(1)
    }

    /// The length of the first axis.
    pub(crate) fn rows(&self) -> usize {
        self.dims().first().copied().unwrap_or(1)
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Value{:?}", self.dims())
    }
}
