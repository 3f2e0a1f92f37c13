package bundle

import (
	"bytes"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/plugins"
)

//go:embed repeat.sh
var scriptTemplate string

// A side is one command of the report, with its expected verdict.
type side struct {
	repeat.Side
	label    string
	expected plugins.Verdict
}

// addFailureSides appends each command of failure, whose 1-based index is number, to c.sides, and replaces the command
// with the equivalent call of repeat.sh.
func (c *contents) addFailureSides(failureNumber int, failure *bisect.Failure) {
	addSide := func(command *string, label string, expected plugins.Verdict) {
		portableSide, ok := c.portableBundle.Sides[repeat.ReportedCommand{Command: *command, Failure: failureNumber}]
		*command = ""
		if ok {
			c.sides = append(c.sides, side{portableSide, formatLabel(label), expected})
			*command = fmt.Sprint("sh repeat.sh ", len(c.sides))
		}
	}
	if failure.Outcome == bisect.New {
		addSide(&failure.Command, "with the fix", plugins.Bad)
	} else {
		addSide(&failure.Command, "the baseline", plugins.Bad)
	}
	// A failure that persists in another configuration may be fixed in the baseline configuration.
	fixedSide := c.portableBundle.Sides[repeat.ReportedCommand{Command: failure.FixedCommand, Failure: failureNumber}]
	addSide(&failure.FixedCommand, "with the fix", fixedSide.Verdict)
	for _, axis := range failure.AxisNames() {
		finding := failure.Axes[axis]
		for i, repeated := range finding.Repeat {
			addSide(&finding.Repeat[i].Command, axis+": "+repeated.Point, repeated.Verdict)
		}
		if evidence := finding.Evidence; evidence != nil {
			// For a miscompilation, the opt command shows only the pass's transformation.
			verdict := c.portableBundle.Sides[repeat.ReportedCommand{Command: evidence.Reproducer,
				Failure: failureNumber}].Verdict
			addSide(&evidence.Reproducer, axis+": the reproducer", verdict)
			addSide(&evidence.Reduced, axis+": the reduced reproducer", plugins.Bad)
		}
	}
}

func formatLabel(text string) string {
	return english.TruncateText(strings.Join(strings.Fields(render.SanitizeText(text)), " "), 100)
}

// addScripts adds repeat.sh, and the script of each side.
func (c *contents) addScripts(report *bisect.Report) {
	var locations, calls strings.Builder
	for _, location := range c.portableBundle.Locations {
		kind := "program"
		if location.IsDirectory {
			kind = "directory"
		}
		fmt.Fprintf(&locations, "locate %s %s %s %s\n",
			location.Variable, kind, shell.QuoteToken(render.SanitizeText(location.Description)),
			strings.Join(location.Candidates,
				" "))
	}
	failureNumber := 0
	for i, s := range c.sides {
		failure := report.Failures[s.Symptom.Failure-1]
		if failureNumber != s.Symptom.Failure {
			failureNumber = s.Symptom.Failure
			fmt.Fprintf(&calls, "\n%s\n", shell.JoinArgs([]string{
				"failure", fmt.Sprintf("Failure %d: %s", failureNumber, formatLabel(failure.Message)), selectCheckKind(s.Symptom),
				buildFailurePattern(s.Symptom, failure.OtherWordings), fmt.Sprintf("%.0f", s.Symptom.Timeout.Seconds()),
			}))
		}
		exitPolicy := "must-succeed"
		if s.Failed || len(report.Failures) > 1 {
			exitPolicy = "may-fail"
		}
		digest := s.Symptom.ExpectedDigest
		if s.expected == plugins.Good && s.Symptom.TrialDigest != "" {
			digest = s.Symptom.TrialDigest
		}
		mode := "direct"
		if s.MayWriteAnywhere {
			mode = "isolated"
		}
		call := []string{"side", fmt.Sprint(i + 1), s.label, string(s.expected), exitPolicy, c.sourceDirs[i], digest, mode}
		fmt.Fprintln(&calls, shell.JoinArgs(append(call, s.RequiredVariables...)))
		c.files[fmt.Sprintf("sides/%d.sh", i+1)] = project.File{Data: fmt.Appendf(nil,
			"# %s\n# repeat.sh sets the variables, and copies the sources to $t.\n%s\n", s.label, s.Script)}
	}
	script := strings.NewReplacer("#LOCATIONS\n", locations.String(), "#SIDES\n", calls.String()).Replace(scriptTemplate)
	c.files["repeat.sh"] = project.File{Data: []byte(script), Executable: true}
}

