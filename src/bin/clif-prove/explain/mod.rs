//! `clif-prove explain`: the remarks of the pass, told in terms of the input's own lines.
//!
//! The mid-end replaces instructions, but carries their source locations over. So the pass is run
//! on a copy in which each instruction's location is its number.

mod brief;
mod entry;
mod html;
mod json;
mod loops;
mod text;

pub use brief::Brief;

use crate::pipeline;
use crate::source::{Source, Unit};
use anyhow::Result;
use clif_prove::{
    CheckKind, Config, Count, Evidence, ExtensionRemark, Optimizer, Outcome, Remedy, Report, Tally,
};
use clif_prove_jit::number_instructions;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, SourceLoc};
use cranelift_codegen::isa::TargetIsa;
use std::collections::HashSet;
use std::fmt::Display;

pub struct Explanation<'a> {
    file: &'a str,
    functions: Vec<Explained<'a>>,
}

pub struct Explained<'a> {
    file: &'a str,
    unit: &'a Unit,
    tally: Tally,
    ran_out_of_fuel: bool,
    checks: Vec<Check>,
    paid_extensions: Count,
    extensions: Vec<Extension>,
    loops: Vec<loops::Loop>,
}

/// An instruction of the input or, without a line, one that the mid-end made.
struct Site {
    line: Option<usize>,
    text: String,
    srcloc: SourceLoc,
    /// How many loops of the input hold it.
    loop_depth: usize,
}

struct Check {
    site: Site,
    kind: CheckKind,
    verdict: Verdict,
    condition: String,
    facts: Vec<(String, Option<Site>)>,
    causes: Vec<(String, Option<Site>)>,
    remedy: Option<Remedy>,
    first_trip_of: Option<Block>,
}

struct Extension {
    site: Site,
    remark: ExtensionRemark,
    obstacles: Vec<(String, Option<Site>)>,
}

#[derive(Clone, Copy)]
enum Verdict {
    Pass(Outcome),
    MidEndRemoved,
    /// It is gone, but the mid-end made a check of the same kind with no source location.
    MidEndReplaced,
}

pub fn file<'a>(
    source: &'a Source,
    config: &Config,
    total: &mut Report,
) -> Result<Explanation<'a>> {
    let isa = &**source.header.main_target();
    source.verify(isa)?;
    let explain = |unit: &'a Unit| {
        function(source, unit, config, isa, total).map_err(|error| source.error(unit.line, error))
    };
    Ok(Explanation {
        file: &source.name,
        functions: source.units.iter().map(explain).collect::<Result<_>>()?,
    })
}

