package cluster

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// workerPermissions allows a worker to consume tasks and transfer blobs. A worker cannot submit probes or use the
// cache, and receives only the replies to workerInbox.
var workerPermissions = server.Permissions{
	Publish: &server.SubjectPermission{Allow: []string{
		announceSubject, runSubject("*"),
		"$JS.API.CONSUMER.INFO." + workStream + ".*", "$JS.API.CONSUMER.MSG.NEXT." + workStream + ".*",
		"$JS.ACK." + workStream + ".>",
		"$O." + blobBucket + ".>", "$JS.API.STREAM.INFO." + blobStream,
		"$JS.API.STREAM.PURGE." + blobStream, "$JS.API.DIRECT.GET." + blobStream + ".>",
		"$JS.API.CONSUMER.CREATE." + blobStream + ".>", "$JS.API.CONSUMER.DELETE." + blobStream + ".*",
		"$JS.FC." + blobStream + ".>",
		// With NATS's js_ack_fc_v2, a domain and an account precede the stream. The number of tokens after the stream
		// is fixed, so that these patterns match no v1 subject, which may belong to another stream.
		"$JS.ACK.*.*." + workStream + ".*.*.*.*.*.>", "$JS.FC.*.*." + blobStream + ".*.*",
	}},
	Subscribe: &server.SubjectPermission{Allow: []string{workerInbox + ".>", wakeSubject("*"), pingSubject("*")}},
}

const blobStream = "OBJ_" + blobBucket

// tokenAuth authenticates token with all permissions, and workerToken with workerPermissions.
type tokenAuth struct{ token, workerToken string }

func (auth tokenAuth) Check(client server.ClientAuthentication) bool {
	actual := sha256.Sum256([]byte(client.GetOpts().Token))
	matchesToken := func(token string) bool {
		expected := sha256.Sum256([]byte(token))
		return token != "" && subtle.ConstantTimeCompare(actual[:], expected[:]) == 1
	}
	if matchesToken(auth.workerToken) {
		client.RegisterUser(&server.User{Username: "worker", Permissions: &workerPermissions})
		return true
	}
	return matchesToken(auth.token)
}

// buildNATSOptions validates config, and returns the options of the embedded NATS server.
func buildNATSOptions(config ServerConfig) (*server.Options, error) {
	host, portText, err := net.SplitHostPort(config.Listen)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		message := fmt.Sprintf("%q is not an address to listen on", config.Listen)
		return nil, hint.New(message, "write it as 127.0.0.1:4222")
	}
	options := &server.Options{
		Host: host, Port: cmp.Or(port, server.RANDOM_PORT), NoSigs: true, MaxPayload: 4 << 20,
		JetStream: true, StoreDir: filepath.Join(config.Dir, "nats"),
		JetStreamMaxMemory: 64 << 20, JetStreamMaxStore: config.MaxBytes + 2*maxQueueBytes,
		CustomClientAuthentication: tokenAuth{config.Token, config.WorkerToken},
	}
	switch {
	case config.Token == "":
		return nil, hint.New("a cluster needs a token, and none was given",
			"set RBISECT_CLUSTER_TOKEN to a secret, such as what openssl rand -hex 32 prints")
	case config.Token == config.WorkerToken:
		return nil, hint.New("the workers' token is the same as that for submitting",
			"give RBISECT_CLUSTER_WORKER_TOKEN another secret, or unset it")
	case config.TLSCert != "" || config.TLSKey != "":
		keyPair, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
		if err != nil {
			return nil, hint.WrapError(err, "give --tls-cert and --tls-key a PEM file each")
		}
		options.TLS, options.TLSTimeout = true, 5
		options.TLSConfig = &tls.Config{Certificates: []tls.Certificate{keyPair}, MinVersion: tls.VersionTLS12}
	case !isLoopback(host):
		return nil, hint.New("the server needs TLS to listen on any address but loopback",
			"give it --tls-cert and --tls-key")
	}
	return options, nil
}

// startNATS starts a NATS server in this process.
func startNATS(config ServerConfig) (*server.Server, error) {
	options, err := buildNATSOptions(config)
	if err != nil {
		return nil, err
	}
	embeddedServer, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	log := natsLog{config.Log, make(chan error, 1)}
	embeddedServer.SetLogger(log, false, false)
	go embeddedServer.Start()
	for range 600 {
		select {
		case err := <-log.fatalErrors:
			embeddedServer.Shutdown()
			return nil, hint.WrapError(err, "check that nothing else listens there")
		default:
			if embeddedServer.ReadyForConnections(100 * time.Millisecond) {
				return embeddedServer, nil
			}
		}
	}
	embeddedServer.Shutdown()
	return nil, errors.New("the NATS server did not start in a minute")
}

// natsLog forwards the NATS server's warnings and errors to log.
type natsLog struct {
	log         *slog.Logger
	fatalErrors chan error
}

func (natsLog) Noticef(string, ...any) {}
func (natsLog) Debugf(string, ...any)  {}
func (natsLog) Tracef(string, ...any)  {}

func (l natsLog) Warnf(format string, v ...any) {
	l.log.Warn("nats", "message", fmt.Sprintf(format, v...))
}
func (l natsLog) Errorf(format string, v ...any) { l.Warnf(format, v...) }

func (l natsLog) Fatalf(format string, v ...any) {
	select {
	case l.fatalErrors <- fmt.Errorf(format, v...):
	default:
	}
}
