package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// A remote manages the process and the connection of one plugin.
type remote struct {
	name      string
	timeouts  timeouts
	process   *process
	client    *goplugin.Client
	rpc       wire.Client
	closeOnce sync.Once
}

func newRemote(program string, timeouts timeouts) *remote {
	r := &remote{name: parsePluginName(program), timeouts: timeouts, process: newProcess(makeAbsolute(program))}
	r.client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig:  wire.Handshake,
		VersionedPlugins: wire.NewPluginSets(nil),
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		RunnerFunc:       r.process.prepareRunner,
		SkipHostEnv:      true,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: chooseSocketRoot()},
		Logger:           hclog.NewNullLogger(),
		SyncStderr:       &r.process.stderr,
		StartTimeout:     2 * timeouts.start, // the timeout in open expires first, and also covers Describe
	})
	return r
}

// makeAbsolute resolves path, because the plugin has a different working directory.
func makeAbsolute(path string) string {
	if absolutePath, err := filepath.Abs(path); err == nil {
		return absolutePath
	}
	return path
}

// open starts the plugin and returns proxies for its components. On failure it terminates the process.
func (r *remote) open(ctx context.Context) (plugins.Plugin, error) {
	if _, err := exec.LookPath(r.process.program); err != nil {
		return plugins.Plugin{}, fmt.Errorf("cannot be run: %w", errors.Unwrap(err))
	}
	timeoutErr := fmt.Errorf("hung at start: no response in %v", r.timeouts.start)
	ctx, cancel := context.WithTimeoutCause(ctx, r.timeouts.start, timeoutErr)
	defer cancel()
	// go-plugin accepts no context, but returns when the process exits.
	stopWatching := context.AfterFunc(ctx, func() { r.process.stop(context.Cause(ctx)) })
	description, err := r.fetchDescription()
	isCancelled := !stopWatching()
	switch {
	case isCancelled:
		err = context.Cause(ctx)
	case err != nil:
		err = r.diagnoseStartFailure(err)
	default:
		err = checkDescription(description)
	}
	if err != nil {
		r.close()
		return plugins.Plugin{}, err
	}

	plugin := plugins.Plugin{
		Axes: wire.MapSlice(description.GetAxes(), func(name string) plugins.Axis { return axisProxy{r, name} }),
		Families: wire.MapSlice(description.GetDialects(), func(dialect *wire.Dialect) plugins.Family {
			return familyProxy{r, dialect}
		}),
	}
	for i := range description.GetJudges() {
		plugin.Judges = append(plugin.Judges, judgeProxy{r, i})
	}
	return plugin, nil
}

func (r *remote) fetchDescription() (*wire.DescribeResponse, error) {
	protocol, err := r.client.Client()
	if err != nil {
		return nil, err
	}
	dispensedClient, err := protocol.Dispense(wire.Name)
	if err != nil {
		return nil, err
	}
	r.rpc = dispensedClient.(wire.Client)
	return r.rpc.Describe(r.process.lifetimeCtx, &wire.DescribeRequest{})
}

func checkDescription(description *wire.DescribeResponse) error {
	const maxJudges = 1000 // bounds the number of proxies to allocate
	if description.GetJudges() > maxJudges {
		return fmt.Errorf("declares too many judges (%d)", description.GetJudges())
	}
	tools := wire.MapSlice(description.GetDialects(), (*wire.Dialect).GetTool)
	return cmp.Or(checkNames("axis", description.GetAxes()), checkNames("family", tools))
}

func checkNames(componentKind string, names []string) error {
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, ", \t\n/") {
			return fmt.Errorf("has the %s name %q, which is not one word", componentKind, name)
		} else if slices.Contains(names[:i], name) {
			return fmt.Errorf("has the %s name %q twice", componentKind, name)
		}
	}
	return nil
}

// handshakePattern matches go-plugin's first line, and captures rbisect's protocol version.
var handshakePattern = regexp.MustCompile(`^\d+\|(\d+)\|.*\|`)

// diagnoseStartFailure converts err to an error that states the cause, because go-plugin's messages are long and often
// misleading.
func (r *remote) diagnoseStartFailure(err error) error {
	p := r.process
	if p.command.Args == nil {
		return fmt.Errorf("cannot be started: %w", err)
	}
	if isConnectionLost(err) {
		r.waitForExit()
	}
	_ = p.Kill(context.Background())

	line := strings.TrimSpace(string(p.stdout.line))
	match := handshakePattern.FindStringSubmatch(line)
	switch {
	case match != nil && match[1] != strconv.Itoa(wire.Version):
		return fmt.Errorf("uses protocol version %s and this rbisect uses %d", match[1], wire.Version)
	case match == nil && line != "":
		return fmt.Errorf("is not a plugin: it printed %q instead of a handshake", english.TruncateText(line, 60))
	case p.err == nil && !p.status.OK():
		return fmt.Errorf("crashed at start (%v)%s", p.status, p.stderr.formatSuffix())
	case p.err != nil && !errors.Is(p.err, errKilled):
		return fmt.Errorf("cannot be started: %w", p.err)
	case match == nil:
		return fmt.Errorf("is not a plugin: it sent no handshake%s", p.stderr.formatSuffix())
	}
	return fmt.Errorf("is not a plugin for rbisect: %s", extractMessage(err))
}

// waitForExit reports whether the process exits within 3 seconds. The connection closes shortly before the supervisor
// finishes its cleanup.
func (r *remote) waitForExit() bool {
	select {
	case <-r.process.done:
		return true
	case <-time.After(3 * time.Second):
		return false
	}
}

func (r *remote) close() {
	r.closeOnce.Do(func() {
		// Stop the process first, because go-plugin waits indefinitely for a hung plugin to shut down.
		r.process.stop(errors.New("is closed"))
		r.client.Kill()
	})
}
