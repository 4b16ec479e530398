//! The early stage: one walk of the dominator tree, before Cranelift's e-graph.
//!
//! ```text
//! v2 = load.i64 v0+8                         v2 = load.i64 v0+8
//! trapnz (v1 >u v2 - 8), heap_oob            trapnz (v1 >u v2 - 8), heap_oob
//! v5 = load.i64 v0+8                  =>
//! trapnz (v1 >u v5 - 4), heap_oob
//! v9 = load.i32 (iadd v3, 16)                v9 = load.i32 v3+16
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `numbering` | gives repeated operations one value |
//! | `accesses`, `memory` | merges repeated loads, and folds constants into offsets |
//! | `checks`, `facts`, `values` | removes each check that its operands' bounds or one earlier condition decide |
//!
//! It hands the e-graph less to do, and so pays for itself. Then it drops what has become dead.
//!
//! It is sound because a value is only replaced by an equal one that dominates it, and a check only goes
//! if it cannot fail. No value is rewritten by a fact from a branch or a trap, so hardening has a say only
//! on Spectre guards. A `can_move` load loses that flag if its address may have become freer to move.
//! Each instruction takes constant time.

mod accesses;
mod checks;
mod facts;
mod memory;
mod numbering;
mod values;

use crate::Config;
use crate::analysis::certificate::EarlyStep;
use crate::analysis::memory::{HintTable, MemoryState, Objects, Write};
use crate::api::Tallies;
use crate::clif::edges::{Edge, Incoming, destinations, ends_in_trap};
use crate::clif::effects::{MemoryEffect, has_effect};
use crate::clif::version::is_volatile;
use crate::rewrite::{Assumptions, Editor};
use cranelift_codegen::Context;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use facts::Facts;
use memory::Memory;
pub(crate) use memory::Variables;
use numbering::Table;
use values::{Affine, Taint, ValueInfo};

pub(crate) struct EarlyOptions<'a> {
    pub config: &'a Config,
    pub hints: &'a HintTable,
    pub objects: &'a Objects,
    pub assumptions: Assumptions,
    pub endianness: Endianness,
    /// Whether the e-graph follows. It puts each constant back beside its users.
    pub has_egraph: bool,
    /// The values that have just taken the place of parameters.
    pub copied: &'a [Value],
}

/// What a walk has done.
#[derive(Default)]
pub(crate) struct Done {
    /// The checks that it has removed, and that Cranelift would not plainly have.
    pub tallies: Tallies,
    /// Kept only for an audit or for remarks.
    pub steps: Vec<EarlyStep>,
    /// If so, blocks may be unreachable, and the CFG is out of date.
    pub lost_edges: bool,
    /// The loads that the e-graph may move, and whose address comes from a load or a trapping
    /// operation that it may not.
    pub held_loads: Vec<Inst>,
    pub variables: Variables,
}

/// The edges into a block that have been walked.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    count: u32,
    /// None if no run takes any of them.
    memory: Option<MemoryState>,
}

#[derive(Default)]
pub(crate) struct Early {
    values: SecondaryMap<Value, ValueInfo>,
    table: Table,
    facts: Facts,
    memory: Memory,
    hinted_loads: u32,
    is_walked: EntitySet<Block>,
    arrivals: SecondaryMap<Block, Arrivals>,
    /// The instructions that go if their one result is not used, in the order of the walk.
    removable: Vec<(Inst, Value)>,
    pending: Vec<Visit>,
}

enum Visit {
    Enter(Block),
    Leave(Block),
}

struct Walk<'a> {
    state: &'a mut Early,
    func: &'a mut Function,
    cfg: &'a ControlFlowGraph,
    domtree: &'a DominatorTree,
    loops: &'a mut LoopAnalysis,
    incoming: &'a Incoming,
    editor: &'a mut Editor,
    options: &'a EarlyOptions<'a>,
    done: Done,
    block: Block,
    /// Whether each way to the block has lost an edge.
    is_dead: bool,
    memory: MemoryState,
}

