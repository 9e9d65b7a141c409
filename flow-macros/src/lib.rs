//! The attributes of Flow for Rust. Applications use them through `flow-runtime`.

mod component;
mod computation;
mod merge;
mod options;
mod record;
mod resource;
mod types;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;

/// The item unchanged, then what is generated from it or else the error.
fn beside(
    options: TokenStream,
    item: TokenStream,
    generate: fn(Tokens, Tokens) -> syn::Result<Tokens>,
) -> TokenStream {
    let item = Tokens::from(item);
    let generated =
        generate(options.into(), item.clone()).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#item #generated).into()
}

/// Makes a struct the message of one or more streams, and infers their schema from its fields.
///
/// | On the struct | |
/// |---|---|
/// | `streams = ["a", "b"]` | The streams that carry it |
/// | `primary_key = ["id"]` | Makes it a table, whose streams carry its changes |
/// | `crate = path` | Where `flow_runtime` is, if the dependency is renamed |
/// | `#[column(rename_all = "camelCase")]` | How field names become column names |
///
/// | On a field | |
/// |---|---|
/// | `#[column(rename = "name")]` | The column's name |
/// | `#[column(default)]`, `#[column(default = expr)]` | The value for a null or missing column |
/// | `#[column(skip)]` | No column; the field is read as its default |
/// | `#[column(yson)]` | Any serde type, in an `any` column |
/// | `#[column(decimal(18, 2))]` | A `Decimal`'s digits in all, up to 38, and how many follow the point |
/// | `#[column(unit = "ms")]` | Files have the time as a number of `s`, `ms`, `us` or `ns` |
/// | `#[column(format = "%d.%m.%Y %H:%M")]` | Files have the time in this `strptime` format |
/// | `#[column(zone = "Europe/Berlin")]` | A time that has no offset is in this zone, and not in that of `--zone` or UTC |
/// | `#[column(from = "a.b")]` | Input has the value in a nested field |
/// | `#[event_time]` | The field is the event time: Unix seconds, ISO 8601 text, or a time type |
/// | `#[event_time(out_of_orderness = "10s", millis)]` | How late rows may come; an integer counts milliseconds |
/// | `#[event_time(idle_after = "1m")]` | A partition that is silent for so long stops holding the watermark back. For a file the default is a day |
/// | `#[event_time(max_lead = "1h")]` | A row dated further ahead than this moves no watermark, unless the rows after it agree. The default is a day |
/// | `#[window(key)]`, `start`, `end` or `is_final` | A closing window fills it: with the key's column of that name, or with its own bounds |
///
/// After an input stream is renamed, `was = "old"` beside `streams` carries a data folder's
/// positions over.
///
/// The struct may have one lifetime, and borrow `&str` and `&[u8]` from the batch.
#[proc_macro_attribute]
pub fn flow_message(options: TokenStream, item: TokenStream) -> TokenStream {
    record::message(options.into(), item.into()).into()
}

/// Lets a column hold a struct, a newtype or an enum of unit variants.
///
/// A struct also becomes a row type, for a source, or for external or joined state. It takes the
/// `#[column(...)]` options of [`macro@flow_message`], and `#[column(crate = path)]`.
#[proc_macro_derive(FlowType, attributes(column))]
pub fn flow_type(item: TokenStream) -> TokenStream {
    record::derive(item.into()).into()
}

