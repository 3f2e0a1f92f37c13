package pluginhost

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func haveExited(t *testing.T, pids []string) bool {
	t.Helper()
	testutil.CheckEqual(t, len(pids), 2)
	for _, text := range pids {
		pid, err := strconv.Atoi(text)
		testutil.Must(t, err)
		if syscall.Kill(pid, 0) == nil {
			return false
		}
	}
	return true
}

func requireSubreaper(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can follow a child out of its process group")
	}
}

func TestCloseRemovesProcessesAndFiles(t *testing.T) {
	requireSubreaper(t)
	program, tempDir := linkTestBinary(t, "rbisect-fake"), makeShortTempDir(t)
	t.Setenv("TMPDIR", tempDir)
	host := Start(t.Context(), []string{program})
	defer host.Close()
	testutil.Must(t, host.Plugins[0].Err)
	var pids []string
	_, err := findAxis(host, "child").Search(t.Context(), plugins.Failure{},
		proberFunc(func(_ context.Context, c plugins.Change) (plugins.Trial, error) {
			pids = c.AddFlags
			return plugins.Trial{}, nil
		}))
	testutil.Must(t, err)
	testutil.CheckEqual(t, haveExited(t, pids) || isEmpty(tempDir), false)
	host.Close()
	testutil.CheckEqual(t, haveExited(t, pids) && isEmpty(tempDir), true)
}

func TestKillingHostRemovesProcessesAndFiles(t *testing.T) {
	requireSubreaper(t)
	tempDir := makeShortTempDir(t)
	host := exec.CommandContext(t.Context(), linkTestBinary(t, "host"), linkTestBinary(t, "rbisect-fake"))
	host.Env = append(os.Environ(), "TMPDIR="+tempDir)
	stdout, err := host.StdoutPipe()
	testutil.Must(t, err)
	testutil.Must(t, host.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	testutil.Must(t, err)
	pids := strings.Fields(line)
	testutil.CheckEqual(t, haveExited(t, pids) || isEmpty(tempDir), false)

	testutil.Must(t, host.Process.Kill())
	_ = host.Wait()
	testutil.WaitUntil(t, "the processes and sockets to be removed", func() bool {
		return haveExited(t, pids) && isEmpty(tempDir)
	})
}

func TestPluginIsIsolatedFromHost(t *testing.T) {
	programs := []string{linkTestBinary(t, "rbisect-fake"), linkTestBinary(t, "rbisect-panics")}
	host := exec.CommandContext(t.Context(), linkTestBinary(t, "quiet-host"), programs...)
	host.Dir = t.TempDir()
	testutil.Must(t, os.WriteFile(filepath.Join(host.Dir, "repro.cpp"), nil, 0o600))
	host.Env = append(os.Environ(), "RBISECT_CLUSTER_TOKEN=made-up", "OTHER=kept", "PLUGIN_MULTIPLEX_GRPC=true")
	host.Stdin = strings.NewReader("typed")
	output, err := host.CombinedOutput()
	testutil.Must(t, err)
	testutil.CheckEqual(t, string(output), "stdin=\ntoken=\nother=kept\nfiles=")
}

func BenchmarkStartAndClose(b *testing.B) {
	programs := []string{linkTestBinary(b, "rbisect-fake")}
	for b.Loop() {
		host := Start(b.Context(), programs)
		testutil.Must(b, host.Plugins[0].Err)
		host.Close()
	}
}