impl Early {
    /// The function has no unreachable block, and no alias. The CFG and the dominator tree are up to date.
    pub fn run(
        &mut self,
        ctx: &mut Context,
        incoming: &Incoming,
        editor: &mut Editor,
        options: &EarlyOptions<'_>,
    ) -> Done {
        let Context {
            func,
            cfg,
            domtree,
            loop_analysis: loops,
            ..
        } = ctx;
        let Some(entry) = func.layout.entry_block() else {
            return Done::default();
        };
        self.values.clear();
        self.values.resize(func.dfg.num_values());
        self.arrivals.clear();
        self.arrivals.resize(func.dfg.num_blocks());
        self.table.reset(func.dfg.num_insts());
        self.facts.reset(func);
        let memory = self.memory.reset(func, domtree.cfg_postorder());
        self.arrivals[entry].memory = Some(memory);
        self.hinted_loads = 0;
        self.is_walked.clear();
        // A panic may have cut the last walk short.
        self.removable.clear();
        self.pending.clear();
        // Cranelift replaces a parameter by a result or by a parameter of the function, but by no other.
        for &value in options.copied {
            if func.dfg.value_is_real(value)
                && matches!(func.dfg.value_def(value), ValueDef::Param(block, _) if block != entry)
            {
                self.values[value].taint = Taint::MERGED;
            }
        }
        self.pending.push(Visit::Enter(entry));
        let mut walk = Walk {
            state: self,
            func,
            cfg,
            domtree,
            loops,
            incoming,
            editor,
            options,
            done: Done::default(),
            block: entry,
            is_dead: false,
            memory,
        };
        while let Some(visit) = walk.state.pending.pop() {
            match visit {
                Visit::Enter(block) => {
                    walk.visit(block);
                    // Siblings go in reverse postorder, so only a retreating edge is met after its target.
                    let pending = &mut walk.state.pending;
                    pending.push(Visit::Leave(block));
                    let first = pending.len();
                    pending.extend(walk.domtree.children(block).map(Visit::Enter));
                    pending[first..].reverse();
                }
                Visit::Leave(block) => walk.state.facts.is_open[block] = false,
            }
        }
        walk.finish()
    }
}