/// Merges a struct field by field, but for those marked `#[window(..)]`.
///
/// `#[merge(crate = path)]` says where `flow_runtime` is, if the dependency is renamed.
#[proc_macro_derive(Merge, attributes(merge, window))]
pub fn merge(item: TokenStream) -> TokenStream {
    merge::derive(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Registers a struct or a function as a computation.
///
/// | Option | |
/// |---|---|
/// | `id = "name"` | Its id in the spec |
/// | `was = "old"` | Its id before a rename. A data folder's state, timers and positions are carried over |
/// | `key = ["column"]` | The columns to group by; may be left to the config. `[]` is one global key, and `"name" = function` a column that is computed from the message |
/// | `inputs = [A, B("stream")]` | A struct's input types, if it has several or names their streams |
/// | `source`, `swift` | It reads a source; it is stateless and deterministic |
/// | `batch`, `per_key` | It takes a whole batch, or one key's part of it |
/// | `timer_batch` | It takes its timers in batches |
/// | `async` | A struct's handlers await; a function is just `async fn` |
/// | `concurrency = 64`, `timeout = "5s"` | How many keys await at once, and how long one call may take |
/// | `rate = "20/s"` | How often an async call may start; also `"100/m"`, `"5/10s"`. Waiting is outside the `timeout` |
/// | `retry = policy` | Failed calls are retried durably. The expression sees the fields by name |
/// | `dead_letters = "stream"`, `max_parked = 1000` | Where messages go that are given up on; how many may wait per key |
/// | `window = tumbling("1m")`, `sliding("5m", every = "1m")`, `daily("Europe/Berlin")`, `weekly(..)`, `monthly(..)`, `session("30m")` | Rows are gathered in a `#[window]`. Inside go `offset = "15m"`, `early = "10s"`, `revise = "1d"` and `current_time` |
/// | `join = interval("0s", "15m")`, `as_of`, `as_of(within = "1d")` | A function's first two arguments are a pair. One that is an `Option` may be missing |
/// | `join = lookup(on = ["column"])`, `as_of(on = ["column"])` | The same for a message and the row that a table has for it: now, or at its event time |
/// | `map`, `join = tables(on = ["column"])` | A function from a table's row, or from two tables' rows, to a row of another table |
/// | `group` | A function that adds a table's row to its `#[group]` argument, the result of its key |
/// | `output = "stream"`, `same_as = "0123abcd"` | For those three: the result's stream; the fingerprint of an earlier version of the function that gave the same results |
/// | `dedupe = "1h"` | A key's repeats within that time are dropped |
/// | `in_order` | A key's messages and timers come in the order of event time |
/// | `late = "stream"`, `late = drop`, or a list with one per input type | Where rows go that are too late for any of these four. Without it they are dead letters |
/// | `crate = path` | Where `flow_runtime` is, if the dependency is renamed |
///
/// Everything that it touches is a field, or in a function an argument after the message:
///
/// | Attribute | Field | Argument |
/// |---|---|---|
/// | `#[state("name")]`, with `protobuf` or `raw` if not YSON | `State<T>` | `&mut T`, `&mut Option<T>` |
/// | `#[state("name")]` | `MapState<K, V>`, `SetState<T>`, `ListState<T>` | `&mut MapMut<K, V>`, `&mut SetMut<T>`, `&mut ListMut<T>` |
/// | `#[state("name", ttl = "1h")]`, perhaps with `event_time` | any of those | the same |
/// | `#[state("name", was = "old")]`, also on external state, after a rename | `State<T>` | the same |
/// | `#[external_state("/name")]`, perhaps with `protobuf` | `State<T>` | the same |
/// | `#[window]`; on an argument perhaps with the result's `"stream"` | `Accumulator<T>` | `&mut T` |
/// | `#[joined_state("/name")]`, perhaps with `key = [...]`, which is `[]` for one row for all keys, and `protobuf` | `Joined<T>` | `Option<&T>` |
/// | none, or `#[output("stream", from = [Input, "timer"])]` | `Stream<M>` | the same |
/// | `#[timer("name", current_time, rearms, from = [...])]`; or `event_time`, `system_time` | `Timer`, `Deadline` | |
/// | `#[visitor("name")]` | `Visitor` | |
/// | `#[parameter]`, perhaps with `"name"`, `default`, `default = expr`, `dynamic` | `T` | `&T`, `T` |
/// | `#[resource("id")]` | `Arc<R>` | `&R` |
/// | `#[counter("name")]` | `Counter` | the same |
/// | none, for a component or configuration | `Arc<T>` | `Arc<T>`, `&Arc<T>` |
///
/// A function may also take `&mut Output` and `&Context`, and `#[input("stream")]` on its message
/// names the streams. It returns nothing, or a `Result`.
#[proc_macro_attribute]
pub fn flow_computation(options: TokenStream, item: TokenStream) -> TokenStream {
    computation::expand(options.into(), item.into()).into()
}

/// Registers a type that implements `Resource`.
///
/// `class = "name"` is its `companion_resource_class` in the spec, by default the type's name.
#[proc_macro_attribute]
pub fn flow_resource(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(options, item, resource::generate)
}

/// Registers a component, which computations and other components receive as an `Arc`.
///
/// On a function it is a factory. That may be `async`, takes other components as `Arc` arguments,
/// and returns `T`, `Arc<dyn Trait>`, or a `Result` of either. On a struct, the fields are other
/// components.
///
/// Each is built once, after those that it needs. At the end they are dropped in reverse order;
/// `shutdown = close` first awaits `async fn close(&T)`.
#[proc_macro_attribute]
pub fn flow_component(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(options, item, component::component)
}

/// Reads a `Deserialize` struct from the configuration under `prefix = "name"`, as a component.
///
/// Its defaults are serde's. Above them come `flow.toml`, that file's `--profile`, variables such
/// as `FLOW_NAME__KEY`, and `--set name.key=VALUE`.
#[proc_macro_attribute]
pub fn flow_config(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(options, item, component::config)
}
