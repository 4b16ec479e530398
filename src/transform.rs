//! What a transform works with.

use crate::edit::Editor;
use crate::facts::Facts;
use crate::hardening::Hardening;
use cranelift_codegen::ir::Function;

/// A transform asks `facts`, at the trust that `hardening` sets, and changes `func` through `editor`.
pub(crate) struct Transform<'a> {
    pub func: &'a mut Function,
    pub facts: &'a mut Facts,
    pub hardening: &'a mut Hardening,
    pub editor: &'a mut Editor,
}
