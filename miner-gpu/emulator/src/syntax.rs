//! Cuts PTX text into statements.

use std::collections::HashMap;

/// The `@p` or `@!p` before an instruction. Only the threads whose predicate has `value` run it.
#[derive(Clone, Copy)]
pub(crate) struct Guard<P> {
    /// Its name in the text, or its register once it has one.
    pub predicate: P,
    pub value: bool,
}

/// An instruction as it is written.
pub(crate) struct Statement<'a> {
    pub text: &'a str,
    pub guard: Option<Guard<&'a str>>,
    pub opcode: &'a str,
    pub operands: Vec<&'a str>,
    /// How many opening braces come before it. That tells apart the labels of inline assembly,
    /// which has the same names each time, in braces of its own.
    pub scope: usize,
}

/// A kernel's body.
#[derive(Default)]
pub(crate) struct Body<'a> {
    pub statements: Vec<Statement<'a>>,
    /// For each label and its scope, the statement that it stands before.
    labels: HashMap<(&'a str, usize), usize>,
    /// The labels that an indexed branch chooses from.
    pub branch_targets: Vec<&'a str>,
}

pub(crate) fn without_comments(text: &str) -> String {
    let lines = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    lines.collect::<Vec<_>>().join("\n")
}

/// The number that follows a directive such as `.reqntid`.
pub(crate) fn directive(text: &str, name: &str) -> Option<u32> {
    let (_, rest) = text.split_once(name)?;
    let number = rest.split_whitespace().next()?;
    number.trim_end_matches(',').parse().ok()
}

/// The compiler's own labels are unique, and are seen from every scope.
fn label_key(label: &str, scope: usize) -> (&str, usize) {
    (label, if label.starts_with('$') { 0 } else { scope })
}

/// Splits at the commas that are outside all brackets.
fn operands(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        match character {
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|operand| !operand.is_empty()).collect()
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

impl<'a> Body<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let mut body = Self::default();
        let mut scope = 0;
        for piece in text.split(';') {
            let text = body.take_labels(piece.trim(), &mut scope);
            if let Some(targets) = text.strip_prefix(".branchtargets") {
                body.branch_targets = operands(targets);
            } else if !text.is_empty() && !text.starts_with('.') {
                body.statements.push(Statement::parse(text, scope));
            }
        }
        body
    }

    /// Notes the braces and labels in front of a statement, and returns the rest.
    fn take_labels(&mut self, mut text: &'a str, scope: &mut usize) -> &'a str {
        loop {
            let (word, after_word) = first_word(text);
            if let Some(rest) = text.strip_prefix(['{', '}']) {
                if text.starts_with('{') {
                    *scope += 1;
                }
                text = rest.trim_start();
            } else if let Some(label) = word.strip_suffix(':') {
                self.labels.insert(label_key(label, *scope), self.statements.len());
                text = after_word;
            } else {
                return text;
            }
        }
    }

    /// The index of the statement that a label stands before.
    pub(crate) fn place_of(&self, label: &str, scope: usize) -> Option<usize> {
        self.labels.get(&label_key(label, scope)).copied()
    }
}

impl<'a> Statement<'a> {
    fn parse(text: &'a str, scope: usize) -> Self {
        let mut guard = None;
        let mut unguarded = text;
        if let Some((name, rest)) = text.strip_prefix('@').map(first_word) {
            let is_negated = name.starts_with('!');
            guard = Some(Guard { predicate: name.trim_start_matches('!'), value: !is_negated });
            unguarded = rest;
        }
        let (opcode, list) = first_word(unguarded);
        Self { text, guard, opcode, operands: operands(list), scope }
    }
}
