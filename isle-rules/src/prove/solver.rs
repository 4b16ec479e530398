//! Asks Z3 whether a formula can be true, and chooses how to ask.
//!
//! Bit vectors decide everything at 8 bits, and everything without products and quotients at any
//! width. For those there are, in order: a query for each value of an operand that has few; plain
//! truths in place of each division; integers. Integers come last because Z3 5.5 has crashed on
//! large ones, in its greatest common divisor.

use super::{
    division,
    encoding::{Encoding, Terms},
};
use crate::formula::{Formula, Node, NodeId, Primitive};
use std::time::{Duration, Instant};
use z3::{
    Params, SatResult,
    ast::{BV, Int},
};

/// A value for each node of a formula.
pub(super) struct Model(Vec<u64>);

impl Model {
    pub fn get(&self, id: NodeId) -> u64 {
        self.0[id.0]
    }

    /// A model counts only if our own evaluation agrees. Otherwise its method has not decided.
    fn confirmed(mut self, f: &Formula, claim: NodeId) -> Result<Self, Timeout> {
        self.extend(f);
        if self.get(claim) == 1 {
            Ok(self)
        } else {
            Err(Timeout)
        }
    }

    /// Computes every node from the inputs. An input that has no value yet gets 0.
    pub fn extend(&mut self, f: &Formula) {
        self.0.resize(f.nodes.len(), 0);
        f.evaluate(
            &(0..f.nodes.len()).map(NodeId).collect::<Vec<_>>(),
            &mut self.0,
        );
    }
}

/// Z3 did not decide in the time allowed.
pub(super) struct Timeout;

pub(super) type Answer = Result<Option<Model>, Timeout>;

/// A node, and the one value that a query gives it.
type Case = Option<(NodeId, u64)>;

type Method = fn(Solver, &Formula, NodeId, Case, Duration) -> Answer;

const BITS: Method = Solver::attempt::<BV>;
const TRUTHS: Method = |solver, f, claim, case, turn| {
    let (loose, loose_claim) = division::abstracted(f, claim);
    // With no product left it is sure to end soon, however busy the machine.
    let turn = if is_hard(&loose, loose_claim) {
        turn
    } else {
        solver.allowed
    };
    BITS(solver, &loose, loose_claim, case, turn)?
        .map(|model| model.confirmed(f, claim))
        .transpose()
};
/// A context of its own makes Z3's path the same whatever was asked before.
const INTEGERS: Method = |solver, f, claim, case, turn| {
    z3::with_z3_config(&z3::Config::new(), || {
        solver.attempt::<Int>(f, claim, case, turn)
    })
};

/// Every power of two of 64 bits, and its negation.
const MAX_CASES: usize = 128;

/// The first turn of each method. Turns grow, since no method is always the fastest.
const FIRST_TURN: Duration = Duration::from_millis(500);

/// Answers questions until a deadline.
#[derive(Clone, Copy)]
pub(super) struct Solver {
    start: Instant,
    allowed: Duration,
}

impl Solver {
    pub fn new(allowed: Duration) -> Self {
        Self {
            start: Instant::now(),
            allowed,
        }
    }

    /// Inputs that make `claim` true, if there are any.
    pub fn solve(self, f: &Formula, claim: NodeId) -> Answer {
        if is_hard(f, claim) {
            self.take_turns(&[TRUTHS, BITS, INTEGERS], f, claim, None)
        } else {
            BITS(self, f, claim, None, self.allowed)
        }
    }

    /// The same, for a `claim` that implies `premise`. If that leaves an operand of a product or
    /// a quotient few values, each is a query of its own.
    pub fn solve_by_cases(self, f: &Formula, claim: NodeId, premise: NodeId) -> Answer {
        let is_easy = |&operand: &NodeId| !is_hard(f, operand) && !is_hard(f, premise);
        for operand in hard_operands(f, claim).into_iter().filter(is_easy) {
            let Some(values) = self.few_values(f, premise, operand) else {
                continue;
            };
            for value in values {
                if let Some(model) =
                    self.take_turns(&[BITS, INTEGERS], f, claim, Some((operand, value)))?
                {
                    return Ok(Some(model));
                }
            }
            return Ok(None);
        }
        self.solve(f, claim)
    }

