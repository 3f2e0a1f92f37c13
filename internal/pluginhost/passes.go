package pluginhost

import (
	"context"

	"google.golang.org/grpc/codes"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// passService serves a failure's PassInspector to a plugin.
type passService struct {
	wire.UnimplementedPassInspectorServer
	inspector plugins.PassInspector
	calls     *callTracker
}

func (s passService) Processes(ctx context.Context, request *wire.ProcessesRequest) (*wire.ProcessesResponse, error) {
	processes, err := s.inspector.ListProcesses(ctx, request.GetLevel())
	return &wire.ProcessesResponse{Processes: wire.MapSlice(processes, wire.Encode[*wire.Process])}, err
}

func (s passService) Options(ctx context.Context, request *wire.OptionsRequest) (*wire.OptionsResponse, error) {
	options, err := s.inspector.ListOptions(ctx, request.GetLevel())
	return &wire.OptionsResponse{Options: options}, err
}

func (s passService) Switches(ctx context.Context, _ *wire.SwitchesRequest) (*wire.SwitchesResponse, error) {
	switches, err := s.inspector.ListSwitches(ctx)
	return &wire.SwitchesResponse{Switches: wire.MapSlice(switches, wire.Encode[*wire.Switch, plugins.Switch])}, err
}

func (s passService) Times(ctx context.Context, _ *wire.TimesRequest) (*wire.TimesResponse, error) {
	passTimes, err := s.inspector.MeasurePassTimes(ctx)
	return &wire.TimesResponse{Times: wire.MapSlice(passTimes, wire.Encode[*wire.PassTime, plugins.PassTime])}, err
}

func (s passService) Shortcuts(ctx context.Context, request *wire.Change) (*wire.ShortcutsResponse, error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	names, err := s.inspector.PrepareShortcuts(ctx, wire.Decode[plugins.Change](request))
	return &wire.ShortcutsResponse{Names: names}, err
}

func (s passService) RunInSource(ctx context.Context, request *wire.Change) (*wire.RunInSourceResponse, error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	run, err := s.inspector.MapRunToSource(ctx, wire.Decode[plugins.Change](request))
	return &wire.RunInSourceResponse{Run: int64(run)}, err
}

func (s passService) Weights(ctx context.Context, request *wire.Change) (*wire.WeightsResponse, error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	weights, err := s.inspector.ComputeWeights(ctx, wire.Decode[plugins.Change](request))
	return &wire.WeightsResponse{Weights: weights}, err
}

func (s passService) Inspect(ctx context.Context, request *wire.InspectRequest) (*wire.Inspection, error) {
	if err := checkChange(request.GetChange()); err != nil {
		return nil, err
	}
	change, pass := wire.Decode[plugins.Change](request.GetChange()), wire.Decode[*plugins.Pass](request.GetPass())
	finding, err := s.inspector.Inspect(ctx, change, pass)
	return s.encodeInspection(ctx, finding, err), nil
}

func (s passService) Origin(ctx context.Context, request *wire.Change) (*wire.Inspection, error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	finding, err := s.inspector.FindOrigin(ctx, wire.Decode[plugins.Change](request))
	return s.encodeInspection(ctx, finding, err), nil
}

func (s passService) Sanitize(ctx context.Context, _ *wire.SanitizeRequest) (*wire.SanitizeResponse, error) {
	report, err := s.inspector.Sanitize(ctx)
	return &wire.SanitizeResponse{Report: report}, err
}

// encodeInspection returns err inside the response, because a gRPC error cannot carry finding.
func (s passService) encodeInspection(ctx context.Context, finding plugins.Finding, err error) *wire.Inspection {
	status := s.calls.recordError(ctx, err)
	return &wire.Inspection{
		Finding: wire.Encode[*wire.Finding](finding),
		Error:   status.Message(), Cancelled: status.Code() == codes.Canceled,
	}
}
