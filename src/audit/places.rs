//! Where code goes that is to run at a point.

use crate::edges::{Edge, outgoing};
use crate::edit::before;
use crate::essa::{Flow, Point};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
enum Place {
    Before(Inst),
    /// It gets a block when it is first needed.
    On(Edge),
}

pub(crate) struct Places(FxHashMap<Point, Place>);

impl Places {
    pub fn new(func: &Function, flow: &Flow) -> Self {
        let mut places = FxHashMap::default();
        for &block in flow.order() {
            places.extend(
                func.layout
                    .block_insts(block)
                    .map(|inst| (flow.before(inst), Place::Before(inst))),
            );
            for (edge, target) in outgoing(func, block) {
                // The other branches show nothing on their edges.
                let shows = matches!(
                    func.dfg.insts[edge.branch].opcode(),
                    Opcode::Brif | Opcode::BrTable
                );
                let place = if shows {
                    Place::On(edge)
                } else {
                    Place::Before(edge.branch)
                };
                places.insert(flow.edge_point(edge, target), place);
            }
            places.extend(
                func.layout
                    .first_inst(block)
                    .map(|first| (flow.scope(block).start, Place::Before(first))),
            );
        }
        Self(places)
    }

    pub(super) fn cursor<'f>(&mut self, func: &'f mut Function, point: Point) -> FuncCursor<'f> {
        let inst = match self.0[&point] {
            Place::Before(inst) => inst,
            Place::On(edge) => edge.split(func).1,
        };
        self.0.insert(point, Place::Before(inst));
        before(func, inst)
    }
}
