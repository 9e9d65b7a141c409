//! A pipeline on the simulated disk. It reports to the test by lines on standard error.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod program;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn main() -> std::process::ExitCode {
    program::run()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() {
    panic!("the simulation needs Linux with the GNU C library");
}
