//! A record's headers. The `rdkafka` crate panics on a name that is not UTF-8.

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::bindings as native;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

/// Each header's name and value, in the record's order.
pub fn headers<'a>(record: &'a BorrowedMessage<'_>) -> Vec<(&'a CStr, Option<&'a [u8]>)> {
    let mut found = Vec::new();
    let mut list = ptr::null_mut();
    let mut name = ptr::null();
    let mut value = ptr::null();
    let mut size = 0;
    // SAFETY: the list, its names and its values belong to the record, which outlives the result.
    // Each is read only after the call that sets it has succeeded, and a value only if it is not null.
    unsafe {
        if native::rd_kafka_message_headers(record.ptr(), &raw mut list) != NO_ERROR {
            return found;
        }
        while native::rd_kafka_header_get_all(
            list,
            found.len(),
            &raw mut name,
            &raw mut value,
            &raw mut size,
        ) == NO_ERROR
        {
            let bytes = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), size));
            found.push((CStr::from_ptr(name), bytes));
        }
    }
    found
}
