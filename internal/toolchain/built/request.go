// Package built builds compilers from source with the user's command, and stores them by commit and command.
package built

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
)

// A Recipe specifies how compilers are built. Builds with one recipe share a source tree and a build directory.
type Recipe struct {
	Command string `json:"command"`
	// Scripts is a hash of the files that Command references by absolute path, so that editing one changes the recipe.
	Scripts string `json:"scripts,omitempty"`
	// Sandboxed separates the directories of untrusted builds from those of builds that run with the user's privileges.
	Sandboxed bool `json:"sandboxed,omitempty"`
}

// NewRecipe returns the recipe for command.
func NewRecipe(command string) Recipe {
	const maxScriptBytes = 1 << 20
	var scripts []byte
	args, _ := shell.SplitTokens(command)
	for _, arg := range slices.Concat(args, strings.Fields(command)) {
		if relativePath, ok := strings.CutPrefix(arg, "~/"); ok {
			arg = filepath.Join(os.Getenv("HOME"), relativePath)
		}
		info, err := os.Stat(arg)
		if err == nil && filepath.IsAbs(arg) && info.Mode().IsRegular() && info.Size() <= maxScriptBytes {
			content, _ := os.ReadFile(arg)
			scripts = append(scripts, content...)
		}
	}
	if scripts == nil {
		return Recipe{Command: command}
	}
	return Recipe{Command: command, Scripts: computeShortHash(string(scripts))}
}

// Key returns a hash of the recipe.
func (r Recipe) Key() string {
	return computeShortHash(fmt.Sprintf("%q %q %t", r.Command, r.Scripts, r.Sandboxed))
}

func computeShortHash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// Requirements are the minimum compiler features that reproduce a failure. Tools and Targets are sorted.
type Requirements struct {
	Tools      []string `json:"tools"`
	Targets    []string `json:"targets"` // LLVM target names, such as AMDGPU
	Assertions bool     `json:"assertions"`
}

// Covers reports whether a compiler that was built for n also satisfies other.
func (n Requirements) Covers(other Requirements) bool {
	hasAll := func(availableNames, requiredNames []string) bool {
		return !slices.ContainsFunc(requiredNames, func(item string) bool { return !slices.Contains(availableNames, item) })
	}
	return n.Assertions == other.Assertions && hasAll(n.Tools, other.Tools) && hasAll(n.Targets, other.Targets)
}

// Key returns a hash of n.
func (n Requirements) Key() string { return computeShortHash(strings.Join(n.formatEnv(), " ")) }

// formatEnv returns the environment variables that pass n to the build command. The project and target lists use
// CMake's syntax.
func (n Requirements) formatEnv() []string {
	isOther := func(tool string) bool { return tool != "clang" && tool != "lld" }
	projects := slices.DeleteFunc(slices.Clone(n.Tools), isOther)
	return []string{
		"RBISECT_TOOLS=" + strings.Join(n.Tools, " "), "RBISECT_PROJECTS=" + strings.Join(projects, ";"),
		"RBISECT_TARGETS=" + strings.Join(n.Targets, ";"),
		"RBISECT_ASSERTIONS=" + map[bool]string{true: "ON", false: "OFF"}[n.Assertions],
	}
}

// A BuildRequest specifies a compiler to build. Its JSON is part of a Record, and of a cluster's messages.
type BuildRequest struct {
	Recipe Recipe       `json:"recipe"`
	Commit string       `json:"commit"`
	Needs  Requirements `json:"needs"`
}

// recordFormat is the version of a Record's JSON.
const recordFormat = 1

// A Record is the result of one build.
type Record struct {
	Format  int          `json:"format"`
	Request BuildRequest `json:"order"`
	// Failure is the command's exit status and the tail of its output, if it failed.
	Failure string  `json:"failure,omitempty"`
	Seconds float64 `json:"seconds"`
	// Archive is the hash of the installed files as a blob, for a compiler that a cluster has built.
	Archive string `json:"archive,omitempty"`
}

// Satisfies reports whether the record is a valid result for recipe and requirements. It returns false for a failed
// build of a strict superset of requirements.
func (r Record) Satisfies(recipe Recipe, requirements Requirements) bool {
	builtNeeds := r.Request.Needs
	return r.Format == recordFormat && r.Request.Recipe == recipe && builtNeeds.Covers(requirements) &&
		(r.Failure == "" || requirements.Covers(builtNeeds))
}
