import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import moa.classifiers.AbstractClassifier;
import moa.classifiers.meta.AdaptiveRandomForest;
import moa.classifiers.trees.HoeffdingAdaptiveTree;
import moa.core.Utils;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/**
 * scarpd's way from raw records to predictions, on Kafka Streams and MOA. It pays for storing its state,
 * but a benchmark never restarts it, so it has no code to load that state again.
 *
 * <p>Arguments: the brokers, the application id, `tree` or `forest`, and a JSON file of {@link Table}.
 */
public final class Rival {
  static final int WINDOW = 10;
  static final int CHUNK_BYTES = 512 << 10;
  static final ObjectMapper JSON =
      JsonMapper.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();

  public record Category(String name, List<String> values) {}

  /** {@code averaged} has the places of the numbers that are replaced by their means. */
  public record Table(List<String> numbers, List<Category> categories, Category label, int[] averaged) {}

  static Table table;
  static boolean isForest;
  /** The place of each field: the numbers come first, and then the categories. */
  static final Map<String, Integer> PLACES = new HashMap<>();

  /** A raw record or a privacy record. */
  static final class Row {
    final double[] numbers = new double[table.numbers.size()];
    final String[] categories = new String[table.categories.size()];
    String label;
    long partition, offset, time;

    /** No two members have the same name, so the nesting can be ignored. */
    Row(byte[] json) throws IOException {
      try (JsonParser in = JSON.createParser(json)) {
        for (JsonToken token; (token = in.nextToken()) != null; ) {
          if (!token.isScalarValue()) {
            continue;
          }
          Integer place = PLACES.get(in.currentName());
          if (place == null) {
            switch (in.currentName()) {
              case "partition" -> partition = in.getLongValue();
              case "offset" -> offset = in.getLongValue();
              case "time" -> time = in.getLongValue();
              case "kind" -> {}
              default -> label = in.getText();
            }
          } else if (place < numbers.length) {
            numbers[place] = in.getDoubleValue();
          } else {
            categories[place - numbers.length] = in.getText();
          }
        }
      }
    }

    void writeOrigin(JsonGenerator out) throws IOException {
      out.writeObjectFieldStart("source");
      out.writeNumberField("partition", partition);
      out.writeNumberField("offset", offset);
      out.writeEndObject();
      out.writeNumberField("time", time);
    }

    byte[] toPrivacyRecord(ByteArrayOutputStream buffer) throws IOException {
      buffer.reset();
      try (JsonGenerator out = JSON.createGenerator(buffer)) {
        out.writeStartObject();
        out.writeStringField("kind", "record");
        writeOrigin(out);
        out.writeObjectFieldStart("fields");
        for (int place = 0; place < numbers.length; place++) {
          out.writeNumberField(table.numbers.get(place), numbers[place]);
        }
        for (int place = 0; place < categories.length; place++) {
          out.writeStringField(table.categories.get(place).name, categories[place]);
        }
        out.writeEndObject();
        out.writeStringField("label", label);
        out.writeEndObject();
      }
      return buffer.toByteArray();
    }
  }

