//! The tables whose columns Flow or YTsaurus fixes.

use flow_core::assembly::Pipeline;
use flow_core::schema::{Column, Schema, Type};
use flow_core::yson::Yson;
use flow_core::{Result, yson};
use flow_yt::RichPath;

use super::table::{Layout, Table, Usage};

/// A table in the pipeline's node. Its columns are written for [`columns`].
struct Inner {
    name: &'static str,
    key: &'static str,
    values: &'static str,
    tuning: &'static [&'static str],
}

/// Erasure coding is off, since it needs six data nodes.
const SORTED: &str = "{optimize_for=scan; chunk_format=table_versioned_columnar;
    erasure_codec=none; hunk_erasure_codec=none; hunk_chunk_reader={fragment_read_hedging_delay=50};
    mount_config={min_data_ttl=0; merge_rows_on_flush=%true; merge_deletions_on_flush=%true}}";
const ON_DISK: &str = "{in_memory_mode=none}";
const NO_HASH_TABLE: &str = "{mount_config={enable_lookup_hash_table=%false}}";
const IN_MEMORY: &str =
    "{in_memory_mode=uncompressed; mount_config={enable_lookup_hash_table=%true}}";
const UNPACKED: &str = "{compression_codec=none}";
const PACKED: &str = "{compression_codec=zstd_6}";
const ONE_TABLET: &str = "{tablet_balancer_config={min_tablet_count=1; desired_tablet_count=1}}";
/// Ids of messages, which are looked up to drop repeats, and expire by the watermark.
const SEEN_IDS: &str = "{chunk_writer={key_filter={enable=%true; bits_per_key=24}};
    mount_config={min_data_versions=0; row_merger_type=watermark; auto_compaction_period=3600000;
        enable_key_filter_for_lookup=%true; lookup_cache_rows_ratio=0.03}}";
/// A few rows that are written all the time, which tiny sizes spread over many tablets.
const SPREAD: &str = "{chunk_writer={block_size=300; max_block_size=500; desired_chunk_size=300};
    tablet_balancer_config={min_tablet_size=300; desired_tablet_size=1000; max_tablet_size=3000};
    mount_config={min_partition_data_size=100; desired_partition_data_size=500;
        max_partition_data_size=5000; min_compaction_store_count=2; min_partitioning_data_size=1}}";
const KEPT_FOR_A_DAY: &str =
    "{tablet_count=1; mount_config={min_data_versions=0; min_data_ttl=0; max_data_ttl=86400000}}";
const OFFSETS: &str = "{enable_dynamic_store_read=%true; mount_config={min_data_ttl=0;
    merge_rows_on_flush=%true; min_compaction_store_count=2; min_partitioning_data_size=1}}";

const OUTPUT: &str = "data data_codec:int64 processed_mask";
const STATE: &str = "state:any compressed compressed_patch format:any";
/// The columns whose longer values are stored apart from their rows.
const HUNKS: [&str; 7] =
    ["data", "state", "compressed", "compressed_patch", "format", "payload", "repair_payload"];
/// The columns whose new values are combined with their old ones, and how.
const AGGREGATES: [(&str, &str); 2] = [("count", "sum"), ("max_timestamp", "max")];

/// Those of every pipeline, as of Flow 0.3.0.
const INNER: [Inner; 15] = [
    Inner {
        name: "timers",
        key: "computation_id key:any message_id",
        values: "stream_id system_timestamp:uint64 event_timestamp:uint64 trigger_timestamp:uint64",
        tuning: &[ON_DISK, NO_HASH_TABLE],
    },
    Inner {
        name: "input_messages",
        key: "computation_id key:any message_id",
        values: "system_timestamp:uint64",
        tuning: &[ON_DISK, SEEN_IDS, PACKED],
    },
    Inner {
        name: "compact_input_messages",
        key: "deduplication_message_key",
        values: "system_timestamp:uint64",
        tuning: &[ON_DISK, SEEN_IDS, UNPACKED],
    },
    Inner {
        name: "compact_output_messages",
        key: "computation_id key:any stream_id chunk_id:int64",
        values: OUTPUT,
        tuning: &[UNPACKED],
    },
    Inner {
        name: "compact_partition_output_messages",
        key: "#partition_id partition_id stream_id chunk_id:int64",
        values: OUTPUT,
        tuning: &[UNPACKED],
    },
    Inner { name: "states", key: "computation_id key:any name", values: STATE, tuning: &[] },
    Inner {
        name: "partition_states",
        key: "#partition_id partition_id name",
        values: STATE,
        tuning: &[],
    },
    Inner {
        name: "key_visitor_states",
        key: "computation_id stream_id key:any is_lower:boolean",
        values: "state:any",
        tuning: &[],
    },
    Inner {
        name: "flow_state",
        key: "sequence_id:int64",
        values: "flags:uint64 state_name key_left key_right value:any",
        tuning: &[IN_MEMORY],
    },
    Inner { name: "flow_state_obsolete", key: "key", values: "value:any", tuning: &[IN_MEMORY] },
    Inner {
        name: "flow_control",
        key: "key",
        values: "value:any",
        tuning: &[IN_MEMORY, ONE_TABLET],
    },
    Inner {
        name: "partition_transactions",
        key: "#partition_id partition_id",
        values: "last_transaction_start_timestamp:uint64",
        tuning: &[IN_MEMORY, UNPACKED, SPREAD],
    },
    Inner {
        name: "leases",
        key: "#key key subkey",
        values: "value:any",
        tuning: &[IN_MEMORY, UNPACKED, SPREAD],
    },
    Inner {
        name: "leader_election_lock",
        key: "lock_key",
        values: "leader_lease_id leader_name lease_timeout:uint64 last_ping_time:uint64",
        tuning: &[IN_MEMORY, UNPACKED, ONE_TABLET],
    },
    Inner {
        name: "controller_logs",
        key: "",
        values: "host data codec $timestamp:uint64 $cumulative_data_weight:int64",
        tuning: &[KEPT_FOR_A_DAY],
    },
];

