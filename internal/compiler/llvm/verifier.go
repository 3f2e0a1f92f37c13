package llvm

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// EnableVerifiers returns c, the command of one process, with the machine verifier enabled after every pass. If
// verifyEachIRPass is true, clang also runs the IR verifier after every pass, through a flag that older releases
// reject.
func EnableVerifiers(c Command, verifyEachIRPass bool) Command {
	switch {
	case c.Tool == Opt:
		return c.WithArgs("-verify-each")
	case c.IsCC1() && verifyEachIRPass:
		c = c.WithArgs("-llvm-verify-each")
	}
	return c.WithoutFlags("-disable-llvm-verifier").WithLLVMFlags("-verify-machineinstrs")
}

var numberedValue = regexp.MustCompile(`[%#!]\d+`)

// BuildInstructionPattern returns a regular expression that matches instruction regardless of its value numbers.
func BuildInstructionPattern(instruction string) string {
	return numberedValue.ReplaceAllString(regexp.QuoteMeta(instruction), `.\d+`)
}

var (
	badMachineCode = regexp.MustCompile(`^\*\*\* Bad machine code: (.*) \*\*\*`)
	brokenIR       = regexp.MustCompile(`Broken (?:function|module) found(?: after pass "(.*)")?`)
)

// readVerifier records the first error from the IR verifier or the machine verifier of the current process.
func (l *LogReader) readVerifier(line string) {
	process := l.CurrentProcess()
	if banner, ok := strings.CutPrefix(line, "# After "); ok {
		l.verifiedPass = banner
	}
	if process == nil || process.VerifierError.Reason != "" {
		return
	}
	switch machineMatch, ir := badMachineCode.FindStringSubmatch(line), brokenIR.FindStringSubmatch(line); {
	case machineMatch != nil:
		process.VerifierError = probe.VerifierError{After: l.verifiedPass, Reason: machineMatch[1]}
	case ir != nil:
		l.verifierError.After, l.verifierError.Reason = ir[1], cmp.Or(l.verifierError.Reason, "the IR is broken")
		process.VerifierError = l.verifierError
	case snippetPattern.MatchString(line) || diagnosticPattern.MatchString(line) || endsExcerpt.MatchString(line):
	case l.verifierError.Reason == "" && line[0] != ' ':
		l.verifierError.Reason = line
	case l.verifierError.Reason != "" && line[0] == ' ':
		_, l.verifierError.Instruction, _ = strings.Cut(line, "  ") // a type may precede the instruction
	}
}
