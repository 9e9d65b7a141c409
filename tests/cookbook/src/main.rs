//! All programs of the cookbook. The variable `PROGRAM` chooses one by its page and the number of
//! its block there, as in `billing:0`.

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

fn main() -> std::process::ExitCode {
    start(&std::env::var("PROGRAM").unwrap_or_default())
}
