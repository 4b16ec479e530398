//! Refuses hints that do not fit their function, before anything is changed.

use super::{Bound, Callee, HintError, Hints, Place, Relation, Root, ValueHint};
use crate::clif::values::home;
use cranelift_codegen::ir::{ExternalName, FuncRef, Function, SigRef, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::collections::BTreeSet;

/// The signatures with which a function declares each name.
type Declarations = OnceCell<FxHashMap<Callee, BTreeSet<SigRef>>>;

/// The longest chain of pointers that a place may name.
pub(crate) const MAX_DEREFS: usize = 8;

pub(super) fn refuse<T>(message: String) -> Result<T, HintError> {
    Err(HintError(message))
}

impl Hints {
    pub(crate) fn validate(&self, func: &Function) -> Result<(), HintError> {
        self.validate_with(func, &OnceCell::new())
    }

    /// `named` keeps the function's declarations from one call to the next.
    pub(super) fn validate_with(
        &self,
        func: &Function,
        named: &Declarations,
    ) -> Result<(), HintError> {
        for (value, hint) in &self.values {
            hint.validate(value_type(func, *value)?)?;
        }
        for load in &self.loads {
            load.value.validate(load.ty)?;
            load.place.validate(func)?;
        }
        self.space.validate(func)?;
        let mut callees = Callees {
            func,
            named,
            types: FxHashMap::default(),
        };
        for callee in &self.write_nothing {
            callees.check_declared(callee)?;
        }
        for (callee, index, hint) in &self.results {
            for [ty, _] in callees.types(callee, *index, None)? {
                hint.validate(ty)?;
            }
        }
        for relation in &self.relations {
            relation.validate(&mut callees)?;
        }
        Ok(())
    }
}

/// The types of a result and of an argument, in each signature that a callee is declared with.
type CallTypes = SmallVec<[[Type; 2]; 1]>;

struct Callees<'a> {
    func: &'a Function,
    named: &'a Declarations,
    /// Many declarations may share a name, and many hints a result, so each is looked at once.
    types: FxHashMap<(&'a Callee, usize, Option<usize>), CallTypes>,
}

impl<'a> Callees<'a> {
    fn check_declared(&self, callee: &Callee) -> Result<(), HintError> {
        match *callee {
            Callee::Declared(func_ref) if signature(self.func, func_ref).is_none() => {
                refuse(format!("the function declares no {func_ref}"))
            }
            _ => Ok(()),
        }
    }

    /// With no `argument`, each pair has the result's type twice.
    fn types(
        &mut self,
        callee: &'a Callee,
        result: usize,
        argument: Option<usize>,
    ) -> Result<CallTypes, HintError> {
        self.check_declared(callee)?;
        if let Some(known) = self.types.get(&(callee, result, argument)) {
            return Ok(known.clone());
        }
        let func = self.func;
        let signatures = match callee {
            Callee::Declared(func_ref) => signature(func, *func_ref).into_iter().collect(),
            Callee::Named(_) => {
                let named = self.named.get_or_init(|| signatures_by_name(func));
                named.get(callee).cloned().unwrap_or_default()
            }
        };
        let mut types = CallTypes::new();
        for signature in signatures.into_iter().map(|id| &func.dfg.signatures[id]) {
            let Some(returned) = signature.returns.get(result) else {
                return refuse(format!("{callee} has no result {result}"));
            };
            let mut pair = [returned.value_type; 2];
            if let Some(index) = argument {
                let Some(passed) = signature.params.get(index) else {
                    return refuse(format!("{callee} has no argument {index}"));
                };
                pair[1] = passed.value_type;
            }
            if !types.contains(&pair) {
                types.push(pair);
            }
        }
        self.types.insert((callee, result, argument), types.clone());
        Ok(types)
    }
}

impl Relation {
    fn validate<'a>(&'a self, callees: &mut Callees<'a>) -> Result<(), HintError> {
        let func = callees.func;
        let check_types = |[a, b]: [Type; 2]| {
            check_integer(a)?;
            if a != b {
                return refuse(format!("`{self}` compares an {a} with an {b}"));
            }
            Ok(())
        };
        match self {
            Self::Values { values: [a, b], .. } if a == b => {
                refuse(format!("`{self}` names one value twice"))
            }
            Self::Values { values: [a, b], .. } => {
                check_types([value_type(func, *a)?, value_type(func, *b)?])
            }
            Self::Call {
                callee,
                result,
                argument,
                ..
            } => {
                let types = callees.types(callee, *result, Some(*argument))?;
                types.into_iter().try_for_each(check_types)
            }
            Self::Fields {
                ty, places: [a, b], ..
            } => {
                check_integer(*ty)?;
                a.validate(func)?;
                b.validate(func)?;
                match (a.root, b.root) {
                    _ if a == b => refuse(format!("`{self}` names one field twice")),
                    (Root::Param(first), Root::Param(second)) if first != second => refuse(
                        format!("`{self}` starts at two parameters, and so at two objects"),
                    ),
                    _ => Ok(()),
                }
            }
        }
    }
}

