package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/testutil"
)

func runMain(t *testing.T, args ...string) string {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	var stdout, stderr bytes.Buffer
	if code := Main(args, &stdout, &stderr); code != 0 {
		t.Fatalf("%s exits with %d: %s", args, code, &stderr)
	}
	return stdout.String()
}

func TestEveryHelpHasAnExample(t *testing.T) {
	commands := [][]string{nil}
	for i := 0; i < len(commands); i++ {
		help := runMain(t, append(commands[i], "--help")...)
		if !regexp.MustCompile(`Examples:\n.*rbisect`).MatchString(help) {
			t.Errorf("the help of %s has no example", commands[i])
		}
		_, commandList, _ := strings.Cut(help, "Available Commands:\n")
		commandList, _, _ = strings.Cut(commandList, "\n\n")
		for line := range strings.Lines(commandList) {
			commands = append(commands, slices.Concat(commands[i], strings.Fields(line)[:1]))
		}
	}
	if len(commands) < 25 {
		t.Errorf("only %s were found", commands)
	}
}

func TestCompletion(t *testing.T) {
	if actual := runMain(t, "__complete", "run", "--axes", "opt,p"); !strings.Contains(actual, "opt,pass\n") {
		t.Errorf("unexpected completions: %s", actual)
	}
	if actual := runMain(t, "completion", "bash"); !strings.Contains(actual, "__start_rbisect") {
		t.Errorf("the script is %.200s", actual)
	}
}

func TestSettingsSchema(t *testing.T) {
	schema, err := buildSettingsSchema().Resolve(nil)
	testutil.Must(t, err)
	validityByText := map[string]bool{
		"good: 6.10\nbuild: [cc, t.c]": true,
		"bild: cc":                     false,
		"version: 2":                   false,
		"good: [a]":                    false,
		"choices: {a: {b: {flag: x}}}": false,
	}
	examples, _ := filepath.Glob("../../../repro/examples/*/rbisect.yaml")
	for _, example := range append(examples, "../../../cmd/rbisect/testdata/format-1/repro/rbisect.yaml") {
		text, err := os.ReadFile(example)
		testutil.Must(t, err)
		validityByText[string(text)] = true
	}
	for text, expected := range validityByText {
		var settings map[string]any
		testutil.Must(t, yaml.Unmarshal([]byte(text), &settings))
		if err := schema.Validate(settings); expected != (err == nil) {
			t.Errorf("validating %s returned %v", text, err)
		}
	}
}
