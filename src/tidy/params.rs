//! Removes block parameters.

use crate::edges::{Arguments, Incoming};
use crate::edit::Aliases;
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Value};
use smallvec::SmallVec;

/// Each round goes through the parameters that are left, in turn forwards and backwards.
const MAX_ROUNDS: usize = 8;

/// Keeps the parameters that pass the test, and their arguments. The others are left undefined.
pub(super) fn retain(
    func: &mut Function,
    incoming: &Incoming,
    block: Block,
    keep: impl Fn(Value) -> bool,
) {
    if func
        .dfg
        .block_params(block)
        .iter()
        .all(|&param| keep(param))
    {
        return;
    }
    let params = SmallVec::<[Value; 16]>::from_slice(func.dfg.block_params(block));
    for edge in incoming.of(block) {
        let kept: SmallVec<[_; 16]> = edge
            .args(func)
            .zip(&params)
            .filter(|&(_, &param)| keep(param))
            .map(|(arg, _)| arg)
            .collect();
        edge.set_args(func, kept);
    }
    func.dfg
        .detach_block_params(block)
        .clear(&mut func.dfg.value_lists);
    params
        .into_iter()
        .filter(|&param| keep(param))
        .for_each(|param| func.dfg.attach_block_param(block, param));
}

/// A parameter that is passed nothing but itself and one other value is that value, which is
/// defined on every way to the block and so dominates it.
#[derive(Default)]
pub(super) struct Copies {
    copied: SecondaryMap<Value, PackedOption<Value>>,
    candidates: Vec<Value>,
    found: Vec<Value>,
}

impl Copies {
    pub fn remove(
        &mut self,
        func: &mut Function,
        postorder: &[Block],
        incoming: &Incoming,
        arguments: &Arguments,
        aliases: &mut Aliases,
    ) {
        self.copied.clear();
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.clear();
        candidates.extend(
            postorder
                .iter()
                .rev()
                .flat_map(|&block| func.dfg.block_params(block)),
        );
        for _ in 0..MAX_ROUNDS {
            let before = candidates.len();
            candidates.retain(|&param| self.find_copied(param, arguments).is_none());
            if candidates.len() == before {
                break;
            }
            candidates.reverse();
        }
        self.candidates = candidates;
        if self.found.is_empty() {
            return;
        }
        for &block in postorder {
            retain(func, incoming, block, |param| self.copied[param].is_none());
        }
        while let Some(param) = self.found.pop() {
            let original = self.original(param);
            aliases.make(func, param, original);
        }
    }

    fn find_copied(&mut self, param: Value, arguments: &Arguments) -> Option<Value> {
        let mut only = None;
        for arg in arguments.of(param) {
            let arg = self.original(arg?);
            if arg != param && only.replace(arg).is_some_and(|other| other != arg) {
                return None;
            }
        }
        self.copied[param] = only?.into();
        self.found.push(param);
        only
    }

    /// Follows copies to their end, and halves the way for next time.
    fn original(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.copied[value].expand() {
            let after = self.copied[next].expand().unwrap_or(next);
            self.copied[value] = after.into();
            value = after;
        }
        value
    }
}
