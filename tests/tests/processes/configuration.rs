use flow_tests::{Sandbox, json_lines};

use crate::{line, sandbox};

const FILE: &str = r#"
[run.input]
items = "in.jsonl"

[mail]
host = "file"
port = 1
password = "hunter2"

[profile.prod.mail]
host = "profile"
port = 2
retry = { backoff = "Linear", initial_delay = "250ms" }
"#;

fn wired() -> Sandbox {
    let run = sandbox("wired");
    run.write("in.jsonl", line("a", 1));
    run.write("flow.toml", FILE);
    run
}

#[track_caller]
fn described(run: &Sandbox, arguments: &str) -> String {
    let ended = run.ok(arguments);
    assert!(!ended.err.contains("hunter2"));
    json_lines(&ended.out)[0]["key"].as_str().unwrap().to_owned()
}

#[test]
fn each_layer_overrides_those_below_also_in_a_companion() {
    let mut run = wired();
    assert_eq!(described(&run, ""), "file:1 7 2s");
    assert_eq!(described(&run, "--profile prod"), "profile:2 7 500ms");
    run.set("FLOW_MAIL__HOST", "123");
    run.set("FLOW_MAIL__PORT", "3");
    assert_eq!(described(&run, "--profile prod"), "123:3 7 500ms");
    for companion in ["", "--companion SELF"] {
        assert_eq!(
            described(
                &run,
                &format!("--profile prod --set mail.port=4 --set mail.password=12 {companion}")
            ),
            "123:4 2 500ms"
        );
    }
}

#[test]
fn a_wrong_key_or_value_names_its_source_and_never_a_secret() {
    let mut run = wired();
    run.fails("--set mail.prot=1", 1, &["--set: `mail.prot`", "did you mean `port`"]);
    run.fails("--set mial.port=1", 1, &["--set: `mial.port`", "did you mean `mail`"]);
    run.fails("--set run.thread=1", 1, &["did you mean `threads`"]);
    run.fails("--set mail.retry.max_attempts=0", 1, &["`mail.retry`", "1 or more"]);
    run.fails("--profile prdo", 1, &["flow.toml", "did you mean `prod`"]);
    for (file, said) in [
        ("[mail]\npassword = hunter2\n", "flow.toml: line 2"),
        ("[mail]\npasword = \"hunter2\"\n", "did you mean `password`"),
        ("[mail]\nport = \"hunter2\"\n", "flow.toml: `mail.port`: expected u16"),
    ] {
        run.write("flow.toml", file);
        assert!(!run.fails("check", 1, &[said]).err.contains("hunter2"));
    }
    run.write("flow.toml", FILE);
    run.set("FLOW_MAIL__PORT", "70000");
    run.fails("check", 1, &["FLOW_MAIL__PORT: `mail.port`"]);
}

#[test]
fn components_are_built_in_order_and_shut_down_in_reverse_but_not_for_a_check() {
    let run = wired();
    let life = |arguments| {
        Vec::from_iter(run.ok(arguments).err.lines().filter_map(|line| {
            Some(line.strip_prefix("life: ")?.split(" with").next()?.to_owned())
        }))
    };
    assert_eq!(life(""), ["pool built", "mailer closed", "pool closed"]);
    for command in ["check", "spec", "graph"] {
        assert_eq!(life(command), [""; 0]);
    }
    run.fails("--set mail.host=unreachable", 1, &["component `fixture::wired::Pool`", "no route"]);
}

#[test]
fn logs_can_be_json() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let logs = json_lines(&run.ok("--input items=in.jsonl --set log.format=json").err);
    assert_eq!(logs.last().unwrap()["rows"], 1);
    assert_eq!(json_lines(&run.fails("--set log.format=json", 1, &[]).err)[0]["level"], "ERROR");
}
