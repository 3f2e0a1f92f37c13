package pluginhost

import (
	"context"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// axisProxy implements plugins.Axis by calling a plugin.
type axisProxy struct {
	remote *remote
	name   string
}

func (a axisProxy) Name() string { return a.name }

func (a axisProxy) Search(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober,
) (plugins.Finding, error) {
	r := a.remote
	// Cancellation fails the trials immediately and the call after gracePeriod, so that the plugin can return a partial
	// finding.
	callCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(r.timeouts.gracePeriod, func() { cancel(nil) }) })()

	calls := &callTracker{searchCtx: ctx, idleTimeout: r.timeouts.idle}
	calls.watchdog = time.AfterFunc(r.timeouts.idle, func() {
		err := fmt.Errorf("hung: its %s axis made no call and did not return for %v", a.name, r.timeouts.idle)
		cancel(r.wrapError(err))
	})
	defer calls.watchdog.Stop()

	response, err := a.callSearch(callCtx, failure, prober, calls)
	finding := wire.Decode[plugins.Finding](response.GetFinding())
	if err := checkFinding(finding); err != nil {
		return plugins.Finding{}, r.wrapError(err)
	}
	switch {
	case ctx.Err() != nil && (err != nil || response.GetError() != ""):
		return finding, context.Cause(ctx)
	case err != nil:
		return finding, r.translateError(callCtx, err)
	case response.GetNotApplicable():
		return finding, plugins.ErrNotApplicable
	case response.GetError() == "":
		return finding, nil
	}
	// If the plugin only propagated a host error, return the original error, because callers compare against it.
	if err := calls.findQuotedError(response.GetError()); err != nil {
		return finding, err
	}
	return finding, r.wrapError(fmt.Errorf("failed: %s", collapseToLine(response.GetError())))
}

// callSearch sends one Search request, and serves the plugin's calls until it completes. No handler is running when it
// returns.
func (a axisProxy) callSearch(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober, calls *callTracker,
) (*wire.SearchResponse, error) {
	r := a.remote
	id := r.rpc.Broker.NextId()
	listener, err := r.rpc.Broker.Accept(id)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	server := grpc.NewServer(
		grpc.WaitForHandlers(true), grpc.ConnectionTimeout(r.timeouts.call),
		grpc.MaxRecvMsgSize(math.MaxInt32), grpc.UnaryInterceptor(calls.interceptCall),
	)
	registerServices(server, failure, prober, calls)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	request := &wire.SearchRequest{Axis: a.name, Failure: wire.Encode[*wire.Failure](failure), Prober: id}
	return r.rpc.Search(ctx, request)
}
