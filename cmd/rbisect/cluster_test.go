package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestClusterSurvivesALostWorker(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(w *process, c *proxy){
		"killed":      func(w *process, _ *proxy) { w.killProcess() },
		"stalled":     func(w *process, _ *proxy) { w.sendSignal(syscall.SIGSTOP) },
		"partitioned": func(_ *process, c *proxy) { c.isPartitioned.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newTestbed(t, 8).startServer()
			// Either worker may receive all of the builds, so the fault may be injected into either.
			proxies := map[*process]*proxy{}
			for range 2 {
				p := f.startProxy()
				proxies[f.startWorker("RBISECT_CLUSTER=nats://"+p.address)] = p
			}
			search := f.startSearch("0.5")
			faultedWorker := waitForBusyWorker(slices.Collect(maps.Keys(proxies))...)
			fault(faultedWorker, proxies[faultedWorker])
			f.checkCulprit(search)
			f.server.waitForLog(`"worker lost"`)
		})
	}
}

func TestClusterSurvivesServerRestart(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 16).startServer()
	w := f.startWorker()
	search := f.startLongSearch("0.4")
	search.waitForLog(`commit .*: (good|bad)`)
	waitForBusyWorker(w)
	f.server.killProcess()
	f.startServer()
	firstStats := f.checkCulprit(search)

	f.server.killProcess()
	f.startServer().server.waitForLog(`worker joined`)
	secondStats := f.checkCulprit(f.startLongSearch("0.4"))
	if secondStats.Builds != 0 || secondStats.Cached != firstStats.Builds {
		t.Errorf("after %+v, a second run has %+v", firstStats, secondStats)
	}

	// If the server does not restart, the run stops and still prints a report.
	search = f.startLongSearch("0.5")
	search.waitForLog(`baseline`)
	f.server.killProcess()
	report := search.waitForReport(3)
	if len(report.Failures) != 1 || !strings.Contains(strings.Join(report.Notes, " "), "was lost") {
		t.Errorf("the report is %s", &search.out)
	}
}

func TestClusterCachesResultsOfKilledRun(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 16).startServer()
	w := f.startWorker()
	search := f.startLongSearch("0.4")
	search.waitForLog(`(?s)commit .*commit .*: (good|bad)`)
	search.killProcess()
	waitUntil(t, "the orphaned build to finish", func() bool { return !w.isBusy() })
	second := f.checkCulprit(f.startLongSearch("0.4"))
	// Only the build that was in progress can have run twice.
	buildCount := int(w.readMetric("rbisect_worker_probes_total"))
	if second.Cached < 3 || buildCount > second.Builds+second.Cached+1 {
		t.Errorf("the worker built %d probes, and the second run has %+v", buildCount, second)
	}
}

func TestProbeThatLosesThreeWorkersIsReported(t *testing.T) {
	testutil.SkipIfShort(t)
	t.Parallel()
	f := newTestbed(t, 2).startServer()
	workers := []*process{f.startWorker(), f.startWorker(), f.startWorker(), f.startWorker()}
	search := f.startSearch("600", "--no-shortcuts")
	for range 3 {
		faultedWorker := waitForBusyWorker(workers...)
		time.Sleep(time.Second) // a worker is busy once it dequeues a message, before it notifies the run
		waitForBusyWorker(faultedWorker).killProcess()
	}
	search.checkExitCode(2)
	search.waitForLog(`3 workers were lost`)
}

func TestWorkerDrainsAndCancels(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 4).startServer()
	w := f.startWorker()
	longRun := f.startSearch("600")
	waitForBusyWorker(w)
	longRun.sendSignal(syscall.SIGINT)
	longRun.checkExitCode(3)
	w.waitForLog(`"probe cancelled"`)

	otherWorker := f.startWorker()
	search := f.startSearch("2", "--no-shortcuts")
	drainedWorker := waitForBusyWorker(w, otherWorker)
	drainedWorker.sendSignal(syscall.SIGTERM)
	drainedWorker.checkExitCode(0)
	drainedWorker.waitForLog(`(?s)"draining".*"probe",.*"error":""`)
	f.checkCulprit(search)
}

