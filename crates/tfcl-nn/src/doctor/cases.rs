//! Every operation, in each of the ways that the networks call it.

use tfcl_core::Result;

use crate::{Activation, ConvSpec, Fused, NormArgs, Statistics, Value, formula};

type Operation = Box<dyn Fn(&[Value]) -> Result<Value> + Send + Sync>;

/// An operation, and the shapes of its inputs, each of which has a gradient.
pub struct Case {
    /// What it is.
    pub name: String,
    /// The shape of each input.
    pub shapes: Vec<Vec<usize>>,
    /// Applies it.
    pub run: Operation,
}

#[derive(Default)]
struct Cases(Vec<Case>);

fn fused(v: &[Value]) -> Fused<'_> {
    Fused { bias: Some(&v[2]), residual: Some(&v[3]), leaky: Some(0.2) }
}

fn norm(v: &[Value], statistics: Statistics, activation: Activation) -> Result<Value> {
    Ok(v[0].norm(NormArgs { statistics, gain: &v[1], bias: &v[2], modulation: v.get(3), activation })?.0)
}

/// All of them.
pub fn cases() -> Vec<Case> {
    let mut cases = Cases::default();
    cases.products();
    cases.norms();
    cases.elementwise();
    cases.layouts();
    cases.0
}

impl Cases {
    fn add(
        &mut self,
        name: impl ToString,
        shapes: &[&[usize]],
        run: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
    ) {
        let shapes = shapes.iter().map(|dims| dims.to_vec()).collect();
        self.0.push(Case { name: name.to_string(), shapes, run: Box::new(run) });
    }

    fn products(&mut self) {
        for (channels, kernel, stride) in
            [(3, 3, 1), (24, 3, 1), (3, 3, 2), (24, 3, 2), (24, 4, 2), (5, 1, 1), (5, 1, 2)]
        {
            let (spec, what) =
                (ConvSpec::new(stride, (kernel - 1) / 2), format!("{channels} channels, {kernel} by {stride}"));
            let (wide, narrow) = ([3, 16, 12, channels], [3, 16 / stride, 12 / stride, 20]);
            let filter = [kernel, kernel, channels, 20];
            self.add(format!("conv, {what}"), &[&wide, &filter, &[20], &narrow], move |v| {
                v[0].conv(&v[1], spec, fused(v))
            });
            self.add(format!("transposed, {what}"), &[&narrow, &filter, &[channels], &wide], move |v| {
                v[0].conv_transposed(&v[1], spec, [16, 12], fused(v))
            });
        }
        let spec = ConvSpec { stride: 1, pad: [0, 3] };
        self.add("conv, 1 x 7", &[&[2, 5, 17, 16], &[1, 7, 16, 32]], move |v| v[0].conv(&v[1], spec, Fused::default()));
        self.add("linear", &[&[2, 7, 19], &[19, 33], &[33], &[2, 7, 33]], |v| v[0].linear(&v[1], fused(v)));
        self.add("linear, one row", &[&[1, 400], &[400, 1]], |v| v[0].linear(&v[1], Fused::default()));
        self.add("linear, adjoint", &[&[5, 33], &[19, 33], &[19], &[5, 19]], |v| {
            v[0].linear_transposed(&v[1], fused(v))
        });
        self.add("attention, few tokens", &[&[2, 3, 5, 18]], |v| v[0].attention(2));
        self.add("attention, several blocks", &[&[2, 110, 120]], |v| v[0].attention(2));
    }

