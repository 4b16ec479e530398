//! Joins that a later test takes apart again: tags, slow paths, and tests of "this or that".

use super::Builder;
use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::terms::Term;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode};

/// The tag of `Some`, and the variables that hold an `Option`.
#[derive(Clone, Copy)]
struct Optional {
    some: i128,
    tag: Term,
    payload: Term,
}

impl Builder<'_, '_> {
    /// An inlined call returns an `Option`, and the caller tests its tag.
    pub fn option(&mut self) {
        let claim = self.premise();
        let ty = self.tape.pick(&[I8, self.ty]);
        let option = Optional {
            some: self.tape.pick(&[1, 1, 0, 2, -1]),
            tag: self.variable(Term::Constant(ty, 0)),
            payload: self.variable(claim.right),
        };
        self.fill(option, claim, 2);
        if self.tape.one_in(4) {
            self.statements(2);
        }
        let some = Term::Constant(ty, option.some);
        let (tag, relation) = match self.tape.below(8) {
            0 => (
                self.with_constant(Opcode::Band, option.tag, 1),
                Relation::Equal,
            ),
            1 => (option.tag, Relation::AtMost),
            2 => (option.tag, Relation::Unequal),
            _ => (option.tag, Relation::Equal),
        };
        let passes = self.test(Claim::new(some, relation, tag, self.signed));
        let [then, join] = self.blocks();
        self.branch(passes, then, join);
        self.resume(then);
        self.scope(|this| {
            let of_payload = claim.of(option.payload, claim.right);
            let claim = this.tape.pick(&[claim, of_payload]);
            this.check_near(claim);
            this.statements(2);
            this.code.ins().jump(join, &[]);
        });
        self.resume(join);
    }

    /// Makes the option `Some(claim.left)` if the claim holds. Now and then another arm has that tag too.
    fn fill(&mut self, option: Optional, claim: Claim, nested: u8) {
        let ty = option.tag.ty();
        let is_nested = nested > 0 && self.tape.one_in(3);
        let choice = if is_nested { self.premise() } else { claim };
        let ([then, otherwise, join], passes) = (self.blocks(), self.test(choice));
        self.branch(passes, then, otherwise);
        self.resume(then);
        self.scope(|this| {
            if is_nested && this.tape.one_in(2) {
                this.fill(option, claim, nested - 1);
            } else if is_nested {
                let holds = this.boolean(claim);
                let holds = this.convert(holds, ty, false);
                this.set(option.tag, Term::Value(ty, holds));
                this.set(option.payload, claim.left);
            } else {
                this.set(option.tag, Term::Constant(ty, option.some));
                this.set(option.payload, claim.left);
            }
            this.code.ins().jump(join, &[]);
        });
        self.resume(otherwise);
        self.scope(|this| {
            let none = option.some ^ this.tape.pick(&[1, 1, 1, 1, 2, 3, 0]);
            let anything = this.operand(ty);
            let tag = this
                .tape
                .weighted(&[(7, Term::Constant(ty, none)), (1, anything)]);
            let payload = this.partner(claim.left);
            this.set(option.tag, tag);
            this.set(option.payload, payload);
            this.code.ins().jump(join, &[]);
        });
        self.resume(join);
    }

    /// Checks the claim, or something that seems to follow from it.
    pub fn check_near(&mut self, claim: Claim) {
        let claim = if self.tape.one_in(2) {
            self.infer(claim)
        } else {
            claim
        };
        self.check_that(claim);
    }

    /// A check whose cold side rejoins with another value, which may be what the check is of.
    pub fn slow_path(&mut self) {
        let claims = [self.consequence(), self.consequence()];
        let target = match claims[0].left {
            left if left.is_variable() => left,
            left => self.variable(left),
        };
        let [slow, join] = self.blocks();
        self.code.set_cold_block(slow);
        // A test may make terms, and those must be there on both ways into the slow path.
        let passes = self.test(claims[0]);
        if self.tape.one_in(3) {
            let ([next], passes) = (self.blocks(), self.test(claims[1]));
            self.branch(passes, next, slow);
            self.resume(next);
        }
        self.branch(passes, join, slow);
        self.resume(slow);
        self.scope(|this| {
            this.mark();
            let other = this.partner(target);
            this.set(target, other);
            this.code.ins().jump(join, &[]);
        });
        self.resume(join);
        self.check_near(claims[0].of(target, claims[0].right));
    }

    /// Two comparisons are tested together, then one of them alone, and then the other is checked.
    pub fn this_or_that(&mut self) {
        let (first, second) = (self.premise(), self.premise());
        let (a, b) = (self.exactly(first), self.exactly(second));
        let [a, b] = [a, b].map(|value| self.convert(value, I64, false));
        let (inst, dfg) = {
            let opcode = self.tape.pick(&[Opcode::Bor, Opcode::Bor, Opcode::Band]);
            self.code.ins().Binary(opcode, I64, a, b)
        };
        let together = dfg.first_result(inst);
        if self.tape.one_in(3) {
            let relation = self.tape.pick(&[Relation::Equal, Relation::Unequal]);
            let [a, b] = [a, b].map(|value| self.keep(value));
            self.require(Claim::new(a, relation, b, false));
        } else {
            let passes = self
                .tape
                .pick(&[Passes::IfNonzero(together), Passes::IfZero(together)]);
            self.stop_unless(passes);
        }
        let first = self.tape.pick(&[first, first.negated()]);
        self.require(first);
        let second = self.tape.pick(&[second, second.negated()]);
        self.check_near(second);
    }
}
