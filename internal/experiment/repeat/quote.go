package repeat

import (
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
)

// formatVariable returns the placeholder for the shell variable name. quoteArg turns it into a variable reference.
func formatVariable(name string) string { return "{rbisect=" + name + "}" }

var variablePattern = regexp.MustCompile(`\{rbisect=(\w+)\}`)

// scratchDir is the temporary directory that a command creates, runs in and removes.
var scratchDir = formatVariable("t")

// quoteArg is shell.Quote for an argument that may contain variable placeholders.
func quoteArg(arg string) string {
	var quotedText strings.Builder
	offset := 0
	for _, match := range variablePattern.FindAllStringSubmatchIndex(arg, -1) {
		if match[0] > offset {
			quotedText.WriteString(shell.QuoteToken(arg[offset:match[0]]))
		}
		quotedText.WriteString(`"$` + arg[match[2]:match[3]] + `"`)
		offset = match[1]
	}
	if offset < len(arg) || arg == "" {
		quotedText.WriteString(shell.QuoteToken(arg[offset:]))
	}
	return quotedText.String()
}

func joinArgs(args ...string) string { return shell.JoinWith(quoteArg, args) }

// formatAssignments is shell.FormatAssignments for values that may contain variable placeholders.
func formatAssignments(env []string) string { return shell.FormatAssignmentsWith(quoteArg, env) }

// quoteInScript quotes arg for a generated script. The script's lines are themselves single-quoted, so double quotes
// are more readable.
func quoteInScript(arg string) string {
	if quotedText := shell.QuoteToken(arg); quotedText == arg || strings.ContainsAny(arg, "\"$`\\") {
		return quotedText
	}
	return `"` + arg + `"`
}
