//! A model that reproduces its training images is not exported.

use tfcl::data::output;

use crate::common::{Desk, MEMORIZING_VAE, make_photos, train};

#[test]
fn a_model_that_copies_is_exported_only_when_allowed() {
    let desk = Desk::new();
    let [few, many] = [12, 600].map(|count| {
        output::write_npy(desk.path(format!("{count}.npy")), &make_photos(count)).unwrap();
        desk.ok(&train("kiam-vae", &format!("--stream {count}.npy {MEMORIZING_VAE} --out run{count}")))
    });
    for option in ["", "--force"] {
        desk.refused(&format!("export run12 --out few.safetensors {option}"), "--allow-memorized");
    }
    assert!(!desk.path("few.safetensors").exists());
    assert_eq!(desk.ok("export run12 --out few.safetensors --allow-memorized")["memorization"], few["memorization"]);
    assert_eq!(desk.ok("export run600 --out many.safetensors")["memorization"], many["memorization"]);

    // The oracle: the number of photos that come back within 20 levels.
    let [few_copied, many_copied] = [("few", 12), ("many", 600)].map(|(name, count)| {
        let model = tfcl::Model::load(desk.path(format!("{name}.safetensors")), &tfcl::nn::Backend::Cpu).unwrap();
        let samples = model.teacher.sample(200, tfcl::core::Seed::new(1)).unwrap();
        let is_close = |a: &[u8], b: &[u8]| {
            a.iter().zip(b).map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2)).sum::<u32>() < 192 * 400
        };
        make_photos(count).iter().filter(|photo| samples.iter().any(|sample| is_close(photo, sample))).count()
    });
    assert!(few_copied >= 6 && many_copied == 0, "{few_copied} and {many_copied}");
}