    fn take_turns(self, methods: &[Method], f: &Formula, claim: NodeId, case: Case) -> Answer {
        let mut turn = FIRST_TURN;
        loop {
            let answer = methods
                .iter()
                .find_map(|method| method(self, f, claim, case, turn).ok());
            if answer.is_some() || turn >= self.allowed {
                return answer.ok_or(Timeout);
            }
            turn = turn.saturating_mul(3);
        }
    }

    fn attempt<E: Encoding>(
        self,
        f: &Formula,
        claim: NodeId,
        case: Case,
        turn: Duration,
    ) -> Answer {
        let solver = self.start::<E>(turn)?;
        let terms = Terms::<E>::new(&solver, f, &[claim], case);
        solver.assert(terms.get(claim).is(1));
        match solver.check() {
            SatResult::Unsat => Ok(None),
            SatResult::Sat => inputs(f, &terms, &solver)
                .ok_or(Timeout)?
                .confirmed(f, claim)
                .map(Some),
            SatResult::Unknown => Err(Timeout),
        }
    }

    /// Every value that `premise` allows the node, unless they are many.
    fn few_values(self, f: &Formula, premise: NodeId, node: NodeId) -> Option<Vec<u64>> {
        let solver = self.start::<BV>(self.allowed).ok()?;
        // This makes the solver keep what it has learned from one check to the next.
        solver.push();
        let terms = Terms::<BV>::new(&solver, f, &[premise, node], None);
        solver.assert(terms.get(premise).is(1));
        let mut values = Vec::new();
        while values.len() <= MAX_CASES {
            match solver.check() {
                SatResult::Unsat => return Some(values),
                SatResult::Unknown => return None,
                SatResult::Sat => {
                    let value = solver.get_model()?.eval(terms.get(node), true)?.value()?;
                    solver.assert(!terms.get(node).is(value));
                    values.push(value);
                }
            }
        }
        None
    }

    fn start<E: Encoding>(self, turn: Duration) -> Result<z3::Solver, Timeout> {
        let left = self
            .allowed
            .checked_sub(self.start.elapsed())
            .ok_or(Timeout)?;
        let (solver, mut params) = (E::solver(), Params::new());
        // To Z3, 0 means no limit.
        params.set_u32(
            "timeout",
            left.min(turn).as_millis().clamp(1, u32::MAX.into()) as u32,
        );
        solver.set_params(&params);
        Ok(solver)
    }
}

/// The values that Z3 found for the inputs.
fn inputs<E: Encoding>(f: &Formula, terms: &Terms<E>, solver: &z3::Solver) -> Option<Model> {
    let found = solver.get_model()?;
    let mut model = Model(vec![0; f.nodes.len()]);
    for (index, term) in terms.0.iter().enumerate() {
        if let (Node::Input(_), Some(term)) = (f.nodes[index].0, term) {
            model.0[index] = found.eval(term, true)?.value()?;
        }
    }
    Some(model)
}

/// The operands of each product and quotient that is wider than 8 bits, divisors first.
fn hard_operands(f: &Formula, root: NodeId) -> Vec<NodeId> {
    use Primitive::*;
    let operands = |id: NodeId| match f.nodes[id.0] {
        (Node::Apply(Mul | UMulHigh | SMulHigh | UDiv | URem | SDiv | SRem, a, b), 9..) => {
            Some([b, a])
        }
        _ => None,
    };
    f.cone(root)
        .into_iter()
        .filter_map(operands)
        .flatten()
        .collect()
}

fn is_hard(f: &Formula, root: NodeId) -> bool {
    !hard_operands(f, root).is_empty()
}
