//! Finds rules that get in each other's way. These are warnings, so a timeout only loses one.

use super::{
    solver::{Model, Solver},
    symbolic::{Outcome, Pattern, Tree, Unifier, minds_other_users},
};
use crate::{
    Diagnostic, Rule,
    formula::{Formula, NodeId, TRUTH, signed},
    meaning::with_promises,
    rule::TermKind,
};

/// How many further rewrites may bring two results together.
const JOIN_STEPS: usize = 2;

/// The warnings about `rules[place]` and the rules that are tried before it.
pub(super) fn warnings(solver: Solver, rules: &[&Rule], place: usize) -> Vec<Diagnostic> {
    let rule = rules[place];
    let rivals = rules[..place]
        .iter()
        .copied()
        .filter(|earlier| earlier.has_root(rule.root_op()));
    let rivals: Vec<_> = rivals.collect();
    if let Some(culprits) = shadowing(solver, rule, &rivals) {
        let warning =
            Diagnostic::warning(format!("rule `{}` is shadowed, and never fires", rule.name))
                .label(&rule.source, rule.name_span, "wherever this applies");
        let blame = |warning: Diagnostic, culprit: &&Rule| {
            warning.label(
                &culprit.source,
                culprit.name_span,
                "this is tried first, and applies",
            )
        };
        return vec![culprits.iter().fold(warning, blame)];
    }
    // A constant or a matched value is as simple as a result can be, and is preferred by design.
    let builds = |rule: &Rule| matches!(rule[rule.target].kind, TermKind::Op(..));
    let is_meant = |first: &Rule| {
        rule.after
            .iter()
            .any(|&span| rule.source.slice(span) == first.name)
    };
    let builders =
        (0..rivals.len()).filter(|&index| builds(rivals[index]) && !is_meant(rivals[index]));
    builders
        .filter_map(|index| divergence(solver, rules, &rivals[..index], rivals[index], rule))
        .collect()
}

/// That one of `rules` applies to the tree.
fn any_applies(f: &mut Formula, rules: &[&Rule], tree: &Tree) -> NodeId {
    let outcomes: Vec<_> = rules
        .iter()
        .flat_map(|rule| tree.rewritten(f, rule))
        .collect();
    f.any(
        &outcomes
            .iter()
            .map(|outcome| outcome.when)
            .collect::<Vec<_>>(),
    )
}

/// Earlier rules, none of them spare, of which one applies wherever `rule` does.
fn shadowing<'a>(solver: Solver, rule: &Rule, earlier: &[&'a Rule]) -> Option<Vec<&'a Rule>> {
    let shape = &rule.shapes()[0];
    let cover = |rivals: &[&Rule]| {
        rule.typings.iter().all(|typing| {
            let f = &mut Formula::default();
            let tree = Unifier::default().tree(f, &Pattern::new(rule, shape, typing, 0));
            let taken = any_applies(f, rivals, &tree);
            let parts = [any_applies(f, &[rule], &tree), f.not(taken)];
            let fires = f.all(&parts);
            let claim = with_promises(f, fires);
            matches!(solver.solve(f, claim), Ok(None))
        })
    };
    let mut culprits = earlier.to_vec();
    culprits.retain(|rival| !minds_other_users(rival) || minds_other_users(rule));
    if culprits.is_empty() || !cover(&culprits) {
        return None;
    }
    for index in (0..culprits.len()).rev() {
        let culprit = culprits.remove(index);
        if !cover(&culprits) {
            culprits.insert(index, culprit);
        }
    }
    // With no culprit left, the rule never applies at all, which is an error of its own.
    (!culprits.is_empty()).then_some(culprits)
}

/// A warning if some tree that none of `earlier` takes is rewritten by both `first` and `second`,
/// and the results do not meet again. Each way round is tried at its narrowest types.
fn divergence(
    solver: Solver,
    rules: &[&Rule],
    earlier: &[&Rule],
    first: &Rule,
    second: &Rule,
) -> Option<Diagnostic> {
    let written = &first.shapes()[0];
    second.shapes().iter().find_map(|shape| {
        let mut typings = first
            .typings
            .iter()
            .flat_map(|a| second.typings.iter().map(move |b| (a, b)));
        let f = &mut Formula::default();
        let tree = typings.find_map(|(a, b)| {
            let (ours, mut unifier) = (Pattern::new(first, written, a, 0), Unifier::default());
            unifier
                .unify(&ours, &Pattern::new(second, shape, b, first.terms.len()))
                .then(|| unifier.tree(f, &ours))
        })?;
        let (ours, theirs) = (tree.rewritten(f, first), tree.rewritten(f, second));
        let (taken, meet) = (
            any_applies(f, earlier, &tree),
            meet(f, rules, &ours, &theirs),
        );
        let parts = [
            any_applies(f, &[first], &tree),
            any_applies(f, &[second], &tree),
            f.not(taken),
            f.not(meet),
        ];
        let diverge = f.all(&parts);
        let claim = with_promises(f, diverge);
        let model = solver.solve(f, claim).ok()??;

        let variables = &mut Vec::new();
        let constant = |node| signed(model.get(node), f.bits(node)).to_string();
        let input = tree.text(variables, &constant);
        let mut result = |outcomes| {
            Some(format!(
                "this gives {}",
                chosen(&model, outcomes)?.text(variables, &constant)
            ))
        };
        let message = format!(
            "rules `{}` and `{}` overlap, and lead to different results",
            first.name, second.name
        );
        let warning = Diagnostic::warning(message)
            .label(&first.source, first.name_span, result(&ours)?)
            .label(&second.source, second.name_span, result(&theirs)?);
        let advice = format!(
            "if that is meant, write `after {}` in `{}`",
            first.name, second.name
        );
        Some(
            warning
                .note(format!(
                    "both can apply to {input}; `{}` is tried first",
                    first.name
                ))
                .note(advice),
        )
    })
}

fn chosen<'a>(model: &Model, outcomes: &'a [Outcome]) -> Option<&'a Tree> {
    outcomes
        .iter()
        .find(|outcome| model.get(outcome.when) == 1)
        .map(|outcome| &outcome.tree)
}

/// That rewriting can bring one of `ours` and one of `theirs` to the same tree.
fn meet(f: &mut Formula, rules: &[&Rule], ours: &[Outcome], theirs: &[Outcome]) -> NodeId {
    let (ours, theirs) = (reachable(f, rules, ours), reachable(f, rules, theirs));
    let never = f.literal(0, TRUTH);
    let mut ways = Vec::new();
    for (a, b) in ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b))) {
        let same = a.tree.same(f, &b.tree);
        if same != never {
            ways.push(f.all(&[a.when, b.when, same]));
        }
    }
    f.any(&ways)
}

fn reachable(f: &mut Formula, rules: &[&Rule], starts: &[Outcome]) -> Vec<Outcome> {
    let mut all = starts.to_vec();
    let mut done = 0;
    for _ in 0..JOIN_STEPS {
        let newest = all[done..].to_vec();
        done = all.len();
        for (start, rule) in newest
            .iter()
            .flat_map(|start| rules.iter().map(move |rule| (start, rule)))
        {
            for Outcome { tree, when } in start.tree.rewritten(f, rule) {
                all.push(Outcome {
                    tree,
                    when: f.all(&[start.when, when]),
                });
            }
        }
    }
    all
}