func TestRunsShareTheCluster(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 8).startServer()
	w := f.startWorker()
	f.writeFile("many/rbisect.yaml", "script: sleep 0.3; false\naxes: n\nchoices:\n  n:\n"+func() (options string) {
		for i := range 60 {
			options += fmt.Sprintf("    o%d: {env: {N: %d}}\n", i, i)
		}
		return options
	}())
	largeRun := f.startProcess("rbisect", "run", "many")
	largeRun.waitForLog(`n +o\d+: bad\n.*o\d+: bad`)
	f.checkCulprit(f.startSearch("0.01"))
	if largeRun.hasExited() {
		t.Errorf("the second run waited for all of the first's probes:\n%s", w.readStderr())
	}
}

func TestClusterBuildsForASubmitterWithNoCompiler(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 2)
	// This NATS server is a separate process, with one token for both submitters and workers.
	f.address = f.startProcess("nats-standalone", f.TempDir()).waitForLog(`"address":"([^"]*)"`)
	f.serverArgs = append(f.serverArgs, "--nats", "nats://"+f.address)
	f.startServer()
	token := "RBISECT_CLUSTER_TOKEN=" + submitToken
	workers := []*process{f.startWorker(token), f.startWorker(token)}

	gitOnlyDir := f.TempDir()
	git, _ := exec.LookPath("git")
	testutil.Must(t, os.Symlink(git, filepath.Join(gitOnlyDir, "git")))
	f.writeFile("lib/state", "#define COUNT n\n")
	f.writeFile("lib/untracked.h", `static inline void fence(int n) { __asm__ volatile("# %0" : : "n"(COUNT)); }`)
	f.writeFile("repro/t.c", "#include \"state\"\n#include \"untracked.h\"\nvoid stage(void) { fence(1); }\n")
	startRun := func(extraArgs ...string) *process {
		args := []string{"PATH=" + gitOnlyDir, "rbisect", "run", "repro", "--json", "--library", "lib"}
		return f.startProcess(slices.Concat(args, extraArgs, []string{"--", "clang-19", "-I../lib", "-c", "t.c"})...)
	}
	report := startRun("--axes", "opt,pass").waitForReport(0)
	pass := report.Failures[0].Axes["pass"]
	if report.Stats.Workers != 2 || pass.Pass == nil || pass.Name != "IPSCCPPass" || pass.Reproducer == "" {
		t.Errorf("the report is %+v", report)
	}

	countFetchedBytes := func() float64 {
		const metricName = "rbisect_worker_fetched_bytes_total"
		return workers[0].readMetric(metricName) + workers[1].readMetric(metricName)
	}
	initialBytes := countFetchedBytes()
	startRun("--axes", "opt", "--no-cache").checkExitCode(0)
	// One worker may still lack the first snapshot, which lists the untracked files without their content.
	if initialBytes == 0 || countFetchedBytes()-initialBytes > initialBytes/4 {
		t.Errorf("the workers fetched %v bytes, and then %v more for the same repro", initialBytes,
			countFetchedBytes()-initialBytes)
	}

	missingToolchainRun := startRun("--toolchain", "rocm-99")
	missingToolchainRun.checkExitCode(2)
	missingToolchainRun.waitForLog(`no worker has a toolchain "rocm-99"`)
	status := f.startProcess("rbisect", "cluster", "status")
	status.checkExitCode(0)
	listsBoth := strings.Count(status.out.String(), "clang-19 (") == 2
	if !listsBoth || f.server.readMetric("rbisect_workers") != 2 || f.server.fetchURLPath("/healthz") != "ok\n" {
		t.Errorf("the status is %s", &status.out)
	}
}

