//! Each recipe, typed into one shell. A `text` block is what the commands before it must print.

#[path = "../src/page.rs"]
mod page;

use std::net::TcpListener;
use std::process::Command;
use std::{env, fs};

/// Stops at the first failure and leaves nothing running. A loop that waits for output gives up at
/// a limit that only a hang reaches.
const PREAMBLE: &str = r#"set -eo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
sleep() { ((SECONDS < 90)) || exit 1; command sleep 0.05; }
"#;

fn follow(name: &str) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let text = fs::read_to_string(format!("{}/{name}.md", page::FOLDER)).unwrap();
    let text = text.replace("127.0.0.1:8099", &format!("127.0.0.1:{port}"));

    let mut script = PREAMBLE.to_owned();
    let mut expected = Vec::new();
    for (number, (language, block)) in page::blocks(&text).enumerate() {
        match language {
            "rust" if block.starts_with("// examples/") => {
                script += &format!("export EXAMPLE={name}:{number}\n");
            }
            "rust" => script += &format!("export PROGRAM={name}:{number}\n"),
            "sh" => script += &format!("{{ {block}}} >.{number}.out\n"),
            "text" => expected.push((format!(".{}.out", number - 1), block)),
            _ => panic!("a block of `{language}` would go untested"),
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/path:{}", env!("CARGO_MANIFEST_DIR"), env::var("PATH").unwrap());
    let ended = Command::new("bash")
        .args(["-c", &script])
        .envs([("PATH", &*path), ("COOKBOOK", env!("CARGO_BIN_EXE_cookbook")), ("LC_ALL", "C")])
        .env("NO_PROXY", "127.0.0.1")
        .env_remove("YT_FLOW_BIN")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    assert!(!expected.is_empty(), "the page shows no output");
    for (file, shown) in expected {
        assert_eq!(fs::read_to_string(folder.path().join(file)).unwrap(), shown);
    }
}

macro_rules! recipes {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            follow(&stringify!($name).replace('_', "-"));
        })*

        #[test]
        fn no_page_goes_untested() {
            // The join needs a server, so `tests/interop/test_manual.py` runs it.
            let known = ["README", "postgres_join", $(stringify!($name)),*];
            for entry in fs::read_dir(page::FOLDER).unwrap() {
                let path = entry.unwrap().path();
                let name = path.file_stem().unwrap().to_string_lossy().replace('-', "_");
                assert!(known.contains(&&*name), "{} has no test", path.display());
            }
        }
    };
}

recipes!(billing, sessions, silence, rules, slow_api, backfill, change_a_window);
