package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Client is one run's connection to a cluster. It implements cache.Host for that run.
type Client struct {
	conn *connection
	run  string
	// ctx is cancelled by Close, or with an error as its cause when the cluster becomes unavailable.
	ctx    context.Context
	cancel context.CancelCauseFunc
	poller conc.WaitGroup

	// offers maps each toolchain name to the toolchain that the run uses for it.
	offers map[string]Toolchain
	status atomic.Pointer[Status]

	mu             sync.Mutex
	tasks          map[string]*task
	builtOffers    map[string]builtOffer // keyed by toolchain name
	requireSandbox bool                  // if true, only sandboxed workers receive tasks
}

// serverTimeouts is the timeout for an unreachable server, in multiples of WorkerTimeout.
const serverTimeouts = 4

// Dial connects to a cluster for one run.
func Dial(ctx context.Context, access Access) (_ *Client, err error) {
	c := &Client{
		run: rand.Text(), tasks: map[string]*task{}, offers: map[string]Toolchain{}, builtOffers: map[string]builtOffer{},
	}
	var status Status
	if c.conn, status, err = connectForStatus(ctx, access); err != nil {
		return nil, err
	}
	// After a server restart, wait for the workers to register again.
	deadline := time.Now().Add(min(4*time.Second, 2*status.WorkerTimeout/heartbeatsPerTimeout))
	for len(status.Workers) == 0 && time.Now().Before(deadline) && sleepContext(ctx, 200*time.Millisecond) {
		if latestStatus, err := c.conn.sendRequest[Status](ctx, statusSubject, struct{}{}); err == nil {
			status = latestStatus
		}
	}
	c.status.Store(&status)
	if len(c.Workers()) == 0 {
		c.conn.Close()
		return nil, hint.New("the cluster at "+c.conn.name+" has no workers",
			"start rbisect worker --cluster URL on a machine that has the compilers")
	}
	c.chooseToolchains()
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := c.conn.serveRequests(c.ctx, runSubject(c.run), c.handleReport); err != nil {
		c.Close()
		return nil, err
	}
	c.poller.Go(c.pollStatus)
	return c, nil
}

// FetchStatus returns a cluster's status.
func FetchStatus(ctx context.Context, access Access) (Status, error) {
	conn, status, err := connectForStatus(ctx, access)
	if err == nil {
		conn.Close()
	}
	return status, err
}

// connectForStatus connects to a cluster, and requests its status.
func connectForStatus(ctx context.Context, access Access) (*connection, Status, error) {
	// NATS does not reply to a forbidden request. It reports the violation only to the error handler.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, err := openConnection(access, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			cancel(hint.New("these credentials may not submit to the cluster",
				"this may be the workers' token; use the server's RBISECT_CLUSTER_TOKEN"))
		}
	}))
	if err != nil {
		return nil, Status{}, err
	}
	var status Status
	err = conn.retryOperation(ctx, func() (err error) {
		status, err = conn.sendRequest[Status](ctx, statusSubject, struct{}{})
		return err
	})
	if err != nil {
		conn.Close()
		err = hint.WrapError(fmt.Errorf("the cluster at %s does not respond: %w", conn.name, err),
			"check that rbisect serve is running there, and is the same version as this rbisect")
		return nil, status, cmp.Or(context.Cause(ctx), err)
	}
	return conn, status, nil
}

// Close disconnects from the cluster. Call it after all Executor calls have returned.
func (c *Client) Close() {
	c.cancel(nil)
	c.poller.Wait()
	if c.conn.IsConnected() {
		_ = c.conn.FlushTimeout(time.Second)
	}
	c.conn.Close()
}

// OnLost registers stop to be called with the cause when the cluster becomes unavailable.
func (c *Client) OnLost(stop context.CancelCauseFunc) {
	context.AfterFunc(c.ctx, func() { stop(context.Cause(c.ctx)) })
}

