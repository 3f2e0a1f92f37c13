package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/reduce/syntax"

	"github.com/rbisect/rbisect/internal/testutil"
)

const cviseTimeout = 10 * time.Minute

// generateTileLibrary returns a header of templates that depend on the standard library and on each other. wait_for and
// copy_span trigger the benchmark's failures.
func generateTileLibrary() string {
	var text strings.Builder
	text.WriteString(`#include <array>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#define DEVICE __attribute__((device)) inline
namespace tile {
template <int N> struct Number { static constexpr int value = N; };
template <class T, int N> struct Step0 {
  std::array<T, N> lanes;
  DEVICE T sum() const { return lanes[0]; }
};
DEVICE void wait_for(int pending) { asm volatile("s_waitcnt vmcnt(%0)" : : "n"(pending)); }
DEVICE unsigned flat_index() {
  unsigned plane = __builtin_amdgcn_workitem_id_y() +
    __builtin_amdgcn_workgroup_size_y() * __builtin_amdgcn_workitem_id_z();
  return __builtin_amdgcn_workitem_id_x() + __builtin_amdgcn_workgroup_size_x() * plane;
}
template <class T> DEVICE void copy_span(const T *__restrict__ from, const int *__restrict__ ends, T *__restrict__ to) {
  int count = ends[1] - ends[0];
  unsigned odd = flat_index() % 2;
  for (int n = 0; n < count; ++n) to[n + odd] = from[n + odd];
}
`)
	for i := 1; i <= 300; i++ {
		fmt.Fprintf(&text, `template <class T, int N> struct Step%[1]d {
  using Inner = std::conditional_t<(N > %[1]d), Step0<T, N>, Step%[2]d<T, N>>;
  std::tuple<Inner, T> parts;
  template <int M> DEVICE void fence(Number<M>) const { wait_for(M); }
  DEVICE T sum() const { return std::get<0>(parts).sum() + std::get<1>(parts) * %[1]d; }
};
`, i, i/2)
	}
	return text.String() + "}\n"
}

// A reduceCase is a kernel that uses generateTileLibrary, and fails at one level but not at another.
type reduceCase struct{ name, compiler, badLevel, goodLevel, message, body string }

// BenchmarkReduce runs rbisect reduce and then C-Vise on the same failures, and counts the remaining tokens.
func BenchmarkReduce(b *testing.B) {
	for _, c := range []reduceCase{
		{"error", "clang-19", "-O0", "-O1", benchError, "step->fence(tile::Number<2>{}); to[0] = step->sum();"},
		{"crash", "clang-16", "-O1", "-O0", "Cannot select", "tile::copy_span(from, ends, to); to[0] += step->sum();"},
	} {
		b.Run(c.name+"-early", func(b *testing.B) {
			requirePath(b, c.compiler, c.compiler)
			for b.Loop() {
				c.reduceWithShortBudget(workload{b, b.TempDir()})
			}
			b.ReportMetric(0, "ns/op")
		})
		b.Run(c.name, func(b *testing.B) {
			for _, tool := range []string{c.compiler, "cvise"} {
				if _, err := exec.LookPath(tool); err != nil {
					b.Skip(err)
				}
			}
			for b.Loop() {
				c.compareWithCVise(workload{b, b.TempDir()})
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (w workload) writeFile(name, text string) {
	testutil.Must(w, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o700))
}

func (w workload) countTokens(name string) float64 {
	return float64(len(syntax.Lex(w.mustRun(nil, "cat", name))))
}

// writeSources writes the header and the kernel, and returns the prefix of their compile command.
func (c reduceCase) writeSources(w workload) string {
	w.writeFile("tile.hpp", generateTileLibrary())
	w.writeFile("t.hip", `#include "tile.hpp"
__attribute__((global)) void kernel(const int *__restrict__ from, const int *__restrict__ ends, int *__restrict__ to,
  const tile::Step300<int, 4> *step) { `+c.body+" }\n")
	return c.compiler + " -x hip -std=c++17 -nogpuinc -nogpulib --cuda-device-only --offload-arch=gfx90a -w "
}

// reduceWithShortBudget runs rbisect with a budget of cviseTimeout/30, and counts the tokens of the result before and
// after preprocessing.
func (c reduceCase) reduceWithShortBudget(w workload) {
	compilePrefix := c.writeSources(w)
	w.mustRun(nil, "sh", "-c", fmt.Sprintf("rbisect reduce t.hip --quiet --out small --toolchains %s --cache-dir %s "+
		"--budget %s -- %s -c t.hip || test $? = 3", c.compiler, w.TempDir(), cviseTimeout/30, compilePrefix+c.badLevel))
	w.mustRun(nil, "sh", "-c", compilePrefix+"-E -P small/1/t.hip -o early.cpp")
	w.ReportMetric(w.countTokens("small/1/t.hip"), "rbisect-tokens")
	w.ReportMetric(w.countTokens("early.cpp"), "expanded-tokens")
}

func (c reduceCase) compareWithCVise(w workload) {
	compilePrefix := c.writeSources(w)
	start := time.Now()
	out := w.mustRun(nil, "sh", "-c", "rbisect reduce t.hip --json --quiet --out small --toolchains "+c.compiler+
		" --cache-dir "+w.TempDir()+" -- "+compilePrefix+c.badLevel+" -c t.hip")
	w.ReportMetric(time.Since(start).Seconds(), "rbisect-s")
	var report bisect.Report
	if json.Unmarshal([]byte(out), &report) != nil || len(report.Failures) != 1 || report.Failures[0].Reduced == nil {
		w.Fatalf("unexpected report:\n%s", out)
	}
	w.ReportMetric(w.countTokens("small/1/t.hip"), "rbisect-tokens")

	// C-Vise starts from the preprocessed source, as its manual recommends, with the same interestingness test as
	// rbisect.
	w.mustRun(nil, "sh", "-c", compilePrefix+"-E -P t.hip -o input.cpp")
	w.ReportMetric(w.countTokens("input.cpp"), "start-tokens")
	w.writeFile("test.sh", fmt.Sprintf("#!/bin/sh\nexport LLVM_DISABLE_SYMBOLIZATION=1\n"+
		"%[1]s %[2]s -fno-crash-diagnostics -c input.cpp 2>&1 | grep -q '%[3]s' && %[1]s %[4]s -c input.cpp\n",
		compilePrefix, c.badLevel, c.message, c.goodLevel))
	w.mustRun(nil, "./test.sh")
	ctx, cancel := context.WithTimeout(w.Context(), cviseTimeout)
	defer cancel()
	cvise := exec.CommandContext(ctx, "cvise", "--n", fmt.Sprint(runtime.NumCPU()), "--tidy", "./test.sh", "input.cpp")
	cvise.Dir, cvise.Env = w.dir, append(os.Environ(), "TMPDIR="+w.TempDir())
	cvise.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cvise.Cancel = func() error { return syscall.Kill(-cvise.Process.Pid, syscall.SIGKILL) }
	start = time.Now()
	if log, err := cvise.CombinedOutput(); err != nil && ctx.Err() == nil {
		w.Fatalf("C-Vise: %v\n%s", err, log)
	}
	w.ReportMetric(time.Since(start).Seconds(), "cvise-s")
	w.ReportMetric(w.countTokens("input.cpp"), "cvise-tokens")
}
