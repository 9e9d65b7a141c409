use flow_runtime::yson::{self, Yson};

use crate::{line, sandbox};

#[test]
fn wrong_usage_ends_with_status_2_and_the_fix() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    for (arguments, said) in [
        ("--imput items=in.jsonl", "--input"),
        ("--input in.jsonl", "NAME=PATH"),
        ("--input itmes=in.jsonl", "did you mean `items`"),
        ("--input items=in.jsonl --output total=out.csv", "did you mean `totals`"),
        ("--input items=in.jsonl --output totals=./in.jsonl", "write it elsewhere"),
        ("--input items=in.jsonl --output totals=x --dead-letter x", "two outputs"),
        ("--input items=in.jsonl --output totals=out.XLSX", "use plain .csv"),
        ("--config flow.toml", "--settings"),
        ("--threads 0", "--threads"),
        ("--validate-only", "--flow-bin"),
        ("state sum sums", "--data-dir"),
    ] {
        run.fails(arguments, 2, &[said]);
    }
    assert_eq!(run.read("in.jsonl"), line("a", 1));
    run.fails("", 1, &["--input items=PATH"]);
    run.fails("state sum sums --data-dir nowhere", 1, &["not a data folder"]);
}

#[test]
fn a_duplicate_id_names_both_places_and_an_unknown_one_hints_at_linking() {
    sandbox("twice").fails(
        "check",
        1,
        &["`sum` is declared twice", "evolved.rs:", "pipelines.rs:"],
    );
    sandbox("none").fails("", 1, &["no computations", "use that_crate as _"]);
    let run = sandbox("sums");
    run.write("spec.yson", "{spec={computations={summ={computation_class_name=\"NYT::NFlow::NCompanion::TTransformCompanionComputation\"}}}}");
    run.fails("check --config spec.yson", 1, &["did you mean `sum`", "use that_crate as _"]);
}

#[test]
fn the_derived_spec_is_a_config_that_completes_to_itself() {
    for pipeline in ["sums", "cycle", "windows", "kinds", "interop"] {
        let run = sandbox(pipeline);
        let derived = run.ok("spec").out;
        run.write("spec.yson", &derived);
        assert_eq!(run.ok("spec --config spec.yson").out, derived, "{pipeline}");
        run.ok("check --config spec.yson");
    }
    let spec: Yson = yson::from_slice(sandbox("cycle").ok("spec").out.as_bytes()).unwrap();
    let asker = spec.get("spec").and_then(|spec| spec.get("computations")?.get("asker")).unwrap();
    assert_eq!(
        asker.get("streams_dependency").unwrap(),
        &yson::from_slice::<Yson>(b"{questions=[items]; totals=[answers]}").unwrap()
    );
}

#[test]
fn the_graph_has_the_cycle_and_the_timer() {
    let chart = sandbox("cycle").ok("graph").out;
    for edge in [
        "flowchart LR",
        "c1 -->|\"questions\"| c0",
        "c0 -->|\"answers\"| c1",
        "c0 -.->|\"later\"| c0",
    ] {
        assert!(chart.contains(edge), "{chart}");
    }
}

#[test]
fn check_finds_each_mistake_with_its_path_and_all_at_once() {
    let cases = [
        ("asker={streams_dependency={questions=[items; answers]}}", "form a cycle"),
        (
            "asker={input_stream_ids=[itemz]}",
            "asker/input_stream_ids: the code has no handler for `itemz`; did you mean `items`",
        ),
        ("asker={parameters={internal_states=[sumz]}}", "did you mean `sums`"),
        (
            "asker={group_by_schema=[{name=n; type=int64}]}",
            "asker/group_by_schema: it groups by `n`",
        ),
        ("asker={timer_streams={tick={}}}", "timer_streams/tick: the code has no such timer"),
        ("asker={key_visitor_streams={sweep={}}}", "the code has no such visitor"),
        (
            "asker={computation_class_name=\"NYT::NFlow::NCompanion::TSwiftOrderedSourceCompanionComputation\"}",
            "is no source",
        ),
        (
            "asker={computation_class_name=\"NYT::NFlow::NCompanion::TSwiftMapCompanionComputation\"}",
            "a Swift computation has no state",
        ),
        ("asker={required_resource_ids={cache={}}}", "there is no resource `cache`"),
        ("asker={sinks={s={input_stream_ids=[answers]}}}", "is not an output of this computation"),
        ("asker={watermark_strategy={event_timestamp_assigner={column=when}}}", "has no `when`"),
        (
            "answerer={timer_streams={later={time_type=event_time}}}",
            "the code has it as `current_time`",
        ),
        ("answerer={streams_dependency={later=[later]}}", "allow_timer_self_dependency"),
        ("answerer={output_stream_ids=[totals]}", "a stream has one producer"),
    ];
    let run = sandbox("cycle");
    for (computation, said) in cases {
        run.write("spec.yson", format!("{{spec={{computations={{{computation}}}}}}}"));
        run.fails("check --config spec.yson", 1, &[said]);
        run.fails("--config spec.yson", 1, &[said]);
    }
    run.write("spec.yson", format!("{{spec={{computations={{{}; {}}}; streams={{items={{schema=[{{name=key; type=string}}; {{name=n; type=double}}]}}}}}}}}", cases[1].0, cases[11].0));
    run.fails(
        "check --config spec.yson",
        1,
        &[cases[1].1, cases[11].1, "spec/streams/items/schema: column `n` is double"],
    );
    run.write("spec.yson", "{spec={\n  computations={a b}}}");
    run.fails("check --config spec.yson", 1, &["spec.yson", "line 2, column 19"]);
}

#[test]
fn parameters_are_checked_before_the_start() {
    let run = sandbox("interop");
    for (config, said) in [
        (
            "dynamic_spec={computations={pricer={parameters={discount=much}}}}",
            "dynamic_spec/computations/pricer/parameters/discount",
        ),
        (
            "dynamic_spec={computations={pricer={parameters={discuont=1}}}}",
            "did you mean `discount`",
        ),
        ("spec={computations={pricer={parameters={discount=1}}}}", "move it there"),
    ] {
        run.write("spec.yson", format!("{{{config}}}"));
        run.fails("check --config spec.yson", 1, &[said]);
    }
}

#[test]
fn the_engine_refuses_what_it_lacks_and_reports_what_it_ignores() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let arguments = "--config spec.yson --input items=in.jsonl";
    run.write("spec.yson", "{dynamic_spec={computations={sum={skip_if_expression=\"n < 0\"}}}}");
    run.fails(arguments, 1, &["sum/skip_if_expression", "only a cluster"]);
    run.write("spec.yson", "{dynamic_spec={computations={sum={batch_duration=100}}}}");
    assert!(
        run.ok(arguments)
            .err
            .contains("no effect here: dynamic_spec/computations/sum/batch_duration")
    );
}
