//! Names the commonest cause of a kept check: a place is loaded again, after something that may have changed it.
//!
//! ```text
//! v2 = load.i64 v0+8;  trapz (v1 <u v2)
//! store v3, v4                               ; this store may have changed it
//! v5 = load.i64 v0+8;  trapz (v1 <u v5)      ; v5 is a second load of the place of v2
//! ```
//!
//! The second load may also be that of a pointer on the way, as in `this.data.length`. A load is named only if
//! something is known of its counterpart: it was tested, or stored. Each check takes a bounded time.

use super::{Story, Wording};
use crate::analysis::memory::{Base, Contents, Frame, Location, Write};
use crate::analysis::ssa::{Atom, Essa, ValueNumber};
use crate::clif::opcodes::narrow_load;
use crate::clif::points::Point;
use crate::clif::values::{base_and_offset, definition, native_load};
use crate::{Evidence, Hints, Place};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Inst, InstructionData, SourceLoc, Value, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many value numbers are visited from a check, earlier accesses from a load, pointers on the way to a
/// place, and instructions between two accesses.
const MAX_VISITED: usize = 16;
const MAX_ACCESSES: usize = 32;
const MAX_POINTERS: usize = 3;
const MAX_INSTS_BETWEEN: usize = 2000;

/// Two accesses to one place, of which the first dominates the second.
#[derive(Clone, Copy)]
struct Reload {
    first: Inst,
    second: Inst,
}

pub(super) struct Reloads<'a> {
    story: &'a Story<'a>,
    ctx: Context,
    frame: Frame,
    /// The accesses to each address in reverse postorder, and the position of each access in its list.
    accesses: FxHashMap<(Base, i32), Vec<Inst>>,
    ranks: FxHashMap<Inst, usize>,
}

impl<'a> Reloads<'a> {
    pub fn new(story: &'a Story<'a>) -> Self {
        let (mut ctx, mut frame) = (
            Context::for_function(story.unchanged.clone()),
            Frame::default(),
        );
        ctx.flowgraph();
        frame.compute(&ctx.func, ctx.domtree.cfg_postorder());
        let (mut accesses, mut ranks) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        let blocks = ctx.domtree.cfg_postorder().iter().rev();
        for inst in blocks.flat_map(|&block| ctx.func.layout.block_insts(block)) {
            if let Some(at) = Location::of(&ctx.func, &frame, inst) {
                ranks.insert(inst, ranks.len());
                accesses.entry((at.base, at.offset)).or_default().push(inst);
            }
        }
        Self {
            story,
            ctx,
            frame,
            accesses,
            ranks,
        }
    }

    /// The second load, what may have changed its place, and what would help; or nothing. `operands` are
    /// those of a check at `point`.
    pub fn causes(&self, essa: &Essa, operands: Vec<ValueNumber>, point: Point) -> Vec<Evidence> {
        let func = &self.ctx.func;
        let is_informed = |access: Inst| {
            let loaded = func.dfg.inst_results(access).first();
            loaded.is_none_or(|&value| {
                let vn = essa.numbering.of(value);
                vn.is_some_and(|vn| essa.refinements(vn, point).next().is_some())
            })
        };
        let found = influences(essa, operands, point)
            .into_iter()
            .find_map(|vn| {
                // Versioning may have made the value since.
                let value = essa.numbering[vn]
                    .value
                    .expand()
                    .filter(|&value| func.dfg.value_is_valid(value))?;
                let (load, _) = definition(func, value)?;
                let (counterpart, reload) = self.counterpart(load, MAX_POINTERS)?;
                is_informed(counterpart).then_some((reload, self.write_between(reload)?))
            });
        let Some((reload, write)) = found else {
            return Vec::new();
        };

        let wording = Wording {
            func,
            essa,
            naming: self.story.naming,
        };
        let [first, second] =
            [reload.first, reload.second].map(|inst| wording.value(accessed(func, inst)));
        let was = if func.dfg.has_results(reload.first) {
            "loaded from"
        } else {
            "stored to"
        };
        let what = match func.dfg.insts[write] {
            InstructionData::Store { .. } => "store",
            data if data.opcode().is_call() => "call",
            _ => "instruction",
        };
        let mut causes = vec![
            (
                format!("{second} is a second load of the place that {first} was {was}"),
                func.srcloc(reload.second),
            ),
            (
                format!("this {what} may have changed it"),
                func.srcloc(write),
            ),
        ];
        let advice = self
            .about_write(write, reload.second)
            .into_iter()
            .chain(self.about_place(reload));
        causes.extend(advice.map(|text| (text, SourceLoc::default())));
        Vec::from_iter(
            causes
                .into_iter()
                .map(|(text, srcloc)| Evidence { text, srcloc }),
        )
    }

    /// The earlier access whose value `load` would have if nothing were written, and the reload that parts them.
    fn counterpart(&self, load: Inst, pointers: usize) -> Option<(Inst, Reload)> {
        let func = &self.ctx.func;
        let at = Location::of(func, &self.frame, load)?;
        if let Some(first) = self.nearest_access(at.base, at.offset, load) {
            return Some((
                first,
                Reload {
                    first,
                    second: load,
                },
            ));
        }
        let Base::Pointer(pointer) = at.base else {
            return None;
        };
        let (earlier, reload) =
            self.counterpart(definition(func, pointer)?.0, pointers.checked_sub(1)?)?;
        let base = Base::Pointer(accessed(func, earlier));
        Some((self.nearest_access(base, at.offset, load)?, reload))
    }

