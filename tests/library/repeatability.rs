//! The output depends on the function, its hints, the ISA and the fingerprint, and on nothing else.

use crate::support::{FILETESTS, LEVELS, x64};
use clif_prove::{Config, Hints, Optimizer, Report};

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
