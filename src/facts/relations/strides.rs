//! Rows for a loop that moves in strides towards a `!=` exit.

use super::rows::Rows;
use super::{Form, Kind, Meaning};

impl Rows {
    /// For a gap that is not 0. If it is a multiple of the stride, and not less than 0, it is at
    /// least the stride. The part that the stride does not plainly divide is such a multiple
    /// exactly when rounding it down loses nothing.
    pub(super) fn add_strided(&mut self, meaning: &mut Meaning<'_>, gap: &Form) -> Option<()> {
        let terms = meaning.terms();
        let counters = gap
            .parts()
            .filter(|&(term, _)| matches!(terms[term].kind, Kind::Counter(_)));
        let (_, factor) = counters.max_by_key(|&(term, _)| terms[term].age)?;
        let (gap, stride) = (gap.scaled(-factor.signum())?, factor.abs());
        let mut rest = gap.filter(|_, factor| factor % stride != 0);
        if rest.is_number() {
            return None;
        }
        rest.constant = rest.constant.rem_euclid(stride);
        let rounded = meaning
            .terms_mut()
            .quotient(&rest, stride, false)?
            .scaled(stride)?;
        self.add(gap.clone().offset(-stride), [&rounded.minus(&rest)?, &gap]);
        Some(())
    }
}