    fn norms(&mut self) {
        for dims in [[3, 5, 7, 12], [2, 70, 50, 12]] {
            let shapes: &[&[usize]] = &[&dims, &[12], &[12], &[dims[0], 24]];
            self.add(format!("group norm, {dims:?}"), shapes, |v| norm(v, Statistics::Groups(4), Activation::Silu));
            self.add(format!("batch norm, {dims:?}"), &shapes[..3], |v| {
                norm(v, Statistics::Batch, Activation::Leaky(0.0))
            });
        }
        self.add("norm, given moments", &[&[3, 4, 2], &[2], &[2]], |v| {
            let moments = formula([&v[1].detach()], |[like]| {
                candle_core::Tensor::new(&[[[0.5_f32, 2.0], [-1.0, 0.25]]], like.device())?.to_dtype(like.dtype())
            })?;
            norm(v, Statistics::Given(&moments), Activation::Identity)
        });
        self.add("layer norm", &[&[3, 150, 41], &[41], &[41]], |v| v[0].layer_norm(&v[1], &v[2], 1e-6));
    }

    fn elementwise(&mut self) {
        use Activation::{Clip, Gelu, Identity, Leaky, Silu, Tanh};
        let dims: &[usize] = &[3, 41, 7, 23];
        for activation in [Identity, Leaky(0.2), Silu, Gelu, Tanh, Clip] {
            self.add(format!("activation, {activation:?}"), &[dims], move |v| v[0].activate(activation));
        }
        self.add("gate", &[dims], |v| v[0].gate(&v[0].mix(&v[0], &[(-1.0, 0.0)])?, 0.3));
        self.add("add, with two consumers", &[dims, dims], |v| v[0].add(&v[1])?.add(&v[0]));
        self.add("mix", &[dims, dims], |v| v[0].mix(&v[1], &[(0.5, 2.0), (-1.0, 1.0), (3.0, 0.0)]));
        self.add("distances", &[dims, dims], |v| v[0].squared_distances(&v[1]));
        self.add("formula", &[&[4, 5], &[4, 5]], |v| formula([&v[0], &v[1]], |[a, b]| (a.exp()? * b)?.sum(1)));
        self.add("formula, as in the losses", &[&[4, 10]], |v| {
            formula([&v[0]], |[x]| {
                let (left, right) = (x.narrow(1, 0, 5)?, x.narrow(1, 5, 5)?.clamp(-1.0, 1.0)?);
                let chosen = left.gt(0.0)?.where_cond(&left.tanh()?, &(right.sqr()? + 1.0)?.sqrt()?.recip()?)?;
                (chosen - 2.0)?.abs()?.exp()?.mean(1)?.log()
            })
        });
    }

    fn layouts(&mut self) {
        for (size, stride, pad) in [(2, 2, 0), (3, 2, 0), (3, 1, 1)] {
            let what = format!("pool, {size} by {stride}");
            self.add(format!("mean {what}"), &[&[2, 7, 10, 5]], move |v| v[0].mean_pool(size, stride, pad));
            self.add(format!("max {what}"), &[&[2, 7, 10, 5]], move |v| v[0].max_pool(size, stride, pad));
        }
        self.add("upsample", &[&[2, 3, 5, 4], &[2, 6, 10, 4]], |v| v[0].upsample(Some(&v[1])));
        self.add("upsample, with two consumers", &[&[2, 3, 5, 4]], |v| {
            v[0].upsample(None)?.mean_pool(2, 2, 0)?.add(&v[0])
        });
        self.add("concat", &[&[2, 3, 4], &[2, 3, 5]], |v| Value::concat(&[&v[0], &v[1]], 2));
        self.add("stack", &[&[2, 3, 4], &[1, 3, 4]], |v| Value::concat(&[&v[0], &v[1]], 0));
        self.add("narrow", &[&[2, 7, 4]], |v| v[0].narrow(1, 2, 3)?.reshape(&[6, 4]));
        self.add("pool, of a view", &[&[3, 4, 4, 2]], |v| v[0].narrow(0, 1, 2)?.mean_pool(2, 2, 0));
        self.add("fold", &[&[2, 4, 6, 3]], |v| v[0].fold_patches(2));
        self.add("unfold", &[&[2, 2, 3, 12]], |v| v[0].unfold_patches(2));
    }
}
