//! Finds the conditions that follow from passing a test.
//!
//! ```text
//! brif (a < b) & (c < d), ...         ; a < b, and c < d
//! brif (select p, 0, x), ...          ; the result is not 0; so p is 0, and x is not
//! brif tag, ...                       ; what held on the only edge that passes such a tag: see `joins.rs`
//! brif (a < b) | (c < d), ...         ; neither, yet; but below a later test that a >= b, also c < d
//! ```
//!
//! The last is an *implication*, which waits for its *trigger*. Two truth values that are equal give some too.
//! An implication holds in the scope of its test, so there its trigger shows its consequence.
//!
//! A test leads to a bounded number of conditions, and each looks at a bounded number of implications.

use super::pis::ConditionOrigin;
use super::{Atom, Def, Essa, Literal, Test};
use crate::clif::points::Scope;
use crate::domain::Range;
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// How many conditions one test may lead to.
const MAX_CONSEQUENCES: usize = 20;
/// How many of the newest implications wait for a trigger.
const MAX_IMPLICATIONS: usize = 4;

type Atoms = SmallVec<[Atom; 4]>;

pub(super) struct Implication {
    scope: Scope,
    trigger: Atom,
    consequence: Literal,
}

impl Essa {
    /// Records that `literal` has been shown.
    pub(super) fn assume(&mut self, literal: Literal, origin: ConditionOrigin) {
        let mut atoms = Atoms::new();
        self.list_atoms(literal, origin.scope, &mut atoms);
        self.assume_all(atoms, origin);
    }

    pub(super) fn assume_atom(&mut self, atom: Atom, origin: ConditionOrigin) {
        self.assume_all(smallvec![atom], origin);
    }

    fn list_atoms(&mut self, literal: Literal, scope: Scope, atoms: &mut Atoms) {
        match self.numbering.test(literal) {
            Test::Atom(atom) => atoms.push(atom),
            Test::Either(a, b) => {
                // Neither side is known, but the same test may come again.
                atoms.push(self.numbering.against_zero(literal));
                self.add_implication(!a, b, scope);
                self.add_implication(!b, a, scope);
            }
            both @ Test::Both(..) => self.numbering.implied(both, |atom| atoms.push(atom)),
        }
    }

    fn add_implication(&mut self, trigger: Literal, consequence: Literal, scope: Scope) {
        if let Test::Atom(trigger) = self.numbering.test(trigger) {
            self.implications.push(Implication {
                scope,
                trigger,
                consequence,
            });
        }
    }

    fn assume_all(&mut self, mut atoms: Atoms, origin: ConditionOrigin) {
        let scope = origin.scope;
        for next in 0..MAX_CONSEQUENCES {
            let Some(&atom) = atoms.get(next) else { return };
            if atoms[..next].contains(&atom) {
                continue;
            }
            self.add_condition(atom, origin);
            self.on_only_edge(atom, |atom| atoms.push(atom));
            if let Some(consequence) = self.triggered(atom, scope) {
                self.list_atoms(consequence, scope, &mut atoms);
            }
            if let Some((chosen, of_arm)) = self.chosen_arm(atom) {
                self.list_atoms(chosen, scope, &mut atoms);
                atoms.push(of_arm);
            }
            if let Atom::Compare(cc @ (IntCC::Equal | IntCC::NotEqual), a, b) = atom
                && self.is_test(a)
                && self.is_test(b)
            {
                for (a, b, truth) in [(a, b, true), (a, b, false), (b, a, true), (b, a, false)] {
                    let consequence = Literal::new(b, truth == (cc == IntCC::Equal));
                    self.add_implication(Literal::new(a, truth), consequence, scope);
                }
            }
        }
    }

    /// The consequence of an implication that holds in the scope, and has the atom for its trigger.
    fn triggered(&mut self, atom: Atom, scope: Scope) -> Option<Literal> {
        let has_ended = |each: &mut Implication| each.scope.end <= scope.start;
        while self.implications.pop_if(has_ended).is_some() {}
        let mut newest = self.implications.iter().rev().take(MAX_IMPLICATIONS);
        let found = newest.find(|each| each.trigger == atom && each.scope.contains(scope.start))?;
        Some(found.consequence)
    }

    /// For an atom on a `select` that one constant arm would fail: what picks the other arm, and the atom on
    /// that arm.
    fn chosen_arm(&self, atom: Atom) -> Option<(Literal, Atom)> {
        let Atom::Compare(cc, tested, bound) = atom else {
            return None;
        };
        let Def::Select(condition, then, otherwise) = self.numbering[tested].def else {
            return None;
        };
        let width = self.numbering[tested].width;
        let constant = |vn| Some(Range::constant(width, self.numbering.constant(vn)?));
        let limit = constant(bound)?;
        let fails = |arm| constant(arm).is_some_and(|arm| arm.compare(cc, limit) == Some(false));
        let (truth, arm) = if fails(otherwise) {
            (true, then)
        } else if fails(then) {
            (false, otherwise)
        } else {
            return None;
        };
        Some((
            Literal::new(condition, truth),
            Atom::Compare(cc, arm, bound),
        ))
    }
}
