package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"sigs.k8s.io/yaml"
)

type query struct {
	owner, expr, legend string
}

var (
	selector    = regexp.MustCompile(`\b(scarpd|process)_\w+(\{[^}]*\})?`)
	legendLabel = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}`)
	variables   = strings.NewReplacer("$job", "scarpd", "$__rate_interval", "1m")
)

// Every query must come to return a number, as the daemon's series appear one by one.
func checkQueries(server, dashboardPath, alertsPath string) error {
	panels, err := dashboardQueries(dashboardPath)
	if err != nil {
		return err
	}
	alerts, err := alertQueries(alertsPath)
	if err != nil {
		return err
	}
	if len(panels) == 0 || len(alerts) == 0 {
		return errors.New("the dashboard or the alerts hold no query")
	}
	waiting := append(panels, alerts...)
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(time.Second) {
		var failed []query
		var problems []error
		for _, q := range waiting {
			if err := q.returnsData(server); err != nil {
				failed = append(failed, q)
				problems = append(problems, fmt.Errorf("%s: %s: %w", q.owner, q.expr, err))
			}
		}
		if waiting = failed; len(waiting) == 0 {
			fmt.Printf("%d dashboard queries and %d selectors of alerts return data\n", len(panels), len(alerts))
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(problems...)
		}
	}
}

func dashboardQueries(path string) (queries []query, err error) {
	board, err := readDashboard(path)
	if err != nil {
		return nil, err
	}
	for _, variable := range board.Templating.List {
		if variable.Type == "query" {
			expr := selector.FindString(*variable.Query.String)
			queries = append(queries, query{"variable " + variable.Name, expr, "{{" + variable.Name + "}}"})
		}
	}
	for _, entry := range board.Panels {
		if entry.RowPanel != nil {
			continue
		}
		owner := "panel " + *entry.Panel.Title
		for _, target := range entry.Panel.Targets {
			q, ok := target.(*prometheus.Dataquery)
			if !ok || q.LegendFormat == nil {
				return nil, fmt.Errorf("%s: a target is not a Prometheus query with a legend", owner)
			}
			queries = append(queries, query{owner, variables.Replace(q.Expr), *q.LegendFormat})
		}
	}
	return queries, nil
}

// A healthy daemon fires no alert, so what must return data is each selector in them.
func alertQueries(path string) (queries []query, err error) {
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			for _, expr := range selector.FindAllString(rule.Expr, -1) {
				queries = append(queries, query{"alert " + rule.Alert, expr, ""})
			}
		}
	}
	return queries, err
}

func (q query) returnsData(server string) error {
	response, err := http.PostForm(server+"/api/v1/query", url.Values{"query": {q.expr}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	for _, series := range answer.Data.Result {
		for _, label := range legendLabel.FindAllStringSubmatch(q.legend, -1) {
			if series.Metric[label[1]] == "" {
				return fmt.Errorf("the result has no label %q", label[1])
			}
		}
		if series.Value[1] != "NaN" {
			return nil
		}
	}
	return errors.New("no data")
}
