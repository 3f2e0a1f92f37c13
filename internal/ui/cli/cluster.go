package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/exec/cluster"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// addClusterFlags adds the cluster connection flags. The token has no flag, since any user can read process arguments.
func addClusterFlags(flags *pflag.FlagSet, usage string) {
	flags.String("cluster", "", usage)
	flags.String("cluster-creds", "", "a `file` of NATS credentials, instead of RBISECT_CLUSTER_TOKEN")
	flags.String("cluster-ca", "", "a `file` of certificates to trust for the cluster")
}

func addDaemonFlags(flags *pflag.FlagSet, limitSubject string) {
	addCacheFlag(flags)
	flags.String("max-size", "20GB", "the `size` limit for "+limitSubject)
	flags.String("metrics", "", "an `address` on which to serve /healthz and /metrics")
}

func (s *settings) getClusterAccess() cluster.Access {
	return cluster.Access{
		URL: s.getString("cluster"), Token: s.getString("cluster-token"),
		Credentials: s.getString("cluster-creds"), CA: s.getString("cluster-ca"),
	}
}

func (s *settings) requireClusterAccess() (cluster.Access, error) {
	if s.getString("cluster") == "" {
		return cluster.Access{}, hint.New("no cluster is named",
			"give its address with --cluster nats://HOST:PORT, or in RBISECT_CLUSTER")
	}
	return s.getClusterAccess(), nil
}

// A clusterHandler implements rbisect serve, worker and cluster.
type clusterHandler struct{ *app }

func newServeCommand(h clusterHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Args: requireNoArgs, RunE: h.runServer,
		Short: "Run a cluster's server, which hosts the queue and the shared cache",
		Long: `Run a cluster's server, which hosts the queue and the shared cache.

Set RBISECT_CLUSTER_TOKEN to a secret. Anyone who has that token can submit runs and start workers. To give workers a
separate token that cannot submit runs, also set RBISECT_CLUSTER_WORKER_TOKEN.`,
		Example: "  RBISECT_CLUSTER_TOKEN=... rbisect serve --listen :4222 --tls-cert cert.pem --tls-key key.pem",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.String("listen", "127.0.0.1:4222", "the `address` to listen on; any address but loopback needs TLS")
	flags.String("tls-cert", "", "the server's certificate `file`")
	flags.String("tls-key", "", "the `file` with the certificate's private key")
	flags.String("nats", "", "the `URL` of a NATS server with JetStream, to use instead of the built-in one")
	addClusterFlags(flags, "")
	_ = flags.MarkHidden("cluster")
	flags.String("worker-timeout", "15s", "the `time` after which an unresponsive worker's builds are reassigned")
	addDaemonFlags(flags, "the cache, and separately for the object store")
	return cmd
}

func (h clusterHandler) runServer(cmd *cobra.Command, _ []string) error {
	s := h.settings
	config := cluster.ServerConfig{
		Access: s.getClusterAccess(), Listen: s.getString("listen"), WorkerToken: s.getString("cluster-worker-token"),
		TLSCert: s.getString("tls-cert"), TLSKey: s.getString("tls-key"),
		Metrics: s.getString("metrics"), Log: h.newLogger(),
	}
	config.URL = s.getString("nats")
	dir, dirErr := s.cacheDir()
	config.Dir = filepath.Join(dir, "server")
	err := errors.Join(dirErr, s.parseSize("max-size", &config.MaxBytes),
		s.parseDuration("worker-timeout", &config.WorkerTimeout))
	if err != nil {
		return err
	}
	return cluster.Serve(cmd.Context(), config)
}

func newWorkerCommand(h clusterHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "worker", Short: "Run a cluster's builds, with this machine's toolchains", Args: requireNoArgs,
		RunE: h.runWorker,
		Long: `Run a cluster's builds, with this machine's toolchains.

Every build runs in a sandbox. On SIGTERM or Ctrl-C, the worker finishes its builds and exits. On a second signal, it
returns its builds to the queue and exits immediately.`,
		Example: "  RBISECT_CLUSTER_TOKEN=... rbisect worker --cluster nats://127.0.0.1:4222 --jobs 8",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addClusterFlags(flags, "the cluster's `URL`")
	flags.String("jobs", "", "the `number` of builds to run concurrently (default: one for each core)")
	flags.Bool("gpus", false, "let the built programs use this machine's GPUs")
	flags.Bool("no-sandbox", false, "run builds outside the sandbox, with all of this user's permissions")
	addLimitFlags(flags)
	addDaemonFlags(flags, "the files downloaded from the cluster")
	return cmd
}

