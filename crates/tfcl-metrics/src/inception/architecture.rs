//! The layers of the FID InceptionV3, under the names of pytorch-fid's state dict.

use tfcl_core::Result;
use tfcl_nn::ConvSpec;

/// A convolution, a batch norm and a ReLU.
pub struct Unit {
    pub name: String,
    pub outputs: usize,
    pub kernel: [usize; 2],
    pub spec: ConvSpec,
}

pub enum Layer<C> {
    Conv(C),
    /// A 3 x 3 mean that does not count padding, then a 1 x 1 convolution.
    MeanThenConv(C),
    /// Over 3 x 3.
    MaxPool {
        stride: usize,
        pad: usize,
    },
    /// Each is given the input, and their channels are joined.
    Branches(Vec<Vec<Layer<C>>>),
}

type Plan = Layer<Unit>;

const SHRINK: Plan = Layer::MaxPool { stride: 2, pad: 0 };
const ROW: [usize; 2] = [1, 7];
const COLUMN: [usize; 2] = [7, 1];

/// Makes the units whose names start alike.
struct Block(String);

impl Block {
    fn mixed(name: &str) -> Self {
        Self(format!("Mixed_{name}.branch"))
    }

    fn unit(&self, name: &str, outputs: usize, kernel: [usize; 2], spec: ConvSpec) -> Unit {
        Unit { name: format!("{}{name}", self.0), outputs, kernel, spec }
    }

    /// Keeps the size.
    fn same(&self, name: &str, outputs: usize, kernel: [usize; 2]) -> Plan {
        Layer::Conv(self.unit(name, outputs, kernel, ConvSpec { stride: 1, pad: kernel.map(|k| k / 2) }))
    }

    fn point(&self, name: &str, outputs: usize) -> Plan {
        self.same(name, outputs, [1, 1])
    }

    /// 3 x 3 without padding.
    fn valid(&self, name: &str, outputs: usize, stride: usize) -> Plan {
        Layer::Conv(self.unit(name, outputs, [3, 3], ConvSpec::new(stride, 0)))
    }

    fn mean(&self, outputs: usize) -> Vec<Plan> {
        vec![Layer::MeanThenConv(self.unit("_pool", outputs, [1, 1], ConvSpec::new(1, 0)))]
    }

    /// A 1 x 3 beside a 3 x 1.
    fn cross(&self, name: &str) -> Plan {
        let arm = |suffix: &str, kernel| vec![self.same(&format!("{name}{suffix}"), 384, kernel)];
        Layer::Branches(vec![arm("a", [1, 3]), arm("b", [3, 1])])
    }
}

fn at_35(name: &str, pooled: usize) -> Plan {
    let b = Block::mixed(name);
    Layer::Branches(vec![
        vec![b.point("1x1", 64)],
        vec![b.point("5x5_1", 48), b.same("5x5_2", 64, [5, 5])],
        vec![b.point("3x3dbl_1", 64), b.same("3x3dbl_2", 96, [3, 3]), b.same("3x3dbl_3", 96, [3, 3])],
        b.mean(pooled),
    ])
}

fn down_to_17() -> Plan {
    let b = Block::mixed("6a");
    let double = vec![b.point("3x3dbl_1", 64), b.same("3x3dbl_2", 96, [3, 3]), b.valid("3x3dbl_3", 96, 2)];
    Layer::Branches(vec![vec![b.valid("3x3", 384, 2)], double, vec![SHRINK]])
}

fn at_17(name: &str, width: usize) -> Plan {
    let b = Block::mixed(name);
    let double = [(width, [1, 1]), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)];
    Layer::Branches(vec![
        vec![b.point("1x1", 192)],
        vec![b.point("7x7_1", width), b.same("7x7_2", width, ROW), b.same("7x7_3", 192, COLUMN)],
        (1..).zip(double).map(|(i, (outputs, kernel))| b.same(&format!("7x7dbl_{i}"), outputs, kernel)).collect(),
        b.mean(192),
    ])
}

fn down_to_8() -> Plan {
    let b = Block::mixed("7a");
    let long = vec![
        b.point("7x7x3_1", 192),
        b.same("7x7x3_2", 192, ROW),
        b.same("7x7x3_3", 192, COLUMN),
        b.valid("7x7x3_4", 192, 2),
    ];
    Layer::Branches(vec![vec![b.point("3x3_1", 192), b.valid("3x3_2", 320, 2)], long, vec![SHRINK]])
}

/// The last block of the 2015 network takes a maximum where the others take a mean.
fn at_8(name: &str, last: bool) -> Plan {
    let b = Block::mixed(name);
    Layer::Branches(vec![
        vec![b.point("1x1", 320)],
        vec![b.point("3x3_1", 384), b.cross("3x3_2")],
        vec![b.point("3x3dbl_1", 448), b.same("3x3dbl_2", 384, [3, 3]), b.cross("3x3dbl_3")],
        if last { vec![Layer::MaxPool { stride: 1, pad: 1 }, b.point("_pool", 192)] } else { b.mean(192) },
    ])
}

pub fn layers() -> Vec<Plan> {
    let b = Block("Conv2d_".to_owned());
    let mut layers = vec![b.valid("1a_3x3", 32, 2), b.valid("2a_3x3", 32, 1), b.same("2b_3x3", 64, [3, 3]), SHRINK];
    layers.extend([b.point("3b_1x1", 80), b.valid("4a_3x3", 192, 1), SHRINK]);
    layers.extend([at_35("5b", 32), at_35("5c", 64), at_35("5d", 64), down_to_17()]);
    layers.extend([at_17("6b", 128), at_17("6c", 160), at_17("6d", 160), at_17("6e", 192), down_to_8()]);
    layers.extend([at_8("7b", false), at_8("7c", true)]);
    layers
}

/// Replaces each unit with `make(unit, its input channels)`. Also returns the channels that come out.
pub fn bind<C>(
    plans: Vec<Plan>,
    mut channels: usize,
    make: &mut dyn FnMut(Unit, usize) -> Result<C>,
) -> Result<(Vec<Layer<C>>, usize)> {
    let mut layers = Vec::new();
    for plan in plans {
        let mut conv = |unit: Unit| {
            let inputs = std::mem::replace(&mut channels, unit.outputs);
            make(unit, inputs)
        };
        layers.push(match plan {
            Layer::Conv(unit) => Layer::Conv(conv(unit)?),
            Layer::MeanThenConv(unit) => Layer::MeanThenConv(conv(unit)?),
            Layer::MaxPool { stride, pad } => Layer::MaxPool { stride, pad },
            Layer::Branches(plans) => {
                let branches = plans.into_iter().map(|plan| bind(plan, channels, make)).collect::<Result<Vec<_>>>()?;
                channels = branches.iter().map(|(_, outputs)| outputs).sum();
                Layer::Branches(branches.into_iter().map(|(branch, _)| branch).collect())
            }
        });
    }
    Ok((layers, channels))
}
