import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** Runs Debezium's engine on the tests' database, and prints each record's key and value. Arguments are settings. */
public class Capture {
    public static void main(String[] arguments) {
        var settings = new Properties();
        settings.setProperty("name", "capture");
        settings.setProperty("topic.prefix", "capture");
        settings.setProperty("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
        settings.setProperty("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
        settings.setProperty("plugin.name", "pgoutput");
        settings.setProperty("publication.autocreate.mode", "filtered");
        settings.setProperty("database.hostname", "127.0.0.1");
        settings.setProperty("database.user", "flow");
        settings.setProperty("database.dbname", "flow");
        for (String argument : arguments) {
            String[] parts = argument.split("=", 2);
            settings.setProperty(parts[0], parts[1]);
        }
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        DebeziumEngine.create(Json.class)
            .using(settings)
            .notifying(record -> out.println(record.key() + "\t" + record.value()))
            .build()
            .run();
    }
}
