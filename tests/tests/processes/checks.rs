//! What `check` says of a config for a cluster, and of a run on this machine.

use flow_tests::Sandbox;

use crate::{line, sandbox};

const QUEUE: &str = r#"source_class_name = "NYT::NFlow::TQueueSource";
    parameters = {queue_path = "<cluster=main>//in"; consumer_path = <cluster=main>"//consumer"}"#;
const SINK: &str = r#"sink_class_name = "NYT::NFlow::TSyncQueueSink"; input_stream_ids = [totals];
    parameters = {queue_path = "//out"}"#;

fn for_cluster(pipeline: &str, source: &str, sink: &str) -> Sandbox {
    let run = sandbox(pipeline);
    run.write(
        "cluster.yson",
        format!(
            r#"{{
        cluster_url = main; path = "//home/pipeline";
        address_resolver = {{enable_ipv4 = %true}}; clients_cache = {{}}; logging = {{}};
        direct_controller_commands = {{enabled = %true}};
        vanilla = {{enable = %true; pool = p; worker = {{count = 1}}}};
        spec = {{computations = {{
            reader = {{output_stream_ids = [items]; source_streams = {{inbox = {{{source}}}}}}};
            sum = {{sinks = {{out = {{{sink}}}}}}};
        }}}};
    }}"#
        ),
    );
    run
}

const STRICT: &str = "check --strict --config cluster.yson";

#[test]
fn a_sound_config_passes_strictly_and_could_run_here_as_it_is() {
    let table = r#"sink_class_name = "NYT::NFlow::NSortedDynamicTable::TAsyncSink";
        input_stream_ids = [totals]; parameters = {table_path = "//out"}"#;
    for sink in [SINK, table] {
        let run = for_cluster("sums", QUEUE, sink);
        let ended = run.ok(STRICT);
        assert!(!ended.err.contains("on this machine"), "{ended:?}");
        assert!(!run.ok("spec --config cluster.yson").out.contains("run_process"));
    }
}

#[test]
fn what_any_cluster_would_refuse_in_a_connector_fails() {
    let two_clusters = r#"sink_class_name = "NYT::NFlow::TAsyncQueueSink"; input_stream_ids = [totals];
        parameters = {queue_path = "<cluster=a>//out"; producer_path = "<cluster=b>//producer"}"#;
    for (source, sink, said) in [
        (&*QUEUE.replace("<cluster=main>//in", "//in"), SINK, "write \"<cluster=NAME>//in\""),
        (QUEUE, &SINK.replace("[totals]", "[totals; totals]"), "takes one stream"),
        (QUEUE, two_clusters, "put them on one cluster"),
    ] {
        for_cluster("sums", source, sink).fails("check --config cluster.yson", 1, &[said]);
    }
}

#[test]
fn what_this_version_of_a_cluster_would_refuse_in_a_connector_fails_strictly() {
    let kafka =
        r#"source_class_name = "NYT::NFlow::TKafkaSource"; parameters = {topic = t; group_id = g}"#;
    for (source, sink, said) in [
        (&*QUEUE.replace("TQueueSource", "TQueueSorce"), SINK, "did you mean `TQueueSource`"),
        (&QUEUE.replace("NYT::NFlow::", ""), SINK, "whole name"),
        (&QUEUE.replace("queue_path", "path"), SINK, "needs `queue_path`"),
        (kafka, SINK, "needs the resource `KafkaClient`"),
        (QUEUE, &SINK.replace("NYT::NFlow::TSyncQueueSink", "Postgres"), "only on one machine"),
    ] {
        let run = for_cluster("sums", source, sink);
        assert!(run.ok("check --config cluster.yson").err.contains(said), "{said}");
        run.fails(STRICT, 1, &[said, "--strict allows none"]);
    }
}

#[test]
fn connectors_in_code_are_left_out_of_a_launch() {
    let run = for_cluster("plumbing", QUEUE, SINK);
    run.fails(STRICT, 1, &["the source of `items` is given in code", "the sink of `totals`"]);
}

