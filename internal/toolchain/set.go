package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// ErrMissing indicates that a compiler that a repro needs is not installed.
var ErrMissing = errors.New("a compiler is missing")

// NewMissingError returns an error that matches ErrMissing, with the given message and hint.
func NewMissingError(message, hintText string) error {
	return hint.WrapError(missingError(message), hintText)
}

type missingError string

func (e missingError) Error() string        { return string(e) }
func (e missingError) Is(target error) bool { return target == ErrMissing }

// InstallHint is the hint for a missing toolchain.
const InstallHint = "install one (rbisect toolchain install rocm-6.4.1, or apt install clang hipcc), " +
	"or add the parent of its directory to RBISECT_TOOLCHAIN_PATH"

// A Set contains toolchains with distinct names.
type Set struct {
	// mu guards all. Once a run has started, only Add modifies it.
	mu  sync.RWMutex
	all []Toolchain
	// Dialects has an entry for each plugin's family, even for one with no toolchain on this machine.
	Dialects []probe.Dialect
	// IsRemote is set if the toolchains are on a cluster's workers.
	IsRemote bool
}

// DiscoverToolchains finds the toolchains inside directories, and then those of ROCM_PATH, /opt/rocm* and PATH. If two
// have the same name, the first takes precedence.
func DiscoverToolchains(directories []string) *Set {
	s := &Set{}
	for _, root := range ListEntries(directories) {
		if t, ok := DescribeInstallation(root); ok {
			s.Add(t)
		}
	}
	roots, _ := filepath.Glob("/opt/rocm*")
	for _, root := range slices.Concat([]string{os.Getenv("ROCM_PATH")}, roots) {
		if root != "" && resolveSymlinks(root) != systemRoot {
			// TheRock's system packages install each release in /opt/rocm/core-X.Y.
			for _, dir := range slices.Insert(globUnder(root, "core-[0-9]*"), 0, root) {
				s.addRoot(dir)
			}
		}
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name := entry.Name()
			if filepath.IsAbs(dir) && strings.HasPrefix(name, gcc.GCC) {
				s.addGCC(filepath.Join(dir, name))
			}
			mayBeCompiler := strings.Contains(name, "clang") || strings.HasPrefix(name, "llc") || name == llvm.Hipcc
			if !filepath.IsAbs(dir) || !mayBeCompiler {
				continue
			}
			if tool, _ := llvm.ParseToolName(name); llvm.IsCompiler(tool) && tool != llvm.ClangXX {
				s.addProgram(filepath.Join(dir, name))
			}
		}
	}
	s.shareSystemHIP()
	s.markDuplicates()
	return s
}

