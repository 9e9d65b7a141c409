"""Queues on a stand-in for a cluster, as the official client makes, writes and reads them."""

from urllib.parse import urlencode

from yt import wrapper, yson

HOME = "//home/shop"
# Strings stay bytes, and a struct is a list.
BYTES = wrapper.YsonFormat(format="binary", encoding=None, attributes={"complex_type_mode": "positional"})
TEXT = wrapper.YsonFormat(format="binary")


def columns(given, **shared):
    return [{"name": name, "type_v3": kind, **shared} for name, kind in given.items()]


class Queues:
    def __init__(self, proxy):
        self.proxy, self.cluster, self.client = proxy, proxy.cypress, proxy.client()

    def url(self, name, **options):
        return f"yt://{self.proxy.address}{HOME}/{name}?{urlencode(options, safe='/')}"

    def table(self, name, schema, **attributes):
        path, is_sorted = f"{HOME}/{name}", "sort_order" in schema[0]
        schema = yson.to_yson_type(schema, attributes={"unique_keys": is_sorted})
        self.cluster.create("table", path, {"dynamic": True, "schema": schema, **attributes}, recursive=True)
        self.cluster.nodes[path]["tablet_state"] = "mounted"
        return path

    def create(self, name, types, partitions=1):
        return self.table(name, columns(types), tablet_count=partitions)

    def consumer(self, name="consumer"):
        key = columns({"queue_cluster": "string", "queue_path": "string", "partition_index": "uint64"}, sort_order="ascending")
        return self.table(name, key + columns({"offset": "uint64"}), treat_as_queue_consumer=True)

    def partitions(self, name):
        return range(self.cluster.nodes[f"{HOME}/{name}"].get("tablet_count", 1))

    def send(self, name, rows):
        self.client.insert_rows(f"{HOME}/{name}", rows, format=TEXT)

    def rows(self, name, format=TEXT):
        """Partition after partition, without the columns that a cluster adds."""
        rows = []
        for partition in self.partitions(name):
            rows += self.client.pull_queue(f"{HOME}/{name}", 0, partition, max_row_count=1 << 30, format=format)
        return [{column: value for column, value in row.items() if column[:1] not in ("$", b"$")} for row in rows]

    def count(self, name):
        with self.proxy.lock:
            return sum(len(tablet.rows) for tablet in self.cluster.queues[f"{HOME}/{name}"].values())

    def consumed(self, name, consumer="consumer"):
        with self.proxy.lock:
            return [self.cluster.consumed(f"{HOME}/{consumer}", f"{HOME}/{name}", index) for index in self.partitions(name)]

    def set_down(self, is_down):
        self.proxy.fault = lambda *_: 503 if is_down else None
