//! Paid orders by their customer's country, kept right through updates and deletes of both tables.

use flow_runtime::prelude::*;

#[flow_message(streams = ["customers"], primary_key = ["id"])]
struct Customer {
    id: i64,
    country: String,
}

#[flow_message(streams = ["orders"], primary_key = ["id"])]
struct Order {
    id: i64,
    customer_id: i64,
    #[column(decimal(18, 2))]
    amount: Decimal,
    status: String,
}

#[flow_message(streams = ["sales"], primary_key = ["id"])]
struct Sale {
    id: i64,
    country: String,
    #[column(decimal(18, 2))]
    amount: Decimal,
}

#[flow_message(streams = ["revenue"], primary_key = ["country"])]
#[derive(Default)]
struct Revenue {
    country: String,
    orders: i64,
    #[column(decimal(28, 2))]
    total: Decimal,
    #[column(decimal(18, 2))]
    largest: Max<Decimal>,
}

#[flow_computation(id = "sales", join = tables(on = ["customer_id"]))]
fn sale(order: Order, customer: Customer) -> Option<Sale> {
    let Order { id, amount, status, .. } = order;
    (status == "paid").then_some(Sale { id, country: customer.country, amount })
}

#[flow_computation(id = "revenue", key = ["country"], group)]
fn add(sale: Sale, #[group] revenue: &mut Revenue) {
    revenue.orders += 1;
    revenue.total += sale.amount;
    revenue.largest.insert(sale.amount);
}

fn main() -> std::process::ExitCode {
    let sample = |name| format!("{}/samples/revenue/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    App::scan().sample("customers", sample("customers")).sample("orders", sample("orders")).run()
}
