//! Hints that compare two integers, each beside a place where it is false.

use super::Builder;
use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::memory::PAIR;
use super::terms::{Term, constant};
use cranelift_codegen::ir::{AliasRegionData, InstBuilder, MemFlagsData, Value};
use cranelift_frontend::FunctionBuilder;

const FIRST_REGION: u32 = 50;

fn least(code: &mut FunctionBuilder<'_>, a: Value, b: Value, signed: bool) -> Value {
    if signed {
        code.ins().smin(a, b)
    } else {
        code.ins().umin(a, b)
    }
}

impl Builder<'_, '_> {
    pub fn hinted_relation(&mut self) {
        match self.tape.below(4) {
            0 => self.related_values(),
            1 => self.related_result(),
            _ => self.related_fields(),
        }
    }

    /// True only under a branch. The mid-end merges the hinted copy with its original.
    fn related_values(&mut self) {
        let premise = self.premise();
        let [left, right] = [premise.left, premise.right].map(|term| {
            let value = self.read(term);
            self.copy(value)
        });
        let claim = premise.of(self.keep(left), self.keep(right));
        let ([then, join], holds) = (self.blocks(), self.exactly(claim));
        self.branch(Passes::IfNonzero(holds), then, join);
        self.resume(then);
        self.scope(|this| {
            let copy = this.copy(left);
            let cc = claim.code();
            this.hints.push(format!("hint: value {copy} {cc} {right}"));
            let copy = this.keep(copy);
            this.claims.push(claim.of(copy, claim.right));
            this.check();
            this.code.ins().jump(join, &[]);
        });
        self.resume(join);
        self.check_that(claim);
    }

    /// A new value, which is never an alias.
    fn copy(&mut self, value: Value) -> Value {
        let zero = self.constant(self.code.func.dfg.value_type(value), 0);
        self.code.ins().iadd(value, zero)
    }

    fn related_result(&mut self) {
        let (term, signed) = (self.claimed_term(), self.signedness(self.signed));
        let (ty, noise) = (term.ty(), self.number(term.ty()));
        let callee = self.callee(ty, |code, _, argument| {
            let noise = constant(code, ty, noise);
            let other = code.ins().bxor(argument, noise);
            least(code, argument, other, signed)
        });
        let args = [self.base(), self.read(term)];
        let call = self.code.ins().call(callee, &args);
        let (argument, result) = (self.keep(args[1]), self.code.inst_results(call)[0]);
        let claim = Claim::new(self.keep(result), Relation::AtMost, argument, signed);
        let cc = claim.code();
        self.hints
            .push(format!("hint: callee {callee} result 0 {cc} argument 1"));
        self.claims.push(claim);
        self.check();
    }

    /// `size <= capacity` holds after each call, but not of loads on both sides of one, nor after a store.
    fn related_fields(&mut self) {
        let (ty, base) = (self.ty, self.base());
        let has_regions = self.tape.one_in(2);
        let fields = [0, 1].map(|index| {
            let (offset, mut flags) = (PAIR[index], MemFlagsData::trusted());
            if !has_regions {
                return (offset, flags, format!("param 0 offset {offset}"));
            }
            let user_id = FIRST_REGION + index as u32;
            let description = "related".into();
            let regions = &mut self.code.func.dfg.alias_regions;
            flags.set_alias_region(Some(regions.insert(AliasRegionData {
                user_id,
                description,
            })));
            (offset, flags, format!("region {user_id} offset {offset}"))
        });
        self.fill_pair();

        let disturbed = self.tape.below(4);
        let order = self.tape.pick(&[[0, 1], [1, 0]]);
        let mut terms = [Term::Constant(ty, 0); 2];
        for (step, index) in order.into_iter().enumerate() {
            if step == disturbed {
                let (offset, flags, _) = fields[self.tape.below(2)];
                self.disturb_pair(offset, flags);
            }
            let (offset, flags, _) = fields[index];
            let value = self.code.ins().load(ty, flags, base, offset);
            terms[index] = self.keep(value);
        }
        let claim = Claim::new(terms[0], Relation::AtMost, terms[1], self.signed);
        let ([(.., size), (.., capacity)], cc) = (&fields, claim.code());
        self.hints
            .push(format!("hint: fields {ty} {size} {cc} {capacity}"));
        self.claims.push(claim);
        if self.tape.one_in(2) {
            self.check_that(claim);
        } else {
            self.check();
        }
    }

    /// A call that gives both fields new values, which are in order.
    fn fill_pair(&mut self) {
        let (ty, signed, noise) = (self.ty, self.signed, self.number(self.ty));
        let callee = self.callee(ty, |code, base, capacity| {
            let noise = constant(code, ty, noise);
            let other = code.ins().bxor(capacity, noise);
            let size = least(code, capacity, other, signed);
            for (value, offset) in [size, capacity].into_iter().zip(PAIR) {
                code.ins()
                    .store(MemFlagsData::trusted(), value, base, offset);
            }
            size
        });
        let capacity = self.term(ty);
        let args = [self.base(), self.read(capacity)];
        self.code.ins().call(callee, &args);
    }

    /// Fills the pair again, or stores anything to one field; perhaps on only one path.
    fn disturb_pair(&mut self, offset: i32, flags: MemFlagsData) {
        let write = |this: &mut Self| {
            if this.tape.one_in(2) {
                return this.fill_pair();
            }
            let term = this.operand(this.ty);
            let (value, base) = (this.read(term), this.base());
            this.code.ins().store(flags, value, base, offset);
        };
        if self.tape.one_in(2) {
            return write(self);
        }
        let claim = self.premise();
        let ([then, join], holds) = (self.blocks(), self.exactly(claim));
        self.branch(Passes::IfNonzero(holds), then, join);
        self.resume(then);
        self.scope(write);
        self.code.ins().jump(join, &[]);
        self.resume(join);
    }
}
