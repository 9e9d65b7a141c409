//! A computation with most kinds of field.

use flow_core::Result;
use flow_core::function::*;
use flow_macros::{FlowType, flow_computation, flow_message};

/// What `flow-runtime` gives the attributes, without the rest of that crate.
pub mod __private {
    pub use std::boxed::Box;

    pub use flow_core::row::Cell;
    pub use flow_core::schema::{Column, Type};
    pub use flow_core::seam::StateKind;
    pub use flow_core::spec::{Family, TimeKind};
    pub use flow_core::{Result, definition::*, inventory, record::*};
}

#[flow_message(streams = ["in", "out"], crate = crate::code)]
pub struct Item {
    key: String,
    list: Option<Vec<i32>>,
}

#[derive(FlowType)]
#[column(crate = crate::code)]
struct Total {
    total: i64,
}

#[flow_computation(id = "c", inputs = [Item("in")], key = ["key"], crate = crate::code)]
pub struct Sample {
    #[state("s")]
    seen: State<Vec<String>>,
    #[external_state("/e")]
    total: State<Total>,
    #[joined_state("/j", key = ["key"])]
    joined: Joined<Total>,
    #[timer("t", current_time, rearms)]
    timer: Timer,
    #[output("out")]
    out: Stream<Item>,
}

impl RowFunction<Item> for Sample {
    fn on_message(&self, item: Message<Item>, out: &mut Output, cx: &Context) -> Result {
        self.seen.get(cx)?.get_or_insert_default().push(cx.key("key")?);
        *self.total.get(cx)? = self.joined.get(cx)?.as_ref().map(|row| Total { total: row.total });
        out.emit(self.out, &item);
        Ok(())
    }
}

impl TimerFunction for Sample {
    fn on_timer(&self, timer: Fired, out: &mut Output, cx: &Context) -> Result {
        out.set_timer(self.timer, timer.trigger());
        self.seen.get(cx)?.take();
        Ok(())
    }
}
