//! The ways in which transforms change a function.
//!
//! A value is replaced at once, by making it an alias. It keeps its value number, so the analysis can
//! still be asked about it.
//!
//! ```text
//! v3 = select v2, v0, v1      =>      v9 = select v2, v0, v1      ; dead, unless an audit tests it
//!                                     v3 -> v0
//! ```
//!
//! Instructions and edges go only in [`Editor::finish`], so until then every point of the analysis is
//! still there for an audit or a remark. Each edit takes constant time, but for those of a `br_table`.

use super::{Aliases, shorten};
use crate::analysis::certificate::Claim;
use crate::clif::edges::{are_alike, destinations};
use crate::clif::values::definition;
use crate::{AuditFailure, Config};
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};

enum Deferred {
    Remove(Inst),
    /// The branch becomes a jump along this edge.
    Jump(Inst, usize),
    /// The first of these edges of a `br_table` goes where the second does.
    Redirect(Inst, usize, usize),
}

#[derive(Default)]
pub(crate) struct Editor {
    pub aliases: Aliases,
    audit: bool,
    limit: Option<u32>,
    rewrites: u64,
    deferred: Vec<Deferred>,
    /// Kept only for an audit.
    claims: Vec<Claim>,
    origins: SecondaryMap<Value, PackedOption<Value>>,
}

impl Editor {
    pub fn start(&mut self, config: &Config) {
        self.audit = config.audit;
        self.limit = config.rewrite_limit;
        self.rewrites = 0;
        self.deferred.clear();
        self.claims.clear();
        self.origins.clear();
    }

    /// Counts a rewrite, if the limit allows one more. Ask before each.
    #[must_use]
    pub fn may_rewrite(&mut self) -> bool {
        let allowed = !self.is_spent();
        self.rewrites += u64::from(allowed);
        allowed
    }

    /// Goes back to an earlier count of rewrites, when the function has been put back as it was then.
    pub fn rewind(&mut self, rewrites: u64) {
        self.rewrites = rewrites;
    }

    pub fn audits(&self) -> bool {
        self.audit
    }

    /// Whether the limit allows no more rewrites.
    pub fn is_spent(&self) -> bool {
        self.limit
            .is_some_and(|limit| self.rewrites >= limit.into())
    }

    /// Takes rewrites that are counted elsewhere off the limit. There were at least so many left.
    pub fn lower_limit(&mut self, by: u64) {
        self.limit = self.limit.map(|limit| limit - by as u32);
    }

    pub fn rewrites_left(&self) -> u64 {
        self.limit
            .map_or(u64::MAX, |limit| u64::from(limit) - self.rewrites)
    }

    /// The instructions that [`Editor::finish`] will remove.
    pub fn doomed(&self) -> impl Iterator<Item = Inst> {
        self.deferred.iter().filter_map(|edit| match *edit {
            Deferred::Remove(inst) => Some(inst),
            _ => None,
        })
    }

    pub fn rewrites(&self) -> u64 {
        self.rewrites
    }

    /// Makes every user of an instruction's result use `with`, which is defined before that
    /// instruction. The instruction stays until tidying finds it dead, or it is
    /// [removed](Self::remove).
    pub fn replace(&mut self, func: &mut Function, result: Value, with: Value) {
        self.replace_blaming(func, result, with, AuditFailure::Rewrite);
    }

    /// The result that `value` replaced, if `value` was made just before it. The two share all facts.
    pub fn origin(&self, value: Value) -> Option<Value> {
        self.origins[value].expand()
    }

