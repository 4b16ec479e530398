//! Reads loads. One that extends is two value numbers: what memory holds, and its extension.

use super::Reader;
use crate::analysis::ssa::ValueNumber;
use crate::clif::opcodes::narrow_load;
use crate::domain::{Sign, UnaryOp, Width};
use cranelift_codegen::ir::Inst;

impl Reader<'_> {
    pub(super) fn load(&mut self, inst: Inst, width: Width) -> Option<ValueNumber> {
        let result = self.func.dfg.first_result(inst);
        let narrow: Option<(Sign, Width)> = narrow_load(self.func.dfg.insts[inst].opcode());
        let in_memory = narrow.map_or(width, |(_, width)| width);
        let essa = &mut *self.essa;
        let loaded = essa.loads.vn(
            &mut essa.numbering,
            self.func,
            inst,
            in_memory,
            self.scope,
            self.options,
        );
        essa.numbering.name(loaded, result, self.scope.start);
        Some(narrow.map_or(loaded, |(sign, _)| {
            self.unary(UnaryOp::Extend(sign), loaded, width)
        }))
    }
}
