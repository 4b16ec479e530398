//! The eSSA table as text, for the trace log.

use super::{Atom, Def, Essa, Numbering, Refinement, ValueNumber};
use std::fmt::{self, Display};

impl Numbering {
    /// The constant, or else the CLIF value, or else the number itself.
    pub fn label(&self, vn: ValueNumber) -> impl Display {
        fmt::from_fn(move |f| match (self[vn].def, self[vn].value.expand()) {
            (Def::Const(pattern), _) => write!(f, "{}", crate::domain::number(pattern.into())),
            (_, Some(value)) => write!(f, "{value}"),
            (_, None) => write!(f, "{vn}"),
        })
    }

    pub fn display_atom(&self, atom: Atom) -> impl Display {
        fmt::from_fn(move |f| match atom {
            Atom::Compare(cc, a, b) => write!(f, "{} {cc} {}", self.label(a), self.label(b)),
            Atom::Fits(sign, result) => write!(f, "{} fits, {sign:?}", self.label(result)),
            Atom::Overflows(sign, result) => {
                write!(f, "{} overflows, {sign:?}", self.label(result))
            }
        })
    }
}

impl Essa {
    fn write_definition(&self, f: &mut fmt::Formatter<'_>, def: Def) -> fmt::Result {
        match def {
            Def::Param(block, start) => {
                write!(f, "Param of {block}, from")?;
                for &arg in &self.numbering.args(start)[..self.points.in_edges(block).len()] {
                    write!(f, " {}", self.numbering.label(arg))?;
                }
            }
            Def::Unary(op, _) => write!(f, "{op:?}")?,
            Def::Binary(op, ..) => write!(f, "{op:?}")?,
            Def::Compare(cc, ..) => write!(f, "Compare {cc}")?,
            Def::Overflows(sign, _) => write!(f, "Overflows({sign:?})")?,
            Def::Select(..) => write!(f, "Select")?,
            _ => write!(f, "{def:?}")?,
        }
        def.operands()
            .try_for_each(|operand| write!(f, " {}", self.numbering.label(operand)))
    }
}

impl Display for Essa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = |vn| self.numbering.label(vn);
        writeln!(f, "value numbers:")?;
        for (vn, data) in self.numbering.iter() {
            if self.numbering.constant(vn).is_none() {
                write!(f, "  {} = ", label(vn))?;
                self.write_definition(f, data.def)?;
                writeln!(f, ", i{}, in {}", data.width.bits(), data.scope)?;
            }
        }
        writeln!(f, "conditions:")?;
        for (id, condition) in &self.conditions {
            let atom = self.numbering.display_atom(condition.atom);
            writeln!(f, "  {id}: {atom}, in {}", condition.scope)?;
        }
        writeln!(f, "pis:")?;
        for item in self.pis.items() {
            let pi = &self.pis[item];
            write!(
                f,
                "  pi{} of {}, by {}: ",
                item.as_u32(),
                label(pi.vn),
                pi.condition
            )?;
            match pi.refinement {
                Refinement::Compare(cc, other) => writeln!(f, "{cc} {}", label(other))?,
                Refinement::Fits(sign) => writeln!(f, "fits, {sign:?}")?,
                Refinement::FitsWith(sign, op, other) => {
                    writeln!(f, "{op:?} with {} fits, {sign:?}", label(other))?
                }
                Refinement::BesideTag(tag) => writeln!(f, "beside the tag {}", label(tag))?,
                Refinement::OperandOf(result) => writeln!(f, "operand of pi{}", result.as_u32())?,
            }
        }
        Ok(())
    }
}
