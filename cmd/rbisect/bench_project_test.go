package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/bisect"

	"github.com/rbisect/rbisect/internal/testutil"
)

const projectCMakeLists = `cmake_minimum_required(VERSION 3.18)
project(q CXX)
set(CMAKE_CXX_STANDARD 17)
set(WIDTH 6 CACHE STRING "")
include_directories(include)
configure_file(lib/wide.in.cpp wide.cpp @ONLY)
file(GLOB sources lib/op*.cpp)
add_library(q ${sources} ${CMAKE_BINARY_DIR}/wide.cpp)
`

// generateProjectHistory returns a git fast-import stream of a CMake project in which one generated source fails with
// -DWIDTH=32. One commit in 9 changes a build file, and one in 5 a header that every source reads. A later commit
// rewrites the culprit's line, so git blame cannot find it.
func generateProjectHistory(sources int) *bytes.Buffer {
	const commits, culpritIndex, reformatIndex = 64, 23, 41
	var stream bytes.Buffer
	writeFile := func(name, text string) { fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", name, len(text), text) }
	writeOpSource := func(i, version int) {
		writeFile(fmt.Sprintf("lib/op%d.cpp", i), fmt.Sprintf("#include \"field.h\"\nint op%d(int n) { "+
			"std::vector<int> v(n, %d); return std::accumulate(v.begin(), v.end(), 0); }\n", i, version))
	}
	writeCacheHeader := func(keyword, extraArgs string) {
		writeFile("include/cache.h", "#include \"field.h\"\nstruct Base { Base(int) {} };\nstruct Cache : Base {\n"+
			"  template <"+keyword+"... A> Cache(int n, A... a) : Base(n"+extraArgs+") {}\n};\n")
	}
	for i := range commits {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter Bench <bench@example.com> %d +0000\ndata 6\nchange\n", 1e9+i)
		switch {
		case i == 0:
			writeFile(".gitignore", "build/\n")
			writeFile("CMakeLists.txt", projectCMakeLists)
			writeFile("include/field.h", "#include <numeric>\n#include <vector>\n")
			writeFile("lib/wide.in.cpp", "#include \"cache.h\"\n#if @WIDTH@ > 6\nCache wide{1, 2};\n#endif\n")
			writeCacheHeader("class", "")
			for source := range sources - 1 {
				writeOpSource(source, 0)
			}
			stream.WriteString("reset refs/tags/start\nfrom refs/heads/main\n")
		case i == culpritIndex:
			writeCacheHeader("class", ", a...")
		case i == reformatIndex:
			writeCacheHeader("typename", ", a...")
		case i%9 == 0:
			writeFile("CMakeLists.txt", fmt.Sprint(projectCMakeLists, "# ", i))
		case i%5 == 0:
			writeFile("include/field.h", fmt.Sprint("#include <numeric>\n#include <vector>\n// ", i))
		default:
			writeOpSource(i%(sources-1), i)
		}
	}
	return &stream
}

// BenchmarkProject compares the commit axis, after a failed build, with git bisect run on the one object that fails.
func BenchmarkProject(b *testing.B) {
	if _, err := exec.LookPath(benchCompiler); err != nil {
		b.Skip(err)
	}
	for _, sources := range []int{26, 260} {
		b.Run(fmt.Sprint(sources, "-sources"), func(b *testing.B) {
			w := workload{b, b.TempDir()}
			w.mustRun(nil, "git", "init", "-q", "-b", "main")
			w.mustRun(generateProjectHistory(sources), "git", "fast-import", "--quiet")
			w.mustRun(nil, "git", "checkout", "-q", "main")
			w.mustRun(nil, "cmake", "-B", "build", "-DWIDTH=32", "-DCMAKE_CXX_COMPILER="+benchCompiler)
			w.mustRun(nil, "sh", "-c", "! cmake --build build --parallel 2")
			for b.Loop() {
				w.compareWithGitBisect()
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (w workload) compareWithGitBisect() {
	const buildObjectCommand = "cd build && rm -f CMakeFiles/q.dir/wide.cpp.o && make cmake_check_build_system wide.cpp.o"
	runTimed := func(metric string, args ...string) string {
		start := time.Now()
		defer func() { w.ReportMetric(time.Since(start).Seconds(), metric) }()
		return w.mustRun(nil, args...)
	}
	run := []string{"rbisect", "run", ".", "--json", "--quiet", "--good", "start", "--cache-dir", w.TempDir(), "--axes"}
	runTimed("first-build-s", append(run, "pass")...) // a front-end error has no pass, so this only finds the failure
	var report bisect.Report
	testutil.Must(w, json.Unmarshal([]byte(runTimed("commit-axis-s", append(run, "commit")...)), &report))
	w.ReportMetric(float64(report.Stats.Builds), "builds")

	w.mustRun(nil, "git", "bisect", "start", "main", "start")
	defer w.mustRun(nil, "git", "bisect", "reset")
	runTimed("by-hand-s", "git", "bisect", "run", "sh", "-c", buildObjectCommand)
	expected := strings.TrimSpace(w.mustRun(nil, "git", "rev-parse", "refs/bisect/bad"))
	if actual := report.Failures[0].Axes["commit"].FirstBad; actual != expected {
		w.Fatalf("rbisect found %s, and git bisect found %s", actual, expected)
	}
}
