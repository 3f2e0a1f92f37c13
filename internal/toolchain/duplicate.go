package toolchain

import (
	"bytes"
	"cmp"
	"debug/elf"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// RemoveDuplicates returns one of toolchains for each installation: those in preferredToolchains if there are any, or
// else the first discovered.
func RemoveDuplicates(toolchains []Toolchain, preferredToolchains ...Toolchain) []Toolchain {
	return slices.DeleteFunc(slices.Clone(toolchains), func(t Toolchain) bool {
		if slices.ContainsFunc(preferredToolchains,
			func(preferredToolchain Toolchain) bool { return preferredToolchain.Name == t.Name }) {
			return false
		}
		isPreferred := func(other Toolchain) bool { return other.Name == t.SameAs }
		return slices.ContainsFunc(preferredToolchains, t.IsSameAs) || t.SameAs != "" &&
			slices.ContainsFunc(toolchains, isPreferred)
	})
}

// IsSameAs reports whether t and other are the same installation.
func (t Toolchain) IsSameAs(other Toolchain) bool {
	return cmp.Or(t.SameAs, t.Name) == cmp.Or(other.SameAs, other.Name)
}

// markDuplicates sets SameAs. The comparison is conservative: a false negative adds one build, while a false positive
// may exclude the failing toolchain.
func (s *Set) markDuplicates() {
	for i, t := range s.all {
		firstIndex := slices.IndexFunc(s.all[:i], func(earlierToolchain Toolchain) bool {
			return t.Family == ROCm && earlierToolchain.Family == ROCm && slices.Equal(t.SetupEnv, earlierToolchain.SetupEnv) &&
				(isSameDirectory(earlierToolchain, t) || t.Root == systemRoot && isRelocatedCopy(earlierToolchain, t))
		})
		if firstIndex >= 0 {
			s.all[i].SameAs = cmp.Or(s.all[firstIndex].SameAs, s.all[firstIndex].Name)
		}
	}
}

func isSameDirectory(a, b Toolchain) bool {
	sameFile := func(x, y string) bool { return resolveSymlinks(x) == resolveSymlinks(y) }
	return a.Version == b.Version && sameFile(a.Root, b.Root) && maps.EqualFunc(a.Tools, b.Tools, sameFile) &&
		slices.EqualFunc(a.BinDirs, b.BinDirs, sameFile)
}

// isRelocatedCopy reports whether t is a copy of systemROCm, a distribution's ROCm, in another directory. The version
// of systemROCm may lack the patch level.
func isRelocatedCopy(t, systemROCm Toolchain) bool {
	isSameRelease := strings.HasPrefix(t.Version+".", systemROCm.Version+".")
	if !isSameRelease || readHIPVersion(t.Root, 3) != readHIPVersion(systemROCm.Root, 3) {
		return false
	}
	isDeviceLibs := func(flag string) bool { return strings.HasPrefix(flag, deviceLibsFlag) }
	i := slices.IndexFunc(systemROCm.HIPFlags, isDeviceLibs)
	if i < 0 {
		return false
	}
	// Every run blocks on this comparison, so the files and the compilers are compared concurrently.
	var sameFiles bool
	var comparisonGroup conc.WaitGroup
	comparisonGroup.Go(func() {
		deviceLibs := strings.TrimPrefix(systemROCm.HIPFlags[i], deviceLibsFlag)
		sameFiles = isContentSubset(filepath.Join(t.Root, "amdgcn/bitcode"), deviceLibs) &&
			isContentSubset(filepath.Join(t.Root, "include"), filepath.Join(systemROCm.Root, "include"))
	})
	fingerprint := t.computeFingerprint()
	sameCompilers := fingerprint != nil && slices.Equal(fingerprint, systemROCm.computeFingerprint())
	comparisonGroup.Wait()
	return sameCompilers && sameFiles
}

// computeFingerprint identifies the code that the compilers run, independently of their location. It returns nil if a
// compiler is missing.
func (t Toolchain) computeFingerprint() []string {
	var programs, parts []string
	for _, tool := range []string{llvm.CC1, llvm.Clang, llvm.ClangXX, llvm.Hipcc} {
		if t.Tools[tool] == "" {
			return nil
		}
		programs = append(programs, resolveSymlinks(t.Tools[tool]))
	}
	for _, file := range ListDependencies(programs...) {
		switch name, script := filepath.Base(file), readScript(file); {
		case script != "" && !isPathSetupOnly(script, t.Root):
			// The Perl hipcc runs hipcc.pl and hipvars.pm from its directory.
			dir := filepath.Dir(resolveSymlinks(file))
			parts = append(parts, script, readText(dir+"/hipcc.pl"), readText(dir+"/hipvars.pm"))
		case script == "" && compilerName.MatchString(name):
			parts = append(parts, cmp.Or(readBuildID(file), resolveSymlinks(file)))
			if !strings.HasPrefix(name, "lib") {
				for _, config := range globUnder(filepath.Dir(resolveSymlinks(file)), "*.cfg") {
					parts = append(parts, readText(config))
				}
			}
		}
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}

// compilerName distinguishes a compiler's programs and libraries from the system's, such as the C library.
var compilerName = regexp.MustCompile(`(?i)clang|llvm|hipcc`)

// pathSetupPattern matches the parts of a wrapper script that only pass the paths of a ROCm to a compiler.
var pathSetupPattern = regexp.MustCompile(`(?m)^#.*|\\$|\bexport\b|\bexec +"?/[^\s"]+"?|"\$@"|\bHIP_PLATFORM=amd\b|` +
	`--(start|end)-no-unused-arguments|-Wl,--allow-shlib-undefined|` +
	`(\b[A-Z_]+_PATH=|--(rocm|hip|hip-device-lib)-path=|-isystem +|-B)"?<root>[^\s"]*"?`)

func isPathSetupOnly(script, root string) bool {
	script = strings.NewReplacer(`exec "`+root, `exec "/`, "exec "+root, "exec /", root, "<root>").Replace(script)
	return strings.TrimSpace(pathSetupPattern.ReplaceAllString(script, "")) == ""
}

// readBuildID returns the GNU build ID of the binary at path, or "". Editing the binary's RPATH does not change it.
func readBuildID(path string) string {
	binary, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = binary.Close() }()
	var note []byte
	if section := binary.Section(".note.gnu.build-id"); section != nil {
		note, _ = section.Data()
	}
	return string(note)
}

// isContentSubset reports whether the file at path, or each file under it, has the same content at other. It follows
// symbolic links.
func isContentSubset(path, other string) bool {
	var comparePaths func(path, other string, depth int) bool
	comparePaths = func(path, other string, depth int) bool {
		const maxDepth = 16 // symbolic links may form a cycle
		if entries, err := os.ReadDir(path); err == nil {
			return depth < maxDepth && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
				return !comparePaths(filepath.Join(path, entry.Name()), filepath.Join(other, entry.Name()), depth+1)
			})
		}
		a, errA := os.ReadFile(path)
		b, errB := os.ReadFile(other)
		return errA == nil && errB == nil && bytes.Equal(a, b)
	}
	return comparePaths(path, other, 0)
}
