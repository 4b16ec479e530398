//! Branches that are not loops.

use super::Builder;
use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::terms::Term;
use crate::case::Interval;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Opcode};

impl Builder<'_, '_> {
    pub fn branch(&mut self, passes: Passes, passed: Block, failed: Block) {
        let (value, nonzero, zero) = passes.order(passed, failed);
        self.code.ins().brif(value, nonzero, &[], zero, &[]);
    }

    /// Fills `block` with statements that seem to run under `claim`, and goes to `join`.
    pub fn arm(&mut self, block: Block, claim: Option<Claim>, join: Block) {
        self.resume(block);
        self.scope(|this| {
            this.claims.extend(claim);
            this.statements(3);
            this.code.ins().jump(join, &[]);
        });
    }

    pub fn conditional(&mut self) {
        if self.tape.one_in(10) {
            return self.hint_under_guard();
        }
        let claim = if self.tape.one_in(5) {
            self.consequence()
        } else {
            self.premise()
        };
        let ([then, otherwise, join], passes) = (self.blocks(), self.test(claim));
        let shape = self.tape.below(12);
        self.branch(passes, then, if shape < 6 { join } else { otherwise });
        // With shape 6, this arm falls into the other, which then has no fact.
        self.arm(then, Some(claim), if shape == 6 { otherwise } else { join });
        // With shape 0, nothing branches to this arm.
        if shape == 0 && self.tape.one_in(3) || shape >= 6 {
            self.arm(otherwise, Some(claim.negated()), join);
        }
        self.resume(join);
    }

    /// Each arm of a branch tests much the same, so it may be known after the join.
    pub fn guard_in_each_arm(&mut self) {
        let claim = self.premise();
        self.require_in_each_arm(claim);
        self.check();
    }

    pub fn require_in_each_arm(&mut self, claim: Claim) {
        let choice = self.premise();
        let ([then, otherwise, join], passes) = (self.blocks(), self.test(choice));
        self.branch(passes, then, otherwise);
        for arm in [then, otherwise] {
            self.resume(arm);
            self.scope(|this| {
                let claim = if this.tape.one_in(3) {
                    this.infer(claim)
                } else {
                    claim
                };
                this.require(claim);
                this.code.ins().jump(join, &[]);
            });
        }
        self.resume(join);
        self.claims.push(claim);
    }

    /// A hint that is true only where its value is defined. The mid-end may move the value out of
    /// the guard, or merge it with its twin after the join.
    fn hint_under_guard(&mut self) {
        let term = self.any_term();
        let value = self.read(term);
        let (term, ty) = (self.keep(value), term.ty());
        let (limit, offset) = (self.tape.below(100) as i128, self.small());
        let claim = Claim::new(term, Relation::AtMost, Term::Constant(ty, limit), false);
        let interval = Interval::between(ty, false, [offset, limit + offset]);
        let ([then, join], holds) = (self.blocks(), self.exactly(claim));
        self.branch(Passes::IfNonzero(holds), then, join);
        self.resume(then);
        self.scope(|this| {
            let sum = this.with_constant(Opcode::Iadd, term, offset);
            let value = this.read(sum);
            this.hints.push(format!("hint: value {value} {interval}"));
            this.observe(value);
            this.claim_within(sum, interval);
            this.statements(2);
            this.code.ins().jump(join, &[]);
        });
        self.resume(join);
        let twin = self.with_constant(Opcode::Iadd, term, offset);
        self.claim_within(twin, interval);
    }

