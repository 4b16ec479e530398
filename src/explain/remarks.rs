//! Writes the remark on each check: what was proved and by which facts, or what was missing.

use super::{Naming, Wording};
use crate::analysis::ssa::{Atom, ConditionId, Def, Literal, Test, ValueNumber};
use crate::analysis::{Analysis, Step, TermKind, Trust};
use crate::api::hints::Change;
use crate::api::{Evidence, Outcome, Remark};
use crate::clif::points::Point;
use crate::clif::values::definition;
use crate::passes::checks::{Check, Question, Shape, Verdict};
use crate::rewrite::Assumptions;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, Value};

/// How many levels of operands are searched for the conditions that bound a value number, and how many
/// conditions are listed for each.
const MAX_DEPTH: u8 = 3;
const MAX_CONDITIONS: usize = 3;

pub(super) struct RemarkWriter<'a> {
    func: &'a Function,
    analysis: &'a mut Analysis,
    assumptions: Assumptions,
    naming: Naming<'a>,
    found: Vec<Evidence>,
}

impl<'a> RemarkWriter<'a> {
    pub fn new(
        func: &'a Function,
        analysis: &'a mut Analysis,
        assumptions: Assumptions,
        naming: Naming<'a>,
    ) -> Self {
        Self {
            func,
            analysis,
            assumptions,
            naming,
            found: Vec::new(),
        }
    }

