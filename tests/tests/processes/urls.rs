//! A URL is never taken for a file's name, and its password is never shown.

use crate::{line, sandbox};

#[test]
fn a_url_that_cannot_be_used_is_refused() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let of_postgres = if cfg!(feature = "postgres") {
        "give the message a `primary_key`"
    } else {
        "this needs the feature `postgres`"
    };
    for (flags, problem) in [
        ("--input items=kafak://localhost/items", "did you mean `kafka`?"),
        ("--input items=gs://bucket/items.jsonl", "there is no scheme `gs`"),
        ("--input items=s3://app:hunter2@bucket/items.jsonl", "takes no user or password"),
        ("--input items=postgres://app:hunter2@localhost/db", of_postgres),
        ("--input items=http://localhost:0/items?token=hunter2", "there is no option `token`"),
        ("--input items=http://localhost:0/items?token_env=hunter2", "is not set"),
        ("--input items=http://app:hunter2@localhost:0/items", "takes no user or password"),
        ("--input items=http://localhost/items.jsonl", "listens, and downloads nothing"),
        ("--input items=HTTP:/localhost:0/items?cert=a&key=b", "are for https://"),
        ("--input items=http://:0/items --input items=in.jsonl", "takes no other input"),
        (
            "--input items=in.jsonl --output totals=http://localhost:0/x",
            "an output cannot be http://",
        ),
        (
            "--input items=in.jsonl --output totals=mysql://app:hunter2@localhost/db",
            "no scheme `mysql`",
        ),
        ("--input items=in.jsonl --output totals=jdbc:postgresql://localhost/db", "no scheme"),
        ("--input items=in.jsonl --dead-letter ftp://app:hunter2@localhost/x", "no scheme `ftp`"),
        (
            "--input items=in.jsonl --output postgres://app:hunter2@localhost/db?table=t",
            "put a name",
        ),
        ("--input items=in.jsonl --resync total", "did you mean `totals`?"),
    ] {
        let said = run.fails(flags, 2, &[problem]).err;
        assert!(!said.contains("hunter2"), "{said}");
        assert_eq!(std::fs::read_dir(run.path("")).unwrap().count(), 1, "{flags}");
    }
}
