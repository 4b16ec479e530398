//! The generator, steered by coverage. The first byte chooses the setting and the inputs.

#![no_main]

use clif_prove_generator::{Depth, Tester};
use std::cell::RefCell;

thread_local! {
    static TESTER: RefCell<Tester> = RefCell::default();
}

// libfuzzer-sys aborts in its panic hook, which would leave a panic of the pass unshrunk.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |data: &[u8]| test(data));

fn test(data: &[u8]) {
    let Some((&seed, bytes)) = data.split_first() else {
        return;
    };
    let test = |tester: &mut Tester| tester.test(bytes, seed.into(), Depth::OneSetting, &|_| {});
    if let Err(reproducer) = TESTER.with_borrow_mut(test) {
        panic!("\n{reproducer}");
    }
}
