//! Reading a timm model's folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tfcl_core::{Error, Result, Seed};
use tfcl_nn::candle::{self, DType, Device, Tensor};
use tfcl_nn::{Builder, Init, Param, Role};

use super::{Pair, TAIL, Vit};

/// The architectures whose heads are 64 wide, which the weights' shapes do not show.
const FAMILIES: [&str; 4] = ["vit_tiny_patch", "vit_small_patch", "vit_base_patch", "vit_large_patch"];

#[derive(Deserialize)]
struct Description {
    architecture: String,
    global_pool: String,
    #[serde(default)]
    model_args: Arguments,
    pretrained_cfg: Input,
}

#[derive(Default, Deserialize)]
struct Arguments {
    num_heads: Option<usize>,
}

#[derive(Deserialize)]
struct Input {
    mean: [f32; 3],
    std: [f32; 3],
}

pub struct Folder {
    pub size: usize,
    pub patch: usize,
    pub width: usize,
    pub heads: usize,
    pub depth: usize,
    pub moments: [[f32; 3]; 2],
    file: PathBuf,
    /// Those that have not been taken yet.
    tensors: HashMap<String, Tensor>,
}

impl Folder {
    pub fn open(folder: &Path) -> Result<Self> {
        let [described, file] = Vit::FILES.map(|name| folder.join(name));
        let Description { architecture, global_pool, model_args, pretrained_cfg: Input { mean, std } } =
            serde_json::from_slice(&std::fs::read(&described).map_err(Error::io(&described))?)
                .map_err(|error| Error::file(&described, format!("does not describe one of timm's models: {error}")))?;
        if !FAMILIES.iter().any(|family| architecture.starts_with(family)) || global_pool != "token" {
            let problem = format!("{architecture} with `{global_pool}` pooling is not a plain ViT from tiny to large");
            return Err(Error::file(described, problem));
        }
        let tensors = candle::safetensors::load(&file, &Device::Cpu).map_err(|error| Error::file(&file, error))?;
        let depth = (0..).take_while(|i| tensors.contains_key(&format!("blocks.{i}.norm1.weight"))).count();
        let folder = Self { size: 0, patch: 0, width: 0, heads: 0, depth, moments: [mean, std], file, tensors };
        match (folder.dims("patch_embed.proj.weight")?, folder.dims("pos_embed")?) {
            (&[width, _, patch, _], &[_, tokens, _]) if depth >= TAIL => {
                let (size, heads) = ((tokens - 1).isqrt() * patch, model_args.num_heads.unwrap_or(width / 64));
                Ok(Self { size, patch, width, heads, ..folder })
            }
            _ => Err(Error::file(&folder.file, format!("is not a ViT of at least {TAIL} blocks"))),
        }
    }

    /// ViT-Base for 224 pixels, with random weights.
    pub fn untrained() -> Result<Self> {
        let (size, patch, width, depth) = (224, 16, 768, 12);
        let block = [
            ("norm1", vec![width]),
            ("norm2", vec![width]),
            ("attn.qkv", vec![3 * width, width]),
            ("attn.proj", vec![width, width]),
            ("mlp.fc1", vec![4 * width, width]),
            ("mlp.fc2", vec![width, 4 * width]),
        ];
        let layers = (0..depth).flat_map(|i| block.clone().map(|(name, dims)| (format!("blocks.{i}.{name}"), dims)));
        let layers =
            layers.chain([("patch_embed.proj".into(), vec![width, 3, patch, patch]), ("norm".into(), vec![width])]);
        let arrays =
            layers.flat_map(|(name, dims)| [(format!("{name}.bias"), vec![dims[0]]), (format!("{name}.weight"), dims)]);
        let arrays = arrays.chain([("cls_token".into(), vec![1, 1, width]), ("pos_embed".into(), vec![1, 197, width])]);
        let random = |(name, dims): (String, Vec<usize>)| {
            let normals =
                Tensor::from_vec(Seed::new(0).derive(&name).normals(dims.iter().product()), dims, &Device::Cpu)?;
            Ok((name, (normals * 0.02)?))
        };
        let tensors = arrays.map(random).collect::<Result<_>>()?;
        Ok(Self { size, patch, width, heads: 12, depth, moments: [[0.5; 3]; 2], file: PathBuf::new(), tensors })
    }

    pub fn dims(&self, name: &str) -> Result<&[usize]> {
        let dims = self.tensors.get(name).map(Tensor::dims).filter(|dims| !dims.is_empty() && !dims.contains(&0));
        dims.ok_or_else(|| Error::file(&self.file, format!("is not one of timm's plain ViTs: it has no `{name}`")))
    }

    /// Moves an array of shape `dims` into `builder`. A filter becomes the matrix of a channels-last patch.
    pub fn take(&mut self, builder: &mut Builder, name: &str, dims: &[usize]) -> Result<Param> {
        if self.dims(name)? != dims {
            return Err(Error::file(&self.file, format!("`{name}` has shape {:?}, not {dims:?}", self.dims(name)?)));
        }
        let mut tensor = self.tensors[name].to_dtype(DType::F32)?;
        self.tensors.remove(name);
        if dims.len() == 4 {
            tensor = tensor.permute((0, 2, 3, 1))?.flatten_from(1)?;
        }
        builder.param(name, tensor.dims(), Init::Repeat(&tensor.flatten_all()?.to_vec1()?), Role::Plain)
    }

    pub fn pair(&mut self, builder: &mut Builder, name: &str, dims: &[usize]) -> Result<Pair> {
        Ok([
            self.take(builder, &format!("{name}.weight"), dims)?,
            self.take(builder, &format!("{name}.bias"), &dims[..1])?,
        ])
    }

    /// An array that is left over belongs to a layer that would silently be skipped.
    pub fn expect_no_more(&self) -> Result<()> {
        match self.tensors.keys().filter(|name| !name.starts_with("head.")).min() {
            Some(name) => Err(Error::file(&self.file, format!("is not one of timm's plain ViTs: it has `{name}`"))),
            None => Ok(()),
        }
    }
}
