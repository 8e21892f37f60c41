// SPDX-License-Identifier: GPL-2.0-only
//! Why a file is not run.

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    /// Completes a sentence that starts with the file's name.
    pub cause: String,
    pub next_step: &'static str,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, next_step: &'static str) -> Self {
        Self { cause: cause.into(), next_step }
    }

    pub fn damaged(what: impl std::fmt::Display) -> Self {
        Self::new(format!("is damaged: {what}"), "Build or install it again.")
    }

    pub fn unknown(function: &str, what: &str) -> Self {
        Self::new(
            format!("cannot be shuffled: {function} {what}"),
            "Build it without that code. docs/shuffler.md has the limits.",
        )
    }

    pub fn about(self, path: &std::path::Path) -> Self {
        Self { cause: format!("{} {}", path.display(), self.cause), ..self }
    }
}

impl From<object::Error> for Refusal {
    fn from(error: object::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<gimli::Error> for Refusal {
    fn from(error: gimli::Error) -> Self {
        Self::damaged(format!("its unwind data: {error}"))
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::new(format!("cannot be used: {error}"), "Check the path and its permissions.")
    }
}
