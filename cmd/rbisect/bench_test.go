package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
)

const (
	benchCompiler = "clang++-19"
	benchError    = "expects an integer constant"
)

// A workload is a generated repro inside its library.
// It fails at -O0 with an operand that only the inliner makes constant.
type workload struct {
	*testing.B
	dir string
}

func newWorkload(b *testing.B, functionCount, commits int) workload {
	b.Helper()
	return newWorkloadFromHistory(b, functionCount, generateHistory(commits, false))
}

func newWorkloadFromHistory(b *testing.B, functionCount int, commits *bytes.Buffer) workload {
	b.Helper()
	if _, err := exec.LookPath(benchCompiler); err != nil {
		b.Skip(err)
	}
	w := workload{b, b.TempDir()}
	w.mustRun(nil, "git", "init", "-q", "-b", "main")
	w.mustRun(commits, "git", "fast-import", "--quiet")
	w.mustRun(nil, "git", "checkout", "-q", "main")
	source := bytes.NewBufferString("#include <iostream>\n#include <regex>\n#include \"fence.h\"\n")
	for i := range functionCount {
		fmt.Fprintf(source, "int sum%d(int *p, int n) { int s = tuning; while (n--) s ^= p[n] * %d; return s; }\n", i, i)
		if i == functionCount*2/3 {
			source.WriteString("void stage() { fence(1); fence(2); }\n")
		}
	}
	testutil.Must(b, os.WriteFile(filepath.Join(w.dir, "t.cpp"), source.Bytes(), 0o600))
	return w
}

// generateHistory returns a stream for git fast-import. One commit in 14 changes a header that the repro reads. The
// culprit changes a macro that the failing line uses, and not the line itself, so git blame cannot find it. If isHidden
// is set, the culprit only enables that macro from the frequently changed header.
func generateHistory(commits int, isHidden bool) *bytes.Buffer {
	var stream bytes.Buffer
	writeFile := func(name, text string) { fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", name, len(text), text) }
	count, operandSwitch, tuningHeader := "#define COUNT 0\n", "", "enum { tuning };\n"
	if isHidden {
		count = "#ifdef SWITCH\n#define COUNT n\n#else\n#define COUNT 0\n#endif\n"
	}
	for i := range commits {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter Bench <bench@example.com> %d +0000\ndata 6\nchange\n", 1e9+i)
		switch {
		case i == 0:
			writeFile("fence.h", "#include \"tuning.h\"\n#include \"count.h\"\n"+
				"static inline void fence(int n) { asm volatile(\"# %0\" : : \"n\"(COUNT)); }\n")
			writeFile("count.h", count)
			writeFile("tuning.h", tuningHeader)
			stream.WriteString("reset refs/tags/start\nfrom refs/heads/main\n")
		case i == commits*5/8 && isHidden:
			operandSwitch = "#define SWITCH\n"
			writeFile("tuning.h", operandSwitch+tuningHeader)
		case i == commits*5/8:
			writeFile("count.h", "#define COUNT n\n")
		case i%14 == 0:
			tuningHeader = fmt.Sprintf("enum { tuning = %d };\n", i)
			writeFile("tuning.h", operandSwitch+tuningHeader)
		default:
			writeFile(fmt.Sprintf("notes/%d", i%50), strconv.Itoa(i))
		}
	}
	return &stream
}

func (w workload) newCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = w.dir
	return cmd
}

func (w workload) mustRun(stdin *bytes.Buffer, args ...string) string {
	cmd := w.newCommand(args...)
	if stdin != nil {
		cmd.Stdin = stdin
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", args, err, out)
	}
	return string(out)
}

