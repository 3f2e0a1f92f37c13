package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

// implicitDeclarationSource is C that clang rejects from version 16.
const implicitDeclarationSource = "int f(void) { return undeclared(); }\n"

func TestRangeDownloadsOnlyTestedReleases(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	for i := range 32 {
		llvmVersion := map[bool]int{true: 14, false: 19}[i < 21]
		if i == 15 {
			llvmVersion = 0 // the first release that the search requests
		}
		m.publishRelease(fmt.Sprintf("%d.%d.%d", 3+i/16, i%16/2, i%2), llvmVersion)
	}
	m.writeFile("t.c", implicitDeclarationSource)
	m.startRbisect("toolchain", "install", "rocm-4.7.1").checkExitCode(0)
	search := []string{"run", "t.c", "--json", "--axes", "toolchain",
		"--toolchain", "rocm-4.7.1", "--toolchains", "rocm-3.0..rocm-4.7"}

	runWithoutConsent := m.startRbisect(search...)
	runWithoutConsent.checkExitCode(0)
	runWithoutConsent.waitForLog(`may download about 7 of the 31 releases not installed, about \d+ kB each`)
	if actual := m.listInstalled(); len(actual) != 1 {
		t.Errorf("with no consent it installed %q", actual)
	}

	finding := m.startRbisect(append(search, "--yes")...).waitForReport(0).Failures[0].Axes["toolchain"]
	if actual := m.listInstalled(); finding.FirstBad != "rocm-4.2.1" || len(actual) > 5+2+1 ||
		m.countRequests("rocblas") > 0 {
		t.Errorf("it installed %q, and found %+v", actual, finding)
	}
	initialRequestCount := m.countRequests(".deb")
	if m.startRbisect(search...).waitForReport(0).Failures[0].Axes["toolchain"].FirstBad != "rocm-4.2.1" ||
		m.countRequests(".deb") != initialRequestCount {
		t.Error("a second search does not reuse the installed releases")
	}
}

func TestNightlyReportLinksCommitRange(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	for day := 1; day <= 9; day++ {
		version := fmt.Sprintf("7.10.0a202511%02d", day)
		name := "therock-dist-linux-gfx94X-dcgpu-" + version + ".tar.gz"
		manifest := fmt.Sprintf(`{"the_rock_commit": "same", "submodules": [{"submodule_name": "llvm-project", `+
			`"submodule_url": "https://example.com/llvm.git", "pin_sha": "day%d"}]}`, day)
		files := m.buildMinimalROCm("7.10.0", map[bool]int{true: 14, false: 19}[day < 4])
		files["share/therock/therock_manifest.json"] = manifest
		m.putFile("/nightly/"+name, files.AddPrefix("./").CreateTarball(t))
		m.appendToFile("/nightly/", `{"name": "`+name+`"},`)
	}
	// The installed ROCm release also fails, and is older than the search range.
	m.writeFile("t.c", "#if __clang_major__ > 14\n#error too new\n#endif\n")
	search := m.startRbisect("run", "t.c", "-y", "--axes", "toolchain", "--toolchains", "2025-11-02..2025-11-08",
		"--", "amdclang", "-c", "t.c")
	search.checkExitCode(0)
	out := search.out.String()
	linksCommits := strings.Contains(out, "https://example.com/llvm/compare/day3...day4")
	if !strings.Contains(out, "is new in rocm-7.10.0a20251104") || !linksCommits || m.countRequests("20251109") > 0 {
		t.Errorf("the report is %s", out)
	}
	listProcess := m.startRbisect("toolchain", "list", "--available", "--conda-channel",
		filepath.Join(m.dir, "no-channel"))
	listProcess.checkExitCode(0)
	if strings.Count(listProcess.out.String(), "rocm-7.10.0a") != 9 {
		t.Errorf("the list is %s", &listProcess.out)
	}
}