    /// The same as [`Editor::replace`], with what an audit reports if the two differ.
    pub fn replace_blaming(
        &mut self,
        func: &mut Function,
        result: Value,
        with: Value,
        failure: AuditFailure,
    ) {
        let (inst, ty) = (
            func.dfg.value_def(result).unwrap_inst(),
            func.dfg.value_type(result),
        );
        // From further up, `with` may equal the result only under a branch in between.
        let real = shorten(func, with);
        if definition(func, real).is_some_and(|(made, _)| func.layout.next_inst(made) == Some(inst))
        {
            self.origins[with] = result.into();
        }
        let old = func.dfg.replace_result(result, ty);
        self.aliases.make(func, result, with);
        self.claim(Claim::Equal {
            inst,
            old,
            new: with,
            failure,
        });
    }

    /// Takes a load out at once, before there is an analysis, and gives its users `with`.
    pub fn forward(&mut self, func: &mut Function, load: Inst, with: Value) {
        let result = func.dfg.first_result(load);
        let ty = func.dfg.value_type(result);
        func.dfg.replace_result(result, ty);
        self.aliases.make(func, result, with);
        func.layout.remove_inst(load);
    }

    /// Removes an instruction that has no effect after all, and whose results are replaced. In an
    /// audit it stays, and a check among them traps as a false rewrite.
    pub fn remove(&mut self, inst: Inst) {
        self.deferred.push(Deferred::Remove(inst));
    }

    /// Records what a rewrite takes for true, if an audit is to test it.
    pub fn claim(&mut self, claim: Claim) {
        if self.audit {
            self.claims.push(claim);
        }
    }

    pub fn take_claims(&mut self) -> Vec<Claim> {
        std::mem::take(&mut self.claims)
    }

    /// Turns a branch into a jump along the edge with this index.
    pub fn jump(&mut self, branch: Inst, edge: usize) {
        self.deferred.push(Deferred::Jump(branch, edge));
    }

    /// Turns a `br_table` into a jump along an edge that is like all that it can take. An audit
    /// tests what each edge shows, so in an audit the table stays, and its unlike edges are sent
    /// along `edge`.
    pub fn jump_by_table(&mut self, func: &Function, table: Inst, edge: usize) {
        if !self.audit {
            return self.jump(table, edge);
        }
        let calls = destinations(func, table);
        for other in (0..calls.len()).filter(|&other| !are_alike(func, calls[other], calls[edge])) {
            self.claim(match other.checked_sub(1) {
                Some(entry) => Claim::NotEntry(table, entry),
                None => Claim::InTable(table),
            });
            self.redirect(table, other, edge);
        }
    }

    /// Sends an edge of a `br_table` that is never taken along another.
    pub fn redirect(&mut self, table: Inst, never_taken: usize, edge: usize) {
        self.deferred
            .push(Deferred::Redirect(table, never_taken, edge));
    }

    /// Makes the edits that were put off, and says whether any edge went. The aliases are still to be
    /// resolved.
    pub fn finish(&mut self, func: &mut Function) -> bool {
        let mut edges_went = false;
        for edit in self.deferred.drain(..) {
            edges_went |= !matches!(edit, Deferred::Remove(_));
            match edit {
                Deferred::Remove(inst) if self.audit => {
                    if let InstructionData::CondTrap { code, .. }
                    | InstructionData::IntAddTrap { code, .. } = &mut func.dfg.insts[inst]
                    {
                        *code = AuditFailure::Rewrite.trap_code();
                    }
                }
                Deferred::Remove(inst) => func.layout.remove_inst(inst),
                Deferred::Jump(branch, edge) => {
                    let call = destinations(func, branch)[edge];
                    let destination = call.deep_clone(&mut func.dfg.value_lists);
                    func.dfg.insts[branch] = InstructionData::Jump {
                        opcode: Opcode::Jump,
                        destination,
                    };
                }
                Deferred::Redirect(branch, never_taken, edge) => {
                    let call = destinations(func, branch)[edge];
                    let call = call.deep_clone(&mut func.dfg.value_lists);
                    let dfg = &mut func.stencil.dfg;
                    dfg.insts[branch]
                        .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
                        [never_taken] = call;
                }
            }
        }
        edges_went
    }
}
