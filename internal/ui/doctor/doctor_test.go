package doctor

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"

	"github.com/rbisect/rbisect/internal/testutil"
)

// writeScript returns the path of a new executable that runs the shell command.
func writeScript(t *testing.T, command string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	testutil.Must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+command+"\n"), 0o700))
	return path
}

// newToolchain returns a toolchain in which program is every LLVM tool. CheckToolchain runs only clang++.
func newToolchain(program string) toolchain.Toolchain {
	tools := map[string]string{}
	for _, tool := range []string{llvm.ClangXX, llvm.Clang, llvm.Opt, llvm.LLC, "llvm-reduce"} {
		tools[tool] = program
	}
	return toolchain.Toolchain{Name: "test", Family: "clang", Tools: tools}
}

// requireClang returns the path of clang++-19.
func requireClang(t *testing.T) string {
	t.Helper()
	testutil.RequirePrograms(t, "clang++-19")
	program, _ := exec.LookPath("clang++-19")
	return program
}

func mustCheck(t *testing.T, tc toolchain.Toolchain) []Problem {
	t.Helper()
	problems, err := CheckToolchain(t.Context(), tc, t.TempDir())
	testutil.Must(t, err)
	return problems
}

func TestWorkingClangHasNoProblem(t *testing.T) {
	// The list is not nil, so that its JSON is [].
	if problems := mustCheck(t, newToolchain(requireClang(t))); problems == nil || len(problems) > 0 {
		t.Errorf("unexpected result: %#v", problems)
	}
}

func TestRealClangWithNoStandardLibrary(t *testing.T) {
	problems := mustCheck(t, newToolchain(writeScript(t, "exec "+requireClang(t)+` -nostdinc++ "$@"`)))
	if len(problems) != 1 || !problems[0].Fatal || !strings.Contains(problems[0].Hint, "libstdc++") {
		t.Errorf("unexpected result: %+v", problems)
	}
}

func TestHintMatchesError(t *testing.T) {
	for _, c := range []struct{ output, hint string }{
		{"clang++: error while loading shared libraries: libtinfo.so.5", "a shared library is missing"},
		{"clang++: error: cannot find ROCm device library; provide its path", "rocm-device-libs"},
		{"kernel.hip:1:10: fatal error: 'hip/hip_runtime.h' file not found", "hip-dev"},
		{`clang++: error: unable to execute command: Executable "lld" doesn't exist!`, "install the lld"},
		{"error: Unknown attribute kind (86)", "built by another LLVM"},
		{"Can't locate URI/Escape.pm in @INC", "Perl script"},
		{"error: something new", "run the compiler manually"},
	} {
		t.Run(c.hint, func(t *testing.T) {
			tc := newToolchain(writeScript(t, "cat >&2 <<'END'\nIn file included from kernel.hip:1:\n"+c.output+"\nEND\nexit 1"))
			tc.Tools[llvm.Hipcc] = tc.Tools[llvm.ClangXX] // hipcc also fails, and must not be reported again
			problems := mustCheck(t, tc)
			if len(problems) != 1 {
				t.Fatalf("unexpected result: %+v", problems)
			}
			p := problems[0]
			if p.Message != "clang++ cannot compile a kernel: "+c.output || !strings.Contains(p.Hint, c.hint) || !p.Fatal {
				t.Errorf("unexpected result: %+v", p)
			}
		})
	}
}

func TestMissingToolsAreNotFatal(t *testing.T) {
	tc := newToolchain(writeScript(t, "true"))
	delete(tc.Tools, llvm.Opt)
	delete(tc.Tools, llvm.LLC)
	if problems := mustCheck(t, tc); len(problems) != 1 || problems[0].Message != "it has no opt" || problems[0].Fatal {
		t.Errorf("unexpected result: %+v", problems)
	}
}

func TestPluginToolchainRunsOnlyVersionCheck(t *testing.T) {
	for command, expected := range map[string]string{
		`test "$*" = --version`: "", "echo no; false": "it does not start: no",
	} {
		actual := ""
		tools := map[string]string{"julia": writeScript(t, command)}
		for _, problem := range mustCheck(t, toolchain.Toolchain{Dialect: &probe.Dialect{Tool: "julia"}, Tools: tools}) {
			actual += problem.Message
		}
		if actual != expected {
			t.Errorf("%s: unexpected problem %q", command, actual)
		}
	}
}

func TestShadowedHeaders(t *testing.T) {
	clang, toolchainRoot, otherRoot := requireClang(t), t.TempDir(), t.TempDir()
	for _, root := range []string{toolchainRoot, otherRoot} {
		testutil.WriteFiles(t, root, testutil.Files{"include/hip/hip_runtime.h": ""})
	}
	testutil.WriteFiles(t, toolchainRoot, testutil.Files{"kernel.hip": hipKernel})
	for cpathRoot, expected := range map[string]int{toolchainRoot: 0, otherRoot: 1} {
		t.Setenv("CPATH", cpathRoot+"/include")
		c := &checker{Toolchain: newToolchain(writeScript(t, "exec "+clang+` -nogpuinc "$@"`)), dir: toolchainRoot}
		c.Root = toolchainRoot
		c.checkHeaders(t.Context())
		if len(c.problems) != expected || expected > 0 && !strings.Contains(c.problems[0].Message, otherRoot) {
			t.Errorf("with %s in CPATH, the problems are %+v", cpathRoot, c.problems)
		}
	}
}

func TestCancellationReturnsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := CheckToolchain(ctx, newToolchain(writeScript(t, "true")), t.TempDir())
	if !errors.Is(err, context.Canceled) {
		t.Errorf("unexpected result: %v", err)
	}
}