func TestTarballInstallIsAtomic(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	tarball := m.buildMinimalROCm("1.0.0", 19).AddPrefix("top-directory/").CreateTarball(t)
	m.putFile("/x.tar.gz", tarball)
	m.truncateNextDownload("/x.tar.gz")
	m.writeFile("x.tar.gz", tarball)
	m.writeFile("t.c", implicitDeclarationSource)

	// Two installs run concurrently, and the download is truncated at half its size.
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(tarball)))
	install := []string{"toolchain", "install", "resumed", "--from", m.url + "/x.tar.gz", "--sha256", sum}
	firstInstall, secondInstall := m.startRbisect(install...), m.startRbisect(install...)
	firstInstall.checkExitCode(0)
	secondInstall.checkExitCode(0)
	if m.countRequests("GET /x.tar.gz") != 2 || m.countRequests("bytes=") != 1 {
		t.Errorf("it was downloaded %d times, and resumed %d", m.countRequests("GET /x.tar.gz"), m.countRequests("bytes="))
	}
	m.startRbisect("toolchain", "install", "mine", "--from", "file://"+m.dir+"/x.tar.gz").checkExitCode(0)
	report := m.startRbisect("run", "t.c", "--json", "--axes", "opt", "--toolchain", "mine").waitForReport(0)
	if !strings.Contains(report.Failures[0].Command, "toolchains/mine/") {
		t.Errorf("it was built with %s", report.Failures[0].Command)
	}

	m.writeFile("climbs.tar.gz", rocmtest.Files{"../../../../escaped": "x"}.CreateTarball(t))
	m.writeFile("links.tar.gz", rocmtest.Files{"out": rocmtest.Link + m.dir, "out/escaped": "x"}.CreateTarball(t))
	m.writeFile("empty.tar.gz", rocmtest.Files{"README": "x"}.CreateTarball(t))
	m.writeFile("cut.tar.gz", tarball[:len(tarball)/2])
	m.putFile("/published.tar.gz", tarball)
	m.appendToFile("/published.tar.gz.sha256", strings.Repeat("1", 64)+"  published.tar.gz\n")
	for expected, args := range map[string][]string{
		"escapes":              {"a", "--from", "climbs.tar.gz"},
		"path escapes":         {"b", "--from", "links.tar.gz"},
		"has no compiler":      {"c", "--from", "empty.tar.gz"},
		"unexpected EOF":       {"d", "--from", "cut.tar.gz"},
		"not 0000":             {"e", "--from", "x.tar.gz", "--sha256", strings.Repeat("0", 64)},
		"not 1111":             {"f", "--from", m.url + "/published.tar.gz"},
		"404":                  {"g", "--from", m.url + "/gone.tar.gz"},
		"more than 1.0 kB":     {"h", "--from", "x.tar.gz", "--max-toolchain-size", "1kB"},
		"installed already":    {"mine", "--from", "empty.tar.gz"},
		"cannot be a":          {"../up", "--from", "x.tar.gz"},
		"no release is called": {"gcc"},
		"no release rocm-9.9":  {"rocm-9.9"},
	} {
		rejectedInstall := m.startRbisect(append([]string{"toolchain", "install"}, args...)...)
		rejectedInstall.checkExitCode(2)
		rejectedInstall.waitForLog(expected)
	}
	m.startRbisect("toolchain", "remove", "resumed").checkExitCode(0)
	m.startRbisect("toolchain", "remove", "clang-19").checkExitCode(2)
	if _, err := os.Stat(filepath.Join(m.dir, "escaped")); err == nil ||
		!slices.Equal(m.listInstalled(), []string{"mine"}) {
		t.Errorf("a file escaped, or more than one is installed: %q", m.listInstalled())
	}
}

func TestAptInstallVerifiesSignatures(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	for _, version := range []string{"6.1.0", "6.2.0", "6.3.0"} {
		m.publishRelease(version, 19)
	}
	m.signer = m.newKey("other.gpg")
	m.publishRelease("6.4.0", 19)
	m.appendToFile("/apt/6.2/dists/jammy/main/binary-amd64/Packages", "\n")
	m.appendToFile("/apt/6.2/dists/jammy/main/binary-amd64/Packages.gz", "\n")
	m.putFile("/apt/6.3/pool/main/h/hipcc6.3.0/hipcc6.3.0_6.3.0-43~22.04_amd64.deb",
		rocmtest.Files{"./opt/rocm/bin/hipcc": "planted"}.CreateDeb(t))
	for name, expected := range map[string]string{
		"rocm-6.2.0": "not the index that was signed",
		"rocm-6.3":   "has the SHA-256",
		"rocm-6.4.0": "signature .* is not valid",
	} {
		rejectedInstall := m.startRbisect("toolchain", "install", name)
		rejectedInstall.checkExitCode(2)
		rejectedInstall.waitForLog(expected)
	}
	m.startRbisect("toolchain", "install", "rocm-6.1.0").checkExitCode(0)
	// Check the package's absolute symlink, and the symlink that its install script would create.
	for _, program := range []string{"bin/amdclang", "llvm/bin/clang"} {
		out, err := exec.Command(filepath.Join(m.dir, "data/toolchains/rocm-6.1.0", program), "--version").Output()
		if err != nil || len(m.listInstalled()) != 1 {
			t.Errorf("%s: %s, %v; installed are %q", program, out, err, m.listInstalled())
		}
	}
}

func TestDownloadedReleasesAreEvicted(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	for i := range 16 {
		m.publishRelease(fmt.Sprintf("6.%d.1", i), map[bool]int{true: 14, false: 19}[i < 5])
	}
	m.writeFile("t.c", implicitDeclarationSource)
	m.startRbisect("toolchain", "install", "rocm-6.15.1").checkExitCode(0)
	maxBytes := 4 * len(m.buildMinimalROCm("", 19)["lib/llvm/bin/clang"])
	report := m.startRbisect("run", "t.c", "-y", "--json", "--axes", "toolchain", "--toolchain", "rocm-6.15.1",
		"--toolchains", "rocm-6.0..6.15", "--max-toolchain-size", fmt.Sprint(maxBytes)).waitForReport(0)
	actual, firstBad := m.listInstalled(), report.Failures[0].Axes["toolchain"].FirstBad
	if firstBad != "rocm-6.5.1" || len(actual) > 4 || !slices.Contains(actual, "rocm-6.15.1") {
		t.Errorf("it kept %q, and found %+v", actual, report.Failures[0].Axes)
	}
}

func TestClangInstallsFromCondaForge(t *testing.T) {
	testutil.SkipIfShort(t) // downloads several hundred megabytes
	testutil.RequirePrograms(t, "micromamba")
	t.Parallel()
	m := newMirror(t)
	m.writeFile("t.c", implicitDeclarationSource)
	// micromamba needs the user's settings and proxies.
	install := exec.Command("rbisect", "toolchain", "install", "clang-18", "--data-dir", filepath.Join(m.dir, "data"))
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	report := m.startRbisect("run", "t.c", "--json", "--axes", "opt", "--toolchain", "clang-18").waitForReport(0)
	if !strings.Contains(report.Failures[0].Command, m.dir+"/data/") {
		t.Errorf("it was built with %s", report.Failures[0].Command)
	}
	m.startRbisect("doctor", "clang-18").checkExitCode(0)
}
