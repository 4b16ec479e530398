//! The walk that reads a function: a var for each integer value, and conditions for edges and traps.

mod memory;
mod operations;
mod outcomes;

use super::loads::{Epoch, Repeats};
use super::{Def, Essa, Point, ReadOptions, Scope, Var};
use crate::edges::outgoing;
use crate::facts::domain::Width;
use crate::listing::{Line, Listing};
use cranelift_codegen::ir::{Block, Function, Opcode, Value};

pub(super) fn read(essa: &mut Essa, func: &Function, listing: &Listing, options: ReadOptions<'_>) {
    let Some(entry) = func.layout.entry_block() else {
        return;
    };
    let everywhere = Scope {
        start: Point::default(),
        ..essa.flow.scope(entry)
    };
    let mut reader = Reader {
        essa,
        func,
        listing,
        options,
        everywhere,
        scope: everywhere,
        block_start: everywhere.start,
        epoch: Epoch::default(),
    };
    for bits in [8, 16, 32, 64] {
        reader.constant(Width::new(bits), 0);
    }
    for index in 0..reader.essa.flow.order().len() {
        reader.block(reader.essa.flow.order()[index]);
    }
    for param in listing.params().iter().filter(|param| !param.is_fixed) {
        reader.arguments(param.value, param.block);
    }
}

struct Reader<'a> {
    essa: &'a mut Essa,
    func: &'a Function,
    listing: &'a Listing,
    options: ReadOptions<'a>,
    everywhere: Scope,
    /// What the instruction or the parameters being read dominate.
    scope: Scope,
    block_start: Point,
    epoch: Epoch,
}

impl Reader<'_> {
    fn block(&mut self, block: Block) {
        let func = self.func;
        self.scope = self.essa.flow.scope(block);
        self.block_start = self.scope.start;
        if let Some(gate) = self.essa.flow.gate(block) {
            self.edge(
                gate.edge,
                Scope {
                    start: gate.point,
                    ..self.scope
                },
            );
        }
        self.params(block);
        if self.options.repeats == Repeats::All {
            self.enter_epoch(block);
        }
        for line in self.listing.lines_of(block) {
            self.scope.start = self.scope.start.next();
            if self.options.repeats == Repeats::All {
                self.note_write(line.inst);
            }
            self.line(line);
        }
        if self.options.repeats == Repeats::All {
            self.essa.loads.last_epochs[block] = self.epoch;
        }
        for (edge, target) in outgoing(func, block) {
            if !self.essa.flow.is_gate(edge, target) {
                let start = self.essa.flow.edge_point(edge, target);
                self.edge(
                    edge,
                    Scope {
                        start,
                        end: start.next(),
                    },
                );
            }
        }
    }

    fn params(&mut self, block: Block) {
        for &value in self.func.dfg.block_params(block) {
            let Some(width) = self.width(value) else {
                continue;
            };
            let copied = match self.listing.inputs(value) {
                Some(&[only]) => self.var(only),
                _ => None,
            };
            // It becomes a `Param` once its arguments have vars.
            let var = copied.unwrap_or_else(|| self.fresh(Def::Opaque, width));
            self.bind(value, var);
        }
    }

    fn arguments(&mut self, param: Value, block: Block) -> Option<()> {
        let args = self.listing.inputs(param).filter(|args| args.len() > 1)?;
        let vars = &mut self.essa.vars;
        let (var, start) = (vars.of(param)?, vars.args.len());
        for &arg in args {
            vars.args.push(vars.of(arg)?);
        }
        vars.redefine(var, Def::Param(block, start as u32));
        Some(())
    }

    fn line(&mut self, line: &Line) {
        let (mut first, mut second) = (None, None);
        if let Some(result) = line.result.expand()
            && let Some(width) = self.width(result)
        {
            if let Some(defined) = self.define(line.inst, width) {
                (first, second) = (Some(defined.0), defined.1);
            }
            let var = first.unwrap_or_else(|| self.unknown(line.opcode, width));
            self.bind(result, var);
        }
        if line.has_more_results {
            for &result in &self.func.dfg.inst_results(line.inst)[1..] {
                if let (var, Some(width)) = (second.take(), self.width(result)) {
                    let var = var.unwrap_or_else(|| self.unknown(line.opcode, width));
                    self.bind(result, var);
                }
            }
        }
        if line.opcode.can_trap() {
            self.passed(line.inst, first);
        }
    }

    /// The var of a result that is not followed.
    fn unknown(&mut self, opcode: Opcode, width: Width) -> Var {
        let is_flag = matches!(
            opcode,
            Opcode::Icmp | Opcode::Fcmp | Opcode::VanyTrue | Opcode::VallTrue
        );
        self.fresh(if is_flag { Def::Flag } else { Def::Opaque }, width)
    }

    fn constant(&mut self, width: Width, pattern: u64) -> Var {
        self.essa
            .vars
            .numbered(Def::Const(pattern & width.mask()), width, self.everywhere)
    }

    fn numbered(&mut self, def: Def, width: Width) -> Var {
        self.essa.vars.numbered(def, width, self.scope)
    }

    fn fresh(&mut self, def: Def, width: Width) -> Var {
        self.essa.vars.fresh(def, width, self.scope)
    }

    fn bind(&mut self, value: Value, var: Var) {
        self.essa.vars.bind(value, var);
        self.essa.vars.name(var, value, self.scope.start);
    }

    fn var(&self, value: Value) -> Option<Var> {
        self.essa.vars.of(value)
    }

    fn width(&self, value: Value) -> Option<Width> {
        Width::of(self.func.dfg.value_type(value))
    }
}
