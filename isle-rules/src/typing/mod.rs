//! The type checker: syntax to [`Rule`].
//!
//! It promises that every name is bound, that numbers and truths are not mixed, that the target
//! has the pattern's type, and that the matched values' types decide every other type.

mod classes;
mod exprs;
mod terms;

use crate::{
    Rule, Source,
    diagnostic::Fault,
    lexer::{Kind, Token},
    op::{Op, Width},
    parser::{Form, RuleSyntax, Statement, Syntax},
    rule::{Check, Class, Expr, ExprId, Number, Term, TermId, TermKind},
};
use classes::Classes;
use std::{collections::BTreeMap, sync::Arc};
use terms::Side;

#[derive(Clone, Copy)]
enum Binding {
    Value(TermId),
    Constant(TermId),
    Local(ExprId),
}

#[derive(Default)]
struct Checker<'a> {
    classes: Classes,
    scope: BTreeMap<&'a str, Binding>,
    terms: Vec<Term>,
    exprs: Vec<Expr>,
    checks: Vec<Check>,
    /// The classes of `LONG_BIT`'s argument, until the matched type is known.
    long_bits: Vec<Class>,
}

pub(crate) fn check(syntax: &RuleSyntax<'_>, source: &Arc<Source>) -> Result<Rule, Fault> {
    let mut checker = Checker::default();
    let pattern = checker.term(&syntax.pattern, Side::Pattern, None)?;
    let root = &checker.terms[pattern.0];
    let result = root.class;
    let matched = match &root.kind {
        TermKind::Op(Op::Icmp(_), operands) => checker.terms[operands[0].0].class,
        TermKind::Op(..) => result,
        _ => {
            return Err(Fault::new(
                root.span,
                "a pattern must be an operation, such as `iadd(x, 0)`",
            ));
        }
    };

    // These come first, wherever they stand, so that what does not fit them takes the blame.
    let mut named_widths = Vec::new();
    for statement in &syntax.statements {
        if let Statement::Widths(tokens) = statement {
            for token in tokens {
                named_widths.push((width(token)?, token.span));
            }
        }
    }
    if let Some(&(_, span)) = named_widths.first() {
        let widths: Vec<_> = named_widths.iter().map(|&(width, _)| width).collect();
        checker.classes.restrict(matched, &widths, span)?;
    }

    let (mut locals, mut after, mut sorry) = (Vec::new(), Vec::new(), None);
    for statement in &syntax.statements {
        match statement {
            Statement::Check(condition) => checker.conjuncts(condition)?,
            Statement::Assign(name, value) => {
                locals.push((name.text.to_owned(), checker.assign(*name, value)?))
            }
            Statement::After(names) => after.extend(names.iter().map(|name| name.span)),
            Statement::Sorry(span) => sorry = Some(*span),
            Statement::Widths(_) => {}
        }
    }
    let target = checker.term(&syntax.target, Side::Target, Some(result))?;
    checker
        .classes
        .unify(result, checker.terms[target.0].class, syntax.target.span)?;

    let classes = checker.settle_classes(pattern, matched, syntax.name)?;
    let typings = checker.classes.typings(&classes, syntax.name.span)?;
    checker.renumber(&classes);
    checker.reuse_matched_operations(pattern);
    let matched = Class(0);
    for (width, span) in named_widths {
        if !typings.iter().any(|typing| typing[matched] == width) {
            return Err(Fault::new(
                span,
                format!("the rule's types and numbers do not allow {width}"),
            ));
        }
    }

    let Checker {
        terms,
        exprs,
        mut checks,
        ..
    } = checker;
    let mut rule = Rule {
        name: syntax.name.text.to_owned(),
        source: Arc::clone(source),
        name_span: syntax.name.span,
        terms,
        pattern,
        target,
        exprs,
        locals,
        checks: Vec::new(),
        matched,
        typings,
        after,
        sorry,
    };
    // Every expression is total, so the order of the checks changes only what they cost.
    checks.sort_by_cached_key(|check| rule.needs([check.expr]));
    rule.checks = checks;
    Ok(rule)
}

fn width(token: &Token<'_>) -> Result<Width, Fault> {
    let found = Width::ALL
        .into_iter()
        .find(|width| token.kind == Kind::Number(width.bits().into()));
    found.ok_or_else(|| Fault::new(token.span, "a width is 8, 16, 32 or 64"))
}

