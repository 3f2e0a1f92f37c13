package rocmtest

import (
	_ "embed" // for the launcher's source
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// A Release describes one fake ROCm.
type Release struct {
	// Version is ROCm's version, such as 7.2.0 or 10.1.0a20260823. HIP is HIP's version, such as 7.15.26333.
	Version, HIP string
	// LLVM is the major version of Debian's clang. It must be 16 or later, to read clang.cfg.
	LLVM int
}

var preRelease = regexp.MustCompile(`(a|rc)\d+$`)

// baseVersion returns Version without a nightly or release candidate suffix.
func (r Release) baseVersion() string { return preRelease.ReplaceAllString(r.Version, "") }

func (r Release) debianLLVMDir() string { return fmt.Sprint("/usr/lib/llvm-", r.LLVM) }

func (r Release) resourceDir() string { return fmt.Sprintf("lib/llvm/lib/clang/%d/", r.LLVM) }

// linkLLVMTools returns symbolic links to Debian's tools. Copies would add many megabytes to each test's archives.
func (r Release) linkLLVMTools(names ...string) Files {
	files := Files{}
	for _, name := range names {
		files["lib/llvm/bin/"+name] = Link + r.debianLLVMDir() + "/bin/" + name
	}
	return files
}

// createCompilerFiles returns the LLVM files common to apt and TheRock. Clang is a copy, so that it resolves
// its installation directory to this tree.
func (r Release) createCompilerFiles(tb testing.TB) Files {
	tb.Helper()
	clang, systemResourceDir := fmt.Sprint("clang-", r.LLVM), findSystemPath(tb, r.debianLLVMDir()+"/lib/clang/*/include")
	return Files{
		clang:         readSystemFile(tb, r.debianLLVMDir()+"/bin/clang"),
		"clang":       Link + clang,
		"clang++":     Link + "clang",
		"amdllvm":     compileLauncher(tb, ""),
		"amdclang":    Link + "amdllvm",
		"amdclang++":  Link + "amdllvm",
		"rocm.cfg":    "-Wl,--enable-new-dtags\n--rocm-path='<CFGDIR>/../../..'\n-frtlib-add-rpath\n",
		"clang.cfg":   Link + "rocm.cfg",
		"clang++.cfg": Link + "rocm.cfg",
	}.AddPrefix("lib/llvm/bin/").MergeFiles(r.linkLLVMTools("lld", "ld.lld", "clang-offload-bundler", "opt",
		"llvm-link"), Files{
		"llvm":                        Link + "lib/llvm",
		r.resourceDir() + "include":   Link + systemResourceDir,
		r.resourceDir() + "lib/linux": Link + filepath.Join(systemResourceDir, "../lib/linux"),
	})
}

var debianClang = regexp.MustCompile(`(/clang(?:\+\+)?)-\d+"`)

// createHipccFiles returns Debian's Perl hipcc, patched to search for clang where AMD's does.
func createHipccFiles(tb testing.TB) Files {
	tb.Helper()
	files := Files{}
	for _, name := range []string{"hipcc", "hipcc.pl", "hipconfig", "hipconfig.pl", "hipvars.pm"} {
		text := debianClang.ReplaceAllString(readSystemFile(tb, "/usr/bin/"+name), `$1"`)
		files["bin/"+name] = strings.NewReplacer(
			"$ROCM_PATH/llvm/bin", "$ROCM_PATH/lib/llvm/bin",
			`// "/opt/rocm"`, "// $HIP_PATH",
			`version ([0-9\.]*)`, "version ([0-9]*)", // from clang 16, only the major version names the resource directory
		).Replace(text)
	}
	return files
}

// cmakePackage is a relocatable form of HIP's CMake packages. Debian's versions hard-code the prefix /usr.
const cmakePackage = `get_filename_component(_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET %[1]s::device)
  add_library(%[1]s::host INTERFACE IMPORTED)
  set_target_properties(%[1]s::host PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1
    INTERFACE_INCLUDE_DIRECTORIES "${_root}/include"
    INTERFACE_LINK_LIBRARIES "${_root}/lib/libamdhip64.so")
  add_library(%[1]s::device INTERFACE IMPORTED)
  set_target_properties(%[1]s::device PROPERTIES
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip>"
    INTERFACE_LINK_OPTIONS --hip-link
    INTERFACE_LINK_LIBRARIES %[1]s::host)
endif()
`

// createHIPHeaders returns copies of Debian's headers, patched to define the version r.HIP.
func (r Release) createHIPHeaders(tb testing.TB) Files {
	tb.Helper()
	files, version := readSystemTree(tb, "/usr/include/hip").AddPrefix("include/hip/"), ""
	for i, number := range strings.Split(r.HIP, ".") {
		macro := "HIP_VERSION_" + []string{"MAJOR", "MINOR", "PATCH"}[i]
		const header = "include/hip/hip_version.h"
		definition := regexp.MustCompile(`#define ` + macro + ` .*`)
		files[header] = definition.ReplaceAllString(files[header], "#define "+macro+" "+number)
		version += macro + "=" + number + "\n"
	}
	return files.MergeFiles(Files{"share/hip/version": version, "bin/.hipVersion": version})
}

func createHIPRuntime(tb testing.TB) Files {
	tb.Helper()
	return Files{
		"lib/libamdhip64.so":             Link + findSystemPath(tb, "/usr/lib/*/libamdhip64.so"),
		"lib/cmake/hip/hip-config.cmake": fmt.Sprintf(cmakePackage, "hip"),
		"lib/cmake/hip-lang/hip-lang-config.cmake": fmt.Sprintf(cmakePackage, "hip-lang") +
			"set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)\n",
	}
}

func readDeviceLibs(tb testing.TB) Files {
	tb.Helper()
	return readSystemTree(tb, "/usr/lib/*/amdgcn/bitcode").AddPrefix("amdgcn/bitcode/")
}

//go:embed testdata/launcher.c
var launcherSource string

// launchers caches the compiled launchers by target.
var launchers sync.Map

// compileLauncher returns a program that runs target, which is relative to the program's directory. If target is "",
// the program behaves as amdllvm.
func compileLauncher(tb testing.TB, target string) string {
	tb.Helper()
	if program, ok := launchers.Load(target); ok {
		return program.(string)
	}
	path := filepath.Join(tb.TempDir(), "launcher")
	cmd := exec.CommandContext(tb.Context(), "gcc", fmt.Sprintf("-DTARGET=%q", target), "-o", path, "-xc", "-")
	cmd.Stdin = strings.NewReader(launcherSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		requireInstalled(tb, fmt.Errorf("gcc: %w: %s", err, out))
	}
	program := readSystemFile(tb, path)
	launchers.Store(target, program)
	return program
}
