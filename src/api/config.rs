//! Settings.

use cranelift_codegen::ir::TrapCode;
use std::{fmt, str::FromStr};

/// A stage that can be switched off, to hunt a fault or to save time. [`Pass::ALL`] has their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pass {
    /// Removes the checks that ranges and known bits decide.
    Ranges,
    /// Removes the checks that relations between values decide.
    Relations,
    /// Applies the peephole rules. They ask for ranges, and for relations if that pass is on.
    Rules,
    /// Removes extensions, by widening their operands or narrowing their users.
    Widths,
    /// Writes the eSSA copies (pis) that the analyses used into the function, as block parameters.
    /// Off by default: it is for looking at, and [`Pass::Tidy`] takes the copies out again.
    Essa,
    /// Removes copying parameters, dead parameters, dead instructions and needless blocks.
    Tidy,
    /// Replaces loads from stack slots and fields by what was stored on each way to them, so that the
    /// other passes see those variables.
    Slots,
    /// The linear stage before Cranelift's e-graph. It merges repeated operations and, if
    /// [`Pass::Ranges`] or [`Pass::Relations`] is on, repeated loads; and removes the checks that
    /// bounds or an earlier check decide.
    Early,
    /// Makes the Spectre guards that stay cheaper, and lets one guard serve the accesses that it covers.
    /// Also simplifies the accesses to arrays in a 32-bit heap.
    Guards,
    /// Makes a load once, above the loops that cannot change it, if it is safe there. Like the next two, it
    /// does not run at [`Effort::Fast`], or at `opt_level=none`.
    Hoist,
    /// Copies the start of a loop's first trip, so that invariant checks and loads are made only there.
    /// This and [`Pass::Hoist`] leave the removal to [`Pass::Early`], and do not run without it.
    Peel,
    /// Moves a loop's test from its top to its bottom. It does not run in an [audit](Config::audit).
    Rotate,
}

impl Pass {
    /// Every pass, in the order in which they run.
    pub const ALL: &[Pass] = &[
        Pass::Hoist,
        Pass::Peel,
        Pass::Early,
        Pass::Slots,
        Pass::Ranges,
        Pass::Relations,
        Pass::Rules,
        Pass::Widths,
        Pass::Essa,
        Pass::Tidy,
        Pass::Guards,
        Pass::Rotate,
    ];

    fn name(self) -> &'static str {
        match self {
            Pass::Hoist => "hoist",
            Pass::Peel => "peel",
            Pass::Rotate => "rotate",
            Pass::Early => "early",
            Pass::Slots => "slots",
            Pass::Ranges => "ranges",
            Pass::Relations => "relations",
            Pass::Rules => "rules",
            Pass::Widths => "widths",
            Pass::Essa => "essa",
            Pass::Tidy => "tidy",
            Pass::Guards => "guards",
        }
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no [`Pass`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no pass is called `{0}`; the passes are {names}", names = pass_names())]
pub struct UnknownPass(String);

fn pass_names() -> String {
    let names: Vec<_> = Pass::ALL.iter().map(|pass| pass.name()).collect();
    names.join(", ")
}

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Self, UnknownPass> {
        let found = Pass::ALL.iter().find(|pass| pass.name() == name);
        found.copied().ok_or_else(|| UnknownPass(name.to_owned()))
    }
}

/// How much compile time to spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// Only [`Pass::Early`]. It copies no code, and on checked code costs less than it saves Cranelift.
    Fast,
    /// Also the other passes, where they are likely to pay.
    #[default]
    Default,
    /// Every pass on every function, long searches, and [loop versioning](Config::version_loops).
    Thorough,
}

impl Effort {
    /// Every effort, from the least to the greatest.
    pub const ALL: &[Effort] = &[Self::Fast, Self::Default, Self::Thorough];

    fn name(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Default => "default",
            Self::Thorough => "thorough",
        }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no [`Effort`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no effort is called `{0}`; the efforts are fast, default, thorough")]
pub struct UnknownEffort(String);

impl FromStr for Effort {
    type Err = UnknownEffort;

    fn from_str(name: &str) -> Result<Self, UnknownEffort> {
        let found = Self::ALL
            .iter()
            .find(|effort| effort.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownEffort(name.to_owned()))
    }
}

/// What an audited function found to be false when it trapped. See [`Config::audit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AuditFailure {
    /// A hint. The fault is the embedder's.
    Hint,
    /// A derived interval.
    Range,
    /// Derived known bits.
    KnownBits,
    /// A derived relation between values.
    Relation,
    /// A removed check would have failed, or a rewrite changed a value.
    Rewrite,
    /// The bits of a widened value.
    Fill,
}

impl AuditFailure {
    const ALL: [Self; 6] = [
        Self::Hint,
        Self::Range,
        Self::KnownBits,
        Self::Relation,
        Self::Rewrite,
        Self::Fill,
    ];

    /// The code of the trap: `user240` for [`AuditFailure::Hint`], and upwards from there.
    pub const fn trap_code(self) -> TrapCode {
        TrapCode::unwrap_user(240 + self as u8)
    }

    /// The failure that traps with `code`, if any does.
    pub fn from_trap_code(code: TrapCode) -> Option<Self> {
        Self::ALL.into_iter().find(|each| each.trap_code() == code)
    }
}

/// Settings for an [`Optimizer`](crate::Optimizer).
///
/// ```
/// use clif_prove::{Config, Pass};
///
/// let trusted_code_only = Config::default().harden(false).pass(Pass::Relations, false);
/// assert_ne!(trusted_code_only.fingerprint(), Config::default().fingerprint());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    passes: u32,
    pub(crate) mid_end: bool,
    pub(crate) harden: bool,
    pub(crate) audit: bool,
    pub(crate) remarks: bool,
    pub(crate) remedies: bool,
    pub(crate) effort: Effort,
    /// None leaves it to the effort.
    version_loops: Option<bool>,
    pub(crate) fuel_per_inst: u32,
    pub(crate) rewrite_limit: Option<u32>,
}

