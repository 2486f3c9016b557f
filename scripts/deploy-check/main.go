// The checks of scripts/check-deploy whose real tools are Go libraries.
package main

import (
	"fmt"
	"net"
	"os"
)

const usage = `usage: deploy-check COMMAND
  dashboard FILE                    decode it strictly, as Grafana's SDK does
  queries URL DASHBOARD ALERTS      run their queries on the Prometheus at URL
  dockerfile FILE                   parse and lint it with BuildKit
  service-monitor FILE              decode it strictly into the Prometheus Operator's type
  notifications SOCKET              print what a service tells systemd, until ended
  free-ports N                      print N ports that nothing listens on`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 4 && args[0] == "queries" {
		return checkQueries(args[1], args[2], args[3])
	}
	commands := map[string]func(string) error{
		"dashboard":       checkDashboard,
		"dockerfile":      checkDockerfile,
		"service-monitor": checkServiceMonitor,
		"notifications":   printNotifications,
		"free-ports":      printFreePorts,
	}
	if len(args) != 2 || commands[args[0]] == nil {
		return fmt.Errorf("%s", usage)
	}
	if err := commands[args[0]](args[1]); err != nil {
		return fmt.Errorf("%s: %w", args[1], err)
	}
	return nil
}

func printNotifications(path string) error {
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		return err
	}
	buffer := make([]byte, 4096)
	for {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			return err
		}
		fmt.Println(string(buffer[:n]))
	}
}

// The listeners stay open until the process ends, so that the ports differ.
func printFreePorts(count string) error {
	var n int
	if _, err := fmt.Sscan(count, &n); err != nil {
		return err
	}
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		fmt.Print(listener.Addr().(*net.TCPAddr).Port, " ")
	}
	fmt.Println()
	return nil
}