// countMatchingLogLines runs compiler directly, and returns the number of diagnostic lines that match text.
func (w workload) countMatchingLogLines(compiler, text string, flags ...string) int {
	const script = `"$@" -c t.cpp -o /dev/null 2>log; grep -c "$0" log; rm log`
	out := w.mustRun(nil, append([]string{"sh", "-c", script, text, compiler}, flags...)...)
	count, _ := strconv.Atoi(strings.TrimSpace(out))
	return count
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// searchAxis runs rbisect on axis, and returns the result and the peak resident memory of rbisect's process in MB.
func (w workload) searchAxis(
	axis, cache string, extractResult func(bisect.Failure) string, build ...string,
) (string, float64) {
	cmd := w.newCommand(append([]string{
		"rbisect", "run", "t.cpp", "--json", "--axes", axis, "--good", "start",
		"--toolchains", "clang-16,clang-19,clang-22", "--cache-dir", cache, "--",
	}, build...)...)
	var out bytes.Buffer
	cmd.Stdout = &out
	waitResult, peakMegabytes := make(chan error), 0.0
	testutil.Must(w, cmd.Start())
	go func() { waitResult <- cmd.Wait() }()
	for {
		select {
		case err := <-waitResult:
			var report bisect.Report
			if json.Unmarshal(out.Bytes(), &report) != nil || len(report.Failures) != 1 {
				w.Fatalf("rbisect failed: %v\n%s", err, &out)
			}
			return extractResult(report.Failures[0]), peakMegabytes
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if match := peakMemory.FindSubmatch(status); match != nil {
				kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
				peakMegabytes = kilobytes / 1024
			}
		}
	}
}

// compareWithManualSearch times searchManually and rbisect on axis, and checks that their results are equal.
func (w workload) compareWithManualSearch(
	axis string, searchManually func() string, extractResult func(bisect.Failure) string,
) {
	for w.Loop() {
		start, expected, cache := time.Now(), searchManually(), w.TempDir()
		w.ReportMetric(time.Since(start).Seconds(), "by-hand-s")
		for _, run := range []string{"cold", "warm"} {
			start = time.Now()
			actual, peakMegabytes := w.searchAxis(axis, cache, extractResult, benchCompiler, "-O0", "-c", "t.cpp")
			if actual != expected {
				w.Fatalf("rbisect found %s, and the manual search found %s", actual, expected)
			}
			w.ReportMetric(time.Since(start).Seconds(), run+"-s")
			if run == "cold" {
				w.ReportMetric(peakMegabytes, "peak-MB")
			}
		}
	}
	w.ReportMetric(0, "ns/op")
}

// compareSweep is compareWithManualSearch for an axis that builds all of its points.
func (w workload) compareSweep(axis string, points []string, isFailing func(point string) bool) {
	w.compareWithManualSearch(axis, func() (bad string) {
		for _, point := range points {
			if isFailing(point) {
				bad += point
			}
		}
		return bad
	}, func(f bisect.Failure) string { return strings.Join(f.Axes[axis].Points.FilterNames("bad"), "") })
}

func BenchmarkOpt(b *testing.B) {
	w := newWorkload(b, 250, 10)
	w.compareSweep("opt", []string{"O0", "O1", "O2", "O3", "Os"}, func(level string) bool {
		return w.countMatchingLogLines(benchCompiler, benchError, "-"+level) > 0
	})
}

func BenchmarkToolchain(b *testing.B) {
	w := newWorkload(b, 250, 10)
	w.compareSweep("toolchain", []string{"clang-16", "clang-19", "clang-22"}, func(name string) bool {
		return w.countMatchingLogLines(name, benchError, "-O0") > 0
	})
}

func BenchmarkPass(b *testing.B) {
	for _, functionCount := range []int{250, 3700} {
		b.Run(fmt.Sprint(functionCount, "-functions"), func(b *testing.B) {
			w := newWorkload(b, functionCount, 10)
			buildWithLimit := func(limit int, text string) int {
				return w.countMatchingLogLines(benchCompiler, text, "-O2", "-mllvm", fmt.Sprint("-opt-bisect-limit=", limit))
			}
			w.compareWithManualSearch("pass", func() string {
				passRunCount := buildWithLimit(-1, "^BISECT: running")
				b.ReportMetric(float64(passRunCount), "pass-runs")
				return fmt.Sprint(sort.Search(passRunCount, func(limit int) bool { return buildWithLimit(limit, benchError) == 0 }))
			}, func(f bisect.Failure) string { return fmt.Sprint(f.Axes["pass"].Index) })
		})
	}
}

func (w workload) compareCommit(branch string) {
	w.compareWithManualSearch("commit", func() string {
		w.mustRun(nil, "git", "bisect", "start", branch, "start")
		w.mustRun(nil, "git", "bisect", "run", benchCompiler, "-O0", "-c", "t.cpp", "-o", os.DevNull)
		defer w.mustRun(nil, "git", "bisect", "reset")
		return strings.TrimSpace(w.mustRun(nil, "git", "rev-parse", "refs/bisect/bad"))
	}, func(f bisect.Failure) string { return f.Axes["commit"].FirstBad })
}

func BenchmarkCommit(b *testing.B) {
	for _, commits := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(commits, "-commits"), func(b *testing.B) {
			newWorkload(b, 250, commits).compareCommit("main")
		})
	}
	b.Run("hidden-culprit", func(b *testing.B) {
		newWorkloadFromHistory(b, 250, generateHistory(10_000, true)).compareCommit("main")
	})
}

func BenchmarkBuildWithLargeOutput(b *testing.B) {
	w := newWorkload(b, 3, 10)
	for b.Loop() {
		const build = "yes 'warning: a line that never changes' | head -c 3G; " + benchCompiler + " -c t.cpp"
		_, peakMegabytes := w.searchAxis("toolchain", b.TempDir(), func(bisect.Failure) string { return "" }, build)
		b.ReportMetric(peakMegabytes, "peak-MB")
	}
}

// BenchmarkLargeCheckout searches the commits of a checkout of 40,000 files and 1 GB, with the repro at its root.
func BenchmarkLargeCheckout(b *testing.B) {
	const files, fileSize = 40_000, 25_000
	w := newWorkload(b, 3, 1)
	stream := bytes.NewBufferString(fmt.Sprintf("blob\nmark :1\ndata %d\n%s\n", fileSize, strings.Repeat("x", fileSize)))
	for i := range 200 {
		fmt.Fprintf(stream, "commit refs/heads/large\ncommitter Bench <bench@example.com> %d +0000\ndata 0\n", 1e9+i)
		if i == 0 {
			stream.WriteString("from refs/heads/main\n")
			for file := range files {
				fmt.Fprintf(stream, "M 644 :1 data/%d/%d\n", file/100, file)
			}
		}
		fmt.Fprintf(stream, "M 644 inline tuning.h\ndata <<END\nenum { tuning = %d };\nEND\n", i)
		if i == 125 {
			stream.WriteString("M 644 inline count.h\ndata <<END\n#define COUNT n\nEND\n")
		}
	}
	w.mustRun(stream, "git", "fast-import", "--quiet")
	w.mustRun(nil, "git", "checkout", "-q", "large")
	w.compareCommit("large")
}
