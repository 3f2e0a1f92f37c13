package issue

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestExtract(t *testing.T) {
	for _, report := range reports {
		t.Run(report.name, func(t *testing.T) {
			draft := ExtractDraft(report.posts, report.attachedFiles)
			var builds []string
			for _, attempt := range draft.Attempts {
				builds = append(builds, strings.TrimSuffix(attempt.Build+"; "+attempt.Run, "; "))
			}
			if !maps.Equal(draft.Files, report.files) || !slices.Equal(builds, report.builds) {
				t.Errorf("got the files %q and the builds %q", draft.Files, builds)
			}
			actual := draft.DescribeMissing()
			if !strings.Contains(actual, report.missingMessage) || actual != "" && report.missingMessage == "" {
				t.Errorf("DescribeMissing() = %q, expected %q", actual, report.missingMessage)
			}
		})
	}
}

func TestFindAttachments(t *testing.T) {
	actual := FindAttachments([]string{
		"[k.hip.txt](https://host/1/k.hip.txt), [CMakeLists.txt](/uploads/2), " +
			"[a picture](https://host/3.png) and [the manual](https://host/)",
		"https://host/4/repro.tar.gz" + formatFence("", "wget https://host/5/other.zip\n"),
	})
	expected := []Link{
		{"k.hip", "https://host/1/k.hip.txt"},
		{"CMakeLists.txt", "/uploads/2"},
		{"repro.tar.gz", "https://host/4/repro.tar.gz"},
	}
	testutil.CheckEqual(t, actual, expected)
}

func TestIsReported(t *testing.T) {
	draft := ExtractDraft([]string{formatFence("", "/home/me/t.c:3:9: error: use of undeclared identifier 'x'\n")}, nil)
	if !draft.IsReported("use of undeclared identifier 'x'") ||
		draft.IsReported("'x.h' file not found") || draft.IsReported("Segmentation fault") {
		t.Errorf("the report has %+v", draft.Reported)
	}
}

func FuzzExtract(f *testing.F) {
	for _, report := range reports {
		f.Add(strings.Join(report.posts, "\n\n"))
	}
	f.Fuzz(func(t *testing.T, post string) {
		draft := ExtractDraft([]string{post}, nil)
		names := slices.Collect(maps.Keys(draft.Files))
		for _, link := range FindAttachments([]string{post}) {
			names = append(names, link.Name)
		}
		for _, name := range names {
			if !fs.ValidPath(name) || name == "." || slices.Contains(strings.Split(name, "/"), ".git") {
				t.Errorf("a file is named %q", name)
			}
		}
		if draft.DescribeMissing() == "" && len(draft.Files)+len(draft.Attempts) == 0 {
			t.Error("there is nothing to build, and nothing is missing")
		}
	})
}