impl Walk<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        self.state.facts.is_open[block] = true;
        for &param in self.func.dfg.block_params(block) {
            let info = &mut self.state.values[param];
            *info = ValueInfo::of(param, Affine::opaque(param), info.taint);
        }
        let edges = self.incoming.of(block);
        let arrivals = self.state.arrivals[block];
        let is_complete = arrivals.count as usize == edges.len();
        self.is_dead = is_complete && arrivals.memory.is_none();
        match arrivals.memory {
            Some(memory) => self.memory = memory,
            None => self
                .state
                .memory
                .versions
                .write(&mut self.memory, Write::All),
        }
        if !is_complete {
            self.enter_cycle(edges);
        }
        self.state.is_walked.insert(block);
        if let [only] = *edges {
            self.learn_from_edge(only);
        }
        let mut next = self.func.layout.first_inst(block);
        if self.may_become_a_trap(block) {
            while let Some(inst) = next {
                next = self.func.layout.next_inst(inst);
                self.keep(inst);
            }
        }
        while let Some(inst) = next {
            next = self.func.layout.next_inst(inst);
            self.inst(inst);
            if next.is_none() {
                self.leave_by(inst);
            }
        }
    }

    /// The e-graph turns a branch to a block that only traps into a `trapnz` with the branch's source
    /// location. So that the same instruction traps, the walk takes nothing out of a block that might.
    fn may_become_a_trap(&self, block: Block) -> bool {
        let writes = |inst| MemoryEffect::of(self.func, &self.func.dfg.insts[inst]).may_write();
        let is_brif = |edge: &Edge| self.func.dfg.insts[edge.branch].opcode() == Opcode::Brif;
        self.options.has_egraph
            && ends_in_trap(self.func, block)
            && self.incoming.of(block).iter().any(is_brif)
            && !self.func.layout.block_insts(block).any(writes)
    }

    #[inline(always)]
    fn inst(&mut self, inst: Inst) {
        use InstructionData as Data;
        let data = self.func.dfg.insts[inst];
        match data {
            Data::UnaryImm { imm, .. } => self.constant(inst, imm.bits().cast_unsigned()),
            _ if is_volatile(self.func, &data) => self.effect(inst),
            Data::Load { .. } => self.load(inst),
            Data::Store { .. } => self.store(inst),
            Data::CondTrap { .. } => self.trap(inst),
            Data::Brif { .. } => self.branch(inst),
            Data::IntCompare { cond, args, .. } => self.compare(inst, cond, args),
            _ if has_effect(self.func, &data) => self.effect(inst),
            Data::Unary { opcode, arg } => self.unary(inst, opcode, arg),
            Data::Binary { opcode, args } => self.binary(inst, opcode, args),
            Data::Ternary { opcode, args } => self.ternary(inst, opcode, args),
            Data::StackAddr {
                stack_slot, offset, ..
            } => self.stack_address(inst, stack_slot, offset.into()),
            _ => self.keep(inst),
        }
    }

    fn leave_by(&mut self, terminator: Inst) {
        for call in destinations(self.func, terminator) {
            let block = call.block(&self.func.dfg.value_lists);
            if self.state.is_walked.contains(block) {
                continue;
            }
            let target = &mut self.state.arrivals[block];
            target.count += 1;
            match &mut target.memory {
                _ if self.is_dead => {}
                Some(memory) => self.state.memory.versions.join(memory, &self.memory),
                None => target.memory = Some(self.memory),
            }
        }
    }

    /// The value that stands for an operand, and the operand's taint.
    #[inline(always)]
    fn operand(&self, value: Value) -> (Value, Taint) {
        let info = &self.state.values[value];
        (
            info.real.expect("a definition dominates its uses"),
            info.taint,
        )
    }

    /// Keeps any instruction as it is, but for its operands. Nothing is known of its results.
    fn keep(&mut self, inst: Inst) {
        let mut taint = Taint::default();
        let mut operands = smallvec::SmallVec::<[Value; 8]>::new();
        let mut has_changed = false;
        for value in self.func.dfg.inst_values(inst) {
            let (real, own) = self.operand(value);
            self.state.values[real].uses += 1;
            taint = taint | own;
            has_changed |= real != value;
            operands.push(real);
        }
        if has_changed {
            self.func
                .dfg
                .overwrite_inst_values(inst, operands.into_iter());
        }
        let opcode = self.func.dfg.insts[inst].opcode();
        if opcode.is_call() {
            // A call stays where it is, whatever its arguments are.
            taint = Taint::default();
        } else if opcode.can_trap() {
            taint = taint | Taint::HELD;
        }
        for &result in self.func.dfg.inst_results(inst) {
            self.state.values[result] = ValueInfo::of(result, Affine::opaque(result), taint);
        }
    }

    /// Removes `inst`, and gives the users of its one result `with`.
    #[inline(always)]
    fn replace(&mut self, inst: Inst, result: Value, with: Value, taint: Taint) {
        let info = &mut self.state.values[result];
        info.real = with.into();
        info.taint = taint;
        self.func.layout.remove_inst(inst);
        if self.func.dfg.values_labels.is_some() {
            self.func.dfg.clear_results(inst);
            self.editor.aliases.make(self.func, result, with);
        }
    }

    fn record(&mut self, step: EarlyStep) {
        if self.options.config.keeps_proofs() {
            self.done.steps.push(step);
        }
    }

    fn finish(self) -> Done {
        let Self {
            state,
            func,
            editor,
            done,
            ..
        } = self;
        // A debugger may show a value that has a label.
        for &value in func.dfg.values_labels.iter().flat_map(|all| all.keys()) {
            state.values[value].uses += 1;
        }
        while let Some((inst, result)) = state.removable.pop() {
            if state.values[result].uses == 0 {
                func.layout.remove_inst(inst);
                for &operand in func.dfg.inst_args(inst) {
                    state.values[operand].uses -= 1;
                }
            }
        }
        editor.aliases.take_as_resolved(func);
        done
    }
}
