//! Turns what was derived into tests that trap at run time, so that a false fact shows even when it
//! caused no rewrite. It runs after every decision, so the audited function is the one that ships.
//!
//! ```text
//! block1(i, trips):  trapz (i == first + trips), user243;  trapz (i <= n), user243;  ...
//! ```
//!
//! Each fact is tested at the point where it was believed, and a loop's invariants in its header. So
//! the tests are also a certificate, which `verify/` proves by induction. What a fact needs and the
//! function lacks, such as `trips`, is a *ghost*: a value that only tests use. A fact that cannot be
//! computed is counted. Each test has a bounded size, and the ghosts have a budget.

mod guards;
mod hints;
mod lengths;
mod linear;
mod positions;
mod ranges;
mod replay;
mod rewrites;
mod values;

use crate::analysis::certificate::Certificate;
use crate::analysis::ssa::Essa;
use crate::analysis::{Analysis, LinearExpr, Step, Terms};
use crate::clif::points::Point;
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Value};
use lengths::Lengths;
use rustc_hash::FxHashSet;

pub(crate) use guards::{fuse_and_test, test_addresses};
pub(crate) use positions::Positions;
pub(crate) use replay::Replay;
pub(crate) use rewrites::test_claims;

struct Auditor<'a> {
    func: &'a mut Function,
    essa: &'a Essa,
    terms: &'a Terms,
    positions: &'a mut Positions,
    lengths: Lengths,
    /// For a loop's header, the ghost that counts its trips.
    counters: SecondaryMap<Block, PackedOption<Value>>,
    untested: u64,
}

/// Says how many facts got no test. `positions` was made before any instruction was added.
pub(crate) fn insert_tests(
    func: &mut Function,
    certificate: &Certificate<'_>,
    mut positions: Positions,
    replay: Replay<'_>,
) -> u64 {
    let mut untested = replay.run(func, certificate.analysis.points(), certificate.early_steps);
    test_claims(func, certificate.claims);
    for analysis in [certificate.analysis]
        .into_iter()
        .chain(certificate.of_copies)
    {
        untested += test_facts(func, analysis, &mut positions);
    }
    untested
}

fn test_facts(func: &mut Function, analysis: &Analysis, positions: &mut Positions) -> u64 {
    let mut auditor = Auditor {
        func,
        essa: analysis.ssa(),
        terms: analysis.terms(),
        positions,
        lengths: Lengths::default(),
        counters: SecondaryMap::new(),
        untested: 0,
    };
    auditor.test_hints_on_loads();
    let mut seen = FxHashSet::default();
    for claim in analysis.range_claims().filter(|&claim| seen.insert(claim)) {
        auditor.test_range_claim(claim);
    }
    for (vn, expr) in analysis.congruences() {
        auditor.test_congruence(vn, expr);
    }
    for (vn, sign, expr) in analysis.equations() {
        auditor.test_equation(vn, sign, expr);
    }
    for (expr, point) in lemmas(analysis) {
        auditor.test_lemma(expr, point);
    }
    auditor.untested
}

/// Each expression that a proof has shown to be `>= 0`, once, with the point where it is.
fn lemmas(analysis: &Analysis) -> impl Iterator<Item = (&LinearExpr, Point)> {
    let mut seen = FxHashSet::default();
    let steps = analysis
        .proof_log()
        .iter()
        .filter(move |&step| seen.insert(step));
    steps.filter_map(|step| match *step {
        Step::Lemma(ref expr, point) => Some((expr, point)),
        Step::Invariant(ref expr, block) => {
            Some((expr, analysis.points().scope(block).start.next()))
        }
        Step::Condition(_) | Step::Bound(..) => None,
    })
}
