//! Where a precheck gets the values that a loop does not change.

use super::bodies::Body;
use super::opening::OpeningStep;
use crate::analysis::memory::PlaceId;
use crate::analysis::ssa::{Def, Essa, ValueNumber};
use crate::clif::points::Point;
use crate::domain::{BinaryOp, Sign, UnaryOp};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;

/// How many levels of operations are computed again.
const MAX_DEPTH: u8 = 4;
/// How many of the hinted loads above a loop are looked at.
const MAX_EARLIER_LOADS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum ValueSource {
    Constant(u64),
    /// The low bits of a value that is defined above the loop.
    Above(Value),
    /// The low bits of the result of this step of the opening.
    Opening(usize, Value),
    /// An operation on value numbers that have sources.
    Computed(Opcode),
}

pub(super) struct Sources {
    way_in: Point,
    places: FxHashMap<PlaceId, ValueSource>,
    /// The `readonly` loads of the opening, each with its address.
    readonly: FxHashMap<ValueNumber, (ValueSource, ValueNumber)>,
}

impl Sources {
    pub fn new(func: &Function, essa: &Essa, body: &Body, opening: &[OpeningStep]) -> Self {
        let mut sources = Self {
            way_in: essa.points.edge_point(body.entry, body.region.header),
            places: FxHashMap::default(),
            readonly: FxHashMap::default(),
        };
        let (hinted, way_in) = (&essa.loads.hinted, sources.way_in);
        let point = |&(load, _): &(Inst, PlaceId)| essa.points.before(load);
        let above = hinted.partition_point(|load| point(load) < way_in);
        // The newest load of a place is the best, as it may have grown.
        for &(load, place) in &hinted[above.saturating_sub(MAX_EARLIER_LOADS)..above] {
            let block = func.layout.inst_block(load);
            if block.is_some_and(|block| essa.points.scope(block).contains(way_in)) {
                sources
                    .places
                    .insert(place, ValueSource::Above(func.dfg.first_result(load)));
            }
        }
        for (index, step) in opening.iter().enumerate().rev() {
            let OpeningStep::Compute(inst) = *step else {
                continue;
            };
            let InstructionData::Load { flags, arg, .. } = func.dfg.insts[inst] else {
                continue;
            };
            let value = func.dfg.first_result(inst);
            let source = ValueSource::Opening(index, value);
            if let Ok(found) = hinted.binary_search_by_key(&essa.points.before(inst), point) {
                let place = hinted[found].1;
                if sources.has(essa, essa.loads.places[place].address, MAX_DEPTH) {
                    sources.places.insert(place, source);
                }
            } else if func.dfg.mem_flags[flags].readonly()
                && let Some((vn, address)) = essa.numbering.of(value).zip(essa.numbering.of(arg))
            {
                sources.readonly.insert(vn, (source, address));
            }
        }
        sources
    }

    pub fn of_place(&self, place: PlaceId) -> Option<ValueSource> {
        self.places.get(&place).copied()
    }

    pub fn of_vn(&self, essa: &Essa, vn: ValueNumber) -> Option<ValueSource> {
        self.find(essa, vn, MAX_DEPTH)
    }

    fn has(&self, essa: &Essa, vn: ValueNumber, depth: u8) -> bool {
        self.find(essa, vn, depth).is_some()
    }

    fn find(&self, essa: &Essa, vn: ValueNumber, depth: u8) -> Option<ValueSource> {
        let data = &essa.numbering[vn];
        let above = data
            .value
            .expand()
            .filter(|_| !data.is_lifted && data.scope.contains(self.way_in));
        match (data.def, above) {
            (Def::Const(pattern), _) => Some(ValueSource::Constant(pattern)),
            (_, Some(value)) => Some(ValueSource::Above(value)),
            (Def::Load(place), _) if data.is_lifted => self.of_place(place),
            (def, _) => {
                let has = |operand| depth > 0 && self.has(essa, operand, depth - 1);
                match self.readonly.get(&vn) {
                    Some(&(source, address)) => has(address).then_some(source),
                    None => opcode(def)
                        .filter(|_| def.operands().all(has))
                        .map(ValueSource::Computed),
                }
            }
        }
    }
}

/// The instruction for a definition, if it is cheap and cannot trap.
fn opcode(def: Def) -> Option<Opcode> {
    use Sign::{Signed, Unsigned};
    Some(match def {
        Def::Unary(UnaryOp::Extend(Unsigned), _) => Opcode::Uextend,
        Def::Unary(UnaryOp::Extend(Signed), _) => Opcode::Sextend,
        Def::Unary(UnaryOp::Reduce, _) => Opcode::Ireduce,
        Def::Binary(op, ..) => match op {
            BinaryOp::Wrapping(op) => op.opcode(),
            BinaryOp::And => Opcode::Band,
            BinaryOp::Or => Opcode::Bor,
            BinaryOp::Xor => Opcode::Bxor,
            BinaryOp::Shl => Opcode::Ishl,
            BinaryOp::Shr(Unsigned) => Opcode::Ushr,
            BinaryOp::Shr(Signed) => Opcode::Sshr,
            BinaryOp::Min(Unsigned) => Opcode::Umin,
            BinaryOp::Min(Signed) => Opcode::Smin,
            BinaryOp::Max(Unsigned) => Opcode::Umax,
            BinaryOp::Max(Signed) => Opcode::Smax,
            _ => return None,
        },
        _ => return None,
    })
}