    fn nearest_access(&self, base: Base, offset: i32, load: Inst) -> Option<Inst> {
        let Context { func, domtree, .. } = &self.ctx;
        let (all, rank) = (self.accesses.get(&(base, offset))?, self.ranks.get(&load)?);
        let earlier = &all[..all.partition_point(|inst| self.ranks[inst] < *rank)];
        let mut nearest = earlier.iter().rev().take(MAX_ACCESSES).copied();
        nearest.find(|&inst| domtree.dominates(inst, load, &func.layout))
    }

    /// An instruction on a path between the two accesses that may change their place.
    fn write_between(&self, Reload { first, second }: Reload) -> Option<Inst> {
        let (func, hints) = (&self.ctx.func, self.story.options.hints);
        let known = Contents {
            location: Location::of(func, &self.frame, second)?,
            aligned_value: None,
        };
        let (mut pending, mut seen) = (vec![second], FxHashSet::default());
        while let Some(inst) = pending.pop() {
            if inst == first || seen.len() == MAX_INSTS_BETWEEN || !seen.insert(inst) {
                continue;
            }
            if Write::of(func, &self.frame, hints, inst)
                .is_some_and(|write| write.may_change(known))
            {
                return Some(inst);
            }
            match func.layout.prev_inst(inst) {
                Some(previous) => pending.push(previous),
                None => {
                    let edges = self.ctx.cfg.pred_iter(func.layout.inst_block(inst)?);
                    pending.extend(edges.take(MAX_ACCESSES).map(|edge| edge.inst));
                }
            }
        }
        None
    }

    /// How to say that `write` leaves the place of `load` alone.
    fn about_write(&self, write: Inst, load: Inst) -> Option<String> {
        let func = &self.ctx.func;
        let is_in_slot = matches!(Location::of(func, &self.frame, load)?.base, Base::Slot(_));
        match func.dfg.insts[write] {
            InstructionData::Store { .. } => {
                Some("if that store cannot reach the place, give it and the loads different alias regions".to_owned())
            }
            _ if func.dfg.user_stack_map_entries(write).is_some() => is_in_slot.then(|| {
                "if the collector only moves objects, say so with `; hint: stack_maps keep_objects`".to_owned()
            }),
            InstructionData::Call { func_ref, .. } => {
                let mut hints = Hints::new();
                hints.writes_nothing(func_ref);
                Some(format!("if that callee writes nothing, say so with `{}`", hints.to_string().trim_end()))
            }
            _ => None,
        }
    }

    /// How to say that the place never changes. That says nothing of a value that was stored to it.
    fn about_place(&self, reload: Reload) -> Option<String> {
        // A hint names the offset that the input has, and the early stage may have changed that.
        let func = self.story.input;
        func.layout.inst_block(reload.second)?;
        native_load(
            &self.ctx.func,
            reload.first,
            self.story.options.isa.endianness(),
        )?;
        let (address, written, flags) =
            native_load(func, reload.second, self.story.options.isa.endianness())?;
        let (base, offset) = base_and_offset(func, address, written);
        let place = match (flags.alias_region(), func.dfg.value_def(base)) {
            (Some(region), _) => Place::region(func.dfg.alias_regions[region].user_id).offset(written),
            (_, ValueDef::Param(block, index)) if func.layout.entry_block() == Some(block) => {
                Place::param(index).offset(offset)
            }
            _ => return Some("if the place never changes, give its loads an alias region, and hint that it is `stable`".to_owned()),
        };
        let narrow = narrow_load(func.dfg.insts[reload.second].opcode());
        let ty = narrow.map_or(
            func.dfg.value_type(accessed(func, reload.second)),
            |(_, width)| width.ty(),
        );
        let mut hints = Hints::new();
        hints.loads(ty, place).stable();
        Some(format!(
            "if the place never changes, say so with `{}`",
            hints.to_string().trim_end()
        ))
    }
}

/// The value that a load gives, or that a store writes.
fn accessed(func: &Function, access: Inst) -> Value {
    let results = func.dfg.inst_results(access);
    results
        .first()
        .copied()
        .unwrap_or_else(|| func.dfg.inst_args(access)[0])
}

/// The value numbers, and those that they are made from or were compared with, nearest first.
fn influences(essa: &Essa, mut found: Vec<ValueNumber>, point: Point) -> Vec<ValueNumber> {
    for index in 0..MAX_VISITED {
        let Some(&vn) = found.get(index) else { break };
        let mut next = Vec::from_iter(essa.numbering[vn].def.operands());
        for pi in essa.refinements(vn, point).take(MAX_VISITED) {
            if let Atom::Compare(_, a, b) = essa.conditions[pi.condition].atom {
                next.extend([a, b]);
            }
        }
        for vn in next {
            if found.len() < MAX_VISITED && !found.contains(&vn) {
                found.push(vn);
            }
        }
    }
    found
}
