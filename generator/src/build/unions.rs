//! Tagged unions: a hint on a region or behind a pointer that is true only under a branch, on a load
//! that Cranelift lifts above that branch.

use super::Builder;
use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::memory::{TABLE, flagged};
use super::terms::Term;
use crate::case::Interval;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, InstBuilder, MemFlagsData, Value};

/// About half of the table's words are at most this.
const LIMIT: i128 = i64::MAX as i128;
const WORDS: usize = 4;
const FIRST_REGION: u32 = 40;

impl Builder<'_, '_> {
    /// One arm loads a word of the table as a small number, and the other as anything.
    pub fn tagged_union(&mut self) {
        let word = self.tape.below(WORDS);
        let (base, offset) = (self.base(), TABLE + 8 * word as i32);
        let small = Interval::between(I64, false, [0, LIMIT]);
        let is_small = |term| Claim::new(term, Relation::AtMost, Term::Constant(I64, LIMIT), false);
        // The tag is the word's top bit, read in a way that no other load repeats.
        let tag = (self.code.ins()).uload8(I64, MemFlagsData::trusted(), base, offset + 7);
        let tag = self.code.ins().ushr_imm_u(tag, 7);
        self.twice(|this| {
            let [hinted, other, join] = this.blocks();
            this.branch(Passes::IfZero(tag), hinted, other);
            this.resume(hinted);
            this.scope(|this| {
                let value = this.hinted_load(word, offset, small);
                this.observe(value);
                let value = this.keep(value);
                this.check_that(is_small(value));
                this.code.ins().jump(join, &[]);
            });
            this.resume(other);
            this.scope(|this| {
                let flags = flagged(MemFlagsData::trusted(), "readonly");
                let value = this.code.ins().load(I64, flags, base, offset);
                let value = this.keep(value);
                this.check_that(is_small(value));
                this.code.ins().jump(join, &[]);
            });
            this.resume(join);
        });
    }

    fn hinted_load(&mut self, word: usize, offset: i32, interval: Interval) -> Value {
        let mut flags = flagged(MemFlagsData::trusted(), "readonly can_move");
        let indirect = self.tape.one_in(2).then(|| self.behind_pointer(offset));
        let (address, offset, place) = indirect.flatten().unwrap_or_else(|| {
            let user_id = FIRST_REGION + word as u32;
            let region = self.code.func.dfg.alias_regions.insert(AliasRegionData {
                user_id,
                description: "small".into(),
            });
            flags.set_alias_region(Some(region));
            (
                self.base(),
                offset,
                format!("region {user_id} offset {offset}"),
            )
        });
        self.hints
            .push(format!("hint: loads i64 {place} {interval}"));
        self.code.ins().load(I64, flags, address, offset)
    }
}
