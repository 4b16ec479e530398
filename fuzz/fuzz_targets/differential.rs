//! The generator, steered by coverage. The first byte chooses the setting and the inputs.

#![no_main]

use clif_prove_generator::{Depth, Tester};
use std::cell::RefCell;

thread_local! {
    static TESTER: RefCell<Tester> = RefCell::default();
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&seed, bytes)) = data.split_first() else {
        return;
    };
    let test = |tester: &mut Tester| tester.test(bytes, seed.into(), Depth::OneSetting, &|_| {});
    if let Err(reproducer) = TESTER.with_borrow_mut(test) {
        panic!("\n{reproducer}");
    }
});
