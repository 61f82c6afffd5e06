#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(state) = tfcl_core::State::read(&tfcl_fuzz::write("state.safetensors", bytes), "run") else { return };
    for key in state.keys() {
        let _ = (state.f32(key), state.f64(key), state.images(key), state.value::<Vec<u64>>(key));
    }
});
