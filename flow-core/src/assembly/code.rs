/// Whose code runs a pipeline's computations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// The registry's: each one must be there.
    Registered,
    /// Perhaps another program's, which is asked at run time.
    Foreign,
}
