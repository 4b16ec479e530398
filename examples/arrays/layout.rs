//! How objects lie in memory, and all that the compiler can tell Cranelift and clif-prove about them.
//!
//! ```text
//! an array:  length, element, element, ...
//! a list:    size, data                      data is an array, with room for at least `size` elements
//! ```
//!
//! Each is a word of 64 bits. A reference is an address, or 0 for null.

use clif_prove::{Hints, Place};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, Function, MemFlagsData, UserExternalName};
use cranelift_module::FuncId;

pub const WORD: i32 = 8;
pub const MAX_LENGTH: i64 = 1 << 28;

/// Words that no other kind can share an address with. Each is an alias region, so a store to an element
/// hides nothing that is known of a length, a list or a row.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    ArrayLength,
    IntElement,
    RowElement,
    ListSize,
    ListData,
}

impl Field {
    /// From the start of the object. For elements, that of the first.
    pub fn offset(self) -> i32 {
        match self {
            Self::ArrayLength | Self::ListSize => 0,
            Self::IntElement | Self::RowElement | Self::ListData => WORD,
        }
    }

    /// The flags of every load and store of the field. They say `notrap`, since a null check comes first.
    pub fn flags(self, func: &mut Function) -> MemFlagsData {
        let region = func.dfg.alias_regions.insert(AliasRegionData {
            user_id: self as u32,
            description: format!("{self:?}").into(),
        });
        MemFlagsData::trusted().with_alias_region(Some(region))
    }

    fn place(self) -> Place {
        Place::region(self as u32).offset(self.offset())
    }
}

/// What is true in every function. `new_array` is the runtime's allocator.
pub fn hints(new_array: FuncId) -> Hints {
    let mut hints = Hints::new();
    let (length, size) = (Field::ArrayLength.place(), Field::ListSize.place());
    hints.loads(I64, length).signed(0..=MAX_LENGTH).stable();
    hints.loads(I64, size.clone()).signed(0..=MAX_LENGTH);
    hints.loads(I64, Field::ListData.place()).nonzero();

    // Only the runtime changes a list, and it returns with the list whole.
    let capacity = Field::ListData
        .place()
        .deref(0)
        .offset(Field::ArrayLength.offset());
    hints.relate_fields(I64, size, IntCC::SignedLessThanOrEqual, capacity);

    // A `Module` gives its functions the namespace 0. The allocator writes only to the new array.
    let new_array = UserExternalName::new(0, new_array.as_u32());
    hints.result(new_array.clone(), 0).nonzero();
    hints.writes_nothing(new_array);
    hints
}
