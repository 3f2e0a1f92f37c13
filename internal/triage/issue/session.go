package issue

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// An entry is one command line of a terminal session, with its output.
type entry struct {
	command, output string
	hasPrompt       bool
}

const knownPrograms = `(?:\w+=\S* +|(?:time|env|timeout[^/]*? \d+\w?) +)*(?:\S*/)?` +
	`(?:(?:(?:amd)?clang(?:\+\+)?|hipcc|llc|opt|g?cc|[gc]\+\+)(?:` + customBuildSuffix +
	`)?|\$\{?(?:CC|CXX|HIPCC)\}?|llvm-[a-z-]+(?:-\d+)?|julia|cmake|make|ninja)(?: |$)`

var (
	promptlessCommand = regexp.MustCompile(`^\s*(?:` + knownPrograms +
		`|(?:cat|echo|export|cd|mkdir) |(?:timeout .*)?\./\w)`)
	// firstPrompt captures a prompt-like prefix of a known command.
	firstPrompt = regexp.MustCompile(`^((?:[^\x00-\x7f].*?|[^"]{0,80}?[$%#>\]❯»λ]) +|\S*\$)(?:` + knownPrograms +
		`|cat \S+\s*(?:$|\|)|cat *>|cat *<<|echo ['"].*[>|])`)
	// commonPrompt matches the prompts whose directory, branch or number changes within a session.
	commonPrompt = regexp.MustCompile(`^(?:\(\S+\) )?(?:(?:\[\S+@[^\]]+\]|[\w.-]+@[\w.-]+[: ][^$#%]*?|\[\d+\]|` +
		`(?:~|/\w)[\w./-]*(?: \(\S+\))?) ?[$#%]|➜ +\S+(?: git:\(\S+\))?(?: ✗)?)(?: +|$)`)
	// programLine matches source code whose first token may be a command name: "vector<int> opt = {};".
	programLine = regexp.MustCompile(`^\s*(//|/\*|;)|[;{]\s*$`)
)

// findPrompt returns the prompt before the first known command in lines, or "".
func findPrompt(lines []string) string {
	for _, line := range lines {
		match := firstPrompt.FindStringSubmatch(line)
		if match == nil || programLine.MatchString(line) || strings.Contains(match[1], "RUN:") {
			continue
		}
		// In a script, "# cmake .." is a comment.
		mayBeComment := strings.TrimSpace(match[1]) == "#"
		if !mayBeComment || line == lines[0] && !slices.ContainsFunc(lines, promptlessCommand.MatchString) {
			return match[1]
		}
	}
	return ""
}

// splitSession returns the session entries in text, and the text that precedes the first entry. It returns no entries
// unless the text is a terminal session or a list of commands.
func splitSession(text string) (leadingText string, entries []entry) {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	prompt := findPrompt(lines)
	cutPrompt := func(line string) (string, bool) {
		if prefix := commonPrompt.FindString(line); prefix != "" && prompt != "" {
			return line[len(prefix):], true
		} else if prompt == "" {
			return line, promptlessCommand.MatchString(line) && !isLog(line) && !programLine.MatchString(line)
		}
		commandText, ok := strings.CutPrefix(line+" ", prompt)
		return commandText, ok && !directivePattern.MatchString(line)
	}
	for i := 0; i < len(lines); i++ {
		command, isTyped := cutPrompt(lines[i])
		if !isTyped && len(entries) > 0 {
			entries[len(entries)-1].output += lines[i] + "\n"
			continue
		} else if !isTyped {
			leadingText += lines[i] + "\n"
			continue
		}
		const maxCommandLines = 5000
		for start := i; i+1 < min(len(lines), start+maxCommandLines) && isIncompleteCommand(command); i++ {
			command = strings.TrimRight(command, " ") + "\n" + strings.TrimPrefix(lines[i+1], "> ")
		}
		entries = append(entries, entry{command: command, hasPrompt: prompt != ""})
	}
	return leadingText, entries
}

var (
	fenceLine = regexp.MustCompile("^[\\s>]*(```+[^`]*|~~~.*)$")
	codeLine  = regexp.MustCompile(`[;{}]\s*$|^(#\s*[a-z]+ |//|/\*|; |declare |target |[@!%]\S+ = |\s+\S)`)
)

// fenceSessions adds fences around each unfenced terminal session in post, because Markdown would split the session at
// each blank line.
func fenceSessions(post string) string {
	isTyped := func(line string) bool {
		return commonPrompt.MatchString(line) || strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "% ")
	}
	lines := strings.Split(post, "\n")
	inFence := false
	for i := 0; i < len(lines); i++ {
		inFence = inFence != fenceLine.MatchString(lines[i])
		if inFence || !isTyped(lines[i]) || findPrompt(lines[i:i+1]) == "" {
			continue
		}
		lines[i] = "``````\n" + lines[i]
		// The session ends at a fence, or at a paragraph of prose.
		for next := i + 1; next < len(lines) && !fenceLine.MatchString(lines[next]); next++ {
			if strings.TrimSpace(lines[next]) == "" {
				continue
			}
			isCode := slices.ContainsFunc(lines[next:min(next+2, len(lines))], codeLine.MatchString)
			if next > i+1 && !isTyped(lines[next]) && !isCode {
				break
			}
			i = next
		}
		lines[i] += "\n``````"
	}
	return strings.Join(lines, "\n")
}

var (
	directivePattern = regexp.MustCompile(`^#\s*(include|define|if|ifn?def|else|endif|pragma|undef|error|\d+ ")\b`)
	heredocPattern   = regexp.MustCompile(`^[^\n]*<<-?\s*['"\\]?(\w+)`)
)

func isIncompleteCommand(command string) bool {
	if match := heredocPattern.FindStringSubmatch(command); match != nil {
		return !strings.HasSuffix(strings.TrimSpace(command), "\n"+match[1])
	}
	_, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	isContinued := strings.HasSuffix(strings.TrimRight(command, " "), `\`)
	return isContinued || syntax.IsIncomplete(err) && strings.Count(command, "\n") < 50
}
