import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import org.apache.kafka.common.utils.Exit;

/** Runs one of Kafka's tools for each line of input, a class and its arguments, in a single JVM. */
class Tools {
  public static void main(String[] none) throws Exception {
    Exit.setExitProcedure((status, message) -> {
      if (status != 0) System.exit(status);
    });
    for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
      String[] words = line.split(" +");
      Object arguments = Arrays.copyOfRange(words, 1, words.length);
      Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
    }
    System.exit(0);
  }
}
