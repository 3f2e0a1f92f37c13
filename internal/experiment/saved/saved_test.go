package saved

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

const testSettings = "build: gcc -c t.c\n"

func newRepro() map[string]string {
	files := map[string]string{"t.c": "int a;"}
	files[ReproSettingsFile] = FormatReproSettings(testSettings, files)
	return files
}

func TestVerifyRepro(t *testing.T) {
	for _, test := range []struct{ name, content, expectedError string }{
		{"t.c", "int a;", ""},
		{"t.c", "int b;", "has been edited"},
		{ReproSettingsFile, newRepro()[ReproSettingsFile] + "axes: opt\n", "has been edited"},
		{ReproSettingsFile, reproMarker + testSettings, "no checksum"},
		{ReproSettingsFile, testSettings, "did not write"},
		{"notes.txt", "", "notes.txt, which rbisect reduce did not write"},
	} {
		dir := t.TempDir()
		testutil.WriteFiles(t, dir, newRepro())
		testutil.WriteFiles(t, dir, map[string]string{test.name: test.content})
		err := VerifyRepro(dir)
		if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("%+v: the error is %v", test, err)
		}
	}
}

func TestSaveKeepsAnEditedFile(t *testing.T) {
	output := Directory{Dir: t.TempDir()}
	firstPath := output.SaveFile("a.ll", []byte("original"))
	if repeatedPath := output.SaveFile("a.ll", []byte("original")); repeatedPath != firstPath {
		t.Errorf("the same content is saved as %s and %s", firstPath, repeatedPath)
	}
	testutil.WriteFiles(t, filepath.Dir(firstPath), map[string]string{"a.ll": "edited"})
	secondPath := output.SaveFile("a.ll", []byte("original"))
	for path, expected := range map[string]string{firstPath: "edited", secondPath: "original"} {
		if content, err := os.ReadFile(path); string(content) != expected {
			t.Errorf("%s has %q (%v), expected %q", path, content, err, expected)
		}
	}
}

func TestEvictionKeepsTheUsersFiles(t *testing.T) {
	futureTime := time.Now().Add(time.Hour)
	for name, evict := range map[string]func(dir string) error{
		"Trim":         func(dir string) error { EvictFiles(dir, 0, futureTime); return nil },
		"RemoveBefore": func(dir string) error { return RemoveBefore(dir, futureTime) },
	} {
		dir := t.TempDir()
		entryDir := filepath.Dir(Directory{Dir: dir}.SaveFile("a.ll", []byte("original")))
		testutil.WriteFiles(t, entryDir, map[string]string{"notes.txt": "user", partialPrefix + "1": "interrupted"})
		testutil.WriteFiles(t, dir, map[string]string{"2026010112/data.txt": "user", "results/data.txt": "user"})
		testutil.WriteFiles(t, filepath.Join(dir, "aaaaaaaaaa"), newRepro())
		testutil.WriteFiles(t, filepath.Join(dir, "bbbbbbbbbb"), map[string]string{
			"t.c": "int a;", ReproSettingsFile: reproMarker + testSettings,
		})
		err := evict(dir)
		remainingFiles, _ := fs.Glob(os.DirFS(dir), "*/*")
		expected := []string{filepath.Base(entryDir) + "/notes.txt", "2026010112/data.txt", "results/data.txt"}
		slices.Sort(expected)
		if err != nil || !slices.Equal(remainingFiles, expected) {
			t.Errorf("%s leaves %q (%v)", name, remainingFiles, err)
		}
	}
}