/// Those of `timer_store_backend = paged`, which came after that version.
const PAGED_TIMERS: [Inner; 3] = [
    Inner {
        name: "timer_pages",
        key: "family_id:uint64 kind timestamp:uint64 key:any row_id",
        values: "trigger_timestamp:uint64 event_timestamp:uint64 system_timestamp:uint64 message_id",
        tuning: &[ON_DISK, NO_HASH_TABLE],
    },
    Inner {
        name: "timer_page_meta",
        key: "computation_id family_id:uint64 kind begin_timestamp:uint64",
        values: "stream_id key_begin key_end end_timestamp:uint64 once_shared:boolean
            dirty_minima:boolean event_done:boolean dedup_slots:boolean count:int64
            min_event:uint64 min_system:uint64 max_timestamp:uint64 format_version:int64",
        tuning: &[],
    },
    Inner {
        name: "timer_page_journal",
        key: "",
        values: "computation_id family_id:uint64 begin_timestamp:uint64 op stream_id kind key_begin
            key_end once_shared:boolean event_done:boolean dedup_slots:boolean $timestamp:uint64
            $cumulative_data_weight:int64",
        tuning: &[KEPT_FOR_A_DAY],
    },
];

/// That of a `failure_handler`, which did too.
const FAILED_MESSAGES: Inner = Inner {
    name: "failed_messages",
    key: "computation_id stream_id key:any message_id",
    values: "event_timestamp:uint64 payload stream_spec_id:int64 flow_core_version failed_at:uint64
        action_timestamp:uint64 repair_payload replay_action replay_status replay_at:uint64
        replay_attempts:uint64 diagnostic:any",
    tuning: &[],
};

/// Reads words of the form `NAME[:TYPE][!]`. The type is `string` unless given, `!` makes the
/// column required, and `#NAME` is the hash of another.
fn columns(text: &str) -> Result<Schema> {
    let column = |word: &str| {
        if let Some(hashed) = word.strip_prefix('#') {
            let expression = Some(format!("farm_hash({hashed})"));
            return Ok(Column { expression, ..Column::new("hash", Type::Uint64.nullable()) });
        }
        let plain = word.trim_end_matches('!');
        let (name, ty) = plain.split_once(':').unwrap_or((plain, "string"));
        let spelled = format!("[{{name={name:?}; type={ty}; required=%{}}}]", plain != word);
        Ok(yson::from_slice::<Schema>(spelled.as_bytes())?.columns.remove(0))
    };
    text.split_whitespace().map(column).collect()
}

fn system_table(at: RichPath, purpose: String, key: &str, values: &str) -> Result<Table> {
    let layout = Layout { key: columns(key)?, values: columns(values)? };
    Ok(Table::new(at, purpose, layout, Usage::System))
}

pub fn of_pipeline(
    pipeline: &RichPath,
    Pipeline { document, spec, .. }: &Pipeline,
) -> Result<Vec<Table>> {
    let mut needed = Vec::from(INNER);
    if spec.computations.values().any(|computation| computation.pages_timers) {
        needed.extend(PAGED_TIMERS);
    }
    let handler = document.get("spec").and_then(|spec| spec.get("failure_handler"));
    needed.extend(handler.and_then(Yson::as_map).map(|_| FAILED_MESSAGES));

    let mut tables = Vec::new();
    for Inner { name, key, values, tuning } in needed {
        let at = pipeline.child(name);
        let mut table = system_table(at, "one of Flow's own".to_owned(), key, values)?;
        if !key.is_empty() {
            let schema = table.layout.spell(|name, column| {
                column.insert("group", "default");
                if HUNKS.contains(&name) {
                    column.insert("max_inline_hunk_size", 128i64);
                }
                if let Some(&(_, function)) = AGGREGATES.iter().find(|(own, _)| *own == name) {
                    column.insert("aggregate", function);
                }
            });
            table.attributes.insert("schema", schema);
            table = table.with(SORTED)?;
        }
        tables.push(tuning.iter().copied().try_fold(table, Table::with)?);
    }
    Ok(tables)
}

pub fn consumer(at: RichPath, purpose: String) -> Result<Table> {
    let key = "queue_cluster! queue_path! partition_index:uint64!";
    let table = system_table(at, purpose, key, "offset:uint64! meta:any")?;
    table.with(OFFSETS)?.with("{treat_as_queue_consumer=%true}")
}

pub fn producer(at: RichPath, purpose: String) -> Result<Table> {
    let values = "sequence_number:int64! epoch:int64! user_meta:any system_meta:any";
    let table = system_table(at, purpose, "queue_cluster! queue_path! session_id!", values)?;
    table.with(OFFSETS)?.with("{treat_as_queue_producer=%true}")
}