    fn wording(&self) -> Wording<'_> {
        Wording {
            func: self.func,
            essa: self.analysis.ssa(),
            naming: self.naming,
        }
    }

    pub fn remark(mut self, check: &Check, verdict: &Verdict) -> Remark {
        let point = check.site.point;
        match (verdict.question, check.shape) {
            _ if verdict.outcome == Outcome::NotTried => {}
            (None, Shape::Table { index }) => {
                if let Some(index) = self.analysis.numbering().of(index) {
                    self.describe(index, point);
                }
            }
            (Some(question), _) if verdict.proof.is_empty() => {
                for vn in operands_of(self.analysis, question) {
                    self.describe(vn, point);
                }
            }
            _ => {}
        }
        for index in verdict.proof.clone() {
            self.step(self.analysis.proof_log()[index].clone());
        }
        if let Some(limit) = verdict.limit
            && verdict.outcome == Outcome::Unproved
        {
            self.add(format!("limit: {limit}"), SourceLoc::default());
        }
        self.finish(check, verdict)
    }

    /// For a check that follows from what one earlier instruction has shown.
    pub fn implied(
        mut self,
        check: &Check,
        verdict: &Verdict,
        (inst, known): (Inst, Literal),
        growth: Option<[Value; 2]>,
    ) -> Remark {
        self.shown_by(inst, self.wording().literal(known));
        if let Some(length) = growth.and_then(|[_, late]| self.analysis.numbering().of(late)) {
            self.load_hint(length);
        }
        self.finish(check, verdict)
    }

    /// For a guard that repeats an earlier one.
    pub fn shared(mut self, check: &Check, verdict: &Verdict, earlier: Value) -> Remark {
        let srcloc = definition(self.func, earlier).map(|(inst, _)| self.func.srcloc(inst));
        self.add(
            format!("{earlier} is the same guard"),
            srcloc.unwrap_or_default(),
        );
        self.finish(check, verdict)
    }

    fn finish(self, check: &Check, verdict: &Verdict) -> Remark {
        let condition = match (verdict.question, check.shape) {
            (Some(Question::Literal(literal)), _) => self.wording().literal(literal),
            (Some(Question::Atom(atom)), _) => self.wording().atom(atom),
            (None, Shape::Table { index }) => format!(
                "every value of {} picks the same target",
                self.wording().value(index)
            ),
            (None, _) if check.question.is_some() => "the pass `ranges` or `relations`".to_owned(),
            (None, _) => "a test on a type that is not analysed".to_owned(),
        };
        Remark {
            inst: check.inst,
            srcloc: self.func.srcloc(check.inst),
            kind: check.kind,
            outcome: verdict.outcome,
            condition,
            facts: self.found,
            causes: Vec::new(),
            remedy: None,
            first_trip_of: None,
        }
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Condition(condition) => self.condition(condition),
            Step::Bound(term, point) => {
                // The limits of a type are not worth a line.
                if let TermKind::Value(vn, _) = self.analysis.terms()[term].kind
                    && !self.analysis.range(vn, point, Trust::Executed).is_full()
                {
                    self.describe(vn, point);
                }
            }
            Step::Invariant(expr, block) => {
                let text = format!(
                    "{} on every entry to {block}",
                    self.wording().inequality(self.analysis.terms(), &expr)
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

    /// The range of a value number, and the conditions and hints that narrowed it.
    fn describe(&mut self, vn: ValueNumber, point: Point) {
        if self.analysis.numbering().constant(vn).is_some() {
            return;
        }
        let range = self.analysis.range(vn, point, Trust::Executed);
        let name = self.wording().vn(vn);
        let text = match (self.analysis.numbering()[vn].def, range.truth()) {
            // Its hint says the same.
            (Def::Load(place), _) if self.analysis.ssa().loads.places[place].range == range => {
                return self.sources(vn, point, MAX_DEPTH);
            }
            (Def::Flag, None) => format!("{name} comes from a test that is not analysed"),
            _ => format!("{name} {range}"),
        };
        self.add(text, self.srcloc(vn));
        self.sources(vn, point, MAX_DEPTH);
    }

    fn sources(&mut self, vn: ValueNumber, point: Point, depth: u8) {
        let essa = self.analysis.ssa();
        let conditions: Vec<_> = essa
            .refinements(vn, point)
            .take(MAX_CONDITIONS)
            .map(|pi| pi.condition)
            .collect();
        let def = essa.numbering[vn].def;
        self.load_hint(vn);
        conditions
            .into_iter()
            .for_each(|condition| self.condition(condition));
        if let Some(depth) = depth.checked_sub(1) {
            def.operands()
                .for_each(|operand| self.sources(operand, point, depth));
        }
    }

    fn load_hint(&mut self, vn: ValueNumber) {
        let essa = self.analysis.ssa();
        if let Def::Load(place) = essa.numbering[vn].def {
            let place = &essa.loads.places[place];
            let change = match place.change {
                Change::Any => "",
                Change::OnlyGrows => " and only grows",
                Change::Stable => " and is stable",
            };
            self.add(
                format!(
                    "{} {}{change}, by a hint",
                    self.wording().vn(vn),
                    place.range
                ),
                self.srcloc(vn),
            );
        }
    }

    fn condition(&mut self, id: ConditionId) {
        let condition = self.analysis.ssa().conditions[id];
        self.shown_by(condition.inst, self.wording().atom(condition.atom));
    }

    fn shown_by(&mut self, inst: Inst, fact: String) {
        let source = if self.assumptions.contains(self.func, inst) {
            ", by a hint"
        } else {
            ""
        };
        self.add(format!("{fact}{source}"), self.func.srcloc(inst));
    }

    fn srcloc(&self, vn: ValueNumber) -> SourceLoc {
        let value = self.analysis.numbering()[vn].value.expand();
        let defined = value.and_then(|value| definition(self.func, value));
        defined.map_or_else(SourceLoc::default, |(inst, _)| self.func.srcloc(inst))
    }

    fn add(&mut self, text: String, srcloc: SourceLoc) {
        if self.found.iter().all(|earlier| earlier.text != text) {
            self.found.push(Evidence { text, srcloc });
        }
    }
}

/// The value numbers that a question compares.
pub(super) fn operands_of(analysis: &Analysis, question: Question) -> Vec<ValueNumber> {
    const MAX_PARTS: usize = 8;
    let essa = analysis.ssa();
    let mut tests = vec![question.test(analysis)];
    let mut operands = Vec::new();
    for _ in 0..MAX_PARTS {
        match tests.pop() {
            Some(Test::Both(a, b) | Test::Either(a, b)) => {
                tests.extend([b, a].map(|part| essa.numbering.test(part)))
            }
            Some(Test::Atom(Atom::Compare(_, a, b))) => operands.extend([a, b]),
            Some(Test::Atom(atom)) => operands.extend(
                essa.arithmetic(atom)
                    .into_iter()
                    .flat_map(|(_, a, b)| [a, b]),
            ),
            None => break,
        }
    }
    operands
}
