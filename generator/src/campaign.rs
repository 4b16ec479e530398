//! Tests a range of seeds on several threads. What is tested depends on the seeds alone.

use crate::case::Case;
use crate::census::Census;
use crate::compare::Tester;
use crate::inputs;
use crate::setting::Setting;
use crate::shrink::{Reproducer, shrink};
use fastrand::Rng;
use std::ops::Range;
use std::sync::Mutex;
use std::{fmt, thread};

/// More bytes than nearly any case reads.
const TAPE_LENGTH: usize = 1500;
/// One case in so many is run on all inputs if there are up to 65,536; the others, up to 256.
const EXHAUSTIVE_EVERY: u32 = 1024;
/// The census takes the first so many cases, and then one in so many.
const CENSUS_FIRST: u64 = 1000;
const CENSUS_EVERY: u64 = 64;

/// How much each case is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// In one of the eight settings, chosen by the seed.
    OneSetting,
    /// In all eight.
    AllSettings,
}

/// The bytes of the case with this seed.
pub fn bytes_of(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; TAPE_LENGTH];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Tester {
    /// Tests the case that `bytes` describe, after `adjust` has changed it. `seed` chooses its
    /// inputs and settings.
    ///
    /// # Errors
    ///
    /// If it fails; the case is shrunk first.
    pub fn test(
        &mut self,
        bytes: &[u8],
        seed: u64,
        depth: Depth,
        adjust: &dyn Fn(&mut Case),
    ) -> Result<(), Box<Reproducer>> {
        let mut case = Case::from_bytes(bytes);
        adjust(&mut case);
        let mut rng = Rng::with_seed(!seed);

        let settings = match depth {
            Depth::OneSetting => &[Setting::one(&mut rng)][..],
            Depth::AllSettings => &Setting::all(&mut rng),
        };
        let limit = if rng.u32(..EXHAUSTIVE_EVERY) == 0 {
            1 << 16
        } else {
            1 << 8
        };
        let verdict = self.compare(&case, settings, &inputs::choose(&case, limit, &mut rng));
        verdict.map_err(|failure| shrink(self, bytes, adjust, Reproducer { case, failure }).into())
    }
}

/// A run over many seeds.
pub struct Campaign {
    /// Each makes one case.
    pub seeds: Range<u64>,
    /// How much each is tested.
    pub depth: Depth,
    /// How many threads share the work.
    pub threads: usize,
    /// No case is started after so many have failed.
    pub max_failures: usize,
}

/// What a [`Campaign`] did.
#[derive(Default)]
pub struct Summary {
    /// The cases that were tested.
    pub functions: u64,
    /// The calls of stock Cranelift's code. Each was repeated with the pass.
    pub calls: u64,
    /// How many of those trapped.
    pub traps: u64,
    /// The seeds that failed.
    pub failures: Vec<u64>,
    /// What the pass did to a sample of the cases.
    pub census: Census,
}

impl Campaign {
    /// Runs it, and tells `on_case` of each seed when it has been tested.
    pub fn run(&self, on_case: impl Fn(u64, Option<&Reproducer>) + Sync) -> Summary {
        let (seeds, summary) = (Mutex::new(self.seeds.clone()), Mutex::<Summary>::default());
        let summary_now = || summary.lock().expect("no thread has panicked");
        let next_seed = || {
            let goes_on = summary_now().failures.len() < self.max_failures;
            seeds.lock().ok()?.next().filter(|_| goes_on)
        };
        let work = || {
            let (mut tester, mut census) = (Tester::default(), Census::default());
            while let Some(seed) = next_seed() {
                let bytes = bytes_of(seed);
                let reproducer = tester.test(&bytes, seed, self.depth, &|_| {}).err();
                if (seed - self.seeds.start) < CENSUS_FIRST || seed % CENSUS_EVERY == 0 {
                    let setting = Setting::one(&mut Rng::with_seed(!seed));
                    census.count(&mut tester, &Case::from_bytes(&bytes), setting);
                }
                on_case(seed, reproducer.as_deref());
                let mut summary = summary_now();
                summary.functions += 1;
                summary.failures.extend(reproducer.map(|_| seed));
            }
            let mut summary = summary_now();
            summary.calls += tester.calls.made;
            summary.traps += tester.calls.trapped;
            summary.census.merge(census);
        };
        thread::scope(|scope| (0..self.threads).for_each(|_| drop(scope.spawn(work))));
        std::mem::take(&mut summary_now())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            functions,
            calls,
            traps,
            ..
        } = self;
        let failed = self.failures.len();
        writeln!(
            f,
            "{functions} functions, {failed} failed; {calls} calls, {traps} trapped"
        )?;
        self.census.fmt(f)
    }
}
