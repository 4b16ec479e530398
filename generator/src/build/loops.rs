//! Cycles: counted loops in many shapes, and flow with no structure at all.

use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::terms::Term;
use super::{Builder, TYPES};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, Opcode};

/// A counter, and the test that keeps its loop going.
#[derive(Clone, Copy)]
struct Counter {
    variable: Term,
    start: Term,
    /// It may be wider or narrower than the counter.
    bound: Term,
    /// 1 or -1.
    direction: i128,
    stride: Term,
    relation: Relation,
    signed: bool,
    extends_signed: bool,
    /// How far ahead of the counter the test looks, and whether it takes that from the bound.
    margin: (i128, bool),
}

/// A second counter.
#[derive(Clone, Copy)]
struct Follower {
    variable: Term,
    /// How many of the counter's strides it moves by.
    pace: i128,
    /// Where it would be if the counter were at its bound.
    end: Term,
}

impl Counter {
    /// That `near` comes before `far`, in the direction of the count.
    fn before(self, near: Term, relation: Relation, far: Term) -> Claim {
        match self.direction {
            1 => Claim::new(near, relation, far, self.signed),
            _ => Claim::new(far, relation, near, self.signed),
        }
    }
}

impl Builder<'_, '_> {
    pub fn counted_loop(&mut self) {
        let counter = self.counter();
        let count = self.tape.pick(&[0, 0, 1, 1, 1, 2]);
        let followers = Vec::from_iter((0..count).map(|_| self.follower(counter)));
        let [head, middle, latch, exit] = self.blocks();
        let tests_at_top = !self.tape.one_in(3);
        if !tests_at_top && !self.tape.one_in(5) {
            self.scope(|this| this.go_on_or(counter, exit));
        }
        // A second entry makes the loop irreducible.
        let has_side_entry = self.tape.one_in(10);
        if has_side_entry {
            self.scope(|this| this.branch_away(middle));
        }
        self.code.ins().jump(head, &[]);

        self.code.switch_to_block(head);
        self.loops.push([latch, exit]);
        self.scope(|this| {
            this.claims
                .push(counter.before(counter.start, Relation::AtMost, counter.variable));
            for follower in followers.iter().filter(|follower| follower.pace == 1) {
                this.claims.push(counter.before(
                    follower.variable,
                    Relation::AtMost,
                    counter.variable,
                ));
            }
            if tests_at_top {
                this.go_on_or(counter, exit);
            }
            if this.tape.one_in(2) {
                this.disturb(counter.bound);
            }
            this.claim_in_bounds(counter, &followers);
            this.statements(4);
            this.code
                .ins()
                .jump(if has_side_entry { middle } else { latch }, &[]);
        });
        if has_side_entry {
            self.resume(middle);
            self.scope(|this| {
                this.claim_in_bounds(counter, &followers);
                this.statements(3);
                this.code.ins().jump(latch, &[]);
            });
        }
        self.loops.pop();

        self.resume(latch);
        self.scope(|this| {
            this.spend_fuel();
            followers
                .iter()
                .for_each(|&follower| this.follow(follower, counter));
            this.step(counter);
            if tests_at_top {
                this.code.ins().jump(head, &[]);
            } else {
                let claim = this.going_on(counter);
                let passes = this.test(claim);
                this.branch(passes, head, exit);
            }
        });
        self.code.seal_block(head);
        self.resume(exit);
        if counter.bound.ty() == counter.variable.ty() {
            let relation = self.tape.pick(&[Relation::AtMost, Relation::Equal]);
            self.claims
                .push(counter.before(counter.variable, relation, counter.bound));
        }
    }

    fn counter(&mut self) -> Counter {
        use Relation::*;
        let mut high = match self.tape.below(8) {
            0..6 => self.any_term(),
            6 => self.cell(),
            _ => Term::Constant(self.ty, self.number(self.ty)),
        };
        let mut low = match self.tape.below(4) {
            0 | 1 => Term::Constant(high.ty(), 0),
            2 => Term::Constant(high.ty(), self.small()),
            _ => self.partner(high),
        };
        let (direction, signed) = (self.tape.pick(&[1, 1, -1]), self.signedness(self.signed));
        if direction < 0 {
            self.claims.push(Claim::new(low, AtMost, high, signed));
            (low, high) = (high, low);
        }
        let ty = if self.tape.one_in(6) {
            self.tape.pick(&TYPES)
        } else {
            low.ty()
        };
        let (start, size) = (
            self.cast(low, ty, signed),
            self.tape.pick(&[1, 1, 1, 1, 2, 3, 4, 8]),
        );
        let margin = match size > 1 || self.tape.one_in(6) {
            true => self.tape.pick(&[size, size - 1, 0]),
            false => 0,
        };
        Counter {
            bound: if self.tape.one_in(5) {
                self.variable(high)
            } else {
                high
            },
            stride: if self.tape.one_in(12) {
                self.term(ty)
            } else {
                Term::Constant(ty, size)
            },
            variable: self.variable(start),
            relation: self.tape.weighted(&[(6, Below), (2, AtMost), (2, Unequal)]),
            extends_signed: self.signedness(signed),
            margin: (margin, self.tape.one_in(2)),
            start,
            direction,
            signed,
        }
    }

