package pluginhost

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestManualExampleBuildsAndRuns(t *testing.T) {
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	testutil.Must(t, err)
	manual, err := os.ReadFile(filepath.Join(filepath.Dir(string(goMod)), "docs", "plugins.md"))
	testutil.Must(t, err)
	_, code, _ := strings.Cut(string(manual), "```go\n")
	code, _, _ = strings.Cut(code, "```")
	directory := t.TempDir()
	source := filepath.Join(directory, "main.go")
	testutil.Must(t, os.WriteFile(source, []byte(code), 0o600))
	// The example's source file is outside the module, so it cannot import internal packages.
	build := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(directory, "rbisect-std"), source)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	host := Start(t.Context(), FindExecutables([]string{directory}))
	defer host.Close()
	testutil.Must(t, host.Plugins[0].Err)
	axis := findAxis(host, "std")
	prober := proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
		if slices.Contains([]string{"-std=gnu++20", "-std=gnu++2b"}, c.AddFlags[0]) {
			return plugins.Trial{Verdict: plugins.Bad}, nil
		}
		return plugins.Trial{Verdict: plugins.Good}, nil
	})
	finding, err := axis.Search(t.Context(), plugins.Failure{Tool: "clang++", Flags: []string{"-std=gnu++20"}}, prober)
	testutil.Must(t, err)
	testutil.CheckEqual(t, finding.Points.FilterNames(plugins.Bad), []string{"gnu++20", "gnu++2b"})
	testutil.CheckEqual(t, finding.Workarounds, []string{"build with -std=gnu++17"})
	if !strings.Contains(string(manual), finding.Summary) {
		t.Errorf("the manual does not quote the summary %q", finding.Summary)
	}

	_, err = axis.Search(t.Context(), plugins.Failure{Tool: "julia"}, prober)
	checkSameError(t, err, plugins.ErrNotApplicable)
}
