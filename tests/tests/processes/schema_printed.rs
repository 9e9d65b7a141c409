#[flow_message(streams = ["bookings"])]
struct Booking {
    #[column(rename = "bookingID")]
    booking_id: i64,
    zip: String,
    #[column(decimal(18, 2))]
    price: Decimal,
    #[column(wide)]
    at: flow_runtime::jiff::Timestamp,
    #[column(rename = "type")]
    type_: Option<flow_runtime::jiff::civil::Date>,
    guests: Vec<Guest>,
    extra: Option<flow_runtime::yson::Yson>,
}

#[derive(FlowType)]
struct Guest {
    id: flow_runtime::uuid::Uuid,
    share: Option<f64>,
}
