use std::collections::BTreeMap;

use flow_runtime::prelude::*;
use flow_runtime::yson::{Map, Yson, from_slice, to_binary, to_text};
use serde::{Deserialize, Serialize};

fn random(rng: &mut fastrand::Rng, depth: u8) -> Yson {
    let bytes = |rng: &mut fastrand::Rng| {
        Vec::from_iter(
            (0..rng.u8(..6))
                .map(|_| if rng.bool() { rng.u8(..) } else { b"a\"\\1 ;"[rng.usize(..6)] }),
        )
    };
    let map = |rng: &mut fastrand::Rng| {
        Map::from_iter((0..rng.u8(1..4)).map(|_| (bytes(rng), random(rng, depth - 1))))
    };
    match rng.u8(..if depth == 0 { 6 } else { 9 }) {
        0 => Yson::Entity,
        1 => rng.bool().into(),
        2 => Yson::Int(rng.i64(..) >> rng.u8(..64)),
        3 => Yson::Uint(rng.u64(..) >> rng.u8(..64)),
        4 => Yson::Double(
            Some(f64::from_bits(rng.u64(..)))
                .filter(|number| !number.is_nan())
                .unwrap_or(f64::INFINITY),
        ),
        5 => Yson::String(bytes(rng)),
        6 => (0..rng.u8(..4)).map(|_| random(rng, depth - 1)).collect(),
        7 => map(rng).into(),
        _ => Yson::Attributed(map(rng), Box::new(random(rng, depth - 1).bare().clone())),
    }
}

#[test]
fn any_document_survives_both_forms_and_no_damage_panics() -> Result {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let document = random(&mut rng, 3);
        for mut bytes in [to_binary(&document)?, to_text(&document)?.into_bytes()] {
            assert_eq!(from_slice::<Yson>(&bytes)?, document);
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            if let Ok(damaged) = from_slice::<Yson>(&bytes) {
                assert_eq!(
                    to_text(&from_slice::<Yson>(&to_binary(&damaged)?)?)?,
                    to_text(&damaged)?
                );
            }
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Wrapped(u8),
    Named { wait: Duration },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    shapes: Vec<Shape>,
    by_number: BTreeMap<i32, (char, f32)>,
    nested: Option<Option<bool>>,
    nothing: Option<Option<bool>>,
    wide: u128,
}

#[test]
fn serde_types_come_back_equal() -> Result {
    let shapes = vec![Shape::Unit, Shape::Wrapped(1), Shape::Named { wait: Duration::new(5, 1) }];
    let value = Everything {
        shapes,
        by_number: [(-1, ('é', 0.1))].into(),
        nested: Some(Some(false)),
        nothing: None,
        wide: u128::MAX,
    };
    assert_eq!(from_slice::<Everything>(&to_binary(&value)?)?, value);
    assert_eq!(from_slice::<Everything>(to_text(&value)?.as_bytes())?, value);
    Ok(())
}

#[test]
fn a_specs_spellings_are_understood() -> Result {
    assert_eq!(
        from_slice::<Vec<bool>>(b"[%true; true; \"false\"; 1; 0]")?,
        [true, true, false, true, false]
    );
    assert_eq!(
        from_slice::<Vec<Duration>>(b"[1500; \"1.5s\"; \"2m\"]")?,
        [1500, 1500, 120_000].map(Duration::from_millis)
    );
    Ok(())
}

#[test]
fn errors_have_a_line_and_a_column_and_limits_hold() {
    let error = |bytes: &[u8]| from_slice::<Yson>(bytes).unwrap_err();
    assert_eq!(error(b"{a=1;\n b=2 c=3}").position(), Some((2, 6)));
    assert!(error(&b"[".repeat(1_000_000)).to_string().contains("128"));
    assert!(error(b"\x01\xfe\xff\xff\xff\xff\xff\xff\xff\x7f").position().is_some());
}
