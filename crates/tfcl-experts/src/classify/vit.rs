//! A pretrained Vision Transformer (Dosovitskiy et al. 2021), as timm stores it.

mod folder;

use std::path::Path;

use folder::Folder;
use rayon::prelude::*;
use tfcl_core::{Error, Images, Result, Seed, Shape, State};
use tfcl_nn::{Activation, Backend, Bound, Builder, Fused, Mode, Param, Value, Weights, exactly, on_pool};

/// The last blocks, which can be trained.
const TAIL: usize = 3;
const EPSILON: f32 = 1e-6;
/// Images that go through the network at once.
const PASS: usize = 4;

/// A weight and its bias.
type Pair = [Param; 2];

fn linear(weights: &Bound, [matrix, bias]: Pair, x: &Value, residual: Option<&Value>) -> Result<Value> {
    x.linear_transposed(&weights[matrix], Fused { bias: Some(&weights[bias]), residual, leaky: None })
}

fn norm(weights: &Bound, [gain, bias]: Pair, x: &Value) -> Result<Value> {
    x.layer_norm(&weights[gain], &weights[bias], EPSILON)
}

struct Block {
    norms: [Pair; 2],
    qkv: Pair,
    projection: Pair,
    mlp: [Pair; 2],
}

impl Block {
    fn read(folder: &mut Folder, builder: &mut Builder, index: usize) -> Result<Self> {
        let (width, hidden) = (folder.width, folder.dims(&format!("blocks.{index}.mlp.fc1.weight"))?[0]);
        let mut pair = |name: &str, dims: &[usize]| folder.pair(builder, &format!("blocks.{index}.{name}"), dims);
        Ok(Self {
            norms: [pair("norm1", &[width])?, pair("norm2", &[width])?],
            qkv: pair("attn.qkv", &[3 * width, width])?,
            projection: pair("attn.proj", &[width, width])?,
            mlp: [pair("mlp.fc1", &[hidden, width])?, pair("mlp.fc2", &[width, hidden])?],
        })
    }

    /// Only the first `kept` tokens are worked out.
    fn forward(&self, weights: &Bound, x: &Value, heads: usize, kept: usize) -> Result<Value> {
        let keep = |x: &Value| if kept < x.dims()[1] { x.narrow(1, 0, kept) } else { Ok(x.clone()) };
        let mixed = linear(weights, self.qkv, &norm(weights, self.norms[0], x)?, None)?.attention(heads)?;
        let x = linear(weights, self.projection, &keep(&mixed)?, Some(&keep(x)?))?;
        let hidden = linear(weights, self.mlp[0], &norm(weights, self.norms[1], &x)?, None)?;
        linear(weights, self.mlp[1], &hidden.activate(Activation::Gelu)?, Some(&x))
    }
}

/// The network without its head. The features of an image are its class token after the last norm.
pub struct Vit {
    backend: Backend,
    size: usize,
    patch: usize,
    width: usize,
    heads: usize,
    /// Each channel's mean and deviation, for values from 0 to 1.
    moments: [[f32; 3]; 2],
    embedding: Pair,
    class_token: Param,
    positions: Param,
    blocks: Vec<Block>,
    last_norm: Pair,
    /// All but the tail.
    fixed: Bound,
    tail: Weights,
    pretrained_tail: Bound,
    checksum: u32,
}

impl Vit {
    /// The name on Hugging Face of the network that KIAM and RanPAC use.
    pub const DEFAULT: &str = "timm/vit_base_patch16_224.augreg_in21k";
    /// What a model's folder holds.
    pub const FILES: [&str; 2] = ["config.json", "model.safetensors"];

    /// Reads one of timm's plain ViTs: with a class token, and without registers, layer scales or extra norms.
    pub fn load(path: &Path, backend: &Backend) -> Result<Self> {
        Self::build(Folder::open(path)?, backend)
    }

    /// The default network with random weights, for timing it without a download.
    pub fn untrained(backend: &Backend) -> Result<Self> {
        Self::build(Folder::untrained()?, backend)
    }

