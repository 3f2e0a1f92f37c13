package issue

import (
	"regexp"
	"strings"
)

// Text copied from a browser or an email has no fences, so Markdown would split its code at each blank line.

var (
	startsIR = regexp.MustCompile(`^(; (ModuleID|RUN:|\S*(opt|llc) )|source_filename =|target (triple|datalayout) =|` +
		`(define|declare) .*@|@[\w.]+ = |%[\w.":]+ = type )`)
	continuesIR = regexp.MustCompile(`^(;|attributes #\d|![\w.]+ = |\$\S+ = comdat|uselistorder )`)
	startsC     = regexp.MustCompile(`^(#\s*(include\s*[<"]|define \w|pragma \w|ifn?def \w)|template\s*<|` +
		`[A-Za-z_][\w:<>,*&\[\] ]*[ *&][\w:]+ *([(\[=,].*)?[;{}]\s*(//.*)?$|` +
		`(static|int|void|__global__|__device__|__attribute__|extern)\b.*\)$)`)
	continuesC = regexp.MustCompile(`^(#\s*[a-z]+\b|//|/\*| \*|[{}]|\s+\S.*[;,{}()\\]$)|[;{}]\s*(//.*)?$`)
	// sentencePattern matches four consecutive English words.
	sentencePattern = regexp.MustCompile(`^[A-Z][a-z']*( [a-z']+){3}`)
	startsLog       = regexp.MustCompile(`^(Stack dump:|PLEASE submit|LLVM ERROR: |\S+: \S+:\d+: .*Assertion )`)
	continuesLog    = regexp.MustCompile(`^\s*(#?\d+[. ]|Stack dump|PLEASE submit|\S+: (error|note): )`)
	quotedLine      = regexp.MustCompile(`(?m)^> ?`)
)

// stripEmailQuoting removes the ">" prefix from post if every non-blank line has it.
func stripEmailQuoting(post string) string {
	for line := range strings.Lines(post) {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, ">") {
			return post
		}
	}
	return quotedLine.ReplaceAllString(post, "")
}

// fenceCode adds fences around the unfenced source code, IR and stack dumps in post.
func fenceCode(post string) string {
	lines := strings.Split(post, "\n")
	inFence := false
	for i := 0; i < len(lines); i++ {
		inFence = inFence != fenceLine.MatchString(lines[i])
		if inFence || fenceLine.MatchString(lines[i]) {
			continue
		}
		if lastIndex := findCodeEnd(lines, i); lastIndex >= i {
			lines[i] = "``````\n" + lines[i]
			lines[lastIndex] += "\n``````"
			i = lastIndex
		}
	}
	return strings.Join(lines, "\n")
}

// findCodeEnd returns the index of the last line of the code that begins at lines[start], or -1 if that is not code.
func findCodeEnd(lines []string, start int) (lastIndex int) {
	var startPattern, continuationPattern *regexp.Regexp
	switch firstLine := lines[start]; {
	case startsLog.MatchString(firstLine):
		startPattern, continuationPattern = startsLog, continuesLog
	case startsIR.MatchString(firstLine):
		startPattern, continuationPattern = startsIR, continuesIR
	case startsC.MatchString(firstLine) && !sentencePattern.MatchString(firstLine):
		startPattern, continuationPattern = startsC, continuesC
	default:
		return -1
	}
	depth := 0
	for i := start; i < len(lines); i++ {
		line := lines[i]
		if strings.TrimSpace(line) == "" {
			continue
		}
		isOtherLanguage := startPattern == startsC && (startsIR.MatchString(line) || isLog(line))
		isCode := (startPattern.MatchString(line) || continuationPattern.MatchString(line)) && !isOtherLanguage
		if strings.HasPrefix(strings.TrimSpace(line), "```") || depth <= 0 && (!isCode || sentencePattern.MatchString(line)) {
			break
		}
		lastIndex = i
		if startPattern != startsLog {
			depth += strings.Count(line, "{") - strings.Count(line, "}")
		}
	}
	return max(lastIndex, start)
}
