package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

func TestOneInstallationIsComparedOnce(t *testing.T) {
	testutil.SkipIfShort(t)
	t.Parallel()
	m := newMirror(t)
	root := filepath.Join(m.dir, "data/toolchains/copy")
	rocmtest.CopyDebianROCm(t, root).Write(t, root)
	m.writeFile("t.hip", "#error always\n")
	for flags, expected := range map[string]string{
		"":                           "rocm-5.2",
		"--toolchain copy":           "copy",
		"--toolchains rocm":          "rocm-5.2",
		"--toolchains rocm-5..5":     "rocm-5.2",
		"--toolchains copy,rocm-5.2": "rocm-5.2 copy",
	} {
		report := m.startRbisect(slices.Concat([]string{"run", "t.hip", "--json", "--axes", "toolchain"},
			strings.Fields(flags),
			[]string{"--", "hipcc", "-nogpuinc", "--offload-arch=gfx90a", "-c", "t.hip"})...).waitForReport(0)
		comparedToolchains := []string{report.Baseline.Toolchain}
		if finding := report.Failures[0].Axes["toolchain"]; len(finding.Points) > 0 {
			comparedToolchains = finding.Points.FilterNames("bad")
		}
		if actual := strings.Join(comparedToolchains, " "); actual != expected ||
			report.Baseline.Toolchain != strings.Fields(expected)[0] {
			t.Errorf("with %q the baseline is %s, and it compared %s", flags, report.Baseline.Toolchain, actual)
		}
	}
}
