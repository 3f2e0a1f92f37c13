package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/repro"
)

// resolveSettings applies args, the environment and a user's file with the content userFile to target.
func resolveSettings(t *testing.T, target *repro.Settings, userFile string, args ...string) error {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	testutil.WriteFiles(t, dir, testutil.Files{"config.yaml": userFile})
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.String("config", filepath.Join(dir, "config.yaml"), "")
	addSearchFlags(flags)
	testutil.Must(t, flags.Parse(args))
	s, err := loadSettings(flags)
	testutil.Must(t, err)
	return s.applyTo(target)
}

func TestSettingsPrecedence(t *testing.T) {
	for name, c := range map[string]struct {
		args, variable, userFile string
		reproJobs, expected      int
		expectedError            string
	}{
		"flag":              {args: "--jobs=1", variable: "2", reproJobs: 3, userFile: "jobs: 4", expected: 1},
		"variable":          {variable: "2", reproJobs: 3, userFile: "jobs: 4", expected: 2},
		"repro":             {reproJobs: 3, userFile: "jobs: 4", expected: 3},
		"user file":         {userFile: "jobs: 4", expected: 4},
		"unset":             {},
		"invalid flag":      {args: "--jobs=x", variable: "2", userFile: "jobs: 4", expectedError: `--jobs: "x"`},
		"invalid variable":  {variable: "x", userFile: "jobs: 4", expectedError: `RBISECT_JOBS: "x"`},
		"invalid user file": {userFile: "jobs: x", expectedError: `config.yaml: jobs: "x"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("RBISECT_JOBS", c.variable)
			settings := repro.Settings{Jobs: c.reproJobs}
			err := resolveSettings(t, &settings, c.userFile, strings.Fields(c.args)...)
			if c.expectedError == "" {
				testutil.Must(t, err)
				testutil.CheckEqual(t, settings.Jobs, c.expected)
			} else if err == nil || !strings.Contains(err.Error(), c.expectedError) {
				t.Errorf("the error is %v, expected %q", err, c.expectedError)
			}
		})
	}
}

func TestSettingsAreNotCoerced(t *testing.T) {
	t.Setenv("RBISECT_GOOD", "6.10")
	actual := repro.Settings{Flaky: true, Reduce: true, Axes: []string{"a,b"}, Defines: []string{"A=1"}}
	testutil.Must(t, resolveSettings(t, &actual, "compiler-build: 1.10", "--flaky=false", "-DB=2,3"))
	testutil.CheckEqual(t, actual, repro.Settings{
		Good: "6.10", CompilerBuild: "1.10", Reduce: true, Axes: []string{"a,b"}, Defines: []string{"A=1", "B=2,3"},
	})
}
