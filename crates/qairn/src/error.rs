//! The one error type.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as a message for the user: it names the file or tensor, and the way out.
///
/// ```
/// let error = qairn::load("missing.dlc").unwrap_err();
/// assert_eq!(error.kind(), qairn::ErrorKind::Load);
/// assert!(error.to_string().starts_with("cannot load 'missing.dlc': "));
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The step that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// An option is invalid, or cannot be honoured.
    Usage,
    /// Input data cannot be read, or doesn't fit the model.
    Input,
    /// Converting a source model.
    Convert,
    /// Applying an encodings file.
    Encodings,
    /// Quantizing.
    Quantize,
    /// Comparing two models.
    Compare,
    /// Compiling.
    Compile,
    /// Loading a `.dlc` or a context binary.
    Load,
    /// Writing a file.
    Save,
    /// Running.
    Run,
}

impl ErrorKind {
    /// An error of this kind.
    pub fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }

    /// An error of this kind about a file.
    pub(crate) fn in_file(self, path: &Path, cause: impl Display) -> Error {
        let verb = match self {
            Self::Convert => "convert",
            Self::Encodings => "apply",
            Self::Load => "load",
            Self::Save => "write",
            _ => "use",
        };
        self.error(format!("cannot {verb} '{}': {cause}", path.display()))
    }
}

impl Error {
    /// The step that failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says first where the error arose.
    pub(crate) fn within(self, place: impl Display) -> Self {
        self.kind.error(format!("{place}: {}", self.message))
    }
}

/// The message alone, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Names as `'a', 'b'`, cut short if there are many.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(12).map(|name| format!("'{name}'")).collect();
    match names.count() {
        0 if shown.is_empty() => return "none".into(),
        0 => {}
        rest => shown.push(format!("and {rest} more")),
    }
    shown.join(", ")
}
