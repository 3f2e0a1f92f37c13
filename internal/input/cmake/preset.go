package cmake

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
)

// A Preset holds the cache entries and environment variables of a configure preset.
type Preset struct {
	Entries []Entry
	Env     []string
}

var presetVariable = regexp.MustCompile(`(?m)^  ([^:=\s]+)(?::(\w+))?="(.*)"$`)

// ReadPreset runs cmake to resolve the preset name of the project in source. With -N, CMake executes and writes
// nothing. A build gets the variables of the preset and not its name, since older commits may lack the preset.
func ReadPreset(ctx context.Context, source, name string) (Preset, error) {
	command := exec.CommandContext(ctx, "cmake", "--preset="+name, "-N", "--log-level=VERBOSE")
	command.Dir = source
	output, err := command.CombinedOutput()
	if err != nil {
		reason := english.ExtractFirstLine(strings.TrimPrefix(strings.TrimSpace(string(output)+err.Error()), "CMake Error: "))
		return Preset{}, hint.New(fmt.Sprintf("the preset %q cannot be used: %s", name, reason),
			"cmake --list-presets shows the project's presets")
	}
	var preset Preset
	entries, env, _ := strings.Cut(string(output), "Preset environment variables:")
	for _, match := range presetVariable.FindAllStringSubmatch(entries, -1) {
		preset.Entries = append(preset.Entries, Entry{Name: match[1], Type: match[2], Value: match[3]})
	}
	for _, match := range presetVariable.FindAllStringSubmatch(env, -1) {
		preset.Env = append(preset.Env, match[1]+"="+match[3])
	}
	return preset, nil
}

var definitionPattern = regexp.MustCompile(`(?s)^(?:-D)?\s*([^:=\s]+)(?::(\w+))?=(.*)$`)

// ParseDefinition parses the value of a -D option.
func ParseDefinition(text string) (Entry, error) {
	match := definitionPattern.FindStringSubmatch(text)
	if match == nil {
		return Entry{}, hint.New(fmt.Sprintf("%q is not a CMake option", text), "write it as NAME=VALUE")
	}
	return Entry{Name: match[1], Type: match[2], Value: match[3]}, nil
}
