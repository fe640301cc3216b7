//! Evaluates HCL's templates, which are strings with `${…}` and `%{…}` in them.

use hcl_edit::template::{Directive, Element, ForDirective, IfDirective, Strip, Template};
use serde_json::Value;

use super::{eval::Scope, failure::Failure, span::start};

/// The white space to take out of a template's literal text.
#[derive(Clone, Copy, Default)]
struct Trim {
    /// Whether a `~` comes just before the text, and just after it.
    start: bool,
    end: bool,
    indent: usize,
}

impl Trim {
    /// For the text between two tags of a directive.
    fn between(before: Strip, after: Strip, indent: usize) -> Self {
        Self { start: before.strip_end(), end: after.strip_start(), indent }
    }

    /// HCL splits text into lines first, so a `~` reaches no further than the line beside it.
    fn apply(self, text: &str) -> String {
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        for line in lines.iter_mut().skip(1) {
            let blanks = line.len() - line.trim_start_matches([' ', '\t']).len();
            *line = &line[blanks.min(self.indent)..];
        }
        if let Some(first) = lines.first_mut().filter(|_| self.start) {
            *first = first.trim_start();
        }
        if let Some(last) = lines.last_mut().filter(|_| self.end) {
            *last = last.trim_end();
        }
        lines.concat()
    }
}

impl Scope<'_> {
    /// A template that is one `${…}` and nothing else keeps the type of what is inside.
    ///
    /// The parser has taken a heredoc's `indent` off its lines, but not off those in directives.
    pub fn template(&self, template: &Template, indent: usize) -> Result<Value, Failure> {
        match template.as_single_element() {
            Some(Element::Interpolation(only)) => self.evaluate(&only.expr),
            _ => self.render(template, Trim::default(), indent).map(Value::from),
        }
    }

    fn render(&self, template: &Template, outer: Trim, indent: usize) -> Result<String, Failure> {
        let mut text = String::new();
        for (index, element) in template.iter().enumerate() {
            text += &match element {
                Element::Literal(literal) => {
                    self.inputs.spend(start(element), literal.len())?;
                    let before = index.checked_sub(1).and_then(|index| template.get(index));
                    let after = template.get(index + 1);
                    let start = before.map_or(outer.start, |it| marks(it).1.strip_end());
                    let end = after.map_or(outer.end, |it| marks(it).0.strip_start());
                    Trim { start, end, ..outer }.apply(literal)
                }
                Element::Interpolation(inner) => self.evaluate_as(&inner.expr)?,
                Element::Directive(directive) => match &**directive {
                    Directive::If(choice) => self.choose(choice, indent)?,
                    Directive::For(repetition) => self.repeat(repetition, indent)?,
                },
            };
        }
        Ok(text)
    }

    fn choose(&self, choice: &IfDirective, indent: usize) -> Result<String, Failure> {
        let (first, end) = (&choice.if_expr, choice.endif_expr.strip);
        let (template, before, after) =
            match (self.evaluate_as(&first.cond_expr)?, &choice.else_expr) {
                (true, None) => (&first.template, first.strip, end),
                (true, Some(other)) => (&first.template, first.strip, other.strip),
                (false, Some(other)) => (&other.template, other.strip, end),
                (false, None) => return Ok(String::new()),
            };
        self.render(template, Trim::between(before, after, indent), indent)
    }

    fn repeat(&self, repetition: &ForDirective, indent: usize) -> Result<String, Failure> {
        let head = &repetition.for_expr;
        let trim = Trim::between(head.strip, repetition.endfor_expr.strip, indent);
        let turns = self.turns(head.key_var.as_deref(), &head.value_var, &head.collection_expr)?;
        turns.iter().map(|turn| turn.render(&head.template, trim, indent)).collect()
    }
}

/// The `~` marks of an element's first and last tags.
fn marks(element: &Element) -> (Strip, Strip) {
    match element {
        Element::Literal(_) => (Strip::None, Strip::None),
        Element::Interpolation(inner) => (inner.strip, inner.strip),
        Element::Directive(directive) => match &**directive {
            Directive::If(it) => (it.if_expr.strip, it.endif_expr.strip),
            Directive::For(it) => (it.for_expr.strip, it.endfor_expr.strip),
        },
    }
}
