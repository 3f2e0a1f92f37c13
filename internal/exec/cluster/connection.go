package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/sourcegraph/conc/panics"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// Access holds the address and credentials of a cluster.
type Access struct {
	// URL is a comma-separated list of server URLs.
	URL   string
	Token string
	// Credentials is the path of a NATS credentials file, and CA is the path of the root certificates.
	Credentials, CA string
}

// A connection is a connection to a cluster's NATS server, with JetStream.
type connection struct {
	*nats.Conn
	js jetstream.JetStream
	// name is the server URL without credentials, for use in error and log messages.
	name string
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (a Access) buildOptions() (options []nats.Option, name string, err error) {
	var names []string
	hasCredentials := a.Token != "" || a.Credentials != ""
	for serverURL := range strings.SplitSeq(a.URL, ",") {
		parsedURL, err := url.Parse(strings.TrimSpace(serverURL))
		if err != nil || parsedURL.Hostname() == "" || parsedURL.Scheme != "nats" && parsedURL.Scheme != "tls" {
			return nil, "", hint.New("the cluster's address is not a NATS URL",
				"write it as nats://HOST:PORT")
		}
		if !isLoopback(parsedURL.Hostname()) {
			options = append(options, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12}))
		}
		hasCredentials, names = hasCredentials || parsedURL.User != nil, append(names, parsedURL.Host)
	}
	if !hasCredentials {
		return nil, "", hint.New("a cluster needs a token or credentials, and none was given",
			"set RBISECT_CLUSTER_TOKEN, or name a file of NATS credentials with --cluster-creds")
	}
	if a.Credentials != "" {
		options = append(options, nats.UserCredentials(a.Credentials))
	} else if a.Token != "" {
		options = append(options, nats.Token(a.Token))
	}
	if a.CA != "" {
		options = append(options, nats.RootCAs(a.CA))
	}
	return options, strings.Join(names, ","), nil
}

func openConnection(a Access, extraOptions ...nats.Option) (*connection, error) {
	options, name, err := a.buildOptions()
	if err != nil {
		return nil, err
	}
	options = append(options, nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(5*time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	nc, err := nats.Connect(a.URL, append(options, extraOptions...)...)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, hint.New("the cluster at "+name+" rejects these credentials",
			"set RBISECT_CLUSTER_TOKEN to the token that its server was given")
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, hint.New("the cluster at "+name+" has no TLS, which is required on any address but loopback",
			"give rbisect serve --tls-cert and --tls-key")
	case err != nil:
		return nil, hint.WrapError(fmt.Errorf("the cluster at %s cannot be reached: %w", name, err),
			"check that rbisect serve is running there; if its certificate is not trusted, add --cluster-ca")
	}
	js, err := jetstream.New(nc)
	return &connection{nc, js, name}, err
}

const (
	callTimeout = 5 * time.Second
	// transferTimeout overrides the client library's default of 5 seconds per object.
	transferTimeout = time.Hour

	blobHeader  = "Rbisect-Blob"
	errorHeader = "Rbisect-Error"
)

// retryOperation calls operation until it succeeds. Failures while the server is unreachable are not counted. It allows
// maxFailures while connected, because a server opens its port before its streams are ready.
func (conn *connection) retryOperation(ctx context.Context, operation func() error) error {
	const maxFailures = 5
	for failures := 0; ; {
		reconnectCount, err := conn.Stats().Reconnects, operation()
		if conn.IsConnected() && conn.Stats().Reconnects == reconnectCount {
			failures++
		}
		if err == nil || failures >= maxFailures || conn.IsClosed() || errors.Is(err, jetstream.ErrObjectNotFound) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Duration(1+failures) * 100 * time.Millisecond):
		}
	}
}

// encodeMessage returns a message for subject with the JSON of value. A value above the payload limit is sent through
// the object store.
func (conn *connection) encodeMessage[T any](ctx context.Context, subject string, value T) (*nats.Msg, error) {
	msg := nats.NewMsg(subject)
	data, err := json.Marshal(value)
	msg.Data = data
	if err != nil || int64(len(data)) < conn.MaxPayload()-1024 {
		return msg, err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(data))
	msg.Data = nil
	msg.Header.Set(blobHeader, hash)
	return msg, conn.uploadObject(ctx, hash, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (conn *connection) decodeMessage[T any](ctx context.Context, msg *nats.Msg) (value T, err error) {
	if message := msg.Header.Get(errorHeader); message != "" {
		return value, errors.New(message)
	}
	data := bytes.NewBuffer(msg.Data)
	if hash := msg.Header.Get(blobHeader); hash != "" {
		err = conn.downloadObject(ctx, hash, func(r io.Reader) error {
			data.Reset()
			_, err := data.ReadFrom(r)
			return err
		})
	}
	if err == nil {
		err = json.Unmarshal(data.Bytes(), &value)
	}
	return value, err
}

// sendRequest sends request to subject, and waits up to callTimeout for the response.
func (conn *connection) sendRequest[Response, Request any](
	ctx context.Context, subject string, request Request,
) (response Response, err error) {
	if !conn.IsConnected() {
		return response, nats.ErrDisconnected
	}
	msg, err := conn.encodeMessage(ctx, subject, request)
	if err != nil {
		return response, err
	}
	requestCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if msg, err = conn.RequestMsgWithContext(requestCtx, msg); err != nil {
		return response, err
	}
	return conn.decodeMessage[Response](ctx, msg)
}

// serveRequests subscribes to subject, and calls handleRequest in a new goroutine for each request.
func (conn *connection) serveRequests[Request, Response any](
	ctx context.Context, subject string, handleRequest func(Request) (Response, error),
) error {
	buildReply := func(msg *nats.Msg) (*nats.Msg, error) {
		request, err := conn.decodeMessage[Request](ctx, msg)
		if err != nil {
			return nil, err
		}
		result, err := handleRequest(request)
		if err != nil {
			return nil, err
		}
		return conn.encodeMessage(ctx, msg.Reply, result)
	}
	_, err := conn.Subscribe(subject, func(request *nats.Msg) {
		// A reply is published with this connection's permissions, so its subject must be an inbox. Otherwise a worker
		// could publish to forbidden subjects.
		if !strings.HasPrefix(request.Reply, nats.InboxPrefix) && !strings.HasPrefix(request.Reply, workerInbox+".") {
			return
		}
		go func() {
			var reply *nats.Msg
			var err error
			if recoveredPanic := panics.Try(func() { reply, err = buildReply(request) }); recoveredPanic != nil {
				err = fmt.Errorf("the request is invalid: %v", recoveredPanic.Value)
			}
			if err != nil {
				reply = nats.NewMsg(request.Reply)
				reply.Header.Set(errorHeader, strings.Join(strings.Fields(err.Error()), " "))
			}
			_ = conn.PublishMsg(reply)
		}()
	})
	return err
}
