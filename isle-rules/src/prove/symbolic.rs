//! Applies rules to trees of operations whose constants and facts are left open.

use crate::{
    Rule, cost,
    formula::{Formula, Input, Node, NodeId, Primitive, TRUTH},
    meaning::{Meaning, clif},
    op::{Op, Width},
    rule::{Shape, TermId, TermKind, Typing},
};
use std::collections::BTreeMap;

/// A CLIF expression, with the node of its value.
#[derive(Clone)]
pub(super) struct Tree {
    node: NodeId,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Variable,
    Constant,
    Op(Op, Vec<Tree>),
}

/// A tree, and when a rule gives it.
#[derive(Clone)]
pub(super) struct Outcome {
    pub tree: Tree,
    pub when: NodeId,
}

impl Tree {
    /// That the two are the same expression, up to the order of operands.
    pub fn same(&self, f: &mut Formula, other: &Tree) -> NodeId {
        let never = f.literal(0, TRUTH);
        match (&self.form, &other.form) {
            _ if f.bits(self.node) != f.bits(other.node) => never,
            (Form::Variable, Form::Variable) => f.literal((self.node == other.node).into(), TRUTH),
            (Form::Constant, Form::Constant) => f.apply(Primitive::Eq, self.node, other.node),
            (Form::Op(op, ours), Form::Op(other_op, theirs)) => {
                let mut ways = Vec::new();
                if op == other_op {
                    let pairs: Vec<_> =
                        ours.iter().zip(theirs).map(|(a, b)| a.same(f, b)).collect();
                    ways.push(f.all(&pairs));
                }
                if op.swapped() == Some(*other_op) {
                    let pairs = [ours[0].same(f, &theirs[1]), ours[1].same(f, &theirs[0])];
                    ways.push(f.all(&pairs));
                }
                f.any(&ways)
            }
            _ => never,
        }
    }

    /// The tree in the rule language, given the text of each constant.
    pub fn text(
        &self,
        variables: &mut Vec<NodeId>,
        constant: &impl Fn(NodeId) -> String,
    ) -> String {
        match &self.form {
            Form::Constant => constant(self.node),
            Form::Variable => {
                if !variables.contains(&self.node) {
                    variables.push(self.node);
                }
                format!(
                    "v{}",
                    variables
                        .iter()
                        .take_while(|&&each| each != self.node)
                        .count()
                )
            }
            Form::Op(op, operands) => {
                let operands: Vec<_> = operands
                    .iter()
                    .map(|each| each.text(variables, constant))
                    .collect();
                format!("{op}({})", operands.join(", "))
            }
        }
    }

    /// What `rule` may make of this tree at its root, for each way round that the pattern fits.
    pub fn rewritten(&self, f: &mut Formula, rule: &Rule) -> Vec<Outcome> {
        if !matches!(self.form, Form::Op(op, _) if rule.has_root(op)) {
            return Vec::new();
        }
        rule.shapes()
            .iter()
            .filter_map(|shape| self.rewritten_as(f, rule, shape))
            .collect()
    }

    fn rewritten_as(&self, f: &mut Formula, rule: &Rule, shape: &Shape) -> Option<Outcome> {
        let mut bound = vec![self; rule.pattern.0 + 1];
        self.bind(rule, shape, &mut bound).then_some(())?;
        let typing = rule.typings.iter().find(|typing| {
            let fits = |id: TermId| typing[rule[id].class].bits() == f.bits(bound[id.0].node);
            rule.pattern_terms()
                .all(|id| rule[id].is_amount || fits(id))
        })?;
        let read =
            |f: &mut Formula, id: TermId| match (bound[id.0].node, typing[rule[id].class].bits()) {
                (node, bits) if f.bits(node) == bits => node,
                (node, bits) => f.add(Node::SignExtend(node), bits),
            };
        let meaning = Meaning::new(f, rule, typing, read);
        let mut conditions = vec![meaning.checks(f, rule)];
        for id in rule.pattern_terms() {
            match rule[id].kind {
                TermKind::Value(first) => conditions.push(bound[id.0].same(f, bound[first.0])),
                TermKind::Constant(_) | TermKind::Number(_) => {
                    let found = read(f, id);
                    conditions.push(f.apply(Primitive::Eq, found, meaning.term(id)));
                }
                _ => {}
            }
        }
        Some(Outcome {
            tree: target(rule, &meaning, &bound, rule.target),
            when: f.all(&conditions),
        })
    }

