//! Makes the Spectre guards that must stay cheaper, and lets one serve many accesses.
//!
//! A *guarded access* is a load or store that can trap, at an address of this shape:
//!
//! ```text
//! p = select_spectre_guard (x >u len - K), 0, base + x + off;  load p
//! ```
//!
//! `x` is its *index*, `len - K` its *limit*, and `K` its *margin*. No fact from a branch may remove the
//! guard. But its work can be done on the index, which leaves the sum to the address mode:
//!
//! | Rewrite | The access becomes | When the test fails |
//! |---|---|---|
//! | poison | `s = guard bad, -base, x;  load base + s + off` | it faults at `off` |
//! | clamp to the limit | `trapnz bad;  s = guard bad, len - K, x;  load base + s + off` | the trap fires |
//! | clamp to the length | `s = guard bad, len, x;  load base + s + off` | it faults in the guard region |
//!
//! An access with a clamp is a *leader*. A *follower* is an access on `x + c` that the leader dominates
//! and *covers*. It loses its guard, and goes to `its own base + s + c + its own off`.
//!
//! In a real run the leader has trapped unless `s` is `x`. In a mispredicted one `s` is still at most the
//! clamp's bound, because it depends on the test as data and not by control. `cover` has the conditions
//! under which that bound is enough for a follower, and the argument for each.
//!
//! The pass follows the late stage, so no analysis meets a clamp. In a second run it is a guard like any other, which
//! under hardening no trap or branch decides.
//!
//! | File | Job |
//! |---|---|
//! | `survey` | counts uses, and finds the stretches in which no call is made |
//! | `decode`, `memories` | reads a guarded access, and what the hints say of it |
//! | `cover` | which rewrites are sound |
//! | `plan` | groups the accesses, and picks the rewrites that pay |
//! | `emit` | makes them |
//! | `elements`, `sizes` | two rewrites of their own, for the arrays of a 32-bit heap |
//!
//! Cost: nothing for a function with no guard. Otherwise one walk, and a bounded amount for each access.

mod cover;
mod decode;
mod elements;
mod emit;
mod memories;
mod plan;
mod sizes;
mod survey;

pub(crate) use elements::address_from_start;
pub(crate) use emit::{Failure, NewAddress, add_instead_of_subtracting};
pub(crate) use sizes::SizeTests;

use crate::analysis::memory::HintTable;
use crate::{Config, GuardCounts};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Inst, types};
use cranelift_codegen::isa::TargetIsa;
use memories::Memories;
use plan::Plan;
use std::ops::Range;
use survey::Survey;

pub(crate) struct GuardOptions<'a> {
    pub config: &'a Config,
    pub isa: &'a dyn TargetIsa,
    pub hints: &'a HintTable,
    pub null_faults: Option<u64>,
    /// How many accesses may be rewritten.
    pub rewrites_left: u64,
    /// The numbers of the instructions that an audit has added.
    pub audit_insts: Range<usize>,
}

/// What the pass has done.
#[derive(Default)]
pub(crate) struct Done {
    pub counts: GuardCounts,
    /// The guards of followers that have gone.
    pub shared: Vec<Inst>,
    /// For an audit, which leaves every access at its old address.
    pub claims: Vec<NewAddress>,
}

#[derive(Default)]
pub(crate) struct Guards {
    survey: Survey,
    plan: Plan,
}

impl Guards {
    /// The CFG and the dominator tree in `ctx` must be up to date, and stay so.
    pub fn run(&mut self, ctx: &mut Context, options: &GuardOptions<'_>) -> Done {
        if options.isa.pointer_type() != types::I64 {
            return Done::default();
        }
        ctx.compute_loop_analysis();
        self.survey.compute(ctx);
        let memories = Memories::new(options);
        self.plan.compute(ctx, &self.survey, &memories, options);
        emit::emit(&mut ctx.func, &self.plan, &mut self.survey.uses, options)
    }
}
