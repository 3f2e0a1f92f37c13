package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/bisect"

	"github.com/rbisect/rbisect/internal/testutil"
)

// tileTemplates is a library in the style of an attention kernel's: every loop is unrolled through lambdas, so that
// there are tens of thousands of small functions. Both of its asm operands are valid only after inlining.
const tileTemplates = `#include <utility>
#include "tuning.h"
#include "count.h"
#define DEVICE __attribute__((device))
template <int I> struct Index { DEVICE constexpr operator int() const { return I; } };
template <class F, int... I> DEVICE void each_of(F f, std::integer_sequence<int, I...>) { (f(Index<I>{}), ...); }
template <int N, class F> DEVICE void unrolled(F f) { each_of(f, std::make_integer_sequence<int, N>{}); }
DEVICE inline void wait_for(int n) { asm volatile("s_waitcnt vmcnt(%0)" : : "n"(COUNT)); }
DEVICE inline void set_m0(int n) { asm volatile("s_mov_b32 m0, %0" : : "s"(COUNT)); }
template <int M, int N> struct Tile {
  float items[M][N];
  template <int I, int J> DEVICE float &at(Index<I>, Index<J>) { return items[I][J]; }
  template <class F> DEVICE void each(F f) {
    unrolled<M>([&](auto i) { unrolled<N>([&](auto j) { f(i, j, at(i, j)); }); });
  }
};
template <int M, int N, int K> DEVICE void multiply(const float *a, float *c, int n) {
  Tile<M, K> x;
  Tile<K, N> y;
  Tile<M, N> sum{};
  x.each([&](auto i, auto j, float &item) { item = a[i * n + j]; });
  y.each([&](auto i, auto j, float &item) { item = a[j * n + i + tuning]; });
  unrolled<2>([&](auto i) { wait_for(i + M); });
  sum.each([&](auto i, auto j, float &item) { unrolled<K>([&](auto k) { item += x.at(i, k) * y.at(k, j); }); });
  set_m0(K);
  sum.each([&](auto i, auto j, float &item) { c[i * n + j] += item; });
}
`

const tileKernel = `#include "tile.hpp"
extern "C" __attribute__((device, used)) void attention(const float *a, float *c, int n) {
  multiply<8, 8, 8>(a, c, n);
  multiply<8, 10, 6>(a, c, n);
  multiply<10, 6, 8>(a, c, n);
  multiply<6, 8, 10>(a, c, n);
}
`

var firstWorkaround = regexp.MustCompile(`opt +O2: good`)

// BenchmarkLargeKernel searches four axes for both errors of one large kernel. It reports each time as a multiple of
// one build at -O2.
func BenchmarkLargeKernel(b *testing.B) {
	const compiler = "clang++-22"
	requirePath(b, compiler, compiler)
	w := newWorkload(b, 0, 1200)
	w.writeFile("tile.hpp", tileTemplates)
	w.writeFile("t.hip", tileKernel)
	makeBuildCommand := func(flags ...string) []string {
		const command = " -x hip -std=c++17 -nogpuinc -nogpulib --offload-arch=gfx942 -c t.hip"
		return append(strings.Fields(compiler+command), flags...)
	}
	for b.Loop() {
		start := time.Now()
		w.mustRun(nil, makeBuildCommand("-O2", "-o", os.DevNull)...)
		buildSeconds := time.Since(start).Seconds()
		b.ReportMetric(buildSeconds, "O2-build-s")

		report, timeToWorkaround := w.searchAllAxes(makeBuildCommand("-O0"))
		for _, failure := range report.Failures {
			pass, commit := failure.Axes["pass"], failure.Axes["commit"]
			if len(report.Failures) != 2 || pass.Status != "found" || commit.Status != "found" {
				b.Fatalf("of %d failures, one %s", len(report.Failures), failure.Summary)
			}
			b.ReportMetric(float64(pass.Total), "pass-runs")
		}
		b.ReportMetric(timeToWorkaround.Seconds()/buildSeconds, "builds-until-workaround")
		b.ReportMetric(report.Stats.Seconds/buildSeconds, "builds-in-all")
	}
	b.ReportMetric(0, "ns/op")
}

// searchAllAxes returns the report, and the time until the progress output listed a good optimization level.
func (w workload) searchAllAxes(makeBuildCommand []string) (report bisect.Report, timeToWorkaround time.Duration) {
	cmd := w.newCommand(append([]string{
		"rbisect", "run", "t.hip", "--json", "--axes", "opt,pass,toolchain,commit", "--good", "start",
		"--toolchains", "clang-19,clang-22", "--cache-dir", filepath.Join(w.TempDir(), "cache"), "--",
	}, makeBuildCommand...)...)
	var out, progress bytes.Buffer
	cmd.Stdout = &out
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	testutil.Must(w, err)
	start := time.Now()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		fmt.Fprintln(&progress, lines.Text())
		if timeToWorkaround == 0 && firstWorkaround.Match(lines.Bytes()) {
			timeToWorkaround = time.Since(start)
		}
	}
	if err := cmd.Wait(); err != nil || json.Unmarshal(out.Bytes(), &report) != nil || timeToWorkaround == 0 {
		w.Fatalf("rbisect failed: %v\n%s", err, &progress)
	}
	return report, timeToWorkaround
}
