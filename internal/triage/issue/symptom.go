package issue

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// A Symptom is the category of failure that a report describes.
type Symptom string

// Each value completes the sentence "the issue reports ...".
const (
	Unknown          Symptom = ""
	Error            Symptom = "an error"
	Crash            Symptom = "a crash of the compiler"
	Assertion        Symptom = "a failed assertion in the compiler"
	Hang             Symptom = "a compiler that does not finish"
	WrongResult      Symptom = "a wrong result"
	WrongIR          Symptom = "wrong IR"
	MetricRegression Symptom = "a metric regression"
)

// IsInCompiler reports whether s occurs at compile time.
func (s Symptom) IsInCompiler() bool { return s == Error || s == Crash || s == Assertion || s == Hang }

var (
	// compilerAssertion distinguishes LLVM's assertions from the test program's by the identifiers in the message.
	compilerAssertion = regexp.MustCompile(`(?m)^.*(llvm|clang|LLVM).*Assertion\b.*\bfailed|` +
		`Assertion failed: .*(llvm|clang|LLVM|, file \w+\.(cpp|h), line)|UNREACHABLE executed`)
	assertionKeywords = regexp.MustCompile(`(?i)\bassert(s|ion|ions)?\b|\bunreachable executed`)
	crashKeywords     = regexp.MustCompile(`(?i)\b(crash(es|ed|ing)?|segfaults?|segmentation fault|` +
		`SIG(SEGV|FPE|ABRT|ILL)|floating point exception|aborts?|ICE|` +
		`internal compiler error|broken module|cannot select|does not dominate|verifier)\b`)
	hangKeywords = regexp.MustCompile(`(?i)\b(hangs?|hanging|(infinite|endless) loop|infinite(ly)? loops?|stuck|` +
		`(never|does not|doesn't) (finish|terminate|return)\w*|times? ?out)\b`)
	wrongResultKeywords = regexp.MustCompile(`(?i)\b(mis-?(compil|optimiz)\w*|` +
		`(wrong|incorrect|different|unexpected) (code|results?|output|values?|answers?|IR|transform\w*|fold\w*)|` +
		`incorrect(ly)?|is wrong|should (not be|be dropped)|should (print|return|output))\b`)
	aliveVerdict = regexp.MustCompile(`Transformation doesn't verify|(?m)^ERROR: (Value|Source is|Target is|Mismatch)|` +
		`alive2\.llvm\.org`)
	metricKeywords = regexp.MustCompile(`(?i)\b(spill\w*|occupancy|[vs]gprs?|slower|slowdown|` +
		`(performance|perf|compile[- ]time|code[- ]size) regression|missed optimi\w+)\b`)
	errorKeywords = regexp.MustCompile(`(?i)\b(errors?|reject(s|ed)|` +
		`(fails?|failed|failure|unable) to (compile|build|link)|(build|compil\w+) fail\w*|` +
		`(does not|doesn't|no longer|won't) (compiles?|builds?|links?))\b`)
	hasMain = regexp.MustCompile(`\bmain\s*\(`)
)

// findSymptom classifies the report. Pasted output takes precedence over the title, and the title over the prose.
func (e *extractor) findSymptom() Symptom {
	isCrash := func(p probe.Problem) bool { return p.Crash }
	titleSymptom := classifyText(e.title)
	symptom := classifyText(e.prose)
	switch {
	case compilerAssertion.MatchString(e.output) && (!e.hasProgramRun() || titleSymptom.IsInCompiler()),
		titleSymptom == Assertion && slices.ContainsFunc(e.Reported, isCrash):
		return Assertion
	case titleSymptom == Hang: // the pasted backtrace is from an interrupted compiler
		return Hang
	case slices.ContainsFunc(e.Reported, func(p probe.Problem) bool { return isCrash(p) && !isAssertion(p) }):
		return Crash
	case titleSymptom != WrongResult && titleSymptom != MetricRegression && len(e.Reported) > 0 &&
		!slices.ContainsFunc(e.Reported, isAssertion):
		return Error
	case e.hasProgramRun() && (titleSymptom != Error || len(e.Reported) == 0):
		return WrongResult // the compiler finished, regardless of the title
	case titleSymptom != Unknown:
		symptom = titleSymptom
	}
	if aliveVerdict.MatchString(e.prose+e.output) && !titleSymptom.IsInCompiler() {
		symptom = WrongResult
	}
	isProgram := func(code string) bool { return detectLanguage(code) != ".ll" && hasMain.MatchString(code) }
	hasIR := slices.ContainsFunc(e.listCode(), func(code string) bool { return detectLanguage(code) == ".ll" }) ||
		e.hasFile(func(name string) bool { return path.Ext(name) == ".ll" })
	if hasIR && !slices.ContainsFunc(e.listCode(), isProgram) &&
		(symptom == WrongResult || symptom == Unknown && e.hasPrintedIR && e.findOutputIR() != "") {
		return WrongIR
	}
	return symptom
}

func isAssertion(p probe.Problem) bool { return strings.HasPrefix(p.Message, "Assertion") }

// hasProgramRun reports whether e.commands include a run of a built executable.
func (e *extractor) hasProgramRun() bool {
	return slices.ContainsFunc(e.commands, func(c command) bool {
		return !c.isCompiler() && strings.HasPrefix(c.args[0], "./") && path.Ext(c.args[0]) != ".sh"
	})
}

func classifyText(text string) Symptom {
	for _, c := range []struct {
		pattern *regexp.Regexp
		symptom Symptom
	}{
		{wrongResultKeywords, WrongResult}, {assertionKeywords, Assertion}, {crashKeywords, Crash}, {hangKeywords, Hang},
		{metricKeywords, MetricRegression}, {errorKeywords, Error},
	} {
		if c.pattern.MatchString(text) {
			return c.symptom
		}
	}
	return Unknown
}

var (
	llvmVersion = regexp.MustCompile(`(?i)\b(?:clang|llvm|opt|llc)(?: version)?(?: is|:)? v?(\d\d)(?:\.\d+){0,2}(git)?\b`)
	// developmentBuild matches references to an unreleased compiler.
	developmentBuild = regexp.MustCompile(`(?i)\d\.0\.0git|trunk\b|\bclangtk\b|\b(?:current|latest|on) .?main\b|` +
		`\b(llvm|clang)[ -](commit|version|revision):? *[0-9a-f]{8,40}\b|\btip of (the )?tree|` +
		`\b(since|in|at|after|to) [0-9a-f]{40}\b|llvm-project/commit/|` +
		`(arguments: |[$;] )bin/(opt|llc|clang)|/build[\w-]*/bin/`)
)

// findRelease sets e.LLVM and e.IsUnreleased from the report's text.
func (e *extractor) findRelease() {
	text := e.prose + e.output
	// The clang in a ROCm release has a development version string.
	e.IsUnreleased = e.ROCm == "" && developmentBuild.MatchString(text+e.terminalInput+strings.Join(e.listCode(), ""))
	if match := llvmVersion.FindStringSubmatch(text); match != nil && !e.IsUnreleased && e.ROCm == "" {
		e.LLVM = match[1]
	}
}
