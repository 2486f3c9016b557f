import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.databind.annotation.JsonSerialize;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.stream.IntStream;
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
 * scarpd's pipeline for Agrawal records, on Kafka Streams and MOA. It pays for storing its state,
 * but a benchmark never restarts it, so it has no code to load that state again.
 *
 * <p>Arguments: the brokers, and the application id.
 */
public final class Rival {
  static final int WINDOW = 10;
  static final List<String> LABELS = List.of("groupA", "groupB");
  static final ObjectMapper JSON =
      JsonMapper.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();

  public static class Fields {
    public double salary, commission, age, hvalue, hyears, loan;
    public String elevel, car, zipcode;
  }

  public static final class Raw extends Fields {
    @JsonProperty("class")
    public String label;
  }

  public static final class Source {
    public int partition;
    public long offset;
  }

  public static final class Privacy {
    public String kind = "record";
    public Source source = new Source();
    public long time;

    @JsonSerialize(as = Fields.class)
    public Fields fields;

    public String label;
  }

  /** Replaces salary and commission with their means over each block of ten records. */
  static final class Perturb extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    final ObjectReader reader = JSON.readerFor(Raw.class);
    final ObjectWriter writer = JSON.writerFor(Privacy.class);
    final List<Privacy> held = new ArrayList<>();
    KeyValueStore<Integer, byte[]> store;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      super.init(context);
      store = context.getStateStore("window");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      try {
        Raw raw = reader.readValue(record.value());
        var position = context().recordMetadata().orElseThrow();
        var privacy = new Privacy();
        privacy.source.partition = position.partition();
        privacy.source.offset = position.offset();
        privacy.time = record.timestamp();
        privacy.fields = raw;
        privacy.label = raw.label;
        // One key for each place in the window, so the cache logs at most ten entries a commit.
        var entry = ByteBuffer.allocate(16 + record.value().length);
        entry.putLong(position.offset()).putLong(record.timestamp()).put(record.value());
        store.put(held.size(), entry.array());
        held.add(privacy);
        if (held.size() == WINDOW) {
          publish();
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    void publish() throws IOException {
      double salary = 0, commission = 0;
      for (Privacy privacy : held) {
        salary += privacy.fields.salary;
        commission += privacy.fields.commission;
      }
      for (Privacy privacy : held) {
        privacy.fields.salary = salary / WINDOW;
        privacy.fields.commission = commission / WINDOW;
        context().forward(new Record<>(null, writer.writeValueAsBytes(privacy), privacy.time));
      }
      held.clear();
    }
  }

  /** Predicts each record, then learns from it. */
  static final class Learn extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    final ObjectReader reader = JSON.readerFor(Privacy.class);
    final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    final HoeffdingAdaptiveTree tree = new HoeffdingAdaptiveTree();
    final Attribute level = nominal("elevel", "level", 0, 4);
    final Attribute car = nominal("car", "car", 1, 20);
    final Attribute zipcode = nominal("zipcode", "zipcode", 1, 9);
    InstancesHeader header;
    long version;

    static Attribute nominal(String name, String prefix, int first, int last) {
      return new Attribute(name, IntStream.rangeClosed(first, last).mapToObj(i -> prefix + i).toList());
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      super.init(context);
      var attributes = new ArrayList<Attribute>();
      for (String name : List.of("salary", "commission", "age", "hvalue", "hyears", "loan")) {
        attributes.add(new Attribute(name));
      }
      attributes.addAll(List.of(level, car, zipcode, new Attribute("class", LABELS)));
      var instances = new Instances("agrawal", attributes, 0);
      instances.setClassIndex(attributes.size() - 1);
      header = new InstancesHeader(instances);
      tree.prepareForUse();
      tree.setModelContext(header);

      KeyValueStore<Integer, byte[]> store = context.getStateStore("model");
      var clock = PunctuationType.WALL_CLOCK_TIME;
      context.schedule(Duration.ofSeconds(30), clock, now -> store.put(0, checkpoint()));
      context.schedule(Duration.ofSeconds(10), clock, this::snapshot);
    }

    byte[] checkpoint() {
      var bytes = new ByteArrayOutputStream();
      try (var out = new ObjectOutputStream(bytes)) {
        out.writeObject(tree);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      return bytes.toByteArray();
    }

    void snapshot(long now) {
      if (version > 0) {
        var text = new StringBuilder();
        tree.getModelDescription(text, 0);
        byte[] value = text.toString().getBytes(StandardCharsets.UTF_8);
        context().forward(new Record<>(new byte[] {'0'}, value, now), "models");
      }
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      try {
        Privacy privacy = reader.readValue(record.value());
        Fields f = privacy.fields;
        double[] values = {
          f.salary, f.commission, f.age, f.hvalue, f.hyears, f.loan,
          level.indexOfValue(f.elevel), car.indexOfValue(f.car), zipcode.indexOfValue(f.zipcode),
          LABELS.indexOf(privacy.label)
        };
        var instance = new DenseInstance(1, values);
        instance.setDataset(header);
        byte[] prediction = prediction(privacy, tree.getVotesForInstance(instance));
        context().forward(record.withValue(prediction), "predictions");
        tree.trainOnInstance(instance);
        version++;
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    /** As scarpd's, without the rule and the reason, which MOA does not give. */
    byte[] prediction(Privacy privacy, double[] votes) throws IOException {
      double total = Utils.sum(votes);
      buffer.reset();
      try (JsonGenerator out = JSON.createGenerator(buffer)) {
        out.writeStartObject();
        out.writeObjectFieldStart("source");
        out.writeNumberField("partition", privacy.source.partition);
        out.writeNumberField("offset", privacy.source.offset);
        out.writeEndObject();
        out.writeNumberField("time", privacy.time);
        if (total > 0) {
          int best = Utils.maxIndex(votes);
          out.writeStringField("predicted", LABELS.get(best));
          out.writeNumberField("confidence", share(votes[best], total));
          out.writeObjectFieldStart("probabilities");
          for (int label = 0; label < votes.length; label++) {
            out.writeNumberField(LABELS.get(label), share(votes[label], total));
          }
          out.writeEndObject();
        } else {
          out.writeNullField("predicted");
        }
        out.writeStringField("actual", privacy.label);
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

  public static void main(String[] args) {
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