// pollStatus refreshes c.status, and cancels c.ctx if the server or all workers time out.
func (c *Client) pollStatus() {
	serverSeenAt, workersSeenAt := time.Now(), time.Now()
	for sleepContext(c.ctx, min(time.Second, c.workerTimeout()/heartbeatsPerTimeout)) {
		status, err := c.conn.sendRequest[Status](c.ctx, statusSubject, struct{}{})
		switch {
		case err != nil && time.Since(serverSeenAt) > serverTimeouts*c.workerTimeout():
			c.cancel(fmt.Errorf("the cluster at %s was lost", c.conn.name))
		case err != nil:
			workersSeenAt = time.Now()
		case len(status.Workers) == 0 && time.Since(workersSeenAt) > c.workerTimeout():
			c.cancel(errors.New("every worker has left the cluster"))
		case len(status.Workers) == 0:
			serverSeenAt = time.Now()
		default:
			serverSeenAt, workersSeenAt = time.Now(), time.Now()
			c.status.Store(&status)
		}
	}
}

func (c *Client) workerTimeout() time.Duration { return c.status.Load().WorkerTimeout }

// Workers lists the workers that are not draining.
func (c *Client) Workers() []Worker {
	return slices.DeleteFunc(slices.Clone(c.status.Load().Workers), func(w Worker) bool { return w.Draining })
}

// RequireSandboxes restricts the run's probes to sandboxed workers. It fails if a current worker has no sandbox.
func (c *Client) RequireSandboxes() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requireSandbox = true
	if i := slices.IndexFunc(c.Workers(), func(w Worker) bool { return !w.Sandbox }); i >= 0 {
		id := c.Workers()[i].ID
		return hint.New("an untrusted repro cannot run on this cluster: the worker "+id+" has no sandbox",
			"start that worker without --no-sandbox")
	}
	return nil
}

// SlotCount returns the number of builds that the cluster can run concurrently.
func (c *Client) SlotCount() int { return countSlots(c.Workers()) }

func (c *Client) listWorkers(class string) []Worker {
	return slices.DeleteFunc(c.Workers(), func(w Worker) bool { return !slices.Contains(w.listClasses(), class) })
}

// chooseToolchains selects, for each toolchain name, the fingerprint with the most slots. A run that mixed two builds
// of a compiler would attribute their difference to a commit or a pass.
func (c *Client) chooseToolchains() {
	for _, worker := range c.Workers() {
		for _, t := range worker.Toolchains {
			selectedOffer, exists := c.offers[t.Name]
			slotDifference := countSlots(c.listWorkers(t.Fingerprint)) - countSlots(c.listWorkers(selectedOffer.Fingerprint))
			if !exists || cmp.Or(slotDifference, cmp.Compare(selectedOffer.Fingerprint, t.Fingerprint)) > 0 {
				c.offers[t.Name] = t
			}
		}
	}
}

// Toolchains returns the toolchains that the workers have.
func (c *Client) Toolchains() *toolchain.Set {
	set := &toolchain.Set{IsRemote: true}
	for _, name := range slices.Sorted(maps.Keys(c.offers)) {
		t := c.offers[name].Toolchain
		t.BinDirs = nil // these directories are on the worker
		set.Add(t)
		sameTool := func(d probe.Dialect) bool { return d.Tool == t.Dialect.Tool }
		if t.Dialect != nil && !slices.ContainsFunc(set.Dialects, sameTool) {
			set.Dialects = append(set.Dialects, *t.Dialect)
		}
	}
	return set
}

func (c *Client) resolveClass(p probe.Probe) string {
	if offer, isBuilt := c.lookupBuiltOffer(p.Toolchain); isBuilt {
		p.Toolchain = offer.release
	}
	return cmp.Or(c.offers[p.Toolchain].Fingerprint, noToolchain)
}

// listGPUs returns the GPU targets on which the program of p could run.
func (c *Client) listGPUs(p probe.Probe) []string {
	var targets []string
	runsProgram := func(step probe.Step) bool { return step.Role == probe.Run || step.Role == probe.Script }
	if slices.ContainsFunc(p.Steps, runsProgram) {
		for _, worker := range c.listWorkers(c.resolveClass(p)) {
			targets = append(targets, worker.GPUs...)
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// Fingerprint implements cache.Host.
func (c *Client) Fingerprint(p probe.Probe) string {
	offer, _ := c.lookupBuiltOffer(p.Toolchain)
	return fmt.Sprint("cluster ", c.resolveClass(p), c.listGPUs(p)) + offer.record.Archive
}

// CanRun implements cache.Host.
func (c *Client) CanRun(p probe.Probe, system string) bool {
	return slices.ContainsFunc(c.status.Load().Workers, func(w Worker) bool {
		return w.System == system && slices.Contains(w.listClasses(), c.resolveClass(p))
	})
}
