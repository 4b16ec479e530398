//! Compares the generated Rust of every check and constant with the formula that was proved.

use super::generated::COMPUTED;
use super::number::Number;
use super::{Fact, Operands};
use crate::api::RULES;
use clif_prove_rules::{Probe, Question, RuleSet, Source};
use cranelift_codegen::ir::condcodes::IntCC;
use std::path::Path;

pub(super) type Computation = fn(&mut Answers<'_>, &[u32]) -> u64;

/// An answer to each question of a probe. Code that asks anything else fails the test.
pub(super) struct Answers<'a> {
    questions: &'a [(Question, u32)],
    values: &'a [u64],
}

impl Answers<'_> {
    fn find(&self, is_it: impl Fn(Question) -> bool) -> Number {
        let index = self
            .questions
            .iter()
            .position(|&(question, _)| is_it(question));
        let index = index.expect("the code asks what the formula does not");
        Number::new(self.values[index], self.questions[index].1)
    }
}

impl Operands for Answers<'_> {
    fn constant(&mut self, operand: usize, bits: u32) -> Number {
        let number = self.find(|question| question == Question::Constant(operand));
        assert!(
            number == number.zero_extend(bits),
            "a constant is read at the wrong width"
        );
        number
    }

    fn fact(&mut self, operand: usize, fact: Fact) -> Number {
        self.find(|question| match question {
            Question::Fact(of, asked) => (of, asked as u8) == (operand, fact as u8),
            _ => false,
        })
    }

    fn related(&mut self, cc: IntCC, a: usize, b: usize) -> bool {
        let is_it = |question| match question {
            Question::Related(asked, x, y) => (asked.name(), x, y) == (cc.to_static_str(), a, b),
            _ => false,
        };
        u64::from(self.find(is_it)) == 1
    }
}

/// Gives `test` every input if there are at most 2^24, and otherwise edges and random ones.
/// Tells which it was.
fn for_inputs(widths: &[u32], mut test: impl FnMut(&[u64])) -> bool {
    let total: u32 = widths.iter().sum();
    let is_exhaustive = total <= 24 && widths.iter().all(|&bits| bits <= 8);
    let mut random = fastrand::Rng::with_seed(0);
    let mut values = vec![0; widths.len()];
    for mut count in 0..if is_exhaustive { 1 << total } else { 5000u64 } {
        for (value, &bits) in values.iter_mut().zip(widths) {
            let pattern = if is_exhaustive {
                count
            } else {
                interesting(&mut random, bits)
            };
            *value = Number::new(pattern, bits).into();
            count = count.unbounded_shr(bits);
        }
        test(&values);
    }
    is_exhaustive
}

fn interesting(random: &mut fastrand::Rng, bits: u32) -> u64 {
    let power = 1u64 << random.u32(..bits);
    let magnitude = random
        .choice([
            power - 1,
            power,
            power + 1,
            random.clone().u64(..),
            random.clone().u64(..70),
        ])
        .unwrap();
    if random.bool() {
        magnitude
    } else {
        magnitude.wrapping_neg()
    }
}

fn compare(name: &str, probe: &mut Probe, code: impl Fn(&mut Answers<'_>, &[u32]) -> u64) {
    let (questions, types) = (probe.questions().to_vec(), probe.widths().to_vec());
    let widths: Vec<_> = questions.iter().map(|&(_, bits)| bits).collect();
    let was_exhaustive = for_inputs(&widths, |values| {
        let computed = code(
            &mut Answers {
                questions: &questions,
                values,
            },
            &types,
        );
        assert_eq!(
            computed,
            probe.evaluate(values),
            "{name} at {types:?}: {questions:?} are {values:?}"
        );
    });
    assert!(
        was_exhaustive || widths.iter().any(|&bits| bits > 8),
        "a check of {name} reads too much to be tested on all 8-bit inputs; split it"
    );
}

#[test]
fn the_code_of_each_rule_computes_what_was_proved() {
    let set = RuleSet::new(Source::read(Path::new("rules")).unwrap()).unwrap();
    let names = set.rules().iter().map(|rule| rule.name());
    assert!(names.eq(RULES.iter().map(|&(_, name)| name)));
    for (rule, code) in set.rules().iter().zip(COMPUTED) {
        for mut probes in rule.probes() {
            assert_eq!(probes.len(), code.len());
            for (probe, code) in probes.iter_mut().zip(*code) {
                compare(rule.name(), probe, code);
            }
        }
    }
}

/// So that the next rule finds them right, whichever it uses.
#[test]
fn each_operator_computes_what_the_prover_takes_it_to() {
    type Operator = fn(Number, Number) -> Number;
    let operators: [(&str, Operator); _] = [
        ("-C1 + C2", |a, b| a.negate().add(b)),
        ("~C1 - C2", |a, b| a.invert().subtract(b)),
        ("abs(C1) * C2", |a, b| a.absolute().multiply(b)),
        ("leading_zeros(C1) ^ C2", |a, b| a.leading_zeros().xor(b)),
        ("trailing_zeros(C1) | C2", |a, b| a.trailing_zeros().or(b)),
        ("C1 & C2", Number::and),
        ("C1 // C2", Number::floor_divide),
        ("C1 % C2", Number::modulo),
        ("udiv(C1, C2) + 0", Number::unsigned_divide),
        ("urem(C1, C2) + 0", Number::unsigned_remainder),
        ("C1 << C2", Number::shift_left),
        ("C1 >> C2", Number::signed_shift_right),
        ("C1 >>u C2", Number::unsigned_shift_right),
        ("min(C1, C2)", Number::signed_min),
        ("max(C1, C2)", Number::signed_max),
        ("umin(C1, C2) + 0", Number::unsigned_min),
        ("umax(C1, C2) + 0", Number::unsigned_max),
    ];
    for (text, operator) in operators {
        let set =
            RuleSet::new([Source::new("test", &format!("a: isub(C1, C2) => {text}"))]).unwrap();
        for mut probes in set.rules()[0].probes() {
            compare(text, &mut probes[0], |m, bits| {
                operator(m.constant(0, bits[0]), m.constant(1, bits[0])).into()
            });
        }
    }
}
