import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * StreamsJobs BROKER INPUT OUTPUT: counts each key by the minute, exactly once, until it is killed.
 * Records come keyed, so nothing is repartitioned, and the store is in memory.
 */
public class StreamsJobs {
    public static class Visit {
        public String key;
        public long time;
    }

    static final ObjectReader VISITS = new ObjectMapper().readerFor(Visit.class);
    static final Duration MINUTE = Duration.ofMinutes(1);
    static final Duration GRACE = Duration.ofSeconds(5);

    static long millisOf(Object value) {
        try {
            return VISITS.<Visit>readValue((byte[]) value).time * 1000;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(Serdes.String(), Serdes.ByteArray())
                .withTimestampExtractor((record, before) -> millisOf(record.value())))
            .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
            .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, GRACE))
            .count(Materialized.as(Stores.inMemoryWindowStore("counts", MINUTE.plus(GRACE), MINUTE, false)))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, count) -> KeyValue.pair(window.key(),
                "{\"key\":\"" + window.key() + "\",\"start\":\"" + window.window().startTime() + "\",\"visits\":" + count + "}"))
            .to(arguments[2], Produced.with(Serdes.String(), Serdes.String()));

        Properties settings = new Properties();
        settings.put("application.id", "count-" + arguments[1]);
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("processing.guarantee", "exactly_once_v2");
        // About ours. Its default of 100 ms would cost it more.
        settings.put("commit.interval.ms", "600");
        settings.put("statestore.cache.max.bytes", "" + (128 << 20));
        settings.put("num.stream.threads", "" + Runtime.getRuntime().availableProcessors());
        settings.put("state.dir", "state");
        KafkaStreams streams = new KafkaStreams(builder.build(settings), settings);
        streams.start();
    }
}
