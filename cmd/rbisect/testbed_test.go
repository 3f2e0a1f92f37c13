package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/rbisect/rbisect/bisect"

	"github.com/rbisect/rbisect/internal/testutil"
)

const submitToken, workerToken = "submit-secret", "work-secret"

// runStandaloneNATS implements the program "nats-standalone DIR", a NATS server external to rbisect.
func runStandaloneNATS() {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: os.Args[1], Authorization: submitToken,
	})
	if err != nil {
		log.Fatal(err)
	}
	s.Start()
	if s.ReadyForConnections(time.Minute) {
		fmt.Fprintf(os.Stderr, `{"msg":"serving","address":"%s"}`+"\n", s.Addr())
		s.WaitForShutdown()
	}
}

// A testbed is a temporary directory with a library to search, and a cluster of real processes on loopback.
type testbed struct {
	testing.TB
	dir, address string
	serverArgs   []string
	server       *process
	// culprit is the first commit at which the script of startSearch fails.
	culprit string
}

// A process is a running child program, with its captured output.
type process struct {
	testing.TB
	cmd     *exec.Cmd
	out     bytes.Buffer
	logPath string
	exited  chan struct{}
}

func newTestbed(tb testing.TB, commits int, serverArgs ...string) *testbed {
	tb.Helper()
	testutil.RequirePrograms(tb, "bwrap")
	serverArgs = append([]string{"--worker-timeout", "3s"}, serverArgs...)
	f := &testbed{TB: tb, dir: tb.TempDir(), address: "127.0.0.1:0", serverArgs: serverArgs}
	var stream bytes.Buffer
	for i := range commits {
		file, text := "count", fmt.Sprintln(i)
		switch i {
		case 0:
			file, text = "state", "works\n"
		case commits * 5 / 8:
			file, text = "state", "broken\n"
		}
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter Test <test@example.com> %d +0000\ndata 0\n", 1e9+i)
		fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", file, len(text), text)
	}
	runGit := func(stdin io.Reader, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin = f.dir, stdin
		out, err := cmd.CombinedOutput()
		if err != nil {
			tb.Fatalf("git %s: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	runGit(nil, "init", "-q", "-b", "main", "lib")
	runGit(&stream, "-C", "lib", "fast-import", "--quiet")
	runGit(nil, "-C", "lib", "checkout", "-q", "main")
	runGit(nil, "-C", "lib", "tag", "start", fmt.Sprint("main~", commits-1))
	f.culprit = runGit(nil, "-C", "lib", "rev-parse", fmt.Sprint("main~", commits-1-commits*5/8))
	f.writeFile("repro/README", "")
	return f
}

func (f *testbed) writeFile(name, text string) {
	testutil.WriteFiles(f, f.dir, testutil.Files{name: text})
}

// startProcess runs a program with a private HOME, cache and TMPDIR. Leading args of the form NAME=VALUE set
// environment variables.
func (f *testbed) startProcess(args ...string) *process {
	home := f.TempDir()
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home,
		"RBISECT_CLUSTER=nats://" + f.address, "RBISECT_CLUSTER_TOKEN=" + submitToken,
	}
	for ; strings.Contains(args[0], "="); args = args[1:] {
		env = append(env, args[0])
	}
	d := &process{
		TB: f.TB, cmd: exec.Command(args[0], args[1:]...), logPath: filepath.Join(home, "log"), exited: make(chan struct{}),
	}
	stderr, err := os.Create(d.logPath)
	d.cmd.Dir, d.cmd.Env, d.cmd.Stdout, d.cmd.Stderr = f.dir, env, &d.out, stderr
	testutil.Must(f, errors.Join(err, d.cmd.Start(), stderr.Close()))
	go func() {
		_ = d.cmd.Wait()
		close(d.exited)
	}()
	f.Cleanup(func() {
		d.killProcess()
		if f.Failed() {
			f.Logf("standard error of %s:\n%s", args, d.readStderr())
		}
	})
	return d
}

func (f *testbed) startServer() *testbed {
	f.server = f.startProcess(append([]string{
		"RBISECT_CLUSTER_WORKER_TOKEN=" + workerToken, "rbisect", "serve", "--listen", f.address,
		"--cache-dir", filepath.Join(f.dir, "served"), "--metrics", "127.0.0.1:0",
	}, f.serverArgs...)...)
	f.address = f.server.waitForLog(`"serving","address":"([^"]*)"`)
	return f
}

// startWorker starts a worker with a single slot, and with workerToken, which cannot submit builds.
func (f *testbed) startWorker(env ...string) *process {
	env = append([]string{"RBISECT_CLUSTER_TOKEN=" + workerToken, "RBISECT_JOBS=1"}, env...)
	d := f.startProcess(append(env, "rbisect", "worker", "--metrics", "127.0.0.1:0")...)
	d.waitForLog(`"msg":"(working)"`)
	return d
}

// startSearch starts a bisection of the library in which each build sleeps for the given number of sleepSeconds.
func (f *testbed) startSearch(sleepSeconds string, extraArgs ...string) *process {
	return f.startProcess(append([]string{
		"rbisect", "run", "repro", "--json", "--library", "lib", "--good", "start", "--axes", "commit",
		"--script", "sleep " + sleepSeconds + "; grep -q works $RBISECT_LIBRARY/state",
	}, extraArgs...)...)
}

// startLongSearch starts a search that is slow enough to interrupt. Its builds read a file that every commit changes,
// so each bisection step needs a build.
func (f *testbed) startLongSearch(sleepSeconds string) *process {
	return f.startSearch(sleepSeconds+"; cat $RBISECT_LIBRARY/count", "--no-shortcuts")
}

// checkCulprit waits for search to exit, checks that it found f.culprit, and returns its statistics.
func (f *testbed) checkCulprit(search *process) bisect.Stats {
	f.Helper()
	report := search.waitForReport(0)
	if actual := report.Failures[0].Axes["commit"].FirstBad; actual != f.culprit {
		f.Fatalf("unexpected culprit %q:\n%s", actual, &search.out)
	}
	return report.Stats
}

func (d *process) readStderr() string {
	text, _ := os.ReadFile(d.logPath)
	return string(text)
}

// waitUntil is testutil.WaitUntil with a longer timeout and polling interval, since it waits for entire searches.
func waitUntil(tb testing.TB, description string, condition func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(2 * testutil.WaitTimeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("timed out waiting for " + description)
		}
	}
}

// waitForLog waits until the process's standard error matches pattern, and returns the last submatch.
func (d *process) waitForLog(pattern string) string {
	d.Helper()
	var match []string
	waitUntil(d, pattern, func() bool {
		exited := d.hasExited()
		if match = regexp.MustCompile(pattern).FindStringSubmatch(d.readStderr()); match == nil && exited {
			d.Fatalf("%s exited without printing %s", d.cmd.Args, pattern)
		}
		return match != nil
	})
	return match[len(match)-1]
}

func (d *process) hasExited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

func (d *process) checkExitCode(exitCode int) {
	d.Helper()
	waitUntil(d, "the exit of "+d.cmd.String(), d.hasExited)
	if d.cmd.ProcessState.ExitCode() != exitCode {
		d.Fatalf("%s: %s\n%s", d.cmd.Args, d.cmd.ProcessState, &d.out)
	}
}

func (d *process) waitForReport(exitCode int) (report bisect.Report) {
	d.Helper()
	d.checkExitCode(exitCode)
	testutil.Must(d, json.Unmarshal(d.out.Bytes(), &report))
	return report
}

func (d *process) sendSignal(signal syscall.Signal) { _ = d.cmd.Process.Signal(signal) }

func (d *process) killProcess() {
	d.sendSignal(syscall.SIGKILL)
	<-d.exited
}

func (d *process) fetchURLPath(path string) string {
	d.Helper()
	response, err := http.Get("http://" + d.waitForLog(`"monitoring","address":"([^"]*)"`) + path)
	testutil.Must(d, err)
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (d *process) readMetric(name string) float64 {
	d.Helper()
	match := regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(d.fetchURLPath("/metrics"))
	if match == nil {
		d.Fatalf("there is no metric %s", name)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func (d *process) isBusy() bool { return d.readMetric("rbisect_worker_busy_slots") > 0 }

// waitForBusyWorker returns the first of workers that is busy at two samples 100 ms apart.
func waitForBusyWorker(workers ...*process) (busyWorker *process) {
	waitUntil(workers[0], "a build", func() bool {
		for _, w := range workers {
			if !w.hasExited() && w.isBusy() {
				time.Sleep(100 * time.Millisecond)
				if w.isBusy() {
					busyWorker = w
					return true
				}
			}
		}
		return false
	})
	return busyWorker
}

// A proxy forwards connections to the server. While isPartitioned is set, it drops all data and closes neither end.
type proxy struct {
	address       string
	isPartitioned atomic.Bool
}

func (f *testbed) startProxy() *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Must(f, err)
	c := &proxy{address: listener.Addr().String()}
	var acceptGroup sync.WaitGroup
	forwardData := func(destination, source net.Conn) {
		defer func() { _ = destination.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := source.Read(buffer)
			if err != nil {
				return
			} else if !c.isPartitioned.Load() {
				_, _ = destination.Write(buffer[:n])
			}
		}
	}
	acceptGroup.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if upstream, err := net.Dial("tcp", f.address); err == nil {
				go forwardData(upstream, client)
				go forwardData(client, upstream)
			}
		}
	})
	f.Cleanup(func() {
		_ = listener.Close()
		acceptGroup.Wait()
	})
	return c
}
