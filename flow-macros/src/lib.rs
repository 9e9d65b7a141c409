//! The attributes of Flow for Rust. Applications use them through `flow-runtime`.

mod computation;
mod options;
mod record;
mod resource;

use proc_macro::TokenStream;

/// Makes a struct the message of one or more streams, and infers their schema from its fields.
///
/// | On the struct | |
/// |---|---|
/// | `streams = ["a", "b"]` | The streams that carry it |
/// | `crate = path` | Where `flow_runtime` is, if the dependency is renamed |
/// | `#[column(rename_all = "camelCase")]` | How field names become column names |
///
/// | On a field | |
/// |---|---|
/// | `#[column(rename = "name")]` | The column's name |
/// | `#[column(default)]`, `#[column(default = expr)]` | The value for a null or missing column |
/// | `#[column(skip)]` | No column; the field is read as its default |
/// | `#[column(yson)]` | Any serde type, in an `any` column |
/// | `#[event_time]` | The field is the event time: Unix seconds, ISO 8601 text, or a time type |
/// | `#[event_time(out_of_orderness = "10s", millis)]` | How late rows may come; an integer counts milliseconds |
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

/// Registers a struct or a function as a computation.
///
/// | Option | |
/// |---|---|
/// | `id = "name"` | Its id in the spec |
/// | `key = ["column"]` | The columns to group by; may be left to the config |
/// | `inputs = [A, B("stream")]` | A struct's input types, if it has several or names their streams |
/// | `source`, `swift` | It reads a source; it is stateless and deterministic |
/// | `batch`, `per_key` | It takes a whole batch, or one key's part of it |
/// | `timer_batch` | It takes its timers in batches |
/// | `crate = path` | Where `flow_runtime` is, if the dependency is renamed |
///
/// Everything that it touches is a field, or in a function an argument after the message:
///
/// | Attribute | Field | Argument |
/// |---|---|---|
/// | `#[state("name")]`, with `protobuf` or `raw` if not YSON | `State<T>` | `&mut T`, `&mut Option<T>` |
/// | `#[external_state("/name")]`, perhaps with `protobuf` | `State<T>` | the same |
/// | `#[joined_state("/name")]`, perhaps with `key = [...]`, `protobuf` | `Joined<T>` | `Option<&T>` |
/// | none, or `#[output("stream", from = [Input, "timer"])]` | `Stream<M>` | the same |
/// | `#[timer("name", current_time, rearms, from = [...])]`; or `event_time`, `system_time` | `Timer` | |
/// | `#[visitor("name")]` | `Visitor` | |
/// | `#[parameter]`, perhaps with `"name"`, `default`, `default = expr`, `dynamic` | `T` | `&T`, `T` |
/// | `#[resource("id")]` | `Arc<R>` | `&R` |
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
    resource::expand(options.into(), item.into()).into()
}
