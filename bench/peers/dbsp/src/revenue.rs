//! The example `revenue`. A change retracts its `before`, so no table is kept by primary key.

use anyhow::Result;
use dbsp::ZWeight;
use dbsp::operator::Max;
use dbsp::utils::{Tup2, Tup3};
use serde::Deserialize;

use crate::driver::Driver;
use crate::feed::Feeds;
use crate::{Text, row};

#[derive(Deserialize)]
struct Change<T> {
    before: Option<T>,
    after: Option<T>,
}

#[derive(Deserialize)]
struct Customer<'a> {
    id: i64,
    country: &'a str,
}

#[derive(Deserialize)]
struct Order<'a> {
    customer_id: i64,
    amount: f64,
    status: &'a str,
}

fn weighted<'a, T: Deserialize<'a>>(line: &'a str) -> Result<impl Iterator<Item = (T, ZWeight)>> {
    let Change::<T> { before, after } = serde_json::from_str(line)?;
    Ok(before.map(|row| (row, -1)).into_iter().chain(after.map(|row| (row, 1))))
}

fn decimal(cents: i64) -> String {
    format!("{:.2}", cents as f64 / 100.0)
}

row! {
    struct Country {
        name: Text,
    }
}

pub fn revenue(mut feeds: Feeds) -> Result<()> {
    let (driver, (customers, orders)) = Driver::new(|root, _| {
        let (countries, customers) = root.add_input_indexed_zset::<i64, Country>();
        let (amounts, orders) = root.add_input_indexed_zset::<i64, i64>();
        let sales = amounts.join_index(&countries, |_, &cents, country| [(country.clone(), cents)]);
        let revenue = sales.aggregate_linear(|&cents| Tup2(1_i64, cents)).join_index(
            &sales.aggregate(Max),
            |country, &Tup2(count, total), &largest| {
                [(country.clone(), Tup3(count, total, largest))]
            },
        );
        (revenue, (customers, orders))
    })?;
    feeds.read("customers.jsonl", customers, |line, rows| {
        for (customer, weight) in weighted::<Customer>(line)? {
            rows.push(customer.id, Country { name: customer.country.into() }, weight);
        }
        Ok(None)
    })?;
    feeds.read("orders.jsonl", orders, |line, rows| {
        for (order, weight) in weighted::<Order>(line)? {
            if order.status == "paid" {
                rows.push(order.customer_id, (order.amount * 100.0).round() as i64, weight);
            }
        }
        Ok(None)
    })?;
    driver.run(feeds, |out, _, country, Tup3(count, total, largest)| {
        out.serialize((&*country.name, count, decimal(total), decimal(largest)))
    })
}