// addSources stores the files common to all source trees once, and returns the directory of each side's remaining
// files.
func (c *contents) addSources() (directories []string) {
	areFilesEqual := func(a, b project.File) bool {
		return a.Link == b.Link && a.Executable == b.Executable && bytes.Equal(a.Data, b.Data)
	}
	var trees []map[string]project.File
	for _, s := range c.sides {
		treeIndex := slices.IndexFunc(trees, func(tree map[string]project.File) bool {
			return maps.EqualFunc(tree, s.Tree, areFilesEqual)
		})
		if s.Tree == nil {
			directories = append(directories, "none")
			continue
		} else if treeIndex < 0 {
			treeIndex, trees = len(trees), append(trees, s.Tree)
		}
		directories = append(directories, fmt.Sprint(treeIndex+1))
	}
	for i, tree := range trees {
		for name, file := range tree {
			directory := "common"
			if slices.ContainsFunc(trees, func(otherTree map[string]project.File) bool {
				otherFile, ok := otherTree[name]
				return !ok || !areFilesEqual(file, otherFile)
			}) {
				directory = fmt.Sprint(i + 1)
			}
			c.files[path.Join("sources", directory, name)] = file
		}
	}
	return directories
}

// selectCheckKind returns the name of the check with which repeat.sh classifies a side that has symptom.
func selectCheckKind(symptom repeat.Symptom) string {
	switch {
	case symptom.Kind == plugins.KindMetric:
		return "number"
	case symptom.Pattern != "" && symptom.Missing:
		return "lacks"
	case symptom.Pattern != "":
		return "has"
	case symptom.Kind == plugins.KindCrash && symptom.Message == "":
		return "signal"
	case symptom.Kind == plugins.KindHang || symptom.Kind == plugins.KindRun || symptom.Kind == plugins.KindScript:
		return string(symptom.Kind)
	}
	return "error"
}

// variablePartPattern matches the parts of a message that differ between machines and releases, that were redacted,
// or that are control characters.
var variablePartPattern = regexp.MustCompile(
	`\S*/\S*|\$\{\w+\}|` + secret.Placeholder + `|0x[0-9a-f]+|[0-9a-f]{8,}|\d+|\s+|\pC+`)

// denormalizer makes a pattern match raw diagnostics. It reverses the normalization that gives an error the same
// message under every linker and back end.
var denormalizer = strings.NewReplacer(
	"undefined symbol: ", "undefined (reference to .|([a-z]+ )?symbol: )",
	"duplicate symbol: ", "(multiple definition of .|duplicate symbol: )",
	"Cannot select: ", "Cannot select: .*",
	"call to '", "call to '?",
	"' declared with 'error' attribute", "('? declared with 'error' attribute| marked .dontcall-error.)",
)

// buildFailurePattern returns the user's pattern, or an extended regular expression for a failure's messages.
func buildFailurePattern(symptom repeat.Symptom, otherMessages []string) string {
	if keys := symptom.Metric.AssemblyKeys; len(keys) > 0 {
		return regexp.QuoteMeta(keys[0]) + "(:| =) "
	} else if symptom.Pattern != "" || selectCheckKind(symptom) != "error" {
		return symptom.Pattern
	}
	var patterns []string
	for _, message := range append([]string{symptom.Message}, otherMessages...) {
		pattern, offset := "", 0
		message, _, _ = strings.Cut(message, "\n")
		for _, span := range variablePartPattern.FindAllStringIndex(message, -1) {
			pattern += regexp.QuoteMeta(message[offset:span[0]])
			if message[span[0]:span[1]] == " " {
				pattern += " "
			} else {
				pattern += ".*"
			}
			offset = span[1]
		}
		pattern += regexp.QuoteMeta(message[offset:])
		patterns = append(patterns, denormalizer.Replace(pattern))
	}
	return strings.Join(patterns, "|")
}
