"""A sink whose server has another history than the data folder: a backup, a new folder, a second copy."""

import shutil

import pytest
from pipeline import DURABLE, counted, eventually, items
from servers import DATABASE, Topic, sql, unique


class Table:
    def __init__(self):
        self.name = unique("totals")
        self.url = f"{DATABASE}?table={self.name}"

    def rows(self):
        exists = sql("SELECT to_regclass(%s)", self.name)[0][0]
        return [{"key": key, "total": total} for key, total in sql(f"SELECT * FROM {self.name} ORDER BY total")] if exists else []

    def lose_all(self):
        sql(f"DROP TABLE {self.name}")


class WrittenTopic(Topic):
    def lose_all(self):
        progress = f"flow.{self.name}.totals.progress"
        self.admin.delete_topics([progress])[progress].result()
        self.delete()
        self.create(1)


@pytest.fixture(params=[WrittenTopic, Table])
def output(request, kafka, postgres):
    return request.param()


def flags(output, *more):
    return ["--input", "items=in.jsonl", "--output", f"totals={output.url}", *more]


def keys(output):
    return "".join(sorted(row["key"] for row in output.rows()))


def test_an_older_backup_is_refused_until_told_to_repeat(sums, output):
    sums.write("in.jsonl", items("ab"))
    sums.run(*flags(output, *DURABLE))
    shutil.copytree(sums.folder / "data", sums.folder / "backup")
    sums.write("in.jsonl", items("c"))
    sums.run(*flags(output, *DURABLE))

    sums.write("in.jsonl", items("d"))
    restored = flags(output, "--data-dir", "backup")
    sums.start(*restored).ended(1, "older backup", "--resync totals")
    assert keys(output) == "abc"
    sums.run(*restored, "--resync", "totals")
    sums.run(*restored)
    assert keys(output) == "abccd"
    sums.start(*flags(output, *DURABLE)).ended(1, "a copy of it has run")


def test_a_backup_from_beside_a_run_is_refused_too(sums, output):
    sums.write("in.jsonl", items("a"))
    process = sums.start(*flags(output, *DURABLE, "--follow"))
    process.until(lambda: keys(output) == "a")
    process.until(lambda: _copy_while_quiet(sums.folder / "data", sums.folder / "backup"))
    sums.write("in.jsonl", items("b"))
    process.until(lambda: keys(output) == "ab")
    process.stop()
    sums.start(*flags(output, "--data-dir", "backup")).ended(1, "older backup")


def _copy_while_quiet(source, target):
    def listing():
        return sorted((path, path.stat().st_mtime_ns) for path in source.rglob("*"))

    shutil.rmtree(target, ignore_errors=True)
    try:
        before = listing()
        shutil.copytree(source, target)
        return listing() == before
    except OSError:
        return False


def test_a_new_folder_is_refused_until_told_to_append(sums, output):
    sums.write("in.jsonl", items("ab"))
    sums.run(*flags(output, *DURABLE))
    sums.start(*flags(output, "--data-dir", "new")).ended(1, "another data folder", "--resync totals")
    sums.run(*flags(output, "--data-dir", "new", "--resync", "totals"))
    assert keys(output) == "aabb"


def test_a_run_with_no_folder_needs_another_id_to_write_beside_the_owner(sums, output):
    sums.write("in.jsonl", items("a"))
    sums.run(*flags(output, *DURABLE))
    sums.start(*flags(output)).ended(1, "data folder")
    named = f"totals={output.url}{'&' if '?' in output.url else '?'}id={unique('id')}"
    for folder in [[], [], ["--data-dir", "other"]]:
        sums.run("--input", "items=in.jsonl", "--output", named, *folder)
    sums.write("in.jsonl", items("b"))
    sums.run(*flags(output, *DURABLE))
    assert keys(output) == "aaaab"


def test_a_server_that_has_lost_rows_is_refused(sums, output):
    sums.write("in.jsonl", items("a"))
    sums.run(*flags(output, *DURABLE))
    output.lose_all()
    sums.write("in.jsonl", items("b"))
    sums.start(*flags(output, *DURABLE)).ended(1, "lacks rows", "--resync totals")
    sums.run(*flags(output, *DURABLE, "--resync", "totals"))
    assert keys(output) == "b"


def test_a_refused_run_leaves_the_owner_alone(sums, output):
    sums.write("in.jsonl", items("a"))
    owner = sums.start(*flags(output, *DURABLE, "--follow"))
    owner.until(lambda: keys(output) == "a")
    sums.start(*flags(output, "--data-dir", "new")).ended(1, "another data folder")
    sums.write("in.jsonl", items("b"))
    owner.until(lambda: keys(output) == "ab")
    assert "failed" not in owner.stop().said()


def test_one_of_two_copies_is_fenced(sums, output):
    sums.write("in.jsonl", items("a"))
    sums.run(*flags(output, *DURABLE))
    shutil.copytree(sums.folder / "data", sums.folder / "copy")
    copies = []
    for folder in ["data", "copy"]:
        copies.append(sums.start(*flags(output, "--data-dir", folder, "--follow", "--listen", "0")))
        copies[-1].logged("monitoring at ")

    sums.write("in.jsonl", items("aab"))
    fenced = eventually(lambda: next((copy for copy in copies if copy.child.poll() is not None), None))
    fenced.ended(1, "this run is fenced")
    copies.remove(fenced)
    sums.write("in.jsonl", items("b"))
    copies[0].until(lambda: counted(output.rows()) == {"a": 3, "b": 2})