impl Place {
    pub(super) fn validate(&self, func: &Function) -> Result<(), HintError> {
        if self.derefs.len() > MAX_DEREFS {
            return refuse(format!("a place may have at most {MAX_DEREFS} derefs"));
        }
        match self.root {
            Root::Param(index) if index >= func.signature.params.len() => {
                refuse(format!("the function has no parameter {index}"))
            }
            _ => Ok(()),
        }
    }
}

/// As with values, the reader pads the table of declarations; its placeholders have no signature.
fn signature(func: &Function, func_ref: FuncRef) -> Option<SigRef> {
    let signature = func.dfg.ext_funcs.get(func_ref)?.signature;
    func.dfg.signatures.is_valid(signature).then_some(signature)
}

fn signatures_by_name(func: &Function) -> FxHashMap<Callee, BTreeSet<SigRef>> {
    let mut named = FxHashMap::<_, BTreeSet<_>>::default();
    for func_ref in func.dfg.ext_funcs.keys() {
        if let Some(signature) = signature(func, func_ref)
            && let Some(name) = Callee::naming(func, func_ref).nth(1)
        {
            named.entry(name).or_default().insert(signature);
        }
    }
    named
}

fn value_type(func: &Function, value: Value) -> Result<Type, HintError> {
    // The reader fills gaps in the numbering with placeholders, on which other queries panic.
    if !func.dfg.value_is_valid_for_parser(value) || home(func, value).is_none() {
        return refuse(format!("the function defines no value {value}"));
    }
    Ok(func.dfg.value_type(value))
}

fn check_integer(ty: Type) -> Result<(), HintError> {
    if !ty.is_int() || ty.bits() > 64 {
        return refuse(format!(
            "hints are for integers of up to 64 bits, not for {ty}"
        ));
    }
    Ok(())
}

impl Callee {
    /// The ways to name a declared function: by its declaration, and then by its name if it has one.
    pub(crate) fn naming(func: &Function, func_ref: FuncRef) -> impl Iterator<Item = Self> {
        let name = match func.dfg.ext_funcs[func_ref].name {
            ExternalName::User(name) => func.params.user_named_funcs().get(name).cloned(),
            _ => None,
        };
        std::iter::once(Self::Declared(func_ref)).chain(name.map(Self::Named))
    }
}

impl ValueHint {
    fn validate(&self, ty: Type) -> Result<(), HintError> {
        check_integer(ty)?;
        let unused = 64 - ty.bits();
        for bound in &self.bounds {
            let (is_empty, fits) = match bound {
                Bound::Unsigned(range) => (range.is_empty(), *range.end() <= u64::MAX >> unused),
                Bound::Signed(range) => (
                    range.is_empty(),
                    *range.start() >= i64::MIN >> unused && *range.end() <= i64::MAX >> unused,
                ),
                Bound::Nonzero => (false, true),
            };
            if is_empty {
                return refuse(format!("`{bound}` is empty"));
            }
            if !fits {
                return refuse(format!("`{bound}` does not fit in {ty}"));
            }
        }
        Ok(())
    }
}
