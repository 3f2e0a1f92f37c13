package trial

import (
	"reflect"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/repro"
)

func listDisabledShortcuts(policy Policy) string {
	var names []string
	for field, value := range reflect.ValueOf(policy).Fields() {
		if !value.Bool() {
			names = append(names, field.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestNewPolicy(t *testing.T) {
	for name, test := range map[string]struct {
		settings         repro.Settings
		verifiesFix      bool
		expectedDisabled string
	}{
		"compile error": {expectedDisabled: "PrefetchRepeat"},
		"wrong result":  {settings: repro.Settings{Run: "./a"}, expectedDisabled: "PrefetchAxes"},
		"verify": {
			verifiesFix: true, expectedDisabled: "FailingObjectsOnly PartialProofs PrefetchAxes PrefetchRepeat",
		},
		"flaky": {
			settings:         repro.Settings{Run: "./a", Flaky: true},
			expectedDisabled: "FailingObjectsOnly FailingProcessesOnly ReuseFrontEnd PrefetchAxes PrefetchSteps",
		},
		"exact metric": {
			settings: repro.Settings{Metric: "spills>0"}, expectedDisabled: "FailingProcessesOnly PrefetchRepeat",
		},
		"noisy metric": {
			settings: repro.Settings{Metric: "printed>1", Run: "./a"},
			expectedDisabled: "FailingObjectsOnly FailingProcessesOnly PrefetchAxes PrefetchRepeat " +
				"PrefetchCompilers PrefetchSteps",
		},
		"no shortcuts": {
			settings: repro.Settings{NoShortcuts: true},
			expectedDisabled: "AllowShortcuts FailingObjectsOnly FailingProcessesOnly ReuseFrontEnd " +
				"PrefetchAxes PrefetchRepeat PrefetchCompilers PrefetchSteps",
		},
	} {
		t.Run(name, func(t *testing.T) {
			baseline := Baseline{IsFlaky: test.settings.Flaky}
			if test.settings.Metric != "" {
				limit, err := metric.Parse(test.settings.Metric)
				testutil.Must(t, err)
				baseline.Metric.Limit = limit
			}
			disabledShortcuts := listDisabledShortcuts(newPolicy(test.settings, baseline, test.verifiesFix))
			testutil.CheckEqual(t, disabledShortcuts, test.expectedDisabled)
		})
	}
}
