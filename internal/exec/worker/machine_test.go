package worker

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

func TestEnvironmentOmitsRbisectAndGitHookVariables(t *testing.T) {
	isInherited := map[string]bool{
		"CPATH": true, "WINDOW_SIZE": true, "GITHUB_RUN_ID": true, "TERM": true, "MAKEFLAGS": true, "SSH_AUTH_SOCK": true,
		"RBISECT_CLUSTER_TOKEN": false, "GIT_DIR": false,
	}
	for name := range isInherited {
		t.Setenv(name, "set")
	}
	hostEnv, sandboxEnv := DetectMachine(nil).Env, DetectMachine(&sandbox.Sandbox{}).Env
	for name, expected := range isInherited {
		if actual := slices.Contains(hostEnv, name+"=set"); actual != expected {
			t.Errorf("%s is passed: %t, expected %t", name, actual, expected)
		}
		if slices.Contains(sandboxEnv, name+"=set") {
			t.Errorf("%s is passed into the sandbox", name)
		}
	}
}

func TestGPUSettingsReachEveryProgramThatMayUseAGPU(t *testing.T) {
	for _, name := range []string{"HSA_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION_2", "HSA_ENABLE_DXG_DETECTION"} {
		t.Setenv(name, "1")
		for box, expected := range map[*sandbox.Sandbox]bool{nil: true, {GPUs: true}: true, {}: false} {
			if actual := slices.Contains(DetectMachine(box).Env, name+"=1"); actual != expected {
				t.Errorf("%s is passed with the sandbox %+v: %t", name, box, actual)
			}
		}
	}
}

func TestDetectGPUsAppliesRuntimeOverrides(t *testing.T) {
	const nodes = "sys/class/kfd/kfd/topology/nodes/"
	linux := testutil.Files{
		"dev/kfd":              "",
		nodes + "0/properties": "cpu_cores_count 16\ngfx_target_version 0\n",
		nodes + "1/properties": "simd_count 80\ngfx_target_version 100301\n",
		nodes + "2/properties": "simd_count 416\ngfx_target_version 90010\n",
	}
	for _, c := range []struct {
		files         testutil.Files
		env, expected string
	}{
		{linux, "", "gfx1031 gfx90a"},
		{linux, "HSA_OVERRIDE_GFX_VERSION=10.3.0", "gfx1030"},
		{linux, "HSA_OVERRIDE_GFX_VERSION_1=10.3.0", "gfx1030 gfx90a"},
		{linux, "HSA_OVERRIDE_GFX_VERSION_2=9.0.12 HSA_OVERRIDE_GFX_VERSION=10.3.0", "gfx1030 gfx90c"},
		{linux, "HSA_OVERRIDE_GFX_VERSION=gfx1030", "gfx1031 gfx90a"},
		{testutil.Files{"dev/dxg": ""}, "", "wsl"},
		{testutil.Files{nodes + "1/properties": linux[nodes+"1/properties"]}, "HSA_OVERRIDE_GFX_VERSION=10.3.0", ""},
	} {
		root := t.TempDir()
		testutil.WriteFiles(t, root, c.files)
		if actual := strings.Join(detectGPUs(root, strings.Fields(c.env)), " "); actual != c.expected {
			t.Errorf("with %q the GPUs are %q, expected %q", c.env, actual, c.expected)
		}
	}
}

func TestROCmVariablesAreKeptOnlyForTheROCmThatTheyName(t *testing.T) {
	machine := Machine{Env: []string{"PATH=/bin", "ROCM_PATH=/rocm-6", "HIP_PATH=/rocm-6/hip"}}
	for root, expected := range map[string]string{"/rocm-6": "/rocm-6/hip", "/rocm-7": ""} {
		rocm := toolchain.Toolchain{Family: toolchain.ROCm, Root: root, BinDirs: []string{root + "/bin"}}
		env := environment(BuildEnvironment(machine, rocm))
		if env.get("HIP_PATH") != expected || env.get("PATH") != root+"/bin:/bin" {
			t.Errorf("%s runs with %q", root, env)
		}
	}
}

func TestNewRunDirRemovesOnlyTheDirectoriesOfKilledRuns(t *testing.T) {
	tempDir := t.TempDir()
	t.Setenv("TMPDIR", tempDir)
	activeRunDir, err := NewRunDir()
	testutil.Must(t, err)
	testutil.WriteFiles(t, tempDir, testutil.Files{runDirPrefix + "killed/lock": "", "other/lock": ""})
	nextRunDir, err := NewRunDir()
	testutil.Must(t, err)
	testutil.Must(t, nextRunDir.Remove())
	entries, err := os.ReadDir(tempDir)
	if err != nil || len(entries) != 2 || entries[0].Name() != "other" ||
		entries[1].Name() != filepath.Base(activeRunDir.Path) {
		t.Errorf("the directories are %v (%v), expected other and %s", entries, err, activeRunDir.Path)
	}
	testutil.Must(t, activeRunDir.Remove())
}
