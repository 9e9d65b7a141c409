//! What one run of the program reported.

use flow_tests::Ended;

pub struct Log {
    /// `None` if it was killed.
    pub code: Option<i32>,
    pub text: String,
}

impl From<Ended> for Log {
    fn from(ended: Ended) -> Self {
        Self { code: ended.code, text: ended.err }
    }
}

impl Log {
    /// The number on each line that begins with `word`.
    pub fn numbers(&self, word: &str) -> Vec<u64> {
        let number = |line: &str| line.strip_prefix(word)?.split(' ').nth(1)?.parse().ok();
        self.text.lines().filter_map(number).collect()
    }

    pub fn steps(&self) -> u64 {
        self.numbers("step").len() as u64
    }

    /// The steps up to the end of its first commit of rows: creation, or recovery and migration.
    pub fn opening_steps(&self) -> u64 {
        let opening = self.text.lines().take_while(|line| !line.starts_with("committed "));
        opening.filter(|line| line.starts_with("step ")).count() as u64
    }

    pub fn met_a_fault(&self) -> bool {
        self.code.is_none() || !self.numbers("failed").is_empty()
    }

    pub fn last_lines(&self) -> String {
        let lines = Vec::from_iter(self.text.lines());
        lines[lines.len().saturating_sub(15)..].join("\n    ")
    }
}
