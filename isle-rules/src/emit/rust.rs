//! The Rust behind each rule's `check_…` in ISLE: its types, checks and constants.
//!
//! It is written against `Number`, `Operands` and the matcher of clif-prove's `src/passes/peephole`. The
//! tests come cheapest first: types, constants, other users, the target, ranges, relations.

use super::{independently_typed, join};
use crate::{
    Rule, RuleSet, cost,
    op::Op,
    rule::{Binary, Expr, ExprId, Fact, Needs, Number, TermId, TermKind, Truth, Unary},
};
use siphasher::sip::SipHasher24;

pub(crate) fn rules(set: &RuleSet) -> String {
    let rules = set.rules();
    let functions = join(rules, "", |rule| {
        join(rule.computed(), "", |id| function(rule, id))
    });
    let table = join(rules, "", |rule| {
        let entry = |id| format!("|m, bits| {}(m, bits).into()", function_name(rule, id));
        format!("    &[{}],\n", join(rule.computed(), ", ", entry))
    });
    format!(
        "// Written by clif-rules.\n\n\
         macro_rules! check_methods {{ () => {{\n{}}} }}\n\
         pub(super) use check_methods;\n\n\
         {functions}\
         /// For each rule, what its probes compute.\n\
         #[cfg(test)]\n\
         pub(super) const COMPUTED: &[&[tests::Computation]] = &[\n{table}];\n",
        join(rules, "", method),
    )
}

pub(crate) fn facts() -> String {
    let variants = join(Fact::ALL, "", |fact| format!("    {fact:?},\n"));
    format!(
        "/// What a rule may ask of a value. The language's manual says what each promises.\n\
         #[derive(Clone, Copy)]\n\
         pub(super) enum Fact {{\n{variants}}}\n"
    )
}

pub(crate) fn table(set: &RuleSet) -> String {
    let rules = set.rules();
    let names = join(rules, "", |rule| {
        format!("    ({:?}, {:?}),\n", rule.root_op().opcode(), rule.name)
    });
    let hash = SipHasher24::new().hash((set.to_isle() + &set.to_rust()).as_bytes());
    format!(
        "/// The operation and the name of each rule.\n\
         pub(crate) const RULES: [(&str, &str); {}] = [\n{names}];\n\n\
         /// Differs whenever the rules do.\n\
         const FINGERPRINT: u64 = {hash:#x};\n",
        rules.len(),
    )
}

fn function_name(rule: &Rule, id: ExprId) -> String {
    format!("rule_{}_{}", rule.name, id.0)
}

fn call(rule: &Rule, id: ExprId) -> String {
    format!("generated::{}(m, &bits)", function_name(rule, id))
}

/// The matched value from which the width of a class is read.
fn width_source(rule: &Rule, class: usize) -> Option<TermId> {
    let mut typed = independently_typed(rule).into_iter();
    typed.find(|&id| rule[id].class.0 == class)
}

fn method(rule: &Rule) -> String {
    let classes = 0..rule.typings[0].0.len();
    let bits = join(classes.clone(), ", ", |class| {
        match width_source(rule, class) {
            Some(id) => format!("self.bits(v{})", id.0),
            // Some operation of the pattern, or a suffix, leaves it one width.
            None => rule.typings[0].0[class].bits().to_string(),
        }
    });

    let types = classes.map(|class| format!("t{class}: integer_type(bits[{class}])"));
    let constants = rule.new_constants().into_iter();
    let constants = constants.map(|(id, expr)| format!("k{}: {}.signed()", id.0, call(rule, expr)));
    format!(
        "    #[allow(non_snake_case, unused_variables, clippy::all)]\n    \
             fn check_{name}(&mut self, {}) -> Option<Found> {{\n        \
                 let bits: [u32; _] = [{bits}];\n        \
                 let m = &mut self.matched([{}]);\n        \
                 ({}).then(|| Found::Rule_{name} {{ {} }})\n    \
             }}\n",
        join(rule.pattern_terms(), ", ", |id| format!("v{}: Value", id.0)),
        join(rule.pattern_terms(), ", ", |id| format!("v{}", id.0)),
        tests(rule).join("\n            && "),
        join(types.chain(constants), ", ", |field| field),
        name = rule.name,
    )
}

