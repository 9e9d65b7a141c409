use super::{Number, from_wire, to_text, to_wire};

fn bytes(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn fitted(text: &str, precision: u8, scale: u8) -> Result<String, String> {
    let unscaled = Number::parse(text).unwrap().unscaled(precision, scale);
    Ok(to_text(unscaled.map_err(|error| error.to_string())?, scale))
}

/// The values are those of YTsaurus's `yt/yt/library/decimal/unittests/decimal_ut.cpp`.
#[test]
fn the_encoding_is_that_of_ytsaurus() {
    let vectors = [
        (3, 2, "3.14", "8000013A"),
        (10, 2, "3.14", "800000000000013A"),
        (35, 2, "3.14", "8000000000000000000000000000013A"),
        (10, 9, "-2.718281828", "7FFFFFFF5DFA4F9C"),
        (35, 9, "-2.718281828", "7FFFFFFFFFFFFFFFFFFFFFFF5DFA4F9C"),
        (35, 0, "-60227680402501652580863193008687593", "7FF4668BCCE002BD685B3A3811CE3617"),
        (35, 0, "61449825198266175750309883089040771", "800BD5B5D5F0C73E0C9CD4943298B583"),
    ];
    for (precision, scale, text, hex) in vectors {
        let unscaled = Number::parse(text).unwrap().unscaled(precision, scale).unwrap();
        assert_eq!(to_wire(unscaled, precision).unwrap()[..], bytes(hex), "{text}");
        assert_eq!(to_text(from_wire(&bytes(hex), precision).unwrap(), scale), text);
    }

    let specials = [
        (3, "FFFFFFFF", "is NaN"),
        (3, "FFFFFFFE", "is infinity"),
        (3, "00000002", "is minus infinity"),
        (10, "FFFFFFFFFFFFFFFF", "is NaN"),
        (35, "00000000000000000000000000000002", "is minus infinity"),
    ];
    for (precision, hex, name) in specials {
        let error = from_wire(&bytes(hex), precision).unwrap_err().to_string();
        assert!(error.contains(name), "{hex}: {error}");
    }
}

#[test]
fn every_precision_holds_its_nines_and_no_more() {
    for precision in 1..=38 {
        let nines = 10i128.pow(precision.into()) - 1;
        for sign in [1, -1] {
            for wider in [precision, 76] {
                let wire = to_wire(sign * nines, wider).unwrap();
                assert_eq!(from_wire(&wire, wider).unwrap(), sign * nines);
            }
            assert!(to_wire(sign * (nines + 1), precision).is_err());
        }
    }
}

#[test]
fn text_is_read_exactly_or_refused() {
    let exact = [
        ("1234567890123456.78", "1234567890123456.78"),
        ("1.23456789012345678E+15", "1234567890123456.78"),
        ("+19.9", "19.90"),
        ("-.05", "-0.05"),
        ("1990e-2", "19.90"),
        ("-0e999999", "0.00"),
        ("007.10000000000000000000000000000000000000000000000", "7.10"),
    ];
    for (text, expected) in exact {
        assert_eq!(fitted(text, 18, 2).unwrap(), expected);
    }

    let refused = [
        ("0.001", "after the point"),
        ("1e-2000000000", "after the point"),
        ("1.00000000000000000000000000000000000000000000001", "after the point"),
        ("1e16", "before the point"),
        ("1e2000000000", "before the point"),
    ];
    for (text, reason) in refused {
        assert!(fitted(text, 18, 2).unwrap_err().contains(reason), "{text}");
    }

    for text in ["", ".", "-", "1e", "e1", "1.2.3", "--1", "1_000", "nan", "١"] {
        assert_eq!(Number::parse(text), None, "{text}");
    }
}
