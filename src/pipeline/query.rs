//! The analyses without the transforms, for embedders that make their own rewrites.

use crate::analysis::memory::{HintTable, Motion};
use crate::analysis::ssa::{Atom, ValueNumber};
use crate::analysis::{self, Analysis, Asker, Trust};
use crate::clif::edges::unshare_tables;
use crate::clif::points::Site;
use crate::clif::snapshot::Snapshot;
use crate::clif::values::is_defined_before;
use crate::domain::{Range, Sign};
use crate::pipeline::midend;
use crate::rewrite::{Assumptions, Relations};
use crate::{Config, Effort, Error, Hints};
use cranelift_codegen::Context;
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, Value};
use cranelift_codegen::isa::TargetIsa;
use std::{fmt, ops::RangeInclusive};

/// Answers questions about the integers of a function, and never changes it.
///
/// It works on a copy, so its answers are about the function as it was given. They stay true while
/// you make rewrites that change no value and let no new run reach the instruction.
///
/// No pass is run first. So two loads are two values, even from a stack slot, unless a hint says that
/// their place is [stable](crate::LoadHint::stable).
///
/// ```
/// # use cranelift_codegen::{isa, settings, ir::{Value, condcodes::IntCC}};
/// # let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
/// use clif_prove::{Hints, Query, Runs};
///
/// let func = cranelift_reader::parse_functions(
///     "function %f(i8, i8) system_v {
///      block0(v0: i8, v1: i8):
///          v2 = icmp ult v0, v1
///          trapz v2, user1
///          return
///      }",
/// )?
/// .remove(0);
/// let [i, len] = [0, 1].map(Value::from_u32);
/// let end = func.layout.last_inst(func.layout.entry_block().unwrap()).unwrap();
///
/// let mut query = Query::new(&func, &*isa, &Hints::new())?;
/// assert_eq!(query.range(i, end, Runs::Executed).unwrap().unsigned(), 0..=254);
/// assert_eq!(query.compare(IntCC::Equal, i, len, end, Runs::Executed), Some(false));
/// assert_eq!(query.compare(IntCC::Equal, i, len, end, Runs::Speculated), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Query {
    /// The copy has no blocks if the function cannot be analysed.
    ctx: Context,
    /// For each value that was given, the one that stands for it in the copy.
    resolved: SecondaryMap<Value, PackedOption<Value>>,
    given_insts: usize,
    analysis: Analysis,
}

/// The runs in which an answer of a [`Query`] must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Runs {
    /// Those that really happen.
    Executed,
    /// Also those that a processor starts on a mispredicted branch, or past a trap. Ask for this
    /// before you take a mask, a clamp or a guard out of an address. Such an answer rests on no
    /// test, and on no hint but that a place is stable, or the range of one at a fixed offset from
    /// a parameter.
    Speculated,
}

impl Runs {
    fn trust(self) -> Trust {
        match self {
            Self::Executed => Trust::Executed,
            Self::Speculated => Trust::Speculated,
        }
    }
}

impl Query {
    /// Reads `func`, in linear time. Cranelift's mid-end is not run, so values keep their names.
    ///
    /// # Errors
    ///
    /// If the function does not pass Cranelift's verifier, or a hint does not fit it.
    pub fn new(func: &Function, isa: &dyn TargetIsa, hints: &Hints) -> Result<Self, Error> {
        cranelift_codegen::verify_function(func, isa)
            .map_err(cranelift_codegen::CodegenError::from)?;
        hints.validate(func)?;
        let mut query = Self {
            ctx: Context::new(),
            resolved: SecondaryMap::new(),
            given_insts: func.dfg.num_insts(),
            analysis: Analysis::default(),
        };
        if func.layout.entry_block().is_none() || !midend::is_editable(func) {
            return Ok(query);
        }

        let ctx = &mut query.ctx;
        ctx.func = func.clone();
        unshare_tables(&mut ctx.func);
        let mut assumptions = Assumptions::default();
        assumptions.plant_hints(&mut ctx.func, hints, &mut Hints::new());
        ctx.flowgraph();
        ctx.eliminate_unreachable_code(isa)?;
        let mut relations = Relations::new(&ctx.func, hints);
        relations.plant_on_values(ctx, &mut assumptions);
        ctx.remove_constant_phis(isa)?;
        for value in func.dfg.values() {
            query.resolved[value] = ctx.func.dfg.resolve_aliases(value).into();
        }
        ctx.func.dfg.resolve_all_aliases();

        let mut table = HintTable::default();
        table.compute(&ctx.func, hints, isa.endianness(), Motion::LoadsStay);
        assumptions.plant(&mut ctx.func, &table.assumed);
        relations.plant_on_fields(ctx, &table, isa.endianness(), &mut assumptions);

        let mut snapshot = Snapshot::default();
        snapshot.compute(&ctx.func);
        let options = analysis::Options {
            // Each question has a limit of its own, and takes no fuel from the next.
            config: &Config::default()
                .effort(Effort::Thorough)
                .fuel_per_inst(u32::MAX),
            isa,
            hints: &table,
        };
        query.analysis.compute(ctx, &snapshot, options);
        Ok(query)
    }

