"""Delta tables, as the `deltalake` package reads them."""

from bucket import VARIABLES
from deltalake import DeltaTable


def delta_table(url):
    """`url` is as `--output` takes it."""
    place = url.split("?")[0].replace("delta+s3:", "s3:").removeprefix("delta://")
    return DeltaTable(place, storage_options=VARIABLES | {"AWS_ALLOW_HTTP": "true"} if place.startswith("s3:") else None)


def delta_totals(url):
    return sorted(delta_table(url).to_pyarrow_table(engine="datafusion").to_pylist(), key=lambda row: row["total"])
