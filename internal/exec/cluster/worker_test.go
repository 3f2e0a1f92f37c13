package cluster

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A testCluster is a server, one worker with one slot, and a run.
type testCluster struct {
	server    testServer
	workerLog *logRecorder
	drain     chan struct{}
	exited    <-chan struct{} // closed when the worker has exited

	executor  *Executor
	revisions []string // a.h defines VALUE as 1 in the first, and as 2 in the second
}

func startCluster(t *testing.T) *testCluster {
	_, toolchains := exectest.RequireClang(t)
	t.Setenv("TMPDIR", t.TempDir()) // parent directory of the worker's RunDir
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	c := &testCluster{
		server: startServer(t, testutil.WaitTimeout), workerLog: newLogRecorder(), drain: make(chan struct{}),
	}
	config := WorkerConfig{
		Access: c.server.worker, Jobs: 1, CacheDir: t.TempDir(), MaxBytes: 64 << 20,
		Metrics: "127.0.0.1:0", Log: slog.New(c.workerLog), Drain: c.drain,
		Discover: func(context.Context) (*toolchain.Set, []string) { return toolchains, nil },
	}
	c.exited = runInBackground(t, func(ctx context.Context) error { return RunWorker(ctx, config) })

	userDir := exectest.NewUserDir(t,
		testutil.Files{"t.c": "#include <a.h>\n#include <untracked.h>\nint x = TEN * VALUE;"})
	for _, value := range []string{"1", "2"} {
		c.revisions = append(c.revisions, userDir.Commit(testutil.Files{"a.h": "#define VALUE " + value}))
	}
	testutil.WriteFiles(t, userDir.Library, testutil.Files{"untracked.h": "#define TEN 10"})
	c.workerLog.waitForMessage(t, "working")
	c.executor = c.server.dialClient(t).Executor(t.Context(), userDir.Open(), nil, exectest.OpenStore(t), 4)
	return c
}

func (c *testCluster) newProbe(step probe.Step) probe.Probe {
	return probe.Probe{
		Repro: c.executor.project.Digest, Toolchain: exectest.ClangName,
		Steps: []probe.Step{step}, Timeout: testutil.WaitTimeout,
	}
}

func (c *testCluster) submitProbe(
	ctx context.Context, p probe.Probe, priorityLevel probe.PriorityLevel,
) <-chan exectest.Result {
	return exectest.RunAsync(func() (*probe.Outcome,
		error) {
		return c.executor.Run(ctx, p, probe.NewPriority(priorityLevel))
	})
}

func requireSuccess(t *testing.T, results <-chan exectest.Result) *probe.Outcome {
	t.Helper()
	result := testutil.ReceiveValue(t, results)
	if result.Err != nil || !result.Outcome.Steps[0].Status.OK() {
		t.Fatalf("the probe returned %+v and %v", result.Outcome, result.Err)
	}
	return result.Outcome
}

