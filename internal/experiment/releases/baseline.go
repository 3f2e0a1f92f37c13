package releases

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Request holds the user's and the build's constraints on the baseline toolchain.
type Request struct {
	// Name is the value of --toolchain.
	Name      string
	Compilers recipe.Compilers
	Project   *project.Project
	// HasUserCommands is set if the user specified the build command or a script.
	HasUserCommands bool
	// OnlySources is set if the repro is source files with no command, in which case rbisect has chosen clang.
	OnlySources bool
	// Untrusted prevents the repro from selecting a local compiler by its path.
	Untrusted bool
}

// Candidates are the installed toolchains to try as the baseline, in order.
type Candidates struct {
	Installed []toolchain.Toolchain
	// Pinned is true if the user or the build specifies the toolchain, which is then the only candidate.
	Pinned bool
}

// SelectCandidates selects the toolchains that may be the baseline for request.
func (s *Selection) SelectCandidates(request Request) (Candidates, error) {
	namedCompiler := request.Compilers.Primary
	if request.Untrusted && namedCompiler != "" {
		namedCompiler = filepath.Base(namedCompiler)
	}
	if t, isPinned, err := s.findPinned(request.Name, namedCompiler); isPinned || err != nil {
		return Candidates{Installed: []toolchain.Toolchain{t}, Pinned: true}, err
	}
	familyName, all := s.listByFamily(request, namedCompiler)
	switch {
	case len(all) > 1:
		all = slices.DeleteFunc(all, func(t toolchain.Toolchain) bool { return t.Name == s.Fix })
	case len(all)+len(s.Ranges) > 0:
	case request.maySupplyCompiler():
		all = []toolchain.Toolchain{{}}
	default:
		return Candidates{}, s.newMissingError(familyName, request.Compilers.Family != "")
	}
	return Candidates{Installed: all}, nil
}

// findPinned returns the toolchain called name, or else the toolchain of compiler if its file name has a version.
func (s *Selection) findPinned(name, compiler string) (_ toolchain.Toolchain, isPinned bool, err error) {
	if name != "" {
		t, err := s.Toolchains.ResolveName(name)
		return t, true, err
	}
	version, isPath := family.IdentifyTool(compiler).Version, filepath.IsAbs(compiler)
	familyName := toolchain.Clang
	if isGCC(compiler) {
		familyName = toolchain.GCC
	}
	if version == "" {
		return toolchain.Toolchain{}, false, nil
	} else if t, ok := s.Toolchains.Get(familyName + "-" + version); ok && !isPath {
		return t, true, nil
	}
	switch t, err := s.Toolchains.ResolveName(compiler); {
	case err == nil || isPath:
		return t, err == nil, nil
	case s.Toolchains.IsRemote:
		return t, false, err
	}
	return toolchain.Toolchain{}, false, toolchain.NewMissingError(
		fmt.Sprintf("the build needs %s, which is not installed", compiler),
		"install it, or pick another with --toolchain; rbisect toolchain list shows what is installed")
}

func isGCC(compiler string) bool {
	tool, _ := gcc.ParseToolName(compiler)
	return tool != ""
}

// listByFamily returns the build's family and its toolchains: the build's default first, then the others, newest first.
// If the build accepts both gcc and clang, the toolchains of the other family follow.
func (s *Selection) listByFamily(request Request, compiler string) (string, []toolchain.Toolchain) {
	familyName := s.selectFamily(request.Compilers, compiler)
	defaultToolchain, hasDefault := s.Toolchains.FindDefault(familyName, cmp.Or(compiler, "c++"))
	if filepath.IsAbs(compiler) && request.Project.NewMirror("/mirror").RedirectPaths(compiler) == compiler {
		if t, err := s.Toolchains.ResolveName(compiler); err == nil {
			defaultToolchain, hasDefault, familyName = t, true, t.Family
		}
	}
	all, _ := s.listRequested() // ResolveRanges has validated the toolchain names
	if len(all)+len(s.Ranges) > 0 {
		// With a ROCm toolchain, a build that invokes gcc would only run the system's gcc again.
		isRedundant := func(t toolchain.Toolchain) bool { return t.Family == toolchain.ROCm && isGCC(compiler) }
		all = slices.DeleteFunc(all, isRedundant)
		return familyName, orderNewestFirst(all, defaultToolchain, hasDefault)
	}
	families := []string{familyName}
	switch acceptsAnyFamily := request.Compilers.AcceptsAnyCompiler(); {
	case familyName == toolchain.GCC:
		families = append(families, toolchain.Clang)
	case familyName == toolchain.Clang && (acceptsAnyFamily || request.OnlySources && !request.Compilers.OnlyLLVM):
		families = append(families, toolchain.GCC)
	}
	for i, name := range families {
		if i > 0 {
			defaultToolchain, hasDefault = s.Toolchains.FindDefault(name, name)
		}
		members := s.Toolchains.ListFamily(name)
		if len(members) == 0 && name == toolchain.Clang && !isGCC(compiler) {
			members = s.Toolchains.ListFamily(toolchain.ROCm) // every ROCm release includes clang
		}
		all = append(all, orderNewestFirst(members, defaultToolchain, hasDefault)...)
	}
	return familyName, all
}

