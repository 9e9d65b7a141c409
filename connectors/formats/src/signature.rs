//! Files that are not text, known by their first bytes, so that none is read as a run of bad rows.

use flow_core::{Result, bail};

use crate::BinaryFormat;

/// What each is called, where its mark is, the mark, and what to do about it.
const SIGNATURES: [(&str, usize, &[u8], &str); 13] = [
    ("gzip", 0, b"\x1f\x8b\x08", "end its name in .gz, or decompress it"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd", "end its name in .zst, or decompress it"),
    ("Parquet", 0, BinaryFormat::Parquet.start(), "end its name in .parquet"),
    ("xz", 0, b"\xfd7zXZ\0", "decompress it"),
    ("bzip2", 4, b"1AY&SY", "decompress it"),
    ("LZ4", 0, b"\x04\x22\x4d\x18", "decompress it"),
    ("tar", 257, b"ustar\0", "unpack it"),
    ("tar", 257, b"ustar  \0", "unpack it"),
    ("zip, or a spreadsheet", 0, b"PK\x03\x04", "unpack it, or save it as .csv"),
    ("a spreadsheet", 0, b"\xd0\xcf\x11\xe0", "save it as .csv"),
    ("Avro", 0, BinaryFormat::Avro.start(), "end its name in .avro"),
    ("PDF", 0, b"%PDF-", "leave it out of the input"),
    ("PNG", 0, b"\x89PNG", "leave it out of the input"),
];

pub fn check_is_text(start: &[u8]) -> Result {
    for (kind, at, mark, fix) in SIGNATURES {
        if start.get(at..).is_some_and(|rest| rest.starts_with(mark)) {
            bail!("this is not text but {kind}; {fix}");
        }
    }
    Ok(())
}