// The cases share one worker, because a worker reads all of the system's headers and programs when it starts.
func TestWorker(t *testing.T) {
	c := startCluster(t)

	t.Run("builds each revision and returns its artifacts and reads", func(t *testing.T) {
		for i, expected := range []string{"i32 10", "i32 20"} {
			p := c.newProbe(exectest.NewCompileStep("-I../lib", "-S", "-emit-llvm", "t.c", "-o", "t.ll"))
			p.Revision, p.Outputs = c.revisions[i], []string{probe.ReproDir + "/t.ll"}
			outcome := requireSuccess(t, c.submitProbe(t.Context(), p, probe.Required))
			if ir := exectest.ReadBlob(t, c.executor.blobs.store, outcome.Artifacts[0].Hash); !strings.Contains(ir, expected) {
				t.Errorf("the IR lacks %q:\n%s", expected, ir)
			}
			reads := outcome.Reads
			if !slices.Contains(reads.Library, "a.h") || len(reads.HostFiles) > 0 || !c.executor.CanRun(p, reads.System) {
				t.Errorf("the reads are %+v", reads)
			}
		}
	})

	t.Run("marks a result as volatile if its inputs have no fingerprint", func(t *testing.T) {
		dir := t.TempDir()
		testutil.WriteFiles(t, dir, testutil.Files{"input": ""})
		for script, expected := range map[string]bool{"cat t.c": false, "cat " + dir + "/input": true, "no-such-tool": true} {
			result := testutil.ReceiveValue(t,
				c.submitProbe(t.Context(), c.newProbe(exectest.NewScriptStep(script)), probe.Required))
			if result.Err != nil || result.Outcome.Reads.Volatile != expected {
				t.Errorf("%s returned %+v and %v", script, result.Outcome, result.Err)
			}
		}
	})

	t.Run("fetches a probe's inputs", func(t *testing.T) {
		hash, err := c.executor.blobs.store.PutBlob(strings.NewReader("input"))
		testutil.Must(t, err)
		p := c.newProbe(exectest.NewScriptStep("grep input in"))
		p.Inputs = []probe.Artifact{{Path: probe.ReproDir + "/in", Hash: hash}}
		requireSuccess(t, c.submitProbe(t.Context(), p, probe.Required))
	})

	t.Run("reports a killed build as ErrExhausted", func(t *testing.T) {
		p := c.newProbe(exectest.NewScriptStep("kill -KILL $$"))
		if err := testutil.ReceiveValue(t, c.submitProbe(t.Context(), p, probe.Required)).Err; !errors.Is(err,
			probe.ErrExhausted) {
			t.Errorf("the error is %v", err)
		}
	})

	t.Run("stops a cancelled probe", func(t *testing.T) {
		blocker := exectest.NewBlocker(t)
		ctx, cancel := context.WithCancel(t.Context())
		result := c.submitProbe(ctx, c.newProbe(blocker.NewStep("cancelled")), probe.Required)
		blocker.ExpectStart("cancelled")
		cancel()
		if err := testutil.ReceiveValue(t, result).Err; !errors.Is(err, context.Canceled) {
			t.Errorf("the error is %v", err)
		}
		c.workerLog.waitForMessage(t, "probe cancelled")
	})

	t.Run("preempts a speculative probe and runs it again later", func(t *testing.T) {
		blocker := exectest.NewBlocker(t)
		speculativeResult := c.submitProbe(t.Context(), c.newProbe(blocker.NewStep("speculative")), probe.Speculative)
		blocker.ExpectStart("speculative")
		requiredResult := c.submitProbe(t.Context(), c.newProbe(blocker.NewStep("needed")), probe.Required)
		blocker.ExpectStart("needed")
		blocker.Release("needed")
		requireSuccess(t, requiredResult)
		blocker.ExpectStart("speculative")
		blocker.Release("speculative")
		requireSuccess(t, speculativeResult)
	})

	t.Run("serves its health and metrics", func(t *testing.T) {
		address := c.workerLog.waitForMessage(t, "monitoring")["address"]
		for path, expected := range map[string]string{"/healthz": "ok\n", "/metrics": "\nrbisect_worker_slots 1\n"} {
			response, err := http.Get("http://" + address + path)
			testutil.Must(t, err)
			body, err := io.ReadAll(response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil || !strings.Contains(string(body), expected) {
				t.Errorf("%s returned %q (%v)", path, body, err)
			}
		}
	})

	// This subtest stops the worker, so it must be last.
	t.Run("finishes its probe when drained and then exits", func(t *testing.T) {
		blocker := exectest.NewBlocker(t)
		result := c.submitProbe(t.Context(), c.newProbe(blocker.NewStep("last")), probe.Required)
		blocker.ExpectStart("last")
		close(c.drain)
		c.workerLog.waitForMessage(t, "draining")
		blocker.Release("last")
		requireSuccess(t, result)
		testutil.ReceiveValue(t, c.exited)
		if status, err := FetchStatus(t.Context(), c.server.submitter); err != nil || len(status.Workers) > 0 {
			t.Errorf("the workers are %+v (%v)", status.Workers, err)
		}
	})
}
