//! Removes block parameters.

use crate::clif::edges::Incoming;
use crate::clif::snapshot::Snapshot;
use crate::rewrite::{Aliases, shorten};
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Value};
use smallvec::SmallVec;

/// Each round goes through the parameters that are left, in turn forwards and backwards.
const MAX_ROUNDS: usize = 8;

/// Keeps the parameters that pass the test, and their arguments. The others are left undefined.
pub(super) fn retain(func: &mut Function, snapshot: &Snapshot, keep: impl Fn(Value) -> bool) {
    for params in snapshot.params().chunk_by(|a, b| a.block == b.block) {
        if !params.iter().all(|param| keep(param.value)) {
            retain_in(func, &snapshot.incoming, params[0].block, &keep);
        }
    }
}

fn retain_in(func: &mut Function, incoming: &Incoming, block: Block, keep: impl Fn(Value) -> bool) {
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
pub(super) struct CopyParams {
    copied: SecondaryMap<Value, PackedOption<Value>>,
    candidates: Vec<Value>,
    found: Vec<Value>,
    /// The values that have taken the place of parameters, in any call so far.
    pub originals: Vec<Value>,
}

impl CopyParams {
    /// Says whether the rounds were enough.
    pub fn remove(
        &mut self,
        func: &mut Function,
        snapshot: &mut Snapshot,
        aliases: &mut Aliases,
    ) -> bool {
        self.copied.clear();
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.clear();
        let params = snapshot.params().iter().filter(|param| !param.is_fixed);
        candidates.extend(params.map(|param| param.value));
        let is_done = (0..MAX_ROUNDS).any(|_| {
            let before = candidates.len();
            candidates.retain(|&param| !self.note_if_copy(func, param, snapshot));
            candidates.reverse();
            candidates.len() == before
        });
        self.candidates = candidates;
        if self.found.is_empty() {
            return is_done;
        }
        let is_kept = |param| self.copied[param].is_none();
        retain(func, snapshot, is_kept);
        snapshot.retain_params(is_kept);
        while let Some(param) = self.found.pop() {
            let original = self.original(param);
            aliases.make(func, param, original);
            self.originals.push(original);
        }
        is_done
    }

    /// Says whether `param` is a copy, and if so records of what.
    fn note_if_copy(&mut self, func: &mut Function, param: Value, snapshot: &Snapshot) -> bool {
        let mut only = None;
        for &arg in snapshot.inputs(param).unwrap_or_default() {
            let arg = self.original(shorten(func, arg));
            if arg != param && only.replace(arg).is_some_and(|other| other != arg) {
                return false;
            }
        }
        let Some(original) = only else {
            return false;
        };
        self.copied[param] = original.into();
        self.found.push(param);
        true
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
