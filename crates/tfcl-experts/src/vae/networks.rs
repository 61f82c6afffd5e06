//! A VAE's encoder and decoder, and where its latents lie between them.

use tfcl_core::{Result, Seed, Shape};
use tfcl_nn::{Backend, Bound, Trainer, Value};

use super::VaeSettings;
use crate::nets::{Decoder, Encoder};
use crate::network;

#[derive(Debug)]
pub struct Networks {
    encoder: Encoder,
    decoder: Decoder,
    latents: usize,
    /// The cells that the latents are shared out among: 1 unless they are local.
    cells: usize,
}

impl Networks {
    /// The networks for `shape` images, with the encoder's weights and the decoder's.
    pub fn new(settings: &VaeSettings, shape: Shape, backend: &Backend, seed: Seed) -> Result<(Self, [Trainer; 2])> {
        let (latents, local_cells) = (settings.latents, settings.count_local_cells(shape));
        let (local, cells) = (local_cells.is_some(), local_cells.unwrap_or(1));
        let (encoder, encoder_weights) =
            network::build(backend, seed.derive("encoder"), settings.optimiser, |builder| {
                let new = if local { Encoder::local } else { Encoder::new };
                new(builder, &settings.encoder, shape, 2 * latents.div_ceil(cells))
            })?;
        let (decoder, decoder_weights) =
            network::build(backend, seed.derive("decoder"), settings.optimiser, |builder| {
                let new = if local { Decoder::local } else { Decoder::new };
                new(builder, &settings.decoder, latents.div_ceil(cells), shape)
            })?;
        Ok((Self { encoder, decoder, latents, cells }, [encoder_weights, decoder_weights]))
    }

    /// Each image's posterior: the means, then the log variances. The last cell may have fewer latents than the others.
    pub fn encode(&self, weights: &Bound, images: &Value) -> Result<Value> {
        let (outputs, count, each) = (self.encoder.forward(weights, images)?, images.dims()[0], self.each());
        if self.cells == 1 {
            return Ok(outputs);
        }
        let cells = outputs.reshape(&[count, self.cells, 2 * each])?;
        let half =
            |start| cells.narrow(2, start, each)?.reshape(&[count, self.cells * each])?.narrow(1, 0, self.latents);
        Value::concat(&[&half(0)?, &half(each)?], 1)
    }

    pub fn decode(&self, weights: &Bound, latents: &Value) -> Result<Value> {
        match self.cells * self.each() - self.latents {
            0 => self.decoder.forward(weights, latents),
            spare => {
                let zeros = latents.backend().full(&[latents.dims()[0], spare], 0.0)?;
                self.decoder.forward(weights, &Value::concat(&[latents, &zeros], 1)?)
            }
        }
    }

    fn each(&self) -> usize {
        self.latents.div_ceil(self.cells)
    }
}
