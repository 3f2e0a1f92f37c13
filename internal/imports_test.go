// Package internal_test enforces the import rules. docs/architecture.md explains the layers.
package internal_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rbisect/rbisect/"

// layers is ordered from the lowest. A package is in the layer of the longest entry that matches it, and imports only
// from that layer and those below.
var layers = [][]string{
	{"internal/base", "internal/model", "internal/testutil", "internal/wire"},
	{"internal/metric", "internal/probe", "internal/reduce", "store"},
	{"internal/compiler"},
	{"plugins", "plugins/search"},
	{"internal/verdict"},
	builtInAxes,
	{"internal/axes"},
	{"internal/toolchain", "internal/input"},
	{"repro", "plugins/choice"},
	{"internal/exec"},
	{"internal/experiment", "internal/pluginhost", "internal/simulate"},
	{"bisect"},
	{"internal/render"},
	{"internal/triage"},
	{"internal/ui"},
	{"cmd"},
}

var builtInAxes = []string{"plugins/*"}

// matchesEntry reports whether an entry names a package, or a directory above it.
func matchesEntry(entry, name string) bool {
	matches, _ := filepath.Match(entry, name)
	return matches || strings.HasPrefix(name, entry+"/")
}

func matchesAnyEntry(entries []string, name string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool { return matchesEntry(entry, name) })
}

func findLayer(name string) int {
	found, longest := -1, 0
	for layer, entries := range layers {
		for _, entry := range entries {
			if matchesEntry(entry, name) && len(entry) > longest {
				found, longest = layer, len(entry)
			}
		}
	}
	return found
}

// listPackages returns a field of each package of the module, such as its imports. Names lack the module's prefix.
func listPackages(t *testing.T, field string) map[string][]string {
	t.Helper()
	// go test's cache depends on the files that a test accesses, and not on those that go list reads.
	for _, pattern := range []string{"../*/*.go", "../*/*/*.go", "../*/*/*/*.go"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			_, _ = os.Stat(file)
		}
	}
	format := `{{.ImportPath}} {{join .` + field + ` " "}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		if names := strings.Fields(line); names[0] != "./internal" {
			packages[strings.TrimPrefix(names[0], "./")] = names[1:]
		}
	}
	if len(packages["bisect"]) == 0 {
		t.Fatalf("go list printed %q", out)
	}
	return packages
}

func TestImports(t *testing.T) {
	// These choose LLVM's tools by name: to find, build or check them, or to guess how a file is built.
	llvmImporters := []string{
		"internal/compiler", "internal/experiment/llvmir", "internal/experiment/reducer",
		"internal/experiment/compilers", "internal/experiment/compileraxis",
		"internal/toolchain", "internal/input/recipe", "internal/triage/issue", "internal/ui/doctor",
	}
	axisImports := []string{
		"plugins", "plugins/search", "plugins/internal/sametext", "internal/base/english", "internal/base/gpu",
	}
	ioPackages := []string{"os", "net", "syscall", "io/fs", "time"}

	for name, imports := range listPackages(t, "Imports") {
		if findLayer(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, path := range imports {
			local, isLocal := strings.CutPrefix(path, "./")
			for rule, isViolated := range map[string]bool{
				"no import runs upward":       isLocal && findLayer(local) > findLayer(name),
				"LLVM lies behind its family": local == "internal/compiler/llvm" && !matchesAnyEntry(llvmImporters, name),
				"bisect does not know git":    name == "bisect" && local == "internal/input/git",
				"verdicts are pure": matchesEntry("internal/verdict", name) && !isLocal &&
					matchesAnyEntry(ioPackages, path),
				"only tests use the test tools": local == "internal/simulate" || isLocal && strings.HasSuffix(local, "test") ||
					local == "internal/testutil" && !strings.HasSuffix(name, "test"),
				"an axis gets only what the SDK gives a plugin": isLocal && matchesAnyEntry(builtInAxes, name) &&
					!slices.Contains(axisImports, local) && (name != "plugins/choice" || local != "repro"),
			} {
				if isViolated {
					t.Errorf("%s imports %s, but %s", name, local, rule)
				}
			}
		}
	}
}

// The wrapper starts for every compiler command, and gRPC's packages would be initialized before it.
func TestCompilerWrapperDoesNotLoadGRPC(t *testing.T) {
	dependencies := listPackages(t, "Deps")["internal/exec/wrapper"]
	if len(dependencies) == 0 || slices.Contains(dependencies, "google.golang.org/grpc") {
		t.Errorf("the wrapper depends on %q", dependencies)
	}
}
