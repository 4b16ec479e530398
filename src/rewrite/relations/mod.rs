//! Plants the hints that compare two integers, as [assumptions](super::assumptions).
//!
//! ```text
//! v1 = load.i64 v0+8
//! v2 = call fn0()
//! v3 = icmp ult v2, v1
//! trapz v3, user239        ; hint: value v2 ult v1
//! ```
//!
//! | File | Job |
//! |---|---|
//! | this | two values; a result and an argument |
//! | `fields` | two fields of one object |
//! | `updates` | whether an object may be in the middle of an update, or may have changed between two loads |
//!
//! A *site* is an instruction before which an operand is known to be defined. A marker goes at a site of one
//! operand that a site of the other dominates. That is all: the analyses, hardening and the audit treat it as
//! they treat any marker. Cost: one walk for each kind of relation that is given, and a bounded number of markers.

mod fields;
mod updates;

use super::{Assumptions, before, reduce};
use crate::api::hints::{Callee, Hints, Relation};
use crate::clif::values::insts;
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::Hash;

/// Every hint could apply at every instruction, which would not be linear.
const MAX_TRIES_PER_INST_OR_HINT: usize = 8;

/// The indices of the relations that speak of one thing.
type Indices = SmallVec<[usize; 2]>;

/// `cc` holds of the low `ty` of the two operands, just before `site`.
struct Marker {
    site: Inst,
    ty: Type,
    cc: IntCC,
    operands: [Value; 2],
}

/// Plants the relations of one function.
pub(crate) struct Relations<'a> {
    relations: &'a [Relation],
    is_matched: Vec<bool>,
    markers: Vec<Marker>,
    tries_left: usize,
}

impl<'a> Relations<'a> {
    pub fn new(func: &Function, hints: &'a Hints) -> Self {
        let relations = &hints.relations[..];
        Self {
            relations,
            is_matched: vec![false; relations.len()],
            markers: Vec::new(),
            tries_left: MAX_TRIES_PER_INST_OR_HINT * (func.dfg.num_insts() + relations.len()),
        }
    }

    /// Plants those on values and on calls. The dominator tree must be up to date, and the function must
    /// still have the embedder's aliases.
    pub fn plant_on_values(&mut self, ctx: &mut Context, assumptions: &mut Assumptions) {
        let mut by_value = FxHashMap::<Value, Indices>::default();
        let mut by_callee = FxHashMap::<&Callee, Indices>::default();
        for (index, relation) in self.relations.iter().enumerate() {
            match relation {
                Relation::Values { values, .. } => {
                    for &value in values {
                        by_value.entry(value).or_default().push(index);
                    }
                }
                Relation::Call { callee, .. } => by_callee.entry(callee).or_default().push(index),
                Relation::Fields { .. } => {}
            }
        }
        if !by_value.is_empty() {
            self.match_values(ctx, &by_value);
        }
        if !by_callee.is_empty() {
            self.match_calls(&ctx.func, &by_callee);
        }
        self.plant(&mut ctx.func, assumptions);
    }

    /// Adds to `unmatched` the relations that were believed nowhere.
    pub fn report(&self, unmatched: &mut Hints) {
        let all = self.relations.iter().zip(&self.is_matched);
        let unused = all.filter(|&(_, &is_matched)| !is_matched);
        (unmatched.relations).extend(unused.map(|(relation, _)| relation.clone()));
    }

    fn match_values(&mut self, ctx: &Context, by_value: &FxHashMap<Value, Indices>) {
        let mut sites = Nearest::new(ctx);
        for site in preorder(ctx) {
            for value in newly_defined(&ctx.func, site) {
                let Some(indices) = by_value.get(&value) else {
                    continue;
                };
                if sites.get(&value, site).is_some() {
                    continue;
                }
                sites.insert(value, site, ());
                for &index in self.afford(indices) {
                    if let Relation::Values { values, cc } = self.relations[index]
                        && values.iter().all(|each| sites.get(each, site).is_some())
                    {
                        self.mark(index, site, ctx.func.dfg.value_type(value), cc, values);
                    }
                }
            }
        }
    }