    /// Mostly it keeps up with the counter. Or it is a pointer, or what remains to be done.
    fn follower(&mut self, counter: Counter) -> Follower {
        let (ty, pace) = (
            counter.start.ty(),
            self.tape.pick(&[1, 1, 1, 1, 2, 4, -1, -1]),
        );
        let bound = self.cast(counter.bound, ty, counter.signed);
        let (start, end) = if pace == 1 {
            let offset = self.tape.pick(&[0, 0, 0, 1, -1]);
            (self.plus(counter.start, offset), bound)
        } else {
            let start = if pace < 0 { bound } else { self.operand(ty) };
            let distance = self.binary(Opcode::Isub, bound, counter.start);
            let distance = self.with_constant(Opcode::Imul, distance, pace);
            (start, self.binary(Opcode::Iadd, start, distance))
        };
        Follower {
            variable: self.variable(start),
            pace,
            end,
        }
    }

    fn going_on(&mut self, counter: Counter) -> Claim {
        let (margin, off_bound) = (counter.margin.0 * counter.direction, counter.margin.1);
        let now = self.cast(counter.variable, counter.bound.ty(), counter.extends_signed);
        match off_bound {
            false => counter.before(self.plus(now, margin), counter.relation, counter.bound),
            true => counter.before(now, counter.relation, self.plus(counter.bound, -margin)),
        }
    }

    fn go_on_or(&mut self, counter: Counter, exit: Block) {
        let claim = self.going_on(counter);
        let ([next], passes) = (self.blocks(), self.test(claim));
        self.branch(passes, next, exit);
        self.resume(next);
        self.claims.push(claim);
    }

    /// What a programmer takes for granted in the body: that the counters index an array.
    fn claim_in_bounds(&mut self, counter: Counter, followers: &[Follower]) {
        let mut indices = vec![counter.variable];
        for &Follower {
            variable,
            pace,
            end,
        } in followers
        {
            match pace {
                1 => indices.push(variable),
                2.. => self
                    .claims
                    .push(counter.before(variable, Relation::Below, end)),
                _ => self
                    .claims
                    .push(counter.before(end, Relation::Below, variable)),
            }
        }
        for index in indices {
            let length = if counter.direction > 0 {
                counter.bound
            } else {
                counter.start
            };
            let offset = self
                .tape
                .pick(&[0, 0, (counter.margin.0 - 1).max(0), counter.margin.0]);
            let index = self.cast(index, length.ty(), counter.extends_signed);
            let index = self.plus(
                index,
                if counter.direction > 0 {
                    offset
                } else {
                    -1 - offset
                },
            );
            let signed = counter.signed && self.tape.one_in(2);
            self.claims
                .push(Claim::new(index, Relation::Below, length, signed));
        }
    }

    fn step(&mut self, counter: Counter) {
        let Counter {
            variable, bound, ..
        } = counter;
        let opcode = if counter.direction > 0 {
            Opcode::Iadd
        } else {
            Opcode::Isub
        };
        let bound_moves = bound.is_variable() && bound.ty() == variable.ty();
        let next = match self.tape.below(12) {
            // Binary search.
            0..4 if bound_moves => {
                let middle = self.midpoint(counter.before(variable, Relation::Below, bound));
                self.claims
                    .push(counter.before(middle, Relation::Below, bound));
                self.check();
                let [lower, join] = self.blocks();
                let past = self.plus(middle, counter.direction);
                self.branch_away(lower);
                self.set(variable, past);
                self.code.ins().jump(join, &[]);
                self.resume(lower);
                self.set(bound, middle);
                self.code.ins().jump(join, &[]);
                return self.resume(join);
            }
            // Two counters that meet.
            4..8 if bound_moves => {
                let nearer = self.plus(bound, -counter.direction);
                self.set(bound, nearer);
                self.binary(opcode, variable, counter.stride)
            }
            10 => self.checked(opcode, variable, counter.stride, counter.signed),
            11 if counter.direction > 0 => {
                let doubled = self.with_constant(Opcode::Imul, variable, 2);
                self.plus(doubled, 1)
            }
            11 => self.with_constant(Opcode::Ushr, variable, 1),
            _ => self.binary(opcode, variable, counter.stride),
        };
        self.set(variable, next);
    }

