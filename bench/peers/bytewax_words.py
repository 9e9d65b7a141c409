"""Word count on Bytewax, from the folder $INPUT to the file $OUTPUT."""

import os
from pathlib import Path

import bytewax.operators as op
import orjson
from bytewax.connectors.files import DirSource, FileSink
from bytewax.dataflow import Dataflow

flow = Dataflow("words")
lines = op.input("read", flow, DirSource(Path(os.environ["INPUT"])))
ones = op.map("parse", lines, lambda line: (orjson.loads(line)["word"], 1))
counts = op.fold_final("count", ones, int, lambda total, one: total + one)
op.output("write", op.map("format", counts, lambda pair: ("all", f"{pair[0]},{pair[1]}")), FileSink(Path(os.environ["OUTPUT"])))