// ListEntries returns the absolute paths of the entries of directories, except hidden ones.
func ListEntries(directories []string) []string {
	var paths []string
	for _, directory := range directories {
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			path, err := filepath.Abs(filepath.Join(directory, entry.Name()))
			if err == nil && !strings.HasPrefix(entry.Name(), ".") {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// shareSystemHIP copies the paths of a distribution's ROCm to its other clang toolchains, which do not detect them.
func (s *Set) shareSystemHIP() {
	systemIndex := slices.IndexFunc(s.all, func(t Toolchain) bool { return t.Family == ROCm && t.Root == systemRoot })
	for i, t := range s.all {
		if systemIndex >= 0 && t.Family == Clang && strings.HasPrefix(t.Root, systemRoot) {
			s.all[i].HIPFlags, s.all[i].HIPLangDir = s.all[systemIndex].HIPFlags, s.all[systemIndex].HIPLangDir
		}
	}
}

// Add adds t unless the set has a toolchain with its name, and returns the toolchain with that name.
func (s *Set) Add(t Toolchain) Toolchain {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all,
		func(existingToolchain Toolchain) bool { return existingToolchain.Name == t.Name }); i >= 0 {
		return s.all[i]
	}
	s.all = append(s.all, t)
	return t
}

func (s *Set) addRoot(root string) (Toolchain, bool) {
	root, _ = filepath.Abs(root)
	root = resolveInstallationRoot(resolveSymlinks(root))
	hasRoot := func(t Toolchain) bool { return t.Family != GCC && resolveSymlinks(t.Root) == root }
	if i := slices.IndexFunc(s.all, hasRoot); i >= 0 {
		return s.all[i], true
	}
	t, ok := DescribeRoot(root)
	if !ok {
		return t, false
	}
	return s.Add(t), true
}

// addGCC adds the gcc toolchain that program belongs to, if there is one.
func (s *Set) addGCC(program string) (Toolchain, bool) {
	t, ok := describeGCCProgram(program)
	if !ok {
		return t, false
	}
	isOwner := func(t Toolchain) bool { return t.Family == GCC && t.containsProgram(program) }
	if i := slices.IndexFunc(s.all, isOwner); i >= 0 {
		return s.all[i], true
	}
	return s.Add(t), true
}

// addProgram adds the toolchain that the compiler program belongs to.
func (s *Set) addProgram(program string) (Toolchain, bool) {
	if !isProgram(program) {
		return Toolchain{}, false
	}
	if realGCCName.MatchString(filepath.Base(resolveSymlinks(program))) {
		return s.addGCC(program)
	}
	name, realName := filepath.Base(program), filepath.Base(resolveSymlinks(program))
	if realName == "ccache" && !strings.Contains(name, llvm.Clang) {
		return Toolchain{}, false // ccache runs the next program with that name on PATH
	}
	if root := resolveConsoleScript(program); root != "" {
		return s.addRoot(root)
	}
	tool, _ := llvm.ParseToolName(program)
	isROCm := tool == llvm.Hipcc || strings.HasPrefix(filepath.Base(program), "amd")
	for _, t := range s.all {
		// A distribution's ROCm shares its clang with the clang toolchain of that version.
		if t.containsProgram(program) && (t.Root != systemRoot || t.Family != ROCm || isROCm) {
			return t, true
		}
	}
	if !isROCm {
		return s.Add(describeClangProgram(program)), true
	}
	if resolveSymlinks(program) == "/usr/bin/hipcc" {
		t, ok := describeSystemROCm()
		return s.Add(t), ok
	}
	root := filepath.Dir(filepath.Dir(resolveSymlinks(program)))
	return s.addRoot(strings.TrimSuffix(strings.TrimSuffix(root, "/llvm"), "/lib"))
}

// Get returns the toolchain with exactly this name.
func (s *Set) Get(name string) (Toolchain, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := slices.IndexFunc(s.all, func(t Toolchain) bool { return t.Name == name }); i >= 0 {
		return s.all[i], true
	}
	return Toolchain{}, false
}

// ResolveName returns the toolchain for name, which is a toolchain's name or the path of its directory or compiler.
func (s *Set) ResolveName(name string) (Toolchain, error) {
	if t, ok := s.Get(name); ok {
		return t, nil
	}
	i := slices.IndexFunc(s.all, func(t Toolchain) bool { return t.Root == name || t.containsProgram(name) })
	if s.IsRemote && filepath.IsAbs(name) && i >= 0 {
		return s.all[i], nil
	} else if strings.ContainsRune(name, filepath.Separator) && !s.IsRemote {
		if t, ok := s.addPath(name); ok {
			return t, nil
		}
	}
	var names []string
	for _, t := range s.ListFamily("") {
		names = append(names, t.Name)
	}
	if s.IsRemote {
		return Toolchain{}, NewMissingError(fmt.Sprintf("no worker has a toolchain %q", name),
			"the cluster has "+cmp.Or(english.JoinAnd(names), "none"))
	} else if len(names) == 0 {
		return Toolchain{}, NewMissingError(fmt.Sprintf("there is no toolchain %q, and no other was found", name),
			InstallHint)
	}
	return Toolchain{}, NewMissingError(fmt.Sprintf("there is no toolchain %q", name),
		"this machine has "+english.JoinAnd(names)+"; rbisect toolchain install fetches others")
}

// addPath adds and returns the toolchain at path. If another toolchain has its default name, it is named by its root.
func (s *Set) addPath(path string) (Toolchain, bool) {
	path, _ = filepath.Abs(path)
	scratchSet := &Set{}
	t, ok := scratchSet.addProgram(path)
	if !ok {
		if t, ok = scratchSet.addRoot(path); !ok {
			return t, false
		}
	}
	isSame := func(existingToolchain Toolchain) bool {
		isSameRoot := existingToolchain.Family == t.Family &&
			resolveSymlinks(existingToolchain.Root) == resolveSymlinks(t.Root)
		return isSameRoot && existingToolchain.Version == t.Version ||
			t.Family == GCC && existingToolchain.Family == GCC && existingToolchain.containsProgram(path) ||
			t.Family == Clang && existingToolchain.Root != systemRoot && existingToolchain.containsProgram(path)
	}
	if i := slices.IndexFunc(s.all, isSame); i >= 0 {
		return s.all[i], true
	}
	if _, isNameUsed := s.Get(t.Name); isNameUsed {
		t.Name = t.Root
	}
	return s.Add(t), true
}

// ListFamily returns the toolchains of family, or all toolchains if family is "", oldest first. It omits compilers that
// were built from source.
func (s *Set) ListFamily(family string) []Toolchain {
	s.mu.RLock()
	defer s.mu.RUnlock()
	members := slices.DeleteFunc(slices.Clone(s.all), func(t Toolchain) bool {
		return family != "" && t.Family != family || t.Built != ""
	})
	slices.SortFunc(members, Compare)
	return members
}

// FindDefault returns the toolchain of family that a build would use by default if it invoked program.
func (s *Set) FindDefault(family, program string) (Toolchain, bool) {
	candidates := []string{program}
	switch family {
	case ROCm:
		rocmPath := cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm")
		candidates = append(candidates, filepath.Join(rocmPath, "bin/hipcc"), llvm.Hipcc)
	case Clang:
		candidates = append(candidates, llvm.Clang)
	case GCC:
		candidates = append(candidates, "c++", gcc.GCC)
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		isOwner := func(t Toolchain) bool { return t.Family == family && t.containsProgram(path) }
		if i := slices.IndexFunc(s.all, isOwner); i >= 0 {
			return s.all[i], true
		}
		if family != ROCm {
			continue
		}
		if t, ok := s.resolveROCm(path); ok {
			return t, true
		}
	}
	return Toolchain{}, false
}

// resolveROCm returns the ROCm for a program that belongs to no toolchain in the set. program is a wheel's console
// script, or is part of a second installation of a release.
func (s *Set) resolveROCm(program string) (Toolchain, bool) {
	t, ok := new(Set).addProgram(program)
	if !ok || t.Family != ROCm {
		return Toolchain{}, false
	}
	sameRoot := func(existingToolchain Toolchain) bool {
		return existingToolchain.Family == ROCm && resolveSymlinks(existingToolchain.Root) == t.Root
	}
	if i := slices.IndexFunc(s.all, sameRoot); i >= 0 {
		return s.all[i], true
	}
	return s.Get(t.Name)
}
