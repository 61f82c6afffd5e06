//! Adam (Kingma and Ba 2015), without weight decay.

use tfcl_core::Result;

use crate::Value;
use crate::device::take_turn;
use crate::kernels::elementwise::{AdamStep, adam};
use crate::ops::gpu;
use crate::value::Data;

const EPSILON: f64 = 1e-8;

/// Makes update number `step`, counted from 1, to the weights and their two moments.
pub fn update(arrays: [&mut Value; 3], gradient: &Value, rate: f64, [beta1, beta2]: [f64; 2], step: u64) -> Result<()> {
    let root = (1.0 - beta2.powf(step as f64)).sqrt();
    let (rate, epsilon) = (rate * root / (1.0 - beta1.powf(step as f64)), EPSILON * root);
    let step =
        AdamStep { shares: ((1.0 - beta1) as f32, (1.0 - beta2) as f32), rate: rate as f32, epsilon: epsilon as f32 };
    let updated = match (arrays.each_ref().map(|array| array.host()), gradient.host()) {
        ([Some(weights), Some(first), Some(second)], Some(numbers)) => {
            adam([weights, first, second], numbers, step).map(Data::Host)
        }
        _ => {
            let tensors = [arrays[0].tensor()?, arrays[1].tensor()?, arrays[2].tensor()?, gradient.tensor()?];
            let portable = || {
                let [weights, first, second, gradient] = &tensors;
                let first = ((first * beta1)? + (gradient * (1.0 - beta1))?)?;
                let second = ((second * beta2)? + (gradient.sqr()? * (1.0 - beta2))?)?;
                Ok([(weights - ((&first * rate)? / (second.sqrt()? + epsilon)?)?)?, first, second])
            };
            let _turn = take_turn(gradient);
            gpu::adam(&tensors, step).unwrap_or_else(portable)?.map(Data::Tensor)
        }
    };
    arrays.into_iter().zip(updated).for_each(|(array, new)| *array = Value::constant(new, gradient.dims()));
    Ok(())
}
