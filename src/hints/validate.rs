//! Refuses hints that do not fit their function, before anything is changed.

use super::{Bound, Callee, HintError, Hints, Root, ValueHint};
use crate::values::home;
use cranelift_codegen::ir::{ExternalName, FuncRef, Function, Type, Value};

/// The longest chain of pointers that a place may name.
pub(crate) const MAX_DEREFS: usize = 8;

pub(super) fn refuse<T>(message: String) -> Result<T, HintError> {
    Err(HintError(message))
}

impl Hints {
    pub(crate) fn validate(&self, func: &Function) -> Result<(), HintError> {
        for (value, hint) in &self.values {
            if !is_defined(func, *value) {
                return refuse(format!("the function defines no value {value}"));
            }
            hint.validate(func.dfg.value_type(*value))?;
        }
        for load in &self.loads {
            load.value.validate(load.ty)?;
            if load.place.derefs.len() > MAX_DEREFS {
                return refuse(format!("a place may have at most {MAX_DEREFS} derefs"));
            }
            if let Root::Param(index) = load.place.root
                && index >= func.signature.params.len()
            {
                return refuse(format!("the function has no parameter {index}"));
            }
        }
        for callee in &self.write_nothing {
            callee.validate(func)?;
        }
        for (callee, index, hint) in &self.results {
            callee.validate(func)?;
            for func_ref in callee.declarations(func) {
                let signature = &func.dfg.signatures[func.dfg.ext_funcs[func_ref].signature];
                match signature.returns.get(*index) {
                    Some(result) => hint.validate(result.value_type)?,
                    None => return refuse(format!("{callee} has no result {index}")),
                }
            }
        }
        Ok(())
    }
}

fn is_defined(func: &Function, value: Value) -> bool {
    // The reader fills gaps in the numbering with placeholders, on which other queries panic.
    func.dfg.value_is_valid_for_parser(value) && home(func, value).is_some()
}

impl Callee {
    fn validate(&self, func: &Function) -> Result<(), HintError> {
        match self {
            Self::Declared(func_ref) if self.declarations(func).next().is_none() => {
                refuse(format!("the function declares no {func_ref}"))
            }
            _ => Ok(()),
        }
    }

    /// The declarations in `func` that this names.
    pub(crate) fn declarations(&self, func: &Function) -> impl Iterator<Item = FuncRef> {
        let declared = func.dfg.ext_funcs.iter();
        let named = declared.filter(move |(func_ref, data)| match (self, &data.name) {
            // As with values, the reader pads the table; its placeholders have no signature.
            _ if !func.dfg.signatures.is_valid(data.signature) => false,
            (Self::Declared(wanted), _) => wanted == func_ref,
            (Self::Named(wanted), ExternalName::User(name)) => {
                func.params.user_named_funcs().get(*name) == Some(wanted)
            }
            (Self::Named(_), _) => false,
        });
        named.map(|(func_ref, _)| func_ref)
    }
}

impl ValueHint {
    fn validate(&self, ty: Type) -> Result<(), HintError> {
        if !ty.is_int() || ty.bits() > 64 {
            return refuse(format!(
                "hints are for integers of up to 64 bits, not for {ty}"
            ));
        }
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
