package releases

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/install"
	"github.com/rbisect/rbisect/plugins"
)

const installedNames = "clang-9 clang-18 clang-19 gcc-12 rocm-6.4.1"

// newSelection returns a selection among the installed names, for the requested values of --toolchains.
func newSelection(t *testing.T, installed, requestedNames string) *Selection {
	t.Helper()
	t.Setenv("PATH", t.TempDir())
	set := &toolchain.Set{}
	for name := range strings.FieldsSeq(installed) {
		family, version, _ := strings.Cut(name, "-")
		set.Add(toolchain.Toolchain{Name: name, Family: family, Version: version})
	}
	return New(Config{Toolchains: set}, strings.Fields(requestedNames), &runlog.Log{})
}

func joinNames(toolchains []toolchain.Toolchain) string {
	var names []string
	for _, t := range toolchains {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func TestBaselineOrder(t *testing.T) {
	llvmOnly := recipe.Compilers{LLVM: true, OnlyLLVM: true}
	for name, test := range map[string]struct {
		request                       Request
		requestedNames, fix, expected string
	}{
		"--toolchain":        {request: Request{Name: "clang-18"}, requestedNames: "clang-9..19", expected: "clang-18"},
		"versioned compiler": {request: Request{Compilers: recipe.Compilers{Primary: "g++-12"}}, expected: "gcc-12"},
		"HIP":                {request: Request{Compilers: recipe.Compilers{HIP: true}}, expected: "rocm-6.4.1"},
		"newest first":       {request: Request{Compilers: llvmOnly}, expected: "clang-19 clang-18 clang-9"},
		"fix is skipped":     {request: Request{Compilers: llvmOnly}, fix: "clang-19", expected: "clang-18 clang-9"},
		"range": {
			request: Request{Compilers: llvmOnly}, requestedNames: "clang-9..18", expected: "clang-18 clang-9",
		},
		"gcc, then clang": {
			request: Request{Compilers: recipe.Compilers{Primary: "g++"}}, expected: "gcc-12 clang-19 clang-18 clang-9",
		},
		"untrusted path": {
			request: Request{Compilers: recipe.Compilers{Primary: "/a/clang-9"}, Untrusted: true}, expected: "clang-9",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSelection(t, installedNames, test.requestedNames)
			defer s.Close()
			s.Fix, test.request.Project = test.fix, &project.Project{}
			testutil.Must(t, s.ResolveRanges(t.Context()))
			candidates, err := s.SelectCandidates(test.request)
			testutil.Must(t, err)
			testutil.CheckEqual(t, joinNames(slices.Collect(s.IterateBaselines(t.Context(), candidates))), test.expected)
		})
	}
}

func TestMissingCompiler(t *testing.T) {
	for expected, compilers := range map[string]recipe.Compilers{
		"needs ROCm": {HIP: true}, "needs clang,": {LLVM: true}, "needs gcc": {Primary: "g++"},
		"needs julia": {Family: "julia"}, "needs clang-7": {Primary: "clang-7"},
	} {
		_, err := newSelection(t, "", "").SelectCandidates(Request{Compilers: compilers})
		if !errors.Is(err, toolchain.ErrMissing) || !strings.Contains(err.Error(), expected) {
			t.Errorf("the error is %v, expected %q", err, expected)
		}
	}
}

func TestComparedToolchains(t *testing.T) {
	for _, test := range []struct{ requestedNames, fix, expected string }{
		{"", "", "clang-9 clang-18 clang-19"},
		{"gcc", "", "clang-18 gcc-12"},
		{"clang-9 clang-9", "clang-19", "clang-9 clang-18 clang-19"},
		{"clang-10..20", "", "clang-18 clang-19"},
	} {
		s := newSelection(t, installedNames, test.requestedNames)
		s.Fix = test.fix
		testutil.Must(t, s.ResolveRanges(t.Context()))
		baseline, _ := s.Toolchains.Get("clang-18")
		testutil.CheckEqual(t, joinNames(s.ListInstalled(baseline)), test.expected)
		testutil.CheckEqual(t, joinNames(s.ListAll(baseline)), test.expected)
	}
}

func TestResolveRangesRejectsInvalidValues(t *testing.T) {
	for requestedNames, expected := range map[string]string{
		"clang-7": "there is no toolchain", "clang-1..2": "there is no release", "1..2": "is not a range",
	} {
		err := newSelection(t, installedNames, requestedNames).ResolveRanges(t.Context())
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: the error is %v, expected %q", requestedNames, err, expected)
		}
	}
}

func TestFetchRequiresOneConfirmation(t *testing.T) {
	root := t.TempDir()
	testutil.WriteFiles(t, root, testutil.Files{"bin/clang": ""})
	testutil.Must(t, os.Chmod(filepath.Join(root, "bin/clang"), 0o700))
	for isConfirmed, expectedError := range map[bool]error{true: nil, false: ErrFetchFailed} {
		s, promptCount := newSelection(t, "", ""), 0
		s.Installer = install.New(install.Config{Dir: t.TempDir()}, func(string) {})
		s.Confirm = func(string) bool { promptCount++; return isConfirmed }
		source, err := s.Installer.ParseSource(root, "")
		testutil.Must(t, err)
		s.Ranges = []Range{{{Name: "clang-1", Source: source}, {Name: "clang-2", Source: source}}}
		for _, release := range s.Ranges[0] {
			unlock, err := s.AcquireToolchain(t.Context(), release.Name)
			if _, isAdded := s.Toolchains.Get(release.Name); !errors.Is(err, expectedError) || isAdded != isConfirmed {
				t.Fatalf("confirmed: %t, added: %t, error: %v", isConfirmed, isAdded, err)
			}
			if err == nil {
				unlock()
			}
		}
		testutil.CheckEqual(t, promptCount, 1)
	}
}

func TestManifestChanges(t *testing.T) {
	const url = "https://example.com/llvm-project.git"
	readManifest := func(commit string) Manifest {
		root := t.TempDir()
		testutil.WriteFiles(t, root, testutil.Files{"share/therock/therock_manifest.json": `{"the_rock_commit": "1",
			"submodules": [{"submodule_name": "llvm", "submodule_url": "` + url + `", "pin_sha": "` + commit + `"}]}`})
		return ReadManifest(toolchain.Toolchain{Root: root})
	}
	for commit, expected := range map[string][]plugins.CommitRange{
		"a": nil, "": nil, "b": {{Name: "llvm", URL: url, From: "a", To: "b"}},
	} {
		laterManifest := readManifest(commit)
		testutil.CheckEqual(t, laterManifest.CompilerCommit(), commit)
		testutil.CheckEqual(t, readManifest("a").DiffSubmodules(laterManifest), expected)
	}
}
