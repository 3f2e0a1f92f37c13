package project

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/testutil"
)

func encodeUTF16(t *testing.T, text string) []byte {
	t.Helper()
	data, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	testutil.Must(t, err)
	return data
}

// openCheckout returns the project of the directory "repro" inside a real checkout, which also has untracked files.
func openCheckout(t *testing.T) *Project {
	t.Helper()
	testutil.RequirePrograms(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	root := files.RealPath(t.TempDir())
	testutil.WriteFiles(t, root, testutil.Files{
		".gitignore": "generated.h\n", "include/a.h": "old\n", "include/dos.h": "old\r\n", "CMakeLists.txt": "old\n",
	})
	for _, args := range []string{
		"init -q", "add .", "-c user.name=A -c user.email=a@example.com commit -qm start",
	} {
		testutil.Must(t, exec.Command("git", append([]string{"-C", root}, strings.Fields(args)...)...).Run())
	}
	testutil.WriteFiles(t, root, testutil.Files{
		"repro/t.c": "old\n", "repro/CMakeLists.txt": "old\n",
		"generated.h": "1", "new.h": "2", "notes": "3", "stale.o": "4", "cache/blob.h": "5",
		"build/CMakeCache.txt": "", "build/CMakeFiles/a.o": "", "build/config.h": "",
		".venv/pyvenv.cfg": "", "__pycache__/a": "",
	})
	dir := filepath.Join(root, "repro")
	p, err := Open(t.Context(), Source{
		Dir: dir, Files: os.DirFS(dir), CacheDir: filepath.Join(root, "cache"), RunDir: t.TempDir(),
	})
	testutil.Must(t, err)
	t.Cleanup(p.Close)
	return p
}

func TestUntrackedListsEachFileWithItsKind(t *testing.T) {
	untrackedFiles, err := openCheckout(t).ListUntracked()
	testutil.Must(t, err)
	kinds := map[string]UntrackedKind{}
	for name, file := range untrackedFiles {
		kinds[name] = file.Kind
	}
	expected := map[string]UntrackedKind{
		"generated.h": Ordinary, "new.h": Ordinary, "notes": Ordinary, "stale.o": Ordinary, ".venv": ToolDirectory,
		"build/CMakeCache.txt": CMakeState, "build/CMakeFiles": CMakeState, "build/config.h": CMakeOutput,
	}
	testutil.CheckEqual(t, kinds, expected)
}

func TestSnapshotContainsOnlyReadFiles(t *testing.T) {
	p := openCheckout(t)
	sentSnapshot, err := p.CreateSnapshot([]string{"new.h"})
	testutil.Must(t, err)
	data, err := json.Marshal(sentSnapshot)
	var receivedSnapshot Snapshot
	testutil.Must(t, errors.Join(err, json.Unmarshal(data, &receivedSnapshot)))
	remoteProject, err := RestoreSnapshot(receivedSnapshot, nil)
	testutil.Must(t, err)
	remoteProject.ReceiveUntracked(receivedSnapshot.Contents)
	if content, _ := remoteProject.LookUpReceived("new.h"); string(content) != "2" || len(receivedSnapshot.Contents) != 1 {
		t.Errorf("the snapshot contains %q", receivedSnapshot.Contents)
	}
	_, isListed := receivedSnapshot.Untracked["notes"]
	if !isListed || !slices.Equal(remoteProject.NewMirror("/m").Mappings, p.NewMirror("/m").Mappings) {
		t.Errorf("the snapshot is %+v", receivedSnapshot)
	}
}

func TestFileIsSentOnDemandUnlessItIsASourceOrABuildFile(t *testing.T) {
	for name, expected := range map[string]bool{
		"t.hip": false, "include/a.h": false, "Makefile": false, "sub/CMakeLists.txt": false, "rules.mk": false,
		".env": true, ".private/key.h": true, "env.sh": true, "credentials.json": true, "secrets.yaml": true,
		"id_rsa": true,
	} {
		if actual := (File{Name: name}).IsSentOnDemand(); actual != expected {
			t.Errorf("%s: got %t", name, actual)
		}
	}
}

func TestSnapshotRejectsEscapingPaths(t *testing.T) {
	p, err := RestoreSnapshot(Snapshot{ReproDir: "/r"}, nil)
	testutil.Must(t, err)
	for _, name := range []string{"../a", "/a", ".", "a/.git/config"} {
		_, err := RestoreSnapshot(Snapshot{ReproDir: "/r", Untracked: map[string]UntrackedFile{name: {}}}, nil)
		if !errors.Is(err, errPathEscapes) || !errors.Is(p.ReceiveRepro("", []File{{Name: name}}), errPathEscapes) {
			t.Errorf("%q is accepted", name)
		}
	}
	for _, snapshot := range []Snapshot{{ReproDir: "r"}, {ReproDir: "/r", LibraryDir: "/a/../.."}} {
		if _, err := RestoreSnapshot(snapshot, nil); !errors.Is(err, errPathEscapes) {
			t.Errorf("%+v: got %v", snapshot, err)
		}
	}
}
