//! The walk that builds the eSSA table: a value number for each integer value, and conditions for edges and traps.
//!
//! It takes the blocks in preorder of the dominator tree, so an operand is numbered before its use. Only the
//! arguments of a loop's parameters may come later, and they are filled in at the end. A parameter with one
//! incoming edge has the number of its argument.
//!
//! ```text
//! jump block1(v0)
//! block1(v1):         ; the number of v0
//! ```
//!
//! An instruction that it does not know gives an opaque value, which is always sound. Each is read once.

mod memory;
mod operations;
mod outcomes;

use super::{Def, Essa, ReadOptions, ValueNumber};
use crate::clif::edges::outgoing;
use crate::clif::points::{Point, Scope};
use crate::clif::snapshot::{InstInfo, Snapshot};
use crate::domain::Width;
use cranelift_codegen::ir::{Block, Function, Opcode, Value};

pub(super) fn read(
    essa: &mut Essa,
    func: &Function,
    snapshot: &Snapshot,
    options: ReadOptions<'_>,
) {
    let Some(entry) = func.layout.entry_block() else {
        return;
    };
    let everywhere = Scope {
        start: Point::default(),
        ..essa.points.scope(entry)
    };
    let mut reader = Reader {
        essa,
        func,
        snapshot,
        options,
        everywhere,
        scope: everywhere,
        block_start: everywhere.start,
    };
    for bits in [8, 16, 32, 64] {
        reader.constant(Width::new(bits), 0);
    }
    for index in 0..reader.essa.points.order().len() {
        reader.block(reader.essa.points.order()[index]);
    }
    for param in snapshot.params().iter().filter(|param| !param.is_fixed) {
        if reader.essa.points.is_header(param.block) {
            reader.arguments(param.value, param.block);
        }
    }
}

struct Reader<'a> {
    essa: &'a mut Essa,
    func: &'a Function,
    snapshot: &'a Snapshot,
    options: ReadOptions<'a>,
    everywhere: Scope,
    /// What the instruction or the parameters being read dominate.
    scope: Scope,
    block_start: Point,
}

impl Reader<'_> {
    fn block(&mut self, block: Block) {
        let func = self.func;
        self.scope = self.essa.points.scope(block);
        self.block_start = self.scope.start;
        if let Some(gate) = self.essa.points.gate(block) {
            self.edge(
                gate.edge,
                Scope {
                    start: gate.point,
                    ..self.scope
                },
            );
        }
        self.params(block);
        for info in self.snapshot.insts_of(block) {
            self.scope.start = self.scope.start.next();
            self.inst(info);
        }
        for (edge, target) in outgoing(func, block) {
            if !self.essa.points.is_gate(edge, target) {
                let start = self.essa.points.edge_point(edge, target);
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
            let copied = match self.snapshot.inputs(value) {
                Some(&[only]) => self.vn(only),
                _ => None,
            };
            // It becomes a `Param` once its arguments have value numbers.
            let vn = copied.unwrap_or_else(|| self.fresh(Def::Opaque, width));
            self.bind(value, vn);
            if copied.is_none() && self.essa.first_params[block].is_none() {
                self.essa.first_params[block] = vn.into();
            }
            if copied.is_none() && !self.essa.points.is_header(block) {
                self.arguments(value, block);
            }
        }
    }

    /// Makes a `Param` of a block's parameter, if it is an integer and the block has several in-edges.
    fn arguments(&mut self, param: Value, block: Block) {
        let numbering = &mut self.essa.numbering;
        let is_header = self.essa.points.is_header(block);
        // On a join's edge, only the outcome of a `try_call` stands as the parameter itself.
        let args = (self.snapshot.inputs(param))
            .filter(|args| args.len() > 1 && (is_header || !args.contains(&param)));
        let (Some(args), Some(vn)) = (args, numbering.of(param)) else {
            return;
        };
        let start = numbering.args.len() as u32;
        for &arg in args {
            let Some(arg) = numbering.of(arg) else {
                return;
            };
            numbering.args.push(arg);
        }
        let is_tag = !is_header && self.essa.may_be_tag(self.essa.numbering.args(start));
        self.essa.numbering.make_param(vn, block, start, is_tag);
    }

    fn inst(&mut self, info: &InstInfo) {
        let mut defined = None;
        if let Some(result) = info.result.expand()
            && let Some(width) = self.width(result)
        {
            defined = self.define(info.inst, width);
            let vn = defined.map_or_else(|| self.unknown(info.opcode, width), |(first, _)| first);
            self.bind(result, vn);
        }
        if info.has_more_results {
            let mut second = defined.and_then(|(_, second)| second);
            for &result in &self.func.dfg.inst_results(info.inst)[1..] {
                let vn = second.take();
                if let Some(width) = self.width(result) {
                    let vn = vn.unwrap_or_else(|| self.unknown(info.opcode, width));
                    self.bind(result, vn);
                }
            }
        }
        if info.opcode.can_trap() {
            self.passed(info.inst, defined.map(|(first, _)| first));
        }
    }

    /// The value number of a result that is not followed.
    fn unknown(&mut self, opcode: Opcode, width: Width) -> ValueNumber {
        let is_flag = matches!(
            opcode,
            Opcode::Icmp | Opcode::Fcmp | Opcode::VanyTrue | Opcode::VallTrue
        );
        self.fresh(if is_flag { Def::Flag } else { Def::Opaque }, width)
    }

    fn constant(&mut self, width: Width, pattern: u64) -> ValueNumber {
        self.essa
            .numbering
            .numbered(Def::Const(pattern & width.mask()), width, self.everywhere)
    }

    fn numbered(&mut self, def: Def, width: Width) -> ValueNumber {
        self.essa.numbering.numbered(def, width, self.scope)
    }

    fn fresh(&mut self, def: Def, width: Width) -> ValueNumber {
        self.essa.numbering.fresh(def, width, self.scope)
    }

    fn bind(&mut self, value: Value, vn: ValueNumber) {
        self.essa.numbering.bind(value, vn);
        self.essa.numbering.name(vn, value, self.scope.start);
    }

    fn vn(&self, value: Value) -> Option<ValueNumber> {
        self.essa.numbering.of(value)
    }

    fn width(&self, value: Value) -> Option<Width> {
        Width::of(self.func.dfg.value_type(value))
    }
}
