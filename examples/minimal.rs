//! The shortest embedding: call `clif_prove::compile` where you called `Context::compile`.

use cranelift_codegen::{Context, settings};

/// `if i < len { a[i] }`, with the check that a front end puts before every access.
const CLIF: &str = "
function %get(i64, i64, i64) -> i8 {
block0(v0: i64, v1: i64, v2: i64):
    v3 = icmp ult v2, v1
    brif v3, block1, block2
block1:
    v4 = icmp uge v2, v1
    trapnz v4, heap_oob
    v5 = iadd v0, v2
    v6 = load.i8 v5
    return v6
block2:
    v7 = iconst.i8 0
    return v7
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(settings::builder()))?;
    let mut ctx = Context::for_function(cranelift_reader::parse_functions(CLIF)?.remove(0));

    let (code, report) = clif_prove::compile(&mut ctx, &*isa)?;

    assert_eq!(report.checks().removed, 1);
    println!("{}{} bytes of code", ctx.func, code.code_buffer().len());
    Ok(())
}
