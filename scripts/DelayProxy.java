import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Arrays;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * A slow network on loopback, for scripts/kafka. It adds latency alone: no loss, and no limit on bandwidth.
 * Arguments: the port to listen on, the port to forward to, and the round trip in milliseconds.
 */
public class DelayProxy {
    /** Empty bytes mark the end of the stream. */
    record Chunk(long due, byte[] bytes) {}

    interface Step {
        void run() throws IOException, InterruptedException;
    }

    public static void main(String[] arguments) throws IOException {
        InetAddress loopback = InetAddress.getByName("127.0.0.1");
        int port = Integer.parseInt(arguments[0]), target = Integer.parseInt(arguments[1]);
        long oneWay = TimeUnit.MILLISECONDS.toNanos(Long.parseLong(arguments[2])) / 2;
        ServerSocket listener;
        try {
            listener = new ServerSocket(port, 1024, loopback);
        } catch (IOException error) {
            throw new IOException("cannot bind to 127.0.0.1:" + port + ": " + error.getMessage());
        }
        System.out.println("listening");
        while (true) {
            Socket client = listener.accept();
            try {
                Socket broker = new Socket(loopback, target);
                relay(client, broker, oneWay);
                relay(broker, client, oneWay);
            } catch (IOException brokerIsDown) {
                client.close();
            }
        }
    }

    static void relay(Socket from, Socket to, long delay) throws IOException {
        to.setTcpNoDelay(true);
        if (delay == 0) {
            start(() -> {
                try (from; to) {
                    from.getInputStream().transferTo(to.getOutputStream());
                }
            });
            return;
        }
        BlockingQueue<Chunk> onTheWay = new ArrayBlockingQueue<>(1024);
        Thread reader = start(() -> {
            byte[] buffer = new byte[1 << 17];
            try {
                for (int count; (count = from.getInputStream().read(buffer)) > 0; ) {
                    onTheWay.put(new Chunk(System.nanoTime() + delay, Arrays.copyOf(buffer, count)));
                }
            } catch (IOException reset) {
                // What was read before is still passed on.
            }
            onTheWay.put(new Chunk(0, new byte[0]));
        });
        start(() -> {
            try (from; to) {
                for (Chunk chunk; (chunk = onTheWay.take()).bytes().length > 0; ) {
                    TimeUnit.NANOSECONDS.sleep(chunk.due() - System.nanoTime());
                    to.getOutputStream().write(chunk.bytes());
                }
            } finally {
                reader.interrupt();
            }
        });
    }

    static Thread start(Step step) {
        Thread thread = new Thread(() -> {
            try {
                step.run();
            } catch (IOException | InterruptedException closed) {
                // One side has hung up, which ends the connection.
            }
        });
        thread.start();
        return thread;
    }
}
