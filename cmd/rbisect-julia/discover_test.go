package main

import (
	"go/build"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func writeExecutable(t *testing.T, path, text string) string {
	t.Helper()
	testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testutil.Must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

// installFakeJulia creates an installation whose program prints a wrong version, so that a test detects its execution.
func installFakeJulia(t *testing.T, root, version string) string {
	t.Helper()
	writeExecutable(t, root+"/bin/julia", "#!/bin/sh\necho julia version 0.0.0\n")
	writeExecutable(t, root+"/include/julia/julia_version.h", `#define JULIA_VERSION_STRING "`+version+`"`)
	return root
}

func setEmptyHome(t *testing.T) string {
	t.Helper()
	baseDir, err := filepath.EvalSymlinks(t.TempDir())
	testutil.Must(t, err)
	homeDir := filepath.Join(baseDir, "home [1]")
	t.Setenv("HOME", homeDir)
	for _, name := range []string{"PATH", "JULIA_DEPOT_PATH", "JULIAUP_DEPOT_PATH"} {
		t.Setenv(name, "")
	}
	return homeDir
}

func TestDiscover(t *testing.T) {
	homeDir := setEmptyHome(t)
	stableRoot := installFakeJulia(t, homeDir+"/toolchains/stable", "1.10.4")
	versionedRoot := installFakeJulia(t, homeDir+"/toolchains/julia-1.9.4", "1.9.4")
	rocmRoot := filepath.Dir(writeExecutable(t, homeDir+"/toolchains/rocm/version", ""))
	installFakeJulia(t, homeDir+"/.julia/juliaup/julia-1.9.4+0.x64.linux.gnu", "1.9.4")
	betaRoot := installFakeJulia(t, homeDir+"/.julia/juliaup/julia-1.11.0-rc1+0.x64.linux.gnu", "1.11.0-rc1")
	writeExecutable(t, homeDir+"/.juliaup/bin/julia", "#!/bin/sh\necho julia version 0.0.0\n")
	writeExecutable(t, homeDir+"/.juliaup/bin/juliaup", "")
	writeExecutable(t, homeDir+"/headerless/bin/julia", "#!/bin/sh\necho julia version 1.6.7\n")
	writeExecutable(t, homeDir+"/broken/bin/julia", "#!/bin/sh\nexit 1\n")
	testutil.Must(t, os.Symlink(stableRoot+"/bin/julia", homeDir+"/julia"))
	path := []string{
		homeDir, homeDir + "/.juliaup/bin", homeDir + "/broken/bin", homeDir + "/headerless/bin", betaRoot + "/bin",
	}
	t.Setenv("PATH", strings.Join(path, ":"))

	toolchains, err := family{}.Discover(t.Context(), []string{stableRoot, rocmRoot, versionedRoot, homeDir + "/missing"})
	testutil.Must(t, err)
	var actual [][3]string
	for _, toolchain := range toolchains {
		actual = append(actual, [3]string{toolchain.Name, toolchain.Version, toolchain.Root})
		testutil.CheckEqual(t, toolchain.Program, toolchain.Root+"/bin/julia")
	}
	testutil.CheckEqual(t, actual, [][3]string{
		{"stable", "1.10.4", stableRoot}, {"julia-1.9.4", "1.9.4", versionedRoot},
		{"julia-1.6.7", "1.6.7", homeDir + "/headerless"}, {"julia-1.11.0-rc1", "1.11.0-rc1", betaRoot},
	})

	t.Setenv("PATH", "")
	testutil.CheckEqual(t, len(listJuliaupPrograms()), 2)
	t.Setenv("JULIAUP_DEPOT_PATH", homeDir+"/elsewhere")
	testutil.CheckEqual(t, listJuliaupPrograms(), nil)
}

func TestSettingsFiles(t *testing.T) {
	homeDir := setEmptyHome(t)
	userFiles := []string{
		writeExecutable(t, homeDir+"/.julia/config/startup.jl", ""),
		writeExecutable(t, homeDir+"/.julia/environments/gpu/Manifest.toml", ""),
		writeExecutable(t, homeDir+"/.julia/environments/v1.10/Manifest.toml", ""),
	}
	writeExecutable(t, homeDir+"/.julia/environments/v1.1/Manifest.toml", "")
	siteFile := writeExecutable(t, homeDir+"/site/environments/v1.10/Project.toml", "")
	for path, expected := range map[string][]string{
		"": userFiles, "~/site": {siteFile}, homeDir + "/site:": append(userFiles, siteFile),
	} {
		t.Setenv("JULIA_DEPOT_PATH", path)
		testutil.CheckEqual(t, listSettingsFiles(homeDir+"/julia", "1.10.4"), expected)
	}
}

func TestImportsOnlyTheSDK(t *testing.T) {
	const modulePath = "github.com/rbisect/rbisect"
	pkg, err := build.ImportDir(".", 0)
	testutil.Must(t, err)
	for _, path := range pkg.Imports {
		if strings.HasPrefix(path, modulePath) && path != modulePath+"/plugins" {
			t.Errorf("it imports %s", path)
		}
	}
}
