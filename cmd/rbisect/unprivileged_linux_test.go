package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/testutil"
)

// An unprivilegedHome is the home directory of a non-root user: nobody if the tests run as root, and otherwise the
// current user.
type unprivilegedHome struct {
	*testing.T
	dir string
}

const nobodyID, sharedGroupID = 65534, 4242

func newUnprivilegedHome(t *testing.T) unprivilegedHome {
	t.Parallel()
	testutil.RequirePrograms(t, "git", "cmake", "make", "clang")
	dir, err := os.MkdirTemp("", "rbisect-home") // the parent of t.TempDir is inaccessible to other users
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, files.RemoveAll(dir)) })
	copyPrograms := exec.CommandContext(t.Context(), "sh", "-ec",
		`mkdir bin tmp; cp "$(command -v rbisect)" "$(command -v forbid)" bin; [ "$(id -u)" != 0 ] || chown -R 65534:65534 .`)
	copyPrograms.Dir = dir
	testutil.Must(t, copyPrograms.Run())
	return unprivilegedHome{t, dir}
}

func (h unprivilegedHome) runScript(script string) string {
	h.Helper()
	cmd := exec.CommandContext(h.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = h.dir, []string{
		"HOME=" + h.dir, "TMPDIR=" + h.dir + "/tmp", "PATH=" + h.dir + "/bin:/usr/local/bin:/usr/bin:/bin",
		"GIT_AUTHOR_NAME=Demo", "GIT_COMMITTER_NAME=Demo", "EMAIL=demo@example.com", testutil.NoRaceDelay,
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: nobodyID, Gid: nobodyID, Groups: []uint32{sharedGroupID}},
		}
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// listFiles prints the path, size, mode, modification time and change time of each file beneath the working directory.
const listFiles = `find . -printf '%p %s %m %T@ %C@\n' | sort`

func TestTutorialWorksForUnprivilegedUser(t *testing.T) {
	tutorial, err := os.ReadFile(filepath.Join("..", "..", "docs", "tutorial.md"))
	testutil.Must(t, err)
	setUp := regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(tutorial)[1]
	for method, prefix := range map[string]string{"namespace": "", "landlock": "forbid namespaces "} {
		t.Run(method, func(t *testing.T) {
			home := newUnprivilegedHome(t)
			home.runScript(string(setUp) +
				"cmake -B build -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug; ! cmake --build build")
			listingBefore := home.runScript("cd queue; " + listFiles)
			report := strings.Join(strings.Fields(home.runScript("cd queue; "+prefix+"rbisect run -q .")), " ")
			for _, expected := range []string{
				"constraint 'n' expects an integer constant expression fence.h:1", `"Let fence leave stores in flight"`,
				"at -O0 only", "IPSCCPPass has run on fence", "Build at -O1, -O2, -O3 or -Os (tested)",
				"revert the change to fence.h (tested)",
			} {
				if !strings.Contains(report, expected) {
					t.Errorf("the report lacks %q: %s", expected, report)
				}
			}
			if listingAfter := home.runScript("cd queue; " + listFiles); listingAfter != listingBefore {
				t.Errorf("the files went from\n%s\nto\n%s", listingBefore, listingAfter)
			}
		})
	}
}

// In a shared project directory, the files belong to a supplementary group, which is unmapped in a user namespace.
func TestBuildWritesInACheckoutOfASupplementaryGroup(t *testing.T) {
	home := newUnprivilegedHome(t)
	culprit := home.runScript(`git init -q shared; cd shared; mkdir -p src obj/deep; echo obj >.gitignore
		printf 'all:\n\techo made >obj/deep/log\n\techo more >>src/notes\n\trm obj/old\n' >Makefile
		printf '\tclang -c src/t.c -o src/t.o\n' >>Makefile
		echo old >obj/old; echo notes >src/notes; echo 'int x = 1;' >src/t.c; git add .; git commit -qm good
		echo 'int x = y;' >src/t.c; git commit -qam bad; git rev-parse HEAD
		chgrp -R "$(id -G | tr ' ' '\n' | tail -n 1)" .`)
	listingBefore := home.runScript("cd shared; " + listFiles)
	report := home.runScript("cd shared; rbisect run -q --json --axes commit .")
	if !strings.Contains(report, `"first_bad": "`+strings.TrimSpace(culprit)) || !strings.Contains(report, "undeclared") {
		t.Errorf("the report is %s", report)
	}
	if listingAfter := home.runScript("cd shared; " + listFiles); listingAfter != listingBefore {
		t.Errorf("the files went from\n%s\nto\n%s", listingBefore, listingAfter)
	}
}
