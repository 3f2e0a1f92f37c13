package plugins

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/wire"
)

// Serve is the main function of a plugin. It handles rbisect's calls until rbisect terminates the process, and never
// returns. If rbisect did not start the process, Serve prints a description of plugin and exits with status 2.
//
// A plugin must not write to standard output before it calls Serve. docs/plugins.md has a complete example.
func Serve(plugin Plugin) {
	if os.Getenv(wire.Handshake.MagicCookieKey) != wire.Handshake.MagicCookieValue {
		fmt.Fprint(os.Stderr, formatUsage(filepath.Base(os.Args[0]), plugin))
		os.Exit(2)
	}
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: wire.Handshake,
		VersionedPlugins: wire.NewPluginSets(func(broker *goplugin.GRPCBroker) wire.PluginServer {
			return &server{plugin: plugin, broker: broker, stderr: os.Stderr}
		}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(math.MaxInt32))...)
		},
		Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Error, DisableTime: true}),
	})
	os.Exit(0)
}

// formatUsage returns the message that a plugin prints when it is run directly.
func formatUsage(program string, plugin Plugin) string {
	var parts []string
	for _, axis := range plugin.Axes {
		parts = append(parts, "the "+axis.Name()+" axis")
	}
	for _, family := range plugin.Families {
		parts = append(parts, family.Describe().Tool+" toolchains")
	}
	if len(plugin.Judges) > 0 {
		parts = append(parts, english.FormatCount(len(plugin.Judges), "judge")+" of failures")
	}
	if len(parts) == 0 {
		parts = []string{"nothing"}
	}
	return fmt.Sprintf("%s is a plugin for rbisect (protocol version %d). It adds %s.\n"+
		"rbisect starts it: put it in the directory of the rbisect executable, and see `rbisect plugin list`.\n",
		program, wire.Version, english.JoinAnd(parts))
}

// server implements the Plugin service.
type server struct {
	wire.UnimplementedPluginServer
	plugin Plugin
	broker *goplugin.GRPCBroker
	stderr *os.File
}

func (s *server) Describe(context.Context, *wire.DescribeRequest) (*wire.DescribeResponse, error) {
	// Restore os.Stderr: go-plugin has replaced it with a pipe, which would lose a crash's error message.
	os.Stderr = s.stderr
	return &wire.DescribeResponse{
		Axes:     wire.MapSlice(s.plugin.Axes, Axis.Name),
		Dialects: wire.MapSlice(wire.MapSlice(s.plugin.Families, Family.Describe), wire.Encode[*wire.Dialect]),
		Judges:   uint32(len(s.plugin.Judges)),
	}, nil
}

func (s *server) Search(ctx context.Context, request *wire.SearchRequest) (*wire.SearchResponse, error) {
	i := slices.IndexFunc(s.plugin.Axes, func(axis Axis) bool { return axis.Name() == request.GetAxis() })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no axis is named %q", request.GetAxis())
	}
	conn, err := s.broker.DialWithOptions(request.GetProber(), grpc.WithUnaryInterceptor(convertGRPCErrors))
	if err != nil {
		return nil, fmt.Errorf("connecting to the prober: %w", err)
	}
	defer func() { _ = conn.Close() }()

	failure, prober := connectServices(ctx, conn, request.GetFailure())
	finding, err := s.plugin.Axes[i].Search(ctx, failure, prober)
	response := &wire.SearchResponse{Finding: wire.Encode[*wire.Finding](finding)}
	if errors.Is(err, ErrNotApplicable) {
		response.NotApplicable = true
	} else if err != nil {
		response.Error = err.Error()
		if strings.TrimSpace(response.Error) == "" {
			response.Error = "the search failed"
		}
	}
	return response, nil
}

func (s *server) Discover(ctx context.Context, request *wire.DiscoverRequest) (*wire.DiscoverResponse, error) {
	tool := request.GetTool()
	i := slices.IndexFunc(s.plugin.Families, func(family Family) bool { return family.Describe().Tool == tool })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no family is named %q", tool)
	}
	toolchains, err := s.plugin.Families[i].Discover(ctx, request.GetFolders())
	return &wire.DiscoverResponse{Toolchains: wire.MapSlice(toolchains, wire.Encode[*wire.Toolchain])}, err
}

func (s *server) Judge(ctx context.Context, request *wire.JudgeRequest) (*wire.JudgeResponse, error) {
	if request.GetJudge() >= uint32(len(s.plugin.Judges)) {
		return nil, status.Errorf(codes.NotFound, "there is no judge %d", request.GetJudge())
	}
	problems, err := s.plugin.Judges[request.GetJudge()].Judge(ctx, wire.Decode[Result](request.GetResult()))
	return &wire.JudgeResponse{Problems: wire.MapSlice(problems, wire.Encode[*wire.Problem])}, err
}
