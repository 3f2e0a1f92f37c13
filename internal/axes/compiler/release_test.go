package compiler

import (
	"strings"
	"testing"
)

func TestListRevisions(t *testing.T) {
	const hash, patchHash = "f58b06dce1f9c15707c5f808fd002e18c2accf7e", "440716f8b87be9d8e20ed910e10e5b6d14d57cf6"
	const amd = "AMD clang version 22.0.0git (https://github.com/ROCm/llvm-project "
	for _, c := range []struct{ versionOutput, rocmVersion, expected string }{
		{amd + "roc-7.2.0 26014 " + hash + ")", "7.2.0", hash + " rocm-7.2.0 therock-7.2.0 therock-7.2"},
		{amd + hash + "+PATCHED:" + patchHash + ")", "", hash},
		{"Debian clang version 15.0.6\nInstalledDir: /nix/" + hash + "/bin", "5.2.3", "llvmorg-15.0.6"},
		{"Ubuntu clang version 19.1.7 (++20250114103320+cd708029e0b2-1~exp1)", "", "cd708029e0b2 llvmorg-19.1.7"},
		{"clang version 21.0.0git", "", ""},
		{"LLVM (http://llvm.org/):\n  LLVM version 18.1.0-rc2\n", "", "llvmorg-18.1.0-rc2"},
		{"gcc (Debian 12.2.0-14) 12.2.0\n", "", "releases/gcc-12.2.0"},
	} {
		if actual := strings.Join(ListRevisions(c.versionOutput, c.rocmVersion), " "); actual != c.expected {
			t.Errorf("%q: got %q, expected %q", c.versionOutput, actual, c.expected)
		}
	}
}

func TestFindTargets(t *testing.T) {
	for text, expected := range map[string]string{
		"clang -c t.c -march=native":                          "",
		"clang --offload-arch=gfx90a --offload-arch=sm_80":    "AMDGPU NVPTX",
		"llc -mtriple=amdgcn-amd-amdhsa":                      "AMDGPU",
		"clang --target=aarch64-linux-gnu -march=armv8.2-a":   "AArch64",
		"clang -cc1 -triple thumbv7em-none-eabi":              "ARM",
		"llc t.ll\ntarget triple = \"riscv64-unknown-linux\"": "RISCV",
	} {
		if actual := strings.Join(FindTargets(text), " "); actual != expected {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
}