func (h clusterHandler) runWorker(cmd *cobra.Command, _ []string) error {
	s := h.settings
	access, accessErr := s.requireClusterAccess()
	dir, dirErr := s.cacheDir()
	useGPUs, gpusErr := s.parseBool("gpus")
	noSandbox, noSandboxErr := s.parseBool("no-sandbox")
	limits, limitsErr := s.parseLimits()
	config := cluster.WorkerConfig{
		Access: access, GPUs: useGPUs, CacheDir: filepath.Join(dir, "worker"),
		Metrics: s.getString("metrics"), Log: h.newLogger(), Drain: cmd.Context().Done(),
		Discover: func(ctx context.Context) (*toolchain.Set, []string) {
			extensions := h.loadExtensions(ctx)
			defer extensions.Close()
			return extensions.Toolchains, extensions.PluginNames
		},
	}
	jobs := int64(runtime.GOMAXPROCS(0))
	err := errors.Join(accessErr, dirErr, gpusErr, noSandboxErr, limitsErr,
		s.parseSize("max-size", &config.MaxBytes), s.parseCount("jobs", &jobs))
	if err != nil {
		return err
	}
	config.Jobs = int(jobs)
	if !noSandbox {
		if config.Sandbox, err = sandbox.New(cmd.Context(), limits, useGPUs); err != nil {
			return hint.WrapError(err, hint.ExtractFromError(err)+"; or add --no-sandbox to work without one")
		}
	}
	ctx, abortBuilds := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer abortBuilds()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		<-signals
		abortBuilds()
	}()
	return cluster.RunWorker(ctx, config)
}

func newClusterCommand(h clusterHandler) *cobra.Command {
	status := &cobra.Command{
		Use: "status", Short: "Show a cluster's workers and queue", Args: requireNoArgs, RunE: h.printStatus,
		Example: "  RBISECT_CLUSTER_TOKEN=... rbisect cluster status --cluster nats://127.0.0.1:4222",
	}
	addClusterFlags(status.Flags(), "the cluster's `URL`")
	return newCommandGroup("cluster", "Inspect a cluster", status)
}

func (h clusterHandler) printStatus(cmd *cobra.Command, _ []string) error {
	access, accessErr := h.settings.requireClusterAccess()
	asJSON, jsonErr := h.settings.parseBool("json")
	if err := errors.Join(accessErr, jsonErr); err != nil {
		return err
	}
	status, err := cluster.FetchStatus(cmd.Context(), access)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(h.stdout, status, true)
	}
	_, _ = fmt.Fprintf(h.stdout, "%s, %s queued or running, %s cached, %s of files.\n\n",
		english.FormatCount(len(status.Workers), "worker"), english.FormatCount(int(status.Queued), "probe"),
		humanize.Bytes(uint64(status.CacheBytes)), humanize.Bytes(status.BlobBytes))
	rows := [][]string{{"WORKER", "BUSY", "STATE", "GPUS", "PLUGINS", "TOOLCHAINS"}}
	for _, w := range status.Workers {
		var names []string
		for _, t := range w.Toolchains {
			names = append(names, fmt.Sprintf("%s (%.6s)", t.Name, t.Fingerprint))
		}
		state := map[bool]string{true: "sandboxed", false: "no sandbox"}[w.Sandbox]
		if w.Draining {
			state = "draining"
		}
		rows = append(rows, []string{
			w.ID, fmt.Sprintf("%d of %d", w.Busy, w.Slots), state,
			strings.Join(w.GPUs, ", "), strings.Join(w.Plugins, ", "), strings.Join(names, ", "),
		})
	}
	return h.printTable(rows)
}

func addLimitFlags(flags *pflag.FlagSet) {
	defaultLimits := sandbox.DefaultLimits
	flags.String("max-memory", humanize.IBytes(uint64(defaultLimits.Memory)),
		"the `size` limit for a sandboxed build's memory")
	flags.String("max-processes", fmt.Sprint(defaultLimits.Processes),
		"the maximum `number` of processes and threads in a sandboxed build")
	flags.String("max-disk", humanize.IBytes(uint64(defaultLimits.Disk)), "the `size` limit for a sandboxed build's files")
	flags.String("max-output", humanize.IBytes(uint64(defaultLimits.Output)),
		"the `size` limit for a sandboxed build's output")
	flags.String("max-time", defaultLimits.Time.String(),
		"the `time` limit for a sandboxed build step, even if --timeout is longer")
}

func (s *settings) parseLimits() (limits sandbox.Limits, err error) {
	err = errors.Join(s.parseSize("max-memory", &limits.Memory), s.parseCount("max-processes", &limits.Processes),
		s.parseSize("max-disk", &limits.Disk),
		s.parseSize("max-output", &limits.Output), s.parseDuration("max-time", &limits.Time))
	return limits, err
}