/// All that must be true for the rule to fire, the cheapest first.
fn tests(rule: &Rule) -> Vec<String> {
    let typings = join(&rule.typings, " | ", |typing| {
        format!(
            "[{}]",
            join(&typing.0, ", ", |width| width.bits().to_string())
        )
    });
    let mut tests = vec![format!("matches!(bits, {typings})")];
    for id in independently_typed(rule) {
        let class = rule[id].class.0;
        if width_source(rule, class) != Some(id) {
            tests.push(format!("m.bits({}) == bits[{class}]", id.0));
        }
    }
    for (id, expr) in rule.matched_numbers() {
        tests.push(format!(
            "m.constant({}, bits[{}]) == {}",
            id.0,
            rule[id].class.0,
            call(rule, expr)
        ));
    }
    let free = rule
        .checks
        .partition_point(|check| rule.needs([check.expr]) == Needs::Constants);
    tests.extend(
        rule.checks[..free]
            .iter()
            .map(|check| call(rule, check.expr)),
    );
    tests.extend(
        cost::must_die(rule)
            .iter()
            .map(|id| format!("m.has_one_use({})", id.0)),
    );
    if cost::is_trade(rule) {
        let removed = [cost::freed(rule), vec![rule.pattern]].concat();
        tests.push(format!(
            "m.extending(&[{}]) <= m.extending(&[{}])",
            operands(rule, &rule.subterms(rule.target)),
            operands(rule, &removed),
        ));
    }
    let kept = operations_of_result(rule);
    if !kept.is_empty() {
        tests.push(format!("m.keeps_defences(&[{}])", join(kept, ", ", opcode)));
    }
    tests.extend(
        rule.checks[free..]
            .iter()
            .map(|check| call(rule, check.expr)),
    );
    tests
}

fn opcode(op: Op) -> String {
    match op {
        Op::Icmp(_) => "Opcode::Icmp".to_owned(),
        _ => format!("Opcode::{op:?}"),
    }
}

/// The operations that the target builds, and those of the pattern that it uses again.
fn operations_of_result(rule: &Rule) -> Vec<Op> {
    let terms = rule.subterms(rule.target).into_iter();
    let terms = terms.flat_map(|id| match rule[id].kind {
        TermKind::Matched(term) => rule.subterms(term),
        _ => vec![id],
    });
    let op = |id: TermId| match rule[id].kind {
        TermKind::Op(op, _) => Some(op),
        _ => None,
    };
    terms.filter_map(op).collect()
}

/// An `Operand` for each operand of each operation among `terms`.
fn operands(rule: &Rule, terms: &[TermId]) -> String {
    let mut all = Vec::new();
    for &id in terms {
        let TermKind::Op(user, operands) = &rule[id].kind else {
            continue;
        };
        let condition = match user {
            Op::Icmp(cc) => format!("Some(IntCC::{cc:?})"),
            _ => "None".to_owned(),
        };
        for &operand in operands {
            let maker = match rule[operand].kind {
                TermKind::Op(op, _) => format!("Some({})", opcode(op)),
                TermKind::Constant(_) | TermKind::Number(_) => "Some(Opcode::Iconst)".to_owned(),
                TermKind::Value(term) | TermKind::Matched(term) => format!("m.opcode({})", term.0),
            };
            all.push(format!(
                "Operand {{ user: {}, condition: {condition}, ty: integer_type(bits[{}]), maker: {maker} }}",
                opcode(*user),
                rule[operand].class.0,
            ));
        }
    }
    all.join(", ")
}

