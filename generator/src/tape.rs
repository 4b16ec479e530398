//! The bytes that decide everything about a case.
//!
//! Any bytes give a valid case, so a fuzzer can mutate them and the shrinker can cut them. A zero
//! makes the simplest choice, and past its end the tape is all zeros.

use std::ops::Range;

pub struct Tape<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The parts that made one statement each.
    pub spans: Vec<Range<usize>>,
}

impl<'a> Tape<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            spans: Vec::new(),
        }
    }

    pub fn position(&self) -> usize {
        self.at.min(self.bytes.len())
    }

    pub fn byte(&mut self) -> u8 {
        self.at += 1;
        self.bytes.get(self.at - 1).copied().unwrap_or(0)
    }

    /// A number below `count`, which is at most 256.
    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) * count / 256
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn weighted<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let mut left = self.below(choices.iter().map(|(weight, _)| weight).sum());
        for &(weight, choice) in choices {
            match left.checked_sub(weight) {
                Some(rest) => left = rest,
                None => return choice,
            }
        }
        unreachable!("the draw is below the sum of the weights")
    }

    /// One of `choices`, most often one of the last.
    pub fn recent<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        let age = usize::from(self.byte()).pow(2) * choices.len().min(12) / (256 * 256);
        choices.iter().rev().nth(age).copied()
    }
}
