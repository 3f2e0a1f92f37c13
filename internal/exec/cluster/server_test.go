package cluster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

const submitToken, workerToken = "submit-secret", "worker-secret"

// A logRecorder is a slog.Handler that keeps its records.
type logRecorder struct {
	slog.Handler
	mu      sync.Mutex
	records []slog.Record
}

func newLogRecorder() *logRecorder { return &logRecorder{Handler: slog.DiscardHandler} }

func (*logRecorder) Enabled(context.Context, slog.Level) bool { return true }

func (l *logRecorder) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, record.Clone())
	return nil
}

// waitForMessage removes the next record with the given message, and returns its attributes.
func (l *logRecorder) waitForMessage(t *testing.T, message string) map[string]string {
	t.Helper()
	attributes := map[string]string{}
	testutil.WaitUntil(t, "the log message "+message, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		i := slices.IndexFunc(l.records, func(record slog.Record) bool { return record.Message == message })
		if i < 0 {
			return false
		}
		for attribute := range l.records[i].Attrs {
			attributes[attribute.Key] = attribute.Value.String()
		}
		l.records = slices.Delete(l.records, i, i+1)
		return true
	})
	return attributes
}

// runInBackground calls run in a goroutine, and cancels it when the test ends. The channel is closed when run returns.
func runInBackground(t *testing.T, run func(context.Context) error) <-chan struct{} {
	ctx, stop := context.WithCancel(context.Background())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		stop()
		testutil.ReceiveValue(t, exited)
	})
	return exited
}

// A testServer is a server in this process, on loopback.
type testServer struct {
	config            ServerConfig
	submitter, worker Access
}

func startServer(t *testing.T, workerTimeout time.Duration) testServer {
	log := newLogRecorder()
	config := ServerConfig{
		Token: submitToken, WorkerToken: workerToken, Listen: "127.0.0.1:0",
		Dir: t.TempDir(), MaxBytes: 64 << 20, WorkerTimeout: workerTimeout, Log: slog.New(log),
	}
	runInBackground(t, func(ctx context.Context) error { return Serve(ctx, config) })
	url := "nats://" + log.waitForMessage(t, "serving")["address"]
	return testServer{config, Access{URL: url, Token: submitToken}, Access{URL: url, Token: workerToken}}
}

func (s testServer) dialClient(t *testing.T) *Client {
	t.Helper()
	c, err := Dial(t.Context(), s.submitter)
	testutil.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

// announceWorkers registers workers that never pull a task from a queue.
func (s testServer) announceWorkers(t *testing.T, workers ...Worker) {
	t.Helper()
	conn, err := openConnection(s.worker, nats.CustomInboxPrefix(workerInbox))
	testutil.Must(t, err)
	defer conn.Close()
	for _, w := range workers {
		_, err := conn.sendRequest[time.Duration](t.Context(), announceSubject, announcement{Worker: w})
		testutil.Must(t, err)
	}
}

func checkErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("the error is %v, expected one with %q", err, expected)
	}
}

func TestDialErrors(t *testing.T) {
	s := startServer(t, 100*time.Millisecond)
	for token, expected := range map[string]string{
		"":          "a cluster needs a token",
		"wrong":     "rejects these credentials",
		workerToken: "may not submit",
		submitToken: "has no workers",
	} {
		_, err := Dial(t.Context(), Access{URL: s.submitter.URL, Token: token})
		checkErrorContains(t, err, expected)
	}
	checkErrorContains(t, Serve(t.Context(), s.config), "another server uses")
}

// The test only validates each ServerConfig, and opens no socket.
func TestUnsafeServerSettingsAreRejected(t *testing.T) {
	token := Access{Token: submitToken}
	for expected, config := range map[string]ServerConfig{
		"not an address to listen on": {Access: token, Listen: "127.0.0.1"},
		"a cluster needs a token":     {Listen: "127.0.0.1:0"},
		"token is the same":           {Access: token, Listen: "127.0.0.1:0", WorkerToken: submitToken},
		"needs TLS":                   {Access: token, Listen: ":0"},
	} {
		_, err := buildNATSOptions(config)
		checkErrorContains(t, err, expected)
	}
}

