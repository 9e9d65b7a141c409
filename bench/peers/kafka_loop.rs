//! `kafka_loop BROKER TOPIC PARTITIONS` counts a topic's records, and does nothing else.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, broker, topic, partitions] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a broker, a topic and its number of partitions".into());
    };
    let mut unfinished: i32 = partitions.parse()?;
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", broker)
        .set("group.id", "kafka_loop")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        // With the defaults it would mostly sleep.
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "25")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for partition in 0..unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;

    let mut records = 0u64;
    while unfinished > 0 {
        match consumer.poll(Duration::from_secs(1)) {
            Some(Ok(_)) => records += 1,
            Some(Err(KafkaError::PartitionEOF(_))) => unfinished -= 1,
            Some(Err(error)) => return Err(error.into()),
            None => {}
        }
    }
    println!("{records}");
    Ok(())
}
