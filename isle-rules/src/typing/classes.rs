//! Type inference: which things have one type, and which widths that type may have.

use crate::{
    diagnostic::Fault,
    op::Width,
    rule::{Class, Typing},
    source::Span,
};

const MAX_TYPINGS: usize = 256;

/// A union-find of classes.
#[derive(Default)]
pub(super) struct Classes {
    parents: Vec<Class>,
    /// Valid at a representative, and never empty.
    allowed: Vec<Vec<Width>>,
    /// Valid at a representative: the text that last took a width away.
    causes: Vec<Option<Span>>,
    /// A narrow class, a wider one, and the operation that says so.
    orders: Vec<(Class, Class, Span)>,
}

fn list(widths: &[Width]) -> String {
    widths
        .iter()
        .map(Width::to_string)
        .collect::<Vec<_>>()
        .join(" or ")
}

impl Classes {
    pub fn fresh(&mut self) -> Class {
        let class = Class(self.parents.len());
        self.parents.push(class);
        self.allowed.push(Width::ALL.to_vec());
        self.causes.push(None);
        class
    }

    pub fn find(&self, mut class: Class) -> Class {
        while self.parents[class.0] != class {
            class = self.parents[class.0];
        }
        class
    }

    pub fn representatives(&self) -> Vec<Class> {
        (0..self.parents.len())
            .map(Class)
            .filter(|&class| self.find(class) == class)
            .collect()
    }

    pub fn is_fixed(&self, class: Class) -> bool {
        self.allowed[self.find(class).0].len() == 1
    }

    /// Lets `class`, the type of the text at `span`, have only these widths.
    pub fn restrict(&mut self, class: Class, widths: &[Width], span: Span) -> Result<(), Fault> {
        self.narrow(class, widths, Some(span), span)
    }

    /// Lets `found`, the type of the text at `span`, have only the widths that `expected` may have.
    pub fn expect(&mut self, expected: Class, found: Class, span: Span) -> Result<(), Fault> {
        let index = self.find(expected).0;
        self.narrow(
            found,
            &self.allowed[index].clone(),
            self.causes[index],
            span,
        )
    }

    /// `cause` is the text that asks for `widths`.
    fn narrow(
        &mut self,
        class: Class,
        widths: &[Width],
        cause: Option<Span>,
        span: Span,
    ) -> Result<(), Fault> {
        let index = self.find(class).0;
        let allowed = &mut self.allowed[index];
        if !allowed.iter().any(|width| widths.contains(width)) {
            let (expected, found) = (list(widths), list(allowed));
            let mut fault = Fault::new(
                span,
                format!("mismatched types: expected {expected}, found {found}"),
            );
            for (cause, text) in [
                (cause, format!("this asks for {expected}")),
                (self.causes[index], format!("this makes it {found}")),
            ] {
                if let Some(cause) = cause.filter(|&cause| cause != span) {
                    fault = fault.cause(cause, text);
                }
            }
            return Err(fault);
        }
        if allowed.iter().any(|width| !widths.contains(width)) {
            allowed.retain(|width| widths.contains(width));
            self.causes[index] = cause;
        }
        Ok(())
    }

    /// Gives `found`, the type of the text at `span`, the type `expected`.
    pub fn unify(&mut self, expected: Class, found: Class, span: Span) -> Result<(), Fault> {
        let (expected, found) = (self.find(expected), self.find(found));
        self.expect(expected, found, span)?;
        self.parents[expected.0] = found;
        if self
            .orders
            .iter()
            .any(|&(narrow, wide, _)| self.find(narrow) == self.find(wide))
        {
            let message = "mismatched types: an extension or a reduction lies between this and the type expected";
            return Err(Fault::new(span, message).note(
                "convert a value with `uextend`, `sextend` or `ireduce`, \
                 and a number with `zero_extend`, `sign_extend` or `truncate`",
            ));
        }
        Ok(())
    }

    pub fn order(&mut self, narrow: Class, wide: Class, span: Span) {
        self.orders.push((narrow, wide, span));
    }

    /// Every choice of widths for `classes`, which are all the representatives, in rising order.
    pub fn typings(&self, classes: &[Class], rule: Span) -> Result<Vec<Typing>, Fault> {
        let position = |class| classes.iter().position(|&each| each == self.find(class));
        let mut typings = vec![Vec::new()];
        for (index, class) in classes.iter().enumerate() {
            let extend = |prefix: &Vec<Width>| {
                self.allowed[class.0]
                    .iter()
                    .map(|&width| [prefix.as_slice(), &[width]].concat())
                    .collect::<Vec<_>>()
            };
            typings = typings.iter().flat_map(extend).collect();
            for &(narrow, wide, span) in &self.orders {
                if let (Some(narrow), Some(wide)) = (position(narrow), position(wide))
                    && narrow.max(wide) == index
                {
                    typings.retain(|typing| typing[narrow] < typing[wide]);
                    if typings.is_empty() {
                        let fault = Fault::new(span, "no choice of types fits this operation");
                        return Err(fault.note(
                            "an extension must widen its operand, and `ireduce` must narrow it",
                        ));
                    }
                }
            }
            if typings.len() > MAX_TYPINGS {
                let message = format!(
                    "the rule has more than the limit of {MAX_TYPINGS} combinations of types"
                );
                return Err(Fault::new(rule, message).note("name some of them, as in `x.i32`"));
            }
        }
        Ok(typings.into_iter().map(Typing).collect())
    }
}