    /// A minimum, a maximum or a replacement: by `select`, by a diamond, or by two edges to a block.
    pub fn choose(&mut self) {
        let claim = self.premise();
        let (ty, other) = (claim.left.ty(), self.partner(claim.left));
        let (left, right) = (claim.left, claim.right);
        let (a, b) = self
            .tape
            .pick(&[(left, right), (right, left), (left, other)]);
        let passes = self.test(claim);
        let (test, x, y) = passes.order(self.read(a), self.read(b));
        let chosen = match self.tape.below(3) {
            0 => self.code.ins().select(test, x, y),
            shape => {
                let [detour, join] = self.blocks();
                let param = self.code.append_block_param(join, ty);
                if shape == 1 {
                    self.code
                        .ins()
                        .brif(test, join, &[x.into()], join, &[y.into()]);
                } else {
                    self.code.ins().brif(test, join, &[x.into()], detour, &[]);
                    self.resume(detour);
                    self.code.ins().jump(join, &[y.into()]);
                }
                self.resume(join);
                param
            }
        };
        let (chosen, side) = (self.keep(chosen), self.tape.pick(&[right, left]));
        let claim = if a == left {
            claim.of(chosen, side)
        } else {
            claim.of(side, chosen)
        };
        self.claims
            .push(claim.by(self.tape.pick(&[Relation::AtMost, claim.relation])));
    }

    /// A `br_table` in which one block may be the target of several cases, and of the default.
    pub fn switch(&mut self) {
        let mut term = self.claimed_term();
        if self.tape.one_in(2) {
            let (opcode, amount) = self.tape.pick(&[
                (Opcode::Band, 3),
                (Opcode::Urem, 3),
                (Opcode::Band, 1),
                (Opcode::Umin, 2),
                (Opcode::Umin, 1),
                (Opcode::Bor, 4),
                (Opcode::Isub, 2),
            ]);
            term = self.with_constant(opcode, term, amount);
        }
        let signed = self.signedness(false);
        let index = self.cast(term, I32, signed);
        if self.tape.one_in(3) {
            return self.look_up(index);
        }
        let (arms, [join]) = (self.blocks::<3>(), self.blocks());
        let cases = self.tape.pick(&[1, 2, 3, 4, 4, 5, 0]);
        let targets = Vec::from_iter((0..=cases).map(|_| self.tape.pick(&arms)));
        let dfg = &mut self.code.func.dfg;
        let calls = Vec::from_iter(targets.iter().map(|&block| dfg.block_call(block, &[])));
        let table = self
            .code
            .create_jump_table(JumpTableData::new(calls[cases], &calls[..cases]));
        let value = self.read(index);
        self.code.ins().br_table(value, table);

        for arm in arms {
            let Some(case) = targets.iter().position(|&target| target == arm) else {
                continue;
            };
            let subject = self.tape.pick(&[index, term]);
            let relation = if case == cases {
                Relation::AtMost
            } else {
                Relation::Equal
            };
            let claim = Claim::new(
                Term::Constant(subject.ty(), case as i128),
                relation,
                subject,
                false,
            );
            let [marked] = self.blocks();
            self.resume(arm);
            self.mark();
            self.code.ins().jump(marked, &[]);
            self.arm(marked, Some(claim), join);
        }
        self.resume(join);
    }

    /// A `br_table` whose edges all go to one block, and differ only in their arguments.
    fn look_up(&mut self, index: Term) {
        let [join] = self.blocks();
        let chosen = self.code.append_block_param(join, self.ty);
        let terms = [(); 2].map(|()| self.operand(self.ty));
        let (index, values) = (self.read(index), terms.map(|term| self.read(term)));
        let args =
            Vec::from_iter((0..self.tape.pick(&[2, 3, 4, 5])).map(|_| self.tape.pick(&values)));
        let calls = Vec::from_iter(
            args.iter()
                .map(|&arg| self.code.func.dfg.block_call(join, &[arg.into()])),
        );
        let table = self
            .code
            .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        self.code.ins().br_table(index, table);
        self.resume(join);
        self.observe(chosen);
        let (chosen, other) = (self.keep(chosen), self.tape.pick(&terms));
        self.claims
            .push(Claim::new(chosen, Relation::AtMost, other, self.signed));
    }
}
