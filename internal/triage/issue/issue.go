// Package issue extracts a repro from the text of a bug report. It performs no I/O and executes no commands.
package issue

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A Draft is the set of files and commands extracted from a report. It may be incomplete.
type Draft struct {
	Files map[string]string
	// Attempts lists the reporter's builds, most likely to fail first. It is empty if the report has none.
	Attempts []Attempt
	// IsInferred is true if the report has no complete command, so Attempts come from a stack dump or from flags in the
	// prose.
	IsInferred bool
	// HasReporterCommand is true if the first attempt has only flags that the reporter specified.
	HasReporterCommand bool
	Symptom            Symptom
	// Reported holds the errors and crashes parsed from the pasted output.
	Reported []probe.Problem
	// GPU is a GPU target name, and ROCm is a version such as 6.4.1. Either may be "".
	GPU, ROCm string
	// LLVM is the major version that the report specifies, or "". IsUnreleased is true if the report refers to a
	// development build.
	LLVM         string
	IsUnreleased bool
	// Assumptions holds one note for each assumption made during extraction.
	Assumptions []string

	// text is the report's prose and pasted output, and title its first line.
	text, title string
}

// An Attempt is a shell command that builds the repro, and an optional command that runs the result.
type Attempt struct {
	Build, Run string
	// PastedOutput is the reporter's output of both commands, and RunOutput is the output of Run only.
	PastedOutput, RunOutput string
	// BadOutput, if set, is the pattern of the wrong IR in Build's output.
	BadOutput string
}

// A Link is the name and URL of a file that a report references.
type Link struct{ Name, URL string }

// An extractor accumulates the files, commands and output of a thread.
type extractor struct {
	Draft
	unnamedSnippets []snippet
	commands        []command
	output          string
	prose           string
	// terminalInput holds the terminal input lines, and pastedIR the IR blocks, both in thread order.
	terminalInput string
	pastedIR      []string
	// hasPrintedIR is true if a terminal session contains a compiler command that prints IR.
	hasPrintedIR bool
	// flags holds the code spans and blocks that contain only compiler flags.
	flags []string
	// post is the index of the post being read.
	post int
}

// A snippet is unnamed code, with the file suffix of its detected language.
type snippet struct {
	text, suffix string
	post         int
}

// ExtractDraft parses posts: the issue body, followed by each comment. attachedFiles maps the names of downloaded
// attachments to their contents. A later file replaces an earlier one of the same name.
func ExtractDraft(posts []string, attachedFiles map[string]string) Draft {
	e := &extractor{Files: map[string]string{}}
	maps.Copy(e.Files, attachedFiles)
	for i, post := range posts {
		e.post = i
		for _, b := range parseBlocks(post) {
			e.addBlock(b)
		}
	}
	e.title, _, _ = strings.Cut(e.prose, "\n")
	e.findGPU()
	e.findRelease()
	e.text, e.Reported = e.prose+e.output, parseProblems(e.output)
	e.Symptom = e.findSymptom()
	e.completeCommands()
	e.addHIPInclude()
	e.addMain()
	e.Attempts = e.listAttempts()
	if e.IsInferred && e.hasSource() {
		e.Attempts = e.ListCompleteAttempts()
	}
	if e.Symptom == WrongIR {
		e.Attempts = append(e.listWrongIRAttempts(), e.Attempts...)
	}
	return e.Draft
}

func (e *extractor) addBlock(b block) {
	if b.isCode {
		e.addCode(b)
		return
	}
	e.prose += b.text + "\n"
	switch heading := strings.ToLower(b.heading); {
	case gpuField.MatchString(heading) && e.GPU == "":
		for product := range strings.FieldsFuncSeq(b.text, func(c rune) bool { return strings.ContainsRune(",/\n()", c) }) {
			if arch, ok := gpu.ResolveTarget(product); ok && e.GPU == "" {
				e.GPU = arch
			}
		}
	case strings.Contains(heading, "rocm version") && e.ROCm == "":
		e.ROCm = version.FindString(b.text)
	}
	for _, span := range b.spans {
		if !e.addIfCommand(span) && onlyFlags.MatchString(span) {
			e.flags = append(e.flags, span)
		}
	}
	for _, text := range slices.Concat(b.spans, strings.Split(b.text, "\n")) {
		isCommand := len(b.spans) == 0 && e.addIfCommand(text)
		if !isCommand && (strings.Contains(text, "error") || isLog(text) || crashCommand.MatchString(text)) {
			e.output += text + "\n"
		}
	}
}

// addIfCommand appends text to e.commands if it parses as a plausible command, and reports whether it did.
func (e *extractor) addIfCommand(text string) bool {
	parsedCommands := parseCommands(strings.TrimPrefix(strings.TrimPrefix(text, "$ "), "% "))
	isCommand := len(parsedCommands) > 0 && parsedCommands[0].isPlausible()
	if isCommand {
		e.addCommands(parsedCommands)
	}
	return isCommand
}

var (
	gpuField    = regexp.MustCompile(`^(gpus?|gpu (model|type|architecture)|other)$`)
	version     = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)
	gpuName     = regexp.MustCompile(`\b(gfx[0-9a-f]{3,4}|MI\d{2,3}[A-Z]?)\b`)
	rocmVersion = regexp.MustCompile(`(?i)\brocm[ -]v?(\d+\.\d+(\.\d+)?)`)
)

