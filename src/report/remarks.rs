//! Writes the remark on each check: what was proved and by which facts, or what was missing.

use super::{CheckKind, Evidence, Naming, Outcome, Remark, Wording};
use crate::checks::{Check, Question};
use crate::edges::outgoing;
use crate::essa::{Atom, ConditionId, Def, Point, Test, Var};
use crate::facts::{Facts, Kind, Step, Trust};
use crate::hints::{Change, Markers};
use crate::values::definition;
use cranelift_codegen::ir::{Function, InstructionData, SourceLoc};

/// How many levels of operands are searched for the conditions that bound a var, and how many
/// conditions are listed for each.
const MAX_DEPTH: u8 = 3;
const MAX_CONDITIONS: usize = 3;

/// A remark for each check that deserves one, with the check's index. No instruction may be removed yet.
pub(crate) fn remarks(
    func: &Function,
    facts: &mut Facts,
    checks: &[Check],
    markers: Markers,
    naming: Naming<'_>,
) -> Vec<(usize, Remark)> {
    let wanted = checks
        .iter()
        .enumerate()
        .filter(|(_, check)| deserves_remark(func, check));
    let remark = |(index, check)| {
        let writer = Writer {
            func,
            facts,
            markers,
            naming,
            found: Vec::new(),
        };
        (index, writer.remark(check))
    };
    wanted.map(remark).collect()
}

fn deserves_remark(func: &Function, check: &Check) -> bool {
    match check.kind {
        _ if !matches!(check.outcome, Outcome::Unproved | Outcome::OutOfFuel) => true,
        CheckKind::Select => false,
        CheckKind::Branch | CheckKind::Table => {
            outgoing(func, check.site.block).any(|(_, target)| func.is_effectively_cold(target))
        }
        _ => true,
    }
}

struct Writer<'a> {
    func: &'a Function,
    facts: &'a mut Facts,
    markers: Markers,
    naming: Naming<'a>,
    found: Vec<Evidence>,
}

impl Writer<'_> {
    fn wording(&self) -> Wording<'_> {
        Wording {
            func: self.func,
            essa: &self.facts.essa,
            naming: self.naming,
        }
    }

    fn remark(mut self, check: &Check) -> Remark {
        let point = check.site.point;
        let condition = match (check.question, self.func.dfg.insts[check.inst]) {
            (Some(Question::Literal(literal)), _) => self.wording().literal(literal),
            (Some(Question::Atom(atom)), _) => self.wording().atom(atom),
            (None, InstructionData::BranchTable { arg, .. }) => {
                if let Some(index) = self.facts.essa.vars.of(arg) {
                    self.describe(index, point);
                }
                format!(
                    "every value of {} picks the same target",
                    self.wording().value(arg)
                )
            }
            (None, _) if !self.facts.uses_ranges() && !self.facts.uses_relations() => {
                "the pass `ranges` or `relations`".to_owned()
            }
            (None, _) => "a test on a type that is not analysed".to_owned(),
        };
        if let Some(question) = check.question.filter(|_| check.proof.is_empty()) {
            for var in self.vars_of(question) {
                self.describe(var, point);
            }
        }
        for index in check.proof.clone() {
            self.step(self.facts.trail()[index].clone());
        }
        let Check {
            inst,
            kind,
            outcome,
            ..
        } = *check;
        Remark {
            inst,
            srcloc: self.func.srcloc(inst),
            kind,
            outcome,
            condition,
            facts: self.found,
            remedy: None,
        }
    }

    fn vars_of(&self, question: Question) -> Vec<Var> {
        const MAX_PARTS: usize = 8;
        let essa = &self.facts.essa;
        let mut tests = vec![question.test(self.facts)];
        let mut vars = Vec::new();
        for _ in 0..MAX_PARTS {
            match tests.pop() {
                Some(Test::Both(a, b) | Test::Either(a, b)) => {
                    tests.extend([b, a].map(|part| essa.vars.test(part)))
                }
                Some(Test::Atom(Atom::Compare(_, a, b))) => vars.extend([a, b]),
                Some(Test::Atom(atom)) => vars.extend(
                    essa.arithmetic(atom)
                        .into_iter()
                        .flat_map(|(_, a, b)| [a, b]),
                ),
                None => break,
            }
        }
        vars
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Condition(condition) => self.condition(condition),
            Step::Bound(term, point) => {
                // That an unsigned var is not negative goes without saying.
                if let Kind::Value(var, _) = self.facts.terms()[term].kind
                    && !self.facts.range(var, point, Trust::Executed).is_full()
                {
                    self.describe(var, point);
                }
            }
            Step::Invariant(form, block) => {
                let text = format!(
                    "{} on every entry to {block}",
                    self.wording().inequality(self.facts.terms(), &form)
                );
                let first = self.func.layout.first_inst(block);
                self.add(
                    text,
                    first.map(|inst| self.func.srcloc(inst)).unwrap_or_default(),
                );
            }
            Step::Lemma(..) => {}
        }
    }

    /// The range of a var, and the conditions and hints that narrowed it.
    fn describe(&mut self, var: Var, point: Point) {
        if self.facts.essa.vars.constant(var).is_some() {
            return;
        }
        let range = self.facts.range(var, point, Trust::Executed);
        let name = self.wording().var(var);
        let text = match (self.facts.essa.vars[var].def, range.truth()) {
            (Def::Flag, None) => format!("{name} comes from a test that is not analysed"),
            _ => format!("{name} {range}"),
        };
        self.add(text, self.srcloc(var));
        self.sources(var, point, MAX_DEPTH);
    }

    fn sources(&mut self, var: Var, point: Point, depth: u8) {
        let essa = &self.facts.essa;
        let conditions: Vec<_> = essa
            .refinements(var, point)
            .take(MAX_CONDITIONS)
            .map(|copy| copy.condition)
            .collect();
        let def = essa.vars[var].def;
        if let Def::Load(place) = def {
            let place = &essa.loads.places[place];
            let change = match place.change {
                Change::Any => "",
                Change::OnlyGrows => " and only grows",
                Change::Stable => " and is stable",
            };
            self.add(
                format!(
                    "{} {}{change}, by a hint",
                    self.wording().var(var),
                    place.range
                ),
                self.srcloc(var),
            );
        }
        conditions
            .into_iter()
            .for_each(|condition| self.condition(condition));
        if let Some(depth) = depth.checked_sub(1) {
            def.operands()
                .for_each(|operand| self.sources(operand, point, depth));
        }
    }

    fn condition(&mut self, id: ConditionId) {
        let condition = self.facts.essa.conditions[id];
        let source = if self.markers.contains(self.func, condition.inst) {
            ", by a hint"
        } else {
            ""
        };
        self.add(
            format!("{}{source}", self.wording().atom(condition.atom)),
            self.func.srcloc(condition.inst),
        );
    }

    fn srcloc(&self, var: Var) -> SourceLoc {
        let value = self.facts.essa.vars[var].value.expand();
        let defined = value.and_then(|value| definition(self.func, value));
        defined.map_or_else(SourceLoc::default, |(inst, _)| self.func.srcloc(inst))
    }

    fn add(&mut self, text: String, srcloc: SourceLoc) {
        if self.found.iter().all(|earlier| earlier.text != text) {
            self.found.push(Evidence { text, srcloc });
        }
    }
}
