//! Errors and warnings, in the rule author's terms.

use crate::source::{Source, Span};
use std::{fmt, sync::Arc};

/// Reading stops after so many errors.
pub(crate) const MAX_ERRORS: usize = 100;

/// An error or a warning. `Display` gives it without quoting the source.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    is_error: bool,
    message: String,
    labels: Vec<Label>,
    notes: Vec<String>,
}

#[derive(Clone, Debug)]
struct Label {
    source: Arc<Source>,
    span: Span,
    text: String,
    /// Whether it only tells why another place is wrong.
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only `render` shows it")
    )]
    is_cause: bool,
}

impl Diagnostic {
    pub(crate) fn error(message: impl Into<String>) -> Self {
        Self {
            is_error: true,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self {
            is_error: false,
            ..Self::error(message)
        }
    }

    /// Underlines `span`. The first label is the place of the diagnostic.
    pub(crate) fn label(
        mut self,
        source: &Arc<Source>,
        span: Span,
        text: impl Into<String>,
    ) -> Self {
        self.labels.push(Label {
            source: Arc::clone(source),
            span,
            text: text.into(),
            is_cause: false,
        });
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// The message with the lines quoted and the cause underlined.
    #[cfg(feature = "cli")]
    pub fn render(&self) -> String {
        use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

        let level = if self.is_error {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let by_file = self
            .labels
            .chunk_by(|a, b| Arc::ptr_eq(&a.source, &b.source));
        let snippets = by_file.map(|labels| {
            let source = &labels[0].source;
            let underlines = labels.iter().map(|label| {
                let kind = if label.is_cause {
                    AnnotationKind::Context
                } else {
                    AnnotationKind::Primary
                };
                let Label { span, text, .. } = label;
                kind.span(span.start..span.end)
                    .label((!text.is_empty()).then_some(text))
            });
            Snippet::source(&source.text)
                .path(&source.name)
                .annotations(underlines)
        });
        let group = Group::with_title(level.primary_title(&self.message))
            .elements(snippets)
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)));
        Renderer::plain().render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error { "error" } else { "warning" };
        write!(f, "{level}: {}", self.message)?;
        for Label {
            source, span, text, ..
        } in &self.labels
        {
            write!(f, "\n  {}: {text}", source.place(*span))?;
        }
        self.notes
            .iter()
            .try_for_each(|note| write!(f, "\n  note: {note}"))
    }
}

impl std::error::Error for Diagnostic {}

/// A fault in the text being read. The caller knows which text that is.
pub(crate) struct Fault {
    pub span: Span,
    message: String,
    /// Other places that bear on it.
    causes: Vec<(Span, String)>,
    note: Option<String>,
}

impl Fault {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
            causes: Vec::new(),
            note: None,
        }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    pub fn cause(mut self, span: Span, text: String) -> Self {
        self.causes.push((span, text));
        self
    }

    pub fn within(self, source: &Arc<Source>) -> Diagnostic {
        let mut error = Diagnostic::error(self.message).label(source, self.span, "");
        for (span, text) in self.causes {
            error.labels.push(Label {
                source: Arc::clone(source),
                span,
                text,
                is_cause: true,
            });
        }
        self.note.into_iter().fold(error, Diagnostic::note)
    }
}
