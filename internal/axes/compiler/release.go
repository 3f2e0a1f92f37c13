package compiler

import (
	"regexp"
	"slices"
	"strings"
)

var (
	commitHash    = regexp.MustCompile(`\b[0-9a-f]{12,40}\b`)
	amdTag        = regexp.MustCompile(`\broc-(\d+\.\d+\.\d+)`)
	llvmVersion   = regexp.MustCompile(`(?:clang|LLVM) version (\d+\.\d+\.\d+(?:-rc\d+)?)(git)?`)
	gccVersion    = regexp.MustCompile(`^\S*gcc\S* \(.*\) (\d+\.\d+\.\d+)`)
	majorAndMinor = regexp.MustCompile(`^\d+\.\d+`)
)

// ListRevisions lists the revisions that a compiler may have been built from, most reliable first. versionOutput is the
// output of its --version. rocm is the version of the ROCm release that contains it, or "".
func ListRevisions(versionOutput, rocmVersion string) (revisions []string) {
	for line := range strings.Lines(versionOutput) {
		// Other lines contain directory paths, which may include unrelated hashes. The hash after PATCHED is a patch's.
		if line, _, _ = strings.Cut(line, "PATCHED"); llvmVersion.MatchString(line) {
			revisions = append(revisions, slices.DeleteFunc(commitHash.FindAllString(line, -1), isNumber)...)
		}
	}
	if match := amdTag.FindStringSubmatch(versionOutput); match != nil {
		rocmVersion = match[1]
	}
	// A distribution's ROCm uses upstream clang, to which AMD's tags do not apply.
	if strings.Contains(versionOutput, "AMD ") && rocmVersion != "" {
		return append(revisions, "rocm-"+rocmVersion, "therock-"+rocmVersion,
			"therock-"+majorAndMinor.FindString(rocmVersion))
	}
	if match := llvmVersion.FindStringSubmatch(versionOutput); match != nil && match[2] == "" {
		return append(revisions, "llvmorg-"+match[1])
	} else if match := gccVersion.FindStringSubmatch(versionOutput); match != nil {
		return append(revisions, "releases/gcc-"+match[1])
	}
	return revisions
}

func isNumber(token string) bool { return strings.Trim(token, "0123456789") == "" }

var (
	namedTarget = regexp.MustCompile(`(?:-m?triple|-target|-march|target triple)(?:\s*=\s*|\s+)"?([\w.]+)|\b(gfx|sm_)\d`)
	// targetsByArch maps architecture name prefixes to targets. A longer prefix precedes a shorter one.
	targetsByArch = [][2]string{
		{"amdgcn", "AMDGPU"}, {"r600", "AMDGPU"}, {"gfx", "AMDGPU"}, {"nvptx", "NVPTX"}, {"sm_", "NVPTX"},
		{"x86", "X86"}, {"amd64", "X86"}, {"i386", "X86"}, {"i686", "X86"},
		{"aarch64", "AArch64"}, {"arm64", "AArch64"}, {"armv8", "AArch64"}, {"armv9", "AArch64"},
		{"arm", "ARM"}, {"thumb", "ARM"}, {"riscv", "RISCV"}, {"powerpc", "PowerPC"}, {"ppc", "PowerPC"},
		{"s390", "SystemZ"}, {"systemz", "SystemZ"}, {"wasm", "WebAssembly"}, {"mips", "Mips"}, {"bpf", "BPF"},
		{"loong", "LoongArch"}, {"hexagon", "Hexagon"}, {"sparc", "Sparc"}, {"avr", "AVR"}, {"msp430", "MSP430"},
		{"spirv", "SPIRV"},
	}
)

// LookupTarget returns the LLVM target name for arch, an architecture or a triple, or "".
func LookupTarget(arch string) string {
	for _, entry := range targetsByArch {
		if strings.HasPrefix(arch, entry[0]) {
			return entry[1]
		}
	}
	return ""
}

// FindTargets returns the sorted targets that text, a command line or LLVM IR, specifies.
func FindTargets(text string) (targets []string) {
	for _, match := range namedTarget.FindAllStringSubmatch(text, -1) {
		if target := LookupTarget(match[1] + match[2]); target != "" {
			targets = append(targets, target)
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}
