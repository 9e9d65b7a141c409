import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** FlinkJobs words|join INPUT OUTPUT STATE: heap state, with exactly-once checkpoints every second. */
public class FlinkJobs {
    public static class Word {
        public String word;
    }

    /** A hit, or an action on one. */
    public static class Event {
        public String hit_id, hit_payload;
        public long hit_time, action_time;
        public boolean is_click;

        long time() {
            return hit_payload != null ? hit_time : action_time;
        }
    }

    public static class Parts {
        public String id, payload;
        public long time, show, click;
    }

    static final ObjectReader WORDS = new ObjectMapper().readerFor(Word.class);
    static final ObjectReader EVENTS = new ObjectMapper().readerFor(Event.class);

    static class Count extends KeyedProcessFunction<String, String, String> {
        transient ValueState<Long> count;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public void processElement(String word, Context context, Collector<String> out) throws Exception {
            Long seen = count.value();
            if (seen == null) {
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE); // The end of input.
            }
            count.update(seen == null ? 1 : seen + 1);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            out.collect(context.getCurrentKey() + "," + count.value());
        }
    }

    static class Join extends KeyedProcessFunction<String, Event, String> {
        transient ValueState<Parts> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("parts", Parts.class));
        }

        @Override
        public void processElement(Event event, Context context, Collector<String> out) throws Exception {
            long deadline = event.hit_time + 10;
            if (event.time() >= deadline || event.time() * 1000 < context.timerService().currentWatermark()) {
                return;
            }
            Parts parts = state.value() == null ? new Parts() : state.value();
            parts.id = event.hit_id;
            parts.time = event.hit_time;
            if (event.hit_payload != null) {
                parts.payload = event.hit_payload;
            } else if (event.is_click) {
                parts.click = event.action_time;
            } else {
                parts.show = event.action_time;
            }
            state.update(parts);
            context.timerService().registerEventTimeTimer(deadline * 1000);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            Parts p = state.value();
            state.clear();
            if (p.payload != null && p.show != 0) {
                out.collect(p.id + "," + p.time + "," + (p.click != 0) + "," + p.show + "," + p.click + "," + p.payload);
            }
        }
    }

    static DataStream<String> lines(StreamExecutionEnvironment env, String path, int readers) {
        var source = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(path)).build();
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), path).setParallelism(readers);
    }

    static DataStream<Event> events(StreamExecutionEnvironment env, String path) {
        var watermarks = WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofSeconds(10))
                .withTimestampAssigner((event, none) -> event.time() * 1000);
        return lines(env, path, 1).map(line -> EVENTS.<Event>readValue(line), Types.POJO(Event.class)).setParallelism(1)
                .assignTimestampsAndWatermarks(watermarks).setParallelism(1);
    }

    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        for (String key : "rest.address rest.bind-address jobmanager.rpc.address jobmanager.bind-host taskmanager.host taskmanager.bind-host".split(" ")) {
            config.setString(key, "127.0.0.1");
        }
        config.setString("rest.bind-port", "0");
        config.setString("io.tmp.dirs", args[3]);
        config.setString("execution.checkpointing.dir", "file://" + args[3]);
        config.setString("pipeline.object-reuse", "true");
        var env = StreamExecutionEnvironment.createLocalEnvironment(2, config);
        env.enableCheckpointing(1000);
        DataStream<String> results = args[0].equals("words")
                ? lines(env, args[1], 2).map(line -> WORDS.<Word>readValue(line).word, Types.STRING)
                        .keyBy(word -> word, Types.STRING).process(new Count())
                : events(env, args[1] + "/hit").union(events(env, args[1] + "/action"))
                        .keyBy(event -> event.hit_id, Types.STRING).process(new Join());
        results.sinkTo(FileSink.forRowFormat(new Path(args[2]), new SimpleStringEncoder<String>()).build());
        env.execute();
    }
}