    fn match_calls(&mut self, func: &Function, by_callee: &FxHashMap<&Callee, Indices>) {
        for call in insts(func) {
            let InstructionData::Call { func_ref, .. } = func.dfg.insts[call] else {
                continue;
            };
            for indices in Callee::naming(func, func_ref).filter_map(|name| by_callee.get(&name)) {
                for &index in self.afford(indices) {
                    if let Relation::Call {
                        result,
                        cc,
                        argument,
                        ..
                    } = self.relations[index]
                    {
                        let result = func.dfg.inst_results(call)[result];
                        let operands = [result, func.dfg.inst_args(call)[argument]];
                        let ty = func.dfg.value_type(result);
                        self.mark(index, next(func, call), ty, cc, operands);
                    }
                }
            }
        }
    }

    /// As many of `tries` as the budget allows.
    fn afford<'b, T>(&mut self, tries: &'b [T]) -> &'b [T] {
        let count = tries.len().min(self.tries_left);
        self.tries_left -= count;
        &tries[..count]
    }

    fn mark(&mut self, index: usize, site: Inst, ty: Type, cc: IntCC, operands: [Value; 2]) {
        self.is_matched[index] = true;
        self.markers.push(Marker {
            site,
            ty,
            cc,
            operands,
        });
    }

    fn plant(&mut self, func: &mut Function, assumptions: &mut Assumptions) {
        for marker in self.markers.drain(..) {
            let Some(code) = assumptions.code(func) else {
                return self.is_matched.fill(false);
            };
            let mut cursor = before(func, marker.site);
            let [a, b] = (marker.operands).map(|value| reduce(&mut cursor, value, marker.ty));
            // To the checker, `trapz (icmp eq)` of a load is the audit's claim that two loads agree.
            if marker.cc == IntCC::Equal {
                let differs = cursor.ins().icmp(IntCC::NotEqual, a, b);
                cursor.ins().trapnz(differs, code);
            } else {
                let holds = cursor.ins().icmp(marker.cc, a, b);
                cursor.ins().trapz(holds, code);
            }
        }
    }
}

/// The site of the results of `inst`.
fn next(func: &Function, inst: Inst) -> Inst {
    let next = func.layout.next_inst(inst);
    next.expect("a terminator has no results")
}

/// The values that are defined just before `site`, and the aliases that it uses.
fn newly_defined(func: &Function, site: Inst) -> impl Iterator<Item = Value> {
    let (dfg, layout) = (&func.dfg, &func.layout);
    let defined = match layout.prev_inst(site) {
        Some(inst) => dfg.inst_results(inst),
        None => dfg.block_params(layout.inst_block(site).expect("a site is in the layout")),
    };
    let aliases = dfg.inst_values(site).filter(|&v| !dfg.value_is_real(v));
    defined.iter().copied().chain(aliases)
}

/// The instructions that a run can reach, in preorder of the dominator tree.
fn preorder(ctx: &Context) -> impl Iterator<Item = Inst> {
    let mut pending = Vec::from_iter(ctx.func.layout.entry_block());
    let blocks = std::iter::from_fn(move || {
        let block = pending.pop()?;
        pending.extend(ctx.domtree.children(block));
        Some(block)
    });
    blocks.flat_map(|block| ctx.func.layout.block_insts(block))
}

/// For each key, the entry that was made at the nearest dominating instruction. Use it in [`preorder`].
struct Nearest<'a, K, V> {
    ctx: &'a Context,
    entries: FxHashMap<K, SmallVec<[(Inst, V); 1]>>,
}

impl<'a, K: Eq + Hash, V> Nearest<'a, K, V> {
    fn new(ctx: &'a Context) -> Self {
        let entries = FxHashMap::default();
        Self { ctx, entries }
    }

    fn insert(&mut self, key: K, inst: Inst, value: V) {
        self.entries.entry(key).or_default().push((inst, value));
    }

    fn get(&mut self, key: &K, here: Inst) -> Option<&V> {
        let Context { func, domtree, .. } = self.ctx;
        let stack = self.entries.get_mut(key)?;
        // The walk never comes back to what it has left.
        while !domtree.dominates(stack.last()?.0, here, &func.layout) {
            stack.pop();
        }
        stack.last().map(|(_, value)| value)
    }
}
