//! Functions that stay within a linear memory by Spectre guards alone, and true hints on them.
//!
//! Beside the shapes that can share a guard, they have those that must not: a length that shrinks, a stale
//! length, a base that the index steers, a sum that wraps in a full memory, and too small a guard region.

use crate::case::{Case, Interval, Param};
use crate::inputs::Input;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I32, I64};
use fastrand::Rng;
use std::fmt::Write;

/// The offsets of the fields behind the first parameter. The last points at the first.
pub const BASE_FIELD: u64 = 0;
pub const LENGTH_FIELD: u64 = 8;
const POINTER_FIELD: u64 = 16;

/// No access has a greater offset and size, so no limit wraps.
const LEAST_LENGTH: u64 = 128;

/// What is true of the address space.
pub struct World {
    pub null_faults: u64,
    pub guard_region: u64,
    min: u64,
    max: u64,
    /// What a call adds to the length, as far as the limits allow.
    growth: i64,
    index_type: Type,
}

impl World {
    fn random(rng: &mut Rng) -> Self {
        let index_type = [I32, I64][rng.usize(..2)];
        let (min, max) = match rng.u8(..8) {
            0 => (4096, 4096),
            1 | 2 => (LEAST_LENGTH, 1 << 32),
            3 => (LEAST_LENGTH, 1 << 33),
            _ => (LEAST_LENGTH, 1 << 16),
        };
        Self {
            null_faults: [0, 8, 32, 32][rng.usize(..4)],
            guard_region: [0, 0, 0, 24, 48, 4096][rng.usize(..6)],
            min,
            max,
            growth: [0, 4, 64, 64, -16][rng.usize(..5)],
            index_type,
        }
    }

    /// The arguments `x`, `y`, the flags that steer branches, and the first length.
    pub fn call(&self, rng: &mut Rng) -> Input {
        let length = [self.min, self.max, self.max.min(1 << 32), 4096][rng.usize(..4)];
        let mut index = || match rng.u8(..10) {
            0 => rng.i128(-30..30),
            1 | 2 => rng.u64(..).into(),
            3 => 30,
            4 | 5 => i128::from(length) + rng.i128(-8..8),
            _ => i128::from(length) - rng.i128(-8..100),
        };
        let numbers = vec![0, index(), index(), rng.i128(0..256), length.into()];
        Input {
            numbers,
            pattern: 0,
        }
    }

    fn hints(&self, rng: &mut Rng, pointer: &str, hinting: Hinting) -> Vec<String> {
        let mut weakens = |one_in: u8| hinting == Hinting::Partial && rng.u8(..one_in) == 0;
        let (length, max) = (format!("{pointer} offset {LENGTH_FIELD}"), self.max);
        let bounds = if weakens(5) {
            format!("no_underflow unsigned 0..={max}")
        } else {
            format!("unsigned {}..={max}", if weakens(4) { 8 } else { self.min })
        };
        let all = [
            format!("null_faults {}", self.null_faults),
            format!("loads i64 {length} {bounds}"),
            format!(
                "memory base {pointer} offset {BASE_FIELD} length {length} guard_region {}",
                self.guard_region
            ),
        ];
        let grows = (self.growth >= 0).then(|| format!("loads i64 {length} only_grows"));
        let given = all.into_iter().chain(grows).filter(|_| !weakens(12));
        given.map(|hint| format!("hint: {hint}")).collect()
    }
}

/// How much of the truth the hints tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hinting {
    /// Enough to prove that the function stays in its memory.
    Complete,
    /// Some are left out or weakened.
    Partial,
}

/// The values that statements pass on.
#[derive(Clone, Copy)]
struct State {
    y: u32,
    sum: u32,
    /// A length that was loaded at some time before.
    length: u32,
}

struct Writer<'a> {
    rng: &'a mut Rng,
    world: &'a World,
    text: String,
    /// The last number that names a value or a block.
    last: u32,
    is_behind_pointer: bool,
    /// The alias regions of the fields and of the memory, or two empty strings.
    regions: [&'static str; 2],
    has_steered_base: bool,
    /// One access in so many tests a length that was loaded before.
    stale_one_in: u8,
}