func TestClusterRejectsInvalidCredentialsAndSettings(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 2)
	// Go's test server has a certificate for 127.0.0.1.
	tlsServer := httptest.NewTLSServer(nil)
	tlsServer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(tlsServer.TLS.Certificates[0].PrivateKey)
	testutil.Must(t, err)
	f.writeFile("cert.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw})))
	f.writeFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	f.serverArgs = append(f.serverArgs, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	f.startServer()

	caVariable, asWorker := "RBISECT_CLUSTER_CA=cert.pem", "RBISECT_CLUSTER_TOKEN="+workerToken
	serverDir := filepath.Join(f.dir, "served")
	for expected, args := range map[string][]string{
		"a cluster needs a token":   {caVariable, "RBISECT_CLUSTER_TOKEN=", "rbisect", "run", "repro", "--script", "false"},
		"rejects these credentials": {caVariable, "RBISECT_CLUSTER_TOKEN=wrong", "rbisect", "worker"},
		"may not submit":            {caVariable, asWorker, "rbisect", "run", "repro", "--script", "false"},
		"certificate":               {"rbisect", "cluster", "status"},
		"has no workers":            {caVariable, "rbisect", "run", "repro", "--script", "false"},
		"set RBISECT_CLUSTER_TOKEN": {"RBISECT_CLUSTER_TOKEN=", "rbisect", "serve", "--listen", "127.0.0.1:0"},
		"another server uses":       {"rbisect", "serve", "--listen", "127.0.0.1:0", "--cache-dir", serverDir},
		"add --no-sandbox":          {caVariable, "PATH=/nowhere", "rbisect", "worker"},
	} {
		rejectedProcess := f.startProcess(args...)
		rejectedProcess.checkExitCode(2)
		rejectedProcess.waitForLog(expected)
	}

	// The cluster token is absent from a build's environment, even with RBISECT_NO_SANDBOX.
	f.startWorker(caVariable, "RBISECT_NO_SANDBOX=true")
	f.startProcess(caVariable, "rbisect", "run", "repro", "--script", "! env | grep -q secret").checkExitCode(1)
}

// BenchmarkClusterOverhead times sequential no-op probes whose inputs the worker has cached.
func BenchmarkClusterOverhead(b *testing.B) {
	f := newTestbed(b, 2).startServer()
	f.startWorker()
	options := ""
	for i := range 200 {
		options += fmt.Sprintf("    o%d: {env: {N: %d}}\n", i, i)
	}
	f.writeFile("many/rbisect.yaml", "script: 'false'\naxes: n\nchoices:\n  n:\n"+options)
	for b.Loop() {
		stats := f.startProcess("rbisect", "run", "many", "--json", "--library", "lib").waitForReport(0).Stats
		b.ReportMetric(1000*stats.Seconds/float64(stats.Builds), "ms/probe")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkClusterWorkers bisects 4,096 commits with builds that only sleep.
func BenchmarkClusterWorkers(b *testing.B) {
	const commits, sleepSeconds = 4096, 10.0
	for _, workers := range []int{1, 4, 16, 64} {
		b.Run(fmt.Sprint(workers, "-workers"), func(b *testing.B) {
			f := newTestbed(b, commits, "--worker-timeout", "15s").startServer()
			for range workers {
				f.startWorker()
			}
			for b.Loop() {
				search := f.startSearch(fmt.Sprint(sleepSeconds), "--no-cache")
				<-search.exited
				seconds := f.checkCulprit(search).Seconds
				// The optimum is one round for the bad endpoint, one with the culprit reverted, and between them rounds
				// that each divide the range into workers+1 parts.
				optimalSeconds := sleepSeconds * (2 + math.Ceil(math.Log(commits)/math.Log(float64(workers+1))))
				b.ReportMetric(seconds, "s")
				b.ReportMetric(seconds/optimalSeconds, "x-ideal")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
