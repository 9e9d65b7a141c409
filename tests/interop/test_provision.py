"""`provision` beside upstream's own tool, each on a stand-in for a cluster's HTTP proxy."""

import itertools
import os
import ssl
import subprocess

import pytest
from cypress import RESOLVE_ERROR, Refused
from http_proxy import TOKEN, WRITES, Proxy
from programs import BUILT, HERE
from yt import wrapper, yson
from yt.yt.flow.library.python import yt_sync_mini as mini

HOME = "//home/shop"


def queue_source(name, cluster="main"):
    paths = {"queue_path": f"<cluster={cluster}>{HOME}/{name}", "consumer_path": f"<cluster=main>{HOME}/consumer"}
    source = {"source_class_name": "NYT::NFlow::TQueueSource", "parameters": paths}
    return {"output_stream_ids": [name], "source_streams": {"queue": source}}


def config(address):
    """For `static_table_join`: two sources, a state that is written and joined, and a sink."""
    table = {"/reference_state": {"parameters": {"path": f"{HOME}/names"}}}
    paths = {"queue_path": f"<cluster=main>{HOME}/out/enriched", "producer_path": f"<cluster=main>{HOME}/producer"}
    sink = {"sink_class_name": "NYT::NFlow::TAsyncQueueSink", "input_stream_ids": ["enriched"], "parameters": paths}
    computations = {
        "event_reader": queue_source("event"),
        "reference_reader": queue_source("reference"),
        "reference_loader": {"external_state_managers": table},
        "enricher": {"external_state_joiners": table, "sinks": {"queue": sink}},
    }
    vanilla = {"enable": True, "pool": "shop", "worker": {"count": 1}}
    return {"cluster_url": address, "path": f"{HOME}/pipeline", "vanilla": vanilla, "spec": {"computations": computations}}


@pytest.fixture
def provision(tmp_path):
    def run(given, *flags, code=0, command="provision", **variables):
        (tmp_path / "cluster.yson").write_bytes(yson.dumps(config(given.address) if isinstance(given, Proxy) else given))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("YT_")}
        environment.update({"HOME": str(tmp_path), "YT_TOKEN": TOKEN, **variables})
        line = [BUILT / "static_table_join", command, "--config", "cluster.yson", *flags]
        ended = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert ended.returncode == code and TOKEN not in ended.stdout + ended.stderr, ended.stderr
        return ended.stderr if code else ended.stdout

    return run


def upstream(proxy):
    """The same pipeline, as a user of upstream's tool describes it."""
    quick = {"backoff": {"policy": "constant_time", "constant_time": 1}}
    settings = {
        "proxy": {"retries": quick, "header_format": "yson"},
        "api_version": "v4",
        "tablets_ready_timeout": 5000,
        "tablets_check_interval": 1,
        "structured_data_format": "yson",
    }
    client = wrapper.YtClient(proxy=proxy.address, token=TOKEN, config=settings)
    key = {"name": "key", "type": "uint64", "required": True}
    queues = {
        "event": [key],
        "reference": [key, {"name": "name", "type": "utf8"}],
        "out/enriched": [key, {"name": "name", "type": "utf8", "required": True}],
    }
    for name, columns in queues.items():
        mini.create_table(client, f"{HOME}/{name}", columns + mini.QUEUE_META_COLUMNS, {"tablet_count": 1})
    names = [
        {"name": "hash", "type": "uint64", "expression": "farm_hash(key)", "sort_order": "ascending"},
        {"name": "key", "type": "uint64", "sort_order": "ascending"},
        {"name": "normalized_name", "type": "utf8"},
    ]
    mini.create_table(client, f"{HOME}/names", names)
    mini.create_table(client, f"{HOME}/consumer", mini.CONSUMER_SCHEMA, mini.CONSUMER_ATTRS)
    mini.create_table(client, f"{HOME}/producer", mini.PRODUCER_SCHEMA, mini.PRODUCER_ATTRS)
    for name in ["event", "reference"]:
        mini.register_consumer(client, f"{HOME}/{name}", f"{HOME}/consumer", vital=True)
    mini.create_pipeline(client, f"{HOME}/pipeline")


