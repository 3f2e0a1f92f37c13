package recipe

import (
	"cmp"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// Compilers describes the compilers that the commands and scripts of a build refer to.
type Compilers struct {
	// Primary is the compiler that the build selects, as written, or "". If there are several, it is the first LLVM
	// one.
	Primary string
	// LLVM is true if the build selects an LLVM compiler explicitly, and not through cc or c++.
	LLVM bool
	// OnlyLLVM is true if the commands compile input that gcc does not support, such as IR.
	OnlyLLVM bool
	// HIP is true if the build needs a ROCm installation.
	HIP bool
	// Family is set if Primary is a program that a plugin declares.
	Family string
	// Tools lists the compilers and LLVM tools that the build refers to, such as clang++-16.
	Tools []string
	// Programs lists every program that the commands and scripts invoke.
	Programs []string
}

var (
	tokenPattern = regexp.MustCompile(`[\w./+@-]+`)
	commentLine  = regexp.MustCompile(`(?m)^\s*#.*$`)
	// nonSelectingLine matches the CMake and Make lines that test or print a compiler name without selecting it.
	nonSelectingLine = regexp.MustCompile(`(?mi)^\s*((message|option|if|elseif)\s*\(|ifn?eq\b).*$`)
	llvmInput        = regexp.MustCompile(`\.(ll|bc|cl)\b`)
	hipHeader        = regexp.MustCompile(`(?m)^\s*#\s*include\s*[<"]hip/`)
	hipLanguage      = regexp.MustCompile(`(?i:project|enable_language)\s*\([^)]*\bHIP\b`)
	hipBuild         = regexp.MustCompile(`\bhipcc\b|\bamdclang|-x ?hip\b|\.hip\b|(?i:find_package\s*\(\s*hip\b)`)
)

func findCompilers(commands, scripts []string, files []project.File, dialects []probe.Dialect) Compilers {
	var c Compilers
	text := commentLine.ReplaceAllString(strings.Join(slices.Concat(commands, scripts), "\n"), "")
	for _, script := range slices.Concat(commands, scripts) {
		c.Programs = append(c.Programs, shell.ListPrograms(script)...)
	}
	tokens := tokenPattern.FindAllString(text, -1)
	selected := tokenPattern.FindAllString(nonSelectingLine.ReplaceAllString(text, ""), -1)
	for _, variable := range []string{"HIPCXX", "CXX", "CC"} {
		if len(scripts) > 0 {
			tokens, selected = append(tokens, os.Getenv(variable)), append(selected, os.Getenv(variable))
		}
	}
	var systemCompiler string // the first gcc, cc or c++
	for _, token := range tokens {
		if c.isSystemCompiler(token) {
			if name := path.Base(token); slices.Contains(selected, token) && !slices.Contains(c.Tools, name) {
				systemCompiler, c.Tools = cmp.Or(systemCompiler, token), append(c.Tools, name)
			}
			continue
		}
		if c.Primary == "" && slices.ContainsFunc(dialects, func(d probe.Dialect) bool { return d.Tool == token }) {
			c.Primary, c.Family = token, token
		}
		tool, _ := llvm.ParseToolName(token)
		// cc, c++ and opt are also common names of directories and variables.
		name := path.Base(token)
		if tool == "" || name == "cc" || name == "c++" || name == llvm.Opt && !slices.Contains(c.Programs, token) {
			continue
		}
		if c.Primary == "" && llvm.IsCompiler(tool) && slices.Contains(selected, token) {
			c.Primary, c.LLVM = token, true
		}
		if !slices.Contains(c.Tools, name) {
			c.Tools = append(c.Tools, name)
		}
	}
	c.HIP = usesHIP(text+" "+c.Primary, files)
	c.OnlyLLVM = slices.ContainsFunc(commands, llvmInput.MatchString)
	if override := c.findCompilerOverride(commands); override != "" && !c.HIP && c.Family == "" {
		c.Primary, c.LLVM = override, false
	} else if !c.HIP {
		c.Primary = cmp.Or(c.Primary, systemCompiler)
	}
	return c
}

// isSystemCompiler reports whether token refers to the program gcc, cc or c++, and not to a directory of that name.
func (c Compilers) isSystemCompiler(token string) bool {
	dir, name := path.Split(token)
	isDefault := name == "cc" || name == "c++"
	if tool, _ := gcc.ParseToolName(name); tool == "" && !isDefault {
		return false
	}
	return path.IsAbs(dir) && path.Base(dir) == "bin" || slices.Contains(c.Programs, token) ||
		dir == "" && !isDefault
}

// compilerSelection matches a command that consists only of a compiler and an optional wrapper name, or the part of a
// command that sets the compiler.
var compilerSelection = regexp.MustCompile(`^(\S+)(?: (?:g?cc|[cg]\+\+)(?:-[\d.]+)?)?$|` +
	`\b(?:CC|CXX|CMAKE_(?:C|CXX)_COMPILER(?::\w+)?)=["']?([\w./+@-]+)`)

// findCompilerOverride returns the gcc, cc or c++ with which commands override the compiler of the scripts, or "".
func (c Compilers) findCompilerOverride(commands []string) (selected string) {
	for _, command := range commands {
		for _, token := range tokenPattern.FindAllString(command, -1) {
			if tool, _ := llvm.ParseToolName(token); llvm.IsCompiler(tool) && !c.isSystemCompiler(token) {
				return ""
			}
		}
		for _, match := range compilerSelection.FindAllStringSubmatch(command, -1) {
			if token := match[1] + match[2]; selected == "" && c.isSystemCompiler(token) {
				selected = token
			}
		}
	}
	return selected
}

// AcceptsAnyCompiler reports whether gcc and clang are interchangeable for the build.
func (c Compilers) AcceptsAnyCompiler() bool { return !c.LLVM && !c.HIP && c.Family == "" }

func usesHIP(build string, files []project.File) bool {
	if strings.Contains(build, "-nogpuinc") || strings.Contains(build, "-cc1") {
		return strings.Contains(build, "hipcc") || strings.Contains(build, "amdclang")
	}
	return hipBuild.MatchString(build) || hipLanguage.MatchString(build) ||
		slices.ContainsFunc(files, func(f project.File) bool { return hipHeader.Match(f.Data) })
}

func isOnPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
