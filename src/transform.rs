//! What a transform works with.

use crate::edit::Editor;
use crate::facts::{Facts, Trust};
use crate::hardening::Hardening;
use crate::listing::Listing;
use cranelift_codegen::ir::{Function, Value};

/// A transform asks `facts`, at the trust that `hardening` sets, and changes `func` through `editor`.
pub(crate) struct Transform<'a> {
    pub func: &'a mut Function,
    /// Of the function before any transform.
    pub listing: &'a Listing,
    pub facts: &'a mut Facts,
    pub hardening: &'a mut Hardening,
    pub editor: &'a mut Editor,
}

impl Transform<'_> {
    /// The runs in which a fact must hold to replace `value`.
    pub fn trust_for(&mut self, value: Value) -> Trust {
        (self.hardening).trust_for(self.func, self.listing, &self.editor.aliases, value)
    }
}
