package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// familyProxy implements plugins.Family by calling a plugin.
type familyProxy struct {
	remote  *remote
	dialect *wire.Dialect
}

func (f familyProxy) Describe() plugins.Dialect { return wire.Decode[plugins.Dialect](f.dialect) }

func (f familyProxy) Discover(ctx context.Context, directories []string) ([]plugins.Toolchain, error) {
	ctx, release := f.remote.withCallTimeout(ctx, "discovering toolchains")
	defer release()
	request := &wire.DiscoverRequest{Tool: f.dialect.GetTool(), Folders: wire.MapSlice(directories, makeAbsolute)}
	response, err := f.remote.rpc.Discover(ctx, request)
	if err != nil {
		return nil, f.remote.translateError(ctx, err)
	}
	return wire.MapSlice(response.GetToolchains(), wire.Decode[plugins.Toolchain]), nil
}

// judgeProxy implements plugins.Judge by calling a plugin.
type judgeProxy struct {
	remote *remote
	index  uint32
}

func (j judgeProxy) Judge(ctx context.Context, result plugins.Result) ([]plugins.Problem, error) {
	ctx, release := j.remote.withCallTimeout(ctx, "judging a result")
	defer release()
	request := &wire.JudgeRequest{Judge: j.index, Result: wire.Encode[*wire.Result](result)}
	response, err := j.remote.rpc.Judge(ctx, request)
	if err != nil {
		return nil, j.remote.translateError(ctx, err)
	}
	return wire.MapSlice(response.GetProblems(), wire.Decode[plugins.Problem]), nil
}

// withCallTimeout returns the context for one call, and a function that releases it. If the call exceeds timeouts.call,
// the plugin is terminated, because a hung judge would delay every build. activity describes the call in the error.
func (r *remote) withCallTimeout(ctx context.Context, activity string) (context.Context, func()) {
	// The caller's deadline is not propagated: the plugin could reach it first, and the error would be attributed to
	// the plugin.
	callCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	if cause := context.Cause(r.process.lifetimeCtx); cause != nil {
		cancel(r.wrapError(cause)) // the process may still respond while it terminates
	}
	stopPropagation := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	timer := time.AfterFunc(r.timeouts.call, func() {
		timeoutErr := fmt.Errorf("hung while %s: no response in %v", activity, r.timeouts.call)
		r.process.stop(timeoutErr) // before cancel, so that no later call succeeds
		cancel(r.wrapError(timeoutErr))
	})
	return callCtx, func() {
		timer.Stop()
		stopPropagation()
		cancel(nil)
	}
}

// translateError converts the gRPC error of a call to an error for the user.
func (r *remote) translateError(ctx context.Context, err error) error {
	p := r.process
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.lifetimeCtx.Err() != nil:
		return r.wrapError(context.Cause(p.lifetimeCtx))
	case !isConnectionLost(err) || !r.waitForExit():
		return r.wrapError(errors.New("failed: " + extractMessage(err)))
	case p.err != nil:
		return r.wrapError(p.err)
	}
	return r.wrapError(fmt.Errorf("crashed (%v)%s", p.status, p.stderr.formatSuffix()))
}

// wrapError prefixes err with the plugin's name.
func (r *remote) wrapError(err error) error { return fmt.Errorf("plugin %s %w", r.name, err) }

func isConnectionLost(err error) bool { return status.Code(err) == codes.Unavailable }

func extractMessage(err error) string { return collapseToLine(status.Convert(err).Message()) }
