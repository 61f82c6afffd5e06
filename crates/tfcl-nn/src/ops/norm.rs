//! Group and batch normalisation, fused with modulation and an activation.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::elementwise::activate;
use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::kernels::Buffer;
use crate::kernels::norm::{self, EPSILON, Grouping};
use crate::{Activation, Value};

/// Over what a normalisation takes its mean and variance.
#[derive(Clone, Copy, Debug)]
pub enum Statistics<'a> {
    /// Over each of this many groups of channels, in each item of the batch.
    Groups(usize),
    /// Over each channel, in the whole batch.
    Batch,
    /// Nothing: these means and variances, of shape (1, channels, 2), are used.
    Given(&'a Value),
}

/// `activation((normalised * gain + bias) * (1 + scale) + shift)`.
#[derive(Clone, Copy, Debug)]
pub struct NormArgs<'a> {
    /// Where the mean and variance come from.
    pub statistics: Statistics<'a>,
    /// One factor per channel.
    pub gain: &'a Value,
    /// One term per channel.
    pub bias: &'a Value,
    /// Shape (batch, 2 x channels): the scales, then the shifts. For groups only.
    pub modulation: Option<&'a Value>,
    /// Applied last.
    pub activation: Activation,
}

impl Value {
    /// Normalises a channels-last value. Also returns, as a constant, the mean and variance that it used.
    pub fn norm(&self, args: NormArgs) -> Result<(Value, Value)> {
        let channels = self.width();
        let (samples, groups) = match args.statistics {
            Statistics::Groups(groups) => (self.rows(), groups),
            Statistics::Batch | Statistics::Given(_) => (1, channels),
        };
        if self.dims().len() < 2 || !channels.is_multiple_of(groups) {
            return Err(Error::input(format!("the channels of {:?} do not divide into {groups} groups", self.dims())));
        }
        args.gain.expect("a norm's gain", &[channels])?;
        args.bias.expect("a norm's bias", &[channels])?;
        args.modulation.map(|values| values.expect("a norm's modulation", &[samples, 2 * channels])).transpose()?;
        let grouping = Grouping { samples, channels, groups };
        let (moments, own_moments) = match args.statistics {
            Statistics::Given(moments) => (moments.detach(), false),
            _ => (apply(Moments(grouping), vec![self.detach()], &[samples, groups, 2])?, true),
        };
        moments.expect("a norm's statistics", &[samples, groups, 2])?;
        let inputs = [self, &moments, args.gain, args.bias].into_iter().chain(args.modulation).cloned().collect();
        Ok((apply(Norm { grouping, own_moments, activation: args.activation }, inputs, self.dims())?, moments))
    }
}

fn grouped(x: &Tensor, Grouping { samples, channels, groups }: Grouping) -> candle_core::Result<Tensor> {
    x.reshape((samples, (), groups, channels / groups))
}

pub(super) struct Moments(pub Grouping);

portable!(Moments, |self, inputs| {
    let mean_of = |x: &Tensor| x.mean_keepdim(3)?.mean_keepdim(1);
    let x = grouped(&inputs[0], self.0)?;
    let mean = mean_of(&x)?;
    Tensor::cat(&[&mean, &mean_of(&x.broadcast_sub(&mean)?.sqr()?)?], 3)?.squeeze(1)
});

impl Kernel for Moments {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        norm::moments(inputs.at(0), self.0)
    }

    /// Its input is always detached: [`Norm`] takes the gradient through the moments itself.
    fn backward(&self, _: &Backward) -> Vec<Flow> {
        vec![Flow::Skip]
    }
}

pub(super) struct Norm {
    pub grouping: Grouping,
    pub own_moments: bool,
    pub activation: Activation,
}

portable!(Norm, |self, inputs| {
    let (x, Grouping { samples, channels, .. }) = (&inputs[0], self.grouping);
    let moments =
        if self.own_moments { super::Op::portable(&Moments(self.grouping), inputs)? } else { inputs[1].clone() };
    let [mean, variance] = [0, 1].map(|i| moments.narrow(2, i, 1)?.unsqueeze(1));
    let normalised =
        grouped(x, self.grouping)?.broadcast_sub(&mean?)?.broadcast_div(&(variance? + f64::from(EPSILON))?.sqrt()?)?;
    let mut y = normalised.reshape((samples, (), channels))?.broadcast_mul(&inputs[2])?.broadcast_add(&inputs[3])?;
    if let Some(modulation) = inputs.get(4) {
        let [scale, shift] = [0, channels].map(|start| modulation.narrow(1, start, channels)?.unsqueeze(1));
        y = y.broadcast_mul(&(scale? + 1.0)?)?.broadcast_add(&shift?)?;
    }
    activate(&y.reshape(x.shape())?, self.activation)
});

impl Norm {
    fn on<'a>(&self, inputs: &Inputs<'a>) -> norm::Norm<'a> {
        let [x, moments, gain, bias] = [0, 1, 2, 3].map(|i| inputs.at(i));
        let modulation = inputs.maybe((inputs.0.len() > 4).then_some(4));
        norm::Norm { grouping: self.grouping, activation: self.activation, x, moments, gain, bias, modulation }
    }
}

impl Kernel for Norm {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        self.on(inputs).forward()
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let found = self.on(&pass.inputs).backward(pass.gradient, self.own_moments);
        vec![Flow::New(found.x), Flow::Skip, Flow::New(found.gain), Flow::New(found.bias), Flow::New(found.modulation)]
    }
}
