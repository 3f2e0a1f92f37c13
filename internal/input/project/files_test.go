package project

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFilesAreNormalized(t *testing.T) {
	for _, c := range []struct {
		name, data string
		expected   File
	}{
		{"a.cpp", "\ufeffint a;\r\n", File{Name: "a.cpp", Data: []byte("int a;\r\n")}},
		{"a.hip.txt", "\xff\xfea\x00;\x00", File{Name: "a.hip", Data: []byte("a;")}},
		{"a.c", "// \xe9", File{Name: "a.c", Data: []byte("// \xe9")}},
		{"Makefile.txt", "all:\r\n", File{Name: "Makefile", Data: []byte("all:\n")}},
		{"CMakeLists.txt", "\xfe\xff\x00#\x00\r\x00\n", File{Name: "CMakeLists.txt", Data: []byte("#\n")}},
		{"run.sh", "make\r\n", File{Name: "run.sh", Data: []byte("make\n"), Executable: true}},
		{"run", "#!/usr/bin/env bash\r\n", File{Name: "run", Data: []byte("#!/usr/bin/env bash\n"), Executable: true}},
		{"run", "\xff\xfe#\x00!\x00/\x00s\x00h\x00", File{Name: "run", Data: []byte("#!/sh"), Executable: true}},
		{"odd.c", "\xff\xfea\x00\x00", File{Name: "odd.c", Data: []byte("a\ufffd")}},
		{"a.bc", "BC\xc0\xde\xff\r\n", File{Name: "a.bc", Data: []byte("BC\xc0\xde\xff\r\n")}},
		{"input.bin", "\xff\xfe\x00\xd8\r\n", File{Name: "input.bin", Data: []byte("\xff\xfe\x00\xd8\r\n")}},
		{"input.txt", "\ufeff1\r\n", File{Name: "input.txt", Data: []byte("\ufeff1\r\n")}},
	} {
		directory := fstest.MapFS{c.name: {Data: []byte(c.data)}}
		actual, err := readFiles(directory, "", "", func(string, bool) bool { return false })
		if err != nil || !reflect.DeepEqual(actual, []File{c.expected}) {
			t.Errorf("%s: got %+v, %v", c.name, actual, err)
		}
	}
}

func TestReadFilesSelectsReproFiles(t *testing.T) {
	directory := fstest.MapFS{
		"a.cpp": {}, "a.cpp.txt": {}, "b.cpp": {}, "b.h.txt": {}, "inc/c.h": {}, "skipped.h": {},
		"link.h": {Mode: fs.ModeSymlink, Data: []byte("inc/c.h")}, "pipe.h": {Mode: fs.ModeNamedPipe},
		".git/HEAD": {}, "CMakeCache.txt": {}, "CMakeFiles/d.h": {}, "out/CMakeCache.txt": {}, "out/e.h": {},
	}
	for main, expected := range map[string]string{
		"":      "a.cpp a.cpp.txt b.cpp b.h inc/c.h link.h>inc/c.h",
		"a.cpp": "a.cpp b.h link.h>inc/c.h",
	} {
		files, err := readFiles(directory, main, "", func(name string, _ bool) bool { return name == "skipped.h" })
		var actual []string
		for _, file := range files {
			actual = append(actual, strings.TrimSuffix(file.Name+">"+file.Link, ">"))
		}
		if err != nil || strings.Join(actual, " ") != expected {
			t.Errorf("with main %q: got %q, %v", main, actual, err)
		}
	}
}

func TestUTF16ScriptSelectsMentionedSources(t *testing.T) {
	directory := fstest.MapFS{"build.sh": {Data: encodeUTF16(t, "clang a.c\r\n")}, "a.c": {}, "b.c": {}}
	files, err := readFiles(directory, "build.sh", "", func(string, bool) bool { return false })
	if err != nil || len(files) != 2 || files[0].Name != "a.c" {
		t.Errorf("got %+v, %v", files, err)
	}
}

func TestDigestCoversEveryField(t *testing.T) {
	seenDigests := map[string]bool{}
	for _, files := range [][]File{
		nil, {{Name: "a"}}, {{Name: "b"}}, {{Name: "a"}, {Name: "b"}},
		{{Name: "a", Executable: true}}, {{Name: "a", Link: "b"}},
		{{Name: "a", Data: []byte("b")}}, {{Name: "a", Data: []byte("c")}},
	} {
		if seenDigests[computeDigest(files)] {
			t.Errorf("%+v shares its digest", files)
		}
		seenDigests[computeDigest(files)] = true
	}
}