pub fn case(rng: &mut Rng, hinting: Hinting) -> (Case, World) {
    let world = World::random(rng);
    let is_behind_pointer = rng.u8(..4) == 0;
    let pointer = if is_behind_pointer {
        format!("param 0 deref {POINTER_FIELD}")
    } else {
        "param 0".to_owned()
    };
    let hints = world.hints(rng, &pointer, hinting);
    let mut writer = Writer {
        world: &world,
        text: String::new(),
        last: 3,
        is_behind_pointer,
        regions: [["region0", "region1"], ["", ""]][usize::from(rng.u8(..5) == 0)],
        stale_one_in: [2, 8, 8][rng.usize(..3)],
        has_steered_base: rng.u8(..8) == 0 && world.max <= 1 << 16,
        rng,
    };
    let length = writer.field(LENGTH_FIELD);
    let sum = writer
        .statements(
            State {
                y: 2,
                sum: 3,
                length,
            },
            2,
        )
        .sum;
    let (body, ty) = (writer.text, world.index_type);
    let World {
        min, max, growth, ..
    } = world;
    let text = format!(
        r#"function u0:0(i64, {ty}, {ty}, i64) -> i64 {{
            region0 = 0 "fields"
            region1 = 1 "memory"
            fn0 = u0:1(i64)
        block0(v0: i64, v1: {ty}, v2: {ty}, v3: i64):
            {body}
            return v{sum}
        }}
        function u0:1(i64) {{
        block0(v0: i64):
            v1 = load.i64 notrap v0+{BASE_FIELD}
            v2 = iconst.i64 0x100_0000_0000
            v3 = iadd v1, v2
            store notrap v3, v0+{BASE_FIELD}
            v4 = load.i64 notrap v0+{LENGTH_FIELD}
            v5 = iconst.i64 {growth}
            v6 = iadd v4, v5
            v7 = iconst.i64 {min}
            v8 = umax v6, v7
            v9 = iconst.i64 {max}
            v10 = umin v8, v9
            store notrap v10, v0+{LENGTH_FIELD}
            return
        }}
        function u0:2(i64, {ty}, {ty}, i64, i64) -> i64 {{
            fn0 = u0:0(i64, {ty}, {ty}, i64) -> i64
        block0(v0: i64, v1: {ty}, v2: {ty}, v3: i64, v4: i64):
            v5 = iconst.i64 0x4000_0000_0000
            store notrap v5, v0+{BASE_FIELD}
            store notrap v4, v0+{LENGTH_FIELD}
            store notrap v0, v0+{POINTER_FIELD}
            v6 = call fn0(v0, v1, v2, v3)
            return v6
        }}"#
    );
    let integers = [ty, ty, I64, I64].map(|ty| Param::Integer(Interval::full(ty, false)));
    let case = Case {
        functions: cranelift_reader::parse_functions(&text).expect("the text is valid"),
        entry: 2,
        hints,
        params: [Param::Buffer].into_iter().chain(integers).collect(),
        constants: Vec::new(),
        window: 0,
    };
    (case, world)
}

