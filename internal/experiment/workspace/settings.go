package workspace

import (
	"fmt"
	"regexp"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/repro"
)

// resolveArchs returns the GPU target of each of names, which are targets or product names.
func resolveArchs(names []string) (targets []string, err error) {
	for _, name := range names {
		target, isKnown := gpu.ResolveTarget(name)
		if !isKnown {
			return nil, hint.New(fmt.Sprintf("rbisect does not know the GPU %q", name),
				"name a target, such as gfx942, or a product, such as MI300X")
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// parseSymptomSettings rejects contradictory symptom settings. It returns the metric, whose name is "" if s has none.
func parseSymptomSettings(s repro.Settings) (m verdict.MetricSymptom, err error) {
	if s.ExpectStdout != "" && s.Run == "" {
		return m, hint.New("--expect-stdout needs a program to run", "add --run with the command that runs the program")
	}
	if s.Metric != "" {
		if m.Limit, err = metric.Parse(s.Metric); err != nil {
			return m, err
		}
	}
	pattern, err := regexp.Compile(s.MetricPattern)
	switch {
	case err != nil:
		return m, err
	case s.Kernel != "" && (s.Metric == "" || m.IsNoisy()):
		return m, hint.New("--kernel needs a metric of kernels", "add one, such as --metric 'spills>0'")
	case s.MetricPattern != "" && m.Name != metric.Printed:
		return m, hint.New("--metric-pattern is for the metric printed", "add --metric 'printed>', or 'printed<'")
	case m.Name == metric.Printed && pattern.NumSubexp() == 0:
		return m, hint.New("the metric printed needs a pattern with a group that captures the number",
			"add one, such as --metric-pattern 'time: ([0-9.]+)'")
	case m.Source == metric.Program && s.Run == "":
		return m, hint.New("the metric "+m.Name+" needs a program to run", "add --run with the command that runs it")
	case s.Flaky && s.Metric != "":
		return m, hint.New("--flaky cannot be combined with --metric", "remove --flaky; a noisy metric is always repeated")
	case s.Kernel != "":
		m.Kernels, err = regexp.Compile(s.Kernel)
	}
	m.Pattern = s.MetricPattern
	return m, err
}
