package syntax

import (
	"path"
	"regexp"
	"strings"
)

var (
	lineMarker       = regexp.MustCompile(`^# \d+ "(.*)"((?: \d)*)\s*$`)
	includeDirective = regexp.MustCompile(`^#\s*include(?:_next)?\s*(<[^>]*>|"[^"]*")`)
	defineDirective  = regexp.MustCompile(`^#\s*(?:define|undef) (\w+)`)
	// featureTestMacro matches the macros that configure system headers, such as _GNU_SOURCE.
	featureTestMacro = regexp.MustCompile(
		`^(NDEBUG|_[A-Z]+\w*_SOURCE|_FILE_OFFSET_BITS|_GLIBCXX_\w+|_{0,2}HIP_\w+)$`)
)

// An openFile is an entry of the preprocessor's include stack.
type openFile struct{ isSystem, isBuiltIn bool }

// FlattenPreprocessed converts preprocessedText, the output of -E -dI -dD, to one source file that contains the user's
// headers with their macros expanded. If keepIncludes is true, it restores each system header to an #include, which
// keeps the source small and portable.
func FlattenPreprocessed(preprocessedText string, keepIncludes bool) string {
	var out strings.Builder
	var include string // the operand of the most recent #include
	stack, files := []openFile{{}}, map[string]bool{}
	for line := range strings.Lines(preprocessedText) {
		currentFile := &stack[len(stack)-1]
		isEmitted := !currentFile.isSystem || !keepIncludes
		if !strings.HasPrefix(line, "#") {
			if isEmitted && strings.TrimSpace(line) != "" {
				out.WriteString(line)
			}
		} else if marker := lineMarker.FindStringSubmatch(line); marker != nil {
			file, flags := marker[1], marker[2]
			isBuiltIn := strings.HasPrefix(file, "<")
			files[file] = true
			if strings.Contains(flags, "1") {
				isSystem := currentFile.isSystem || strings.Contains(flags, "3") && !isBuiltIn
				if isSystem && keepIncludes && isEmitted && !currentFile.isBuiltIn && include != "" {
					out.WriteString("#include " + include + "\n")
				}
				stack, include = append(stack, openFile{isSystem: isSystem}), ""
			} else if strings.Contains(flags, "2") && len(stack) > 1 {
				stack = stack[:len(stack)-1]
			}
			stack[len(stack)-1].isBuiltIn = isBuiltIn
		} else if match := includeDirective.FindStringSubmatch(line); match != nil {
			include = match[1]
		} else if match := defineDirective.FindStringSubmatch(line); match != nil {
			if keepIncludes && isEmitted && !currentFile.isBuiltIn && featureTestMacro.MatchString(match[1]) {
				out.WriteString(line)
			}
		} else if isEmitted && !strings.Contains(line, "system_header") {
			out.WriteString(line)
		}
	}
	// Strip the directories from expansions of __FILE__, which are specific to the machine that ran the preprocessor.
	tokens := Lex(out.String())
	for i, token := range tokens {
		if name := strings.Trim(token.Text, `"`); token.Kind == Literal && files[name] {
			tokens[i].Text = `"` + path.Base(name) + `"`
		}
	}
	return Format(tokens)
}
