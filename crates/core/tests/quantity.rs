//! Quantities against the results of Kubernetes' own parser.
#![cfg(test)]

use plimsoll_core::{Format, Quantity, QuantityError, Resource};
use serde_json::Value;

fn cases() -> Vec<Value> {
    let file: Value =
        serde_json::from_str(include_str!("../../../testdata/vectors/quantity.json")).unwrap();
    file["cases"].as_array().unwrap().clone()
}

fn nanos(decimal: &str) -> i128 {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    format!("{whole}{fraction:0<9}").parse().unwrap()
}

fn has_no_digits(case: &Value) -> bool {
    case["quirk"].as_str().is_some_and(|quirk| quirk.contains("no digits"))
}

#[test]
fn every_vector_gives_the_same_value_form_or_error() {
    let cases = cases();
    assert_eq!(cases.len(), 123);
    for case in cases.iter().filter(|case| !has_no_digits(case)) {
        let (input, expected) = (case["input"].as_str().unwrap(), &case["expected"]);
        let text = |field: &str| expected[field].as_str().unwrap();
        let quantity = match input.parse::<Quantity>() {
            Ok(quantity) => quantity,
            Err(error) => {
                assert_eq!(format!("{error:?}").to_lowercase(), expected["error"], "{input:?}");
                continue;
            }
        };
        assert_eq!(quantity.nanos(), nanos(text("exact")), "{input}");
        assert_eq!(quantity.to_string(), text("canonical"), "{input}");
        let format = match quantity.format() {
            Format::Decimal => "DecimalSI",
            Format::Binary => "BinarySI",
            Format::Exponent => "DecimalExponent",
        };
        assert_eq!(format, text("format"), "{input}");
        for (field, ours) in [("value", quantity.units()), ("milliValue", quantity.millis())] {
            let overflows = expected["overflow"]
                .as_array()
                .is_some_and(|fields| fields.contains(&field.into()));
            if overflows {
                assert!(ours > i64::MAX.into(), "{input}: {field} does not wrap around");
            } else {
                assert_eq!(ours.to_string(), text(field), "{input}");
            }
        }
    }
}

#[test]
fn a_suffix_or_sign_without_a_number_is_not_zero() {
    let cases: Vec<_> = cases().into_iter().filter(has_no_digits).collect();
    assert_eq!(cases.len(), 6);
    for case in cases {
        assert_eq!(case["input"].as_str().unwrap().parse::<Quantity>(), Err(QuantityError::Format));
    }
}

#[test]
fn extremes_saturate_or_are_refused() {
    let parse = str::parse::<Quantity>;
    assert_eq!(Resource::Cpu.amount(parse("56E").unwrap()), i64::MAX);
    assert_eq!(parse("1e-2000000000").unwrap().nanos(), 1);
    assert_eq!(parse("0e2000000000").unwrap().nanos(), 0);
    assert_eq!(parse("1e2000000000"), Err(QuantityError::Range));
    assert_eq!(parse(&"9".repeat(1000)), Err(QuantityError::Range));
}