    /// Notes the subtree that each term of the pattern stands on, if the shape fits.
    fn bind<'a>(&'a self, rule: &Rule, shape: &Shape, bound: &mut [&'a Tree]) -> bool {
        let (Shape::Leaf(id) | Shape::Op(id, ..)) = *shape;
        bound[id.0] = self;
        match (shape, &self.form) {
            (Shape::Leaf(_), form) => {
                matches!(rule[id].kind, TermKind::Value(_)) || matches!(form, Form::Constant)
            }
            (Shape::Op(_, op, shapes), Form::Op(found, trees)) => {
                op == found
                    && trees
                        .iter()
                        .zip(shapes)
                        .all(|(tree, shape)| tree.bind(rule, shape, bound))
            }
            _ => false,
        }
    }
}

fn target(rule: &Rule, meaning: &Meaning, bound: &[&Tree], id: TermId) -> Tree {
    let form = match &rule[id].kind {
        TermKind::Matched(matched) => return bound[matched.0].clone(),
        TermKind::Op(op, operands) => Form::Op(
            *op,
            operands
                .iter()
                .map(|&each| target(rule, meaning, bound, each))
                .collect(),
        ),
        _ => Form::Constant,
    };
    Tree {
        node: meaning.term(id),
        form,
    }
}

/// Whether the rule fires only if some inner operation has no other user.
pub(super) fn minds_other_users(rule: &Rule) -> bool {
    !cost::must_die(rule).is_empty()
}

/// A pattern at one choice of types. Any constant stands for every other: whoever applies a rule
/// to the tree asks that the right ones be equal.
#[derive(Clone)]
pub(super) struct Pattern {
    width: Width,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Variable(usize),
    Constant(usize),
    Op(Op, Vec<Pattern>),
}

/// What the variables of two patterns must be for them to match one tree.
#[derive(Default)]
pub(super) struct Unifier(BTreeMap<usize, Pattern>);

impl Pattern {
    /// Names are numbered from `base`, to keep two rules apart.
    pub fn new(rule: &Rule, shape: &Shape, typing: &Typing, base: usize) -> Self {
        let (Shape::Leaf(id) | Shape::Op(id, ..)) = *shape;
        let kind = match (shape, &rule[id].kind) {
            (Shape::Op(_, op, shapes), _) => Kind::Op(
                *op,
                shapes
                    .iter()
                    .map(|shape| Self::new(rule, shape, typing, base))
                    .collect(),
            ),
            (_, TermKind::Value(first)) => Kind::Variable(base + first.0),
            _ => Kind::Constant(base + id.0),
        };
        Self {
            width: typing[rule[id].class],
            kind,
        }
    }
}

impl Unifier {
    fn resolve<'a>(&'a self, mut pattern: &'a Pattern) -> &'a Pattern {
        while let Kind::Variable(name) = pattern.kind
            && let Some(value) = self.0.get(&name)
        {
            pattern = value;
        }
        pattern
    }

    fn occurs(&self, name: usize, pattern: &Pattern) -> bool {
        match &self.resolve(pattern).kind {
            Kind::Variable(other) => *other == name,
            Kind::Constant(_) => false,
            Kind::Op(_, operands) => operands.iter().any(|each| self.occurs(name, each)),
        }
    }

    pub fn unify(&mut self, a: &Pattern, b: &Pattern) -> bool {
        let (a, b) = (self.resolve(a).clone(), self.resolve(b).clone());
        match (&a.kind, &b.kind) {
            _ if a.width != b.width => false,
            (Kind::Variable(x), Kind::Variable(y)) if x == y => true,
            (&Kind::Variable(name), _) => {
                !self.occurs(name, &b) && self.0.insert(name, b).is_none()
            }
            (_, Kind::Variable(_)) => self.unify(&b, &a),
            (Kind::Constant(_), Kind::Constant(_)) => true,
            (Kind::Op(op, ours), Kind::Op(other, theirs)) => {
                op == other && ours.iter().zip(theirs).all(|(a, b)| self.unify(a, b))
            }
            _ => false,
        }
    }

    /// The most general tree that the pattern, and all that was unified with it, matches.
    pub fn tree(&self, f: &mut Formula, pattern: &Pattern) -> Tree {
        let Pattern { width, kind } = self.resolve(pattern);
        let mut input = |name| f.add(Node::Input(Input::Variable(name)), width.bits());
        match kind {
            Kind::Variable(name) => Tree {
                node: input(*name),
                form: Form::Variable,
            },
            Kind::Constant(name) => Tree {
                node: input(*name),
                form: Form::Constant,
            },
            Kind::Op(op, operands) => {
                let trees: Vec<_> = operands.iter().map(|each| self.tree(f, each)).collect();
                let nodes: Vec<_> = trees.iter().map(|tree| tree.node).collect();
                Tree {
                    node: clif::result(f, *op, width.bits(), &nodes),
                    form: Form::Op(*op, trees),
                }
            }
        }
    }
}