def objects(proxy):
    """A column is not required unless it says so."""
    nodes, registrations = proxy.cypress.snapshot()
    for node in nodes.values():
        if "schema" in node:
            node["schema"] = dict(node["schema"].attributes), [{"required": False, **column} for column in node["schema"]]
    assert not proxy.cypress.transactions
    return nodes, registrations


def awkward(*faults):
    """Every third request meets the next fault, and each table is not found when it is first mounted."""
    turns = itertools.cycle(turn for fault in faults for turn in [None, None, fault])
    met, mounted = [], set()

    def fault(command, parameters):
        if command == "mount_table" and parameters["path"] not in mounted:
            mounted.add(parameters["path"])
            return Refused("No such object", RESOLVE_ERROR)
        met.append(next(turns))
        return met[-1]

    return fault, met


@pytest.fixture(scope="module")
def witness():
    with Proxy() as proxy:
        upstream(proxy)
        return objects(proxy)


def test_the_objects_are_those_of_upstreams_tool_and_a_second_run_changes_nothing(provision, witness):
    with Proxy() as proxy:
        assert provision(proxy).count("created") == 22
        assert objects(proxy) == witness
        proxy.commands.clear()
        assert provision(proxy) == "all was in place, and nothing was changed\n"
        assert not set(proxy.commands) & set(WRITES)


def test_paged_timers_and_a_failure_handler_get_their_tables_when_they_are_added(provision):
    with Proxy() as proxy:
        provision(proxy)
        given = config(proxy.address)
        given["spec"]["computations"]["enricher"]["timer_store_backend"] = "paged"
        assert provision(given).count("created") == 3
        given["spec"]["failure_handler"] = {"failure_handler_class_name": "My::THandler"}
        assert provision(given).count("created") == 1
        assert "nothing was changed" in provision(given)
        nodes = objects(proxy)[0]
    names = ["timer_pages", "timer_page_meta", "timer_page_journal", "failed_messages"]
    schemas = [nodes[f"{HOME}/pipeline/{name}"]["schema"][1] for name in names]
    assert [(len(own), sum("sort_order" in column for column in own)) for own in schemas] == [(9, 5), (17, 4), (13, 0), (16, 4)]
    assert [column["aggregate"] for column in schemas[1] if "aggregate" in column] == ["sum", "max"]


def test_what_upstreams_tool_has_made_fits(provision):
    with Proxy() as proxy:
        upstream(proxy)
        assert "nothing was changed" in provision(proxy)


def test_awkward_replies_change_nothing_for_either_tool(provision, witness, monkeypatch):
    monkeypatch.setattr(mini.yt_sync_mini, "RETRY_INTERVAL", 0)
    for tool, faults in [(provision, [307, 429, 503, "drop"]), (upstream, [307, 429, 503])]:
        fault, met = awkward(*faults)
        with Proxy(fault=fault) as proxy:
            tool(proxy)
            assert objects(proxy) == witness and set(faults) <= set(met)


def test_an_error_in_a_trailer_fails_the_run_and_the_next_one_finishes(provision, witness):
    def full(command, parameters):
        return Refused("Account is over its limit") if command == "create" and parameters["path"].endswith("leases") else None

    with Proxy(fault=full) as proxy:
        said = provision(proxy, code=1)
        assert f"`create {HOME}/pipeline/leases`" in said and "Account is over its limit" in said
        assert not any(path.startswith(f"{HOME}/pipeline/") for path in objects(proxy)[0])
        proxy.fault = lambda *_: None
        provision(proxy)
        assert objects(proxy) == witness


def test_objects_that_do_not_fit_are_all_reported_and_nothing_is_touched(provision):
    with Proxy() as proxy:
        provision(proxy)
        nodes = proxy.cypress.nodes
        del nodes[f"{HOME}/producer"], nodes[f"{HOME}/event"]["schema"][1], nodes[f"{HOME}/pipeline/timers"]["schema"][-1]
        nodes[f"{HOME}/names"]["schema"][1]["type"] = "int64"
        nodes[f"{HOME}/reference"]["schema"][0]["type"] = "string"
        nodes[f"{HOME}/out/enriched"]["schema"].append({"name": "extra", "type": "int64", "required": True})
        nodes[f"{HOME}/consumer"]["treat_as_queue_consumer"] = False
        nodes[f"{HOME}/pipeline"]["pipeline_format_version"] = 2
        proxy.commands.clear()
        said = provision(proxy, code=1)
        assert not set(proxy.commands) & set(WRITES)
    for difference in [
        "`event_reader` reads: it lacks the column `$timestamp`",
        "lacks the column `trigger_timestamp`",
        "key: uint64), but has the key (hash: uint64 = farm_hash(key), key: int64)",
        "needs `key` as uint64, but has it as string",
        "requires `extra`",
        "`@treat_as_queue_consumer`",
        "`@pipeline_format_version` is not 1",
    ]:
        assert difference in said


