//! Makes a module of each program in the cookbook, since a binary for each would be slow to link.

#[path = "src/page.rs"]
mod page;

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={}", page::FOLDER);
    let mut modules = String::new();
    let mut arms = String::new();
    for entry in fs::read_dir(page::FOLDER)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let text = fs::read_to_string(&path)?;
        for (number, (language, program)) in page::blocks(&text).enumerate() {
            if language == "rust" {
                let module = format!("{}_{number}", name.replace('-', "_"));
                modules += &format!("mod {module} {{\n{program}\n{START}\n}}\n");
                arms += &format!("\"{name}:{number}\" => {module}::start(),\n");
            }
        }
    }
    let choice = format!("match program {{\n{arms}_ => panic!(\"no program `{{program}}`\"),\n}}");
    let code = format!("{modules}fn start(program: &str) -> std::process::ExitCode {{ {choice} }}");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("programs.rs"), code)?)
}

/// Calls a program's `main`, which is private to its module.
const START: &str =
    "pub fn start() -> std::process::ExitCode { std::process::Termination::report(main()) }";
