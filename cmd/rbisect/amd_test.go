package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

// These tests run all four axes on mock ROCm releases in each of AMD's package formats. The newer release has clang 19.

// releaseCheck fails to compile if the compiler and the headers are from different releases. Its format argument is the
// HIP minor version of the newer release.
const releaseCheck = `#include <hip/hip_version.h>
#if (__clang_major__ == 19) != (HIP_VERSION_MINOR == %s)
#error the compiler and the headers are of two releases
#endif
#define DEVICE __attribute__((device))
`

const (
	plainFence = `DEVICE inline void fence() { asm volatile("s_waitcnt vmcnt(0)"); }` + "\n"
	// countedFence needs the optimizer to make its operand a constant.
	countedFence = "#if __clang_major__ == 19\n" +
		`DEVICE inline void fence() { int n = 2; asm volatile("s_waitcnt vmcnt(%0)" : : "n"(n)); }` +
		"\n#else\n" + plainFence + "#endif\n"
)

// A fenceSearch is a library with a known regression, and a repro in it.
type fenceSearch struct {
	*mirror
	older, newer rocmtest.Release
	culprit      string
}

func newFenceSearch(t *testing.T, older, newer rocmtest.Release) *fenceSearch {
	t.Helper()
	older.LLVM, newer.LLVM = 16, 19
	s := &fenceSearch{mirror: newMirror(t), older: older, newer: newer}
	header := fmt.Sprintf(releaseCheck, strings.Split(newer.HIP, ".")[1])
	runGit := func(args ...string) string {
		gitIdentityArgs := []string{
			"-C", filepath.Join(s.dir, "lib"), "-c", "user.name=Test", "-c", "user.email=test@example.com",
		}
		out, err := exec.Command("git", append(gitIdentityArgs, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("git %s: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	for i, fence := range []string{plainFence, countedFence, countedFence + "// a note\n"} {
		s.writeFile("lib/fence.hpp", header+fence)
		if i == 0 {
			runGit("init", "-q")
		}
		runGit("add", ".")
		runGit("commit", "-qm", "Change the fence")
	}
	s.culprit = runGit("rev-parse", "HEAD~")
	s.writeFile("lib/repro/t.hip", "#include \"../fence.hpp\"\nDEVICE void wait() { fence(); }\n")
	return s
}

// buildArgs returns rbisect's arguments. They omit HIP's runtime headers, which would dominate the build time.
func (s *fenceSearch) buildArgs(compiler string, flags ...string) []string {
	return slices.Concat([]string{"run", "lib/repro", "--json", "--axes", "opt,pass,toolchain,commit"}, flags,
		[]string{"--", compiler, "-O0", "-nogpuinc", "--offload-arch=gfx90a", "-c", "t.hip"})
}

// checkReport checks the result of each axis, and that the baseline is the newer release's compiler under root.
func (s *fenceSearch) checkReport(search *process, root string) bisect.Report {
	s.Helper()
	report := search.waitForReport(0)
	older, newer := "rocm-"+s.older.Version, "rocm-"+s.newer.Version
	failure := report.Failures[0]
	if len(failure.Axes) != 4 {
		s.Fatalf("an axis is missing:\n%s", &search.out)
	}
	opt, pass, releases := failure.Axes["opt"], failure.Axes["pass"], failure.Axes["toolchain"]
	for subject, isCorrect := range map[string]bool{
		"baseline":  report.Baseline.Toolchain == newer && strings.Contains(failure.Command, root),
		"failure":   len(report.Failures) == 1 && strings.Contains(failure.Message, "constraint 'n'"),
		"opt":       slices.Equal(opt.Points.FilterNames("bad"), []string{"O0"}) && len(opt.Points.FilterNames("good")) > 0,
		"pass":      pass.Status == "found" && pass.Role == "required" && pass.Name == "SROAPass",
		"toolchain": slices.Contains(releases.Points.FilterNames("good"), older) && releases.FirstBad == newer,
		"commit":    failure.Axes["commit"].FirstBad == s.culprit,
	} {
		if !isCorrect {
			s.Fatalf("the %s is wrong:\n%s", subject, &search.out)
		}
	}
	return report
}

func (s *fenceSearch) installedDir(r rocmtest.Release) string {
	return filepath.Join(s.dir, "data/toolchains/rocm-"+r.Version)
}

func TestFourAxesOnAptPackages(t *testing.T) {
	testutil.SkipIfShort(t)
	t.Parallel()
	s := newFenceSearch(t,
		rocmtest.Release{Version: "7.0.2", HIP: "7.0.51831"}, rocmtest.Release{Version: "7.1.0", HIP: "7.1.25424"})
	for _, r := range []rocmtest.Release{s.older, s.newer} {
		s.publishPackages(r.Version, r.CreatePackages(t))
	}
	s.startRbisect("toolchain", "install", "rocm-7.1").checkExitCode(0)
	s.startRbisect("doctor", "rocm-7.1").checkExitCode(0) // compiles a kernel with HIP's runtime headers
	s.startRbisect("toolchain", "remove", "rocm-7.1").checkExitCode(0)
	search := s.startRbisect(s.buildArgs("hipcc", "--yes", "--toolchains", "rocm-7.0..7.2")...)
	s.checkReport(search, s.installedDir(s.newer))
	for name, expected := range map[string]bool{
		"bin/amdclang++": true, "amdgcn/bitcode/ocml.bc": true, "llvm/bin/llvm-reduce": true, "include/hsa/hsa.h": true,
		"lib/llvm/lib/libLLVMCore.a": false, "lib/librocblas.so": false,
	} {
		if _, err := os.Stat(filepath.Join(s.installedDir(s.newer), name)); (err == nil) != expected {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFourAxesOnTarballs(t *testing.T) {
	t.Parallel()
	s := newFenceSearch(t,
		rocmtest.Release{Version: "7.12.0", HIP: "7.12.60610"}, rocmtest.Release{Version: "10.0.0", HIP: "7.15.26333"})
	older, newer := rocmtest.FormatTarballName("gfx110X-all", "7.12.0"), rocmtest.FormatTarballName("multiarch", "10.0.0")
	s.putFile("/rocm/tarball/", rocmtest.FormatTarballIndex(older))
	s.putFile("/rocm/tarball/"+older, s.older.CreateTheRockFiles(t).AddPrefix("./").CreateTarball(t))
	s.putFile("/rocm/core/tarball/", rocmtest.FormatTarballIndex(newer))
	s.putFile("/rocm/core/tarball/"+newer, s.newer.CreateTheRockFiles(t).AddPrefix("./").CreateTarball(t))
	s.publishRelease("7.2.0", 0)
	indexURLFlag := fmt.Sprintf("--tarball-url=%s/rocm/core/tarball,%[1]s/rocm/tarball-multi-arch,%[1]s/rocm/tarball",
		s.url)

	search := s.startRbisect(s.buildArgs("amdclang++", "--yes", "--toolchains", "rocm-7.9..10.1", indexURLFlag)...)
	s.checkReport(search, s.installedDir(s.newer))
	search.waitForLog(`rocm-7.9..10.1 may lack releases.*/tarball-multi-arch/: 404`)
}

func TestFourAxesOnSystemPackages(t *testing.T) {
	testutil.SkipIfShort(t)
	t.Parallel()
	testutil.RequirePrograms(t, "bwrap")
	s := newFenceSearch(t,
		rocmtest.Release{Version: "7.14.0", HIP: "7.14.60850"}, rocmtest.Release{Version: "10.0.0", HIP: "7.15.26333"})
	opt := filepath.Join(s.dir, "opt")
	rocmtest.CreateSystemPackages(t, s.older, s.newer).Write(t, filepath.Join(opt, "rocm"))
	withOpt := []string{
		"RBISECT_CLUSTER=", "PATH=/opt/rocm/bin:" + os.Getenv("PATH"),
		"bwrap", "--dev-bind", "/", "/", "--bind", opt, "/opt", "rbisect",
	}
	report := s.checkReport(s.startProcess(append(withOpt, s.buildArgs("hipcc")...)...), "/opt/rocm/core-10.0/")
	for _, point := range report.Failures[0].Axes["toolchain"].Points {
		if strings.HasPrefix(point.Name, "rocm-7.15") {
			t.Errorf("/opt/rocm is compared too, under HIP's version: %+v", point)
		}
	}
}

func TestFourAxesOnWheels(t *testing.T) {
	testutil.SkipIfShort(t)
	t.Parallel()
	s := newFenceSearch(t,
		rocmtest.Release{Version: "10.1.0a20260822", HIP: "7.15.26333"},
		rocmtest.Release{Version: "10.1.0a20260823", HIP: "7.16.26340"})
	older, newer := filepath.Join(s.dir, "older"), filepath.Join(s.dir, "newer")
	roots := []string{s.older.InstallWheels(t, older, false), s.newer.InstallWheels(t, newer, true)}
	activatedEnv := []string{
		"RBISECT_CLUSTER=", "PATH=" + newer + "/bin:" + older + "/bin:" + os.Getenv("PATH"), "rbisect",
	}

	var listedToolchains []struct{ Name, Root string }
	listProcess := s.startProcess(append(activatedEnv, "toolchain", "list", "--json")...)
	listProcess.checkExitCode(0)
	if err := json.Unmarshal(listProcess.out.Bytes(), &listedToolchains); err != nil ||
		listedToolchains[len(listedToolchains)-2].Root != roots[0] {
		t.Errorf("the list is %s", &listProcess.out)
	}
	s.checkReport(s.startProcess(append(activatedEnv, s.buildArgs("amdclang++")...)...), roots[1])
}
