package toolchain

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	versionNumber = regexp.MustCompile(`\d+(\.\d+)*((a|rc)\d+)?`)
	preRelease    = regexp.MustCompile(`(a|rc)\d+$`)
	// nightlySuffix matches TheRock's nightly version formats: 7.9.0rc20251008 until October 2025, and 7.10.0a20251124
	// after that.
	nightlySuffix = regexp.MustCompile(`\d(?:a|rc)(20\d{6})$`)
)

// ParseNightlyDate returns the date of a nightly version in the form 20251124, or "" for any other version.
func ParseNightlyDate(version string) string {
	if match := nightlySuffix.FindStringSubmatch(version); match != nil {
		return match[1]
	}
	return ""
}

// CompareVersions orders a release's nightlies first, then its release candidates, and then the release.
func CompareVersions(a, b string) int {
	extractStage := func(version string) string {
		if date := ParseNightlyDate(version); date != "" {
			return "a" + date
		}
		return cmp.Or(preRelease.FindString(version), "z")
	}
	trimPreRelease := func(version string) string { return preRelease.ReplaceAllString(version, "") }
	return cmp.Or(
		compareNaturally(trimPreRelease(a), trimPreRelease(b)), compareNaturally(extractStage(a), extractStage(b)))
}

var digitsOrOthers = regexp.MustCompile(`\d+|\D+`)

// compareNaturally compares runs of digits numerically, so that 7.2 precedes 7.10.
func compareNaturally(a, b string) int {
	partsA, partsB := digitsOrOthers.FindAllString(a, -1), digitsOrOthers.FindAllString(b, -1)
	return slices.CompareFunc(partsA, partsB, func(x, y string) int {
		if isDigit(x[0]) && isDigit(y[0]) {
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		return cmp.Compare(x, y)
	})
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

var (
	rocmVersionPart  = regexp.MustCompile(`(?m)^#define\s+ROCM_VERSION_(?:MAJOR|MINOR|PATCH)\s+(\d+)`)
	hipVersionPart   = regexp.MustCompile(`(?m)^HIP_VERSION_(?:MAJOR|MINOR|PATCH)=(\d+)`)
	releaseDirectory = regexp.MustCompile(`^(?:rocm|core)-\d+\.\d`)
)

// readROCmVersion returns the release version of the ROCm in root. HIP's version is the last fallback, because the two
// diverged after ROCm 7.2: ROCm 10.0 has HIP 7.15.
func readROCmVersion(root string) string {
	var fromDirectory string
	if name := filepath.Base(root); releaseDirectory.MatchString(name) {
		fromDirectory = versionNumber.FindString(name)
	}
	return cmp.Or(
		readWheelVersion(root),
		readNightlyVersion(root),
		versionNumber.FindString(readText(filepath.Join(root, ".info/version"))),
		joinVersionParts(rocmVersionPart, readText(filepath.Join(root, "include/rocm-core/rocm_version.h")), 3),
		fromDirectory,
		readHIPVersion(root, 2),
	)
}

// readNightlyVersion reads TheRock's manifest, because .info/version is the same for all nightlies of a release. The
// manifest is wrong for a stable release, whose tarball is a renamed copy of the last release candidate's tarball.
func readNightlyVersion(root string) string {
	var manifest struct {
		Version string `json:"rocm_package_version"`
	}
	err := json.Unmarshal([]byte(readText(filepath.Join(root, "share/therock/therock_manifest.json"))), &manifest)
	if err != nil || ParseNightlyDate(manifest.Version) == "" {
		return ""
	}
	return versionNumber.FindString(manifest.Version)
}

// readHIPVersion returns the first partCount components of HIP's version. The third is a build number, not the
// release's patch level.
func readHIPVersion(root string, partCount int) string {
	text := cmp.Or(readText(filepath.Join(root, "share/hip/version")), readText(filepath.Join(root, "bin/.hipVersion")))
	return joinVersionParts(hipVersionPart, text, partCount)
}

// joinVersionParts joins with dots the first partCount numbers that the group of pattern matches in text.
func joinVersionParts(pattern *regexp.Regexp, text string, partCount int) string {
	var numbers []string
	for _, match := range pattern.FindAllStringSubmatch(text, partCount) {
		numbers = append(numbers, match[1])
	}
	return strings.Join(numbers, ".")
}

// readLLVMVersion reads the major version from the name of clang's resource directory under root.
func readLLVMVersion(root string) string {
	dirs, _ := filepath.Glob(filepath.Join(root, "lib*/clang/[0-9]*/include"))
	if len(dirs) == 0 {
		return ""
	}
	major, _, _ := strings.Cut(filepath.Base(filepath.Dir(slices.MaxFunc(dirs, compareNaturally))), ".")
	return major
}

// readText returns the content of path, or "" if it cannot be read.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}
