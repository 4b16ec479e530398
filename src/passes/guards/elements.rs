//! Finds an array's element from the start of its object, where the input steps back from the end.
//!
//! ```text
//! load (base + zext(object + size)) - zext(size - offset)      =>      load base + zext(object + offset)
//! ```
//!
//! The sums have 32 bits. In any run, real or mispredicted, the two addresses are equal unless
//! `size - offset` exceeds `object + size`. The analysis must show that no real run has that.
//!
//! So they differ only in a mispredicted run whose old address is below `base`. The new one is then within
//! 4 GiB above it, as is every address that an unchecked 32-bit `object` gives. So that the input has no
//! defence to lose, the address is left alone if its `object` is masked or clamped, or if anything but an access takes it.
//!
//! Cost: two walks of the snapshot, and one search for each such address.

use crate::analysis::ssa::Atom;
use crate::analysis::{Asker, Trust};
use crate::clif::points::Site;
use crate::clif::values::{definition, home, unextended};
use crate::rewrite::{Transform, before};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Value, types};
use rustc_hash::FxHashSet;

struct Element {
    inst: Inst,
    address: Value,
    base: Value,
    object: Value,
    offset: Value,
    /// `object + size`, and `size - offset`.
    end: Value,
    back: Value,
}

/// No value may have been replaced yet.
pub(crate) fn address_from_start(t: &mut Transform<'_>) {
    let subtractions = t
        .snapshot
        .insts()
        .iter()
        .filter(|info| info.opcode == Opcode::Isub);
    let elements =
        Vec::from_iter(subtractions.filter_map(|info| Element::decode(t.func, info.inst)));
    if elements.is_empty() {
        return;
    }
    let mut only_accessed = FxHashSet::from_iter(elements.iter().map(|element| element.address));
    for info in t.snapshot.insts() {
        let is_access = matches!(
            t.func.dfg.insts[info.inst],
            InstructionData::Load { .. } | InstructionData::Store { .. }
        );
        // The address of an access is its last operand.
        for value in t
            .func
            .dfg
            .inst_values(info.inst)
            .rev()
            .skip(is_access.into())
        {
            only_accessed.remove(&value);
        }
    }
    for element in elements
        .iter()
        .filter(|it| only_accessed.contains(&it.address))
    {
        if element.loses_no_defence(t) && element.stays_above_base(t) && t.editor.may_rewrite() {
            let mut cursor = before(t.func, element.inst);
            let narrow = cursor.ins().iadd(element.object, element.offset);
            let wide = cursor.ins().uextend(types::I64, narrow);
            let address = cursor.ins().iadd(element.base, wide);
            t.editor.replace(t.func, element.address, address);
        }
    }
}

impl Element {
    fn decode(func: &Function, inst: Inst) -> Option<Self> {
        let address = func.dfg.first_result(inst);
        let [after, back] = operands(func, address, &[Opcode::Isub])?;
        let back = unextended(func, back)?;
        let [size, offset] = operands(func, back, &[Opcode::Isub])?;
        let [a, b] = operands(func, after, &[Opcode::Iadd])?;
        [(a, b), (b, a)].into_iter().find_map(|(base, end)| {
            let end = unextended(func, end)?;
            let object = match operands(func, end, &[Opcode::Iadd, Opcode::UaddOverflowTrap])? {
                [object, added] | [added, object] if added == size => object,
                _ => return None,
            };
            Some(Self {
                inst,
                address,
                base,
                object,
                offset,
                end,
                back,
            })
        })
    }

    /// Whether hardening is off, or `object` may be any number while a branch is mispredicted.
    fn loses_no_defence(&self, t: &mut Transform<'_>) -> bool {
        let is_given = definition(t.func, self.object)
            .is_none_or(|(_, data)| data.opcode() == Opcode::Load || data.opcode().is_call());
        let point = t.analysis.points().before(self.inst);
        let vn = t.analysis.numbering().of(self.object).filter(|_| is_given);
        t.hardening.trust_for_guards() == Trust::Executed
            || vn.is_some_and(|vn| t.analysis.range(vn, point, Trust::Speculated).is_full())
    }

    fn stays_above_base(&self, t: &mut Transform<'_>) -> bool {
        let numbering = t.analysis.numbering();
        let (Some(back), Some(end), Some(block)) = (
            numbering.of(self.back),
            numbering.of(self.end),
            home(t.func, self.address),
        ) else {
            return false;
        };
        let point = t.analysis.points().before(self.inst);
        let atom = Atom::Compare(IntCC::UnsignedLessThanOrEqual, back, end);
        (t.analysis
            .atom_by_relations(atom, Site { point, block }, Asker::Check))
        .is_ok()
    }
}

/// Those of the instruction that gives `value`, if it has one of these opcodes.
fn operands(func: &Function, value: Value, opcodes: &[Opcode]) -> Option<[Value; 2]> {
    let (inst, data) = definition(func, value)?;
    let args = func.dfg.inst_args(inst).try_into().ok();
    args.filter(|_| opcodes.contains(&data.opcode()))
}
