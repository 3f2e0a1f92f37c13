package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

const (
	// systemRoot is the installation prefix of a Linux distribution's ROCm.
	systemRoot     = "/usr"
	deviceLibsFlag = "--hip-device-lib-path="
)

// DescribeRoot describes the toolchain installed in root, or the one that root redirects to.
func DescribeRoot(root string) (Toolchain, bool) {
	root = resolveInstallationRoot(root)
	var llvmDirs []string
	for _, dir := range []string{"llvm/bin", "lib/llvm/bin", "dcc/bin", "bin"} {
		if dir = filepath.Join(root, dir); exists(dir) {
			llvmDirs = append(llvmDirs, dir)
		}
	}
	bin := []string{filepath.Join(root, "bin"), filepath.Join(root, "hip/bin")}
	t := Toolchain{Family: Clang, Root: root, BinDirs: llvmDirs, Version: readLLVMVersion(root), Tools: map[string]string{
		llvm.Hipcc:   findProgram(bin, "hipcc"),
		llvm.Clang:   cmp.Or(findProgram(bin, "amdclang"), findProgram(llvmDirs, "clang", "clang++")),
		llvm.ClangXX: cmp.Or(findProgram(bin, "amdclang++"), findProgram(llvmDirs, "clang++", "clang")),
		llvm.CC1:     findProgram(llvmDirs, "clang", "clang++"),
		llvm.LLC:     findProgram(llvmDirs, "llc"),
		llvm.Opt:     findProgram(llvmDirs, "opt"),
	}}
	maps.DeleteFunc(t.Tools, func(_, program string) bool { return program == "" })

	isROCm := exists(filepath.Join(root, ".info/version"))
	if gccToolchain, ok := describeGCCRoot(root); ok && len(t.Tools) == 0 && !isROCm {
		return gccToolchain, true
	}
	if isROCm || findProgram(bin, "hipcc", "amdclang++", "amdclang") != "" {
		t.Family, t.Version = ROCm, readROCmVersion(root)
		t.Env = []string{"ROCM_PATH=" + root, "HIP_PATH=" + root, "HIP_PLATFORM=amd"}
		if deviceLibDir := filepath.Join(root, "lib/llvm/amdgcn/bitcode"); exists(deviceLibDir) &&
			!exists(filepath.Join(root, "amdgcn")) {
			// A wheel cannot contain the symbolic link through which clang finds the device libraries from ROCM_PATH.
			t.Env = append(t.Env, "HIP_DEVICE_LIB_PATH="+deviceLibDir)
		}
		if coreDir := findSiblingWheel(root, develWheel, coreWheel); coreDir != "" {
			t.BinDirs = append(t.BinDirs, filepath.Join(coreDir, "lib/llvm/bin"), filepath.Join(coreDir, "bin"))
		}
		if includeDir := filepath.Join(root, "include"); exists("/usr/include/hip") && exists(includeDir+"/hip") {
			// Clang searches a ROCm's headers after the system's, and would otherwise include the system's HIP headers.
			t.HIPFlags = []string{"-isystem", includeDir}
			t.Env = append(t.Env, "CPLUS_INCLUDE_PATH="+prependPath(includeDir, os.Getenv("CPLUS_INCLUDE_PATH")))
		}
	}
	t.Version = cmp.Or(t.Version, versionNumber.FindString(filepath.Base(root)))
	t.Name = strings.TrimSuffix(t.Family+"-"+t.Version, "-")
	return t, len(t.Tools) > 0
}

func prependPath(dir, pathList string) string {
	return strings.TrimSuffix(dir+string(os.PathListSeparator)+pathList, string(os.PathListSeparator))
}

// llvmTools are the tools that describeClangProgram searches for.
var llvmTools = []string{
	llvm.Clang, llvm.ClangXX, llvm.LLC, llvm.Opt, "llvm-extract", "llvm-reduce", "llvm-dis", "llvm-link",
}

// describeClangProgram describes the clang toolchain that program belongs to. program may be a symbolic link.
func describeClangProgram(program string) Toolchain {
	_, suffix := llvm.ParseToolName(program)
	dir, realDir := filepath.Dir(program), filepath.Dir(resolveSymlinks(program))
	t := Toolchain{Family: Clang, Root: filepath.Dir(realDir), Tools: map[string]string{}}
	// If several versions share a directory, only the suffix distinguishes them.
	isSharedDir := suffix != "" && realDir == resolveSymlinks(dir) || realDir == "/usr/bin"
	if tool, _ := llvm.ParseToolName(resolveSymlinks(program)); tool != "" && !isSharedDir {
		t.BinDirs = []string{realDir}
	}
	for _, tool := range llvmTools {
		// Prefer the tool in program's directory, unless it belongs to another toolchain.
		selectedPath := findProgram([]string{dir}, strings.TrimSuffix(tool+"-"+suffix, "-"))
		bundledPath := findProgram(t.BinDirs, tool)
		isBundled := selectedPath != "" && resolveSymlinks(selectedPath) == resolveSymlinks(bundledPath)
		if bundledPath != "" && !isBundled && filepath.Base(selectedPath) != filepath.Base(program) {
			selectedPath = bundledPath
		}
		if selectedPath != "" {
			t.Tools[tool] = selectedPath
		}
	}
	if cc1 := cmp.Or(t.Tools[llvm.Clang], t.Tools[llvm.ClangXX]); cc1 != "" {
		t.Tools[llvm.CC1] = cc1
	}
	t.Version = cmp.Or(suffix, readLLVMVersion(t.Root))
	t.Name = strings.TrimSuffix(Clang+"-"+t.Version, "-")
	return t
}

var packagedClang = regexp.MustCompile(`(?:clang\+\+-|/usr/lib/llvm-)(\d+)`)

// describeSystemROCm describes the ROCm that a Linux distribution has installed in /usr. Its hipcc references the
// matching clang.
func describeSystemROCm() (Toolchain, bool) {
	const root, hipcc = systemRoot, "/usr/bin/hipcc"
	if resolveSymlinks(hipcc) != hipcc || !isProgram(hipcc) {
		return Toolchain{}, false
	}
	t := Toolchain{Tools: map[string]string{}}
	for _, file := range []string{hipcc + ".pl", hipcc} {
		text, _ := os.ReadFile(file)
		if match := packagedClang.FindSubmatch(text); match != nil && isProgram("/usr/bin/clang++-"+string(match[1])) {
			t = describeClangProgram("/usr/bin/clang++-" + string(match[1]))
			break
		}
	}
	t.HIPFlags = []string{"--rocm-path=" + root, "--hip-version=" + readHIPVersion(root, 3)}
	for _, pattern := range []string{t.Root + "/lib/clang/*/amdgcn/bitcode", "/usr/lib/*/amdgcn/bitcode"} {
		if dirs, _ := filepath.Glob(pattern); len(dirs) > 0 {
			t.HIPFlags = append(t.HIPFlags, deviceLibsFlag+dirs[0])
			break
		}
	}
	if dirs, _ := filepath.Glob("/usr/lib/*/cmake/hip-lang"); len(dirs) > 0 {
		t.HIPLangDir = dirs[0]
	}
	t.Tools[llvm.Hipcc], t.Family, t.Root, t.Version = hipcc, ROCm, root, readROCmVersion(root)
	t.Name = strings.TrimSuffix(ROCm+"-"+t.Version, "-")
	t.Env = []string{"HIP_PLATFORM=amd"}
	return t, true
}
