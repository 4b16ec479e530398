//! How many steps each search may take. All is counted, so the output never depends on time.
//!
//! Most questions cannot be proved, and failures cost the most. So besides the hard limit there is
//! credit for failure, which successes renew: where proofs are found, there are likely more.
//!
//! A step costs about what Cranelift spends on one instruction. So by default failures may add about an
//! eighth to a function's time, beside the one search that uses up the credit.

use crate::{Config, Effort};

/// A function has fuel for at least so many instructions.
const MIN_FUELED_INSTS: u64 = 250;

/// A function with more instructions has checks enough to compete for its credit.
const LARGE_FUNCTION: u64 = 200;

/// How much a proof is worth, and how likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asker {
    /// No search: has the same test been passed?
    Latch,
    /// For the program's own logic, which is seldom decided.
    Branch,
    /// For a check against a length of which only other checks speak.
    UnrelatedCheck,
    /// For such a check in a loop: does one fact imply it?
    UnrelatedCheckInLoop,
    /// For an operation in a loop that could be wide if it does not wrap.
    Widening,
    /// For a branch that leads out of the function, and so may be a check.
    EarlyExit,
    /// For a check.
    Check,
}

/// What one asker may spend.
#[derive(Clone, Copy)]
struct Allowance {
    /// On one search.
    steps: u32,
    /// On failures before any success, for each unit of fuel: `credit + insts / insts_per_credit`.
    credit: u64,
    insts_per_credit: u64,
}

impl Allowance {
    const NONE: Self = Self::new(0, 0, u64::MAX);

    const fn new(steps: u32, credit: u64, insts_per_credit: u64) -> Self {
        Self {
            steps,
            credit,
            insts_per_credit,
        }
    }
}

/// All that an effort means to the search.
pub(crate) struct Allowances {
    branch: Allowance,
    unrelated_check: Allowance,
    widening: Allowance,
    early_exit: Allowance,
    check: Allowance,
    /// The steps for a check in a large function, where one long failure would starve the many others.
    check_among_many: u32,
    /// The steps for a check once the credit is gone.
    last_try: u32,
    /// The most credit that one success earns.
    max_reward: u32,
    /// Who asks about the program's own branches. A search decides next to none of them.
    pub logic: Asker,
    /// Who asks about a branch that leaves a function whose checks trap.
    pub exit_among_traps: Asker,
}

const DEFAULT: Allowances = Allowances {
    branch: Allowance::new(6, 2, 400),
    unrelated_check: Allowance::new(14, 8, 100),
    widening: Allowance::new(24, 16, 400),
    early_exit: Allowance::new(48, 16, 400),
    check: Allowance::new(160, 6, 32),
    check_among_many: 64,
    last_try: 10,
    max_reward: 24,
    logic: Asker::Latch,
    exit_among_traps: Asker::Latch,
};

const THOROUGH: Allowances = Allowances {
    branch: Allowance::new(6, 8, 100),
    unrelated_check: Allowance::new(14, 16, 32),
    widening: Allowance::new(24, 32, 100),
    early_exit: Allowance::new(48, 32, 100),
    // More steps prove next to nothing more.
    check: Allowance::new(400, 220, 8),
    check_among_many: 400,
    last_try: 10,
    max_reward: 48,
    logic: Asker::Branch,
    exit_among_traps: Asker::EarlyExit,
};

impl Allowances {
    pub fn of(effort: Effort) -> &'static Self {
        match effort {
            Effort::Fast | Effort::Default => &DEFAULT,
            Effort::Thorough => &THOROUGH,
        }
    }

    fn get(&self, asker: Asker) -> Allowance {
        match asker {
            Asker::Latch | Asker::UnrelatedCheckInLoop => Allowance::NONE,
            Asker::Branch => self.branch,
            Asker::UnrelatedCheck => self.unrelated_check,
            Asker::Widening => self.widening,
            Asker::EarlyExit => self.early_exit,
            Asker::Check => self.check,
        }
    }

    pub fn steps(&self, asker: Asker) -> u32 {
        self.get(asker).steps
    }
}

impl Asker {
    const ALL: [Self; 7] = [
        Self::Latch,
        Self::Branch,
        Self::UnrelatedCheck,
        Self::UnrelatedCheckInLoop,
        Self::Widening,
        Self::EarlyExit,
        Self::Check,
    ];
}

#[derive(Default)]
pub(crate) struct Budget {
    effort: Effort,
    is_large: bool,
    /// The steps left for all searches.
    fuel: u64,
    /// By asker, the steps that failures may still take.
    failure_budgets: [u64; Asker::ALL.len()],
    pub spent: u64,
    pub ran_out: bool,
}

/// What a search costs before its first step, in steps.
const SETTING_OUT: u64 = 2;

impl Budget {
    pub fn new(config: &Config, insts: u64) -> Self {
        let fuel_per_inst = u64::from(config.fuel_per_inst);
        let effort = config.effort;
        Self {
            effort,
            is_large: insts > LARGE_FUNCTION,
            fuel: insts.max(MIN_FUELED_INSTS) * fuel_per_inst,
            failure_budgets: Asker::ALL.map(|asker| {
                let allowance = Allowances::of(effort).get(asker);
                (allowance.credit + insts / allowance.insts_per_credit) * fuel_per_inst
            }),
            spent: 0,
            ran_out: false,
        }
    }

    /// The steps that a search may take, if it may be made at all. A check always gets a try.
    pub fn allowance(&self, asker: Asker) -> Option<u32> {
        let steps = match self.failure_budgets[asker as usize] {
            0 if asker == Asker::Check => Allowances::of(self.effort).last_try,
            0 if matches!(asker, Asker::UnrelatedCheck | Asker::UnrelatedCheckInLoop) => 0,
            0 => return None,
            _ => self.full_steps(asker),
        };
        Some(self.fuel.min(steps.into()) as u32)
    }

    pub fn full_steps(&self, asker: Asker) -> u32 {
        let allowances = Allowances::of(self.effort);
        match asker {
            Asker::Check if self.is_large => allowances.check_among_many,
            _ => allowances.steps(asker),
        }
    }

    /// A success earns twice the steps that it might have taken, up to a limit.
    fn reward(&self, asker: Asker) -> u64 {
        let most = Allowances::of(self.effort).max_reward;
        (2 * self.full_steps(asker)).min(most).into()
    }

    pub fn is_spent(&self) -> bool {
        self.fuel == 0
    }

    pub fn pay(&mut self, asker: Asker, steps: u32, proved: bool) {
        let reward = self.reward(asker);
        let (steps, failure_budget) = (u64::from(steps), &mut self.failure_budgets[asker as usize]);
        self.fuel -= steps;
        self.spent += steps;
        *failure_budget = match proved {
            // It needed no credit, and so says nothing of what more would bring.
            true if steps <= SETTING_OUT && asker == Asker::UnrelatedCheck => *failure_budget,
            true => *failure_budget + reward,
            false => failure_budget.saturating_sub(steps + SETTING_OUT),
        };
    }
}
