package toolchain

import (
	"path/filepath"
	"testing"
)

func TestVersionOrder(t *testing.T) {
	versions := []string{
		"7.0.0rc20250704", "7.0.0", "7.2", "7.2.4", "7.9.0rc20251008", "7.9.0rc1", "7.9.0",
		"7.10.0a20251124", "7.10.0a20251125", "7.10.0rc2", "7.10.0rc10", "7.10.0", "7.14.1", "7.15.0a20260701",
		"10.0.0a20260729", "10.0.0", "10.1.0a20260823", "10.1.0",
	}
	for i, older := range versions {
		for _, newer := range versions[i+1:] {
			if CompareVersions(older, newer) >= 0 || CompareVersions(newer, older) <= 0 {
				t.Errorf("%s does not come before %s", older, newer)
			}
		}
	}
}

func TestROCmVersionDetection(t *testing.T) {
	const (
		hip      = "share/hip/version=HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=15\nHIP_VERSION_PATCH=26333"
		info     = ".info/version=10.0.0"
		manifest = `share/therock/therock_manifest.json={"rocm_package_version": `
		header   = "include/rocm-core/rocm_version.h=#define ROCM_VERSION_MAJOR   10\n" +
			"#define ROCM_VERSION_MINOR   0\n#define ROCM_VERSION_PATCH   1\n"
	)
	for _, c := range []struct {
		directory, expected string
		files               []string
	}{
		{"t", "10.0.0", []string{info}},
		{"t", "10.0.0a20260729", []string{info, manifest + `"10.0.0a20260729"}`}},
		{"t", "10.0.0", []string{info, manifest + `"10.0.0rc2"}`}},
		{"t", "10.0.0", []string{info, manifest + `"10.0.0.dev0+efed3c3"}`}},
		{"t", "10.0.0", []string{info, manifest}},
		{"t", "10.0.1", []string{header}},
		{"core-10.0", "10.0", nil},
		{"build-2", "7.15", nil},
		{"_rocm_sdk_core", "10.0.0rc1", []string{info, "../rocm_sdk_core-10.0.0rc1.dist-info/METADATA"}},
	} {
		var entries []string
		for _, file := range append(c.files, "bin/hipcc", hip) {
			entries = append(entries, c.directory+"/"+file)
		}
		if actual, _ := DescribeRoot(filepath.Join(createLayout(t, entries...),
			c.directory)); actual.Name != "rocm-"+c.expected {
			t.Errorf("%s with %q is %s, expected %s", c.directory, c.files, actual.Name, c.expected)
		}
	}
}
