package compiler

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Symptoms describes a failure inside the compiler.
type Symptoms struct {
	// Message is the diagnostic. Log is the compiler's output, which may contain a backtrace.
	Message, Log string
	// Passes lists the culprit passes, or those in which the compiler crashed.
	Passes []string
	// Targets lists LLVM target names, such as AMDGPU.
	Targets []string
}

// A Signal selects the compiler's source files that contain Text, or whose name matches Name.
type Signal struct {
	Text string
	// Name is a prefix of a file's base name, or a substring of a commit's subject.
	Name string
	// Description describes the selected code in Suspect.Reason.
	Description string
	Weight      float64
}

var (
	mangledName = regexp.MustCompile(`\b_Z\w+`)
	stackFrame  = regexp.MustCompile(`^\s*#?\d+\s.*?(\w+::\w+)\(`)
	// commonFrame matches the frames that occur in every backtrace.
	commonFrame   = regexp.MustCompile(`\bsys::|CrashRecovery|PassManager|PassModel|PassAdaptor|FunctionPass::|driver::`)
	sourceFile    = regexp.MustCompile(`([\w-]+\.(?:cpp|cc|h|inc|td)):\d+`)
	assertionText = regexp.MustCompile(`"([^"]{8,})"`)
	// variableText matches the parts of a message that are not literals in the compiler's source.
	variableText = regexp.MustCompile("\\[-[^\\]]*\\]|['`‘][^'’]*['’]|\\S*[\\d%@<>=_]\\S*|[:;,()\"]")
)

// ExtractSignals returns the signals that s provides about the compiler's source files.
func (s Symptoms) ExtractSignals() (signals []Signal) {
	add := func(signal Signal) {
		if !slices.ContainsFunc(signals, func(c Signal) bool { return c.Text == signal.Text && c.Name == signal.Name }) {
			signals = append(signals, signal)
		}
	}
	for _, pass := range s.Passes {
		description := "the source of " + pass
		switch option, isOption := strings.CutPrefix(pass, "-f"); {
		case strings.Contains(pass, " "): // the legacy pass manager prints a pass's description
			add(Signal{Text: `"` + pass + `"`, Description: description, Weight: 3})
		case isOption: // gcc names many files after their options
			add(Signal{Name: option, Description: description, Weight: 2})
		default:
			add(Signal{Text: pass + "::run(", Description: description, Weight: 2})
			add(Signal{Name: strings.TrimSuffix(pass, "Pass"), Description: description, Weight: 2})
		}
	}
	if text := s.extractDiagnosticText(); text != "" {
		add(Signal{Text: text, Description: "code that reports the error", Weight: 3})
	}
	weight := 2.0 // decreases with the distance from the crashing frame
	for line := range strings.Lines(s.Log) {
		line = mangledName.ReplaceAllStringFunc(line, func(name string) string { return demangle.Filter(name) })
		frame := stackFrame.FindStringSubmatch(line)
		isInCompiler := frame != nil || strings.Contains(line, "Assertion") || strings.Contains(line, "UNREACHABLE")
		if !isInCompiler || frame != nil && commonFrame.MatchString(line) || weight < 0.1 {
			continue
		}
		if file := sourceFile.FindStringSubmatch(line); file != nil {
			name := strings.TrimSuffix(file[1], path.Ext(file[1]))
			add(Signal{Name: name, Description: "a file in the backtrace", Weight: weight})
		} else if frame != nil {
			add(Signal{Text: frame[1] + "(", Description: "code in the backtrace", Weight: weight})
		}
		weight *= 0.8
	}
	return signals
}

// extractDiagnosticText returns the longest part of s.Message that is likely to be a literal in the compiler's source.
func (s Symptoms) extractDiagnosticText() (longestLiteral string) {
	const minLength = 10
	if match := assertionText.FindStringSubmatch(s.Message); match != nil && strings.HasPrefix(s.Message, "Assertion") {
		return match[1][:min(len(match[1]), 40)] // a longer literal is often split across lines
	} else if strings.HasPrefix(s.Message, "SIG") {
		return ""
	}
	for _, part := range variableText.Split(s.Message, -1) {
		if part = strings.TrimSpace(part); len(part) >= minLength && len(part) > len(longestLiteral) {
			longestLiteral = part
		}
	}
	return longestLiteral[:min(len(longestLiteral), 40)]
}

var diagnosticName = regexp.MustCompile(`(?m)^\s*def\s+(\w+)\s*:`)

// ResolveTableGenSignal finds the diagnostic whose text is signal.Text in table, the content of a TableGen file, and
// returns a signal for the code that reports it.
func ResolveTableGenSignal(signal Signal, table string) (Signal, bool) {
	precedingText, _, found := strings.Cut(table, signal.Text)
	names := diagnosticName.FindAllStringSubmatch(precedingText, -1)
	if !found || len(names) == 0 {
		return signal, false
	}
	signal.Text = "diag::" + names[len(names)-1][1]
	return signal, true
}
