package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// readActionScript returns the script of the named step in action.yml.
func readActionScript(t *testing.T, name string) string {
	type step struct{ Name, Run string }
	var action struct{ Runs struct{ Steps []step } }
	text, err := os.ReadFile(filepath.Join("..", "..", "action.yml"))
	if err == nil {
		err = yaml.Unmarshal(text, &action)
	}
	i := slices.IndexFunc(action.Runs.Steps, func(s step) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("the action has no step %q (%v)", name, err)
	}
	return action.Runs.Steps[i].Run
}

// The runner's programs are shell functions and PATH is an empty directory, so the step cannot change this machine.
func TestActionSetsUpSandboxWithAvailablePrivileges(t *testing.T) {
	t.Parallel()
	const (
		root             = `id() { echo 0; };`
		nonRootStub      = `id() { echo 1001; };`
		sudoStub         = `sudo() { echo sudo; shift; "$@"; };`
		bwrapStub        = `bwrap() { [ -z "$restricted" ]; };`
		restrictionSetup = `restricted=1;`
		apt              = `apt-get() { echo "$1"; [ "$1" = update ] || ` + bwrapStub + ` };`
		sysctlStub       = `sysctl() { echo sysctl; restricted=; };`
		readOnly         = `sysctl() { echo sysctl; false; };`
	)
	script := readActionScript(t, "Set up the sandbox")
	for name, c := range map[string]struct{ runner, expected string }{
		"GitHub's runner": {
			nonRootStub + sudoStub + apt + sysctlStub + restrictionSetup, "sudo update sudo install sudo sysctl",
		},
		"ready, with sudo":         {nonRootStub + sudoStub + apt + sysctlStub + bwrapStub, "bwrap"},
		"ready, with no sudo":      {nonRootStub + bwrapStub, "bwrap"},
		"root in a container":      {root + apt + readOnly, "update install"},
		"restricted container":     {root + bwrapStub + readOnly + restrictionSetup, "bwrap sysctl ::warning::The sandbox"},
		"restricted, with no sudo": {nonRootStub + bwrapStub + sysctlStub + restrictionSetup, "bwrap ::warning::The sandbox"},
		"no bubblewrap or sudo":    {nonRootStub + apt + sysctlStub, "::warning::bubblewrap could"},
	} {
		step := exec.CommandContext(t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", c.runner+script)
		step.Env = []string{"PATH=" + t.TempDir()}
		output, err := step.Output()
		actual := strings.Join(strings.Fields(string(output)), " ")
		hasExpectedWarning := strings.Contains(c.expected, "::warning::") && strings.HasPrefix(actual, c.expected)
		if err != nil || actual != c.expected && !hasExpectedWarning {
			t.Errorf("%s: the step prints %q (%v), expected %q", name, actual, err, c.expected)
		}
	}
}