  /** Replaces the averaged numbers with their means over each block of ten records. */
  static final class Perturb extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    final List<Row> held = new ArrayList<>();
    KeyValueStore<Integer, byte[]> store;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      super.init(context);
      store = context.getStateStore("window");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      try {
        var row = new Row(record.value());
        var position = context().recordMetadata().orElseThrow();
        row.partition = position.partition();
        row.offset = position.offset();
        row.time = record.timestamp();
        // One key for each place in the window, so the cache logs at most ten entries a commit.
        var entry = ByteBuffer.allocate(16 + record.value().length);
        entry.putLong(position.offset()).putLong(record.timestamp()).put(record.value());
        store.put(held.size(), entry.array());
        held.add(row);
        if (held.size() == WINDOW) {
          publish();
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    void publish() throws IOException {
      for (int place : table.averaged) {
        double sum = 0;
        for (Row row : held) {
          sum += row.numbers[place];
        }
        for (Row row : held) {
          row.numbers[place] = sum / WINDOW;
        }
      }
      for (Row row : held) {
        context().forward(new Record<>(null, row.toPrivacyRecord(buffer), row.time));
      }
      held.clear();
    }
  }

  /** Predicts each record, then learns from it. */
  static final class Learn extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    final AbstractClassifier model = isForest ? forest() : new HoeffdingAdaptiveTree();
    InstancesHeader header;
    long version;

    static AdaptiveRandomForest forest() {
      var forest = new AdaptiveRandomForest();
      forest.ensembleSizeOption.setValue(10);
      return forest;
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      super.init(context);
      var attributes = new ArrayList<Attribute>();
      table.numbers.forEach(name -> attributes.add(new Attribute(name)));
      table.categories.forEach(field -> attributes.add(new Attribute(field.name, field.values)));
      attributes.add(new Attribute(table.label.name, table.label.values));
      var instances = new Instances("table", attributes, 0);
      instances.setClassIndex(attributes.size() - 1);
      header = new InstancesHeader(instances);
      model.prepareForUse();
      model.setModelContext(header);

      KeyValueStore<Integer, byte[]> store = context.getStateStore("model");
      var clock = PunctuationType.WALL_CLOCK_TIME;
      context.schedule(Duration.ofSeconds(30), clock, now -> checkpoint(store));
      context.schedule(Duration.ofSeconds(10), clock, this::snapshot);
    }

    /** In chunks, since a forest does not fit in one message. */
    void checkpoint(KeyValueStore<Integer, byte[]> store) {
      var bytes = new ByteArrayOutputStream();
      try (var out = new ObjectOutputStream(bytes)) {
        out.writeObject(model);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      byte[] all = bytes.toByteArray();
      for (int start = 0; start < all.length; start += CHUNK_BYTES) {
        store.put(start / CHUNK_BYTES, Arrays.copyOfRange(all, start, Math.min(all.length, start + CHUNK_BYTES)));
      }
    }

    void snapshot(long now) {
      if (version > 0) {
        var text = new StringBuilder();
        model.getModelDescription(text, 0);
        byte[] value = text.toString().getBytes(StandardCharsets.UTF_8);
        context().forward(new Record<>(new byte[] {'0'}, value, now), "models");
      }
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      try {
        var row = new Row(record.value());
        double[] values = Arrays.copyOf(row.numbers, header.numAttributes());
        int place = row.numbers.length;
        for (String value : row.categories) {
          values[place] = header.attribute(place).indexOfValue(value);
          place++;
        }
        values[place] = table.label.values.indexOf(row.label);
        var instance = new DenseInstance(1, values);
        instance.setDataset(header);
        byte[] prediction = prediction(row, model.getVotesForInstance(instance));
        context().forward(record.withValue(prediction), "predictions");
        model.trainOnInstance(instance);
        version++;
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    /** As scarpd's, without the rule and the reason, which MOA does not give. */
    byte[] prediction(Row row, double[] votes) throws IOException {
      double total = Utils.sum(votes);
      buffer.reset();
      try (JsonGenerator out = JSON.createGenerator(buffer)) {
        out.writeStartObject();
        row.writeOrigin(out);
        if (total > 0) {
          int best = Utils.maxIndex(votes);
          out.writeStringField("predicted", table.label.values.get(best));
          out.writeNumberField("confidence", share(votes[best], total));
          out.writeObjectFieldStart("probabilities");
          for (int label = 0; label < votes.length; label++) {
            out.writeNumberField(table.label.values.get(label), share(votes[label], total));
          }
          out.writeEndObject();
        } else {
          out.writeNullField("predicted");
        }
        out.writeStringField("actual", row.label);
        out.writeObjectFieldStart("model");
        out.writeNumberField("generation", 1);
        out.writeNumberField("shard", 0);
        out.writeNumberField("version", version);
        out.writeEndObject();
        out.writeEndObject();
      }
      return buffer.toByteArray();
    }

    static double share(double votes, double total) {
      return Math.round(votes / total * 1e4) / 1e4;
    }
  }

  static StoreBuilder<KeyValueStore<Integer, byte[]>> store(String name) {
    var supplier = Stores.inMemoryKeyValueStore(name);
    return Stores.keyValueStoreBuilder(supplier, Serdes.Integer(), Serdes.ByteArray()).withCachingEnabled();
  }

  public static void main(String[] args) throws IOException {
    isForest = args[2].equals("forest");
    table = JSON.readValue(new File(args[3]), Table.class);
    table.numbers.forEach(name -> PLACES.put(name, PLACES.size()));
    table.categories.forEach(field -> PLACES.put(field.name, PLACES.size()));
    String application = args[1];
    var topology =
        new Topology()
            .addSource("raw", application + ".raw")
            .addProcessor("perturb", Perturb::new, "raw")
            .addStateStore(store("window"), "perturb")
            .addSink("perturbed", application + ".privacy", "perturb")
            .addSource("privacy", application + ".privacy")
            .addProcessor("learn", Learn::new, "privacy")
            .addStateStore(store("model"), "learn")
            .addSink("predictions", application + ".predictions", "learn")
            .addSink("models", application + ".models", "learn");
    var properties = new Properties();
    properties.putAll(
        Map.ofEntries(
            Map.entry("bootstrap.servers", args[0]),
            Map.entry("application.id", application),
            Map.entry("state.dir", "state"),
            Map.entry("default.key.serde", Serdes.ByteArraySerde.class),
            Map.entry("default.value.serde", Serdes.ByteArraySerde.class),
            Map.entry("processing.guarantee", "exactly_once_v2"),
            Map.entry("commit.interval.ms", 100),
            Map.entry("num.stream.threads", 2),
            Map.entry("consumer.max.poll.records", 5000),
            Map.entry("producer.compression.type", "lz4"),
            Map.entry("producer.batch.size", 262144),
            Map.entry("producer.max.request.size", 16 << 20),
            Map.entry("producer.linger.ms", 20)));
    new KafkaStreams(topology, properties).start();
  }
}
