// Package signature decides whether two problems are the same failure.
//
// It is separate from package verdict because the compiler wrapper imports it, and must start without loading the SDK.
package signature

import (
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
)

// normalizer removes the parts of a message that vary between runs: locations, paths, addresses, numbers and quotes.
var normalizer = compiler.NewRewrites(
	` at [^\s()]+:\d+(:\d+)?`, "",
	`(^|[\s'"(])(\{rbisect:\w+\}|\.{0,2})/[^\s'"():]+`, "$1",
	`\b0x[0-9a-fA-F]+\b`, "",
	`[_.][0-9a-f]{12,}\b`, "", // removes a hash from a symbol name
	`\.(llvm|intern|anon|static|__uniq)\.[0-9a-f]+\b`, "",
	` \(\d+\)`, "",
	`([\s<(,'])-(\d)`, "$1$2",
	`\b\d+[uUlL]*\b`, "",
	"['\"`]", "",
	`\s+`, " ",
)

// ComputeFromMessage returns the signature of message, which omits paths, line numbers, addresses, sizes, hashes and
// the enclosing function.
func ComputeFromMessage(message string) string {
	return normalizer.RewriteMessage(family.NormalizeMessage(message))
}

// IsSameFailure reports whether p and q are the same failure, regardless of location and release-specific wording.
func IsSameFailure(p, q probe.Problem) bool {
	switch {
	case p.Crash != q.Crash || (p.Signal == "") != (q.Signal == ""):
		return false
	case p.Signal == "":
		return ComputeFromMessage(p.Message) == ComputeFromMessage(q.Message)
	case p.Signal != q.Signal && p.Signal != probe.UnknownSignal && q.Signal != probe.UnknownSignal:
		return false
	case p.Pass != "" && q.Pass != "":
		return compiler.NormalizePassName(p.Pass) == compiler.NormalizePassName(q.Pass)
	case p.Phase == q.Phase:
		return true
	}
	// A stack overflow may produce no stack dump. The phase is then unknown, but is not code generation, whose start is
	// always logged.
	return p.Phase != probe.PhaseCodegen && q.Phase != probe.PhaseCodegen && (p.Phase == "" || q.Phase == "")
}

// ContainsAll reports whether each element of signatures is the signature of one of problems.
func ContainsAll(signatures []string, problems []probe.Problem) bool {
	return len(problems) >= len(signatures) && !slices.ContainsFunc(signatures, func(expected string) bool {
		return !slices.ContainsFunc(problems, func(p probe.Problem) bool { return ComputeFromMessage(p.Message) == expected })
	})
}

var quotedName = regexp.MustCompile(`'[^']*'`)

// ComputeWithoutNames is Compute without quoted names, so the result is stable when a type or function is renamed.
func ComputeWithoutNames(message string) string {
	return normalizer.RewriteMessage(quotedName.ReplaceAllString(family.NormalizeMessage(message), ""))
}

var unknownName = regexp.MustCompile(
	`^(use of undeclared|use of unknown builtin|call to undeclared|implicit declaration of function|` +
		`unknown type name|no (member|type|template) named)|file not found$|` +
		`' (undeclared|was not declared|has not been declared|has no member named|is not a member of|` +
		`does not name a type)|^\S+: No such file or directory$`)

// IsUndeclaredName reports whether message is about a missing name or file, as opposed to an invalid use.
func IsUndeclaredName(message string) bool { return unknownName.MatchString(message) }
