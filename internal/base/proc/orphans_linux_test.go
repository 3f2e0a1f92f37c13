package proc

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

// processTree starts a child, an orphan, a session leader, and a session leader that ignores SIGTERM. Each prints its
// PID when it is ready, and the script continues when all have.
const processTree = `
member='echo $$; exec sleep 100 >/dev/null'
{
	sh -c "$member" &
	(sh -c "$member" &)
	setsid sh -c "$member" &
	setsid sh -c "trap '' TERM; $member" &
} | cat
echo $$
`

const processCount = 5

// A pidList collects the PIDs that processTree prints.
type pidList struct {
	text       string
	onComplete func()
}

func (r *pidList) Write(data []byte) (int, error) {
	r.text += string(data)
	if strings.Count(r.text, "\n") == processCount && r.onComplete != nil {
		r.onComplete()
	}
	return len(data), nil
}

func (r *pidList) checkTerminated(t *testing.T) {
	t.Helper()
	ids := strings.Fields(r.text)
	if len(ids) != processCount {
		t.Errorf("only %q started", ids)
	}
	for _, id := range ids {
		if _, err := os.Stat("/proc/" + id); err == nil {
			t.Errorf("process %s of %q is still running", id, ids)
		}
	}
}

func TestDescendantsAreKilledOnTimeout(t *testing.T) {
	t.Parallel()
	// On a loaded machine the timeout may expire before all processes have started, so retry with a longer one.
	for timeout := 200 * time.Millisecond; ; timeout *= 2 {
		c, r := newScriptCommand(processTree+"sleep 100"), &pidList{}
		c.Stdout, c.Timeout = r, timeout
		if status, err := Run(t.Context(), c); err != nil || status != (Status{TimedOut: true}) {
			t.Fatalf("got %s, %v", status, err)
		}
		if len(strings.Fields(r.text)) == processCount || timeout > 10*time.Second {
			r.checkTerminated(t)
			return
		}
	}
}

func TestDescendantsAreKilledOnExit(t *testing.T) {
	t.Parallel()
	c, r := newScriptCommand(processTree+"exit 3"), &pidList{}
	c.Stdout = r
	if status, err := Run(t.Context(), c); err != nil || status != (Status{Exit: 3}) {
		t.Errorf("got %s, %v", status, err)
	}
	r.checkTerminated(t)
}

func TestDescendantsAreKilledOnCancel(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, r := newScriptCommand(processTree+"sleep 100"), &pidList{onComplete: cancel}
	c.Stdout = r
	if status, err := Run(ctx, c); !errors.Is(err, context.Canceled) {
		t.Errorf("got %s, %v", status, err)
	}
	r.checkTerminated(t)
}

func TestCommandHasDefaultTimerSlack(t *testing.T) {
	var out strings.Builder
	command := Command{Args: []string{"/bin/cat", "/proc/self/timerslack_ns"}, Stdout: &out, Timeout: time.Minute}
	if _, err := Run(t.Context(), command); err != nil || out.String() != "50000\n" {
		t.Errorf("the command's slack is %q: %v", &out, err)
	}
}
