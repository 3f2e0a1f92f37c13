// Package pluginhost finds and starts plugins, and creates proxies for their axes, families and judges.
//
// A crash or a hang of a plugin fails only the calls to that plugin. Each plugin runs under a supervisor, so that its
// process, its children and its sockets do not outlive rbisect.
package pluginhost

import (
	"context"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/plugins"
)

// A Host manages the processes of the running plugins.
type Host struct {
	Plugins []LoadedPlugin // in the order of the programs passed to Start
	remotes []*remote
}

// LoadedPlugin is the result of starting one plugin. Errors from its components include its name.
type LoadedPlugin struct {
	Name, Path string
	// Err is the reason that the plugin failed to start, in which case Plugin is empty. The message is one line without
	// a subject, because the caller prefixes the plugin's name.
	Err error
	plugins.Plugin
}

type timeouts struct {
	start       time.Duration // timeout from process start to the Describe response
	call        time.Duration // timeout of one Discover or Judge call
	idle        time.Duration // timeout of a search while it has no pending call to rbisect
	gracePeriod time.Duration // time allowed for a cancelled search to return its partial finding
}

var defaultTimeouts = timeouts{
	start: 10 * time.Second, call: 10 * time.Second, idle: 30 * time.Second,
	gracePeriod: 500 * time.Millisecond,
}

// Start starts programs concurrently. ctx applies only to startup: the plugins run until Close.
func Start(ctx context.Context, programs []string) *Host {
	return startWithTimeouts(ctx, programs, defaultTimeouts)
}

func startWithTimeouts(ctx context.Context, programs []string, timeouts timeouts) *Host {
	host := &Host{Plugins: make([]LoadedPlugin, len(programs))}
	var group conc.WaitGroup
	for i, program := range programs {
		r := newRemote(program, timeouts)
		host.remotes = append(host.remotes, r)
		group.Go(func() {
			plugin, err := r.open(ctx)
			host.Plugins[i] = LoadedPlugin{Name: r.name, Path: program, Err: err, Plugin: plugin}
		})
	}
	group.Wait()
	return host
}

// Close terminates the plugins and their child processes, and waits for them to exit. Calls in progress fail.
func (h *Host) Close() {
	var group conc.WaitGroup
	for _, r := range h.remotes {
		group.Go(r.close)
	}
	group.Wait()
}
