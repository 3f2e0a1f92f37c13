package toolchain

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

var (
	rocm714 = rocmtest.Release{Version: "7.14.0", HIP: "7.14.60850", LLVM: 16}
	rocm10  = rocmtest.Release{Version: "10.0.0", HIP: "7.15.26333", LLVM: 19}
)

// checkRoot checks that each of paths resolves to the toolchain in root.
func checkRoot(t *testing.T, s *Set, root string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if actual, err := s.ResolveName(path); err != nil || actual.Root != root {
			t.Errorf("%s is %s in %s, %v; expected %s", path, actual.Name, actual.Root, err, root)
		}
	}
}

func TestSystemPackages(t *testing.T) {
	root := createLayout(t, "usr/bin/amdclang++ -> ../../rocm/core-7.14/bin/amdclang++")
	// update-alternatives selects rocm714, so the test fails if discovery defaults to the newest release.
	rocmtest.CreateSystemPackages(t, rocm10, rocm714).Write(t, root+"/rocm")
	s := discoverToolchains(t, root, "usr/bin")
	if actual := joinNames(s.ListFamily("")); actual != "rocm-7.14.0 rocm-10.0.0" {
		t.Errorf("found %s", actual)
	}
	checkRoot(t, s, root+"/rocm/core-7.14", root+"/rocm", root+"/rocm/bin/hipcc", root+"/rocm/llvm/bin/clang++")
	checkRoot(t, s, root+"/rocm/core-10.0", root+"/rocm/core-10", "rocm-10.0.0")
	for _, program := range []string{"amdclang++", "clang"} {
		if actual, _ := s.FindDefault(ROCm, program); actual.Name != "rocm-7.14.0" {
			t.Errorf("the default ROCm for %s is %q", program, actual.Name)
		}
	}
}

func TestWheels(t *testing.T) {
	nightly := rocmtest.Release{Version: "10.1.0a20260823", HIP: "7.16.26340", LLVM: 19}
	for _, withDevel := range []bool{false, true} {
		root := createLayout(t, "rocm/bin/hipcc", "rocm/.info/version=10.1.0")
		expected := nightly.InstallWheels(t, root+"/venv", withDevel)
		coreDir := filepath.Join(expected, "../_rocm_sdk_core")
		for _, tool := range []string{"hipcc", "amdclang++"} {
			if out, err := exec.Command(root+"/venv/bin/"+tool, "--version").Output(); !strings.Contains(string(out), expected) {
				t.Fatalf("the console script %s does not run %s: %s, %v", tool, expected, out, err)
			}
		}
		t.Run(filepath.Base(expected), func(t *testing.T) {
			s := discoverToolchains(t, root, "venv/bin")
			if actual := joinNames(s.ListFamily("")); actual != "rocm-10.1.0a20260823 rocm-10.1.0" {
				t.Errorf("found %s", actual)
			}
			checkRoot(t, s, expected, root+"/venv", root+"/venv/bin/hipcc", expected, coreDir, coreDir+"/lib/llvm/bin/clang++")
			wheel, _ := s.FindDefault(ROCm, "amdclang++")
			if wheel.Root != expected || !strings.HasPrefix(wheel.FindProgram(llvm.Hipcc), expected) {
				t.Errorf("the default ROCm is %+v", wheel)
			}
			// The sandbox exposes only these directories to a build.
			if withDevel && !slices.Contains(wheel.ListReferencedDirs(), coreDir+"/bin") {
				t.Errorf("the core wheel is not among %q", wheel.ListReferencedDirs())
			}
		})
	}
}

func TestConsoleScriptSelectsPythonByShebang(t *testing.T) {
	root := createLayout(t, "bin/hipcc=#!$ROOT/bin/python3\nfrom rocm_sdk_core._cli import hipcc",
		"bin/python3 -> python3.12", "bin/python3.12",
		"lib/python3.11/site-packages/_rocm_sdk_core/bin/hipcc", "lib/python3.12/dist-packages/_rocm_sdk_core/bin/hipcc")
	if actual, _ := DescribeRoot(root); actual.Root != root+"/lib/python3.12/dist-packages/_rocm_sdk_core" {
		t.Errorf("the root is %s", actual.Root)
	}
}

func TestDefaultReleaseWithDuplicateName(t *testing.T) {
	root := createLayout(t, "store/rocm-7.14.0/bin/hipcc", "store/rocm-10.0.0/bin/hipcc",
		"own/bin/hipcc", "own/.info/version=7.14.0")
	if actual, _ := discoverToolchains(t, root, "own/bin").FindDefault(ROCm, "hipcc"); actual.Name != "rocm-7.14.0" {
		t.Errorf("the default ROCm is %q", actual.Name)
	}
}