    fn build(mut folder: Folder, backend: &Backend) -> Result<Self> {
        let Folder { size, patch, width, heads, depth, moments, .. } = folder;
        let [mut fixed, mut tail] = [(); 2].map(|()| Builder::new(backend, Seed::new(0)));
        let embedding = folder.pair(&mut fixed, "patch_embed.proj", &[width, 3, patch, patch])?;
        let class_token = folder.take(&mut fixed, "cls_token", &[1, 1, width])?;
        let positions = folder.take(&mut fixed, "pos_embed", &[1, 1 + (size / patch).pow(2), width])?;
        let last_norm = folder.pair(&mut fixed, "norm", &[width])?;
        let block = |index| Block::read(&mut folder, if index + TAIL < depth { &mut fixed } else { &mut tail }, index);
        let blocks = (0..depth).map(block).collect::<Result<_>>()?;
        folder.expect_no_more()?;
        let (fixed, tail) = (fixed.finish().bind(Mode::Infer), tail.finish());
        let checksum = tail.save()?.with_value("input", &(size, moments, heads))?.checksum();
        let (backend, pretrained_tail) = (backend.clone(), tail.bind(Mode::Infer));
        Ok(Self {
            backend,
            size,
            patch,
            width,
            heads,
            moments,
            embedding,
            class_token,
            positions,
            blocks,
            last_norm,
            fixed,
            tail,
            pretrained_tail,
            checksum,
        })
    }

    /// The images that it takes.
    pub fn shape(&self) -> Shape {
        Shape::rgb(self.size)
    }

    /// How many learned numbers it has.
    pub fn parameters(&self) -> usize {
        self.tail.count() + self.fixed.values().iter().map(Value::size).sum::<usize>()
    }

    /// The features of one image.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The pretrained network's features, one image after another.
    pub fn features(&self, images: &Images) -> Result<Vec<f32>> {
        let passes: Vec<_> = images.batches(PASS).collect();
        let pass = |images| self.pretrained(&self.tokens(images)?)?.to_vec();
        exactly(|| on_pool(|| Ok(passes.par_iter().map(pass).collect::<Result<Vec<_>>>()?.concat())))
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The pretrained weights of the last blocks.
    pub(super) fn tail(&self) -> &Weights {
        &self.tail
    }

    /// What goes into the last blocks.
    pub(super) fn tokens(&self, images: &Images) -> Result<Value> {
        images.expect(self.shape())?;
        let ([mean, deviation], count, weights) = (self.moments, images.len(), &self.fixed);
        let pixels =
            images.bytes().iter().zip((0..3).cycle()).map(|(&b, c)| (f32::from(b) / 255.0 - mean[c]) / deviation[c]);
        let pixels = self.backend.value(&[count, self.size, self.size, 3], &pixels.collect::<Vec<_>>())?;
        let patches = pixels.fold_patches(self.patch)?.reshape(&[
            count,
            (self.size / self.patch).pow(2),
            3 * self.patch.pow(2),
        ])?;
        let each = |param: Param| Value::concat(&vec![&weights[param]; count], 0);
        let tokens = Value::concat(&[&each(self.class_token)?, &linear(weights, self.embedding, &patches, None)?], 1)?;
        let front = &self.blocks[..self.blocks.len() - TAIL];
        front.iter().try_fold(tokens.add(&each(self.positions)?)?, |x, block| {
            block.forward(weights, &x, self.heads, usize::MAX)
        })
    }

    /// The features of `tokens` under the weights `tail`.
    pub(super) fn finish(&self, tail: &Bound, tokens: &Value) -> Result<Value> {
        let mut blocks = self.blocks[self.blocks.len() - TAIL..].iter().zip([usize::MAX, usize::MAX, 1]);
        let x = blocks.try_fold(tokens.clone(), |x, (block, kept)| block.forward(tail, &x, self.heads, kept))?;
        norm(&self.fixed, self.last_norm, &x.reshape(&[tokens.dims()[0], self.width])?)
    }

    pub(super) fn pretrained(&self, tokens: &Value) -> Result<Value> {
        self.finish(&self.pretrained_tail, tokens)
    }

    /// What a model saves in place of the pretrained weights.
    pub(super) fn identify(&self) -> Result<State> {
        State::new().with_value("checksum", &self.checksum)
    }

    /// Refuses a model that was trained on other weights.
    pub(super) fn expect(&self, identity: &State) -> Result<()> {
        if identity.value::<u32>("checksum")? == self.checksum {
            return Ok(());
        }
        Err(Error::input("the pretrained ViT now has other weights or settings than this was trained with"))
    }
}
