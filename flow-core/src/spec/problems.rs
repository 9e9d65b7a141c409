use std::fmt::{self, Display};

/// Something wrong with a spec, or worth saying about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Whether it stops the pipeline from starting.
    pub fatal: bool,
    /// Where in the config, such as `spec/computations/mapper`; empty if it is in the code.
    pub path: String,
    /// What it is, and the fix.
    pub message: String,
}

/// All the problems of a spec, so that they can be fixed in one go.
#[derive(Clone, Debug, Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Records a problem that stops the pipeline from starting.
    pub fn error(&mut self, path: impl Display, message: impl Display) {
        self.push(Problem { fatal: true, path: path.to_string(), message: message.to_string() });
    }

    /// Records a remark.
    pub fn warning(&mut self, path: impl Display, message: impl Display) {
        self.push(Problem { fatal: false, path: path.to_string(), message: message.to_string() });
    }

    fn push(&mut self, problem: Problem) {
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// The problems that stop the pipeline from starting.
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|problem| problem.fatal)
    }

    /// The remarks.
    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|problem| !problem.fatal)
    }

    /// An error that lists the fatal problems, if there are any.
    pub fn into_result(self) -> crate::Result {
        match &Vec::from_iter(self.errors().map(Problem::to_string))[..] {
            [] => Ok(()),
            [only] => Err(only.as_str().into()),
            all => {
                crate::bail!("the pipeline has {} problems:\n  - {}", all.len(), all.join("\n  - "))
            }
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}