impl Default for Config {
    fn default() -> Self {
        let config = Self {
            passes: 0,
            mid_end: true,
            harden: true,
            audit: false,
            remarks: false,
            remedies: true,
            effort: Effort::Default,
            version_loops: None,
            fuel_per_inst: 4,
            rewrite_limit: None,
        };
        config
            .only(Pass::ALL.iter().copied())
            .pass(Pass::Essa, false)
    }
}

impl Config {
    /// How much compile time to spend. A pass that is switched off stays off at any effort.
    #[must_use]
    pub fn effort(mut self, effort: Effort) -> Self {
        self.effort = effort;
        self
    }

    /// Whether to run Cranelift's mid-end, as the ISA's flags ask. On by default. Turn it off if you run
    /// `Context::optimize` yourself first. Hints must then be true of the function as that has left it.
    #[must_use]
    pub fn mid_end(mut self, on: bool) -> Self {
        self.mid_end = on;
        self
    }

    /// Whether to keep what protects the program while a branch is mispredicted. On by default.
    ///
    /// A fact that rests on a branch or a trap then decides no `select_spectre_guard`. Nor does it
    /// rewrite a value from which the function computes a guard, an address, or anything that it
    /// stores, passes to a call, returns or puts in the pinned register. Traps and branches are
    /// removed either way. Turn it off only for trusted code.
    #[must_use]
    pub fn harden(mut self, on: bool) -> Self {
        self.harden = on;
        self
    }

    /// Whether to test, at run time, every hint, every derived fact and every removed check.
    /// Off by default. A false one traps with the code of its [`AuditFailure`].
    #[must_use]
    pub fn audit(mut self, on: bool) -> Self {
        self.audit = on;
        self
    }

    /// Whether to record a [`Remark`](crate::Remark) on every check and extension. Off by default.
    /// The code is the same either way.
    #[must_use]
    pub fn remarks(mut self, on: bool) -> Self {
        self.remarks = on;
        self
    }

    /// Whether [remarks](Config::remarks) come with [remedies](crate::Remedy). On by default. The search
    /// for them can take several times as long as the passes.
    #[must_use]
    pub fn remedies(mut self, on: bool) -> Self {
        self.remedies = on;
        self
    }

    /// Whether to copy a loop whose checks one test before it can rule out, and to run the copy
    /// without them when the test passes. By default it is on only at [`Effort::Thorough`], since
    /// code grows: a function by at most half of its instructions, or by 400 if that is more.
    #[must_use]
    pub fn version_loops(mut self, on: bool) -> Self {
        self.version_loops = Some(on);
        self
    }

    /// Switches one pass on or off.
    #[must_use]
    pub fn pass(mut self, pass: Pass, on: bool) -> Self {
        self.passes = self.passes & !pass.bit() | if on { pass.bit() } else { 0 };
        self
    }

    /// Switches these passes on and all others off, [`Pass::Early`] too unless it is listed.
    /// Cranelift's mid-end still runs.
    #[must_use]
    pub fn only(mut self, passes: impl IntoIterator<Item = Pass>) -> Self {
        self.passes = passes.into_iter().fold(0, |all, pass| all | pass.bit());
        self
    }

    /// The steps that the search for relations may take in a function, for each of its
    /// instructions. The default is 4. A small function is counted as 250 instructions.
    #[must_use]
    pub fn fuel_per_inst(mut self, steps: u32) -> Self {
        self.fuel_per_inst = steps;
        self
    }

    /// Stops after `limit` rewrites in each function, to bisect a fault. No limit by default.
    #[must_use]
    pub fn rewrite_limit(mut self, limit: Option<u32>) -> Self {
        self.rewrite_limit = limit;
        self
    }

    /// Text for the key of a code cache: it differs whenever the same function, ISA and hints
    /// may give other code. It holds the settings, Cranelift's version, and hashes of this library's
    /// sources and rules, which are the same on every machine. Its form may change.
    pub fn fingerprint(&self) -> String {
        // No `..`: a new setting must be placed here before the crate builds.
        let Self {
            passes,
            mid_end,
            harden,
            audit,
            remarks: _,
            remedies: _,
            effort,
            version_loops: _,
            fuel_per_inst,
            rewrite_limit,
        } = self;
        let version_loops = self.versions_loops();
        format!(
            "clif-prove {} sources={} cranelift {} passes={passes:x} mid_end={mid_end} harden={harden} audit={audit} \
             effort={effort} versioning={version_loops} fuel={fuel_per_inst} limit={rewrite_limit:?} rules={:x}",
            env!("CARGO_PKG_VERSION"),
            env!("CLIF_PROVE_SOURCES"),
            cranelift_codegen::VERSION,
            super::FINGERPRINT,
        )
    }

    pub(crate) fn versions_loops(&self) -> bool {
        self.version_loops
            .unwrap_or(self.effort == Effort::Thorough)
    }

    pub(crate) fn removes_checks(&self) -> bool {
        self.runs(Pass::Ranges) || self.runs(Pass::Relations)
    }

    /// Whether an audit or remarks will read what was believed.
    pub(crate) fn keeps_proofs(&self) -> bool {
        self.audit || self.remarks
    }

    pub(crate) fn runs_any(&self) -> bool {
        self.passes != 0
    }

    pub(crate) fn runs(&self, pass: Pass) -> bool {
        self.passes & pass.bit() != 0
    }
}
