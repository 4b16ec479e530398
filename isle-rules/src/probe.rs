//! The prover's meaning of each check and constant, in a form that tests can evaluate and compare
//! with the generated Rust.

use crate::{
    Comparison, Fact, Rule,
    formula::{Formula, Input, Node, NodeId},
    meaning::Meaning,
    rule::Typing,
};

/// Something that a check or a constant reads. Operands are numbered as in the generated Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// The value of a matched constant.
    Constant(usize),
    /// A fact about an operand.
    Fact(usize, Fact),
    /// Whether two operands are known to compare so.
    Related(Comparison, usize, usize),
}

/// One check or constant of a rule, at one choice of types.
pub struct Probe {
    formula: Formula,
    cone: Vec<NodeId>,
    root: NodeId,
    inputs: Vec<NodeId>,
    values: Vec<u64>,
    questions: Vec<(Question, u32)>,
    widths: Vec<u32>,
}

impl Probe {
    fn new(formula: &Formula, root: NodeId, typing: &Typing) -> Self {
        let operand = |id: NodeId| match formula.nodes[id.0].0 {
            Node::Input(Input::Variable(index)) => index,
            _ => unreachable!("facts are asked only of the pattern's names"),
        };
        let (inputs, questions) = (formula.inputs(root).into_iter())
            .map(|(id, input)| {
                let question = match input {
                    Input::Variable(index) => Question::Constant(index),
                    Input::Fact(of, fact) => Question::Fact(operand(of), fact),
                    Input::Related(comparison, a, b) => {
                        Question::Related(comparison, operand(a), operand(b))
                    }
                };
                (id, (question, formula.bits(id)))
            })
            .unzip();
        let mut values = vec![0; formula.nodes.len()];
        let mut cone = formula.cone(root);
        formula.evaluate(&cone, &mut values);
        cone.retain(|id| {
            matches!(
                formula.nodes[id.0].0,
                Node::Apply(..) | Node::If(..) | Node::ZeroExtend(_) | Node::SignExtend(_)
            )
        });
        Self {
            formula: formula.clone(),
            cone,
            root,
            inputs,
            values,
            questions,
            widths: typing.0.iter().map(|width| width.bits()).collect(),
        }
    }

    /// The choice of types, as the generated Rust takes it.
    pub fn widths(&self) -> &[u32] {
        &self.widths
    }

    /// What it reads, each with its width in bits.
    pub fn questions(&self) -> &[(Question, u32)] {
        &self.questions
    }

    /// Its value, or 1 for true, given an answer of the right width to each question.
    pub fn evaluate(&mut self, answers: &[u64]) -> u64 {
        for (input, &answer) in self.inputs.iter().zip(answers) {
            self.values[input.0] = answer;
        }
        self.formula.evaluate(&self.cone, &mut self.values);
        self.values[self.root.0]
    }
}

impl Rule {
    /// For each choice of types, narrowest first, a probe for each check and then for each
    /// constant, all in the order of the generated Rust.
    pub fn probes(&self) -> Vec<Vec<Probe>> {
        let at = |typing| {
            let mut formula = Formula::default();
            let meaning = Meaning::open(&mut formula, self, typing);
            self.computed()
                .into_iter()
                .map(|id| Probe::new(&formula, meaning.expr(id), typing))
                .collect()
        };
        self.typings.iter().map(at).collect()
    }
}