    fn follow(&mut self, follower: Follower, counter: Counter) {
        let (pace, follower) = (follower.pace, follower.variable);
        let opcode = if counter.direction > 0 {
            Opcode::Iadd
        } else {
            Opcode::Isub
        };
        let stride = match counter.stride {
            _ if self.tape.one_in(6) => Term::Constant(follower.ty(), self.small()),
            Term::Constant(ty, size) => Term::Constant(ty, size * pace),
            stride => self.with_constant(Opcode::Imul, stride, pace),
        };
        let mut next = self.binary(opcode, follower, stride);
        let alternative = match self.tape.below(6) {
            0..3 => None,
            // It moves only now and then.
            3 | 4 => Some((self.premise(), follower)),
            // It goes round a ring.
            _ => {
                let end = self.cast(counter.bound, next.ty(), counter.signed);
                let relation =
                    self.tape
                        .pick(&[Relation::Unequal, Relation::Below, Relation::AtMost]);
                Some((counter.before(next, relation, end), counter.start))
            }
        };
        if let Some((claim, otherwise)) = alternative {
            let (holds, a, b) = (self.exactly(claim), self.read(next), self.read(otherwise));
            let chosen = self.code.ins().select(holds, a, b);
            next = self.keep(chosen);
        }
        self.set(follower, next);
    }

    /// The plainest loop.
    pub fn twice(&mut self, body: impl FnOnce(&mut Self)) {
        let ([head, exit], two) = (self.blocks(), self.constant(I32, 2));
        let count = self.code.append_block_param(head, I32);
        self.code.ins().jump(head, &[two.into()]);
        self.code.switch_to_block(head);
        self.scope(body);
        let one = self.constant(I32, 1);
        let left = self.code.ins().isub(count, one);
        self.code.ins().brif(left, head, &[left.into()], exit, &[]);
        self.code.seal_block(head);
        self.resume(exit);
    }

    /// A conditional `break` or `continue`, of any enclosing loop.
    pub fn leave_iteration(&mut self) {
        let targets = self.tape.recent(&self.loops).expect("it is in a loop");
        let target = self.tape.pick(&targets);
        self.branch_away(target);
    }

    fn branch_away(&mut self, target: Block) {
        let claim = self.premise();
        let ([next], passes) = (self.blocks(), self.test(claim));
        self.branch(passes, next, target);
        self.resume(next);
        self.claims.push(claim);
    }

    /// Blocks that step two counters and branch to each other at random.
    pub fn maze(&mut self) {
        let starts = [Term::Constant(self.ty, 0), self.operand(self.ty)];
        let counters = starts.map(|start| self.variable(start));
        let bound = self.operand(self.ty);
        let (rooms, [exit]) = (self.blocks::<3>(), self.blocks());
        self.scope(|this| {
            let side_entry = this.tape.pick(&rooms);
            this.branch_away(side_entry);
            this.code.ins().jump(rooms[0], &[]);
        });
        for (room, next) in rooms.into_iter().zip([rooms[1], rooms[2], exit]) {
            self.code.switch_to_block(room);
            self.scope(|this| {
                this.spend_fuel();
                let counter = this.tape.pick(&counters);
                let claim = Claim::new(
                    counter,
                    Relation::Below,
                    bound,
                    this.signedness(this.signed),
                );
                this.claims.push(claim);
                this.statements(2);
                let step = this.tape.pick(&[1, 1, 2, 0, -1]);
                let stepped = this.plus(counter, step);
                this.set(counter, stepped);
                let (passes, target) = (this.test(claim), this.tape.pick(&rooms));
                this.branch(passes, target, next);
            });
        }
        rooms
            .into_iter()
            .for_each(|room| self.code.seal_block(room));
        self.resume(exit);
    }

    pub fn spend_fuel(&mut self) {
        let (fuel, one) = (self.code.use_var(self.fuel), self.constant(I32, 1));
        let left = self.code.ins().isub(fuel, one);
        self.code.def_var(self.fuel, left);
        self.stop_unless(Passes::IfNonzero(left));
    }
}
