//! Turns a function into verification conditions: for each claim, what must hold, and what is known.
//!
//! A *claim* is a trap with an audit's code. A *path* is the facts that hold on the ways to a point:
//! the conditions of the branches taken and of the traps passed. The blocks are read once, in
//! reverse postorder, and each value becomes a term for what it was when last defined.
//!
//! Loops are cut at their headers. A header's parameters are unknowns, and its claims are the loop's
//! invariant: they are proved by reading the header again at the end of each edge into it, with that
//! edge's arguments.
//!
//! ```text
//! block1(i):  trapz (i <= n), user243  ...  brif (i < n), block1(i + 1), block2
//! ```
//!
//! Here the back edge must show `i + 1 <= n`, and knows `i <= n` and `i < n`. That is sound by
//! induction on the length of the run: each fact on a path speaks of an earlier moment of it.

use crate::flow::Flow;
use crate::hints::Bound;
use crate::input::Unit;
use crate::meaning;
use crate::memory::{Access, Location, Memory, Source, constant, definition};
use crate::path::{Claim, Fact, Path, Paths};
use crate::term::{Op, Origin, Sign, Term, Terms, ones};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockCall, Endianness, Function, Inst, InstructionData, Opcode, StackSlot, TrapCode,
    Value, ValueDef,
};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `user241` to `user243`: a fact that the analyses derived.
    Lemma,
    /// `user244` and `user245`: that a check was needless, or a rewrite right.
    Removal,
    /// No trap, but an access: that it stays in its memory in speculation.
    Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loops {
    /// Every run is covered, and more: what is proved is true.
    Cut,
    /// Only runs that take no back edge, or stop in its header: a counterexample is real.
    FirstTrip,
}

/// That `goal` holds at the end of `path`.
#[derive(Clone, Copy)]
pub struct Obligation {
    pub path: Path,
    pub goal: Term,
}

pub struct ClaimData {
    pub inst: Inst,
    pub kind: Kind,
    pub obligations: Vec<Obligation>,
}

#[derive(Default)]
pub struct Conditions {
    pub terms: Terms,
    pub paths: Paths,
    pub claims: PrimaryMap<Claim, ClaimData>,
}

impl Conditions {
    pub fn new(unit: &Unit, loops: Loops) -> Self {
        let flow = Flow::new(&unit.func);
        let mut reader = Reader {
            unit,
            func: &unit.func,
            flow: &flow,
            memory: Memory::new(&flow, &unit.hints, unit.endianness),
            loops,
            out: Self::default(),
            claims: SecondaryMap::new(),
            values: SecondaryMap::new(),
            sources: SecondaryMap::new(),
            unchanging: HashMap::new(),
            slots: HashMap::new(),
            arrivals: SecondaryMap::new(),
            ends: SecondaryMap::new(),
            path: Path::START,
        };
        reader.find_claims();
        for &block in &flow.order {
            reader.read_block(block);
        }
        reader.out
    }
}

/// A forward edge: the path at its end, and its arguments that are integers.
#[derive(Clone)]
struct Arrival {
    path: Path,
    args: Vec<Option<Term>>,
}

struct Reader<'a> {
    unit: &'a Unit,
    func: &'a Function,
    flow: &'a Flow<'a>,
    memory: Memory<'a>,
    loops: Loops,
    out: Conditions,
    claims: SecondaryMap<Inst, Option<Claim>>,
    /// Only integers have terms.
    values: SecondaryMap<Value, Option<Term>>,
    sources: SecondaryMap<Inst, Option<Source>>,
    /// By pointer, offset, width and byte order.
    unchanging: HashMap<(Term, u128, u32, Endianness), Term>,
    /// The address of each stack slot.
    slots: HashMap<(StackSlot, u32), Term>,
    arrivals: SecondaryMap<Block, Vec<Arrival>>,
    /// The path at the end of each block, before it chooses an edge.
    ends: SecondaryMap<Block, Option<Path>>,
    path: Path,
}

