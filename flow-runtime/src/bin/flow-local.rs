//! The embedded engine with no computations of its own, for another SDK's companion.

fn main() -> std::process::ExitCode {
    flow_runtime::run()
}
