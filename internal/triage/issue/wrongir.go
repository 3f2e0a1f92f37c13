package issue

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// A wrong-IR report shows a function before and after a pass. The failure is reproduced if opt prints the second
// version. Every instruction must match, because an individual instruction may be correct and remain after the fix.

var (
	irFunction = regexp.MustCompile(`(?ms)^define [^@\n]*@("[^"]+"|[\w.$-]+)\(.*?^\}`)
	// irAnnotation matches an instruction's trailing comment, metadata or attribute group, which vary with the module.
	irAnnotation = regexp.MustCompile(` *;.*|, !.*| #[0-9]+`)
	// expectedIRKeywords matches a caption that introduces the expected IR rather than the actual IR.
	expectedIRKeywords = regexp.MustCompile(`(?i)\b(expect\w*|should|could|correct|want\w*|ideal\w*|fixed)\b`)
	irName             = regexp.MustCompile(`%[\w.-]+`)
)

var (
	// aliveAttribute matches the parameter attribute that Alive2 repeats at each use of the parameter.
	aliveAttribute = regexp.MustCompile(` nofpclass\(\d+\)`)
	// irSyntaxVariants accepts undef for an unused shuffle lane, as LLVM 16 and earlier print, and converts Alive2's
	// constants.
	irSyntaxVariants = strings.NewReplacer(", i32 poison", ", i32 (poison|undef)", "<i32 poison", "<i32 (poison|undef)",
		`\.000000e\+00`, `\.000000e\+00`, `\.000000`, `\.000000e\+00`, " i1 1", " i1 true", " i1 0", " i1 false")
)

// buildIRPattern returns a regular expression that matches instructions with arbitrary value names.
func buildIRPattern(instructions string) string {
	parts := irName.Split(instructions, -1)
	for i, part := range parts {
		parts[i] = irSyntaxVariants.Replace(regexp.QuoteMeta(aliveAttribute.ReplaceAllString(part, "")))
	}
	return strings.Join(parts, `%[\w.-]+`)
}

var (
	aliveArrow = regexp.MustCompile(`(?m)^=>$`)
	aliveEntry = regexp.MustCompile(`(?m)^#\d+:\n`)
)

// addAliveOutput parses the source and target functions in Alive2's output. Alive2 uses LLVM's syntax for simple
// instructions. For others, opt rejects the input or prints different IR, and the result is inconclusive.
func (e *extractor) addAliveOutput(text string) {
	functions := aliveArrow.Split(strings.ReplaceAll(aliveEntry.ReplaceAllString(text, ""), "%#", "%v"), 3)
	if len(functions) < 2 {
		return
	}
	if inputIR := irFunction.FindString(functions[0]); inputIR != "" && len(e.pastedIR) == 0 {
		e.unnamedSnippets, e.pastedIR = append(e.unnamedSnippets, snippet{inputIR + "\n", ".ll", e.post}), []string{inputIR}
	}
	e.pastedIR = append(e.pastedIR, functions[1])
}

// joinInstructionsPipeline is the shell equivalent of joinInstructions, applied to opt's output.
const joinInstructionsPipeline = ` | sed -En 's/ *;.*|, !.*| #[0-9]+//g; s/^ +/ /p' | tr -d '\n'`

// joinInstructions returns the instructions of function on one line, each preceded by a space.
func joinInstructions(function string) (joinedText string) {
	for line := range strings.Lines(function) {
		line = irAnnotation.ReplaceAllString(strings.TrimRight(line, " \n"), "")
		if strings.HasPrefix(line, " ") {
			joinedText += " " + strings.TrimLeft(line, " ")
		}
	}
	return joinedText
}

// findOutputIR returns the function that the report shows as the output of a pass, or "". That is a second, different
// definition of one name, or Alive2's @tgt for a @src.
func (e *extractor) findOutputIR() string {
	inputIR := map[string]string{}
	for _, text := range e.pastedIR {
		for _, match := range irFunction.FindAllStringSubmatch(text, -1) {
			name := strings.Replace(match[1], "tgt", "src", 1)
			if firstDefinition, isKnown := inputIR[name]; !isKnown {
				inputIR[name] = match[0]
			} else if joinInstructions(firstDefinition) != joinInstructions(match[0]) {
				return match[0]
			}
		}
	}
	return ""
}

// listWrongIRAttempts returns the attempts that run opt, rewritten to print the text that BadOutput is matched against.
func (e *extractor) listWrongIRAttempts() (attempts []Attempt) {
	outputIR := e.findOutputIR()
	if joinInstructions(outputIR) == "" {
		return nil
	}
	pattern := buildIRPattern(joinInstructions(outputIR))
	compiledPattern, err := regexp.Compile(pattern)
	if err != nil {
		return nil
	}
	for _, attempt := range e.Attempts {
		commands := parseCommands(attempt.Build)
		if len(commands) != 1 || commands[0].compiler().Tool != llvm.Opt || len(commands[0].listSources()) != 1 {
			continue
		}
		c, source := commands[0], commands[0].listSources()[0]
		if strings.Contains(outputIR, "@tgt") {
			e.Files[source] = strings.Replace(e.Files[source], outputIR, "", 1)
		}
		if compiledPattern.MatchString(joinInstructions(e.Files[source])) {
			continue // a no-op pass would match
		}
		// Release builds lack the -debug options, which affect only the log.
		isDebug := func(o llvm.Option) bool { return strings.HasPrefix(strings.TrimLeft(o[0], "-"), "debug") }
		printCommand := c.compiler().WithoutOptions(isDebug).WithoutFlags("-o", "-S", "-disable-output", "--disable-output")
		c.args = append([]string{c.args[0]}, printCommand.WithArgs("-S").Args...)
		c.redirects = slices.DeleteFunc(c.redirects, func(redirect string) bool { return redirect[0] == '>' })
		attempts = append(attempts, Attempt{Build: c.String() + joinInstructionsPipeline, BadOutput: pattern})
	}
	return attempts
}