impl Reader<'_> {
    fn find_claims(&mut self) {
        for &block in &self.flow.order {
            for inst in self.func.layout.block_insts(block) {
                if let Some(kind) = self.kind_of(inst) {
                    let obligations = Vec::new();
                    let data = ClaimData {
                        inst,
                        kind,
                        obligations,
                    };
                    self.claims[inst] = Some(self.out.claims.push(data));
                }
            }
        }
    }

    fn kind_of(&self, inst: Inst) -> Option<Kind> {
        let data = self.func.dfg.insts[inst];
        let code = (data.trap_code()).or_else(|| data.memflags_trap_code(&self.func.dfg))?;
        match (240..=245).find(|&number| TrapCode::user(number) == Some(code))? {
            240 => self
                .is_removal_blamed_on_hint(data)
                .then_some(Kind::Removal),
            241..=243 => Some(Kind::Lemma),
            _ => Some(Kind::Removal),
        }
    }

    /// If a callee is said to write nothing, the audit blames that hint when a load differs from the
    /// value that replaced it. That the two agree must still be proved.
    fn is_removal_blamed_on_hint(&self, trap: InstructionData) -> bool {
        if !self.unit.is_audited || self.unit.hints.write_nothing.is_empty() {
            return false;
        }
        let InstructionData::CondTrap { arg, .. } = trap else {
            return false;
        };
        let Some(InstructionData::IntCompare { cond, args, .. }) = definition(self.func, arg)
        else {
            return false;
        };
        let is_load =
            |&arg: &Value| definition(self.func, arg).is_some_and(|x| x.opcode().can_load());
        cond == IntCC::Equal && args.iter().any(is_load)
    }

    fn is_cut(&self, block: Block) -> bool {
        self.loops == Loops::Cut && self.flow.is_header(block)
    }

    fn read_block(&mut self, block: Block) {
        self.enter(block);
        let proves_claims = !self.is_cut(block);
        for inst in self.func.layout.block_insts(block) {
            self.read_inst(inst, proves_claims);
        }
        let end = self.path;
        self.ends[block] = Some(end);
        for (index, &call) in self.flow.destinations(block).iter().enumerate() {
            self.path = end;
            if let Some(is_taken) = self.edge_condition(block, index) {
                self.assume(is_taken);
            }
            self.follow(block, call);
        }
    }

    /// Sets the path and the parameters.
    fn enter(&mut self, block: Block) {
        let params = self.func.dfg.block_params(block);
        let mut arrivals = std::mem::take(&mut self.arrivals[block]);
        for (index, &param) in params.iter().enumerate() {
            let mut args = arrivals.iter().map(|arrival| arrival.args[index]);
            let first = args.next();
            self.values[param] = match first {
                None => self.unknown(param, Origin::Argument),
                _ if self.is_cut(block) => self.unknown(param, Origin::Parameter),
                Some(first) if args.all(|arg| arg == first) => first,
                _ => {
                    let joined = self.unknown(param, Origin::Parameter);
                    for arrival in &mut arrivals {
                        if let Some((joined, arg)) = joined.zip(arrival.args[index]) {
                            self.path = arrival.path;
                            let is_arg = self.out.terms.compare(IntCC::Equal, joined, arg);
                            self.assume(is_arg);
                            arrival.path = self.path;
                        }
                    }
                    joined
                }
            };
        }
        let dominator = self.flow.dominators.idom(block);
        let common = dominator
            .and_then(|block| self.ends[block])
            .unwrap_or(Path::START);
        // A run may reach an irreducible header without taking any of its forward edges.
        self.path = if self.is_cut(block) && self.flow.is_irreducible_header(block) {
            common
        } else {
            let paths = arrivals.iter().map(|arrival| arrival.path);
            self.out.paths.join(common, paths.collect())
        };
        self.assume_hints_on(params);
    }

    fn edge_condition(&mut self, block: Block, index: usize) -> Option<Term> {
        let (terms, entries) = (&mut self.out.terms, self.flow.destinations(block).len() - 1);
        Some(match self.func.dfg.insts[self.flow.terminator(block)] {
            InstructionData::Brif { arg, .. } => {
                let is_nonzero = terms.is_nonzero(self.values[arg]?);
                if index == 0 {
                    is_nonzero
                } else {
                    terms.not(is_nonzero)
                }
            }
            // The default comes first.
            InstructionData::BranchTable { arg, .. } if index == 0 => terms.compare_with(
                IntCC::UnsignedGreaterThanOrEqual,
                self.values[arg]?,
                entries as u128,
            ),
            InstructionData::BranchTable { arg, .. } => {
                terms.compare_with(IntCC::Equal, self.values[arg]?, index as u128 - 1)
            }
            _ => return None,
        })
    }

    fn follow(&mut self, from: Block, call: BlockCall) {
        let dfg = &self.func.dfg;
        let to = call.block(&dfg.value_lists);
        let args = call.args(&dfg.value_lists).zip(dfg.block_params(to));
        let args = Vec::from_iter(args.map(|(arg, &param)| match arg.as_value() {
            Some(value) => self.values[value],
            // A result or an exception of a `try_call`.
            None => self.unknown(param, Origin::Unmodelled),
        }));
        let (path, is_back_edge) = (self.path, self.flow.is_back_edge(from, to));
        if is_back_edge || self.is_cut(to) {
            self.prove_header(to, &args);
        }
        if !is_back_edge {
            self.arrivals[to].push(Arrival { path, args });
        }
    }

    /// Reads a header as far as its last claim, as it runs after the current edge.
    fn prove_header(&mut self, header: Block, args: &[Option<Term>]) {
        let mut insts = Vec::from_iter(self.func.layout.block_insts(header));
        let last = insts.iter().rposition(|&inst| self.claims[inst].is_some());
        insts.truncate(last.map_or(0, |last| last + 1));
        let params = self.func.dfg.block_params(header);
        let results = insts
            .iter()
            .flat_map(|&inst| self.func.dfg.inst_results(inst));
        let defined = params.iter().chain(results);
        let saved = Vec::from_iter(defined.map(|&value| (value, self.values[value])));
        for (&param, &arg) in params.iter().zip(args) {
            self.values[param] = arg;
        }
        self.assume_hints_on(params);
        for inst in insts {
            self.read_inst(inst, true);
        }
        for (value, term) in saved {
            self.values[value] = term;
        }
    }

    fn read_inst(&mut self, inst: Inst, proves_claims: bool) {
        let (dfg, data) = (&self.func.dfg, self.func.dfg.insts[inst]);
        let args = dfg.inst_args(inst).iter().map(|&arg| self.values[arg]);
        let args: Option<Vec<Term>> = args.collect();
        let terms = &mut self.out.terms;
        let passes = (args.as_ref()).and_then(|args| meaning::passes(terms, data.opcode(), args));
        let claim = self.claims[inst];
        if let Some(claim) = claim.filter(|_| proves_claims) {
            // Nothing shows that an access does not fault.
            let (path, goal) = (self.path, passes.unwrap_or_else(|| terms.truth(false)));
            self.out.claims[claim]
                .obligations
                .push(Obligation { path, goal });
        }
        if let Some(holds) = passes {
            self.add(Fact { holds, claim });
        }

        let results = dfg.inst_results(inst);
        let Some(&first) = results.first() else {
            return;
        };
        let ty = dfg.value_type(first);
        let known = match (self.memory.access(inst), args) {
            _ if !ty.is_int() => None,
            (Some(access), _) => Some(vec![self.load(inst, access)]),
            _ if let InstructionData::StackAddr {
                stack_slot, offset, ..
            } = data =>
            {
                let terms = &mut self.out.terms;
                let unknown = || terms.unknown(Origin::Unmodelled(first), ty.bits());
                let start = *self
                    .slots
                    .entry((stack_slot, ty.bits()))
                    .or_insert_with(unknown);
                Some(vec![terms.binary_with(
                    Op::Add,
                    start,
                    i32::from(offset) as u128,
                )])
            }
            (None, Some(args)) => meaning::results(&mut self.out.terms, data, &args, ty.bits()),
            (None, None) => self.float_test(data.opcode(), first).map(|term| vec![term]),
        };
        for (index, &result) in results.iter().enumerate() {
            self.values[result] = match &known {
                Some(known) => Some(known[index]),
                None => self.unknown(result, Origin::Unmodelled),
            };
        }
        self.assume_hints_on(results);
        if let InstructionData::Call { func_ref, .. } = data {
            for &(callee, index, bound) in &self.unit.hints.results {
                let result = results.get(index).and_then(|&result| self.values[result]);
                if let Some(result) = result.filter(|_| callee == func_ref) {
                    self.assume_bound(result, bound);
                }
            }
            for &(callee, hint) in &self.unit.hints.related_results {
                if callee == func_ref
                    && let Some(&result) = results.get(hint.result)
                    && let Some(&argument) = dfg.inst_args(inst).get(hint.argument)
                {
                    self.assume_relation(hint.cc, [result, argument]);
                }
            }
        }
        for hint in &self.unit.hints.related_fields {
            for pair in self.memory.related(hint, inst) {
                if let [Some(a), Some(b)] = pair.map(|value| self.low_bits(value, hint.bits)) {
                    let holds = self.out.terms.compare(hint.cc, a, b);
                    self.assume(holds);
                }
            }
        }
    }

    /// A test of floats or of a vector gives 0 or 1.
    fn float_test(&mut self, opcode: Opcode, result: Value) -> Option<Term> {
        matches!(opcode, Opcode::Fcmp | Opcode::VanyTrue | Opcode::VallTrue).then(|| {
            let holds = self.out.terms.unknown(Origin::Unmodelled(result), 1);
            self.out.terms.resize(Sign::Unsigned, holds, 8)
        })
    }

    fn load(&mut self, inst: Inst, access: Access) -> Term {
        let bits = access.location.bits;
        let source = *self.sources[inst].get_or_insert_with(|| self.memory.source(inst, access));
        let [equals, at_least] =
            [source.equals, source.at_least].map(|value| self.low_bits(value?, bits));
        let (terms, origin) = (&mut self.out.terms, Origin::Unmodelled(access.value));
        let loaded = match self.values[access.pointer] {
            Some(pointer) if source.is_unchanging => {
                let Location {
                    offset, endianness, ..
                } = access.location;
                let entry = self.unchanging.entry((pointer, offset, bits, endianness));
                *entry.or_insert_with(|| terms.unknown(origin, bits))
            }
            _ => equals.unwrap_or_else(|| terms.unknown(origin, bits)),
        };
        for (cc, other) in [
            (IntCC::Equal, equals),
            (IntCC::UnsignedGreaterThanOrEqual, at_least),
        ] {
            if let Some(other) = other {
                let holds = self.out.terms.compare(cc, loaded, other);
                self.assume(holds);
            }
        }
        if let Some(agrees) = source
            .twin
            .and_then(|twin| self.agrees_with(twin, access, loaded))
        {
            self.assume(agrees);
        }
        for hint in Vec::from_iter(self.memory.hints_on(inst)) {
            for &bound in &hint.bounds {
                self.assume_bound(loaded, bound);
            }
        }
        let sign = match self.func.dfg.insts[inst].opcode() {
            Opcode::Sload8 | Opcode::Sload16 | Opcode::Sload32 => Sign::Signed,
            _ => Sign::Unsigned,
        };
        let result_bits = self.func.dfg.value_type(access.value).bits();
        self.out.terms.resize(sign, loaded, result_bits)
    }

    /// The truth that `loaded` is the twin's value if the two addresses are equal.
    fn agrees_with(&mut self, twin: Access, load: Access, loaded: Term) -> Option<Term> {
        let value = self.low_bits(twin.value, load.location.bits)?;
        let terms = &mut self.out.terms;
        let [a, b] = [twin.address, load.address].map(|(base, offset)| {
            Some(terms.binary_with(Op::Add, self.values[base]?, offset as u128))
        });
        let is_same = terms.compare(IntCC::Equal, a?, b?);
        let (agrees, yes) = (
            terms.compare(IntCC::Equal, loaded, value),
            terms.truth(true),
        );
        Some(terms.choose(is_same, agrees, yes))
    }

    /// A constant may be defined further down, and have no term yet.
    fn low_bits(&mut self, value: Value, bits: u32) -> Option<Term> {
        Some(match constant(self.func, value) {
            Some(word) => self.out.terms.constant(word, bits),
            None => self
                .out
                .terms
                .resize(Sign::Unsigned, self.values[value]?, bits),
        })
    }

    fn unknown(&mut self, value: Value, origin: fn(Value) -> Origin) -> Option<Term> {
        let ty = self.func.dfg.value_type(value);
        ty.is_int()
            .then(|| self.out.terms.unknown(origin(value), ty.bits()))
    }

    fn assume_hints_on(&mut self, values: &[Value]) {
        for &(value, bound) in &self.unit.hints.values {
            if let Some(term) = self.values[value].filter(|_| values.contains(&value)) {
                self.assume_bound(term, bound);
            }
        }
        for &(cc, [a, b]) in &self.unit.hints.related_values {
            let is_later = |own, other| {
                values.contains(&own) && (values.contains(&other) || self.precedes(other, own))
            };
            if is_later(a, b) || is_later(b, a) {
                self.assume_relation(cc, [a, b]);
            }
        }
    }

    /// Whether the definition of `a` dominates that of `b`. An alias has none.
    fn precedes(&self, a: Value, b: Value) -> bool {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let site = match dfg.value_def(b) {
            ValueDef::Param(block, _) => layout.first_inst(block),
            definition => definition.inst(),
        };
        dfg.value_is_real(a) && site.is_some_and(|site| self.flow.is_available(a, site))
    }

    /// Values of two types say nothing.
    fn assume_relation(&mut self, cc: IntCC, values: [Value; 2]) {
        if let [Some(a), Some(b)] = values.map(|value| self.values[value])
            && self.out.terms.bits(a) == self.out.terms.bits(b)
        {
            let holds = self.out.terms.compare(cc, a, b);
            self.assume(holds);
        }
    }

    /// An end that is no number of the term's type says nothing.
    fn assume_bound(&mut self, term: Term, bound: Bound) {
        let half = (ones(self.out.terms.bits(term).min(64)) / 2) as i128;
        let (at_least, at_most, numbers) = match bound.sign {
            Sign::Unsigned => (
                IntCC::UnsignedGreaterThanOrEqual,
                IntCC::UnsignedLessThanOrEqual,
                0..=2 * half + 1,
            ),
            Sign::Signed => (
                IntCC::SignedGreaterThanOrEqual,
                IntCC::SignedLessThanOrEqual,
                -half - 1..=half,
            ),
        };
        for (cc, end) in [(at_least, Some(bound.min)), (at_most, bound.max)] {
            if let Some(end) = end.filter(|end| numbers.contains(end)) {
                let holds = self.out.terms.compare_with(cc, term, end as u128);
                self.assume(holds);
            }
        }
    }

    fn assume(&mut self, holds: Term) {
        self.add(Fact { holds, claim: None });
    }

    fn add(&mut self, fact: Fact) {
        if self.out.terms.as_constant(fact.holds) != Some(1) {
            self.path = self.out.paths.then(self.path, fact);
        }
    }
}
