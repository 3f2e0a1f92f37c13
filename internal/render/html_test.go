package render

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

// The template refers to fields by name, so only executing it detects a renamed field.
func TestHTMLRendersEverySection(t *testing.T) {
	report := makeReport()
	report.Failures[0].Excerpt = "<excerpt>"
	report.Failures[0].Places = []string{"a.h:1", "b.h:2"}
	report.Failures[0].Metric = &bisect.Metric{Name: "spills", Threshold: 1}
	report.Trials = []bisect.Trial{
		{Number: 1, Failure: 1, Axis: "pass", Point: "limit 3", Verdict: plugins.Good, Value: new(0.0), Log: "log"},
		{Number: 2, Failure: 1, Axis: "pass", Point: "no limit", Verdict: plugins.Bad, Value: new(2.0)},
	}
	var page strings.Builder
	testutil.Must(t, WriteHTML(&page, []Suite{{Report: report}}))
	for _, expected := range []string{
		"<code>a.h:1</code>", "<pre>&lt;excerpt&gt;</pre>", "a.h:1, b.h:2", "spills by the pass runs allowed",
		`popovertarget="r1-trial-2"`, "Failure 1: limit 3 is good", "<pre>log</pre>", `<span class="added">`,
	} {
		if !strings.Contains(page.String(), expected) {
			t.Errorf("the page does not contain %q", expected)
		}
	}
}
