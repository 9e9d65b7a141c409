//! Nexmark's queries, as a user would write them. The variable `QUERY` chooses one.
//!
//! Each writes the stream `results`, and declares only the columns of an input that it needs.

mod bands;
mod events;
mod joins;
mod rankings;
mod stateless;
mod windows;

use std::process::ExitCode;

use flow_runtime::App;

fn main() -> ExitCode {
    let app = App::new();
    let app = match std::env::var("QUERY").unwrap_or_default().as_str() {
        "q0" => app.computation::<stateless::q0>(),
        "q1" => app.computation::<stateless::q1>(),
        "q2" => app.computation::<stateless::q2>(),
        "q3" => app.computation::<joins::q3>(),
        "q4" => app.computation::<joins::q4_prices>().computation::<joins::q4>(),
        "q5" => app.computation::<windows::q5_counts>().computation::<windows::Q5>(),
        "q7" => app.computation::<windows::Q7>(),
        "q8" => app.computation::<windows::Q8>(),
        "q9" => app.computation::<joins::q9>(),
        "q11" => app.computation::<windows::q11>(),
        "q13" => app.computation::<joins::q13_slots>().computation::<joins::q13>(),
        "q14" => app.computation::<stateless::q14>(),
        "q15" => app.computation::<bands::q15_bids>().computation::<bands::q15>(),
        "q16" => app.computation::<bands::q16_bids>().computation::<bands::q16>(),
        "q17" => app.computation::<bands::q17_bids>().computation::<bands::q17>(),
        "q18" => app.computation::<rankings::q18>(),
        "q19" => app.computation::<rankings::q19>(),
        "q20" => app.computation::<joins::q20>(),
        "q21" => app.computation::<stateless::q21>(),
        "q22" => app.computation::<stateless::q22>(),
        _ => app,
    };
    app.run()
}
