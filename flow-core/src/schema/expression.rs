//! The expression of a computed column, which is in a cluster's query language.

/// The words that the language does not take for a column, in any letter case.
const KEYWORDS: [&str; 34] = [
    "and",
    "array",
    "as",
    "asc",
    "between",
    "case",
    "desc",
    "else",
    "end",
    "escape",
    "false",
    "from",
    "having",
    "ilike",
    "in",
    "is",
    "join",
    "left",
    "like",
    "limit",
    "not",
    "null",
    "offset",
    "on",
    "or",
    "regexp",
    "rlike",
    "select",
    "then",
    "transform",
    "true",
    "using",
    "when",
    "where",
];

fn is_keyword(word: &str) -> bool {
    KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// The hash of these columns. Tables are matched by this text, so only names that need brackets
/// get them.
pub fn hash_of(names: &[&str]) -> String {
    let spelled = names.iter().map(|&name| {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !name.starts_with(|c: char| c.is_ascii_digit());
        if is_word && !is_keyword(name) { name.to_owned() } else { format!("[{name}]") }
    });
    format!("farm_hash({})", Vec::from_iter(spelled).join(", "))
}

/// A word of an expression that is neither a function nor a number.
#[derive(Clone, Copy)]
pub enum Word<'e> {
    /// A column's name.
    Column(&'e str),
    /// One of the language's own.
    Keyword(&'e str),
}

/// The words outside the expression's string literals.
pub fn words(expression: &str) -> Vec<Word<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut words = Vec::new();
    for mut rest in expression.split(['"', '\'']).step_by(2) {
        while let Some(start) = rest.find(|c| is_word(c) || c == '[') {
            rest = &rest[start..];
            if let Some(bracketed) = rest.strip_prefix('[') {
                let (name, tail) = bracketed.split_once(']').unwrap_or((bracketed, ""));
                words.push(Word::Column(name));
                rest = tail;
                continue;
            }
            let word;
            (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            let is_call = rest.trim_start().starts_with('(');
            if !is_call && !word.starts_with(|c: char| c.is_ascii_digit()) {
                words.push(if is_keyword(word) { Word::Keyword(word) } else { Word::Column(word) });
            }
        }
    }
    words
}
