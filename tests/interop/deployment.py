"""A program with a config for a stand-in cluster, on which each input and each output has a queue."""

import re

from cluster_run import ClusterRun
from pipeline import DURABLE, Pipeline
from programs import companion, config_of
from queues import BYTES, HOME
from yt import yson

PIPELINE = f"{HOME}/pipeline"
CONFIG = ["--config", "cluster.yson"]


class Deployment(Pipeline):
    def __init__(self, folder, queues, program, name=""):
        folder.mkdir(exist_ok=True)
        super().__init__(folder, name, program)
        self.queues, self.outputs = queues, []
        computations = config_of(program, name)["spec"]["computations"]
        read = {stream for spec in computations.values() for stream in spec.get("input_stream_ids", [])}
        connected = {id: self._connect(spec, read) for id, spec in computations.items()}
        vanilla = {"enable": True, "pool": "shop", "worker": {"count": 1}}
        self.config = {"cluster_url": queues.proxy.address, "path": PIPELINE, "vanilla": vanilla}
        self.config["spec"] = {"computations": connected}
        self.save()

    def _connect(self, spec, read):
        def paths(**names):
            return {"parameters": {f"{role}_path": f"<cluster=main>{HOME}/{name}" for role, name in names.items()}}

        streams = spec.get("output_stream_ids", [])
        if "source_streams" in spec:
            queue = paths(queue=streams[0].removesuffix("-edits"), consumer="consumer")
            source = {"source_class_name": "NYT::NFlow::TQueueSource"} | queue
            return {"output_stream_ids": streams, "source_streams": {"queue": source}}

        sinks = {}
        for stream in (stream for stream in streams if stream not in read):
            self.outputs.append(stream)
            sinks[stream] = {"sink_class_name": "NYT::NFlow::TAsyncQueueSink", "input_stream_ids": [stream]}
            sinks[stream] |= paths(queue=stream, producer="producer")
        tables = {
            kind: {name: {"parameters": {"path": HOME + name}} for name in spec[kind]}
            for kind in ["external_state_managers", "external_state_joiners"]
            if kind in spec
        }
        return {"sinks": sinks} | tables

    def save(self, **changes):
        self.config |= changes
        (self.folder / "cluster.yson").write_bytes(yson.dumps(self.config))

    def provision(self):
        self.run("provision", *CONFIG, "--partitions", "2")

    def catch_up(self, inputs, end="--until-caught-up"):
        for name, rows in inputs.items():
            self.queues.send(name, rows)
        self.run(*CONFIG, *DURABLE, end)

    def hand_over(self, *flags):
        return self.start("hand-over", *CONFIG, *DURABLE, *flags)

    def copy_watermarks(self):
        """As a user does from what a dry run says. It returns whether there were any."""
        dry_run = self.hand_over("--dry-run")
        dry_run.child.wait()
        if line := re.search(r"^ +(handed_over_watermarks = .*;)$", dry_run.said(), re.MULTILINE):
            self.save(**yson.loads(f"{{{line[1]}}}".encode()))
        return bool(line)

    def finish_on_the_cluster(self, inputs, other_companion=None):
        for name, rows in inputs.items():
            self.queues.send(name, rows)
        launched = yson.loads(self.run("spec", *CONFIG).output().encode())
        with other_companion or companion(self.program.name, self.environment["PIPELINE"]) as process:
            ClusterRun(self.queues.cluster, launched, process).finish()

    def results(self):
        return {stream: self.queues.rows(stream, BYTES) for stream in self.outputs}

    def stored(self, table):
        return self.queues.cluster.select_rows(f"* from [{PIPELINE}/{table}]")