/// Numbers and assignments are computed once, ahead. Other truths are left in place, so that
/// `and` and `or` ask no more than they must.
fn function(rule: &Rule, root: ExprId) -> String {
    let needed = rule.subexprs([root]);
    let is_named = |id: ExprId| {
        matches!(rule[id], Expr::Number(..))
            || needed.iter().any(|&user| rule[user] == Expr::Local(id))
    };
    let named = needed.iter().filter(|&&id| is_named(id) && id != root);
    format!(
        "#[inline]\npub(super) fn {}(m: &mut impl Operands, bits: &[u32]) -> {} {{\n{}    {}\n}}\n\n",
        function_name(rule, root),
        if rule.is_number(root) {
            "Number"
        } else {
            "bool"
        },
        join(named, "", |&id| format!(
            "    let e{} = {};\n",
            id.0,
            expression(rule, id, &is_named)
        )),
        expression(rule, root, &is_named),
    )
}

fn expression(rule: &Rule, id: ExprId, is_named: &impl Fn(ExprId) -> bool) -> String {
    let of = |id: ExprId| {
        if is_named(id) {
            format!("e{}", id.0)
        } else {
            expression(rule, id, is_named)
        }
    };
    match rule[id] {
        Expr::Local(value) => of(value),
        Expr::Truth(truth) => match truth {
            Truth::Literal(value) => value.to_string(),
            Truth::Compare(cc, a, b) => format!("{}.compare(IntCC::{cc:?}, {})", of(a), of(b)),
            Truth::Related(cc, a, b) => format!("m.related(IntCC::{cc:?}, {}, {})", a.0, b.0),
            Truth::Not(a) => format!("!{}", of(a)),
            Truth::And(a, b) => format!("({} && {})", of(a), of(b)),
            Truth::Or(a, b) => format!("({} || {})", of(a), of(b)),
        },
        Expr::Number(class, number) => {
            let bits = format!("bits[{}]", class.0);
            match number {
                Number::Literal(value) => format!("Number::new({:#x}, {bits})", value as u64),
                Number::MinInt => format!("Number::least({bits})"),
                Number::MaxInt => format!("Number::least({bits}).invert()"),
                Number::Bits(of) => format!("Number::new(bits[{}].into(), {bits})", of.0),
                Number::Constant(term) => format!("m.constant({}, {bits})", term.0),
                Number::Fact(term, fact) => format!("m.fact({}, Fact::{fact:?})", term.0),
                Number::ZeroExtend(a) => format!("{}.zero_extend({bits})", of(a)),
                Number::SignExtend(a) => format!("{}.sign_extend({bits})", of(a)),
                Number::Unary(operator, a) => format!("{}.{}()", of(a), unary(operator)),
                Number::Binary(operator, a, b) => {
                    format!("{}.{}({})", of(a), binary(operator), of(b))
                }
            }
        }
    }
}

fn unary(operator: Unary) -> &'static str {
    match operator {
        Unary::Negate => "negate",
        Unary::Invert => "invert",
        Unary::Absolute => "absolute",
        Unary::LeadingZeros => "leading_zeros",
        Unary::TrailingZeros => "trailing_zeros",
    }
}

fn binary(operator: Binary) -> &'static str {
    match operator {
        Binary::Add => "add",
        Binary::Subtract => "subtract",
        Binary::Multiply => "multiply",
        Binary::FloorDivide => "floor_divide",
        Binary::Modulo => "modulo",
        Binary::UnsignedDivide => "unsigned_divide",
        Binary::UnsignedRemainder => "unsigned_remainder",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::ShiftLeft => "shift_left",
        Binary::SignedShiftRight => "signed_shift_right",
        Binary::UnsignedShiftRight => "unsigned_shift_right",
        Binary::SignedMin => "signed_min",
        Binary::SignedMax => "signed_max",
        Binary::UnsignedMin => "unsigned_min",
        Binary::UnsignedMax => "unsigned_max",
    }
}
