package git

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1" //nolint:gosec // git's object IDs
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An ObjectDatabase runs git commands, and reads and writes objects.
type ObjectDatabase struct {
	// Dir is the root of the working tree.
	Dir string

	ctx              context.Context // cancelled shutdownGracePeriod after the run stops
	cancel           context.CancelFunc
	commandDir       string   // the working directory of git: Dir, unless Dir is on another machine
	alternateDirs    []string // the alternates of the private object directory
	privateObjectDir string   // stores the objects that rbisect creates
	env              []string
	reader           *objectReader
	commits          objectCache[Commit]
	commitStores     objectCache[Store]
	writeMu          sync.Mutex // guards the temporary file of writeObject
}

const sha1Length = 40

var errMissingObject = errors.New("the repository lacks the object")

// An objectReader wraps one long-running git cat-file process.
type objectReader struct {
	mu  sync.Mutex
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startReader(cmd *exec.Cmd) (*objectReader, error) {
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	return &objectReader{cmd: cmd, in: in, out: bufio.NewReaderSize(out, 64<<10)}, cmd.Start()
}

func (o *objectReader) close() {
	_ = o.in.Close()
	_ = o.cmd.Wait()
}

func (o *objectReader) readObject(id string) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := io.WriteString(o.in, id+"\n"); err != nil {
		return nil, err
	}
	header, err := o.out.ReadString('\n')
	if err != nil {
		return nil, err
	}
	fields := strings.Fields(header)
	if len(fields) != 3 {
		return nil, errMissingObject
	}
	size, err := strconv.Atoi(fields[2])
	if err != nil {
		return nil, err
	}
	content := make([]byte, size+1) // cat-file appends a line feed to the content
	_, err = io.ReadFull(o.out, content)
	return content[:size], err
}

// Read returns the content of the object id.
func (r *ObjectDatabase) Read(id string) ([]byte, error) {
	content, err := r.reader.readObject(id)
	if r.ctx.Err() != nil {
		return nil, context.Cause(r.ctx)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s from %s: %w", id, r.Dir, err)
	}
	return content, nil
}

// writeObject stores a loose object, and returns its ID. sampleID is any object's ID, and selects SHA-1 or SHA-256.
func (r *ObjectDatabase) writeObject(kind string, content []byte, sampleID string) (string, error) {
	object := append(fmt.Appendf(nil, "%s %d\x00", kind, len(content)), content...)
	sha1Sum, sha256Sum := sha1.Sum(object), sha256.Sum256(object) //nolint:gosec // git's object IDs
	id := hex.EncodeToString(sha1Sum[:])
	if len(sampleID) > sha1Length {
		id = hex.EncodeToString(sha256Sum[:])
	}
	var compressedData bytes.Buffer
	compressor := zlib.NewWriter(&compressedData)
	_, err := compressor.Write(object)
	dir := filepath.Join(r.privateObjectDir, id[:2])
	if err := errors.Join(err, compressor.Close(), os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	r.writeMu.Lock()
	defer r.writeMu.Unlock()
	tempFile := filepath.Join(r.privateObjectDir, "partial")
	return id, errors.Join(os.WriteFile(tempFile, compressedData.Bytes(), 0o600),
		os.Rename(tempFile, filepath.Join(dir, id[2:])))
}

// A Commit is a parsed commit object.
type Commit struct {
	Tree    string
	Parents []string
	Subject string
	Author  string
	Date    time.Time
}

// ReadCommit reads and parses the commit id.
func (r *ObjectDatabase) ReadCommit(id string) (Commit, error) {
	return r.commits.get(id, func() (Commit, error) {
		content, err := r.Read(id)
		headers, message, _ := strings.Cut(string(content), "\n\n")
		subject, _, _ := strings.Cut(message, "\n")
		commit := Commit{Subject: strings.Clone(strings.ToValidUTF8(subject, "?"))}
		for line := range strings.Lines(headers) {
			switch fields := strings.Fields(line); {
			case len(fields) < 2 || line[0] == ' ':
			case fields[0] == "tree":
				commit.Tree = strings.Clone(fields[1])
			case fields[0] == "parent":
				commit.Parents = append(commit.Parents, strings.Clone(fields[1]))
			case fields[0] == "author":
				name, _, _ := strings.Cut(line[len("author "):], "<")
				commit.Author = strings.Clone(strings.ToValidUTF8(strings.TrimSpace(name), "?"))
			case fields[0] == "committer":
				seconds, _ := strconv.ParseInt(fields[len(fields)-2], 10, 64)
				commit.Date = time.Unix(seconds, 0).UTC()
			}
		}
		return commit, err
	})
}

// An objectCache maps object IDs to parsed values. It is cleared when their total cost reaches capacity.
type objectCache[V any] struct {
	capacity int
	cost     func(V) int

	mu        sync.Mutex
	values    map[string]V
	totalCost int
}

// newCountedCache returns a cache in which every value has the cost 1.
func newCountedCache[V any]() objectCache[V] {
	return objectCache[V]{capacity: 20_000, cost: func(V) int { return 1 }}
}

func (c *objectCache[V]) get(id string, parseValue func() (V, error)) (V, error) {
	c.mu.Lock()
	value, ok := c.values[id]
	c.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := parseValue()
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.values == nil || c.totalCost >= c.capacity {
			c.values, c.totalCost = map[string]V{}, 0
		}
		c.values[id], c.totalCost = value, c.totalCost+c.cost(value)
	}
	return value, err
}
