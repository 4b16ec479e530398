//! How many steps each search may take. All is counted, so the output never depends on time.
//!
//! Most questions cannot be proved, and failures cost the most. So besides the hard limit there is
//! credit for failure, which successes renew: where proofs are found, there are likely more.

/// A function has fuel for at least so many instructions.
const MIN_FUELED_INSTS: u64 = 250;

/// How much a proof is worth, and how likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// No search: has the same test been passed?
    Recall,
    /// For the program's own logic, which is seldom decided.
    Glance,
    /// For a check against a length of which only other checks speak.
    LongShot,
    /// For such a check in a loop: does one fact imply it?
    Look,
    /// For an operation in a loop that could be wide if it does not wrap.
    Widening,
    /// For a branch that leads out of the function, and so may be a check.
    Probe,
    /// For a check.
    Full,
}

impl Effort {
    const ALL: [Self; 7] = [
        Self::Recall,
        Self::Glance,
        Self::LongShot,
        Self::Look,
        Self::Widening,
        Self::Probe,
        Self::Full,
    ];

    /// The steps that failures may take in a function before any success, for each unit of fuel.
    fn first_credit(self, insts: u64) -> u64 {
        match self {
            Self::Recall | Self::Look => 0,
            Self::Glance => 8 + insts / 400,
            Self::LongShot => 8 + insts / 100,
            Self::Widening | Self::Probe => 16 + insts / 400,
            Self::Full => 110 + insts / 100,
        }
    }

    pub fn steps(self) -> u32 {
        match self {
            Self::Recall | Self::Look => 0,
            Self::Glance => 6,
            Self::LongShot => 14,
            Self::Widening => 24,
            Self::Probe => 48,
            // More proves next to nothing more.
            Self::Full => 200,
        }
    }
}

#[derive(Default)]
pub(super) struct Budget {
    /// The steps left for all searches.
    fuel: u64,
    /// By effort, the steps that failures may still take.
    credits: [u64; Effort::ALL.len()],
    pub spent: u64,
    pub ran_out: bool,
}

/// What a search costs before its first step, in steps.
const SETTING_OUT: u64 = 2;
/// A success earns twice the steps that it might have taken, up to so many.
const MAX_REWARD: u64 = 48;

impl Budget {
    pub fn new(fuel_per_inst: u32, insts: u64) -> Self {
        let fuel_per_inst = u64::from(fuel_per_inst);
        Self {
            fuel: insts.max(MIN_FUELED_INSTS) * fuel_per_inst,
            credits: Effort::ALL.map(|effort| effort.first_credit(insts) * fuel_per_inst),
            spent: 0,
            ran_out: false,
        }
    }

    /// The steps that a search may take, if it may be made at all. A check always gets a try.
    pub fn allowance(&self, effort: Effort) -> Option<u32> {
        let steps = match self.credits[effort as usize] {
            0 if effort == Effort::Full => Effort::Glance.steps(),
            0 if matches!(effort, Effort::LongShot | Effort::Look) => 0,
            0 => return None,
            _ => effort.steps(),
        };
        Some(self.fuel.min(steps.into()) as u32)
    }

    pub fn is_spent(&self) -> bool {
        self.fuel == 0
    }

    pub fn pay(&mut self, effort: Effort, steps: u32, proved: bool) {
        let (steps, credit) = (u64::from(steps), &mut self.credits[effort as usize]);
        self.fuel -= steps;
        self.spent += steps;
        *credit = match proved {
            // It needed no credit, and so says nothing of what more would bring.
            true if steps == 0 && effort == Effort::LongShot => *credit,
            true => *credit + (2 * u64::from(effort.steps())).min(MAX_REWARD),
            false => credit.saturating_sub(steps + SETTING_OUT),
        };
    }
}