impl<'a> Checker<'a> {
    /// Splits a check at each `and`, so that a conflict is named precisely and cheap parts go first.
    fn conjuncts(&mut self, condition: &Syntax<'a>) -> Result<(), Fault> {
        if let Form::And(both) = &condition.form {
            return both.iter().try_for_each(|part| self.conjuncts(part));
        }
        let expr = self.truth(condition)?;
        self.checks.push(Check {
            expr,
            span: condition.span,
        });
        Ok(())
    }

    fn assign(&mut self, name: Token<'a>, value: &Syntax<'a>) -> Result<ExprId, Fault> {
        if self.scope.contains_key(name.text) || exprs::is_built_in(name.text) {
            return Err(Fault::new(
                name.span,
                format!("`{}` already has a meaning", name.text),
            ));
        }
        let value = self.expr(value)?;
        self.scope.insert(name.text, Binding::Local(value));
        Ok(value)
    }

    /// Gives the matched type to each number whose type nothing decides. Returns the classes that
    /// remain, the matched one first.
    fn settle_classes(
        &mut self,
        pattern: TermId,
        matched: Class,
        name: Token<'_>,
    ) -> Result<Vec<Class>, Fault> {
        for class in std::mem::take(&mut self.long_bits) {
            self.classes.unify(matched, class, name.span)?;
        }
        for class in self.classes.representatives() {
            let (in_pattern, in_target) = self.terms.split_at(pattern.0 + 1);
            let has_class =
                |term: &&Term| self.classes.find(term.class) == self.classes.find(class);
            if self.classes.is_fixed(class) || in_pattern.iter().any(|term| has_class(&term)) {
                continue;
            }
            if let Some(term) = in_target
                .iter()
                .filter(has_class)
                .find(|term| matches!(term.kind, TermKind::Op(..)))
            {
                let fault = Fault::new(term.span, "nothing decides the type of this operation");
                return Err(fault.note("name it, as in `ireduce.i32(x)`"));
            }
            self.classes.unify(matched, class, name.span)?;
        }
        let mut classes = self.classes.representatives();
        classes.sort_by_key(|&class| class != self.classes.find(matched));
        Ok(classes)
    }

    /// Replaces each class by the position of its representative in `classes`.
    fn renumber(&mut self, classes: &[Class]) {
        let renumber = |class: &mut Class| {
            let position = classes
                .iter()
                .position(|&each| each == self.classes.find(*class));
            *class = Class(position.expect("every representative is listed"));
        };
        self.terms
            .iter_mut()
            .for_each(|term| renumber(&mut term.class));
        for expr in &mut self.exprs {
            if let Expr::Number(class, number) = expr {
                renumber(class);
                if let Number::Bits(of) = number {
                    renumber(of);
                }
            }
        }
    }

    /// Where the target repeats an inner operation of the pattern, uses the value that is there.
    fn reuse_matched_operations(&mut self, pattern: TermId) {
        for built in (pattern.0 + 1..self.terms.len()).map(TermId) {
            if matches!(self.terms[built.0].kind, TermKind::Op(..))
                && let Some(found) = (0..pattern.0)
                    .map(TermId)
                    .find(|&found| self.is_same(found, built))
            {
                self.terms[built.0].kind = TermKind::Matched(found);
            }
        }
    }

    fn is_same(&self, found: TermId, built: TermId) -> bool {
        let (old, new) = (&self.terms[found.0], &self.terms[built.0]);
        let number = |id: &ExprId| match self.exprs[id.0] {
            Expr::Number(_, number) => Some(number),
            _ => None,
        };
        (old.is_amount || old.class == new.class)
            && match (&old.kind, &new.kind) {
                (TermKind::Value(first), TermKind::Matched(used)) => first == used,
                (_, TermKind::Matched(used)) => found == *used,
                (TermKind::Constant(first), TermKind::Number(b)) => {
                    number(b) == Some(Number::Constant(*first))
                }
                (TermKind::Number(a), TermKind::Number(b)) => {
                    old.class == new.class && number(a) == number(b)
                }
                (TermKind::Op(a, olds), TermKind::Op(b, news)) => {
                    a == b
                        && olds
                            .iter()
                            .zip(news)
                            .all(|(&old, &new)| self.is_same(old, new))
                }
                _ => false,
            }
    }
}