// findGPU sets e.GPU and e.ROCm from the report's text, unless an issue form has set them.
func (e *extractor) findGPU() {
	mentionedGPU := gpuName.FindString(e.prose + e.output)
	if e.GPU == "" {
		e.GPU, _ = gpu.ResolveTarget(mentionedGPU)
	}
	match := rocmVersion.FindStringSubmatch(e.prose)
	if e.ROCm == "" && match != nil {
		e.ROCm = match[1]
	}
}

// brokenFence matches a closing fence with too few backticks, and the text after it.
var brokenFence = regexp.MustCompile("(?ms)^``?$.*")

var flagBlock = regexp.MustCompile(`^--?[a-zA-Z][\w=,.+:-]*( --?[a-zA-Z][\w=,.+:-]*)*$`)

func (e *extractor) addCode(b block) {
	b.text = brokenFence.ReplaceAllString(b.text, "")
	e.addAliveOutput(b.text)
	detectedSuffix := detectLanguage(b.text)
	if flags := strings.Join(strings.Fields(strings.ReplaceAll(b.text, "\\\n", " ")), " "); flagBlock.MatchString(flags) {
		e.flags = append(e.flags, flags)
		return
	}
	name, isCertain := b.findFileName(detectedSuffix)
	leadingText, session := splitSession(b.text)
	isScript := path.Ext(name) == ".sh" && strings.HasPrefix(b.text, "#!")
	if len(session) > 0 && !isScript &&
		(detectedSuffix == "" || session[0].hasPrompt || strings.TrimSpace(leadingText) == "") {
		if detectLanguage(leadingText) != "" {
			b.text = strings.TrimRight(leadingText, "\n") + "\n"
			e.addCode(b)
		} else {
			e.output += leadingText
		}
		for _, terminalInput := range session {
			e.addSessionEntry(terminalInput)
		}
		return
	}
	if detectedSuffix == ".ll" && (len(e.pastedIR) == 0 || !expectedIRKeywords.MatchString(b.heading+"\n"+b.caption)) {
		e.pastedIR = append(e.pastedIR, b.text)
	}
	// A block that follows a file name and is not recognized as code may be that file's output, or an excerpt of it.
	isLikelyNewFile := e.Files[name] == "" && (!llvm.IsSource(name) || statementPattern.MatchString(b.text))
	mayBeFile := !isLog(b.text) && (isCertain || isLikelyNewFile)
	switch suffix := b.chooseSuffix(detectedSuffix); {
	case e.Files[name] != "" && detectedSuffix == ".ll" && !isCertain: // the output of a pass for that file
	case name != "" && (detectedSuffix != "" || mayBeFile):
		e.Files[name] = b.text
	case suffix == "":
		e.output += b.text + "\n"
	case !slices.ContainsFunc(e.unnamedSnippets, func(s snippet) bool { return s.text == b.text }):
		// The condition skips quoted duplicates.
		e.unnamedSnippets = append(e.unnamedSnippets, snippet{b.text, suffix, e.post})
	}
}

func (e *extractor) addSessionEntry(terminalInput entry) {
	parsedCommands, output := parseCommands(terminalInput.command), terminalInput.output
	e.terminalInput += terminalInput.command + "\n"
	if detectLanguage(output) == ".ll" {
		e.pastedIR = append(e.pastedIR, output)
		e.hasPrintedIR = e.hasPrintedIR || slices.ContainsFunc(parsedCommands, command.isCompiler)
	}
	if len(parsedCommands) == 1 && parsedCommands[0].args[0] == "cat" && len(parsedCommands[0].args) == 2 {
		name := toLocalName(parsedCommands[0].args[1])
		if name != "" && strings.TrimSpace(output) != "" && !strings.HasPrefix(output, "cat: ") {
			e.Files[name] = strings.TrimRight(output, "\n") + "\n"
		}
		return
	}
	e.output += output
	// The output belongs to the last command that is neither a filter nor an echo of the exit status.
	for i := len(parsedCommands) - 1; i >= 0 && output != ""; i-- {
		if c := &parsedCommands[i]; c.echoesStatus() {
			cut := strings.LastIndexByte(strings.TrimRight(output, "\n"), '\n') + 1
			output, c.output = output[:cut], output[cut:]
		} else if i == 0 || !parsedCommands[i-1].isPiped || c.isCompiler() {
			output, c.output = "", output
		}
	}
	e.addCommands(parsedCommands)
}

func (e *extractor) addCommands(commands []command) {
	for _, c := range commands {
		c.postIndex = e.post
		if c.outputFile != "" {
			e.Files[c.outputFile] = c.text
			continue
		}
		if c.text != "" && c.isCompiler() {
			name := fmt.Sprintf("input%d%s", len(e.commands)+1, cmp.Or(detectLanguage(c.text), ".c"))
			e.Files[name], c = c.text, c.replaceStdinWithFile(name)
		}
		e.commands = append(e.commands, c)
	}
}

// toLocalName converts the reporter's path file to a relative path in the repro. It returns "" if file is not valid.
func toLocalName(file string) string {
	file = path.Clean(file)
	if path.IsAbs(file) || strings.HasPrefix(file, "..") || strings.HasPrefix(file, "~") {
		file = path.Base(file)
	}
	if !plainPath.MatchString(file) || slices.Contains(strings.Split(file, "/"), ".git") {
		return ""
	}
	return project.TrimAttachmentSuffix(file)
}

var plainPath = regexp.MustCompile(`^\w[\w./+-]*$`)
