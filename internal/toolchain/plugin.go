package toolchain

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

var validNamePattern = regexp.MustCompile(`^\w[\w.+-]*$`)

// AddFamily adds the toolchains that a plugin's discoverToolchains function finds among the entries of directories. It
// takes a function because importing the plugin SDK would initialize gRPC at every start of the compiler wrapper.
func (s *Set) AddFamily(
	dialect probe.Dialect, directories []string, discoverToolchains func(entries []string) ([]Toolchain, error),
) error {
	builtIn, _ := llvm.ParseToolName(dialect.Tool)
	sameTool := func(d probe.Dialect) bool { return d.Tool == dialect.Tool }
	isNameUsed := builtIn != "" || dialect.Tool == ROCm || dialect.Tool == GCC || slices.ContainsFunc(s.Dialects, sameTool)
	if isNameUsed || !validNamePattern.MatchString(dialect.Tool) || slices.Contains(dialect.Levels, "") {
		const reason = "its name is in use or is not a program's name, or one of its optimization levels has no name"
		return fmt.Errorf("%q cannot be a family of toolchains: %s", dialect.Tool, reason)
	}
	entries := ListEntries(directories)
	found, err := discoverToolchains(entries)
	if err != nil {
		return err
	}
	s.Dialects = append(s.Dialects, dialect)
	for _, t := range found {
		// A plugin's toolchain may bundle LLVM's tools, in which case Discover has misclassified it as a clang
		// toolchain.
		s.all = slices.DeleteFunc(s.all, func(existingToolchain Toolchain) bool {
			return existingToolchain.Dialect == nil && existingToolchain.Family != ROCm &&
				existingToolchain.Root == t.Root && slices.Contains(entries, t.Root)
		})
		t.Family, t.Dialect = dialect.Tool, &dialect
		s.Add(t)
	}
	return nil
}
