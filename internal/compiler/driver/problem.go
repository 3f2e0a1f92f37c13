package driver

import (
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// These limits bound the size of a log, regardless of how much a compiler prints.
const (
	MaxProblems     = 100
	MaxExcerptLines = 8
	MaxMessage      = 4 << 10
)

var colorEscape = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// SanitizeLine returns line as valid UTF-8, truncated to MaxMessage bytes and without color escape sequences.
func SanitizeLine(line []byte) string {
	return strings.ToValidUTF8(string(colorEscape.ReplaceAll(line[:min(len(line), MaxMessage)], nil)), "?")
}

// RecordProblem appends problem to problems, or merges its locations into the entry with the same message. It returns
// that entry, or nil if the list already has MaxProblems entries.
func RecordProblem(problems *[]probe.Problem, problem probe.Problem) (entry *probe.Problem, isNew bool) {
	if i := slices.IndexFunc(*problems, func(p probe.Problem) bool { return p.Message == problem.Message }); i >= 0 {
		(*problems)[i].AddLocations(problem)
		return &(*problems)[i], false
	} else if len(*problems) == MaxProblems {
		(*problems)[MaxProblems-1].Fatal = true // later problems are not recorded
		return nil, false
	}
	*problems = append(*problems, problem)
	return &(*problems)[len(*problems)-1], true
}

// The messages of the GNU linkers have no "error:" prefix.
var (
	// LinkerError captures the message in its only group.
	LinkerError = regexp.MustCompile(`(?:^|: )(undefined reference to .*|multiple definition of .*|` +
		`cannot find \S+.*|relocation .*)$`)
	// BadLinkerFlag captures the flag in one of its two groups.
	BadLinkerFlag = regexp.MustCompile(`^\S+: (?:unrecognized option '(.*)'|(-\S+): unknown option)$`)
)

// LinkerRewrites converts the messages of the GNU linkers to those of lld.
var LinkerRewrites = compiler.NewRewrites(
	"^undefined reference to [`']([^']*)'.*", "undefined symbol: $1",
	"^(?:.*: )?multiple definition of [`']([^']*)'.*", "duplicate symbol: $1", // gold prints the object first
)

var (
	// standardHeader matches the headers that every toolchain has, so that a missing one is a setup error.
	standardHeader = regexp.MustCompile(`^(hip/hip_runtime(_api)?\.h|hip/hip_version\.h|__clang_\w+\.h|` +
		`bits/.*|gnu/stubs.*|features\.h|c(math|stdlib|stddef|stdint|stdio|string|assert|limits)|` +
		`(std(io|lib|def|int|arg)|math|string|assert|limits)\.h|` +
		`iostream|vector|string|algorithm|type_traits|utility|limits|new|memory)$`)

	// missingLinkerInput matches the linker errors for a file that is not installed.
	missingLinkerInput = regexp.MustCompile(
		`^(cannot find (-l|\S*crt\w*\.o)|unable to find library|cannot open \S+: No such file)`)

	// exhaustionPattern matches the compilers' out-of-memory errors, and strerror texts for exhausted resources at the end
	// of a message.
	exhaustionPattern = regexp.MustCompile(`^(out of memory|virtual memory exhausted)|(^|: '?)(No space left on device|` +
		`Disk quota exceeded|Cannot allocate memory|File too large|Resource temporarily unavailable|` +
		`Too many open files)'?$`)
)

// MessagePatterns match one family's messages for problems that the source code did not cause.
type MessagePatterns struct {
	// MissingDependency matches a component that the machine or the toolchain does not have. BadFlag matches a rejected
	// flag.
	MissingDependency, BadFlag *regexp.Regexp
	// NotFound captures the name of a missing header in its only group.
	NotFound *regexp.Regexp
}

// FindMissingHeader returns the header that message reports as not found, or "".
func (m MessagePatterns) FindMissingHeader(message string) string {
	if match := m.NotFound.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// ClassifyProblem sets the Exhausted, Stage and Rejected fields of problem if the machine or the command line caused
// it. A message with a source location may quote arbitrary source text, so it is only checked for a missing standard
// header.
func (m MessagePatterns) ClassifyProblem(problem *probe.Problem) {
	message, hasLocation := problem.Message, len(problem.Locations) > 0
	problem.Exhausted = problem.Exhausted || !hasLocation && exhaustionPattern.MatchString(message)
	isMissingDependency := m.MissingDependency.MatchString(message) || missingLinkerInput.MatchString(message)
	switch {
	case !hasLocation && isMissingDependency || standardHeader.MatchString(m.FindMissingHeader(message)):
		problem.Stage, problem.Rejected = probe.StageSetUp, false
	case !hasLocation && m.BadFlag.MatchString(message):
		problem.Stage, problem.Rejected = probe.StageSetUp, true
	}
}

// IsExternalSignal reports whether signal is sent from outside a program, for example on a memory limit or a timeout.
func IsExternalSignal(signal string) bool {
	return slices.Contains([]string{"SIGKILL", "SIGXCPU", "SIGXFSZ", "SIGTERM", "SIGINT", "SIGHUP"}, signal)
}

// ParseSignal returns the signal name for a description such as "Segmentation fault (core dumped)", or "".
func ParseSignal(description string) string {
	for signal := syscall.Signal(1); signal <= 31; signal++ {
		if strings.HasPrefix(strings.ToLower(description), strings.ToLower(signal.String())) {
			return unix.SignalName(signal)
		}
	}
	return ""
}
