//! The peephole language of clif-prove. `docs/rules.md` in its repository is the manual.
//!
//! This library serves clif-prove's build script and the `clif-rules` tool, and moves in step
//! with them: depend on one exact version.
//!
//! | Stage | Modules |
//! |---|---|
//! | Text to typed rules | `source`, `lexer`, `parser`, `typing`, giving `rule` |
//! | What a rule means | `meaning`, in the terms of `formula`; `probe` lets tests evaluate it |
//! | Whether it may be used | `cost`, `prove` (feature `z3`), `record` |
//! | Output | `emit` |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod cost;
mod diagnostic;
mod emit;
mod formula;
mod lexer;
mod meaning;
mod op;
mod parser;
mod probe;
#[cfg(feature = "z3")]
mod prove;
mod record;
mod rule;
mod rule_set;
mod source;
mod typing;

pub use diagnostic::Diagnostic;
pub use op::Comparison;
pub use probe::{Probe, Question};
#[cfg(feature = "z3")]
pub use prove::{Prover, Verdict};
pub use rule::{Fact, Rule};
pub use rule_set::RuleSet;
pub use source::Source;
