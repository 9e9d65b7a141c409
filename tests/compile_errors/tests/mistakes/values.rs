use flow_runtime::prelude::*;

#[flow_message(streams = ["a"])]
struct NoScale {
    a: Option<Decimal>,
}

#[derive(FlowType)]
struct NoScaleInNewtype(Decimal);

#[flow_message(streams = ["b"])]
struct NotADecimal {
    #[column(decimal(18, 2))]
    a: f64,
}

#[flow_message(streams = ["c"])]
struct ScalePastPrecision {
    #[column(decimal(2, 18))]
    a: Decimal,
}

#[flow_message(streams = ["d"])]
struct DecimalAsYson {
    #[column(yson, decimal(18, 2))]
    a: Decimal,
}

#[flow_message(streams = ["e"])]
struct UnknownUnit {
    #[column(unit = "minutes")]
    a: Timestamp,
}

#[flow_message(streams = ["f"])]
struct UnitOfAnInteger {
    #[column(unit = "ms")]
    a: u64,
}

#[flow_message(streams = ["g"])]
struct FormatOfADuration {
    #[column(format = "%H:%M")]
    a: Duration,
}

#[flow_message(streams = ["h"])]
struct UnitAndFormat {
    #[column(unit = "ms", format = "%F")]
    a: Timestamp,
}

#[derive(FlowType)]
struct UnitInNewtype(#[column(unit = "ms")] Timestamp);

#[flow_message(streams = ["i"])]
struct EmptyNameInPath {
    #[column(from = "a..b")]
    a: u8,
}

fn main() {}
