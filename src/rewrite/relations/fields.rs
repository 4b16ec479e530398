//! Finds where a function has loaded two related fields of one object.
//!
//! ```text
//! v1 = load.i64 region0 v0+8       ; this.data
//! v2 = load.i32 region1 v0+16      ; this.size
//! v3 = load.i32 region2 v1+8       ; this.data.length, and so v2 <= v3
//! ```
//!
//! A *reading* of a field is the loads that lead to it from the object: `v2`, or `v1` and `v3`. Each reading
//! is paired with the nearest one of the other field that dominates it.
//!
//! The hint is about memory at one moment, which is taken to be that of the last load. So every other load of
//! the pair must still be current then, and the function must not have begun to update the object. The
//! object is the same in both readings, since its definition dominates the first and the first dominates the last.

use super::updates::Updates;
use super::{Nearest, Relations, next, preorder};
use crate::analysis::memory::HintTable;
use crate::api::hints::{Change, Relation, Root};
use crate::clif::opcodes::narrow_load;
use crate::clif::values::{base_and_offset, definition, native_load};
use crate::domain::Width;
use crate::rewrite::Assumptions;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Endianness, Function, Inst, Opcode, Type, Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A place and a type. The offsets start with that of the field itself, and end with the one from the object.
#[derive(PartialEq, Eq, Hash)]
struct Field(Root, SmallVec<[i32; 3]>, Type);

/// The loads of a reading, in the order of a [`Field`]'s offsets.
type Loads = SmallVec<[Inst; 3]>;

/// One of the two operands of the relation with an index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Operand {
    relation: usize,
    side: usize,
}

impl Relations<'_> {
    /// Plants those on fields. The function has no aliases, and its CFG and dominator tree are up to date.
    pub fn plant_on_fields(
        &mut self,
        ctx: &mut Context,
        hints: &HintTable,
        endianness: Endianness,
        assumptions: &mut Assumptions,
    ) {
        let mut operands = FxHashMap::<Field, SmallVec<[Operand; 1]>>::default();
        for (relation, each) in self.relations.iter().enumerate() {
            let Relation::Fields { ty, places, .. } = each else {
                continue;
            };
            for (side, place) in places.iter().enumerate() {
                let derefs = place.derefs.iter().rev().copied();
                let offsets = [place.offset].into_iter().chain(derefs).collect();
                let field = Field(place.root, offsets, *ty);
                (operands.entry(field).or_default()).push(Operand { relation, side });
            }
        }
        if !operands.is_empty() {
            self.match_fields(ctx, hints, endianness, &operands);
            self.plant(&mut ctx.func, assumptions);
        }
    }

    fn match_fields(
        &mut self,
        ctx: &Context,
        hints: &HintTable,
        endianness: Endianness,
        operands: &FxHashMap<Field, SmallVec<[Operand; 1]>>,
    ) {
        let func = &ctx.func;
        let depth = operands
            .keys()
            .fold(0, |most, field| most.max(field.1.len()));
        let mut nearest = Nearest::<(Operand, Value), Loads>::new(ctx);
        // Most functions that share a hint load neither field.
        let mut updates = None;
        for last in preorder(ctx) {
            for (field, object, loads) in readings(func, last, endianness, depth) {
                let Some(operands) = operands.get(&field) else {
                    continue;
                };
                for &own in self.afford(operands) {
                    let side = 1 - own.side;
                    if let Some(other) = nearest.get(&(Operand { side, ..own }, object), last)
                        && let Relation::Fields { ty, cc, .. } = self.relations[own.relation]
                    {
                        let updates = updates.get_or_insert_with(|| Updates::new(ctx, hints));
                        let is_trusted = |&load: &Inst| {
                            !updates.may_follow_a_store(load, last)
                                && (is_constant(func, hints, load, endianness)
                                    || !updates.may_change_between(load, last))
                        };
                        if loads.iter().chain(other).all(is_trusted) {
                            let mut values = [last, other[0]].map(|x| func.dfg.first_result(x));
                            values.rotate_left(own.side);
                            self.mark(own.relation, next(func, last), ty, cc, values);
                        }
                    }
                    nearest.insert((own, object), last, loads.clone());
                }
            }
        }
    }
}

/// The ways to see `last` as the end of a reading of up to `depth` loads, each with its object.
fn readings(
    func: &Function,
    last: Inst,
    endianness: Endianness,
    depth: usize,
) -> SmallVec<[(Field, Value, Loads); 2]> {
    let (mut readings, mut loads) = (SmallVec::new(), Loads::new());
    let mut offsets = SmallVec::<[i32; 3]>::new();
    let mut load = last;
    while loads.len() < depth
        && let Some((address, written, flags)) = native_load(func, load, endianness)
    {
        loads.push(load);
        let mut add = |root, object, offset| {
            let offsets = offsets.iter().copied().chain([offset]).collect();
            let field = Field(root, offsets, type_in_memory(func, last));
            readings.push((field, object, loads.clone()));
        };
        if let Some(region) = flags.alias_region() {
            let user_id = func.dfg.alias_regions[region].user_id;
            add(Root::Region(user_id), address, written);
        }
        let (base, offset) = base_and_offset(func, address, written);
        if let ValueDef::Param(block, index) = func.dfg.value_def(base)
            && func.layout.entry_block() == Some(block)
        {
            add(Root::Param(index), base, offset);
        }
        offsets.push(offset);
        match definition(func, base) {
            Some((inner, data)) if data.opcode() == Opcode::Load => load = inner,
            _ => break,
        }
    }
    readings
}

fn type_in_memory(func: &Function, load: Inst) -> Type {
    match narrow_load(func.dfg.insts[load].opcode()) {
        Some((_, width)) => width.ty(),
        None => func.dfg.value_type(func.dfg.first_result(load)),
    }
}

/// Whether what `load` has read stays current.
fn is_constant(func: &Function, hints: &HintTable, load: Inst, endianness: Endianness) -> bool {
    let facts = Width::of(type_in_memory(func, load))
        .and_then(|width| hints.of_load(func, load, width, endianness));
    facts.is_some_and(|facts| facts.change == Change::Stable)
        || native_load(func, load, endianness).is_some_and(|(.., flags)| flags.readonly())
}
