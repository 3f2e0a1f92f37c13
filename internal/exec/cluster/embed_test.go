package cluster

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/rbisect/rbisect/internal/testutil"
)

// startServerWithFlags starts a server with the embedded NATS server's options, plus the NATS feature flags in flags.
func startServerWithFlags(t *testing.T, flags map[string]bool) testServer {
	log := newLogRecorder()
	config := ServerConfig{
		Token: submitToken, WorkerToken: workerToken, Listen: "127.0.0.1:0",
		Dir: t.TempDir(), MaxBytes: 64 << 20, WorkerTimeout: testutil.WaitTimeout, Log: slog.New(log),
	}
	options, err := buildNATSOptions(config)
	testutil.Must(t, err)
	options.FeatureFlags = flags
	embeddedServer, err := server.NewServer(options)
	testutil.Must(t, err)
	embeddedServer.Start()
	t.Cleanup(embeddedServer.Shutdown)
	if !embeddedServer.ReadyForConnections(testutil.WaitTimeout) {
		t.Fatal("the NATS server did not start")
	}
	config.URL = embeddedServer.ClientURL()
	runInBackground(t, func(ctx context.Context) error { return Serve(ctx, config) })
	log.waitForMessage(t, "serving")
	return testServer{config, config.Access, Access{URL: config.URL, Token: workerToken}}
}

func TestWorkerPermissionsCoverBothAckFormats(t *testing.T) {
	for v2, expectedTokens := range map[bool]int{false: 9, true: 11} {
		t.Run(fmt.Sprint("v2=", v2), func(t *testing.T) {
			s := startServerWithFlags(t, map[string]bool{server.FeatureFlagJsAckFormatV2: v2})
			s.announceWorkers(t, Worker{ID: "w", Slots: 1})
			submitter := s.dialClient(t).conn
			worker, err := openConnection(s.worker, nats.CustomInboxPrefix(workerInbox))
			testutil.Must(t, err)
			defer worker.Close()
			ctx, cancel := context.WithTimeout(t.Context(), testutil.WaitTimeout)
			defer cancel()
			worker.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
				t.Error(err)
				cancel()
			})

			q := queue{class: noToolchain}
			_, err = submitter.js.Publish(ctx, q.formatSubject("run", "task"), nil)
			testutil.Must(t, err)
			consumer, err := worker.js.Consumer(ctx, workStream, q.String())
			testutil.Must(t, err)
			message, err := consumer.Next()
			testutil.Must(t, err)
			if len(strings.Split(message.Reply(), ".")) != expectedTokens {
				t.Errorf("the subject to acknowledge on is %s", message.Reply())
			}
			testutil.Must(t, message.DoubleAck(ctx))

			// The server stops sending a blob of this size unless the worker responds to flow control messages.
			blob := bytes.Repeat([]byte("x"), 8<<20)
			testutil.Must(t, submitter.uploadObject(ctx, "blob", func(w io.Writer) error {
				_, err := w.Write(blob)
				return err
			}))
			testutil.Must(t, worker.downloadObject(ctx, "blob", func(r io.Reader) error {
				actual, err := io.ReadAll(r)
				if !bytes.Equal(actual, blob) {
					t.Errorf("the worker got %d of %d bytes", len(actual), len(blob))
				}
				return err
			}))
		})
	}
}
