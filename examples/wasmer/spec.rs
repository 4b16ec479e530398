//! `spec FILE...` prints what Wasmer gives for each module and call of these `.wast` scripts.
//!
//! Wasmer's own runner is not in its `wasmer` crate. This one reads no expected result: `check`
//! compares its output with that of stock Wasmer.

use anyhow::{Context, Result, bail};
use std::{collections::HashMap, env, fs};
use wasmer::{ExternRef, Imports, Instance, Module, RuntimeError, Store, Type, Value};
use wast::core::WastArgCore;
use wast::parser::{self, ParseBuffer};
use wast::{Wast, WastArg, WastDirective, WastExecute, WastInvoke, lexer::Lexer, token::Id};

/// The part of the host's module that the scripts on memories and tables import.
const SPECTEST: &str = r#"(module
    (memory (export "memory") 1 2)
    (table (export "table") 10 20 funcref)
    (global (export "global_i32") i32 (i32.const 666))
    (global (export "global_i64") i64 (i64.const 666))
    (func (export "print"))
    (func (export "print_i32") (param i32)))"#;

#[derive(Default)]
struct Script {
    store: Store,
    imports: Imports,
    /// By their names in the script. The latest is also under `None`.
    instances: HashMap<Option<String>, Instance>,
}

fn main() -> Result<()> {
    for path in env::args().skip(1) {
        let text = fs::read_to_string(&path).context(path.clone())?;
        let mut lexer = Lexer::new(&text);
        lexer.allow_confusing_unicode(true);
        let buffer = ParseBuffer::new_with_lexer(lexer)?;
        let mut script = Script::default();
        script.define(None, SPECTEST.as_bytes())?;
        script.register("spectest", None)?;
        for directive in parser::parse::<Wast>(&buffer)?.directives {
            let place = format!("{path}@{}", directive.span().offset());
            match script.step(directive) {
                Ok(Some(results)) => println!("returned {place} {results:x?}"),
                Ok(None) => {}
                Err(error) => match error.downcast::<RuntimeError>() {
                    Ok(trap) => println!("trapped {place} {}", trap.message()),
                    Err(error) => println!("refused {place} {error}"),
                },
            }
        }
    }
    Ok(())
}

impl Script {
    /// Gives the bits of the results, if the directive is a call.
    fn step(&mut self, directive: WastDirective) -> Result<Option<Vec<u128>>> {
        match directive {
            WastDirective::Module(mut module) => self.define(module.name(), &module.encode()?)?,
            WastDirective::Register { name, module, .. } => self.register(name, module)?,
            WastDirective::Invoke(call) => return self.call(call).map(Some),
            WastDirective::AssertReturn { exec, .. }
            | WastDirective::AssertTrap { exec, .. }
            | WastDirective::AssertException { exec, .. } => match exec {
                WastExecute::Invoke(call) => return self.call(call).map(Some),
                WastExecute::Wat(mut module) => drop(self.instantiate(&module.encode()?)?),
                WastExecute::Get { .. } => {}
            },
            _ => {}
        }
        Ok(None)
    }

    fn instantiate(&mut self, bytes: &[u8]) -> Result<Instance> {
        let module = Module::new(&self.store, bytes)?;
        Ok(Instance::new(&mut self.store, &module, &self.imports)?)
    }

    fn define(&mut self, id: Option<Id>, bytes: &[u8]) -> Result<()> {
        self.instances.remove(&None);
        let instance = self.instantiate(bytes)?;
        self.instances.insert(key(id), instance.clone());
        self.instances.insert(None, instance);
        Ok(())
    }

    fn register(&mut self, name: &str, id: Option<Id>) -> Result<()> {
        let instance = self.instances.get(&key(id)).context("no instance")?;
        let exports = instance.exports.clone();
        self.imports.register_namespace(name, exports);
        Ok(())
    }

    fn call(&mut self, call: WastInvoke) -> Result<Vec<u128>> {
        let instance = self.instances.get(&key(call.module));
        let exports = &instance.context("no instance")?.exports;
        let function = exports.get_function(call.name)?;
        let signature = function.ty(&self.store);
        let arguments = call.args.iter().zip(signature.params());
        let arguments = arguments
            .map(|(argument, &ty)| value(&mut self.store, argument, ty))
            .collect::<Result<Vec<_>>>()?;
        let results = function.call(&mut self.store, &arguments)?;
        Ok(results.iter().map(bits).collect())
    }
}

fn key(id: Option<Id>) -> Option<String> {
    id.map(|id| id.name().to_owned())
}

fn value(store: &mut Store, argument: &WastArg, ty: Type) -> Result<Value> {
    let WastArg::Core(argument) = argument else {
        bail!("not a core value");
    };
    Ok(match argument {
        WastArgCore::I32(x) => Value::I32(*x),
        WastArgCore::I64(x) => Value::I64(*x),
        WastArgCore::F32(x) => Value::F32(f32::from_bits(x.bits)),
        WastArgCore::F64(x) => Value::F64(f64::from_bits(x.bits)),
        WastArgCore::V128(x) => Value::V128(u128::from_le_bytes(x.to_le_bytes())),
        WastArgCore::RefNull(_) if ty == Type::FuncRef => Value::FuncRef(None),
        WastArgCore::RefNull(_) => Value::ExternRef(None),
        WastArgCore::RefExtern(x) | WastArgCore::RefHost(x) => {
            Value::ExternRef(Some(ExternRef::new(store, *x)))
        }
    })
}

/// Of a reference, only whether it is null.
fn bits(value: &Value) -> u128 {
    match value {
        Value::I32(x) => x.cast_unsigned().into(),
        Value::I64(x) => x.cast_unsigned().into(),
        Value::F32(x) => x.to_bits().into(),
        Value::F64(x) => x.to_bits().into(),
        Value::V128(x) => *x,
        Value::FuncRef(x) => x.is_some().into(),
        Value::ExternRef(x) => x.is_some().into(),
        Value::ExceptionRef(x) => x.is_some().into(),
    }
}
