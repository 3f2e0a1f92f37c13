package pluginhost

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// A callTracker intercepts every call that a plugin makes during one search.
type callTracker struct {
	searchCtx   context.Context
	idleTimeout time.Duration

	mu               sync.Mutex
	outstandingCount int
	watchdog         *time.Timer // runs while no call is outstanding
	errs             []error     // host errors, excluding cancellations
}

// registerServices registers prober, and each service that failure provides, with server.
func registerServices(server *grpc.Server, failure plugins.Failure, prober plugins.Prober, calls *callTracker) {
	wire.RegisterProberServer(server, proberService{prober: prober})
	if failure.Library != nil {
		wire.RegisterHistoryServer(server, historyService{history: failure.Library})
	}
	if failure.Releases != nil {
		wire.RegisterReleaseSourceServer(server, releaseService{source: failure.Releases})
	}
	if failure.Passes != nil {
		wire.RegisterPassInspectorServer(server, passService{inspector: failure.Passes, calls: calls})
	}
}

// interceptCall is the gRPC interceptor around each call.
func (t *callTracker) interceptCall(
	callCtx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (response any, err error) {
	// The handler's context derives from t.searchCtx, which is cancelled before the plugin's context.
	ctx, cancel := context.WithCancel(t.searchCtx)
	defer cancel()
	defer context.AfterFunc(callCtx, cancel)()

	t.beginCall()
	defer t.endCall()
	// Some arguments cannot be validated in advance, such as an edit beyond the end of its file.
	defer func() {
		if reason := recover(); reason != nil {
			method := path.Base(info.FullMethod)
			err = status.Errorf(codes.Internal, "%s rejected its arguments: %v", method, reason)
		}
	}()
	response, err = handler(ctx, request)
	return response, t.recordError(ctx, err).Err()
}

func (t *callTracker) beginCall() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outstandingCount++
	t.watchdog.Stop()
}

func (t *callTracker) endCall() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outstandingCount--
	if t.outstandingCount == 0 {
		t.watchdog.Reset(t.idleTimeout)
	}
}

// recordError converts err to the status that the plugin receives, and records err if it is a host error.
func (t *callTracker) recordError(ctx context.Context, err error) *status.Status {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errBadArgument):
		return status.New(codes.InvalidArgument, err.Error())
	case ctx.Err() != nil:
		return status.New(codes.Canceled, err.Error())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.errs = append(t.errs, err)
	return status.New(codes.Unknown, err.Error())
}

// findQuotedError returns the recorded host error whose text occurs in message, or nil.
func (t *callTracker) findQuotedError(message string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, err := range t.errs {
		if strings.Contains(message, err.Error()) {
			return err
		}
	}
	return nil
}

type proberService struct {
	wire.UnimplementedProberServer
	prober plugins.Prober
}

func (s proberService) Try(ctx context.Context, request *wire.Change) (*wire.Trial, error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	trial, err := s.prober.Try(ctx, wire.Decode[plugins.Change](request))
	return wire.Encode[*wire.Trial](trial), err
}

type releaseService struct {
	wire.UnimplementedReleaseSourceServer
	source plugins.ReleaseSource
}

func (s releaseService) Fetch(ctx context.Context, request *wire.FetchRequest) (*wire.FetchResponse, error) {
	unavailableReason, err := s.source.Fetch(ctx, request.GetName())
	return &wire.FetchResponse{Unavailable: unavailableReason}, err
}

func (s releaseService) Changes(_ context.Context, request *wire.ChangesRequest) (*wire.ChangesResponse, error) {
	ranges, err := s.source.ListChanges(request.GetFrom(), request.GetTo())
	return &wire.ChangesResponse{Ranges: wire.MapSlice(ranges, wire.Encode[*wire.CommitRange])}, err
}
