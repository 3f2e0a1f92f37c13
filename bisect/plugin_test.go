package bisect_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

type judgeFunc func(plugins.Result) ([]plugins.Problem, error)

func (f judgeFunc) Judge(_ context.Context, result plugins.Result) ([]plugins.Problem, error) {
	return f(result)
}

// modeAxis is an axis over the environment variable MODE. Its search fails if modes is empty.
type modeAxis struct {
	name  string
	modes []string
}

func (m modeAxis) Name() string { return m.name }

func (m modeAxis) Search(ctx context.Context, _ plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	if len(m.modes) == 0 {
		return plugins.Finding{}, errors.New("axis crashed")
	}
	var options []plugins.Option
	for _, mode := range m.modes {
		options = append(options, plugins.Option{Name: mode, Change: plugins.Change{Env: []string{"MODE=" + mode}}})
	}
	return plugins.Sweep(ctx, prober, "in", options)
}

func TestPluginErrorsDoNotAffectOtherJudgesOrAxes(t *testing.T) {
	dir := t.TempDir()
	script := `case "$MODE" in safe) echo fine ;; offline) echo no licence ;; *) echo spilled 12 registers ;; esac`
	testutil.WriteFiles(t, dir, testutil.Files{"check.sh": script})
	r, err := repro.Load(dir)
	testutil.Must(t, err)
	r.Settings.Script = "sh check.sh"
	failingJudge := judgeFunc(func(plugins.Result) ([]plugins.Problem, error) {
		return nil,
			errors.New("judge timed out")
	})
	spillJudge := judgeFunc(func(result plugins.Result) ([]plugins.Problem, error) {
		if line := strings.TrimSpace(result.Output); line != "fine" {
			return []plugins.Problem{{Message: line, IsSetupError: line == "no licence"}}, nil
		}
		return nil, nil
	})
	report, err := bisect.Run(t.Context(), r, bisect.Options{NoCache: true, Plugins: []plugins.Plugin{{
		Judges: []plugins.Judge{failingJudge, spillJudge},
		Axes: []plugins.Axis{
			modeAxis{"mode", []string{"fast", "safe", "offline"}}, modeAxis{name: "failing"}, modeAxis{name: "opt"},
		},
	}}})
	if err != nil || len(report.Failures) != 1 {
		t.Fatalf("got %+v, %v", report, err)
	}

	axes := report.Failures[0].Axes
	expected := plugins.Points{
		{Name: "fast", Verdict: plugins.Bad},
		{Name: "safe", Verdict: plugins.Good},
		{Name: "offline", Verdict: plugins.Untestable},
	}
	if !slices.Equal(axes["mode"].Points, expected) {
		t.Errorf("mode points = %v", axes["mode"].Points)
	}
	if axes["failing"].Status != plugins.Inconclusive {
		t.Errorf("the axis that failed has %+v", axes["failing"])
	}
	notes := strings.Join(report.Notes, " ")
	if !strings.Contains(notes, "judge timed out") || !strings.Contains(notes, `axis "opt" is left out`) {
		t.Errorf("notes = %q", notes)
	}
}