// selectFamily returns the family of the compiler that the build would use.
func (s *Selection) selectFamily(compilers recipe.Compilers, namedCompiler string) string {
	switch {
	case compilers.Family != "":
		return compilers.Family
	case compilers.HIP:
		return toolchain.ROCm
	case compilers.LLVM:
		return toolchain.Clang
	case isGCC(namedCompiler):
		return toolchain.GCC
	}
	// The build uses the system's default compiler, so --toolchains and Fix may determine the family.
	requestedToolchains, _ := s.listRequested()
	for _, r := range slices.Concat(s.Ranges...) {
		requestedToolchains = append(requestedToolchains, toolchain.Toolchain{Family: r.Family})
	}
	if fix, ok := s.Toolchains.Get(s.Fix); ok {
		requestedToolchains = append(requestedToolchains, fix)
	}
	if len(requestedToolchains) == 0 && !s.Toolchains.IsClang(cmp.Or(namedCompiler, "c++")) {
		requestedToolchains = s.Toolchains.ListFamily(toolchain.GCC)
	}
	if slices.ContainsFunc(requestedToolchains, func(t toolchain.Toolchain) bool { return t.Family == toolchain.GCC }) {
		return toolchain.GCC
	}
	return toolchain.Clang
}

// orderNewestFirst reverses all, which is sorted oldest first. If hasDefault is set, it moves preferredToolchain to the
// front.
func orderNewestFirst(
	all []toolchain.Toolchain, preferredToolchain toolchain.Toolchain, hasDefault bool,
) []toolchain.Toolchain {
	slices.Reverse(all)
	if hasDefault {
		all = slices.DeleteFunc(all, func(t toolchain.Toolchain) bool { return t.Name == preferredToolchain.Name })
		all = slices.Insert(all, 0, preferredToolchain)
	}
	return toolchain.RemoveDuplicates(all, preferredToolchain)
}

// maySupplyCompiler reports whether the user's commands may run without any installed toolchain.
func (r Request) maySupplyCompiler() bool {
	namedCompiler := r.Compilers.Primary
	inProject := strings.Contains(namedCompiler, "/") &&
		(!filepath.IsAbs(namedCompiler) || files.ContainsPath(r.Project.OriginalReproDir, namedCompiler))
	return r.HasUserCommands && (namedCompiler == "" || inProject)
}

func (s *Selection) newMissingError(familyName string, isPluginFamily bool) error {
	switch {
	case s.Toolchains.IsRemote:
		return toolchain.NewMissingError(fmt.Sprintf("the repro needs %s, and no worker has it", familyName),
			"rbisect cluster status shows the workers and their toolchains")
	case isPluginFamily:
		return toolchain.NewMissingError(fmt.Sprintf("the repro needs %s, and none was found", familyName),
			"put it on PATH, or add the parent of its directory to RBISECT_TOOLCHAIN_PATH")
	case familyName == toolchain.GCC:
		return toolchain.NewMissingError("the repro needs gcc, and none was found",
			"install one (apt install g++, or rbisect toolchain install gcc-13)")
	case familyName == toolchain.ROCm:
		return toolchain.NewMissingError("the repro needs ROCm, and none was found", toolchain.InstallHint)
	}
	return toolchain.NewMissingError("the repro needs clang, and none was found", toolchain.InstallHint)
}

// IterateBaselines yields each candidate, and then the newest and oldest release of each range, without duplicates. It
// fetches a release only when the iteration reaches it, and locks it against eviction until Close.
func (s *Selection) IterateBaselines(ctx context.Context, candidates Candidates) iter.Seq[toolchain.Toolchain] {
	return func(yield func(toolchain.Toolchain) bool) {
		seenNames := map[string]bool{}
		yieldOnce := func(t toolchain.Toolchain) bool {
			isNew := !seenNames[t.Name]
			seenNames[t.Name] = true
			return !isNew || yield(t)
		}
		for _, t := range candidates.Installed {
			if !yieldOnce(t) {
				return
			}
		}
		if candidates.Pinned {
			return
		}
		for _, oldestFirst := range s.Ranges {
			newestFirst := slices.Clone(oldestFirst)
			slices.Reverse(newestFirst)
			for _, releases := range []Range{newestFirst, oldestFirst} {
				if t, ok := s.acquireFirst(ctx, releases); ok && !yieldOnce(t) {
					return
				}
			}
		}
	}
}

// acquireFirst returns the first of releases that is installed or can be fetched. It tries at most maxAttempts.
func (s *Selection) acquireFirst(ctx context.Context, releases Range) (toolchain.Toolchain, bool) {
	const maxAttempts = 3
	for _, r := range releases[:min(len(releases), maxAttempts)] {
		if unlock, err := s.AcquireToolchain(ctx, r.Name); err == nil {
			s.unlockFuncs = append(s.unlockFuncs, unlock)
			return s.Toolchains.Get(r.Name)
		}
	}
	return toolchain.Toolchain{}, false
}