def test_a_dry_run_prints_every_object_and_contacts_nothing(provision, witness):
    with Proxy() as proxy:
        printed = provision(proxy, "--dry-run", "--partitions", "8", "--tablet-cell-bundle", "ssd")
        assert not proxy.commands
    tables = [path for path, node in witness[0].items() if node["type"] == "table"]
    assert [printed.count(f"{path}: ") for path in tables] == [1] * 21
    assert printed.count("tablet_count 8") == 3 and printed.count('tablet_cell_bundle "ssd"') == 21
    assert '"name"="normalized_name"' in printed and printed.count("registration of") == 2


def test_a_join_must_have_the_key_of_the_table_that_it_reads(provision):
    given = config("main")
    key = [{"name": "h", "type": "uint64", "required": True, "expression": "farm_hash(key)"}]
    given["spec"]["computations"]["enricher"]["group_by_schema"] = [*key, {"name": "key", "type": "uint64", "required": True}]
    assert "`enricher` joins it needs the key (h: uint64" in provision(given, command="check", code=1)


def test_the_token_comes_from_the_usual_places(provision, tmp_path):
    with Proxy() as proxy:
        assert "YT_TOKEN_PATH" in provision(proxy, code=1, YT_TOKEN="")
        provision(proxy, YT_TOKEN="", YT_SECURE_VAULT_YT_TOKEN=TOKEN)
        (tmp_path / ".yt").mkdir()
        (tmp_path / ".yt/token").write_text(f"{TOKEN}\n")
        provision(proxy, YT_TOKEN="")
        provision(proxy, YT_TOKEN="", HOME="/nonexistent", YT_TOKEN_PATH=".yt/token")
        assert "cannot read the token in gone" in provision(proxy, code=1, YT_TOKEN="", YT_TOKEN_PATH="gone")
    assert "cannot connect" in provision(proxy, code=1)


def test_a_queue_on_another_cluster_is_made_there(provision):
    with Proxy() as own, Proxy("far") as far:
        given = config("inside.invalid")
        given["spec"]["computations"]["event_reader"] = queue_source("event", cluster="far")
        assert "names the cluster `far`" in provision(given, "--proxy", own.address, code=1)
        provision(given, "--proxy", own.address, YT_PROXY_URL_ALIASING_CONFIG=f'{{far="{far.address}"}}')
        assert f"{HOME}/event" in far.cypress.nodes and f"{HOME}/event" not in own.cypress.nodes
        assert [entry["consumer_path"] for entry in far.cypress.registrations] == [f'<cluster="main">{HOME}/consumer']


def test_tls_is_verified_and_never_left(provision, tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout a.key -out a.crt"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "a.crt", tmp_path / "a.key")
    with Proxy(tls=tls) as proxy:
        given = config(f"https://{proxy.address}")
        assert "certificate verify failed" in provision(given, code=1)
        assert "all is in place" in provision(given, SSL_CERT_FILE="a.crt")
        proxy.fault = lambda *_: 307
        assert "in the clear" in provision(given, code=1, SSL_CERT_FILE="a.crt")


def test_the_manuals_config_is_checked_and_provisioned(provision):
    manual = (HERE.parents[1] / "docs/deploying.md").read_text()
    given = yson.loads(manual.split("```yson")[1].split("```")[0].encode())
    assert provision(given, "--strict", command="check").startswith("no problems")
    with Proxy() as proxy:
        provision(given, "--proxy", proxy.address, "--partitions", "8")
        assert proxy.cypress.nodes[f"{HOME}/events"]["tablet_count"] == 8
