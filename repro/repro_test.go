package repro

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

// createDirectory returns a temporary directory with entries, each given as "name" or "name=content".
func createDirectory(t *testing.T, entries ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		testutil.WriteFiles(t, dir, testutil.Files{name: content})
	}
	return dir
}

func TestLoadDistinguishesFileFromDirectory(t *testing.T) {
	dir := createDirectory(t, "rbisect.yaml=jobs: 3", "Makefile", "a.c", "a.sh=make",
		"crash.c", "crash.sh.txt=# Crash reproducer for clang")
	for name, main := range map[string]string{
		".": "", "Makefile": "", "rbisect.yaml": "", "a.c": "a.c", "crash.c": "crash.sh.txt",
	} {
		r, err := Load(filepath.Join(dir, name))
		if err != nil || r.Dir != dir || r.Main != main || (r.Settings.Jobs == 3) != (main == "") {
			t.Errorf("%s: actual %+v, %v", name, r, err)
		}
	}
}

func TestSettingsAreReadRelativeToTheRepro(t *testing.T) {
	dir := createDirectory(t, `rbisect.yaml=
build: [cc, a b.c]
library: lib
patch: fix.patch
choices: {mode: {slow: , fast: {env: {A: 1.10}, flags: -O3 -g}}}`)
	expected := Settings{
		Build: "cc 'a b.c'", Library: dir + "/lib", Patch: dir + "/fix.patch",
		Choices: []Choice{{"mode", []Option{{Name: "slow"}, {"fast", []string{"A=1.10"}, []string{"-O3", "-g"}}}}},
	}
	if r, err := Load(dir); err != nil || !reflect.DeepEqual(r.Settings, expected) {
		t.Errorf("unexpected result: %+v, %v", r, err)
	}
}

func TestInvalidSettingsHaveHints(t *testing.T) {
	for file, expected := range map[string]string{
		"rbisect.yml":                           "rbisect.yml has the wrong name",
		"rbisect.YAML":                          "rbisect.YAML has the wrong name",
		"RBisect.yaml":                          "RBisect.yaml has the wrong name",
		".rbisect.yaml":                         ".rbisect.yaml has the wrong name",
		"rbisect.yaml.txt":                      "rbisect.yaml.txt has the wrong name",
		"rbisect.yaml.yml":                      "rbisect.yaml.yml has the wrong name",
		"rbisect (1).yaml":                      "rbisect (1).yaml has the wrong name",
		"rbisect.yaml ":                         "rbisect.yaml  has the wrong name",
		`rbisect.yaml=build: cc "a.c`:           "not a valid shell command",
		"rbisect.yaml=bad-asm: v_add(":          "missing closing )",
		"rbisect.yaml=choices: {opt: {}}":       `cannot be called "opt"`,
		"rbisect.yaml=choices: {mode: {a: {}}}": "nothing to compare",
	} {
		if _, err := Load(createDirectory(t, file)); hint.ExtractFromError(err) == "" ||
			!strings.Contains(err.Error(), expected) {
			t.Errorf("%s: actual %v", file, err)
		}
	}
}

func TestMisnamedSettingsAreNotIgnored(t *testing.T) {
	dir := createDirectory(t, "rbisect.YAML=build: make")
	if _, err := Load(filepath.Join(dir, "rbisect.YAML")); hint.ExtractFromError(err) != "rename it to rbisect.yaml" {
		t.Errorf("Load of the file returned %v", err)
	}
	if found, err := Find(dir); err != nil || !slices.Equal(found, []string{dir}) {
		t.Errorf("Find returned %q, %v", found, err)
	}
}

func TestUnrelatedFilesAreNotSettings(t *testing.T) {
	for _, files := range [][]string{
		{"rbisect.json"}, {"old-rbisect.yaml"}, {"rbisect-ci.yml"}, {"sub/rbisect.yml"}, {"rbisect.yaml", "rbisect.yml"},
	} {
		if _, err := Load(createDirectory(t, append(files, "a.c")...)); err != nil {
			t.Errorf("%q: actual %v", files, err)
		}
	}
}

func TestFind(t *testing.T) {
	for _, c := range []struct {
		files    []string
		expected string
	}{
		{[]string{"a.c", "sub/b.c"}, "ROOT"},
		{[]string{"a/a.c", "a/sub/b.c", "b/c/Makefile", ".git/a.sh", "testdata/a.c", "x.zip"}, "ROOT/a ROOT/b/c"},
		{[]string{"x.zip", "sub/y.tar.gz"}, "ROOT/sub/y.tar.gz ROOT/x.zip"},
		{[]string{"notes.md"}, ""},
	} {
		dir := createDirectory(t, c.files...)
		found, err := Find(dir)
		actual := strings.ReplaceAll(strings.Join(found, " "), dir, "ROOT")
		if actual != c.expected || (err != nil) != (c.expected == "") {
			t.Errorf("%q: actual %q, %v", c.files, actual, err)
		}
	}
}
