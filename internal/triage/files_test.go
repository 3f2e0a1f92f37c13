package triage

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/repro"
)

type fileMap = map[string]string

// createTar returns a tar archive of files. Content that starts with "-> " creates a symbolic link.
func createTar(t *testing.T, files fileMap) string {
	t.Helper()
	var compressedArchive bytes.Buffer
	w := tar.NewWriter(&compressedArchive)
	for name, text := range files {
		header := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			header, text = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}, ""
		}
		testutil.Must(t, w.WriteHeader(header))
		_, _ = w.Write([]byte(text)) // Close reports a short file
	}
	testutil.Must(t, w.Close())
	return compressedArchive.String()
}

func TestFetchAttachments(t *testing.T) {
	store := fileMap{
		"t.c":          "standalone",
		"repro.tar":    createTar(t, fileMap{"t.c": "packed", "u.h.txt": "header", "link.h": "-> t.c", ".git/config": "git"}),
		"settings.tar": createTar(t, fileMap{"t.c": "packed", settingsFile: "build: make\nbudget: 9h\n"}),
		"broken.tar":   "no archive",
	}
	var names []string
	latestFiles := fileMap{}
	for i := range maxAttachments + 1 {
		name := fmt.Sprintf("%d.h", i)
		store[name], latestFiles[name], names = "text", "text", append(names, name)
	}
	delete(latestFiles, "0.h")

	for _, c := range []struct {
		links       []string
		files       fileMap
		build, note string
	}{
		{links: []string{"t.c", "absent.h"}, files: fileMap{"t.c": "standalone"}, note: "absent.h was skipped"},
		{links: []string{"t.c", "repro.tar"}, files: fileMap{"t.c": "packed", "u.h": "header"}},
		{[]string{"settings.tar"}, fileMap{"t.c": "packed"}, "make", "cannot set limits"},
		{[]string{"settings.tar", "broken.tar"}, fileMap{"t.c": "packed"}, "make", "broken.tar was skipped"},
		{links: names, files: latestFiles},
	} {
		tr := &triager{}
		for _, name := range c.links {
			tr.Posts = append(tr.Posts, fmt.Sprintf("[%s](%[1]s)", name))
		}
		tr.FetchAttachment = func(_ context.Context, link issue.Link) ([]byte, error) {
			if content, ok := store[link.URL]; ok {
				return []byte(content), nil
			}
			return nil, fs.ErrNotExist
		}
		files, settings, notes := tr.fetchAttachments(t.Context())
		text := strings.Join(notes, "\n")
		hasNote := strings.Contains(text, c.note) && (text == "") == (c.note == "")
		if !maps.Equal(files, c.files) || settings.Build != c.build || !hasNote || strings.Contains(text, os.TempDir()) {
			t.Errorf("%s gives %q, the build %q and the notes %q", c.links, files, settings.Build, notes)
		}
	}
}

func TestFilterSettings(t *testing.T) {
	allowedSettings := repro.Settings{Build: "make", Run: "./t", BadAsm: "x", Flaky: true, Toolchain: "clang-19"}
	if keptSettings, rejectedSettings := filterSettings(allowedSettings); !reflect.DeepEqual(keptSettings,
		allowedSettings) || rejectedSettings != nil {
		t.Errorf("allowed %+v, rejected %q", keptSettings, rejectedSettings)
	}
	for expected, all := range map[string][]repro.Settings{
		"a toolchain's path": {{Toolchain: "./llvm"}, {Toolchains: []string{"clang-19", "/opt/llvm"}}},
		"the library":        {{Library: "lib"}, {Good: "v1"}, {Bad: "v2"}, {Prepare: "make"}},
		"a fix":              {{Fix: "main"}, {Patch: "fix.patch"}, {FixToolchain: "clang-22"}},
		"limits": {
			{Timeout: time.Hour}, {PrepareTimeout: time.Hour}, {Budget: time.Hour},
			{Jobs: 99}, {Reduce: true}, {NoShortcuts: true},
		},
	} {
		for _, settings := range all {
			keptSettings, rejectedSettings := filterSettings(settings)
			if !reflect.DeepEqual(keptSettings, repro.Settings{}) || !slices.Equal(rejectedSettings, []string{expected}) {
				t.Errorf("filterSettings(%+v): allowed %+v, rejected %q", settings, keptSettings, rejectedSettings)
			}
		}
	}
}

func TestAssembleRepro(t *testing.T) {
	tr := &triager{draft: issue.Draft{GPU: "gfx1030"}}
	r := tr.assembleRepro(repro.Settings{}, repro.Settings{Library: "/src/lib"})
	if r.Dir != "/src/lib/"+reproDirectory || r.Settings.Library != "/src/lib" || r.Settings.Archs[0] != "gfx1030" {
		t.Errorf("repro with a local library: %+v", r)
	}
	attachedSettings := repro.Settings{Archs: []string{"gfx90a"}}
	r = tr.assembleRepro(attachedSettings, repro.Settings{Library: "https://example.com/lib"})
	if r.Dir != "/"+reproDirectory || !slices.Equal(r.Settings.Archs, attachedSettings.Archs) {
		t.Errorf("with a library's URL and attached GPUs, the repro is %+v", r)
	}
}

func TestMakePortableRemovesClonePath(t *testing.T) {
	report := &bisect.Report{
		Baseline: bisect.Baseline{Library: "/cache/clone"},
		Failures: []bisect.Failure{{Excerpt: "/cache/clone/a.h:1: error"}},
	}
	tr := &triager{baseRepro: &repro.Repro{Settings: repro.Settings{Library: "https://example.com/lib"}}}
	tr.Options.OutDir = os.DevNull
	tr.makePortable(report)
	if report.Failures[0].Excerpt != "$LIBRARY/a.h:1: error" || report.Baseline.Library != "" ||
		!hasNote(report, "a directory that holds the issue's files") {
		t.Errorf("unexpected report: %+v", report)
	}
}

func TestSavedReproIsUntrustedAndHasNoControlFiles(t *testing.T) {
	for _, settings := range []repro.Settings{{}, {Build: "make"}} {
		tr := &triager{Name: "issue.md", SaveDir: t.TempDir()}
		tr.draft.Files = fileMap{"t.c": "", "HEAD": "", "a/.git/config": "", "b/rbisect.yaml": "library: /"}
		tr.baseRepro = tr.assembleRepro(settings, repro.Settings{})
		testutil.Must(t, tr.saveRepro(settings))
		savedRepro, err := repro.Load(tr.SaveDir)
		if err != nil || !savedRepro.Untrusted || savedRepro.Settings.Build != settings.Build {
			t.Fatalf("the saved repro is %+v (%v)", savedRepro, err)
		}
		if names, _ := fs.Glob(savedRepro.Files, "*"); !slices.Equal(names, []string{settingsFile, "t.c"}) {
			t.Errorf("the saved files are %q", names)
		}
	}
}
