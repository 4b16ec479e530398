//! The output depends on the function, its hints, the ISA and the fingerprint, and on nothing else.

use crate::support::{FILETESTS, LEVELS, case, x64};
use clif_prove::{Config, Hints, Optimizer, Report};
use cranelift_codegen::Context;

#[test]
fn an_optimizer_and_what_goes_with_it_can_be_sent_to_a_thread() {
    fn is_send<T: Send>() {}
    is_send::<(Optimizer, Config, Hints, Report, clif_prove::Error)>();
}

/// The reused one goes backwards, on a thread of its own.
#[test]
fn a_reused_optimizer_gives_what_a_new_one_does() {
    let plain = Config::default().remarks(true);
    for (level, config) in [("speed", plain.clone()), ("none", plain.audit(true))] {
        let (isa, mut reused) = (x64(level), Optimizer::new(config.clone()));
        let backwards = std::thread::spawn(move || {
            let (isa, cases) = (x64(level), FILETESTS.iter().rev());
            Vec::from_iter(cases.map(|case| case.optimize_with(&mut reused, &*isa)))
        });
        let fresh = Vec::from_iter(
            FILETESTS
                .iter()
                .map(|it| it.optimize(config.clone(), &*isa)),
        );
        for (fresh, reused) in fresh.iter().zip(backwards.join().unwrap().iter().rev()) {
            assert_eq!(fresh.0.to_string(), reused.0.to_string());
            assert_eq!(fresh.1, reused.1, "{}", fresh.0);
        }
    }
}

/// `compile` skips the tidying that only printing would see, and must not leave it for later.
#[test]
fn a_compile_leaves_nothing_behind_for_the_next_function() {
    let with_a_decided_test = case(
        "function %f(i64) -> i8 {
        block0(v0: i64):
            v1 = iconst.i64 10
            v2 = icmp uge v0, v1
            trapnz v2, user1
            v3 = umin v0, v1
            v4 = ireduce.i8 v3
            return v4
        }",
    );
    let (isa, mut reused) = (x64("speed"), Optimizer::new(Config::default()));
    for next in FILETESTS.iter() {
        let mut ctx = Context::for_function(with_a_decided_test.func.clone());
        reused.compile(&mut ctx, &*isa, &Hints::new()).unwrap();
        let (after_compile, _) = next.optimize_with(&mut reused, &*isa);
        let (fresh, _) = next.optimize(Config::default(), &*isa);
        assert_eq!(fresh.to_string(), after_compile.to_string());
    }
}

#[test]
fn remarks_change_neither_the_code_nor_the_counts() {
    let mut remarks = 0;
    for isa in LEVELS.map(x64) {
        for case in FILETESTS.iter() {
            let [off, on] =
                [false, true].map(|on| case.optimize(Config::default().remarks(on), &*isa));
            assert_eq!(off.0.to_string(), on.0.to_string());
            assert_eq!(off.1.to_string(), on.1.to_string(), "{}", case.func);
            assert_eq!(off.1.remarks(), []);
            remarks += on.1.remarks().len();
        }
    }
    assert!(remarks > FILETESTS.len());
}