    /// What `value` may be just before `inst`.
    ///
    /// `None` if the value is no integer of up to 64 bits or is not defined there, if no path leads
    /// to the instruction, or if the function uses `get_exception_handler_address`.
    pub fn range(&mut self, value: Value, inst: Inst, runs: Runs) -> Option<ValueRange> {
        let site = self.site(inst)?;
        let vn = self.vn(value, inst)?;
        Some(ValueRange(self.analysis.range(
            vn,
            site.point,
            runs.trust(),
        )))
    }

    /// What `icmp cc a, b` would give just before `inst`, if that is proved. This also uses relations
    /// between values, so it knows more than their ranges show. Its work is bounded.
    ///
    /// `None` if it is not proved, if the types differ, or where [`Query::range`] gives `None`.
    pub fn compare(
        &mut self,
        cc: IntCC,
        a: Value,
        b: Value,
        inst: Inst,
        runs: Runs,
    ) -> Option<bool> {
        let site = self.site(inst)?;
        let (a, b) = (self.vn(a, inst)?, self.vn(b, inst)?);
        let (numbering, trust) = (self.analysis.numbering(), runs.trust());
        let atom = match numbering.constant(a) {
            _ if numbering[a].width != numbering[b].width => return None,
            Some(_) => Atom::Compare(cc.swap_args(), b, a),
            None => Atom::Compare(cc, a, b),
        };
        let by_ranges = self.analysis.atom_by_ranges(atom, site.point, trust);
        if by_ranges.is_some() || trust == Trust::Speculated {
            return by_ranges;
        }
        [(atom, true), (!atom, false)]
            .into_iter()
            .find_map(|(atom, answer)| {
                let proof = self.analysis.atom_by_relations(atom, site, Asker::Check);
                proof.is_ok().then_some(answer)
            })
    }

    fn site(&self, inst: Inst) -> Option<Site> {
        let block = self.ctx.func.layout.inst_block(inst)?;
        let point = self.analysis.points().before(inst);
        ((inst.as_u32() as usize) < self.given_insts).then_some(Site { point, block })
    }

    fn vn(&self, value: Value, inst: Inst) -> Option<ValueNumber> {
        let value = self.resolved[value].expand()?;
        // Only a value that is defined in a reachable block has one.
        let vn = self.analysis.numbering().of(value)?;
        is_defined_before(&self.ctx, value, inst).then_some(vn)
    }
}

/// What an integer may be. All of it holds at once.
///
/// It prints as what follows the value's name in a remark, such as `is in 0..=254`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueRange(Range);

impl ValueRange {
    /// Its least and greatest values, read as unsigned.
    pub fn unsigned(self) -> RangeInclusive<u64> {
        let interval = self.0.interval(Sign::Unsigned);
        interval.low as u64..=interval.high as u64
    }

    /// Its least and greatest values, read as signed.
    pub fn signed(self) -> RangeInclusive<i64> {
        let interval = self.0.interval(Sign::Signed);
        interval.low as i64..=interval.high as i64
    }

    /// The bits of its type that are always clear.
    pub fn known_zeros(self) -> u64 {
        self.0.known_zeros()
    }

    /// The bits that are always set.
    pub fn known_ones(self) -> u64 {
        self.0.known_ones()
    }

    /// Whether it may be any value of its type.
    pub fn is_full(self) -> bool {
        self.0.is_full()
    }
}

impl fmt::Display for ValueRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
