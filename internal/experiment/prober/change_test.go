package prober

import (
	"reflect"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestLabelChange(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	limit := &plugins.PassLimit{Runs: 3, Shortcut: "from bitcode"}
	for _, test := range []struct {
		change   plugins.Change
		expected runlog.Label
	}{
		{plugins.Change{}, runlog.Label{Name: "baseline", Key: "baseline"}},
		{plugins.Change{Revision: commit}, runlog.Label{Name: "012345678", Key: "012345678", Commit: commit}},
		{plugins.Change{Revision: commit, Level: "O2"}, runlog.Label{Name: "O2 012345678", Key: "O2 012345678"}},
		{plugins.Change{Revision: commit, Hints: plugins.Hints{Name: "a", Point: "b"}}, runlog.Label{Name: "a", Key: "b"}},
		{plugins.Change{Limit: limit}, runlog.Label{Name: "limit 3 from bitcode", Key: "limit 3 from bitcode", Limit: limit}},
	} {
		testutil.CheckEqual(t, labelChange(test.change), test.expected)
	}
}

// A new field of Change must be added either to IsBaseline or to ignoredFields.
func TestIsBaselineChecksEveryField(t *testing.T) {
	ignoredFields := []string{"WithoutPass", "Between", "Hints"}
	testutil.CheckEqual(t, IsBaseline(plugins.Change{}), true)
	for field := range reflect.TypeFor[plugins.Change]().Fields() {
		if slices.Contains(ignoredFields, field.Name) {
			continue
		}
		var change plugins.Change
		value := reflect.ValueOf(&change).Elem().FieldByIndex(field.Index)
		for _, nonZero := range []reflect.Value{
			reflect.ValueOf("a"), reflect.ValueOf([]string{"a"}), reflect.ValueOf(map[string]string{"a": "b"}),
			reflect.ValueOf(&plugins.PassLimit{}),
		} {
			if nonZero.Type() == field.Type {
				value.Set(nonZero)
			}
		}
		if IsBaseline(change) {
			t.Errorf("IsBaseline ignores %s", field.Name)
		}
	}
}

func TestSelectSlowestPasses(t *testing.T) {
	actual := selectSlowestPasses(map[string]float64{"negligible": 0.05, "b": 2, "a": 2, "slowest": 12}, 10)
	testutil.CheckEqual(t, actual, []plugins.PassTime{
		{Pass: "slowest", Seconds: 12, Share: 1}, {Pass: "a", Seconds: 2, Share: 0.2}, {Pass: "b", Seconds: 2, Share: 0.2},
	})
}