pub fn function<'a>(
    source: &'a Source,
    unit: &'a Unit,
    config: &Config,
    isa: &dyn TargetIsa,
    total: &mut Report,
) -> Result<Explained<'a>> {
    let numbered = number_instructions(&unit.func);
    let mut optimizer = Optimizer::new(config.clone().remarks(true));
    let (_, report) = pipeline::optimize(&mut optimizer, &numbered, &unit.hints, isa)?;
    source.warn_of_unmatched(unit, &report);
    let stock = pipeline::stock(numbered, isa)?;

    let mut input = Context::for_function(unit.func.clone());
    input.flowgraph();
    input.compute_loop_analysis();

    let site = |inst: Inst| Site {
        loop_depth: (unit.func.layout.inst_block(inst))
            .map_or(0, |block| input.loop_analysis.loop_level(block).level()),
        line: Some(unit.line_of(inst)),
        text: Vec::from_iter(source.code(unit.line_of(inst)).split_whitespace()).join(" "),
        srcloc: unit.func.srcloc(inst),
    };
    let place = |inst, srcloc, what: &dyn Display| {
        (unit.numbered(srcloc)).map_or_else(|| new_site(&stock, inst, what), site)
    };
    let placed = |facts: &[Evidence]| {
        let place = |fact: &Evidence| (fact.text.clone(), unit.numbered(fact.srcloc).map(site));
        facts.iter().map(place).collect()
    };
    let remarked = report.remarks().iter().map(|remark| Check {
        site: place(remark.inst, remark.srcloc, &remark.kind),
        kind: remark.kind,
        verdict: Verdict::Pass(remark.outcome),
        condition: remark.condition.clone(),
        facts: placed(&remark.facts),
        causes: placed(&remark.causes),
        remedy: remark.remedy.clone(),
        first_trip_of: remark.first_trip_of,
    });
    let vanished = vanished_checks(unit, &stock).map(|(inst, kind, verdict)| Check {
        site: site(inst),
        kind,
        verdict,
        condition: String::new(),
        causes: Vec::new(),
        remedy: None,
        first_trip_of: None,
        facts: Vec::new(),
    });
    let mut checks: Vec<_> = remarked.chain(vanished).collect();
    checks.sort_by_key(|check| {
        (
            check.site.line.unwrap_or(usize::MAX),
            check.first_trip_of.is_none(),
        )
    });
    let extensions = report.extension_remarks().iter().map(|remark| Extension {
        site: place(remark.inst, remark.srcloc, &"extension"),
        remark: remark.clone(),
        obstacles: placed(&remark.obstacles),
    });
    let mut extensions: Vec<_> = extensions.collect();
    extensions.sort_by_key(|extension| extension.site.line.unwrap_or(usize::MAX));

    let explained = Explained {
        file: &source.name,
        unit,
        tally: report.checks(),
        ran_out_of_fuel: report.ran_out_of_fuel(),
        checks,
        paid_extensions: report.paid_extensions(),
        extensions,
        loops: loops::of(unit, &report),
    };
    *total += report;
    Ok(explained)
}

fn new_site(stock: &Function, inst: Inst, what: &dyn Display) -> Site {
    Site {
        line: None,
        loop_depth: 0,
        text: match stock.dfg.inst_is_valid(inst) {
            true => stock.dfg.display_inst(inst).to_string(),
            false => what.to_string(),
        },
        srcloc: SourceLoc::default(),
    }
}

/// The checks of the input that `stock`, the output of the mid-end, no longer has.
fn vanished_checks(
    unit: &Unit,
    stock: &Function,
) -> impl Iterator<Item = (Inst, CheckKind, Verdict)> {
    let mut survivors = HashSet::new();
    let mut new_kinds = HashSet::new();
    for (inst, kind) in checks_of(stock) {
        match unit.numbered(stock.srcloc(inst)) {
            Some(original) => survivors.insert(original),
            None => new_kinds.insert(kind),
        };
    }
    let gone = checks_of(&unit.func).filter(move |(inst, _)| !survivors.contains(inst));
    gone.map(move |(inst, kind)| match new_kinds.contains(&kind) {
        true => (inst, kind, Verdict::MidEndReplaced),
        false => (inst, kind, Verdict::MidEndRemoved),
    })
}

fn checks_of(func: &Function) -> impl Iterator<Item = (Inst, CheckKind)> {
    let Function { stencil, .. } = func;
    let (dfg, layout) = (&stencil.dfg, &stencil.layout);
    let ends_in_trap = move |block| {
        let last = layout.last_inst(block);
        last.is_some_and(|last| dfg.insts[last].opcode() == Opcode::Trap)
    };
    let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    insts.filter_map(move |inst| {
        let data = &dfg.insts[inst];
        let targets = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let mut targets = targets.iter().map(|call| call.block(&dfg.value_lists));
        let kind = match data.opcode() {
            Opcode::Trapz | Opcode::Trapnz => CheckKind::Trap,
            Opcode::UaddOverflowTrap => CheckKind::OverflowTrap,
            Opcode::SelectSpectreGuard => CheckKind::SpectreGuard,
            Opcode::Brif if targets.any(ends_in_trap) => CheckKind::BranchToTrap,
            _ => return None,
        };
        Some((inst, kind))
    })
}

impl Verdict {
    fn is_removed(self) -> bool {
        match self {
            Self::Pass(outcome) => outcome.is_removed(),
            Self::MidEndRemoved | Self::MidEndReplaced => true,
        }
    }
}