#[test]
fn protobuf_state_needs_a_class_that_sends_it() {
    let run = sandbox("interop");
    let config = |class| {
        let manager = format!(r#"{{"/largest" = {{{class} parameters = {{path = "//t"}}}}}}"#);
        format!(
            "{{cluster_url = c; spec = {{computations = {{records = {{external_state_managers = {manager}}}}}}}}}"
        )
    };
    for (class, is_refused) in
        [("", true), ("external_state_manager_class_name = \"My::TProto\";", false)]
    {
        run.write("cluster.yson", config(class));
        let ended = run.run("check --config cluster.yson");
        assert_eq!(ended.err.contains("the default class sends rows"), is_refused, "{ended:?}");
    }
}

#[test]
fn whatever_a_local_run_would_refuse_is_mentioned() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.write("skips.yson", "{dynamic_spec={computations={sum={skip_if_expression=\"n < 0\"}}}}");
    let key = "[{name=h; type=uint64; required=%true; expression=\"numeric_hash(key)\"}; {name=key; type=utf8; required=%true}]";
    run.write(
        "hashes.yson",
        format!("{{spec={{computations={{sum={{group_by_schema={key}}}}}}}}}"),
    );
    for (options, said) in [
        ("--config skips.yson", "only a cluster implements this"),
        ("--config hashes.yson --companion SELF", "cannot compute `numeric_hash(key)`"),
        ("--output total=out.csv", "did you mean `totals`"),
        ("--output totals=in.jsonl", "write it elsewhere"),
        ("--table /names=in.jsonl", "no external or joined state `/names`"),
        ("--until-caught-up", "needs --data-dir"),
        ("--set run.listen=no:where", "not an address"),
    ] {
        let options = format!("--input items=in.jsonl {options}");
        let refused = run.run(&options);
        assert!(refused.code != Some(0) && refused.err.contains(said), "{refused:?}");
        assert!(run.ok(&format!("check {options}")).err.contains(said), "{options}");
        run.fails(&format!("check --strict {options}"), 1, &[said]);
    }
    assert!(run.ok("check --strict").err.contains("nothing feeds `items`"));
    assert!(run.ok("check --input items=no.jsonl").err.contains("no.jsonl does not exist"));
    run.ok("check --input items=in.jsonl --output totals=out.csv");
    assert!(!run.path("out.csv").exists());
}

#[test]
fn check_and_spec_need_no_secrets() {
    let run = sandbox("wired");
    run.write("flow.toml", "[mail]\nhost = \"relay\"\n");
    run.fails("", 1, &["`mail.password` is not set"]);
    assert!(run.ok("check --strict").err.contains("export FLOW_MAIL__PASSWORD"));
    run.write("spec.yson", "{vanilla = {enable = %true}}");
    assert!(run.ok("spec --config spec.yson").out.contains("FLOW_MAIL__PASSWORD"));

    run.fails("check --set mail.port=many", 1, &["`mail.port`"]);
}

#[test]
fn a_key_that_is_a_word_of_the_query_language_is_bracketed() {
    let run = sandbox("trips");
    assert!(run.ok("spec").out.contains("farm_hash([from], to, [End], [seat-no])"));
    run.write("in.csv", "from,to,End,seat-no\na,b,1,2\na,b,1,2\n");
    assert!(run.ok("--input trips=in.csv --companion SELF").out.contains("\"value\":2"));

    run.write("spec.yson", run.ok("spec").out.replace("[from]", "from"));
    run.fails("check --config spec.yson", 1, &["write `[from]`"]);
}

#[test]
fn columns_of_types_that_no_field_has_pass_through() {
    let run = sandbox("sums");
    let columns = "{name=key; type=utf8}; {name=n; type=int64}; {name=nothing; type=null}; {name=zoned; type=tz_date};
        {name=either; type_v3={type_name=optional; item={type_name=variant; elements=[{type=int64}]}}}";
    run.write("spec.yson", format!("{{spec={{streams={{items={{schema=[{columns}]}}}}}}}}"));
    run.write(
        "in.jsonl",
        line("a", 1) + "{\"key\":\"a\",\"n\":2,\"nothing\":null,\"either\":[0,7]}\n",
    );
    for companion in ["", "--companion SELF"] {
        let ended = run
            .ok(&format!("--config spec.yson --input items=in.jsonl --output items=- {companion}"));
        assert!(
            ended.out.contains("\"total\":3") && ended.out.contains("\"either\":[0,7]"),
            "{ended:?}"
        );
    }
}

#[test]
fn our_code_is_found_by_its_id_alone() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.write("spec.yson", "{spec={computations={sum={processing_function=\"My::TSum\"}}}}");
    run.ok("--config spec.yson --input items=in.jsonl");
    run.write("spec.yson", "{spec={computations={sum={parameters={function_ids=[a; b]}}}}}");
    run.fails("check --config spec.yson", 1, &["function_ids", "would fail the job"]);
}
