//! The hand-off, against a stand-in for `flow_server` that records what it is given.

use std::os::unix::fs::PermissionsExt;

use flow_runtime::yson::{self, Yson};
use flow_tests::Sandbox;

use crate::{line, sandbox};

const STAND_IN: &str = "#!/bin/sh\ncp \"$2\" received.yson\nls -l \"$2\" > mode\nrm -r \"$(dirname \"$2\")\"\necho \"$1 $3 $FLOW_MAIL__PASSWORD\"\nexit 7\n";

fn cluster(manager: &str) -> Sandbox {
    let run = sandbox("wired");
    run.write("flow_server", STAND_IN);
    std::fs::set_permissions(run.path("flow_server"), PermissionsExt::from_mode(0o755)).unwrap();
    run.write("flow.toml", "[mail]\nhost = \"relay\"\npassword = \"hunter2\"\n");
    run.write("cluster.yson", format!(r#"{{
        cluster_url = "cluster.example"; path = "//home/pipeline"; later_key = <a=1>{{b=[#]}};
        vanilla = {{enable = %true; pool = p; worker = {{count = 1; port_count = 2}}}};
        spec = {{
            computations = {{reader = {{output_stream_ids = [items]; source_streams = {{queue = {{source_class_name = "NYT::NFlow::TQueueSource"}}}}}}}};
            resources = {{{manager}}};
        }};
    }}"#));
    run
}

fn at(run: &Sandbox, path: &str) -> Option<Yson> {
    let config: Yson = yson::from_slice(run.read("received.yson").as_bytes()).unwrap();
    path.split('/').try_fold(&config, |node, key| node.get(key)).cloned()
}

#[track_caller]
fn expect(run: &Sandbox, path: &str, text: &str) {
    assert_eq!(at(run, path), Some(yson::from_slice(text.as_bytes()).unwrap()), "{path}");
}

const LAUNCH: &str = "--config cluster.yson --flow-bin flow_server";
const PARAMETERS: &str = "spec/resources/CompanionManager/parameters";

#[test]
fn a_config_with_only_the_cluster_and_the_sources_is_completed() {
    let run = cluster("");
    let ended = run.fails(&format!("{LAUNCH} --validate-only"), 7, &["nothing takes `totals`"]);
    assert_eq!(ended.out, "--config --validate-only hunter2\n");
    assert!(
        !ended.err.contains("life:")
            && !run.read("received.yson").contains("hunter2")
            && run.read("mode").starts_with("-rw-------")
    );
    expect(&run, "later_key", "<a=1>{b=[#]}");
    expect(&run, "vanilla/worker/port_count", "4");
    expect(
        &run,
        "vanilla/worker/local_files/rust_companion",
        &format!("{:?}", env!("CARGO_BIN_EXE_fixture")),
    );
    expect(&run, "vanilla/secret_env", "[FLOW_MAIL__PASSWORD]");
    expect(
        &run,
        &format!("{PARAMETERS}/entrypoint"),
        r#"{env={FLOW_LAUNCH_SETTINGS="{\"mail.host\":\"relay\"}"}; executable="./rust_companion"}"#,
    );
    expect(
        &run,
        "spec/computations/reader/computation_class_name",
        r#""NYT::NFlow::TSwiftPassthroughOrderedSourceComputation""#,
    );
    expect(
        &run,
        "spec/computations/describe/required_resource_ids",
        "{CompanionManager={worker=%true; controller=%false}}",
    );
    assert_eq!(
        at(&run, "spec/computations/describe/group_by_schema").unwrap().as_list().unwrap()[0]
            .get("expression"),
        Some(&"farm_hash(key)".into())
    );
    assert_eq!(at(&run, "spec/streams/items/schema").unwrap().as_list().unwrap().len(), 2);
    assert_eq!(run.ok("spec --config cluster.yson").out.trim(), run.read("received.yson").trim());
}

#[test]
fn a_java_manager_is_replaced_and_an_entrypoint_keeps_its_own() {
    let run = cluster(
        r#"CompanionManager = {resource_class_name = "NYT::NFlow::NCompanion::TJavaCompanionManager";
        parameters = {main_class = Main; entrypoint = {args = [x]; env = {A = b}}}}"#,
    );
    run.fails(LAUNCH, 7, &["Java companion manager is replaced"]);
    expect(
        &run,
        "spec/resources/CompanionManager/resource_class_name",
        r#""NYT::NFlow::NCompanion::TCompanionManager""#,
    );
    expect(&run, &format!("{PARAMETERS}/entrypoint/args"), "[x]");
    expect(&run, &format!("{PARAMETERS}/entrypoint/env/A"), "b");
    assert_eq!(at(&run, &format!("{PARAMETERS}/main_class")), None);

    let run =
        cluster(r#"CompanionManager = {parameters = {entrypoint = {executable = "/opt/app"}}}"#);
    run.fails(LAUNCH, 7, &[]);
    expect(&run, &format!("{PARAMETERS}/entrypoint/executable"), r#""/opt/app""#);
    assert_eq!(at(&run, "vanilla/worker/local_files"), None);
}

#[test]
fn the_variable_deploys_only_with_a_config_and_without_local() {
    let mut run = cluster("");
    run.set("YT_FLOW_BIN", "./flow_server");
    run.write("in.jsonl", line("a", 1));
    run.fails("--config cluster.yson", 7, &[]);
    run.fails("--config cluster.yson --input items=in.jsonl", 2, &["--local"]);
    run.fails("--config cluster.yson --skip-checks", 2, &["--skip-checks"]);
    run.ok("--config cluster.yson --input items=in.jsonl --local");
    run.ok("--input items=in.jsonl");
    run.write("cluster.yson", run.read("cluster.yson").replace("TQueueSource", "TOwnSource"));
    run.fails("--config cluster.yson --local", 1, &["TOwnSource", "--input items=PATH"]);
}

#[test]
fn what_only_a_cluster_needs_is_checked_before_the_launch() {
    let mut run = cluster("");
    run.set("PIPELINE", "interop");
    run.write("flow.toml", "");
    run.write("cluster.yson", "{vanilla={enable=true; secret_env=[FLOW_TEST_UNSET]}}");
    run.fails(
        LAUNCH,
        1,
        &[
            "cluster_url: it is missing",
            "vanilla/pool",
            "parser/source_streams/source",
            "\"/revenue\": on a cluster it needs a table",
            "FLOW_TEST_UNSET",
        ],
    );
    assert_eq!(run.read("received.yson"), "");
}

#[test]
fn a_typo_in_a_cluster_connector_is_a_warning() {
    let run = cluster("");
    let config = run.read("cluster.yson");
    for (source, said) in [
        ("TQueueSorce\"", "did you mean `TQueueSource`"),
        (
            "TQueueSource\"; parameters={queue_pth=q; consumer_path=\"<cluster=main>//c\"}",
            "is `queue_pth` a typo",
        ),
    ] {
        run.write("cluster.yson", config.replace("TQueueSource\"", source));
        let ended = run.ok("check --config cluster.yson");
        assert!(ended.err.contains(said), "{ended:?}");
    }
}
