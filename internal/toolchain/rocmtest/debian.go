package rocmtest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var hipVersionPart = regexp.MustCompile(`HIP_VERSION_(?:MAJOR|MINOR)=(\d+)`)

// CopyDebianROCm returns the system's ROCm relocated to root, as a user would unpack it next to other releases. Wrapper
// scripts pass root to the compilers, and the version has the patch level 3.
func CopyDebianROCm(tb testing.TB, root string) Files {
	tb.Helper()
	hip := readSystemFile(tb, "/usr/share/hip/version")
	clang := debianClang.FindString(readSystemFile(tb, "/usr/bin/hipcc.pl"))
	version := hipVersionPart.FindAllStringSubmatch(hip, 2)
	if clang == "" || len(version) < 2 {
		requireInstalled(tb, errors.New("this machine's hipcc is not Debian's"))
	}
	major := strings.Trim(clang, `/clang+-"`)
	debianLLVMDir := "/usr/lib/llvm-" + major
	files := Files{
		".info/version":     version[0][1] + "." + version[1][1] + ".3",
		"share/hip/version": hip,
		"bin/hipcc": fmt.Sprintf("#!/bin/sh\nexport ROCM_PATH=%q HIP_PATH=%[1]q HIP_CLANG_PATH=\"%[1]s/bin\"\n"+
			"exec \"%[1]s/libexec/hipcc\" \"$@\"\n", root),
		"bin/clang++-" + major: Link + "amdclang++",
		"llvm/bin/clang":       readSystemFile(tb, debianLLVMDir+"/bin/clang"),
		"llvm/bin/clang++":     Link + "clang",
		"llvm/lib":             Link + debianLLVMDir + "/lib",
	}
	for _, name := range []string{"lld", "clang-offload-bundler"} {
		files["llvm/bin/"+name] = Link + debianLLVMDir + "/bin/" + name
	}
	for _, name := range []string{"hipcc", "hipcc.pl", "hipvars.pm"} {
		files["libexec/"+name] = readSystemFile(tb, "/usr/bin/"+name)
	}
	for _, name := range []string{"clang", "clang++"} {
		files["bin/amd"+name] = fmt.Sprintf("#!/bin/sh\nexec \"%s/llvm/bin/%s\" --start-no-unused-arguments "+
			"--rocm-path=%[1]q \\\n  -isystem \"%[1]s/include\" --end-no-unused-arguments \"$@\"\n", root, name)
	}
	return files.MergeFiles(readDeviceLibs(tb), readSystemTree(tb, "/usr/include/hip").AddPrefix("include/hip/"))
}
