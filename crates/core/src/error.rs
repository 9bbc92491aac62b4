//! The one error type, and the queue of warnings.

use std::cell::RefCell;
use std::fmt;

use rtensor_cuda::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;
type Source = Box<dyn std::error::Error + Send + Sync>;

/// The class of a failure. Each matches the Python exception that PyTorch raises in the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    Runtime,
    Index,
    Value,
    Type,
    OutOfMemory,
    /// A GPU's driver or one of its libraries failed.
    Accelerator,
    /// A matrix is singular, or an iteration did not converge.
    LinAlg,
    NotImplemented,
}

/// What went wrong, and in which operation.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    operation: Option<&'static str>,
    /// Whether it is that of an earlier operation, whose name it keeps.
    is_late: bool,
    message: String,
    source: Option<Source>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: fmt::Arguments) -> Error {
        Error(Box::new(Details { kind, operation: None, is_late: false, message: message.to_string(), source: None }))
    }

    /// Carries a failure of the caller's own code, such as a hook, through the engine.
    #[cold]
    pub fn foreign(source: impl std::error::Error + Send + Sync + 'static) -> Error {
        let source = Some(Box::new(source) as Source);
        Error(Box::new(Details {
            kind: ErrorKind::Runtime,
            operation: None,
            is_late: false,
            message: "a callback failed".into(),
            source,
        }))
    }

    /// Names the operation that the user called.
    #[cold]
    pub fn during(mut self, operation: &'static str) -> Error {
        self.0.operation = self.0.operation.filter(|_| self.0.is_late).or(Some(operation));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

/// How an index out of range is refused. PyTorch's class for that varies by operator.
#[derive(Clone, Copy)]
pub(crate) enum BadIndex {
    Subscript,
    Argument,
    /// The class of a sample.
    Target,
}

impl BadIndex {
    pub fn of(kind: ErrorKind) -> BadIndex {
        if kind == ErrorKind::Index { BadIndex::Subscript } else { BadIndex::Argument }
    }

    pub fn error(self, index: i64, dim: usize, size: usize) -> Error {
        let kind = if let BadIndex::Argument = self { ErrorKind::Runtime } else { ErrorKind::Index };
        match self {
            BadIndex::Target => {
                Error::new(kind, format_args!("expected targets from 0 to {}, got {index} out of bounds", size - 1))
            }
            _ => Error::new(kind, format_args!("index {index} is out of bounds for dimension {dim} of size {size}")),
        }
    }
}

impl From<rtensor_cuda::Error> for Error {
    #[cold]
    fn from(error: rtensor_cuda::Error) -> Error {
        if let Some(&Fault { operation, class, dim, size, index }) = error.fault.as_deref() {
            let class = [BadIndex::Subscript, BadIndex::Argument, BadIndex::Target][usize::from(class)];
            let Details { kind, message, .. } = *class.error(index, dim as usize, size as usize).0;
            let message = format!("{message}; found by the GPU, and raised at the call if CUDA_LAUNCH_BLOCKING=1");
            return Error(Box::new(Details { kind, operation: Some(operation), is_late: true, message, source: None }));
        }
        let kind = if error.is_out_of_memory { ErrorKind::OutOfMemory } else { ErrorKind::Accelerator };
        Error::new(kind, format_args!("{}", error.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.operation {
            Some(operation) => write!(f, "{operation}: {}", self.0.message),
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Builds an [`Error`] from the name of an [`ErrorKind`] and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+)) };
}

/// Returns an [`Error`] from the enclosing function.
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+).into()) };
}

/// Returns an [`Error`] from the enclosing function unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

thread_local!(static HAS_WARNINGS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

#[cold]
pub(crate) fn warn(message: &str) {
    HAS_WARNINGS.set(true);
    WARNINGS.with_borrow_mut(|queue| {
        if !queue.iter().any(|queued| queued == message) {
            queue.push(message.to_owned());
        }
    });
}

/// Whether [`take_warnings`] would give any.
#[inline]
pub fn has_warnings() -> bool {
    HAS_WARNINGS.get()
}

/// Removes and returns the warnings that this thread's operations have issued.
#[inline]
pub fn take_warnings() -> Vec<String> {
    HAS_WARNINGS.set(false);
    WARNINGS.take()
}
