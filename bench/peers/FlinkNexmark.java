import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.serialization.Encoder;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * FlinkNexmark appends|updates hashmap|rocksdb SIDE_INPUT FOLDER...
 *
 * <p>Runs each folder's script.sql in turn, writes its out/, and prints the job's own seconds.
 */
public class FlinkNexmark {
    public static class CountLetter extends ScalarFunction {
        public long eval(String text, String letter) {
            long count = 0;
            for (int at = text.indexOf(letter); at >= 0; at = text.indexOf(letter, at + 1)) {
                count++;
            }
            return count;
        }
    }

    /** The file connector has no lookups, so this stands for a fully cached one. */
    public static class LookUp extends ScalarFunction {
        private final String path;
        private transient Map<Long, String> values;

        public LookUp(String path) {
            this.path = path;
        }

        @Override
        public void open(FunctionContext context) throws Exception {
            values = new HashMap<>();
            for (String line : Files.readAllLines(java.nio.file.Path.of(path))) {
                String[] cells = line.split(",");
                if (!cells[0].equals("slot")) {
                    values.put(Long.parseLong(cells[0]), cells[1]);
                }
            }
        }

        public String eval(Long slot) {
            return values.get(slot);
        }
    }

    /** The file connector takes no updates. Each line has its number, so that a key's last is known. */
    static class Updates implements Encoder<Row> {
        private long number;

        @Override
        public void encode(Row row, java.io.OutputStream out) throws java.io.IOException {
            if (row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER) {
                StringBuilder line = new StringBuilder().append(number++);
                for (int field = 0; field < row.getArity(); field++) {
                    line.append(',').append(row.getField(field));
                }
                out.write(line.append('\n').toString().getBytes(StandardCharsets.UTF_8));
            }
        }
    }

    static Configuration settings(String backEnd) {
        Map<String, String> keys = new HashMap<>();
        keys.put("parallelism.default", "" + Runtime.getRuntime().availableProcessors());
        keys.put("pipeline.object-reuse", "true");
        keys.put("state.backend.type", backEnd);
        keys.put("taskmanager.memory.managed.size", "2g");
        keys.put("execution.checkpointing.interval", "10s");
        keys.put("execution.checkpointing.incremental", "true");
        keys.put("execution.checkpointing.dir", java.nio.file.Path.of("checkpoints").toAbsolutePath().toUri().toString());
        keys.put("restart-strategy.type", "none");
        keys.put("table.local-time-zone", "UTC");
        keys.put("table.exec.mini-batch.enabled", "true");
        keys.put("table.exec.mini-batch.allow-latency", "2s");
        keys.put("table.exec.mini-batch.size", "50000");
        keys.put("table.optimizer.distinct-agg.split.enabled", "true");
        return Configuration.fromMap(keys);
    }

    public static void main(String[] arguments) throws Exception {
        for (int index = 3; index < arguments.length; index++) {
            System.out.println(run(arguments[0].equals("updates"), arguments[1], arguments[2], arguments[index]));
        }
    }

    static double run(boolean updates, String backEnd, String sideInput, String folder) throws Exception {
        StreamExecutionEnvironment streams = StreamExecutionEnvironment.getExecutionEnvironment(settings(backEnd));
        StreamTableEnvironment tables = StreamTableEnvironment.create(streams);
        tables.createTemporarySystemFunction("count_letter", CountLetter.class);
        tables.createTemporarySystemFunction("look_up", new LookUp(sideInput));

        String[] statements = Files.readString(java.nio.file.Path.of(folder, "script.sql")).strip().split(";");
        for (int index = 0; index < statements.length - 1; index++) {
            tables.executeSql(statements[index]);
        }
        Table result = tables.sqlQuery(statements[statements.length - 1]);
        String out = java.nio.file.Path.of(folder, "out").toAbsolutePath().toString();
        if (updates) {
            tables.toChangelogStream(result, Schema.derived(), ChangelogMode.upsert())
                .sinkTo(FileSink.forRowFormat(new Path(out), new Updates()).build());
        } else {
            TableDescriptor files = TableDescriptor.forConnector("filesystem").option("path", out).format("csv").build();
            tables.createStatementSet().addInsert(files, result).attachAsDataStream();
        }
        return streams.execute().getNetRuntime() / 1000.0;
    }
}