func TestRunStopsWhenLastWorkerTimesOut(t *testing.T) {
	s := startServer(t, 300*time.Millisecond)
	var c *Client
	// Under high CPU load, the worker's registration may expire before the client fetches the status.
	testutil.WaitUntil(t, "a client", func() bool {
		s.announceWorkers(t, Worker{ID: "silent", Slots: 1})
		c, _ = Dial(t.Context(), s.submitter)
		return c != nil
	})
	defer c.Close()
	disconnectErrors := make(chan error, 1)
	c.OnLost(func(reason error) { disconnectErrors <- reason })
	checkErrorContains(t, testutil.ReceiveValue(t, disconnectErrors), "every worker has left")
}

func TestServerRecreatesDeletedStream(t *testing.T) {
	conn, err := openConnection(startServer(t, 50*time.Millisecond).submitter)
	testutil.Must(t, err)
	defer conn.Close()
	for _, name := range []string{workStream, blobStream} {
		testutil.Must(t, conn.js.DeleteStream(t.Context(), name))
		testutil.WaitUntil(t, "the stream "+name, func() bool {
			_, err := conn.js.Stream(t.Context(), name)
			return err == nil
		})
	}
}

func TestRunUsesTheFingerprintWithTheMostSlots(t *testing.T) {
	s := startServer(t, time.Hour)
	newToolchains := func(fingerprint string) []Toolchain {
		return []Toolchain{{toolchain.Toolchain{Name: "clang", Version: fingerprint}, fingerprint}}
	}
	s.announceWorkers(t,
		Worker{ID: "a", Slots: 3, Sandbox: true, System: "one", Toolchains: newToolchains("aa")},
		Worker{ID: "b", Slots: 2, Sandbox: true, System: "two", Toolchains: newToolchains("bb")},
		Worker{ID: "c", Slots: 2, System: "two", Toolchains: newToolchains("bb")},
		Worker{ID: "d", Slots: 9, Draining: true, System: "one", Toolchains: newToolchains("aa")},
	)
	c, p := s.dialClient(t), probe.Probe{Toolchain: "clang"}
	if selectedToolchain, _ := c.Toolchains().Get("clang"); selectedToolchain.Version != "bb" || c.SlotCount() != 7 {
		t.Errorf("the run has %+v and %d slots", selectedToolchain, c.SlotCount())
	}
	if !c.CanRun(p, "two") || c.CanRun(p, "one") {
		t.Error("only results from the system of the chosen workers may be used")
	}
	checkErrorContains(t, c.RequireSandboxes(), "the worker c has no sandbox")
}

func TestSharedCacheSharesRecordsAndBlobsBetweenRuns(t *testing.T) {
	s := startServer(t, time.Hour)
	s.announceWorkers(t, Worker{ID: "idle", Slots: 1})
	newCache := func() SharedCache {
		c := s.dialClient(t)
		return c.Executor(t.Context(), nil, nil, exectest.OpenStore(t), 1).SharedCache(t.Context())
	}
	writer, reader := newCache(), newCache()
	// The base64 encoding exceeds MaxPayload.
	largeValue := []byte(strings.Repeat("x", int(writer.blobs.conn.MaxPayload())*3/4))
	records := map[string][]byte{"list/a": []byte("1"), "list/b": []byte("2"), "large": largeValue}
	testutil.Must(t, writer.Put(records))
	for _, key := range append(slices.Collect(maps.Keys(records)), "absent") {
		if actual, err := reader.Get(key); err != nil || string(actual) != string(records[key]) {
			t.Errorf("%s has %d bytes (%v), expected %d", key, len(actual), err, len(records[key]))
		}
	}
	if listedValues, err := reader.List("list/"); err != nil || len(listedValues) != 2 {
		t.Errorf("the list is %q (%v)", listedValues, err)
	}

	hash, err := writer.blobs.store.PutBlob(strings.NewReader("artifact"))
	hadBlob := reader.HasBlob(hash)
	testutil.Must(t, errors.Join(err, writer.blobs.sendBlobs(t.Context(), hash)))
	if hadBlob || !reader.HasBlob(hash) || exectest.ReadBlob(t, reader.blobs.store, hash) != "artifact" {
		t.Error("a blob must exist after it is sent, and not before")
	}
}
