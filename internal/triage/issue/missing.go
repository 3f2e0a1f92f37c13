package issue

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/input/recipe"
)

func (d Draft) hasFile(matchesName func(name string) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.Files)), matchesName)
}

func (d Draft) hasSource() bool { return d.hasFile(recipe.IsBuildable) }

// DescribeMissing returns a message that lists the missing inputs for a build of d, or "" if d is complete.
func (d Draft) DescribeMissing() string {
	var missingItems []string
	for _, attempt := range d.Attempts {
		missingSources := d.listMissingSources(attempt)
		if len(missingSources) == 0 {
			return ""
		}
		missingItems = append(missingItems, missingSources...)
	}
	slices.Sort(missingItems)
	switch {
	case len(missingItems) > 0:
		return fmt.Sprintf("The command needs %s, which the issue does not have. Paste or attach it.",
			english.JoinAnd(slices.Compact(missingItems)))
	case d.hasSource():
		return ""
	case len(d.Files) > 0:
		return fmt.Sprintf("The issue has %s, but no source file that uses it. "+
			"Paste or attach one, with the command that builds it.", english.JoinAnd(slices.Sorted(maps.Keys(d.Files))))
	}
	return "The issue has no source code. Paste or attach a small file that fails, with the command that builds it."
}

// ListCompleteAttempts returns the attempts whose sources are all in d.Files.
func (d Draft) ListCompleteAttempts() []Attempt {
	return slices.DeleteFunc(
		slices.Clone(d.Attempts),
		func(attempt Attempt) bool { return len(d.listMissingSources(attempt)) > 0 },
	)
}

func (d Draft) listMissingSources(attempt Attempt) (missingItems []string) {
	for _, source := range listInputSources(parseCommands(attempt.Build)) {
		if _, exists := d.Files[path.Clean(source)]; !exists && !strings.ContainsAny(source, "*$") {
			missingItems = append(missingItems, source)
		}
	}
	return missingItems
}
