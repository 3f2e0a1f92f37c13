package prober

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/plugins"
)

// IsBaseline reports whether change leaves the build's toolchain, sources, flags and passes unmodified. It ignores the
// fields that only select how to run or classify the build.
func IsBaseline(change plugins.Change) bool {
	return change.Toolchain == "" && change.Level == "" && change.Arch == "" && change.Revision == "" &&
		change.Limit == nil && len(change.Choices) == 0 && len(change.Env) == 0 &&
		len(change.AddFlags) == 0 && len(change.DropFlags) == 0
}

func changesOnlyLevel(change plugins.Change) bool {
	hasLevel := change.Level != ""
	change.Level = ""
	return hasLevel && IsBaseline(change)
}

// labelChange returns the log label for change.
func labelChange(change plugins.Change) runlog.Label {
	name := cmp.Or(change.Hints.Name, DescribeChange(change), "baseline")
	label := runlog.Label{Name: name, Key: cmp.Or(change.Hints.Point, name)}
	if change.Hints.Name != "" {
		return label
	}
	remainingChange := change
	remainingChange.Revision = ""
	if IsBaseline(remainingChange) {
		label.Commit = change.Revision
	}
	label.Limit = change.Limit
	return label
}

// DescribeChange returns a short display name for change. It returns "" for the baseline.
func DescribeChange(change plugins.Change) string {
	if limit := change.Limit; limit != nil {
		text := fmt.Sprintf("limit %d", limit.Runs)
		if limit.Runs == plugins.NoLimit {
			text = "no limit"
		}
		return strings.TrimSpace(text + " " + limit.Shortcut)
	}
	parts := slices.Concat([]string{change.Toolchain, change.Level, change.Arch, english.AbbreviateHash(change.Revision)},
		slices.Sorted(maps.Values(change.Choices)), change.Env, change.AddFlags)
	if len(change.DropFlags) > 0 {
		parts = append(parts, fmt.Sprintf("without %d of the flags", len(change.DropFlags)))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}
