package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	monitoring "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"sigs.k8s.io/yaml"
)

func readDashboard(path string) (board dashboard.Dashboard, err error) {
	// The SDK checks a panel's options and queries only if their kinds are registered.
	cog.NewRuntime().RegisterPanelcfgVariant(timeseries.VariantConfig())
	cog.NewRuntime().RegisterDataqueryVariant(prometheus.VariantConfig())
	text, err := os.ReadFile(path)
	if err != nil {
		return board, err
	}
	// For a sound panel the strict decoder returns an empty list of errors, and drops the panel.
	if err := new(dashboard.Dashboard).UnmarshalJSONStrict(text); err != nil && err.Error() != "" {
		return board, err
	}
	err = json.Unmarshal(text, &board)
	return board, err
}

func checkDashboard(path string) error {
	board, err := readDashboard(path)
	if err != nil {
		return err
	}
	for _, entry := range board.Panels {
		if entry.RowPanel != nil {
			continue
		}
		if _, known := cog.ConfigForPanelcfgVariant(entry.Panel.Type); !known {
			return fmt.Errorf("the panel type %q is misspelt, or not registered in readDashboard", entry.Panel.Type)
		}
	}
	return board.Validate()
}

func checkDockerfile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	parsed, err := parser.Parse(file)
	if err != nil {
		return err
	}
	var problems []error
	warn := func(rule, _, _, message string, _ []parser.Range) {
		problems = append(problems, fmt.Errorf("%s: %s", rule, message))
	}
	_, _, err = instructions.Parse(parsed.AST, linter.New(&linter.Config{Warn: warn}))
	return errors.Join(append(problems, err)...)
}

func checkServiceMonitor(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(text, &monitoring.ServiceMonitor{})
}
