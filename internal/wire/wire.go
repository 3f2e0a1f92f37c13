// Package wire is the protocol between rbisect and its plugins. plugin.proto defines it.
package wire

// Regenerating needs buf, protoc-gen-go v1.36.12 and protoc-gen-go-grpc v1.6.2 on PATH.
//go:generate buf generate

import (
	"context"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

// Version is the protocol version. It increases only for an incompatible change.
const Version = 1

// Name is the key of the only entry in go-plugin's plugin set.
const Name = "rbisect"

// Handshake lets a plugin detect whether rbisect started it.
var Handshake = goplugin.HandshakeConfig{MagicCookieKey: "RBISECT_PLUGIN_COOKIE", MagicCookieValue: "bisect"}

// A Client is the host's end of the connection to a plugin.
type Client struct {
	PluginClient
	Broker *goplugin.GRPCBroker
}

// NewPluginSets returns go-plugin's VersionedPlugins for the host and the plugin. The host passes nil for newServer.
func NewPluginSets(newServer func(*goplugin.GRPCBroker) PluginServer) map[int]goplugin.PluginSet {
	return map[int]goplugin.PluginSet{Version: {Name: adapter{newServer: newServer}}}
}

type adapter struct {
	goplugin.NetRPCUnsupportedPlugin
	newServer func(*goplugin.GRPCBroker) PluginServer
}

func (a adapter) GRPCServer(broker *goplugin.GRPCBroker, server *grpc.Server) error {
	RegisterPluginServer(server, a.newServer(broker))
	return nil
}

func (adapter) GRPCClient(_ context.Context, broker *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return Client{NewPluginClient(conn), broker}, nil
}