impl Writer<'_> {
    fn fresh(&mut self) -> u32 {
        self.last += 1;
        self.last
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").expect("a string has room");
    }

    fn value(&mut self, definition: String) -> u32 {
        let value = self.fresh();
        self.line(format!("v{value} = {definition}"));
        value
    }

    fn with_constant(&mut self, opcode: &str, ty: Type, value: u32, constant: i64) -> u32 {
        let constant = self.value(format!("iconst.{ty} {constant}"));
        self.value(format!("{opcode} v{value}, v{constant}"))
    }

    fn field(&mut self, offset: u64) -> u32 {
        let mut pointer = 0;
        if self.is_behind_pointer {
            pointer = self.value(format!(
                "load.i64 notrap readonly can_move v0+{POINTER_FIELD}"
            ));
        }
        self.value(format!(
            "load.i64 notrap {} v{pointer}+{offset}",
            self.regions[0]
        ))
    }

    fn statements(&mut self, mut state: State, depth: u32) -> State {
        for _ in 0..self.rng.usize(2..7) {
            state = match self.rng.u8(..14) {
                0..10 => self.access(state),
                10 => {
                    self.line("call fn0(v0)".to_owned());
                    state
                }
                11 if depth > 0 => self.branch(state, depth - 1),
                12 | 13 if depth > 0 => self.repeat(state, depth - 1),
                _ => state,
            };
        }
        state
    }

    fn branch(&mut self, state: State, depth: u32) -> State {
        let ([then, join, y, sum], ty) = ([(); 4].map(|()| self.fresh()), self.world.index_type);
        let bit = 1 << self.rng.u8(..8);
        let flag = self.with_constant("band", I64, 3, bit);
        self.line(format!(
            "brif v{flag}, block{then}, block{join}(v{}, v{})\nblock{then}:",
            state.y, state.sum
        ));
        let inner = self.statements(state, depth);
        self.line(format!(
            "jump block{join}(v{}, v{})\nblock{join}(v{y}: {ty}, v{sum}: i64):",
            inner.y, inner.sum
        ));
        State { y, sum, ..state }
    }

    fn repeat(&mut self, state: State, depth: u32) -> State {
        let ([header, exit, y, sum, left], ty) =
            ([(); 5].map(|()| self.fresh()), self.world.index_type);
        let trips = self.value("iconst.i64 2".to_owned());
        self.line(format!(
            "jump block{header}(v{}, v{}, v{trips})\nblock{header}(v{y}: {ty}, v{sum}: i64, v{left}: i64):",
            state.y, state.sum
        ));
        let inner = self.statements(State { y, sum, ..state }, depth);
        let y = self.with_constant("iadd", ty, inner.y, 4);
        let left = self.with_constant("isub", I64, left, 1);
        self.line(format!(
            "brif v{left}, block{header}(v{y}, v{}, v{left}), block{exit}\nblock{exit}:",
            inner.sum
        ));
        State { y, ..inner }
    }

    fn access(&mut self, mut state: State) -> State {
        let (world, rng) = (self.world, &mut *self.rng);
        let mut index = if rng.u8(..4) == 0 { state.y } else { 1 };
        let size = 1 << rng.u8(..4);
        let offset = [0, 0, 0, 0, 1, 4, 8, 12, 16, 24, 31, 32, 33, 60][rng.usize(..14)];
        if rng.u8(..3) == 0 {
            let added = rng.i64(-12..24);
            index = self.with_constant("iadd", world.index_type, index, added);
        }
        if world.index_type == I32 {
            index = self.value(format!("uextend.i64 v{index}"));
        }
        // A length that has only grown since is still safe to test against.
        if world.growth < 0 || self.rng.u8(..self.stale_one_in) > 0 {
            state.length = self.field(LENGTH_FIELD);
        }
        let (fails, bound) = self.test(state.length, offset + size);
        let mut base = self.field(BASE_FIELD);
        if self.has_steered_base {
            // It is the base for any index that passes.
            let high = self.with_constant("band", I64, index, -1 << 20);
            base = self.value(format!("bxor v{base}, v{high}"));
        }
        let address = self.value(format!("iadd v{base}, v{index}"));
        let address = self.with_constant("iadd", I64, address, offset as i64);
        let null = self.value("iconst.i64 0".to_owned());
        let (condition, operands) = match (self.rng.u8(..6), fails) {
            (0, "ugt") => (format!("ule v{index}, v{bound}"), [address, null]),
            (0, _) => (format!("ugt v{bound}, v{index}"), [address, null]),
            _ => (format!("{fails} v{index}, v{bound}"), [null, address]),
        };
        let (condition, [then, otherwise]) = (self.value(format!("icmp {condition}")), operands);
        let pointer = self.value(format!(
            "select_spectre_guard v{condition}, v{then}, v{otherwise}"
        ));

        let code = ["heap_oob", "user1"][self.rng.usize(..2)];
        let flags = format!("{code} {}", self.regions[1]);
        let (load, store) = match size {
            8 => ("load".to_owned(), "store".to_owned()),
            _ => (format!("uload{}", 8 * size), format!("istore{}", 8 * size)),
        };
        // The last kind reads and then writes, through one guard.
        let kind = self.rng.u8(..5);
        if kind > 0 {
            let loaded = self.value(format!("{load}.i64 {flags} v{pointer}"));
            let sum = self.with_constant("imul", I64, state.sum, 31);
            state.sum = self.value(format!("iadd v{sum}, v{loaded}"));
        }
        if kind == 0 || kind == 4 {
            self.line(format!("{store} {flags} v{}, v{pointer}", state.sum));
        }
        state
    }

    /// How an index must compare with which value to fail, for an access that ends `end` bytes past it.
    fn test(&mut self, length: u32, end: u64) -> (&'static str, u32) {
        let world = self.world;
        if world.min == world.max && self.rng.u8(..8) > 0 {
            ("ugt", self.value(format!("iconst.i64 {}", world.min - end)))
        } else if end == 1 {
            ("uge", length)
        } else if end <= world.guard_region {
            ("ugt", length)
        } else if self.rng.u8(..4) == 0 {
            (
                "uge",
                self.with_constant("isub", I64, length, end as i64 - 1),
            )
        } else {
            ("ugt", self.with_constant("isub", I64, length, end as i64))
        }
    }
}
