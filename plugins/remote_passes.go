package plugins

import (
	"context"
	"errors"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/wire"
)

// remotePasses implements PassInspector by calling rbisect.
type remotePasses struct {
	sealed.Implementation
	client wire.PassInspectorClient
}

func (p remotePasses) ListProcesses(ctx context.Context, level string) ([]Process, error) {
	response, err := p.client.Processes(ctx, &wire.ProcessesRequest{Level: level})
	return wire.MapSlice(response.GetProcesses(), wire.Decode[Process]), err
}

func (p remotePasses) ListOptions(ctx context.Context, level string) ([]string, error) {
	response, err := p.client.Options(ctx, &wire.OptionsRequest{Level: level})
	return response.GetOptions(), err
}

func (p remotePasses) ListSwitches(ctx context.Context) ([]Switch, error) {
	response, err := p.client.Switches(ctx, &wire.SwitchesRequest{})
	return wire.MapSlice(response.GetSwitches(), wire.Decode[Switch]), err
}

func (p remotePasses) MeasurePassTimes(ctx context.Context) ([]PassTime, error) {
	response, err := p.client.Times(ctx, &wire.TimesRequest{})
	return wire.MapSlice(response.GetTimes(), wire.Decode[PassTime]), err
}

func (p remotePasses) PrepareShortcuts(ctx context.Context, change Change) ([]string, error) {
	response, err := p.client.Shortcuts(ctx, wire.Encode[*wire.Change](change))
	return response.GetNames(), err
}

func (p remotePasses) MapRunToSource(ctx context.Context, change Change) (int, error) {
	response, err := p.client.RunInSource(ctx, wire.Encode[*wire.Change](change))
	return int(response.GetRun()), err
}

func (p remotePasses) ComputeWeights(ctx context.Context, change Change) ([]float64, error) {
	response, err := p.client.Weights(ctx, wire.Encode[*wire.Change](change))
	return response.GetWeights(), err
}

func (p remotePasses) Inspect(ctx context.Context, change Change, pass *Pass) (Finding, error) {
	request := &wire.InspectRequest{Change: wire.Encode[*wire.Change](change), Pass: wire.Encode[*wire.Pass](pass)}
	return decodeInspection(p.client.Inspect(ctx, request))
}

func (p remotePasses) FindOrigin(ctx context.Context, change Change) (Finding, error) {
	return decodeInspection(p.client.Origin(ctx, wire.Encode[*wire.Change](change)))
}

func (p remotePasses) Sanitize(ctx context.Context) (string, error) {
	response, err := p.client.Sanitize(ctx, &wire.SanitizeRequest{})
	return response.GetReport(), err
}

func decodeInspection(inspection *wire.Inspection, err error) (Finding, error) {
	if inspection.GetCancelled() {
		err = context.Canceled
	} else if inspection.GetError() != "" {
		err = errors.New(inspection.GetError())
	}
	return wire.Decode[Finding](inspection.GetFinding()), err
}
