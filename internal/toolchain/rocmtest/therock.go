package rocmtest

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

// CreateTheRockFiles returns the files of one of TheRock's tarballs. It has no llc, llvm-reduce or
// llvm-extract.
func (r Release) CreateTheRockFiles(tb testing.TB) Files {
	tb.Helper()
	packageVersion := r.Version
	if packageVersion == r.baseVersion() {
		packageVersion += "rc2" // a release's tarball is a renamed copy of its last release candidate's tarball
	}
	manifest := fmt.Sprintf(`{"the_rock_commit": "%x", "rocm_package_version": %q, "submodules": []}`, r.Version,
		packageVersion)
	return Files{
		".info/version":                       r.baseVersion() + "\n",
		"share/therock/therock_manifest.json": manifest,
		"amdgcn":                              Link + "lib/llvm/amdgcn",
		"bin/amdclang":                        Link + "../lib/llvm/bin/amdclang",
		"bin/amdclang++":                      Link + "../lib/llvm/bin/amdclang++",
	}.MergeFiles(
		r.createCompilerFiles(tb), r.linkLLVMTools("llvm-dis"), readDeviceLibs(tb).AddPrefix("lib/llvm/"),
		createHipccFiles(tb), r.createHIPHeaders(tb), createHIPRuntime(tb),
		Files{"lib/llvm/bin/clang.cfg": "@rocm.cfg", "lib/llvm/bin/clang++.cfg": "@rocm.cfg"},
	)
}

// FormatTarballName returns the file name for a GPU family, such as gfx94X-dcgpu or multiarch.
func FormatTarballName(family, version string) string {
	return "therock-dist-linux-" + family + "-" + version + ".tar.gz"
}

// FormatTarballIndex returns an index page for names. Like AMD's, it lists them in JavaScript and has no links.
func FormatTarballIndex(names ...string) string {
	var entries []string
	for i, name := range names {
		entries = append(entries, fmt.Sprintf(`{"name": %q, "mtime": %d.0}`, name, 1_780_000_000+i))
	}
	return "<html><head><script>\nconst files = [" + strings.Join(entries, ", ") + "];\n</script></head></html>\n"
}

// CreateSystemPackages returns the files of /opt/rocm with TheRock's packages of releases installed.
// update-alternatives has selected the last release.
func CreateSystemPackages(tb testing.TB, releases ...Release) Files {
	tb.Helper()
	files := Files{}
	for _, r := range releases {
		version := strings.Split(r.Version, ".")
		core := "core-" + version[0] + "." + version[1]
		files = files.MergeFiles(r.CreateTheRockFiles(tb).AddPrefix(core+"/"),
			Files{"core": Link + core, "core-" + version[0]: Link + core})
		for _, name := range []string{"bin", "lib", "include", "llvm", "amdgcn", "share"} {
			files[name] = Link + core + "/" + name
		}
	}
	return files
}

// consoleScript has the form of the scripts that pip writes.
const consoleScript = `#!%s/bin/python
import sys
from rocm_sdk_core._cli import %s
sys.exit(%[2]s())
`

const consoleModule = `import os, sys

def run(tool):
    site = os.path.dirname(os.path.dirname(__file__))
    roots = [os.path.join(site, name) for name in ("_rocm_sdk_devel", "_rocm_sdk_core")]
    program = os.path.join(next(filter(os.path.isdir, roots)), tool)
    os.execv(program, [program] + sys.argv[1:])

def hipcc(): run("bin/hipcc")
def hipconfig(): run("bin/hipconfig")
def amdclang(): run("lib/llvm/bin/amdclang")
def amdclangpp(): run("lib/llvm/bin/amdclang++")
`

// InstallWheels creates a Python virtual environment in venv with the core wheel. If withDevel is set, it adds the
// devel wheel as "rocm-sdk init" unpacks it. It returns the root of the ROCm that the console scripts run.
func (r Release) InstallWheels(tb testing.TB, venv string, withDevel bool) string {
	tb.Helper()
	python, err := filepath.EvalSymlinks("/usr/bin/python3")
	requireInstalled(tb, err)
	sitePackagesDir := "lib/" + filepath.Base(python) + "/site-packages/"
	files := Files{
		"pyvenv.cfg": "home = /usr/bin\n", "bin/python": Link + python,
		sitePackagesDir + "rocm_sdk_core/_cli.py": consoleModule,
		sitePackagesDir + "rocm_sdk_core-" + r.Version + ".dist-info/METADATA": "Name: rocm-sdk-core\nVersion: " + r.Version +
			"\n",
	}
	for _, tool := range []string{"hipcc", "hipconfig", "amdclang", "amdclang++"} {
		files["bin/"+tool] = fmt.Sprintf(consoleScript, venv, strings.ReplaceAll(tool, "+", "p"))
	}
	// A wheel has no symbolic links. A link to a directory is dropped, and a link to a program becomes a launcher.
	core, directoryLinks := r.CreateTheRockFiles(tb), Files{}
	for name, content := range core {
		if target, isLink := strings.CutPrefix(content, Link); !isLink || path.IsAbs(target) {
			continue
		} else if path.Base(path.Dir(name)) == "bin" {
			core[name] = compileLauncher(tb, target)
			continue
		}
		directoryLinks[name] = content
		delete(core, name)
	}
	files.MergeFiles(core.AddPrefix(sitePackagesDir+"_rocm_sdk_core/")).Write(tb, venv)
	coreDir, develDir := filepath.Join(venv, sitePackagesDir, "_rocm_sdk_core"), filepath.Join(venv, sitePackagesDir,
		"_rocm_sdk_devel")
	if !withDevel {
		return coreDir
	}
	directoryLinks.Write(tb, develDir)
	for name := range core {
		testutil.Must(tb, os.MkdirAll(filepath.Join(develDir, path.Dir(name)), 0o755))
		testutil.Must(tb, os.Link(filepath.Join(coreDir, name), filepath.Join(develDir, name)))
	}
	return develDir
}
