package plugins

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/wire"
)

// connectServices decodes message, and returns the failure and a prober whose methods call rbisect over conn. Methods
// without a context parameter use ctx.
func connectServices(ctx context.Context, conn *grpc.ClientConn, message *wire.Failure) (Failure, Prober) {
	failure := wire.Decode[Failure](message)
	if failure.Library != nil {
		failure.Library.History = remoteHistory{ctx: ctx, client: wire.NewHistoryClient(conn)}
	}
	if failure.Releases != nil {
		failure.Releases.ReleaseSource = remoteReleases{ctx: ctx, client: wire.NewReleaseSourceClient(conn)}
	}
	if failure.Passes != nil {
		failure.Passes.PassInspector = remotePasses{client: wire.NewPassInspectorClient(conn)}
	}
	return failure, remoteProber{wire.NewProberClient(conn)}
}

// convertGRPCErrors is a gRPC interceptor. It converts status errors to the errors that an in-process axis would get.
func convertGRPCErrors(
	ctx context.Context, method string, request, response any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	switch err := invoke(ctx, method, request, response, conn, options...); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case status.Code(err) == codes.Canceled:
		return context.Canceled
	default:
		return errors.New(status.Convert(err).Message())
	}
}

// remoteProber implements Prober by calling rbisect.
type remoteProber struct{ client wire.ProberClient }

func (p remoteProber) Try(ctx context.Context, change Change) (Trial, error) {
	trial, err := p.client.Try(ctx, wire.Encode[*wire.Change](change))
	return wire.Decode[Trial](trial), err
}

// remoteReleases implements ReleaseSource by calling rbisect.
type remoteReleases struct {
	sealed.Implementation
	ctx    context.Context
	client wire.ReleaseSourceClient
}

func (r remoteReleases) Fetch(ctx context.Context, name string) (unavailableReason string, err error) {
	response, err := r.client.Fetch(ctx, &wire.FetchRequest{Name: name})
	return response.GetUnavailable(), err
}

func (r remoteReleases) ListChanges(from, to string) ([]CommitRange, error) {
	response, err := r.client.Changes(r.ctx, &wire.ChangesRequest{From: from, To: to})
	return wire.MapSlice(response.GetRanges(), wire.Decode[CommitRange]), err
}
