//! What the checks on one computation share.

use std::fmt::Display;

use crate::spec::{ComputationSpec, Problems, Spec};
use crate::wording::choices;

/// The checks on one computation.
pub(super) struct Check<'a> {
    pub spec: &'a Spec,
    pub computation: &'a ComputationSpec,
    pub problems: &'a mut Problems,
}

impl Check<'_> {
    pub(super) fn error(&mut self, key: impl Display, message: impl Display) {
        self.problems.error(format_args!("{}/{key}", self.computation.path()), message);
    }

    /// Each of `ids` must be one of `allowed`, which `what` describes.
    pub(super) fn expect_among<'i>(
        &mut self,
        key: impl Display,
        ids: impl IntoIterator<Item = &'i String>,
        allowed: &[&str],
        what: &str,
    ) {
        for id in ids.into_iter().filter(|id| !allowed.contains(&id.as_str())) {
            self.error(
                &key,
                format_args!("`{id}` is not {what}; {}", choices(id, allowed.iter().copied())),
            );
        }
    }

    pub(super) fn throttlers(&mut self) {
        let path = format!("dynamic_spec/computations/{}", self.computation.id);
        let [rows, bytes] = &self.computation.throttlers;
        for id in rows.iter().chain(bytes).filter(|id| !self.spec.throttlers.contains(id)) {
            self.problems.error(
                &path,
                format_args!(
                    "throttler `{id}` is not declared; {}",
                    choices(id, self.spec.throttlers.iter().map(String::as_str))
                ),
            );
        }
        if rows.is_some() && rows == bytes {
            self.problems
                .error(&path, "rows and bytes cannot share a throttler; declare a second one");
        }
    }
}

pub(super) fn check_id(id: &str, path: &str, problems: &mut Problems) {
    if id.is_empty()
        || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        problems.error(
            path,
            format_args!("`{id}` is not a valid id; use letters, digits, `_` and `-`"),
        );
    }
}
